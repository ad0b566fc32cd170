//! Grouping in polars, on symbols in place of strings.

use anyhow::Result;
use polars::prelude::*;

use crate::model::report::Totals;
use crate::model::{Map, Sym};

/// Whole numbers that add up, each in a column of its own.
pub trait Summable: Sized {
    const COLUMNS: usize;
    fn numbers(self) -> impl IntoIterator<Item = u64>;
    /// `next` gives them back in the same order.
    fn from_numbers(next: impl FnMut() -> u64) -> Self;
}

impl Summable for Totals {
    const COLUMNS: usize = 4;

    fn numbers(self) -> impl IntoIterator<Item = u64> {
        [self.calls, self.failed, self.throttled, self.micros]
    }

    fn from_numbers(mut next: impl FnMut() -> u64) -> Totals {
        Totals { calls: next(), failed: next(), throttled: next(), micros: next() }
    }
}

/// Rows to be added up by their keys.
pub struct Sums<T = Totals> {
    keys: Vec<Vec<Sym>>,
    measures: Vec<Vec<u64>>,
    of: std::marker::PhantomData<T>,
}

/// One row for each distinct set of keys, in no particular order.
pub struct Groups<T> {
    keys: Vec<Vec<Sym>>,
    pub totals: Vec<T>,
}

impl<T> Groups<T> {
    pub fn key(&self, row: usize, column: usize) -> Sym {
        self.keys[column][row]
    }
}

impl<T: Summable> Sums<T> {
    pub fn new(key_count: usize) -> Sums<T> {
        Sums { keys: vec![Vec::new(); key_count], measures: vec![Vec::new(); T::COLUMNS], of: Default::default() }
    }

    pub fn add(&mut self, keys: impl IntoIterator<Item = Sym>, amounts: T) {
        self.keys.iter_mut().zip(keys).for_each(|(column, key)| column.push(key));
        self.measures.iter_mut().zip(amounts.numbers()).for_each(|(column, number)| column.push(number));
    }

    pub fn into_frame(self) -> Result<Frame<T>> {
        let mut columns = Vec::new();
        for (number, values) in self.keys.into_iter().enumerate() {
            columns.push(UInt32Chunked::from_vec(key_name(number), values).into_column());
        }
        for (number, values) in self.measures.into_iter().enumerate() {
            columns.push(UInt64Chunked::from_vec(measure_name(number), values).into_column());
        }
        Ok(Frame { rows: DataFrame::new_infer_height(columns)?, of: self.of })
    }
}

fn key_name(number: usize) -> PlSmallStr {
    format!("key{number}").into()
}

fn measure_name(number: usize) -> PlSmallStr {
    format!("measure{number}").into()
}

pub struct Frame<T> {
    rows: DataFrame,
    of: std::marker::PhantomData<T>,
}

/// For each value of some keys, the totals for each value of some others.
pub type Nested<const OUTER: usize, const INNER: usize> = Map<[Sym; OUTER], Vec<([Sym; INNER], Totals)>>;

impl Frame<Totals> {
    /// Totals by the `inner` key columns, for each value of the `outer` ones: such as each account's calls by
    /// operation.
    pub fn nest<const O: usize, const I: usize>(&self, outer: [usize; O], inner: [usize; I]) -> Result<Nested<O, I>> {
        let groups = self.group(outer.into_iter().chain(inner))?;
        let mut nested = Nested::default();
        for (row, totals) in groups.totals.iter().enumerate() {
            let outer_keys: [Sym; O] = std::array::from_fn(|column| groups.key(row, column));
            let inner_keys: [Sym; I] = std::array::from_fn(|column| groups.key(row, O + column));
            nested.entry(outer_keys).or_default().push((inner_keys, *totals));
        }
        Ok(nested)
    }
}

impl<T: Summable> Frame<T> {
    /// Adds up the rows that agree in the columns numbered `key_columns`.
    pub fn group(&self, key_columns: impl Iterator<Item = usize>) -> Result<Groups<T>> {
        let key_names: Vec<PlSmallStr> = key_columns.map(key_name).collect();
        let measure_names: Vec<PlSmallStr> = (0..T::COLUMNS).map(measure_name).collect();
        let sums = (self.rows.clone().lazy())
            .group_by(key_names.iter().cloned().map(col).collect::<Vec<_>>())
            .agg(measure_names.iter().map(|name| col(name.clone()).sum()).collect::<Vec<_>>())
            .collect()?;
        let mut keys = Vec::new();
        for name in &key_names {
            keys.push(sums.column(name)?.u32()?.into_no_null_iter().collect());
        }
        let mut measures: Vec<Vec<u64>> = Vec::new();
        for name in &measure_names {
            measures.push(sums.column(name)?.u64()?.into_no_null_iter().collect());
        }
        let totals_of = |row: usize| {
            let mut columns = measures.iter();
            T::from_numbers(|| columns.next().map_or(0, |column| column[row]))
        };
        Ok(Groups { keys, totals: (0..sums.height()).map(totals_of).collect() })
    }
}
