//! Works out which time an export of counts covers, and whose it is.
//!
//! A snapshot is an export whose rows have no times. A temporary store holds the inputs of one command, such as
//! `analyze FILE`.

use anyhow::Result;
use bytes::Bytes;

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
/// For an export whose time column may hold first-seen or last-seen times, and not the starts of intervals. The advice
/// ends with an empty `--column time=`, which tells apihog that the input has no time column.
const INSTANTS_REMARK: &str = "its times are not whole minutes, so each count is taken to be of one instant; if they are first or last times, pass --column time=";

pub enum ExportOutcome {
    Accepted { new_calls: u64, end: Option<Time>, remark: Option<String>, dated_by_clock: bool },
    Refused(String),
}

impl ExportOutcome {
    pub fn warning_of_no_rows() -> ExportOutcome {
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

/// Where the end of a snapshot's window was taken from. All but `AsOfFlag` are guesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SnapshotEndSource {
    AsOfFlag,
    DateInName,
    RangeInName,
    PresentHour,
    ModificationTime,
}

impl SnapshotEndSource {
    fn description(self) -> &'static str {
        match self {
            SnapshotEndSource::AsOfFlag => "--as-of",
            SnapshotEndSource::DateInName => "the date in its name",
            SnapshotEndSource::RangeInName => "the dates in its name",
            SnapshotEndSource::PresentHour => "the present hour",
            SnapshotEndSource::ModificationTime => "its modification time",
        }
    }
}

/// The time that an input covers if it is a snapshot, and where the end of that time was taken from.
pub fn snapshot_window(input: &FileInfo, settings: &Settings) -> (Window, SnapshotEndSource) {
    let dates = dates_in(&input.name);
    let (end, end_source) = match (settings.as_of, dates) {
        (Some(as_of), _) => (as_of.floor(SECOND), SnapshotEndSource::AsOfFlag),
        (None, NamedDates::One(day)) => (day, SnapshotEndSource::DateInName),
        (None, NamedDates::Range(days)) => (days.end, SnapshotEndSource::RangeInName),
        (None, _) if input.is_dated_now => (input.modified.floor(HOUR), SnapshotEndSource::PresentHour),
        (None, _) => (input.modified.floor(HOUR), SnapshotEndSource::ModificationTime),
    };
    let length = match dates {
        NamedDates::Range(days) if days.start < end => (end - days.start).min(LONGEST_PERIOD),
        _ => DAY,
    };
    (Window::new(end - given_period(settings).unwrap_or(length), end), end_source)
}

fn given_period(settings: &Settings) -> Option<i64> {
    settings.period.map(|period| period.0.min(LONGEST_PERIOD))
}

/// Dates an export and stores it, unless it must be refused or the store is pruned past its end.
pub fn save(
    store: &Store,
    input: &FileInfo,
    schema: CountsSchema,
    export: IncomingExport,
    settings: &Settings,
) -> Result<ExportOutcome> {
    let needs_date_from_name = !schema.has_times && settings.as_of.is_none();
    let named_dates = needs_date_from_name.then(|| dates_in(&input.name));
    if let Some(cause) = reason_to_refuse(store, schema, named_dates) {
        return Ok(ExportOutcome::Refused(cause.into()));
    }
    // With no date in its name either, a snapshot is dated by its modification time or the present hour.
    let dated_by_clock = named_dates == Some(NamedDates::Absent);

    let provider = export.provider;
    let (summary, content) = export.finish()?;
    let Some(row_starts) = summary.row_starts else { return Ok(ExportOutcome::warning_of_no_rows()) };
    let Timing { window, data_end, row_length, assumed_period, assumed_end, remark } = if schema.has_times {
        Timing::of_timed_rows(row_starts, &summary, schema, input, settings)
    } else {
        Timing::of_snapshot(input, settings, should_remark_on_assumptions(store, settings))
    };

    let pruned_before = store.watermark()?.rollups;
    if window.end <= pruned_before {
        let remark = Some(format!("it was not stored, because the store is pruned up to {}", pruned_before.date()));
        return Ok(ExportOutcome::Accepted { new_calls: 0, end: Some(data_end), remark, dated_by_clock });
    }

    let Summary { calls, digest, digest_without_account, .. } = summary;
    let CountsSchema { logs_outcomes, has_requests, layout, .. } = schema;
    let properties = ExportProperties { logs_outcomes, has_requests, layout, assumed_period, assumed_end };
    let source = settings.source.as_deref().map_or_else(|| source_in(&input.name), safe_name);
    let file =
        CountsFile { source, provider, window, interval: row_length, exported_at: input.modified, properties, digest };
    Ok(match add_or_replace(store, &file, content, digest_without_account)? {
        Saved::New => ExportOutcome::Accepted { new_calls: calls, end: Some(data_end), remark, dated_by_clock },
        Saved::Already(stored_window) => ExportOutcome::Accepted {
            new_calls: 0,
            // Old counts under a later date must not make their source look fresh.
            end: Some(stored_window.end.min(data_end)),
            remark: remark_on_repeat(stored_window, window),
            dated_by_clock,
        },
    })
}

