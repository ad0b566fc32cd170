//! Source to store: read every new input in parallel, merge each hour once, then write the ledger.

mod counts;
mod spill;
mod tally;

use std::io::{self, Read};

use anyhow::Result;
use rayon::prelude::*;

pub use tally::Tally;

use crate::blob;
use crate::format::{self, ColumnOverride, DateOrder, Origin, Reading, Verdict};
use crate::model::{DAY, Period, Set, Time, hash_parts, words};
use crate::source::{Found, Input, trail};
use crate::store::{Partition, Receipt, Store};
use spill::{Bin, Spill};

/// What the user says about the inputs.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub account: Option<String>,
    pub period: Option<Period>,
    pub as_of: Option<Time>,
    /// The name that counts are kept under.
    pub source: Option<String>,
    pub columns: Vec<ColumnOverride>,
    pub date_order: Option<DateOrder>,
    /// For the nightly run, where a remark that is the same every night is noise.
    pub unattended: bool,
}

pub trait Progress: Sync {
    fn expect(&self, bytes: u64);
    fn advance(&self, bytes: u64);
    fn finish(&self);
    fn say(&self, text: &str);
    fn warn(&self, text: &str);
}

struct Watched<'a>(Box<dyn Read>, &'a dyn Progress);

impl Read for Watched<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect(|&read| self.1.advance(read as u64))
    }
}

impl Settings {
    /// Other settings may read an input differently, so they are part of what the ledger remembers.
    fn fingerprint(&self) -> String {
        let columns: Vec<String> = self.columns.iter().map(ToString::to_string).collect();
        let times = [self.period.map(|it| it.0), self.as_of.map(|it| it.0), self.date_order.map(|it| it as i64)];
        serde_json::json!([self.account, self.source, times, columns]).to_string()
    }
}

/// The lowest bit says that the input is no log, which only excuses it when it is not named outright.
fn receipt(input: &Input, fingerprint: &str, is_log: bool) -> Option<Receipt> {
    let [name, version] = input.identity.as_ref()?;
    Some(Receipt {
        modified: input.modified,
        hash: hash_parts(&[name, version, fingerprint]) & !1 | u128::from(!is_log),
    })
}

pub fn ingest(store: &Store, found: Found, settings: &Settings, progress: &dyn Progress) -> Result<Tally> {
    let mut tally =
        Tally { files_skipped: found.passed_over, files_unreadable: found.unlisted.len() as u64, ..Tally::default() };
    tally.warnings = found.unlisted;
    let fingerprint = settings.fingerprint();
    let inputs = unread(store, found.inputs, &fingerprint, &mut tally)?;

    progress.expect(inputs.iter().map(|input| input.size).sum());
    let spill = Spill::default();
    let read_one = |(number, input): (usize, &Input)| {
        let mut reading = read(input, settings, &spill.for_input(number as u32), progress);
        let counted = reading.counts.take().filter(|_| reading.verdict() == Verdict::Log);
        Ok((counted.map(|counts| counts::save(store, input, counts, settings)).transpose()?, reading))
    };
    let remote = inputs.iter().any(Input::is_remote);
    let read: Result<Vec<_>> =
        blob::with_threads_for(remote, || inputs.par_iter().enumerate().with_max_len(8).map(read_one).collect());
    progress.finish();

    let (mut receipts, mut discarded) = (Vec::new(), Set::default());
    for (number, (input, (counted, reading))) in inputs.iter().zip(read?).enumerate() {
        match tally.add(input, reading, counted) {
            tally::Fate::Whole => receipts.extend(receipt(input, &fingerprint, true)),
            tally::Fate::NoLog => receipts.extend(receipt(input, &fingerprint, false)),
            tally::Fate::Partial => {}
            tally::Fate::Discarded => drop(discarded.insert(number as u32)),
        }
    }
    commit(store, spill, &discarded, &mut tally)?;
    if !store.is_temporary() {
        store.refresh_rollups()?;
        if let (Some(source), Some(newest)) = (&settings.source, tally.newest) {
            store.update_source(source, |state| state.newest = state.newest.max(Some(newest)))?;
        }
        store.record(&receipts)?;
    }
    tally.close();
    Ok(tally)
}

