//! Lists the files that a location stands for.

use anyhow::Result;

use super::input::{Found, Input, InputLocation};
use super::location::Files;
use super::trail::TimeBounds;
use super::{local, s3};
use crate::blob::{Access, http};
use crate::model::{Time, hash_parts};

/// Lists the inputs at a location. `bounds` limits which days of a trail in S3 are listed.
pub fn find(files: &Files, access: &Access, bounds: TimeBounds, now: Time) -> Result<Found> {
    match files {
        Files::Stdin => Ok(Input::without_metadata("stdin".into(), now, InputLocation::Stdin).into()),
        Files::Path(path) => local::find(path, now),
        Files::S3(url) => s3::find(url, access, bounds, now),
        Files::Web(url) => Ok(on_the_web(url, now)),
    }
}

fn on_the_web(url: &str, now: Time) -> Found {
    let name = http::without_secrets(url);
    let metadata = match http::head(url) {
        Ok(metadata) => metadata,
        Err(cause) => return Found::failed(format!("{name} was left out: {cause:#}")),
    };
    // The ledger files an input under its modification time, so without one it gets no version and is always read.
    let version = if metadata.modified.is_some() { metadata.version } else { None };
    let modified = metadata.modified.unwrap_or(now);
    // The query may tell two inputs apart, but may be a secret, so only its hash goes into the name.
    let full_name = url.split_once('?').map(|(_, query)| format!("{name}?{:x}", hash_parts(&[query])));
    let input = Input::without_metadata(name, modified, InputLocation::Url(url.into()));
    Input { full_name, version, size: metadata.size.unwrap_or(0), ..input }.into()
}
