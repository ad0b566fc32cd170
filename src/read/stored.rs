//! The rows that a request needs, as the store has them: each call once, and no caller named yet.
//!
//! A [`Request`] is what a command asks of the store. "Request counts" are another thing: how often each API request
//! was repeated, which waste is judged by.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;

use super::builder::Builder;
use super::catalog::Catalog;
use super::history::HistoryCache;
use super::overlap::{self, Export, Settlement};
use super::plan::Plan;
use super::request::{Columns, Request};
use super::{events, exports, requests};
use crate::model::{Facts, RequestFact, Window, lock};
use crate::store::Store;

pub struct StoredRows {
    /// The one that was asked for, widened to whole counts.
    pub window: Window,
    pub plan: Plan,
    pub builder: Builder,
    pub waste_input: WasteInput,
    pub settlement: Settlement,
    pub stopped_at_row_limit: bool,
    pub notes: Vec<String>,
}

/// What waste is judged by.
#[derive(Default)]
pub struct WasteInput {
    pub request_counts: Vec<RequestFact>,
    /// The indices among the facts of the rows that come with no request counts.
    pub rows_without_requests: Vec<Range<usize>>,
}

impl StoredRows {
    /// Reads the exports, the history, the events and the request counts, and then removes the rows that would count a
    /// call twice. The window is widened wherever it would split a count.
    pub fn read(
        catalog: &Catalog,
        request: &Request,
        columns: &Columns,
        requested_window: Window,
        history_cache: Option<&Mutex<HistoryCache>>,
    ) -> Result<StoredRows> {
        let store = catalog.store;
        let mut builder = Builder::default();
        let mut notes = catalog.freshness_notes(requested_window);

        let mut selected = exports::select(catalog, request, columns, requested_window, &mut builder)?;
        let window = widen_to_pruned_hours(selected.window, catalog, requested_window);
        if window != requested_window {
            notes.push(format!("The window was widened from {requested_window}, because counts are never split."));
        }

        let has_exports = !selected.exports.is_empty();
        let plan = Plan::new(catalog, request, columns, window, has_exports);
        notes.extend(plan.pruning_notes());
        tracing::info!(%window, hourly_files = plan.steps.len(), exports = selected.exports.len(), "loading");
        read_history(store, request, &plan, history_cache, &mut builder)?;
        let stopped_at_row_limit = events::read(store, &plan, &mut builder)?;
        let mut waste_input = read_waste_input(store, request, &plan, &mut builder)?;

        let mut settlement =
            overlap::settle(&mut selected.exports, &mut builder, &mut waste_input.request_counts, window);
        add_exports(selected.exports, &mut builder.facts, &mut waste_input);
        pad_call_keys(&plan, &mut builder);
        notes.append(&mut selected.notes);
        notes.append(&mut settlement.notes);
        Ok(StoredRows { window, plan, builder, waste_input, settlement, stopped_at_row_limit, notes })
    }
}

/// Widens `window` to cover each pruned hour that overlaps `requested_window`. A pruned hour has only its rollup, which
/// cannot be split.
fn widen_to_pruned_hours(window: Window, catalog: &Catalog, requested_window: Window) -> Window {
    let pruned_hours = catalog.pruned_hours().filter(|hour| hour.overlaps(requested_window));
    pruned_hours.fold(window, Window::hull)
}

/// Adds the plan's history to `builder`. Only detection uses the `shared_cache`, which a watch keeps between passes.
fn read_history(
    store: &Store,
    request: &Request,
    plan: &Plan,
    shared_cache: Option<&Mutex<HistoryCache>>,
    builder: &mut Builder,
) -> Result<()> {
    match shared_cache {
        Some(cache) if request.is_for_detection() => lock(cache).read(store, plan, builder),
        _ => HistoryCache::default().read(store, plan, builder),
    }
}

/// The request counts of the plan's events. It is empty if waste is not wanted.
fn read_waste_input(store: &Store, request: &Request, plan: &Plan, builder: &mut Builder) -> Result<WasteInput> {
    let Some(waste_window) = request.waste_window(plan.window) else { return Ok(WasteInput::default()) };
    let request_counts = requests::read(store, plan, waste_window, builder)?;
    Ok(WasteInput { request_counts, rows_without_requests: Vec::new() })
}

/// Gives every row a key, if ids are wanted. An export's rows have no ids, so their keys are blank.
fn pad_call_keys(plan: &Plan, builder: &mut Builder) {
    let keys_needed = if plan.with_ids { builder.facts.rows.len() } else { 0 };
    builder.call_keys.resize(keys_needed, Default::default());
}

/// Appends the exports' rows to `facts`, and their request counts to `waste_input`. Notes which rows have none.
fn add_exports(exports: Vec<Export>, facts: &mut Facts, waste_input: &mut WasteInput) {
    for mut export in exports {
        waste_input.request_counts.append(&mut export.requests);
        if !export.file.properties.has_requests {
            let first_row = facts.rows.len();
            waste_input.rows_without_requests.push(first_row..first_row + export.rows.len());
        }
        export.add_to(&mut facts.rows);
    }
}
