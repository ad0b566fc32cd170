//! The verdict of `diff`: did a change fix a caller's calls of one operation?

use anyhow::Result;

use super::level::is_back;
use super::moved::Handover;
use crate::detect::params;
use crate::detect::thresholds::Thresholds;
use crate::model::diff::{SecondsPerCall, Verdict, Wait};
use crate::model::{DAY, Dim, HOUR, Window};
use crate::series::stats::median;
use crate::series::{Episode, Series, Span, overlap, runs};
use crate::traffic::{CallLookup, DataPoint, Traffic};

/// A verdict, or why it is too early for one.
pub type VerdictOrWait = Result<Verdict, Wait>;

/// One account on either side of a change.
#[derive(Clone)]
pub struct Sides<'a> {
    pub traffic: &'a Traffic<'a>,
    pub thresholds: &'a Thresholds,
    pub lookup: &'a dyn CallLookup,
    pub before: Span,
    pub after: Span,
    /// How long the time after is, with or without data.
    pub after_hours: f64,
    /// For a silence, the rate that is to come back.
    pub rate_to_regain: Option<f64>,
}

impl<'a> Sides<'a> {
    /// These sides, with `before` replaced by the hours of `after` on an earlier day, so that nightfall does not pass
    /// for a fix. `None` if no earlier day went as today did until the change, or if `after` is a day or longer.
    pub fn against_same_hours(&self, own: &[&DataPoint]) -> Option<Sides<'a>> {
        let timeline = &self.traffic.timeline;
        if self.before.is_empty() || self.after.is_empty() || timeline.time_of(&self.after).length() >= DAY {
            return None;
        }
        let series = self.traffic.series(own.iter().copied());
        let change = timeline.time_of(&self.after).start;
        // Only two days are tried. Any older one that is alike may be so by chance, as in an earlier incident.
        let is_same_kind_of_day = |days_ago: &i64| (change - days_ago * DAY).is_weekend() == change.is_weekend();
        let last_of_its_kind = (1..=7).find(is_same_kind_of_day);
        let yesterday = 1;
        let mut days_to_try = last_of_its_kind.into_iter().chain([yesterday]);
        let same_hours = days_to_try.find_map(|days| self.same_hours_if_comparable(&series, days))?;
        Some(Sides { before: same_hours, ..self.clone() })
    }

    /// The hours of `after`, `days_ago` days earlier. `None` unless those hours are well logged, and the rate just
    /// before them was like the rate just before the change.
    fn same_hours_if_comparable(&self, series: &Series, days_ago: i64) -> Option<Span> {
        let timeline = &self.traffic.timeline;
        let after_time = timeline.time_of(&self.after);
        let on_earlier_day =
            |time: Window| timeline.during(Window::starting(time.start - days_ago * DAY, time.length()));
        let lead_up = on_earlier_day(timeline.time_of(&self.before));
        // The earlier hours will replace `before`, so they must not include an interval from after the change.
        let until_change = 0..self.after.start;
        let same_hours = overlap(&on_earlier_day(after_time), &until_change);

        let logged_length = timeline.length(&same_hours);
        let is_logged =
            !lead_up.is_empty() && logged_length as f64 >= params::ENOUGH_COVERAGE * after_time.length() as f64;
        // That day may be stored by the hour, and whole hours say nothing of a few minutes.
        let is_fine_enough = logged_length <= 2 * after_time.length();
        let rate_then = series.rate(&lead_up);
        let rate_today = series.rate(&self.before);
        let is_alike = rate_then.max(rate_today) <= params::ALIKE_DAYS_FACTOR * rate_then.min(rate_today);
        (is_logged && is_fine_enough && is_alike).then_some(same_hours)
    }

    /// The verdict on the change, or why it is too early for one. `own` are the calls that were meant to change, and
    /// `others` are everyone else's calls of the operation.
    pub fn judge(&self, own: &[&DataPoint], others: &[&DataPoint]) -> Result<VerdictOrWait> {
        if let Err(wait) = self.check_length() {
            return Ok(Err(wait));
        }
        let series = self.traffic.series(own.iter().copied());
        if let Some(usual_rate) = self.rate_to_regain {
            return Ok(Ok(self.judge_silence(&series, usual_rate)));
        }
        let lost = series.rate(&self.before) - series.rate(&self.after);
        let handover = Handover { traffic: self.traffic, own, others, before: &self.before, after: &self.after };
        let fell_by_over_half = lost > series.rate(&self.after);
        if fell_by_over_half && handover.has_happened(lost, self.lookup)? {
            return Ok(Ok(Verdict::Moved));
        }
        let verdict = self.compare(&series);
        if !matches!(verdict, Verdict::Fixed | Verdict::Reduced) {
            return Ok(Ok(verdict));
        }
        // Missing logs or a mere pause would also look like good news.
        let checked = self.check_coverage(own).and(self.check_pauses(&series));
        Ok(checked.map(|()| verdict))
    }

    /// The verdict on a caller that had gone silent: fixed if its calls are back near `usual_rate`.
    fn judge_silence(&self, own: &Series, usual_rate: f64) -> Verdict {
        let rate_during_silence = 0.0;
        let rate_now = own.rate(&self.last_part());
        let has_returned = is_back(Some(usual_rate), rate_during_silence, rate_now, self.thresholds);
        if has_returned { Verdict::Fixed } else { Verdict::Unchanged }
    }

    /// Whether these calls rose by more than noise.
    pub fn is_worse(&self, series: &Series) -> bool {
        series.rate(&self.after) - series.rate(&self.before) > self.noise(series)
    }

    /// The verdict on calls that are as many as before but take the server less time: fixed if only a remnant of that
    /// time is left.
    pub fn judge_cheaper(&self, seconds: SecondsPerCall) -> Verdict {
        if is_back(None, seconds.before, seconds.after, self.thresholds) { Verdict::Fixed } else { Verdict::Reduced }
    }

    fn compare(&self, own: &Series) -> Verdict {
        let before = own.rate(&self.before);
        let after = own.rate(&self.after);
        if self.is_worse(own) {
            return Verdict::Worse;
        }
        // `is_fixed` allows some excess over the usual rate, and can pass just because nights are quiet. So the calls
        // must first have fallen by more than noise.
        if before - after <= self.noise(own) {
            return Verdict::Unchanged;
        }
        if self.is_fixed(own) { Verdict::Fixed } else { Verdict::Reduced }
    }

    /// The largest change that counts as no change, in calls an hour.
    fn noise(&self, series: &Series) -> f64 {
        let calls = series.calls(&self.before) + series.calls(&self.after);
        let of_counting = params::NOISE_DEVIATIONS * calls.sqrt() / self.traffic.timeline.hours(&self.after);
        of_counting.max(params::LEAST_CHANGE_SHARE * series.rate(&self.before))
    }

    /// Whether the rate is back to normal, both over all the time after the change and in the last part of it.
    fn is_fixed(&self, own: &Series) -> bool {
        let rate_now = own.rate(&self.after).max(median(own.rates(&self.last_part())));
        let rate_before_change = own.rate(&self.before);
        let Some(incident) = self.incident(own) else {
            return is_back(None, rate_before_change, rate_now, self.thresholds);
        };
        // Only the excess over the usual rate has to go.
        let usual_rate = own.expected(&incident.baseline, &self.after) / self.traffic.timeline.hours(&self.after);
        // Just before the change, the rate may have been above the incident's typical level.
        let problem_rate = incident.level.max(rate_before_change);
        is_back(Some(usual_rate), problem_rate, rate_now, self.thresholds)
    }

    /// The episode that the change was made in: the earliest that has not become the new normal, or else the earliest.
    fn incident(&self, own: &Series) -> Option<Episode> {
        let past_from = 0;
        let mut episodes = own.episodes(past_from, self.thresholds.sensitivity());
        episodes.retain(Episode::has_plateau);
        episodes.retain(|episode| episode.span.start < self.before.end && episode.span.end > self.before.start);
        episodes.into_iter().min_by_key(|episode| {
            let age = self.traffic.timeline.length(&(episode.span.start..self.before.end));
            let is_new_normal = age > self.thresholds.settle.0;
            (is_new_normal, episode.span.start)
        })
    }

    /// The last part of the time after the change, in which a fix must still hold.
    fn last_part(&self) -> Span {
        let timeline = &self.traffic.timeline;
        timeline.before(self.after.end, (params::FIX_HOLDS_SHARE * timeline.length(&self.after) as f64) as i64)
    }

    fn check_length(&self) -> Result<(), Wait> {
        let timeline = &self.traffic.timeline;
        if self.after.is_empty() {
            return Err(Wait::NoDataAfter);
        }
        if self.before.is_empty() {
            return Err(Wait::NoDataBefore);
        }
        if self.after.len() < params::INTERVALS_TO_RECOVER && timeline.length(&self.after) < params::TIME_TO_RECOVER {
            return Err(Wait::Short { hours: timeline.hours(&self.after) });
        }
        Ok(())
    }

    /// Says to wait if the caller's main region has logs for too little of the time after. Missing logs look like a
    /// fix.
    fn check_coverage(&self, own: &[&DataPoint]) -> Result<(), Wait> {
        let traffic = self.traffic;
        let region = traffic.top_value(own.iter().copied(), &self.before, Dim::Region);
        let region_calls =
            traffic.series(traffic.points.iter().filter(|point| traffic.label_set(point)[Dim::Region] == region));
        // In a quiet account most minutes are empty, so logs count as coming while the last hour has any.
        let covered = self.after.clone().filter(|&at| region_calls.moving_average(at, HOUR) > 0.0);
        let hours: f64 = covered.map(|at| traffic.timeline.intervals[at].hours()).sum();
        if hours < params::ENOUGH_COVERAGE * self.after_hours { Err(Wait::Patchy { hours }) } else { Ok(()) }
    }

    /// Says to wait if, in the week before, the caller paused for as long as the time after and then came back.
    fn check_pauses(&self, own: &Series) -> Result<(), Wait> {
        let timeline = &self.traffic.timeline;
        let week = self.traffic.week_before(&self.after);
        let peak = own.rates(&self.before).into_iter().fold(0.0, f64::max);
        let pauses = runs(week.clone(), |at| own.rate_at(at) <= params::PAUSED_SHARE * peak);
        let mut between_calls = pauses.iter().filter(|pause| week.start < pause.start && pause.end < week.end);
        let has_paused_as_long = between_calls.any(|pause| timeline.length(pause) >= timeline.length(&self.after));
        if has_paused_as_long { Err(Wait::PausedBefore) } else { Ok(()) }
    }
}
