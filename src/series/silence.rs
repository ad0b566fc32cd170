//! Finds every period in which a steady series stopped. Its *life* is the time from its first call to a pause, or the
//! last week of that.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::Episode;
use super::params::*;
use super::stats::{median, variation};
use super::timeline::{Span, overlap, runs};
use crate::model::{DAY, HOUR};

/// How evenly a series made its calls during its life.
enum Pace {
    /// A heartbeat, such as a lease's renewals, whose last minutes were even.
    EvenHeartbeat,
    /// A heartbeat whose last minutes were uneven, or are not logged by the minute.
    UnevenOrCoarseHeartbeat,
    /// Not known to be a heartbeat, but even from minute to minute.
    Poller,
    /// Even from hour to hour, by day and by night.
    EvenByTheHour,
    Uneven,
}

/// Decides which of a series' pauses are silences.
struct SilenceDetector<'a> {
    series: &'a Series,
    is_heartbeat: bool,
    /// Under this rate the series is silent.
    silent_rate: f64,
    /// The first interval with a call.
    first_active: usize,
}

impl Series {
    /// Every pause that is long and unusual enough to be a silence. A heartbeat, such as a lease's renewals, is known
    /// to be steady, so it needs a shorter past and a shorter pause.
    pub fn silences(&self, is_heartbeat: bool) -> Vec<Episode> {
        let hourly_rates = self.timeline.whole_hours.iter().map(|hour| self.rate(hour));
        let silent_rate = SILENT_SHARE * median(hourly_rates.filter(|rate| *rate > 0.0));
        let detector = SilenceDetector { series: self, is_heartbeat, silent_rate, first_active: self.first_active() };
        let pauses = runs(detector.first_active..self.timeline.all().end, |at| self.rate_at(at) < silent_rate);
        pauses.iter().enumerate().filter_map(|(number, pause)| detector.silence(pause, &pauses[..number])).collect()
    }
}

impl SilenceDetector<'_> {
    /// `pause` as an episode, if it is a silence: the series was steady, and this pause far outlasts the `earlier`
    /// ones.
    fn silence(&self, pause: &Span, earlier: &[Span]) -> Option<Episode> {
        let series = self.series;
        let timeline = &self.series.timeline;
        // The latest minutes do not count, since their logs may still be arriving.
        let length = timeline.settled_length(pause);
        let life = overlap(&timeline.before(pause.start, BASELINE_PERIOD), &(self.first_active..pause.start));
        // If the very first calls are under `silent_rate`, a pause starts with them. The series has not begun yet.
        if life.is_empty() {
            return None;
        }
        let is_too_short_for_any_pace = length < SHORTEST_HEARTBEAT_SILENCE;
        if is_too_short_for_any_pace || self.has_paused_like_this(length, earlier, &life) {
            return None;
        }
        let ongoing = pause.end == timeline.all().end;
        let shortest_silence = self.shortest_silence(&life, ongoing)?;
        if length < shortest_silence || !self.is_steady(&life) || !self.is_long_running(&life, length) {
            return None;
        }
        let baseline = match Baseline::fit(series, life.clone()) {
            Some(baseline) => baseline,
            None if self.is_heartbeat => Baseline::level(series.rate(&life)),
            None => return None,
        };
        Some(Episode {
            calls: series.calls(pause),
            expected_calls: series.expected(&baseline, pause),
            level: series.rate(pause),
            score: length as f64 / shortest_silence as f64,
            plateau_length: length,
            rise_time: 0,
            span: pause.clone(),
            ongoing,
            baseline,
        })
    }

    /// Whether any `earlier` pause during `life` was long enough to make one of this `length` unremarkable.
    fn has_paused_like_this(&self, length: i64, earlier: &[Span], life: &Span) -> bool {
        let mut recent = earlier.iter().rev().take_while(|pause| pause.end > life.start);
        recent.any(|pause| self.series.timeline.length(pause) * SILENCE_OVER_PAUSE_FACTOR > length)
    }

    fn is_steady(&self, life: &Span) -> bool {
        let hours = self.series.rates_by(HOUR, life);
        let active_hours = hours.iter().filter(|rate| **rate >= self.silent_rate).count();
        active_hours as f64 >= STEADY_SHARE * hours.len() as f64
    }

    /// Whether the caller is meant to keep running, unlike a job, which is expected to stop.
    fn is_long_running(&self, life: &Span, pause_length: i64) -> bool {
        let timeline = &self.series.timeline;
        let lived = timeline.length(life);
        if self.is_heartbeat || lived >= DAY {
            return true;
        }
        // A caller that appeared well after the logs began was seen to start, as a job does. One that was there from
        // about their start may have been running for long before.
        let logged_before_first_call = timeline.length(&(0..self.first_active));
        let was_there_from_the_start = logged_before_first_call * LONG_RUNNING_FACTOR <= lived;
        // A short spell of work and then a longer pause is also what a job looks like.
        let looks_like_short_job = lived < BRIEF_LIFE && lived < pause_length;
        was_there_from_the_start && !looks_like_short_job
    }

    /// The shortest pause that is a silence: the evener the caller's `life`, the shorter.
    /// `None` if that life is too short and uneven.
    fn shortest_silence(&self, life: &Span, ongoing: bool) -> Option<i64> {
        match self.pace(life) {
            Pace::EvenHeartbeat => Some(SHORTEST_HEARTBEAT_SILENCE),
            Pace::Poller => Some(SHORTEST_POLLER_SILENCE),
            Pace::UnevenOrCoarseHeartbeat | Pace::EvenByTheHour => Some(SHORTEST_STEADY_SILENCE),
            // An uneven caller's usual pauses are known only after a whole week.
            Pace::Uneven if self.series.timeline.length(life) < BASELINE_PERIOD => None,
            Pace::Uneven if ongoing => Some(SHORTEST_STEADY_SILENCE),
            // A pause that has ended may have been a maintenance window, so it has to be longer.
            Pace::Uneven => Some(SHORTEST_ENDED_SILENCE),
        }
    }

    /// How evenly the series called during `life`: by the minute if its last hour shows that, or else by the hour.
    fn pace(&self, life: &Span) -> Pace {
        if self.is_heartbeat {
            let is_even = self.series.ends_at_an_even_pace(life, LEAST_EVEN_HEARTBEAT_TIME);
            return if is_even { Pace::EvenHeartbeat } else { Pace::UnevenOrCoarseHeartbeat };
        }
        let lived = self.series.timeline.length(life);
        // A poller must have been even for an hour, since less could be one hourly burst. A younger poller must
        // have been even all its life, and for at least `LEAST_EVEN_POLLER_TIME`.
        let least_even_time = if lived >= HOUR { HOUR } else { lived.max(LEAST_EVEN_POLLER_TIME) };
        if self.series.ends_at_an_even_pace(life, least_even_time) {
            return Pace::Poller;
        }
        let has_even_hours =
            lived >= MOST_OF_A_DAY && variation(&self.series.rates_by(HOUR, life)) <= EVEN_PACE_VARIATION;
        if has_even_hours { Pace::EvenByTheHour } else { Pace::Uneven }
    }
}
