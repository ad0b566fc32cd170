//! A question put to a store, and the loading of what it takes.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::mute::Mute;
use super::reproduce_args::ReproduceArgs;
use crate::caller::Rule;
use crate::caller::organisation::Organisation;
use crate::capacity::Limits;
use crate::detect::{Budget, Thresholds};
use crate::figures::Prices;
use crate::model::report::{Table, Tabulation};
use crate::model::{Dim, Filter, Time};
use crate::read::{Catalog, Dataset, HistoryCache, Loader, Request, RowOptions};
use crate::redact::Redactor;
use crate::series::LevelsCache;
use crate::store::Store;
use crate::waste::{Operations, Programs};

/// The work of earlier passes.
#[derive(Default)]
pub struct WatchCache {
    pub(super) baselines: Arc<LevelsCache>,
    history: Mutex<HistoryCache>,
}

/// Everything that decides what an analysis finds.
pub struct Analyzer<'a> {
    pub store: &'a Store,
    pub request: Request,
    /// Only `watch` keeps work from one analysis to the next.
    pub watch_cache: Option<WatchCache>,
    pub now: Time,
    pub filter: Filter,
    pub rules: &'a [Rule],
    pub organisation: &'a Organisation,
    pub thresholds: &'a Thresholds,
    pub budgets: &'a [Budget],
    pub mutes: &'a [Mute],
    pub limits: Limits,
    pub prices: Prices,
    pub operations: Operations,
    pub programs: Programs,
    pub redactor: Redactor,
    pub reproduce_args: ReproduceArgs,
    /// Notes for the report on how the inputs were read.
    pub notes: Vec<String>,
}

/// A table with the dataset's window. Its notes are the dataset's, those on gaps in the data, and then `notes`.
pub(super) fn listing(dataset: &Dataset, rows: Table, notes: Vec<String>) -> Tabulation {
    let notes = dataset.notes.iter().cloned().chain(dataset.gaps()).chain(notes).collect();
    Tabulation { window: dataset.scope.window, rows, notes }
}

impl<'a> Analyzer<'a> {
    /// What [`Analyzer::analyze`] needs.
    pub fn load_for_detection(&self) -> Result<Dataset<'a>> {
        self.load_with(&Catalog::of(self.store, self.now)?, self.for_detection())
    }

    pub(super) fn for_detection(&self) -> Request {
        Request { with_waste: true, ..self.request.clone() }
    }

    pub(super) fn load_for_table(&self, dims: Vec<Dim>, rows: RowOptions) -> Result<Dataset<'a>> {
        self.load_with(&Catalog::of(self.store, self.now)?, Request { dims, rows: Some(rows), ..self.request.clone() })
    }

    /// Lets go of the files and baselines that have not been needed since the last time.
    pub fn evict_unused_from_caches(&self) {
        self.store.evict_unused_from_caches();
        if let Some(cache) = &self.watch_cache {
            cache.baselines.evict_unused_from_caches();
        }
    }

    pub(super) fn load_with(&self, catalog: &Catalog<'a>, request: Request) -> Result<Dataset<'a>> {
        self.load_filtered(catalog, request, &self.filter)
    }

    /// Loads `request`, and the columns that `filter` needs. Adds notes on the reading of the inputs, and on any
    /// dimension that is asked about but that the input lacks.
    pub(super) fn load_filtered(
        &self,
        catalog: &Catalog<'a>,
        mut request: Request,
        filter: &Filter,
    ) -> Result<Dataset<'a>> {
        // Only `sql` asks for single events. Its `*` names every column, and needs no note on each that is empty.
        let wants_single_events = request.rows.is_some_and(|rows| rows.max_step == 0);
        let mut dims_asked_about = if wants_single_events { Vec::new() } else { request.dims.clone() };
        dims_asked_about.extend(filter.dims());
        self.add_needs(&mut request, filter);
        let loader = Loader {
            rules: self.rules,
            organisation: self.organisation,
            operations: &self.operations,
            redactor: &self.redactor,
            history: self.watch_cache.as_ref().map(|cache| &cache.history),
        };
        let mut dataset = loader.load(catalog, &request)?;
        dataset.notes.extend(dataset.notes_on_empty_dims(dims_asked_about));
        let notes_on_inputs: Vec<String> = self.notes.iter().map(|note| self.redactor.apply(note)).collect();
        dataset.notes.splice(..0, notes_on_inputs);
        Ok(dataset)
    }

    /// Adds to `request` the dimensions and history that the filter and the config depend on.
    fn add_needs(&self, request: &mut Request, filter: &Filter) {
        if request.is_for_detection() {
            request.dims.extend(self.budgets.iter().flat_map(|budget| budget.filter.dims()));
            request.dims.extend(self.mutes.iter().flat_map(|mute| mute.filter.dims()));
        }
        request.dims.extend(filter.dims());
        if request.is_for_detection() || request.with_waste {
            request.dims.push(Dim::Team);
        }
        // This comes after the rest, since any of them may be a team or an account name, which is derived from others.
        request.dims.extend(self.organisation.sources_of(&request.dims));
        request.history = request.history.max(self.thresholds.history.0);
    }
}
