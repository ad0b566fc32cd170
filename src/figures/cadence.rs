//! The rhythm of a run of calls: steady polling, bursts, or retries with no backoff.

use crate::model::evidence::Cadence;
use crate::model::{SECOND, Time};
use crate::series::params::EVEN_PACE_VARIATION;
use crate::series::stats::variation;

const LEAST_CALLS: usize = 10;
/// A pause is this many times the mean gap, and longer than logs in whole seconds make any busy second look.
const PAUSE_OVER_MEAN_GAP: f64 = 3.0;
const LEAST_PAUSE_SECONDS: f64 = 2.0;
/// Calls come in bursts when pauses take this share of the time.
const LEAST_PAUSED_SHARE: f64 = 0.6;
/// With this share of the calls between two pauses, the others are not bursts like it.
const MAIN_RUN_SHARE: f64 = 0.8;
/// Retries back off if this share of their gaps are this many times the one before. By chance, under half are.
const LEAST_SHARE_OF_GROWING_GAPS: f64 = 2.0 / 3.0;
const BACKOFF_FACTOR: f64 = 1.3;
/// Failures further apart than this are a poll, not retries.
const LONGEST_RETRY_GAP_SECONDS: f64 = 30.0;
/// Calls closer together than this are a stream, not a poll.
const LONGEST_STREAM_GAP_SECONDS: f64 = 1.0;

/// The most calls in any one second.
pub fn peak_second(times: &[Time]) -> usize {
    times.chunk_by(|a, b| a.floor(SECOND) == b.floor(SECOND)).map(<[Time]>::len).max().unwrap_or(0)
}

/// Classifies the rhythm of calls made at these sorted `times`. `None` if there are too few to tell.
pub fn cadence(times: &[Time], mostly_failing: bool) -> Option<Cadence> {
    if times.len() < LEAST_CALLS {
        return None;
    }
    let gaps: Vec<f64> = times.array_windows().map(|[earlier, later]| seconds_between(earlier, later)).collect();
    let total_seconds: f64 = gaps.iter().sum();
    let mean_gap = total_seconds / gaps.len() as f64;
    let is_backing_off = backs_off(&gaps);
    let shortest_pause = (PAUSE_OVER_MEAN_GAP * mean_gap).max(LEAST_PAUSE_SECONDS);
    // If most calls are in one run with no pause, only that run is judged. Not so for retries that back off, whose long
    // gaps are part of their rhythm.
    if !is_backing_off && let Some(run) = main_run(times, shortest_pause) {
        return cadence(run, mostly_failing);
    }
    if mean_gap == 0.0 {
        return Some(Cadence::OneBurst { calls: times.len() });
    }
    // This comes before bursts, since rounds of retries that back off look like them.
    if mostly_failing && is_backing_off {
        return Some(Cadence::Retries { gap: mean_gap, back_off: true });
    }
    let pauses: Vec<f64> = gaps.iter().copied().filter(|gap| *gap > shortest_pause).collect();
    let is_bursty = pauses.len() > 1 && pauses.iter().sum::<f64>() >= LEAST_PAUSED_SHARE * total_seconds;
    if is_bursty {
        return Some(Cadence::Bursts {
            calls: times.len() as f64 / (pauses.len() + 1) as f64,
            every: total_seconds / pauses.len() as f64,
            regular: variation(&pauses) < EVEN_PACE_VARIATION,
        });
    }
    if mostly_failing && mean_gap < LONGEST_RETRY_GAP_SECONDS {
        return Some(Cadence::Retries { gap: mean_gap, back_off: false });
    }
    if mean_gap < LONGEST_STREAM_GAP_SECONDS {
        return Some(Cadence::Stream { gap: mean_gap });
    }
    let is_even = variation(&gaps) < EVEN_PACE_VARIATION;
    Some(if is_even { Cadence::Polling { gap: mean_gap } } else { Cadence::Irregular { gap: mean_gap } })
}

fn seconds_between(earlier: &Time, later: &Time) -> f64 {
    (*later - *earlier) as f64 / SECOND as f64
}

fn backs_off(gaps: &[f64]) -> bool {
    let growing = gaps.array_windows().filter(|[gap, next]| *next > BACKOFF_FACTOR * gap).count();
    growing as f64 >= LEAST_SHARE_OF_GROWING_GAPS * (gaps.len() - 1) as f64
}

/// The longest run of calls with no pause, if it has most of the calls but not all. The rest would blur its rhythm.
fn main_run(times: &[Time], shortest_pause: f64) -> Option<&[Time]> {
    let runs = times.chunk_by(|earlier, later| seconds_between(earlier, later) <= shortest_pause);
    let longest = runs.max_by_key(|run| run.len())?;
    (longest.len() < times.len() && longest.len() as f64 >= MAIN_RUN_SHARE * times.len() as f64).then_some(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_seconds(seconds: impl Iterator<Item = i64>) -> Vec<Time> {
        seconds.map(|second| Time(second * SECOND)).collect()
    }

    #[test]
    fn rhythms_are_told_apart() {
        let polling = at_seconds((0..60).map(|call| call * 10));
        assert_eq!(cadence(&polling, false), Some(Cadence::Polling { gap: 10.0 }));
        assert_eq!(cadence(&polling, true), Some(Cadence::Retries { gap: 10.0, back_off: false }));
        let bursts = at_seconds((0..480).map(|call| call / 8 * 60));
        assert_eq!(cadence(&bursts, false), Some(Cadence::Bursts { calls: 8.0, every: 60.0, regular: true }));
        assert_eq!(peak_second(&bursts), 8);
        assert_eq!(cadence(&polling[..5], false), None);
    }

    #[test]
    fn a_stream_is_not_bursts_for_the_few_calls_before_it() {
        let late_stream = at_seconds([0, 600, 1200, 1800].into_iter().chain((0..4001).map(|call| 2400 + call / 4)));
        assert_eq!(cadence(&late_stream, false), Some(Cadence::Stream { gap: 0.25 }));
    }

    #[test]
    fn retries_back_off_only_if_their_gaps_keep_growing() {
        let backs_off =
            |times: Vec<Time>| matches!(cadence(&times, true), Some(Cadence::Retries { back_off: true, .. }));
        assert!(backs_off(at_seconds((0..30).map(|call| call / 6 * 70 + (1 << (call % 6))))));
        assert!(!backs_off(at_seconds((0..50).chain((0..50).map(|call| 50 + call * 10)))));
    }
}
