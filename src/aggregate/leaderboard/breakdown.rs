//! The window's calls as one table of numbers, from which the page adds up whatever its filter picks.

use std::cmp::Reverse;

use anyhow::Result;

use super::tables::{LabelSetTotals, RowKey, Tables};
use crate::aggregate::frame::{Nested, Sums};
use crate::model::report::{Breakdown, Part, Totals};
use crate::model::{Dim, EMPTY, Facts, LabelSet, Map, Outcome, Set, Sym};

/// Members are named for as long as they add no more than this to the page.
const MEMBER_BYTES: usize = 3 << 20;
/// An estimate of what each label set of a named member adds to the page.
const BYTES_PER_LABEL_SET: usize = 24;
/// The key columns of the sums: those of a [`RowKey`], and then the member, agent, team, operation and error.
const ROW_COLUMNS: [usize; 3] = [0, 1, 2];
const NAME_COLUMNS: [usize; 5] = [3, 4, 5, 6, 7];

/// For each leaderboard row, keyed by [`RowKey::columns`], its totals by member, agent, team, operation and error.
type TotalsByRow = Nested<3, 5>;

/// The calls of each shown row by member, agent, team, operation, error and outcome. If the members' names would make
/// the page too large, the smallest are added up as others. `account_order` has the accounts' indices as ranked.
pub fn breakdown(
    facts: &Facts,
    label_set_totals: &[LabelSetTotals],
    tables: &Tables,
    account_order: &[u32],
) -> Result<Breakdown> {
    let sizes = member_sizes(facts, label_set_totals, tables);
    let least_member_calls = least_member_calls(sizes.values().collect());

    let mut sums = Sums::new(ROW_COLUMNS.len() + NAME_COLUMNS.len());
    for &LabelSetTotals { row, label_set, totals } in label_set_totals {
        let member = member_of(row, label_set, tables);
        let is_small = sizes.get(&(row, member)).is_some_and(|size| size.calls < least_member_calls);
        let listed_as = if is_small { LabelSet::OTHERS } else { member };
        let other_names = [Dim::ShortAgent, Dim::Team, Dim::Operation, Dim::Error].map(|dim| label_set[dim]);
        sums.add(row.columns().into_iter().chain([listed_as]).chain(other_names), totals);
    }
    let by_row = sums.into_frame()?.nest(ROW_COLUMNS, NAME_COLUMNS)?;

    let mut parts = parts_of_shown_rows(&by_row, tables, account_order);
    // The sums come in no particular order, and the page must be the same each time.
    parts.sort_by_cached_key(|it| (it.account, it.caller, it.names.map(|name| facts.name(name)), it.outcome as u8));
    let used: Set<Sym> = parts.iter().flat_map(|it| it.names).collect();
    let names = used.into_iter().map(|name| (name, facts.show(name))).collect();
    Ok(Breakdown { parts, names, least_member_calls })
}

/// Splits the totals of each shown row into one [`Part`] for each outcome. A part refers to its account and caller by
/// their ranks in the report.
fn parts_of_shown_rows(by_row: &TotalsByRow, tables: &Tables, account_order: &[u32]) -> Vec<Part> {
    let mut parts = Vec::new();
    for (account_rank, account) in account_order.iter().enumerate() {
        for (caller_rank, (row, _)) in tables.rows(*account).shown.into_iter().enumerate() {
            // `names` are the member, agent, team, operation and error that `totals` is for.
            for &(names, totals) in &by_row[&row.columns()] {
                for (outcome, calls) in by_outcome(totals) {
                    parts.push(Part { account: account_rank, caller: caller_rank, names, outcome, calls });
                }
            }
        }
    }
    parts
}

/// The member that a label set's calls are listed under, or `EMPTY` if there is none to name.
fn member_of(row: RowKey, label_set: &LabelSet, tables: &Tables) -> Sym {
    // In a row with several members, one dimension tells them apart.
    if let Some(dim) = tables.member_dim(row) {
        return label_set[dim];
    }
    // A row's only member is named by its principal, session or address: the first that differs from the caller.
    let differs_from_caller = |name: &Sym| *name != EMPTY && *name != label_set[Dim::Caller];
    label_set.member().into_iter().find(differs_from_caller).unwrap_or(EMPTY)
}

struct MemberSize {
    calls: u64,
    /// What naming the member adds to the page.
    page_bytes: usize,
}

/// For each named member of each leaderboard row, its calls and an estimate of the bytes that it adds to the page: its
/// name once, and a fixed amount for each of its label sets.
fn member_sizes(facts: &Facts, label_set_totals: &[LabelSetTotals], tables: &Tables) -> Map<(RowKey, Sym), MemberSize> {
    let mut sizes = Map::default();
    for &LabelSetTotals { row, label_set, totals } in label_set_totals {
        let member = member_of(row, label_set, tables);
        if LabelSet::is_named(member) {
            let name_only = MemberSize { calls: 0, page_bytes: facts.name(member).len() };
            let size = sizes.entry((row, member)).or_insert(name_only);
            size.calls += totals.calls;
            size.page_bytes += BYTES_PER_LABEL_SET;
        }
    }
    sizes
}

/// The fewest calls that a member must have made to be named. Zero if all of them fit.
fn least_member_calls(mut sizes: Vec<&MemberSize>) -> u64 {
    sizes.sort_unstable_by_key(|size| Reverse(size.calls));
    let mut bytes = 0;
    for size in sizes {
        bytes += size.page_bytes;
        if bytes > MEMBER_BYTES {
            // This member does not fit, so only busier ones are named.
            return size.calls + 1;
        }
    }
    0
}

/// The outcomes that have any calls.
fn by_outcome(totals: Totals) -> impl Iterator<Item = (Outcome, u64)> {
    let Totals { calls, failed, throttled, .. } = totals;
    let outcomes =
        [(Outcome::Ok, calls - failed - throttled), (Outcome::Failed, failed), (Outcome::Throttled, throttled)];
    outcomes.into_iter().filter(|(_, calls)| *calls > 0)
}
