//! Files that are found by listing: the recent days each time, and the source's whole lookback now and then.
//!
//! A listing of the whole lookback is a "rescan". The cursor's `rescanned_at` is the time of the last rescan that
//! missed no file, and its `tried_at` that of the last rescan even if it missed some. A source has "caught up" when
//! all of its files so far have been listed.

use anyhow::{Result, bail};

use super::{BatchResult, Feed, Round};
use crate::model::{Cursor, DAY, HOUR, Moment, Time};
use crate::source::{Files, Found, TimeBounds, files};

/// A trail files a log under the day on which it delivers it, so only a delayed copy lands in an earlier day.
const COPY_DELAY: i64 = 3 * HOUR;
/// How often a source's whole lookback is listed, for copies that were later than that.
const RESCAN_EVERY: i64 = 7 * DAY;
/// A loss brings the next full rescan forward, but one broken file must not make every pass a full rescan.
const RESCAN_BACKOFF: i64 = HOUR;

pub struct FilesFeed {
    files: Files,
    /// This round's listing. `None` until it is made.
    listing: Option<Listing>,
}

impl FilesFeed {
    pub fn new(files: Files) -> FilesFeed {
        FilesFeed { files, listing: None }
    }
}

/// Where a round's listing starts.
#[derive(Clone, Copy)]
enum Listing {
    Rescan,
    /// It goes on from the time at which the source last caught up, so it leaves no gap.
    FromLastCatchUp(Time),
    /// It goes on from a rescan that failed to list everything, so older files may still be missing.
    FromFailedRescan(Time),
}

impl Listing {
    fn choose(cursor: &Cursor, round: &Round) -> Listing {
        // A watch does not rescan again soon after a rescan, even if that one missed files.
        let is_backing_off = round.is_watching && round.is_within(RESCAN_BACKOFF, cursor.tried_at);
        if is_backing_off
            && let Some(last_rescan) = cursor.tried_at
            && cursor.caught_up.is_none_or(|caught_up| caught_up < last_rescan)
        {
            return Listing::FromFailedRescan(last_rescan);
        }
        let can_skip_rescan = is_backing_off || is_rescan_fresh(cursor, round);
        match cursor.caught_up {
            Some(caught_up) if can_skip_rescan => Listing::FromLastCatchUp(caught_up),
            _ => Listing::Rescan,
        }
    }
}

/// Whether the last full rescan reached back far enough, missed no file, and is recent.
fn is_rescan_fresh(cursor: &Cursor, round: &Round) -> bool {
    let reached_back = cursor.fully_read_from.is_some_and(|start| start <= round.now - round.lookback);
    reached_back && round.is_within(RESCAN_EVERY.min(round.lookback / 2), cursor.rescanned_at)
}

/// The time from which a full rescan lists files: the start of what the round wants, or earlier.
fn start_of_rescan(cursor: &Cursor, round: &Round) -> Time {
    let wanted_start = round.wanted(cursor).start;
    let Some(last_good_rescan) = cursor.rescanned_at else { return wanted_start };
    // A file may have come since that rescan, for a day that was within the lookback then and is not now. So start
    // where that rescan did, but extend the lookback by at most `RESCAN_EVERY`.
    let start_of_last_good_rescan = last_good_rescan - round.lookback;
    let earliest_start = round.now - round.lookback - RESCAN_EVERY;
    wanted_start.min(start_of_last_good_rescan.max(earliest_start))
}

/// Notes in the cursor that a rescan was tried and, if it missed no file, that it succeeded. Fails if it missed no file
/// and yet found no log.
fn record_rescan(result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
    if !result.has_retryable_losses {
        let start = round.wanted(cursor).start;
        if let Some(why) = &result.nothing_usable {
            bail!("{why}; a trail is listed from {} on", start.date());
        }
        cursor.rescanned_at = Some(round.now);
        cursor.fully_read_from = Some(start);
    }
    cursor.tried_at = Some(round.now);
    Ok(())
}

impl Feed for FilesFeed {
    /// Lists the files once in each round: from shortly before the last listing, or further back if a rescan is due.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        if self.listing.is_some() {
            return Ok(None);
        }
        let listing = Listing::choose(cursor, round);
        self.listing = Some(listing);
        let start = match listing {
            Listing::Rescan => start_of_rescan(cursor, round),
            Listing::FromLastCatchUp(last) | Listing::FromFailedRescan(last) => last.min(round.now) - COPY_DELAY,
        };
        let bounds = TimeBounds { since: Some(Moment::At(start)), ..TimeBounds::default() };
        files::find(&self.files, round.access, bounds, round.now).map(Some)
    }

    /// Moves the cursor once the listed files are stored.
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if result.has_retryable_losses {
            // This makes a rescan due, which tries the missed files again.
            cursor.fully_read_from = None;
        }
        if matches!(self.listing, Some(Listing::Rescan)) {
            record_rescan(result, cursor, round)?;
        }
        let leaves_no_gap = matches!(self.listing, Some(Listing::Rescan | Listing::FromLastCatchUp(_)));
        // To catch up, every file must be listed but need not be read: the next rescan retries the unreadable files.
        if result.is_fully_listed && leaves_no_gap {
            cursor.caught_up = Some(round.now);
        }
        Ok(())
    }
}
