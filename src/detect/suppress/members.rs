//! Suppressions that rest on a caller's members, or on the callers around it.
//!
//! A member's *size* is how much work it has, as a multiple of a typical peer's.

use super::suspect::Suspect;
use crate::detect::params;
use crate::model::evidence::SuppressionReason;
use crate::model::explain::MemberLoad;
use crate::model::{DAY, Dim, LabelSet, MemberKey, Set, Window};
use crate::series::Span;
use crate::series::params::BASELINE_PERIOD;
use crate::series::stats::median;
use crate::traffic::DataPoint;

/// More members explain the growth, and each does what it did.
pub fn scale_out(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let span = suspect.candidate.span();
    let before = traffic.week_before(span);
    let then = traffic.member_load(suspect.points, &before);
    let now = traffic.member_load(suspect.points, span);
    if now.members < params::MORE_MEMBERS_FACTOR * then.members {
        return None;
    }
    let each_is_busier_than = |usual: f64| now.per_hour_each >= params::BUSIER_MEMBERS_FACTOR * usual;
    if each_is_busier_than(then.per_hour_each) && each_is_busier_than(member_rate_at_these_hours(suspect, &before)) {
        return None;
    }
    // A loop that opens a session for each call looks like more members, but leaves the other operations as they were.
    let other_points = calls_of_other_operations(suspect);
    let others_then = traffic.member_load(&other_points, &before);
    let others_now = traffic.member_load(&other_points, span);
    let other_calls = LoadChange { then: others_then, now: others_now };
    let suspect_calls = LoadChange { then, now };
    let is_scale_out = other_calls.kept_up_with(&suspect_calls);
    is_scale_out.then_some(SuppressionReason::ScaleOut { members_before: then.members, members: now.members })
}

/// The load of some calls in the week before an episode, and during the episode.
struct LoadChange {
    then: MemberLoad,
    now: MemberLoad,
}

impl LoadChange {
    /// Whether `self.now / self.then >= OTHER_GROWTH_SHARE * suspect.now / suspect.then`, in total calls an hour. The
    /// fractions are cross-multiplied, since either `then` may be zero.
    fn kept_up_with(&self, suspect: &LoadChange) -> bool {
        let total_rate = |load: MemberLoad| load.members * load.per_hour_each;
        let times_total_rate = |factor: f64, load: MemberLoad| factor * load.members * load.per_hour_each;
        let scaled_growth = times_total_rate(total_rate(self.now), suspect.then);
        let scaled_growth_needed = times_total_rate(params::OTHER_GROWTH_SHARE * total_rate(self.then), suspect.now);
        scaled_growth >= scaled_growth_needed
    }
}

fn calls_of_other_operations<'s>(suspect: &'s Suspect) -> Vec<&'s DataPoint> {
    let operations = &suspect.candidate.slice.operations;
    suspect.whole_caller().iter().filter(|point| !operations.contains(&point.operation)).collect()
}

/// The calls an hour of each member at the candidate's time of day, as a median over the days of `before`. A fleet
/// often grows at its daily peak.
fn member_rate_at_these_hours(suspect: &Suspect, before: &Span) -> f64 {
    let traffic = suspect.context.traffic;
    let time = suspect.candidate.time;
    let days_back = |days: i64| traffic.timeline.during(Window::new(time.start - days * DAY, time.end - days * DAY));
    let earlier = (1..=BASELINE_PERIOD / DAY).map(days_back).filter(|span| !span.is_empty() && span.end <= before.end);
    median(earlier.map(|span| traffic.member_load(suspect.points, &span).per_hour_each))
}

/// The member is merely bigger than its peers: allowing for its size, it is under `peer_factor` times their rate.
pub fn bigger_member(suspect: &Suspect) -> Option<SuppressionReason> {
    let level = suspect.episode().level;
    // Only the `peers` rule uses this suppression. Its baseline is flat, with `p95` set to the peers' median rate.
    let peers_rate = suspect.episode().baseline.p95;
    let size = size_among_peers(suspect).unwrap_or_else(|| assumed_size(suspect));
    (level < size * suspect.peer_factor * peers_rate)
        .then_some(SuppressionReason::BiggerMember { times: level / peers_rate })
}

/// The size of a member that cannot be measured. A member whose rate was seen to rise counts as a typical peer. A
/// member that was this busy from the start may simply have more work.
fn assumed_size(suspect: &Suspect) -> f64 {
    if suspect.candidate.has_onset { 1.0 } else { params::UNKNOWN_MEMBER_SIZE }
}

/// The culprit's size, measured by its rate of the caller's other operations. A member with more work makes more of
/// every operation, while a loop raises only one. `None` if no member makes any other operation.
fn size_among_peers(suspect: &Suspect) -> Option<f64> {
    let traffic = suspect.context.traffic;
    let span = suspect.candidate.span();
    let is_other_operation =
        |point: &&DataPoint| point.operation != suspect.points[0].operation && span.contains(&point.at);
    let members = traffic.members(suspect.whole_caller().iter().filter(is_other_operation));
    if members.is_empty() {
        return None;
    }
    let own_keys: Set<MemberKey> = suspect.points.iter().map(|point| traffic.label_set(point).member()).collect();
    let (own, peers): (Vec<_>, Vec<_>) = members.iter().partition(|member| own_keys.contains(&member.key));
    let own_rate = median(own.into_iter().map(|member| traffic.lifetime_rate(member)));
    let peers_rate = median(peers.into_iter().map(|member| traffic.lifetime_rate(member)));
    // At least 1, so that a small member is not held to a lower rate than its peers. Capped, so that a large member can
    // still be flagged, even if no peer makes these operations and the ratio is infinite.
    Some((own_rate / peers_rate).clamp(1.0, params::LARGEST_MEMBER_FACTOR))
}

/// The calls are spread over many members, of which none makes half.
pub fn even_fleet(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let episode = suspect.episode();
    let is_spread = |dim: Dim| {
        let mut values = traffic.split(suspect.points.iter().copied(), &episode.span, dim).into_iter();
        // `OTHERS` is a sum of many members, so it may be of any size.
        values.all(|(value, calls)| value == LabelSet::OTHERS || calls * 2.0 < episode.calls)
    };
    let is_fleet = !suspect.candidate.slice.is_one_member()
        && traffic.member_load(suspect.points, &episode.span).members >= params::SMALLEST_FLEET;
    // A fleet's members are either separate principals or sessions of one principal, so either spread is enough.
    (is_fleet && (is_spread(Dim::Principal) || is_spread(Dim::Session))).then_some(SuppressionReason::EvenFleet)
}

/// The caller's principals come and go, so it is silent whenever none happens to exist. The sign is that there were
/// many in the week before, and that even the busiest was idle most of the time.
pub fn short_lived_members(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let before = traffic.week_before(suspect.candidate.span());
    let principals = traffic.split(suspect.points.iter().copied(), &before, Dim::Principal);
    if principals.len() <= params::MOST_LASTING_PRINCIPALS {
        return None;
    }
    let (busiest, _) = principals[0];
    let its_points = suspect.points.iter().copied().filter(|point| traffic.label_set(point)[Dim::Principal] == busiest);
    (median(traffic.series(its_points).rates(&before)) == 0.0).then_some(SuppressionReason::ShortLivedMembers)
}

pub fn teardown(suspect: &Suspect) -> Option<SuppressionReason> {
    (suspect.stopped_together >= params::FEWEST_IN_A_TEARDOWN).then_some(SuppressionReason::Teardown)
}
