//! Whether one run's calls are more than another's by more than chance, and by more than their lengths explain.
//!
//! A run's *divisor* is its size, by which its calls are divided to give a rate: its hours, or its calls of the `--per`
//! operation. A *stretch* is any part of a run that is as long as the shorter of the two runs. A *clump* is a group of
//! calls that come together.

use crate::model::{HOUR, MINUTE, ratio};

/// The chance that a comparison of two runs of one release fails, shared out among all its rows.
const FALSE_ALARMS: f64 = 0.005;
/// Clumps are measured in blocks this long, which even out what runs every minute or few.
const BLOCK: usize = 5;
/// A run's start-up and teardown each make a large step between blocks, which is not noise.
const LARGEST_STEPS_DROPPED: usize = 2;
/// Clumps can explain a rate of up to this many times the allowed rate. There is a cap since a regular job looks like
/// clumps too.
const MOST_RISE_FROM_CLUMPS: f64 = 2.0;
/// The size of a clump when each call comes alone.
const NO_CLUMPS: f64 = 1.0;
/// A minute with over this share of the busiest one's calls is of a burst. A job may straddle two.
const BURST_SHARE_OF_PEAK: f64 = 0.4;
/// Bursts are taken for a job on a timer if there is a gap between them of at least this share of a stretch.
const TIMER_GAP_SHARE_OF_STRETCH: f64 = 0.5;
const MINUTES_AN_HOUR: f64 = (HOUR / MINUTE) as f64;

/// Some calls of one run.
#[derive(Clone, Default)]
pub struct RunCalls {
    pub calls: f64,
    divisor: f64,
    /// Empty unless the times are known and `divisor` is in hours. The last minute may be cut short.
    calls_by_minute: Vec<f64>,
    /// The most and the fewest calls that the run might have shown, had it been only one stretch long. [`rise`]
    /// compares the earlier run's most with the later run's fewest.
    most_in_stretch: f64,
    fewest_in_stretch: f64,
}

impl RunCalls {
    /// Also finds the most and the fewest calls in a stretch. `least_divisor` is the smaller of the two runs' divisors.
    /// If `calls_by_minute` is empty, the calls are taken to be evenly spread.
    pub fn new(calls: f64, divisor: f64, calls_by_minute: Vec<f64>, least_divisor: f64) -> RunCalls {
        let mean_in_stretch = calls * least_divisor / divisor;
        let mut run = RunCalls {
            calls,
            divisor,
            calls_by_minute,
            most_in_stretch: mean_in_stretch,
            fewest_in_stretch: mean_in_stretch,
        };
        // Wherever there are calls by minute, the divisors are hours.
        let stretch_minutes = least_divisor * MINUTES_AN_HOUR;
        let calls_by_stretch = run.sliding_sums(stretch_minutes);
        run.most_in_stretch = calls_by_stretch.iter().copied().fold(mean_in_stretch, f64::max);

        // Only a job on a timer lowers the fewest, since a shorter run could have fallen between its bursts. For any
        // other calls the fewest stays at the mean, so that a quiet stretch cannot hide a loop in the rest of the run.
        let is_job_on_timer = run.has_gap_between_bursts(TIMER_GAP_SHARE_OF_STRETCH * stretch_minutes);
        if is_job_on_timer {
            run.fewest_in_stretch = calls_by_stretch.iter().copied().fold(mean_in_stretch, f64::min);
        }
        run
    }

    /// The calls in the `length` minutes from each minute on. These windows wrap round, so that one can hold both a
    /// run's start-up and its teardown. Empty if there are no calls by minute.
    fn sliding_sums(&self, length: f64) -> Vec<f64> {
        let mut running_totals = Vec::new();
        let mut sum = 0.0;
        for calls in &self.calls_by_minute {
            running_totals.push(sum);
            sum += calls;
        }
        let sum_from = |start: usize| self.calls_until(start as f64 + length, &running_totals) - running_totals[start];
        (0..self.calls_by_minute.len()).map(sum_from).collect()
    }

    /// The calls up to a fractional `minute`. Past its end, the run starts another lap. `running_totals` has the calls
    /// up to the start of each whole minute.
    fn calls_until(&self, minute: f64, running_totals: &[f64]) -> f64 {
        // Only a run whose divisor is its hours has calls by minute.
        let run_minutes = self.divisor * MINUTES_AN_HOUR;
        let laps = (minute / run_minutes).floor();
        let minute_in_lap = minute % run_minutes;
        let at = (minute_in_lap as usize).min(self.calls_by_minute.len() - 1);
        // The run's last minute may be cut short.
        let length_of_minute = (run_minutes - at as f64).min(1.0);
        let share_of_minute = ratio(minute_in_lap - at as f64, length_of_minute).min(1.0);
        laps * self.calls + running_totals[at] + share_of_minute * self.calls_by_minute[at]
    }

    /// Adds `other`, which are other calls of the same run.
    pub fn plus(self, other: &RunCalls) -> RunCalls {
        self.plus_share_of(other, 1.0)
    }

    /// Adds `share` of `other`, which are other calls of the same run.
    pub fn plus_share_of(mut self, other: &RunCalls, share: f64) -> RunCalls {
        // A sum starts from the default, so the divisor and the number of minutes are taken from `other`.
        self.divisor = other.divisor;
        self.calls_by_minute.resize(other.calls_by_minute.len(), 0.0);
        for (own, calls) in self.calls_by_minute.iter_mut().zip(&other.calls_by_minute) {
            *own += share * calls;
        }
        self.calls += share * other.calls;
        // The two may peak in different stretches, so these sums are bounds on the true most and fewest.
        self.most_in_stretch += share * other.most_in_stretch;
        self.fewest_in_stretch += share * other.fewest_in_stretch;
        self
    }

