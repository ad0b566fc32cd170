//! Reads the exports of counts that bear on a window.
//!
//! "Naming" works out the caller of each label set, from all that its principal and similar ones did in the window and
//! its history. So calls that make no rows are still totalled by label set, "for naming".

use anyhow::{Context, Result};

use super::builder::{Builder, ColumnSymbols, FoldedDims, Symbols};
use super::catalog::Catalog;
use super::overlap::{self, Export, SelectedExports};
use super::request::{Columns, Request};
use super::requests::WITH_REQUESTS;
use crate::blob::Entry;
use crate::model::{Dim, EMPTY, Fact, RequestFact, Time, Window};
use crate::store::parquet::{Chunk, ExtraColumns, Shape};
use crate::store::{CountsFile, Store};

/// Reads the exports' rows that bear on `requested`, and widens that window until it splits none of them. Calls
/// that make no rows are totalled for naming, in `builder.calls_without_rows`.
pub fn select(
    catalog: &Catalog,
    request: &Request,
    columns: &Columns,
    requested: Window,
    builder: &mut Builder,
) -> Result<SelectedExports> {
    let mut window = requested;
    loop {
        // `read` adds to these totals. If they were kept from the last round, its calls would count twice.
        builder.calls_without_rows.clear();
        let exports = read(catalog, request, columns, window, builder)?;
        let selected = overlap::within(window, exports, &builder.facts);
        let widened = selected.window;
        let added_time = widened.gaps([window]);
        // If time was added, one export that overlaps it is the export that widened the window. Any other export there
        // has not been read for that time yet.
        let needs_another_round = count_exports_during(catalog, &added_time) > 1;
        if !needs_another_round {
            return Ok(selected);
        }
        window = widened;
    }
}

/// How many exports overlap any of these `times`.
fn count_exports_during(catalog: &Catalog, times: &[Window]) -> usize {
    let overlaps_any = |file: &CountsFile| times.iter().any(|time| file.window.overlaps(*time));
    catalog.counts.iter().filter(|(file, _)| overlaps_any(file)).count()
}

/// Gives the exports that have rows in `window`, or also in its history if the request is for detection. Any other
/// exports of the history are only totalled for naming, in `builder`.
fn read(
    catalog: &Catalog,
    request: &Request,
    columns: &Columns,
    window: Window,
    builder: &mut Builder,
) -> Result<Vec<Export>> {
    let with_history = Window::new(window.start - request.history, window.end);
    let naming_window = if columns.names_depend_on_history() { with_history } else { window };
    let row_window = if request.is_for_detection() { with_history } else { window };
    let files = catalog.counts.iter().filter(|(file, _)| file.window.overlaps(naming_window));
    let (with_rows, only_for_naming): (Vec<_>, Vec<_>) = files.partition(|(file, _)| file.window.overlaps(row_window));

    let mut exports = Vec::new();
    for (file, entry) in with_rows {
        let waste_window = if file.properties.has_requests { request.waste_window(window) } else { None };
        let wanted = Wanted { columns, row_window: Some(row_window), waste_window, naming_window };
        exports.push(read_file(catalog.store, file, entry, &columns.window_dims, &wanted, builder)?);
    }
    if only_for_naming.is_empty() {
        return Ok(exports);
    }

    // A failed call with no principal is named by its address, which takes more columns. Only now that the rows are
    // read is it known whether there is such a call.
    let history_dims = columns.dims_for_naming(builder.has_anonymous_failures());
    let wanted = Wanted { columns, row_window: None, waste_window: None, naming_window };
    for (file, entry) in only_for_naming {
        read_file(catalog.store, file, entry, &history_dims, &wanted, builder)?;
    }
    Ok(exports)
}

