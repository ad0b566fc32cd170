//! Inputs on this machine.

use std::fs::{DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{Found, Input, Place, trail};
use crate::blob::describe_file;
use crate::model::Time;

pub fn find(input: &str, now: Time) -> Result<Found> {
    if Path::new(input).exists() || !input.contains(['*', '?', '[']) {
        return look_at(Path::new(input), true, now);
    }
    let invalid = || format!("{input} is not a valid pattern");
    // The glob crate would follow links round in circles, so what is below a `**` is walked, and matched afterwards.
    let (above, recursive) = input.split_once("**").map_or((input, false), |(above, _)| (above, true));
    let mut found = Found::default();
    for path in glob::glob(if above.is_empty() { "." } else { above }).with_context(invalid)? {
        found = found.joined(look_at(&path?, false, now)?);
    }
    if recursive {
        let pattern = glob::Pattern::new(input.trim_start_matches("./")).with_context(invalid)?;
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let matches = |path: &Path| pattern.matches_path_with(path, options);
        found.inputs.retain(|input| Path::new(input.name.trim_start_matches("./")).ancestors().any(matches));
    }
    ensure!(!found.inputs.is_empty(), "no file matches {input}");
    Ok(found)
}

/// `folder` is how the input's folder is spelled for messages and from anywhere, each ending in a separator.
fn describe(path: PathBuf, folder: &[String; 2], file: &str, metadata: &Metadata, named: bool) -> Input {
    let [name, full_name] = folder.each_ref().map(|folder| [folder, file].concat());
    Input::listed(name, Some(full_name), describe_file(String::new(), metadata), named, Place::File(path))
}

fn spellings(folder: &Path) -> [String; 2] {
    let full = std::env::current_dir().unwrap_or_default().join(folder);
    [folder, &full].map(|folder| folder.join("").to_string_lossy().into_owned())
}

fn look_at(path: &Path, named: bool, now: Time) -> Result<Found> {
    let metadata = std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(if metadata.is_dir() {
        walk(path, &[])
    } else if metadata.is_file() {
        let (folder, file) = (spellings(path.parent().unwrap_or(path)), path.file_name().unwrap_or_default());
        describe(path.into(), &folder, &file.to_string_lossy(), &metadata, named).into()
    } else {
        Input::unlisted(path.display().to_string(), now, Place::File(path.into())).into()
    })
}

/// A rerun spends its time here, so entries are looked at in parallel and through their open folder, not by path.
/// Hidden ones, such as a store or `.git`, are left out. `above` has the real folders that led here.
fn walk(folder: &Path, above: &[PathBuf]) -> Found {
    let unlisted = |path: &Path, cause: io::Error| Found::unlisted(format!("{}: {cause}", path.display()));
    let list =
        || io::Result::Ok((folder.canonicalize()?, std::fs::read_dir(folder)?.collect::<io::Result<Vec<DirEntry>>>()?));
    let (real, entries) = match list() {
        // A link that leads back up has nothing new.
        Ok((real, _)) if above.contains(&real) => return Found::default(),
        Ok(listed) => listed,
        Err(cause) => return unlisted(folder, cause),
    };
    let (above, spelled) = ([above, &[real]].concat(), spellings(folder));
    let add = |mut found: Found, entry: &DirEntry| {
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        match entry.metadata().and_then(|it| if it.is_symlink() { std::fs::metadata(&path) } else { Ok(it) }) {
            _ if name.starts_with('.') => {}
            Ok(it) if it.is_file() => found.inputs.push(describe(path, &spelled, &name, &it, false)),
            Ok(it) if it.is_dir() => {
                let mut inner = walk(&path, &above);
                if trail::is_beside_trail(&name) {
                    // Unless it is only the prefix of a trail.
                    let beside = inner.inputs.extract_if(.., |input| trail::account(&input.name).is_none());
                    inner.passed_over += beside.count() as u64;
                }
                found = found.joined(inner);
            }
            Ok(_) => {}
            Err(cause) => found = found.joined(unlisted(&path, cause)),
        }
        found
    };
    entries.par_iter().fold(Found::default, add).reduce(Found::default, Found::joined)
}
