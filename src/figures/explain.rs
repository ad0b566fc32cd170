//! What sets some traffic apart from its peers and from its own past.

use anyhow::{Result, bail};

use super::cadence::cadence;
use crate::detect::Thresholds;
use crate::model::explain::{Contrast, Explanation, Growth, InputFields, Margin};
use crate::model::{Dim, EMPTY, Facts, HOUR, Outcome, Provider, Sym, ratio};
use crate::series::params::{LEAST_BASELINE_INTERVALS, PLATEAU_SCALES};
use crate::series::{Baseline, Span, overlap};
use crate::traffic::{CallLookup, CallQuery, DataPoint, MEMBER, Samples, Slice, Traffic, ranked};

#[rustfmt::skip]
const DIMENSIONS: [Dim; 11] = [
    Dim::Operation, Dim::Error, Dim::Outcome, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::ShortAgent, Dim::Via,
    Dim::Region, Dim::Namespace, Dim::Service,
];
const VALUES_SHOWN: usize = 3;
/// A value stands out when its share is this much above that among the peers or in the past.
const STANDS_OUT: f64 = 0.25;
/// The number of members, or each member's rate, has grown if it is this many times what it was.
const GROWTH_FACTOR: f64 = 1.5;

/// Explains all the calls of `slice`'s culprit during `span`. The fields about findings are left empty.
pub fn explain(
    traffic: &Traffic,
    slice: &Slice,
    span: &Span,
    thresholds: &Thresholds,
    lookup: &dyn CallLookup,
) -> Result<Explanation> {
    let facts = traffic.facts;
    let subject = Subject::new(traffic, slice, span);
    let Subject { own_points, shown_span, active_span, .. } = &subject;
    let operation = subject.main_operation();
    let of_operation: Vec<&DataPoint> =
        own_points.iter().copied().filter(|point| point.operation == operation).collect();
    // Several members together would blur the rhythm.
    let of_one_member = subject.busiest_member(&of_operation);
    let samples = lookup.samples(&[
        CallQuery::busiest_hour(traffic, &of_operation, active_span),
        CallQuery::busiest_hour(traffic, &subject.history_points, &subject.past_span),
        CallQuery::busiest_hour(traffic, &of_one_member, active_span),
    ])?;
    let [present_sample, past_sample, member_sample] = &samples[..] else { bail!("a sample of calls is missing") };
    let member_cadence = cadence(&member_sample.times, subject.mostly_fails(&of_one_member));
    let has_events = !present_sample.times.is_empty();
    // Where only counts are stored, the user is offered a query that asks Athena for the detail.
    let drill_down_name = if has_events { None } else { name_in_athena(traffic, slice) };

    let mut dimensions = subject.contrasts();
    dimensions.extend(sampled_contrasts(facts, present_sample, past_sample));
    let calls = Traffic::calls(own_points.iter().copied(), shown_span);
    Ok(Explanation {
        subject: String::new(),
        account: facts.show(traffic.account),
        account_name: facts.directory.name(facts.shown(traffic.account)),
        team: facts.show_if_known(traffic.top_value(own_points.iter().copied(), active_span, Dim::Team)),
        window: traffic.timeline.time_of(shown_span),
        calls: calls as u64,
        per_hour: ratio(calls, traffic.timeline.hours(shown_span)),
        past_per_hour: subject.past_per_hour(),
        dimensions,
        drill_down: None,
        history: Vec::new(),
        notes: Vec::new(),
        finding: None,
        part_of: Vec::new(),
        victim_of: Vec::new(),
        margin: margin_to_runaway(traffic, &of_operation, shown_span, thresholds),
        fleet: fleet_of_member(slice).map(|caller| facts.show(caller)),
        growth: subject.growth(),
        cadence: member_cadence.map(|cadence| (cadence, facts.show(operation))),
        has: InputFields {
            events: has_events,
            errors: traffic.coverage.logs_outcomes,
            addresses: own_points.iter().any(|point| traffic.label_set(point)[Dim::SourceIp] != EMPTY),
        },
        drill_down_name,
    })
}

/// The calls to explain, and those that they are compared with.
struct Subject<'a> {
    traffic: &'a Traffic<'a>,
    slice: &'a Slice,
    /// The subject's calls, over all time.
    own_points: Vec<&'a DataPoint>,
    peer_points: Vec<&'a DataPoint>,
    /// The calls that show the subject's past: `own_points` or, for a new member or release, its whole caller's.
    history_points: Vec<&'a DataPoint>,
    /// Most calls first.
    operations: Vec<Sym>,
    /// The part of the span asked for that is in the window, or all of it if none is.
    shown_span: Span,
    /// The week before.
    past_span: Span,
    /// `shown_span`, unless it is silent then: a silent caller is known by what it did before.
    active_span: Span,
}

