//! A rename, a failover or a migration makes one caller rise and another fall, and is no incident.

use std::ops::Range;

use super::{Case, Cell, Traffic, stats, surge};
use crate::model::Sym;

/// Whether another caller, here or in another account, changed the opposite way by about as much.
/// `change` is in calls of `operation` during `span`; only cells that `counts` accepts are looked at.
pub fn is_offset(
    case: &Case,
    (caller, operation): (Sym, Sym),
    span: &Range<usize>,
    change: f64,
    counts: impl Fn(&Traffic, &Cell) -> bool,
) -> bool {
    let time = case.traffic.time_of(span);
    case.everywhere.iter().filter(|other| other.provider == case.traffic.provider).any(|other| {
        let (here, span) = (std::ptr::eq(other, case.traffic), other.bins_in(time));
        let opposite_change = |stream: &[Cell]| {
            let series = other.series(stream.iter().filter(|cell| counts(other, cell)));
            if stats::sum(&series) * 10.0 < change.abs() {
                return 0.0;
            }
            let (calls, baseline) = (stats::sum(&series[span.clone()]), other.week_before(span.start));
            let usual = stats::sum(&surge::usual(other, &series, &baseline)[span.clone()]);
            let (less, more) = if change > 0.0 { (calls, usual) } else { (usual, calls) };
            // Among many accounts something always moves, so there it has to be a clean start or stop, or a namesake.
            let clear = less <= more * if here || stream[0].caller == caller { 0.6 } else { 0.1 };
            if clear && more - less <= 4.0 * change.abs() { more - less } else { 0.0 }
        };
        let others = other.of_operation(operation).filter(|stream| !here || stream[0].caller != caller);
        others.map(opposite_change).sum::<f64>() * 3.0 >= change.abs()
    })
}
