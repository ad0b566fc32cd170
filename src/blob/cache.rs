//! Keeps local copies of listed S3 objects, so that a second analysis downloads only what changed.

use std::path::Path;

use anyhow::Result;
use bytes::Bytes;

use super::{Blobs, Entry, Expect, Local, Put};
use crate::model::{Set, hash_parts};

/// A copy is the object's version, a line feed and its content. Trouble with the cache only costs a download.
pub struct Cached<B> {
    remote: B,
    copies: Local,
}

impl<B: Blobs> Cached<B> {
    pub fn new(remote: B, cache: &Path) -> Cached<B> {
        let folder = cache.join(format!("{:032x}", hash_parts(&[&remote.locate("")])));
        let copies = Local::new(folder);
        copies.remove_partial_files();
        Cached { remote, copies }
    }

    fn delete_unlisted_copies(&self, prefix: &str, listed: &[Entry]) {
        let keys: Set<&str> = listed.iter().map(|entry| entry.key.as_str()).collect();
        for copy in self.copies.list(prefix).unwrap_or_default() {
            if !keys.contains(copy.key.as_str()) {
                self.copies.delete(&copy.key).ok();
            }
        }
    }

    /// The content of the local copy, if there is one of the listed version.
    fn read_copy(&self, entry: &Entry) -> Option<Bytes> {
        let Ok(Some((copy, _))) = self.copies.get(&entry.key) else { return None };
        let header = header(&entry.version);
        copy.starts_with(&header).then(|| copy.slice(header.len()..))
    }

    fn write_copy(&self, key: &str, version: &str, content: &[u8]) {
        let copy = [header(version).as_slice(), content].concat();
        self.copies.overwrite(key, copy.into()).ok();
    }
}

/// The line that a copy starts with.
fn header(version: &str) -> Vec<u8> {
    format!("{version}\n").into_bytes()
}

/// Whether a key is safe as a path in the cache. Keys come from the bucket, and one with `..` could lead outside.
fn is_safe_path(key: &str) -> bool {
    key.split(['/', '\\']).all(|part| !part.is_empty() && !part.starts_with('.'))
}

impl<B: Blobs> Blobs for Cached<B> {
    fn locate(&self, key: &str) -> String {
        self.remote.locate(key)
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let listed = self.remote.list(prefix)?;
        self.delete_unlisted_copies(prefix, &listed);
        Ok(listed)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        self.remote.get(key)
    }

    fn get_listed(&self, entry: &Entry) -> Result<Option<Bytes>> {
        if !is_safe_path(&entry.key) {
            return self.remote.get_listed(entry);
        }
        if let Some(content) = self.read_copy(entry) {
            return Ok(Some(content));
        }
        let Some((content, version)) = self.remote.get(&entry.key)? else { return Ok(None) };
        self.write_copy(&entry.key, &version, &content);
        Ok(Some(content))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        self.remote.put(key, content, expect)
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.remote.delete(key)
    }
}
