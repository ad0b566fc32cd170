//! One member far above its peers. It needs no past and no times, so it sees a runaway older than both.
//!
//! A member is high if its rate is at least `peer_factor` times the median member's, and ordinary otherwise. A culprit
//! is one or more high members that are judged together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::narrow::narrow;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{EMPTY, Kind, MemberKey, Set, Sym};
use crate::series::stats::{log_spread, median};
use crate::series::{Episode, overlap};
use crate::traffic::{DataPoint, Member, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Person, Brief, Small, BiggerMember];

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let streams = context.traffic.callers().flat_map(Traffic::streams);
    let fast_enough = streams.filter(|stream| context.could_run_away(stream, context.thresholds.min_per_hour));
    Ok(fast_enough.flat_map(|stream| outliers(context, stream)).collect())
}

/// The candidates for the members that make one caller's calls of one operation far faster than its median member.
fn outliers(context: &RuleContext, stream: &[DataPoint]) -> Vec<Candidate> {
    let traffic = context.traffic;
    let members = &traffic.members(traffic.unthrottled(stream));
    // If most members make only a call or two, any long-lived member would stand far above their median.
    if are_short_lived(traffic, stream, members) {
        return Vec::new();
    }
    let high_from = context.thresholds.peer_factor * median(members.iter().map(|member| traffic.lifetime_rate(member)));
    let (high, ordinary): (Vec<&Member>, Vec<&Member>) =
        members.iter().partition(|member| traffic.lifetime_rate(member) >= high_from);
    if high.is_empty() {
        return Vec::new();
    }
    let mut culprits = group_into_culprits(traffic, &high, &ordinary);
    culprits.retain(|culprit| context.could_matter(points_of(culprit), context.thresholds.min_calls));
    culprits.truncate(params::MOST_MEMBERS_JUDGED);
    let fleet = Fleet { context, members, high: &high, high_from };
    let mut found: Vec<Candidate> = culprits.iter().flat_map(|culprit| fleet.judge(culprit)).collect();
    // Among lasting peers, a runaway may itself take a new session each hour, and be too brief in each to alert. So all
    // the high members are also tried as one culprit.
    if high.len() > 1 && !found.iter().any(Candidate::is_alerting) {
        found.extend(fleet.judge(&high).into_iter().filter(|whole| whole.is_alerting() && whole.episode.is_long()));
    }
    found
}

/// Whether most of the members are too brief to be peers: they are stored only as a sum, or make only a few calls.
fn are_short_lived(traffic: &Traffic, stream: &[DataPoint], members: &[Member]) -> bool {
    let in_window = stream.iter().filter(|point| traffic.window.contains(&point.at));
    let stored_as_sum: usize = in_window.map(|point| point.folded_members as usize).sum();
    stored_as_sum > members.len() || median(members.iter().map(|member| member.calls)) < params::LEAST_PEER_CALLS
}

/// Groups the `high` members into culprits, busiest first. Members are one culprit if they share a principal, an
/// address or a session that no `ordinary` member has.
fn group_into_culprits<'m>(
    traffic: &Traffic,
    high: &[&'m Member<'m>],
    ordinary: &[&Member],
) -> Vec<Vec<&'m Member<'m>>> {
    let ordinary_parts: Set<Sym> = ordinary.iter().flat_map(|member| member.key).collect();
    let mut by_name: BTreeMap<[&str; 3], Vec<&Member>> = BTreeMap::new();
    for member in high {
        let key = match distinctive_part(member.key, &ordinary_parts) {
            // Members with the same part get the same key. The part is repeated only to fit the key's type.
            Some(part) => [part; 3],
            None => member.key,
        };
        by_name.entry(key.map(|part| traffic.facts.name(part))).or_default().push(member);
    }
    let mut culprits: Vec<Vec<&Member>> = by_name.into_values().collect();
    culprits.sort_by_key(|culprit| Reverse(culprit.iter().map(|member| member.calls).sum::<f64>() as u64));
    culprits
}

