//! Whether something like an episode has happened at other times.

use super::counts::Series;
use super::episode::Episode;
use super::params::{
    PRECEDENT_SHARE, QUIET_BEFORE_REPEAT_SHARE, REPEAT_EXCESS_SHARE, REPEAT_LENGTH_SHARE, SCHEDULE_SLACK,
};
use super::timeline::{Span, joined, runs};
use crate::model::{HOUR, Window};

impl Series {
    /// The hourly rate that another run must reach to count as a repeat of `episode`: the normal rate, plus a share of
    /// the excess. The excess of an episode shorter than an hour is spread over a whole one.
    fn least_rate_of_a_repeat(&self, episode: &Episode) -> f64 {
        let hours = self.timeline.hours(&episode.span);
        // What is usual at this hour may be the very job in question, so normal is capped at a 95th-percentile hour.
        let normal = (episode.expected_calls / hours).min(episode.baseline.p95);
        normal + REPEAT_EXCESS_SHARE * (episode.calls - normal * hours) / hours.max(1.0)
    }

    /// How many earlier runs were about as long and as large.
    pub fn precedents(&self, episode: &Episode) -> usize {
        let threshold = self.least_rate_of_a_repeat(episode).max(episode.baseline.p95);
        let earlier_runs = runs(0..episode.span.start, |at| self.moving_average(at, HOUR) >= threshold);
        earlier_runs.iter().filter(|run| self.is_precedent(run, episode)).count()
    }

    fn is_precedent(&self, run: &Span, episode: &Episode) -> bool {
        let length = |span: &Span| self.timeline.length(span).max(HOUR) as f64;
        let is_as_large = self.calls(run) >= PRECEDENT_SHARE * episode.calls;
        is_as_large && length(run) >= PRECEDENT_SHARE * length(&episode.span)
    }

    /// The spans in which the series has calls, from the start of `episode` on. Only an idle hour separates them.
    pub fn active_periods(&self, episode: &Episode) -> Vec<Span> {
        let busy = runs(episode.span.start..self.timeline.all().end, |at| self.rate_at(at) > 0.0);
        let is_one_period = |earlier: &Span, later: &Span| self.timeline.length(&(earlier.end..later.start)) < HOUR;
        joined(&busy, is_one_period).collect()
    }

    /// Whether a similar episode began at the same point of at least half of the periods just before and after.
    pub fn recurs_every(&self, period: i64, episode: &Episode) -> bool {
        let length_with_slack = self.timeline.time_of(&episode.span).length() + 2 * SCHEDULE_SLACK;
        if length_with_slack > period {
            return false;
        }
        let mut periods_with_logs: usize = 0;
        let mut repeats: usize = 0;
        for periods_away in [-2, -1, 1, 2] {
            let Some(recurs) = self.recurs_at(episode, periods_away * period) else { continue };
            periods_with_logs += 1;
            repeats += usize::from(recurs);
        }
        repeats > 0 && repeats * 2 >= periods_with_logs
    }

    /// Whether a similar episode began `offset` from this one. `None` if that time has too few logs.
    ///
    /// The *slot* searched is the episode's time moved by `offset`, with a margin of [`SCHEDULE_SLACK`] on each side.
    fn recurs_at(&self, episode: &Episode, offset: i64) -> Option<bool> {
        let time = self.timeline.time_of(&episode.span);
        let earliest = time.start + offset - SCHEDULE_SLACK;
        let latest = time.end + offset + SCHEDULE_SLACK;
        let slot = self.timeline.during(Window::new(earliest, latest));
        // One margin's worth of the slot may lack logs, as at the end of the data.
        let has_enough_logs = self.timeline.length(&slot) >= time.length() + SCHEDULE_SLACK;
        if !has_enough_logs {
            return None;
        }
        let is_as_large = self.calls(&slot) >= PRECEDENT_SHARE * episode.calls;
        let least_rate = self.least_rate_of_a_repeat(episode);
        let is_as_long =
            self.hours_above(least_rate, &slot) > REPEAT_LENGTH_SHARE * self.hours_above(least_rate, &episode.span);
        // A repeat must begin in the slot, so the time just before the slot must be quiet.
        let just_before = self.timeline.during(Window::new(earliest - SCHEDULE_SLACK, earliest));
        let was_quiet_before = self.is_quiet_before_slot(&just_before, &slot, least_rate);
        Some(is_as_large && was_quiet_before && is_as_long)
    }

    /// Whether the time `just_before` a `slot` was quiet. Its rate may be too low to be part of a repeat. Or it may be
    /// higher, as on a busy day, provided that the slot still rises far above it.
    fn is_quiet_before_slot(&self, just_before: &Span, slot: &Span, least_repeat_rate: f64) -> bool {
        let rate_before = self.rate(just_before);
        let is_too_low_for_a_repeat = rate_before < least_repeat_rate;
        let is_far_under_slot = rate_before < self.rate(slot) * QUIET_BEFORE_REPEAT_SHARE;
        is_too_low_for_a_repeat || is_far_under_slot
    }

    fn hours_above(&self, rate: f64, span: &Span) -> f64 {
        let intervals = span.clone().filter(|&at| self.moving_average(at, HOUR) >= rate);
        intervals.map(|at| self.timeline.intervals[at].hours()).sum()
    }
}
