//! A hash of a whole file, kept in its own footer. Other readers see only an entry of metadata.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use parquet::file::metadata::KeyValue;

const KEY: &str = "apihog.checksum";
const MARKER: &str = "xxh3-of-the-rest:";
const DIGITS: usize = 16;

/// Reserves the place that [`fill_in`] writes the checksum to.
pub fn blank() -> KeyValue {
    KeyValue::new(KEY.into(), format!("{MARKER}{}", "0".repeat(DIGITS)))
}

/// Where the checksum's digits are. Only the footer is searched, since it has no text from logs.
fn place(content: &[u8]) -> Option<Range<usize>> {
    // A file ends in the footer's length and four letters.
    let (rest, _letters) = content.split_last_chunk::<4>()?;
    let (body, length) = rest.split_last_chunk::<4>()?;
    let footer = body.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
    let start = footer + memchr::memmem::rfind(&body[footer..], MARKER.as_bytes())? + MARKER.len();
    (start + DIGITS <= body.len()).then_some(start..start + DIGITS)
}

/// Hashes all of the file except the checksum's own digits at `place`.
fn hash_around(content: &[u8], place: &Range<usize>) -> String {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    hasher.update(&content[..place.start]);
    hasher.update(&content[place.end..]);
    format!("{:016x}", hasher.digest())
}

pub fn fill_in(content: &mut [u8]) -> Result<()> {
    let place = place(content).context("the footer has no place for the checksum")?;
    let hash = hash_around(content, &place);
    content[place].copy_from_slice(hash.as_bytes());
    Ok(())
}

/// Fails if the checksum is wrong. Gives false if the file has none, as in format 1.
pub fn check(content: &[u8]) -> Result<bool> {
    let Some(place) = place(content) else { return Ok(false) };
    ensure!(hash_around(content, &place).as_bytes() == &content[place], "its checksum does not match its content");
    Ok(true)
}
