//! The same traffic, with some of its hours laid out by the minute.

use super::account::Traffic;
use super::lookup::{CallQuery, MinuteCount};
use super::point::DataPoint;
use crate::model::{HOUR, MINUTE, Map, Time, Window};
use crate::series::Timeline;

/// The stored events of the interval `at`, counted by minute and label set.
pub struct MinuteDetail {
    pub at: usize,
    pub counts: Vec<MinuteCount>,
}

/// For each interval that is to be split, its calls by minute and label set.
type MinuteCounts<'c> = Map<usize, &'c [MinuteCount]>;

/// A shorter interval does not hold two whole minutes.
const SHORTEST_TO_SPLIT: i64 = 2 * MINUTE;
/// Only an hour or so is read by the minute. A longer interval, such as a nightly export, stays whole.
const TOO_LONG_TO_SPLIT: i64 = 2 * HOUR;

/// A timeline's intervals, once some of them are split into minutes.
struct SplitIntervals {
    intervals: Vec<Window>,
    /// For each old interval, the number of the first that it became.
    renumbered: Vec<usize>,
}

impl SplitIntervals {
    fn of(timeline: &Timeline, minute_counts: &MinuteCounts) -> SplitIntervals {
        let mut intervals = Vec::new();
        let mut renumbered = Vec::new();
        for (at, interval) in timeline.intervals.iter().enumerate() {
            renumbered.push(intervals.len());
            if minute_counts.contains_key(&at) {
                intervals.extend(minutes_of(*interval));
            } else {
                intervals.push(*interval);
            }
        }
        SplitIntervals { intervals, renumbered }
    }

    /// The new interval that has a `minute` of the old interval `at`.
    fn interval_of(&self, at: usize, minute: Time) -> usize {
        // The old interval may start part of the way through that minute.
        let first_piece = self.renumbered[at];
        self.intervals.partition_point(|interval| interval.end <= minute).max(first_piece)
    }
}

impl<'a> Traffic<'a> {
    /// The query for all the calls of interval `at`, to split it into minutes. `None` if it is not one to split.
    pub fn minute_query(&self, at: usize) -> Option<CallQuery> {
        let interval = *self.timeline.intervals.get(at)?;
        let has_length_to_split = (SHORTEST_TO_SPLIT..TOO_LONG_TO_SPLIT).contains(&interval.length());
        let is_export_without_times = !self.is_timed(at);
        if !has_length_to_split || is_export_without_times {
            return None;
        }
        let points: Vec<&DataPoint> = self.points.iter().filter(|point| point.at == at).collect();
        Some(CallQuery::new(interval, &points))
    }

    /// The same traffic, with the intervals of `minute_details` split into minutes. An interval stays whole unless all
    /// of its events are stored, so no count changes. `None` if no interval can be split.
    pub fn by_the_minute(&self, minute_details: &[MinuteDetail]) -> Option<Traffic<'a>> {
        let minute_counts = self.complete_counts(minute_details);
        if minute_counts.is_empty() {
            return None;
        }
        let split = SplitIntervals::of(&self.timeline, &minute_counts);
        let points = self.split_points(&split, &minute_counts)?;
        Some(self.laid_out_on(Timeline::new(split.intervals), points))
    }

    /// The counts of the intervals whose stored events add up to all of their calls.
    fn complete_counts<'c>(&self, minute_details: &'c [MinuteDetail]) -> MinuteCounts<'c> {
        let all_calls = self.series(&self.points);
        let mut complete = Map::default();
        for detail in minute_details {
            let events: u64 = detail.counts.iter().map(|count| count.calls).sum();
            if events > 0 && events as f64 == all_calls.calls(&(detail.at..detail.at + 1)) {
                complete.insert(detail.at, detail.counts.as_slice());
            }
        }
        complete
    }

    /// The data points on the new intervals. `None` if a minute's count has a label set that its old interval lacks.
    fn split_points(&self, split: &SplitIntervals, minute_counts: &MinuteCounts) -> Option<Vec<DataPoint>> {
        let mut points = Vec::new();
        // The data points of the intervals to split, added up by interval and label set. Their minutes replace them.
        let mut wholes: Map<(usize, u32), DataPoint> = Map::default();
        for point in &self.points {
            if minute_counts.contains_key(&point.at) {
                let whole = wholes.entry((point.at, point.label_set)).or_insert(DataPoint {
                    calls: 0.0,
                    folded_members: 0,
                    ..*point
                });
                whole.calls += point.calls;
                whole.folded_members += point.folded_members;
            } else {
                points.push(DataPoint { at: split.renumbered[point.at], ..*point });
            }
        }
        for (&old_at, &counts) in minute_counts {
            for count in counts {
                let whole = wholes.get(&(old_at, count.label_set))?;
                let at = split.interval_of(old_at, count.minute);
                let calls = count.calls as f64;
                // Which folded members called in this minute is unknown, so they are shared out by calls.
                let folded = (f64::from(whole.folded_members) * calls / whole.calls).ceil() as u32;
                points.push(DataPoint { at, calls, folded_members: folded, ..*whole });
            }
        }
        Some(points)
    }
}

/// Cuts an interval into minutes. Under half a minute at either end joins its neighbour, as its rate would be noise.
fn minutes_of(interval: Window) -> Vec<Window> {
    let is_inside = |edge: &_| *edge - interval.start >= MINUTE / 2 && interval.end - *edge >= MINUTE / 2;
    let inner = interval.steps(MINUTE).filter(is_inside);
    let edges: Vec<_> = [interval.start].into_iter().chain(inner).chain([interval.end]).collect();
    edges.windows(2).map(|pair| Window::new(pair[0], pair[1])).collect()
}
