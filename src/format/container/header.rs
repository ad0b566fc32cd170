//! Finds a table's header, below any title.

use std::io::Read;

use csv::ByteRecord;

use super::guard::RowGuard;
use crate::format::json::{object_after_prefix, opens_document, starts_as_base64};
use crate::format::record::{ColumnOverride, Record, resolve};

const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const MOST_TITLE_LINES: usize = 30;
/// How many rows are looked at for a cell that holds a whole record.
const ROWS_SEARCHED: usize = 10;
/// A CSV reader's buffer when it only tries out a layout, and when it reads a whole table.
const TRIAL_BUFFER: usize = 4096;
const TABLE_BUFFER: usize = 64 << 10;

pub struct Layout {
    pub(super) names: Vec<String>,
    delimiter: u8,
    /// The byte after the header, and the header's line.
    pub(super) body_start: usize,
    header_line: u64,
}

fn reader<R: Read>(bytes: R, delimiter: u8, capacity: usize) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).buffer_capacity(capacity).from_reader(bytes)
}

/// Splits after each CR and each LF, so a CRLF gives a line and then a lone `\n`.
fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
}

fn is_json(line: &[u8]) -> bool {
    opens_document(line) || memchr::memmem::find(line, b"{\"").is_some()
}

/// Whether a cell is a whole line of a log: an object, perhaps after a prefix or in base64.
fn holds_object(cell: &[u8]) -> bool {
    match cell.trim_ascii() {
        [b'{', b'"' | b'\'' | b'\r' | b'\n' | b' ', .., b'}'] => true,
        line @ [.., b'}'] => object_after_prefix(line).is_some(),
        text => starts_as_base64(text),
    }
}

fn column_names(line: &[u8], delimiter: u8) -> Option<Vec<String>> {
    let header = reader(line, delimiter, line.len()).into_byte_records().next()?.ok()?;
    Some(header.iter().map(|cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned()).collect())
}

impl Layout {
    /// Finds a table's header in the first lines: one that names fields of calls, or else one above cells that hold
    /// whole records. A table of such cells may have no header.
    pub fn find(head: &[u8], overrides: &[ColumnOverride]) -> Option<Layout> {
        // Pieces of JSON can pass for headers.
        let json_start: usize = lines(head).take_while(|line| !is_json(line)).map(<[u8]>::len).sum();
        let before_json = &head[..json_start];
        let layouts = || Layout::each_possible(before_json).take_while(|it| it.header_line <= MOST_TITLE_LINES as u64);
        layouts()
            .find(|layout| layout.names_fields_of_calls(overrides))
            .or_else(|| layouts().find(|layout| layout.has_records_in_cells(head)))
            .or_else(|| Layout::without_header(head))
    }

    fn names_fields_of_calls(&self, overrides: &[ColumnOverride]) -> bool {
        let keys = resolve(self.names.iter().map(String::as_str), overrides);
        keys.len() > 1 && Record::of_header(&keys).may_be_calls()
    }

    /// Whether each whole record is in one cell, as when a log tool exports its lines.
    fn has_records_in_cells(&self, head: &[u8]) -> bool {
        let body = &head[self.body_start..];
        let rows = reader(body, self.delimiter, TRIAL_BUFFER).into_byte_records().map_while(Result::ok);
        let mut rows = rows.filter(|row| self.is_data(row)).take(ROWS_SEARCHED).peekable();
        if rows.peek().is_none_or(|first| first.len() != self.names.len()) {
            return false;
        }
        // A title above lines of JSON also looks like a table of one column. In a real table, the cell is quoted or is
        // in base64.
        let start = body.trim_ascii_start();
        let starts_with_cell = start.starts_with(b"\"") || starts_as_base64(start);
        let is_table = self.names.len() > 1 || starts_with_cell;
        is_table && rows.any(|row| row.iter().any(holds_object))
    }

    /// Finds a header below a long title, or below a title with JSON in it. Any line of prose might pass for a header
    /// there, so it must have two names that only one provider uses.
    pub fn find_far_down(head: &[u8], overrides: &[ColumnOverride]) -> Option<Layout> {
        Layout::each_possible(head).find(|layout| {
            let keys = resolve(layout.names.iter().map(String::as_str), overrides);
            let is_proven = Record::of_header(&keys).proven_provider().is_some_and(|(_, names)| names > 1);
            is_proven && layout.first_row_width(head) == Some(keys.len())
        })
    }

