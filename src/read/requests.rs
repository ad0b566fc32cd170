//! Reads how often each member repeated a request, hour by hour.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;

use super::builder::{Builder, ColumnSymbols, FoldedDims, Symbols};
use super::events::{self, Decoded};
use super::plan::{Grain, Plan, Step};
use crate::model::{Batch, CallRow, CountRow, Dim, EMPTY, HOUR, Provider, RequestFact, Time, Window};
use crate::store::parquet::{Chunk, ExtraColumns, Shape};
use crate::store::{Store, roll_up};

pub const WITH_REQUESTS: ExtraColumns = ExtraColumns { ids: false, seconds: true, requests: true };
/// What a request was aimed at. Distinct requests are told apart by these dimensions, besides the request's hash.
const REQUEST_TARGET_DIMS: [Dim; 2] = [Dim::Resource, Dim::Message];

/// One file's counts.
enum Counted {
    /// As the file's stored rollup has them.
    FromRollup(Vec<Chunk>),
    /// Counted again from the file's calls, for each part of the hour, because the rollup is missing or too coarse.
    FromCalls(Vec<(Window, Batch<CountRow>)>),
}

/// The counts of requests, which waste is judged by, for the hours in `waste_window`. Their label sets have the same
/// columns as the plan's rows.
pub fn read(store: &Store, plan: &Plan, waste_window: Window, builder: &mut Builder) -> Result<Vec<RequestFact>> {
    let steps: Vec<&Step> = plan.steps.iter().filter(|step| step.hour().end > waste_window.start).collect();
    let mut requests = Vec::new();
    let take = |step: &Step, counted: Counted| {
        let dims = plan.dims(step);
        let mut collector = Collector {
            provider: step.provider(),
            was_read: Dim::ALL.map(|dim| dims.contains(&dim)),
            builder,
            requests: &mut requests,
        };
        collector.add(step, counted, waste_window);
        ControlFlow::Continue(())
    };
    // Files of calls are far larger than rollups, so fewer of them are decoded at once.
    let reads_calls = |step: &Step| needs_recount(plan, step) || step.stored.rollup.is_none();
    events::decode_until_stopped(store, &steps, reads_calls, |step| count(store, plan, step), take)?;
    Ok(requests)
}

/// Turns one file's counts into facts.
struct Collector<'a> {
    provider: Provider,
    /// By dimension.
    was_read: [bool; Dim::ALL.len()],
    builder: &'a mut Builder,
    requests: &'a mut Vec<RequestFact>,
}

impl Collector<'_> {
    fn add(&mut self, step: &Step, counted: Counted, waste_window: Window) {
        match counted {
            Counted::FromRollup(chunks) => {
                for chunk in &chunks {
                    self.add_from_rollup(chunk, step.grain.clip_to_data(step.hour()));
                }
            }
            Counted::FromCalls(parts) => {
                for (span, counts) in parts.iter().filter(|(span, _)| span.overlaps(waste_window)) {
                    self.add_from_calls(counts, *span);
                }
            }
        }
    }

    /// Adds a fact for each row in a chunk of a stored rollup.
    fn add_from_rollup(&mut self, chunk: &Chunk, span: Window) {
        let mut symbols = Symbols::new(chunk, self.provider, |dim| self.was_read[dim as usize]);
        let mut outlines = ColumnSymbols::of_dim(chunk, Dim::Request);
        for run in chunk.runs() {
            let label_set = self.builder.intern_label_set(&mut symbols, &run, FoldedDims::NONE);
            let request = outlines.as_mut().map_or(EMPTY, |outlines| outlines.of(&run, &mut self.builder.facts.names));
            self.requests.extend(run.rows.map(|row| RequestFact {
                span,
                label_set,
                request,
                amounts: chunk.amounts(row),
            }));
        }
    }

    /// Adds a fact for each row of `counts`, which [`recount`] has rolled up from the file's calls in `span`.
    fn add_from_calls(&mut self, counts: &Batch<CountRow>, span: Window) {
        for (fields, rows) in counts.runs() {
            let label_set = self.builder.intern_label_set_of(&fields, self.provider, |dim| self.was_read[dim as usize]);
            let request = self.builder.facts.names.intern(fields[Dim::Request as usize]);
            self.requests.extend(rows.iter().map(|row| RequestFact { span, label_set, request, amounts: row.amounts }));
        }
    }
}

fn hourly_grain(step: &Step) -> Grain {
    step.grain.with_row_length(HOUR)
}

/// Whether a step's requests must be counted from its calls, because its rollup lacks the times, members or columns.
fn needs_recount(plan: &Plan, step: &Step) -> bool {
    let in_window = step.hour().overlaps(plan.window);
    let lacks_members = step.stored.is_folded() && plan.columns.needs_members(in_window);
    hourly_grain(step).splits(step.hour()) || lacks_members || plan.reads_details(step)
}

/// One file's counts of requests: as its rollup has them if that will do, or else counted from its calls.
fn count(store: &Store, plan: &Plan, step: &Step) -> Result<Counted> {
    let planned_dims = plan.dims(step);
    let is_needed = |dim: &Dim| !dim.is_detail() || REQUEST_TARGET_DIMS.contains(dim) || planned_dims.contains(dim);
    let dims_to_read: Vec<Dim> = Shape::Calls.dims().iter().copied().filter(is_needed).collect();
    let shape = if needs_recount(plan, step) { Shape::Calls } else { Shape::Counts };
    let decoded = events::decode(store, step, shape, &dims_to_read, WITH_REQUESTS)?;
    if decoded.shape == Shape::Counts {
        return Ok(Counted::FromRollup(decoded.chunks));
    }
    let plan_needs_details = planned_dims.iter().any(|dim| dim.is_detail());
    // Both constants are numbers of leading dimensions to group by. `ROLLED_UP` stops before the details.
    let kept_dim_count = if plan_needs_details { Dim::STORED } else { Dim::ROLLED_UP };
    Ok(Counted::FromCalls(recount(decoded, hourly_grain(step), kept_dim_count)))
}

/// Rolls up a file's calls by their first `kept_dim_count` dimensions, for each part that `grain` cuts the hour into.
/// If `decoded` has a `folding`, the minor sessions and addresses that it lists are added up as `(others)`.
fn recount(decoded: Decoded, grain: Grain, kept_dim_count: usize) -> Vec<(Window, Batch<CountRow>)> {
    let mut calls: Batch<CallRow> = Batch::default();
    decoded.chunks.into_iter().for_each(|chunk| chunk.add_to(&mut calls, Chunk::call));
    calls.sort();
    let mut parts: BTreeMap<Window, Vec<CallRow>> = BTreeMap::new();
    for row in std::mem::take(&mut calls.rows) {
        parts.entry(grain.span_of(row.time)).or_default().push(row);
    }
    let mut counted = Vec::new();
    for (span, rows) in parts {
        // Rows refer to their label sets by number in `calls`, so that batch is reused with only this part's rows.
        calls.rows = rows;
        // `roll_up` puts a time on each row. Any time will do, because the facts take theirs from `span`.
        let unused_time = Time::default();
        let with_every_member = roll_up(&calls, unused_time, kept_dim_count);
        let counts = match &decoded.folding {
            Some(folding) => folding.fold(&with_every_member),
            None => with_every_member,
        };
        counted.push((span, counts));
    }
    counted
}
