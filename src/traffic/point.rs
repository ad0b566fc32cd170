//! The calls of one label set in one interval. A *stream* is the data points of one caller and operation.

use crate::model::Sym;

#[derive(Clone, Copy, Debug, Default)]
pub struct DataPoint {
    pub caller: Sym,
    pub operation: Sym,
    pub label_set: u32,
    /// How many short-lived members a rollup *folded* into this data point: it summed their calls under `(others)`.
    /// Zero if the label set names its member.
    pub folded_members: u32,
    pub at: usize,
    pub calls: f64,
}

impl DataPoint {
    /// Whether it is the sum of some short-lived members, and names none of them.
    pub fn is_folded(&self) -> bool {
        self.folded_members > 0
    }
}

/// One caller's part of `points`, which must be sorted by caller.
pub fn of_caller(points: &[DataPoint], caller: Sym) -> &[DataPoint] {
    let start = points.partition_point(|point| point.caller < caller);
    &points[start..start + points[start..].partition_point(|point| point.caller == caller)]
}

/// Splits `points` into runs with the same key. Equal keys must be adjacent. Each run's end is found by exponential
/// search, so most data points are never looked at.
pub(super) fn groups<K: PartialEq>(
    mut points: &[DataPoint],
    key: impl Fn(&DataPoint) -> K,
) -> impl Iterator<Item = &[DataPoint]> {
    std::iter::from_fn(move || {
        let first = key(points.first()?);
        let length = run_length(points, |point| key(point) == first);
        points.split_off(..length)
    })
}

/// How many of the first `points` are in the run. It doubles a guess until that is past the end, and then bisects.
fn run_length(points: &[DataPoint], is_in_run: impl Fn(&DataPoint) -> bool) -> usize {
    let mut beyond = 1;
    while points.get(beyond).is_some_and(&is_in_run) {
        beyond *= 2;
    }
    let within = beyond / 2;
    let unsure = &points[within..beyond.min(points.len())];
    within + unsure.partition_point(is_in_run)
}
