//! Two runs from any times, compared by caller and operation.
//!
//! A caller may have another name in the later run, which must not count as growth. An operation's *turnover* is the
//! calls of the callers that make it in only one run. A rise is measured from a row's *baseline*: its own calls before
//! or, for a caller that is new to an operation, a share of the calls of the callers that stopped making it.

mod noise;

use std::collections::BTreeMap;

use crate::model::diff_runs::{CallerRateChange, Movement, OperationRateChange, RateChange, Run};
use crate::model::{Dim, Fact, Facts, MINUTE, Sym, Time, Window};
use noise::{Rise, RunCalls, rise};

/// With no call for longer than this, a run has stopped, and what follows is another of its kind.
const LONGEST_PAUSE: i64 = 60 * MINUTE;
/// Among this share of a run's first or last calls, a much shorter pause ends it, lest one stray call lengthen it.
const STRAY_SHARE: f64 = 0.005;
const LONGEST_PAUSE_OF_STRAYS: i64 = 5 * MINUTE;

/// The time that some rows take up.
pub struct ActiveTimes {
    /// In order, with a long pause between each and the next.
    parts: Vec<Window>,
}

impl ActiveTimes {
    /// The stretches of time that `rows` cover, split at long pauses. `None` if they have no calls.
    pub fn of(rows: &[Fact]) -> Option<ActiveTimes> {
        let mut in_order: Vec<&Fact> = rows.iter().collect();
        in_order.sort_unstable_by_key(|fact| fact.time);
        // A run's first and last few calls may be strays. Its main body lies between them.
        let stray_calls = STRAY_SHARE * rows.iter().map(|fact| fact.calls).sum::<u64>() as f64;
        let body_start = time_past(stray_calls, in_order.iter().copied())?;
        let body_end = time_past(stray_calls, in_order.iter().copied().rev())?;
        let mut parts: Vec<Window> = Vec::new();
        for next in Window::union(rows.iter().map(Fact::span)) {
            let is_among_strays = next.start <= body_start || body_end < next.start;
            let longest_pause = if is_among_strays { LONGEST_PAUSE_OF_STRAYS } else { LONGEST_PAUSE };
            match parts.last_mut() {
                Some(part) if next.start - part.end <= longest_pause => part.end = next.end,
                _ => parts.push(next),
            }
        }
        Some(ActiveTimes { parts })
    }

    pub fn window(&self) -> Window {
        self.parts[0].hull(self.parts[self.parts.len() - 1])
    }

    pub fn hours(&self) -> f64 {
        self.parts.iter().map(|part| part.hours()).sum()
    }

    /// How long the whole run went on, without its long pauses.
    fn active_length(&self) -> i64 {
        self.active_length_until(self.window().end)
    }

    /// How long the run had gone on by `time`, without its long pauses.
    fn active_length_until(&self, time: Time) -> i64 {
        self.parts.iter().map(|part| part.overlap(Window::new(part.start, time))).sum()
    }
}

/// The time of the row at which the running total first exceeds `calls`.
fn time_past<'a>(calls: f64, rows: impl Iterator<Item = &'a Fact>) -> Option<Time> {
    let mut sum = 0.0;
    for fact in rows {
        sum += fact.calls as f64;
        if sum > calls {
            return Some(fact.time);
        }
    }
    None
}

/// One run, and the rows of it that are compared.
pub struct Side<'a> {
    pub run: &'a Run,
    pub rows: Vec<&'a Fact>,
    /// `None` if its calls are not to be judged by the minute.
    pub active_times: Option<&'a ActiveTimes>,
}

