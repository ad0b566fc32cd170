//! A service that is queried by time: the newest minutes first, and then older gaps while there is time.

use std::time::Instant;

use anyhow::Result;

use super::{BatchResult, Feed, Round};
use crate::model::{Cursor, DELIVERY_DELAY, MINUTE, Period, Window};
use crate::source::cloudwatch::{self, GroupReader, Purpose};
use crate::source::fetched::{Fetched, MinutesWanted};
use crate::source::input::Found;
use crate::source::location::{Location, LogGroup};
use crate::source::lookup::Lookup;

pub(super) trait Service {
    type Reader;
    /// What to do if there is no time to read the newest minutes again.
    const IF_TOO_BUSY: &'static str;

    fn name(&self) -> String;
    fn connect(&self, round: &Round, deadline: Instant) -> Self::Reader;
    /// `None` if there is no time left.
    fn read(reader: &mut Self::Reader, window: Window, round: &Round) -> Result<Option<Fetched>>;
}

/// That of a region.
pub(super) struct EventHistory<'a>(pub &'a str);

impl Service for EventHistory<'_> {
    type Reader = Lookup;
    const IF_TOO_BUSY: &'static str = "an account this busy needs a trail";

    fn name(&self) -> String {
        Location::EventHistory(self.0.into()).to_string()
    }

    fn connect(&self, round: &Round, deadline: Instant) -> Lookup {
        let attribute_filter = None;
        Lookup::connect(self.0, round.access, attribute_filter, deadline)
    }

    fn read(lookup: &mut Lookup, window: Window, round: &Round) -> Result<Option<Fetched>> {
        lookup.has_time().then(|| lookup.read(window, round.progress)).transpose()
    }
}

impl Service for &LogGroup {
    type Reader = GroupReader;
    const IF_TOO_BUSY: &'static str = "raise the source's time_limit, or have the group delivered to S3";

    fn name(&self) -> String {
        self.to_string()
    }

    fn connect(&self, round: &Round, deadline: Instant) -> GroupReader {
        GroupReader::connect(self, round.access, deadline)
    }

    fn read(reader: &mut GroupReader, window: Window, round: &Round) -> Result<Option<Fetched>> {
        if !reader.has_time() {
            return Ok(None);
        }
        let fetched = cloudwatch::read_all(std::slice::from_ref(reader), window, Purpose::Store, round.progress)?.pop();
        // Silence suggests that logging is off only if the group has never given calls. Later it just goes stale.
        let must_have_events = round.newest.is_none() && window.end == round.now;
        if must_have_events && let Some(fetched) = &fetched {
            reader.check_logging_is_on(fetched)?;
        }
        Ok(fetched)
    }
}

pub(super) struct ServiceFeed<S: Service> {
    service: S,
    time_limit: Period,
    reader: Option<S::Reader>,
    /// What is still to be read in this round, oldest first.
    gaps: Vec<Window>,
    /// The minutes of the batch that is being stored.
    complete: Window,
}

impl<S: Service> ServiceFeed<S> {
    pub fn new(service: S, time_limit: Period) -> ServiceFeed<S> {
        ServiceFeed { service, time_limit, reader: None, gaps: Vec::new(), complete: Window::default() }
    }

    /// Whether this reading stopped short of the newest event that earlier rounds gave, and so leaves a gap. The first
    /// round is never behind, since it is not expected to reach all of `since`.
    fn is_behind(&self, cursor: &Cursor, round: &Round) -> bool {
        let Some(last) = cursor.caught_up else { return false };
        let seen_through = last.min(round.newest.unwrap_or(last));
        seen_through < self.complete.start
    }

    /// The minutes of `gap` that an earlier round read while their events were still coming, and that this round did
    /// not reach.
    fn unconfirmed(&self, cursor: &Cursor, gap: Window) -> Window {
        let first_unsettled =
            cursor.caught_up.map_or(self.complete.start, |last| (last - DELIVERY_DELAY).max(gap.start));
        Window::new(first_unsettled.ceil(MINUTE), self.complete.start)
    }

    /// The failure to report if any minutes of `gap` are left unconfirmed.
    fn late_events_missed(&self, cursor: &Cursor, gap: Window) -> Option<String> {
        let unconfirmed = self.unconfirmed(cursor, gap);
        if unconfirmed.length() <= 0 {
            return None;
        }
        let name = self.service.name();
        Some(format!(
            "{name} was not read again from {unconfirmed}, so its late events are missing; {}",
            S::IF_TOO_BUSY
        ))
    }
}

/// The times that the round wants and the cursor lacks, oldest first. The cursor forgets what is no longer wanted.
fn unread_gaps(cursor: &mut Cursor, round: &Round) -> Vec<Window> {
    let start = round.wanted(cursor).start.max(round.pruned_before);
    let wanted = Window::new(start.ceil(MINUTE), round.now);
    cursor.whole.retain(|it| it.overlaps(wanted));
    wanted.gaps(cursor.whole.iter().copied())
}

impl<S: Service> Feed for ServiceFeed<S> {
    /// Reads the newest gap in what the cursor has, while time allows. The first call finds the gaps and connects.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        let reader = self.reader.get_or_insert_with(|| {
            self.gaps = unread_gaps(cursor, round);
            self.service.connect(round, Instant::now() + self.time_limit.duration())
        });
        let Some(gap) = self.gaps.pop() else { return Ok(None) };
        let Some(fetched) = S::read(reader, gap, round)? else { return Ok(None) };
        self.complete = fetched.complete;
        // The reading was cut short, so older gaps wait for another round.
        if self.complete.start > gap.start {
            self.gaps.clear();
        }
        let is_behind = self.is_behind(cursor, round);
        // With `All`, `into_found` reports the minutes that the time limit left unread as a failure.
        let wanted = if is_behind { MinutesWanted::All } else { MinutesWanted::AsManyAsTimeAllows };
        let mut found = Fetched::into_found(vec![fetched], wanted, round.now)?;
        let is_newest_gap = gap.end == round.now;
        // If the reading is behind, that failure already covers the minutes whose late events were missed.
        if is_newest_gap && !is_behind {
            found.failures.extend(self.late_events_missed(cursor, gap));
        }
        Ok(Some(found))
    }

    /// Adds the minutes just read to the cursor, if all their events were stored.
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if result.incomplete_inputs.is_empty() {
            // The newest minutes are read again, until their late events have come.
            let end = self.complete.end.min(round.now - DELIVERY_DELAY).floor(MINUTE);
            let settled = Window::new(self.complete.start, end);
            cursor.whole = Window::union(cursor.whole.iter().copied().chain([settled]).filter(|it| it.length() > 0));
            cursor.caught_up = Some(round.now);
        }
        Ok(())
    }
}
