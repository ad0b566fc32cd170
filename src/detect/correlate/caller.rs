//! Merges what several rules have to say about one caller.

use super::accounts::Accounts;
use crate::detect::candidate::Candidate;
use crate::detect::params;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind};
use crate::series::params::FINEST_SCALE;
use crate::traffic::{DataPoint, MEMBER, Traffic};

/// Merges the candidates of one account, to leave one for each culprit.
pub fn merge(accounts: Accounts, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| candidate.slice.value_of(Dim::Caller));
    let mut merged = Vec::new();
    for of_caller in candidates.chunk_by(|a, b| a.slice.value_of(Dim::Caller) == b.slice.value_of(Dim::Caller)) {
        merged.extend(merge_one_caller(accounts, of_caller));
    }
    merged
}

/// The candidates that blame single members of the caller are merged first, and then with the broader ones.
fn merge_one_caller(accounts: Accounts, candidates: &[Candidate]) -> Vec<Candidate> {
    let (members, broad): (Vec<Candidate>, Vec<Candidate>) = candidates.iter().cloned().partition(is_bad_member);
    let members = absorb_all(accounts, members);
    let mut remaining: Vec<Candidate> =
        members.iter().filter_map(|member| widen(accounts.of(member), member, &members, &broad)).collect();
    remaining.extend(broad);
    absorb_all(accounts, remaining)
}

fn is_bad_member(candidate: &Candidate) -> bool {
    candidate.is_alerting() && candidate.slice.is_member()
}

/// A bad member's candidate, widened to its caller if many members are bad. `None` if one of the `broad` candidates
/// already says that the caller rose as a whole.
fn widen(traffic: &Traffic, member: &Candidate, members: &[Candidate], broad: &[Candidate]) -> Option<Candidate> {
    let is_concurrent =
        |it: &&Candidate| it.slice.operation() == member.slice.operation() && it.time.overlaps(member.time);
    let alike: Vec<&Candidate> = members.iter().filter(is_concurrent).collect();
    let agent = member.slice.value_of(Dim::Agent);
    let is_one_release = alike.iter().all(|it| it.slice.is_release && it.slice.value_of(Dim::Agent) == agent);
    let is_most = || alike.len() as f64 * 2.0 > active_member_count(traffic, member);
    let is_many = alike.len() > params::MOST_MEMBERS_APART || (alike.len() > 1 && (is_one_release || is_most()));

    for whole in broad.iter().filter(is_concurrent) {
        let says_caller_rose = whole.is_alerting() && whole.rule != DetectionRule::Dominance;
        if says_caller_rose && (is_many || outweighs(whole, &alike)) {
            return None;
        }
    }
    if !is_many {
        return Some(member.clone());
    }
    let mut widened = member.clone();
    widened.slice = widened.slice.without(&MEMBER);
    widened.slice.is_release = is_one_release;
    if !is_one_release {
        widened.slice = widened.slice.without(&[Dim::Agent]);
    }
    Some(widened)
}

/// Whether a whole caller's excess is well beyond what its bad members explain.
fn outweighs(whole: &Candidate, members: &[&Candidate]) -> bool {
    let at_the_time = members.iter().filter(|member| member.episode.ongoing == whole.episode.ongoing);
    let explained: f64 = at_the_time.map(|member| member.episode.excess()).sum();
    whole.episode.excess() > params::CALLER_OUTWEIGHS * explained
}

/// How many members of the same caller make the main operation of `member` at a time.
fn active_member_count(traffic: &Traffic, member: &Candidate) -> f64 {
    let caller = member.slice.value_of(Dim::Caller);
    let stream = traffic.of_operation(member.slice.operation()).filter(|stream| Some(stream[0].caller) == caller);
    traffic.member_load(&Vec::from_iter(stream.flatten()), member.span()).members
}

