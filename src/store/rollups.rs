//! The files of calls as a listing shows them, and the rollup of each.
//!
//! A rollup is folded if its rarely seen sessions and addresses are added up under the one name `(others)`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::layout::{CALLS, ROLLUPS, RollupKind, RollupName, Segment, version_hash};
use super::parquet::{Chunk, ExtraColumns, Shape, encode_counts};
use super::{Store, fold};
use crate::blob::Entry;
use crate::model::{Batch, CallRow, CountRow, Dim, Time};
use crate::threads::with_threads_for;

/// What the store holds of one segment.
#[derive(Clone, Debug)]
pub struct StoredSegment {
    pub segment: Segment,
    /// `None` once it has been pruned.
    pub calls: Option<Entry>,
    /// `None` unless it is current.
    pub rollup: Option<(Entry, RollupKind)>,
}

impl StoredSegment {
    pub fn is_folded(&self) -> bool {
        matches!(self.rollup, Some((_, RollupKind::Folded)))
    }

    /// Whether the rollup of this `name` sums up the present version of the calls.
    fn is_summed_up_by(&self, name: RollupName) -> bool {
        self.calls.as_ref().is_some_and(|calls| version_hash(&calls.version) == name.version_hash)
    }
}

/// The listed rollups with their names. Of several for one segment, the one to use comes first.
fn by_preference(listed: Vec<Entry>, pruned_before: Time) -> Vec<(RollupName, Entry)> {
    let mut rollups: Vec<_> = listed.into_iter().filter_map(|it| Some((RollupName::of_key(&it.key)?, it))).collect();
    rollups.sort_by_key(|(name, entry)| {
        if name.segment.partition.hour < pruned_before {
            // The largest wins: any other is a fragment from a writer that raced the pruning.
            Reverse(entry.size)
        } else {
            // A rollup of format 1 loses to a newer one.
            Reverse(u64::from(name.kind != RollupKind::Format1))
        }
    });
    rollups
}

/// Whether the next segment after a `missing` one is of the same hour, and has its calls.
fn has_later_segment_in_hour(all: &BTreeMap<Segment, StoredSegment>, missing: Segment) -> bool {
    let Some((next, stored)) = all.range(missing..).next() else { return false };
    next.partition == missing.partition && stored.calls.is_some()
}

impl Store {
    /// Every segment that has data, oldest first.
    pub fn segments(&self) -> Result<Vec<StoredSegment>> {
        let (segments, _stale) = self.segments_and_stale_rollups()?;
        Ok(segments)
    }

    /// Lists the segments, each with its current rollup, and separately the outdated rollups that can be deleted.
    fn segments_and_stale_rollups(&self) -> Result<(Vec<StoredSegment>, Vec<Entry>)> {
        // Rollups first: one that is written between the listings must not look stale.
        let rollups = self.blobs.list(ROLLUPS)?;
        let calls = self.blobs.list(CALLS)?;
        let watermark = self.watermark()?;
        let mut all: BTreeMap<Segment, StoredSegment> = BTreeMap::new();
        for entry in calls {
            let Some(segment) = Segment::of_key(&entry.key, CALLS) else { continue };
            if segment.partition.hour >= watermark.calls {
                all.insert(segment, StoredSegment { segment, calls: Some(entry), rollup: None });
            }
        }
        // Rollups are kept for longer than calls, so these hours have lost only their calls to pruning.
        let hours_with_only_rollups = watermark.rollups..watermark.calls;
        let mut stale = Vec::new();
        for (name, entry) in by_preference(rollups, watermark.calls) {
            let segment = name.segment;
            if let Some(stored) = all.get_mut(&segment) {
                if stored.is_summed_up_by(name) && stored.rollup.is_none() {
                    stored.rollup = Some((entry, name.kind));
                } else {
                    stale.push(entry);
                }
            } else if hours_with_only_rollups.contains(&segment.partition.hour) {
                all.insert(segment, StoredSegment { segment, calls: None, rollup: Some((entry, name.kind)) });
            } else if has_later_segment_in_hour(&all, segment) {
                // The segment's file of calls was deleted to repair the hour. Ingesting again puts those calls in a
                // later segment of the same hour, which has its own rollup.
                stale.push(entry);
            }
            // Any other rollup is neither used nor deleted here. Either its hour is wholly pruned, or its calls are
            // missing, which `store verify` reports.
        }
        Ok((all.into_values().collect(), stale))
    }

