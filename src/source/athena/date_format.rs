//! The date format of a partition projection, and the condition that picks some days from a key in that format.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::query::literal;
use crate::model::{DAY, SECOND, Time};

/// In one of Java's patterns: quoted text, the letters of one field, or a character that `strftime` would act on.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("'[^']*'|y+|u+|M+|d+|H+|m+|s+|[A-Za-z]|%").expect("the pattern is valid"));

/// Text sorts as time does if its fields are the first few of these, in this order.
const SORTED_FIELDS: [&str; 6] = ["yyyy", "MM", "dd", "HH", "mm", "ss"];
/// `strftime` prints this as `%`, which matches any text in `LIKE`.
const WILDCARD: &str = "%%";

/// A pattern of Java's, such as `yyyy/MM/dd`.
#[derive(Clone, PartialEq)]
pub struct DateFormat(pub String);

impl DateFormat {
    /// The SQL condition on `key` that is true of every value that falls on the consecutive `days`.
    pub fn condition(&self, key: &str, days: &[Time]) -> String {
        if self.sorts_as_time() {
            let pattern = self.to_strftime(|field| date_field(field).or(time_field(field)));
            let first = days[0].format(&pattern);
            let last = (days[days.len() - 1] + DAY - SECOND).format(&pattern);
            return format!("{key} BETWEEN {} AND {}", literal(&first), literal(&last));
        }
        // Any field but a numeric year, month or day becomes a wildcard: `dd-MM-yyyy-HH` gives `31-03-2026-%`.
        let pattern = self.to_strftime(date_field);
        let values: BTreeSet<String> = days.iter().map(|day| literal(&day.format(&pattern))).collect();
        if !pattern.contains(WILDCARD) {
            return format!("{key} IN ({})", Vec::from_iter(values).join(", "));
        }
        let matches: Vec<String> = values.iter().map(|value| format!("{key} LIKE {value}")).collect();
        format!("({})", matches.join(" OR "))
    }

    fn sorts_as_time(&self) -> bool {
        let tokens = TOKEN.find_iter(&self.0).map(|token| token.as_str());
        let fields: Vec<&str> = tokens.filter(|token| token.starts_with(char::is_alphabetic)).collect();
        SORTED_FIELDS.starts_with(&fields)
    }

    /// The same pattern for `strftime`. A field that `translate` does not know becomes a wildcard, so that no partition
    /// is missed.
    fn to_strftime(&self, translate: impl Fn(&str) -> Option<&'static str>) -> String {
        let replacement = |token: &Captures| match &token[0] {
            "''" => "'".to_owned(),
            quoted if quoted.starts_with('\'') => quoted.trim_matches('\'').replace('%', "%%"),
            field => translate(field).unwrap_or(WILDCARD).to_owned(),
        };
        TOKEN.replace_all(&self.0, replacement).into_owned()
    }
}

fn date_field(letters: &str) -> Option<&'static str> {
    Some(match letters {
        "yyyy" | "uuuu" => "%Y",
        "yy" | "uu" => "%y",
        "MM" => "%m",
        "M" => "%-m",
        "dd" => "%d",
        "d" => "%-d",
        _ => return None,
    })
}

fn time_field(letters: &str) -> Option<&'static str> {
    Some(match letters {
        "HH" => "%H",
        "mm" => "%M",
        "ss" => "%S",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projected_format_is_followed_whatever_its_order_and_step() {
        let first: Time = "2026-03-31".parse().unwrap();
        let cases = [
            ("yyyy/MM", "at BETWEEN '2026/03' AND '2026/04'"),
            ("yyyy/MM/dd/HH", "at BETWEEN '2026/03/31/00' AND '2026/04/01/23'"),
            ("yyyy-MM-dd'T'HH:mm:ss", "at BETWEEN '2026-03-31T00:00:00' AND '2026-04-01T23:59:59'"),
            ("'day='yyyyMMdd", "at BETWEEN 'day=20260331' AND 'day=20260401'"),
            ("dd-MM-yy", "at IN ('01-04-26', '31-03-26')"),
            ("yyyy/M/d", "at IN ('2026/3/31', '2026/4/1')"),
            ("yyyy/dd/MM", "at IN ('2026/01/04', '2026/31/03')"),
            ("dd-MM-yyyy-HH", "(at LIKE '01-04-2026-%' OR at LIKE '31-03-2026-%')"),
            ("yyyy/MMM", "(at LIKE '2026/%')"),
        ];
        for (format, condition) in cases {
            assert_eq!(DateFormat(format.into()).condition("at", &[first, first + DAY]), condition);
        }
    }
}
