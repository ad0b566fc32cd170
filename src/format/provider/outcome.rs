//! How a call ended, in the words that query tools and schemas put beside or in place of the provider's code.

use crate::format::record::{Field, Record};
use crate::format::value::{NULLS, is_placeholder};

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn http_status(text: &str) -> Option<u16> {
    text.parse().ok().filter(|status| (100..600).contains(status))
}

/// Whether the text of an error or a status means that nothing went wrong, as empty text does. For no error, Splunk
/// writes `success` or `unknown`, and a pivot table `(blank)`. `UNKNOWN` in capitals is an error.
pub fn is_success(text: &str) -> bool {
    let is_nothing = !text.contains(char::is_alphanumeric)
        || is_any(text, &NULLS)
        || is_any(text, &["missing", "false", "0"])
        || text == "unknown"
        || is_placeholder(text);
    is_nothing
        || is_any(text, &["success", "succeeded", "successful", "ok", "no error", "allowed"])
        || http_status(text).is_some_and(|status| status < 400)
}

pub fn is_throttle(text: &str) -> bool {
    is_any(text, &["429", "throttled", "TooManyRequests"])
}

pub fn is_failure(text: &str) -> bool {
    is_any(text, &["failure", "failed", "fail", "error", "denied", "forbidden", "canceled", "cancelled"])
        || is_throttle(text)
        || http_status(text).is_some_and(|status| status >= 400)
}

/// The record's error: its name if there is one, or else a code or status that means failure. Empty if there is none.
pub fn error(record: &Record) -> &str {
    // Any text in the error field is an error, unless it is empty or a word for success.
    let name = record.code(Field::Error);
    if !is_success(name) {
        return name;
    }
    // A code or status may be neither success nor failure, such as `Started`, so it must be a known failure.
    let code_and_status = [record.code(Field::Code), record.code(Field::Status)];
    code_and_status.into_iter().find(|text| is_failure(text)).unwrap_or("")
}
