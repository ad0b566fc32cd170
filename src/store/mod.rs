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

use crate::blob::{self, Access, Blobs, Local, Scratch};
use crate::model::Time;

/// Format 2 adds an optional column to format 1, whose files it reads as they are.
const FORMAT: u32 = 2;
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
    temporary: bool,
}

impl Store {
    fn at(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        Ok(Store {
            blobs: blob::open(location, access, cache)?,
            remote: location.starts_with("s3://"),
            temporary: false,
        })
    }

    pub fn open(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        let store = Store::at(location, access, cache)?;
        if store.format()?.is_none() {
            bail!("there is no store at {location}; give files to read, or fill the store with `apihog ingest`");
        }
        Ok(store)
    }

    pub fn open_or_create(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        let store = Store::at(location, access, cache)?;
        // An older release must refuse the store from the moment that it may hold files which it cannot read.
        store.blobs.update(FORMAT_KEY, |old| {
            let format = old.map(|content| store.known_format(&content)).transpose()?;
            Ok((format != Some(FORMAT))
                .then(|| serde_json::to_vec(&FormatFile { format: FORMAT }))
                .transpose()?
                .map(Into::into))
        })?;
        if !store.remote {
            Local::sweep(Path::new(location));
        }
        Ok(store)
    }

    pub fn temporary() -> Result<Store> {
        Ok(Store { blobs: Arc::new(Scratch::new()?), remote: false, temporary: true })
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary
    }

    pub fn is_remote(&self) -> bool {
        self.remote
    }

    /// `None` if there is no store here yet.
    fn format(&self) -> Result<Option<u32>> {
        self.blobs.get(FORMAT_KEY)?.map(|(content, _)| self.known_format(&content)).transpose()
    }

    fn known_format(&self, content: &[u8]) -> Result<u32> {
        match self.parse_json(FORMAT_KEY, content)? {
            FormatFile { format: format @ 1..=FORMAT } => Ok(format),
            FormatFile { format } => bail!(
                "the store at {} has format {format}, and this apihog reads up to format {FORMAT}; a newer apihog wrote it, so upgrade",
                self.blobs.locate("")
            ),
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
