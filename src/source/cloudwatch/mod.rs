//! `eks://` and `cloudwatch://`: a log group, through FilterLogEvents. Several slices of its time are read at once.

mod client;
mod slices;

use std::borrow::Cow;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Error, Result, bail};
use aws_sdk_cloudwatchlogs::types::FilteredLogEvent;
use serde::{Deserialize, Serialize};

use super::fetched::{Fetched, StopReason};
use super::input::{Progress, Work};
use super::location::LogGroup;
use crate::blob::Access;
use crate::model::{DELIVERY_DELAY, HOUR, MILLISECOND, Period, Time, Window, lock};
use crate::threads::at_once;
use client::GroupClient;
use slices::Slices;

/// A cluster with 200 requests a second logs this much in what the time limit allows.
pub const DEFAULT_SINCE: Period = Period(HOUR);
/// A full page takes most of a second, so this many at once come near the largest quota.
const MOST_SLICES_AT_ONCE: usize = 16;

/// An entry is dated when it is logged, which may be minutes after its call began.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Every entry of the window is kept, so that one reading joins on to the next.
    Store,
    /// Every call of the window is kept. Of earlier calls only the late ones would be there, and would pass for a
    /// quiet past.
    Report { now: Time },
}

/// An entry as an export has it, so that it is read, and its cluster named, in the same way.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Exported<'a> {
    log_group: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a str>,
    region: &'a str,
    timestamp: i64,
    message: &'a str,
}

struct TimedLine {
    /// The line is dropped if this is before the minutes that were read in full.
    time: Time,
    /// The JSON of an [`Exported`].
    line: String,
}

#[derive(Deserialize)]
struct CallTime<'a> {
    #[serde(borrow, rename = "eventTime", alias = "requestReceivedTimestamp")]
    time: Cow<'a, str>,
}

fn time_of_call(message: &str) -> Option<Time> {
    serde_json::from_str::<CallTime>(message).ok()?.time.parse().ok()
}

pub struct GroupReader {
    client: GroupClient,
}

/// What the threads that read one group share.
struct ReadState {
    slices: Slices,
    fetched: Fetched,
    has_answered: bool,
    failure: Option<Error>,
}

/// Reads `window` of each group, all at once.
pub fn read_all(
    readers: &[GroupReader],
    window: Window,
    purpose: Purpose,
    progress: &dyn Progress,
) -> Result<Vec<Fetched>> {
    // An entry may be logged minutes after its call, so a report reads on past the window's end.
    let query_window = match purpose {
        Purpose::Store => window,
        Purpose::Report { now } => Window::new(window.start, now.min(window.end + DELIVERY_DELAY)),
    };
    progress.expect(Work::LoggedTime(query_window.length() as u64 * readers.len() as u64));
    let fetched = at_once(readers, |reader| reader.read(window, query_window, purpose, progress));
    progress.finish();
    fetched
}

impl GroupReader {
    pub fn connect(group: &LogGroup, access: &Access, deadline: Instant) -> GroupReader {
        GroupReader { client: GroupClient::connect(group, access, deadline) }
    }

    pub fn has_time(&self) -> bool {
        Instant::now() < self.client.deadline
    }

    /// Fails if an EKS cluster's group gave no events. A running cluster is never silent, since its nodes and
    /// controllers renew their leases.
    pub fn check_logging_is_on(&self, fetched: &Fetched) -> Result<()> {
        let group = &self.client.group;
        match group.cluster() {
            Some(cluster) if fetched.is_silent() => bail!(
                "{group} has no audit events from {}. If the cluster was running then, {}",
                fetched.complete,
                client::how_to_log(&group.region, cluster)
            ),
            _ => Ok(()),
        }
    }

