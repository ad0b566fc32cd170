//! Each account's callers and operations, ranked. A flagged member gets a row of its own, apart from its fleet.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use super::Dataset;
use super::doubts::doubts;
use super::frame::{Groups, Sums};
use crate::caller::HIDDEN;
use crate::detect::series::Series;
use crate::detect::series::tuning::{LEAST_PAST, PAST, SCALES_HELD};
use crate::detect::{Candidate, Cell, Slice, Thresholds, Traffic};
use crate::figures::Detected;
use crate::model::report::{Account, Caller, Member, Operation, OperationResult, Totals};
use crate::model::words::ratio;
use crate::model::{DAY, Dim, Facts, Finding, HOUR, Kind, MINUTE, Map, Profile, Set, Severity, Sym, Tie, Window};

const MEMBERS_SHOWN: usize = 20;
const TREND_POINTS: usize = 24;
/// How many callers, besides flagged ones, get a series for the chart over time.
const CALLERS_CHARTED: usize = 5;

// The columns that are grouped by. `ROW` is a caller's symbol, or that of a flagged member's name.
const ACCOUNT: usize = 0;
const ROW: usize = 1;
const APART: usize = 2;
const COPY: [usize; 3] = [3, 4, 5];
const OPERATION: usize = 6;
const ERROR: usize = 7;

/// A leaderboard row: a caller, and the finding that sets part of it apart (counting from 1), if any.
type RowKey = (Sym, Sym);

/// A caller, or a member of it, that a finding blames.
struct Flagged<'a> {
    /// Its place among all, counting from 1.
    number: Sym,
    finding: &'a Finding,
    part: &'a Candidate,
}

struct Board<'a> {
    facts: &'a Facts,
    traffic: &'a Traffic<'a>,
    /// Every finding in this account by its place, and by caller those that blame one.
    findings: BTreeMap<usize, &'a Finding>,
    flagged: Map<Sym, Vec<Flagged<'a>>>,
    selected: &'a [bool],
    window: Window,
    thresholds: &'a Thresholds,
}

impl Board<'_> {
    fn flagged(&self, caller: Sym) -> impl Iterator<Item = &Flagged<'_>> {
        self.flagged.get(&caller).into_iter().flatten()
    }

    fn row_of(&self, profile: &Profile) -> RowKey {
        let is_apart = |it: &&Flagged| it.part.slice.is_member() && it.part.slice.is_culprit(profile);
        (profile[Dim::Caller], self.flagged(profile[Dim::Caller]).find(is_apart).map_or(0, |it| it.number))
    }
}

/// Worst account first. Only `selected` profiles are counted.
pub fn leaderboards(
    dataset: &Dataset,
    accounts: &[Traffic],
    detected: &[&Detected],
    selected: &[bool],
    thresholds: &Thresholds,
) -> Result<Vec<Account>> {
    let (facts, window) = (&dataset.facts, dataset.scope.window);
    let board = |traffic| Board {
        facts,
        traffic,
        findings: BTreeMap::new(),
        flagged: Map::default(),
        selected,
        window,
        thresholds,
    };
    let mut boards: Vec<Board> = accounts.iter().map(board).collect();
    let parts =
        detected.iter().enumerate().flat_map(|(at, it)| it.parts.iter().map(move |part| (at, &it.finding, part)));
    for (number, (at, finding, part)) in (1..).zip(parts) {
        let board = &mut boards[part.account];
        board.findings.insert(at, finding);
        let is_blamed = finding.severity > Severity::Info && !matches!(part.tie, Some(Tie::Effect | Tie::Outage));
        if let Some(caller) = part.slice.pin(Dim::Caller).filter(|_| is_blamed && !finding.culprit.is_empty()) {
            board.flagged.entry(caller).or_default().push(Flagged { number, finding, part });
        }
    }
    let account_of: Map<(Sym, Sym), usize> =
        accounts.iter().enumerate().map(|(number, it)| ((it.provider, it.account), number)).collect();
    let mut sums = Sums::new(ERROR + 1);
    for ((profile, calls), _) in facts
        .profiles
        .iter()
        .zip(dataset.calls_by_profile())
        .zip(selected)
        .filter(|((_, calls), chosen)| **chosen && *calls > 0)
    {
        let account = account_of[&profile.tenant()];
        let ((caller, apart), [principal, session, address]) = (boards[account].row_of(profile), profile.copy());
        sums.add(
            [account as Sym, caller, apart, principal, session, address, profile[Dim::Operation], profile[Dim::Error]],
            profile.outcome(),
            calls,
        );
    }
    let groups = sums.group()?;
    let mut rows_of = vec![Vec::new(); accounts.len()];
    (0..groups.totals.len()).for_each(|row| rows_of[groups.key(row, ACCOUNT) as usize].push(row));
    let rank = |(board, rows): (&Board, Vec<usize>)| {
        let heard = || board.findings.values().filter(|finding| !finding.is_muted());
        let severity = heard().map(|finding| finding.severity).max();
        let leads = heard().any(|it| it.is_loud() && it.account == facts.show(board.traffic.account));
        (!rows.is_empty() || leads).then(|| (leads, board.account(&groups, rows, severity)))
    };
    let mut ranked: Vec<(bool, Account)> = boards.par_iter().zip(rows_of).filter_map(rank).collect();
    ranked.sort_by_key(|(leads, it)| Reverse((*leads, it.severity.filter(|it| *it > Severity::Info), it.totals.calls)));
    Ok(ranked.into_iter().map(|(_, account)| account).collect())
}

