//! Remembers what changed in other accounts, since a release raises the same question in every account that it reaches.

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
pub struct Question {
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
    pub shift: f64,
    pub account: Sym,
    pub caller: Sym,
}

#[derive(Default)]
pub struct OtherAccounts(Mutex<Map<Question, Arc<[Counterpart]>>>);

impl OtherAccounts {
    /// The cached answer to `question`, or else the one that `work_out` gives. The lock is not held while that runs.
    pub fn answer(
        &self,
        question: Question,
        work_out: impl FnOnce(&Question) -> Vec<Counterpart>,
    ) -> Arc<[Counterpart]> {
        let known = lock(&self.0).get(&question).cloned();
        known.unwrap_or_else(|| {
            let counterparts = work_out(&question).into();
            lock(&self.0).entry(question).or_insert(counterparts).clone()
        })
    }
}
