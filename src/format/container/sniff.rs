//! Recognises an input by its content, and says what it looks like when it is no log.

use super::frames::opens_list;
use super::header::{Layout, MOST_TITLE_LINES};
use crate::format::json::{has_audit_key, object_after_prefix, opens_document};
use crate::format::record::ColumnOverride;

/// A format that holds files, or cannot be read from front to back.
#[derive(Clone, Copy, PartialEq)]
pub enum BinaryFormat {
    Tar,
    Zip,
    Parquet,
}

pub fn binary_format(head: &[u8]) -> Option<BinaryFormat> {
    match head {
        [b'P', b'A', b'R', b'1', ..] => Some(BinaryFormat::Parquet),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(BinaryFormat::Zip),
        _ if is_tar(head) => Some(BinaryFormat::Tar),
        _ => None,
    }
}

/// Whether `head` has tar's magic word, after a header padded with zeros. Text may have the word there by chance, but
/// not the zeros.
fn is_tar(head: &[u8]) -> bool {
    const MAGIC_AT: usize = 257;
    head.get(MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) && head[..MAGIC_AT].contains(&0)
}

pub enum TextFormat {
    Json,
    Table(Layout),
    /// It may hold a log, and cannot be opened. This says why.
    Unsupported(&'static str),
    Other(String),
}

pub const WORKBOOK: &str = "it is an Excel workbook; save it as CSV";

const UNSUPPORTED: [(&[u8], &str); 4] = [
    (b"\xd0\xcf\x11\xe0", WORKBOOK),
    (b"BZh", "it is a bzip2 file; decompress it first"),
    (b"\xfd7zXZ", "it is an xz file; decompress it first"),
    (b"\x1f\x8b", "it is compressed more than three times; decompress it first"),
];

const SIGNATURES: [(&[u8], &str); 4] = [
    (b"%PDF", "a PDF document"),
    (b"\x89PNG", "a PNG image"),
    (b"<?xml", "XML, perhaps an error page saved in place of the log"),
    (b"<", "HTML or XML, perhaps an error page saved in place of the log"),
];

/// Whether `head` starts with ASCII characters written as UTF-16, in either byte order.
fn is_utf16(head: &[u8]) -> bool {
    let is_letter = |pair: &[u8]| matches!(pair, [0, 9..=126] | [9..=126, 0]);
    head.get(..16).is_some_and(|start| start.chunks(2).all(is_letter))
}

/// Tells from a file's first bytes whether it is JSON, a table, a format that must be converted first, or no log.
pub fn text_format(head: &[u8], overrides: &[ColumnOverride]) -> TextFormat {
    if head.is_empty() {
        return TextFormat::Other("an empty file".into());
    }
    if let Some((_, cause)) = UNSUPPORTED.iter().find(|(magic, _)| head.starts_with(magic)) {
        return TextFormat::Unsupported(cause);
    }
    if is_utf16(head) {
        return TextFormat::Unsupported("it is UTF-16 with no byte-order mark; save it as UTF-8");
    }
    let start = head.trim_ascii_start();
    if opens_json(start) {
        return TextFormat::Json;
    }
    if let Some(what) = other_format(start) {
        return log_inside_other_format(head, overrides).unwrap_or_else(|| TextFormat::Other(what.into()));
    }
    if head[..head.len().min(16)].contains(&0) {
        return TextFormat::Other("binary data".into());
    }
    if let Some(layout) = Layout::find(head, overrides).or_else(|| Layout::find_far_down(head, overrides)) {
        return TextFormat::Table(layout);
    }
    if has_weak_sign_of_json(head) {
        return TextFormat::Json;
    }
    TextFormat::Other(describe_text(start))
}

/// Whether text that does not open as valid JSON may hold some all the same. These signs count only once the text has
/// proved to be no table.
fn has_weak_sign_of_json(head: &[u8]) -> bool {
    let start = head.trim_ascii_start();
    // JSON may yet follow the white space.
    let is_blank_so_far = start.is_empty();
    let opens_broken_object = start.starts_with(b"{");
    is_blank_so_far || opens_broken_object || has_audit_document(head) || has_json_among_text(head)
}

/// The format of a log in text that starts as something else, such as HTML. Only strong evidence counts there.
fn log_inside_other_format(head: &[u8], overrides: &[ColumnOverride]) -> Option<TextFormat> {
    if let Some(layout) = Layout::find_far_down(head, overrides) {
        return Some(TextFormat::Table(layout));
    }
    has_audit_document(head).then_some(TextFormat::Json)
}

/// Whether the text starts as a JSON object or list does, or as an object that was saved as a string.
fn opens_json(start: &[u8]) -> bool {
    let after_brace = start.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    matches!(after_brace, Some([] | [b'"' | b'}', ..])) || opens_list(start) || start.starts_with(b"\"{\\\"")
}

/// Describes a format that is no log, such as PDF or HTML, if the first bytes show one.
fn other_format(start: &[u8]) -> Option<&'static str> {
    // A syslog line begins with an angle bracket too.
    let is_syslog = matches!(start, [b'<', b'0'..=b'9', ..]);
    SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic) && !is_syslog).map(|(_, what)| *what)
}

fn lines(head: &[u8]) -> impl Iterator<Item = &[u8]> {
    head.split(|&byte| byte == b'\n')
}

/// Whether JSON follows a prefix on some line, or follows a few lines of title.
fn has_json_among_text(head: &[u8]) -> bool {
    lines(head).any(|line| object_after_prefix(line).is_some())
        || lines(head).take(MOST_TITLE_LINES).any(opens_document)
}

/// Whether some line opens a JSON document, and the text has a key of an audit log.
fn has_audit_document(head: &[u8]) -> bool {
    lines(head).any(opens_document) && has_audit_key(head)
}

fn describe_text(text: &[u8]) -> String {
    let first_line = String::from_utf8_lossy(text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or(text));
    let shown: String = first_line.chars().take(60).collect();
    if first_line.contains("lineItem/") || first_line.contains("line_item_") {
        "a billing report".into()
    } else if first_line.contains([',', ';', '\t']) {
        format!(
            "a table with no column that names an operation (it starts `{shown}`); if it is of API calls, map one with --column operation=HEADER"
        )
    } else if text.contains(&0) {
        "binary data".into()
    } else {
        format!("plain text (it starts `{shown}`)")
    }
}
