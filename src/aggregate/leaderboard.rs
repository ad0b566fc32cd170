//! Each account's callers and operations, ranked. A flagged member gets a row of its own, apart from its fleet.

use std::cmp::Reverse;

use anyhow::Result;
use rayon::prelude::*;

use super::Dataset;
use super::frame::{Groups, Sums};
use crate::caller::HIDDEN;
use crate::detect::{Detected, Traffic};
use crate::model::report::{Account, Caller, Member, Operation, OperationResult, Totals};
use crate::model::words::ratio;
use crate::model::{Dim, Facts, Kind, Map, Profile, Set, Severity, Sym, Window};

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

struct Board<'a> {
    facts: &'a Facts,
    traffic: &'a Traffic<'a>,
    /// This account's findings that name a caller, by their place among all.
    flagged: Vec<(Sym, &'a Detected)>,
    selected: &'a [bool],
    window: Window,
}

impl Board<'_> {
    fn row_of(&self, profile: &Profile) -> RowKey {
        let apart = self.flagged.iter().find(|(_, it)| it.slice.is_member() && it.slice.is_culprit(profile));
        (profile[Dim::Caller], apart.map_or(0, |(number, _)| *number))
    }
}

/// Worst account first. Only `selected` profiles are counted.
pub fn leaderboards(
    dataset: &Dataset,
    accounts: &[Traffic],
    detected: &[Detected],
    selected: &[bool],
) -> Result<Vec<Account>> {
    let facts = &dataset.facts;
    let mut boards: Vec<Board> = accounts
        .iter()
        .map(|traffic| Board { facts, traffic, flagged: Vec::new(), selected, window: dataset.scope.window })
        .collect();
    for (number, it) in (1..)
        .zip(detected)
        .filter(|(_, it)| it.finding.severity > Severity::Info && it.slice.pin(Dim::Caller).is_some())
    {
        boards[it.account].flagged.push((number, it));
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
    let mut ranked: Vec<Account> = boards
        .par_iter()
        .zip(rows_of)
        .enumerate()
        .filter_map(|(number, (board, rows))| {
            let severity = detected
                .iter()
                .filter(|it| it.account == number && it.finding.muted.is_none())
                .map(|it| it.finding.severity)
                .max();
            (!rows.is_empty() || severity.is_some()).then(|| board.account(&groups, rows, severity))
        })
        .collect();
    ranked.sort_by_key(|account| Reverse((account.severity.filter(|it| *it > Severity::Info), account.totals.calls)));
    Ok(ranked)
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
        let (facts, traffic, window) = (self.facts, self.traffic, self.traffic.window());
        let cells = || traffic.cells().iter().filter(|cell| self.selected[cell.profile as usize]);
        let mut cells_of: Map<RowKey, Vec<_>> = Map::default();
        cells().for_each(|cell| cells_of.entry(self.row_of(traffic.profile(cell))).or_default().push(cell));
        let totals = total(groups, &rows);
        let (hidden, shown): (Vec<_>, Vec<_>) = self
            .split(groups, &rows, [ROW, APART])
            .into_iter()
            .partition(|([caller, _], ..)| facts.name(*caller) == HIDDEN);
        let caller = |(rank, ([caller, apart], own, rows)): (usize, ([Sym; 2], Totals, Vec<usize>))| {
            let is_about = |(number, it): &&(Sym, &Detected)| {
                if apart == 0 {
                    !it.slice.is_member() && it.slice.pin(Dim::Caller) == Some(caller)
                } else {
                    *number == apart
                }
            };
            let flagged = self.flagged.iter().find(is_about).map(|(_, it)| it);
            let series = traffic.series(cells_of.get(&(caller, apart)).into_iter().flatten().copied());
            // Members are told apart by the first of principal, session and address that differs among them.
            let differs =
                |column: &usize| rows.iter().any(|&row| groups.key(row, *column) != groups.key(rows[0], *column));
            let members = COPY
                .into_iter()
                .find(differs)
                .filter(|_| apart == 0)
                .map(|column| self.split(groups, &rows, [column; 2]))
                .unwrap_or_default();
            let member = |([name, _], totals, rows): &([Sym; 2], Totals, Vec<usize>)| Member {
                member: facts.show_if_known(*name).unwrap_or("(not logged)".into()),
                totals: *totals,
                operations: self.results(groups, rows),
            };
            let history = traffic.week_before(window.start);
            let has_history = history.len() >= traffic.least_baseline()
                && traffic.hours(&history) >= traffic.hours(&window).min(24.0);
            Caller {
                caller: flagged.filter(|_| apart != 0).map_or_else(|| facts.show(caller), |it| member_name(it)),
                fleet: (apart != 0).then(|| facts.show(caller)),
                finding: flagged.map(|it| it.finding.id.clone()),
                totals: own,
                share: ratio(own.calls as f64, totals.calls as f64),
                members: members.len().max(1),
                vs_usual: Some(traffic.rate(&series, &history))
                    .filter(|usual| has_history && *usual > 0.0)
                    .map(|usual| traffic.rate(&series, &window) / usual),
                trend: self.trend(&series),
                operations: self.results(groups, &rows),
                top_members: members.iter().take(MEMBERS_SHOWN).map(member).collect(),
                series: if rank < CALLERS_CHARTED || flagged.is_some() {
                    traffic.rates(&series)[window.clone()].to_vec()
                } else {
                    Vec::new()
                },
            }
        };
        let operation = |([operation, _], totals, _): ([Sym; 2], Totals, _)| {
            let blames = |it: &Detected, cell| it.finding.kind != Kind::Silence && it.slice.holds(traffic, cell);
            let flagged = traffic.of_operation(operation).flatten().filter(|cell| {
                self.selected[cell.profile as usize]
                    && self.flagged.iter().any(|(_, it)| blames(it, cell) && it.span.contains(&cell.bin))
            });
            Operation { operation: facts.show(operation), totals, flagged: Traffic::calls(flagged, &window) as u64 }
        };
        let regions: Set<Sym> =
            cells().filter(|cell| window.contains(&cell.bin)).map(|cell| traffic.profile(cell)[Dim::Region]).collect();
        let mut regions: Vec<String> = regions.into_iter().filter_map(|region| facts.show_if_known(region)).collect();
        regions.sort_unstable();
        Account {
            provider: facts.show(traffic.provider),
            account: facts.show(traffic.account),
            regions,
            totals,
            hidden_calls: hidden.iter().map(|(_, totals, _)| totals.calls).sum(),
            severity,
            coverage: traffic.coverage.clone(),
            callers: shown.into_iter().enumerate().map(caller).collect(),
            operations: self.split(groups, &rows, [OPERATION; 2]).into_iter().map(operation).collect(),
            bins: traffic.bins[window.clone()].to_vec(),
            series: traffic.rates(&traffic.series(cells()))[window.clone()].to_vec(),
        }
    }

    fn trend(&self, series: &[f64]) -> Vec<Option<f64>> {
        let traffic = self.traffic;
        let points =
            if traffic.coverage.timed { TREND_POINTS.min((self.window.length() / traffic.step) as usize) } else { 0 };
        let mut parts = vec![(0.0, 0.0); points];
        for bin in traffic.window() {
            let place = (traffic.bins[bin].start - self.window.start) as f64 / self.window.length() as f64;
            if let Some((calls, hours)) = parts.get_mut((place * points as f64 + 1e-9) as usize) {
                *calls += series[bin];
                *hours += traffic.bins[bin].hours();
            }
        }
        parts.into_iter().map(|(calls, hours)| (hours > 0.0).then(|| (calls / hours * 10.0).round() / 10.0)).collect()
    }
}

/// A principal names itself; a session or an address needs its caller in front.
fn member_name(detected: &Detected) -> String {
    let culprit = &detected.finding.culprit;
    let narrower = [Dim::Session, Dim::SourceIp].iter().filter_map(|dim| culprit.get(dim).map(String::as_str));
    detected.finding.who().into_iter().chain(narrower).collect::<Vec<_>>().join("/")
}
