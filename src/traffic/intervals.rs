//! Lays an account's rows out on a timeline, and tells a quiet time from a gap in the logs.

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
/// Nightly jobs drift by up to one part in this many.
const DRIFT: i64 = 10;

/// The hours in which a provider has logs, of any account, each with the length of its rows.
#[derive(Default)]
pub struct LoggedHours {
    grains: BTreeMap<Time, i64>,
    end: Time,
}

impl LoggedHours {
    /// Notes the hours that `spans` are in, and the longest row in each. Half an hour or more counts as a whole one.
    pub fn add_all(&mut self, spans: impl Iterator<Item = Window>) {
        for span in spans.filter(|span| span.length() <= HOUR) {
            let grain = self.grains.entry(span.start.floor(HOUR)).or_insert(MINUTE);
            *grain = if span.length() * 2 >= HOUR { HOUR } else { span.length().max(*grain) };
            self.end = self.end.max(span.end);
        }
    }

    /// The length of the rows in the hour of `time`.
    fn grain(&self, time: Time) -> i64 {
        self.grains.get(&time.floor(HOUR)).copied().unwrap_or(HOUR)
    }

    /// Whether the interval starts in an hour whose rows are shorter than an hour.
    fn is_fine(&self, interval: &Window) -> bool {
        self.grain(interval.start) < HOUR
    }

    /// Whether an interval is under half as long as its hour's rows. A rate over so little time is noise, and at the
    /// end of the data looks like a recovery.
    fn is_sliver(&self, interval: Window) -> bool {
        interval.length() * 2 < self.grain(interval.start).min(HOUR)
    }

