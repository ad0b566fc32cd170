//! What the name of an export says: which job it is from, and which days it covers.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::{DAY, HOUR, MINUTE, Time, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedDates {
    Absent,
    One(Time),
    Range(Window),
    /// Several, that are no range.
    Unclear,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns in this file are valid")
}

/// A date, with any time of day after it.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(20[0-9]{2})[-_.]?([0-9]{2})[-_.]?([0-9]{2})(?:T([0-9]{2})[:_-]?([0-9]{2})?[:_-]?(?:[0-9]{2})?Z)?")
});
/// What may stand between the two dates of a range.
static BETWEEN_ENDS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[\s_.~–-]*(?:to|until|till|through|thru)?[\s_.-]*$"));
static QUERY_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"));

/// The file's own name, without the id that Athena names a result by.
fn stem(name: &str) -> String {
    QUERY_ID.replace(name.rsplit(['/', '\\']).next().unwrap_or(name), "").into_owned()
}

/// The day or the range of days in a file's name, as in `calls-2026-03-18.csv` or `20260301_to_20260308.csv`. A
/// range excludes its second date, so that example is the seven days up to 00:00 on 8 March.
pub fn dates_in(name: &str) -> NamedDates {
    let stem = stem(name);
    let mut dates = Vec::new();
    for found in DATE.captures_iter(&stem) {
        let place = found.get_match().range();
        let is_digit = |c: char| c.is_ascii_digit();
        let stands_alone = !stem[..place.start].ends_with(is_digit) && !stem[place.end..].starts_with(is_digit);
        if stands_alone && let Some(time) = time_of(&found) {
            dates.push((time, place));
        }
    }
    match &dates[..] {
        [] => NamedDates::Absent,
        [(first, left), (last, right)] if first <= last && BETWEEN_ENDS.is_match(&stem[left.end..right.start]) => {
            // A range from a day to itself would be empty, so it is taken as that whole day.
            let end = if first == last { *first + DAY } else { *last };
            NamedDates::Range(Window::new(*first, end))
        }
        [(time, _), others @ ..] if others.iter().all(|(other, _)| other.floor(DAY) == time.floor(DAY)) => {
            NamedDates::One(time.floor(DAY))
        }
        _ => NamedDates::Unclear,
    }
}

/// The time in a match of [`DATE`]. `None` if there is no such day.
fn time_of(date: &Captures) -> Option<Time> {
    let [year, month, day, hour, minute] =
        [1, 2, 3, 4, 5].map(|group| date.get(group).map_or("", |digits| digits.as_str()));
    let midnight = Time::from_date(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)?;
    Some(midnight + hour.parse::<i64>().unwrap_or(0) * HOUR + minute.parse::<i64>().unwrap_or(0) * MINUTE)
}

/// A name that one job's exports share: `nightly_calls-2026-03-18.csv` gives `nightly-calls`.
pub fn source_in(name: &str) -> String {
    let stem = stem(name);
    let without_extensions = stem.split('.').next().unwrap_or("");
    safe_name(&without_extensions.replace(|c: char| c.is_ascii_digit(), " "))
}

/// Makes a name fit for a path in the store: letters and digits joined by dashes, or `export` if there are none.
pub fn safe_name(name: &str) -> String {
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "export".into() } else { words.join("-").chars().take(80).collect() }
}
