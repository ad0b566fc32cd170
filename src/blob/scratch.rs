//! Blobs for the life of the process, in one file that has no name. However the process ends, nothing is left behind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use bytes::Bytes;

use super::{Blobs, Entry, Expect, Put};
use crate::model::{Time, lock};

pub struct Scratch(Mutex<AppendOnlyFile>);

struct AppendOnlyFile {
    file: File,
    ranges: BTreeMap<String, Range<u64>>,
}

/// Content is only ever appended, so the offset at which a blob starts serves as its version.
fn version(range: &Range<u64>) -> String {
    range.start.to_string()
}

fn error_context() -> String {
    format!("cannot use the temporary folder {}", std::env::temp_dir().display())
}

impl Scratch {
    pub fn new() -> Result<Scratch> {
        let file = tempfile::tempfile().with_context(error_context)?;
        Ok(Scratch(Mutex::new(AppendOnlyFile { file, ranges: BTreeMap::new() })))
    }
}

impl AppendOnlyFile {
    fn read(&mut self, range: &Range<u64>) -> io::Result<Bytes> {
        let mut content = vec![0; (range.end - range.start) as usize];
        self.file.seek(SeekFrom::Start(range.start))?;
        self.file.read_exact(&mut content)?;
        Ok(content.into())
    }

    fn append(&mut self, content: &[u8]) -> io::Result<Range<u64>> {
        let start = self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(content)?;
        Ok(start..start + content.len() as u64)
    }
}

impl Blobs for Scratch {
    fn locate(&self, key: &str) -> String {
        format!("(temporary store)/{key}")
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let blobs = lock(&self.0);
        let folder = super::as_folder(prefix);
        let entry = |(key, range): (&String, &Range<u64>)| Entry {
            key: key.clone(),
            size: range.end - range.start,
            version: version(range),
            modified: Time::default(),
        };
        Ok(blobs.ranges.range(folder.clone()..).take_while(|(key, _)| key.starts_with(&folder)).map(entry).collect())
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        let mut blobs = lock(&self.0);
        let Some(range) = blobs.ranges.get(key).cloned() else { return Ok(None) };
        Ok(Some((blobs.read(&range).with_context(error_context)?, version(&range))))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let mut blobs = lock(&self.0);
        if !expect.is_met_by(blobs.ranges.get(key).map(version).as_deref()) {
            return Ok(Put::LostRace);
        }
        let range = blobs.append(&content).with_context(error_context)?;
        blobs.ranges.insert(key.to_owned(), range.clone());
        Ok(Put::Written { version: version(&range) })
    }

    fn delete(&self, key: &str) -> Result<()> {
        lock(&self.0).ranges.remove(key);
        Ok(())
    }
}