impl Side<'_> {
    /// Counts `rows` in all and, if the run is judged by the minute, in each of its minutes. A rate is calls over the
    /// run's divisor, and `least_divisor` is the smaller of the two runs' divisors.
    fn calls_of(&self, rows: &[&Fact], least_divisor: f64) -> RunCalls {
        let calls: f64 = rows.iter().map(|fact| fact.calls as f64).sum();
        RunCalls::new(calls, self.run.divisor, self.calls_by_minute(rows), least_divisor)
    }

    /// The calls of `rows` in each minute of the run, skipping long pauses. Empty if it is not judged by the minute.
    fn calls_by_minute(&self, rows: &[&Fact]) -> Vec<f64> {
        let Some(active_times) = self.active_times else { return Vec::new() };
        let last_minute = (active_times.active_length() - 1) / MINUTE;
        let mut minutes = vec![0.0; (last_minute + 1) as usize];
        for fact in rows {
            let minute = active_times.active_length_until(fact.time) / MINUTE;
            minutes[minute as usize] += fact.calls as f64;
        }
        minutes
    }
}

/// The calls of one row of the comparison.
#[derive(Clone, Default)]
struct BothRuns {
    before: RunCalls,
    after: RunCalls,
    /// What a rise is measured from: `before`, unless the caller is new to an operation.
    baseline: RunCalls,
}

impl BothRuns {
    fn plus(self, other: &BothRuns) -> BothRuns {
        BothRuns {
            before: self.before.plus(&other.before),
            after: self.after.plus(&other.after),
            baseline: self.baseline.plus(&other.baseline),
        }
    }

    /// Judges how the rate moved. `allowed_ratio` is the allowed rate after over the rate before: 1.25 for 25% growth.
    /// `rows_judged` is how many rows the whole comparison has.
    fn rate_change(&self, allowed_ratio: f64, rows_judged: usize) -> RateChange {
        let BothRuns { before, after, baseline } = self;
        // A renamed caller must not count as growth, so a rise is judged from `baseline`. A fall, and the figures that
        // are shown, use the row's own calls before.
        let risen = rise(baseline, after, allowed_ratio, rows_judged);
        // A fall is a rise from the later run to the earlier.
        let has_fallen = || rise(after, before, allowed_ratio, rows_judged) == Rise::Clear;
        let called_before = before.calls > 0.0;
        let called_after = after.calls > 0.0;
        let status = if called_after && !called_before {
            Movement::New
        } else if called_before && !called_after {
            Movement::Vanished
        } else {
            match risen {
                Rise::Clear => Movement::Grew,
                Rise::Unclear => Movement::Unclear,
                Rise::No if has_fallen() => Movement::Fell,
                Rise::No => Movement::Steady,
            }
        };
        RateChange {
            status,
            exceeds: risen == Rise::Clear,
            before_calls: before.calls as u64,
            after_calls: after.calls as u64,
            before_rate: before.rate(),
            after_rate: after.rate(),
            growth: called_before.then(|| after.rate() / before.rate() - 1.0),
        }
    }
}

/// One caller's rows of one operation.
#[derive(Default)]
struct Stream<'a> {
    caller: Sym,
    operation: Sym,
    before: Vec<&'a Fact>,
    after: Vec<&'a Fact>,
}

/// The calls of an operation by callers that are in only one of the runs.
#[derive(Default)]
struct Turnover<'a> {
    vanished: Vec<&'a Fact>,
    new_calls: u64,
}

/// A sort key: rows past the allowed growth come first, then those that are not steady, each by the size of its change.
/// `exceeds` is apart from `shift` because a caller also exceeds when one of its operations does.
fn rank(shift: &RateChange, exceeds: bool) -> impl Ord + use<> {
    let has_moved = shift.status != Movement::Steady;
    let change = (shift.after_rate - shift.before_rate).abs();
    // The bits of floats that are not negative sort as their values do.
    std::cmp::Reverse((exceeds, has_moved, change.to_bits()))
}

