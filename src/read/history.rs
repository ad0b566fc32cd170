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
    /// The label sets that the rows refer to.
    table: Builder,
    files: Map<CacheKey, Arc<[HistoryRow]>>,
}

impl HistoryCache {
    /// Gives `builder` the plan's history, decoding only the files that are not cached. Other files leave the cache.
    pub(super) fn read(&mut self, store: &Store, plan: &Plan, builder: &mut Builder) -> Result<()> {
        let steps: Vec<&Step> = plan.steps.iter().filter(|step| step.is_history).collect();
        let uncached = self.keep_only(plan, &steps);
        self.decode_into_cache(store, plan, &uncached)?;

        let history_hour = |step: &&Step| HistoryHour {
            span: step.grain.clip_to_data(step.hour()),
            rows: self.files[&CacheKey::of(plan, step)].clone(),
        };
        let hours: Vec<HistoryHour> = steps.iter().map(history_hour).collect();
        let new_numbers = copy_label_sets(&hours, &self.table.facts, builder);
        // Sessions come and go, so the table would grow for ever. Start afresh once over half of it is unused.
        let unused = new_numbers.iter().filter(|number| **number == UNUSED).count();
        if unused * 2 > new_numbers.len() {
            *self = HistoryCache::default();
        }
        builder.facts.history = History { hours, label_sets: new_numbers };
        Ok(())
    }

    /// Drops the cached files that `steps` do not read. Gives the steps whose files are not cached.
    fn keep_only<'s>(&mut self, plan: &Plan, steps: &[&'s Step]) -> Vec<&'s Step> {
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
        events::in_groups(store, steps, Step::reads_calls, decode, |step, decoded| {
            match rows_of(step, &decoded, &mut self.table) {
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

/// The calls in the hourly file that `step` reads, totalled by label set. The label sets are numbered in `table`.
fn rows_of(step: &Step, decoded: &Decoded, table: &mut Builder) -> Result<Vec<HistoryRow>> {
    let mut rows: Vec<HistoryRow> = Vec::new();
    for chunk in &decoded.chunks {
        let mut symbols = Symbols::of_all_columns(chunk, step.provider());
        for run in chunk.runs() {
            let folded_dims = decoded.folded_dims(chunk, &run);
            let label_set = table.label_set(&mut symbols, &run, folded_dims);
            let mut amounts = chunk.amounts_of(run.rows);
            if decoded.shape == Shape::Calls {
                // Only a rollup stores this number. For calls, `table.label_set` has just done the folding.
                amounts.folded = folded_dims.unnamed_members();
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

/// Copies the label sets that `hours` use from the cache's `table` to `builder`, in order of first use. Gives the new
/// number of each label set in `table`, or `UNUSED` if it is not used.
fn copy_label_sets(hours: &[HistoryHour], table: &Facts, builder: &mut Builder) -> Vec<u32> {
    let mut new_numbers = vec![UNUSED; table.label_sets.len()];
    let mut new_symbols = vec![UNUSED; table.names.len()];
    for row in hours.iter().flat_map(|hour| hour.rows.iter()) {
        let old_number = row.label_set as usize;
        if new_numbers[old_number] != UNUSED {
            continue;
        }
        let LabelSet(mut symbols) = table.label_sets[old_number];
        for symbol in &mut symbols {
            let old_symbol = *symbol as usize;
            if new_symbols[old_symbol] == UNUSED {
                new_symbols[old_symbol] = builder.facts.names.intern(table.name(*symbol));
            }
            *symbol = new_symbols[old_symbol];
        }
        new_numbers[old_number] = builder.number(LabelSet(symbols));
    }
    new_numbers
}
