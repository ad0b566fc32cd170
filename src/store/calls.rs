//! The hourly files of calls, and their rollups.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use rayon::prelude::*;

use super::layout::{CALLS, Partition, ROLLUPS};
use super::parquet::{self, Chunk, Shape};
use super::{Store, merge};
use crate::blob::Entry;
use crate::model::{Batch, Dim, Row};

/// What the store holds for one provider and hour.
#[derive(Clone, Debug)]
pub struct StoredHour {
    pub partition: Partition,
    /// `None` once it has been pruned.
    pub calls: Option<Entry>,
    /// `None` unless it is current.
    pub rollup: Option<Entry>,
}

impl Store {
    /// Every hour that has data, oldest first.
    pub fn hours(&self) -> Result<Vec<StoredHour>> {
        Ok(self.hours_and_stale_rollups()?.0)
    }

    pub(super) fn hours_and_stale_rollups(&self) -> Result<(Vec<StoredHour>, Vec<Entry>)> {
        // Rollups first: one that is written between the listings must not look stale.
        let (mut rollups, calls, watermark) = (self.blobs.list(ROLLUPS)?, self.blobs.list(CALLS)?, self.watermark()?);
        let (mut hours, mut stale) = (BTreeMap::new(), Vec::new());
        for entry in calls {
            if let Some(partition) =
                Partition::of_key(&entry.key).filter(|it| it.hour >= watermark.calls && entry.key == it.calls_key())
            {
                hours.insert(partition, StoredHour { partition, calls: Some(entry), rollup: None });
            }
        }
        // For a pruned hour the largest wins: any other is a fragment from a writer that raced the pruning.
        rollups.sort_by_key(|entry| std::cmp::Reverse(entry.size));
        for entry in rollups {
            let Some(partition) = Partition::of_key(&entry.key) else { continue };
            match hours.get_mut(&partition) {
                Some(hour)
                    if hour.calls.as_ref().is_some_and(|calls| partition.rollup_key(&calls.version) == entry.key) =>
                {
                    hour.rollup = Some(entry);
                }
                None if (watermark.rollups..watermark.calls).contains(&partition.hour) => {
                    hours.insert(partition, StoredHour { partition, calls: None, rollup: Some(entry) });
                }
                Some(_) => stale.push(entry),
                None => {}
            }
        }
        Ok((hours.into_values().collect(), stale))
    }

    /// Reads an hour from its rollup if that will do and is there, else from its calls. Says which it was.
    pub fn scan_hour(
        &self,
        hour: &StoredHour,
        rollup_will_do: bool,
        dims: &[Dim],
        with_ids: bool,
    ) -> Result<(Shape, Vec<Chunk>)> {
        let rollup = hour.rollup.as_ref().filter(|_| rollup_will_do || hour.calls.is_none());
        // A writer may have replaced the rollup since it was listed.
        for (entry, shape) in [(rollup, Shape::Counts), (hour.calls.as_ref(), Shape::Calls)] {
            if let Some(chunks) = entry.map(|entry| self.scan(entry, shape, dims, with_ids)).transpose()?.flatten() {
                return Ok((shape, chunks.collect::<Result<_>>()?));
            }
        }
        bail!("the hour {} was pruned while being read; run again", hour.partition.hour)
    }

    /// `None` if the file is gone.
    pub fn scan(
        &self,
        entry: &Entry,
        shape: Shape,
        dims: &[Dim],
        with_ids: bool,
    ) -> Result<Option<impl Iterator<Item = Result<Chunk>> + Send + use<>>> {
        let Some(content) = self.blobs.get_listed(entry)? else { return Ok(None) };
        let damaged = self.damaged(&entry.key);
        let chunks = parquet::scan(content, shape, dims, with_ids).with_context(|| damaged.clone())?;
        Ok(Some(chunks.map(move |chunk| chunk.with_context(|| damaged.clone()))))
    }

    pub(super) fn decode(&self, key: &str, content: Bytes, shape: Shape) -> Result<Batch> {
        parquet::decode(content, shape).with_context(|| self.damaged(key))
    }

    fn damaged(&self, key: &str) -> String {
        format!("{} is damaged (see `apihog store verify`)", self.blobs.locate(key))
    }

    /// Merges `batch` into a file, dropping those of the file's rows that `outdated` picks. On return `batch` is the
    /// file's content. Gives the change in the number of rows and, if the file was written, its version.
    pub(super) fn merge_into(
        &self,
        key: &str,
        partition: Partition,
        batch: &mut Batch,
        outdated: impl Fn(&Row) -> bool,
    ) -> Result<(i64, Option<String>)> {
        let (mut added, mut changed) = (0, false);
        let version = self.blobs.update(key, |old| {
            let mut old = old.map(|content| self.decode(key, content, Shape::Calls)).transpose()?.unwrap_or_default();
            let (rows_before, digest_before) = (old.rows.len(), old.digest());
            old.rows.retain(|row| !outdated(row));
            batch.append(&old);
            drop(old);
            merge::settle(batch, partition.provider);
            added = batch.rows.len() as i64 - rows_before as i64;
            changed = added != 0 || batch.digest() != digest_before;
            changed.then(|| parquet::encode(batch, Shape::Calls)).transpose()
        })?;
        Ok((added, version.filter(|_| changed)))
    }

    /// Adds calls to their hour, and says how many were new.
    pub fn add_calls(&self, partition: Partition, batch: Batch) -> Result<i64> {
        self.replace_calls(partition, batch, |_| false)
    }

    pub(super) fn replace_calls(
        &self,
        partition: Partition,
        mut batch: Batch,
        outdated: impl Fn(&Row) -> bool,
    ) -> Result<i64> {
        let (added, written) = self.merge_into(&partition.calls_key(), partition, &mut batch, outdated)?;
        if let Some(version) = written {
            self.write_rollup(partition, &batch, &version)?;
        }
        Ok(added)
    }

    pub(super) fn write_rollup(&self, partition: Partition, calls: &Batch, version: &str) -> Result<()> {
        let content = parquet::encode(&merge::roll_up(calls, partition.hour), Shape::Counts)?;
        self.blobs.overwrite(&partition.rollup_key(version), content)
    }

    /// Writes the rollups that an interrupted run or a copy of the store left missing, and deletes outdated ones.
    pub fn refresh_rollups(&self) -> Result<()> {
        let (hours, stale) = self.hours_and_stale_rollups()?;
        hours.par_iter().filter(|hour| hour.rollup.is_none()).try_for_each(|&StoredHour { partition, .. }| {
            let key = partition.calls_key();
            let Some((content, version)) = self.blobs.get(&key)? else { return Ok(()) };
            self.write_rollup(partition, &self.decode(&key, content, Shape::Calls)?, &version)
        })?;
        stale.iter().try_for_each(|entry| self.blobs.delete(&entry.key))
    }
}
