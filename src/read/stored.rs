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
    pub fn read(
        catalog: &Catalog,
        request: &Request,
        columns: &Columns,
        requested: Window,
        history_cache: Option<&Mutex<HistoryCache>>,
    ) -> Result<StoredRows> {
        let store = catalog.store;
        let mut builder = Builder::default();
        let mut notes = catalog.freshness_notes(requested);

        let mut selected = exports::select(catalog, request, columns, requested, &mut builder)?;
        // A pruned hour has only its rollup, which can no more be split than an export's row.
        let pruned_hours = catalog.pruned_hours().filter(|hour| hour.overlaps(requested));
        let window = pruned_hours.fold(selected.window, Window::hull);
        if window != requested {
            notes.push(format!("The window was widened from {requested}, because counts are never split."));
        }

        let has_exports = !selected.exports.is_empty();
        let plan = Plan::new(catalog, request, columns, window, has_exports);
        notes.extend(plan.pruning_notes());
        tracing::info!(%window, hourly_files = plan.steps.len(), exports = selected.exports.len(), "loading");
        match history_cache {
            Some(cache) if request.is_for_detection() => lock(cache).read(store, &plan, &mut builder)?,
            _ => HistoryCache::default().read(store, &plan, &mut builder)?,
        }
        let stopped_at_row_limit = events::read(store, &plan, &mut builder)?;
        let mut waste_input = WasteInput::default();
        if let Some(waste_window) = request.waste_window(window) {
            waste_input.request_counts = requests::read(store, &plan, waste_window, &mut builder)?;
        }

        let mut settlement =
            overlap::settle(&mut selected.exports, &mut builder, &mut waste_input.request_counts, window);
        add_exports(selected.exports, &mut builder.facts, &mut waste_input);
        // An export's rows have no ids, so they get blank keys.
        let keys_needed = if plan.with_ids { builder.facts.rows.len() } else { 0 };
        builder.call_keys.resize(keys_needed, Default::default());
        notes.append(&mut selected.notes);
        notes.append(&mut settlement.notes);
        Ok(StoredRows { window, plan, builder, waste_input, settlement, stopped_at_row_limit, notes })
    }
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
