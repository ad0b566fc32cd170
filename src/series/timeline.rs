//! Intervals of time that have data. They may be minutes, hours or nights, and a gap in the logs has none.

use std::sync::Arc;

use super::levels::LevelsCache;
use crate::model::{HOUR, Time, Window};

/// Consecutive intervals, by number.
pub type Span = std::ops::Range<usize>;

pub fn overlap(a: &Span, b: &Span) -> Span {
    let start = a.start.max(b.start);
    let end = a.end.min(b.end);
    start..end.max(start)
}

/// Joins each span to the one before it, wherever `belong_together` is true of the two.
pub(super) fn joined(spans: &[Span], belong_together: impl Fn(&Span, &Span) -> bool) -> impl Iterator<Item = Span> {
    spans.chunk_by(belong_together).map(|parts| parts[0].start..parts[parts.len() - 1].end)
}

/// The longest spans in which `holds` is true throughout.
pub fn runs(span: Span, holds: impl Fn(usize) -> bool) -> Vec<Span> {
    let mut runs: Vec<Span> = Vec::new();
    for at in span.filter(|&at| holds(at)) {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}

pub struct Timeline {
    pub intervals: Vec<Window>,
    /// From this interval on, logs are still arriving. What they have is real, and what they lack proves nothing.
    pub settled_end: usize,
    /// The logged time before each interval, and then all of it.
    elapsed: Vec<i64>,
    /// The intervals, joined into hours where they are shorter.
    pub(super) whole_hours: Vec<Span>,
    /// In a watch, the baselines that earlier passes fitted.
    pub levels_cache: Option<Arc<LevelsCache>>,
}

impl Timeline {
    pub fn new(intervals: Vec<Window>) -> Timeline {
        let mut elapsed = vec![0];
        let mut total = 0;
        for interval in &intervals {
            total += interval.length();
            elapsed.push(total);
        }
        let mut timeline =
            Timeline { settled_end: intervals.len(), intervals, elapsed, whole_hours: Vec::new(), levels_cache: None };
        timeline.whole_hours = timeline.pieces(&timeline.all(), HOUR);
        timeline
    }

    /// Marks the intervals that start at `time` or later as unsettled, since their logs are still arriving.
    pub fn with_unsettled_from(self, time: Time) -> Timeline {
        Timeline { settled_end: self.intervals.partition_point(|interval| interval.start < time), ..self }
    }

    /// Attaches a watch's cache of fitted baselines.
    pub fn with_levels_cache(self, cache: Option<&Arc<LevelsCache>>) -> Timeline {
        Timeline { levels_cache: cache.cloned(), ..self }
    }

    pub fn all(&self) -> Span {
        0..self.intervals.len()
    }

    /// Logged time, which leaves out the gaps.
    pub fn length(&self, span: &Span) -> i64 {
        self.elapsed[span.end] - self.elapsed[span.start]
    }

    /// How much of `span` is old enough for an absence of calls to count.
    pub fn settled_length(&self, span: &Span) -> i64 {
        self.length(&overlap(span, &(0..self.settled_end)))
    }

    pub fn hours(&self, span: &Span) -> f64 {
        self.length(span) as f64 / HOUR as f64
    }

    pub fn time_of(&self, span: &Span) -> Window {
        Window::new(self.intervals[span.start].start, self.intervals[span.end - 1].end)
    }

    /// The intervals that `time` touches.
    pub fn during(&self, time: Window) -> Span {
        let start = self.intervals.partition_point(|interval| interval.end <= time.start);
        start..self.intervals.partition_point(|interval| interval.start < time.end).max(start)
    }

    /// The positions in `whole_hours` of the hours that lie wholly between the intervals `start` and `end`.
    pub(super) fn whole_hours_between(&self, start: usize, end: usize) -> std::ops::Range<usize> {
        let first = self.whole_hours.partition_point(|hour| hour.start < start);
        first..self.whole_hours.partition_point(|hour| hour.end <= end).max(first)
    }

    /// The fewest intervals up to `end` that last `length`, or all that there are.
    pub fn before(&self, end: usize, length: i64) -> Span {
        // The usual case needs no search.
        if end > 0 && self.intervals[end - 1].length() >= length {
            return end - 1..end;
        }
        let is_early_enough = |elapsed_at_start: &i64| self.elapsed[end] - elapsed_at_start >= length;
        let first_too_late = self.elapsed[..end].partition_point(is_early_enough);
        first_too_late.saturating_sub(1)..end
    }

    /// The fewest intervals from `start` that last `length`, or all that there are.
    pub fn after(&self, start: usize, length: i64) -> Span {
        // The usual case needs no search.
        if length > 0 && self.intervals.get(start).is_some_and(|first| first.length() >= length) {
            return start..start + 1;
        }
        let is_too_early = |elapsed_at_end: &i64| elapsed_at_end - self.elapsed[start] < length;
        let end = self.elapsed.partition_point(is_too_early);
        start..end.min(self.intervals.len())
    }

    /// Cuts `span` into pieces that last `length`. A remainder of under half that joins the piece before.
    pub fn pieces(&self, span: &Span, length: i64) -> Vec<Span> {
        let mut pieces: Vec<Span> = Vec::new();
        let mut start = span.start;
        while start < span.end {
            let piece = overlap(&self.after(start, length), span);
            start = piece.end;
            match pieces.last_mut() {
                Some(last) if self.length(&piece) * 2 < length => last.end = piece.end,
                _ => pieces.push(piece),
            }
        }
        pieces
    }

    /// The longest tail of `span` in which no interval is longer than `scale`.
    pub fn tail_with_intervals_up_to(&self, scale: i64, span: &Span) -> Span {
        let last_coarse = span.clone().rfind(|&at| self.intervals[at].length() > scale);
        last_coarse.map_or(span.start, |at| at + 1)..span.end
    }
}
