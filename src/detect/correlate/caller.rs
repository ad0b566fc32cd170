//! Merges what several rules have to say about one caller.

use std::cmp::Reverse;

use super::accounts::Accounts;
use crate::detect::candidate::Candidate;
use crate::detect::params;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind};
use crate::series::params::SHORTEST_SCALE;
use crate::traffic::{DataPoint, MEMBER, Traffic};

/// Merges the candidates of one account, to leave one for each culprit.
pub fn merge(accounts: Accounts, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| candidate.slice.caller());
    let mut merged = Vec::new();
    for of_caller in candidates.chunk_by(|a, b| a.slice.caller() == b.slice.caller()) {
        merged.extend(merge_one_caller(accounts, of_caller));
    }
    merged
}

/// Merges the candidates that blame single members of the caller, and then merges them with the broader ones. On the
/// way, one is dropped if a broader one covers it, or widened to the caller if many members are bad.
fn merge_one_caller(accounts: Accounts, candidates: &[Candidate]) -> Vec<Candidate> {
    let (member_candidates, broader): (Vec<Candidate>, Vec<Candidate>) =
        candidates.iter().cloned().partition(blames_one_member);
    let member_candidates = absorb_all(accounts, member_candidates);
    let mut remaining = Vec::new();
    for candidate in &member_candidates {
        let bad_members = BadMembers::alongside(accounts.of(candidate), candidate, &member_candidates);
        let is_covered = broader.iter().any(|it| coincide(it, candidate) && bad_members.are_covered_by(it));
        if is_covered {
            continue;
        }
        if bad_members.should_blame_caller {
            remaining.push(bad_members.widen_to_caller(candidate));
        } else {
            remaining.push(candidate.clone());
        }
    }
    remaining.extend(broader);
    absorb_all(accounts, remaining)
}

fn blames_one_member(candidate: &Candidate) -> bool {
    candidate.is_alerting() && candidate.slice.is_one_member()
}

/// Whether two candidates are about the same main operation at the same time.
fn coincide(a: &Candidate, b: &Candidate) -> bool {
    a.slice.operation() == b.slice.operation() && a.time.overlaps(b.time)
}

/// The members of one caller that are blamed for the same operation at the same time.
struct BadMembers<'a> {
    candidates: Vec<&'a Candidate>,
    /// Whether they all run the same new release.
    are_one_release: bool,
    /// Whether one finding should blame the caller, in place of a finding for each member.
    should_blame_caller: bool,
}

impl<'a> BadMembers<'a> {
    /// The `member_candidates` that coincide with `candidate`, itself included. The caller is blamed if they are too
    /// many to name, or if there are several and they share a new release or are most of the active members.
    fn alongside(traffic: &Traffic, candidate: &Candidate, member_candidates: &'a [Candidate]) -> Self {
        let candidates: Vec<&Candidate> = member_candidates.iter().filter(|it| coincide(it, candidate)).collect();
        let agent = candidate.slice.value_of(Dim::ShortAgent);
        let are_one_release =
            candidates.iter().all(|it| it.slice.is_release && it.slice.value_of(Dim::ShortAgent) == agent);
        let count = candidates.len();
        let are_majority = || count as f64 * 2.0 > active_member_count(traffic, candidate);
        let are_too_many_to_name = count > params::MOST_MEMBERS_NAMED_SINGLY;
        let should_blame_caller = are_too_many_to_name || (count > 1 && (are_one_release || are_majority()));
        BadMembers { candidates, are_one_release, should_blame_caller }
    }

    /// Whether `broader` already says that the caller rose as a whole, so that these members need no naming.
    fn are_covered_by(&self, broader: &Candidate) -> bool {
        let says_caller_rose = broader.is_alerting() && broader.rule != DetectionRule::Dominance;
        says_caller_rose && (self.should_blame_caller || self.are_outweighed_by(broader))
    }

    /// Whether the whole caller's excess is well beyond what these members explain.
    fn are_outweighed_by(&self, broader: &Candidate) -> bool {
        // A member that has stopped explains nothing of a rise that goes on, nor the other way round.
        let comparable = self.candidates.iter().filter(|it| it.episode.ongoing == broader.episode.ongoing);
        let explained: f64 = comparable.map(|it| it.episode.excess()).sum();
        broader.episode.excess() > params::CALLER_OVER_MEMBERS_FACTOR * explained
    }

    /// A copy of one member's candidate that blames the caller instead, and the release if they all run it.
    fn widen_to_caller(&self, candidate: &Candidate) -> Candidate {
        let mut widened = candidate.clone();
        widened.slice = widened.slice.without(&MEMBER);
        widened.slice.is_release = self.are_one_release;
        if !self.are_one_release {
            widened.slice = widened.slice.without(&[Dim::ShortAgent]);
        }
        widened
    }
}

/// How many members of the same caller make the candidate's main operation at a time.
fn active_member_count(traffic: &Traffic, candidate: &Candidate) -> f64 {
    let caller = candidate.slice.caller();
    let streams = traffic.of_operation(candidate.slice.operation()).filter(|stream| Some(stream[0].caller) == caller);
    traffic.member_load(&Vec::from_iter(streams.flatten()), candidate.span()).members
}

/// Merges the candidates that describe the same trouble into the best of them. A suppressed one is dropped instead,
/// unless it is only too small or too early.
fn absorb_all(accounts: Accounts, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    accounts.sort_best_first(&mut candidates);
    // A candidate that blames one member must lead, or the merged finding would name only the caller. The sort is
    // stable, so the best still come first otherwise.
    candidates.sort_by_key(|candidate| Reverse(blames_one_member(candidate)));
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
        && second.episode.rise_time <= SHORTEST_SCALE
        && second.episode.score >= params::LEAST_SECOND_LOOP_SCORE;
    let is_long_after = second.time.start - first.time.start > params::SECOND_LOOP_AFTER;
    let shares_operation = a.slice.operations.iter().any(|operation| b.slice.operations.contains(operation));
    a.is_alerting() && b.is_alerting() && is_step && is_long_after && !shares_operation
}

/// Whether `other` should replace `lead` as the two merge. An operation that is being throttled leads. Otherwise an
/// operation that began to fail leads an operation that only grew, unless the failing one is far smaller.
fn should_lead(traffic: &Traffic, other: &Candidate, lead: &Candidate) -> bool {
    if !other.is_alerting() {
        return false;
    }
    // The choice is between different operations. If both are about the lead's operation, their ranking stands.
    if other.slice.operations.contains(&lead.slice.operation()) {
        return false;
    }
    if is_throttled(traffic, lead) {
        return false;
    }
    let lead_only_grew = lead.rule == DetectionRule::Growth && lead.new_error.is_none();
    let other_began_to_fail = other.rule == DetectionRule::Errors;
    let other_is_large_enough = lead.episode.level <= params::MOST_GROWING_TO_FAILING_RATIO * other.episode.level;
    if lead_only_grew && other_began_to_fail && other_is_large_enough {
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
    // A slice that lists its label sets would match no calls of another operation.
    if lead.slice.label_sets.is_none() {
        other.slice.operations.retain(|operation| !lead.slice.operations.contains(operation));
        lead.slice.operations.extend(other.slice.operations);
    }
}
