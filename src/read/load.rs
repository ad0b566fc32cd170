//! Makes a dataset of stored rows: names their callers and accounts, judges their waste, and hides what must be hidden.

use std::sync::Mutex;

use anyhow::Result;

use super::builder::Builder;
use super::catalog::Catalog;
use super::clusters;
use super::dataset::Dataset;
use super::history::HistoryCache;
use super::overlap::Settlement;
use super::request::{Columns, Request};
use super::stored::{StoredRows, WasteInput};
use crate::caller::organisation::Organisation;
use crate::caller::{self, Rule};
use crate::model::{Facts, HOUR, Map, RequestFact, Set, Sym, Time, Window};
use crate::redact::Redactor;
use crate::traffic::Scope;
use crate::waste::{self, Assessment, AvoidableByHour, Operations};

/// What the config says of any calls that are read.
pub struct Loader<'c> {
    pub rules: &'c [Rule],
    pub organisation: &'c Organisation,
    pub operations: &'c Operations,
    pub redactor: &'c Redactor,
    /// A watch has one.
    pub history: Option<&'c Mutex<HistoryCache>>,
}

impl Loader<'_> {
    /// Reads the calls that `request` asks for, each counted once, and names their accounts, callers and teams.
    pub fn load<'a>(&self, catalog: &Catalog<'a>, request: &Request) -> Result<Dataset<'a>> {
        let requested = catalog.window(request)?;
        let columns = self.columns(catalog, request, requested);
        let stored = StoredRows::read(catalog, request, &columns, requested, self.history)?;
        // Only commands other than detection call `Dataset::gaps`, which needs the times that have data.
        let times_with_data = if request.is_for_detection() { Set::default() } else { times_with_data_in(&stored) };
        let StoredRows { window, plan, builder, waste_input, settlement, stopped_at_row_limit, mut notes } = stored;
        // What was learnt of the exports while their overlaps were removed.
        let Settlement { snapshots, without_errors, overlapping_unknown_accounts, .. } = settlement;
        let Builder { mut facts, call_keys, calls_without_rows, .. } = builder;

        tracing::info!(rows = facts.rows.len(), "naming callers");
        let logged_cluster_names = clusters::qualify_shared_names(&mut facts);
        let account_directory = self.organisation.name_accounts(&mut facts);
        let has_recognised_caller = caller::resolve(&mut facts, calls_without_rows, self.rules);
        self.organisation.assign_owners(&mut facts);

        let mut waste = Assessment::default();
        let mut avoidable = AvoidableByHour::default();
        if let Some(waste_window) = request.waste_window(window) {
            waste = self.assess_waste(&facts, waste_input, waste_window);
            if request.is_for_detection() {
                avoidable = AvoidableByHour::of(&waste, waste_window);
            }
        }

        self.learn_names_and_redact(&facts, &logged_cluster_names, &mut notes);
        // From here on no name can be added, and names are shown redacted if that is asked for.
        facts.seal(self.redactor.pseudonymizer(), account_directory);
        Ok(Dataset {
            facts,
            scope: Scope {
                window,
                snapshots,
                without_errors,
                arriving_from: catalog.arriving_from(request),
                is_filtered: request.is_filtered,
                unread_history: request.unread_history(),
                avoidable,
            },
            waste,
            notes,
            data_through: catalog.data_through(),
            stopped_at_row_limit,
            has_recognised_caller,
            call_keys,
            redactor: self.redactor.clone(),
            times_with_data,
            overlapping_unknown_accounts,
            logged_cluster_names,
            store: catalog.store,
            plan,
        })
    }

    /// The columns to read. Where exports overlap other data, more are needed to settle which rows are kept.
    fn columns(&self, catalog: &Catalog, request: &Request, window: Window) -> Columns {
        let mut columns = Columns::new(request, self.rules, self.redactor.is_on(), catalog.has_clusters());
        if catalog.has_overlaps(Window::new(window.start - request.history, window.end)) {
            columns.add_rollup_dims();
        }
        columns
    }

    /// Finds the avoidable calls in `waste_window`. Rows of exports that do not count requests are judged by their
    /// calls alone.
    fn assess_waste(&self, facts: &Facts, input: WasteInput, waste_window: Window) -> Assessment {
        let rows_without_requests = input.rows_without_requests.into_iter().flat_map(|indices| &facts.rows[indices]);
        let in_window = rows_without_requests.filter(|row| row.span().overlaps(waste_window));
        waste::assess(facts, self.operations, input.request_counts, in_window.map(RequestFact::of_count))
    }

    /// Tells the redactor every name in `facts`, which it could not otherwise recognise, and then redacts `notes`.
    fn learn_names_and_redact(&self, facts: &Facts, logged_cluster_names: &Map<Sym, Sym>, notes: &mut [String]) {
        if !self.redactor.is_on() {
            return;
        }
        caller::people::register_names(self.redactor, facts);
        for name in logged_cluster_names.values() {
            self.redactor.learn_account(facts.name(*name));
        }
        for note in notes {
            *note = self.redactor.apply(note);
        }
    }
}

/// The times that have calls, each at least a whole hour. If reading stopped early, they are the planned files' hours.
fn times_with_data_in(stored: &StoredRows) -> Set<Window> {
    if stored.stopped_at_row_limit {
        return stored.plan.steps.iter().map(|step| step.hour()).collect();
    }
    let rows = stored.builder.facts.rows.iter();
    let hour_of = |time: Time| Window::starting(time.floor(HOUR), HOUR);
    rows.map(|fact| fact.span().hull(hour_of(fact.time))).collect()
}
