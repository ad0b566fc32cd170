//! Each account's callers and operations, ranked. A flagged member gets a row of its own, apart from its fleet.

mod account;
mod board;
mod breakdown;
mod members;
mod row;
mod tables;

use std::cmp::Reverse;

use anyhow::Result;
use rayon::prelude::*;

use self::board::Board;
use self::tables::{LabelSetTotals, Tables};
use crate::detect::Thresholds;
use crate::figures::Detected;
use crate::model::report::{Account, Breakdown};
use crate::model::{Filter, Map, Set, Severity, Tenant};
use crate::read::Dataset;
use crate::traffic::Traffic;

/// Each account's leaderboard of the label sets that `filter` picks, worst first. The breakdown is empty unless wanted.
pub fn leaderboards(
    dataset: &Dataset,
    traffic_by_account: &[Traffic],
    detected: &[&Detected],
    filter: &Filter,
    thresholds: &Thresholds,
    with_breakdown: bool,
) -> Result<(Vec<Account>, Breakdown)> {
    let facts = &dataset.facts;
    let selected = filter.select(facts);
    let boards = Board::of_each(traffic_by_account, detected, &selected);
    let label_set_totals = total_each_label_set(dataset, &boards, &selected);
    // The same calls, added up by account, by leaderboard row, by member and by operation.
    let tables = Tables::new(facts, &label_set_totals)?;

    let accounts_in_grand_total = accounts_in_grand_total(dataset, filter);
    let mut ranked: Vec<(&Board, Account)> = boards
        .par_iter()
        .filter(|board| tables.has_calls(board.number) || board.leads_a_finding())
        .map(|board| (board, board.account(&tables, &accounts_in_grand_total, thresholds)))
        .collect();
    ranked.sort_by_key(|(board, account)| Reverse(Urgency::of(board, account)));
    let (account_order, accounts): (Vec<_>, Vec<Account>) =
        ranked.into_iter().map(|(board, account)| (board.number, account)).unzip();
    if !with_breakdown {
        return Ok((accounts, Breakdown::default()));
    }
    Ok((accounts, breakdown::breakdown(facts, &label_set_totals, &tables, &account_order)?))
}

/// What accounts are ranked by. An earlier field outweighs a later one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Urgency {
    leads_a_finding: bool,
    /// `None` if its findings are only for information.
    severity: Option<Severity>,
    calls: u64,
}

impl Urgency {
    fn of(board: &Board, account: &Account) -> Urgency {
        Urgency {
            leads_a_finding: board.leads_a_finding(),
            severity: account.severity.filter(|severity| *severity > Severity::Info),
            calls: account.totals.calls,
        }
    }
}

/// The totals and the leaderboard row of each selected label set that has calls in the window.
fn total_each_label_set<'a>(dataset: &'a Dataset, boards: &[Board], selected: &[bool]) -> Vec<LabelSetTotals<'a>> {
    let by_tenant: Map<Tenant, &Board> = boards.iter().map(|board| (board.traffic.tenant(), board)).collect();
    let mut label_set_totals = Vec::new();
    for (number, totals) in dataset.totals_by_label_set().into_iter().enumerate() {
        if selected[number] && totals.calls > 0 {
            let label_set = &dataset.facts.label_sets[number];
            let row = by_tenant[&label_set.tenant()].row_of(label_set);
            label_set_totals.push(LabelSetTotals { row, label_set, totals });
        }
    }
    label_set_totals
}

/// The accounts whose calls count towards the report's total. The account `unknown` is left out if it may repeat the
/// calls of a named account.
fn accounts_in_grand_total(dataset: &Dataset, filter: &Filter) -> Set<Tenant> {
    let label_sets = dataset.facts.label_sets.iter().zip(dataset.summable(filter));
    label_sets.filter(|(_, is_summable)| *is_summable).map(|(label_set, _)| label_set.tenant()).collect()
}
