//! Limits that the user sets: calls in any hour, or calls for each call of another operation.

use anyhow::Result;
use serde::Deserialize;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::model::evidence::{BudgetUse, DetectionRule, SuppressionReason};
use crate::model::{Dim, Filter, HOUR, Kind, Severity, Time};
use crate::series::{Episode, Series, Span};
use crate::traffic::{CallLookup, CallQuery, DataPoint, Slice, Traffic};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    #[serde(rename = "where", default)]
    pub filter: Filter,
    /// Calls in any sixty minutes, or with `per`, calls for each call of that operation.
    pub max: f64,
    pub per: Option<String>,
    #[serde(default = "warning")]
    pub severity: Severity,
}

fn warning() -> Severity {
    Severity::Warning
}

/// The most of these times, which are in order, that fit in an hour.
fn most_in_an_hour(times: &[Time]) -> usize {
    let in_hour_from = |first: usize| times[first..].partition_point(|time| *time - times[first] < HOUR);
    (0..times.len()).map(in_hour_from).max().unwrap_or(0)
}

/// What one account has used of a budget.
struct AccountUsage<'a> {
    context: &'a RuleContext<'a>,
    points: Vec<&'a DataPoint>,
    /// In the unit of [`Budget::max`].
    used: f64,
    /// Sixty minutes can straddle intervals, and only events tell how many they hold.
    queries: Vec<CallQuery>,
}

impl<'a> AccountUsage<'a> {
    /// The calls of `points` for each call of `operation`, over the whole window.
    fn per_call_of(operation: &str, context: &'a RuleContext<'a>, points: Vec<&'a DataPoint>) -> Self {
        let traffic = context.traffic;
        let is_of_operation = |point: &&DataPoint| traffic.facts.name(point.operation).eq_ignore_ascii_case(operation);
        let budgeted_calls = traffic.series(points.iter().copied()).calls(&traffic.window);
        let operation_calls = Traffic::calls(traffic.points.iter().filter(is_of_operation), &traffic.window);
        AccountUsage { context, points, used: budgeted_calls / operation_calls, queries: Vec::new() }
    }

    /// The most calls of `points` in an hour that starts where an interval does. A busier sixty minutes may start
    /// within an interval, so the usage also has queries for the exact times of the calls.
    fn per_hour(max_per_hour: f64, context: &'a RuleContext<'a>, points: Vec<&'a DataPoint>) -> Self {
        let traffic = context.traffic;
        let series = traffic.series(points.iter().copied());
        let used = traffic.window.clone().map(|at| calls_in_hour_from(&series, at)).fold(0.0, f64::max);
        // Any sixty minutes lie within two neighbouring hours. A pair of hours needs no query if even its total is
        // within the budget, or is no more than `used`.
        let periods = two_hour_periods(traffic);
        let could_hold_more = periods.iter().filter(|period| series.calls(period) > max_per_hour.max(used));
        let queries = could_hold_more.map(|period| CallQuery::new(traffic.timeline.time_of(period), &points)).collect();
        AccountUsage { context, points, used, queries }
    }
}

impl Budget {
    /// A candidate for each account that is over this budget.
    pub(in crate::detect) fn judge(&self, contexts: &[RuleContext]) -> Result<Vec<Candidate>> {
        let Some(first) = contexts.first() else { return Ok(Vec::new()) };
        let selected = self.filter.select(first.traffic.facts);
        let mut usages: Vec<AccountUsage> = contexts.iter().map(|context| self.usage(context, &selected)).collect();
        count_exactly(&mut usages, first.lookup)?;
        usages.retain(|usage| !usage.points.is_empty() && usage.used > self.max);
        Ok(usages.iter().map(|usage| self.candidate(usage)).collect())
    }

    /// How much of the budget an account has used, as far as its counts for each interval show. `selected` says, for
    /// each label set, whether the budget covers it.
    fn usage<'a>(&self, context: &'a RuleContext<'a>, selected: &[bool]) -> AccountUsage<'a> {
        let traffic = context.traffic;
        let is_budgeted = |point: &&DataPoint| selected[point.label_set as usize] && traffic.window.contains(&point.at);
        let points: Vec<&DataPoint> = traffic.points.iter().filter(is_budgeted).collect();
        match &self.per {
            Some(operation) => AccountUsage::per_call_of(operation, context, points),
            None => AccountUsage::per_hour(self.max, context, points),
        }
    }

    fn candidate(&self, AccountUsage { context, points, used, .. }: &AccountUsage) -> Candidate {
        let traffic = context.traffic;
        let span = context.traffic.window.clone();
        let caller = traffic.shared_value(points, &span, Dim::Caller);
        let slice = Slice {
            matchers: Vec::from_iter(caller.map(|caller| (Dim::Caller, caller))),
            label_sets: Some(points.iter().map(|point| point.label_set).collect()),
            ..Slice::of_caller(traffic, points, &span)
        };
        let episode =
            Episode { calls: Traffic::calls(points.iter().copied(), &span), span, ongoing: true, ..Episode::default() };
        let mut candidate = context.candidate(Kind::Budget, DetectionRule::Budget, slice, &episode);
        candidate.severity = self.severity;
        candidate.has_onset = false;
        // The use is infinite if the `per` operation had no calls to divide by.
        candidate.suppression = used.is_infinite().then_some(SuppressionReason::Unjudged);
        candidate.figures.budget =
            Some(BudgetUse { name: self.name.clone(), max: self.max, per: self.per.clone(), used: *used });
        candidate
    }
}

/// Raises each usage to the busiest sixty minutes that its queries find. All accounts' events are looked up at once.
fn count_exactly(usages: &mut [AccountUsage], lookup: &dyn CallLookup) -> Result<()> {
    let queries: Vec<CallQuery> = usages.iter().flat_map(|usage| usage.queries.iter().cloned()).collect();
    let mut answers = lookup.samples(&queries)?.into_iter();
    for usage in usages {
        for samples in answers.by_ref().take(usage.queries.len()) {
            usage.used = usage.used.max(most_in_an_hour(&samples.times) as f64);
        }
    }
    Ok(())
}

/// Each hour of the window, joined with the next if there is one. Any sixty minutes lie within one of these.
fn two_hour_periods(traffic: &Traffic) -> Vec<Span> {
    let hours = traffic.timeline.pieces(&traffic.window, HOUR);
    let mut periods = Vec::new();
    for (at, hour) in hours.iter().enumerate() {
        let next = hours.get(at + 1).unwrap_or(hour);
        periods.push(hour.start..next.end);
    }
    periods
}

/// The calls of the whole intervals that fit in an hour, or the rate of an interval that is longer.
fn calls_in_hour_from(series: &Series, at: usize) -> f64 {
    let intervals = &series.timeline.intervals[at..];
    match intervals.partition_point(|interval| interval.end <= intervals[0].start + HOUR) {
        0 => series.rate_at(at),
        fitting => series.calls(&(at..at + fitting)),
    }
}
