//! What a store holds, from one listing, and the window that a request comes to.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::request::Request;
use crate::blob::Entry;
use crate::model::{DAY, DELIVERY_DELAY, HOUR, MINUTE, Provider, SECOND, Time, Window, hash_parts};
use crate::store::parquet::{ExtraColumns, Shape};
use crate::store::{CountsFile, Partition, Store, StoredSegment};
use crate::words;

/// How far back the store is read when no `--since` is given.
const DEFAULT_WINDOW: i64 = 48 * HOUR;
/// A clock that is wrong for a week of nights is taken at its word.
const SNAPSHOTS_TO_BELIEVE: usize = 7;

pub struct Catalog<'a> {
    pub(super) store: &'a Store,
    pub(super) segments: Vec<StoredSegment>,
    pub(super) counts: Vec<(CountsFile, Entry)>,
    /// From the second of the first call to the end of that of the last.
    pub(super) event_span: Option<Window>,
    /// The end of the newest data that is not in the future.
    past_data_end: Option<Time>,
    now: Time,
}

/// A segment's file of calls, or its rollup once that is pruned.
pub(super) fn calls_or_rollup(stored: &StoredSegment) -> Option<&Entry> {
    let rollup = stored.rollup.as_ref().map(|(entry, _kind)| entry);
    stored.calls.as_ref().or(rollup)
}

/// The time that a segment's calls span, ignoring those after `cutoff`. A pruned segment spans its whole hour.
fn span_of_segment(store: &Store, stored: &StoredSegment, cutoff: Time) -> Result<Option<Window>> {
    if stored.calls.is_none() {
        return Ok(Some(stored.segment.partition.window()));
    }
    let (_, chunks) = store.scan_segment(stored, Shape::Calls, &[], ExtraColumns::NONE)?;
    let times = || chunks.iter().flat_map(|chunk| &chunk.times).map(|time| Time(*time)).filter(|time| *time <= cutoff);
    let Some((first, last)) = times().min().zip(times().max()) else { return Ok(None) };
    Ok(Some(Window::new(first.floor(SECOND), last.floor(SECOND) + SECOND)))
}

fn span_of_hour(store: &Store, hour: &[StoredSegment], cutoff: Time) -> Result<Option<Window>> {
    let spans = hour.par_iter().map(|stored| span_of_segment(store, stored, cutoff)).collect::<Result<Vec<_>>>()?;
    Ok(spans.into_iter().flatten().reduce(Window::hull))
}

/// The span of the first of `hours` that has calls, ignoring those after `cutoff`.
/// An hour is left empty when its only call turns out to have begun in an earlier one.
fn span_of_first_hour_with_calls<'a>(
    store: &Store,
    hours: impl Iterator<Item = &'a &'a [StoredSegment]>,
    cutoff: Time,
) -> Result<Option<Window>> {
    for hour in hours {
        if let Some(span) = span_of_hour(store, hour, cutoff)? {
            return Ok(Some(span));
        }
    }
    Ok(None)
}

/// The end of an export's last row that has begun.
fn end_of_past_rows(store: &Store, (file, entry): &(CountsFile, Entry), now: Time) -> Result<Option<Time>> {
    if file.window.start >= now {
        return Ok(None);
    }
    // A snapshot's rows all begin at the start of its window.
    let is_snapshot = file.interval.is_none();
    let has_every_row_begun = file.window.end <= now.ceil(file.row_length()) || is_snapshot;
    if has_every_row_begun {
        return Ok(Some(file.window.end));
    }
    let mut last_start = None;
    for chunk in store.scan(entry, Shape::Counts, &[], ExtraColumns::NONE)?.into_iter().flatten() {
        let chunk = chunk?;
        let past_starts = chunk.times.iter().map(|time| Time(*time)).filter(|time| *time < now);
        last_start = last_start.max(past_starts.max());
    }
    Ok(last_start.map(|start| start + file.row_length()))
}

