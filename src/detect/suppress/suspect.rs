//! The input to a suppression.

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::params;
use crate::model::HOUR;
use crate::series::{Episode, Series};
use crate::traffic::DataPoint;

/// A candidate, with the data points and series that its episode is in.
pub struct Suspect<'a> {
    pub context: &'a RuleContext<'a>,
    /// Empty for a culprit of throttling whose own calls were all throttled.
    pub points: &'a [&'a DataPoint],
    pub series: &'a Series,
    pub candidate: &'a Candidate,
    /// For a member, how many times its peers it had to be.
    pub peer_factor: f64,
    /// For a silence, how many callers stopped at that time.
    pub stopped_together: usize,
}

impl<'a> Suspect<'a> {
    pub fn new(
        context: &'a RuleContext<'a>,
        points: &'a [&'a DataPoint],
        series: &'a Series,
        candidate: &'a Candidate,
    ) -> Self {
        Suspect { context, points, series, candidate, peer_factor: context.thresholds.peer_factor, stopped_together: 0 }
    }

    pub(super) fn episode(&self) -> &Episode {
        &self.candidate.episode
    }

    pub(super) fn length(&self) -> i64 {
        self.context.traffic.timeline.length(self.candidate.span())
    }

    /// Whether a short episode has far more calls in an hour than any hour before it.
    pub(super) fn far_exceeds_past_peak(&self) -> bool {
        let timeline = &self.context.traffic.timeline;
        let episode = self.episode();
        if episode.is_long() || episode.baseline.past.is_empty() {
            return false;
        }
        let busiest_hour = episode.span.clone().map(|at| self.series.moving_average(at, HOUR)).fold(0.0, f64::max);
        // A short episode may be split between two hours, so all of its calls count as one hour's.
        let as_one_hour = if timeline.length(&episode.span) <= 2 * HOUR { episode.calls } else { 0.0 };
        busiest_hour.max(as_one_hour) >= params::FAR_OVER_PEAK_FACTOR * self.earlier_peak()
    }

    /// The calls of the busiest hour before the episode or, with no earlier calls, a newcomer's rate.
    fn earlier_peak(&self) -> f64 {
        // The interval before the episode may hold its first minutes.
        let past = 0..self.episode().span.start.saturating_sub(1);
        let peak = self.series.rates_by(HOUR, &past).into_iter().fold(0.0, f64::max);
        if peak > 0.0 { peak } else { self.context.thresholds.newcomer_per_hour }
    }

    /// Whether the episode would have been critical while it lasted, and far exceeds its caller's past peak.
    pub(super) fn was_flood(&self) -> bool {
        let timeline = &self.context.traffic.timeline;
        let episode = self.episode();
        let was_critical = episode.level >= params::CRITICAL_PER_HOUR;
        let has_known_peak = timeline.length(&(0..episode.span.start)) >= params::LEAST_TIME_FOR_PEAK;
        // In hourly data, an idle caller's batch job cannot be told from a flood.
        let is_hourly_data = timeline.intervals[episode.span.start].length() >= HOUR;
        let is_usually_idle = episode.expected_calls == 0.0;
        let could_be_job = is_hourly_data && is_usually_idle;
        was_critical && has_known_peak && self.far_exceeds_past_peak() && !could_be_job
    }

    pub(super) fn whole_caller(&self) -> &[DataPoint] {
        self.candidate.slice.caller().map_or(&[], |caller| self.context.traffic.of_caller(caller))
    }
}
