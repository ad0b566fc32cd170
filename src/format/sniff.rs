//! Recognises an input by its content, and says what it looks like when it is no log.

use super::json::Node;
use super::table::{ColumnOverride, Layout};

pub enum Shape {
    Json,
    Table(Layout),
    Other(String),
}

const SIGNATURES: [(&[u8], &str); 10] = [
    (b"PAR1", "a Parquet file; to read a store, use --store"),
    (b"PK\x03\x04", "a zip archive or an Excel workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"BZh", "a bzip2 file; decompress it first"),
    (b"\xfd7zXZ", "an xz file; decompress it first"),
    (b"%PDF", "a PDF document"),
    (b"\x89PNG", "a PNG image"),
    (b"<?xml", "XML, perhaps an error page saved in place of the log"),
    (b"<", "HTML or XML, perhaps an error page saved in place of the log"),
    (b"\x1f\x8b", "a file compressed more than three times"),
];

pub fn shape(head: &[u8], overrides: &[ColumnOverride]) -> Shape {
    let start = head.trim_ascii_start();
    if let Some((_, what)) = SIGNATURES.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Shape::Other((*what).into());
    }
    let opens_json = start.starts_with(b"{")
        || start.starts_with(b"[") && matches!(start[1..].trim_ascii_start(), [] | [b'{' | b']', ..]);
    if opens_json {
        Shape::Json
    } else if head.is_empty() {
        Shape::Other("an empty file".into())
    } else if head.get(257..262) == Some(b"ustar") {
        Shape::Other("a tar archive; unpack it first".into())
    } else if head[..head.len().min(16)].contains(&0) {
        Shape::Other("binary data, or UTF-16 with no byte-order mark".into())
    } else if let Some(layout) = Layout::find(head, overrides) {
        Shape::Table(layout)
    } else if start.is_empty() || head.split(|&byte| byte == b'\n').any(|line| json_after_prefix(line).is_some()) {
        Shape::Json
    } else {
        Shape::Other(describe_text(start))
    }
}

/// Where the object starts in a line such as `node-name {"kind":…}`.
pub fn json_after_prefix(line: &[u8]) -> Option<usize> {
    const LONGEST_PREFIX: usize = 300;
    let at = memchr::memmem::find(&line[..line.len().min(LONGEST_PREFIX)], b"{\"")?;
    (!line[..at].contains(&b'"')).then_some(at)
}

fn describe_text(text: &[u8]) -> String {
    let first_line = String::from_utf8_lossy(text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or(text));
    let shown: String = first_line.chars().take(60).collect();
    if first_line.contains("lineItem/") || first_line.contains("line_item_") {
        "a billing report".into()
    } else if first_line.contains([',', ';', '\t']) {
        format!(
            "a table with no column that names an operation (it starts `{shown}`); map one with --column operation=HEADER"
        )
    } else if text.contains(&0) {
        "binary data".into()
    } else {
        format!("plain text (it starts `{shown}`)")
    }
}

pub fn describe_record(record: Node) -> &'static str {
    const TELLING_KEYS: [(&str, &str); 9] = [
        ("logFiles", "a CloudTrail digest, which lists log files and holds no events"),
        ("involvedObject", "the output of `kubectl get events`, which is not the audit log"),
        ("regarding", "the output of `kubectl get events`, which is not the audit log"),
        ("insertId", "Cloud Logging entries, none of them an audit entry"),
        ("macAddress", "a network flow log"),
        ("operationName", "an Azure resource log that is not the Activity log"),
        ("s3", "an S3 event notification"),
        ("logEvents", "CloudWatch Logs data with no audit events in it"),
        ("apiVersion", "Kubernetes objects, not audit events"),
    ];
    let known = TELLING_KEYS.iter().find(|(key, _)| record.has(key));
    known.map_or("JSON with no audit records in it", |(_, what)| what)
}
