//! Inputs on this machine.

use std::fs::{DirEntry, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{Found, Input, InputLocation, trail};
use crate::blob::describe_file;
use crate::model::Time;

/// Finds the files that a path or a glob stands for.
pub fn find(input: &str, now: Time) -> Result<Found> {
    let is_glob = !Path::new(input).exists() && input.contains(['*', '?', '[']);
    if is_glob {
        return find_matching(input, now);
    }
    let path = Path::new(input);
    let mut found = inputs_at(path, now, &|_| true)?;
    if !path.is_dir() {
        found.inputs = found.inputs.into_iter().map(Input::explicit).collect();
    }
    Ok(found)
}

/// Finds the files that the glob `input` matches, and those in the folders that it matches.
fn find_matching(input: &str, now: Time) -> Result<Found> {
    let invalid = || format!("{input} is not a valid pattern");
    let pattern = glob::Pattern::new(&without_dots(Path::new(input)).to_string_lossy()).with_context(invalid)?;
    // The glob crate would follow links round in circles, so what is below a `**` is walked, and matched afterwards.
    let (start, is_recursive) = match input.split_once("**") {
        Some(("", _)) => (".", true),
        Some((before, _)) => (before, true),
        None => (input, false),
    };
    let wanted = |path: &Path| !is_recursive || is_at_or_below_match(path, &pattern);
    let mut found = Found::default();
    for path in glob::glob(start).with_context(invalid)? {
        found = found.joined(inputs_at(&path?, now, &wanted)?);
    }
    ensure!(!found.inputs.is_empty(), "no file matches {input}");
    Ok(found)
}

/// The path without its `.` components.
fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// Whether `pattern` matches the path, or a folder that it is in.
fn is_at_or_below_match(path: &Path, pattern: &glob::Pattern) -> bool {
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    without_dots(path).ancestors().any(|it| pattern.matches_path_with(it, options))
}

/// Two spellings of a folder's path, each ending in a separator.
struct FolderNames {
    /// For messages.
    as_given: String,
    absolute: String,
}

impl FolderNames {
    fn of(folder: &Path) -> FolderNames {
        let absolute = std::env::current_dir().unwrap_or_default().join(folder);
        let spell = |folder: &Path| folder.join("").to_string_lossy().into_owned();
        FolderNames { as_given: spell(folder), absolute: spell(&absolute) }
    }
}

fn describe(path: PathBuf, folder: &FolderNames, file: &str, metadata: &Metadata) -> Input {
    let name = [folder.as_given.as_str(), file].concat();
    let full_name = [folder.absolute.as_str(), file].concat();
    Input::listed(name, Some(full_name), describe_file(String::new(), metadata), InputLocation::File(path))
}

/// Picks among the files in a folder.
type Wanted<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

/// The inputs at one path: the `wanted` files below a folder, a file itself, or else a stream such as a pipe.
fn inputs_at(path: &Path, now: Time, wanted: Wanted) -> Result<Found> {
    let metadata = std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(if metadata.is_dir() {
        walk(path, &[], wanted)
    } else if metadata.is_file() {
        let folder = FolderNames::of(path.parent().unwrap_or(path));
        let file = path.file_name().unwrap_or_default();
        describe(path.into(), &folder, &file.to_string_lossy(), &metadata).into()
    } else {
        Input::without_metadata(path.display().to_string(), now, InputLocation::File(path.into())).into()
    })
}

/// Finds the `wanted` files below a folder, except hidden ones such as a store or `.git`. `ancestors` has the real
/// paths that led here. A rerun spends its time here, so entries are read in parallel, through their open folder.
fn walk(folder: &Path, ancestors: &[PathBuf], wanted: Wanted) -> Found {
    let (real, entries) = match real_path_and_entries(folder) {
        Ok(listed) => listed,
        Err(cause) => return listing_failure(folder, cause),
    };
    // A link that leads back up has nothing new.
    if ancestors.contains(&real) {
        return Found::default();
    }
    let ancestors = [ancestors, &[real]].concat();
    let names = FolderNames::of(folder);
    let add = |found: Found, entry: &DirEntry| add_entry(found, entry, &names, &ancestors, wanted);
    entries.par_iter().fold(Found::default, add).reduce(Found::default, Found::joined)
}

fn real_path_and_entries(folder: &Path) -> io::Result<(PathBuf, Vec<DirEntry>)> {
    let real = folder.canonicalize()?;
    let entries = std::fs::read_dir(folder)?.collect::<io::Result<Vec<DirEntry>>>()?;
    Ok((real, entries))
}

fn listing_failure(path: &Path, cause: io::Error) -> Found {
    Found::failed(format!("{}: {cause}", path.display()))
}

/// Adds to `found` one file of `folder`, or all that is in one of its folders.
fn add_entry(mut found: Found, entry: &DirEntry, folder: &FolderNames, ancestors: &[PathBuf], wanted: Wanted) -> Found {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    if name.starts_with('.') {
        return found;
    }
    let path = entry.path();
    let followed = entry.metadata().and_then(|it| if it.is_symlink() { std::fs::metadata(&path) } else { Ok(it) });
    let metadata = match followed {
        Ok(metadata) => metadata,
        Err(cause) if wanted(&path) => return found.joined(listing_failure(&path, cause)),
        Err(_) => return found,
    };
    if metadata.is_dir() {
        let mut inner = walk(&path, ancestors, wanted);
        if trail::is_trail_sibling(&name) {
            // A folder such as `CloudTrail-Digest` holds no calls, unless a real trail has that name as its prefix.
            let beside = inner.inputs.extract_if(.., |input| trail::account(&input.name).is_none());
            inner.skipped += beside.count() as u64;
        }
        return found.joined(inner);
    }
    if metadata.is_file() && wanted(&path) {
        found.inputs.push(describe(path, folder, &name, &metadata));
    }
    found
}
