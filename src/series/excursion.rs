//! Measures a time in which a series was raised: where it starts and ends, its level, and whether it was a plateau.
//!
//! A series is *raised* while it is above the *recovery threshold*. That time is an episode if the series also reaches
//! the higher *threshold*. A *lull* is a time under the recovery threshold. A *dip* is a drop of at most
//! [`LONGEST_DIP`], as in a restart. The *level* is the typical rate above the threshold. The *past* is the time that
//! the baseline was fitted to. The *scale* is the time that rates are averaged over, from three minutes to an hour.
//!
//! A *breach* is an unbroken span in which the average is above the threshold. A *plateau* is a time above the
//! threshold that lasts too long, and has too many calls, to be one burst.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::{Episode, Sensitivity};
use super::params::*;
use super::stats::median;
use super::timeline::{Span, joined, runs};
use crate::model::{HOUR, ratio};

pub(super) struct Excursion<'a> {
    series: &'a Series,
    scale: i64,
    baseline: Baseline,
    sensitivity: Sensitivity,
    threshold: f64,
    recovery_threshold: f64,
}

impl<'a> Excursion<'a> {
    pub fn new(series: &'a Series, scale: i64, sensitivity: Sensitivity, baseline: Baseline) -> Self {
        Excursion {
            series,
            scale,
            sensitivity,
            threshold: sensitivity.threshold(baseline.p95),
            recovery_threshold: sensitivity.recovery_threshold(baseline.p95),
            baseline,
        }
    }

    /// From `start` to the last interval above the recovery threshold before a long lull, or before `limit`.
    pub fn span_until_lull(&self, start: usize, limit: usize) -> Span {
        let longest_lull = LULL_SCALES * self.scale;
        let mut end = start + 1;
        for next in start + 1..limit {
            if self.series.timeline.length(&(end..next)) > longest_lull {
                break;
            }
            if self.series.moving_average(next, self.scale) > self.recovery_threshold_at(next) {
                end = next + 1;
            }
        }
        start..end
    }

    /// The episode in `run`, a span above the recovery threshold. `None` if it never reaches the threshold, or has no
    /// more calls than expected.
    pub fn measure(mut self, run: Span) -> Option<Episode> {
        let breaches = self.breaches(run);
        let level = self.typical_rate(&breaches);
        // The first interval that is surely part of the episode. The start is found by walking back from there.
        let under_way_at = self.first_reaching(&breaches, UNDER_WAY_SHARE * level)?;
        let start = self.start_of(under_way_at, level);
        let rise_time = self.rise_time(start, &breaches, level)?;
        let end = self.extend_forward(breaches.last()?.end, level);
        let span = start..end;
        self.exclude_episode_from_past(start);

        let calls = self.series.calls(&span);
        let expected_calls = self.series.expected(&self.baseline, &span);
        // A nightly job at its usual size may reach the threshold, but is no episode: its calls are expected.
        let exceeds_expected = calls > expected_calls;
        exceeds_expected.then(|| Episode {
            calls,
            expected_calls,
            level,
            score: ratio(level, self.threshold),
            plateau_length: self.plateau_length(&breaches),
            rise_time,
            ongoing: self.is_ongoing(&span),
            span,
            baseline: self.baseline,
        })
    }

    /// How long the rate took to come near `level`, which tells a ramp from a step. `None` if it never did.
    fn rise_time(&self, start: usize, breaches: &[Span], level: f64) -> Option<i64> {
        let risen_at = self.first_reaching(breaches, STEP_SHARE * level)?;
        // The first interval is not counted: a step late in that interval shows only a part of its rate there.
        Some(self.time_between(start + 1, risen_at))
    }

    /// Ends the baseline's past at the episode's `start`. An average is slow to rise, so the baseline may have been
    /// fitted some minutes into the episode.
    fn exclude_episode_from_past(&mut self, start: usize) {
        let past = &mut self.baseline.past;
        if past.start < start {
            past.end = past.end.min(start);
        }
    }

    /// The logged time from the interval `start` up to the interval `end`. Zero unless `end` is the later one.
    fn time_between(&self, start: usize, end: usize) -> i64 {
        if start < end { self.series.timeline.length(&(start..end)) } else { 0 }
    }