/// Merges the candidates that describe the same trouble into the best of them. A suppressed one is dropped instead,
/// unless it is only too small or too early.
fn absorb_all(accounts: Accounts, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    accounts.sort_best_first(&mut candidates);
    // A named member comes before its caller, which would otherwise take its name away.
    candidates.sort_by_key(|candidate| (!candidate.is_alerting(), !is_bad_member(candidate)));
    let mut merged: Vec<Candidate> = Vec::new();
    for next in candidates {
        let Some(lead) = merged.iter_mut().find(|lead| is_same_trouble(lead, &next)) else {
            merged.push(next);
            continue;
        };
        if next.can_join() {
            absorb(accounts.of(&next), lead, next);
        }
    }
    merged
}

fn is_same_trouble(lead: &Candidate, next: &Candidate) -> bool {
    let are_both_or_neither_silent = (lead.kind == Kind::Silence) == (next.kind == Kind::Silence);
    could_be_same_culprit(lead, next)
        && lead.time.overlaps(next.time)
        && are_both_or_neither_silent
        && !is_second_loop(lead, next)
}

/// Whether the two agree on every dimension that both name. Their errors may differ.
fn could_be_same_culprit(lead: &Candidate, next: &Candidate) -> bool {
    let mut named = lead.slice.matchers.iter().filter(|(dim, _)| *dim != Dim::Error);
    named.all(|(dim, value)| next.slice.value_of(*dim).is_none_or(|other| other == *value))
}

/// A step up in other operations, long after the first, is another bug of the same caller.
fn is_second_loop(a: &Candidate, b: &Candidate) -> bool {
    let (first, second) = if a.time.start < b.time.start { (a, b) } else { (b, a) };
    let is_step = second.rule == DetectionRule::Growth
        && second.episode.rise_time <= FINEST_SCALE
        && second.episode.score >= params::CLEAR_STEP;
    let is_long_after = second.time.start - first.time.start > params::SECOND_LOOP_AFTER;
    let shares_operation = a.slice.operations.iter().any(|operation| b.slice.operations.contains(operation));
    a.is_alerting() && b.is_alerting() && is_step && is_long_after && !shares_operation
}

/// Whether `other` should replace `lead` as the two merge. An operation that is being throttled leads. Otherwise one
/// that began to fail leads one that only grew, unless it is far smaller.
fn should_lead(traffic: &Traffic, other: &Candidate, lead: &Candidate) -> bool {
    if !other.is_alerting() || other.slice.operations.contains(&lead.slice.operation()) || is_throttled(traffic, lead) {
        return false;
    }
    let only_grew = lead.rule == DetectionRule::Growth && lead.new_error.is_none();
    let is_root =
        other.rule == DetectionRule::Errors && lead.episode.level <= params::ROOT_MAY_BE_SMALLER * other.episode.level;
    if only_grew && is_root {
        return true;
    }
    other.kind.is_excess() && is_throttled(traffic, other)
}

/// Whether the candidate's main operation is throttled, whoever calls it.
fn is_throttled(traffic: &Traffic, candidate: &Candidate) -> bool {
    let everyones: Vec<&DataPoint> = traffic.of_operation(candidate.slice.operation()).flatten().collect();
    traffic.throttled_share(&everyones, candidate.span()) >= Some(params::LEAST_THROTTLED_SHARE)
}

/// Merges `other` into `lead`, after swapping them if `other` should lead.
fn absorb(traffic: &Traffic, lead: &mut Candidate, mut other: Candidate) {
    if should_lead(traffic, &other, lead) {
        std::mem::swap(lead, &mut other);
    }
    lead.new_error = lead.new_error.or(other.new_error);
    lead.figures.earlier_episode = lead.figures.earlier_episode.or(other.figures.earlier_episode);
    if lead.slice.label_sets.is_none() {
        other.slice.operations.retain(|operation| !lead.slice.operations.contains(operation));
        lead.slice.operations.extend(other.slice.operations);
    }
}
