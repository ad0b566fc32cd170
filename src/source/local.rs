//! Inputs on this machine.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Found, Input, Place, trail};
use crate::blob::describe_file;
use crate::model::Time;

pub fn find(input: &str, now: Time) -> Result<Found> {
    match std::fs::metadata(input) {
        Ok(metadata) if metadata.is_dir() => Ok(walk(Path::new(input))),
        Ok(metadata) if metadata.is_file() => Ok(describe(input.into(), &current_folder(), &metadata, true).into()),
        Ok(_) => Ok(Input::unlisted(input.into(), now, Place::File(input.into())).into()),
        Err(_) if input.contains(['*', '?', '[']) => {
            let mut found = Found::default();
            for path in glob::glob(input).with_context(|| format!("{input} is not a valid pattern"))? {
                found.extend(walk(&path?));
            }
            if found.inputs.is_empty() {
                bail!("no file matches {input}");
            }
            Ok(found)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {input}")),
    }
}

fn current_folder() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

fn describe(path: PathBuf, base: &Path, metadata: &Metadata, named: bool) -> Input {
    let (name, full_name) = (path.to_string_lossy().into_owned(), base.join(&path).to_string_lossy().into_owned());
    Input::listed(name, full_name, describe_file(String::new(), metadata), named, Place::File(path))
}

/// Hidden files and folders, such as a store or `.git`, are not looked at.
fn walk(root: &Path) -> Found {
    let (mut found, mut paths) = (Found::default(), Vec::new());
    let root_length = root.as_os_str().len();
    for entry in
        WalkDir::new(root).follow_links(true).into_iter().filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden())
    {
        match entry {
            Err(error) => found.unlisted.push(error.to_string()),
            Ok(entry) if !entry.file_type().is_file() => {}
            Ok(entry) if entry.path().to_string_lossy().get(root_length..).is_some_and(trail::is_beside_trail) => {
                found.passed_over += 1
            }
            Ok(entry) => paths.push(entry.into_path()),
        }
    }
    let base = current_folder();
    let look_at = |path: PathBuf| match std::fs::metadata(&path) {
        Ok(metadata) => rayon::iter::Either::Left(describe(path, &base, &metadata, false)),
        Err(error) => rayon::iter::Either::Right(format!("{}: {error}", path.display())),
    };
    let unreadable: Vec<String>;
    (found.inputs, unreadable) = paths.into_par_iter().partition_map(look_at);
    found.unlisted.extend(unreadable);
    found
}
