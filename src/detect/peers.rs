//! One copy far above its siblings. It needs no history and no times, so it sees a runaway older than both.

use std::ops::Range;

use super::suspicion::{Basis, PeerGroup, Suspicion};
use super::{Case, Cell, Traffic, narrow, stats, surge};
use crate::model::{Dim, Kind, Map, Set, Sym, words};

/// More bad copies than this are one finding about their caller.
const MOST_SEPARATE: usize = 3;
/// A runaway stands this far above the busiest of the rest, and this many deviations above them on a log scale.
/// The top of a merely uneven fleet does neither.
const CLEAR_GAP: f64 = 3.0;
const DEVIATIONS: f64 = 4.0;
/// A member that is bigger in everything else is excused up to this many times on the operation.
const LARGEST_SIZE: f64 = 10.0;
/// One member with this share of the account's calls matters however slow it is.
const NOTICEABLE_SHARE: f64 = 0.05;
const PEERS_SHOWN: usize = 5;

/// One copy's calls an hour of one operation, in each bin where it made any.
struct Member {
    copy: [Sym; 3],
    agent: Sym,
    rates: Vec<(usize, f64)>,
}

impl Member {
    fn during<'a>(&'a self, span: &'a Range<usize>) -> impl Iterator<Item = f64> + 'a {
        self.rates.iter().filter(|(bin, _)| span.contains(bin)).map(|(_, rate)| *rate)
    }

    fn mean(&self, span: &Range<usize>) -> f64 {
        words::ratio(self.during(span).sum(), self.during(span).count() as f64)
    }

    fn hot_bins(&self, threshold: f64) -> impl Iterator<Item = usize> {
        self.rates.iter().filter(move |(_, rate)| *rate >= threshold).map(|(bin, _)| *bin)
    }
}

pub fn suspect(case: &Case) -> Vec<Suspicion> {
    let busy = |stream: &&[Cell]| Traffic::calls(*stream, &case.traffic.window()) >= case.thresholds.min_calls;
    case.traffic.callers().flat_map(Traffic::streams).filter(busy).flat_map(|stream| outliers(case, stream)).collect()
}

fn members(traffic: &Traffic, stream: &[Cell]) -> Vec<Member> {
    let mut cells: Vec<([Sym; 3], &Cell)> =
        stream.iter().filter(|cell| traffic.is_served(cell)).map(|cell| (traffic.profile(cell).copy(), cell)).collect();
    cells.sort_by_key(|(copy, cell)| (*copy, cell.bin));
    let member = |cells: &[([Sym; 3], &Cell)]| {
        let rate = |same_bin: &[(_, &Cell)]| {
            (
                same_bin[0].1.bin,
                same_bin.iter().map(|(_, cell)| cell.calls).sum::<f64>() / traffic.bins[same_bin[0].1.bin].hours(),
            )
        };
        let (copy, latest) = cells[cells.len() - 1];
        Member {
            copy,
            agent: traffic.profile(latest)[Dim::Agent],
            rates: cells.chunk_by(|a, b| a.1.bin == b.1.bin).map(rate).collect(),
        }
    };
    cells.chunk_by(|a, b| a.0 == b.0).map(member).collect()
}

fn outliers(case: &Case, stream: &[Cell]) -> Vec<Suspicion> {
    let (traffic, all_time) = (case.traffic, 0..case.traffic.bins.len());
    let all = members(traffic, stream);
    // By member and by member-hour: a runaway can outlive its peers, or outnumber them by changing its session.
    let typical = stats::median(all.iter().map(|it| it.mean(&all_time)))
        .min(stats::median(all.iter().flat_map(|it| it.during(&all_time))));
    let recent = traffic.window().start.min(all_time.end.saturating_sub(traffic.sustained()))..all_time.end;
    let (mut remaining, mut found): (Vec<&Member>, _) = (all.iter().collect(), Vec::new());
    for _ in 0..MOST_SEPARATE {
        let peak = stats::reached(remaining.iter().flat_map(|it| it.during(&recent)), traffic.sustained());
        let threshold = (case.thresholds.peer_factor / 2.0 * typical).max(peak / 8.0);
        if remaining.len() < 3 || peak < 2.0 * threshold {
            break;
        }
        let (hot, cold): (Vec<&Member>, Vec<&Member>) =
            remaining.iter().partition(|it| it.hot_bins(threshold).next().is_some());
        let group = worst_group(traffic, &hot, &cold, threshold, &recent);
        let fleet = Fleet { case, stream, group: &group, hot: &hot, cold: &cold, threshold };
        let Some(suspicion) = fleet.judge() else { break };
        found.push(suspicion);
        let judged: Set<[Sym; 3]> = group.iter().map(|it| it.copy).collect();
        remaining.retain(|it| !judged.contains(&it.copy));
    }
    found
}

