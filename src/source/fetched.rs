//! The events that a service gave for a time, and which of their minutes are complete.
//!
//! A "reading" is one [`Fetched`]: the events of one region or log group.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail};

use super::input::{Found, Input, InputLocation};
use crate::model::{DELIVERY_DELAY, MINUTE, Period, Time, Window};
use crate::words;

/// About as long as somebody who has been paged will wait.
pub const TIME_LIMIT: Period = Period(2 * MINUTE);
/// A request that is under way at the time limit is given this much longer.
pub const DEADLINE_GRACE: Duration = Duration::from_secs(5);

/// Why the oldest minutes were not reached.
pub enum StopReason {
    TimeLimit,
    Failure(String),
}

/// Consecutive records of one minute.
struct MinuteRun {
    minute: Time,
    bytes: Range<u64>,
}

pub struct Fetched {
    name: String,
    requested: Window,
    /// Its records, one a line, in any order.
    spool: BufWriter<File>,
    runs: Vec<MinuteRun>,
    stop: Option<StopReason>,
    pub events: u64,
    /// The minutes that have all their events. It may be empty.
    pub complete: Window,
}

/// Decides whether a reading that stops at its time limit has failed.
#[derive(Clone, Copy)]
pub enum MinutesWanted {
    All,
    AsManyAsTimeAllows,
}

impl Fetched {
    pub fn new(name: &str, requested: Window) -> Result<Fetched> {
        Ok(Fetched {
            name: name.to_owned(),
            requested,
            spool: BufWriter::new(tempfile::tempfile()?),
            runs: Vec::new(),
            stop: None,
            events: 0,
            complete: Window::new(requested.start, requested.end.floor(MINUTE)),
        })
    }

    /// Appends a record to the temporary file, and notes its minute, so that incomplete minutes can be cut out later.
    pub fn add(&mut self, time: Time, record: &str) -> Result<()> {
        let minute = time.floor(MINUTE);
        let start = self.runs.last().map_or(0, |last| last.bytes.end);
        let end = start + (record.len() + "\n".len()) as u64;
        match self.runs.last_mut() {
            Some(last) if last.minute == minute => last.bytes.end = end,
            _ => self.runs.push(MinuteRun { minute, bytes: start..end }),
        }
        self.events += 1;
        Ok(writeln!(self.spool, "{record}")?)
    }

    /// Marks a reading, which goes newest first, as cut short: only the events from `reached` on are all there.
    pub fn stopped(mut self, reached: Time, stop: StopReason) -> Fetched {
        self.complete.start = reached.ceil(MINUTE).min(self.complete.end);
        self.stop = Some(stop);
        self
    }

    /// Whether the reading was cut short before any minute was complete.
    fn has_no_complete_minute(&self) -> bool {
        self.complete.length() == 0 && self.stop.is_some()
    }

    /// Whether some minutes are complete, and there is no event at all.
    pub fn is_silent(&self) -> bool {
        self.events == 0 && self.complete.length() > 0
    }

    /// A warning if the events end long before the requested window does.
    pub fn early_end(&self) -> Option<String> {
        let end = self.runs.iter().map(|run| run.minute + MINUTE).max()?;
        (self.requested.end - end > DELIVERY_DELAY)
            .then(|| format!("{} has no events after {}; has its logging stopped?", self.name, end.readable()))
    }

    /// Turns readings into inputs, all cut to the minutes that every one has complete, so that no caller seems to begin
    /// where a reading ends.
    pub fn into_found(all: Vec<Fetched>, wanted: MinutesWanted, now: Time) -> Result<Found> {
        if all.len() > 1 {
            all.iter().try_for_each(Fetched::check_comparable)?;
        }
        let start = all.iter().map(|fetched| fetched.complete.start).max().unwrap_or(now);
        let mut found = Found { reads_no_history: true, ..Found::default() };
        for mut fetched in all {
            fetched.complete.start = start;
            found.notes.push(fetched.describe(now));
            found.failures.extend(fetched.loss(wanted));
            found.inputs.push(fetched.into_input(now)?);
        }
        Ok(found)
    }

    /// Fails if this reading was cut short before any minute was complete, and says why it was. `into_found` trims
    /// several readings to the minutes that are complete in all of them, so it would leave none.
    fn check_comparable(&self) -> Result<()> {
        if self.has_no_complete_minute()
            && let Some(loss) = self.loss(MinutesWanted::All)
        {
            bail!("{loss}. With no complete minute it cannot be compared with the others; read each alone");
        }
        Ok(())
    }

    /// Makes an input of the records, without those from before the complete minutes.
    fn into_input(self, now: Time) -> Result<Input> {
        // With no complete minute, `complete` is empty and lies at the end of the window. Keep what was read of the
        // minute before that, which is better than nothing.
        let start = if self.has_no_complete_minute() { self.complete.start - MINUTE } else { self.complete.start };
        let (kept, older): (Vec<MinuteRun>, Vec<MinuteRun>) = self.runs.into_iter().partition(|it| it.minute >= start);
        let mut file = self.spool.into_inner()?;
        if !older.is_empty() {
            file = copy_of(&file, &kept)?;
        }
        // This makes the file read as a log with no records.
        if kept.is_empty() {
            writeln!(file, r#"{{"Records":[]}}"#)?;
        }
        let size = file.metadata()?.len();
        Ok(Input { size, ..Input::without_metadata(self.name, now, InputLocation::Spooled(file.into())) })
    }

    /// Says what was not read, and why. `None` if the reading was not cut short, or if `wanted` allows for that.
    fn loss(&self, wanted: MinutesWanted) -> Option<String> {
        let unread =
            format!("{} was not read from {}", self.name, Window::new(self.requested.start, self.complete.start));
        match (self.stop.as_ref()?, wanted) {
            (StopReason::TimeLimit, MinutesWanted::AsManyAsTimeAllows) => None,
            (StopReason::TimeLimit, MinutesWanted::All) => Some(format!("{unread}: its time limit came first")),
            (StopReason::Failure(cause), _) => Some(format!("{unread}: {cause}")),
        }
    }

    fn describe(&self, now: Time) -> String {
        let Fetched { name, complete, .. } = self;
        let mut note = if self.has_no_complete_minute() {
            format!("Of {name}, no minute is complete: these are only some of its newest events.")
        } else {
            format!("Of {name}, every minute from {complete} is complete.")
        };
        if matches!(self.stop, Some(StopReason::TimeLimit)) {
            note += " Reading stopped at the time limit; --time-limit raises it.";
        }
        if self.requested.end > now - DELIVERY_DELAY {
            note += &format!(" Events of the last {} may still be on their way.", words::duration(DELIVERY_DELAY));
        }
        note
    }
}

/// A new temporary file with only the bytes of `runs`.
fn copy_of(mut file: &File, runs: &[MinuteRun]) -> Result<File> {
    let mut copy = tempfile::tempfile()?;
    for neighbours in runs.chunk_by(|a, b| a.bytes.end == b.bytes.start) {
        let length = neighbours.iter().map(|it| it.bytes.end - it.bytes.start).sum();
        file.seek(SeekFrom::Start(neighbours[0].bytes.start))?;
        io::copy(&mut file.take(length), &mut copy)?;
    }
    Ok(copy)
}
