//! A caller that fails more than it did, as in a retry loop.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::narrow::narrow;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind, Outcome, Sym};
use crate::series::{Episode, Sensitivity, Span};
use crate::traffic::{DataPoint, Slice};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Person, Move, OldNews, Brief, Small];

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let traffic = context.traffic;
    let mut found = Vec::new();
    for points in traffic.failing_callers() {
        let mut by_error: BTreeMap<Sym, Vec<&DataPoint>> = BTreeMap::new();
        for point in points.iter().filter(|point| traffic.label_set(point).outcome() == Outcome::Failed) {
            by_error.entry(traffic.label_set(point)[Dim::Error]).or_default().push(point);
        }
        for (error, failures) in by_error {
            found.extend(of_error(context, &failures, error));
        }
    }
    Ok(found)
}

/// The candidates for one caller's `failures` with one `error`. All operations are tried together, as a revoked
/// credential fails in each. If that alerts on nothing, they are tried one at a time.
fn of_error(context: &RuleContext, failures: &[&DataPoint], error: Sym) -> Vec<Candidate> {
    let overall = against_its_past(context, failures, error);
    let by_operation: Vec<&[&DataPoint]> = failures.chunk_by(|a, b| a.operation == b.operation).collect();
    if by_operation.len() <= 1 || overall.iter().any(Candidate::is_alerting) {
        return overall;
    }
    let one_at_a_time = by_operation.into_iter().flat_map(|stream| against_its_past(context, stream, error));
    one_at_a_time.chain(overall).collect()
}

/// The candidates for one caller's `failures` with one `error`, where they rose far above their own past.
fn against_its_past(context: &RuleContext, failures: &[&DataPoint], error: Sym) -> Vec<Candidate> {
    let traffic = context.traffic;
    let thresholds = context.thresholds;
    if !context.could_matter(failures.iter().copied(), thresholds.min_failures) {
        return Vec::new();
    }
    let series = traffic.series(failures.iter().copied());
    let judge = |episode: &Episode| {
        let mut slice = narrow(traffic, failures, &episode.span);
        if !is_new_failure(context, failures[0].caller, &slice, error, episode) {
            return None;
        }
        slice.matchers.push((Dim::Error, error));
        let candidate = context.candidate(Kind::Errors, DetectionRule::Errors, slice, episode);
        Some(Suspect::new(context, failures, &series, &candidate).apply_suppressions(SUPPRESSIONS))
    };
    let sensitivity = Sensitivity { factor: params::FAILING_FACTOR, ..thresholds.failure_sensitivity() };
    context.select_candidates(
        &series.episodes(traffic.first_interval_with_outcomes, sensitivity),
        thresholds.min_failures,
        judge,
    )
}

/// Whether `error` became frequent and more likely for each call, and did not just grow with the traffic. A caller with
/// no past must instead fail outright, and fast.
fn is_new_failure(context: &RuleContext, caller: Sym, slice: &Slice, error: Sym, episode: &Episode) -> bool {
    let traffic = context.traffic;
    let span = &episode.span;
    let past = &episode.baseline.past;
    // Three sets of calls, each a part of the one before: the caller's, its calls to the slice's operations, and those
    // of the culprit, which may be a single member or release.
    let callers_calls = traffic.unthrottled(traffic.of_caller(caller));
    let calls_to_operations: Vec<&DataPoint> =
        callers_calls.iter().copied().filter(|point| slice.operations.contains(&point.operation)).collect();
    let culprits_calls: Vec<&DataPoint> =
        calls_to_operations.iter().copied().filter(|point| slice.is_culprit(traffic.label_set(point))).collect();
    let error_share =
        |points: &[&DataPoint], span: &Span| traffic.share(points, span, |label_set| label_set[Dim::Error] == error);

    // Frequency is measured on the culprit alone, so healthy members do not dilute it.
    let culprits_error_share = error_share(&culprits_calls, span);
    let has_no_past_calls = error_share(&callers_calls, past).is_none();
    if has_no_past_calls {
        return culprits_error_share >= Some(params::OUTRIGHT_FAILURE_SHARE)
            && episode.level >= context.thresholds.min_per_hour;
    }
    // Growth is measured on all members, so there is a past to compare with even if the culprit is new.
    let error_grew = odds_grew(error_share(&calls_to_operations, past), error_share(&calls_to_operations, span));
    if !error_grew {
        return false;
    }
    if culprits_error_share >= Some(params::LEAST_FAILING_SHARE) {
        return true;
    }
    // A service that breaks may answer with several codes, none of them frequent alone. So try all failures together.
    let failures_are_frequent = traffic.failed_share(&culprits_calls, span) >= Some(params::LEAST_FAILING_SHARE);
    if !failures_are_frequent {
        return false;
    }
    let failed_share_before = traffic.failed_share(&calls_to_operations, past);
    let failed_share_now = traffic.failed_share(&calls_to_operations, span);
    odds_grew(failed_share_before, failed_share_now)
}

fn odds_grew(share_before: Option<f64>, share_now: Option<f64>) -> bool {
    let odds = |share: Option<f64>| share.map_or(0.0, |share| share / (params::JUST_OVER_CERTAIN - share));
    odds(share_now) >= params::FAILING_FACTOR * odds(share_before)
}
