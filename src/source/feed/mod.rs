//! Named sources, which are read again and again. A new kind is a file here and a line in [`FeedKind::feed`].

mod files;
mod messages;
mod queue;
mod round;
mod service;
mod table;

use anyhow::{Result, bail};

pub use round::{BatchResult, Feed, Round};

use super::athena;
use super::location::{Files, Location, LogGroup};
use crate::model::{DAY, Period};
use service::{EventHistory, ServiceFeed};

pub enum FeedKind {
    Files(Files),
    /// `url` is in S3.
    Queue {
        url: String,
        queue: String,
    },
    EventHistory {
        region: String,
        time_limit: Period,
    },
    LogGroup {
        group: LogGroup,
        time_limit: Period,
    },
    Athena(athena::TrailTable),
}

impl FeedKind {
    pub fn of(location: Location, queue: Option<String>, time_limit: Period) -> Result<FeedKind> {
        Ok(match (location, queue) {
            (Location::Files(Files::S3(url)), Some(queue)) => FeedKind::Queue { url, queue },
            (_, Some(_)) => bail!("`queue` needs a `url` in S3"),
            (Location::Files(files), None) => FeedKind::Files(files),
            (Location::EventHistory(region), None) => FeedKind::EventHistory { region, time_limit },
            (Location::LogGroup(group), None) => FeedKind::LogGroup { group, time_limit },
        })
    }

    /// Makes the reader for one round of this source. It sends no request yet.
    pub fn feed(&self) -> Result<Box<dyn Feed + '_>> {
        Ok(match self {
            FeedKind::Files(files) => Box::new(files::FilesFeed::new(files.clone())),
            FeedKind::Queue { url, queue } => Box::new(queue::Queue::new(url, queue)?),
            FeedKind::EventHistory { region, time_limit } => {
                Box::new(ServiceFeed::new(EventHistory(region), *time_limit))
            }
            FeedKind::LogGroup { group, time_limit } => Box::new(ServiceFeed::new(group, *time_limit)),
            FeedKind::Athena(table) => Box::new(table::TableFeed::new(table)),
        })
    }

    /// How far back it is read, unless the config says.
    pub fn default_since(&self) -> Period {
        match self {
            // This leaves two weeks of history before the default window of two days. They show a weekly job twice.
            FeedKind::Files(_) | FeedKind::Queue { .. } => Period(16 * DAY),
            // These are slow or costly to query.
            FeedKind::EventHistory { .. } | FeedKind::LogGroup { .. } | FeedKind::Athena(_) => Period(DAY),
        }
    }

    /// The source as a dry run reads it: a queue's bucket is listed instead, so that no message is consumed. `None` for
    /// Athena, whose queries cost money.
    pub fn for_dry_run(self) -> Option<FeedKind> {
        match self {
            FeedKind::Files(_) | FeedKind::EventHistory { .. } | FeedKind::LogGroup { .. } => Some(self),
            FeedKind::Queue { url, .. } => Some(FeedKind::Files(Files::S3(url))),
            FeedKind::Athena(_) => None,
        }
    }

    /// The URL, path or table that the source's cursor is kept under, so that a source pointed elsewhere starts over.
    pub fn location_key(&self) -> String {
        match self {
            FeedKind::Files(files) => files.with_secrets().to_owned(),
            FeedKind::Queue { url, .. } => url.clone(),
            FeedKind::EventHistory { region, .. } => Location::EventHistory(region.clone()).to_string(),
            FeedKind::LogGroup { group, .. } => group.to_string(),
            FeedKind::Athena(table) => table.table.clone(),
        }
    }
}
