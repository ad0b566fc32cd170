//! A caller that *dominates* an operation: it makes nearly all the calls of an operation that others use too, does
//! little else, and is a large part of the account.
//! It is the only evidence there is on the first night, or behind a shared credential.

use anyhow::Result;

use crate::caller::people;
use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::narrow::narrow;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::{DetectionRule, SuppressionReason};
use crate::model::{Dim, Kind, Sym};
use crate::series::params::{LEAST_BASELINE_INTERVALS, RECOVERY_THRESHOLD_SHARE};
use crate::series::{Episode, Series, Span};
use crate::traffic::{DataPoint, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Person, OldNews, Brief, Small, EvenFleet];

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let traffic = context.traffic;
    // Where only some calls were fetched, a share of them means nothing.
    if traffic.scope.is_filtered {
        return Ok(Vec::new());
    }
    let streams = traffic.callers().flat_map(Traffic::streams);
    let shared = streams.filter(|stream| has_several_callers(traffic, stream[0].operation));
    let fast_enough = shared.filter(|stream| context.could_run_away(stream, least_calls_per_hour(context)));
    Ok(fast_enough.flat_map(|stream| examine(context, stream)).collect())
}

fn has_several_callers(traffic: &Traffic, operation: Sym) -> bool {
    let mut stream_of_each_caller = traffic.of_operation(operation);
    stream_of_each_caller.nth(1).is_some()
}

/// The rate from which a caller can count as dominant.
fn least_calls_per_hour(context: &RuleContext) -> f64 {
    params::DOMINANCE_SHARE_OF_NEWCOMER_RATE * context.thresholds.newcomer_per_hour
}

/// The candidates for one caller's calls of one operation: episodes at the start of the data in which it makes nearly
/// all of that operation's calls.
fn examine(context: &RuleContext, stream: &[DataPoint]) -> Vec<Candidate> {
    let traffic = context.traffic;
    let thresholds = context.thresholds;
    let points = traffic.unthrottled(stream);
    let everyones_series = traffic.totals(&[stream[0].operation]).unthrottled;
    let own_series = traffic.series(points.iter().copied());
    // First find the episodes, from the intervals in which the caller makes over half of the operation's calls.
    let makes_most = |point: &&DataPoint| own_series.rate_at(point.at) * 2.0 > everyones_series.rate_at(point.at);
    let while_it_makes_most = traffic.series(points.iter().copied().filter(makes_most));
    let mut episodes = while_it_makes_most.episodes_above(least_calls_per_hour(context), params::NO_CALLS_EXPECTED);
    // An episode that has a past is for `growth` to judge.
    episodes.retain(|episode| episode.span.start < LEAST_BASELINE_INTERVALS);
    // Then apply the stricter `dominance` share, to each episode's total and not to each of its intervals.
    episodes.retain(|episode| episode.calls >= thresholds.dominance * everyones_series.calls(&episode.span));
    let mut found = Vec::new();
    for dominant in &episodes {
        // The shares are measured over `dominant`, but the candidate lasts for as long as the caller stays busy.
        let extended = extend_while_busy(&own_series, dominant);
        let judge_extended = |extended: &Episode| judge(context, &points, &own_series, dominant, extended);
        found.extend(context.select_candidates(&[extended], thresholds.min_calls, judge_extended));
    }
    found
}

/// Extends a `dominant` episode until the caller's own calls are down to a remnant. Another caller's growth does not
/// end it.
fn extend_while_busy(own: &Series, dominant: &Episode) -> Episode {
    let busy_episodes = episodes_ending_at_rate(own, params::REMNANT_SHARE * dominant.level);
    let last_dominant = dominant.span.end - 1;
    let Some(busy) = busy_episodes.iter().find(|busy| busy.span.contains(&last_dominant)) else {
        return dominant.clone();
    };
    let span = dominant.span.start..busy.span.end;
    Episode {
        calls: own.calls(&span),
        plateau_length: busy.plateau_length.max(dominant.plateau_length),
        ongoing: busy.ongoing,
        span,
        ..dominant.clone()
    }
}

/// The episodes of `series` that last until it falls to `end_rate`. They are found without regard to its past.
fn episodes_ending_at_rate(series: &Series, end_rate: f64) -> Vec<Episode> {
    // `episodes_above` takes the rate that starts an episode, and ends the episode at this share of that rate.
    let start_rate = end_rate / RECOVERY_THRESHOLD_SHARE;
    series.episodes_above(start_rate, params::NO_CALLS_EXPECTED)
}

/// A candidate, if the operation is most of what the caller does, other programs use it too, and it is a lasting and
/// large part of the account. Shares are measured over `dominant`, which is the start of the `extended` episode.
fn judge(
    context: &RuleContext,
    points: &[&DataPoint],
    series: &Series,
    dominant: &Episode,
    extended: &Episode,
) -> Option<Candidate> {
    let traffic = context.traffic;
    let span = &dominant.span;
    let caller = points[0].caller;
    let share_of_caller = dominant.calls / Traffic::calls(traffic.unthrottled(traffic.of_caller(caller)), span);
    if share_of_caller <= 0.5
        || is_only_user(traffic, caller, points[0].operation, span)
        || !is_lasting(traffic, &extended.span)
    {
        return None;
    }
    if context.share_of_account(dominant.calls, caller, span) < context.thresholds.dominance_of_account {
        return None;
    }
    // `narrow` may blame the caller's agent as a new release. With no past, nothing shows that the agent is new.
    let mut slice = narrow(traffic, points, span).without(&[Dim::ShortAgent]);
    slice.is_release = false;
    let mut candidate = context.candidate(Kind::Runaway, DetectionRule::Dominance, slice, extended);
    candidate.figures.dominance = Some(share_of_caller);
    candidate.suppression = Suspect::new(context, points, series, &candidate).suppression(SUPPRESSIONS);
    if candidate.suppression == Some(SuppressionReason::EvenFleet) {
        candidate.kind = Kind::Fleet;
    }
    Some(candidate)
}

/// Whether hardly any other program than `caller` calls `operation`.
fn is_only_user(traffic: &Traffic, caller: Sym, operation: Sym, span: &Span) -> bool {
    let others = traffic.of_operation(operation).filter(|stream| stream[0].caller != caller).flatten();
    let by_programs = others.filter(|point| !people::is_person(traffic.facts, traffic.label_set(point)));
    Traffic::calls(by_programs, span) < params::LEAST_CALLS_BY_OTHERS
}

/// Whether `span` covers at least half of the data, unlike a short job. An export with no times cannot show that it was
/// short, so it counts.
fn is_lasting(traffic: &Traffic, span: &Span) -> bool {
    traffic.timeline.length(span) * 2 >= traffic.timeline.length(&traffic.timeline.all())
        || !traffic.is_timed(span.start)
}
