//! Grouping in polars, on symbols in place of strings.

use anyhow::Result;
use polars::prelude::*;

use crate::model::report::Totals;
use crate::model::{Map, Outcome, Sym};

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

    pub fn into_frame(self) -> Result<Frame> {
        let key = |(number, values)| UInt32Chunked::from_vec(key_name(number), values).into_column();
        let measure = |(name, values): (&str, _)| UInt64Chunked::from_vec(name.into(), values).into_column();
        let columns =
            self.keys.into_iter().enumerate().map(key).chain(MEASURES.into_iter().zip(self.measures).map(measure));
        Ok(Frame(DataFrame::new_infer_height(columns.collect())?))
    }
}

fn key_name(number: usize) -> PlSmallStr {
    format!("key{number}").into()
}

pub struct Frame(DataFrame);

/// For each value of some keys, the totals for each value of some others.
pub type Nested<const OUTER: usize, const INNER: usize> = Map<[Sym; OUTER], Vec<([Sym; INNER], Totals)>>;

impl Frame {
    pub fn nest<const O: usize, const I: usize>(&self, outer: [usize; O], inner: [usize; I]) -> Result<Nested<O, I>> {
        let (groups, mut nested) = (self.group(outer.into_iter().chain(inner))?, Nested::default());
        for (row, totals) in groups.totals.iter().enumerate() {
            let within = nested.entry(std::array::from_fn(|key| groups.key(row, key))).or_default();
            within.push((std::array::from_fn(|key| groups.key(row, O + key)), *totals));
        }
        Ok(nested)
    }

    pub fn group(&self, keys: impl Iterator<Item = usize>) -> Result<Groups> {
        let names: Vec<PlSmallStr> = keys.map(key_name).collect();
        let sums = (self.0.clone().lazy())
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
