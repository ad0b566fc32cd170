//! What every backend of blobs does: list, get, and put atomically.

use anyhow::Result;
use bytes::Bytes;

use crate::model::Time;

/// How often a write may lose a race before giving up. Each loss means that another writer made progress.
const MOST_LOST_RACES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub size: u64,
    /// Changes whenever the content does: an ETag, or a size and a time.
    pub version: String,
    pub modified: Time,
}

#[derive(Clone, Copy, Debug)]
pub enum Expect<'a> {
    Anything,
    Absent,
    Version(&'a str),
}

impl Expect<'_> {
    pub(super) fn is_met_by(self, version: Option<&str>) -> bool {
        match self {
            Expect::Anything => true,
            Expect::Absent => version.is_none(),
            Expect::Version(wanted) => version == Some(wanted),
        }
    }
}

#[must_use]
#[derive(Debug, PartialEq, Eq)]
pub enum Put {
    Written { version: String },
    LostRace,
}

pub trait Blobs: Send + Sync {
    /// Where `key` is, for messages.
    fn locate(&self, key: &str) -> String;
    /// Everything below the folder `prefix`, in the order of the keys.
    fn list(&self, prefix: &str) -> Result<Vec<Entry>>;
    /// The content and its version.
    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>>;
    /// Readers see the old content or the new, never a part.
    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put>;
    fn delete(&self, key: &str) -> Result<()>;

    /// Removes the half-written files of writers that were killed.
    fn remove_partial_files(&self) {}

    /// The content of a listed blob, or of a newer version of it.
    fn get_listed(&self, entry: &Entry) -> Result<Option<Bytes>> {
        Ok(self.get(&entry.key)?.map(|(content, _)| content))
    }

    fn overwrite(&self, key: &str, content: Bytes) -> Result<()> {
        self.put(key, content, Expect::Anything).map(drop)
    }
}

impl dyn Blobs {
    /// Reads a blob, changes it and writes it back, starting over if another writer gets in between. `change` gives the
    /// new content (`None` to leave it) and a result. This gives that result and the blob's final version.
    pub fn update<R>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<Bytes>) -> Result<(Option<Bytes>, R)>,
    ) -> Result<(R, Option<String>)> {
        for _ in 0..MOST_LOST_RACES {
            let (old, version) = self.get(key)?.unzip();
            let (new, result) = change(old)?;
            let Some(new) = new else { return Ok((result, version)) };
            let expect = version.as_deref().map_or(Expect::Absent, Expect::Version);
            if let Put::Written { version } = self.put(key, new, expect)? {
                return Ok((result, Some(version)));
            }
        }
        anyhow::bail!("{}: other writers changed it {MOST_LOST_RACES} times in a row; run again", self.locate(key))
    }
}

/// The prefix with one `/` at its end, unless it is empty.
pub fn as_folder(prefix: &str) -> String {
    if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") }
}
