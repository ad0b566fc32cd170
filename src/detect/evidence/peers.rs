//! One copy far above its siblings. It needs no past and no times, so it sees a runaway older than both.

use std::collections::BTreeMap;

use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, Suspect};
use crate::detect::series::stats::{log_spread, median};
use crate::detect::series::tuning::{LONG, TOWERS};
use crate::detect::series::{Episode, Span, overlap};
use crate::detect::slice::narrow;
use crate::detect::traffic::Member;
use crate::detect::{Cell, Traffic};
use crate::model::evidence::{Basis, Excuse};
use crate::model::{Kind, Set, Sym};

/// A runaway stands this far above the busiest of the rest, and this many deviations above them on a log scale.
/// The top of a merely uneven fleet does neither.
pub const CLEAR_GAP: f64 = 3.0;
const DEVIATIONS: f64 = 4.0;
/// Sessions that are opened for a call or two are no measure of one that is kept.
const LEAST_PEER_CALLS: f64 = 5.0;
/// Two peers say little, and one says nothing.
const FEWEST_PEERS: usize = 2;
/// More is asked with so few, and where nothing shows whether the member is simply bigger.
const MARGIN: f64 = 2.0;
/// Beyond this many bad copies, the fleet's total shows the trouble.
const MOST_JUDGED: usize = 10;

pub fn candidates(case: &Case) -> Vec<Candidate> {
    let streams = case.traffic.callers().flat_map(Traffic::streams);
    let busy = streams.filter(|stream| case.could_matter(*stream, case.thresholds.min_calls));
    busy.flat_map(|stream| outliers(case, stream)).collect()
}

fn outliers(case: &Case, stream: &[Cell]) -> Vec<Candidate> {
    let (traffic, least) = (case.traffic, case.thresholds.min_calls);
    let members = &traffic.members(traffic.served(stream));
    let passing = stream.iter().filter(|cell| traffic.window.contains(&cell.at)).map(|cell| cell.folded as usize);
    let line = case.thresholds.peer_factor * median(members.iter().map(|it| lifetime_rate(traffic, it)));
    let (high, ordinary): (Vec<&Member>, Vec<&Member>) =
        members.iter().partition(|it| lifetime_rate(traffic, it) >= line);
    if high.is_empty()
        || passing.sum::<usize>() > members.len()
        || median(members.iter().map(|it| it.calls)) < LEAST_PEER_CALLS
    {
        return Vec::new();
    }
    // Copies that share a principal, an address or a session which no ordinary one has are one culprit.
    let taken: Set<Sym> = ordinary.iter().flat_map(|it| it.copy).collect();
    let mut culprits: BTreeMap<[&str; 3], Vec<&Member>> = BTreeMap::new();
    for member in &high {
        let [principal, session, address] = member.copy;
        let own = [principal, address, session].into_iter().find(|part| *part != 0 && !taken.contains(part));
        let key = own.map_or(member.copy, |part| [part; 3]);
        culprits.entry(key.map(|part| traffic.facts.name(part))).or_default().push(member);
    }
    let mut culprits: Vec<Vec<&Member>> = culprits.into_values().collect();
    culprits.retain(|copies| case.could_matter(cells_of(copies), least));
    culprits.sort_by_key(|copies| std::cmp::Reverse(copies.iter().map(|it| it.calls).sum::<f64>() as u64));
    let fleet = Fleet { case, members, high: &high, line };
    let mut found: Vec<Candidate> = culprits.iter().take(MOST_JUDGED).flat_map(|copies| fleet.judge(copies)).collect();
    // A runaway that takes a new session each hour is brief in each.
    if high.len() > 1 && !found.iter().any(Candidate::is_loud) {
        found.extend(fleet.judge(&high).into_iter().filter(|it| it.is_loud() && it.episode.held >= LONG));
    }
    found
}

fn lifetime_rate(traffic: &Traffic, member: &Member) -> f64 {
    member.calls / traffic.timeline.hours(&member.life)
}

fn cells_of<'c>(members: &[&Member<'c>]) -> Vec<&'c Cell> {
    members.iter().flat_map(|it| it.cells.iter().copied()).collect()
}

struct Fleet<'a> {
    case: &'a Case<'a>,
    members: &'a [Member<'a>],
    /// The members at or above `line`.
    high: &'a [&'a Member<'a>],
    line: f64,
}

impl Fleet<'_> {
    fn judge(&self, copies: &[&Member]) -> Vec<Candidate> {
        let (Fleet { case, .. }, traffic, cells) = (self, self.case.traffic, cells_of(copies));
        let own: Set<[Sym; 3]> = copies.iter().map(|it| it.copy).collect();
        let life = copies.iter().map(|it| it.life.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let life = life.unwrap_or_default();
        let peers = self.members.iter().filter(|it| !own.contains(&it.copy) && !overlap(&it.life, &life).is_empty());
        let rates: Vec<f64> = peers.map(|it| traffic.member_rate(it, &life)).filter(|rate| *rate > 0.0).collect();
        let (usual, margin) = (median(rates.iter().copied()), if rates.len() > FEWEST_PEERS { 1.0 } else { MARGIN });
        let busiest = rates.iter().copied().filter(|rate| *rate < self.line).fold(0.0, f64::max);
        let times = (margin * case.thresholds.peer_factor).max((DEVIATIONS * log_spread(&rates)).exp());
        let line = (times * usual).max(CLEAR_GAP * busiest).max(usual + case.thresholds.min_per_hour);
        // Big runs by any member are a precedent for this one.
        let anyones = traffic.series(cells_of(self.high));
        let judge = |episode: &Episode| {
            let candidate =
                case.candidate(Kind::Runaway, Basis::Peers, narrow(traffic, &cells, &episode.span), episode);
            let suspect = Suspect { case, cells: &cells, series: &anyones, candidate: &candidate };
            let mut candidate = suspect.tried(&[excuses::routine, excuses::person, excuses::burst, excuses::small]);
            let size = self.size(&own, &episode.span).or((!candidate.has_onset).then_some(MARGIN)).unwrap_or(1.0);
            if candidate.is_loud() && episode.level < size * margin * case.thresholds.peer_factor * usual {
                candidate.excuse = Some(Excuse::BiggerMember { times: episode.level / usual });
            }
            (rates.len() >= FEWEST_PEERS).then_some(candidate)
        };
        case.pick(&traffic.series(cells.iter().copied()).episodes_above(line, usual), case.thresholds.min_calls, judge)
    }

    /// How many times its peers the culprit makes of the caller's other operations, if anyone makes any.
    fn size(&self, own: &Set<[Sym; 3]>, span: &Span) -> Option<f64> {
        let (traffic, first) = (self.case.traffic, self.members[0].cells[0]);
        let others = traffic
            .of_caller(first.caller)
            .iter()
            .filter(|it| it.operation != first.operation && span.contains(&it.at));
        let members = traffic.members(others);
        let [ours, theirs] = [true, false].map(|ours| {
            median(members.iter().filter(|it| own.contains(&it.copy) == ours).map(|it| lifetime_rate(traffic, it)))
        });
        (!members.is_empty()).then(|| (ours / theirs).clamp(1.0, TOWERS))
    }
}
