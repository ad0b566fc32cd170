//! Finds every period in which a series stood far above its baseline. A *step* is a rise against the week just before
//! it. A *climb* is a run of days that each rise, and a *leak* is a long, slow episode that begins during a climb. A
//! *day-long loop* is a long episode that stands out from the busiest whole day of its past.
//!
//! An episode has a *plateau* if it stayed high for too long to be one burst, and is otherwise a *burst*. It is *long*
//! if its plateau lasts [`LONG_EPISODE`] or more.
//!
//! A rate is *raised* if it is above the baseline's recovery threshold, which is the lower of its two thresholds. A
//! search looks at each raised time, and keeps it as an episode if the rate also reaches the higher threshold.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::{Episode, Sensitivity};
use super::excursion::Excursion;
use super::params::*;
use super::stats::median;
use super::timeline::{Span, overlap, runs};
use crate::model::{DAY, HOUR};

/// The baseline for an episode that would start at this interval and rate. `None` means that none may start there.
type BaselineAt<'a> = &'a dyn Fn(usize, f64) -> Option<Baseline>;

fn overlaps(a: &Episode, b: &Episode) -> bool {
    !overlap(&a.span, &b.span).is_empty()
}

/// Whether `leak` is the same rise as `known`: a long episode that began no earlier than `earliest_start`, and lasts to
/// the leak's end.
fn is_same_rise(leak: &Episode, known: &Episode, earliest_start: usize) -> bool {
    let began_with_the_leak = (earliest_start..leak.span.end).contains(&known.span.start);
    known.is_long() && began_with_the_leak && known.span.end >= leak.span.end
}

/// A rough test of whether `rate` is raised. The median of `past_rates` stands in for a fitted baseline. Counting the
/// rates on one side gives the answer without a sort.
fn is_raised_over_median(past_rates: &[f64], rate: f64, sensitivity: Sensitivity) -> bool {
    let similar_or_higher = past_rates.iter().filter(|past| rate <= sensitivity.recovery_threshold(**past)).count();
    similar_or_higher * 2 <= past_rates.len()
}

impl Series {
    /// Every episode against the series' own past, which starts at interval `from`: steps, day-long loops and slow
    /// leaks. A step up within an episode is an episode too.
    pub fn episodes(&self, from: usize, sensitivity: Sensitivity) -> Vec<Episode> {
        if self.is_too_low_to_search(sensitivity) {
            return Vec::new();
        }
        let span = from..self.timeline.all().end;
        let mut found = self.steps(span.clone(), sensitivity);
        for day_long_loop in self.day_long_loops(span.clone(), sensitivity) {
            // A loop may have been found already as a long step. A short step covers only a part of the loop.
            let is_known = found.iter().any(|known| known.is_long() && overlaps(known, &day_long_loop));
            if !is_known {
                found.push(day_long_loop);
            }
        }
        for climb in self.climbs(&span) {
            let mut leaks = self.leaks(&climb, &span, sensitivity);
            // A leak may have been found already as a step. But a step from over a day before the climb is a separate
            // rise, and a leak on top of that step is an episode of its own.
            let earliest_start = self.timeline.before(climb.start, DAY).start;
            leaks.retain(|leak| !found.iter().any(|known| is_same_rise(leak, known, earliest_start)));
            found.append(&mut leaks);
        }
        found
    }

    /// Every episode above `threshold`, for a series with no past. `usual` is what its rate should have been.
    pub fn episodes_above(&self, threshold: f64, usual: f64) -> Vec<Episode> {
        // With a factor of 1, the search's threshold is `usual + floor`, which comes to `threshold`.
        let sensitivity = Sensitivity { factor: 1.0, floor: threshold - usual };
        if self.is_too_low_to_search(sensitivity) {
            return Vec::new();
        }
        self.search(self.timeline.all(), sensitivity, &|_, _| Some(Baseline::level(usual)))
    }

    /// A quick test that saves a search. Whatever the baseline, the threshold is at least `sensitivity.floor`.
    fn is_too_low_to_search(&self, sensitivity: Sensitivity) -> bool {
        self.stays_under(sensitivity.floor)
    }

