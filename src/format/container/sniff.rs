//! Recognises an input by its content, and says what it looks like when it is no log.

use super::frames::opens_list;
use super::header::Layout;
use crate::format::json::object_after_prefix;
use crate::format::record::ColumnOverride;

/// What holds files, or cannot be read from front to back.
#[derive(Clone, Copy, PartialEq)]
pub enum Package {
    Tar,
    Zip,
    Parquet,
}

pub fn package(head: &[u8]) -> Option<Package> {
    match head {
        [b'P', b'A', b'R', b'1', ..] => Some(Package::Parquet),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Package::Zip),
        _ => (head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)).then_some(Package::Tar),
    }
}

pub enum Packaging {
    Json,
    Table(Layout),
    Other(String),
}

const SIGNATURES: [(&[u8], &str); 8] = [
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"BZh", "a bzip2 file; decompress it first"),
    (b"\xfd7zXZ", "an xz file; decompress it first"),
    (b"%PDF", "a PDF document"),
    (b"\x89PNG", "a PNG image"),
    (b"<?xml", "XML, perhaps an error page saved in place of the log"),
    (b"<", "HTML or XML, perhaps an error page saved in place of the log"),
    (b"\x1f\x8b", "a file compressed more than three times"),
];

pub fn packaging(head: &[u8], overrides: &[ColumnOverride]) -> Packaging {
    let start = head.trim_ascii_start();
    let is_syslog = matches!(start, [b'<', b'0'..=b'9', ..]);
    if let Some((_, what)) = SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic) && !is_syslog) {
        return Packaging::Other((*what).into());
    }
    if start.starts_with(b"{") || opens_list(start) || start.starts_with(b"\"{\\\"") {
        Packaging::Json
    } else if head.is_empty() {
        Packaging::Other("an empty file".into())
    } else if head[..head.len().min(16)].contains(&0) {
        Packaging::Other("binary data, or UTF-16 with no byte-order mark".into())
    } else if let Some(layout) = Layout::find(head, overrides) {
        Packaging::Table(layout)
    } else if start.is_empty() || head.split(|&byte| byte == b'\n').any(|line| object_after_prefix(line).is_some()) {
        Packaging::Json
    } else {
        Packaging::Other(describe_text(start))
    }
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
