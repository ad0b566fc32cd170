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
        // Copies of objects that are no longer listed are deleted.
        let keys: Set<&str> = listed.iter().map(|entry| entry.key.as_str()).collect();
        for copy in self.copies.list(prefix).unwrap_or_default() {
            if !keys.contains(copy.key.as_str()) {
                self.copies.delete(&copy.key).ok();
            }
        }
        drop(keys);
        Ok(listed)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        self.remote.get(key)
    }

    fn get_listed(&self, entry: &Entry) -> Result<Option<Bytes>> {
        if !is_safe_path(&entry.key) {
            return self.remote.get_listed(entry);
        }
        // A copy starts with a line that holds its version, and is used only if that is the listed one.
        let header = |version: &str| format!("{version}\n").into_bytes();
        if let Ok(Some((copy, _))) = self.copies.get(&entry.key)
            && copy.starts_with(&header(&entry.version))
        {
            return Ok(Some(copy.slice(entry.version.len() + 1..)));
        }
        let Some((content, version)) = self.remote.get(&entry.key)? else { return Ok(None) };
        self.copies.overwrite(&entry.key, [&header(&version), &content[..]].concat().into()).ok();
        Ok(Some(content))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        self.remote.put(key, content, expect)
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.remote.delete(key)
    }
}