    /// Reads the entries that were logged in `query_window`, newest first and on several threads. `wanted_window` is
    /// the time that the result is to cover. For a report, the query runs past its end to catch entries logged late.
    ///
    /// A failure is an error only if no page came; after that it cuts the reading short.
    fn read(
        &self,
        wanted_window: Window,
        query_window: Window,
        purpose: Purpose,
        progress: &dyn Progress,
    ) -> Result<Fetched> {
        let group = &self.client.group;
        let fetched = Fetched::new(&group.to_string(), wanted_window)?;
        let state =
            Mutex::new(ReadState { slices: Slices::of(query_window), fetched, has_answered: false, failure: None });
        let threads = client::quota(&group.region).min(MOST_SLICES_AT_ONCE);
        at_once(0..threads, |_| self.read_slices(&state, purpose, progress))?;

        let ReadState { slices, fetched, has_answered, failure } =
            state.into_inner().unwrap_or_else(|it| it.into_inner());
        let oldest_reached = slices.reached();
        let has_read_everything = oldest_reached <= query_window.start;
        if has_read_everything {
            return Ok(fetched);
        }
        match failure {
            Some(cause) if !has_answered => Err(cause.context(format!("cannot read {group}"))),
            Some(cause) => Ok(fetched.stopped(oldest_reached, StopReason::Failure(format!("{cause:#}")))),
            None => Ok(fetched.stopped(oldest_reached, StopReason::TimeLimit)),
        }
    }

    /// One thread's work: a slice at a time, until there are none left or it cannot go on.
    fn read_slices(&self, state: &Mutex<ReadState>, purpose: Purpose, progress: &dyn Progress) -> Result<()> {
        loop {
            let Some(slice) = lock(state).next_slice() else { return Ok(()) };
            let Some(pages) = self.read_slice(slice, state, purpose)? else { return Ok(()) };
            lock(state).slices.finish(slice, pages);
            progress.advance(slice.length() as u64);
        }
    }

    /// Adds a slice's events to `state`, and gives its number of pages. `None` at the time limit or a failure.
    fn read_slice(&self, slice: Window, state: &Mutex<ReadState>, purpose: Purpose) -> Result<Option<i64>> {
        let mut token = None;
        let mut pages = 0;
        loop {
            let page = match self.client.page(slice, token) {
                Ok(Some(page)) => page,
                Ok(None) => return Ok(None),
                Err(cause) => {
                    lock(state).failure.get_or_insert(cause);
                    return Ok(None);
                }
            };
            let lines: Vec<TimedLine> =
                page.events().iter().map(|event| self.timed_line(event, purpose)).collect::<Result<_>>()?;
            let mut state = lock(state);
            state.has_answered = true;
            for TimedLine { time, line } in lines {
                state.fetched.add(time, &line)?;
            }
            // A page may be empty, and still not the last.
            token = page.next_token;
            pages += 1;
            if token.is_none() {
                return Ok(Some(pages));
            }
        }
    }

    /// Turns an event into a line of an export, with the time that decides whether it is kept.
    fn timed_line(&self, event: &FilteredLogEvent, purpose: Purpose) -> Result<TimedLine> {
        let GroupClient { group, owner, .. } = &self.client;
        let (Some(timestamp), Some(message)) = (event.timestamp(), event.message()) else {
            bail!("{group} gave an event with no time or message");
        };
        let logged_at = Time(timestamp.saturating_mul(MILLISECOND));
        let time = match purpose {
            // Each reading asks by the time of logging, so no other reading would bring a late entry that is dropped.
            Purpose::Store => logged_at,
            // A report drops late entries of calls from before its window, which would look like a quiet past.
            Purpose::Report { .. } => time_of_call(message).unwrap_or(logged_at),
        };
        let exported =
            Exported { log_group: &group.name, owner: owner.as_deref(), region: &group.region, timestamp, message };
        Ok(TimedLine { time, line: serde_json::to_string(&exported)? })
    }
}

impl ReadState {
    /// The next slice to read. `None` after a failure too, since older slices could add no complete minute.
    fn next_slice(&mut self) -> Option<Window> {
        if self.failure.is_some() { None } else { self.slices.take() }
    }
}
