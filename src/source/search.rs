//! Finds all the INPUTs of one command.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::cloudwatch::{self, GroupReader, Purpose};
use super::fetched::{Fetched, MinutesWanted};
use super::location::{Location, LogGroup};
use super::lookup::{self, Attribute, Lookup};
use super::{Found, Progress, TimeBounds, files};
use crate::blob::Access;
use crate::model::{MINUTE, Moment, Period, Time, Window};
use crate::threads::at_once;

pub struct Search<'a> {
    pub access: &'a Access,
    pub bounds: TimeBounds,
    /// Only for a store that is thrown away afterwards.
    pub attribute: Option<Attribute>,
    /// Whether the calls go into the user's store, where other readings add to them.
    pub is_store_persistent: bool,
    pub time_limit: Period,
    pub progress: &'a dyn Progress,
    pub now: Time,
}

impl Search<'_> {
    pub fn find(&self, locations: &[Location]) -> Result<Found> {
        let mut found = Found::default();
        let mut regions = BTreeSet::new();
        let mut groups = BTreeSet::new();
        for location in locations {
            match location {
                Location::Files(files) => found = found.joined(files::find(files, self.access, self.bounds, self.now)?),
                Location::EventHistory(region) => _ = regions.insert(region.as_str()),
                Location::LogGroup(group) => _ = groups.insert(group),
            }
        }
        Ok(found.joined(self.event_histories(regions)?).joined(self.log_groups(groups)?))
    }

    fn end(&self) -> Time {
        self.bounds.until.map_or(self.now, |until| until.min(self.now))
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.time_limit.duration()
    }

    /// Reads CloudTrail's event history in each region. Each has a quota of its own, so all are read at once.
    fn event_histories(&self, regions: BTreeSet<&str>) -> Result<Found> {
        if regions.is_empty() {
            return Ok(Found::default());
        }
        // AWS keeps only this much.
        let kept = Window::new(self.now - lookup::RETENTION, self.now);
        let start = self.bounds.since.map_or(kept.start, |since| since.resolve_against(self.end()).max(kept.start));
        let window = Window::new(start.floor(MINUTE), self.end());
        ensure!(window.start < window.end, "the event history runs from {kept}");
        let deadline = self.deadline();
        let read =
            |region| Lookup::connect(region, self.access, self.attribute.clone(), deadline).read(window, self.progress);
        let fetched = at_once(regions, read)?;
        let wanted = if self.bounds.since.is_some() { MinutesWanted::All } else { MinutesWanted::AsManyAsTimeAllows };
        let mut found = Fetched::into_found(fetched, wanted, self.now)?;
        if let Some(attribute) = &self.attribute {
            found.notes.push(attribute.note());
            found.is_filtered = true;
        }
        Ok(found)
    }

    fn log_groups(&self, groups: BTreeSet<&LogGroup>) -> Result<Found> {
        if groups.is_empty() {
            return Ok(Found::default());
        }
        let start = self.bounds.since.unwrap_or(Moment::Ago(cloudwatch::DEFAULT_SINCE)).resolve_against(self.end());
        let window = Window::new(start.floor(MINUTE), self.end());
        ensure!(start < window.end, "the window would start at {start} and end at {}", window.end);
        let purpose = if self.is_store_persistent { Purpose::Store } else { Purpose::Report { now: self.now } };
        let deadline = self.deadline();
        let readers = at_once(groups, |group| Ok(GroupReader::connect(group, self.access, deadline)))?;
        let fetched = cloudwatch::read_all(&readers, window, purpose, self.progress)?;
        for (reader, fetched) in readers.iter().zip(&fetched) {
            reader.check_logging_is_on(fetched)?;
        }
        let warnings = fetched.iter().filter_map(Fetched::early_end).collect();
        Ok(Found { warnings, ..Fetched::into_found(fetched, MinutesWanted::All, self.now)? })
    }
}
