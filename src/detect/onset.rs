//! When an incident began, and whether two began at one moment.
//!
//! An episode's *dividing rate* lies between the usual rate and the episode's raised rate. Calls that come faster than
//! the dividing rate more likely belong to the episode, and slower ones to usual traffic.

use super::params;
use crate::model::{HOUR, Time, Window};
use crate::series::{Episode, Span, Timeline};

/// The episode's dividing rate during `first_interval`, in calls an hour. NaN if the usual and raised rates are equal.
pub fn dividing_rate(episode: &Episode, first_interval: Window) -> f64 {
    let usual = episode.baseline.usual(first_interval).max(1.0);
    // The logarithmic mean of the two rates, at which a Poisson count is equally likely under either.
    (episode.level - usual) / (episode.level / usual).ln()
}

/// Drops the calls that came before the episode's likeliest start. `times` are all of the culprit's calls in
/// `onset_window`, in order.
pub fn calls_since_start<'t>(episode: &Episode, onset_window: Window, times: &'t [Time]) -> &'t [Time] {
    let dividing_per_hour = dividing_rate(episode, onset_window);
    if !dividing_per_hour.is_finite() {
        // The rate did not rise, so no call can be told from usual traffic.
        return times;
    }
    // Usual calls come slower than the dividing rate and the episode's come faster, so the surplus peaks at the start.
    let surplus_from = |first: usize| {
        let calls = (times.len() - first) as f64;
        let calls_at_dividing_rate = dividing_per_hour * Window::new(times[first], onset_window.end).hours();
        calls - calls_at_dividing_rate
    };
    let likeliest_first = (0..times.len()).max_by(|a, b| surplus_from(*a).total_cmp(&surplus_from(*b)));
    &times[likeliest_first.unwrap_or(0)..]
}

#[derive(Clone, Copy)]
pub struct Onset {
    time: Time,
    /// How far off it may be, for the resolution of the logs.
    resolution: i64,
    lasted: i64,
}

impl Onset {
    pub fn of(timeline: &Timeline, span: &Span) -> Onset {
        let first = timeline.intervals[span.start];
        Onset { time: first.start, resolution: first.length(), lasted: timeline.time_of(span).length() }
    }

    /// Whether two onsets count as one moment. Callers meet a fault one by one, each at its next call, so the longer
    /// both have lasted, the further apart they may be.
    pub fn coincides_with(self, other: Onset) -> bool {
        let for_their_length = (self.lasted.min(other.lasted) / params::ONSET_TOLERANCE_DIVISOR).min(HOUR);
        let tolerance = params::ONSET_TOLERANCE.max(self.resolution).max(other.resolution).max(for_their_length);
        (self.time - other.time).abs() <= tolerance
    }
}
