//! Whether one run's calls are more than another's by more than chance, and by more than their lengths explain.

use crate::model::{HOUR, MINUTE, ratio};

/// The chance that a comparison of two runs of one release fails, shared out among all its rows.
const FALSE_ALARMS: f64 = 0.005;
/// Clumps are measured in blocks this long, which even out what runs every minute or few.
const BLOCK: usize = 5;
/// A run's start and end are unlike the rest, and make this many steps between blocks that are no noise.
const STEPS_AT_THE_ENDS: usize = 2;
/// Clumps explain growth only up to this many times what is allowed, since a regular job looks like them.
const CLUMPS_EXPLAIN: f64 = 2.0;
/// The size of a clump when each call comes alone.
const NO_CLUMPS: f64 = 1.0;
/// A minute with over this share of the busiest one's calls is of a burst. A job may straddle two.
const BURST: f64 = 0.4;
const MINUTES_AN_HOUR: f64 = (HOUR / MINUTE) as f64;

/// Some calls of one run.
#[derive(Clone, Default)]
pub struct RunCalls {
    pub calls: f64,
    /// What the calls are divided by to give a rate.
    exposure: f64,
    /// The calls in each minute of the run, if that is known and the exposure is in hours. The last may be a part of one.
    minutes: Vec<f64>,
    /// The most and the fewest calls that it might have shown, had it been as short as the other run.
    most: f64,
    fewest: f64,
}

impl RunCalls {
    /// Also finds the most and fewest calls that any stretch as long as the shorter of the two runs holds. Without
    /// `minutes`, the calls are taken to be evenly spread.
    pub fn new(calls: f64, exposure: f64, minutes: Vec<f64>, shorter_exposure: f64) -> RunCalls {
        let if_even = calls * shorter_exposure / exposure;
        let mut run = RunCalls { calls, exposure, minutes, most: if_even, fewest: if_even };
        let stretch_minutes = shorter_exposure * MINUTES_AN_HOUR;
        let is_periodic = run.recurs(stretch_minutes / 2.0);
        for calls_in_stretch in run.sliding_sums(stretch_minutes) {
            run.most = run.most.max(calls_in_stretch);
            // Only a job on a timer can be missed by a shorter run. A single burst counts wherever it falls.
            if is_periodic {
                run.fewest = run.fewest.min(calls_in_stretch);
            }
        }
        run
    }

    /// The calls in the `length` minutes from each minute on. These windows wrap round, so that one can hold both a
    /// run's start-up and its teardown.
    fn sliding_sums(&self, length: f64) -> Vec<f64> {
        let mut calls_before = Vec::new();
        let mut sum = 0.0;
        for calls in &self.minutes {
            calls_before.push(sum);
            sum += calls;
        }
        let run_length = self.exposure * MINUTES_AN_HOUR;
        // The running total at a fractional minute, which may be past the run's end.
        let calls_until = |minute: f64| {
            let laps = (minute / run_length).floor();
            let minute_in_lap = minute % run_length;
            let at = (minute_in_lap as usize).min(self.minutes.len() - 1);
            // The run's last minute may be cut short.
            let length_of_minute = (run_length - at as f64).min(1.0);
            let share_of_minute = ratio(minute_in_lap - at as f64, length_of_minute).min(1.0);
            laps * self.calls + calls_before[at] + share_of_minute * self.minutes[at]
        };
        (0..self.minutes.len()).map(|start| calls_until(start as f64 + length) - calls_before[start]).collect()
    }

    /// Adds `other`, which are other calls of the same run.
    pub fn plus(self, other: &RunCalls) -> RunCalls {
        self.plus_share_of(other, 1.0)
    }

    /// Adds `share` of `other`, which are other calls of the same run.
    pub fn plus_share_of(mut self, other: &RunCalls, share: f64) -> RunCalls {
        // A sum starts from the default, so the run's length and exposure are taken from `other`.
        self.exposure = other.exposure;
        self.minutes.resize(other.minutes.len(), 0.0);
        for (own, calls) in self.minutes.iter_mut().zip(&other.minutes) {
            *own += share * calls;
        }
        self.calls += share * other.calls;
        self.most += share * other.most;
        self.fewest += share * other.fewest;
        self
    }

    pub fn rate(&self) -> f64 {
        ratio(self.calls, self.exposure)
    }