/// Whether to warn, during the ingest, of the times that were assumed for a snapshot.
fn should_remark_on_assumptions(store: &Store, settings: &Settings) -> bool {
    // A command with a temporary store prints a report, which has its own note on the assumed times.
    let is_noted_in_report = store.is_temporary();
    let would_repeat_every_night = settings.unattended;
    !is_noted_in_report && !would_repeat_every_night
}

/// Stores an export, and deletes any copy that an earlier run stored without `--account`.
fn add_or_replace(store: &Store, file: &CountsFile, content: Bytes, digest_without_account: u64) -> Result<Saved> {
    let saved = store.add_counts(file, content)?;
    let uses_given_account = digest_without_account != file.digest;
    let may_hold_earlier_runs = !store.is_temporary();
    if uses_given_account && may_hold_earlier_runs {
        store.remove_counts(digest_without_account)?;
    }
    Ok(saved)
}

/// Why an export cannot be stored, if it cannot. `named_dates` is `None` unless the file's name has to date the export.
fn reason_to_refuse(store: &Store, schema: CountsSchema, named_dates: Option<NamedDates>) -> Option<&'static str> {
    if schema.drill_down && !store.is_temporary() {
        return Some("it is a drill-down into one caller, which is never stored; give it to `apihog analyze`");
    }
    if named_dates == Some(NamedDates::Unclear) {
        return Some(
            "it has no times, and several dates in its name; say when it ends with --as-of, and how long it is with --period",
        );
    }
    None
}

/// Tells the user if counts that are already stored have come again under another date, as when a nightly job delivers
/// yesterday's file.
fn remark_on_repeat(stored_window: Window, window: Window) -> Option<String> {
    if stored_window.end == window.end {
        return None;
    }
    Some(format!("it has the same counts as the export for {stored_window}, so it is not a new night"))
}

/// The time that an export covers.
struct Timing {
    window: Window,
    /// The end of the newest row, which says how fresh the source is. It may be before the end of `window`, since an
    /// Athena query covers its whole range even where it found no calls.
    data_end: Time,
    /// How long each row is. `None` if it has no times.
    row_length: Option<i64>,
    assumed_period: bool,
    assumed_end: bool,
    /// What was assumed, for the user to check.
    remark: Option<String>,
}

impl Timing {
    /// The timing of an export whose rows have times. `row_starts` runs from the first row's start to the last row's.
    fn of_timed_rows(
        row_starts: Window,
        summary: &Summary,
        schema: CountsSchema,
        input: &FileInfo,
        settings: &Settings,
    ) -> Timing {
        let stated_lengths = [given_period(settings), schema.implied_step];
        let row_length = choose_row_length(row_starts.start, summary.spacing, stated_lengths);
        let covered_by_rows = Window::new(row_starts.start, row_starts.end + row_length);
        // A guessed length is under a minute only if some row's time is not a whole minute, such as 10:03:27.
        let has_instants = row_length < MINUTE && given_period(settings).is_none();
        // A row that is dated in the future must not make its source look fresh.
        let newest_row_start = summary.last_row_start_not_in_future.unwrap_or(row_starts.end);
        Timing {
            window: input.covers.map_or(covered_by_rows, |covers| covers.hull(covered_by_rows)),
            data_end: newest_row_start + row_length,
            row_length: Some(row_length),
            assumed_period: false,
            assumed_end: false,
            remark: has_instants.then(|| INSTANTS_REMARK.to_owned()),
        }
    }

    /// The timing of an export with no times.
    fn of_snapshot(input: &FileInfo, settings: &Settings, is_worth_a_remark: bool) -> Timing {
        let (window, end_source) = snapshot_window(input, settings);
        let assumed_period = given_period(settings).is_none();
        let assumed_end = end_source != SnapshotEndSource::AsOfFlag;
        let remark = format!(
            "it has no times, so it is taken as the {} to {}, from {}; see --period and --as-of",
            words::duration(window.length()),
            window.end.readable(),
            end_source.description()
        );
        let needs_remark = is_worth_a_remark && (assumed_period || assumed_end);
        Timing {
            window,
            data_end: window.end,
            row_length: None,
            assumed_period,
            assumed_end,
            remark: needs_remark.then_some(remark),
        }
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
    // Rows that are a day apart are daily at any time of day, such as a local midnight.
    if spacing == DAY {
        return DAY;
    }
    let step = gcd(gcd(spacing, first.0), DAY);
    if step % HOUR != 0 {
        return step;
    }
    // A sole time at midnight may as well be the day's first hour, so only several midnights mean daily rows.
    let has_several_midnights = step == DAY && spacing != 0;
    // Other whole hours are taken as hourly: hours 04 and 06 are more likely hourly than two-hourly.
    if has_several_midnights { DAY } else { HOUR }
}
