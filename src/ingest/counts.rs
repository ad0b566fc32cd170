//! Works out which time an export of counts covers, and whose it is.

use anyhow::Result;

use super::Settings;
use super::export::{IncomingExport, Summary, gcd};
use super::file_name::{NamedDates, dates_in, safe_name, source_in};
use crate::format::CountsSchema;
use crate::model::{DAY, HOUR, MINUTE, SECOND, Time, Window};
use crate::source::FileInfo;
use crate::store::{CountsFile, ExportProperties, Saved, Store};
use crate::words;

/// Rows say how long they are in 32 bits of seconds.
const LONGEST_PERIOD: i64 = 3650 * DAY;

pub enum ExportOutcome {
    Accepted { new_calls: u64, end: Option<Time>, remark: Option<String>, dated_by_clock: bool },
    Refused(String),
}

impl ExportOutcome {
    pub fn nothing() -> ExportOutcome {
        ExportOutcome::Accepted {
            new_calls: 0,
            end: None,
            remark: Some("it gives no rows of calls".into()),
            dated_by_clock: false,
        }
    }

    /// The end of its newest data.
    pub fn end(&self) -> Option<Time> {
        if let ExportOutcome::Accepted { end, .. } = self { *end } else { None }
    }
}

/// The time that an input covers if it is a snapshot, which is an export with no times. Also says what its end was
/// guessed from, or `None` if `--as-of` gave it.
pub fn snapshot_window(input: &FileInfo, settings: &Settings) -> (Window, Option<&'static str>) {
    let dates = dates_in(&input.name);
    let (end, guessed_from) = match (settings.as_of, dates) {
        (Some(as_of), _) => (as_of.floor(SECOND), None),
        (None, NamedDates::One(day)) => (day, Some("the date in its name")),
        (None, NamedDates::Range(days)) => (days.end, Some("the dates in its name")),
        (None, _) if input.is_dated_now => (input.modified.floor(HOUR), Some("the present hour")),
        (None, _) => (input.modified.floor(HOUR), Some("its modification time")),
    };
    let length = match dates {
        NamedDates::Range(days) if days.start < end => (end - days.start).min(LONGEST_PERIOD),
        _ => DAY,
    };
    (Window::new(end - given_period(settings).unwrap_or(length), end), guessed_from)
}

fn given_period(settings: &Settings) -> Option<i64> {
    settings.period.map(|period| period.0.min(LONGEST_PERIOD))
}

/// Dates an export and stores it, unless it must be refused or the store is pruned past its end.
pub fn save(
    store: &Store,
    input: &FileInfo,
    counts: CountsSchema,
    export: IncomingExport,
    settings: &Settings,
) -> Result<ExportOutcome> {
    if counts.drill_down && !store.is_temporary() {
        return Ok(ExportOutcome::Refused(
            "it is a drill-down into one caller, which is never stored; give it to `apihog analyze`".into(),
        ));
    }
    let is_dated_by_name = !counts.timed && settings.as_of.is_none();
    let named_dates = is_dated_by_name.then(|| dates_in(&input.name));
    let dated_by_clock = named_dates == Some(NamedDates::None);
    if named_dates == Some(NamedDates::Unclear) {
        let cause = "it has no times, and several dates in its name; say when it ends with --as-of, and how long it is with --period";
        return Ok(ExportOutcome::Refused(cause.into()));
    }
    let provider = export.provider;
    let (summary, content) = export.finish()?;
    let Summary { calls, times, latest, spacing, digest, digest_without_account } = summary;
    let Some(times) = times else { return Ok(ExportOutcome::nothing()) };

    let Timing { window, row_length, assumed_period, assumed_end, remark } = if counts.timed {
        let row_length = choose_row_length(times.start, spacing, [given_period(settings), counts.named_bucket]);
        Timing::of_timed_rows(times, row_length, input, settings)
    } else {
        // A report says for itself what was assumed.
        let is_worth_a_remark = !store.is_temporary() && !settings.unattended;
        Timing::of_snapshot(input, settings, is_worth_a_remark)
    };
    // An Athena query covers its whole range, but a source is only as fresh as its last row.
    let last_row_start = latest.unwrap_or(times.end);
    let newest = row_length.map_or(window.end, |length| last_row_start + length);
    let pruned_before = store.watermark()?.rollups;
    if window.end <= pruned_before {
        let remark = Some(format!("it was not stored, because the store is pruned up to {}", pruned_before.date()));
        return Ok(ExportOutcome::Accepted { new_calls: 0, end: Some(newest), remark, dated_by_clock });
    }

    let CountsSchema { has_errors, has_requests, layout, .. } = counts;
    let properties = ExportProperties { has_errors, has_requests, layout, assumed_period, assumed_end };
    let source = settings.source.as_deref().map_or_else(|| source_in(&input.name), safe_name);
    let file =
        CountsFile { source, provider, window, interval: row_length, exported_at: input.modified, properties, digest };
    let saved = store.add_counts(&file, content)?;
    if digest_without_account != digest && !store.is_temporary() {
        // The same export may have been stored earlier without its account, and this one replaces it.
        store.remove_counts(digest_without_account)?;
    }
    Ok(match saved {
        Saved::New => ExportOutcome::Accepted { new_calls: calls, end: Some(newest), remark, dated_by_clock },
        Saved::Already(first) => {
            let repeat = format!("it has the same counts as the export for {first}, so it is not a new night");
            ExportOutcome::Accepted {
                new_calls: 0,
                end: Some(first.end.min(newest)),
                remark: (first.end != window.end).then_some(repeat),
                dated_by_clock,
            }
        }
    })
}