    /// Whether a burst follows another after at least `apart` minutes, as with a job on a timer. A loop is one burst.
    fn recurs(&self, apart: f64) -> bool {
        let threshold = BURST * self.minutes.iter().copied().fold(0.0, f64::max);
        let burst_minutes = Vec::from_iter((0..self.minutes.len()).filter(|&at| self.minutes[at] > threshold));
        burst_minutes.array_windows().any(|[earlier, later]| (*later - *earlier) as f64 >= apart)
    }

    /// About how many calls come together: the variance of their count over its mean, which is 1 for independent calls.
    /// It is never less than 1.
    fn clumping(&self) -> f64 {
        let blocks: Vec<f64> = self.minutes.chunks_exact(BLOCK).map(|block| block.iter().sum()).collect();
        // The variance is estimated from the steps between neighbouring blocks, so that a slow trend adds little.
        let mut steps: Vec<f64> = blocks.array_windows().map(|[block, next]| (*next - *block).powi(2) / 2.0).collect();
        steps.sort_by(f64::total_cmp);
        steps.truncate(steps.len().saturating_sub(STEPS_AT_THE_ENDS));
        // Dropping the largest of about a dozen steps halves the estimate, so it is doubled.
        let variance = 2.0 * ratio(steps.iter().sum(), steps.len() as f64);
        let mean = ratio(blocks.iter().sum(), blocks.len() as f64);
        ratio(variance, mean).max(NO_CLUMPS)
    }
}

