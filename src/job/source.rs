//! A named source: ingesting what is new of it, and whether it has gone stale.

use anyhow::{Error, Result, ensure};

use crate::blob::Access;
use crate::ingest::{Ingest, Settings, Tally};
use crate::model::{Cursor, Period, Time};
use crate::source::Progress;
use crate::source::feed::{FeedKind, Round};
use crate::store::Store;
use crate::words;

pub struct Source {
    pub name: String,
    /// Where and how the source is read. `None` only for Athena in a dry run: see [`Source::make_read_only`].
    pub kind: Option<FeedKind>,
    pub access: Access,
    pub settings: Settings,
    /// How far back it is read.
    pub since: Period,
    pub stale_after: Period,
}

impl Source {
    /// From now on, reading it changes nothing outside the store: a queue keeps its messages, and Athena is not asked.
    pub fn make_read_only(&mut self, progress: &dyn Progress) {
        self.kind = self.kind.take().and_then(FeedKind::for_dry_run);
        if self.kind.is_none() {
            progress.warn(&format!("the source {} is not asked for new calls, since its query is paid for", self.name));
        }
    }

    /// Ingests what is new since the source's cursor, and moves the cursor on. A failure to read is given beside the
    /// tally, since what was stored before it stays.
    pub(super) fn ingest(
        &self,
        store: &Store,
        now: Time,
        is_watching: bool,
        progress: &dyn Progress,
    ) -> Result<(Tally, Option<Error>)> {
        let Some(feed_kind) = &self.kind else {
            // This is a dry run, which skips Athena because its queries cost money.
            return Ok((Tally::default(), None));
        };
        let location = feed_kind.location_key();
        let Period(lookback) = self.since;
        let pruned_before = store.watermark()?.rollups;
        let newest_data_end = self.newest(store)?;
        let round =
            Round { now, lookback, pruned_before, newest_data_end, is_watching, access: &self.access, progress };
        let saved_cursor = store.cursor(&self.name, &location)?;
        let mut cursor = saved_cursor.clone().without_future_times(now, newest_data_end);
        let mut ingest = Ingest::new(store, &self.settings, now, progress);
        let failure = Source::drain(feed_kind, &mut ingest, &mut cursor, &round).err();
        store.move_cursor(&self.name, &location, &saved_cursor, cursor, now)?;
        Ok((ingest.finish()?, failure))
    }

    /// Ingests the feed's batches until it has no more, acknowledging each afterwards. It fails, before acknowledging,
    /// if a file that the user named is not a log.
    fn drain(feed_kind: &FeedKind, ingest: &mut Ingest, cursor: &mut Cursor, round: &Round) -> Result<()> {
        let mut feed = feed_kind.feed()?;
        while let Some(found) = feed.fetch(cursor, round)? {
            let result = ingest.add(found)?;
            ensure!(ingest.tally.not_a_log_errors.is_empty(), ingest.tally.not_a_log_errors.join("; "));
            feed.acknowledge(&result, cursor, round)?;
        }
        Ok(())
    }

    /// The end of the source's newest data. The empty update registers a source that the store does not know yet.
    fn newest(&self, store: &Store) -> Result<Option<Time>> {
        Ok(store.update_source(&self.name, |_| ())?.newest)
    }

    /// A sentence on why the source is stale, if it is.
    pub(super) fn staleness(&self, store: &Store, now: Time) -> Result<Option<String>> {
        let why = match self.newest(store)? {
            None => "it has never given a call".to_owned(),
            // Only a pass with a wrong clock can have stored a future time. Ingesting any new data replaces such a
            // time, so none has come since that pass.
            Some(newest) if newest.is_in_future(now) => "it has given nothing new".to_owned(),
            Some(newest) if now - newest > self.stale_after.0 => {
                format!("its newest data is from {}, {} ago", newest.readable(), words::duration(now - newest))
            }
            Some(_) => return Ok(None),
        };
        Ok(Some(format!("The source {} is stale: {why}.", self.name)))
    }
}