    /// Cuts the parts of `hole` that have logs into intervals as long as the rows there. None lies across `cut`.
    fn slots(&self, hole: Window, cut: Time) -> Vec<Window> {
        let before_cut = Window::new(hole.start, cut.min(hole.end));
        let after_cut = Window::new(cut.max(hole.start), hole.end);
        let first_hour = hole.start.floor(HOUR).min(hole.end);
        let mut slots = Vec::new();
        for (&hour, &grain) in self.grains.range(first_hour..hole.end) {
            for start in Window::starting(hour, HOUR).steps(grain) {
                for side in [before_cut, after_cut] {
                    let slot = Window::new(start.max(side.start), (start + grain).min(side.end));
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
    hole: Window,
    /// The parts of the hole in which other accounts have logs.
    slots: Vec<Window>,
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
        is_always_on_by_minute: is_always_on(&active, |interval| logged.is_fine(interval)),
        is_always_on_by_hour: is_always_on(&active, |interval| !logged.is_fine(interval)),
        active,
    };
    let intervals = layout.intervals(cut);
    let index_of =
        |span: Window| intervals.partition_point(|interval| interval.start <= middle(span)).saturating_sub(1);
    let indices = calls.keys().map(|span| (*span, index_of(*span))).collect();
    (Timeline::new(intervals), indices)
}

/// The times that have calls, in order, each with the hole after it. A span within a longer one is merged into that.
fn active_times(calls: &Map<Window, u64>, logged: &LoggedHours, cut: Time) -> Vec<ActiveTime> {
    let mut spans: Vec<Window> = calls.keys().copied().collect();
    // Of spans that start together the longest comes first, so that the others are merged into it.
    spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
    let mut times: Vec<ActiveTime> = Vec::new();
    for span in spans {
        match times.last_mut() {
            Some(last) if last.span.contains(middle(span)) => last.calls += calls[&span],
            _ => times.push(ActiveTime { span, calls: calls[&span], hole: Window::default(), slots: Vec::new() }),
        }
    }
    let mut next_start = logged.end;
    for active in times.iter_mut().rev() {
        active.hole = Window::new(active.span.end, next_start);
        active.slots = logged.slots(active.hole, cut);
        next_start = active.span.start;
    }
    times
}

/// Whether the account makes calls nearly all the time, over the intervals that `counts` accepts.
fn is_always_on(times: &[ActiveTime], counts: impl Fn(&Window) -> bool) -> bool {
    let spans = times.iter().map(|active| &active.span);
    let empty_slots = times.iter().flat_map(|active| &active.slots);
    let hours_on: f64 = spans.filter(|span| counts(span)).map(|span| span.hours()).sum();
    let hours_off: f64 = empty_slots.filter(|slot| counts(slot)).map(|slot| slot.hours()).sum();
    hours_on >= ALWAYS_ON * (hours_on + hours_off)
}

struct Layout<'a> {
    logged: &'a LoggedHours,
    active: Vec<ActiveTime>,
    is_always_on_by_minute: bool,
    is_always_on_by_hour: bool,
}

impl Layout<'_> {
    /// The active times and the quiet slots between them, in order. Gaps in the logs are left out.
    fn intervals(&self, cut: Time) -> Vec<Window> {
        let mut intervals: Vec<Window> = Vec::new();
        for (number, active) in self.active.iter().enumerate() {
            let quiet = active.slots.iter().copied().filter(|slot| !self.is_gap(number, slot));
            for next in [active.span].into_iter().chain(quiet) {
                match intervals.last_mut() {
                    Some(last) if self.logged.should_join(*last, next, cut) => *last = last.hull(next),
                    _ => intervals.push(next),
                }
            }
        }
        intervals
    }

    /// Whether an empty slot after the active time of this `number` is a gap in the logs, and not merely a quiet time.
    fn is_gap(&self, number: usize, slot: &Window) -> bool {
        let before = &self.active[number];
        // If this account has only long counts, such as nightly ones, others' logs do not show that it was quiet.
        if before.span.length() > HOUR || self.is_beside_stray(number) {
            return true;
        }
        let is_between_busy = before.is_busy() && self.is_busy_after(number);
        // An account that makes only a call or two a minute has some empty minutes by chance.
        let is_by_chance = before.hole.length() < LEAST_GAP && !is_between_busy;
        if self.logged.is_fine(slot) {
            return self.is_always_on_by_minute && !is_by_chance;
        }
        is_between_busy || (self.is_always_on_by_hour && !is_by_chance)
    }

    /// Whether the next active time is busy. The end of the logs counts as busy.
    fn is_busy_after(&self, number: usize) -> bool {
        self.active.get(number + 1).is_none_or(ActiveTime::is_busy)
    }

    /// Whether the hole after this active time only separates the logs from a few stray records at their start or end.
    fn is_beside_stray(&self, number: usize) -> bool {
        let before = &self.active[number];
        let is_busy_after = self.is_busy_after(number);
        let is_next_last = number + 2 == self.active.len();
        let follows_first = number == 0 && !before.is_busy() && is_busy_after;
        let precedes_last = is_next_last && before.is_busy() && !is_busy_after;
        before.hole.length() >= LEAST_GAP && (follows_first || precedes_last)
    }
}

/// How much of the window, and of the time before it, has data. The other fields are left at their defaults.
pub fn coverage(timeline: &Timeline, first_in_window: usize, window: Window) -> Coverage {
    // If the data spans hours, an hour with any logs counts as covered: a job may run for only minutes of it.
    let by_hour = timeline.time_of(&timeline.all()).length() >= 2 * HOUR;
    let as_covered = |interval: &Window| {
        if by_hour && interval.length() < HOUR {
            Window::new(interval.start.floor(HOUR), interval.end.ceil(HOUR))
        } else {
            *interval
        }
    };
    let shown = &timeline.intervals[first_in_window..];
    let shortest_gap = shown.iter().map(|interval| interval.length() / DRIFT).fold(LEAST_GAP, i64::max);
    let mut gaps = window.gaps(shown.iter().map(as_covered));
    gaps.retain(|gap| gap.length() >= shortest_gap);
    Coverage {
        window_hours: window.hours(),
        covered_hours: gaps.iter().fold(window.hours(), |hours, gap| hours - gap.hours()),
        history_hours: timeline.hours(&(0..first_in_window)),
        gaps,
        ..Coverage::default()
    }
}
