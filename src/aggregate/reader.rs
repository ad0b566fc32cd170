//! Reads a window and its history into facts: from rollups where they will do, else from single calls.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result};

use rayon::prelude::*;

use super::overlap::{self, Export};
use super::{Catalog, Dataset, Request};
use crate::blob;
use crate::detect::Scope;
use crate::model::{Dim, Fact, Facts, HOUR, MINUTE, Map, Numbering, Profile, Provider, SECOND, Sym, Time, Window};
use crate::store::parquet::{Chunk, Shape};
use crate::store::{Partition, StoredHour};

/// How many files are decoded before they are taken in. Files of single calls are large.
const ROLLUPS_AT_ONCE: usize = 32;
const CALL_FILES_AT_ONCE: usize = 4;
/// Detection reads each provider's newest hours by the minute: the last two always, and more while their files are small.
const HOURS_BY_MINUTE: RangeInclusive<usize> = 2..=12;
const BYTES_BY_MINUTE: u64 = 4 << 20;

/// Gives each distinct profile one number.
#[derive(Default)]
struct Builder {
    facts: Facts,
    ids: Vec<u128>,
    numbering: Numbering,
}

impl Builder {
    /// Calls `each` with the profile of every run of rows.
    fn runs(&mut self, chunk: &Chunk, provider: Provider, mut each: impl FnMut(&mut Builder, u32, Range<usize>)) {
        let mut symbols: Vec<Vec<Sym>> = chunk.columns.iter().map(|column| vec![0; column.dictionary_len()]).collect();
        let mut profile = Profile::default();
        profile[Dim::Provider] = self.facts.names.intern(provider.name());
        for run in chunk.runs() {
            let Builder { facts: Facts { names, profiles, .. }, numbering, .. } = self;
            for (column, symbols) in chunk.columns.iter().zip(&mut symbols) {
                profile[column.dim] = column.key(run.start).map_or(0, |key| {
                    if symbols[key] == 0 {
                        symbols[key] = names.intern(column.value(key));
                    }
                    symbols[key]
                });
            }
            let (number, is_new) = numbering.number(profile, |number| profiles[number as usize] == profile);
            if is_new {
                profiles.push(profile);
            }
            each(self, number, run);
        }
    }
}

/// How one hour's events become rows.
struct Grain {
    /// Zero keeps single calls.
    step: i64,
    /// The times that no row straddles, in order. Nothing from the last on is read.
    cuts: Vec<Time>,
    /// The part of time in which there can be calls.
    data: Window,
}

impl Grain {
    fn span_of(&self, time: Time) -> Window {
        let mut span = Window::starting(time.floor(self.step.max(1)), self.step);
        for &cut in self.cuts.iter().chain([&self.data.start, &self.data.end]) {
            if cut <= time { span.start = span.start.max(cut) } else { span.end = span.end.min(cut) }
        }
        span
    }

    fn splits(&self, hour: Window) -> bool {
        self.step < HOUR
            || self.cuts.iter().any(|&cut| hour.start.max(self.data.start) < cut && cut < hour.end.min(self.data.end))
    }
}

fn fact(span: Window, profile: u32, calls: u64) -> Fact {
    Fact { time: span.start, seconds: (span.length() as u64).div_ceil(SECOND as u64) as u32, profile, calls }
}

pub fn read<'a>(catalog: Catalog<'a>, request: &Request) -> Result<Dataset<'a>> {
    let asked = catalog.window(request)?;
    let mut builder = Builder::default();
    let mut notes: Vec<String> = catalog.freshness(asked, request.now).into_iter().collect();
    let mut choose = |window: Window| {
        let exports = read_counts(&catalog, Window::new(window.start - request.history, window.end), &mut builder)?;
        anyhow::Ok(overlap::choose(&builder.facts, exports, window))
    };
    let (mut wanted, mut choice) = (asked, choose(asked)?);
    // What one export added to the window, another may have rows in.
    while choice.window != wanted && catalog.counts.len() > 1 {
        wanted = choice.window;
        choice = choose(wanted)?;
    }
    let pruned = || {
        catalog
            .hours
            .iter()
            .filter(|hour| hour.calls.is_none())
            .map(|hour| hour.partition.window())
            .filter(|hour| hour.overlaps(asked))
    };
    let window = pruned().fold(choice.window, Window::hull);
    if window != asked {
        notes.push(format!("The window was widened from {asked}, because counts are never split."));
    }
    let needs_calls = request.dims.iter().any(|dim| dim.is_detail()) || request.finest.is_some_and(|step| step < HOUR);
    if needs_calls && pruned().next().is_some() {
        notes.push("Part of the window is pruned to hourly counts, which have no minutes, resources or ids.".into());
    }

    let reach = Window::new(window.start - request.history, window.end);
    let hours: Vec<StoredHour> =
        catalog.hours.iter().filter(|hour| hour.partition.window().overlaps(reach)).cloned().collect();
    let details: Vec<Dim> = Dim::ALL.into_iter().filter(|dim| dim.is_detail() && request.dims.contains(dim)).collect();
    read_events(&catalog, &hours, window, request, &details, &mut builder)?;
    let Builder { mut facts, mut ids, .. } = builder;
    let (outcome, displaced) = choice.against_events(&facts, window);
    if displaced.contains(&true) {
        let mut kept = displaced.iter().map(|displaced| !displaced);
        facts.rows.retain(|_| kept.next() == Some(true));
        let mut kept = displaced.iter().map(|displaced| !displaced);
        ids.retain(|_| kept.next() == Some(true));
    }
    facts.rows.append(&mut choice.rows);
    if request.with_ids {
        ids.resize(facts.rows.len(), 0);
    }
    notes.extend(outcome.notes);
    let scope = Scope { window, snapshots: outcome.snapshots, without_errors: outcome.without_errors };
    let (data_through, store) = (catalog.extent().map(|data| data.end), catalog.store);
    Ok(Dataset {
        facts,
        scope,
        notes,
        data_through,
        recognised: Vec::new(),
        untotalled: outcome.untotalled,
        ids,
        store,
        hours,
        details,
    })
}

