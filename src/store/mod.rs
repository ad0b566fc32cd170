//! The Parquet store. `docs/store.md` describes its format.
//!
//! There is no manifest. Each file is merged on call id and replaced atomically, so any write can be repeated,
//! reordered or interrupted.

mod counts;
mod duplicates;
mod fold;
mod layout;
mod ledger;
mod maintenance;
mod merge;
pub mod parquet;
mod parts;
mod requests;
mod rollups;
mod state;
mod verify;
mod writer;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use counts::{CountsFile, ExportProperties, Saved};
pub use duplicates::ProbableDuplicates;
pub use fold::{Folding, roll_up};
pub use layout::Partition;
pub use ledger::LedgerEntry;
pub use maintenance::Pruning;
pub use parts::group_of;
pub use rollups::StoredSegment;
pub use state::StateFile;

use crate::blob::{self, Access, Blobs, Entry, Overlay, Scratch};
use crate::model::{Dim, Memo, Time};
use parquet::{Chunk, ExtraColumns, ParquetFile, Shape};

/// The files of earlier formats are read as they are.
const FORMAT: u32 = 3;
/// The size in memory of a full file: half a million plain calls, or 70,000 that each have text of their own.
const FULL_FILE_BYTES: usize = 24 << 20;

#[derive(Default, Serialize, Deserialize)]
struct FormatFile {
    format: u32,
}

impl StateFile for FormatFile {
    const KEY: &'static str = "format.json";
    const REMEDY: Option<&'static str> = Some("delete it, and the next `ingest` or `run` writes it again");
}

/// Calls and rollups from before these times have been pruned, and are not taken in again.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Watermark {
    pub calls: Time,
    pub rollups: Time,
}

impl StateFile for Watermark {
    const KEY: &'static str = "state/watermark.json";
    const REMEDY: Option<&'static str> =
        Some("delete it, and run `apihog store prune` with the lengths that the store was last pruned to");
}

/// All that decides the chunks that a scan gives.
#[derive(PartialEq, Eq, Hash)]
struct ScanKey {
    key: String,
    version: String,
    dims: Vec<Dim>,
    extras: ExtraColumns,
}

type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

pub struct Store {
    pub blobs: Arc<dyn Blobs>,
    remote: bool,
    temporary: bool,
    pub full_file_bytes: usize,
    /// Of a store that is watched: the scans of its events and exports.
    scans: Option<Memo<ScanKey, Vec<Chunk>>>,
    /// Of a remote store that is watched: the rollups as they were downloaded, by key and version.
    downloads: Option<Memo<(String, String), Bytes>>,
}

impl Store {
    /// A handle on the store at `location`, without checking that there is one.
    fn at(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        Ok(Store { remote: location.starts_with("s3://"), ..Store::on(blob::open(location, access, cache)?) })
    }

    pub fn on(blobs: Arc<dyn Blobs>) -> Store {
        Store { blobs, remote: false, temporary: false, full_file_bytes: FULL_FILE_BYTES, scans: None, downloads: None }
    }

    /// From now on, a file that is scanned again unchanged comes from memory.
    pub fn with_memory_cache(self) -> Store {
        Store { scans: Some(Memo::default()), downloads: self.remote.then(Memo::default), ..self }
    }

    /// Frees the cached scans and downloads that have not been used since this was last called.
    pub fn evict_unused_from_caches(&self) {
        self.scans.iter().for_each(Memo::evict_unused_from_caches);
        self.downloads.iter().for_each(Memo::evict_unused_from_caches);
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
        store.write_format_version()?;
        store.blobs.remove_partial_files();
        Ok(store)
    }

    /// Opens a store whose writes last only as long as the process. There need be no store at `location` yet.
    pub fn open_for_dry_run(location: &str, access: &Access, cache: Option<&Path>) -> Result<Store> {
        let store = Store::at(location, access, cache)?;
        // Only to refuse a store whose format is too new.
        store.format()?;
        Ok(Store { blobs: Arc::new(Overlay::new(store.blobs.clone())?), ..store })
    }

    /// Writes the current format to `format.json`, so that older releases refuse the store before it holds files that
    /// they cannot read. Fails if the store has a newer format.
    fn write_format_version(&self) -> Result<()> {
        let current = Bytes::from(serde_json::to_vec(&FormatFile { format: FORMAT })?);
        let upgrade = |old: Option<Bytes>| {
            let format = old.map(|content| self.known_format(&content)).transpose()?;
            let new = if format == Some(FORMAT) { None } else { Some(current.clone()) };
            Ok((new, ()))
        };
        self.blobs.update(FormatFile::KEY, upgrade).map(drop)
    }

