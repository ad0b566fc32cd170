//! Works out which time an export of counts covers, and whose it is.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::Settings;
use crate::format::Counts;
use crate::model::{Batch, DAY, Dim, HOUR, MINUTE, Row, SECOND, Time, UNKNOWN, Window, words};
use crate::source::Input;
use crate::store::{CountsFile, Saved, Store, Traits};

/// Rows say how long they are in 32 bits of seconds.
const LONGEST_PERIOD: i64 = 3650 * DAY;

pub enum Counted {
    Kept { new_calls: u64, end: Option<Time>, remark: Option<String>, dated_by_clock: bool },
    Refused(String),
}

pub fn save(store: &Store, input: &Input, mut counts: Counts, settings: &Settings) -> Result<Counted> {
    if counts.drill_down && !store.is_temporary() {
        return Ok(Counted::Refused(
            "it is a drill-down into one caller, which is never stored; give it to `apihog analyze`".into(),
        ));
    }
    if counts.batch.rows.is_empty() {
        return Ok(Counted::Kept {
            new_calls: 0,
            end: None,
            remark: Some("it gives no rows of calls".into()),
            dated_by_clock: false,
        });
    }
    counts.batch.add_up();
    let digest = counts.batch.digest() as u64;
    let nameless = settings
        .account
        .as_deref()
        .filter(|account| *account != UNKNOWN && !store.is_temporary())
        .map(|account| digest_without(account, &counts.batch));
    let mut traits = Traits { has_errors: counts.has_errors, ..Traits::default() };
    let given = settings.period.map(|period| period.0.min(LONGEST_PERIOD));
    let remark;
    let dated_by_clock = !counts.timed && settings.as_of.or(date_in(&input.name)).is_none();
    let (window, bucket) = if counts.timed {
        let times = || counts.batch.rows.iter().map(|row| row.time);
        let bucket = bucket_length(&counts, given);
        remark = (bucket < MINUTE && given.is_none()).then(|| "its times are not whole minutes, so each count is taken to be of one instant; if they are first or last times, pass --column time=".to_owned());
        let seen = Window::new(times().min().unwrap_or_default(), times().max().unwrap_or_default() + bucket);
        (input.covers.map_or(seen, |covers| covers.hull(seen)), Some(bucket))
    } else {
        let (end, why) = match (settings.as_of, date_in(&input.name)) {
            (Some(as_of), _) => (as_of.floor(SECOND), None),
            (None, Some(day)) => (day, Some("the date in its name")),
            (None, None) if input.is_stdin() => (input.modified.floor(HOUR), Some("the present hour")),
            (None, None) => (input.modified.floor(HOUR), Some("its modification time")),
        };
        let window = Window::new(end - given.unwrap_or(DAY), end);
        (traits.assumed_period, traits.assumed_end) = (given.is_none(), why.is_some());
        // A report says this itself.
        remark = (!store.is_temporary() && !settings.unattended && (given.is_none() || why.is_some())).then(|| {
            let (length, why) = (words::length(window.length()), why.unwrap_or("--as-of"));
            format!(
                "it has no times, so it is taken as the {length} to {}, from {why}; see --period and --as-of",
                end.readable()
            )
        });
        counts.batch.rows.iter_mut().for_each(|row| row.time = window.start);
        (window, None)
    };
    // An Athena query covers its whole range, but a source is only as fresh as its last row.
    let newest = counts
        .batch
        .rows
        .iter()
        .map(|row| row.time)
        .max()
        .zip(bucket)
        .map_or(window.end, |(last, length)| last + length);
    let source = settings.source.as_deref().map_or_else(|| source_in(&input.name), safe_name);
    let file = CountsFile { source, window, bucket, taken: input.modified, traits, digest };
    let saved = store.add_counts(&file, &counts.batch)?;
    // The same export, stored before its account was given.
    nameless.filter(|nameless| *nameless != digest).map(|nameless| store.remove_counts(nameless)).transpose()?;
    Ok(match saved {
        Saved::New => Counted::Kept {
            new_calls: counts.batch.rows.iter().map(|row| row.value as u64).sum(),
            end: Some(newest),
            remark,
            dated_by_clock,
        },
        Saved::Already(first) => {
            let repeat = format!("it has the same counts as the export for {first}, so it is not a new night");
            Counted::Kept {
                new_calls: 0,
                end: Some(first.end.min(newest)),
                remark: (first.end != window.end).then_some(repeat),
                dated_by_clock,
            }
        }
    })
}

/// The digest that these counts have when nobody says that they are of `account`.
fn digest_without(account: &str, counts: &Batch) -> u64 {
    let mut nameless = Batch::default();
    for row in &counts.rows {
        let mut fields = counts.fields(row.profile);
        if fields[Dim::Account as usize] == account {
            fields[Dim::Account as usize] = UNKNOWN;
        }
        let profile = nameless.intern(&fields);
        nameless.rows.push(Row { profile, ..*row });
    }
    nameless.add_up();
    nameless.digest() as u64
}

/// The longest step that every row's time fits, unless the column's name or `--period` tells a shorter one.
fn bucket_length(counts: &Counts, given: Option<i64>) -> i64 {
    fn gcd(a: i64, b: i64) -> i64 {
        if b == 0 { a.abs() } else { gcd(b, a % b) }
    }
    let first = counts.batch.rows[0].time;
    let spacing = counts.batch.rows.iter().fold(0, |step, row| gcd(step, row.time - first));
    let aligned = gcd(gcd(spacing, first.0), DAY);
    let told = [given, counts.named_bucket].into_iter().flatten().find(|length| spacing % length == 0);
    // Two rows say little: hours 04 and 06 are more likely hourly than two-hourly.
    let likely = if aligned % HOUR == 0 && (aligned < DAY || spacing == 0) { HOUR } else { aligned };
    told.unwrap_or(if spacing == DAY { DAY } else { likely }).max(SECOND)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns in this file are valid")
}

static DATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[^0-9])(20[0-9]{2})[-_.]?([0-9]{2})[-_.]?([0-9]{2})(?:[^0-9]|$)"));
static QUERY_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"));

/// The file's own name, without the id that Athena names a result by.
fn stem(name: &str) -> String {
    QUERY_ID.replace(name.rsplit(['/', '\\']).next().unwrap_or(name), "").into_owned()
}

fn date_in(name: &str) -> Option<Time> {
    let stem = stem(name);
    DATE.captures_iter(&stem)
        .find_map(|date| Time::from_date(date[1].parse().ok()?, date[2].parse().ok()?, date[3].parse().ok()?))
}

/// What stays the same in the names of one job's exports.
fn source_in(name: &str) -> String {
    safe_name(&stem(name).split('.').next().unwrap_or("").replace(|c: char| c.is_ascii_digit(), " "))
}

fn safe_name(name: &str) -> String {
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "export".into() } else { words.join("-").chars().take(80).collect() }
}
