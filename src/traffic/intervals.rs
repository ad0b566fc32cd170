//! Lays an account's rows out on a timeline, and tells a quiet time from a gap in the logs.
//!
//! A *row* is a count of calls, and its *span* is the period that it covers, such as a minute, an hour or a night.
//! A *hole* is a time in which the account has no calls.
//! An *empty slot* is a row-sized piece of a hole, in an hour for which this account or another has logs.
//! The *cut* is where history ends and the window starts, so no interval lies across it.
//! *Stray* records are a few that lie well before or after all the rest of the account's logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::report::Coverage;
use crate::model::{HOUR, MINUTE, Map, Time, Window};
use crate::series::Timeline;

/// An account that is active for this share of the time does not pause: its logs do.
const ALWAYS_ON: f64 = 0.8;
/// Nor does one that makes this many calls just before and just after.
const BUSY_CALLS: u64 = 20;
/// A shorter gap is not worth a mention, and is no sign of a stray record.
const LEAST_GAP: i64 = 5 * MINUTE;
/// An export's start drifts by up to its length divided by this, as the job that makes it runs early or late.
const DRIFT_DIVISOR: i64 = 10;

/// The hours in which a provider has logs, of any account, each with the length of its rows.
#[derive(Default)]
pub struct LoggedHours {
    row_lengths: BTreeMap<Time, i64>,
    end: Time,
}

impl LoggedHours {
    /// Notes the hour that each row starts in, and the length of the longest row in that hour. Rows of over an hour are
    /// left out, as they do not show which of their hours have logs.
    pub fn add_all(&mut self, row_spans: impl Iterator<Item = Window>) {
        for span in row_spans.filter(|span| span.length() <= HOUR) {
            let longest_row = self.row_lengths.entry(span.start.floor(HOUR)).or_insert(MINUTE);
            // A row of half an hour or more is too coarse for its hour to count as logged by the minute.
            let is_coarse = span.length() * 2 >= HOUR;
            *longest_row = if is_coarse { HOUR } else { span.length().max(*longest_row) };
            self.end = self.end.max(span.end);
        }
    }

    /// The length of the rows in the hour of `time`.
    fn row_length(&self, time: Time) -> i64 {
        self.row_lengths.get(&time.floor(HOUR)).copied().unwrap_or(HOUR)
    }

    /// Whether the interval starts in an hour whose rows are shorter than an hour.
    fn is_logged_by_minute(&self, interval: &Window) -> bool {
        self.row_length(interval.start) < HOUR
    }

    /// Whether an interval is under half as long as its hour's rows. A rate over so little time is noise, and at the
    /// end of the data looks like a recovery.
    fn is_sliver(&self, interval: Window) -> bool {
        interval.length() * 2 < self.row_length(interval.start).min(HOUR)
    }

    /// Cuts the parts of `hole` that have logs into intervals as long as the rows there. None lies across `cut`.
    fn empty_slots(&self, hole: Window, cut: Time) -> Vec<Window> {
        // A hole has a negative length if the active time before it runs past the next one's start, or past `self.end`,
        // which leaves out rows of over an hour.
        if hole.length() <= 0 {
            return Vec::new();
        }
        let before_cut = Window::new(hole.start, cut.min(hole.end));
        let after_cut = Window::new(cut.max(hole.start), hole.end);
        let first_hour = hole.start.floor(HOUR);
        let mut slots = Vec::new();
        for (&hour, &row_length) in self.row_lengths.range(first_hour..hole.end) {
            for start in Window::starting(hour, HOUR).steps(row_length) {
                for side in [before_cut, after_cut] {
                    let slot = Window::new(start.max(side.start), (start + row_length).min(side.end));
                    if slot.length() > 0 {
                        slots.push(slot);
                    }
                }
            }
        }
        slots
    }

    /// Whether two intervals become one: they touch, though not at `cut`, and either is a sliver.
    fn should_join(&self, last: Window, next: Window, cut: Time) -> bool {
        last.end == next.start && next.start != cut && (self.is_sliver(last) || self.is_sliver(next))
    }
}

/// A time in which the account has calls, and the time from then until it next has any.
struct ActiveTime {
    span: Window,
    calls: u64,
    hole_after: Window,
    /// The empty slots of `hole_after`.
    empty_slots_after: Vec<Window>,
}

impl ActiveTime {
    fn is_busy(&self) -> bool {
        self.calls >= BUSY_CALLS
    }
}

fn middle(span: Window) -> Time {
    span.start + span.length() / 2
}

/// Makes a timeline from the `calls` in each span, and gives the index of each span's interval too. No interval lies
/// across `cut`.
pub fn lay_out(calls: &Map<Window, u64>, logged: &LoggedHours, cut: Time) -> (Timeline, Map<Window, usize>) {
    let active = active_times(calls, logged, cut);
    let layout = Layout {
        logged,
        is_always_on_by_minute: is_always_on(&active, |interval| logged.is_logged_by_minute(interval)),
        is_always_on_by_hour: is_always_on(&active, |interval| !logged.is_logged_by_minute(interval)),
        active,
    };
    let intervals = layout.intervals(cut);
    // A span belongs to the interval that its middle is in.
    let index_of =
        |span: Window| intervals.partition_point(|interval| interval.start <= middle(span)).saturating_sub(1);
    let indices = calls.keys().map(|span| (*span, index_of(*span))).collect();
    (Timeline::new(intervals), indices)
}