/// A one-sided p-value: the chance of this many calls after, or more, if their true rate is `factor` times that before.
fn p_value(before: Sample, after: Sample, factor: f64) -> f64 {
    let all = before.calls + after.calls;
    let expected_after = all * factor * after.exposure / (before.exposure + factor * after.exposure);
    if after.calls <= expected_after {
        return 1.0;
    }
    let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    // Compares how the calls are split between the runs with the expected split.
    let log_likelihood_ratio = term(after.calls, expected_after) + term(before.calls, all - expected_after);
    // The tail of the binomial: exact with no call before, and otherwise a little over.
    let correction =
        if before.calls > 0.0 { (2.0 * std::f64::consts::PI * log_likelihood_ratio).sqrt().max(1.0) } else { 1.0 };
    (-log_likelihood_ratio).exp() / correction
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rise {
    No,
    /// It has a higher rate, but clumps or the runs' lengths may explain that.
    Unclear,
    Clear,
}

/// Whether the rate after is over `factor` times that before. `tests_made` is how many such tests there are in all.
///
/// What a run does once weighs more in an hour of a short one, and a short one may miss a job on a timer. So the
/// growth must also show between periods as long as the shorter run: the busiest before, and the quietest after.
pub fn rise(before: &RunCalls, after: &RunCalls, factor: f64, tests_made: usize) -> Rise {
    let whole_runs = SamplePair {
        before: Sample { calls: before.calls, exposure: before.exposure },
        after: Sample { calls: after.calls, exposure: after.exposure },
    };
    let has_minutes = !before.minutes.is_empty() && !after.minutes.is_empty();
    let shortest = before.exposure.min(after.exposure);
    let extremes =
        if has_minutes { SamplePair::of_equal_exposure(before.most, after.fewest, shortest) } else { whole_runs };

    // Calls that come in clumps are weaker evidence, but clumps cannot explain a very large rise.
    let is_beyond_clumps = after.rate() >= CLUMPS_EXPLAIN * factor * before.rate();
    let clumping = if is_beyond_clumps { NO_CLUMPS } else { (before.clumping() + after.clumping()) / 2.0 };
    let significance_level = FALSE_ALARMS / tests_made as f64;
    let has_risen = |pair: SamplePair, clump_size: f64| {
        p_value(pair.before.in_clumps(clump_size), pair.after.in_clumps(clump_size), factor) < significance_level
    };
    if has_risen(whole_runs, clumping) && has_risen(extremes, clumping) {
        return Rise::Clear;
    }

    // It is unclear if it passes a looser test, which ignores clumps. In place of the extremes, that also accepts more
    // calls in all, whatever the runs' lengths.
    let any_exposure = 1.0;
    let ignoring_lengths = SamplePair::of_equal_exposure(before.calls, after.calls, any_exposure);
    let may_have_risen =
        has_risen(whole_runs, NO_CLUMPS) && (has_risen(extremes, NO_CLUMPS) || has_risen(ignoring_lengths, NO_CLUMPS));
    if may_have_risen { Rise::Unclear } else { Rise::No }
}

#[derive(Clone, Copy)]
struct Sample {
    calls: f64,
    exposure: f64,
}

impl Sample {
    /// Calls that come together count as one event.
    fn in_clumps(self, size: f64) -> Sample {
        Sample { calls: self.calls / size, ..self }
    }
}

#[derive(Clone, Copy)]
struct SamplePair {
    before: Sample,
    after: Sample,
}

impl SamplePair {
    fn of_equal_exposure(calls_before: f64, calls_after: f64, exposure: f64) -> SamplePair {
        SamplePair { before: Sample { calls: calls_before, exposure }, after: Sample { calls: calls_after, exposure } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: usize = 30;

    fn judged(runs: [Vec<f64>; 2]) -> Rise {
        let shortest = runs[0].len().min(runs[1].len()) as f64 / 60.0;
        let [before, after] = runs.map(|it| RunCalls::new(it.iter().sum(), it.len() as f64 / 60.0, it, shortest));
        rise(&before, &after, 1.25, ROWS)
    }

    /// A run that makes `at_ends` calls as it starts and as it stops, and between them clumps of `size` calls.
    fn run(random: &mut fastrand::Rng, (at_ends, clumps_a_minute, size): (f64, f64, f64)) -> Vec<f64> {
        let minutes = random.usize(15..90);
        let mut clumps = || (0..600).filter(|_| random.f64() < clumps_a_minute / 600.0).count() as f64;
        let mut minutes: Vec<f64> = (0..minutes).map(|_| size * clumps()).collect();
        [0, minutes.len() - 1].into_iter().for_each(|at| minutes[at] += at_ends);
        minutes
    }

    #[test]
    fn one_release_passes_in_runs_of_any_length_and_a_tripled_one_does_not() {
        let shapes = [
            (0.0, 0.05, 1.0),
            (0.0, 5.0, 1.0),
            (0.0, 100.0, 1.0),
            (400.0, 0.0, 1.0),
            (300.0, 3.0, 1.0),
            (0.0, 2.0, 20.0),
        ];
        let mut false_alarms = 0;
        let mut missed = 0;
        for seed in 0..100 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let mut is_past = |before, after| judged([run(random, before), run(random, after)]) == Rise::Clear;
            false_alarms += usize::from(shapes.iter().any(|shape| is_past(*shape, *shape)));
            missed += usize::from(!is_past((0.0, 8.0, 1.0), (0.0, 24.0, 1.0)));
        }
        assert!(false_alarms <= 1 && missed == 0, "{false_alarms} false alarms, {missed} missed");
    }

    #[test]
    fn a_burst_counts_wherever_it_falls_unless_the_shorter_run_may_have_missed_it() {
        type Calls = fn(usize) -> f64;
        type Run = (usize, Calls);
        let job: Calls = |minute| if minute % 30 == 25 { 40.0 } else { 0.0 };
        let cases: [(&str, Run, Run, Rise); 6] = [
            ("a loop", (30, |_| 5.0), (60, |it| if (33..42).contains(&it) { 2000.0 } else { 5.0 }), Rise::Clear),
            ("a late loop", (25, |_| 5.0), (90, |it| if it > 40 { 30.0 } else { 5.0 }), Rise::Clear),
            ("a phase", (68, |it| 200.0 * f64::from(it == 34)), (21, |it| 200.0 * f64::from(it == 10)), Rise::No),
            ("a job that was missed", (22, job), (90, job), Rise::Unclear),
            (
                "a doubled job in a short run",
                (114, |it| 130.0 * f64::from(it % 10 == 3)),
                (39, |it| 260.0 * f64::from(it % 10 == 6)),
                Rise::Unclear,
            ),
            (
                "a tripled job",
                (85, |it| 40.0 * f64::from(it % 10 == 3)),
                (22, |it| 120.0 * f64::from(it % 10 == 6)),
                Rise::Clear,
            ),
        ];
        for (name, before, after, rise) in cases {
            assert_eq!(judged([before, after].map(|(length, calls)| (0..length).map(calls).collect())), rise, "{name}");
        }
    }
}
