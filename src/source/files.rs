//! Lists the files that a location stands for.

use anyhow::Result;

use super::input::{Found, Input, InputLocation};
use super::location::Files;
use super::trail::Reach;
use super::{local, s3};
use crate::blob::{Access, http};
use crate::model::{Time, hash_parts};

/// Lists the inputs at a location. `reach` limits which days of a trail in S3 are listed.
pub fn find(files: &Files, access: &Access, reach: Reach, now: Time) -> Result<Found> {
    match files {
        Files::Stdin => Ok(Input::unlisted("stdin".into(), now, InputLocation::Stdin).into()),
        Files::Path(path) => local::find(path, now),
        Files::S3(url) => s3::find(url, access, reach, now),
        Files::Web(url) => Ok(on_the_web(url, now)),
    }
}

fn on_the_web(url: &str, now: Time) -> Found {
    let name = http::without_secrets(url);
    let about = match http::head(url) {
        Ok(about) => about,
        Err(cause) => return Found::unlisted(format!("{name} was left out: {cause:#}")),
    };
    // The ledger files an input under its modification time, so without one it gets no version and is always read.
    let version = if about.modified.is_some() { about.version } else { None };
    let modified = about.modified.unwrap_or(now);
    // The query may tell two inputs apart, but may be a secret, so only its hash goes into the name.
    let full_name = url.split_once('?').map(|(_, query)| format!("{name}?{:x}", hash_parts(&[query])));
    let input = Input::unlisted(name, modified, InputLocation::Url(url.into()));
    Input { full_name, version, size: about.size.unwrap_or(0), ..input }.into()
}
