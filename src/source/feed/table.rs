//! An Athena table, whose recent hours are counted again.

use anyhow::{Result, ensure};

use super::{BatchResult, Feed, Round};
use crate::model::{Cursor, DAY, HOUR, Window};
use crate::source::trail::LATE_DELIVERY;
use crate::source::{Found, athena};

/// Each query is paid for, so a watch makes no more than a nightly run would.
const QUERY_EVERY: i64 = DAY;
const RETRY_AFTER: i64 = HOUR;

pub struct TableFeed<'a> {
    table: &'a athena::TrailTable,
    is_done: bool,
}

impl TableFeed<'_> {
    pub fn new(table: &athena::TrailTable) -> TableFeed<'_> {
        TableFeed { table, is_done: false }
    }
}

/// The whole hours that the round wants, and the earlier ones whose calls were still coming at the last query. Counts
/// cannot be added to, so those are counted again.
fn hours_to_count(cursor: &Cursor, round: &Round) -> Window {
    let unsettled = cursor.caught_up.map_or(round.now, |last| last - LATE_DELIVERY);
    let start = round.wanted(cursor).start.min(unsettled).max(round.pruned_before);
    Window::new(start.floor(HOUR), round.now.floor(HOUR))
}

impl Feed for TableFeed<'_> {
    /// Runs one query for the recent whole hours. A watch queries once a day, or an hour after a failure.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        if self.is_done {
            return Ok(None);
        }
        self.is_done = true;
        if round.is_watching && round.is_within(QUERY_EVERY, cursor.caught_up) {
            return Ok(None);
        }
        let is_backing_off = round.is_watching && round.is_within(RETRY_AFTER, cursor.tried_at);
        ensure!(!is_backing_off, "its last query failed, and is tried again an hour after it");
        cursor.tried_at = Some(round.now);
        let window = hours_to_count(cursor, round);
        let query = athena::AthenaQuery { table: self.table, window, caller: None };
        let result = query.run(round.access, round.now, &|it| round.progress.warn(it))?;
        round.progress.say(&result.cost);
        Ok(Some(result.input.into()))
    }

    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if result.incomplete_inputs.is_empty() {
            cursor.caught_up = Some(round.now);
        }
        Ok(())
    }
}
