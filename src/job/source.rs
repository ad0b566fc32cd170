//! A named source: taking in what is new of it, and whether it has gone stale.

use anyhow::{Error, Result, ensure};

use crate::blob::Access;
use crate::ingest::{Ingest, Settings, Tally};
use crate::model::{Cursor, DAY, Period, Time, words};
use crate::source::Progress;
use crate::source::feed::{Origin, Round};
use crate::store::Store;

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
    /// What was stored before a failure stays, and is in the tally.
    pub(super) fn ingest(
        &self,
        store: &Store,
        now: Time,
        is_frequent: bool,
        progress: &dyn Progress,
    ) -> Result<(Tally, Option<Error>)> {
        let (since, pruned_before) = (self.since.0, store.watermark()?.rollups);
        let newest = self.newest(store)?;
        let round = Round { now, since, pruned_before, newest, is_frequent, access: &self.access, progress };
        let before = store.cursor(&self.name, self.origin.place())?;
        let (mut cursor, mut ingest) = (before.clone(), Ingest::new(store, &self.settings, now, progress));
        let failure = self.drain(&mut ingest, &mut cursor, &round).err();
        store.move_cursor(&self.name, self.origin.place(), &before, cursor)?;
        Ok((ingest.finish()?, failure))
    }

    fn drain(&self, ingest: &mut Ingest, cursor: &mut Cursor, round: &Round) -> Result<()> {
        let mut feed = self.origin.feed()?;
        while let Some(found) = feed.fetch(cursor, round)? {
            let intake = ingest.take(found)?;
            ensure!(ingest.tally.mistakes.is_empty(), ingest.tally.mistakes.join("; "));
            feed.acknowledge(&intake, cursor, round)?;
        }
        Ok(())
    }

    fn newest(&self, store: &Store) -> Result<Option<Time>> {
        Ok(store.update_source(&self.name, |_| ())?.newest)
    }

    pub(super) fn staleness(&self, store: &Store, now: Time) -> Result<Option<String>> {
        let name = &self.name;
        Ok(match self.newest(store)? {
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