/// The end of the newest events that are not in the future. `last_span` is that of the last hour that has calls.
fn end_of_past_events(
    store: &Store,
    hours: &[&[StoredSegment]],
    last_span: Option<Window>,
    now: Time,
) -> Result<Option<Time>> {
    let ends_in_future = last_span.is_some_and(|span| span.end > now.ceil(MINUTE));
    if !ends_in_future {
        return Ok(last_span.map(|span| span.end));
    }
    let first_future_hour = hours.partition_point(|segments| segments[0].segment.partition.hour <= now);
    let newest_first = hours[..first_future_hour].iter().rev();
    Ok(span_of_first_hour_with_calls(store, newest_first, now)?.map(|span| span.end))
}

/// The time of one stored hour or export.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DataSpan {
    window: Window,
    has_assumed_end: bool,
}

impl<'a> Catalog<'a> {
    /// Lists the store, and reads its oldest and newest hours to find where the data starts and ends.
    pub fn of(store: &'a Store, now: Time) -> Result<Catalog<'a>> {
        const NO_CUTOFF: Time = Time(i64::MAX);
        let segments = store.segments()?;
        let counts = store.counts()?;
        let hour = |stored: &StoredSegment| stored.segment.partition.hour;
        let hours: Vec<&[StoredSegment]> = segments.chunk_by(|a, b| hour(a) == hour(b)).collect();
        let (oldest, newest) = rayon::join(
            || span_of_first_hour_with_calls(store, hours.iter(), NO_CUTOFF),
            || span_of_first_hour_with_calls(store, hours.iter().rev(), NO_CUTOFF),
        );
        let oldest = oldest?;
        let newest = newest?;
        let event_span = oldest.into_iter().chain(newest).reduce(Window::hull);

        // Unlike `event_span`, this takes in exports, and ignores data that is dated after `now`.
        let mut past_data_end = end_of_past_events(store, &hours, newest, now)?;
        for export in &counts {
            past_data_end = past_data_end.max(end_of_past_rows(store, export, now)?);
        }
        let past_data_end = past_data_end.map(|end| end.ceil(MINUTE));
        Ok(Catalog { store, segments, counts, event_span, past_data_end, now })
    }

    /// The end of the last day that has data, or now if that is earlier.
    ///
    /// Data that follows a gap of more than `longest_gap` may have been dated by a wrong clock. It does not count if it
    /// is a single hour or export, or a few snapshots that were dated by their files' times.
    pub fn end_of_data(&self, longest_gap: i64) -> Option<Time> {
        let apparent_end = self.past_data_end?.ceil(DAY).min(self.now);
        let spans = self.spans_starting_before(apparent_end);
        let is_gap = |[earlier, later]: &[DataSpan; 2]| later.window.start - earlier.window.end > longest_gap;
        let Some(last_before_gap) = spans.array_windows::<2>().rposition(is_gap) else { return Some(apparent_end) };
        let after_gap = &spans[last_before_gap + 1..];
        let are_few_snapshots =
            after_gap.len() < SNAPSHOTS_TO_BELIEVE && after_gap.iter().all(|span| span.has_assumed_end);
        let may_be_misdated = after_gap.len() == 1 || are_few_snapshots;
        Some(if may_be_misdated { spans[last_before_gap].window.end } else { apparent_end })
    }

    /// The spans of the stored hours and exports that start before `end`, in order and without duplicates.
    fn spans_starting_before(&self, end: Time) -> Vec<DataSpan> {
        let mut spans = Vec::new();
        for stored in &self.segments {
            spans.push(DataSpan { window: stored.segment.partition.window(), has_assumed_end: false });
        }
        for (file, _) in &self.counts {
            spans.push(DataSpan { window: file.window, has_assumed_end: file.properties.assumed_end });
        }
        spans.retain(|span| span.window.start < end);
        spans.sort_unstable();
        spans.dedup();
        spans
    }

    /// From the start of the oldest data to the end of the newest.
    pub fn extent(&self) -> Option<Window> {
        let events = self.event_span.map(|span| Window::new(span.start.floor(MINUTE), span.end.ceil(MINUTE)));
        self.counts.iter().map(|(file, _)| file.window).chain(events).reduce(Window::hull)
    }

    /// The end of the newest data. Data that is dated in the future counts only if there is no other.
    pub(super) fn data_through(&self) -> Option<Time> {
        self.past_data_end.or(self.extent().map(|data| data.end))
    }

    /// Where a window ends when no `--until` is given.
    pub fn present(&self) -> Time {
        let now = self.now.ceil(MINUTE);
        self.past_data_end.map_or(now, |end| end.min(now))
    }

    /// The time from which logs may not have been delivered yet.
    pub(super) fn arriving_from(&self, request: &Request) -> Time {
        (if request.awaits_logs { self.present() } else { self.now }) - DELIVERY_DELAY
    }

    /// Changes whenever the calls or counts do.
    pub fn fingerprint(&self) -> u128 {
        let segments = self.segments.iter().filter_map(calls_or_rollup);
        let entries = segments.chain(self.counts.iter().map(|(_, entry)| entry));
        hash_parts(&entries.flat_map(|entry| [&*entry.key, &entry.version]).collect::<Vec<_>>())
    }

    /// The window as asked for, before any widening. With no `--since`, a temporary store is read from its start.
    pub fn window(&self, request: &Request) -> Result<Window> {
        let extent = self.extent();
        let end = request.until.unwrap_or(self.present());
        let start = match (request.since, extent) {
            (Some(since), _) => since.resolve_against(end),
            (None, Some(data)) if self.store.is_temporary() && data.start < end => data.start,
            (None, _) => end - DEFAULT_WINDOW,
        };
        let hint = extent.map(|data| format!("; the data runs from {data}")).unwrap_or_default();
        ensure!(start < end, "the window would start at {start} and end at {end}{hint}");
        Ok(Window::new(start, end))
    }

    pub(super) fn has_clusters(&self) -> bool {
        self.segments.iter().any(|it| it.segment.partition.provider == Provider::Kubernetes)
    }

    /// Whether an export that touches `window` overlaps another export, or an hour of events, of the same provider.
    pub(super) fn has_overlaps(&self, window: Window) -> bool {
        self.counts.iter().any(|(file, _)| file.window.overlaps(window) && self.overlaps_other_data(file))
    }

    fn overlaps_other_data(&self, file: &CountsFile) -> bool {
        let meets = |provider: Provider, time: Window| provider == file.provider && time.overlaps(file.window);
        let mut other_exports = self.counts.iter().map(|(other, _)| other).filter(|other| !std::ptr::eq(*other, file));
        let mut hours = self.segments.iter().map(|stored| stored.segment.partition);
        other_exports.any(|other| meets(other.provider, other.window))
            || hours.any(|hour| meets(hour.provider, hour.window()))
    }

    pub(super) fn has_counts_during(&self, hour: Partition) -> bool {
        self.counts.iter().any(|(file, _)| file.provider == hour.provider && file.window.overlaps(hour.window()))
    }

    /// Whether an export has rows that may begin or end in the middle of `hour`. Snapshots do not count.
    pub(super) fn has_export_boundary_within(&self, hour: Partition) -> bool {
        let is_uneven = |file: &CountsFile| file.row_length() % HOUR != 0 || file.window.start.0 % HOUR != 0;
        let mut timed = self.counts.iter().map(|(file, _)| file).filter(|file| file.interval.is_some());
        timed.any(|file| file.provider == hour.provider && file.window.overlaps(hour.window()) && is_uneven(file))
    }

    pub(super) fn pruned_hours(&self) -> impl Iterator<Item = Window> {
        self.segments.iter().filter(|it| it.calls.is_none()).map(|it| it.segment.partition.window())
    }

    /// Notes on data that is missing, in the future or old.
    pub(super) fn freshness_notes(&self, window: Window) -> Vec<String> {
        let Some(data) = self.extent() else {
            return vec!["There is no data: nothing that was read is an API call.".into()];
        };
        if !data.overlaps(window) {
            return vec![format!("The window holds no data, which runs from {data}.")];
        }
        let mut notes = Vec::new();
        if data.end > self.now + HOUR {
            notes.push(format!("Some data is dated in the future, up to {}.", data.end.readable()));
        }
        let age = self.now - self.present();
        if !self.store.is_temporary() && age > DAY {
            notes.push(format!("The store's newest data is {} old.", words::duration(age)));
        }
        notes
    }
}
