//! The part of a cause that is in one account, and its rates.

use std::collections::BTreeMap;

use crate::detect::Candidate;
use crate::detect::onset::dividing_rate;
use crate::model::{Correlation, Dim, HOUR, Kind, MINUTE, Set, Sym, Time, Window, ratio};
use crate::series::params::SHORTEST_SCALE;
use crate::series::{Baseline, Series, Span, overlap};
use crate::traffic::{DataPoint, Traffic};

/// The latest rate of an incident is taken over its last third, and over no more than a few hours.
const LATEST_PART: i64 = 3;
pub const LATEST_HOURS: i64 = 3 * HOUR;

pub struct AccountPart<'a> {
    pub traffic: &'a Traffic<'a>,
    /// The first one leads.
    pub culprits: Vec<&'a Candidate>,
    /// The data points that the culprits are blamed for.
    pub points: Vec<&'a DataPoint>,
    /// The same calls by any agent, so that a new release has the past of the version that it replaced.
    pub points_with_any_user_agent: Vec<&'a DataPoint>,
    /// The operations that its figures count, and everyone's attempts at them.
    pub operations: Vec<Sym>,
    pub total: Series,
    pub onset: Time,
    pub span: Span,
    /// The part of `span` that is in the window.
    pub in_window: Span,
}

/// The minute at which the calls rose or, for a silence, stopped. With no events, its first interval's start.
fn onset(traffic: &Traffic, candidate: &Candidate) -> Time {
    let first_interval = traffic.timeline.intervals[candidate.span().start];
    if let (Kind::Silence, Some(last_call)) = (candidate.kind, candidate.samples.last.times.last()) {
        return last_call.ceil(MINUTE);
    }
    let times = &candidate.samples.first.times;
    let Some(first_call) = times.first() else { return first_interval.start };
    // Calls have risen once they pass this rate, which lies between the usual one and the episode's.
    let rate = dividing_rate(&candidate.episode, first_interval);
    let minute = minute_of_rise(times, first_interval, rate).unwrap_or(first_call.floor(MINUTE));
    minute.max(first_interval.start)
}

/// The minute of `interval` at which the calls most likely rose above `per_hour`. Each minute is scored by how far the
/// calls from then to the interval's end exceed that rate. `None` if they never do. `times` must be in order.
fn minute_of_rise(times: &[Time], interval: Window, per_hour: f64) -> Option<Time> {
    if !per_hour.is_finite() {
        return None;
    }
    let excess_from = |start: Time| {
        let calls = times.len() - times.partition_point(|time| *time < start);
        calls as f64 - per_hour * Window::new(start, interval.end).hours()
    };
    let best = interval.steps(MINUTE).max_by(|a, b| excess_from(*a).total_cmp(&excess_from(*b)))?;
    (excess_from(best) > 0.0).then_some(best)
}

/// A culprit's calls of its counted operations, whatever their agent.
fn points_with_any_user_agent<'t>(traffic: &'t Traffic, culprit: &Candidate) -> Vec<&'t DataPoint> {
    let mut points = culprit.slice.without(&[Dim::ShortAgent]).points(traffic);
    points.retain(|point| culprit.counted_operations().contains(&point.operation));
    points
}

/// The points of all `culprits`, each once. Two culprits can be one caller, as when two rules found its calls.
fn union_of<'t>(culprits: &[&Candidate], points_of: impl Fn(&Candidate) -> Vec<&'t DataPoint>) -> Vec<&'t DataPoint> {
    if let [only] = culprits {
        return points_of(only);
    }
    let mut seen = Set::default();
    let points = culprits.iter().flat_map(|culprit| points_of(culprit));
    points.filter(|point| seen.insert(std::ptr::from_ref(*point))).collect()
}

impl<'a> AccountPart<'a> {
    /// Splits a cause by account, with the lead's account first. The culprits are the candidates that call the lead's
    /// main operation at the same time as it, or that fight with it.
    pub fn all_of(accounts: &'a [Traffic<'a>], cause: &'a [Candidate]) -> Vec<AccountPart<'a>> {
        let lead = &cause[0];
        let mut by_account: BTreeMap<usize, Vec<&Candidate>> = BTreeMap::new();
        for candidate in cause.iter().filter(|candidate| candidate.is_culprit()) {
            // Rates of different times must not be added up.
            if !candidate.time.overlaps(lead.time) {
                continue;
            }
            let has_main_operation = candidate.slice.operation() == lead.slice.operation();
            if has_main_operation || candidate.correlation == Some(Correlation::Fight) {
                by_account.entry(candidate.account).or_default().push(candidate);
            }
        }
        let leads_account = by_account.remove_entry(&lead.account);
        let in_order = leads_account.into_iter().chain(by_account);
        in_order.map(|(account, culprits)| AccountPart::new(&accounts[account], culprits)).collect()
    }

