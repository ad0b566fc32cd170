//! Sets a member against the rest of its caller, over the same time.

use super::account_part::AccountPart;
use crate::detect::params::LEAST_FACTOR_OVER_PEERS;
use crate::model::evidence::Lifetimes;
use crate::model::{Dim, EMPTY, Finding, Kind, Peers, Sym};
use crate::series::stats::median;
use crate::traffic::{MEMBER, Member, Traffic};

/// A member that has lived this many times as long as its peers was probably left behind.
const LEAST_LIFETIME_FACTOR: f64 = 5.0;
const PEERS_SHOWN: usize = 5;

/// Adds the rates and lifetimes of a runaway member's peers, which are its caller's other members. Does nothing unless
/// the culprit is a member, and is far busier than their median.
pub fn add(finding: &mut Finding, account_part: &AccountPart) {
    if finding.kind != Kind::Runaway {
        return;
    }
    let Some(named_by) = MEMBER.into_iter().find(|dim| finding.culprit.contains_key(dim)) else { return };
    let traffic = account_part.traffic;
    let peers = peers_of(account_part);
    let peer_rates = ranked_rates(account_part, &peers, named_by);
    let median_per_hour = median(peer_rates.iter().map(|(_, rate)| *rate));
    if peer_rates.is_empty() || finding.per_hour < LEAST_FACTOR_OVER_PEERS * median_per_hour {
        return;
    }
    finding.peers = Some(Peers { count: peer_rates.len(), median_per_hour });
    // A member with no usual rate of its own is expected to match its peers.
    let own_usual = finding.expected_per_hour.filter(|usual| *usual > 0.0);
    finding.expected_per_hour = Some(own_usual.unwrap_or(median_per_hour));
    finding.chart.top_peers =
        peer_rates.iter().take(PEERS_SHOWN).map(|&(name, rate)| (traffic.facts.show(name), rate)).collect();
    finding.figures.lifetimes = lifetimes_if_outlived(account_part, &peers);
}

/// The other members of the culprit's caller. The culprit's calls by another agent are still its own.
fn peers_of<'a>(account_part: &AccountPart<'a>) -> Vec<Member<'a>> {
    let traffic = account_part.traffic;
    let culprit = account_part.lead_culprit().slice.without(&[Dim::ShortAgent]);
    let mut others = account_part.caller_points();
    others.retain(|point| !culprit.is_culprit(traffic.label_set(point)));
    traffic.members(others)
}

/// The name and calls an hour of each peer that made any calls, busiest first.
fn ranked_rates(account_part: &AccountPart, peers: &[Member], named_by: Dim) -> Vec<(Sym, f64)> {
    let traffic = account_part.traffic;
    let rates = peers.iter().map(|peer| (name_of(traffic, peer, named_by), rate_of(account_part, peer)));
    traffic.facts.ranked(rates.filter(|(_, rate)| *rate > 0.0))
}

/// The culprit's lifetime and its peers' median, in hours, if it has lived far longer than they have.
fn lifetimes_if_outlived(account_part: &AccountPart, peers: &[Member]) -> Option<Lifetimes> {
    // An export of totals with no timestamps does not show how long a member lived.
    if !account_part.is_timed() {
        return None;
    }
    let traffic = account_part.traffic;
    let lifetime = |member: &Member| traffic.timeline.hours(&member.life);
    let own = traffic.members(account_part.points.iter().copied()).iter().map(lifetime).fold(0.0, f64::max);
    let theirs = median(peers.iter().map(lifetime));
    (own >= LEAST_LIFETIME_FACTOR * theirs).then_some(Lifetimes { own, peers: theirs })
}

/// A member's name in the same dimension as the culprit's, where the log has it.
fn name_of(traffic: &Traffic, member: &Member, named_by: Dim) -> Sym {
    let label_set = traffic.label_set(member.points[0]);
    let names = [named_by, Dim::Session, Dim::SourceIp, Dim::Principal].map(|dim| label_set[dim]);
    names.into_iter().find(|name| *name != EMPTY).unwrap_or(EMPTY)
}

/// A peer's calls an hour while it lived. Without times its lifetime is not known, so the incident's hours are used.
fn rate_of(account_part: &AccountPart, peer: &Member) -> f64 {
    if account_part.is_timed() {
        return account_part.traffic.member_rate(peer, account_part.measured());
    }
    Traffic::calls(peer.points.iter().copied(), account_part.measured()) / account_part.hours()
}
