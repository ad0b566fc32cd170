//! The rhythm of a run of calls: steady polling, bursts, or retries with no backoff.

use super::stats;
use crate::model::{SECOND, Time, words};

const LEAST_CALLS: usize = 10;

/// The most calls in any one second.
pub fn peak_second(times: &[Time]) -> usize {
    times.chunk_by(|a, b| a.floor(SECOND) == b.floor(SECOND)).map(<[Time]>::len).max().unwrap_or(0)
}

/// A phrase for calls at these times, which are in order. `None` if there are too few to tell.
pub fn cadence(times: &[Time], mostly_failing: bool) -> Option<String> {
    if times.len() < LEAST_CALLS {
        return None;
    }
    let gaps: Vec<f64> = times.windows(2).map(|pair| (pair[1] - pair[0]) as f64 / SECOND as f64).collect();
    let mean = stats::sum(&gaps) / gaps.len() as f64;
    let seconds = |length: f64| words::length((length * SECOND as f64) as i64);
    let pace = match mean {
        0.0 => return Some(format!("one burst of {} calls within a second", times.len())),
        ..1.0 => format!("{} calls a second", words::about(1.0 / mean)),
        _ => format!("one call every {}", seconds(mean)),
    };
    // Logs in whole seconds make every busy second look like a burst, so a pause must be longer than that.
    let pauses: Vec<f64> = gaps.iter().copied().filter(|gap| *gap > (3.0 * mean).max(2.0)).collect();
    if pauses.len() >= 2 && stats::sum(&pauses) >= 0.6 * stats::sum(&gaps) {
        let size = words::about(times.len() as f64 / (pauses.len() + 1) as f64);
        let every = seconds(stats::sum(&gaps) / pauses.len() as f64);
        let regular = if stats::variation(&pauses) < 0.3 { "every" } else { "on average every" };
        return Some(format!("bursts of about {size} calls, {regular} {every}"));
    }
    let (early, late) = gaps.split_at(gaps.len() / 2);
    let slows_down = stats::sum(late) > 3.0 * stats::sum(early);
    Some(match mostly_failing {
        true if slows_down => format!("retries that back off, {pace} on average"),
        true if mean < 30.0 => format!("retries with no backoff, {pace}"),
        _ if mean < 1.0 => format!("a continuous stream, {pace}"),
        _ if stats::variation(&gaps) < 0.5 => format!("steady polling, {pace}"),
        _ => format!("irregular, {pace} on average"),
    })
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
        assert_eq!(cadence(&polling, false).unwrap(), "steady polling, one call every 10 s");
        assert_eq!(cadence(&polling, true).unwrap(), "retries with no backoff, one call every 10 s");
        let bursts = at_seconds((0..480).map(|call| call / 8 * 60));
        assert_eq!(cadence(&bursts, false).unwrap(), "bursts of about 8 calls, every 1 min");
        assert_eq!(peak_second(&bursts), 8);
        assert_eq!(cadence(&polling[..5], false), None);
    }
}
