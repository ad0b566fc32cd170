//! What a reading command has to work with.

use super::builder::CallKey;
use super::plan::Plan;
use crate::model::report::Totals;
use crate::model::{Dim, EMPTY, Facts, Filter, LabelSet, Map, Set, Sym, Tenant, Time, Window};
use crate::redact::Redactor;
use crate::store::Store;
use crate::traffic::Scope;
use crate::waste::Assessment;
use crate::words;

/// The calls of a window, and for detection of its history, each counted once and with their callers named.
pub struct Dataset<'a> {
    pub facts: Facts,
    pub scope: Scope,
    /// Empty unless it was asked for.
    pub waste: Assessment,
    /// What was assumed, widened or left out.
    pub notes: Vec<String>,
    pub data_through: Option<Time>,
    /// Reading stopped at the number of rows that was asked for.
    pub stopped_at_row_limit: bool,
    /// Whether a rule or a named program recognised each label set.
    pub has_recognised_caller: Vec<bool>,
    /// For each row, if ids are asked for.
    pub call_keys: Vec<CallKey>,
    pub(super) redactor: Redactor,
    /// The hours that have data. It is left empty for detection.
    pub(super) times_with_data: Set<Window>,
    /// The account `unknown`, when it may overlap named ones and so must not be totalled with them.
    pub(super) overlapping_unknown_accounts: Vec<Tenant>,
    /// Maps each cluster's qualified name, such as `prod/us-east-1`, to its name in the store, such as `prod`.
    pub(super) logged_cluster_names: Map<Sym, Sym>,
    pub(super) store: &'a Store,
    pub(super) plan: Plan,
}

impl Dataset<'_> {
    /// A note on the hours of the window in which no account has data.
    pub fn gaps(&self) -> Option<String> {
        let gaps: Vec<String> =
            self.scope.window.gaps(self.times_with_data.iter().copied()).iter().map(Window::to_string).collect();
        (!gaps.is_empty()).then(|| format!("No data from {}.", words::some_of(&gaps, 3)))
    }

    /// Notes on those of `dims` that the data has no values for, so that an empty answer is not taken for "none".
    pub fn notes_on_empty_dims(&self, mut dims: Vec<Dim>) -> Vec<String> {
        dims.sort_unstable();
        dims.dedup();
        let mut notes: Vec<String> = dims.into_iter().filter_map(|dim| self.note_if_empty(dim)).collect();
        // The error and the outcome get the same note.
        notes.dedup();
        notes
    }

    /// A note if no call in the window has a value for `dim`. For errors, it is enough that one export lacks them.
    fn note_if_empty(&self, dim: Dim) -> Option<String> {
        let window = self.scope.window;
        if matches!(dim, Dim::Error | Dim::Outcome) {
            let lacks_errors = self.scope.without_errors.iter().any(|(_, span)| span.overlaps(window));
            return lacks_errors.then(|| "An export has no errorcode column, so its calls all look successful.".into());
        }
        // The rows that were not read may have a value.
        if self.stopped_at_row_limit {
            return None;
        }
        let mut calls = self.facts.rows.iter().filter(|fact| fact.time >= window.start).peekable();
        let has_no_calls = calls.peek().is_none();
        if has_no_calls || calls.any(|fact| self.facts.label_set(fact)[dim] != EMPTY) {
            return None;
        }
        let source = if matches!(dim, Dim::Team | Dim::AccountName) { "config" } else { "input" };
        Some(format!("The {source} gives no {dim} for any call in the window."))
    }

    /// The hash of a row's request, as it may be shown.
    pub fn request_hash(&self, row: usize) -> Option<u64> {
        self.call_keys[row].request_hash.map(|hash| self.redactor.rehash(hash.get()))
    }

    pub fn total_calls(&self, filter: &Filter) -> u64 {
        let by_label_set = self.totals_by_label_set().into_iter().zip(self.summable(filter));
        by_label_set.filter(|(_, is_summable)| *is_summable).map(|(totals, _)| totals.calls).sum()
    }

    /// For each label set, whether `filter` picks it and it may be added to a total of rows grouped by `dims`.
    pub fn summable_by(&self, dims: &[Dim], filter: &Filter) -> Vec<bool> {
        // Grouped by account, the account `unknown` is not added to others, so it can stay.
        if dims.contains(&Dim::Account) { filter.select(&self.facts) } else { self.summable(filter) }
    }

    /// For each label set, whether `filter` picks it and it may be added to a total. The account `unknown` may repeat a
    /// named account's calls, so it is left out if one of those is picked too.
    pub fn summable(&self, filter: &Filter) -> Vec<bool> {
        let mut selected = filter.select(&self.facts);
        let label_sets = &self.facts.label_sets;
        for &unknown in &self.overlapping_unknown_accounts {
            let is_named = |it: &LabelSet| it[Dim::Provider] == unknown.provider && it.tenant() != unknown;
            let picks_named_account =
                label_sets.iter().zip(&selected).any(|(label_set, is_selected)| *is_selected && is_named(label_set));
            if !picks_named_account {
                continue;
            }
            for (is_selected, label_set) in selected.iter_mut().zip(label_sets) {
                *is_selected &= label_set.tenant() != unknown;
            }
        }
        selected
    }

    /// The calls of each label set in the window.
    pub fn totals_by_label_set(&self) -> Vec<Totals> {
        let mut totals = vec![Totals::default(); self.facts.label_sets.len()];
        for fact in self.facts.rows.iter().filter(|fact| fact.time >= self.scope.window.start) {
            totals[fact.label_set as usize] += Totals::of(fact, self.facts.label_set(fact).outcome());
        }
        totals
    }
}
