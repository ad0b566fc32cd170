//! Delimited text, as Athena, consoles, spreadsheets and Markdown write it.

use std::io::{Chain, Read};
use std::ops::Range;
use std::sync::Arc;

use csv::ByteRecord;

use super::guard::RowGuard;
use super::header::Layout;
use crate::format::collector::{CountsSchema, RecordPosition};
use crate::format::decode::Text;
use crate::format::intake::{Intake, SAMPLE_BYTES};
use crate::format::json::LARGEST_RECORD;
use crate::format::record::{ColumnOverride, Field, Key, Record, normalise_key, resolve};
use crate::format::unwrap;
use crate::format::value::Value;
use crate::format::workers::Workers;

/// A block of rows is full at this size.
const BLOCK_BYTES: usize = SAMPLE_BYTES;

/// Reads a table's rows in blocks, which are handed to other threads. The first block is read on this thread, since it
/// decides what the columns hold.
pub fn read(head: &[u8], rest: &mut Text, layout: Layout, workers: &Workers) {
    if let Err(cause) = check_overrides(&layout, workers.hints.columns) {
        return refuse(workers, cause);
    }
    let mut reader = layout.reader(head[layout.body_start..].chain(rest));
    let layout = Arc::new(layout);
    let mut is_first = true;
    let mut row = ByteRecord::new();
    let mut has_more = true;
    while has_more {
        let mut block = Block::default();
        has_more = match block.fill(&mut reader, &mut row, &layout) {
            Ok(has_more) => has_more,
            Err(cause) => return refuse(workers, cause),
        };
        if !has_more && let Err(cause) = check_ending(reader.get_ref(), &mut block, workers) {
            return refuse(workers, cause);
        }
        if is_first {
            workers.run_here(|intake| take_first_rows(&block, &layout, intake));
            is_first = false;
        } else {
            let layout = layout.clone();
            workers.spawn(move |intake| take_rows(&block, &layout, intake));
        }
    }
}

/// Rejects the last row if the file ends in the middle of it. Fails if an unclosed quote has swallowed whole rows.
fn check_ending(
    row_guard: &RowGuard<Chain<&[u8], &mut Text>>,
    last_block: &mut Block,
    workers: &Workers,
) -> Result<(), String> {
    let (_head, source) = row_guard.bytes.get_ref();
    // A read error, as from a truncated gzip file, can end the text anywhere. An open quote then proves nothing.
    let is_cut_short = source.ended_in_error();
    if !is_cut_short && let Some(cause) = row_guard.unclosed_quote_refusal() {
        return Err(cause);
    }
    if is_cut_short || row_guard.is_in_quotes() {
        reject_last_row(last_block, workers);
    }
    Ok(())
}

fn reject_last_row(block: &mut Block, workers: &Workers) {
    let Some((line, _)) = block.rows.pop() else { return };
    workers.run_here(|intake| {
        intake.collector.reject("the file ends in the middle of this row".into());
        intake.assign_position(|| RecordPosition::line(line));
    });
}

/// Rows in one piece of memory. Many small ones, freed by another thread than made them, keep both waiting on a lock.
#[derive(Default)]
struct Block {
    cells: ByteRecord,
    /// Each row's line, and its cells or what is wrong with it.
    rows: Vec<(u64, Result<Range<usize>, String>)>,
}

impl Block {
    /// Reads rows until the block is full. False if the table has ended. `row` is only room to read into.
    fn fill<R: Read>(
        &mut self,
        reader: &mut csv::Reader<RowGuard<R>>,
        row: &mut ByteRecord,
        layout: &Layout,
    ) -> Result<bool, String> {
        // Once the input has run out, even a full block takes the remaining rows. The last row may be cut short, and
        // `check_ending` looks for it only in the last block.
        while self.approximate_bytes() < BLOCK_BYTES || reader.get_ref().has_ended {
            let has_row = reader.read_byte_record(row).map_err(|error| error.to_string())?;
            reader.get_mut().bytes_since_row_end = 0;
            if !has_row {
                return Ok(false);
            }
            if row.as_slice().len() > LARGEST_RECORD {
                let line = layout.line_of(row);
                let limit = LARGEST_RECORD >> 20;
                return Err(format!("line {line}: a row is larger than the limit of {limit} MiB"));
            }
            if layout.is_data(row) {
                self.push(row, layout);
            }
        }
        Ok(true)
    }