/// Leaves out what the ledger has, and what can only hold days that were pruned.
fn unread(store: &Store, mut inputs: Vec<Input>, fingerprint: &str, tally: &mut Tally) -> Result<Vec<Input>> {
    let (ledger, watermark) = (store.ledger(inputs.iter().map(|input| input.modified))?, store.watermark()?);
    let is_done = |input: &Input| {
        let recorded = |is_log| receipt(input, fingerprint, is_log).is_some_and(|receipt| ledger.has(receipt));
        let pruned = || {
            input.modified < watermark.rollups
                || trail::delivery_day(&input.name).is_some_and(|day| day + DAY <= watermark.calls)
        };
        recorded(true) || !input.named && (recorded(false) || pruned())
    };
    let before = inputs.len();
    inputs.retain(|input| !is_done(input));
    tally.files_unchanged = (before - inputs.len()) as u64;
    inputs.sort_by(|a, b| a.name.cmp(&b.name));
    inputs.dedup_by(|a, b| a.name == b.name);
    Ok(inputs)
}

fn read(input: &Input, settings: &Settings, sink: &dyn format::Sink, progress: &dyn Progress) -> Reading {
    let account = trail::account(&input.name).or(settings.account.as_deref());
    let origin = Origin { account, columns: &settings.columns, date_order: settings.date_order };
    match input.open() {
        Ok(bytes) => format::read(Box::new(Watched(bytes, progress)), &origin, sink),
        Err(cause) => Reading { refusal: Some(format!("{cause:#}")), ..Reading::default() },
    }
}

fn commit(store: &Store, spill: Spill, discarded: &Set<u32>, tally: &mut Tally) -> Result<()> {
    enum Merged {
        Calls(i64),
        Parts(Partition, Set<u64>),
        TooOld(usize),
    }
    let pruned_before = store.watermark()?.calls;
    let merge = |(bin, pieces): (Bin, spill::Pieces)| -> Result<(Option<Time>, Merged)> {
        let batch = pieces.gather(discarded)?;
        let newest = batch.rows.iter().map(|row| row.time).max();
        let merged = match bin {
            _ if batch.rows.is_empty() || bin.partition.hour < pruned_before => Merged::TooOld(batch.rows.len()),
            Bin { partition, parts: true } => Merged::Parts(partition, store.add_parts(partition, batch)?),
            Bin { partition, parts: false } => Merged::Calls(store.add_calls(partition, batch)?),
        };
        Ok((newest, merged))
    };
    let (mut touched, mut groups, mut added, mut too_old) = (Vec::new(), Set::default(), 0, 0);
    for (newest, merged) in spill.into_bins()?.into_par_iter().with_max_len(1).map(merge).collect::<Result<Vec<_>>>()? {
        tally.newest = tally.newest.max(newest);
        match merged {
            Merged::Calls(new) => added += new,
            Merged::TooOld(records) => too_old += records as u64,
            Merged::Parts(partition, more) => {
                touched.push(partition);
                groups.extend(more);
            }
        }
    }
    added += store.join_parts(&touched, &groups)?;
    if too_old > 0 {
        let (records, day) = (words::plural(too_old, "record"), pruned_before.date());
        tally
            .warnings
            .push(format!("{records} from before {day} were rejected, because the store is pruned up to that day"));
    }
    tally.rejected += too_old;
    // A rerun after a kill may also finish joining parts that it did not read.
    let added = (added.max(0) as u64).min(tally.read - tally.stored - tally.not_a_call - tally.rejected);
    tally.stored += added;
    tally.calls += added;
    Ok(())
}
