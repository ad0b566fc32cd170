//! Merges what was read into the store, an hour on each thread.

use anyhow::Result;
use rayon::prelude::*;

use super::spill::{Bin, Pieces, Spill};
use crate::model::{Set, Time};
use crate::store::{Doubts, Partition, Store, group_of};

#[derive(Default)]
pub struct Committed {
    /// By how many the store's calls grew.
    pub added: i64,
    /// Records of days that are pruned.
    pub too_old: u64,
    /// The time of the newest record that is not in the future.
    pub newest: Option<Time>,
    /// The numbers of the files that have a record in the future.
    pub ahead: Set<u32>,
    pub doubts: Doubts,
    /// The hours that gained parts of calls, and the groups of those parts.
    touched: Vec<Partition>,
    groups: Set<u64>,
}

impl Committed {
    fn joined(mut self, other: Committed) -> Committed {
        self.added += other.added;
        self.too_old += other.too_old;
        self.newest = self.newest.max(other.newest);
        self.ahead.extend(other.ahead);
        self.doubts.absorb(other.doubts);
        self.touched.extend(other.touched);
        self.groups.extend(other.groups);
        self
    }
}

/// Stores the calls in `spill`, except those of `discarded` files. Times after `present` are in the future.
pub fn commit(store: &Store, spill: Spill, discarded: &Set<u32>, present: Time) -> Result<Committed> {
    let pruned_before = store.watermark()?.calls;
    let merge = |(bin, pieces): (Bin, Pieces)| merge_bin(store, bin, pieces, discarded, pruned_before, present);
    let by_hour = spill.into_bins()?.into_par_iter().with_max_len(1).map(merge).collect::<Result<Vec<_>>>()?;
    let mut all = by_hour.into_iter().fold(Committed::default(), Committed::joined);
    all.added += store.join_parts(&all.touched, &all.groups, &mut all.doubts)?;
    Ok(all)
}

/// Merges one hour's calls, or its start and outcome records, into the store. A pruned hour's rows are only counted.
fn merge_bin(
    store: &Store,
    bin: Bin,
    pieces: Pieces,
    discarded: &Set<u32>,
    pruned_before: Time,
    present: Time,
) -> Result<Committed> {
    let Bin { partition, parts } = bin;
    let mut done = Committed::default();
    let mut sequence = if parts { store.parts_of(partition) } else { store.calls_of(partition) };
    for batch in pieces.portions(discarded) {
        let batch = batch?;
        let newest = batch.rows.iter().map(|row| row.time).filter(|time| *time <= present).max();
        done.newest = done.newest.max(newest);
        done.ahead.extend(batch.rows.iter().filter(|row| row.time > present).map(|row| row.input));
        if batch.rows.is_empty() || partition.hour < pruned_before {
            done.too_old += batch.rows.len() as u64;
        } else if parts {
            // These become calls, and are counted, only when `join_parts` pairs them up.
            done.touched.push(partition);
            done.groups.extend(batch.rows.iter().map(|row| group_of(row.id)));
            sequence.add(batch)?;
        } else {
            done.added += sequence.add(batch)?;
        }
    }
    Ok(Committed { doubts: sequence.into_doubts(), ..done })
}