/// Reads the columns `dims` of one export, and also its requests if those are wanted.
fn read_file(
    store: &Store,
    file: &CountsFile,
    entry: &Entry,
    dims: &[Dim],
    wanted: &Wanted,
    builder: &mut Builder,
) -> Result<Export> {
    let mut dims = dims.to_vec();
    if wanted.waste_window.is_some() && !dims.contains(&Dim::Request) {
        dims.push(Dim::Request);
    }
    let extras = if wanted.waste_window.is_some() { WITH_REQUESTS } else { ExtraColumns::NONE };
    let chunks = store.scan(entry, Shape::Counts, &dims, extras)?;
    let chunks = chunks.context("the store changed while being read; run again")?;
    let mut export = Export { file: file.clone(), rows: Vec::new(), requests: Vec::new() };
    decode_ahead(chunks, |chunk| add_chunk(&chunk, &mut export, wanted, builder))?;
    Ok(export)
}

/// An export can be large, so it is decoded a little ahead on another thread, never whole.
fn decode_ahead<T: Send>(chunks: impl IntoIterator<Item = Result<T>> + Send, mut take: impl FnMut(T)) -> Result<()> {
    const CHUNKS_AHEAD: usize = 2;
    std::thread::scope(|scope| {
        let (sender, decoded) = std::sync::mpsc::sync_channel(CHUNKS_AHEAD);
        scope.spawn(move || {
            for chunk in chunks {
                let has_reader_stopped = sender.send(chunk).is_err();
                if has_reader_stopped {
                    break;
                }
            }
        });
        for chunk in decoded {
            take(chunk?);
        }
        Ok(())
    })
}

/// What is taken from one export.
struct Wanted<'a> {
    columns: &'a Columns,
    /// The time that makes rows. `None` if the export only counts towards the naming of callers.
    row_window: Option<Window>,
    /// The time whose rows also give their counts of different API requests, by which waste is judged.
    waste_window: Option<Window>,
    /// What is in this time and makes no rows counts towards the naming of callers.
    naming_window: Window,
}

impl Wanted<'_> {
    /// Whether `dim` belongs in the rows' label sets. `Dim::Request` may have been read only to judge waste.
    fn is_in_rows(&self, dim: Dim) -> bool {
        dim != Dim::Request || self.columns.window_dims.contains(&dim)
    }

    /// Whether `dim` belongs in the label sets of calls that only help to name callers. An export that makes no rows
    /// was read with just those columns.
    fn is_for_naming(&self, dim: Dim) -> bool {
        self.row_window.is_none() || self.columns.history_dims.contains(&dim)
    }
}

/// Adds a chunk's wanted rows and requests to `export`. Its other calls may help to name callers.
fn add_chunk(chunk: &Chunk, export: &mut Export, wanted: &Wanted, builder: &mut Builder) {
    let mut row_symbols = Symbols::new(chunk, export.file.provider, |dim| wanted.is_in_rows(dim));
    let mut naming_symbols = Symbols::new(chunk, export.file.provider, |dim| wanted.is_for_naming(dim));
    let mut request_column = ColumnSymbols::of_dim(chunk, Dim::Request);
    for run in chunk.runs() {
        // The label set is made only once a row needs it.
        let mut run_label_set = None;
        let mut naming_calls = 0;
        for row in run.rows.clone() {
            let span = Window::starting(Time(chunk.times[row]), export.file.row_length());
            let makes_row = wanted.row_window.is_some_and(|time| span.overlaps(time));
            if !makes_row {
                if span.overlaps(wanted.naming_window) {
                    naming_calls += chunk.calls(row);
                }
                continue;
            }
            let label_set = *run_label_set
                .get_or_insert_with(|| builder.intern_label_set(&mut row_symbols, &run, FoldedDims::NONE));
            let amounts = chunk.amounts(row);
            export.rows.push(Fact::new(span, label_set, amounts));
            if wanted.waste_window.is_some_and(|time| span.overlaps(time)) {
                let request = request_column.as_mut().map_or(EMPTY, |column| column.of(&run, &mut builder.facts.names));
                export.requests.push(RequestFact { span, label_set, request, amounts });
            }
        }
        if naming_calls > 0 {
            let label_set = builder.intern_label_set(&mut naming_symbols, &run, FoldedDims::NONE);
            builder.count_for_naming(label_set, naming_calls);
        }
    }
}
