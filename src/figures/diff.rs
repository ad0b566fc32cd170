//! The figures of `diff`: each operation's calls before and after a change, by caller.
//!
//! Each operation gets a verdict on one of its callers, the *subject*.

use anyhow::Result;

use super::durations::Durations;
use crate::detect::Thresholds;
use crate::detect::params::LEAST_CHANGE_SHARE;
use crate::detect::recovery::change::{Sides, VerdictOrWait};
use crate::model::diff::{
    CallerChange, Change, Comparison, FailureChanges, OperationChange, RatesOverTime, SecondsPerCall, Verdict,
};
use crate::model::{Dim, EMPTY, Map, Outcome, Sym, Window};
use crate::series::Span;
use crate::traffic::{CallLookup, DataPoint, Traffic};

/// Another caller is judged in place of the busiest if its change is this many times as large.
const OUTWEIGHS: f64 = 2.0;
/// A busy operation ranks high even if it did not change: as if this share of the judged caller's rate had changed.
const WEIGHT_IF_UNCHANGED: f64 = 0.5;

/// What a comparison is to tell.
#[derive(Clone, Copy, PartialEq)]
pub enum DiffGoal {
    /// What changed most.
    Overview,
    /// Whether some calls are fixed in every account, so that the least fixed leads.
    Fix,
    /// The same for a silence, which is fixed when this rate is back.
    Resumption(f64),
}

/// One account's part in a comparison.
struct Comparer<'a> {
    sides: Sides<'a>,
    durations: &'a Durations,
    /// The label sets that were meant to change.
    selected: &'a [bool],
}

struct WeightedChange {
    change: OperationChange,
    /// From [`ranking_weight`].
    weight: f64,
}

/// The verdict on one caller's calls, with its evidence where that is not their number.
struct Judgement {
    /// `Err` says why it is too early for a verdict.
    verdict_or_wait: VerdictOrWait,
    failures: Option<FailureChanges>,
    seconds_per_call: Option<SecondsPerCall>,
}

impl Judgement {
    fn is_unchanged(&self) -> bool {
        matches!(self.verdict_or_wait, Ok(Verdict::Unchanged))
    }
}

/// Judges each operation in each account, `before` and `after` a change. `selected` picks the label sets that were
/// meant to change. Each traffic's window must start at `after.start`.
pub fn compare(
    accounts: &[Traffic],
    [before, after]: [Window; 2],
    selected: &[bool],
    goal: DiffGoal,
    thresholds: &Thresholds,
    lookup: &dyn CallLookup,
) -> Result<Comparison> {
    let durations = accounts.first().map(|traffic| Durations::of(traffic.facts, before, after)).unwrap_or_default();
    let mut changes = Vec::new();
    for traffic in accounts {
        let span_before = span_before(traffic, before);
        let both_sides = span_before.start..traffic.window.end;
        let sides = Sides {
            traffic,
            thresholds,
            lookup,
            before: span_before,
            after: traffic.window.clone(),
            after_hours: after.hours(),
            rate_to_regain: if let DiffGoal::Resumption(usual) = goal { Some(usual) } else { None },
        };
        let comparer = Comparer { sides, durations: &durations, selected };
        let selected_points = traffic.points.iter().filter(|point| comparer.is_selected(point));
        for (operation, _) in traffic.split(selected_points, &both_sides, Dim::Operation) {
            changes.push(comparer.compare_operation(operation)?);
        }
    }
    let operations = in_order_shown(changes, goal);
    let first_shown = operations.first();
    let verdict = first_shown.map_or(Verdict::TooEarly, |operation| operation.verdict);
    // If that operation was compared with the same hours of an earlier day, those hours are reported as `before`.
    let hours_of_earlier_day = first_shown.and_then(|operation| operation.same_hours);
    Ok(Comparison {
        at: after.start,
        before: hours_of_earlier_day.unwrap_or(before),
        after,
        data_through: None,
        verdict,
        operations,
        notes: Vec::new(),
    })
}

/// The intervals from the start of `before` up to the traffic's window.
fn span_before(traffic: &Traffic, before: Window) -> Span {
    let start = traffic.timeline.intervals.partition_point(|interval| interval.start < before.start);
    start.min(traffic.window.start)..traffic.window.start
}

/// What operations are ranked by, in calls an hour: the largest change in the subject's calls, the top gainer's calls
/// or the subject's failures. `other_callers` are in order of their gain.
fn ranking_weight(subject: &Change, other_callers: &[CallerChange], failures: Option<FailureChanges>) -> f64 {
    let least_weight = WEIGHT_IF_UNCHANGED * subject.before();
    let mut weight = least_weight.max(subject.gain().abs());
    if let Some(top_gainer) = other_callers.first() {
        weight = weight.max(top_gainer.change.gain().abs());
    }
    if let Some(failures) = failures {
        weight = weight.max(failures.of_subject.gain().abs());
    }
    weight
}

