//! An input that has been found, and how it is opened.

use std::fs;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::blob::s3::{S3Bucket, split_url};
use crate::blob::{Entry, http};
use crate::model::{Time, Window};

/// What a progress bar counts.
pub enum Work {
    /// Zero if it is not known how many.
    Bytes(u64),
    LoggedTime(u64),
}

pub trait Progress: Sync {
    fn expect(&self, work: Work);
    fn advance(&self, amount: u64);
    fn finish(&self);
    fn say(&self, text: &str);
    fn warn(&self, text: &str);
}

/// An input's bytes, and the file that they are from if it can be read in any order.
pub type OpenInput = (Box<dyn Read>, Option<Arc<fs::File>>);

#[derive(Clone)]
pub(super) enum InputLocation {
    File(PathBuf),
    Stdin,
    /// An object whose URL is the input's name.
    Object(Arc<S3Bucket>),
    /// A query's result, with its key.
    QueryResult(Arc<S3Bucket>, String),
    Url(String),
    Spooled(Arc<fs::File>),
}

#[derive(Clone)]
pub struct Input {
    /// For messages.
    pub name: String,
    /// A name that is unique, such as an absolute path. `None` if `name` is that already.
    pub(super) full_name: Option<String>,
    /// What changes with the content. `None` if a change cannot be seen without reading.
    pub(super) version: Option<String>,
    pub size: u64,
    pub modified: Time,
    /// The user named it, rather than a folder that it is in, so it has to be a log.
    pub is_explicit: bool,
    /// The time that it is known to cover, even where it has no rows.
    pub covers: Option<Window>,
    pub(super) location: InputLocation,
}

/// What is known of an input, or of a file in an archive, without reading it.
pub struct FileInfo {
    pub name: String,
    pub modified: Time,
    /// It has no modification time, and the present stands in.
    pub is_dated_now: bool,
    pub is_explicit: bool,
    pub covers: Option<Window>,
}

impl Input {
    pub(super) fn listed(name: String, full_name: Option<String>, entry: Entry, location: InputLocation) -> Input {
        Input {
            name,
            full_name,
            version: Some(entry.version),
            size: entry.size,
            modified: entry.modified,
            is_explicit: false,
            covers: None,
            location,
        }
    }

    /// Marks it as one that the user named.
    pub(super) fn explicit(self) -> Input {
        Input { is_explicit: true, ..self }
    }

    /// A stream, of which nothing is known beforehand.
    pub(super) fn without_metadata(name: String, now: Time, location: InputLocation) -> Input {
        Input {
            name,
            full_name: None,
            version: None,
            size: 0,
            modified: now,
            is_explicit: true,
            covers: None,
            location,
        }
    }

    pub fn full_name(&self) -> &str {
        self.full_name.as_ref().unwrap_or(&self.name)
    }

    /// The full name and the version, by which the ledger knows this input. `None` if it has no version.
    pub fn identity(&self) -> Option<[&str; 2]> {
        Some([self.full_name(), self.version.as_ref()?])
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.location, InputLocation::Object(_) | InputLocation::QueryResult(..) | InputLocation::Url(_))
    }

    /// Whether it can be read only once, as stdin or a pipe can.
    fn is_stream(&self) -> bool {
        match &self.location {
            InputLocation::File(path) => !path.is_file(),
            location => matches!(location, InputLocation::Stdin),
        }
    }

    /// Describes the file at `path` inside this archive, or the input itself if `path` is empty.
    pub fn file(&self, path: &str, modified: Option<Time>) -> FileInfo {
        FileInfo {
            name: [&self.name, path].concat(),
            modified: modified.unwrap_or(self.modified),
            is_dated_now: matches!(self.location, InputLocation::Stdin) && modified.is_none(),
            is_explicit: self.is_explicit && path.is_empty(),
            covers: self.covers,
        }
    }

    pub fn open(&self) -> Result<OpenInput> {
        let mut file = match &self.location {
            InputLocation::File(path) => fs::File::open(path)?,
            InputLocation::Spooled(file) => file.try_clone()?,
            InputLocation::Stdin => return Ok((Box::new(std::io::stdin()), None)),
            InputLocation::Object(bucket) => return download(bucket, split_url(&self.name).map_or("", |(_, key)| key)),
            InputLocation::QueryResult(bucket, key) => return download(bucket, key),
            InputLocation::Url(url) => return Ok((Box::new(http::Download::start(url)?), None)),
        };
        // A pipe cannot be read twice.
        let is_seekable = file.rewind().is_ok();
        let file = Arc::new(file);
        Ok((Box::new(file.clone()), is_seekable.then_some(file)))
    }
}

fn download(bucket: &Arc<S3Bucket>, key: &str) -> Result<OpenInput> {
    let body = bucket.open(key, None)?.context("it was deleted after being listed")?;
    Ok((Box::new(body), None))
}

#[derive(Default)]
pub struct Found {
    pub inputs: Vec<Input>,
    /// Files whose paths show that they are not logs, such as CloudTrail digests.
    pub skipped: u64,
    /// What could not be listed or fetched, and why.
    pub failures: Vec<String>,
    /// Problems that lose no calls.
    pub warnings: Vec<String>,
    /// What a report of these inputs must say.
    pub notes: Vec<String>,
    /// Only some kinds of call were fetched.
    pub is_filtered: bool,
    /// A service was queried for the window alone.
    pub reads_no_history: bool,
    /// Listings that are yet to be made, one after the other, so that a trail's keys are never all held.
    pub(super) deferred: Vec<DeferredListing>,
    pub history: Vec<HistoryDay>,
}

pub(super) type DeferredListing = Box<dyn FnOnce() -> Found + Send>;

/// A day of a trail that is wanted only as history.
pub struct HistoryDay {
    pub(super) day: Time,
    pub(super) list: DeferredListing,
}

impl Found {
    pub(super) fn failed(why: String) -> Found {
        Found { failures: vec![why], ..Found::default() }
    }

    pub fn joined(mut self, mut more: Found) -> Found {
        // Their order does not matter, so the longer list stays where it is.
        if more.inputs.len() > self.inputs.len() {
            std::mem::swap(&mut self.inputs, &mut more.inputs);
        }
        self.inputs.extend(more.inputs);
        self.skipped += more.skipped;
        self.failures.extend(more.failures);
        self.warnings.extend(more.warnings);
        self.notes.extend(more.notes);
        self.is_filtered |= more.is_filtered;
        self.reads_no_history |= more.reads_no_history;
        self.deferred.extend(more.deferred);
        self.history.extend(more.history);
        self
    }

    /// Makes the inputs fit to be read twice: runs the deferred listings, and copies stdin and pipes to temporary
    /// files.
    pub fn into_rereadable(self) -> Result<Found> {
        let mut found = self.into_batches().fold(Found::default(), Found::joined);
        for input in found.inputs.iter_mut().filter(|input| input.is_stream()) {
            let mut copy = tempfile::tempfile()?;
            let (mut stream, _) = input.open()?;
            std::io::copy(&mut stream, &mut copy).with_context(|| format!("cannot read {}", input.name))?;
            input.location = InputLocation::Spooled(copy.into());
        }
        Ok(found)
    }

    /// Gives what is listed already, and then each deferred listing, which is made only when it is reached.
    pub fn into_batches(mut self) -> impl Iterator<Item = Found> {
        let deferred = std::mem::take(&mut self.deferred);
        [self].into_iter().chain(deferred.into_iter().map(|list| list()))
    }
}

impl From<Input> for Found {
    fn from(input: Input) -> Found {
        Found { inputs: vec![input], ..Found::default() }
    }
}
