//! Merges what was read into the store, an hour on each thread.
//!
//! Azure and GCP may log a call's start and its outcome as separate records, called parts. The parts of one call have
//! the same group, which is the upper half of their ids.

use anyhow::Result;
use rayon::prelude::*;

use super::spill::{Bin, BinContents, Spill};
use crate::model::{Set, Time};
use crate::store::{Partition, ProbableDuplicates, Store, group_of};

#[derive(Default)]
pub struct Committed {
    /// By how many the store's calls grew.
    pub added: i64,
    /// Records of days that are pruned.
    pub too_old: u64,
    /// The time of the newest record that is not in the future.
    pub newest: Option<Time>,
    /// The numbers of the files that have a record in the future.
    pub future_files: Set<u32>,
    pub probable_duplicates: ProbableDuplicates,
    hours_with_new_parts: Vec<Partition>,
    /// The groups of the new parts, whose calls are still to be derived.
    groups_to_join: Set<u64>,
}

impl Committed {
    fn combined(mut self, other: Committed) -> Committed {
        self.added += other.added;
        self.too_old += other.too_old;
        self.newest = self.newest.max(other.newest);
        self.future_files.extend(other.future_files);
        self.probable_duplicates.absorb(other.probable_duplicates);
        self.hours_with_new_parts.extend(other.hours_with_new_parts);
        self.groups_to_join.extend(other.groups_to_join);
        self
    }
}

/// Stores the calls in `spill`, except those of `discarded` files. Times after `future_cutoff` are in the future.
pub fn commit(store: &Store, spill: Spill, discarded: &Set<u32>, future_cutoff: Time) -> Result<Committed> {
    let pruned_before = store.watermark()?.calls;
    let merge =
        |(bin, contents): (Bin, BinContents)| merge_bin(store, bin, contents, discarded, pruned_before, future_cutoff);
    let by_hour = spill.into_bins()?.into_par_iter().with_max_len(1).map(merge).collect::<Result<Vec<_>>>()?;
    let mut all = by_hour.into_iter().fold(Committed::default(), Committed::combined);
    // A call's parts may be in different hours, so they are joined into calls only once every hour is stored.
    all.added += store.join_parts(&all.hours_with_new_parts, &all.groups_to_join, &mut all.probable_duplicates)?;
    Ok(all)
}

/// Merges one hour's calls, or its parts, into the store. A pruned hour's rows are only counted.
fn merge_bin(
    store: &Store,
    bin: Bin,
    contents: BinContents,
    discarded: &Set<u32>,
    pruned_before: Time,
    future_cutoff: Time,
) -> Result<Committed> {
    let Bin { partition, holds_parts } = bin;
    let mut done = Committed::default();
    let mut writer = if holds_parts { store.parts_writer(partition) } else { store.calls_writer(partition) };
    for batch in contents.batches(discarded) {
        let batch = batch?;
        if batch.rows.is_empty() {
            continue;
        }
        let newest = batch.rows.iter().map(|row| row.time).filter(|time| *time <= future_cutoff).max();
        done.newest = done.newest.max(newest);
        done.future_files.extend(batch.rows.iter().filter(|row| row.time > future_cutoff).map(|row| row.input));
        if partition.hour < pruned_before {
            done.too_old += batch.rows.len() as u64;
        } else if holds_parts {
            // Parts do not count as added until `commit` has joined them into calls.
            done.hours_with_new_parts.push(partition);
            done.groups_to_join.extend(batch.rows.iter().map(|row| group_of(row.id)));
            writer.add(batch)?;
        } else {
            done.added += writer.add(batch)?;
        }
    }
    Ok(Committed { probable_duplicates: writer.into_probable_duplicates(), ..done })
}