impl<'a> Subject<'a> {
    /// Sorts the account's calls into the subject's own, its peers' and its past.
    fn new(traffic: &'a Traffic, slice: &'a Slice, span: &Span) -> Self {
        let caller = slice.caller();
        // All of a caller's operations are explained. With no caller, only the slice's own calls are.
        let is_own = |point: &DataPoint| match caller {
            Some(_) => slice.is_culprit(traffic.label_set(point)),
            None => slice.holds(traffic, point),
        };
        let own_points: Vec<&DataPoint> = traffic.points.iter().filter(|point| is_own(point)).collect();

        let in_window = overlap(span, &traffic.window);
        let shown_span = if in_window.is_empty() { span.clone() } else { in_window };
        let past_span = traffic.week_before(span);
        // A subject that is silent now is described by what it did in the week before.
        let is_active_now = has_calls(&own_points, &shown_span);
        let active_span = if is_active_now || past_span.is_empty() { shown_span.clone() } else { past_span.clone() };

        let history_points = past_points(traffic, slice, &own_points, &past_span);
        let by_operation = traffic.split(own_points.iter().copied(), &active_span, Dim::Operation);
        let operations: Vec<Sym> = by_operation.into_iter().map(|(operation, _)| operation).collect();
        let mut peer_points = points_of_peer_group(traffic, slice, &operations);
        peer_points.retain(|point| !is_own(point));
        Subject {
            traffic,
            slice,
            own_points,
            peer_points,
            history_points,
            operations,
            shown_span,
            past_span,
            active_span,
        }
    }

    /// The slice's first operation or, if it names none, the subject's busiest. With no calls either, `EMPTY`.
    fn main_operation(&self) -> Sym {
        self.slice.operations.first().or(self.operations.first()).copied().unwrap_or(EMPTY)
    }

