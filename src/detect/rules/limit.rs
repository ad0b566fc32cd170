//! A rate limit that is nearly used up, or soon will be. It blames nobody.

use anyhow::Result;

use crate::capacity::{BucketUse, Limits, in_use};
use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::params;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind, Set, Sym};
use crate::series::Episode;
use crate::traffic::Slice;

/// A candidate for each bucket that is nearly full or soon will be. A bucket is left out if one of `existing`, the
/// account's other candidates, already alerts on the load of its main operation.
pub fn candidates<'a, 'r>(
    context: &RuleContext<'a>,
    limits: &'a Limits,
    existing: impl Iterator<Item = &'r Candidate>,
) -> Result<Vec<(Candidate, BucketUse<'a>)>> {
    // A silence reports calls that are missing, so it does not account for a full bucket.
    let load_alerts = existing.filter(|candidate| candidate.is_alerting() && candidate.kind != Kind::Silence);
    let reported: Set<Sym> = load_alerts.flat_map(|candidate| candidate.slice.operations.iter().copied()).collect();
    let is_wanted = |bucket: &BucketUse| is_worth_measuring(context, bucket, &reported);
    let buckets = in_use(context.traffic, limits, context.lookup, is_wanted)?;
    let near = buckets.into_iter().filter(|bucket| is_near(context, bucket));
    Ok(near.map(|bucket| (candidate(context, &bucket), bucket)).collect())
}

fn is_near(context: &RuleContext, bucket: &BucketUse) -> bool {
    bucket.used() >= Some(context.thresholds.nearly_full)
        || bucket.full_at().is_some_and(|at| at - bucket.present() <= params::TIME_TO_RAISE_A_LIMIT)
}

/// Whether a bucket has enough data, is near its limit or throttled, and is not covered already. `reported` are the
/// operations that other candidates alert on.
fn is_worth_measuring(context: &RuleContext, bucket: &BucketUse, reported: &Set<Sym>) -> bool {
    let traffic = context.traffic;
    let has_enough_data = bucket.attempts.calls(&bucket.last_day) >= context.thresholds.min_calls
        && traffic.timeline.length(&bucket.last_day) >= params::LEAST_TIME_FOR_LIMIT;
    if !has_enough_data {
        return false;
    }
    let is_strained = is_near(context, bucket) || bucket.throttled_calls() >= context.thresholds.min_failures;
    if !is_strained {
        return false;
    }
    let main_operation = traffic.top_value(bucket.points.iter().copied(), &bucket.busiest_hour, Dim::Operation);
    !reported.contains(&main_operation)
}

fn candidate(context: &RuleContext, bucket: &BucketUse) -> Candidate {
    let slice = Slice {
        matchers: Vec::new(),
        label_sets: Some(bucket.points.iter().map(|point| point.label_set).collect()),
        ..Slice::of_caller(context.traffic, &bucket.points, &bucket.last_day)
    };
    let calls = bucket.attempts.calls(&bucket.last_day);
    let episode = Episode { calls, span: bucket.last_day.clone(), ongoing: true, ..Episode::default() };
    let candidate = context.candidate(Kind::Limit, DetectionRule::Limit, slice, &episode);
    Candidate { severity: context.thresholds.limit_severity, has_onset: false, ..candidate }
}
