//! Finds where a series left its past behind.
//!
//! The baseline is taken from the *oldest* data, so that neither an incident that began before the window nor slow
//! growth becomes its own normal. A candidate must then beat the busiest stretch of equal length before it, which
//! excuses scheduled and bursty jobs without knowing their schedule.

use std::ops::Range;

use super::{Traffic, stats};
use crate::model::{DAY, HOUR, Map};

/// Hot bins this close together are one episode.
const LONGEST_LULL: usize = 8;
/// With under a week to go by, weekends and mornings look like growth, so more is asked.
const THIN_HISTORY_MARGIN: f64 = 2.5;
/// Against the busiest earlier stretch, this share of the factor is enough.
const PRECEDENT_MARGIN: f64 = 0.6;

pub struct Surge {
    pub span: Range<usize>,
    /// The bins that it is compared with.
    pub baseline: Range<usize>,
    /// Calls during the span, and how many the baseline predicts.
    pub calls: f64,
    pub expected: f64,
    /// There was next to nothing before it.
    pub from_nothing: bool,
}

impl Surge {
    pub fn excess(&self) -> f64 {
        self.calls - self.expected
    }
}

/// Calls to expect in every bin: the median of the baseline's bins at the same point of `cycle`.
fn by_cycle(traffic: &Traffic, series: &[f64], baseline: &Range<usize>, cycle: i64) -> Vec<f64> {
    let phase = |bin: usize| traffic.bins[bin].start.0.rem_euclid(cycle) / traffic.step.max(HOUR);
    let rate = |bin: usize| series[bin] / traffic.bins[bin].hours();
    let mut rates: Map<i64, Vec<f64>> = Map::default();
    baseline.clone().for_each(|bin| rates.entry(phase(bin)).or_default().push(rate(bin)));
    let medians: Map<i64, f64> = rates.into_iter().map(|(phase, rates)| (phase, stats::median(rates))).collect();
    let overall = stats::median(baseline.clone().map(rate));
    (0..series.len()).map(|bin| medians.get(&phase(bin)).unwrap_or(&overall) * traffic.bins[bin].hours()).collect()
}

/// The longest cycle that the baseline has seen enough of.
fn cycle_of(traffic: &Traffic, baseline: &Range<usize>) -> i64 {
    match traffic.hours(baseline) as i64 * HOUR {
        length if length >= 7 * DAY && traffic.step <= HOUR || length >= 21 * DAY => 7 * DAY,
        length if length >= DAY && traffic.step <= HOUR => DAY,
        _ => 1,
    }
}

/// Calls to expect in every bin, by the hour and the weekday as far as the baseline knows them.
pub fn usual(traffic: &Traffic, series: &[f64], baseline: &Range<usize>) -> Vec<f64> {
    match cycle_of(traffic, baseline) {
        1 => {
            let rate = traffic.rate(series, baseline);
            traffic.bins.iter().map(|bin| rate * bin.hours()).collect()
        }
        cycle => by_cycle(traffic, series, baseline, cycle),
    }
}

/// How `usual` was worked out, to follow a rate in a sentence.
pub fn describe_baseline(traffic: &Traffic, baseline: &Range<usize>) -> String {
    let length = crate::model::words::hours(traffic.hours(baseline));
    match cycle_of(traffic, baseline) {
        1 => format!("in the {length} before"),
        DAY => format!("at these hours in the {length} before"),
        _ => format!("at these hours of the week in the {length} before"),
    }
}

/// Joins hot bins into episodes.
pub fn episodes(traffic: &Traffic, hot: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let lull = if traffic.step > HOUR { 0 } else { LONGEST_LULL };
    let mut episodes: Vec<Range<usize>> = Vec::new();
    for bin in hot {
        match episodes.last_mut() {
            Some(last) if bin <= last.end + lull => last.end = bin + 1,
            _ => episodes.push(bin..bin + 1),
        }
    }
    episodes
}

/// Whether earlier episodes of a like size make this one a habit: two of them, or one at the same time of day.
/// A single one at another time was an incident too.
pub fn is_habit(traffic: &Traffic, series: &[f64], earlier: &[Range<usize>], span: &Range<usize>) -> bool {
    let calls = |span: &Range<usize>| stats::sum(&series[span.clone()]);
    let on_schedule = |other: &Range<usize>| {
        let apart = traffic.bins[span.start].start - traffic.bins[other.start].start;
        apart >= DAY - 2 * HOUR && (apart + 2 * HOUR) % DAY <= 4 * HOUR && traffic.hours(other) < 20.0
    };
    match earlier
        .iter()
        .filter(|other| other.end <= span.start && calls(other) * 3.0 >= calls(span))
        .collect::<Vec<_>>()[..]
    {
        [] => false,
        [only] => on_schedule(only) || traffic.hours(span).max(traffic.hours(only)) < 6.0,
        _ => true,
    }
}

/// The largest surge that reaches into the window. Bins before `from` are not looked at.
pub fn find(traffic: &Traffic, series: &[f64], from: usize, factor: f64, settle: i64) -> Option<Surge> {
    let (bins, least) = (series.len(), traffic.least_baseline());
    let rates = traffic.rates(series);
    let recent = traffic.window().start.min(bins.saturating_sub(traffic.sustained()));
    let peak = stats::reached(rates[recent..].iter().copied(), traffic.sustained());
    if bins < from + least + traffic.sustained()
        || peak == 0.0
        || peak < 0.75 * factor * stats::reached(rates[from..].iter().map(|rate| -rate), least / 2).abs()
    {
        return None;
    }
    let search = Search { traffic, series, from, factor, settle, peak, recent };
    let mut start = from;
    // A level that is old news becomes the baseline for the next look.
    for _ in 0..3 {
        let week = traffic.bins_in(crate::model::Window::starting(traffic.bins[start].start, 7 * DAY)).len();
        let long = week.min((bins - start) / 2).max(least);
        let mut next = None;
        for length in [long, least].into_iter().take(if long > least { 2 } else { 1 }) {
            match search.with_anchor(start..bins.min(start + length)) {
                Ok(surge) => return Some(surge),
                Err(old) => next = next.or(old),
            }
        }
        start = next.filter(|&next| next > start)?;
    }
    None
}

