//! JSON values: checking them, and finding their members without copying.

mod node;
mod scan;
mod tape;

pub use node::{Children, Node, Pairs};
pub use tape::{DEEPEST, ParseMode, Stop, Tape};

/// The most bytes in one record or row. CloudTrail Lake allows one megabyte.
pub const LARGEST_RECORD: usize = 16 << 20;

/// Whether broken JSON shows itself to have been of an audit log.
pub fn has_audit_key(text: &[u8]) -> bool {
    let keys = ["\"Records\"", "\"eventVersion\"", "\"eventTime\"", "\"auditID\"", "\"protoPayload\""];
    keys.iter().any(|key| memchr::memmem::find(text, key.as_bytes()).is_some())
}

/// Whether text starts as base64 does when it is of gzip, or of a JSON object.
pub fn starts_as_base64(text: &[u8]) -> bool {
    text.starts_with(b"H4sI") || text.starts_with(b"eyJ")
}

/// Whether a line begins a document that is spread over many.
pub fn opens_document(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), b"{" | b"[" | b"[{" | b"[ {" | [b'{', b' ', b'"', ..])
}

/// Where the object starts in a line such as `node-name {"kind":…}`.
pub fn object_after_prefix(line: &[u8]) -> Option<usize> {
    const LONGEST_PREFIX: usize = 500;
    let at = memchr::memmem::find(&line[..line.len().min(LONGEST_PREFIX)], b"{\"")?;
    let prefix = &line[..at];
    if !prefix.contains(&b'"') {
        return Some(at);
    }
    // A quote means that this is the middle of a record, unless it is of syslog's `key="value"`.
    let is_syslog = memchr::memmem::find(prefix, b"=\"").is_some() && memchr::memmem::find(prefix, b"\":").is_none();
    is_syslog.then_some(at)
}