    pub fn temporary() -> Result<Store> {
        Ok(Store { temporary: true, ..Store::on(Arc::new(Scratch::new()?)) })
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary
    }

    pub fn is_remote(&self) -> bool {
        self.remote
    }

    /// `None` if there is no store here yet.
    fn format(&self) -> Result<Option<u32>> {
        self.blobs.get(FormatFile::KEY)?.map(|(content, _)| self.known_format(&content)).transpose()
    }

    fn known_format(&self, content: &[u8]) -> Result<u32> {
        match self.parse_state(content)? {
            FormatFile { format: format @ 1..=FORMAT } => Ok(format),
            FormatFile { format } => bail!(
                "the store at {} has format {format}, and this apihog reads up to format {FORMAT}; a newer apihog wrote it, so upgrade",
                self.blobs.locate("")
            ),
        }
    }

    pub fn watermark(&self) -> Result<Watermark> {
        Ok(self.state()?.unwrap_or_default())
    }

    /// Decodes some columns of a listed file, or takes them from a watch's cache. `None` if the file is gone.
    pub fn scan(&self, entry: &Entry, shape: Shape, dims: &[Dim], extras: ExtraColumns) -> Result<Option<Chunks>> {
        // Scans with ids are not cached: they are large, and only a finding's examples need them. Nor are rollups: they
        // are quick to decode, and `read::HistoryCache` already keeps most of them in a more compact form.
        let is_worth_caching = !extras.ids && !entry.key.starts_with(layout::ROLLUPS);
        let scans = match &self.scans {
            Some(scans) if is_worth_caching => scans,
            _ => return self.decode(entry, shape, dims, extras),
        };
        let key = ScanKey { key: entry.key.clone(), version: entry.version.clone(), dims: dims.to_vec(), extras };
        let chunks = match scans.get(&key) {
            Some(chunks) => chunks,
            None => {
                let Some(decoding) = self.decode(entry, shape, dims, extras)? else { return Ok(None) };
                let chunks: Vec<Chunk> = decoding.collect::<Result<_>>()?;
                scans.keep(key, &chunks);
                chunks
            }
        };
        Ok(Some(Box::new(chunks.into_iter().map(Ok))))
    }

    /// Like [`Store::scan`], without the cache of scans.
    fn decode(&self, entry: &Entry, shape: Shape, dims: &[Dim], extras: ExtraColumns) -> Result<Option<Chunks>> {
        let Some(chunks) = self.read(entry, shape, |file| Ok(file.scan(dims, extras)))? else { return Ok(None) };
        let damaged = self.damaged(&entry.key);
        Ok(Some(Box::new(chunks.map(move |chunk| chunk.with_context(|| damaged.clone())))))
    }

    /// A listed file's bytes. A watch keeps remote rollups in memory, since it may have no disk to cache them on.
    fn fetch(&self, entry: &Entry) -> Result<Option<Bytes>> {
        let downloads = match &self.downloads {
            Some(downloads) if entry.key.starts_with(layout::ROLLUPS) => downloads,
            _ => return self.blobs.get_listed(entry),
        };
        let version = (entry.key.clone(), entry.version.clone());
        if let Some(content) = downloads.get(&version) {
            return Ok(Some(content));
        }
        let Some(content) = self.blobs.get_listed(entry)? else { return Ok(None) };
        downloads.keep(version, &content);
        Ok(Some(content))
    }

    /// Opens a listed Parquet file, and gives what `take` makes of it. `None` if the file is gone.
    fn read<T>(&self, entry: &Entry, shape: Shape, take: impl FnOnce(ParquetFile) -> Result<T>) -> Result<Option<T>> {
        let Some(content) = self.fetch(entry)? else { return Ok(None) };
        if let Ok(file) = ParquetFile::open(content, shape) {
            return take(file).map(Some).with_context(|| self.damaged(&entry.key));
        }
        // Only the cache's copy may be damaged, so try again with `get`, which bypasses the cache.
        self.blobs.get(&entry.key)?.map(|(content, _)| self.parse(&entry.key, content, shape, take)).transpose()
    }

    fn parse<T>(
        &self,
        key: &str,
        content: Bytes,
        shape: Shape,
        take: impl FnOnce(ParquetFile) -> Result<T>,
    ) -> Result<T> {
        ParquetFile::open(content, shape).and_then(take).with_context(|| self.damaged(key))
    }

    fn damaged(&self, key: &str) -> String {
        format!("{} is damaged (see `apihog store verify`)", self.blobs.locate(key))
    }
}
