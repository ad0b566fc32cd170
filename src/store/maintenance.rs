//! `store info`, `store verify` and `store prune`.

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;

use super::layout::{CALLS, COUNTS, LEDGER, PARTS, Partition, ROLLUPS};
use super::parquet::{self, Shape};
use super::{CountsFile, FORMAT, Store, StoredHour, WATERMARK_KEY, Watermark, ledger, merge};
use crate::blob::{self, Entry};
use crate::model::{Batch, DAY, Time, Window};

#[derive(Serialize)]
pub struct Info {
    pub location: String,
    pub format: u32,
    pub bytes: u64,
    /// Calls from event logs, those of pruned hours included.
    pub calls: u64,
    pub hours: usize,
    pub hours_with_calls: usize,
    pub count_exports: usize,
    pub span: Option<Window>,
    pub providers: Vec<&'static str>,
    pub calls_pruned_before: Option<Time>,
    pub rollups_pruned_before: Option<Time>,
}

#[derive(Default, Serialize)]
pub struct Verification {
    pub files: usize,
    pub calls: u64,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Pruning {
    pub dry_run: bool,
    pub files: usize,
    pub bytes: u64,
    pub calls_before: Option<Time>,
    pub rollups_before: Option<Time>,
}

fn if_set(time: Time) -> Option<Time> {
    (time > Time(0)).then_some(time)
}

impl Store {
    fn read(&self, entry: &Entry, shape: Shape) -> Result<Batch> {
        let (content, _) = self.blobs.get(&entry.key)?.context("it was deleted")?;
        parquet::decode(content, shape)
    }

    pub fn info(&self) -> Result<Info> {
        let (hours, counts, watermark) = (self.hours()?, self.counts()?, self.watermark()?);
        let calls_in = |hour: &StoredHour| -> Result<u64> {
            let chunks = self.scan_hour(hour, true, &[], false)?.1;
            Ok(chunks.iter().flat_map(|chunk| (0..chunk.times.len()).map(|row| chunk.calls(row))).sum())
        };
        let mut providers: Vec<_> = hours.iter().map(|hour| hour.partition.provider.name()).collect();
        providers.extend(counts.first().map(|_| crate::model::Provider::Aws.name()));
        providers.sort_unstable();
        providers.dedup();
        let spans = hours.iter().map(|hour| hour.partition.window()).chain(counts.iter().map(|(file, _)| file.window));
        Ok(Info {
            location: self.blobs.locate(""),
            format: self.format()?.unwrap_or(FORMAT),
            bytes: self.blobs.list("")?.iter().map(|entry| entry.size).sum(),
            calls: blob::with_threads_for(self.remote, || hours.par_iter().map(calls_in).sum::<Result<u64>>())?,
            hours: hours.len(),
            hours_with_calls: hours.iter().filter(|hour| hour.calls.is_some()).count(),
            count_exports: counts.len(),
            span: spans.reduce(Window::hull),
            providers,
            calls_pruned_before: if_set(watermark.calls),
            rollups_pruned_before: if_set(watermark.rollups),
        })
    }