/// The hot members that are one culprit: the busiest and its other selves, or all of them if they take turns, are
/// many, or alone share a release.
fn worst_group<'m>(
    traffic: &Traffic,
    hot: &[&'m Member],
    cold: &[&Member],
    threshold: f64,
    recent: &Range<usize>,
) -> Vec<&'m Member> {
    let weight = |member: &Member| member.during(recent).filter(|rate| *rate >= threshold).sum::<f64>();
    let names = |member: &Member| member.copy.map(|part| traffic.facts.name(part));
    let Some(worst) = hot.iter().max_by(|a, b| weight(a).total_cmp(&weight(b)).then_with(|| names(a).cmp(&names(b))))
    else {
        return Vec::new();
    };
    let telling: Vec<usize> = (0..3)
        .filter(|&part| worst.copy[part] != 0 && cold.iter().all(|it| it.copy[part] != worst.copy[part]))
        .collect();
    let (selves, others): (Vec<&Member>, Vec<&Member>) = hot
        .iter()
        .partition(|it| it.copy == worst.copy || telling.iter().any(|&part| it.copy[part] == worst.copy[part]));
    let hot_bins = |members: &[&Member]| members.iter().flat_map(|it| it.hot_bins(threshold)).collect::<Set<usize>>();
    let rivals: Vec<&Member> = others.into_iter().filter(|it| weight(it) > 0.0).collect();
    let (own_bins, rival_bins) = (hot_bins(&selves), hot_bins(&rivals));
    let hands_over = rivals.is_empty() && worst.copy[1] != 0
        || !rivals.is_empty()
            && own_bins.intersection(&rival_bins).count() <= 2
            && rival_bins.iter().any(|bin| own_bins.contains(&(bin + 1)) || own_bins.contains(&bin.wrapping_sub(1)));
    let one_release = !rivals.is_empty()
        && rivals.iter().all(|it| it.agent == worst.agent)
        && cold.iter().all(|it| it.agent != worst.agent);
    if hands_over || one_release || rivals.len() >= MOST_SEPARATE { hot.to_vec() } else { selves }
}

struct Fleet<'a> {
    case: &'a Case<'a>,
    stream: &'a [Cell],
    group: &'a [&'a Member],
    hot: &'a [&'a Member],
    cold: &'a [&'a Member],
    threshold: f64,
}