/// How the rate moved from one run to the other: in all, and for each caller. Callers are matched across accounts.
pub fn compare(facts: &Facts, before: &Side, after: &Side, allowed_growth: f64) -> (RateChange, Vec<CallerRateChange>) {
    let streams = streams(facts, before, after);
    let turnover_by_operation = turnover(&streams);
    let by_caller: Vec<&[Stream]> = streams.chunk_by(|a, b| a.caller == b.caller).collect();
    // The more rows are judged, the more of them are high by chance. They are the total, the callers and the streams.
    let rows_judged = 1 + by_caller.len() + streams.len();
    let rate_change = |both: &BothRuns| both.rate_change(1.0 + allowed_growth, rows_judged);

    let mut total = BothRuns::default();
    let mut callers = Vec::new();
    for callers_streams in by_caller {
        let caller = callers_streams[0].caller;
        let mut of_caller = BothRuns::default();
        let mut operations = Vec::new();
        for stream in callers_streams {
            let both = stream.calls(before, after, &turnover_by_operation[&stream.operation]);
            operations.push(OperationRateChange { operation: facts.show(stream.operation), shift: rate_change(&both) });
            of_caller = of_caller.plus(&both);
        }
        operations.sort_by_key(|it| rank(&it.shift, it.shift.exceeds));
        callers.push(CallerRateChange { caller: facts.show(caller), shift: rate_change(&of_caller), operations });
        total = total.plus(&of_caller);
    }
    callers.sort_by_key(|it| rank(&it.shift, it.exceeds()));
    // The sum of the callers' baselines has a renamed caller's calls twice: under its old name and under its new one.
    let total = BothRuns { baseline: total.before.clone(), ..total };
    (rate_change(&total), callers)
}

/// Groups both runs' rows by caller and operation, sorted by those names.
fn streams<'a>(facts: &Facts, before: &Side<'a>, after: &Side<'a>) -> Vec<Stream<'a>> {
    let mut streams: BTreeMap<[&str; 2], Stream> = BTreeMap::new();
    for (side, is_after) in [(before, false), (after, true)] {
        for fact in &side.rows {
            let caller = facts.label_set(fact)[Dim::Caller];
            let operation = facts.label_set(fact)[Dim::Operation];
            let names = [facts.name(caller), facts.name(operation)];
            let stream = streams.entry(names).or_insert(Stream { caller, operation, ..Stream::default() });
            if is_after { stream.after.push(fact) } else { stream.before.push(fact) }
        }
    }
    streams.into_values().collect()
}

/// For each operation, the calls of the callers that make it in only one of the runs.
fn turnover<'a>(streams: &[Stream<'a>]) -> BTreeMap<Sym, Turnover<'a>> {
    let mut by_operation: BTreeMap<Sym, Turnover> = BTreeMap::new();
    for stream in streams {
        let turnover = by_operation.entry(stream.operation).or_default();
        if stream.after.is_empty() {
            turnover.vanished.extend(&stream.before);
        }
        if stream.before.is_empty() {
            turnover.new_calls += stream.after.iter().map(|fact| fact.calls).sum::<u64>();
        }
    }
    by_operation
}

impl Stream<'_> {
    /// The stream's calls in each run, and the calls that its growth is judged against.
    fn calls(&self, side_before: &Side, side_after: &Side, turnover: &Turnover) -> BothRuns {
        // A divisor is a run's size: its hours, or its calls of the `--per` operation. The runs are also compared over
        // stretches of the smaller size, so that a difference in size does not pass for growth.
        let least_divisor = side_before.run.divisor.min(side_after.run.divisor);
        let before = side_before.calls_of(&self.before, least_divisor);
        let after = side_after.calls_of(&self.after, least_divisor);
        let is_new_caller = self.before.is_empty();
        // A caller that only changed its name makes no more calls than it did, so an operation's new callers share out
        // the calls of its vanished ones.
        let baseline = if is_new_caller {
            let vanished = side_before.calls_of(&turnover.vanished, least_divisor);
            let share = after.calls / turnover.new_calls as f64;
            RunCalls::default().plus_share_of(&vanished, share)
        } else {
            before.clone()
        };
        BothRuns { before, after, baseline }
    }
}
