//! Gathers the rows of one export of counts. A large one becomes Parquet as it is read.

use anyhow::Result;
use bytes::Bytes;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use crate::format::write_id_text;
use crate::model::{Batch, CountRow, Dim, Provider, Row, Time, UNKNOWN, Window};
use crate::store::parquet::{Encoder, encode_counts};

/// About 50 MB, if each row has a session of its own.
const ROWS_HELD: usize = 200_000;

pub struct IncomingExport<'a> {
    pub provider: Provider,
    /// The account that the user gave.
    account: Option<&'a str>,
    /// The time that the rows of a snapshot get.
    snapshot_start: Time,
    /// Later times are in the future.
    future_cutoff: Time,
    held: Batch<CountRow>,
    encoder: Option<Encoder>,
    summary: Summary,
    failure: Option<anyhow::Error>,
}

#[derive(Default)]
pub struct Summary {
    pub calls: u64,
    /// From the first row's time to the last's.
    pub times: Option<Window>,
    /// The time of the last row that is not in the future.
    pub latest: Option<Time>,
    /// The longest step that every difference between times is a multiple of.
    pub spacing: i64,
    pub digest: u64,
    /// The digest that the same counts have when the user does not say whose they are.
    pub digest_without_account: u64,
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl<'a> IncomingExport<'a> {
    pub fn new(
        provider: Provider,
        account: Option<&'a str>,
        snapshot_start: Time,
        future_cutoff: Time,
    ) -> IncomingExport<'a> {
        IncomingExport {
            provider,
            account,
            snapshot_start,
            future_cutoff,
            held: Batch::default(),
            encoder: None,
            summary: Summary::default(),
            failure: None,
        }
    }

    /// Adds rows to the summary and holds them, encoding them once there are many. A failure is kept for `finish`.
    pub fn add(&mut self, rows: &Batch<CountRow>) {
        let Summary { calls, times, latest, spacing, .. } = &mut self.summary;
        for row in &rows.rows {
            if row.time <= self.future_cutoff {
                *latest = (*latest).max(Some(row.time));
            }
            let instant = Window::new(row.time, row.time);
            let seen = times.get_or_insert(instant);
            *calls += row.amounts.calls;
            *spacing = gcd(row.time - seen.start, *spacing);
            *seen = seen.hull(instant);
        }
        self.held.append(rows);
        if self.held.rows.len() >= ROWS_HELD
            && let Err(failure) = self.write_out()
        {
            self.failure = Some(failure);
        }
    }

    /// Adds the held rows to the digests, and moves them into the Parquet encoder.
    fn write_out(&mut self) -> Result<()> {
        self.digest_by(running_digest);
        let mut encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => Encoder::of_counts()?,
        };
        encoder.write(&self.take_dated())?;
        self.encoder = Some(encoder);
        Ok(())
    }

    /// Gives the export's summary and its Parquet file.
    pub fn finish(mut self) -> Result<(Summary, Bytes)> {
        if self.encoder.is_some() {
            self.write_out()?;
        } else {
            self.digest_by(whole_digest);
        }
        // The same rows of another provider are another export. AWS is 0, which keeps the digests in stores valid.
        self.summary.digest ^= self.provider as u64;
        self.summary.digest_without_account ^= self.provider as u64;
        let content = match self.encoder.take() {
            Some(encoder) => encoder.finish(),
            None => encode_counts(&self.take_dated()),
        };
        let content = content?;
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok((self.summary, content)),
        }
    }

    /// Adds the held rows to the export's two digests: with the account that the user gave, and without it.
    fn digest_by(&mut self, digest: fn(&Batch<CountRow>) -> u64) {
        self.held.add_up();
        let as_given = digest(&rows_to_digest(&self.held, None));
        let without_account = match self.account {
            Some(account) => digest(&rows_to_digest(&self.held, Some(account))),
            None => as_given,
        };
        let summary = &mut self.summary;
        summary.digest = summary.digest.wrapping_add(as_given);
        summary.digest_without_account = summary.digest_without_account.wrapping_add(without_account);
    }

    /// Takes the rows that are held. Those with no time get the snapshot's.
    fn take_dated(&mut self) -> Batch<CountRow> {
        let mut batch = std::mem::take(&mut self.held);
        for row in batch.rows.iter_mut().filter(|row| row.time == Time(0)) {
            row.time = self.snapshot_start;
        }
        batch
    }
}

/// Hashes all the rows of a small export at once. Stores know their exports by this digest, so it must never change.
fn whole_digest(counts: &Batch<CountRow>) -> u64 {
    let label_sets: Vec<u64> = counts.label_sets.iter().map(|text| xxh3_64(text.as_bytes())).collect();
    let mut hasher = Xxh3::new();
    for row in &counts.rows {
        hasher.update(&label_sets[row.label_set as usize].to_le_bytes());
        hasher.update(&row.time.0.to_le_bytes());
        hasher.update(&u128::from(row.amounts.calls).to_le_bytes());
    }
    hasher.digest128() as u64
}

/// Hashes one piece of a large export. It is a sum over calls, so the pieces add up to the same however it is cut.
fn running_digest(counts: &Batch<CountRow>) -> u64 {
    let mut sum: u64 = 0;
    for row in &counts.rows {
        let hash = xxh3_64_with_seed(counts.label_sets.get(row.label_set).as_bytes(), row.time.0 as u64);
        // Multiplying by an odd number loses no bit of the count.
        sum = sum.wrapping_add((hash | 1).wrapping_mul(row.amounts.calls));
    }
    sum
}

/// The rows with their text as format 1 stored it, so that digests stay the same across releases. The `given` account
/// is replaced with [`UNKNOWN`].
fn rows_to_digest(counts: &Batch<CountRow>, given: Option<&str>) -> Batch<CountRow> {
    let mut digested = Batch::default();
    let mut text = String::new();
    for (mut fields, rows) in counts.runs() {
        if given == Some(fields[Dim::Account as usize]) {
            fields[Dim::Account as usize] = UNKNOWN;
        }
        write_id_text(&fields, &mut text);
        let label_set = digested.label_sets.intern(&text);
        digested.rows.extend(rows.iter().map(|row| row.with_label_set(label_set)));
    }
    digested.add_up();
    digested
}
