//! The rates that a baseline is fitted to, and their cache.

use crate::model::Memo;

#[derive(Clone, Debug, Default)]
pub struct Levels {
    /// The rate of a 95th-percentile hour, and of the busiest.
    pub p95: f64,
    pub peak: f64,
    /// The past may hide bursts shorter than this, so a shorter episode is set against the calls of all of it.
    pub resolution: i64,
    /// The median rate: at each hour of the day, or just one.
    pub usual: Vec<f64>,
}

/// Keyed by a hash of the past's times and calls, so that a late call leads to a new fit and never to a stale one.
pub type LevelsCache = Memo<u128, Levels>;
