//! The calls of one label set in one interval. A *stream* is the data points of one caller and operation.

use crate::model::Sym;

#[derive(Clone, Copy, Debug, Default)]
pub struct DataPoint {
    pub caller: Sym,
    pub operation: Sym,
    pub label_set: u32,
    /// How many passing members it stands for, if its label set does not name one.
    pub folded: u32,
    pub at: usize,
    pub calls: f64,
}

/// `points` are in order of their callers.
pub fn of_caller(points: &[DataPoint], caller: Sym) -> &[DataPoint] {
    let start = points.partition_point(|point| point.caller < caller);
    &points[start..start + points[start..].partition_point(|point| point.caller == caller)]
}

/// The runs of data points with one key, which must not come again later.
/// Their ends are found by exponential search, as most data points are never looked at.
pub(super) fn groups<K: PartialEq>(
    mut points: &[DataPoint],
    key: impl Fn(&DataPoint) -> K,
) -> impl Iterator<Item = &[DataPoint]> {
    std::iter::from_fn(move || {
        let first = key(points.first()?);
        let mut beyond = 1;
        while points.get(beyond).is_some_and(|point| key(point) == first) {
            beyond *= 2;
        }
        let within = beyond / 2;
        let unsure = &points[within..beyond.min(points.len())];
        let length = within + unsure.partition_point(|point| key(point) == first);
        points.split_off(..length)
    })
}
