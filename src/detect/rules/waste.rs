//! Avoidable calls that matter. Most are only listed, since an alert costs someone's time.
//!
//! A bucket is what a rate limit applies to: one operation, or several that share a limit, in one region.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::capacity::Limits;
use crate::detect::candidate::{Candidate, Cause};
use crate::detect::context::RuleContext;
use crate::detect::params;
use crate::detect::recovery::is_waste_gone;
use crate::model::evidence::DetectionRule;
use crate::model::waste::WasteImpact;
use crate::model::{Correlation, Dim, EMPTY, Kind, LabelSet, Map, Severity, Sym, Tenant, ratio, to_seconds};
use crate::series::{Episode, Span};
use crate::traffic::{Slice, Traffic};
use crate::waste::WasteGroup;

/// The causes for callers whose waste matters, given the `groups` of each account's last day. A caller that one of
/// `existing` already blames has its waste noted there instead. Throttling that the waste explains is removed from
/// `existing`.
pub fn causes(
    contexts: &[RuleContext],
    groups: &[WasteGroup],
    limits: &Limits,
    existing: &mut Vec<Cause>,
) -> Vec<Cause> {
    let mut by_account: Map<Tenant, BTreeMap<Sym, Vec<&WasteGroup>>> = Map::default();
    for group in groups.iter().filter(|group| !group.key.is_suspected) {
        by_account.entry(group.key.tenant).or_default().entry(group.key.caller).or_default().push(group);
    }
    let mut found = Vec::new();
    for context in contexts {
        let Some(by_caller) = by_account.get(&context.traffic.tenant()) else { continue };
        let day = LastDay::new(context, limits);
        found.extend(by_caller.values().filter_map(|groups| day.candidate(groups)));
    }
    found.retain(|wasteful| {
        let was_noted = note_on_existing(wasteful, existing);
        !was_noted
    });
    let is_explained = |other: &Candidate| found.iter().any(|wasteful| explains_throttling(wasteful, other));
    existing.retain(|cause| !cause.iter().all(is_explained));
    join_alike(contexts, found)
}

/// Whether `other` is throttling of the operation that `wasteful` wastes, and the avoidable calls are most of the load.
fn explains_throttling(wasteful: &Candidate, other: &Candidate) -> bool {
    other.kind == Kind::Throttling
        && other.account == wasteful.account
        && matches!(wasteful.waste_impact, Some(WasteImpact::Throttling { share, .. }) if share > 0.5)
        && other.slice.operation() == wasteful.slice.operation()
}

/// Notes the waste's impact on each warning that already blames its caller, and returns whether any was noted.
fn note_on_existing(wasteful: &Candidate, existing: &mut [Cause]) -> bool {
    let is_warning = |cause: &[Candidate]| {
        let lead = &cause[0];
        lead.is_alerting() && lead.severity > Severity::Info
    };
    let blames_caller = |part: &Candidate| {
        part.account == wasteful.account && part.slice.caller() == wasteful.slice.caller() && part.is_culprit()
    };
    let mut was_noted = false;
    for part in existing.iter_mut().filter(|cause| is_warning(cause.as_slice())).flatten() {
        // Throttling that the waste explains gets no note, because the waste is reported in its place.
        if blames_caller(part) && !explains_throttling(wasteful, part) {
            part.waste_impact = wasteful.waste_impact;
            was_noted = true;
        }
    }
    was_noted
}

/// Makes one cause of the candidates with the same caller and operation, the largest first. The same waste in many
/// accounts takes one fix.
fn join_alike(contexts: &[RuleContext], mut found: Vec<Candidate>) -> Vec<Cause> {
    let Some(facts) = contexts.first().map(|context| context.traffic.facts) else { return Vec::new() };
    found.sort_by(|a, b| b.episode.level.total_cmp(&a.episode.level));
    let mut causes: BTreeMap<(&str, &str), Cause> = BTreeMap::new();
    for mut candidate in found {
        let caller = facts.name(candidate.slice.caller().unwrap_or(EMPTY));
        let operation = facts.name(candidate.slice.operation());
        let cause = causes.entry((caller, operation)).or_default();
        candidate.correlation = (!cause.is_empty()).then_some(Correlation::Alike);
        cause.push(candidate);
    }
    causes.into_values().collect()
}

/// One operation, or the operations that share a documented rate limit, in one region.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Bucket {
    Operation {
        operation: Sym,
        region: Sym,
    },
    /// By the number of a documented limit that several operations share.
    SharedLimit {
        number: usize,
        region: Sym,
    },
}

#[derive(Clone, Copy, Default)]
struct Attempts {
    all: f64,
    throttled: f64,
}

