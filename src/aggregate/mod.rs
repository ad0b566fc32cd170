//! From the store to facts, and from facts to leaderboards and tables. The only home of polars.

mod doubts;
mod frame;
mod leaderboard;
mod overlap;
mod plan;
mod reader;
mod samples;
mod sql;
mod top;

use std::sync::Arc;

use anyhow::Result;

pub use leaderboard::leaderboards;
pub use plan::{Catalog, Request};
pub use sql::{columns_wanted, sql};
pub use top::{Ranking, top};

use crate::caller::{self, Rule};
use crate::detect::Scope;
use crate::model::{Dim, Facts, Filter, HOUR, Profile, Redactor, Set, Sym, Time, Window, words};
use crate::store::{Store, StoredHour};

/// The calls of a window and of its history, each counted once, with their callers named.
pub struct Dataset<'a> {
    pub facts: Facts,
    pub scope: Scope,
    /// What was assumed, widened or left out.
    pub notes: Vec<String>,
    pub data_through: Option<Time>,
    /// Whether a rule or a named program recognised each profile.
    recognised: Vec<bool>,
    /// The account `unknown`, when it may overlap named ones and so must not be totalled with them.
    untotalled: Option<(Sym, Sym)>,
    /// The id of each row, if asked for.
    ids: Vec<u128>,
    store: &'a Store,
    hours: Vec<StoredHour>,
    /// The dimensions of single calls that the window's profiles have.
    details: Vec<Dim>,
}

impl<'a> Dataset<'a> {
    pub fn load(
        catalog: Catalog<'a>,
        request: &Request,
        rules: &[Rule],
        redactor: Option<Arc<Redactor>>,
    ) -> Result<Dataset<'a>> {
        let mut dataset = reader::read(catalog, request)?;
        dataset.recognised = caller::resolve(&mut dataset.facts, rules);
        if let Some(redactor) = &redactor {
            caller::people::teach(redactor, &dataset.facts);
            dataset.notes.iter_mut().for_each(|note| *note = redactor.apply(note).into_owned());
        }
        dataset.facts.redact(redactor);
        Ok(dataset)
    }

    /// A note on the hours of the window in which no account has data.
    pub fn gaps(&self) -> Option<String> {
        let hours: Set<Window> = self
            .facts
            .rows
            .iter()
            .map(|fact| fact.span().hull(Window::starting(fact.time.floor(HOUR), HOUR)))
            .collect();
        let gaps: Vec<String> = self.scope.window.gaps(hours).iter().map(Window::to_string).collect();
        (!gaps.is_empty()).then(|| format!("No data from {}.", words::some_of(&gaps, 3)))
    }

    /// Notes on the dimensions asked about that the input does not have, lest an empty answer pass for "none".
    pub fn blanks(&self, mut dims: Vec<Dim>) -> Vec<String> {
        dims.sort_unstable();
        dims.dedup();
        let window = self.scope.window;
        let calls = || self.facts.rows.iter().filter(|fact| fact.time >= window.start);
        let note = |dim: Dim| match dim {
            Dim::Error | Dim::Outcome => (self.scope.without_errors.iter().any(|(_, span)| span.overlaps(window)))
                .then(|| "An export has no errorcode column, so its calls all look successful.".to_owned()),
            _ => (calls().next().is_some() && calls().all(|fact| self.facts.profile(fact)[dim] == 0))
                .then(|| format!("The input gives no {dim} for any call in the window.")),
        };
        let mut notes: Vec<String> = dims.into_iter().filter_map(note).collect();
        notes.dedup();
        notes
    }

    pub fn total_calls(&self, filter: &Filter) -> u64 {
        self.calls_by_profile()
            .into_iter()
            .zip(self.summable(filter, false))
            .filter(|(_, counts)| *counts)
            .map(|(calls, _)| calls)
            .sum()
    }

    fn is_totalled(&self, profile: &Profile) -> bool {
        self.untotalled != Some(profile.tenant())
    }

    /// Which profiles may be added up under `filter`. One that picks accounts itself is taken at its word.
    fn summable(&self, filter: &Filter, by_account: bool) -> Vec<bool> {
        let mut selected = filter.select(&self.facts);
        let profiles = || self.facts.profiles.iter();
        let mixes = !by_account
            && profiles().zip(&selected).any(|(it, chosen)| {
                *chosen && self.is_totalled(it) && Some(it[Dim::Provider]) == self.untotalled.map(|it| it.0)
            });
        if mixes {
            selected.iter_mut().zip(profiles()).for_each(|(chosen, profile)| *chosen &= self.is_totalled(profile));
        }
        selected
    }

    /// The calls of each profile in the window.
    fn calls_by_profile(&self) -> Vec<u64> {
        let mut calls = vec![0; self.facts.profiles.len()];
        for fact in self.facts.rows.iter().filter(|fact| fact.time >= self.scope.window.start) {
            calls[fact.profile as usize] += fact.calls;
        }
        calls
    }
}
