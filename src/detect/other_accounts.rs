//! Caches what changed in other accounts, since a release leads to the same query in every account that it reaches.

use std::sync::{Arc, Mutex};

use crate::model::{Map, Sym, Window, lock};

/// How the same workload is known in another account.
#[derive(PartialEq, Eq, Hash)]
pub enum WorkloadKey {
    Caller(Sym),
    Program(String),
}

/// Where did this workload's calls change the opposite way to a candidate's, during `time`?
#[derive(PartialEq, Eq, Hash)]
pub struct CounterpartQuery {
    pub workload: WorkloadKey,
    pub provider: Sym,
    pub operation: Sym,
    pub time: Window,
    /// Whether the candidate stopped. If not, it rose.
    pub stopped: bool,
}

/// A caller whose calls changed the opposite way to a candidate's.
#[derive(Clone, Copy)]
pub struct Counterpart {
    /// In calls an hour.
    pub change: f64,
    pub account: Sym,
    pub caller: Sym,
}

#[derive(Default)]
pub struct CounterpartCache(Mutex<Map<CounterpartQuery, Arc<[Counterpart]>>>);

impl CounterpartCache {
    /// The cached answer to `query`, or else the one that `search` gives. The lock is not held while that runs.
    pub fn get_or_search(
        &self,
        query: CounterpartQuery,
        search: impl FnOnce(&CounterpartQuery) -> Vec<Counterpart>,
    ) -> Arc<[Counterpart]> {
        let known = lock(&self.0).get(&query).cloned();
        known.unwrap_or_else(|| {
            let counterparts = search(&query).into();
            lock(&self.0).entry(query).or_insert(counterparts).clone()
        })
    }
}
