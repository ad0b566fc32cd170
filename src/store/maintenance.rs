//! `store info` and `store prune`.
//!
//! Pruning deletes an hour's calls first, and its rollup later. The [`Watermark`] holds the time up to which each has
//! been pruned.

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::layout::{CALLS, COUNTS, LEDGER, PARTS, Partition, ROLLUPS, top_folder_of};
use super::parquet::{ExtraColumns, Shape};
use super::{CountsFile, FORMAT, Store, StoredSegment, Watermark, ledger};
use crate::blob::Entry;
use crate::model::{DAY, HOUR, Set, Time, Window};
use crate::threads::with_threads_for;

#[derive(Serialize)]
pub struct Info {
    pub location: String,
    pub format: u32,
    pub bytes: u64,
    /// Calls from event logs, those of pruned hours included.
    pub calls: u64,
    pub hours: usize,
    /// The hours whose calls are not pruned. The others have only their rollups.
    pub hours_with_calls: usize,
    pub count_exports: usize,
    pub span: Option<Window>,
    pub providers: Vec<&'static str>,
    pub calls_pruned_before: Option<Time>,
    pub rollups_pruned_before: Option<Time>,
}

#[derive(Serialize)]
pub struct Pruning {
    pub dry_run: bool,
    pub files: usize,
    pub bytes: u64,
    pub calls_before: Option<Time>,
    pub rollups_before: Option<Time>,
}

/// `None` for time zero, which is the watermark of a store that was never pruned.
fn if_set(time: Time) -> Option<Time> {
    (time > Time(0)).then_some(time)
}

/// The hour of the partition that a file is in.
fn hour_of(entry: &Entry) -> Option<Time> {
    Partition::of_key(&entry.key).map(|(partition, _)| partition.hour)
}

/// Whether pruning up to `watermark` deletes a file.
fn is_expired(entry: &Entry, watermark: Watermark) -> bool {
    let hour = hour_of(entry);
    match top_folder_of(&entry.key) {
        CALLS => hour.is_some_and(|hour| hour < watermark.calls),
        // Parts are kept a day longer, so that an outcome just after the watermark still finds its start record.
        PARTS => hour.is_some_and(|hour| hour < watermark.calls - DAY),
        ROLLUPS => hour.is_some_and(|hour| hour < watermark.rollups),
        COUNTS => CountsFile::of_key(&entry.key).is_some_and(|file| file.window.end <= watermark.rollups),
        // A file can be new here and yet bear an old date, so a day that is still being added to is kept.
        LEDGER => ledger::day_of(&entry.key).is_some_and(|day| day.max(entry.modified) < watermark.rollups),
        _ => false,
    }
}

impl Store {
    pub fn info(&self) -> Result<Info> {
        let segments = self.segments()?;
        let counts = self.counts()?;
        let watermark = self.watermark()?;
        let hours: Set<Partition> = segments.iter().map(|it| it.segment.partition).collect();
        let mut providers: Vec<_> = hours.iter().map(|hour| hour.provider.name()).collect();
        providers.extend(counts.iter().map(|(file, _)| file.provider.name()));
        providers.sort_unstable();
        providers.dedup();
        let spans = hours.iter().map(|hour| hour.window()).chain(counts.iter().map(|(file, _)| file.window));
        let unpruned_hours = hours.iter().filter(|partition| partition.hour >= watermark.calls).count();
        let count_calls = || segments.par_iter().map(|stored| self.calls_in(stored)).sum::<Result<u64>>();
        Ok(Info {
            location: self.blobs.locate(""),
            format: self.format()?.unwrap_or(FORMAT),
            bytes: self.blobs.list("")?.iter().map(|entry| entry.size).sum(),
            calls: with_threads_for(self.remote, count_calls)?,
            hours: hours.len(),
            hours_with_calls: unpruned_hours,
            count_exports: counts.len(),
            span: spans.reduce(Window::hull),
            providers,
            calls_pruned_before: if_set(watermark.calls),
            rollups_pruned_before: if_set(watermark.rollups),
        })
    }

    fn calls_in(&self, stored: &StoredSegment) -> Result<u64> {
        let (_shape, chunks) = self.scan_segment(stored, Shape::Counts, &[], ExtraColumns::NONE)?;
        Ok(chunks.iter().flat_map(|chunk| (0..chunk.times.len()).map(|row| chunk.calls(row))).sum())
    }

    /// Repairs a watermark that a wrong clock set in the future, where it would reject every new log. It is moved back
    /// to just after the last hour that really lost its calls.
    pub fn repair_future_watermark(&self, now: Time) -> Result<()> {
        let calls_pruned_before = self.watermark()?.calls;
        if calls_pruned_before <= now {
            return Ok(());
        }
        // An hour that lost its calls keeps its rollup, so the rollups before the watermark show which hours had any.
        let rollups = self.blobs.list(ROLLUPS)?;
        let hours = rollups.iter().filter_map(hour_of);
        let last_pruned = hours.filter(|hour| *hour < calls_pruned_before).max();
        let repaired = last_pruned.map_or(Time::default(), |hour| hour + HOUR);
        // If pruned hours have data from after `now`, it is this machine's clock that is behind.
        if repaired > now + HOUR {
            return Ok(());
        }
        // Inputs that were skipped or rejected as pruned must be read again.
        self.clear_ledger()?;
        // The same clock may have set the time for rollups, so that time is cleared. The next pruning sets it again.
        self.update_state(|watermark| *watermark = Watermark { calls: repaired, rollups: Time::default() })
    }

    /// Deletes the calls, and the rollups and counts, of whole days before the given times.
    pub fn prune(&self, calls_before: Option<Time>, rollups_before: Option<Time>, dry_run: bool) -> Result<Pruning> {
        let advance = |watermark: &mut Watermark| {
            watermark.rollups = watermark.rollups.max(rollups_before.unwrap_or_default().floor(DAY));
            watermark.calls = watermark.calls.max(calls_before.unwrap_or_default().floor(DAY));
            // An hour's calls never outlive its rollup.
            watermark.calls = watermark.calls.max(watermark.rollups);
            *watermark
        };
        let watermark = if dry_run {
            advance(&mut self.watermark()?)
        } else {
            self.write_format_version()?;
            // In this order, a kill at any point leaves every hour with its calls or its whole rollup.
            self.refresh_rollups()?;
            self.update_state(advance)?
        };
        let expired: Vec<Entry> =
            self.blobs.list("")?.into_iter().filter(|entry| is_expired(entry, watermark)).collect();
        if !dry_run {
            with_threads_for(self.remote, || expired.par_iter().try_for_each(|entry| self.blobs.delete(&entry.key)))?;
        }
        let bytes = expired.iter().map(|entry| entry.size).sum();
        Ok(Pruning {
            dry_run,
            files: expired.len(),
            bytes,
            calls_before: if_set(watermark.calls),
            rollups_before: if_set(watermark.rollups),
        })
    }
}
