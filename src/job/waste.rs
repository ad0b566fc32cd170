//! `waste`, and what an analysis takes from the same calls.

use std::cmp::Reverse;

use anyhow::Result;

use super::analyzer::Analyzer;
use crate::aggregate::waste_groups;
use crate::caller::HIDDEN;
use crate::figures::waste::RowMaker;
use crate::model::waste::{CallerWaste, NotJudged, WasteReport};
use crate::model::{Dim, HOUR, Map, Set, Sym, Tenant, Window};
use crate::read::{Catalog, Dataset, Request, RowOptions};
use crate::report;
use crate::traffic::Traffic;
use crate::waste::{Unjudged, WasteGroup};

impl Analyzer<'_> {
    pub fn waste(&self) -> Result<WasteReport> {
        let rows = Some(RowOptions { max_step: HOUR, with_ids: false, limit: None });
        let dims = vec![Dim::Caller, Dim::Account];
        let request = Request { dims, rows, with_waste: true, ..self.request.clone() };
        let dataset = self.load_with(&Catalog::of(self.store, self.now)?, request)?;
        let window = dataset.scope.window;
        let selected = dataset.summable(&self.filter);
        let groups = waste_groups(&dataset, &selected, &self.prices, &|_| window)?;
        let certain = groups.iter().filter(|group| !group.key.is_suspected);
        let suspected = groups.iter().filter(|group| group.key.is_suspected);
        let not_judged = not_judged(&dataset, &selected);
        let notes_on_data = dataset.notes.iter().cloned().chain(dataset.gaps()).chain(self.filter_note());
        Ok(WasteReport {
            window,
            data_through: dataset.data_through,
            total_calls: dataset.total_calls(&self.filter),
            avoidable_calls: certain.map(|group| group.avoidable_calls).sum(),
            suspected_calls: suspected.map(|group| group.avoidable_calls).sum(),
            not_judged,
            notes: notes_on_data.chain(report::waste::not_judged(not_judged)).collect(),
            rows: self.row_maker(&dataset).rows(&groups, &dataset)?,
            callers: by_caller(&dataset, &selected, &groups),
            accounts: accounts(&dataset, &selected),
        })
    }

    pub(super) fn row_maker<'d>(&'d self, dataset: &'d Dataset) -> RowMaker<'d> {
        RowMaker { facts: &dataset.facts, operations: &self.operations, programs: &self.programs, limits: &self.limits }
    }

    /// The waste among all calls of each account's last day, whatever the filter.
    pub(super) fn waste_of_last_day(&self, dataset: &Dataset, accounts: &[Traffic]) -> Result<Vec<WasteGroup>> {
        let days: Map<Tenant, Window> = accounts.iter().map(|it| (it.tenant(), it.last_day())).collect();
        let everyone = vec![true; dataset.facts.label_sets.len()];
        waste_groups(dataset, &everyone, &self.prices, &|tenant| days.get(&tenant).copied().unwrap_or_default())
    }

    /// The avoidable calls in the window, by the shown names of provider and account.
    pub(super) fn avoidable_by_account<'d>(&self, dataset: &'d Dataset) -> Result<Map<[&'d str; 2], u64>> {
        let facts = &dataset.facts;
        let mut calls = Map::default();
        let groups = waste_groups(dataset, &self.filter.select(facts), &self.prices, &|_| dataset.scope.window)?;
        for WasteGroup { key, avoidable_calls, .. } in groups.iter().filter(|group| !group.key.is_suspected) {
            let Tenant { provider, account } = key.tenant;
            *calls.entry([facts.shown(provider), facts.shown(account)]).or_default() += avoidable_calls;
        }
        Ok(calls)
    }
}

/// Counts the window's selected calls that cannot be judged for waste, as their requests are missing or hidden.
fn not_judged(dataset: &Dataset, selected: &[bool]) -> NotJudged {
    let is_wanted = |it: &&Unjudged| selected[it.label_set as usize] && dataset.scope.window.contains(it.span.start);
    let without_requests = || dataset.waste.without_requests.iter().filter(is_wanted);
    let spans = Window::union(without_requests().map(|it| it.span).collect::<Set<Window>>());
    NotJudged {
        without_requests: without_requests().map(|it| it.calls).sum(),
        hours_without_requests: spans.iter().fold(0.0, |hours, span| hours + span.hours()),
        hidden_requests: dataset.waste.with_hidden_requests.iter().filter(is_wanted).map(|it| it.calls).sum(),
    }
}

/// Each caller's calls and avoidable calls, across accounts and busiest first. Calls that a rule hides are left out.
fn by_caller(dataset: &Dataset, selected: &[bool], groups: &[WasteGroup]) -> Vec<CallerWaste> {
    let facts = &dataset.facts;
    let mut own_calls: Map<Sym, u64> = Map::default();
    for ((label_set, totals), is_selected) in facts.label_sets.iter().zip(dataset.totals_by_label_set()).zip(selected) {
        let caller = label_set[Dim::Caller];
        if *is_selected && totals.calls > 0 && facts.name(caller) != HIDDEN {
            *own_calls.entry(caller).or_default() += totals.calls;
        }
    }
    let mut avoidable: Map<Sym, u64> = Map::default();
    for group in groups.iter().filter(|group| !group.key.is_suspected) {
        *avoidable.entry(group.key.caller).or_default() += group.avoidable_calls;
    }
    let describe = |(caller, logged_calls): (Sym, u64)| {
        let avoidable_calls = avoidable.get(&caller).copied().unwrap_or(0);
        // A caller's avoidable calls include calls that AWS made on its behalf, which may be logged under another
        // caller. The total is raised so that it is never less than the avoidable calls.
        let calls = logged_calls.max(avoidable_calls);
        CallerWaste { caller: facts.show(caller), calls, avoidable_calls }
    };
    let mut callers: Vec<CallerWaste> = facts.ranked(own_calls).into_iter().map(describe).collect();
    // `ranked` has put ties in order of name, but `describe` may since have raised a caller's calls.
    callers.sort_by_key(|it| Reverse(it.calls));
    callers
}

/// The id and name of each account that has selected calls in the window.
fn accounts(dataset: &Dataset, selected: &[bool]) -> Vec<(String, Option<String>)> {
    let facts = &dataset.facts;
    let rows =
        facts.rows.iter().filter(|fact| fact.time >= dataset.scope.window.start && selected[fact.label_set as usize]);
    let accounts: Set<Sym> = rows.map(|fact| facts.label_set(fact)[Dim::Account]).collect();
    accounts.into_iter().map(|account| (facts.show(account), facts.directory.name(facts.shown(account)))).collect()
}
