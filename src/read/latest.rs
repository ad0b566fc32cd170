//! The newest events that a query picks. Hours are read newest first, and no more of them than are needed.

use anyhow::Result;
use rayon::prelude::*;

use super::catalog::Catalog;
use super::dataset::Dataset;
use super::plan::Step;
use super::search::{Hit, keep_newest, stored_calls};
use crate::model::{Dim, Filter, HOUR, Set, StoredCall, Time, Window, parse_uuid};
use crate::store::StoredSegment;
use crate::store::parquet::{Chunk, ExtraColumns, Shape};
use crate::traffic::CallQuery;

/// Which calls are wanted.
pub struct CallSearch<'a> {
    pub query: CallQuery,
    /// Its conditions on what the label sets leave out.
    pub filter: &'a Filter,
    pub id: Option<&'a str>,
    pub limit: usize,
}

pub struct ListedCall {
    pub label_set: u32,
    pub call: StoredCall,
}

/// An event id, to be compared with stored calls.
struct WantedId<'a> {
    text: &'a str,
    uuid: Option<u128>,
}

impl WantedId<'_> {
    fn new(text: &str) -> WantedId<'_> {
        WantedId { text, uuid: parse_uuid(text) }
    }

    /// Whether the call in `row` has this id. A call with no `log_id` text is compared by its UUID.
    fn is_of(&self, log_id: &str, chunk: &Chunk, row: usize) -> bool {
        if log_id.is_empty() { self.uuid == Some(chunk.id(row)) } else { log_id.eq_ignore_ascii_case(self.text) }
    }

    fn is_in(&self, chunk: &Chunk) -> bool {
        chunk.runs().any(|run| {
            let log_id = chunk.fields(&run)[Dim::LogId as usize];
            run.rows.into_iter().any(|row| self.is_of(log_id, chunk, row))
        })
    }
}

impl Catalog<'_> {
    /// The newest hour of `window` that has a call with this event id.
    pub fn hour_of_event(&self, id: &str, window: Window) -> Result<Option<Window>> {
        let id = WantedId::new(id);
        let mut files: Vec<&StoredSegment> = self.segments.iter().rev().collect();
        files.retain(|stored| stored.calls.is_some() && stored.segment.partition.window().overlaps(window));
        let newest_first = files.into_par_iter().by_exponential_blocks();
        newest_first.find_map_first(|stored| self.hour_if_it_has(stored, &id).transpose()).transpose()
    }

    fn hour_if_it_has(&self, stored: &StoredSegment, id: &WantedId) -> Result<Option<Window>> {
        let (_, chunks) = self.store.scan_segment(stored, Shape::Calls, &[Dim::LogId], ExtraColumns::IDS)?;
        let has_id = chunks.iter().any(|chunk| id.is_in(chunk));
        Ok(has_id.then(|| stored.segment.partition.window()))
    }
}

impl Dataset<'_> {
    /// Every call in the window.
    pub fn everything(&self) -> CallQuery {
        CallQuery { during: self.scope.window, label_sets: (0..self.facts.label_sets.len() as u32).collect() }
    }

    /// The newest calls that `search` picks, up to its limit and newest first.
    pub fn latest_calls(&self, search: &CallSearch) -> Result<Vec<ListedCall>> {
        let steps = self.steps_newest_first(&search.query);
        // A file is searched for several queries at once. Here there is one.
        let queries = std::slice::from_ref(&search.query);
        let query_numbers = [0];
        let mut found = Vec::new();
        // The files of one hour are in no order of time, so the limit is checked only between hours.
        for of_one_hour in steps.chunk_by(|a, b| a.hour() == b.hour()) {
            for step in of_one_hour {
                let take = |hit: Hit| self.take_latest(search, &hit, &mut found);
                self.search_file(step, queries, &query_numbers, Shape::Calls.dims(), ExtraColumns::ALL, take)?;
            }
            if found.len() >= search.limit {
                break;
            }
        }
        keep_newest(&mut found, search.limit, |listed| &listed.call);
        Ok(found)
    }

    /// The files of events that may have calls that `query` picks.
    fn steps_newest_first(&self, query: &CallQuery) -> Vec<&Step> {
        let picked_rows = self.facts.rows_with_history().filter(|row| query.label_sets.contains(&row.label_set));
        let picked_hour_starts: Set<Time> = picked_rows.map(|row| row.time.floor(HOUR)).collect();
        let mut steps: Vec<&Step> = self.plan.steps.iter().rev().filter(|step| step.stored.calls.is_some()).collect();
        steps.retain(|step| step.hour().overlaps(query.during) && picked_hour_starts.contains(&step.hour().start));
        steps
    }

    /// Adds to `found` the newest calls of `hit` that `search` picks.
    fn take_latest(&self, search: &CallSearch, hit: &Hit, found: &mut Vec<ListedCall>) {
        let id = search.id.map(WantedId::new);
        let log_id = hit.fields[Dim::LogId as usize];
        let is_wanted = |row: &usize| {
            search.query.during.contains(Time(hit.chunk.times[*row]))
                && id.as_ref().is_none_or(|id| id.is_of(log_id, hit.chunk, *row))
        };
        // A hit's rows agree in every stored label, and a file sorts such rows by time, so the last are the newest.
        let newest_rows: Vec<usize> = hit.rows.clone().rev().filter(is_wanted).take(search.limit).collect();
        if newest_rows.is_empty() || !search.filter.accepts_fields(&self.facts, hit.fields) {
            return;
        }
        let calls = stored_calls(hit.provider, hit.chunk, hit.fields, newest_rows.into_iter());
        found.extend(calls.into_iter().map(|call| ListedCall { label_set: hit.label_set, call }));
        // Trimming sorts, so it waits until there are twice as many as are needed.
        if found.len() / 2 > search.limit {
            keep_newest(found, search.limit, |listed| &listed.call);
        }
    }

    /// Whether some of the picked calls are in an hour that has no stored events, so that they cannot be listed.
    pub fn has_only_counts_of(&self, query: &CallQuery) -> bool {
        let with_calls = self.plan.steps.iter().filter(|step| step.stored.calls.is_some());
        let hours_with_calls: Set<(&str, Time)> =
            with_calls.map(|step| (step.provider().name(), step.hour().start)).collect();
        self.facts.rows_with_history().any(|row| {
            let is_picked = query.label_sets.contains(&row.label_set) && row.span().overlaps(query.during);
            if !is_picked {
                return false;
            }
            let provider = self.facts.name(self.facts.label_set(&row)[Dim::Provider]);
            !hours_with_calls.contains(&(provider, row.time.floor(HOUR)))
        })
    }
}