    /// The episodes that stand out from the week before them, and then any further steps up within those.
    fn steps(&self, span: Span, sensitivity: Sensitivity) -> Vec<Episode> {
        let hourly_rates: Vec<f64> = self.timeline.whole_hours.iter().map(|hour| self.rate(hour)).collect();
        let baseline_at = |at: usize, rate: f64| {
            let week = overlap(&self.timeline.before(at, BASELINE_PERIOD), &span);
            let past_rates = &hourly_rates[self.timeline.whole_hours_between(week.start, at)];
            // Fitting is slow, so it is skipped for a rate that is ordinary for the week.
            if !is_raised_over_median(past_rates, rate, sensitivity) {
                return None;
            }
            // `fit` uses only the last week of this span.
            Baseline::fit(self, span.start..at)
        };
        let mut found = self.search(span.clone(), sensitivity, &baseline_at);
        let mut further_steps = Vec::new();
        // A further step is measured against the outer episode's own level, which a burst does not hold.
        for outer in found.iter().filter(|outer| outer.has_plateau()) {
            // `steps_within` calls this function again. The recursion ends because each span starts later.
            if outer.span.start > span.start {
                further_steps.extend(self.steps_within(outer, sensitivity));
            }
        }
        found.append(&mut further_steps);
        found
    }

    /// The further steps up during `outer`. A slow rise in its first week is only that episode getting going.
    fn steps_within(&self, outer: &Episode, sensitivity: Sensitivity) -> Vec<Episode> {
        let mut steps = self.steps(outer.span.clone(), sensitivity);
        steps.retain(|inner| {
            // A rise within the shortest averaging time is as sudden as a search can tell.
            let is_sudden = inner.rise_time <= SHORTEST_SCALE;
            // A baseline covers the week before its episode, but here reaches back no further than `outer` does.
            let is_after_first_week = inner.baseline.past.start > outer.span.start;
            is_sudden || is_after_first_week
        });
        steps
    }

    /// Finds the long episodes that stand out from the busiest whole day of their past, which is [`Baseline::by_day`].
    /// A job that is busy for two hours a night does not explain a loop that goes on all day.
    fn day_long_loops(&self, span: Span, sensitivity: Sensitivity) -> Vec<Episode> {
        let baseline_at = |at: usize, rate: f64| {
            // Fitting is slow, so it is skipped unless the rate looks raised and then stays up.
            if !self.is_raised_over_weekly_average(at, rate, sensitivity) || !self.stays_up_for_long(at, rate) {
                return None;
            }
            Baseline::by_day(self, span.start..at)
        };
        self.search_at(HOUR, span.clone(), sensitivity, &baseline_at).into_iter().filter(Episode::is_long).collect()
    }

    /// A rough test of whether `rate` is raised. The average of the week before `at` stands in for a fitted baseline.
    fn is_raised_over_weekly_average(&self, at: usize, rate: f64, sensitivity: Sensitivity) -> bool {
        let weekly_average = self.rate(&self.timeline.before(at, BASELINE_PERIOD));
        rate > RECOVERY_THRESHOLD_SHARE * sensitivity.factor * weekly_average
    }

    /// Whether the hourly average stays above a share of `first_rate` for [`LONG_EPISODE`] from the interval `start`.
    fn stays_up_for_long(&self, start: usize, first_rate: f64) -> bool {
        self.timeline.after(start, LONG_EPISODE).all(|at| self.moving_average(at, HOUR) > SUSTAINED_SHARE * first_rate)
    }

    /// The runs of days that are each well above the one before. A rolling baseline would rise with these days and hide
    /// the growth, so they are searched separately.
    fn climbs(&self, span: &Span) -> Vec<Span> {
        let days = self.days_covering(span);
        let levels: Vec<f64> = days.iter().map(|day| median(self.rates_by(HOUR, day))).collect();
        let mut rising_runs = runs(1..days.len(), |day| levels[day] > CLIMB_FACTOR * levels[day - 1]);
        rising_runs.retain(|run| run.len() >= DAYS_CLIMBED);
        let intervals_of = |run: &Span| days[run.start].start..days[run.end - 1].end;
        rising_runs.iter().map(intervals_of).collect()
    }

