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

pub struct Scratch(Mutex<Appended>);

/// Content is never overwritten, so where it starts is its version.
struct Appended {
    file: File,
    places: BTreeMap<String, Range<u64>>,
}

/// Content is only ever appended, so the offset at which a blob starts serves as its version.
fn version(place: &Range<u64>) -> String {
    place.start.to_string()
}

fn trouble() -> String {
    format!("cannot use the temporary folder {}", std::env::temp_dir().display())
}

impl Scratch {
    pub fn new() -> Result<Scratch> {
        let file = tempfile::tempfile().with_context(trouble)?;
        Ok(Scratch(Mutex::new(Appended { file, places: BTreeMap::new() })))
    }
}

impl Appended {
    fn read(&mut self, place: &Range<u64>) -> io::Result<Bytes> {
        let mut content = vec![0; (place.end - place.start) as usize];
        self.file.seek(SeekFrom::Start(place.start))?;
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
        let entry = |(key, place): (&String, &Range<u64>)| Entry {
            key: key.clone(),
            size: place.end - place.start,
            version: version(place),
            modified: Time::default(),
        };
        Ok(blobs.places.range(folder.clone()..).take_while(|(key, _)| key.starts_with(&folder)).map(entry).collect())
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        let mut blobs = lock(&self.0);
        let Some(place) = blobs.places.get(key).cloned() else { return Ok(None) };
        Ok(Some((blobs.read(&place).with_context(trouble)?, version(&place))))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let mut blobs = lock(&self.0);
        if !expect.is_met_by(blobs.places.get(key).map(version).as_deref()) {
            return Ok(Put::LostRace);
        }
        let place = blobs.append(&content).with_context(trouble)?;
        blobs.places.insert(key.to_owned(), place.clone());
        Ok(Put::Written { version: version(&place) })
    }

    fn delete(&self, key: &str) -> Result<()> {
        lock(&self.0).places.remove(key);
        Ok(())
    }
}