    fn push(&mut self, row: &ByteRecord, layout: &Layout) {
        let start = self.cells.len();
        self.cells.extend(row);
        self.rows.push((layout.line_of(row), layout.check_width(row).map(|()| start..self.cells.len())));
    }

    /// Replaces `cells` with those of `row`, each under its key. `whole` is the text of the whole block if it is UTF-8,
    /// which spares checking each cell.
    fn read_row<'a>(
        &'a self,
        row: Range<usize>,
        keys: &[Key<'a>],
        whole: Option<&'a str>,
        cells: &mut Vec<(Key<'a>, Value<'a>)>,
    ) -> Result<(), String> {
        cells.clear();
        for (column, (at, &key)) in row.zip(keys).enumerate() {
            let checked = whole.zip(self.cells.range(at)).and_then(|(whole, range)| whole.get(range));
            let text = match checked {
                Some(text) => text,
                None => cell(&self.cells[at], key, column)?,
            };
            cells.push((key, Value::Text(text.trim())));
        }
        Ok(())
    }

    /// Roughly the bytes that the block takes in memory.
    fn approximate_bytes(&self) -> usize {
        self.cells.as_slice().len() + 8 * self.cells.len()
    }
}

fn refuse(workers: &Workers, cause: String) {
    workers.run_here(|intake| intake.collector.summary.refusal = Some(cause.clone()));
}

fn keys<'a>(layout: &'a Layout, overrides: &[ColumnOverride]) -> Vec<Key<'a>> {
    resolve(layout.names.iter().map(String::as_str), overrides)
}

/// Fails if `--column` names a header that the table lacks, unless the table does not seem to be of calls anyway.
fn check_overrides(layout: &Layout, overrides: &[ColumnOverride]) -> Result<(), String> {
    let is_there = |header: &str| {
        header.is_empty() || layout.names.iter().any(|name| normalise_key(name) == normalise_key(header))
    };
    match overrides.iter().find(|given| !is_there(&given.header)) {
        Some(given) if Record::of_header(&keys(layout, overrides)).may_be_calls() => {
            Err(format!("--column names `{}`, but the headers are {}", given.header, layout.names.join(", ")))
        }
        _ => Ok(()),
    }
}

/// Takes the first block. If it has no rows, as from a query that found nothing, the header alone decides whether the
/// input is a log.
fn take_first_rows(block: &Block, layout: &Layout, intake: &mut Intake) {
    let header = Record::of_header(&keys(layout, intake.collector.hints.columns));
    let summary = &mut intake.collector.summary;
    if block.rows.is_empty() {
        summary.recognised = header.is_certainly_calls() && (header.has_operation() || header.has(Field::Count));
        summary.counts = header.has(Field::Count).then(CountsSchema::default);
    }
    take_rows(block, layout, intake);
}

/// Hands each row of the block to `intake`, and rejects the rows that cannot be read.
fn take_rows(block: &Block, layout: &Layout, intake: &mut Intake) {
    let keys = keys(layout, intake.collector.hints.columns);
    let header_proves_log = Record::of_header(&keys).proven_provider().is_some();
    // Nearly always the whole block is text, and no cell needs a check of its own.
    let whole = simdutf8::basic::from_utf8(block.cells.as_slice()).ok();
    let mut cells = Vec::new();
    for (line, row) in &block.rows {
        match row.clone().and_then(|row| block.read_row(row, &keys, whole, &mut cells)) {
            Ok(()) => unwrap::take_row(&cells, intake),
            // Both count a bad row. Only `reject` also marks the input as a log, which an unrelated table must not be.
            Err(cause) if header_proves_log => intake.collector.reject(cause),
            Err(cause) => intake.collector.reject_without_recognising(cause),
        }
        intake.assign_position(|| RecordPosition::line(*line));
    }
}

/// A cell's text. One that is not UTF-8 is an error, unless its column is unknown and it cannot hold a record: then it
/// reads as empty.
fn cell<'a>(bytes: &'a [u8], key: Key, column: usize) -> Result<&'a str, String> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(_) if key.name.is_unknown() && !bytes.starts_with(b"{") => Ok(""),
        Err(_) => Err(format!("column {} is not UTF-8 text; save the file as UTF-8", column + 1)),
    }
}
