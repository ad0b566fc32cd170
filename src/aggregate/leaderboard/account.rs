//! An account as the report shows it.

use super::board::{Board, Flagged};
use super::tables::{AccountRows, Tables};
use crate::detect::Thresholds;
use crate::detect::near_miss::{self, AccountInReport};
use crate::model::report::{Account, Caller, Operation, Totals};
use crate::model::{Dim, Finding, Kind, Set, Sym, Tenant, ratio};
use crate::traffic::{DataPoint, Traffic};

/// How many callers, besides flagged ones, get a series for the chart over time.
const CALLERS_CHARTED: usize = 5;

impl Board<'_> {
    /// The account's part of the report, which also says whether the report's total includes this account.
    pub fn account(&self, tables: &Tables, accounts_in_grand_total: &Set<Tenant>, thresholds: &Thresholds) -> Account {
        let Board { traffic, selected, .. } = *self;
        let facts = traffic.facts;
        let AccountRows { shown, hidden } = tables.rows(self.number);
        let totals: Totals = hidden.iter().chain(&shown).map(|(_, totals)| *totals).sum();
        let mut callers = Vec::new();
        for (rank, (row, row_totals)) in shown.into_iter().enumerate() {
            let is_charted = rank < CALLERS_CHARTED;
            let caller = self.caller(tables, row, row_totals, is_charted);
            callers.push(Caller { share: ratio(row_totals.calls as f64, totals.calls as f64), ..caller });
        }
        let operations = self.operations(tables);
        let findings: Vec<&Finding> = self.findings.values().copied().collect();
        let near_misses =
            AccountInReport { traffic, selected, callers: &callers, findings: &findings, thresholds }.near_misses();
        Account {
            provider: facts.show(traffic.provider),
            account: facts.show(traffic.account),
            account_name: facts.directory.name(facts.shown(traffic.account)),
            team: facts.directory.team(facts.shown(traffic.account)),
            is_totalled: accounts_in_grand_total.contains(&traffic.tenant()),
            regions: self.regions(),
            totals,
            hidden_calls: hidden.iter().map(|(_, totals)| totals.calls).sum(),
            // Filled in later, by `Analysis::report`.
            avoidable_calls: 0,
            severity: findings.iter().filter(|finding| !finding.is_muted()).map(|finding| finding.severity).max(),
            coverage: traffic.coverage.clone(),
            findings: self.findings.keys().copied().collect(),
            near_misses,
            has_past: near_miss::has_past(traffic),
            callers,
            operations,
            intervals: traffic.timeline.intervals[traffic.window.clone()].to_vec(),
            series: traffic.series(self.selected_in_window()).rates(&traffic.window),
        }
    }

    fn operations(&self, tables: &Tables) -> Vec<Operation> {
        let mut operations = Vec::new();
        for (operation, totals) in tables.operations(self.number) {
            let flagged = self.blamed_calls(operation);
            operations.push(Operation { operation: self.traffic.facts.show(operation), totals, flagged });
        }
        operations
    }

    fn selected_in_window(&self) -> impl Iterator<Item = &DataPoint> {
        let points = Traffic::streams(&self.traffic.points).flat_map(|it| Traffic::during(it, &self.traffic.window));
        points.filter(|point| self.is_selected(point))
    }

    fn regions(&self) -> Vec<String> {
        let traffic = self.traffic;
        let regions: Set<Sym> = self.selected_in_window().map(|point| traffic.label_set(point)[Dim::Region]).collect();
        let mut names: Vec<String> = regions.into_iter().filter_map(|it| traffic.facts.show_if_known(it)).collect();
        names.sort_unstable();
        names
    }

    /// How many of an operation's calls in the window are part of a finding.
    fn blamed_calls(&self, operation: Sym) -> u64 {
        // Only a flagged caller can be blamed, so the data points of the rest need not be read.
        let streams =
            self.traffic.of_operation(operation).filter(|stream| self.flagged.contains_key(&stream[0].caller));
        let blamed = streams.flatten().filter(|point| self.is_selected(point) && self.is_blamed(point));
        Traffic::calls(blamed, &self.traffic.window) as u64
    }

    /// Whether a finding blames the data point's calls. A finding of silence blames none.
    fn is_blamed(&self, point: &DataPoint) -> bool {
        self.flags_on(point.caller).any(|Flagged { part, .. }| {
            part.kind != Kind::Silence && part.span().contains(&point.at) && part.slice.holds(self.traffic, point)
        })
    }
}
