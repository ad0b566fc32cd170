//! `sql`: a query over the calls.

use anyhow::Result;

use super::analyzer::{Analyzer, listing};
use crate::aggregate::{self, Query};
use crate::model::report::Tabulation;
use crate::read::RowOptions;

/// When the first calls did not fill a `LIMIT`, this many times as many are tried, and never only a few.
const RETRY_FACTOR: usize = 16;
const FEWEST_CALLS_ON_RETRY: usize = 1 << 16;

impl Analyzer<'_> {
    /// Runs a query. If only its first rows are wanted, loads a few calls, and then more until its `LIMIT` is filled.
    pub fn sql(&self, query: &Query) -> Result<Tabulation> {
        let rows_wanted = query.first_rows();
        let mut calls_to_load = rows_wanted;
        loop {
            let single_events = RowOptions { max_step: 0, with_ids: query.needs_ids(), limit: calls_to_load };
            let dataset = self.load_for_table(query.dims(), single_events)?;
            let (table, notes) = aggregate::sql(&dataset, query, &self.filter)?;
            let has_enough_rows = rows_wanted.is_none_or(|wanted| table.rows.len() >= wanted);
            if has_enough_rows || !dataset.stopped_at_row_limit {
                return Ok(listing(&dataset, table, notes));
            }
            calls_to_load = calls_to_load.map(|calls| calls.saturating_mul(RETRY_FACTOR).max(FEWEST_CALLS_ON_RETRY));
        }
    }
}
