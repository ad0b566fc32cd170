//! Works out the window from what was asked and what the store has.

use anyhow::{Result, ensure};

use crate::blob::Entry;
use crate::model::{DAY, Dim, HOUR, MINUTE, Moment, SECOND, Time, Window, words};
use crate::store::{CountsFile, Store, StoredHour};

/// How far back the store is read when no `--since` is given.
const DEFAULT_WINDOW: i64 = 48 * HOUR;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub since: Option<Moment>,
    pub until: Option<Time>,
    pub now: Time,
    pub history: i64,
    /// Dimensions that are needed; those that rollups lack are then read from single calls.
    pub dims: Vec<Dim>,
    /// The longest stretch of time that one row in the window may add up. Zero keeps single calls.
    pub finest: Option<i64>,
    /// Whether the newest events are read by the minute, as detection needs.
    pub with_minutes: bool,
    pub with_ids: bool,
    /// A time that no row of events may straddle, besides the window's ends.
    pub cut: Option<Time>,
}

/// What a store holds, from one listing.
pub struct Catalog<'a> {
    pub(super) store: &'a Store,
    pub(super) hours: Vec<StoredHour>,
    pub(super) counts: Vec<(CountsFile, Entry)>,
    /// From the minute of the first call to the end of the second of the last.
    pub(super) events: Option<Window>,
}

impl<'a> Catalog<'a> {
    pub fn of(store: &'a Store) -> Result<Catalog<'a>> {
        let (hours, counts) = (store.hours()?, store.counts()?);
        let edge = |hour: Option<&StoredHour>| -> Result<Option<Window>> {
            let mut spans = Vec::new();
            for hour in hours.iter().filter(|other| Some(other.partition.hour) == hour.map(|it| it.partition.hour)) {
                let chunks = store.scan_hour(hour, false, &[], false)?.1;
                let times = || chunks.iter().flat_map(|chunk| chunk.times.iter().copied());
                let calls = times()
                    .min()
                    .zip(times().max())
                    .map(|(first, last)| Window::new(Time(first).floor(MINUTE), Time(last).floor(SECOND) + SECOND));
                spans.push(calls.filter(|_| hour.calls.is_some()).unwrap_or(hour.partition.window()));
            }
            Ok(spans.into_iter().reduce(Window::hull))
        };
        let (first, last) = rayon::join(|| edge(hours.first()), || edge(hours.last()));
        let events = first?.into_iter().chain(last?).reduce(Window::hull);
        Ok(Catalog { store, hours, counts, events })
    }

    /// From the start of the oldest data to the end of the newest.
    pub fn extent(&self) -> Option<Window> {
        let events = self.events.map(|events| Window::new(events.start, events.end.ceil(MINUTE)));
        self.counts.iter().map(|(file, _)| file.window).chain(events).reduce(Window::hull)
    }

    /// The window as asked for, before any widening.
    pub fn window(&self, request: &Request) -> Result<Window> {
        let (extent, now) = (self.extent(), request.now.ceil(MINUTE));
        let end = request.until.unwrap_or(extent.map_or(now, |data| data.end.min(now)));
        let start = match (request.since, extent) {
            (Some(since), _) => since.before(end),
            (None, Some(data)) if self.store.is_temporary() && data.start < end => data.start,
            (None, _) => end - DEFAULT_WINDOW,
        };
        let data = extent.map(|data| format!("; the data runs from {data}")).unwrap_or_default();
        ensure!(start < end, "the window would start at {start} and end at {end}{data}");
        Ok(Window::new(start, end))
    }

    pub(super) fn freshness(&self, window: Window, now: Time) -> Option<String> {
        match self.extent() {
            None => Some("There is no data: nothing that was read is an API call.".into()),
            Some(data) if !data.overlaps(window) => Some(format!("The window holds no data, which runs from {data}.")),
            Some(data) if data.end > now + HOUR => {
                Some(format!("Some data is dated in the future, up to {}.", data.end.readable()))
            }
            Some(data) => (!self.store.is_temporary() && now - data.end > DAY)
                .then(|| format!("The store's newest data is {} old.", words::length(now - data.end))),
        }
    }
}