    /// Reads a segment in the `preferred` shape, or in the other if it has only that: counts come from its rollup. Also
    /// gives the shape that was read.
    pub fn scan_segment(
        &self,
        stored: &StoredSegment,
        preferred: Shape,
        dims: &[Dim],
        extras: ExtraColumns,
    ) -> Result<(Shape, Vec<Chunk>)> {
        let read = |entry: &Entry, shape: Shape| -> Result<Option<Vec<Chunk>>> {
            self.scan(entry, shape, dims, extras)?.map(Iterator::collect).transpose()
        };
        let is_pruned = stored.calls.is_none();
        if let Some((rollup, _kind)) = &stored.rollup
            && (preferred == Shape::Counts || is_pruned)
        {
            match read(rollup, Shape::Counts) {
                Ok(Some(chunks)) => return Ok((Shape::Counts, chunks)),
                Err(cause) if is_pruned => return Err(cause),
                // It was replaced since the listing, or is damaged. The calls say the same.
                Ok(None) | Err(_) => {}
            }
        }
        if let Some(calls) = &stored.calls
            && let Some(chunks) = read(calls, Shape::Calls)?
        {
            return Ok((Shape::Calls, chunks));
        }
        bail!("the hour {} was pruned while being read; run again", stored.segment.partition.hour)
    }

    /// Writes the rollup of that `version` of a segment's calls.
    pub(super) fn roll_up(&self, segment: Segment, calls: &Batch<CallRow>, version: &str) -> Result<()> {
        self.write_rollup(segment, fold::roll_up(calls, segment.partition.hour, Dim::ROLLED_UP), version)
    }

    fn write_rollup(&self, segment: Segment, unfolded: Batch<CountRow>, version: &str) -> Result<()> {
        let (rows, kind) = match fold::fold(&unfolded) {
            Some(folded) => (folded, RollupKind::Folded),
            None => (unfolded, RollupKind::Unfolded),
        };
        let name = RollupName { segment, version_hash: version_hash(version), kind };
        self.blobs.overwrite(&name.key(), encode_counts(&rows)?)
    }

    /// Writes the rollups that an interrupted run or a copy of the store left missing, and deletes outdated ones.
    /// Rollups of format 1 are rewritten in the current form, unless their calls are pruned.
    pub fn refresh_rollups(&self) -> Result<()> {
        let (segments, stale) = self.segments_and_stale_rollups()?;
        segments.par_iter().try_for_each(|stored| self.refresh_rollup(stored))?;
        with_threads_for(self.remote, || stale.par_iter().try_for_each(|entry| self.blobs.delete(&entry.key)))
    }

    /// Writes a segment's rollup if it is missing or of format 1, unless the segment's calls are pruned.
    fn refresh_rollup(&self, stored: &StoredSegment) -> Result<()> {
        let Some(calls) = &stored.calls else { return Ok(()) };
        match &stored.rollup {
            None => {
                let Some((content, version)) = self.blobs.get(&calls.key)? else { return Ok(()) };
                let rows = self.parse(&calls.key, content, Shape::Calls, |file| file.calls())?;
                self.roll_up(stored.segment, &rows, &version)
            }
            Some((old, RollupKind::Format1)) => {
                // A rollup of format 1 names every session and address. `write_rollup` groups the rare ones as
                // `(others)`, and writes under a new key.
                let Some(unfolded) = self.read(old, Shape::Counts, |file| file.counts())? else { return Ok(()) };
                self.write_rollup(stored.segment, unfolded, &calls.version)?;
                self.blobs.delete(&old.key)
            }
            Some(_) => Ok(()),
        }
    }
}