/// The time that an export covers.
struct Timing {
    window: Window,
    /// How long each row is. `None` if it has no times.
    row_length: Option<i64>,
    assumed_period: bool,
    assumed_end: bool,
    /// What was assumed, for the user to check.
    remark: Option<String>,
}

impl Timing {
    /// The timing of an export whose rows have times. `times` runs from the start of its first row to that of its last.
    fn of_timed_rows(times: Window, row_length: i64, input: &FileInfo, settings: &Settings) -> Timing {
        const INSTANTS: &str = "its times are not whole minutes, so each count is taken to be of one instant; if they are first or last times, pass --column time=";
        let seen = Window::new(times.start, times.end + row_length);
        let has_instants = row_length < MINUTE && given_period(settings).is_none();
        Timing {
            window: input.covers.map_or(seen, |covers| covers.hull(seen)),
            row_length: Some(row_length),
            assumed_period: false,
            assumed_end: false,
            remark: has_instants.then(|| INSTANTS.to_owned()),
        }
    }

    /// The timing of an export with no times.
    fn of_snapshot(input: &FileInfo, settings: &Settings, is_worth_a_remark: bool) -> Timing {
        let (window, dated_by) = snapshot_window(input, settings);
        let assumed_period = given_period(settings).is_none();
        let assumed_end = dated_by.is_some();
        let remark = format!(
            "it has no times, so it is taken as the {} to {}, from {}; see --period and --as-of",
            words::duration(window.length()),
            window.end.readable(),
            dated_by.unwrap_or("--as-of")
        );
        let needs_remark = is_worth_a_remark && (assumed_period || assumed_end);
        Timing { window, row_length: None, assumed_period, assumed_end, remark: needs_remark.then_some(remark) }
    }
}

/// How long each row of an export is: the first length in `stated` (from `--period`, then the column's name) that
/// divides the rows' `spacing`, or else a guess.
fn choose_row_length(first: Time, spacing: i64, stated: [Option<i64>; 2]) -> i64 {
    let stated = stated.into_iter().flatten().find(|length| spacing % length == 0);
    stated.unwrap_or_else(|| likely_row_length(first, spacing)).max(SECOND)
}

/// Guesses how long each row is: usually the longest step that divides the rows' `spacing`, the `first` time and a day.
/// `spacing` is zero if every row has the same time.
fn likely_row_length(first: Time, spacing: i64) -> i64 {
    if spacing == DAY {
        return DAY;
    }
    let aligned = gcd(gcd(spacing, first.0), DAY);
    // Two rows say little: hours 04 and 06 are more likely hourly than two-hourly.
    let may_be_hourly = aligned % HOUR == 0 && (aligned < DAY || spacing == 0);
    if may_be_hourly { HOUR } else { aligned }
}
