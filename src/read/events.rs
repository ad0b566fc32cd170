//! Carries out a plan: decodes segments a few at a time, and adds up their rows.
//!
//! A file's minor sessions and addresses may be "folded": they go unnamed, and are added up as `(others)`.
//!
//! "Naming" works out the caller of each label set, from all that its principal and similar ones did in the window and
//! its history. So calls that make no rows are still totalled by label set, "for naming".

use std::ops::{ControlFlow, Range};

use anyhow::Result;
use hashbrown::hash_map::Entry;
use rayon::prelude::*;

use super::builder::{Builder, CallKey, FoldedDims, Symbols};
use super::plan::{Plan, Step};
use crate::model::{Amounts, Dim, Fact, Map, Time, Window};
use crate::store::parquet::{Chunk, ExtraColumns, Shape, TextRun};
use crate::store::{Folding, Store};
use crate::threads::with_threads_for;

/// How many files are decoded before they are taken in. Files of events are large.
const ROLLUPS_AT_ONCE: usize = 32;
const CALL_FILES_AT_ONCE: usize = 4;

pub struct Decoded {
    pub shape: Shape,
    pub chunks: Vec<Chunk>,
    pub folding: Option<Folding>,
}

/// Reads a step's file of the `preferred` shape, or the other if it has none. If calls are read and the step folds, it
/// also works out which sessions and addresses go unnamed.
pub fn decode(store: &Store, step: &Step, preferred: Shape, dims: &[Dim], extras: ExtraColumns) -> Result<Decoded> {
    let (shape, chunks) = store.scan_segment(&step.stored, preferred, dims, extras)?;
    let folding = (shape == Shape::Calls && step.folds).then(|| folding_of(&chunks));
    Ok(Decoded { shape, chunks, folding })
}

fn folding_of(chunks: &[Chunk]) -> Folding {
    let fields_and_calls =
        chunks.iter().flat_map(|chunk| chunk.runs().map(|run| (chunk.fields(&run), run.rows.len() as u64)));
    Folding::of(fields_and_calls)
}

impl Decoded {
    pub fn folded_dims(&self, chunk: &Chunk, run: &TextRun) -> FoldedDims {
        let Some(folding) = &self.folding else { return FoldedDims::NONE };
        let [session, address] = Folding::DIMS.map(|dim| folding.covers(&chunk.fields(run), dim));
        FoldedDims { session, address }
    }
}

/// Adds the plan's events to `builder`, except for the steps that `HistoryCache` reads. Hours that are too early to
/// make rows, or past the limit on rows, are only totalled for naming. Says whether the limit on rows was reached.
pub fn read(store: &Store, plan: &Plan, builder: &mut Builder) -> Result<bool> {
    let steps: Vec<&Step> = plan.steps.iter().filter(|step| !step.is_history).collect();
    let first_with_rows = steps.partition_point(|step| step.hour().end <= plan.makes_rows_from);
    let (early_steps, steps_with_rows) = steps.split_at(first_with_rows);
    let mut adder =
        RowAdder { plan, builder, row_indices: Map::default(), hour: Window::default(), is_at_limit: false };
    // A `CallKey` has the call's id and the hash of its request, so both columns are read if ids are wanted.
    let extras = ExtraColumns { ids: plan.with_ids, seconds: true, requests: plan.with_ids };
    let decode_rows = |step: &Step| decode(store, step, step.shape, &plan.dims(step), extras);
    // `add_file` stops the decoding at the limit on rows. The steps that are left may still be needed for naming.
    let steps_past_limit =
        decode_until_stopped(store, steps_with_rows, Step::reads_calls, decode_rows, |step, decoded| {
            adder.add_file(step, &decoded)
        })?;
    let is_at_limit = adder.is_at_limit;

    if plan.columns.names_depend_on_history() {
        // A failed call with no principal is named by its address, which takes more columns. Only now that the rows
        // are read is it known whether there is such a call.
        let dims = plan.columns.dims_for_naming(builder.has_anonymous_failures());
        read_for_naming(store, early_steps, &dims, builder)?;
        read_for_naming(store, steps_past_limit, &dims, builder)?;
    }
    Ok(is_at_limit)
}

/// Totals the calls of `steps` by label set, for naming. It makes no rows.
fn read_for_naming(store: &Store, steps: &[&Step], dims: &[Dim], builder: &mut Builder) -> Result<()> {
    // Totals are enough, so a step's large file of calls is read only if the step has no rollup.
    let reads_calls = |step: &Step| step.stored.rollup.is_none();
    let decode_rollup_or_calls = |step: &Step| decode(store, step, Shape::Counts, dims, ExtraColumns::NONE);
    decode_until_stopped(store, steps, reads_calls, decode_rollup_or_calls, |step, decoded| {
        count_file_for_naming(builder, step, &decoded);
        ControlFlow::Continue(())
    })?;
    Ok(())
}

