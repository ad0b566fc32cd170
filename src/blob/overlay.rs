//! A writable upper layer of blobs, over a lower one that stays as it is.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;

use super::{Blobs, Entry, Expect, Put, Scratch};
use crate::model::lock;

pub struct Overlay {
    lower: Arc<dyn Blobs>,
    upper: Scratch,
    /// The keys that have been written or deleted.
    shadowed: Mutex<BTreeSet<String>>,
}

impl Overlay {
    pub fn new(lower: Arc<dyn Blobs>) -> Result<Overlay> {
        Ok(Overlay { lower, upper: Scratch::new()?, shadowed: Mutex::default() })
    }

    /// The layer that answers for `key`: the upper if the key was written or deleted, else the lower.
    fn layer_of(&self, key: &str) -> &dyn Blobs {
        if lock(&self.shadowed).contains(key) { &self.upper } else { &*self.lower }
    }
}

impl Blobs for Overlay {
    fn locate(&self, key: &str) -> String {
        self.lower.locate(key)
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut entries = self.lower.list(prefix)?;
        let shadowed = lock(&self.shadowed);
        entries.retain(|entry| !shadowed.contains(&entry.key));
        entries.extend(self.upper.list(prefix)?);
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(entries)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        self.layer_of(key).get(key)
    }

    fn get_listed(&self, entry: &Entry) -> Result<Option<Bytes>> {
        self.layer_of(&entry.key).get_listed(entry)
    }

    /// Writes to the upper layer. A key's first write skips `expect`, since that describes the lower blob.
    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let mut shadowed = lock(&self.shadowed);
        let is_first_write = shadowed.insert(key.to_owned());
        self.upper.put(key, content, if is_first_write { Expect::Anything } else { expect })
    }

    fn delete(&self, key: &str) -> Result<()> {
        lock(&self.shadowed).insert(key.to_owned());
        self.upper.delete(key)
    }
}
