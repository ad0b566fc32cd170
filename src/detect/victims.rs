//! The likely victims of a runaway: throttled callers whose unthrottled calls did not grow.

use super::candidate::Candidate;
use super::params;
use crate::model::{Dim, Kind, Set, Sym, Victim, ratio};
use crate::series::{Baseline, Span, overlap};
use crate::traffic::{DataPoint, ServiceRegion, Traffic, of_caller};

pub fn is_newly_throttled(share: f64, usual: Option<f64>) -> bool {
    share >= params::LEAST_THROTTLED_SHARE.max(params::THROTTLING_FACTOR * usual.unwrap_or(0.0))
}

/// The throttled share during `span` of the worst-hit caller that is throttled far more than `before`. If no caller
/// qualifies alone, all are tried together. `points` are grouped by caller.
pub fn share_newly_throttled(traffic: &Traffic, points: &[&DataPoint], span: &Span, before: &Span) -> Option<f64> {
    let share_if_new = |points: &[&DataPoint]| {
        let share = traffic.throttled_share(points, span)?;
        let throttled_calls = share * Traffic::calls(points.iter().copied(), span);
        let is_enough = throttled_calls >= params::LEAST_THROTTLED_CALLS;
        (is_enough && is_newly_throttled(share, traffic.throttled_share(points, before))).then_some(share)
    };
    let worst = points.chunk_by(|a, b| a.caller == b.caller).filter_map(share_if_new).reduce(f64::max);
    worst.or_else(|| share_if_new(points))
}

fn main_service_region(traffic: &Traffic, culprit: &Candidate) -> ServiceRegion {
    let own = culprit.counted_points(traffic);
    let main = |dim: Dim| traffic.top_value(own.iter().copied(), culprit.span(), dim);
    ServiceRegion { service: main(Dim::Service), region: main(Dim::Region) }
}

/// Everyone's calls to the culprit's main service and region. Empty if no call there was ever throttled.
pub fn bucket_of<'t>(traffic: &'t Traffic, culprit: &Candidate) -> &'t [DataPoint] {
    traffic.throttled_buckets.get(&main_service_region(traffic, culprit)).map_or(&[], |bucket| &bucket.points)
}

/// Whether the culprits make enough of a throttled bucket's calls to be the reason for its throttling.
pub(super) fn contributes_to_throttling(
    traffic: &Traffic,
    service_region: ServiceRegion,
    culprits: &[&Candidate],
    span: &Span,
) -> bool {
    let Some(bucket) = traffic.throttled_buckets.get(&service_region) else { return false };
    let callers: Option<Set<Sym>> = culprits.iter().map(|culprit| culprit.slice.caller()).collect();
    // A shortcut: if every culprit names a caller, only those callers' points need be searched.
    let to_search: Vec<&[DataPoint]> = match callers {
        Some(callers) => callers.into_iter().map(|caller| of_caller(&bucket.points, caller)).collect(),
        None => vec![&bucket.points],
    };
    let culprits_points = to_search.into_iter().flatten().filter(|point| is_by(culprits, traffic, point));
    ratio(Traffic::calls(culprits_points, span), bucket.attempts.calls(span)) >= params::LEAST_SHARE_OF_BUCKET
}

fn is_by(culprits: &[&Candidate], traffic: &Traffic, point: &DataPoint) -> bool {
    culprits.iter().any(|culprit| culprit.slice.is_culprit(traffic.label_set(point)))
}

/// The victims of `culprits` during `span`, most throttled first, each with its caller's symbol. The culprits are all
/// in this account, and the first leads.
pub fn of(traffic: &Traffic, culprits: &[&Candidate], span: &Span) -> Vec<(Sym, Victim)> {
    let lead = culprits[0];
    let bucket = bucket_of(traffic, lead);
    let before = past_to_compare(traffic, lead, span);
    if !lead.names_caller() {
        return with_no_culprit(traffic, bucket, span, &before);
    }
    if !contributes_to_throttling(traffic, main_service_region(traffic, lead), culprits, span) {
        return Vec::new();
    }
    let others: Vec<&DataPoint> = bucket.iter().filter(|point| !is_by(culprits, traffic, point)).collect();
    if was_throttled_already(traffic, &others, span, &before) {
        return Vec::new();
    }
    victims_among(traffic, &others, span, &before)
}

