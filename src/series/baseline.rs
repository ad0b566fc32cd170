//! What a series' own past leads one to expect of it.

use super::counts::Series;
use super::levels::Levels;
use super::params::*;
use super::stats::{median, quantile, variation};
use super::timeline::{Span, Timeline, overlap, runs};
use crate::model::{DAY, HOUR, Window};

#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// Empty when the level was given, not fitted.
    pub past: Span,
    /// This field and those below are described in [`Levels`].
    pub p95: f64,
    pub peak: f64,
    pub resolution: i64,
    usual: Vec<f64>,
}

/// The hour of the day in UTC, 0 to 23, at the middle of `time`, or of its first hour if it is longer.
fn hour_of_day(time: Window) -> usize {
    let middle = time.start.0 + time.length().min(HOUR) / 2;
    let since_midnight = middle.rem_euclid(DAY);
    (since_midnight / HOUR) as usize
}

/// The hours of one incident that is far above all the rest, and so is no part of what is normal.
fn past_incident(rates: &[f64]) -> Option<Span> {
    let incident_threshold = PAST_INCIDENT_FACTOR * median(rates.iter().copied());
    // A mostly idle series has a threshold of zero, which every hour would reach.
    if incident_threshold <= 0.0 {
        return None;
    }
    let high_runs = runs(0..rates.len(), |at| rates[at] >= incident_threshold);
    let longest_run = high_runs.into_iter().max_by_key(Span::len)?;
    if longest_run.len() < PAST_INCIDENT_HOURS {
        return None;
    }
    let level = median(rates[longest_run.clone()].iter().copied());
    let rest = rates[..longest_run.start].iter().chain(&rates[longest_run.end..]);
    let p95_of_rest = quantile(rest.copied(), BUSY_QUANTILE);
    (level >= PAST_INCIDENT_FACTOR * p95_of_rest).then_some(longest_run)
}

/// The median rate at each of the day's 24 hours. `rates` has an entry for each of `hours`, and an hour of the day that
/// was never seen gets `overall_median`.
fn medians_by_hour_of_day(timeline: &Timeline, hours: &[Span], rates: &[f64], overall_median: f64) -> Vec<f64> {
    let mut by_hour: Vec<Vec<f64>> = vec![Vec::new(); (DAY / HOUR) as usize];
    for (hour, rate) in hours.iter().zip(rates) {
        by_hour[hour_of_day(timeline.time_of(hour))].push(*rate);
    }
    by_hour.into_iter().map(|rates| if rates.is_empty() { overall_median } else { median(rates) }).collect()
}

/// The usual, 95th-percentile and peak hourly rates during `past`. An earlier incident counts only towards the peak.
fn fit_levels(series: &Series, past: &Span) -> Levels {
    let timeline = &series.timeline;
    let mut hours = timeline.pieces(past, HOUR);
    let mut rates: Vec<f64> = hours.iter().map(|hour| series.rate(hour)).collect();
    let peak = rates.iter().copied().fold(0.0, f64::max);
    if let Some(incident) = past_incident(&rates) {
        hours.drain(incident.clone());
        rates.drain(incident);
    }
    // Where the intervals are longer than an hour, so are the pieces in `hours`.
    let typical_length = median(hours.iter().map(|hour| timeline.length(hour) as f64)) as i64;
    let overall_median = median(rates.iter().copied());
    let shows_daily_cycle = typical_length <= HOUR && timeline.length(past) >= TIME_TO_LEARN_DAILY_CYCLE;
    let usual = if shows_daily_cycle {
        medians_by_hour_of_day(timeline, &hours, &rates, overall_median)
    } else {
        vec![overall_median]
    };
    // The resolution is the time over which an episode's calls are averaged to compare them with this past. An hourly
    // rate may hide bursts, so that is normally a whole piece. A series with an even pace has no bursts to hide.
    let has_even_pace = series.ends_at_an_even_pace(past, SHORTEST_EVEN_PACE);
    let resolution = if has_even_pace { EVEN_PACE_RESOLUTION } else { typical_length };
    Levels { p95: quantile(rates, BUSY_QUANTILE), peak, resolution, usual }
}

/// [`fit_levels`], cached in a watch, where an earlier pass may have fitted the same past.
fn cached_levels(series: &Series, past: &Span) -> Levels {
    let Some(cache) = &series.timeline.levels_cache else { return fit_levels(series, past) };
    let key = series.fingerprint(past);
    if let Some(levels) = cache.get(&key) {
        return levels;
    }
    let levels = fit_levels(series, past);
    cache.keep(key, &levels);
    levels
}

impl Baseline {
    /// A flat baseline, for a series that has no past and is set against its peers or against nothing.
    pub fn level(usual: f64) -> Baseline {
        Baseline { p95: usual, peak: usual, usual: vec![usual], ..Baseline::default() }
    }

    /// Fits a baseline to the last week of `known`, or to more if that has too few intervals. `None` if all of `known`
    /// has too few.
    pub fn fit(series: &Series, known: Span) -> Option<Baseline> {
        if known.len() < LEAST_BASELINE_INTERVALS {
            return None;
        }
        let last_week = series.timeline.before(known.end, BASELINE_PERIOD);
        let latest_start = known.end - LEAST_BASELINE_INTERVALS;
        let past = last_week.start.clamp(known.start, latest_start)..known.end;
        let Levels { p95, peak, resolution, usual } = cached_levels(series, &past);
        Some(Baseline { past, p95, peak, resolution, usual })
    }

    /// Like [`Baseline::fit`], with the busiest whole day in place of the 95th percentile. `None` with too few days.
    pub(super) fn by_day(series: &Series, known: Span) -> Option<Baseline> {
        let past = overlap(&series.timeline.before(known.end, BASELINE_PERIOD), &known);
        let daily_rates = series.rates_by(DAY, &past);
        if daily_rates.len() < LEAST_WHOLE_DAYS {
            return None;
        }
        let busiest_day = daily_rates.into_iter().fold(0.0, f64::max);
        Some(Baseline { p95: busiest_day, resolution: DAY, ..Baseline::fit(series, known)? })
    }

    pub fn knows_daily_cycle(&self) -> bool {
        self.usual.len() > 1
    }

    /// The rate to expect at this time.
    pub fn usual(&self, time: Window) -> f64 {
        let at_this_hour = self.usual.get(hour_of_day(time));
        // Without a daily cycle, there is one rate for every hour.
        at_this_hour.or(self.usual.first()).copied().unwrap_or(0.0)
    }
}

impl Series {
    /// The calls that `baseline` expects during `span`.
    pub fn expected(&self, baseline: &Baseline, span: &Span) -> f64 {
        self.timeline.intervals[span.clone()].iter().map(|interval| baseline.usual(*interval) * interval.hours()).sum()
    }

    /// Whether the calls come at an even pace, without bursts, in the last hour of `span`. Only data by the minute can
    /// show that, so the hour must end with at least `least_time` of such data.
    pub(super) fn ends_at_an_even_pace(&self, span: &Span, least_time: i64) -> bool {
        let timeline = &self.timeline;
        let last_hour = overlap(&timeline.before(span.end, HOUR), span);
        let by_minute = timeline.tail_with_intervals_up_to(SHORTEST_SCALE, &last_hour);
        timeline.length(&by_minute) >= least_time
            && self.calls(&by_minute) > 0.0
            && variation(&self.rates_by(SHORTEST_SCALE, &by_minute)) <= EVEN_PACE_VARIATION
    }
}