    pub fn rate(&self) -> f64 {
        ratio(self.calls, self.divisor)
    }

    /// Whether a burst follows another after at least `least_gap_minutes`. An unbroken loop is one burst.
    fn has_gap_between_bursts(&self, least_gap_minutes: f64) -> bool {
        let threshold = BURST_SHARE_OF_PEAK * self.calls_by_minute.iter().copied().fold(0.0, f64::max);
        let burst_minutes =
            Vec::from_iter((0..self.calls_by_minute.len()).filter(|&at| self.calls_by_minute[at] > threshold));
        burst_minutes.array_windows().any(|[earlier, later]| (*later - *earlier) as f64 >= least_gap_minutes)
    }

    /// About how many calls come together: the variance of their count over its mean, which is 1 for independent calls.
    /// It is never less than 1.
    fn clumping(&self) -> f64 {
        let blocks: Vec<f64> = self.calls_by_minute.chunks_exact(BLOCK).map(|block| block.iter().sum()).collect();
        // The variance is estimated from the steps between neighbouring blocks, so that a slow trend adds little.
        // A difference of two blocks has twice the variance of one block, so each squared step is halved.
        let mut steps: Vec<f64> = blocks.array_windows().map(|[block, next]| (*next - *block).powi(2) / 2.0).collect();
        // The largest steps are taken to be the run's start-up and teardown, and are dropped.
        steps.sort_by(f64::total_cmp);
        steps.truncate(steps.len().saturating_sub(LARGEST_STEPS_DROPPED));
        // Dropping the largest of about a dozen steps halves the estimate, so it is doubled.
        let variance = 2.0 * ratio(steps.iter().sum(), steps.len() as f64);
        let mean = ratio(blocks.iter().sum(), blocks.len() as f64);
        ratio(variance, mean).max(NO_CLUMPS)
    }
}

/// A one-sided p-value: the chance of this many calls after, or more, if their true rate is `factor` times that before.
fn p_value(before: Sample, after: Sample, factor: f64) -> f64 {
    let all = before.calls + after.calls;
    let expected_after = all * factor * after.divisor / (before.divisor + factor * after.divisor);
    if after.calls <= expected_after {
        return 1.0;
    }
    let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    // Compares how the calls are split between the runs with the expected split.
    let log_likelihood_ratio = term(after.calls, expected_after) + term(before.calls, all - expected_after);
    // This bounds the tail of the binomial distribution from above. With no call before, it is exact.
    let chernoff_bound = (-log_likelihood_ratio).exp();
    if before.calls > 0.0 {
        // The bound is loose. For a normal tail it is too high by about sqrt(4 * PI * log_likelihood_ratio). Dividing
        // by somewhat less than that leaves the p-value a little high.
        chernoff_bound / (2.0 * std::f64::consts::PI * log_likelihood_ratio).sqrt().max(1.0)
    } else {
        chernoff_bound
    }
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
/// One-off calls, as at start-up, inflate a short run's hourly rate, and a short run may miss a job on a timer. So the
/// growth must also show from the busiest stretch before to the quietest stretch after.
pub fn rise(before: &RunCalls, after: &RunCalls, factor: f64, tests_made: usize) -> Rise {
    let whole_runs = SamplePair {
        before: Sample { calls: before.calls, divisor: before.divisor },
        after: Sample { calls: after.calls, divisor: after.divisor },
    };
    let has_minutes = !before.calls_by_minute.is_empty() && !after.calls_by_minute.is_empty();
    let least_divisor = before.divisor.min(after.divisor);
    let stretches = if has_minutes {
        SamplePair::of_equal_divisor(before.most_in_stretch, after.fewest_in_stretch, least_divisor)
    } else {
        whole_runs
    };
    let significance_level = FALSE_ALARMS / tests_made as f64;
    let has_risen = |pair: SamplePair, clump_size: f64| {
        p_value(pair.before.in_clumps(clump_size), pair.after.in_clumps(clump_size), factor) < significance_level
    };

    // The strict test counts each clump as one call.
    let clump_size = clump_size_to_allow(before, after, factor);
    if has_risen(whole_runs, clump_size) && has_risen(stretches, clump_size) {
        return Rise::Clear;
    }

    // The loose test ignores clumps. In place of a rise between stretches, it also accepts more calls in all, whatever
    // the runs' lengths.
    let any_divisor = 1.0;
    let ignoring_lengths = SamplePair::of_equal_divisor(before.calls, after.calls, any_divisor);
    let may_have_risen =
        has_risen(whole_runs, NO_CLUMPS) && (has_risen(stretches, NO_CLUMPS) || has_risen(ignoring_lengths, NO_CLUMPS));
    if may_have_risen { Rise::Unclear } else { Rise::No }
}

/// How many calls to count as one. Calls that come in clumps are weaker evidence, but clumps cannot explain a very
/// large rise.
fn clump_size_to_allow(before: &RunCalls, after: &RunCalls, factor: f64) -> f64 {
    let is_beyond_clumps = after.rate() >= MOST_RISE_FROM_CLUMPS * factor * before.rate();
    if is_beyond_clumps { NO_CLUMPS } else { (before.clumping() + after.clumping()) / 2.0 }
}

#[derive(Clone, Copy)]
struct Sample {
    calls: f64,
    divisor: f64,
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
    fn of_equal_divisor(calls_before: f64, calls_after: f64, divisor: f64) -> SamplePair {
        SamplePair { before: Sample { calls: calls_before, divisor }, after: Sample { calls: calls_after, divisor } }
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