/// The member's principal, or else its address, or else its session, if no ordinary member has that value.
fn distinctive_part(member: MemberKey, ordinary_parts: &Set<Sym>) -> Option<Sym> {
    let [principal, session, address] = member;
    // The session is tried last, as one principal or address may have many sessions.
    [principal, address, session].into_iter().find(|part| *part != EMPTY && !ordinary_parts.contains(part))
}

fn points_of<'c>(members: &[&Member<'c>]) -> Vec<&'c DataPoint> {
    members.iter().flat_map(|member| member.points.iter().copied()).collect()
}

struct Fleet<'a> {
    context: &'a RuleContext<'a>,
    members: &'a [Member<'a>],
    high: &'a [&'a Member<'a>],
    /// The rate that divides the `high` members from the ordinary ones.
    high_from: f64,
}

impl Fleet<'_> {
    /// The candidates for the times when the members of `culprit`, taken together, ran far above the others.
    fn judge(&self, culprit: &[&Member]) -> Vec<Candidate> {
        let context = self.context;
        let traffic = self.context.traffic;
        let peer_rates = self.rates_of_peers(culprit);
        if peer_rates.len() < params::FEWEST_PEERS {
            return Vec::new();
        }
        let has_barely_enough_peers = peer_rates.len() == params::FEWEST_PEERS;
        let margin = if has_barely_enough_peers { params::FEW_PEERS_MARGIN } else { 1.0 };
        let peer_factor = margin * context.thresholds.peer_factor;
        let peer_median = median(peer_rates.iter().copied());
        let threshold = self.runaway_threshold(&peer_rates, peer_median, peer_factor);

        let points = points_of(culprit);
        // `Schedule` and `Habit` look for earlier runs in this series. A run by any high member counts for them.
        let series_of_all_high = traffic.series(points_of(self.high));
        let judge = |episode: &Episode| {
            let slice = narrow(traffic, &points, &episode.span);
            let candidate = context.candidate(Kind::Runaway, DetectionRule::Peers, slice, episode);
            let suspect = Suspect { peer_factor, ..Suspect::new(context, &points, &series_of_all_high, &candidate) };
            Some(suspect.apply_suppressions(SUPPRESSIONS))
        };
        let episodes = traffic.series(points.iter().copied()).episodes_above(threshold, peer_median);
        context.select_candidates(&episodes, context.thresholds.min_calls, judge)
    }

    /// The rate at which a member stands far above its peers. It is the highest of four thresholds.
    fn runaway_threshold(&self, peer_rates: &[f64], peer_median: f64, peer_factor: f64) -> f64 {
        let multiple_of_median = peer_factor * peer_median;

        // The top of a fleet that is merely uneven stays under these two. The spread is a standard deviation of
        // logarithms, so `exp` turns it into a factor.
        let beyond_spread = (params::PEER_DEVIATIONS * log_spread(peer_rates)).exp() * peer_median;
        let busiest_ordinary = peer_rates.iter().copied().filter(|rate| *rate < self.high_from).fold(0.0, f64::max);
        let multiple_of_busiest = params::LEAST_FACTOR_OVER_PEERS * busiest_ordinary;

        // Many times a tiny rate is still too few calls to matter.
        let least_rise_over_median = peer_median + self.context.thresholds.min_per_hour;
        multiple_of_median.max(beyond_spread).max(multiple_of_busiest).max(least_rise_over_median)
    }

    /// The rates of the other members, while those of `culprit` were active.
    fn rates_of_peers(&self, culprit: &[&Member]) -> Vec<f64> {
        let own: Set<MemberKey> = culprit.iter().map(|member| member.key).collect();
        let lives = culprit.iter().map(|member| member.life.clone());
        let life = lives.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let is_peer = |member: &&Member| !own.contains(&member.key) && !overlap(&member.life, &life).is_empty();
        let rates = self.members.iter().filter(is_peer).map(|peer| self.context.traffic.member_rate(peer, &life));
        rates.filter(|rate| *rate > 0.0).collect()
    }
}
