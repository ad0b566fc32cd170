//! Joins the start and the outcome of Azure and GCP calls, which may arrive in any order, file or hour.
//!
//! The records are kept under `parts/`, and their calls are derived again whenever a group gains one. The upper half
//! of a part's id is its group.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Store;
use super::duplicates::ProbableDuplicates;
use super::layout::{PARTS, Partition, Segment};
use super::parquet::{ParquetFile, Shape};
use super::writer::HourWriter;
use crate::blob::Entry;
use crate::model::{Batch, CallRow, DAY, Dim, HOUR, MILLISECOND, Measures, Provider, RecordKind, Set, Time, Window};

/// The upper half of a part's id, which the start and outcome records of one call share.
pub fn group_of(id: u128) -> u64 {
    (id >> 64) as u64
}

impl Store {
    /// Writes an hour's start and outcome records. After adding to it, give the groups to [`Store::join_parts`].
    pub fn parts_writer(&self, partition: Partition) -> HourWriter<'_> {
        HourWriter::new(self, PARTS, partition)
    }

    /// Joins start and outcome records into calls, for the `groups` (see [`group_of`]) in and around the `touched`
    /// hours. Gives the change in the number of stored calls.
    pub fn join_parts(
        &self,
        touched: &[Partition],
        groups: &Set<u64>,
        probable_duplicates: &mut ProbableDuplicates,
    ) -> Result<i64> {
        let days = days_around(touched);
        let pruned_before = self.watermark()?.calls;
        if days.is_empty() {
            return Ok(0);
        }
        let mut added = 0;
        let mut listed = self.blobs.list(PARTS)?;
        loop {
            for &(provider, day) in &days {
                let unpruned = Window::new(day.max(pruned_before), day + DAY);
                added += self.join_day(&listed, provider, unpruned, groups, probable_duplicates)?;
            }
            // If another writer added parts meanwhile, what was just written may have undone its work.
            let listed_again = self.blobs.list(PARTS)?;
            if listed_again == listed {
                return Ok(added);
            }
            listed = listed_again;
        }
    }

    /// Derives the calls of `groups` that began in `day`, from the records of that day and of the days on either side.
    fn join_day(
        &self,
        listed: &[Entry],
        provider: Provider,
        day: Window,
        groups: &Set<u64>,
        probable_duplicates: &mut ProbableDuplicates,
    ) -> Result<i64> {
        let with_adjacent_days = Window::new(day.start - DAY, day.end + DAY);
        let is_wanted = |id: u128| groups.contains(&group_of(id));
        let mut parts = Batch::default();
        let mut hours = BTreeMap::new();
        for entry in listed {
            let Some(Segment { partition, .. }) = Segment::of_key(&entry.key, PARTS) else { continue };
            if partition.provider != provider || !with_adjacent_days.contains(partition.hour) {
                continue;
            }
            let Some(file) = self.parts_if_any(entry, is_wanted)? else { continue };
            if day.contains(partition.hour) {
                // The hour is rewritten even if it ends up with no call, so that calls derived earlier are removed.
                hours.insert(partition.hour, Batch::default());
            }
            parts.append_rows(&file, file.rows.iter().copied().filter(|row| is_wanted(row.id)));
        }
        derive_calls(parts, &mut hours);
        let mut added = 0;
        for (hour, calls) in hours {
            let mut writer = self.calls_writer(Partition { hour, provider });
            added += writer.replace(calls, &is_wanted)?;
            probable_duplicates.absorb_joined(writer.into_probable_duplicates());
        }
        Ok(added)
    }

    /// All the records of a file, if the id of any `is_wanted`. Otherwise only its ids are decoded.
    fn parts_if_any(&self, entry: &Entry, is_wanted: impl Fn(u128) -> bool) -> Result<Option<Batch<CallRow>>> {
        let decode = |file: ParquetFile| {
            let has_any = file.ids_with(&[])?.rows.iter().any(|row| is_wanted(row.id));
            has_any.then(|| file.calls()).transpose()
        };
        Ok(self.read(entry, Shape::Calls, decode)?.flatten())
    }
}

