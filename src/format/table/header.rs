//! Finds a table's header, below any title, and says whose export it is.

use std::io::Read;
use std::str::FromStr;

use csv::ByteRecord;

use super::aws::{self, Role};
use super::guard::Guard;
use crate::format::azure::{self, Field};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_LINES: usize = 30;

/// `--column count=n`: the header that holds something. With no header, the table has no such column.
#[derive(Clone, Debug)]
pub struct ColumnOverride {
    pub(super) role: Role,
    pub(super) header: String,
}

impl FromStr for ColumnOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<ColumnOverride, String> {
        let (role, header) = text.split_once('=').ok_or_else(|| format!("`{text}` is not like count=n"))?;
        Ok(ColumnOverride { role: role.parse()?, header: header.trim().to_owned() })
    }
}

crate::model::deserialize_from_str!(ColumnOverride);

/// A header without its case, spacing and punctuation.
pub fn plain_name(header: &str) -> String {
    header.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Aws,
    Azure,
    /// This column holds whole JSON records.
    Embedded(usize),
}

pub struct Layout {
    pub(super) content: Content,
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

fn content_of(names: &[String], overrides: &[ColumnOverride]) -> Option<Content> {
    let has =
        |wanted: Field| names.iter().any(|name| azure::field_named(name).is_some_and(|(field, _)| field == wanted));
    let holds_records = |name: &String| name == "@message" || matches!(&*plain_name(name), "logs" | "cloudtrailevent");
    if names.len() < 2 {
        None
    } else if let Some(column) = names.iter().position(holds_records) {
        Some(Content::Embedded(column))
    } else if [Field::Time, Field::Operation, Field::Status].into_iter().all(has) {
        Some(Content::Azure)
    } else {
        aws::is_header(names, overrides).then_some(Content::Aws)
    }
}

impl Layout {
    pub fn find(head: &[u8], overrides: &[ColumnOverride]) -> Option<Layout> {
        let mut body_start = 0;
        let lines = head.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        lines.take(2 * MOST_TITLE_LINES).find_map(|line| {
            let header_line = 1 + memchr::memchr_iter(b'\n', &head[..body_start]).count() as u64;
            body_start += line.len();
            // Pieces of a JSON line can pass for headers.
            if memchr::memmem::find(line, b"{\"").is_some() {
                return None;
            }
            DELIMITERS.into_iter().filter(|delimiter| line.contains(delimiter)).find_map(|delimiter| {
                let header = reader(line, delimiter, line.len()).into_byte_records().next()?.ok()?;
                let name = |cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned();
                let names: Vec<String> = header.iter().map(name).collect();
                Some(Layout { content: content_of(&names, overrides)?, names, delimiter, body_start, header_line })
            })
        })
    }

    pub(super) fn reader<R: Read>(&self, body: R) -> csv::Reader<Guard<R>> {
        reader(Guard::new(body, self.delimiter, self.header_line + 1), self.delimiter, 64 << 10)
    }

    pub(super) fn line_of(&self, row: &ByteRecord) -> u64 {
        self.header_line + row.position().map_or(0, csv::Position::line)
    }

    /// False for an empty row, and for the header again, as where two exports were joined.
    pub(super) fn is_data(&self, row: &ByteRecord) -> bool {
        let is_header = || row.iter().zip(&self.names).skip(1).all(|(cell, name)| cell.trim_ascii() == name.as_bytes());
        !(matches!(row.as_slice().trim_ascii(), b"" | b"\x1a") || row.len() == self.names.len() && is_header())
    }

    pub(super) fn check_width(&self, row: &ByteRecord) -> Result<(), String> {
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if row.len() >= named && row.iter().skip(self.names.len()).all(|cell| cell.trim_ascii().is_empty()) {
            return Ok(());
        }
        let (cells, columns) = (row.len(), self.names.len());
        Err(format!(
            "it has {cells} cells under {columns} headers, so its columns are shifted or cut; export again with quoting"
        ))
    }
}

impl std::fmt::Display for ColumnOverride {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}={}", self.role.name(), self.header)
    }
}
