//! The days of a trail before the window, which detection needs and nobody should wait long for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::input::{EarlierDay, Found};
use super::trail;
use crate::model::{DAY, HOUR, Period, Time};

/// A whole week, so that a weekly job has been seen, and a day to spare.
pub const USUAL_LENGTH: Period = Period(8 * DAY);
/// A lot grows by whole hours to about this size, which takes some seconds to fetch.
const LOT_BYTES: u64 = 32 << 20;
const LOT_FILES: usize = 1000;

pub struct HistoryLot {
    pub found: Found,
    /// With this lot and those before it, every call from this time on has been read.
    pub whole_from: Time,
}

impl HistoryLot {
    fn has_room(&self) -> bool {
        let inputs = &self.found.inputs;
        inputs.len() < LOT_FILES && inputs.iter().map(|input| input.size).sum::<u64>() < LOT_BYTES
    }
}

/// The end of the newest day of history. The window's own files have every call from then on. `None` with no days.
pub fn window_whole_from(days: &[EarlierDay]) -> Option<Time> {
    days.iter().map(|earlier| earlier.day + DAY).max()
}

/// Cuts the days of history into batches of files, newest first. Each day is listed only when it is reached.
pub fn lots(days: Vec<EarlierDay>) -> impl Iterator<Item = HistoryLot> {
    let mut by_day: BTreeMap<Reverse<Time>, Vec<EarlierDay>> = BTreeMap::new();
    for earlier in days {
        by_day.entry(Reverse(earlier.day)).or_default().push(earlier);
    }
    by_day.into_iter().flat_map(|(Reverse(day), trails)| {
        let listed = trails.into_iter().map(|earlier| (earlier.list)()).fold(Found::default(), Found::joined);
        lots_of_day(day, listed)
    })
}

/// Cuts a day's files into batches by hour of delivery, newest first. No call is delivered before it is made, so the
/// files from some hour on hold every call from then on.
fn lots_of_day(day: Time, mut listed: Found) -> Vec<HistoryLot> {
    let mut by_hour: BTreeMap<Reverse<Time>, Found> = BTreeMap::new();
    for input in std::mem::take(&mut listed.inputs) {
        // A file whose name gives no time in this day is read with the day's last hour.
        let delivered =
            trail::delivery_time(&input.name).filter(|time| time.floor(DAY) == day).unwrap_or(day + DAY - 1);
        by_hour.entry(Reverse(delivered.floor(HOUR))).or_default().inputs.push(input);
    }
    let mut lots = vec![HistoryLot { found: listed, whole_from: day + DAY }];
    for (Reverse(hour), found) in by_hour {
        // The hour joins the last lot if that has room, and otherwise starts a new one.
        let begun = lots.pop_if(|lot| lot.has_room()).map(|lot| lot.found).unwrap_or_default();
        lots.push(HistoryLot { found: begun.joined(found), whole_from: hour });
    }
    if let Some(last) = lots.last_mut() {
        last.whole_from = day;
    }
    lots
}
