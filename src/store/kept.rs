//! Decoded files that a long-running process keeps from pass to pass.

use std::sync::Mutex;

use anyhow::Result;

use super::parquet::Chunk;
use crate::blob::Entry;
use crate::model::{Dim, Map, lock};

/// A file's key and version, and its columns.
type Reading = (String, String, Vec<Dim>);

/// Each reading's chunks, and whether they have been asked for since the last clearing.
#[derive(Default)]
pub struct Kept(Mutex<Map<Reading, (Vec<Chunk>, bool)>>);

impl Kept {
    pub(super) fn chunks(
        &self,
        entry: &Entry,
        dims: &[Dim],
        decode: impl FnOnce() -> Result<Option<Vec<Chunk>>>,
    ) -> Result<Option<Vec<Chunk>>> {
        let reading = (entry.key.clone(), entry.version.clone(), dims.to_vec());
        if let Some((chunks, is_used)) = lock(&self.0).get_mut(&reading) {
            *is_used = true;
            return Ok(Some(chunks.clone()));
        }
        Ok(decode()?.inspect(|chunks| _ = lock(&self.0).insert(reading, (chunks.clone(), true))))
    }

    pub fn forget_unused(&self) {
        lock(&self.0).retain(|_, (_, is_used)| std::mem::take(is_used));
    }
}