/// The part of the week before `span` in which errors are logged. Empty if no onset was seen, as the incident may have
/// been going on then too.
fn past_to_compare(traffic: &Traffic, lead: &Candidate, span: &Span) -> Span {
    let week = if lead.has_onset { traffic.week_before(span) } else { 0..0 };
    overlap(&week, &(traffic.first_interval_with_outcomes..span.start))
}

/// The victims of throttling that is blamed on nobody. A lone throttled caller that makes most of the calls is not one.
fn with_no_culprit(traffic: &Traffic, bucket: &[DataPoint], span: &Span, before: &Span) -> Vec<(Sym, Victim)> {
    let everyone: Vec<&DataPoint> = bucket.iter().collect();
    let victims = victims_among(traffic, &everyone, span, before);
    if let [(sole, _)] = victims[..]
        && is_main_user(sole, &everyone, span)
    {
        return Vec::new();
    }
    victims
}

/// The callers that are victims, most throttled first. `points` are grouped by caller.
fn victims_among(traffic: &Traffic, points: &[&DataPoint], span: &Span, before: &Span) -> Vec<(Sym, Victim)> {
    let mut victims: Vec<(Sym, Victim)> = Vec::new();
    for own in points.chunk_by(|a, b| a.caller == b.caller) {
        if let Some(victim) = as_victim(traffic, own, span, before) {
            victims.push((own[0].caller, victim));
        }
    }
    victims.sort_by(|(_, a), (_, b)| b.calls.cmp(&a.calls).then_with(|| a.caller.cmp(&b.caller)));
    victims
}

fn is_main_user(caller: Sym, bucket: &[&DataPoint], span: &Span) -> bool {
    let own = bucket.iter().copied().filter(|point| point.caller == caller);
    Traffic::calls(own, span) * 2.0 > Traffic::calls(bucket.iter().copied(), span)
}

/// Whether the finding of a cause with this `lead` can name victims.
pub fn can_have(lead: &Candidate) -> bool {
    lead.is_alerting() && lead.kind != Kind::Silence && !lead.kind.is_budget_or_limit()
}

/// Whether `others` were throttled over half as much just before `span` as during it, so that the culprit is not the
/// cause. The interval next to the onset is skipped, since it may hold the culprit's first calls.
fn was_throttled_already(traffic: &Traffic, others: &[&DataPoint], span: &Span, before: &Span) -> bool {
    let end = span.start.saturating_sub(1);
    let just_before = overlap(before, &(end.saturating_sub(params::INTERVALS_BEFORE_CULPRIT)..end));
    let share = |span: &Span| traffic.throttled_share(others, span).unwrap_or(0.0);
    share(&just_before) * 2.0 > share(span)
}

/// One caller's `points` as a victim, if it is newly throttled and its unthrottled calls did not grow much.
fn as_victim(traffic: &Traffic, points: &[&DataPoint], span: &Span, before: &Span) -> Option<Victim> {
    let share = share_newly_throttled(traffic, points, span, before)?;
    let unthrottled = traffic.series(traffic.unthrottled(points.iter().copied()));
    let usual_p95 = Baseline::fit(&unthrottled, before.clone()).map_or(0.0, |baseline| baseline.p95);
    let has_usual_level = usual_p95 > 0.0;
    if has_usual_level && unthrottled.rate(span) > params::MOST_VICTIM_GROWTH * usual_p95 {
        return None;
    }
    let throttled = points.iter().copied().filter(|point| traffic.is_throttled(point));
    Some(Victim {
        caller: traffic.facts.show(points[0].caller),
        account: traffic.facts.show(traffic.account),
        calls: Traffic::calls(throttled, &overlap(span, &traffic.window)) as u64,
        throttled_share: share,
        usual_throttled_share: traffic.throttled_share(points, before),
    })
}