    /// Reads every file, and checks what the store promises about it.
    pub fn verify(&self) -> Result<Verification> {
        let (hours, pruned_before) = (self.hours()?, self.watermark()?.calls);
        let check = |entry: &Entry| -> Result<u64> {
            let partition = Partition::of_key(&entry.key);
            let hour = partition
                .and_then(|it| hours.binary_search_by_key(&it, |hour| hour.partition).ok())
                .map(|at| &hours[at]);
            match (entry.key.split('/').next().unwrap_or(""), partition) {
                (CALLS, Some(partition)) if entry.key == partition.calls_key() => {
                    self.verify_calls(entry, partition, hour)
                }
                (CALLS, _) => anyhow::bail!("it does not belong there, and other readers would count it"),
                (ROLLUPS, Some(partition)) if hour.is_none() && partition.hour >= pruned_before => {
                    anyhow::bail!("the calls of its hour are missing")
                }
                (PARTS, _) => self.read(entry, Shape::Calls).map(|_| 0),
                (ROLLUPS | COUNTS, _) => self.read(entry, Shape::Counts).map(|_| 0),
                _ if entry.key.ends_with(".json") => self.read_json::<serde_json::Value>(&entry.key).map(|_| 0),
                _ => Ok(0),
            }
        };
        let areas = [CALLS, ROLLUPS, PARTS, COUNTS, "state"].map(|area| self.blobs.list(area));
        let entries = areas.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let mut verification = Verification { files: entries.len(), ..Verification::default() };
        for (entry, result) in entries.iter().zip(entries.par_iter().map(check).collect::<Vec<_>>()) {
            match result {
                Ok(calls) => verification.calls += calls,
                Err(cause) => verification.problems.push(format!("{}: {cause:#}", self.blobs.locate(&entry.key))),
            }
        }
        Ok(verification)
    }

    fn verify_calls(&self, entry: &Entry, partition: Partition, hour: Option<&StoredHour>) -> Result<u64> {
        let mut calls = self.read(entry, Shape::Calls)?;
        let rows = calls.rows.len();
        anyhow::ensure!(
            calls.rows.iter().all(|row| partition.window().contains(row.time)),
            "it holds calls of another hour"
        );
        merge::settle(&mut calls, partition.provider);
        anyhow::ensure!(calls.rows.len() == rows, "it holds a call twice");
        // A rollup that cannot be read is reported under its own name.
        if let Some(Ok(rollup)) =
            hour.and_then(|hour| hour.rollup.as_ref()).map(|rollup| self.read(rollup, Shape::Counts))
        {
            anyhow::ensure!(
                rollup.digest() == merge::roll_up(&calls, partition.hour).digest(),
                "its rollup disagrees with it"
            );
        }
        Ok(rows as u64)
    }

    /// Deletes the calls, and the rollups and counts, of whole days before the given times.
    pub fn prune(&self, calls_before: Option<Time>, rollups_before: Option<Time>, dry_run: bool) -> Result<Pruning> {
        let advance = |mark: &mut Watermark| {
            mark.rollups = mark.rollups.max(rollups_before.unwrap_or_default().floor(DAY));
            mark.calls = mark.calls.max(calls_before.unwrap_or_default().floor(DAY)).max(mark.rollups);
            *mark
        };
        let mark = if dry_run {
            advance(&mut self.watermark()?)
        } else {
            // In this order, a kill at any point leaves every hour with its calls or its whole rollup.
            self.refresh_rollups()?;
            self.update_json(WATERMARK_KEY, advance)?
        };
        let is_due = |entry: &Entry| {
            let hour = Partition::of_key(&entry.key).map(|partition| partition.hour);
            match entry.key.split('/').next().unwrap_or("") {
                CALLS => hour.is_some_and(|hour| hour < mark.calls),
                // A day longer, for outcomes that arrive after the watermark to find their start.
                PARTS => hour.is_some_and(|hour| hour < mark.calls - DAY),
                ROLLUPS => hour.is_some_and(|hour| hour < mark.rollups),
                COUNTS => CountsFile::of_key(&entry.key).is_some_and(|file| file.window.end <= mark.rollups),
                LEDGER => ledger::day_of(&entry.key).is_some_and(|day| day < mark.rollups),
                _ => false,
            }
        };
        let due: Vec<Entry> = self.blobs.list("")?.into_iter().filter(is_due).collect();
        if !dry_run {
            blob::with_threads_for(self.remote, || due.par_iter().try_for_each(|entry| self.blobs.delete(&entry.key)))?;
        }
        let bytes = due.iter().map(|entry| entry.size).sum();
        Ok(Pruning {
            dry_run,
            files: due.len(),
            bytes,
            calls_before: if_set(mark.calls),
            rollups_before: if_set(mark.rollups),
        })
    }
}
