//! Finds the events of some label sets in one file.
//!
//! A file's minor sessions and addresses may be "folded": the dataset leaves them unnamed, and adds them up as
//! `(others)`. The file of calls still has their names.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::builder::FoldedDims;
use super::dataset::Dataset;
use super::events;
use super::plan::Step;
use crate::model::{Dim, Fields, LabelSet, Map, OTHERS, Provider, StoredCall, Time, logged_id, to_seconds};
use crate::store::parquet::{Chunk, ExtraColumns, Shape};
use crate::traffic::CallQuery;

/// Some calls of a label set that a query asks about. They share their `fields`, and are of any time.
pub struct Hit<'a> {
    pub query_number: usize,
    pub label_set: u32,
    pub provider: Provider,
    pub chunk: &'a Chunk,
    pub rows: Range<usize>,
    pub fields: &'a Fields<'a>,
    /// The session's real name, if the label set has `(others)` in its place. Samples must hide it in messages.
    pub folded_session: Option<&'a str>,
}

/// A label set, with the number of a query that asks about it.
#[derive(Clone, Copy)]
struct QueriedLabelSet {
    query_number: usize,
    label_set: u32,
}

impl Dataset<'_> {
    /// The label sets that the queries with these numbers ask about, keyed by their text as the step's file has it.
    fn queried_label_sets(
        &self,
        step: &Step,
        queries: &[CallQuery],
        query_numbers: &[usize],
    ) -> Map<Fields<'_>, Vec<QueriedLabelSet>> {
        let facts = &self.facts;
        let provider = step.provider().name();
        let mut wanted: Map<Fields, Vec<QueriedLabelSet>> = Map::default();
        for &query_number in query_numbers {
            for &label_set in &queries[query_number].label_sets {
                let mut labels = facts.label_sets[label_set as usize];
                if facts.name(labels[Dim::Provider]) != provider {
                    continue;
                }
                // A cluster that was renamed in the dataset still has its logged name in the file.
                if let Some(as_logged) = self.logged_cluster_names.get(&labels[Dim::Account]) {
                    labels[Dim::Account] = *as_logged;
                }
                let LabelSet(symbols) = labels;
                let fields: Fields = std::array::from_fn(|dim| facts.name(symbols[dim]));
                wanted.entry(fields).or_default().push(QueriedLabelSet { query_number, label_set });
            }
        }
        wanted
    }

    /// Reads the columns `dims` of the step's file of calls, and gives `take` each run of calls that the queries with
    /// these numbers ask about.
    pub(super) fn search_file(
        &self,
        step: &Step,
        queries: &[CallQuery],
        query_numbers: &[usize],
        dims: &[Dim],
        extras: ExtraColumns,
        mut take: impl FnMut(Hit),
    ) -> Result<()> {
        let wanted = self.queried_label_sets(step, queries, query_numbers);
        if wanted.is_empty() {
            return Ok(());
        }
        let provider = step.provider();
        // The dataset's label sets may have been loaded with fewer columns than `dims`.
        let loaded_dims = self.plan.dims(step);
        let was_loaded = Dim::ALL.map(|dim| loaded_dims.contains(&dim));
        let decoded = events::decode(self.store, step, Shape::Calls, dims, extras)?;
        for chunk in &decoded.chunks {
            for run in chunk.runs() {
                let fields = &chunk.fields(&run);
                let folded = decoded.folded_dims(chunk, &run);
                let folded_session = folded.session.then_some(fields[Dim::Session as usize]);
                // `wanted` is keyed by the dataset's label sets, which lack unloaded columns and folded names.
                let key = as_loaded(fields, &was_loaded, folded);
                let Some(queried) = wanted.get(&key) else { continue };
                for &QueriedLabelSet { query_number, label_set } in queried {
                    take(Hit {
                        query_number,
                        label_set,
                        provider,
                        chunk,
                        rows: run.rows.clone(),
                        fields,
                        folded_session,
                    });
                }
            }
        }
        Ok(())
    }
}

/// A run's fields as its label set has them: blank where the column was not loaded, and [`OTHERS`] where it was folded.
fn as_loaded<'a>(fields: &Fields<'a>, was_loaded: &[bool; Dim::ALL.len()], folded: FoldedDims) -> Fields<'a> {
    let mut loaded: Fields = std::array::from_fn(|dim| if was_loaded[dim] { fields[dim] } else { "" });
    if folded.session {
        loaded[Dim::Session as usize] = OTHERS;
    }
    if folded.address {
        loaded[Dim::SourceIp as usize] = OTHERS;
    }
    loaded
}

/// Makes a `StoredCall` of each of a chunk's `rows`. They all have these `fields`, and share one copy of them.
pub fn stored_calls(
    provider: Provider,
    chunk: &Chunk,
    fields: &Fields,
    rows: impl Iterator<Item = usize>,
) -> Vec<StoredCall> {
    let mut shared: Option<Arc<[String; Dim::STORED]>> = None;
    let call = |row: usize| StoredCall {
        provider,
        time: Time(chunk.times[row]),
        id: logged_id(fields[Dim::LogId as usize], chunk.id(row)),
        fields: shared.get_or_insert_with(|| Arc::new(fields.map(str::to_owned))).clone(),
        seconds: chunk.measures(row).micros.map(|micros| to_seconds(micros.get().into())),
    };
    rows.map(call).collect()
}

/// Keeps the `most` newest items, newest first. Ties are broken so that the order of storage does not show.
pub fn keep_newest<T>(items: &mut Vec<T>, most: usize, call_of: fn(&T) -> &StoredCall) {
    items.sort_by(|a, b| {
        let a = call_of(a);
        let b = call_of(b);
        (b.time, &b.id, &b.fields).cmp(&(a.time, &a.id, &a.fields))
    });
    items.truncate(most);
}