    /// The threshold over the usual rate at this time of day, or infinity if none is known. It is lower at night, so
    /// that nightfall does not end an episode.
    fn time_of_day_threshold(&self, at: usize) -> f64 {
        let usual = self.baseline.usual(self.series.timeline.intervals[at]);
        if self.baseline.knows_daily_cycle() && usual > 0.0 { self.sensitivity.threshold(usual) } else { f64::INFINITY }
    }

    fn recovery_threshold_at(&self, at: usize) -> f64 {
        self.recovery_threshold.min(self.time_of_day_threshold(at))
    }

    fn reaches_threshold(&self, at: usize) -> bool {
        self.series.rate_at(at) >= self.threshold
    }

    /// The spans in which the average is above the threshold.
    /// An average lags, so each span is moved to begin and end with the intervals that reach the threshold themselves.
    fn breaches(&self, run: Span) -> Vec<Span> {
        let mut breaches = Vec::new();
        for averaged in runs(run, |at| self.series.moving_average(at, self.scale) >= self.threshold) {
            let mut above = averaged.filter(|&at| self.reaches_threshold(at));
            let Some(first) = above.next() else { continue };
            let last = above.next_back().unwrap_or(first);
            breaches.push(self.extend_back(first, self.threshold)..last + 1);
        }
        breaches
    }

    fn intervals_above(&self, breaches: &[Span]) -> impl Iterator<Item = usize> {
        breaches.iter().flat_map(Span::clone).filter(|&at| self.reaches_threshold(at))
    }

    /// The episode's level: the median of its rates that reach the threshold.
    fn typical_rate(&self, breaches: &[Span]) -> f64 {
        let rates = breaches.iter().flat_map(|breach| self.series.rates_by(self.scale, breach));
        median(rates.filter(|rate| *rate >= self.threshold)).max(self.threshold)
    }

    fn first_reaching(&self, breaches: &[Span], rate: f64) -> Option<usize> {
        self.intervals_above(breaches).find(|&at| self.series.rate_at(at) >= rate)
    }

    /// The episode's first interval. Walks back from the interval `under_way` over the ramp up to it, and over earlier
    /// bursts that only a short dip separates from it.
    fn start_of(&self, under_way: usize, level: f64) -> usize {
        let least_rate = self.recovery_threshold.max(LEADING_NOISE_SHARE * level);
        let mut start = self.extend_back(under_way, least_rate);
        while let Some(burst) = self.burst_before(start, level) {
            start = self.extend_back(burst, least_rate);
        }
        start
    }

    /// The latest interval, within [`LONGEST_DIP`] of `start`, from which the mean rate up to `start` is still high.
    /// The mean includes the dip, so that a poller's ordinary bursts are not taken for part of the episode.
    fn burst_before(&self, start: usize, level: f64) -> Option<usize> {
        let least_rate = self.threshold.max(UNDER_WAY_SHARE * level);
        let latest_first = (self.baseline.past.start..start).rev();
        let mut within_reach = latest_first.take_while(|&at| self.time_between(at + 1, start) <= LONGEST_DIP);
        within_reach.find(|&at| self.series.rate(&(at..start)) >= least_rate)
    }

    /// Moves `start` back for as long as the interval before it has a rate of at least `least_rate`.
    fn extend_back(&self, start: usize, least_rate: f64) -> usize {
        let earliest = self.baseline.past.start;
        let last_below = (earliest..start).rfind(|&at| self.series.rate_at(at) < least_rate);
        last_below.map_or(earliest, |at| at + 1)
    }

    /// Moves `end` forward over the episode's tail, and over calls that resume after a short dip.
    fn extend_forward(&self, mut end: usize, level: f64) -> usize {
        let timeline = &self.series.timeline;
        let trailing_noise_rate = TRAILING_NOISE_SHARE * level;
        let under_way_rate = UNDER_WAY_SHARE * level;
        while end < timeline.all().end {
            if self.continues_episode(end, trailing_noise_rate) {
                end += 1;
                continue;
            }
            // The extra microsecond takes in the interval that follows the longest dip.
            let within_reach = timeline.after(end, LONGEST_DIP + 1);
            match (end + 1..within_reach.end).find(|&at| self.continues_episode(at, under_way_rate)) {
                Some(resumed) => end = resumed + 1,
                None => break,
            }
        }
        end
    }

