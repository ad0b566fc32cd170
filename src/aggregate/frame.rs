//! Grouping in polars, on symbols in place of strings.

use anyhow::Result;
use polars::prelude::*;

use crate::model::report::Totals;
use crate::model::{Outcome, Sym};

/// Calls to be added up by their keys.
pub struct Sums {
    keys: Vec<Vec<Sym>>,
    measures: [Vec<u64>; 3],
}

const MEASURES: [&str; 3] = ["calls", "failed", "throttled"];

/// One row for each distinct set of keys, in no particular order.
pub struct Groups {
    keys: Vec<Vec<Sym>>,
    pub totals: Vec<Totals>,
}

impl Groups {
    pub fn key(&self, row: usize, column: usize) -> Sym {
        self.keys[column][row]
    }
}

impl Sums {
    pub fn new(keys: usize) -> Sums {
        Sums { keys: vec![Vec::new(); keys], measures: Default::default() }
    }

    pub fn add(&mut self, keys: impl IntoIterator<Item = Sym>, outcome: Outcome, calls: u64) {
        self.keys.iter_mut().zip(keys).for_each(|(column, key)| column.push(key));
        let counts = [true, outcome == Outcome::Failed, outcome == Outcome::Throttled];
        self.measures.iter_mut().zip(counts).for_each(|(column, counts)| column.push(if counts { calls } else { 0 }));
    }

    pub fn group(self) -> Result<Groups> {
        let names: Vec<PlSmallStr> = (0..self.keys.len()).map(|number| format!("key{number}").into()).collect();
        let keys = names
            .iter()
            .zip(self.keys)
            .map(|(name, values)| UInt32Chunked::from_vec(name.clone(), values).into_column());
        let measures = MEASURES
            .into_iter()
            .zip(self.measures)
            .map(|(name, values)| UInt64Chunked::from_vec(name.into(), values).into_column());
        let rows = DataFrame::new_infer_height(keys.chain(measures).collect())?.lazy();
        let sums = rows
            .group_by(names.iter().cloned().map(col).collect::<Vec<_>>())
            .agg(MEASURES.map(|name| col(name).sum()))
            .collect()?;
        let keys = names
            .iter()
            .map(|name| Ok(sums.column(name)?.u32()?.into_no_null_iter().collect()))
            .collect::<Result<_>>()?;
        let [calls, failed, throttled] =
            MEASURES.map(|name| sums.column(name).and_then(Column::u64).map(|column| column.into_no_null_iter()));
        let totals =
            calls?.zip(failed?).zip(throttled?).map(|((calls, failed), throttled)| Totals { calls, failed, throttled });
        Ok(Groups { keys, totals: totals.collect() })
    }
}
