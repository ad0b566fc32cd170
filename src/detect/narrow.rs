//! Finds the smallest slice of a caller's calls that explains an excess.

use super::params;
use crate::caller::people;
use crate::model::{Dim, EMPTY, LabelSet, Set, Sym};
use crate::series::Span;
use crate::traffic::{DataPoint, MEMBER, Slice, Traffic};

/// The smallest slice that explains the excess of one caller's `points` during `span`: the operations that rose, and
/// the principal, session, address or agent if one stands out.
pub fn narrow(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Slice {
    let caller = points[0].caller;
    let mut slice = Slice {
        matchers: vec![(Dim::Caller, caller)],
        operations: risen_operations(traffic, points, span),
        ..Slice::default()
    };
    let new_agent = value_explaining(traffic, points, span, Dim::ShortAgent)
        .filter(|agent| is_new_release(traffic, caller, *agent, span));

    let mut concurrent = concurrent_points(traffic, caller, &slice.operations, new_agent, span);
    let mut in_slice = points.to_vec();
    for dim in MEMBER.into_iter().chain([Dim::ShortAgent]) {
        let Some(value) = value_explaining(traffic, &in_slice, span, dim) else { continue };
        let is_release = dim == Dim::ShortAgent && new_agent == Some(value);
        // Naming one member clears the others of blame, but only if they were active at the same time.
        let shared_intervals = intervals_beside_others(traffic, &concurrent, dim, value);
        let clears_others = shared_intervals >= span.len().min(params::INTERVALS_SIDE_BY_SIDE);
        // A role that people sign in to is shared, whether or not another is active just then.
        let is_person = dim == Dim::Session && people::is_shared_by_people(traffic.name(in_slice[0], Dim::Principal));
        if is_release || is_person || clears_others {
            slice.is_release |= is_release;
            slice.matchers.push((dim, value));
            in_slice.retain(|point| traffic.label_set(point)[dim] == value);
            concurrent.retain(|point| traffic.label_set(point)[dim] == value);
        }
    }
    slice
}

/// The caller's calls during `span`, among which a bad member has to stand out.
fn concurrent_points<'t>(
    traffic: &'t Traffic,
    caller: Sym,
    risen_operations: &[Sym],
    new_agent: Option<Sym>,
    span: &Span,
) -> Vec<&'t DataPoint> {
    let mut concurrent: Vec<&DataPoint> =
        traffic.of_caller(caller).iter().filter(|point| span.contains(&point.at)).collect();
    // If every member runs the new release, the release is to blame, even when only an elected leader makes the risen
    // operations. Dropping the other operations leaves such a leader no peers to stand out from, so it is not named.
    if new_agent.is_some_and(|agent| is_rolled_out(traffic, &concurrent, agent, span)) {
        concurrent.retain(|point| risen_operations.contains(&point.operation));
    }
    concurrent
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
fn intervals_beside_others(traffic: &Traffic, concurrent: &[&DataPoint], dim: Dim, value: Sym) -> usize {
    let mut with_value: Set<usize> = Set::default();
    let mut with_others: Set<usize> = Set::default();
    for point in concurrent {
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
