//! The same traffic, with some of its hours laid out by the minute.

use super::account::Traffic;
use super::lookup::{CallQuery, MinuteCount};
use super::point::DataPoint;
use crate::model::{HOUR, MINUTE, Map, Time, Window};
use crate::series::Timeline;

/// An interval, and what its events come to.
pub struct MinuteDetail {
    pub at: usize,
    pub counts: Vec<MinuteCount>,
}

/// The details of the intervals that are to be split, by interval.
type Details<'d> = Map<usize, &'d MinuteDetail>;

/// A timeline's intervals, once some of them are split into minutes.
struct SplitIntervals {
    intervals: Vec<Window>,
    /// For each old interval, the number of the first that it became.
    renumbered: Vec<usize>,
}

impl SplitIntervals {
    fn of(timeline: &Timeline, details: &Details) -> SplitIntervals {
        let mut intervals = Vec::new();
        let mut renumbered = Vec::new();
        for (at, interval) in timeline.intervals.iter().enumerate() {
            renumbered.push(intervals.len());
            if details.contains_key(&at) {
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
    /// The query for all the calls of interval `at`, to split it into minutes. `None` if it is a snapshot, is under two
    /// minutes long, or is two hours or more.
    pub fn minute_query(&self, at: usize) -> Option<CallQuery> {
        let interval = *self.timeline.intervals.get(at)?;
        if !(2 * MINUTE..2 * HOUR).contains(&interval.length()) || !self.is_timed(at) {
            return None;
        }
        let points: Vec<&DataPoint> = self.points.iter().filter(|point| point.at == at).collect();
        Some(CallQuery::new(interval, &points))
    }

    /// The same traffic, with the intervals of `minute_details` split into minutes. An interval stays whole unless all
    /// of its events are stored, so no count changes. `None` if no interval can be split.
    pub fn by_the_minute(&self, minute_details: &[MinuteDetail]) -> Option<Traffic<'a>> {
        let details = self.complete_details(minute_details);
        if details.is_empty() {
            return None;
        }
        let split = SplitIntervals::of(&self.timeline, &details);
        let points = self.split_points(&split, &details)?;
        Some(self.laid_out_on(Timeline::new(split.intervals), points))
    }

    /// The details whose events add up to all the calls of their interval.
    fn complete_details<'d>(&self, minute_details: &'d [MinuteDetail]) -> Details<'d> {
        let all_calls = self.series(&self.points);
        let mut complete = Map::default();
        for detail in minute_details {
            let events: u64 = detail.counts.iter().map(|count| count.calls).sum();
            if events > 0 && events as f64 == all_calls.calls(&(detail.at..detail.at + 1)) {
                complete.insert(detail.at, detail);
            }
        }
        complete
    }

    /// The data points on the new intervals. `None` if a detail has a label set that its interval lacks.
    fn split_points(&self, split: &SplitIntervals, details: &Details) -> Option<Vec<DataPoint>> {
        let mut points = Vec::new();
        // The data points of the intervals to split, added up by interval and label set. Their minutes replace them.
        let mut wholes: Map<(usize, u32), DataPoint> = Map::default();
        for point in &self.points {
            if details.contains_key(&point.at) {
                let whole =
                    wholes.entry((point.at, point.label_set)).or_insert(DataPoint { calls: 0.0, folded: 0, ..*point });
                whole.calls += point.calls;
                whole.folded += point.folded;
            } else {
                points.push(DataPoint { at: split.renumbered[point.at], ..*point });
            }
        }
        for detail in details.values() {
            for count in &detail.counts {
                let whole = wholes.get(&(detail.at, count.label_set))?;
                let at = split.interval_of(detail.at, count.minute);
                let calls = count.calls as f64;
                // It is not known which folded members called in this minute, so it gets its share of them.
                let folded = (f64::from(whole.folded) * calls / whole.calls).ceil() as u32;
                points.push(DataPoint { at, calls, folded, ..*whole });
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
