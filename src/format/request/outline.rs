//! Writes the outline of a request's parameters.

use crate::format::value::{Members, ParsedValue, Value};
use crate::model::outline::{BETWEEN_TERMS, NO_PARAMETERS, PlainKey, is_shown_key};

/// KMS has a rate limit for each of these families of algorithms.
const KMS_ALGORITHMS: [&str; 9] =
    ["SYMMETRIC_DEFAULT", "RSA", "ECDSA_", "ECC_", "ECDH", "ED25519", "SM2", "HMAC_", "ML_DSA_"];
const LONGEST_ALGORITHM: usize = 32;
const LONGEST_PAGE_SIZE: usize = 7;

/// Terms stand in this order, and then by the alphabet, whatever the log's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TermGroup {
    Subject,
    Filter,
    PageSize,
    PageToken,
}

impl TermGroup {
    pub fn of(key: &PlainKey) -> TermGroup {
        if key.is_page_token() {
            TermGroup::PageToken
        } else if key.is_page_size() {
            TermGroup::PageSize
        } else if key.letters().starts_with(b"filter") || key.letters().ends_with(b"selector") {
            TermGroup::Filter
        } else {
            TermGroup::Subject
        }
    }
}

/// The outline of an object of parameters: its keys, with the length of each list and the few values that are safe to
/// show, as in `cluster, tasks[1], limit=2`.
pub fn of_members(members: Members) -> String {
    let mut terms = Vec::new();
    for (key, value) in members {
        if is_shown_key(key) && is_given(value) {
            terms.push((TermGroup::of(&PlainKey::new(key)), key, value));
        }
    }
    if terms.is_empty() {
        return NO_PARAMETERS.into();
    }
    terms.sort_unstable_by_key(|&(group, key, _)| (group, key));
    let mut outline = String::with_capacity(64);
    for (group, key, value) in terms {
        if !outline.is_empty() {
            outline.push_str(BETWEEN_TERMS);
        }
        outline.push_str(key);
        if let Some(items) = count_items(key, value) {
            outline.push('[');
            outline.push_str(itoa::Buffer::new().format(items));
            outline.push(']');
        } else if let Some(shown) = shown_value(group, key, &value.text()) {
            outline.push('=');
            outline.push_str(shown);
        }
    }
    outline
}

fn is_given(value: Value) -> bool {
    value.is_nested() || !value.text().is_empty()
}

/// The length of a list, or of an object that EC2 logs in place of a list.
fn count_items(key: &str, value: Value) -> Option<usize> {
    value.with_parsed(|parsed| match parsed {
        ParsedValue::Object(members) => length_of_ec2_list(key, members),
        other => length(other),
    })
}

/// The length of a list that EC2 has logged as an object under `key`. `None` unless it has one of these forms:
/// - `"instancesSet": {"items": […]}` holds the list.
/// - `"HostId": {"tag": 1, "content": "h-1"}` is a list's only item, and `tag` is the item's number.
/// - `"filterSet": {}` is an empty list.
fn length_of_ec2_list(key: &str, members: Members) -> Option<usize> {
    let mut is_empty = true;
    for (inner, member) in members {
        match inner {
            "items" => return member.with_parsed(length),
            "tag" => return Some(1),
            _ => is_empty = false,
        }
    }
    if is_empty && key.ends_with("Set") { Some(0) } else { None }
}

fn length(parsed: ParsedValue) -> Option<usize> {
    if let ParsedValue::List(items) = parsed { Some(items.count()) } else { None }
}

/// An outline shows the values of switches, page sizes and KMS algorithms, and no others.
fn shown_value<'a>(group: TermGroup, key: &str, text: &'a str) -> Option<&'a str> {
    match text {
        "true" | "True" => Some("true"),
        "false" | "False" => Some("false"),
        _ if group == TermGroup::PageSize => page_size(text),
        _ if key.ends_with("Algorithm") || key == "keyPairSpec" => is_kms_algorithm(text).then_some(text),
        _ => None,
    }
}

/// The digits of `text`, if it is a number short enough to be a page size.
pub fn page_size(text: &str) -> Option<&str> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    let is_short_number =
        (1..=LONGEST_PAGE_SIZE).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_short_number.then_some(digits)
}

fn is_kms_algorithm(text: &str) -> bool {
    text.len() <= LONGEST_ALGORITHM
        && KMS_ALGORITHMS.iter().any(|family| text.starts_with(family))
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}