fn read_counts(catalog: &Catalog, reach: Window, builder: &mut Builder) -> Result<Vec<Export>> {
    let mut exports = Vec::new();
    for (file, entry) in catalog.counts.iter().filter(|(file, _)| file.window.overlaps(reach)) {
        let chunks = catalog
            .store
            .scan(entry, Shape::Counts, Shape::Counts.dims(), false)?
            .context("the store changed while being read; run again")?;
        let mut rows = Vec::new();
        // An export can be large, so it is decoded a little ahead on another thread, never whole.
        std::thread::scope(|scope| {
            let (decoded, chunks_ahead) = std::sync::mpsc::sync_channel(2);
            scope.spawn(move || chunks.into_iter().all(|chunk| decoded.send(chunk).is_ok()));
            chunks_ahead.into_iter().try_for_each(|chunk: Result<Chunk>| {
                let chunk = chunk?;
                builder.runs(&chunk, Provider::Aws, |_, profile, run| {
                    let row = |row: usize| {
                        fact(Window::starting(Time(chunk.times[row]), file.row_length()), profile, chunk.calls(row))
                    };
                    rows.extend(run.map(row).filter(|row| row.span().overlaps(reach)));
                });
                anyhow::Ok(())
            })
        })?;
        exports.push(Export { file: file.clone(), rows });
    }
    Ok(exports)
}

/// The hours to read by the minute.
fn newest(hours: &[StoredHour]) -> Vec<Partition> {
    let mut read: Map<Provider, (usize, u64)> = Map::default();
    let is_affordable = |hour: &&StoredHour| {
        let (count, bytes) = read.entry(hour.partition.provider).or_default();
        (*count, *bytes) = (*count + 1, *bytes + hour.calls.as_ref().map_or(0, |calls| calls.size));
        *count <= *HOURS_BY_MINUTE.start() || HOURS_BY_MINUTE.contains(count) && *bytes <= BYTES_BY_MINUTE
    };
    hours.iter().rev().filter(is_affordable).map(|hour| hour.partition).collect()
}

fn read_events(
    catalog: &Catalog,
    hours: &[StoredHour],
    window: Window,
    request: &Request,
    details: &[Dim],
    builder: &mut Builder,
) -> Result<()> {
    let Some(data) = catalog.events else { return Ok(()) };
    let by_minute = if request.with_minutes { newest(hours) } else { Vec::new() };
    let plan = |hour: &StoredHour| {
        let (span, cuts) = (hour.partition.window(), [Some(window.start), request.cut, Some(window.end)]);
        let step = request.finest.filter(|_| span.overlaps(window)).unwrap_or(HOUR);
        let step = if by_minute.contains(&hour.partition) { step.min(MINUTE) } else { step };
        let grain = Grain { step, cuts: cuts.into_iter().flatten().collect(), data };
        let details = if span.overlaps(window) { details } else { &[] };
        let needs_calls = grain.splits(span) || !details.is_empty();
        (grain, [Shape::Counts.dims(), details].concat(), needs_calls)
    };
    let decode = |hour: &StoredHour| {
        let (grain, dims, needs_calls) = plan(hour);
        let (shape, chunks) =
            catalog.store.scan_hour(hour, !needs_calls, &dims, request.with_ids && grain.step == 0)?;
        Ok((if shape == Shape::Counts { Grain { step: HOUR, cuts: Vec::new(), data } } else { grain }, shape, chunks))
    };
    let is_large = |hour: &StoredHour| plan(hour).2 || hour.rollup.is_none();
    let mut rest = hours;
    while !rest.is_empty() {
        let too_many = (0..rest.len().min(ROLLUPS_AT_ONCE)).filter(|&at| is_large(&rest[at])).nth(CALL_FILES_AT_ONCE);
        let length = too_many.unwrap_or(rest.len().min(ROLLUPS_AT_ONCE));
        let group;
        (group, rest) = rest.split_at(length);
        let decoded: Result<Vec<_>> = blob::with_threads_for(catalog.store.is_remote(), || {
            group.par_iter().with_max_len(1).map(decode).collect()
        });
        for (hour, (grain, shape, chunks)) in group.iter().zip(decoded?) {
            for chunk in chunks {
                builder.runs(&chunk, hour.partition.provider, |builder, profile, run| {
                    let mut row = run.start;
                    while row < run.end {
                        let time = Time(chunk.times[row]);
                        let span = grain.span_of(if shape == Shape::Counts { time.max(data.start) } else { time });
                        // Times rise within a run, and start over wherever a column that was not read changes.
                        let alike = chunk.times[row..run.end]
                            .iter()
                            .take_while(|&&at| shape == Shape::Calls && span.contains(Time(at)));
                        let rows = alike.count().max(1);
                        if time < window.end {
                            builder.facts.rows.push(fact(span, profile, chunk.calls(row) * rows as u64));
                            builder.ids.extend(request.with_ids.then(|| chunk.id(row)));
                        }
                        row += rows;
                    }
                });
            }
        }
    }
    Ok(())
}
