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
        history: Option<&Mutex<HistoryCache>>,
    ) -> Result<StoredRows> {
        let store = catalog.store;
        let mut builder = Builder::default();
        let mut notes = catalog.freshness_notes(requested);

        let mut counts = exports::select(catalog, request, columns, requested, &mut builder)?;
        let pruned_hours = catalog.pruned_hours().filter(|hour| hour.overlaps(requested));
        let window = pruned_hours.fold(counts.window, Window::hull);
        if window != requested {
            notes.push(format!("The window was widened from {requested}, because counts are never split."));
        }

        let has_counts = !counts.exports.is_empty();
        let plan = Plan::new(catalog, request, columns, window, has_counts);
        notes.extend(plan.pruning_notes());
        tracing::info!(%window, hourly_files = plan.steps.len(), exports = counts.exports.len(), "loading");
        match history {
            Some(cache) if request.is_for_detection() => lock(cache).read(store, &plan, &mut builder)?,
            _ => HistoryCache::default().read(store, &plan, &mut builder)?,
        }
        let is_partial = events::read(store, &plan, &mut builder)?;
        let mut requests = RequestRows::default();
        if let Some(waste_window) = request.waste_window(window) {
            requests.known = requests::read(store, &plan, waste_window, &mut builder)?;
        }

        let mut settlement = overlap::settle(&mut counts.exports, &mut builder, &mut requests.known, window);
        add_exports(counts.exports, &mut builder.facts, &mut requests);
        // An export's rows have no ids, so they get blank keys.
        let keys_needed = if plan.with_ids { builder.facts.rows.len() } else { 0 };
        builder.call_keys.resize(keys_needed, Default::default());
        notes.append(&mut counts.notes);
        notes.append(&mut settlement.notes);
        Ok(StoredRows { window, plan, builder, requests, settlement, is_partial, notes })
    }
}

/// Appends the exports' rows to `facts`, and their requests to `requests`. Notes which rows come with no requests.
fn add_exports(exports: Vec<Export>, facts: &mut Facts, requests: &mut RequestRows) {
    for mut export in exports {
        requests.known.append(&mut export.requests);
        if !export.file.properties.has_requests {
            requests.unknown.push(facts.rows.len()..facts.rows.len() + export.rows.len());
        }
        export.add_to(&mut facts.rows);
    }
}
