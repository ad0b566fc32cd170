//! The rows that a request needs, as the store has them: each call once, and no caller named yet.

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
    pub requests: RequestRows,
    pub settlement: Settlement,
    /// Reading stopped at the number of rows that was asked for.
    pub is_partial: bool,
    pub notes: Vec<String>,
}

/// What waste is judged by.
#[derive(Default)]
pub struct RequestRows {
    pub known: Vec<RequestFact>,
    /// The indices among the facts of the rows that say nothing of their requests.
    pub unknown: Vec<Range<usize>>,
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
        let is_partial = events::read(store, &plan, &mut builder)?;
        let mut request_rows = RequestRows::default();
        if let Some(waste_window) = request.waste_window(window) {
            request_rows.known = requests::read(store, &plan, waste_window, &mut builder)?;
        }

        let mut settlement = overlap::settle(&mut selected.exports, &mut builder, &mut request_rows.known, window);
        add_exports(selected.exports, &mut builder.facts, &mut request_rows);
        // An export's rows have no ids, so they get blank keys.
        let keys_needed = if plan.with_ids { builder.facts.rows.len() } else { 0 };
        builder.call_keys.resize(keys_needed, Default::default());
        notes.append(&mut selected.notes);
        notes.append(&mut settlement.notes);
        Ok(StoredRows { window, plan, builder, requests: request_rows, settlement, is_partial, notes })
    }
}

/// Appends the exports' rows to `facts`, and their requests to `requests`. Notes which rows come with no requests.
fn add_exports(exports: Vec<Export>, facts: &mut Facts, requests: &mut RequestRows) {
    for mut export in exports {
        requests.known.append(&mut export.requests);
        if !export.file.properties.has_requests {
            let first_row = facts.rows.len();
            requests.unknown.push(first_row..first_row + export.rows.len());
        }
        export.add_to(&mut facts.rows);
    }
}
