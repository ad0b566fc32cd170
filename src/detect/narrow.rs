//! Finds the smallest slice of a caller's calls that explains an excess.

use super::params;
use crate::caller::people;
use crate::model::{Dim, EMPTY, LabelSet, Set, Sym};
use crate::series::Span;
use crate::traffic::{DataPoint, MEMBER, Slice, Traffic};

/// The smallest slice that explains the excess of one caller's `points` during `span`.
///
/// The slice names the operations that rose. It also names a principal, session, address or agent that has most of the
/// excess, but only if that value tells the culprit apart from others: from an earlier release, from the other people
/// who use a role, or from peers that were active at the same time.
pub fn narrow(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Slice {
    let caller = points[0].caller;
    let mut slice = Slice {
        matchers: vec![(Dim::Caller, caller)],
        operations: risen_operations(traffic, points, span),
        ..Slice::default()
    };
    let new_release = value_explaining(traffic, points, span, Dim::ShortAgent)
        .filter(|agent| is_new_release(traffic, caller, *agent, span));

    let mut in_slice = points.to_vec();
    let mut peer_pool = points_to_search_for_peers(traffic, caller, &slice.operations, new_release, span);
    for dim in MEMBER.into_iter().chain([Dim::ShortAgent]) {
        let Some(value) = value_explaining(traffic, &in_slice, span, dim) else { continue };
        let is_release = dim == Dim::ShortAgent && new_release == Some(value);
        let is_person = dim == Dim::Session && people::is_shared_by_people(traffic.name(in_slice[0], Dim::Principal));
        let tells_culprit_apart = is_release || is_person || has_active_peers(traffic, &peer_pool, dim, value, span);
        if !tells_culprit_apart {
            continue;
        }
        slice.is_release |= is_release;
        slice.matchers.push((dim, value));
        // Later dimensions look only within this value: a session is compared with its own principal's sessions.
        in_slice.retain(|point| traffic.label_set(point)[dim] == value);
        peer_pool.retain(|point| traffic.label_set(point)[dim] == value);
    }
    slice
}

/// The calls in which to look for a bad member's peers: all of the caller's calls during `span`.
///
/// Once every member runs `new_release`, only calls of `risen_operations` are kept. If an elected leader alone makes
/// those calls, the leader then has no peers, and the blame falls on the release and not on that one member.
fn points_to_search_for_peers<'t>(
    traffic: &'t Traffic,
    caller: Sym,
    risen_operations: &[Sym],
    new_release: Option<Sym>,
    span: &Span,
) -> Vec<&'t DataPoint> {
    let mut points: Vec<&DataPoint> =
        traffic.of_caller(caller).iter().filter(|point| span.contains(&point.at)).collect();
    if new_release.is_some_and(|agent| is_rolled_out(traffic, &points, agent, span)) {
        points.retain(|point| risen_operations.contains(&point.operation));
    }
    points
}

/// Whether other values of `dim` were active in `points` at the same time as `value`. Only then does naming `value`
/// clear anyone else of blame.
fn has_active_peers(traffic: &Traffic, points: &[&DataPoint], dim: Dim, value: Sym, span: &Span) -> bool {
    // A very short span cannot hold the usual number of intervals, so all of its intervals are enough.
    let intervals_needed = params::INTERVALS_SIDE_BY_SIDE.min(span.len());
    intervals_beside_others(traffic, points, dim, value) >= intervals_needed
}

/// The operations that have a real part of the excess, the largest first.
fn risen_operations(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Vec<Sym> {
    let by_operation = traffic.excess_by(points, span, Dim::Operation);
    let (_, largest_excess) = by_operation[0];
    // The cap keeps the largest operation even if its excess is negative.
    let cutoff = (params::MINOR_OPERATION_SHARE * largest_excess).min(largest_excess);
    by_operation.into_iter().take_while(|(_, excess)| *excess >= cutoff).map(|(operation, _)| operation).collect()
}

/// Whether `agent` is a new release: other agents made nearly all of the caller's calls in the week before.
fn is_new_release(traffic: &Traffic, caller: Sym, agent: Sym, span: &Span) -> bool {
    let all: Vec<&DataPoint> = traffic.of_caller(caller).iter().collect();
    traffic.share(&all, &traffic.week_before(span), |label_set| label_set[Dim::ShortAgent] != agent)
        > Some(params::REPLACED_SHARE)
}

/// Whether `agent` made all of these calls in the last interval of `span`.
fn is_rolled_out(traffic: &Traffic, points: &[&DataPoint], agent: Sym, span: &Span) -> bool {
    let mut latest = points.iter().filter(|point| point.at + 1 == span.end);
    latest.all(|point| traffic.label_set(point)[Dim::ShortAgent] == agent)
}

/// In how many intervals both `value` and another value of `dim` are active.
fn intervals_beside_others(traffic: &Traffic, points: &[&DataPoint], dim: Dim, value: Sym) -> usize {
    let mut with_value: Set<usize> = Set::default();
    let mut with_others: Set<usize> = Set::default();
    for point in points {
        let logged = traffic.label_set(point)[dim];
        let is_missing = logged == EMPTY;
        if is_missing {
            continue;
        }
        if logged == value {
            with_value.insert(point.at);
        } else {
            with_others.insert(point.at);
        }
    }
    with_value.intersection(&with_others).count()
}

/// The value of `dim` that has most of the excess, if one has.
fn value_explaining(traffic: &Traffic, points: &[&DataPoint], span: &Span, dim: Dim) -> Option<Sym> {
    let by_value = traffic.excess_by(points, span, dim);
    let (value, its_excess) = *by_value.first()?;
    let (_, callers_net_excess) = traffic.excess_by(points, span, Dim::Caller)[0];
    let explains_net_excess = its_excess > 0.0 && its_excess >= params::EXPLAINED_SHARE * callers_net_excess;
    // If ten new sessions replace ten old ones, the net excess is near zero and any new session explains it. So the
    // value must also stand out among all the values that rose.
    let sum_of_rises: f64 = by_value.iter().map(|(_, excess)| excess.max(0.0)).sum();
    let dominates_rises = its_excess >= params::EXPLAINED_SHARE_OF_RISES * sum_of_rises;
    (LabelSet::is_named(value) && explains_net_excess && dominates_rises).then_some(value)
}
