//! One copy far above its siblings. It needs no past and no times, so it sees a runaway older than both.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::case::Case;
use crate::detect::narrow::narrow;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{Kind, MemberKey, Set, Sym};
use crate::series::stats::{log_spread, median};
use crate::series::{Episode, overlap};
use crate::traffic::{DataPoint, Member, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Person, Brief, Small, BiggerMember];

pub fn candidates(case: &Case) -> Result<Vec<Candidate>> {
    let streams = case.traffic.callers().flat_map(Traffic::streams);
    let fast_enough = streams.filter(|stream| case.could_run_away(stream, case.thresholds.min_per_hour));
    Ok(fast_enough.flat_map(|stream| outliers(case, stream)).collect())
}

/// The candidates for the members that make one caller's calls of one operation far faster than its median member.
fn outliers(case: &Case, stream: &[DataPoint]) -> Vec<Candidate> {
    let traffic = case.traffic;
    let members = &traffic.members(traffic.unthrottled(stream));
    if are_short_lived(traffic, stream, members) {
        return Vec::new();
    }
    let threshold = case.thresholds.peer_factor * median(members.iter().map(|member| traffic.lifetime_rate(member)));
    let (high, ordinary): (Vec<&Member>, Vec<&Member>) =
        members.iter().partition(|member| traffic.lifetime_rate(member) >= threshold);
    if high.is_empty() {
        return Vec::new();
    }
    let mut culprits = culprits(traffic, &high, &ordinary);
    culprits.retain(|copies| case.could_matter(points_of(copies), case.thresholds.min_calls));
    culprits.truncate(params::MOST_MEMBERS_JUDGED);
    let fleet = Fleet { case, members, high: &high, threshold };
    let mut found: Vec<Candidate> = culprits.iter().flat_map(|copies| fleet.judge(copies)).collect();
    // A runaway that takes a new session each hour is brief in each.
    if high.len() > 1 && !found.iter().any(Candidate::is_alerting) {
        found.extend(fleet.judge(&high).into_iter().filter(|whole| whole.is_alerting() && whole.episode.is_long()));
    }
    found
}

/// Whether most of the members are too brief to be peers: they are stored only as a sum, or make only a few calls.
fn are_short_lived(traffic: &Traffic, stream: &[DataPoint], members: &[Member]) -> bool {
    let in_window = stream.iter().filter(|point| traffic.window.contains(&point.at));
    let unnamed: usize = in_window.map(|point| point.folded as usize).sum();
    unnamed > members.len() || median(members.iter().map(|member| member.calls)) < params::LEAST_PEER_CALLS
}

/// Groups the `high` members into culprits, busiest first. Members are one culprit if they share a principal, an
/// address or a session that no `ordinary` member has.
fn culprits<'m>(traffic: &Traffic, high: &[&'m Member<'m>], ordinary: &[&Member]) -> Vec<Vec<&'m Member<'m>>> {
    let taken: Set<Sym> = ordinary.iter().flat_map(|member| member.key).collect();
    let mut by_name: BTreeMap<[&str; 3], Vec<&Member>> = BTreeMap::new();
    for member in high {
        let [principal, session, address] = member.key;
        let telling = [principal, address, session].into_iter().find(|part| *part != 0 && !taken.contains(part));
        // The telling part stands for the whole key, so that the copies which share it fall together.
        let key = telling.map_or(member.key, |part| [part; 3]);
        by_name.entry(key.map(|part| traffic.facts.name(part))).or_default().push(member);
    }
    let mut culprits: Vec<Vec<&Member>> = by_name.into_values().collect();
    culprits.sort_by_key(|copies| Reverse(copies.iter().map(|copy| copy.calls).sum::<f64>() as u64));
    culprits
}

fn points_of<'c>(members: &[&Member<'c>]) -> Vec<&'c DataPoint> {
    members.iter().flat_map(|member| member.points.iter().copied()).collect()
}

struct Fleet<'a> {
    case: &'a Case<'a>,
    members: &'a [Member<'a>],
    /// The members at or above `threshold`.
    high: &'a [&'a Member<'a>],
    threshold: f64,
}

impl Fleet<'_> {
    /// The candidates for the times when `copies`, taken together as one culprit, ran far above the other members.
    fn judge(&self, copies: &[&Member]) -> Vec<Candidate> {
        let case = self.case;
        let traffic = self.case.traffic;
        let rates = self.rates_of_peers(copies);
        if rates.len() < params::FEWEST_PEERS {
            return Vec::new();
        }
        let margin = if rates.len() > params::FEWEST_PEERS { 1.0 } else { params::FEW_PEERS_MARGIN };
        let peer_factor = margin * case.thresholds.peer_factor;
        let usual = median(rates.iter().copied());
        let threshold = self.runaway_threshold(&rates, usual, peer_factor);

        let points = points_of(copies);
        // Big runs by any member are a precedent for this one.
        let anyones = traffic.series(points_of(self.high));
        let judge = |episode: &Episode| {
            let slice = narrow(traffic, &points, &episode.span);
            let candidate = case.candidate(Kind::Runaway, DetectionRule::Peers, slice, episode);
            Some(Suspect { peer_factor, ..Suspect::new(case, &points, &anyones, &candidate) }.tried(SUPPRESSIONS))
        };
        let episodes = traffic.series(points.iter().copied()).episodes_above(threshold, usual);
        case.pick(&episodes, case.thresholds.min_calls, judge)
    }

    /// The rate at which a member stands far above peers with these `rates`, whose median is `usual`.
    fn runaway_threshold(&self, rates: &[f64], usual: f64, peer_factor: f64) -> f64 {
        let busiest_ordinary = rates.iter().copied().filter(|rate| *rate < self.threshold).fold(0.0, f64::max);
        let factor_for_spread = (params::PEER_DEVIATIONS * log_spread(rates)).exp();
        let above_median = peer_factor.max(factor_for_spread) * usual;
        above_median.max(params::CLEAR_GAP * busiest_ordinary).max(usual + self.case.thresholds.min_per_hour)
    }

    /// The rates of the other members, while these `copies` were at work.
    fn rates_of_peers(&self, copies: &[&Member]) -> Vec<f64> {
        let own: Set<MemberKey> = copies.iter().map(|member| member.key).collect();
        let lives = copies.iter().map(|member| member.life.clone());
        let life = lives.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let is_peer = |member: &&Member| !own.contains(&member.key) && !overlap(&member.life, &life).is_empty();
        let rates = self.members.iter().filter(is_peer).map(|peer| self.case.traffic.member_rate(peer, &life));
        rates.filter(|rate| *rate > 0.0).collect()
    }
}