struct Search<'a> {
    traffic: &'a Traffic<'a>,
    series: &'a [f64],
    from: usize,
    factor: f64,
    settle: i64,
    peak: f64,
    recent: usize,
}

impl Search<'_> {
    /// On failure, the start of an episode that began before the window, if there is one.
    fn with_anchor(&self, anchor: Range<usize>) -> Result<Surge, Option<usize>> {
        let Search { traffic, series, .. } = *self;
        let mut level = by_cycle(traffic, series, &anchor, cycle_of(traffic, &anchor).min(DAY));
        if cycle_of(traffic, &anchor) > DAY {
            level
                .iter_mut()
                .zip(usual(traffic, series, &anchor))
                .for_each(|(daily, weekly)| *daily = daily.max(weekly));
        }
        // The floor keeps a few calls against none from counting as a multiple.
        let ratio = |bin: usize| series[bin] / (level[bin] + (self.peak / 50.0 * traffic.bins[bin].hours()).max(1.0));
        let height = stats::reached((self.recent..series.len()).map(ratio), traffic.sustained());
        if height < 0.6 * self.factor {
            return Err(None);
        }
        let is_hot = |bin: &usize| ratio(*bin) > (height / 8.0).max(2.0);
        let mut episodes = episodes(traffic, (anchor.start..series.len()).filter(is_hot));
        for span in &mut episodes {
            // A stray warm bin nearby is not part of it.
            let is_core = |bin: &usize| {
                ratio(*bin) >= height / 3.0 || (*bin..(*bin + 3).min(series.len())).filter(is_hot).count() == 3
            };
            let end = span
                .clone()
                .rfind(|bin| is_hot(bin) && (ratio(*bin) >= height / 3.0 || *bin > 0 && is_hot(&(bin - 1))));
            if let (Some(start), Some(end)) = (span.clone().find(is_core), end) {
                *span = start..end.max(start) + 1;
            }
            while span.start > anchor.start && is_hot(&(span.start - 1)) {
                span.start -= 1;
            }
        }
        let current = || {
            episodes.iter().filter(|span| {
                span.end > traffic.window().start && (*span).clone().filter(is_hot).count() >= traffic.sustained()
            })
        };
        let surges = current().filter_map(|span| self.verify(span, &episodes, &level));
        surges
            .max_by(|a, b| a.excess().total_cmp(&b.excess()))
            .ok_or_else(|| current().next().map(|span| span.start).filter(|&start| start < self.recent))
    }

    fn verify(&self, span: &Range<usize>, episodes: &[Range<usize>], level: &[f64]) -> Option<Surge> {
        let Search { traffic, series, from, .. } = *self;
        let least = traffic.least_baseline();
        if span.start < from + least {
            return None;
        }
        let calls = stats::sum(&series[span.clone()]);
        // A caller that appeared part of the way through is compared with its own life only.
        let born = (from..span.start).find(|&bin| series[bin] > 0.0).filter(|born| born + least <= span.start);
        let baseline = born.unwrap_or(from)..span.start;
        let expected = stats::sum(&usual(traffic, series, &baseline)[span.clone()]);
        let from_nothing =
            born.is_none() || stats::sum(&series[baseline.clone()]) * 200.0 < calls.min(self.peak * 24.0);

        let thin = traffic.hours(&(from..span.start)) < 7.0 * 24.0;
        let factor = self.factor * if thin { THIN_HISTORY_MARGIN } else { 1.0 };
        // A short baseline has not shown how long its bursts can last, so they are taken to last as long as this.
        let length = span.len().min(baseline.len() / if thin { 12 } else { 4 }).max(1);
        let busiest = |past: &[f64]| {
            let stretches = (baseline.start..=baseline.end - length).map(|start| start..start + length);
            stretches.map(|stretch| traffic.rate(past, &stretch)).fold(0.0, f64::max) * traffic.hours(span)
        };
        // One earlier incident is no precedent, if it and this one both tower over all the rest.
        let without_earlier_incident = || {
            let is_like_this =
                |other: &&Range<usize>| other.end <= span.start && stats::sum(&series[(*other).clone()]) * 3.0 >= calls;
            let earlier =
                episodes.iter().find(is_like_this).filter(|earlier| earlier.len() * 3 <= span.start - from)?;
            let mut past = series.to_vec();
            past[earlier.clone()].copy_from_slice(&level[earlier.clone()]);
            (!is_habit(traffic, series, episodes, span)).then(|| busiest(&past))
        };
        // The burstier the past, the less its busiest stretch says about the next one.
        let burstiness = stats::variation(&series[baseline.clone()]).clamp(1.0, 2.0);
        let unprecedented = calls >= PRECEDENT_MARGIN * burstiness * factor * busiest(series)
            || without_earlier_incident().is_some_and(|busiest| calls >= 2.0 * factor * busiest);
        let age = traffic.bins[series.len() - 1].end - traffic.bins[span.start].start;
        // Only what began before the window can be old news: a window over months is asked about all of them.
        let settled =
            span.start < traffic.window().start && age > if from_nothing { self.settle / 2 } else { self.settle };
        (calls >= factor * expected && unprecedented && !settled).then(|| Surge {
            span: span.clone(),
            baseline,
            calls,
            expected,
            from_nothing,
        })
    }
}