    /// Narrows `points` to one member: the busiest principal, its busiest session, and that one's busiest address.
    fn busiest_member(&self, points: &[&'a DataPoint]) -> Vec<&'a DataPoint> {
        let mut narrowed = points.to_vec();
        for dim in MEMBER {
            let busiest = self.traffic.top_value(narrowed.iter().copied(), &self.active_span, dim);
            narrowed.retain(|point| self.traffic.label_set(point)[dim] == busiest);
        }
        narrowed
    }

    /// Whether over half of the calls in `points` failed or were throttled while the subject was active.
    fn mostly_fails(&self, points: &[&'a DataPoint]) -> bool {
        let failing_share =
            self.traffic.share(points, &self.active_span, |label_set| label_set.outcome() != Outcome::Ok);
        failing_share.is_some_and(|share| share > 0.5)
    }

    /// The subject's commonest values of each dimension, with their shares of its own, its peers' and its past calls.
    fn contrasts(&self) -> Vec<Contrast> {
        let mut contrasts = Vec::new();
        for dim in DIMENSIONS {
            if matches!(dim, Dim::Error | Dim::Outcome) && !self.traffic.coverage.logs_outcomes {
                continue;
            }
            let own = self.shares(&self.own_points, &self.active_span, dim);
            let peers = self.shares(&self.peer_points, &self.active_span, dim);
            let past = self.shares(&self.history_points, &self.past_span, dim);
            let known_values = own.iter().filter(|(value, _)| *value != EMPTY);
            for &(value, share) in known_values.take(VALUES_SHOWN) {
                let name = self.traffic.facts.show(value);
                contrasts.push(contrast(dim, name, share, share_of(value, &peers), share_of(value, &past)));
            }
        }
        contrasts
    }

    /// Each value of `dim` with its share of the calls, largest first.
    fn shares(&self, points: &[&DataPoint], span: &Span, dim: Dim) -> Vec<(Sym, f64)> {
        let all = Traffic::calls(points.iter().copied(), span);
        let by_value = self.traffic.split(points.iter().copied(), span, dim);
        by_value.into_iter().map(|(value, calls)| (value, calls / all)).collect()
    }

    /// The subject's calls an hour in the week before. `None` if there is no data for that week.
    fn past_per_hour(&self) -> Option<f64> {
        if self.past_span.is_empty() {
            return None;
        }
        // For a new member, `history_points` has the calls of all its caller's members, which would overstate its rate.
        let points = if self.slice.is_one_member() { &self.own_points } else { &self.history_points };
        Some(self.traffic.series(points.iter().copied()).rate(&self.past_span))
    }

    /// Whether the subject has more or busier members than before. A member with no past is set against its peers.
    fn growth(&self) -> Growth {
        let is_member = self.slice.is_one_member();
        let against_peers = is_member && self.past_span.is_empty();
        let now = self.traffic.member_load(&self.own_points, &self.shown_span);
        let then = if against_peers {
            self.traffic.member_load(&self.peer_points, &self.shown_span)
        } else {
            self.traffic.member_load(&self.history_points, &self.past_span)
        };
        let more_members = !is_member && now.members >= GROWTH_FACTOR * then.members;
        let busier_members = now.per_hour_each >= GROWTH_FACTOR * then.per_hour_each;
        Growth { now, then, against_peers, more_members, busier_members }
    }
}

fn has_calls(points: &[&DataPoint], span: &Span) -> bool {
    Traffic::calls(points.iter().copied(), span) > 0.0
}

/// The points that show the subject's past. A new member or a release has no past of its `own`, so its whole caller's
/// points stand in.
fn past_points<'a>(traffic: &'a Traffic, slice: &Slice, own: &[&'a DataPoint], past_span: &Span) -> Vec<&'a DataPoint> {
    // An agent is a program at one version.
    let is_one_release = slice.value_of(Dim::ShortAgent).is_some();
    let is_new = !has_calls(own, past_span) || is_one_release;
    match slice.caller() {
        Some(caller) if is_new => traffic.of_caller(caller).iter().collect(),
        _ => own.to_vec(),
    }
}

/// The points of the subject and its peers. For one member, the group is its caller. Otherwise it is every caller of
/// the subject's `operations`.
fn points_of_peer_group<'a>(traffic: &'a Traffic, slice: &Slice, operations: &[Sym]) -> Vec<&'a DataPoint> {
    match fleet_of_member(slice) {
        Some(fleet) => traffic.of_caller(fleet).iter().collect(),
        None => operations.iter().flat_map(|operation| traffic.of_operation(*operation)).flatten().collect(),
    }
}

/// The caller, if the slice is only one member of it.
fn fleet_of_member(slice: &Slice) -> Option<Sym> {
    if slice.is_one_member() { slice.caller() } else { None }
}

/// The share of `wanted`, which is zero if it is not listed. `None` if there were no calls at all.
fn share_of(wanted: Sym, shares: &[(Sym, f64)]) -> Option<f64> {
    let share = shares.iter().find(|(value, _)| *value == wanted).map_or(0.0, |(_, share)| *share);
    (!shares.is_empty()).then_some(share)
}

fn contrast(dimension: Dim, value: String, share: f64, peers_share: Option<f64>, past_share: Option<f64>) -> Contrast {
    let stands_out = [peers_share, past_share].into_iter().flatten().any(|other| share - other >= STANDS_OUT);
    Contrast { dimension, value: Some(value), share, peers_share, past_share, stands_out }
}

/// The commonest resources and requests, with their shares now and in the past. They are too many to be counted, so
/// these come from samples of the calls.
fn sampled_contrasts(facts: &Facts, now: &Samples, past: &Samples) -> Vec<Contrast> {
    let mut contrasts = Vec::new();
    let resources = (Dim::Resource, &now.resources, &past.resources);
    let requests = (Dim::Request, &now.outlines, &past.outlines);
    for (dim, values, past_values) in [resources, requests] {
        for (value, calls) in ranked(values).into_iter().take(VALUES_SHOWN) {
            let share = calls / now.times.len() as f64;
            let past_calls = past_values.get(value).copied().unwrap_or(0) as f64;
            let past_share = (!past.times.is_empty()).then(|| past_calls / past.times.len() as f64);
            contrasts.push(contrast(dim, facts.show_value(value), share, None, past_share));
        }
    }
    contrasts
}

/// The name for `athena --drill-down` to search for, on AWS only. It matches ARNs and user agents, so a principal or
/// session is preferred to the caller, whose name may come from a rule.
fn name_in_athena(traffic: &Traffic, slice: &Slice) -> Option<String> {
    let name = [Dim::Principal, Dim::Session, Dim::Caller].into_iter().find_map(|dim| slice.value_of(dim))?;
    let is_on_aws = traffic.facts.name(traffic.provider) == Provider::Aws.name();
    is_on_aws.then(|| traffic.facts.show(name))
}

/// The highest rate of unthrottled calls that was kept up during `span`, against the threshold for a runaway.
fn margin_to_runaway(traffic: &Traffic, points: &[&DataPoint], span: &Span, thresholds: &Thresholds) -> Option<Margin> {
    let series = traffic.series(traffic.unthrottled(points.iter().copied()));
    // With too few intervals before the span, its first half stands in for the history.
    let intervals_before = span.start;
    let has_history = intervals_before >= LEAST_BASELINE_INTERVALS;
    let judged = if has_history { span.clone() } else { span.start + span.len() / 2..span.end };
    let baseline = Baseline::fit(&series, 0..judged.start)?;
    Some(Margin {
        operation: traffic.facts.show(points.first()?.operation),
        highest: highest_sustained(&series.rates_by(HOUR, &judged)),
        threshold: thresholds.sensitivity().threshold(baseline.p95),
        has_history,
    })
}

/// The highest rate that held for as many hours running as make a plateau, or for all of them if there are fewer.
fn highest_sustained(hourly_rates: &[f64]) -> f64 {
    let hours = hourly_rates.len().clamp(1, PLATEAU_SCALES as usize);
    let lowest = |rates: &[f64]| rates.iter().copied().fold(f64::MAX, f64::min);
    hourly_rates.windows(hours).map(lowest).fold(0.0, f64::max)
}
