//! Which inputs have been read whole. It only saves work: deleting it changes no result.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::layout::LEDGER;
use super::{FORMAT, StateFile, Store};
use crate::model::{Cursor, DAY, Map, Set, Time, hash_parts};

/// An input as it was when read: a hash of its name, version and settings, filed under the day it was modified.
#[derive(Clone, Copy, Debug)]
pub struct LedgerEntry {
    modified: Time,
    hash: u128,
}

impl LedgerEntry {
    /// `reading` is the input's name and version, and the settings that it was read with.
    pub fn new(modified: Time, reading: [&str; 3], is_log: bool) -> LedgerEntry {
        // The lowest bit marks an input that is not a log. Such an entry is ignored if the user names that file.
        let hash = hash_with_format(&reading) & !1;
        LedgerEntry { modified, hash: hash | u128::from(!is_log) }
    }
}

/// Hashes `parts` with the store's format. A new format keeps more of each call, so inputs must then be read again.
fn hash_with_format(parts: &[&str]) -> u128 {
    hash_parts(&[parts, &[&FORMAT.to_string()]].concat())
}

/// By the name of each source.
#[derive(Default, Serialize, Deserialize)]
struct Sources(BTreeMap<String, SourceState>);

impl StateFile for Sources {
    const KEY: &'static str = "state/sources.json";
    const REMEDY: Option<&'static str> =
        Some("delete it and the store's ledger folder, and the next run reads each source again");
}

#[derive(Default, Serialize, Deserialize)]
struct Cursors(BTreeMap<String, Cursor>);

impl StateFile for Cursors {
    /// In the ledger's folder, so that whoever deletes that has everything listed again.
    const KEY: &'static str = "ledger/sweeps.json";
    const REMEDY: Option<&'static str> = None;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SourceState {
    /// The end of the newest data that it has ever given.
    pub newest: Option<Time>,
    /// The last run that listed all that was new in it.
    pub caught_up: Option<Time>,
}

/// Each day's file, which is sorted.
#[derive(Default)]
pub struct Ledger(Map<Time, Bytes>);

impl Ledger {
    pub fn has(&self, entry: LedgerEntry) -> bool {
        let day = self.0.get(&entry.modified.floor(DAY));
        day.is_some_and(|content| hashes(content).binary_search(&entry.hash.to_be_bytes()).is_ok())
    }
}

fn key(day: Time) -> String {
    format!("{LEDGER}/{}.bin", day.date())
}

/// The day of a ledger file, from a key such as `ledger/2026-03-18.bin`.
pub(super) fn day_of(key: &str) -> Option<Time> {
    key.strip_prefix(LEDGER)?.strip_prefix('/')?.strip_suffix(".bin")?.parse().ok()
}

/// Splits a day's file into the hashes of its entries.
fn hashes(content: &[u8]) -> &[[u8; 16]] {
    content.as_chunks().0
}

impl Store {
    /// Changes what is known about a named source, and gives the result.
    pub fn update_source(&self, name: &str, change: impl Fn(&mut SourceState)) -> Result<SourceState> {
        self.update_state(|Sources(sources)| {
            let state = sources.entry(name.to_owned()).or_default();
            change(state);
            *state
        })
    }

    /// The part of the ledger that could hold inputs modified at these times.
    pub fn ledger(&self, modified: impl Iterator<Item = Time>) -> Result<Ledger> {
        let days: Set<Time> = modified.map(|time| time.floor(DAY)).collect();
        let mut ledger = Ledger::default();
        for file in self.blobs.list(LEDGER)? {
            if let Some(day) = day_of(&file.key).filter(|day| days.contains(day)) {
                ledger.0.insert(day, self.blobs.get_listed(&file)?.unwrap_or_default());
            }
        }
        Ok(ledger)
    }

    /// From now on every input is read again.
    pub(super) fn clear_ledger(&self) -> Result<()> {
        self.blobs.list(LEDGER)?.iter().try_for_each(|file| self.blobs.delete(&file.key))
    }

    /// Adds entries to the ledger, so that their inputs are skipped. Call it only once their calls are stored.
    pub fn add_to_ledger(&self, entries: &[LedgerEntry]) -> Result<()> {
        let mut by_day: BTreeMap<Time, Vec<[u8; 16]>> = BTreeMap::new();
        for entry in entries {
            by_day.entry(entry.modified.floor(DAY)).or_default().push(entry.hash.to_be_bytes());
        }
        for (day, new) in by_day {
            self.blobs.update(&key(day), |old| {
                let mut all = [hashes(&old.unwrap_or_default()), &new].concat();
                all.sort_unstable();
                all.dedup();
                Ok((Some(all.into_flattened().into()), ()))
            })?;
        }
        Ok(())
    }

    pub fn sources(&self) -> Result<BTreeMap<String, SourceState>> {
        Ok(self.state::<Sources>()?.unwrap_or_default().0)
    }

    /// How far the source `name` has been read. `location` is its URL, path or table; a new one gets a new cursor.
    pub fn cursor(&self, name: &str, location: &str) -> Result<Cursor> {
        let Cursors(mut cursors) = self.state()?.unwrap_or_default();
        let caught_up = self.sources()?.get(name).and_then(|state| state.caught_up);
        Ok(Cursor { caught_up, ..cursors.remove(&cursor_key(name, location)).unwrap_or_default() })
    }

    /// Saves a source's cursor as `to`. It writes only if that differs from `from`, so that an idle pass does not undo
    /// another process's progress.
    pub fn move_cursor(&self, name: &str, location: &str, from: &Cursor, to: Cursor, now: Time) -> Result<()> {
        // `caught_up` is left out of the comparison, since it is saved below, with the source's state.
        let has_moved = to != Cursor { caught_up: to.caught_up, ..from.clone() };
        if has_moved {
            let key = cursor_key(name, location);
            self.update_state(|Cursors(all)| all.insert(key.clone(), to.clone()))?;
        }
        // It only moves forward, except that a future time, written by a wrong clock, is dropped.
        let catch_up = |state: &mut SourceState| {
            state.caught_up = state.caught_up.and_then(|time| time.if_past(now)).max(to.caught_up);
        };
        self.update_source(name, catch_up).map(drop)
    }
}

fn cursor_key(name: &str, location: &str) -> String {
    format!("{:016x}", hash_with_format(&[name, location]) as u64)
}
