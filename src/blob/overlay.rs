//! Blobs that can be changed at will, while those beneath them stay as they are.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;

use super::{Blobs, Entry, Expect, Put, Scratch};
use crate::model::lock;

pub struct Overlay {
    beneath: Arc<dyn Blobs>,
    above: Scratch,
    /// The keys that have been written or deleted.
    covered: Mutex<BTreeSet<String>>,
}

impl Overlay {
    pub fn new(beneath: Arc<dyn Blobs>) -> Result<Overlay> {
        Ok(Overlay { beneath, above: Scratch::new()?, covered: Mutex::default() })
    }

    /// The layer that answers for `key`: the scratch above if the key was written or deleted, else the blobs beneath.
    fn holder(&self, key: &str) -> &dyn Blobs {
        if lock(&self.covered).contains(key) { &self.above } else { &*self.beneath }
    }
}

impl Blobs for Overlay {
    fn locate(&self, key: &str) -> String {
        self.beneath.locate(key)
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut entries = self.beneath.list(prefix)?;
        let covered = lock(&self.covered);
        entries.retain(|entry| !covered.contains(&entry.key));
        entries.extend(self.above.list(prefix)?);
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(entries)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        self.holder(key).get(key)
    }

    fn get_listed(&self, entry: &Entry) -> Result<Option<Bytes>> {
        self.holder(&entry.key).get_listed(entry)
    }

    /// Writes to the layer above. A key's first write skips `expect`, since that describes the blob beneath.
    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let mut covered = lock(&self.covered);
        let is_first_write = covered.insert(key.to_owned());
        self.above.put(key, content, if is_first_write { Expect::Anything } else { expect })
    }

    fn delete(&self, key: &str) -> Result<()> {
        lock(&self.covered).insert(key.to_owned());
        self.above.delete(key)
    }
}