/// Sorts the largest change first or, when a fix is checked, the worst verdict first. Only the first keeps its chart.
fn in_order_shown(mut changes: Vec<WeightedChange>, goal: DiffGoal) -> Vec<OperationChange> {
    changes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    if goal != DiffGoal::Overview {
        // The sort is stable, so equal verdicts stay in order of weight.
        changes.sort_by_key(|weighted| weighted.change.verdict);
    }
    let mut operations: Vec<OperationChange> = changes.into_iter().map(|weighted| weighted.change).collect();
    for operation in operations.iter_mut().skip(1) {
        operation.timeline = None;
    }
    operations
}

impl Comparer<'_> {
    /// The calls and rates of `points` on each side of the change.
    fn change<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>) -> Change {
        let Sides { traffic, before, after, .. } = &self.sides;
        let series = traffic.series(points);
        let rate = |span: &Span| (!span.is_empty()).then(|| series.rate(span));
        Change {
            before_calls: series.calls(before) as u64,
            after_calls: series.calls(after) as u64,
            before_per_hour: rate(before),
            after_per_hour: rate(after),
        }
    }

    fn is_selected(&self, point: &DataPoint) -> bool {
        self.selected[point.label_set as usize]
    }

    /// Compares one operation's calls. Where an earlier day is comparable, its same hours stand for the time before, so
    /// that nightfall does not pass for a fix.
    fn compare_operation(&self, operation: Sym) -> Result<WeightedChange> {
        let traffic = self.sides.traffic;
        let all: Vec<&DataPoint> = traffic.of_operation(operation).flatten().collect();
        let selected_points: Vec<&DataPoint> = all.iter().copied().filter(|point| self.is_selected(point)).collect();
        let Some(sides) = self.sides.against_same_hours(&selected_points) else {
            return self.pick_and_judge_caller(operation, &selected_points, &all);
        };
        let same_hours = traffic.timeline.time_of(&sides.before);
        let against_earlier_day = Comparer { sides, ..*self };
        let mut judged = against_earlier_day.pick_and_judge_caller(operation, &selected_points, &all)?;
        judged.change.same_hours = Some(same_hours);
        Ok(judged)
    }

    /// Judges the subject or, if the selected calls rose and its verdict does not say so, the caller that gained most.
    fn pick_and_judge_caller(
        &self,
        operation: Sym,
        selected_points: &[&DataPoint],
        all: &[&DataPoint],
    ) -> Result<WeightedChange> {
        let subject = self.subject(selected_points, all);
        let judged = self.judge_caller(operation, subject, all)?;
        // One caller's gain must not be hidden by another's loss, nor be put down to that other caller.
        let total_is_worse = self.sides.is_worse(&self.sides.traffic.series(selected_points.iter().copied()));
        let verdict_explains_it = matches!(judged.change.verdict, Verdict::Worse | Verdict::Moved);
        if total_is_worse && !verdict_explains_it {
            let (top_gainer, _) = self.gains(selected_points)[0];
            return self.judge_caller(operation, top_gainer, all);
        }
        Ok(judged)
    }

    /// Judges the selected calls of the caller `subject`. `all` are everyone's calls of the operation.
    fn judge_caller(&self, operation: Sym, subject: Sym, all: &[&DataPoint]) -> Result<WeightedChange> {
        let traffic = self.sides.traffic;
        let facts = traffic.facts;
        let (own, others): (Vec<&DataPoint>, Vec<&DataPoint>) =
            all.iter().partition(|point| point.caller == subject && self.is_selected(point));
        let subject_row = self.subject_row(subject, &own, &others);
        let other_rows = self.other_rows(subject, &others);
        let Judgement { verdict_or_wait, failures, seconds_per_call } =
            self.judge_calls(&own, &others, subject_row.change.before())?;
        let weight = ranking_weight(&subject_row.change, &other_rows, failures);
        let mut callers = vec![subject_row];
        callers.extend(other_rows);

        let change = OperationChange {
            account: facts.show(traffic.account),
            account_name: facts.directory.name(facts.shown(traffic.account)),
            operation: facts.show(operation),
            verdict: verdict_or_wait.unwrap_or(Verdict::TooEarly),
            same_hours: None,
            total: self.change(all.iter().copied()),
            callers,
            wait: verdict_or_wait.err(),
            failures,
            seconds_per_call,
            timeline: self.chart(&own, &others),
        };
        Ok(WeightedChange { change, weight })
    }

    /// The intervals on both sides of the change, with the calls an hour of `own` and of `others` in each.
    fn chart(&self, own: &[&DataPoint], others: &[&DataPoint]) -> Option<RatesOverTime> {
        let Sides { traffic, before, after, .. } = &self.sides;
        if !traffic.coverage.has_times || after.is_empty() {
            return None;
        }
        let frame = before.start..after.end;
        Some(RatesOverTime {
            own: traffic.series(own.iter().copied()).rates(&frame),
            others: traffic.series(others.iter().copied()).rates(&frame),
            intervals: traffic.timeline.intervals[frame].to_vec(),
        })
    }

    /// Judges `own` by the number of calls. If that is unchanged, judges their failures, and then the time they take.
    fn judge_calls(&self, own: &[&DataPoint], others: &[&DataPoint], own_rate_before: f64) -> Result<Judgement> {
        let sides = &self.sides;
        let mut judgement =
            Judgement { verdict_or_wait: sides.judge(own, others)?, failures: None, seconds_per_call: None };

        // A repaired credential makes as many calls as before, and they succeed.
        let own_failed = self.failed_points(own);
        let own_failures = self.change(own_failed.iter().copied());
        let errors_are_known = sides.traffic.first_interval_with_outcomes <= sides.before.start;
        // This is used only if the rate of calls is unchanged, so the rate before stands for both sides.
        let mostly_fails = own_failures.before().max(own_failures.after()) * 2.0 > own_rate_before;
        if judgement.is_unchanged() && errors_are_known && mostly_fails {
            let others_failed = self.failed_points(others);
            judgement.verdict_or_wait = sides.judge(&own_failed, &others_failed)?;
            let all_failures = self.change(own_failed.iter().chain(&others_failed).copied());
            judgement.failures = Some(FailureChanges { of_subject: own_failures, of_everyone: all_failures });
        }

        // A fix may also leave as many calls as before, each of which takes the server less time.
        if judgement.is_unchanged()
            && let Some(seconds) = self.durations.cheaper(sides.traffic, own)
        {
            judgement.verdict_or_wait = Ok(sides.judge_cheaper(seconds));
            judgement.seconds_per_call = Some(seconds);
        }
        Ok(judgement)
    }

    fn failed_points<'c>(&self, points: &[&'c DataPoint]) -> Vec<&'c DataPoint> {
        points
            .iter()
            .copied()
            .filter(|point| self.sides.traffic.label_set(point).outcome() == Outcome::Failed)
            .collect()
    }

    /// Each caller's gain in calls an hour, the largest first.
    fn gains(&self, points: &[&DataPoint]) -> Vec<(Sym, f64)> {
        let by_caller = points.chunk_by(|a, b| a.caller == b.caller);
        self.sides.traffic.facts.ranked(by_caller.map(|own| (own[0].caller, self.change(own.iter().copied()).gain())))
    }

    /// The caller to judge: the busiest before the change, unless another changed far more.
    fn subject(&self, selected_points: &[&DataPoint], all: &[&DataPoint]) -> Sym {
        let Sides { traffic, before, after, .. } = &self.sides;
        let busiest = |span: &Span| {
            traffic.split(selected_points.iter().copied(), span, Dim::Caller).first().map(|(caller, _)| *caller)
        };
        let was_busiest = busiest(before).or(busiest(after)).unwrap_or(selected_points[0].caller);
        let change_sizes: Map<Sym, f64> =
            self.gains(selected_points).into_iter().map(|(caller, gain)| (caller, gain.abs())).collect();
        let (most_changed, largest_change) = traffic.facts.ranked(change_sizes.clone())[0];
        let to_outweigh_busiest = OUTWEIGHS * change_sizes[&was_busiest];
        let to_matter_in_total = LEAST_CHANGE_SHARE * self.change(all.iter().copied()).before();
        if largest_change > to_outweigh_busiest.max(to_matter_in_total) { most_changed } else { was_busiest }
    }

    /// The change in the subject's selected calls, which are `own`.
    fn subject_row(&self, subject: Sym, own: &[&DataPoint], others: &[&DataPoint]) -> CallerChange {
        let facts = self.sides.traffic.facts;
        CallerChange {
            caller: facts.show(subject),
            member: self.distinct_principal(own, others).map(|principal| facts.show(principal)),
            is_rest: false,
            change: self.change(own.iter().copied()),
        }
    }

    /// The change of each caller among `others`, with the largest gain first.
    fn other_rows(&self, subject: Sym, others: &[&DataPoint]) -> Vec<CallerChange> {
        let facts = self.sides.traffic.facts;
        let mut callers = Vec::new();
        let others_by_caller = others.chunk_by(|a, b| a.caller == b.caller);
        let mut changes: Map<Sym, Change> =
            others_by_caller.map(|points| (points[0].caller, self.change(points.iter().copied()))).collect();
        changes.retain(|_, change| change.before_calls + change.after_calls > 0);
        for (caller, _) in facts.ranked(changes.iter().map(|(caller, change)| (*caller, change.gain()))) {
            // The subject comes again if some of its calls were not selected.
            let is_rest = caller == subject;
            callers.push(CallerChange { caller: facts.show(caller), member: None, is_rest, change: changes[&caller] });
        }
        callers
    }

    /// The principal that made all the `own` calls, if the same caller has other principals among `others`.
    fn distinct_principal(&self, own: &[&DataPoint], others: &[&DataPoint]) -> Option<Sym> {
        let principal_of = |point: &DataPoint| self.sides.traffic.label_set(point)[Dim::Principal];
        let (caller, principal) = own.first().map(|point| (point.caller, principal_of(point)))?;
        let has_siblings = others.iter().any(|point| point.caller == caller && principal_of(point) != principal);
        let is_sole = own.iter().all(|point| principal_of(point) == principal);
        let is_known = principal != EMPTY;
        (is_known && is_sole && has_siblings).then_some(principal)
    }
}
