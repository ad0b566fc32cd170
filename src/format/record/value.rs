//! A value that may have parts, whether it is JSON or was turned into text.

use std::borrow::Cow;

use super::structs;
use crate::format::json::{Node, Tape};

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Json(Node<'a>),
    /// A cell, or a part of one.
    Text(&'a str),
}

pub enum Inside<'a> {
    Members(Vec<(&'a str, Value<'a>)>),
    Items(Vec<Value<'a>>),
    /// It starts as a nested value does, and is none.
    Broken,
    Nothing,
}

impl<'a> Value<'a> {
    /// Empty for JSON's objects and lists, and for the usual spellings of NULL.
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Value::Json(node) => node.text(),
            Value::Text("null" | "NULL" | "None" | "nil" | "\\N" | "N/A" | "#N/A" | "NaN" | "nan" | "<NA>" | "-") => {
                "".into()
            }
            Value::Text(text) => text.into(),
        }
    }

    pub fn is_json_null(self) -> bool {
        matches!(self, Value::Json(node) if node.is_null())
    }

    /// Whether it has parts without being parsed.
    pub fn is_nested(self) -> bool {
        matches!(self, Value::Json(node) if node.is_object() || node.is_list())
    }

    pub fn open<T>(self, look: impl FnOnce(Inside) -> T) -> T {
        match self {
            Value::Json(node) if node.is_object() => {
                look(Inside::Members(node.members().map(|(key, value)| (key, Value::Json(value))).collect()))
            }
            Value::Json(node) if node.is_list() => look(Inside::Items(node.items().map(Value::Json).collect())),
            _ => open_text(self.text().trim(), look),
        }
    }
}

fn open_text<T>(text: &str, look: impl FnOnce(Inside) -> T) -> T {
    if !text.starts_with(['{', '[']) {
        return look(Inside::Nothing);
    }
    if let Some(node) = Tape::default().parse_whole(text) {
        return Value::Json(node).open(look);
    }
    // JSON that does not parse must not be read by the looser rules.
    let is_json = text[1..].trim_start_matches(['{', ' ', '\r', '\n']).starts_with('"') && !text.contains("=>");
    match structs::split(text).filter(|_| !is_json) {
        Some(parts) if text.starts_with('[') => {
            look(Inside::Items(parts.iter().map(|it| Value::Text(&it.1)).collect()))
        }
        Some(parts) => look(Inside::Members(parts.iter().map(|(key, value)| (*key, Value::Text(value))).collect())),
        None => look(Inside::Broken),
    }
}
