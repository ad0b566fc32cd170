//! Reads the whole hours before a window. A watch keeps them, so that a pass decodes only the files that have changed.
//!
//! A file's minor sessions and addresses may be "folded": they go unnamed, and are added up as `(others)`. A row's
//! `folded` is the number of such members in it.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};
use hashbrown::hash_map::Entry;

use super::builder::{Builder, Symbols};
use super::catalog::calls_or_rollup;
use super::events::{self, Decoded};
use super::plan::{Plan, Step};
use crate::model::{Dim, Facts, History, HistoryHour, HistoryRow, LabelSet, Map, to_seconds};
use crate::store::Store;
use crate::store::parquet::{ExtraColumns, Shape};

const WITH_SECONDS: ExtraColumns = ExtraColumns { ids: false, seconds: true, requests: false };
const UNUSED: u32 = u32::MAX;

/// All that decides a file's rows.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    key: String,
    version: String,
    dims: Vec<Dim>,
    shape: Shape,
    folds: bool,
}

impl CacheKey {
    fn of(plan: &Plan, step: &Step) -> CacheKey {
        let file = calls_or_rollup(&step.stored);
        let (key, version) = file.map(|file| (file.key.clone(), file.version.clone())).unwrap_or_default();
        CacheKey { key, version, dims: plan.dims(step), shape: step.shape, folds: step.folds }
    }
}

#[derive(Default)]
pub struct HistoryCache {
    /// The label sets that the cached rows refer to. They are numbered apart from those of any dataset.
    label_set_table: Builder,
    files: Map<CacheKey, Arc<[HistoryRow]>>,
}

impl HistoryCache {
    /// Gives `builder` the plan's history, decoding only the files that are not cached. Cached files that the plan
    /// does not need are evicted.
    pub(super) fn read(&mut self, store: &Store, plan: &Plan, builder: &mut Builder) -> Result<()> {
        let steps: Vec<&Step> = plan.steps.iter().filter(|step| step.is_history).collect();
        let uncached = self.evict_others_and_list_missing(plan, &steps);
        self.decode_into_cache(store, plan, &uncached)?;

        let history_hour = |step: &&Step| HistoryHour {
            span: step.grain.clip_to_data(step.hour()),
            rows: self.files[&CacheKey::of(plan, step)].clone(),
        };
        let hours: Vec<HistoryHour> = steps.iter().map(history_hour).collect();
        let dataset_number_by_cached = copy_label_sets(&hours, &self.label_set_table.facts, builder);
        // Sessions come and go, so the cached label sets would pile up for ever. Start afresh once most are unused.
        let unused = dataset_number_by_cached.iter().filter(|number| **number == UNUSED).count();
        if unused * 2 > dataset_number_by_cached.len() {
            *self = HistoryCache::default();
        }
        builder.facts.history = History { hours, label_sets: dataset_number_by_cached };
        Ok(())
    }

    /// Drops the cached files that `steps` do not read. Gives the steps whose files are not cached.
    fn evict_others_and_list_missing<'s>(&mut self, plan: &Plan, steps: &[&'s Step]) -> Vec<&'s Step> {
        let mut cached = std::mem::take(&mut self.files);
        let mut uncached = Vec::new();
        for &step in steps {
            if let Some((key, rows)) = cached.remove_entry(&CacheKey::of(plan, step)) {
                self.files.insert(key, rows);
            } else {
                uncached.push(step);
            }
        }
        uncached
    }

    fn decode_into_cache(&mut self, store: &Store, plan: &Plan, steps: &[&Step]) -> Result<()> {
        let decode = |step: &Step| events::decode(store, step, step.shape, &plan.dims(step), WITH_SECONDS);
        // The callback cannot return an error, so it leaves one here.
        let mut outcome = Ok(());
        events::decode_until_stopped(store, steps, Step::reads_calls, decode, |step, decoded| {
            match rows_of(step, &decoded, &mut self.label_set_table) {
                Ok(rows) => {
                    self.files.insert(CacheKey::of(plan, step), rows.into());
                }
                Err(cause) => outcome = Err(cause),
            }
            ControlFlow::Continue(())
        })?;
        outcome
    }
}

/// The calls in the hourly file that `step` reads, totalled by label set. The label sets are numbered in `builder`.
fn rows_of(step: &Step, decoded: &Decoded, builder: &mut Builder) -> Result<Vec<HistoryRow>> {
    let mut rows: Vec<HistoryRow> = Vec::new();
    for chunk in &decoded.chunks {
        let mut symbols = Symbols::of_all_columns(chunk, step.provider());
        for run in chunk.runs() {
            let folded_dims = decoded.folded_dims(chunk, &run);
            let label_set = builder.intern_label_set(&mut symbols, &run, folded_dims);
            let mut amounts = chunk.amounts_of(run.rows);
            if decoded.shape == Shape::Calls {
                // A rollup stores its count of unnamed members. A run of calls is one member's, so its count is 0 or 1.
                amounts.folded = u32::from(folded_dims.is_member_unnamed());
            }
            let damaged = || format!("the hour {} is damaged (see `apihog store verify`)", step.hour());
            let calls = u32::try_from(amounts.calls).ok().with_context(damaged)?;
            rows.push(HistoryRow {
                label_set,
                calls,
                folded: amounts.folded,
                seconds: to_seconds(amounts.micros) as f32,
            });
        }
    }
    // Folding, or a column that was not read, leaves many rows with the same label set.
    if decoded.shape == Shape::Calls {
        merge_by_label_set(&mut rows);
    }
    Ok(rows)
}

/// Merges the rows of each label set into the first of them.
fn merge_by_label_set(rows: &mut Vec<HistoryRow>) {
    let mut indices: Map<u32, usize> = Map::default();
    for row in std::mem::take(rows) {
        match indices.entry(row.label_set) {
            Entry::Occupied(index) => {
                let sum = &mut rows[*index.get()];
                sum.calls += row.calls;
                sum.folded += row.folded;
                sum.seconds += row.seconds;
            }
            Entry::Vacant(index) => {
                index.insert(rows.len());
                rows.push(row);
            }
        }
    }
}

/// Copies the label sets that `hours` use from the cache's `table` to `builder`, in order of first use. For each label
/// set in `table`, gives its number in `builder`, or `UNUSED`.
fn copy_label_sets(hours: &[HistoryHour], table: &Facts, builder: &mut Builder) -> Vec<u32> {
    let mut dataset_number_by_cached = vec![UNUSED; table.label_sets.len()];
    let mut dataset_symbol_by_cached = vec![UNUSED; table.names.len()];
    for row in hours.iter().flat_map(|hour| hour.rows.iter()) {
        let cached_number = row.label_set as usize;
        if dataset_number_by_cached[cached_number] != UNUSED {
            continue;
        }
        let LabelSet(mut symbols) = table.label_sets[cached_number];
        for symbol in &mut symbols {
            let cached_symbol = *symbol as usize;
            if dataset_symbol_by_cached[cached_symbol] == UNUSED {
                dataset_symbol_by_cached[cached_symbol] = builder.facts.names.intern(table.name(*symbol));
            }
            *symbol = dataset_symbol_by_cached[cached_symbol];
        }
        dataset_number_by_cached[cached_number] = builder.number(LabelSet(symbols));
    }
    dataset_number_by_cached
}