    /// Whether the rate in the interval `at` is high enough to keep an episode going.
    fn continues_episode(&self, at: usize, least_rate: f64) -> bool {
        let rate = self.series.rate_at(at);
        let is_high_for_any_hour = rate > self.recovery_threshold.max(least_rate);
        // At night the usual rate is low, so even a modest rate can be far above it.
        let is_high_for_time_of_day = rate > self.time_of_day_threshold(at);
        is_high_for_any_hour || is_high_for_time_of_day
    }

    /// How long the episode was sustained. A loop that comes in many tall spikes has no unbroken plateau, so the total
    /// time of its spikes counts too.
    fn plateau_length(&self, breaches: &[Span]) -> i64 {
        self.longest_plateau(breaches).max(self.time_in_spikes(breaches))
    }

    /// The length of the longest plateau, or zero if there is none. Breaches with only a short dip between them are
    /// joined.
    fn longest_plateau(&self, breaches: &[Span]) -> i64 {
        let timeline = &self.series.timeline;
        let is_dip = |earlier: &Span, later: &Span| self.time_between(earlier.end, later.start) <= LONGEST_DIP;
        let plateaus = joined(breaches, is_dip).filter(|span| self.is_plateau(span));
        plateaus.map(|span| timeline.length(&span)).max().unwrap_or(0)
    }

    /// Whether `span` lasts too long, and has too many calls, to be one burst.
    fn is_plateau(&self, span: &Span) -> bool {
        self.outlasts_a_burst(span) && self.outweighs_past_bursts(span)
    }

    fn outlasts_a_burst(&self, span: &Span) -> bool {
        let timeline = &self.series.timeline;
        // A long interval may hold only one short burst, so each interval counts for at most one scale.
        let proven_length: i64 =
            timeline.intervals[span.clone()].iter().map(|interval| interval.length().min(self.scale)).sum();
        // A short log cannot show a greater length than its own.
        let fills_the_log = *span == timeline.all();
        proven_length >= PLATEAU_SCALES * self.scale || timeline.length(span) >= LONG_EPISODE || fills_the_log
    }

    /// Whether the calls of `span` reach the threshold even when they are spread over the baseline's resolution, often
    /// an hour. The baseline's rates are averages over that time, so they may hide smaller bursts.
    fn outweighs_past_bursts(&self, span: &Span) -> bool {
        let calls = self.series.calls(span);
        let resolution = self.baseline.resolution as f64;
        // This is `calls / (resolution / HOUR) >= threshold`, in calls an hour, without the divisions.
        calls * HOUR as f64 >= self.threshold * resolution
    }

    /// The total time in spikes that dwarf the past's busiest hour, or zero if that is less than a long episode.
    fn time_in_spikes(&self, breaches: &[Span]) -> i64 {
        let least_rate = SPIKE_FACTOR * self.threshold.max(self.baseline.peak);
        let spikes = self.intervals_above(breaches).filter(|&at| self.series.rate_at(at) >= least_rate);
        let time = spikes.map(|at| self.series.timeline.intervals[at].length()).sum();
        if time >= LONG_EPISODE { time } else { 0 }
    }

    /// Whether the episode may only be pausing: the lull since its end is no longer than a dip, or than lulls that it
    /// has come back from twice.
    fn is_ongoing(&self, span: &Span) -> bool {
        let timeline = &self.series.timeline;
        // `settled_length` leaves out the latest minutes, whose logs may not have arrived yet.
        let present_lull = timeline.settled_length(&(span.end..timeline.all().end));
        present_lull <= LONGEST_DIP.max(self.longest_repeated_lull(span))
    }

    /// The greatest length that at least two lulls in `span` reach, so that a single long lull does not count. Zero if
    /// there are fewer than two.
    fn longest_repeated_lull(&self, span: &Span) -> i64 {
        let lulls = runs(span.clone(), |at| self.series.rate_at(at) <= self.recovery_threshold_at(at));
        let mut lengths: Vec<i64> = lulls.iter().map(|lull| self.series.timeline.length(lull)).collect();
        lengths.sort_unstable();
        lengths.iter().rev().nth(1).copied().unwrap_or(0)
    }
}
