//! A named source: what a run reads of it, and whether it has gone stale.

use anyhow::{Result, bail, ensure};

use crate::blob::Access;
use crate::ingest::{self, Progress, Settings, Tally};
use crate::model::{DAY, HOUR, Moment, Period, Time, Window, hash_parts, words};
use crate::source::{self, Reach, athena};
use crate::store::{Store, Sweep};

/// A trail files a log under the day on which it delivers it, so only a delayed copy lands in an earlier day.
const COPY_DELAY: i64 = 3 * HOUR;
/// How often all of a source's `since` is listed, for copies that were later than that.
const SWEEP_EVERY: i64 = 7 * DAY;

pub enum Origin {
    Url(String),
    Athena(athena::Table),
}

pub struct Source {
    pub name: String,
    pub origin: Origin,
    pub access: Access,
    pub settings: Settings,
    /// How far back it is read.
    pub since: Period,
    pub stale_after: Period,
}

impl Source {
    pub(super) fn ingest(&self, store: &Store, now: Time, progress: &dyn Progress) -> Result<Tally> {
        let caught_up = store.update_source(&self.name, |_| ())?.caught_up;
        // After missed nights, go back to where the last whole run would have started looking for late calls.
        let start = (now - self.since.0).min(caught_up.map_or(now, |last| last - self.since.0.min(DAY)));
        let (tally, is_caught_up) = match &self.origin {
            Origin::Url(url) => {
                let tally = self.ingest_files(store, url, Window::new(start, now), caught_up, progress)?;
                // A file that could not be read is tried again by the sweep, and need not hold the source back.
                let is_listed = tally.unlisted == 0;
                (tally, is_listed)
            }
            Origin::Athena(table) => {
                let window = Window::new(start.max(store.watermark()?.rollups).floor(HOUR), now.floor(HOUR));
                let answer =
                    athena::Query { table, window, caller: None }.run(&self.access, now, &|it| progress.warn(it))?;
                progress.say(&answer.cost);
                let tally = ingest::ingest(store, answer.input.into(), &self.settings, now, progress)?;
                let was_read = tally.files_read > 0;
                (tally, was_read)
            }
        };
        ensure!(tally.mistakes.is_empty(), tally.mistakes.join("; "));
        if is_caught_up {
            store.update_source(&self.name, |state| state.caught_up = state.caught_up.max(Some(now)))?;
        }
        Ok(tally)
    }

    /// Lists all of `sweep` now and then, and after any loss. Otherwise only the days since it was `caught_up`.
    fn ingest_files(
        &self,
        store: &Store,
        url: &str,
        sweep: Window,
        caught_up: Option<Time>,
        progress: &dyn Progress,
    ) -> Result<Tally> {
        let (now, key) = (sweep.end, format!("{:016x}", hash_parts(&[&self.name, url]) as u64));
        let last = store.last_sweep(&key)?;
        let was_swept = last.is_some_and(|last| {
            last.whole_from.is_some_and(|start| start <= now - self.since.0)
                && (0..SWEEP_EVERY.min(self.since.0 / 2)).contains(&(now - last.at))
        });
        let recent = caught_up.filter(|_| was_swept).map(|last| last.min(now) - COPY_DELAY);
        // A file may have come since the last sweep, for a day that was within `since` then.
        let start = last.map_or(sweep.start, |last| sweep.start.min(last.at.max(now - SWEEP_EVERY) - self.since.0));
        let reach = Reach { since: Some(Moment::At(recent.unwrap_or(start))), until: None };
        let tally = ingest::ingest(store, source::find(url, &self.access, reach, now)?, &self.settings, now, progress)?;
        match (tally.nothing_usable(), recent) {
            _ if tally.files_unreadable > tally.with_bad_records => {
                last.map_or(Ok(()), |last| store.note_sweep(&key, Sweep { whole_from: None, ..last }))?
            }
            (Some(why), None) if tally.mistakes.is_empty() => {
                bail!("{why}; a trail is listed from {} on", sweep.start.date())
            }
            (None, None) if tally.mistakes.is_empty() => {
                store.note_sweep(&key, Sweep { at: now, whole_from: Some(sweep.start) })?
            }
            _ => {}
        }
        Ok(tally)
    }

    pub(super) fn staleness(&self, store: &Store, now: Time) -> Result<Option<String>> {
        let name = &self.name;
        Ok(match store.update_source(name, |_| ())?.newest {
            None => Some(format!("The source {name} is stale: it has never given a call.")),
            // An earlier release took a record from the future for the newest.
            Some(newest) if newest > now + DAY => {
                Some(format!("The source {name} is stale: it has given nothing new."))
            }
            Some(newest) => (now - newest > self.stale_after.0).then(|| {
                format!(
                    "The source {name} is stale: its newest data is from {}, {} ago.",
                    newest.readable(),
                    words::length(now - newest)
                )
            }),
        })
    }
}
