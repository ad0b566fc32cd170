//! Finds the events of some label sets in one file.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::builder::FoldedDims;
use super::dataset::Dataset;
use super::events;
use super::plan::Step;
use crate::model::{Dim, Fields, LabelSet, Map, OTHERS, Provider, StoredCall, Time, logged_id, to_seconds};
use crate::store::parquet::{Chunk, ExtraColumns};
use crate::traffic::CallQuery;

/// Some calls of a label set that a query asks about. They share their `fields`, and are of any time.
pub struct Hit<'a> {
    pub query: usize,
    pub label_set: u32,
    pub provider: Provider,
    pub chunk: &'a Chunk,
    pub rows: Range<usize>,
    pub fields: &'a Fields<'a>,
    /// The session that the label set leaves unnamed, if it does.
    pub folded_session: Option<&'a str>,
}

/// A label set, with the number of a query that asks about it.
#[derive(Clone, Copy)]
struct QueriedLabelSet {
    query: usize,
    label_set: u32,
}

impl Dataset<'_> {
    /// The label sets that the queries with these `numbers` ask about, keyed by their text as the step's file has it.
    fn wanted(&self, step: &Step, queries: &[CallQuery], numbers: &[usize]) -> Map<Fields<'_>, Vec<QueriedLabelSet>> {
        let facts = &self.facts;
        let provider = step.provider().name();
        let mut wanted: Map<Fields, Vec<QueriedLabelSet>> = Map::default();
        for &query in numbers {
            for &number in &queries[query].label_sets {
                let mut label_set = facts.label_sets[number as usize];
                if facts.name(label_set[Dim::Provider]) != provider {
                    continue;
                }
                if let Some(as_logged) = self.logged_accounts.get(&label_set[Dim::Account]) {
                    label_set[Dim::Account] = *as_logged;
                }
                let LabelSet(symbols) = label_set;
                let fields: Fields = std::array::from_fn(|dim| facts.name(symbols[dim]));
                wanted.entry(fields).or_default().push(QueriedLabelSet { query, label_set: number });
            }
        }
        wanted
    }

    /// Reads these columns of one file, and gives `take` whatever answers the queries with these `numbers`.
    pub(super) fn search(
        &self,
        step: &Step,
        queries: &[CallQuery],
        numbers: &[usize],
        dims: &[Dim],
        extras: ExtraColumns,
        mut take: impl FnMut(Hit),
    ) -> Result<()> {
        let wanted = self.wanted(step, queries, numbers);
        if wanted.is_empty() {
            return Ok(());
        }
        let in_label_sets = self.plan.dims(step);
        let provider = step.provider();
        let was_read = Dim::ALL.map(|dim| in_label_sets.contains(&dim));
        let needs_calls = true;
        let decoded = events::decode(self.store, step, needs_calls, dims, extras)?;
        for chunk in &decoded.chunks {
            for run in chunk.runs() {
                let fields = &chunk.fields(&run);
                let folded = decoded.folded_dims(chunk, &run);
                let folded_session = folded.session.then_some(fields[Dim::Session as usize]);
                let key = as_loaded(fields, &was_read, folded);
                let Some(queried) = wanted.get(&key) else { continue };
                for &QueriedLabelSet { query, label_set } in queried {
                    take(Hit { query, label_set, provider, chunk, rows: run.rows.clone(), fields, folded_session });
                }
            }
        }
        Ok(())
    }
}

/// A run's fields as its label set has them: blank where the column was not read, and [`OTHERS`] where it was folded.
fn as_loaded<'a>(fields: &Fields<'a>, was_read: &[bool; Dim::ALL.len()], folded: FoldedDims) -> Fields<'a> {
    let mut loaded: Fields = std::array::from_fn(|dim| if was_read[dim] { fields[dim] } else { "" });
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
