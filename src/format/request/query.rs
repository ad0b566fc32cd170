//! What a Kubernetes request asks, from its URI.

use percent_encoding::percent_decode_str;

use super::hash::RequestHash;
use super::outline::{TermGroup, page_size};
use crate::model::outline::{BETWEEN_TERMS, PlainKey, is_shown_key};

pub struct UriQuery<'a> {
    path: &'a str,
    /// In the order of an outline.
    terms: Vec<Term<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Term<'a> {
    group: TermGroup,
    key: &'a str,
    value: &'a str,
}

impl Term<'_> {
    /// Whether the term is part of what makes two requests the same. Clients pick timeouts at random, and keep
    /// advancing `resourceVersion`, so those are not. Version 0 is, since it asks for a cached answer.
    fn is_hashed(&self) -> bool {
        match self.key {
            "timeout" | "timeoutSeconds" => false,
            "resourceVersion" => self.value == "0",
            _ => true,
        }
    }
}

impl<'a> UriQuery<'a> {
    pub fn of(uri: &'a str) -> UriQuery<'a> {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('=')).filter(|(_, value)| !value.is_empty());
        let mut terms: Vec<Term> =
            pairs.map(|(key, value)| Term { group: TermGroup::of(&PlainKey::new(key)), key, value }).collect();
        terms.sort_unstable();
        UriQuery { path, terms }
    }

    pub fn hash(&self) -> RequestHash {
        let terms = self.terms.iter().filter(|term| term.is_hashed());
        let term_hashes = terms.map(|term| RequestHash::of_parameter(term.key, &decoded(term.value)));
        term_hashes.fold(RequestHash::of_resource(self.path), RequestHash::plus)
    }

    /// Appends the query's terms to an outline that is not empty, as in `, labelSelector(app), limit=500`.
    pub fn add_to(&self, outline: &mut String) {
        for Term { group, key, value } in self.terms.iter().filter(|term| is_shown_key(term.key)) {
            outline.push_str(BETWEEN_TERMS);
            outline.push_str(key);
            if *group == TermGroup::Filter {
                outline.extend(["(", &selector_keys(&decoded(value)).join(" "), ")"]);
            } else if let Some(shown) = shown_value(key, value) {
                outline.extend(["=", shown]);
            }
        }
    }

    pub fn is_watch(&self) -> bool {
        self.terms.iter().any(|term| term.key == "watch" && matches!(term.value, "true" | "True" | "1"))
    }
}

/// Undoes a query's escapes: `%3D`, and `+` for a space.
fn decoded(value: &str) -> std::borrow::Cow<'_, str> {
    if value.contains('+') {
        return percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned().into();
    }
    percent_decode_str(value).decode_utf8_lossy()
}

/// The value, if an outline may show it: a switch, a page size, a timeout or version 0.
fn shown_value<'a>(key: &str, value: &'a str) -> Option<&'a str> {
    match (key, value) {
        (_, "true" | "True") => Some("true"),
        (_, "false" | "False") => Some("false"),
        ("limit" | "timeoutSeconds", _) => page_size(value),
        ("resourceVersion", "0") => Some(value),
        _ => None,
    }
}

/// The `app` and `tier` of `app=web,tier in (a,b)`.
fn selector_keys(selector: &str) -> Vec<&str> {
    let is_in_key = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_' | '.' | '/');
    let mut keys = Vec::new();
    // A comma starts a new condition, except in brackets or after a backslash, where it is part of a value.
    let mut is_in_brackets = false;
    let mut is_after_backslash = false;
    for piece in selector.split(',') {
        if !is_in_brackets && !is_after_backslash {
            let from_key = piece.trim_start_matches([' ', '!']);
            let key_length = from_key.find(|letter| !is_in_key(letter)).unwrap_or(from_key.len());
            keys.push(&from_key[..key_length]);
        }
        is_in_brackets = (is_in_brackets || piece.contains('(')) && !piece.contains(')');
        is_after_backslash = piece.ends_with('\\');
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_has_the_keys_of_selectors_and_none_of_their_values() {
        let cases = [
            ("/pods?limit=500&continue=abc&resourceVersion=7", ", resourceVersion, limit=500, continue"),
            (
                "/pods?watch=true&resourceVersion=0&timeoutSeconds=301",
                ", resourceVersion=0, timeoutSeconds=301, watch=true",
            ),
            ("/pods?labelSelector=tier+in+%28a%2Cb%29%2Capp%3Dweb%2C%21old", ", labelSelector(app old tier)"),
            (
                "/pods?fieldSelector=metadata.name%3Da%5C%2Csecret&secret&limit=secret",
                ", fieldSelector(metadata.name), limit",
            ),
            ("/pods?fieldSelector=a%3Db%5C%2Csecret%2Cd%3De", ", fieldSelector(a d)"),
        ];
        for (uri, expected) in cases {
            let mut outline = String::new();
            UriQuery::of(uri).add_to(&mut outline);
            assert_eq!(outline, expected);
        }
    }

    #[test]
    fn a_hash_ignores_order_escapes_and_what_changes_by_itself() {
        let hash = |uri| UriQuery::of(uri).hash();
        assert_eq!(hash("/a?x=b%3Dc&y=1&timeout=5s&resourceVersion=7"), hash("/a?resourceVersion=9&y=1&x=b=c"));
        for other in ["/b?y=1", "/a?y=2", "/a?y=1&continue=c", "/a?y=1&resourceVersion=0"] {
            assert_ne!(hash("/a?y=1"), hash(other));
        }
    }
}