fn total(groups: &Groups, rows: &[usize]) -> Totals {
    let mut total = Totals::default();
    rows.iter().for_each(|&row| total += groups.totals[row]);
    total
}

impl Board<'_> {
    /// Splits rows by one or two columns, largest part first.
    fn split(&self, groups: &Groups, rows: &[usize], columns: [usize; 2]) -> Vec<([Sym; 2], Totals, Vec<usize>)> {
        let mut parts: Map<[Sym; 2], Vec<usize>> = Map::default();
        rows.iter().for_each(|&row| parts.entry(columns.map(|column| groups.key(row, column))).or_default().push(row));
        let mut parts: Vec<_> = parts.into_iter().map(|(key, rows)| (key, total(groups, &rows), rows)).collect();
        let name = |key: &[Sym; 2]| {
            (self.facts.name(key[0]), if columns[1] == APART { (key[1], "") } else { (0, self.facts.name(key[1])) })
        };
        parts.sort_unstable_by(|a, b| b.1.calls.cmp(&a.1.calls).then_with(|| name(&a.0).cmp(&name(&b.0))));
        parts
    }

    fn results(&self, groups: &Groups, rows: &[usize]) -> Vec<OperationResult> {
        let result = |([operation, error], totals, _): ([Sym; 2], Totals, _)| OperationResult {
            operation: self.facts.show(operation),
            error: self.facts.show_if_known(error),
            calls: totals.calls,
        };
        self.split(groups, rows, [OPERATION, ERROR]).into_iter().map(result).collect()
    }

    fn account(&self, groups: &Groups, rows: Vec<usize>, severity: Option<Severity>) -> Account {
        let (facts, traffic, window) = (self.facts, self.traffic, &self.traffic.window);
        let cells: Vec<&Cell> = traffic.cells.iter().filter(|cell| self.selected[cell.profile as usize]).collect();
        let mut cells_of: Map<RowKey, Vec<&Cell>> = Map::default();
        cells.iter().for_each(|cell| cells_of.entry(self.row_of(traffic.profile(cell))).or_default().push(cell));
        let totals = total(groups, &rows);
        let (hidden, shown): (Vec<_>, Vec<_>) = self
            .split(groups, &rows, [ROW, APART])
            .into_iter()
            .partition(|([caller, _], ..)| facts.name(*caller) == HIDDEN);
        let history = traffic.timeline.before(window.start, PAST);
        let has_history = history.len() >= LEAST_PAST
            && traffic.timeline.length(&history) >= traffic.timeline.length(window).min(DAY);
        let caller = |(rank, ([caller, apart], own, rows)): (usize, ([Sym; 2], Totals, Vec<usize>))| {
            let flagged = self
                .flagged(caller)
                .find(|it| if apart == 0 { !it.part.slice.is_member() } else { it.number == apart });
            let cells = cells_of.get(&(caller, apart)).map_or(&[][..], Vec::as_slice);
            let series = traffic.series(cells.iter().copied());
            // Members are told apart by the first of principal, session and address that differs among those logged.
            let differs = |&(column, _): &(usize, Dim)| {
                let mut known = rows.iter().map(|&row| groups.key(row, column)).filter(|name| *name != 0);
                known.next().is_some_and(|first| known.any(|name| name != first))
            };
            let told_by = COPY
                .into_iter()
                .zip([Dim::Principal, Dim::Session, Dim::SourceIp])
                .find(differs)
                .filter(|_| apart == 0);
            let members = told_by.map(|(column, _)| self.split(groups, &rows, [column; 2])).unwrap_or_default();
            let member = |([name, _], totals, rows): &([Sym; 2], Totals, Vec<usize>)| Member {
                member: facts.show_if_known(*name).unwrap_or("(not logged)".into()),
                totals: *totals,
                operations: self.results(groups, rows),
            };
            Caller {
                caller: flagged
                    .filter(|_| apart != 0)
                    .map_or_else(|| facts.show(caller), |it| self.member_name(&it.part.slice)),
                fleet: (apart != 0).then(|| facts.show(caller)),
                finding: flagged.map(|it| it.finding.id.clone()),
                totals: own,
                share: ratio(own.calls as f64, totals.calls as f64),
                members: told_by.map_or(1, |(_, dim)| self.at_work(cells, dim)),
                members_seen: members.len().max(1),
                vs_usual: Some(series.rate(&history))
                    .filter(|usual| has_history && *usual > 0.0)
                    .map(|usual| series.rate(window) / usual),
                trend: self.trend(&series),
                operations: self.results(groups, &rows),
                top_members: members.iter().take(MEMBERS_SHOWN).map(member).collect(),
                series: if rank < CALLERS_CHARTED || flagged.is_some() { series.rates(window) } else { Vec::new() },
            }
        };
        let operation = |([operation, _], totals, _): ([Sym; 2], Totals, _)| {
            let blames = |Flagged { part, .. }: &Flagged, cell: &Cell| {
                part.kind != Kind::Silence && part.span().contains(&cell.at) && part.slice.holds(traffic, cell)
            };
            let streams = traffic.of_operation(operation).filter(|stream| self.flagged.contains_key(&stream[0].caller));
            let flagged = streams.flatten().filter(|cell| {
                self.selected[cell.profile as usize] && self.flagged(cell.caller).any(|it| blames(it, cell))
            });
            Operation { operation: facts.show(operation), totals, flagged: Traffic::calls(flagged, window) as u64 }
        };
        let regions: Set<Sym> = cells
            .iter()
            .filter(|cell| window.contains(&cell.at))
            .map(|cell| traffic.profile(cell)[Dim::Region])
            .collect();
        let mut regions: Vec<String> = regions.into_iter().filter_map(|region| facts.show_if_known(region)).collect();
        regions.sort_unstable();
        let callers: Vec<Caller> = shown.into_iter().enumerate().map(caller).collect();
        Account {
            provider: facts.show(traffic.provider),
            account: facts.show(traffic.account),
            regions,
            totals,
            hidden_calls: hidden.iter().map(|(_, totals, _)| totals.calls).sum(),
            severity,
            coverage: traffic.coverage.clone(),
            findings: self.findings.keys().copied().collect(),
            doubts: doubts(
                traffic,
                &cells,
                &callers,
                &self.findings.values().copied().collect::<Vec<_>>(),
                self.thresholds,
            ),
            has_past: window.end >= LEAST_PAST + if traffic.coverage.timed { SCALES_HELD as usize } else { 1 },
            callers,
            operations: self.split(groups, &rows, [OPERATION; 2]).into_iter().map(operation).collect(),
            stretches: traffic.timeline.stretches[window.clone()].to_vec(),
            series: traffic.series(cells).rates(window),
        }
    }

    /// How many values of `dim` are at work at a typical time. One that hands over to the next is not two.
    fn at_work(&self, cells: &[&Cell], dim: Dim) -> usize {
        let (traffic, window) = (self.traffic, &self.traffic.window);
        let mut lives: Map<Sym, [usize; 2]> = Map::default();
        for cell in cells.iter().filter(|cell| window.contains(&cell.at) && traffic.profile(cell)[dim] != 0) {
            let [first, last] = lives.entry(traffic.profile(cell)[dim]).or_insert([cell.at; 2]);
            (*first, *last) = (cell.at.min(*first), cell.at.max(*last));
        }
        // For each stretch: how many begin in it, end in it, and do both.
        let mut events = vec![[0; 3]; window.end];
        for &[first, last] in lives.values() {
            events[first][0] += 1;
            events[last][1] += 1;
            events[first][2] += usize::from(first == last);
        }
        let (mut entering, mut counts) = (0, Vec::new());
        for at in window.clone() {
            let [begin, end, within] = events[at];
            let leaving = entering + begin - end;
            counts.push((entering.max(leaving) + within, traffic.timeline.stretches[at].length()));
            entering = leaving;
        }
        counts.retain(|(members, _)| *members > 0);
        counts.sort_unstable();
        let mut left = counts.iter().map(|(_, length)| length).sum::<i64>() / 2;
        let is_past_half = |(_, length): &&(usize, i64)| {
            left -= length;
            left < 0
        };
        counts.iter().find(is_past_half).map_or(1, |(members, _)| *members)
    }

    fn trend(&self, series: &Series) -> Vec<Option<f64>> {
        let (traffic, stretches) = (self.traffic, &self.traffic.timeline.stretches);
        let longest = stretches[traffic.window.clone()].iter().map(|stretch| stretch.length()).fold(MINUTE, i64::max);
        let longest = if longest > HOUR && longest < 2 * HOUR { HOUR } else { longest };
        let points =
            if traffic.coverage.timed { TREND_POINTS.min((self.window.length() / longest) as usize) } else { 0 };
        let mut parts = vec![(0.0, 0.0); points];
        for at in traffic.window.clone() {
            let place = (stretches[at].start - self.window.start) as f64 / self.window.length() as f64;
            if let Some((calls, hours)) = parts.get_mut((place * points as f64 + 1e-9) as usize) {
                *calls += series.calls(&(at..at + 1));
                *hours += stretches[at].hours();
            }
        }
        parts.into_iter().map(|(calls, hours)| (hours > 0.0).then(|| (calls / hours * 10.0).round() / 10.0)).collect()
    }

    /// A principal names itself; a session or an address needs its caller in front.
    fn member_name(&self, slice: &Slice) -> String {
        let names =
            [slice.pin(Dim::Principal).or(slice.pin(Dim::Caller)), slice.pin(Dim::Session), slice.pin(Dim::SourceIp)];
        names.into_iter().flatten().map(|name| self.facts.show(name)).collect::<Vec<_>>().join("/")
    }
}