impl Fleet<'_> {
    fn heat(&self, members: &[&Member]) -> Vec<f64> {
        let traffic = self.case.traffic;
        let mut series = vec![0.0; traffic.bins.len()];
        for &(bin, rate) in members.iter().flat_map(|it| &it.rates).filter(|(_, rate)| *rate >= self.threshold) {
            series[bin] += rate * traffic.bins[bin].hours();
        }
        series
    }

    /// The group's worst episode in the window, unless hot members are a habit of this fleet.
    fn episode(&self) -> Option<Range<usize>> {
        let traffic = self.case.traffic;
        let (own, anyones) = (self.heat(self.group), self.heat(self.hot));
        let episodes = |series: &[f64]| surge::episodes(traffic, (0..series.len()).filter(|&bin| series[bin] > 0.0));
        let lasts = |span: &Range<usize>| {
            span.end > traffic.window().start
                && span.clone().filter(|&bin| own[bin] > 0.0).count() >= traffic.sustained()
        };
        let calls = |span: &Range<usize>| stats::sum(&own[traffic.in_window(span)]);
        let span = episodes(&own).into_iter().filter(lasts).max_by(|a, b| calls(a).total_cmp(&calls(b)))?;
        (traffic.step > crate::model::HOUR || !surge::is_habit(traffic, &anyones, &episodes(&anyones), &span))
            .then_some(span)
    }

    fn judge(&self) -> Option<Suspicion> {
        let (traffic, span) = (self.case.traffic, self.episode()?);
        let shown = traffic.in_window(&span);
        let level =
            stats::median(self.group.iter().flat_map(|it| it.during(&shown)).filter(|rate| *rate >= self.threshold));
        let peers: Vec<&Member> = self.cold.iter().copied().filter(|it| it.during(&shown).next().is_some()).collect();
        let means: Vec<f64> = peers.iter().map(|it| it.mean(&shown)).collect();
        let median = stats::median(means.iter().copied());
        let busiest = stats::quantile(peers.iter().flat_map(|it| it.during(&shown)), 0.995);

        let copies: Set<[Sym; 3]> =
            self.group.iter().filter(|it| it.during(&span).next().is_some()).map(|it| it.copy).collect();
        let cold_bins = |it: &&&Member| {
            it.rates.iter().filter(|(bin, rate)| *rate < self.threshold && *bin < span.end).count()
                >= traffic.sustained()
        };
        let was_normal = self.group.iter().filter(|it| copies.contains(&it.copy)).any(|it| cold_bins(&it));
        let has_onset = span.start > 0 && (traffic.coverage.timed || span.start >= traffic.least_baseline());
        let size = if was_normal && has_onset { None } else { self.size(&copies, &span) };
        let mut factor = self.case.thresholds.peer_factor * size.unwrap_or(1.0);
        // Two peers say little. So does a fleet that makes no other call to judge the member's size by.
        factor *= if peers.len() < 3 { 2.0 } else { 1.0 } * if size.is_none() && !has_onset { 3.0 } else { 1.0 };
        let is_leadership = !has_onset && was_normal && copies.len() > 1;
        let stands_out = level >= factor * median
            && level >= CLEAR_GAP * busiest
            && (level / median).ln() >= DEVIATIONS * stats::log_spread(&means);
        let cells: Vec<&Cell> =
            self.stream.iter().filter(|cell| copies.contains(&traffic.profile(cell).copy())).collect();
        let excess = stats::sum(&self.heat(self.group)[span.clone()]) * (1.0 - median / level);
        if peers.len() < 2 || !stands_out || is_leadership || !self.case.matters(excess, &span, NOTICEABLE_SHARE) {
            return None;
        }

        let mut top: Vec<([Sym; 3], f64)> = peers.iter().map(|it| it.copy).zip(means).collect();
        top.sort_by(|a, b| {
            b.1.total_cmp(&a.1)
                .then_with(|| a.0.map(|it| traffic.facts.name(it)).cmp(&b.0.map(|it| traffic.facts.name(it))))
        });
        top.truncate(PEERS_SHOWN);
        let normal = match traffic.coverage.timed {
            true => format!(
                "its {} make a median of {} an hour",
                words::plural(peers.len() as u64, "peer"),
                words::about(median)
            ),
            false => format!(
                "its {} made a median of {} each",
                words::plural(peers.len() as u64, "peer"),
                words::about(median * traffic.hours(&shown) / shown.len() as f64)
            ),
        };
        let mut suspicion =
            Suspicion::new(Kind::Runaway, Basis::Peers, narrow::narrow(traffic, cells, &span), span, excess, normal);
        suspicion.has_onset = has_onset;
        suspicion.expected_per_hour = Some(median);
        suspicion.peers = Some(PeerGroup { count: peers.len(), median_per_hour: median, top });
        suspicion.evidence.extend(self.lifetimes());
        Some(suspicion.excuse_if_one_off(traffic, !was_normal))
    }

    /// How many times its peers the group makes of the caller's other operations, if the peers make any.
    fn size(&self, copies: &Set<[Sym; 3]>, span: &Range<usize>) -> Option<f64> {
        let traffic = self.case.traffic;
        let mut calls: Map<([Sym; 3], usize), f64> = Map::default();
        for cell in traffic.of_caller(self.stream[0].caller).iter().filter(|cell| span.contains(&cell.bin)) {
            *calls.entry((traffic.profile(cell).copy(), cell.bin)).or_default() +=
                if cell.operation == self.stream[0].operation { 0.0 } else { cell.calls };
        }
        let [own, peers] = [true, false].map(|ours| {
            stats::median(calls.iter().filter(|((copy, _), _)| copies.contains(copy) == ours).map(|(_, calls)| *calls))
        });
        (own > 0.0 || peers > 0.0).then(|| (own / peers).clamp(1.0, LARGEST_SIZE))
    }

    fn lifetimes(&self) -> Option<String> {
        let traffic = self.case.traffic;
        let lifetime = |member: &&Member| member.rates.iter().map(|(bin, _)| traffic.bins[*bin].hours()).sum::<f64>();
        let (own, peers) =
            (self.group.iter().map(lifetime).fold(0.0, f64::max), stats::median(self.cold.iter().map(lifetime)));
        let sentence = || {
            format!("It has been active for {}; its peers last a median of {}.", words::hours(own), words::hours(peers))
        };
        (traffic.coverage.timed && own >= 5.0 * peers).then(sentence)
    }
}
