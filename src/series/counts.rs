//! Calls in each interval of a timeline.

use std::ops::Add;
use std::sync::Arc;

use super::timeline::{Span, Timeline};
use crate::model::{HOUR, ratio};

#[derive(Clone)]
pub struct Series {
    pub timeline: Arc<Timeline>,
    /// The calls before each interval, and then all of them.
    cumulative: Vec<f64>,
}

impl Series {
    /// `calls` are pairs of an interval's index and a count, in any order. Counts for one interval add up.
    pub fn new(timeline: &Arc<Timeline>, calls: impl IntoIterator<Item = (usize, f64)>) -> Series {
        let mut cumulative = vec![0.0; timeline.intervals.len() + 1];
        // `for_each` is faster than `for` on the flattened iterators that callers pass.
        calls.into_iter().for_each(|(at, count)| cumulative[at + 1] += count);
        for at in 1..cumulative.len() {
            cumulative[at] += cumulative[at - 1];
        }
        Series { timeline: timeline.clone(), cumulative }
    }

    pub fn calls(&self, span: &Span) -> f64 {
        self.cumulative[span.end] - self.cumulative[span.start]
    }

    /// In calls an hour, like every rate of a series.
    pub fn rate(&self, span: &Span) -> f64 {
        ratio(self.calls(span), self.timeline.hours(span))
    }

    pub fn rate_at(&self, at: usize) -> f64 {
        self.rate(&(at..at + 1))
    }

    pub fn rates(&self, span: &Span) -> Vec<f64> {
        span.clone().map(|at| self.rate_at(at)).collect()
    }

    /// The rate in each piece of `span` that lasts `scale`.
    pub fn rates_by(&self, scale: i64, span: &Span) -> Vec<f64> {
        self.timeline.pieces(span, scale).iter().map(|piece| self.rate(piece)).collect()
    }

    /// Whether every interval has less than this rate. An interval at just this rate does not, however it is rounded.
    pub fn stays_under(&self, rate: f64) -> bool {
        const ROUNDING_MARGIN: f64 = 1e-9;
        let per_microsecond = rate * (1.0 - ROUNDING_MARGIN) / HOUR as f64;
        let mut intervals = self.calls_by_interval().zip(&self.timeline.intervals);
        intervals.all(|(calls, interval)| calls < per_microsecond * interval.length() as f64)
    }

    fn calls_by_interval(&self) -> impl Iterator<Item = f64> {
        self.cumulative.iter().zip(&self.cumulative[1..]).map(|(before, after)| after - before)
    }

    /// The rate over the time of length `scale` that ends with the interval `at`.
    pub fn moving_average(&self, at: usize, scale: i64) -> f64 {
        self.rate(&self.timeline.before(at + 1, scale))
    }

    /// A hash of the times and calls of `span`, wherever it lies on whichever timeline.
    pub fn fingerprint(&self, span: &Span) -> u128 {
        let of_interval = |at: usize| {
            let interval = self.timeline.intervals[at];
            [interval.start.0, interval.end.0, self.calls(&(at..at + 1)) as i64].map(i64::to_le_bytes)
        };
        let bytes: Vec<_> = span.clone().map(of_interval).collect();
        xxhash_rust::xxh3::xxh3_128(bytes.as_flattened().as_flattened())
    }

    /// The first interval with a call, or the number of intervals if there is none.
    pub fn first_active(&self) -> usize {
        let first_with_calls_before_it = self.cumulative.partition_point(|calls| *calls == 0.0);
        first_with_calls_before_it.saturating_sub(1)
    }
}

impl Add<&Series> for Series {
    type Output = Series;
    fn add(mut self, more: &Series) -> Series {
        self.cumulative.iter_mut().zip(&more.cumulative).for_each(|(calls, more)| *calls += more);
        self
    }
}
