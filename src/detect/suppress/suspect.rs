//! What a suppression goes by.

use crate::detect::candidate::Candidate;
use crate::detect::case::Case;
use crate::detect::params;
use crate::model::HOUR;
use crate::series::{Episode, Series};
use crate::traffic::DataPoint;

/// A candidate, with the data points and series that its episode is in.
pub struct Suspect<'a> {
    pub case: &'a Case<'a>,
    pub points: &'a [&'a DataPoint],
    pub series: &'a Series,
    pub candidate: &'a Candidate,
    /// For a member, how many times its peers it had to be.
    pub peer_factor: f64,
    /// For a silence, how many callers stopped at that time.
    pub stopped_together: usize,
}

impl<'a> Suspect<'a> {
    pub fn new(case: &'a Case<'a>, points: &'a [&'a DataPoint], series: &'a Series, candidate: &'a Candidate) -> Self {
        Suspect { case, points, series, candidate, peer_factor: case.thresholds.peer_factor, stopped_together: 0 }
    }

    pub(super) fn episode(&self) -> &Episode {
        &self.candidate.episode
    }

    pub(super) fn length(&self) -> i64 {
        self.case.traffic.timeline.length(self.candidate.span())
    }

    /// Whether a short episode has far more calls in an hour than any hour before it. A caller with no record is given
    /// a newcomer's rate.
    pub(super) fn dwarfs_record(&self) -> bool {
        let timeline = &self.case.traffic.timeline;
        let episode = self.episode();
        if episode.is_long() || episode.baseline.past.is_empty() {
            return false;
        }
        // The interval before it may hold its first minutes.
        let past = 0..episode.span.start.saturating_sub(1);
        let record = self.series.rates_by(HOUR, &past).into_iter().fold(0.0, f64::max);
        let record = if record > 0.0 { record } else { self.case.thresholds.newcomer_per_hour };
        let busiest_hour = episode.span.clone().map(|at| self.series.lately(at, HOUR)).fold(0.0, f64::max);
        // A short episode may be split between two hours, so all of its calls count as one hour's.
        let as_one_hour = if timeline.length(&episode.span) <= 2 * HOUR { episode.calls } else { 0.0 };
        busiest_hour.max(as_one_hour) >= params::DWARFS_RECORD * record
    }

    /// Whether the episode would have been critical while it lasted, and dwarfs its caller's record.
    pub(super) fn was_flood(&self) -> bool {
        let episode = self.episode();
        // By the hour, a caller that is usually idle looks the same when it runs a job.
        let is_by_minute = self.case.traffic.timeline.intervals[episode.span.start].length() < HOUR;
        let could_be_job = !is_by_minute && episode.expected == 0.0;
        let has_record = self.case.traffic.timeline.length(&(0..episode.span.start)) >= params::SHORTEST_RECORD;
        episode.level >= params::CRITICAL_PER_HOUR && has_record && self.dwarfs_record() && !could_be_job
    }

    pub(super) fn whole_caller(&self) -> &[DataPoint] {
        self.case.traffic.of_caller(self.points[0].caller)
    }
}
