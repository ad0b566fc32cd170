//! A service that is queried by time: the newest minutes first, and then older gaps while there is time.
//!
//! A gap is a time that is wanted, and is not in the cursor's `fully_read_windows`. A gap is read from its end
//! backwards, so the time limit may leave its oldest minutes unread.
//!
//! An event may arrive up to `DELIVERY_DELAY` late. A minute that was read sooner than that is "unsettled", and a later
//! round must read it again.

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
        // Check that logging is on, but only for the newest gap of a group that has never given calls. Any other group
        // that falls silent is reported as stale, and an older gap may just have been quiet.
        let has_never_given_calls = round.newest_data_end.is_none();
        let is_newest_gap = window.end == round.now;
        if has_never_given_calls
            && is_newest_gap
            && let Some(fetched) = &fetched
        {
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
    /// The complete minutes of the batch that is being stored.
    window_just_read: Window,
}

impl<S: Service> ServiceFeed<S> {
    pub fn new(service: S, time_limit: Period) -> ServiceFeed<S> {
        ServiceFeed { service, time_limit, reader: None, gaps: Vec::new(), window_just_read: Window::default() }
    }

    /// Whether minutes are left unread between the newest event of earlier rounds and the window just read. It is false
    /// in the first round, which is not expected to cover the whole lookback.
    fn leaves_hole_after_earlier_rounds(&self, cursor: &Cursor, round: &Round) -> bool {
        let Some(last) = cursor.caught_up else { return false };
        let seen_through = last.min(round.newest_data_end.unwrap_or(last));
        seen_through < self.window_just_read.start
    }

    /// The minutes of `gap` that an earlier round left unsettled, and that this round did not reach.
    fn still_unsettled(&self, cursor: &Cursor, gap: Window) -> Window {
        let first_unsettled =
            cursor.caught_up.map_or(self.window_just_read.start, |last| (last - DELIVERY_DELAY).max(gap.start));
        Window::new(first_unsettled.ceil(MINUTE), self.window_just_read.start)
    }

    /// The failure to report if an earlier round read minutes of `gap` before all their events had arrived, and this
    /// round did not read them again.
    fn late_events_missed(&self, cursor: &Cursor, gap: Window) -> Option<String> {
        let unsettled = self.still_unsettled(cursor, gap);
        if unsettled.length() <= 0 {
            return None;
        }
        let name = self.service.name();
        Some(format!("{name} was not read again from {unsettled}, so its late events are missing; {}", S::IF_TOO_BUSY))
    }

    /// Turns what was `fetched` of `gap` into an input, with a failure for any minutes that should have been read.
    fn found_with_failures(&self, fetched: Fetched, gap: Window, cursor: &Cursor, round: &Round) -> Result<Found> {
        if self.leaves_hole_after_earlier_rounds(cursor, round) {
            // The reading has not kept up, and calls are missing between the stored ones and these. With `All`, the
            // minutes that the time limit left unread are reported as a failure.
            return Fetched::into_found(vec![fetched], MinutesWanted::All, round.now);
        }
        // Here the time limit has only put off older minutes, which a later round can fill in.
        let mut found = Fetched::into_found(vec![fetched], MinutesWanted::AsManyAsTimeAllows, round.now)?;
        let is_newest_gap = gap.end == round.now;
        if is_newest_gap {
            found.failures.extend(self.late_events_missed(cursor, gap));
        }
        Ok(found)
    }
}

/// The times that the round wants and the cursor lacks, oldest first. The cursor forgets what is no longer wanted.
fn unread_gaps(cursor: &mut Cursor, round: &Round) -> Vec<Window> {
    let start = round.wanted(cursor).start.max(round.pruned_before);
    let wanted = Window::new(start.ceil(MINUTE), round.now);
    cursor.fully_read_windows.retain(|it| it.overlaps(wanted));
    wanted.gaps(cursor.fully_read_windows.iter().copied())
}

impl<S: Service> Feed for ServiceFeed<S> {
    /// Reads the newest remaining gap, if time allows. The first call finds the gaps and connects.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        let reader = self.reader.get_or_insert_with(|| {
            self.gaps = unread_gaps(cursor, round);
            self.service.connect(round, Instant::now() + self.time_limit.duration())
        });
        let Some(gap) = self.gaps.pop() else { return Ok(None) };
        let Some(fetched) = S::read(reader, gap, round)? else { return Ok(None) };
        self.window_just_read = fetched.complete;
        let was_cut_short = self.window_just_read.start > gap.start;
        if was_cut_short {
            // The older gaps wait for another round.
            self.gaps.clear();
        }
        self.found_with_failures(fetched, gap, cursor, round).map(Some)
    }

    /// Adds the minutes just read to the cursor, if all their events were stored.
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if result.incomplete_inputs.is_empty() {
            // The newest minutes are left out, so that they are read again until their late events have come.
            let end = self.window_just_read.end.min(round.now - DELIVERY_DELAY).floor(MINUTE);
            let newly_read = Window::new(self.window_just_read.start, end);
            let windows = cursor.fully_read_windows.iter().copied().chain([newly_read]);
            cursor.fully_read_windows = Window::union(windows.filter(|it| it.length() > 0));
            cursor.caught_up = Some(round.now);
        }
        Ok(())
    }
}
