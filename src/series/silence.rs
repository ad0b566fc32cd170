//! Finds every period in which a steady series stopped.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::Episode;
use super::params::*;
use super::stats::{median, variation};
use super::timeline::{Span, overlap, runs};
use crate::model::{DAY, HOUR};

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
        let length = timeline.settled_length(pause);
        // The pause is judged against the series' life before it, up to a week of that.
        let life = overlap(&timeline.before(pause.start, BASELINE_PERIOD), &(self.first_active..pause.start));
        // A series that begins with a stray call has not yet started, and so cannot have stopped.
        if life.is_empty() {
            return None;
        }
        if length < SHORTEST_SCALE || self.has_paused_like_this(length, earlier, &life) {
            return None;
        }
        let ongoing = pause.end == timeline.all().end;
        let shortest_silence = self.shortest_that_counts(&life, ongoing)?;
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
            expected: series.expected(&baseline, pause),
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

    /// Whether the caller is meant to keep running, unlike a job. It may be a job if it began part of the way through a
    /// short log, or if it was active only briefly, and for less time than its pause has lasted.
    fn is_long_running(&self, life: &Span, pause_length: i64) -> bool {
        let timeline = &self.series.timeline;
        let lived = timeline.length(life);
        if self.is_heartbeat || lived >= DAY {
            return true;
        }
        let logged_before_it = timeline.length(&(0..self.first_active));
        let was_there_from_the_start = logged_before_it * LONG_RUNNING_FACTOR <= lived;
        let has_lived_long_enough = lived >= pause_length.min(SHORTEST_EVEN_PACE);
        was_there_from_the_start && has_lived_long_enough
    }

    /// The shortest pause that is a silence: the evener the caller's `life`, the shorter.
    /// `None` if that life is too short and uneven.
    fn shortest_that_counts(&self, life: &Span, ongoing: bool) -> Option<i64> {
        if self.is_heartbeat {
            return Some(if self.ends_at_an_even_pace(life, SHORTEST_SCALE) {
                SHORTEST_SCALE
            } else {
                SHORTEST_STEADY_SILENCE
            });
        }
        let lived = self.series.timeline.length(life);
        // An even pace for less time than this could be one burst of a caller that bursts hourly.
        let least_even_time = lived.clamp(SHORTEST_POLLER_SILENCE, HOUR);
        if self.ends_at_an_even_pace(life, least_even_time) {
            return Some(SHORTEST_POLLER_SILENCE);
        }
        let has_even_hours =
            lived >= MOST_OF_A_DAY && variation(&self.series.rates_by(HOUR, life)) <= EVEN_PACE_VARIATION;
        if has_even_hours {
            return Some(SHORTEST_STEADY_SILENCE);
        }
        if lived < BASELINE_PERIOD {
            return None;
        }
        Some(if ongoing { SHORTEST_STEADY_SILENCE } else { SHORTEST_ENDED_SILENCE })
    }

    /// Whether the last hour of `life` shows an even pace, minute by minute, for at least `least_time`.
    fn ends_at_an_even_pace(&self, life: &Span, least_time: i64) -> bool {
        let timeline = &self.series.timeline;
        let last_hour = overlap(&timeline.before(life.end, HOUR), life);
        let minutes = timeline.finer_than(SHORTEST_SCALE, &last_hour);
        timeline.length(&minutes) >= least_time && self.series.has_even_pace(&minutes)
    }
}