    /// Cuts `span` into days, oldest first. They are counted back from its end, so the first may start before it.
    fn days_covering(&self, span: &Span) -> Vec<Span> {
        let mut days = Vec::new();
        let mut end = span.end;
        loop {
            let day = self.timeline.before(end, DAY);
            end = day.start;
            days.push(day);
            if end <= span.start {
                break;
            }
        }
        days.reverse();
        days
    }

    /// The leaks that begin during `climb`, measured against the baseline from before the climb. `whole_span` is all
    /// that is searched, and a leak may last to its end.
    fn leaks(&self, climb: &Span, whole_span: &Span, sensitivity: Sensitivity) -> Vec<Episode> {
        let Some(baseline) = Baseline::fit(self, whole_span.start..climb.start) else { return Vec::new() };
        // After the climb there is no baseline, so no episode can start there.
        let baseline_at = |at: usize, _rate: f64| climb.contains(&at).then(|| baseline.clone());
        let mut episodes = self.search_at(HOUR, climb.start..whole_span.end, sensitivity, &baseline_at);
        episodes.retain(|episode| episode.is_long() && episode.rise_time >= HOUR);
        episodes
    }

    /// Finds episodes in hourly averages, and then in shorter ones where the data is fine enough. They come in order of
    /// time.
    ///
    /// Where two overlap, a coarser episode with a plateau is kept, as it is already known to be sustained. A coarser
    /// burst is replaced, as shorter averages may show a plateau in it: half an hour is too short for an hourly one.
    fn search(&self, span: Span, sensitivity: Sensitivity, baseline_at: BaselineAt) -> Vec<Episode> {
        let mut found = self.search_at(HOUR, span.clone(), sensitivity, baseline_at);
        let fine_part = self.fine_part_of(&span);
        for scale in SCALES.into_iter().filter(|scale| *scale < HOUR) {
            for episode in self.search_at(scale, fine_part.clone(), sensitivity, baseline_at) {
                let overlaps_a_plateau = found.iter().any(|known| known.has_plateau() && overlaps(known, &episode));
                if overlaps_a_plateau {
                    continue;
                }
                found.retain(|known| !overlaps(known, &episode));
                found.push(episode);
            }
        }
        found.sort_by_key(|episode| episode.span.start);
        found
    }

    /// The rest of `span`, from a little before its first interval of under half an hour. Empty if it has none.
    fn fine_part_of(&self, span: &Span) -> Span {
        let is_fine = |at: usize| self.timeline.intervals[at].length() < HOUR / 2;
        let Some(first_fine) = span.clone().find(|&at| is_fine(at)) else { return span.end..span.end };
        let start = first_fine.saturating_sub(LEAD_IN_INTERVALS).max(span.start);
        start..span.end
    }

    /// Scans `span` for episodes, with rates averaged over `scale`.
    fn search_at(&self, scale: i64, span: Span, sensitivity: Sensitivity, baseline_at: BaselineAt) -> Vec<Episode> {
        let mut found = Vec::new();
        let mut start = span.start;
        while start < span.end {
            let Some(baseline) = self.baseline_if_raised(start, scale, sensitivity, baseline_at) else {
                start += 1;
                continue;
            };
            let excursion = Excursion::new(self, scale, sensitivity, baseline);
            let run = excursion.span_until_lull(start, span.end);
            start = run.end;
            found.extend(excursion.measure(run));
        }
        found
    }

    /// The baseline at the interval `at`, if the average over `scale` there is above its recovery threshold.
    fn baseline_if_raised(
        &self,
        at: usize,
        scale: i64,
        sensitivity: Sensitivity,
        baseline_at: BaselineAt,
    ) -> Option<Baseline> {
        let rate = self.moving_average(at, scale);
        let is_raised_over = |p95: f64| rate > sensitivity.recovery_threshold(p95);
        // Fitting is slow, so it is skipped for a rate that is too low even against a baseline of zero.
        if !is_raised_over(0.0) {
            return None;
        }
        baseline_at(at, rate).filter(|baseline| is_raised_over(baseline.p95))
    }
}
