//! Finding inputs: files, folders, globs, stdin, S3, URLs and Athena.

pub mod athena;
mod local;
mod s3;
pub mod trail;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::blob::{Access, Entry, http, s3::Bucket};
use crate::model::{Time, Window};

pub use trail::Reach;

enum Place {
    File(PathBuf),
    Stdin,
    Object(Arc<Bucket>, String),
    Url(String),
    Spooled(File),
}

pub struct Input {
    /// For messages.
    pub name: String,
    /// The name from anywhere, and what changes with the content. `None` if a change cannot be seen without reading.
    pub identity: Option<[String; 2]>,
    pub size: u64,
    pub modified: Time,
    /// It was named outright, not found in a folder, so it has to be a log.
    pub named: bool,
    /// The time that it is known to cover, even where it has no rows.
    pub covers: Option<Window>,
    place: Place,
}

impl Input {
    fn listed(name: String, full_name: String, entry: Entry, named: bool, place: Place) -> Input {
        let identity = Some([full_name, entry.version]);
        Input { name, identity, size: entry.size, modified: entry.modified, named, covers: None, place }
    }

    /// A stream, of which nothing is known beforehand.
    fn unlisted(name: String, now: Time, place: Place) -> Input {
        Input { name, identity: None, size: 0, modified: now, named: true, covers: None, place }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Object(..) | Place::Url(_))
    }

    pub fn is_stdin(&self) -> bool {
        matches!(self.place, Place::Stdin)
    }

    pub fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match &self.place {
            Place::File(path) => Box::new(File::open(path)?),
            Place::Stdin => Box::new(std::io::stdin()),
            Place::Object(bucket, key) => {
                Box::new(bucket.open(key, None)?.context("it was deleted after being listed")?)
            }
            Place::Url(url) => Box::new(http::Download::start(url)?),
            Place::Spooled(file) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                Box::new(file)
            }
        })
    }
}

#[derive(Default)]
pub struct Found {
    pub inputs: Vec<Input>,
    /// Files that their place shows to be no log, such as CloudTrail digests.
    pub passed_over: u64,
    /// Places that could not be listed, and why.
    pub unlisted: Vec<String>,
}

impl Found {
    pub fn extend(&mut self, mut more: Found) {
        // Their order does not matter, so the longer list stays where it is.
        if more.inputs.len() > self.inputs.len() {
            std::mem::swap(&mut self.inputs, &mut more.inputs);
        }
        self.inputs.extend(more.inputs);
        self.passed_over += more.passed_over;
        self.unlisted.extend(more.unlisted);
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
            let identity = about.version.map(|version| [name.clone(), version]);
            // The ledger files an input under its time, which must not change from run to run.
            let identity = identity.filter(|_| about.modified.is_some());
            let modified = about.modified.unwrap_or(now);
            Ok(Input {
                identity,
                size: about.size.unwrap_or(0),
                ..Input::unlisted(name, modified, Place::Url(input.into()))
            }
            .into())
        }
        Some((scheme, _)) => anyhow::bail!("{scheme}:// is not supported; give a file, a folder, s3:// or https://"),
    }
}
