//! The window's calls, added up in each way that a leaderboard shows.
//!
//! A "row" is a line of a leaderboard: a member that a finding flags, or the rest of a caller. A "result" is an
//! operation with the error that it met, if any.

use anyhow::Result;

use crate::aggregate::frame::{Nested, Sums};
use crate::caller::HIDDEN;
use crate::model::report::{OperationResult, Totals};
use crate::model::{Dim, EMPTY, Facts, LabelSet, Map, Sym};
use crate::traffic::MEMBER;

/// The `flag_number` of the row that has all of a caller but its flagged members.
pub const REST_OF_CALLER: u32 = 0;

/// Names a row of a leaderboard. Its fields are numbers, so that polars can group by them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowKey {
    /// The account's index.
    pub account: u32,
    pub caller: Sym,
    /// The number of the flag on the member that has this row to itself, or [`REST_OF_CALLER`].
    pub flag_number: u32,
}

impl RowKey {
    pub fn is_one_member(self) -> bool {
        self.flag_number != REST_OF_CALLER
    }

    pub fn columns(self) -> [u32; 3] {
        [self.account, self.caller, self.flag_number]
    }
}

/// The window's calls of one label set.
pub struct LabelSetTotals<'a> {
    pub row: RowKey,
    pub label_set: &'a LabelSet,
    pub totals: Totals,
}

/// An account's rows, largest first.
#[derive(Default)]
pub struct AccountRows {
    pub shown: Vec<(RowKey, Totals)>,
    /// By rules.
    pub hidden: Vec<(RowKey, Totals)>,
}

/// The totals of the window's selected calls, by account, by row, by member and by operation.
pub struct Tables<'a> {
    facts: &'a Facts,
    rows_by_account: Nested<1, 2>,
    operations_by_account: Nested<1, 1>,
    results_by_row: Nested<3, 2>,
    members_by_row: Nested<3, 1>,
    results_by_member: Nested<4, 2>,
    member_dim_by_row: Map<RowKey, Dim>,
}

