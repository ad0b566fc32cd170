//! Finding inputs: files, folders, globs, stdin, S3, URLs, Athena and the event history.

pub mod athena;
pub mod feed;
pub mod interrupt;
mod local;
pub mod lookup;
mod s3;
pub mod trail;

use std::fs;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::blob::s3::{Bucket, split_url};
use crate::blob::{Access, Entry, http};
use crate::model::{Time, Window, hash_parts};

pub use trail::Reach;

pub trait Progress: Sync {
    fn expect(&self, bytes: u64);
    fn advance(&self, bytes: u64);
    fn finish(&self);
    fn say(&self, text: &str);
    fn warn(&self, text: &str);
}

/// An input's bytes, and the file that they are from if it can be read in any order.
pub type Opened = (Box<dyn Read>, Option<Arc<fs::File>>);

enum Place {
    File(PathBuf),
    Stdin,
    /// An object whose URL is the input's name, and one that goes by another.
    Object(Arc<Bucket>),
    Result(Arc<Bucket>, String),
    Url(String),
    Spooled(fs::File),
}

pub struct Input {
    /// For messages.
    pub name: String,
    /// The name from anywhere, if that is another.
    full_name: Option<String>,
    /// What changes with the content. `None` if a change cannot be seen without reading.
    version: Option<String>,
    pub size: u64,
    pub modified: Time,
    /// It was named outright, not found in a folder, so it has to be a log.
    pub named: bool,
    /// The time that it is known to cover, even where it has no rows.
    pub covers: Option<Window>,
    place: Place,
}

/// What is known of an input, or of a file in an archive, without reading it.
pub struct File {
    pub name: String,
    pub modified: Time,
    /// It has no modification time, and the present stands in.
    pub is_dated_now: bool,
    pub named: bool,
    pub covers: Option<Window>,
}

impl Input {
    fn listed(name: String, full_name: Option<String>, entry: Entry, named: bool, place: Place) -> Input {
        Input {
            name,
            full_name,
            version: Some(entry.version),
            size: entry.size,
            modified: entry.modified,
            named,
            covers: None,
            place,
        }
    }

    /// A stream, of which nothing is known beforehand.
    fn unlisted(name: String, now: Time, place: Place) -> Input {
        Input { name, full_name: None, version: None, size: 0, modified: now, named: true, covers: None, place }
    }

    pub fn full_name(&self) -> &str {
        self.full_name.as_ref().unwrap_or(&self.name)
    }

    /// Its name from anywhere and its version, by which it is known to have been read.
    pub fn identity(&self) -> Option<[&str; 2]> {
        Some([self.full_name(), self.version.as_ref()?])
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Object(_) | Place::Result(..) | Place::Url(_))
    }

    /// What is at `path` inside it, or with no path the input itself.
    pub fn file(&self, path: &str, modified: Option<Time>) -> File {
        File {
            name: [&self.name, path].concat(),
            modified: modified.unwrap_or(self.modified),
            is_dated_now: matches!(self.place, Place::Stdin) && modified.is_none(),
            named: self.named && path.is_empty(),
            covers: self.covers,
        }
    }

    pub fn open(&self) -> Result<Opened> {
        let download = |bucket: &Arc<Bucket>, key: &str| {
            anyhow::Ok((Box::new(bucket.open(key, None)?.context("it was deleted after being listed")?) as _, None))
        };
        let mut file = match &self.place {
            Place::File(path) => fs::File::open(path)?,
            Place::Spooled(file) => file.try_clone()?,
            Place::Stdin => return Ok((Box::new(std::io::stdin()), None)),
            Place::Object(bucket) => return download(bucket, split_url(&self.name).map_or("", |(_, key)| key)),
            Place::Result(bucket, key) => return download(bucket, key),
            Place::Url(url) => return Ok((Box::new(http::Download::start(url)?), None)),
        };
        // A pipe cannot be read twice.
        let is_seekable = file.rewind().is_ok();
        let file = Arc::new(file);
        Ok((Box::new(file.clone()), is_seekable.then_some(file)))
    }
}

#[derive(Default)]
pub struct Found {
    pub inputs: Vec<Input>,
    /// Files that their place shows to be no log, such as CloudTrail digests.
    pub passed_over: u64,
    /// Places that could not be listed, and why.
    pub unlisted: Vec<String>,
    /// What is amiss and loses no calls.
    pub warnings: Vec<String>,
    /// What a report of these inputs must say.
    pub notes: Vec<String>,
    /// Only some kinds of call were asked for.
    pub is_filtered: bool,
    /// Listings that are yet to be made, one after the other, so that a trail's keys are never all held.
    later: Vec<Box<dyn FnOnce() -> Found + Send>>,
}

impl Found {
    fn unlisted(why: String) -> Found {
        Found { unlisted: vec![why], ..Found::default() }
    }

    pub fn joined(mut self, mut more: Found) -> Found {
        // Their order does not matter, so the longer list stays where it is.
        if more.inputs.len() > self.inputs.len() {
            std::mem::swap(&mut self.inputs, &mut more.inputs);
        }
        self.inputs.extend(more.inputs);
        self.passed_over += more.passed_over;
        self.unlisted.extend(more.unlisted);
        self.warnings.extend(more.warnings);
        self.notes.extend(more.notes);
        self.is_filtered |= more.is_filtered;
        self.later.extend(more.later);
        self
    }

    /// What has been listed, and then each further listing as it is asked for.
    pub fn into_lots(mut self) -> impl Iterator<Item = Found> {
        let later = std::mem::take(&mut self.later);
        [self].into_iter().chain(later.into_iter().map(|list| list()))
    }
}

impl From<Input> for Found {
    fn from(input: Input) -> Found {
        Found { inputs: vec![input], ..Found::default() }
    }
}

/// Everything that one INPUT stands for. `reach` spares listing the days of an S3 trail that are not wanted.
pub fn find(input: &str, access: &Access, reach: Reach, now: Time) -> Result<Found> {
    match input.split_once("://") {
        None if input == "-" => Ok(Input::unlisted("stdin".into(), now, Place::Stdin).into()),
        None => local::find(input, now),
        Some(("s3", _)) => s3::find(input, access, reach, now),
        Some(("https" | "http", _)) => {
            let (name, about) = (http::without_secrets(input), http::head(input));
            // The ledger files an input under its time, which must not change from run to run.
            let version = about.version.filter(|_| about.modified.is_some());
            let modified = about.modified.unwrap_or(now);
            // Its query may say what is wanted, and may be a secret.
            let full_name = input.split_once('?').map(|(_, query)| format!("{name}?{:x}", hash_parts(&[query])));
            Ok(Input {
                full_name,
                version,
                size: about.size.unwrap_or(0),
                ..Input::unlisted(name, modified, Place::Url(input.into()))
            }
            .into())
        }
        Some((scheme, _)) => {
            anyhow::bail!("{scheme}:// is not supported; give a file, a folder, s3://, https:// or cloudtrail://")
        }
    }
}