/// The day of each hour, with the day before and the day after.
fn days_around(hours: &[Partition]) -> BTreeSet<(Provider, Time)> {
    let mut days = BTreeSet::new();
    for partition in hours {
        let day = partition.hour.floor(DAY);
        days.extend([day - DAY, day, day + DAY].map(|day| (partition.provider, day)));
    }
    days
}

/// Joins start and outcome records into calls, and adds each to the hour in which it began, if that is in `hours`.
fn derive_calls(mut parts: Batch<CallRow>, hours: &mut BTreeMap<Time, Batch<CallRow>>) {
    let mut rows = std::mem::take(&mut parts.rows);
    rows.sort_unstable_by_key(|row| (group_of(row.id), row.time, row.id));
    for group in rows.chunk_by(|a, b| group_of(a.id) == group_of(b.id)) {
        for CallRecords { start, outcome } in pair_up(&parts, group) {
            let Some(calls) = hours.get_mut(&start.time.floor(HOUR)) else { continue };
            let mut fields = parts.fields(start.label_set);
            let result = parts.fields(outcome.label_set);
            for dim in [Dim::Error, Dim::Outcome, Dim::Message, Dim::Record] {
                fields[dim as usize] = result[dim as usize];
            }
            let label_set = calls.intern(&fields);
            let measures = Measures { micros: outcome.measures.micros, ..start.measures };
            calls.rows.push(CallRow { label_set, measures, ..start });
        }
    }
}

/// Whether an Azure record has an id of its own: its reader sets the lowest bit of `row.id` if so. For GCP the bit is
/// arbitrary.
fn has_record_id(row: &CallRow) -> bool {
    row.id & 1 == 1
}

/// The records of one `kind` in a group, which is sorted by time. Two exports may give the same record, one with its
/// record id and one without. So a record with no record id is left out if another of the same millisecond has one.
fn distinct_records(parts: &Batch<CallRow>, group: &[CallRow], kind: RecordKind) -> Vec<CallRow> {
    let is_of_kind = |row: &&CallRow| RecordKind::named(parts.fields(row.label_set)[Dim::Record as usize]) == kind;
    let rows: Vec<CallRow> = group.iter().filter(is_of_kind).copied().collect();
    let mut distinct = Vec::new();
    for same_millisecond in rows.chunk_by(|a, b| a.time.floor(MILLISECOND) == b.time.floor(MILLISECOND)) {
        if same_millisecond.iter().any(has_record_id) {
            distinct.extend(same_millisecond.iter().copied().filter(has_record_id));
        } else {
            distinct.extend_from_slice(same_millisecond);
        }
    }
    distinct
}

/// The two records that make a call. They may be the same record.
struct CallRecords {
    /// Gives the call's time and caller.
    start: CallRow,
    /// Gives the call's result.
    outcome: CallRow,
}

/// Matches each start in a group, which is sorted by time, with its outcome. With no start record, the group's first
/// record stands in for one.
fn pair_up(parts: &Batch<CallRow>, group: &[CallRow]) -> Vec<CallRecords> {
    let starts = distinct_records(parts, group, RecordKind::Start);
    let mut calls: Vec<CallRecords> = starts.into_iter().map(|start| CallRecords { start, outcome: start }).collect();
    if calls.is_empty() {
        calls.push(CallRecords { start: group[0], outcome: group[0] });
    }
    let mut answered: usize = 0;
    for outcome in distinct_records(parts, group, RecordKind::Complete) {
        // An outcome from before every start is taken to be the first call's.
        let started = calls.partition_point(|call| call.start.time <= outcome.time).max(1);
        if answered < started {
            let oldest_waiting = &mut calls[answered];
            oldest_waiting.outcome = outcome;
            answered += 1;
        } else {
            // Every call that has started has an outcome already, so the newer outcome replaces the latest call's.
            let latest_started = &mut calls[started - 1];
            latest_started.outcome = outcome;
        }
    }
    calls
}
