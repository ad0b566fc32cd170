//! Blobs as files. A write is a rename under a file lock, which dies with its process.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use bytes::Bytes;

use super::{Blobs, Entry, Expect, Put};
use crate::model::Time;

const PARTIAL: &str = ".partial-";
/// No live writer takes this long over one file.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct Local {
    root: PathBuf,
}

/// A file's size, version and modification time.
pub fn describe_file(key: String, metadata: &fs::Metadata) -> Entry {
    let mtime = metadata.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let version = format!("{}-{}", metadata.len(), mtime.as_nanos());
    Entry { key, size: metadata.len(), version, modified: Time(mtime.as_micros() as i64) }
}

fn version_of(metadata: &fs::Metadata) -> String {
    describe_file(String::new(), metadata).version
}

fn age_of(file: &fs::DirEntry) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Local {
    pub fn new(root: impl Into<PathBuf>) -> Local {
        Local { root: root.into() }
    }

    /// Writes a temporary file, and renames it to `path` if what is there meets `expect`.
    fn write(&self, path: &Path, content: &[u8], expect: Expect) -> io::Result<Put> {
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        let partial = self.write_partial(content)?;
        let version = version_of(&partial.as_file().metadata()?);
        let lock = if matches!(expect, Expect::Anything) { None } else { Some(self.lock()?) };
        let current = unless_missing(fs::metadata(path))?.map(|found| version_of(&found));
        if !expect.is_met_by(current.as_deref()) {
            return Ok(Put::LostRace);
        }
        partial.persist(path)?;
        drop(lock);
        if cfg!(unix) {
            // Syncing the folder makes the rename survive a crash.
            File::open(folder)?.sync_all()?;
        }
        Ok(Put::Written { version })
    }

    /// Writes `content` to a temporary file in the root, and syncs it.
    fn write_partial(&self, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        // tempfile's default mode is 0600. With 0666 the umask decides who has access, as for any new file.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        // The full error has the file's random name, so a watch would report it as a new failure each time.
        let mut partial = builder.prefix(PARTIAL).tempfile_in(&self.root).map_err(|error| error.kind())?;
        partial.as_file_mut().write_all(content)?;
        // The kernel's own stamp moves in steps of milliseconds, so two writes of one size could share a version.
        partial.as_file().set_modified(SystemTime::now()).ok();
        partial.as_file().sync_all()?;
        Ok(partial)
    }

    /// Takes the lock that all conditional writes share. It is held until the file is dropped.
    fn lock(&self) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(self.root.join(".lock"))?;
        file.lock()?;
        Ok(file)
    }

    fn walk(&self, folder: &str, found: &mut Vec<Entry>) -> io::Result<()> {
        // Anything may be deleted by another process between being listed and being looked at.
        let Some(items) = unless_missing(fs::read_dir(self.root.join(folder)))? else { return Ok(()) };
        for item in items {
            let item = item?;
            let name = item.file_name().to_string_lossy().into_owned();
            let key = if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") };
            let Some(metadata) = unless_missing(fs::metadata(item.path()))? else { continue };
            if name.starts_with('.') {
                continue;
            }
            if metadata.is_dir() {
                self.walk(&key, found)?;
            } else {
                found.push(describe_file(key, &metadata));
            }
        }
        Ok(())
    }
}

impl Blobs for Local {
    fn locate(&self, key: &str) -> String {
        let path = if key.is_empty() { self.root.clone() } else { self.root.join(key) };
        path.display().to_string()
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        self.walk(prefix, &mut found).with_context(|| format!("cannot list {}", self.locate(prefix)))?;
        found.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        let read = |mut file: File| {
            let version = version_of(&file.metadata()?);
            let mut content = Vec::new();
            file.read_to_end(&mut content)?;
            Ok((content.into(), version))
        };
        unless_missing(File::open(self.root.join(key)).and_then(read))
            .with_context(|| format!("cannot read {}", self.locate(key)))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        self.write(&self.root.join(key), &content, expect).with_context(|| format!("cannot write {}", self.locate(key)))
    }

    fn remove_partial_files(&self) {
        let Ok(files) = fs::read_dir(&self.root) else { return };
        for file in files.flatten() {
            let is_partial = file.file_name().to_string_lossy().starts_with(PARTIAL);
            if is_partial && age_of(&file).is_some_and(|age| age > ABANDONED_AFTER) {
                // Only space is at stake, and the next run tries again.
                fs::remove_file(file.path()).ok();
            }
        }
    }

    fn delete(&self, key: &str) -> Result<()> {
        let removed = unless_missing(fs::remove_file(self.root.join(key)));
        removed.map(drop).with_context(|| format!("cannot delete {}", self.locate(key)))
    }
}
