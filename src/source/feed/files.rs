//! Files that are found by listing: the recent days each time, and all of `since` now and then.

use anyhow::{Result, bail};

use super::{BatchResult, Feed, Round};
use crate::model::{Cursor, DAY, HOUR, Moment, Time};
use crate::source::{Files, Found, TimeBounds, files};

/// A trail files a log under the day on which it delivers it, so only a delayed copy lands in an earlier day.
const COPY_DELAY: i64 = 3 * HOUR;
/// How often all of a source's `since` is listed, for copies that were later than that.
const RESCAN_EVERY: i64 = 7 * DAY;
/// A loss brings the next full rescan forward, but one broken file must not make every pass a full rescan.
const RESCAN_BACKOFF: i64 = HOUR;

pub struct FilesFeed {
    files: Files,
    is_done: bool,
    is_rescan: bool,
    /// The listing goes on from the last complete one, with nothing left out between.
    is_contiguous: bool,
}

impl FilesFeed {
    pub fn new(files: Files) -> FilesFeed {
        FilesFeed { files, is_done: false, is_rescan: false, is_contiguous: false }
    }
}

/// Whether the last full rescan reached back far enough, missed no file, and is recent.
fn is_rescan_fresh(cursor: &Cursor, round: &Round) -> bool {
    let reached_back = cursor.whole_from.is_some_and(|start| start <= round.now - round.since);
    reached_back && round.is_within(RESCAN_EVERY.min(round.since / 2), cursor.rescanned_at)
}

/// The time from which a full rescan lists files: the start of what the round wants, or earlier.
fn start_of_rescan(cursor: &Cursor, round: &Round) -> Time {
    let Round { now, since, .. } = *round;
    // A file may have come since the last full rescan, for a day that was within `since` then.
    let not_rescanned = cursor.rescanned_at.map_or(now, |last| last.max(now - RESCAN_EVERY) - since);
    round.wanted(cursor).start.min(not_rescanned)
}

impl Feed for FilesFeed {
    /// Lists the files once in each round: from shortly before the last listing, or all of `since` if a rescan is due.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        if self.is_done {
            return Ok(None);
        }
        self.is_done = true;
        // A watch does not rescan again soon after a try, even if that one missed files.
        let is_backing_off = round.is_watching && round.is_within(RESCAN_BACKOFF, cursor.tried_at);
        let last_listed = if is_backing_off { cursor.caught_up.max(cursor.tried_at) } else { cursor.caught_up };
        let can_skip_rescan = is_backing_off || is_rescan_fresh(cursor, round);
        let resume_from = if can_skip_rescan { last_listed } else { None };
        let start = match resume_from {
            Some(last) => last.min(round.now) - COPY_DELAY,
            None => start_of_rescan(cursor, round),
        };
        self.is_rescan = resume_from.is_none();
        // Going on from a try that fell short may leave a gap, and then the source has not caught up.
        self.is_contiguous = self.is_rescan || last_listed == cursor.caught_up;
        let bounds = TimeBounds { since: Some(Moment::At(start)), ..TimeBounds::default() };
        files::find(&self.files, round.access, bounds, round.now).map(Some)
    }

    /// Moves the cursor once the listed files are stored. A loss clears `whole_from`, which makes a full rescan due.
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if result.has_retryable_losses {
            cursor.whole_from = None;
        } else if self.is_rescan {
            let start = round.wanted(cursor).start;
            if let Some(why) = &result.nothing_usable {
                bail!("{why}; a trail is listed from {} on", start.date());
            }
            cursor.rescanned_at = Some(round.now);
            cursor.whole_from = Some(start);
        }
        if self.is_rescan {
            cursor.tried_at = Some(round.now);
        }
        // A file that could not be read is tried again by the full rescan, and need not hold the source back.
        if result.is_fully_listed && self.is_contiguous {
            cursor.caught_up = Some(round.now);
        }
        Ok(())
    }
}
