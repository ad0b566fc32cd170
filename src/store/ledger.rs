//! Which inputs have been read whole. It only saves work: deleting it changes no result.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use super::layout::LEDGER;
use crate::model::{DAY, Set, Time};

/// An input as it was when read: a hash of its name, version and settings, filed under the day it was modified.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub modified: Time,
    pub hash: u128,
}

const SOURCES_KEY: &str = "state/sources.json";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SourceState {
    /// The end of the newest data that it has ever given.
    pub newest: Option<Time>,
    /// The last run that read all of it.
    pub caught_up: Option<Time>,
}

#[derive(Default)]
pub struct Ledger(Set<u128>);

impl Ledger {
    pub fn has(&self, receipt: Receipt) -> bool {
        self.0.contains(&receipt.hash)
    }
}

fn key(day: Time) -> String {
    format!("{LEDGER}/{}.bin", day.date())
}

pub(super) fn day_of(key: &str) -> Option<Time> {
    key.strip_prefix(LEDGER)?.strip_prefix('/')?.strip_suffix(".bin")?.parse().ok()
}

fn hashes(content: &[u8]) -> impl Iterator<Item = u128> {
    content.as_chunks().0.iter().copied().map(u128::from_be_bytes)
}

impl Store {
    /// Changes what is known about a named source, and gives the result.
    pub fn update_source(&self, name: &str, change: impl Fn(&mut SourceState)) -> Result<SourceState> {
        self.update_json(SOURCES_KEY, |sources: &mut BTreeMap<String, SourceState>| {
            let state = sources.entry(name.to_owned()).or_default();
            change(state);
            *state
        })
    }

    /// The part of the ledger that could hold inputs modified at these times.
    pub fn ledger(&self, modified: impl Iterator<Item = Time>) -> Result<Ledger> {
        let days: Set<Time> = modified.map(|time| time.floor(DAY)).collect();
        let mut ledger = Ledger::default();
        for entry in
            self.blobs.list(LEDGER)?.iter().filter(|entry| day_of(&entry.key).is_some_and(|day| days.contains(&day)))
        {
            ledger.0.extend(hashes(&self.blobs.get_listed(entry)?.unwrap_or_default()));
        }
        Ok(ledger)
    }

    /// Call this last, once everything in these inputs is stored.
    pub fn record(&self, receipts: &[Receipt]) -> Result<()> {
        let mut by_day: BTreeMap<Time, BTreeSet<u128>> = BTreeMap::new();
        for receipt in receipts {
            by_day.entry(receipt.modified.floor(DAY)).or_default().insert(receipt.hash);
        }
        for (day, mut all) in by_day {
            self.blobs.update(&key(day), |old| {
                all.extend(hashes(&old.unwrap_or_default()));
                Ok(Some(all.iter().flat_map(|hash| hash.to_be_bytes()).collect()))
            })?;
        }
        Ok(())
    }
}
