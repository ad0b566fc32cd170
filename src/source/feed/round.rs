//! One reading of a named source: what a feed is given, and what it does.

use anyhow::Result;

use crate::blob::Access;
use crate::model::{Cursor, DAY, Set, Time, Window};
use crate::source::{Found, Progress};

/// One reading of a source. Batches are fetched until there are no more, and each is acknowledged once it is stored.
pub trait Feed {
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>>;
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()>;
}

pub struct Round<'a> {
    pub now: Time,
    /// How far back the source is read: its `since` in the config.
    pub lookback: i64,
    /// The store takes no counts from before this.
    pub pruned_before: Time,
    /// The end of the newest data that earlier rounds gave.
    pub newest_data_end: Option<Time>,
    /// Another round follows within minutes, so what is costly can wait.
    pub is_watching: bool,
    pub access: &'a Access,
    pub progress: &'a dyn Progress,
}

impl Round<'_> {
    /// The time to read: the last `lookback`. After missed rounds it reaches further back, to a day before the source
    /// last caught up (or `lookback` before, if that is shorter), for late calls.
    pub(super) fn wanted(&self, cursor: &Cursor) -> Window {
        let usual_start = self.now - self.lookback;
        let overlap_for_late_calls = self.lookback.min(DAY);
        let resumed_start = cursor.caught_up.map_or(self.now, |last| last - overlap_for_late_calls);
        Window::new(resumed_start.min(usual_start), self.now)
    }

    /// Whether `time` was less than `length` ago.
    pub(super) fn is_within(&self, length: i64, time: Option<Time>) -> bool {
        time.is_some_and(|time| (0..length).contains(&(self.now - time)))
    }
}

/// What became of a batch of inputs.
pub struct BatchResult {
    /// Nothing failed to be listed or fetched.
    pub is_fully_listed: bool,
    /// Some calls are missing that another try might give.
    pub has_retryable_losses: bool,
    /// The names of the inputs that were not stored in full.
    pub incomplete_inputs: Set<String>,
    /// Why no batch so far has had a log in it, if none has.
    pub nothing_usable: Option<String>,
}