/// Decodes a few steps at a time in parallel, and hands them to `take` in order, until `take` breaks off. Gives the
/// steps that `take` never got.
///
/// `reads_calls` says whether `decode` reads a step's calls and not its rollup. Files of calls are large, so fewer of
/// them are decoded at once.
pub fn decode_until_stopped<'a, 's, T: Send>(
    store: &Store,
    mut steps: &'a [&'s Step],
    reads_calls: impl Fn(&Step) -> bool,
    decode: impl Fn(&Step) -> Result<T> + Sync,
    mut take: impl FnMut(&Step, T) -> ControlFlow<()>,
) -> Result<&'a [&'s Step]> {
    while !steps.is_empty() {
        let group_length = first_group_length(steps, &reads_calls);
        let decode_all =
            || steps[..group_length].par_iter().with_max_len(1).map(|step| decode(step)).collect::<Result<Vec<_>>>();
        for decoded in with_threads_for(store.is_remote(), decode_all)? {
            let flow = take(steps[0], decoded);
            steps = &steps[1..];
            if flow.is_break() {
                return Ok(steps);
            }
        }
    }
    Ok(steps)
}

/// How many of the first steps may be decoded at once. `ROLLUPS_AT_ONCE` limits them all, and `CALL_FILES_AT_ONCE`
/// those that read calls.
fn first_group_length(steps: &[&Step], reads_calls: impl Fn(&Step) -> bool) -> usize {
    let most = steps.len().min(ROLLUPS_AT_ONCE);
    let mut call_file_positions = (0..most).filter(|&at| reads_calls(steps[at]));
    let first_that_does_not_fit = call_file_positions.nth(CALL_FILES_AT_ONCE);
    first_that_does_not_fit.unwrap_or(most)
}

/// Adds a file's calls to the totals that callers are named by, without making rows.
fn count_file_for_naming(builder: &mut Builder, step: &Step, decoded: &Decoded) {
    for chunk in &decoded.chunks {
        let mut symbols = Symbols::of_all_columns(chunk, step.provider());
        for run in chunk.runs() {
            let label_set = builder.intern_label_set(&mut symbols, &run, decoded.folded_dims(chunk, &run));
            builder.count_for_naming(label_set, run.rows.map(|row| chunk.calls(row)).sum());
        }
    }
}

struct RowAdder<'a> {
    plan: &'a Plan,
    builder: &'a mut Builder,
    /// The row of each label set and interval of `hour`. Columns that are not read leave many with the same.
    row_indices: Map<(u32, Time), usize>,
    hour: Window,
    is_at_limit: bool,
}

impl RowAdder<'_> {
    /// Adds the rows of a step's file. Breaks off once the limit on rows is reached.
    fn add_file(&mut self, step: &Step, decoded: &Decoded) -> ControlFlow<()> {
        if self.hour != step.hour() {
            self.hour = step.hour();
            self.row_indices.clear();
        }
        for chunk in &decoded.chunks {
            let mut symbols = Symbols::of_all_columns(chunk, step.provider());
            for run in chunk.runs() {
                let folded = decoded.folded_dims(chunk, &run);
                let label_set = self.builder.intern_label_set(&mut symbols, &run, folded);
                if decoded.shape == Shape::Counts {
                    self.add_counts(step, chunk, run.rows, label_set);
                } else {
                    self.add_calls(step, chunk, run.rows, label_set, folded);
                }
            }
        }
        if self.is_at_limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn add_counts(&mut self, step: &Step, chunk: &Chunk, rows: Range<usize>, label_set: u32) {
        let span = step.grain.clip_to_data(self.hour);
        for row in rows {
            self.add(Fact::new(span, label_set, chunk.amounts(row)), CallKey::default());
        }
    }

    /// Makes facts of one run's calls. Neighbouring calls in the same interval become one fact.
    fn add_calls(&mut self, step: &Step, chunk: &Chunk, rows: Range<usize>, label_set: u32, folded: FoldedDims) {
        let mut first = rows.start;
        while first < rows.end {
            let span = step.grain.span_of(Time(chunk.times[first]));
            // A file is sorted by all its text columns, and then by time. A run shares only the columns that were
            // read, so its times may be out of order, and a binary search would not work.
            let later_times = &chunk.times[first + 1..rows.end];
            let more_in_span = later_times.iter().take_while(|&&at| span.contains(Time(at))).count();
            let end = first + 1 + more_in_span;
            // A run has the calls of one member, so this count is 0 or 1.
            let unnamed_members = u32::from(folded.is_member_unnamed());
            let amounts = Amounts { folded: unnamed_members, ..chunk.amounts_of(first..end) };
            // `add` ignores the key unless the plan asks for ids, and then each fact is a single call.
            let key = CallKey { id: chunk.id(first), request_hash: chunk.measures(first).request_hash };
            self.add(Fact::new(span, label_set, amounts), key);
            first = end;
        }
    }

    /// Adds a fact to the rows, if the plan wants it there. A count, unlike a single call, is merged into any row with
    /// the same label set and time.
    fn add(&mut self, fact: Fact, key: CallKey) {
        let plan = self.plan;
        let rows = &mut self.builder.facts.rows;
        self.is_at_limit = plan.limit.is_some_and(|limit| rows.len() >= limit);
        // A fact that is too early, or past the limit on rows, still helps to name callers.
        if fact.time < plan.makes_rows_from || self.is_at_limit {
            self.builder.count_for_naming(fact.label_set, fact.calls);
            return;
        }
        if fact.time >= plan.window.end {
            return;
        }
        let is_count = fact.length != 0;
        if is_count {
            match self.row_indices.entry((fact.label_set, fact.time)) {
                Entry::Occupied(index) => {
                    rows[*index.get()].absorb(&fact);
                    return;
                }
                Entry::Vacant(index) => {
                    index.insert(rows.len());
                }
            }
        }
        rows.push(fact);
        if plan.with_ids {
            self.builder.call_keys.push(key);
        }
    }
}
