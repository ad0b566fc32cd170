//! A value that may have parts, whether it is JSON or was turned into text.

use std::borrow::Cow;
use std::cell::Cell;

use super::structs;
use crate::format::json::{Children, Node, Pairs, Tape};

/// NULL as tools write it. With other capitals, such a word may be somebody's name.
pub const NULLS: [&str; 12] =
    ["null", "NULL", "None", "nil", "\\N", "undefined", "NA", "N/A", "#N/A", "NaN", "nan", "-"];

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Json(Node<'a>),
    /// A cell, or a part of one.
    Text(&'a str),
}

/// A value, parsed one level deep.
pub enum ParsedValue<'a> {
    Object(Members<'a>),
    List(Items<'a>),
    /// It starts as a nested value does, and is none.
    Malformed,
    Scalar,
}

type TextParts<'a> = std::slice::Iter<'a, (&'a str, Cow<'a, str>)>;

#[derive(Clone)]
pub enum Members<'a> {
    Json(Pairs<'a>),
    Text(TextParts<'a>),
}

pub enum Items<'a> {
    Json(Children<'a>),
    Text(TextParts<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Members::Json(pairs) => pairs.next().map(|(key, node)| (key, Value::Json(node))),
            Members::Text(parts) => parts.next().map(|(key, text)| (*key, Value::Text(text))),
        }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        match self {
            Items::Json(nodes) => nodes.next().map(Value::Json),
            Items::Text(parts) => parts.next().map(|(_, text)| Value::Text(text)),
        }
    }
}

impl<'a> Value<'a> {
    /// Empty for JSON's objects and lists, and for the usual spellings of NULL.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Value::Json(node) => node.text(),
            Value::Text(text) if NULLS.contains(&text) || is_placeholder(text) => "".into(),
            Value::Text(text) => text.into(),
        }
    }

    pub fn to_json(self) -> String {
        match self {
            Value::Json(node) => node.to_json(),
            Value::Text(text) => serde_json::Value::from(text).to_string(),
        }
    }

    pub fn is_json_null(self) -> bool {
        matches!(self, Value::Json(node) if node.is_null())
    }

    /// Whether it is a JSON object or list. Text is not, even if it could be parsed as one.
    #[inline]
    pub fn is_nested(self) -> bool {
        matches!(self, Value::Json(node) if node.is_object() || node.is_list())
    }

    /// Calls `visit` with the value's keys and values, or its items. Text is parsed first, if it looks like an object
    /// or a list.
    #[inline(always)]
    pub fn with_parsed<T>(self, visit: impl FnOnce(ParsedValue) -> T) -> T {
        let parsed = match self {
            Value::Json(node) if node.is_object() => ParsedValue::Object(Members::Json(node.members())),
            Value::Json(node) if node.is_list() => ParsedValue::List(Items::Json(node.items())),
            _ if is_surely_scalar(&self.text()) => ParsedValue::Scalar,
            _ => return with_parsed_text(self.text().trim(), visit),
        };
        visit(parsed)
    }
}

/// A quick check that `text` is no object or list: it is empty, or starts with a small letter or a digit, as most
/// values do. False proves nothing.
#[inline]
pub fn is_surely_scalar(text: &str) -> bool {
    matches!(text.as_bytes().first(), None | Some(b'a'..=b'z' | b'0'..=b'9'))
}

/// Whether `text` is what a tool shows for a missing value, such as `(blank)`, `<nil>` or `__missing__`.
#[inline]
pub fn is_placeholder(text: &str) -> bool {
    const WORDS: [&str; 11] =
        ["blank", "empty", "null", "nil", "none", "na", "undefined", "missing", "missing value", "no value", "not set"];
    let marks = ['(', ')', '<', '>', '[', ']', '_'];
    let word = text.strip_prefix(marks).and_then(|rest| rest.strip_suffix(marks)).map(|it| it.trim_matches('_'));
    word.is_some_and(|word| WORDS.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

thread_local!(static SPARE_TAPE: Cell<Tape> = Cell::default());

/// Parses `text` as JSON, or else as a printed struct or list, and calls `visit` with its parts.
#[inline(never)]
fn with_parsed_text<T>(text: &str, visit: impl FnOnce(ParsedValue) -> T) -> T {
    if !structs::starts_nested_value(text) {
        return visit(ParsedValue::Scalar);
    }
    let from_first_key = text[1..].trim_start_matches(['{', ' ', '\r', '\n']);
    let has_bare_keys = text.starts_with('{') && from_first_key.starts_with(char::is_alphabetic);
    let may_be_json = text.starts_with(['{', '[']) && !has_bare_keys;
    if may_be_json {
        // While the spare tape is taken, text that is nested in this value makes a tape of its own.
        let mut tape = SPARE_TAPE.take();
        if let Some(node) = tape.parse_whole(text) {
            let result = Value::Json(node).with_parsed(visit);
            SPARE_TAPE.set(tape);
            return result;
        }
    }
    // JSON that does not parse must not be read by the looser rules. Ruby's hashes start alike, but have `=>`.
    let is_damaged_json = from_first_key.starts_with('"') && !text.contains("=>");
    if is_damaged_json {
        return visit(ParsedValue::Malformed);
    }
    match structs::split(text) {
        Some(parts) if text.starts_with('[') => visit(ParsedValue::List(Items::Text(parts.iter()))),
        Some(parts) => visit(ParsedValue::Object(Members::Text(parts.iter()))),
        None => visit(ParsedValue::Malformed),
    }
}
