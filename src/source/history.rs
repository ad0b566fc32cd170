//! The days of a trail before the window, which detection needs and nobody should wait long for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::input::{Found, HistoryDay, Input};
use super::trail;
use crate::model::{DAY, HOUR, Period, Time};

/// A whole week, so that a weekly job has been seen, and a day to spare.
pub const DEFAULT_LENGTH: Period = Period(8 * DAY);
/// A batch grows by whole hours to about this size, which takes some seconds to fetch.
const BATCH_BYTES: u64 = 32 << 20;
const BATCH_FILES: usize = 1000;

pub struct HistoryBatch {
    pub found: Found,
    /// With this batch and those before it, every call from this time on has been read.
    pub complete_from: Time,
}

impl HistoryBatch {
    fn has_room(&self) -> bool {
        let inputs = &self.found.inputs;
        inputs.len() < BATCH_FILES && inputs.iter().map(|input| input.size).sum::<u64>() < BATCH_BYTES
    }
}

/// The end of the newest day of history. The window's own files have every call from then on. `None` with no days.
pub fn window_complete_from(days: &[HistoryDay]) -> Option<Time> {
    days.iter().map(|it| it.day + DAY).max()
}

/// Cuts the days of history into batches of files, newest first. Each day is listed only when it is reached.
pub fn batches(days: Vec<HistoryDay>) -> impl Iterator<Item = HistoryBatch> {
    let mut by_day: BTreeMap<Reverse<Time>, Vec<HistoryDay>> = BTreeMap::new();
    for history_day in days {
        by_day.entry(Reverse(history_day.day)).or_default().push(history_day);
    }
    by_day.into_iter().flat_map(|(Reverse(day), trails)| {
        let listed = trails.into_iter().map(|it| (it.list)()).fold(Found::default(), Found::joined);
        batches_of_day(day, listed)
    })
}

/// Cuts a day's files into batches by hour of delivery, newest first. No call is delivered before it is made, so the
/// files from some hour on hold every call from then on.
fn batches_of_day(day: Time, mut listed: Found) -> Vec<HistoryBatch> {
    let by_hour = by_delivery_hour(day, std::mem::take(&mut listed.inputs));
    // The first batch starts with all that the listing gave besides files, such as its failures.
    let mut batches = vec![HistoryBatch { found: listed, complete_from: day + DAY }];
    for (Reverse(hour), found) in by_hour {
        // The hour joins the last batch if that has room, and otherwise starts a new one.
        let begun = batches.pop_if(|batch| batch.has_room()).map(|batch| batch.found).unwrap_or_default();
        batches.push(HistoryBatch { found: begun.joined(found), complete_from: hour });
    }
    // The day has no earlier files, so the last batch completes it.
    if let Some(last) = batches.last_mut() {
        last.complete_from = day;
    }
    batches
}

/// Groups a day's files by the hour in their names. One whose name gives no time in this day goes with the last hour.
fn by_delivery_hour(day: Time, inputs: Vec<Input>) -> BTreeMap<Reverse<Time>, Found> {
    let last_moment = day + DAY - 1;
    let mut by_hour: BTreeMap<Reverse<Time>, Found> = BTreeMap::new();
    for input in inputs {
        let delivered = trail::delivery_time(&input.name).filter(|time| time.floor(DAY) == day).unwrap_or(last_moment);
        by_hour.entry(Reverse(delivered.floor(HOUR))).or_default().inputs.push(input);
    }
    by_hour
}