    fn first_row_width(&self, head: &[u8]) -> Option<usize> {
        let row = reader(&head[self.body_start..], self.delimiter, TRIAL_BUFFER).into_byte_records().next()?.ok()?;
        Some(row.len())
    }

    /// Each line that may be a header, split by each delimiter that it may have.
    fn each_possible(head: &[u8]) -> impl Iterator<Item = Layout> {
        let mut body_start = 0;
        // `lines` splits a CRLF in two, so line numbers come from counting line feeds, and not from `enumerate`.
        let mut line_feeds = 0;
        lines(head).flat_map(move |line| {
            let header_line = 1 + line_feeds;
            line_feeds += u64::from(line.ends_with(b"\n"));
            body_start += line.len();
            Layout::each_of_line(line, body_start, header_line)
        })
    }

    /// `line` as a header, split by each delimiter that it may have. Nothing if it looks like JSON.
    fn each_of_line(line: &[u8], body_start: usize, header_line: u64) -> impl Iterator<Item = Layout> {
        let may_be_header = !is_json(line) && memchr::memmem::find(line, b"\": ").is_none();
        DELIMITERS.into_iter().filter_map(move |delimiter| {
            // A comma is always tried, since a header of one column has no delimiter.
            let may_be_delimiter = delimiter == b',' || line.contains(&delimiter);
            if !may_be_header || !may_be_delimiter {
                return None;
            }
            Some(Layout { names: column_names(line, delimiter)?, delimiter, body_start, header_line })
        })
    }

    /// The layout of a table that has no header, if its first row has a whole JSON record in a quoted cell.
    fn without_header(head: &[u8]) -> Option<Layout> {
        let first_line = head.split(|byte| *byte == b'\n').next()?;
        // A JSON object in a quoted cell has its own quotes doubled.
        memchr::memmem::find(first_line, b"\"{\"\"")?;
        DELIMITERS.into_iter().find_map(|delimiter| {
            let first = reader(head, delimiter, TRIAL_BUFFER).into_byte_records().next()?.ok()?;
            let names = vec![String::new(); first.len()];
            first.iter().any(holds_object).then_some(Layout { names, delimiter, body_start: 0, header_line: 0 })
        })
    }

    pub(super) fn reader<R: Read>(&self, body: R) -> csv::Reader<RowGuard<R>> {
        reader(RowGuard::new(body, self.delimiter, self.header_line + 1), self.delimiter, TABLE_BUFFER)
    }

    pub(super) fn line_of(&self, row: &ByteRecord) -> u64 {
        self.header_line + row.position().map_or(0, csv::Position::line)
    }

    /// False for an empty row, a rule or fence as in Markdown, a shell's `(3 rows)`, and the header again, as where two exports
    /// were joined.
    pub(super) fn is_data(&self, row: &ByteRecord) -> bool {
        let text = row.as_slice().trim_ascii();
        let is_rule = text.iter().all(|byte| b"-:=+` \t\x1a".contains(byte));
        let is_footer = row.len() == 1 && text.starts_with(b"(") && (text.ends_with(b" rows)") || text == b"(1 row)");
        !(is_rule || is_footer || self.repeats_header(row))
    }

    fn repeats_header(&self, row: &ByteRecord) -> bool {
        // The first cell of a joined export may start with a byte-order mark, so it is skipped if there are others.
        let skipped = usize::from(row.len() > 1);
        let mut pairs = row.iter().zip(&self.names).skip(skipped);
        row.len() == self.names.len() && pairs.all(|(cell, name)| cell.trim_ascii() == name.as_bytes())
    }

    /// Fails if the row ends before the last named column, or has text beyond the last column.
    pub(super) fn check_width(&self, row: &ByteRecord) -> Result<(), String> {
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut extra_cells = row.iter().skip(self.names.len());
        if row.len() >= named && extra_cells.all(|cell| cell.trim_ascii().is_empty()) {
            return Ok(());
        }
        let cells = row.len();
        let columns = self.names.len();
        Err(format!(
            "it has {cells} cells under {columns} headers, so its columns are shifted or cut; export again with quoting"
        ))
    }
}
