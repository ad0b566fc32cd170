//! Gathers the rows of one export of counts. A large one becomes Parquet as it is read.
//!
//! An export's digest is a hash of its counts, by which the store knows an export that it has already. A small export
//! is hashed whole. A large one, of [`ROWS_HELD`] rows or more, is never held whole, so it is hashed piece by piece.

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
    /// From `--account`, or the source's settings.
    account_from_user: Option<&'a str>,
    /// The time that the rows of a snapshot get.
    snapshot_start: Time,
    /// Later times are in the future.
    future_cutoff: Time,
    held: Batch<CountRow>,
    /// `None` until the export turns out to be large.
    encoder: Option<Encoder>,
    summary: Summary,
    failure: Option<anyhow::Error>,
}

#[derive(Default)]
pub struct Summary {
    pub calls: u64,
    /// From the earliest row's start to the latest row's start. `None` if there are no rows.
    pub row_starts: Option<Window>,
    /// `None` if every row is dated in the future.
    pub last_row_start_not_in_future: Option<Time>,
    /// The longest step that every difference between times is a multiple of.
    pub spacing: i64,
    pub digest: u64,
    /// The digest that the same counts have without `--account`. It finds a copy that was stored with no account.
    pub digest_without_account: u64,
}

impl Summary {
    /// Updates all but the digests.
    fn add_row(&mut self, row: &CountRow, future_cutoff: Time) {
        self.calls += row.amounts.calls;
        if row.time <= future_cutoff {
            self.last_row_start_not_in_future = self.last_row_start_not_in_future.max(Some(row.time));
        }
        let instant = Window::new(row.time, row.time);
        let earlier_starts = self.row_starts.unwrap_or(instant);
        // Rows at 04:00, 04:10 and 04:25 have a spacing of five minutes, in whatever order they come.
        self.spacing = gcd(row.time - earlier_starts.start, self.spacing);
        self.row_starts = Some(earlier_starts.hull(instant));
    }
}

/// Whether a digest sees the account that the user gave with `--account`.
#[derive(Clone, Copy)]
enum GivenAccount<'a> {
    Keep,
    /// This account becomes [`UNKNOWN`], as it would be without `--account`.
    Remove(&'a str),
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl<'a> IncomingExport<'a> {
    pub fn new(
        provider: Provider,
        account_from_user: Option<&'a str>,
        snapshot_start: Time,
        future_cutoff: Time,
    ) -> IncomingExport<'a> {
        IncomingExport {
            provider,
            account_from_user,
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
        for row in &rows.rows {
            self.summary.add_row(row, self.future_cutoff);
        }
        self.held.append(rows);
        if self.held.rows.len() >= ROWS_HELD
            && let Err(failure) = self.encode_piece()
        {
            self.failure = Some(failure);
        }
    }

    /// Takes the held rows as one piece of a large export: sums those of one label set and time, adds them to the
    /// digests, and moves them into the encoder.
    fn encode_piece(&mut self) -> Result<()> {
        self.held.add_up();
        self.add_held_to_digests(digest_of_piece);
        let mut encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => Encoder::of_counts()?,
        };
        encoder.write(&self.take_held_with_times())?;
        self.encoder = Some(encoder);
        Ok(())
    }

    /// Gives the export's summary and its Parquet file.
    pub fn finish(mut self) -> Result<(Summary, Bytes)> {
        let is_large = self.encoder.is_some();
        if is_large {
            self.encode_piece()?;
        } else {
            self.held.add_up();
            self.add_held_to_digests(digest_of_small_export);
        }
        // The same rows of another provider are another export. AWS is 0, which keeps the digests in stores valid.
        self.summary.digest ^= self.provider as u64;
        self.summary.digest_without_account ^= self.provider as u64;
        let content = match self.encoder.take() {
            Some(large_export) => large_export.finish(),
            None => encode_counts(&self.take_held_with_times()),
        };
        let content = content?;
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok((self.summary, content)),
        }
    }

    /// Adds the held rows to the export's two digests: with the account that the user gave, and without it. The second
    /// digest finds a copy of this export that was stored without `--account`, so that the copy can be deleted.
    fn add_held_to_digests(&mut self, digest_of: fn(&Batch<CountRow>) -> u64) {
        let with_account = digest_of(&rows_to_digest(&self.held, GivenAccount::Keep));
        let without_account = match self.account_from_user {
            Some(account) => digest_of(&rows_to_digest(&self.held, GivenAccount::Remove(account))),
            None => with_account,
        };
        let summary = &mut self.summary;
        summary.digest = summary.digest.wrapping_add(with_account);
        summary.digest_without_account = summary.digest_without_account.wrapping_add(without_account);
    }

    /// Takes all the held rows. A row with no time of its own gets the snapshot's start.
    fn take_held_with_times(&mut self) -> Batch<CountRow> {
        let mut batch = std::mem::take(&mut self.held);
        for row in batch.rows.iter_mut().filter(|row| row.time == Time(0)) {
            row.time = self.snapshot_start;
        }
        batch
    }
}

/// Hashes all the rows of a small export at once. Stores know their exports by this digest, so it must never change.
fn digest_of_small_export(counts: &Batch<CountRow>) -> u64 {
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
fn digest_of_piece(counts: &Batch<CountRow>) -> u64 {
    let mut sum: u64 = 0;
    for row in &counts.rows {
        let hash = xxh3_64_with_seed(counts.label_sets.get(row.label_set).as_bytes(), row.time.0 as u64);
        // Multiplying by an odd number loses no bit of the count.
        sum = sum.wrapping_add((hash | 1).wrapping_mul(row.amounts.calls));
    }
    sum
}

/// The rows in the form that is hashed. Each label set is cut down to the text that the first version of the store's
/// format held, so that an export has the same digest in every release.
fn rows_to_digest(counts: &Batch<CountRow>, given_account: GivenAccount) -> Batch<CountRow> {
    let mut digested = Batch::default();
    let mut text = String::new();
    for (mut fields, rows) in counts.runs() {
        if let GivenAccount::Remove(account_from_user) = given_account
            && fields[Dim::Account as usize] == account_from_user
        {
            fields[Dim::Account as usize] = UNKNOWN;
        }
        write_id_text(&fields, &mut text);
        let label_set = digested.label_sets.intern(&text);
        digested.rows.extend(rows.iter().map(|row| row.with_label_set(label_set)));
    }
    digested.add_up();
    digested
}