    fn new(traffic: &'a Traffic<'a>, culprits: Vec<&'a Candidate>) -> AccountPart<'a> {
        let mut span = culprits[0].span().clone();
        for culprit in &culprits {
            span.start = span.start.min(culprit.span().start);
            span.end = span.end.max(culprit.span().end);
        }
        let mut operations: Vec<_> = culprits.iter().flat_map(|it| it.counted_operations()).copied().collect();
        operations.sort_unstable();
        operations.dedup();
        let total = traffic.totals(&operations).attempts;
        AccountPart {
            points: union_of(&culprits, |culprit| culprit.counted_points(traffic)),
            points_with_any_user_agent: union_of(&culprits, |culprit| points_with_any_user_agent(traffic, culprit)),
            total,
            operations,
            onset: culprits.iter().map(|it| onset(traffic, it)).min().unwrap_or_default(),
            in_window: overlap(&span, &traffic.window),
            traffic,
            culprits,
            span,
        }
    }

    /// The first culprit. In the cause's first account, this is the candidate that leads the cause.
    pub fn lead_culprit(&self) -> &'a Candidate {
        self.culprits[0]
    }

    /// False if the incident ends in an export that has no times inside it.
    pub fn is_timed(&self) -> bool {
        self.traffic.is_timed(self.span.end - 1)
    }

    /// The span that rates are taken over: the whole incident. If it is in exports with no times, which are separate
    /// nights, only those in the window count.
    pub fn measured(&self) -> &Span {
        if self.is_timed() || self.in_window.is_empty() { &self.span } else { &self.in_window }
    }

    pub fn calls_in_window(&self, points: &[&DataPoint]) -> f64 {
        Traffic::calls(points.iter().copied(), &self.in_window)
    }

    /// Every caller's data points of these operations, in a slice for each caller and operation.
    pub fn all_streams(&self) -> impl Iterator<Item = &'a [DataPoint]> {
        self.operations.iter().flat_map(|operation| self.traffic.of_operation(*operation))
    }

    /// The leading culprit's caller's data points of these operations. Everyone's, if there is no single caller.
    pub fn caller_points(&self) -> Vec<&'a DataPoint> {
        let Some(caller) = self.lead_culprit().slice.caller() else {
            return self.all_streams().flatten().collect();
        };
        self.traffic.of_caller(caller).iter().filter(|point| self.operations.contains(&point.operation)).collect()
    }

    /// The logged time from the onset on.
    pub fn hours(&self) -> f64 {
        let timeline = &self.traffic.timeline;
        let span = self.measured();
        // The onset may be some way into the span's first interval, or before the span.
        let hours_before_onset = Window::new(timeline.intervals[span.start].start, self.onset).hours().max(0.0);
        timeline.hours(span) - hours_before_onset
    }

    pub fn per_hour(&self) -> f64 {
        ratio(Traffic::calls(self.points.iter().copied(), self.measured()), self.hours())
    }

    /// The last part of the incident.
    pub fn latest(&self) -> Span {
        let timeline = &self.traffic.timeline;
        let length = (timeline.length(&self.span) / LATEST_PART).clamp(SHORTEST_SCALE, LATEST_HOURS);
        overlap(&timeline.before(self.span.end, length), &self.span)
    }

    pub fn latest_per_hour(&self) -> f64 {
        self.traffic.series(self.points.iter().copied()).rate(&self.latest())
    }

    /// The baseline of `series` before the onset. `None` if no onset was seen, or too little came before it.
    pub fn baseline(&self, series: &Series) -> Option<Baseline> {
        let lead = self.lead_culprit();
        if !lead.has_onset {
            return None;
        }
        // Keep within the past that the rule used, which is not the usual one for a leak or a step within an episode.
        let rules_past = &lead.episode.baseline.past;
        let end = if rules_past.is_empty() { self.span.start } else { rules_past.end.min(self.span.start) };
        let whole_past = rules_past.start..end;
        // The time before the series' first call is left out, unless that leaves too little.
        let since_first_call = series.first_active().max(whole_past.start)..end;
        Baseline::fit(series, since_first_call).or_else(|| Baseline::fit(series, whole_past))
    }
}

pub fn sum(account_parts: &[AccountPart], figure: impl Fn(&AccountPart) -> f64) -> f64 {
    account_parts.iter().fold(0.0, |sum, account_part| sum + figure(account_part))
}

/// The value of `dim` that nearly all the culprits' calls have, if it is the same in every account.
pub fn shared(account_parts: &[AccountPart], dim: Dim) -> Option<Sym> {
    let shared_in =
        |part: &AccountPart| part.traffic.shared_value(&part.points, &part.lead_culprit().active_span(), dim);
    let (first, others) = account_parts.split_first()?;
    let value = shared_in(first)?;
    others.iter().all(|part| shared_in(part) == Some(value)).then_some(value)
}
