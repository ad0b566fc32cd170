//! The limit that throttling shows: what got through while the bucket was empty.

use crate::model::limits::Observed;
use crate::model::{SECOND, Time};
use crate::series::stats::median;

/// Known buckets take at least this long to fill, so between two throttles this close no token is lost.
const LONGEST_LULL: i64 = 5 * SECOND;
/// Times are whole seconds, so a shorter run says little. Nor do runs with less than this in all.
const SHORTEST_RUN: i64 = 10 * SECOND;
const LEAST_TIME: i64 = 30 * SECOND;
/// With this share of its calls throttled, an interval of counts is *saturated*: at the limit for much of its time.
const LEAST_THROTTLED_SHARE: f64 = 0.05;
/// A plateau is this many such intervals, whose median is within this share of the highest unthrottled rate.
const LEAST_PLATEAU_INTERVALS: usize = 3;
const PLATEAU_SHARE_OF_PEAK: f64 = 0.9;

/// The rate of the calls that got through during unbroken runs of throttling. Both lists of times are in order. `None`
/// if there was too little throttling to tell.
pub fn from_calls(unthrottled: &[Time], throttled: &[Time]) -> Option<Observed> {
    let unthrottled_before = |time: Time| unthrottled.partition_point(|it| *it < time);
    let mut calls = 0;
    let mut duration = 0;
    for run in throttled.chunk_by(|a, b| *b - *a <= LONGEST_LULL) {
        // The first second may hold the burst that emptied the bucket, and the last one a lull.
        let start = run[0].floor(SECOND) + SECOND;
        let end = run[run.len() - 1].floor(SECOND);
        if end - start >= SHORTEST_RUN {
            calls += unthrottled_before(end) - unthrottled_before(start);
            duration += end - start;
        }
    }
    let per_second = calls as f64 * SECOND as f64 / duration as f64;
    (duration >= LEAST_TIME && calls > 0).then_some(Observed { per_second, is_floor: false })
}

/// Of one interval of counts.
pub struct Load {
    pub unthrottled_per_second: f64,
    pub throttled_share: f64,
}

pub struct LimitInCounts {
    pub observed: Observed,
    /// Whether the unthrottled calls were seen to level off at the limit.
    pub is_plateau: bool,
}

/// The limit that counts show. Counts hide bursts, so the real limit may be higher.
pub fn from_counts(loads: &[Load]) -> Option<LimitInCounts> {
    let highest_rate = loads.iter().map(|load| load.unthrottled_per_second).fold(0.0, f64::max);
    let saturated_rates: Vec<f64> = loads
        .iter()
        .filter(|load| load.throttled_share >= LEAST_THROTTLED_SHARE)
        .map(|load| load.unthrottled_per_second)
        .collect();
    let shows_a_limit = !saturated_rates.is_empty() && highest_rate > 0.0;
    if !shows_a_limit {
        return None;
    }
    let typical_rate = median(saturated_rates.iter().copied());
    let is_often_saturated = saturated_rates.len() >= LEAST_PLATEAU_INTERVALS;
    let saturates_near_peak = typical_rate >= PLATEAU_SHARE_OF_PEAK * highest_rate;
    let is_plateau = is_often_saturated && saturates_near_peak;
    let per_second = if is_plateau { typical_rate } else { highest_rate };
    Some(LimitInCounts { observed: Observed { per_second, is_floor: true }, is_plateau })
}
