//! How a call ended, in the words that query tools and schemas put beside or in place of the provider's code.

use crate::format::record::{Field, Record};

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn http_status(text: &str) -> Option<u16> {
    text.parse().ok().filter(|status| (100..600).contains(status))
}

/// Splunk, for one, writes `success` where there is no error.
pub fn is_success(text: &str) -> bool {
    const WORDS: [&str; 11] =
        ["", "success", "succeeded", "successful", "ok", "none", "null", "no error", "allowed", "0", "-"];
    is_any(text, &WORDS) || http_status(text).is_some_and(|status| status < 400)
}

pub fn is_throttle(text: &str) -> bool {
    is_any(text, &["429", "throttled", "TooManyRequests"])
}

pub fn is_failure(text: &str) -> bool {
    is_any(text, &["failure", "failed", "fail", "error", "denied", "forbidden", "canceled", "cancelled"])
        || is_throttle(text)
        || http_status(text).is_some_and(|status| status >= 400)
}

/// The most exact thing that the record says of a failure. Empty if it tells of none.
pub fn error(record: &Record) -> &str {
    let named = Some(record.number(Field::Error)).filter(|error| !is_success(error));
    let told = || [Field::Code, Field::Status].map(|field| record.number(field)).into_iter().find(|it| is_failure(it));
    named.or_else(told).unwrap_or("")
}
