//! The Parquet store. `docs/store.md` describes its format.
//!
//! There is no manifest. Each hour's file is merged on call id and replaced atomically, so any write can be repeated,
//! reordered or interrupted.

mod calls;
mod counts;
mod layout;
mod ledger;
pub mod maintenance;
mod merge;
pub mod parquet;
mod parts;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use calls::StoredHour;
pub use counts::{CountsFile, Saved, Traits};
pub use layout::Partition;
pub use ledger::Receipt;

use crate::blob::{self, Access, Blobs, Expect, Local};
use crate::model::Time;

pub const FORMAT: u32 = 1;
const FORMAT_KEY: &str = "format.json";
const WATERMARK_KEY: &str = "state/watermark.json";

#[derive(Serialize, Deserialize)]
struct FormatFile {
    format: u32,
}

/// Everything before these times has been pruned, and is not taken in again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Watermark {
    pub calls: Time,
    pub rollups: Time,
}

pub struct Store {
    pub blobs: Arc<dyn Blobs>,
    remote: bool,
    /// Deleted when the store is dropped.
    scratch: Option<tempfile::TempDir>,
}

impl Store {
    fn at(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        Ok(Store { blobs: blob::open(location, access, cache)?, remote: location.starts_with("s3://"), scratch: None })
    }

    pub fn open(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        let store = Store::at(location, access, cache)?;
        if !store.has_known_format()? {
            bail!("there is no store at {location}; give files to read, or fill the store with `apihog ingest`");
        }
        Ok(store)
    }

    pub fn open_or_create(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        let store = Store::at(location, access, cache)?;
        if !store.has_known_format()? {
            let content = serde_json::to_vec(&FormatFile { format: FORMAT })?;
            if store.blobs.put(FORMAT_KEY, content.into(), Expect::Absent)? == blob::Put::LostRace {
                store.has_known_format()?;
            }
        }
        if !store.remote {
            Local::sweep(Path::new(location));
        }
        Ok(store)
    }

    pub fn temporary() -> Result<Store> {
        let folder = tempfile::Builder::new().prefix("apihog-").tempdir().context("cannot make a temporary store")?;
        Ok(Store { blobs: Arc::new(Local::scratch(folder.path())), remote: false, scratch: Some(folder) })
    }

    pub fn is_temporary(&self) -> bool {
        self.scratch.is_some()
    }

    pub fn is_remote(&self) -> bool {
        self.remote
    }

    /// False if there is no store here yet.
    fn has_known_format(&self) -> Result<bool> {
        match self.read_json::<FormatFile>(FORMAT_KEY)? {
            Some(FormatFile { format }) if format != FORMAT => bail!(
                "the store at {} has format {format}, and this apihog reads format {FORMAT}; a newer apihog wrote it, so upgrade",
                self.blobs.locate("")
            ),
            found => Ok(found.is_some()),
        }
    }

    pub fn watermark(&self) -> Result<Watermark> {
        Ok(self.read_json(WATERMARK_KEY)?.unwrap_or_default())
    }

    pub fn read_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.blobs.get(key)?.map(|(content, _)| self.parse_json(key, &content)).transpose()
    }

    fn parse_json<T: DeserializeOwned>(&self, key: &str, content: &[u8]) -> Result<T> {
        serde_json::from_slice(content).with_context(|| format!("{} is damaged", self.blobs.locate(key)))
    }

    /// Changes a bookkeeping file. `change` runs again if another writer gets in between.
    pub fn update_json<T, R>(&self, key: &str, mut change: impl FnMut(&mut T) -> R) -> Result<R>
    where
        T: Default + Serialize + DeserializeOwned,
    {
        let mut result = None;
        self.blobs.update(key, |old| {
            let mut value = old.as_ref().map(|content| self.parse_json(key, content)).transpose()?.unwrap_or_default();
            result = Some(change(&mut value));
            let new = serde_json::to_vec_pretty(&value)?;
            Ok((old.as_deref() != Some(&new)).then(|| new.into()))
        })?;
        result.context("the update did not run")
    }
}
