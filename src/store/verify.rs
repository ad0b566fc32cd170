//! `store verify`: reads every file, and checks what the store promises about it.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rayon::prelude::*;
use serde::Serialize;

use super::layout::{CALLS, COUNTS, PARTS, ROLLUPS, RollupName, Segment, top_folder_of};
use super::parquet::{ParquetFile, Shape};
use super::{Store, StoredSegment, fold, merge};
use crate::blob::Entry;
use crate::model::{Batch, CallRow, Dim, Set, Time};

#[derive(Default, Serialize)]
pub struct Verification {
    pub files: usize,
    pub calls: u64,
    pub problems: Vec<String>,
}

struct Verifier<'a> {
    store: &'a Store,
    segments: Vec<StoredSegment>,
    pruned_before: Time,
}

impl Store {
    pub fn verify(&self) -> Result<Verification> {
        let verifier = Verifier { store: self, segments: self.segments()?, pruned_before: self.watermark()?.calls };
        let top_folders = [CALLS, ROLLUPS, PARTS, COUNTS, "state"].map(|top_folder| self.blobs.list(top_folder));
        let entries = top_folders.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let folders = entries.par_chunk_by(|a, b| folder_of(a) == folder_of(b));
        let results: Vec<_> = folders.flat_map_iter(|folder| verifier.check_folder(folder)).collect();
        let mut verification = Verification { files: entries.len(), ..Verification::default() };
        for (entry, result) in entries.iter().zip(results) {
            match result {
                Ok(calls) => verification.calls += calls,
                Err(cause) => verification.problems.push(format!("{}: {cause:#}", self.blobs.locate(&entry.key))),
            }
        }
        Ok(verification)
    }
}

fn folder_of(entry: &Entry) -> Option<&str> {
    entry.key.rsplit_once('/').map(|(folder, _)| folder)
}

impl Verifier<'_> {
    /// Reads a file from the store itself, since the cache's copy may be sound where the store's is not.
    fn content(&self, entry: &Entry) -> Result<Bytes> {
        let (content, _version) = self.store.blobs.get(&entry.key)?.context("it was deleted")?;
        Ok(content)
    }

    fn open(&self, entry: &Entry, shape: Shape) -> Result<ParquetFile> {
        ParquetFile::open(self.content(entry)?, shape)
    }

    fn stored(&self, segment: Segment) -> Option<&StoredSegment> {
        self.segments.binary_search_by_key(&segment, |it| it.segment).ok().map(|at| &self.segments[at])
    }

    /// Whether a rollup's calls are gone, though their hour has not been pruned.
    fn is_orphan(&self, rollup: RollupName) -> bool {
        self.stored(rollup.segment).is_none() && rollup.segment.partition.hour >= self.pruned_before
    }

    /// For each file, the number of its calls or its problem.
    fn check_folder(&self, entries: &[Entry]) -> Vec<Result<u64>> {
        let mut ids = Set::default();
        entries.iter().map(|entry| self.check(entry, &mut ids)).collect()
    }

    /// Checks one file, and gives the number of its calls, or 0 if it is not under `calls/`. `ids` are those of the
    /// hour's files that were checked before it.
    fn check(&self, entry: &Entry, ids: &mut Set<u128>) -> Result<u64> {
        match top_folder_of(&entry.key) {
            CALLS => return self.check_calls(entry, ids),
            ROLLUPS if RollupName::of_key(&entry.key).is_some_and(|name| self.is_orphan(name)) => {
                bail!("the calls of its hour are missing")
            }
            // The other files need only be readable.
            PARTS => {
                self.open(entry, Shape::Calls)?.calls()?;
            }
            ROLLUPS | COUNTS => {
                self.open(entry, Shape::Counts)?.counts()?;
            }
            _ if entry.key.ends_with(".json") => {
                let content = self.content(entry)?;
                serde_json::from_slice::<serde_json::Value>(&content).context("it is damaged")?;
            }
            _ => {}
        }
        Ok(0)
    }

    fn check_calls(&self, entry: &Entry, others: &mut Set<u128>) -> Result<u64> {
        let segment =
            Segment::of_key(&entry.key, CALLS).context("it does not belong there, and other readers would count it")?;
        let mut calls = self.open(entry, Shape::Calls)?.calls()?;
        let rows = calls.rows.len();
        let hour = segment.partition.window();
        ensure!(calls.rows.iter().all(|row| hour.contains(row.time)), "it holds calls of another hour");
        // This merges duplicates, so it removes no row from a sound file.
        merge::deduplicate(&mut calls, segment.partition.provider);
        ensure!(calls.rows.len() == rows, "it holds a call twice");
        ensure!(calls.rows.iter().all(|row| !others.contains(&row.id)), "it holds a call that another file has");
        others.extend(calls.rows.iter().map(|row| row.id));
        self.check_rollup(segment, &calls)?;
        Ok(rows as u64)
    }

    /// Compares the segment's rollup, if it has one, with the rollup that its `calls` give.
    fn check_rollup(&self, segment: Segment, calls: &Batch<CallRow>) -> Result<()> {
        let Some(stored) = self.stored(segment) else { return Ok(()) };
        let Some((entry, _kind)) = &stored.rollup else { return Ok(()) };
        // A rollup that cannot be read is reported under its own name.
        let Ok(mut rollup) = self.open(entry, Shape::Counts).and_then(|file| file.counts()) else { return Ok(()) };
        // Earlier formats have their rows in another order.
        rollup.sort();
        let unfolded = fold::roll_up(calls, segment.partition.hour, Dim::ROLLED_UP);
        let expected = if stored.is_folded() { fold::fold(&unfolded).unwrap_or(unfolded) } else { unfolded };
        ensure!(rollup.digest() == expected.digest(), "its rollup disagrees with it");
        Ok(())
    }
}