impl<'a> Tables<'a> {
    pub fn new(facts: &'a Facts, label_set_totals: &[LabelSetTotals]) -> Result<Tables<'a>> {
        let member_dim_by_row = member_dims(label_set_totals);
        // Columns are known by position, so the keys that are added below must be in this order.
        let key_columns = [0, 1, 2, 3, 4, 5];
        let [account, caller, flag_number, member, operation, error] = key_columns;
        let mut sums = Sums::new(key_columns.len());
        for LabelSetTotals { row, label_set, totals } in label_set_totals {
            let member_name = member_dim_by_row.get(row).map_or(EMPTY, |dim| label_set[*dim]);
            let keys = [
                row.account,
                row.caller,
                row.flag_number,
                member_name,
                label_set[Dim::Operation],
                label_set[Dim::Error],
            ];
            sums.add(keys, *totals);
        }
        let frame = sums.into_frame()?;
        let row = [account, caller, flag_number];
        let result = [operation, error];
        // `nest(outer, inner)` maps each value of the `outer` columns to its totals by the `inner` columns.
        Ok(Tables {
            facts,
            rows_by_account: frame.nest([account], [caller, flag_number])?,
            operations_by_account: frame.nest([account], [operation])?,
            results_by_row: frame.nest(row, result)?,
            members_by_row: frame.nest(row, [member])?,
            results_by_member: frame.nest([account, caller, flag_number, member], result)?,
            member_dim_by_row,
        })
    }

    pub fn has_calls(&self, account: u32) -> bool {
        self.rows_by_account.contains_key(&[account])
    }

    pub fn rows(&self, account: u32) -> AccountRows {
        let by_name = |[caller, flag_number]: [Sym; 2]| (self.facts.name(caller), flag_number);
        let mut rows = AccountRows::default();
        for ([caller, flag_number], totals) in largest_first(self.rows_by_account.get(&[account]), by_name) {
            let list = if self.facts.name(caller) == HIDDEN { &mut rows.hidden } else { &mut rows.shown };
            list.push((RowKey { account, caller, flag_number }, totals));
        }
        rows
    }

    pub fn operations(&self, account: u32) -> Vec<(Sym, Totals)> {
        self.ranked_names(self.operations_by_account.get(&[account]))
    }

    /// What tells the members of a row apart, if it has several.
    pub fn member_dim(&self, row: RowKey) -> Option<Dim> {
        self.member_dim_by_row.get(&row).copied()
    }

    pub fn members(&self, row: RowKey) -> Vec<(Sym, Totals)> {
        self.ranked_names(self.members_by_row.get(&row.columns()))
    }

    /// A row's calls by operation and error, most first.
    pub fn results(&self, row: RowKey) -> Vec<OperationResult> {
        self.ranked_results(self.results_by_row.get(&row.columns()))
    }

    pub fn results_of_member(&self, row: RowKey, member: Sym) -> Vec<OperationResult> {
        self.ranked_results(self.results_by_member.get(&[row.account, row.caller, row.flag_number, member]))
    }

    fn ranked_names(&self, parts: Option<&Vec<([Sym; 1], Totals)>>) -> Vec<(Sym, Totals)> {
        let ranked = largest_first(parts, |[name]| self.facts.name(name));
        ranked.into_iter().map(|([name], totals)| (name, totals)).collect()
    }

    fn ranked_results(&self, parts: Option<&Vec<([Sym; 2], Totals)>>) -> Vec<OperationResult> {
        let facts = self.facts;
        let mut results = Vec::new();
        for ([operation, error], totals) in largest_first(parts, |names| names.map(|name| facts.name(name))) {
            let operation = facts.show(operation);
            results.push(OperationResult { operation, error: facts.show_if_known(error), calls: totals.calls });
        }
        results
    }
}

/// Sorts parts from the most calls to the fewest, and then by `name`.
fn largest_first<Key: Copy, Name: Ord>(
    parts: Option<&Vec<(Key, Totals)>>,
    name: impl Fn(Key) -> Name,
) -> Vec<(Key, Totals)> {
    let mut parts = parts.cloned().unwrap_or_default();
    parts.sort_unstable_by(|(key, totals), (other_key, other_totals)| {
        other_totals.calls.cmp(&totals.calls).then_with(|| name(*key).cmp(&name(*other_key)))
    });
    parts
}

/// For each row with several members, the first of principal, session and address that differs among them.
fn member_dims(label_set_totals: &[LabelSetTotals]) -> Map<RowKey, Dim> {
    // The array has an entry for each of principal, session and address.
    let mut values_by_row: Map<RowKey, [ValuesSeen; 3]> = Map::default();
    for LabelSetTotals { row, label_set, .. } in label_set_totals.iter().filter(|it| !it.row.is_one_member()) {
        let values_in_row = values_by_row.entry(*row).or_default();
        for (seen, value) in values_in_row.iter_mut().zip(label_set.member()) {
            seen.add(value);
        }
    }
    let mut dim_by_row = Map::default();
    for (row, values_in_row) in values_by_row {
        let first_differing = MEMBER.into_iter().zip(values_in_row).find(|(_, seen)| *seen == ValuesSeen::Several);
        if let Some((dim, _)) = first_differing {
            dim_by_row.insert(row, dim);
        }
    }
    dim_by_row
}

/// How many different values one dimension has among a row's label sets.
#[derive(Clone, Copy, Default, PartialEq)]
enum ValuesSeen {
    #[default]
    Nothing,
    One(Sym),
    Several,
}

impl ValuesSeen {
    /// A value that was not logged is ignored. `(others)` stands for several values by itself.
    fn add(&mut self, value: Sym) {
        if value == EMPTY {
            return;
        }
        let is_only_value = *self == ValuesSeen::Nothing || *self == ValuesSeen::One(value);
        *self = if is_only_value && value != LabelSet::OTHERS { ValuesSeen::One(value) } else { ValuesSeen::Several };
    }
}