/// The times that have calls, in order, each with the hole after it.
///
/// A span whose middle lies in an earlier span adds its calls to that span, and does not lengthen it. The middle
/// decides because [`lay_out`] also puts each span in the interval that holds its middle.
fn active_times(calls: &Map<Window, u64>, logged: &LoggedHours, cut: Time) -> Vec<ActiveTime> {
    let mut spans: Vec<Window> = calls.keys().copied().collect();
    // Of spans that start together the longest comes first, so that the others are merged into it.
    spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
    let mut times: Vec<ActiveTime> = Vec::new();
    for span in spans {
        match times.last_mut() {
            Some(last) if last.span.contains(middle(span)) => last.calls += calls[&span],
            _ => times.push(ActiveTime {
                span,
                calls: calls[&span],
                hole_after: Window::default(),
                empty_slots_after: Vec::new(),
            }),
        }
    }
    // Each hole lasts until the next active time, and the last until the logs end.
    let mut next_start = logged.end;
    for active in times.iter_mut().rev() {
        active.hole_after = Window::new(active.span.end, next_start);
        active.empty_slots_after = logged.empty_slots(active.hole_after, cut);
        next_start = active.span.start;
    }
    times
}

/// Whether the account makes calls nearly all the time, over the intervals that `is_included` accepts.
fn is_always_on(times: &[ActiveTime], is_included: impl Fn(&Window) -> bool) -> bool {
    let spans = times.iter().map(|active| &active.span);
    let empty_slots = times.iter().flat_map(|active| &active.empty_slots_after);
    let hours_on: f64 = spans.filter(|span| is_included(span)).map(|span| span.hours()).sum();
    let hours_off: f64 = empty_slots.filter(|slot| is_included(slot)).map(|slot| slot.hours()).sum();
    hours_on >= ALWAYS_ON * (hours_on + hours_off)
}

struct Layout<'a> {
    logged: &'a LoggedHours,
    active: Vec<ActiveTime>,
    /// In the hours whose rows are shorter than an hour.
    is_always_on_by_minute: bool,
    /// In the other hours.
    is_always_on_by_hour: bool,
}

impl Layout<'_> {
    /// The active times and the quiet slots between them, in order. Gaps in the logs are left out.
    fn intervals(&self, cut: Time) -> Vec<Window> {
        let mut intervals: Vec<Window> = Vec::new();
        for (index, active) in self.active.iter().enumerate() {
            let quiet = active.empty_slots_after.iter().copied().filter(|slot| !self.is_gap(index, slot));
            for next in [active.span].into_iter().chain(quiet) {
                match intervals.last_mut() {
                    Some(last) if self.logged.should_join(*last, next, cut) => *last = last.hull(next),
                    _ => intervals.push(next),
                }
            }
        }
        intervals
    }

    /// Whether an empty slot in the hole after `self.active[index]` is a gap in the logs, and not merely a quiet time.
    fn is_gap(&self, index: usize, slot: &Window) -> bool {
        let before = &self.active[index];
        // An account that comes from long exports, such as nightly ones, may have no export for this slot.
        let is_from_long_export = before.span.length() > HOUR;
        if is_from_long_export {
            return true;
        }
        // A stray record does not show that the account was logged between that record and the rest.
        if self.is_beside_stray(index) {
            return true;
        }
        let is_between_busy = before.is_busy() && self.is_busy_after(index);
        // An account that makes only a call or two a minute has some empty minutes by chance.
        let is_empty_by_chance = before.hole_after.length() < LEAST_GAP && !is_between_busy;
        if is_empty_by_chance {
            return false;
        }
        let is_by_minute = self.logged.is_logged_by_minute(slot);
        let is_always_on = if is_by_minute { self.is_always_on_by_minute } else { self.is_always_on_by_hour };
        // An account that is always on does not pause, so its logs did.
        if is_always_on {
            return true;
        }
        // A whole empty hour between busy times is a gap too. Empty minutes may only separate bursts.
        is_between_busy && !is_by_minute
    }

    /// Whether the next active time is busy. The end of the logs counts as busy.
    fn is_busy_after(&self, index: usize) -> bool {
        self.active.get(index + 1).is_none_or(ActiveTime::is_busy)
    }

    /// Whether the hole after this active time only separates the logs from a few stray records at their start or end.
    fn is_beside_stray(&self, index: usize) -> bool {
        let before = &self.active[index];
        let is_busy_after = self.is_busy_after(index);
        let is_next_last = index + 2 == self.active.len();
        let follows_stray_start = index == 0 && !before.is_busy() && is_busy_after;
        let precedes_stray_end = is_next_last && before.is_busy() && !is_busy_after;
        before.hole_after.length() >= LEAST_GAP && (follows_stray_start || precedes_stray_end)
    }
}

/// How much of the window, and of the time before it, has data. The other fields are left at their defaults.
pub fn coverage(timeline: &Timeline, first_in_window: usize, window: Window) -> Coverage {
    // If the data spans hours, an hour with any logs counts as covered: a job may run for only minutes of it.
    let spans_hours = timeline.time_of(&timeline.all()).length() >= 2 * HOUR;
    let as_covered = |interval: &Window| {
        if spans_hours && interval.length() < HOUR {
            Window::new(interval.start.floor(HOUR), interval.end.ceil(HOUR))
        } else {
            *interval
        }
    };
    let in_window = &timeline.intervals[first_in_window..];
    let mut gaps = window.gaps(in_window.iter().map(as_covered));
    // Exports that cover long periods, such as nightly ones, may not quite meet. That small gap is not reported.
    let longest_drift = in_window.iter().map(|interval| interval.length() / DRIFT_DIVISOR).max().unwrap_or(0);
    gaps.retain(|gap| gap.length() >= LEAST_GAP.max(longest_drift));
    Coverage {
        window_hours: window.hours(),
        covered_hours: gaps.iter().fold(window.hours(), |hours, gap| hours - gap.hours()),
        history_hours: timeline.hours(&(0..first_in_window)),
        gaps,
        ..Coverage::default()
    }
}