/// One caller's avoidable calls in one bucket.
struct AvoidableLoad {
    calls: f64,
    /// The index of the caller's largest group that has any of these calls.
    largest_group_index: usize,
}

/// An avoidable load that matters, since its bucket is being throttled.
struct ThrottledWaste {
    /// The share of the bucket's attempts that are this caller's avoidable calls.
    waste_share: f64,
    /// The share of the bucket's attempts that are throttled.
    throttled_share: f64,
    largest_group_index: usize,
}

/// The last 24 hours of one account.
struct LastDay<'a> {
    context: &'a RuleContext<'a>,
    limits: &'a Limits,
    span: Span,
    account_calls: f64,
    /// Everyone's attempts, which a caller's waste is measured against. Empty if no call is throttled.
    attempts_by_bucket: Map<Bucket, Attempts>,
}

impl<'a> LastDay<'a> {
    /// Adds up the account's calls, and the attempts in each bucket of the services that throttle any call.
    fn new(context: &'a RuleContext<'a>, limits: &'a Limits) -> LastDay<'a> {
        let traffic = context.traffic;
        let span = traffic.timeline.during(traffic.last_day());
        let by_operation = attempts_at_throttled_services(traffic, &span);
        let account_calls = Traffic::calls(&traffic.points, &span);
        let mut day = LastDay { context, limits, span, account_calls, attempts_by_bucket: Map::default() };
        for ([operation, region], attempts) in by_operation {
            for bucket in day.buckets_of(operation, region) {
                let sum = day.attempts_by_bucket.entry(bucket).or_default();
                sum.all += attempts.all;
                sum.throttled += attempts.throttled;
            }
        }
        day
    }

    /// The buckets that an operation's calls count towards: any documented limit that it shares, and its own.
    fn buckets_of(&self, operation: Sym, region: Sym) -> Vec<Bucket> {
        let facts = self.context.traffic.facts;
        let mut buckets = Vec::new();
        for drain in self.limits.drained_by(facts, &LabelSet::of_operation(operation, region)) {
            if drain.is_shared {
                buckets.push(Bucket::SharedLimit { number: drain.limit_index, region });
            }
        }
        buckets.push(Bucket::Operation { operation, region });
        buckets
    }

    /// A candidate for one caller's `groups`, if its waste matters and has not stopped. The groups come with the most
    /// avoidable calls first.
    fn candidate(&self, groups: &[&WasteGroup]) -> Option<Candidate> {
        let traffic = self.context.traffic;
        let (waste_impact, lead) = self
            .throttling(groups)
            .or_else(|| self.server_time(groups))
            .or_else(|| self.volume(groups))
            .or_else(|| cost(groups))?;
        // A slice's first operation is its main one.
        let mut operations = vec![lead.key.operation];
        for group in groups {
            if !operations.contains(&group.key.operation) {
                operations.push(group.key.operation);
            }
        }
        let slice = Slice { matchers: vec![(Dim::Caller, lead.key.caller)], operations, ..Slice::default() };
        let points = slice.points(traffic);
        let level = traffic.avoidable_series(&points).rate(&self.span);
        if is_waste_gone(traffic, &points, level) {
            return None;
        }
        let calls = Traffic::calls(points, &self.span);
        let episode = Episode { span: self.span.clone(), calls, level, ongoing: true, ..Episode::default() };
        let candidate = self.context.candidate(Kind::Waste, DetectionRule::Waste, slice, &episode);
        Some(Candidate { has_onset: false, waste_impact: Some(waste_impact), ..candidate })
    }

    fn is_frequent(&self, calls: f64, group: &WasteGroup) -> bool {
        ratio(calls, group.logged_hours) > self.context.thresholds.min_per_hour
    }

    /// The impact of one caller's waste if it loads something that is being throttled, with the group most to blame.
    fn throttling<'g>(&self, groups: &[&'g WasteGroup]) -> Option<(WasteImpact, &'g WasteGroup)> {
        if self.attempts_by_bucket.is_empty() {
            return None;
        }
        let loads = self.avoidable_loads(groups).into_iter();
        let wastes = loads.filter_map(|(bucket, load)| self.throttled_waste(bucket, &load, groups));
        // The worst has the largest share of waste. The other two values only break ties.
        let rank = |waste: &ThrottledWaste| (waste.waste_share, waste.throttled_share, waste.largest_group_index);
        let worst = wastes.max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal))?;
        let impact = WasteImpact::Throttling { share: worst.waste_share, throttled_share: worst.throttled_share };
        Some((impact, groups[worst.largest_group_index]))
    }

    /// One caller's avoidable calls, summed for each bucket that they count towards. The `groups` come largest first,
    /// so the first group to reach a bucket is the largest there.
    fn avoidable_loads(&self, groups: &[&WasteGroup]) -> Map<Bucket, AvoidableLoad> {
        let mut loads: Map<Bucket, AvoidableLoad> = Map::default();
        for (index, group) in groups.iter().enumerate() {
            let mut by_region: Map<Sym, f64> = Map::default();
            for hour in &group.hours {
                *by_region.entry(hour.region).or_default() += hour.calls as f64;
            }
            for (region, calls) in by_region {
                for bucket in self.buckets_of(group.key.operation, region) {
                    let load = loads.entry(bucket).or_insert(AvoidableLoad { calls: 0.0, largest_group_index: index });
                    load.calls += calls;
                }
            }
        }
        loads
    }

    /// The `load`'s shares, if it is frequent and a real part of the attempts in a `bucket` that is being throttled.
    fn throttled_waste(&self, bucket: Bucket, load: &AvoidableLoad, groups: &[&WasteGroup]) -> Option<ThrottledWaste> {
        let attempts = self.attempts_by_bucket.get(&bucket)?;
        let waste_share = (load.calls / attempts.all).min(1.0);
        let throttled_share = attempts.throttled / attempts.all;
        let largest_group_index = load.largest_group_index;
        let matters = waste_share >= params::LEAST_WASTE_SHARE_OF_BUCKET
            && throttled_share >= params::LEAST_THROTTLED_SHARE_OF_BUCKET
            && self.is_frequent(load.calls, groups[largest_group_index]);
        matters.then_some(ThrottledWaste { waste_share, throttled_share, largest_group_index })
    }

    /// The impact of one caller's waste if it takes much of the server's time, with the group that takes most.
    fn server_time<'g>(&self, groups: &[&'g WasteGroup]) -> Option<(WasteImpact, &'g WasteGroup)> {
        // Where only some calls were fetched, the server's total time is unknown.
        if self.context.traffic.scope.is_filtered {
            return None;
        }
        let lead = groups.iter().copied().max_by_key(|group| group.micros)?;
        let sum_of_shares: f64 = groups.iter().filter_map(|group| group.share_of_server_time()).sum();
        // Each group's share is capped at 100%, but their sum is not.
        let share = sum_of_shares.min(1.0);
        let seconds_per_hour = ratio(to_seconds(groups.iter().map(|group| group.micros).sum()), lead.logged_hours);
        let matters =
            share >= params::LEAST_WASTE_SHARE_OF_SERVER && seconds_per_hour >= params::LEAST_WASTED_SECONDS_AN_HOUR;
        matters.then_some((WasteImpact::ServerTime { share, seconds_per_hour }, lead))
    }

    /// The impact of one caller's waste if it is a large share of the account's calls, with the largest group.
    fn volume<'g>(&self, groups: &[&'g WasteGroup]) -> Option<(WasteImpact, &'g WasteGroup)> {
        // Where only some calls were fetched, a share of them means nothing.
        if self.context.traffic.scope.is_filtered {
            return None;
        }
        let lead = *groups.first()?;
        let calls = groups.iter().map(|group| group.avoidable_calls).sum::<u64>() as f64;
        let share = ratio(calls, self.account_calls).min(1.0);
        let matters = share >= params::LEAST_WASTE_SHARE_OF_ACCOUNT && self.is_frequent(calls, lead);
        matters.then_some((WasteImpact::Volume { share }, lead))
    }
}

/// By operation and region, the attempts during `span` at the services that throttle any call.
fn attempts_at_throttled_services(traffic: &Traffic, span: &Span) -> Map<[Sym; 2], Attempts> {
    let mut by_operation: Map<[Sym; 2], Attempts> = Map::default();
    let points = traffic.throttled_buckets.values().flat_map(|bucket| &bucket.points);
    for point in points.filter(|point| span.contains(&point.at)) {
        let region = traffic.label_set(point)[Dim::Region];
        let attempts = by_operation.entry([point.operation, region]).or_default();
        attempts.all += point.calls;
        if traffic.is_throttled(point) {
            attempts.throttled += point.calls;
        }
    }
    by_operation
}

/// The impact of one caller's waste if it costs enough, with the costliest group.
fn cost<'g>(groups: &[&'g WasteGroup]) -> Option<(WasteImpact, &'g WasteGroup)> {
    let lead = groups.iter().copied().max_by(|a, b| a.usd_per_month.total_cmp(&b.usd_per_month))?;
    let usd_per_month: f64 = groups.iter().map(|group| group.usd_per_month).sum();
    (usd_per_month >= params::LEAST_WASTED_USD_A_MONTH).then_some((WasteImpact::Cost, lead))
}
