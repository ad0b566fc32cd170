//! Exports of counts. Each is kept whole and never changed; which of them count is decided when reading.
//!
//! A snapshot is an export whose rows have no times. Its date comes from elsewhere, such as its file's name.

use anyhow::Result;
use bytes::Bytes;

use super::Store;
use super::layout::COUNTS;
use crate::blob::Entry;
use crate::model::{Provider, SECOND, Time, Window};

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExportProperties {
    pub logs_outcomes: bool,
    /// It says how many different requests each row has.
    pub has_requests: bool,
    /// A snapshot's length, or its end, was not given and had to be assumed.
    pub assumed_period: bool,
    pub assumed_end: bool,
    /// The same for exports that have the same columns. Those stored before format 3 have none.
    pub layout: Option<u32>,
}

impl ExportProperties {
    /// The properties as they end a file's name, such as `.errors.requests`.
    fn suffix(self) -> String {
        let flags = [
            (self.logs_outcomes, ".errors"),
            (self.has_requests, ".requests"),
            (self.assumed_period, ".assumed-period"),
            (self.assumed_end, ".assumed-end"),
        ];
        let mut suffix: String = flags.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word).collect();
        if let Some(layout) = self.layout {
            suffix += &format!(".layout-{layout:08x}");
        }
        suffix
    }

    /// The inverse of [`ExportProperties::suffix`], given the words between its dots.
    fn of_words(words: &[&str]) -> ExportProperties {
        ExportProperties {
            logs_outcomes: words.contains(&"errors"),
            has_requests: words.contains(&"requests"),
            assumed_period: words.contains(&"assumed-period"),
            assumed_end: words.contains(&"assumed-end"),
            layout: words.iter().find_map(|word| u32::from_str_radix(word.strip_prefix("layout-")?, 16).ok()),
        }
    }
}

/// All of this is in the file's name, so that a listing is enough to plan a reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountsFile {
    pub source: String,
    pub provider: Provider,
    pub window: Window,
    /// The interval that each row covers. `None` for a snapshot, whose rows cover the whole window.
    pub interval: Option<i64>,
    pub exported_at: Time,
    pub properties: ExportProperties,
    pub digest: u64,
}

pub enum Saved {
    New,
    /// The store had the same counts before. The window is that of the copy that is kept, which may be the new one.
    Already(Window),
}

impl CountsFile {
    pub fn row_length(&self) -> i64 {
        self.interval.unwrap_or(self.window.length())
    }

    /// Such as `counts/source=nightly/START_END_3600s_EXPORTED_DIGEST.errors.parquet`, whose rows cover an hour each.
    pub fn key(&self) -> String {
        let [start, end] = [self.window.start, self.window.end].map(|time| time.format(TIME_FORMAT));
        let exported_at = self.exported_at.0;
        let interval = self.interval.map_or("snapshot".into(), |length| format!("{}s", length / SECOND));
        let properties = self.properties.suffix();
        let provider =
            if self.provider == Provider::Aws { String::new() } else { format!(".{}", self.provider.name()) };
        format!(
            "{COUNTS}/source={}/{start}_{end}_{interval}_{exported_at}_{:016x}{properties}{provider}.parquet",
            self.source, self.digest
        )
    }

    pub(super) fn of_key(key: &str) -> Option<CountsFile> {
        let (source, name) = key.strip_prefix(COUNTS)?.strip_prefix("/source=")?.split_once('/')?;
        let words: Vec<&str> = name.strip_suffix(".parquet")?.split(['_', '.']).collect();
        let [start, end, interval, exported_at, digest, ref properties @ ..] = words[..] else { return None };
        Some(CountsFile {
            source: source.to_owned(),
            provider: properties.iter().find_map(|word| Provider::named(word)).unwrap_or(Provider::Aws),
            window: Window::new(start.parse().ok()?, end.parse().ok()?),
            interval: if interval == "snapshot" {
                None
            } else {
                Some(interval.strip_suffix('s')?.parse::<u32>().ok()? as i64 * SECOND)
            },
            exported_at: Time(exported_at.parse().ok()?),
            properties: ExportProperties::of_words(properties),
            digest: u64::from_str_radix(digest, 16).ok()?,
        })
    }

    /// A sort key that puts exports with the same counts together, with the one to keep first: the earliest to end,
    /// then one that has request counts, then the first exported.
    fn keeping_order(&self) -> (u64, Time, bool, Time) {
        let lacks_requests = !self.properties.has_requests;
        (self.digest, self.window.end, lacks_requests, self.exported_at)
    }

    /// Whether this is `other` delivered again: the same counts, for the same time or as a snapshot with a later date.
    fn repeats(&self, other: &CountsFile) -> bool {
        let is_snapshot = self.interval.is_none();
        let is_later_snapshot = is_snapshot && self.window.end > other.window.end;
        self.digest == other.digest
            && (is_later_snapshot || (self.window, self.interval) == (other.window, other.interval))
    }

    /// Whether this export states an end, a period or request counts that `other` only assumed or lacks. Both must have
    /// the same counts.
    fn corrects(&self, other: &CountsFile) -> bool {
        if self.window.end != other.window.end {
            return other.properties.assumed_end && !self.properties.assumed_end;
        }
        let gives_period = other.properties.assumed_period && !self.properties.assumed_period;
        let gives_requests =
            self.window == other.window && self.properties.has_requests && !other.properties.has_requests;
        gives_period || gives_requests
    }

    /// Whether `stored`, which has the same counts, is at least as good as this export.
    fn adds_nothing_to(&self, stored: &CountsFile) -> bool {
        stored.corrects(self) || (self.repeats(stored) && !self.corrects(stored))
    }

    /// Whether `stored`, which has the same counts, is an earlier copy of this export. A stored snapshot always is,
    /// since its date is not part of its content. A stored export with times must have the same start.
    fn supersedes(&self, stored: &CountsFile) -> bool {
        let is_snapshot = stored.interval.is_none();
        is_snapshot || stored.window.start == self.window.start
    }
}

impl Store {
    /// Lists the exports that are not pruned, leaving out any that only repeats another.
    pub fn counts(&self) -> Result<Vec<(CountsFile, Entry)>> {
        let pruned_before = self.watermark()?.rollups;
        let listed =
            self.blobs.list(COUNTS)?.into_iter().filter_map(|entry| Some((CountsFile::of_key(&entry.key)?, entry)));
        let mut files: Vec<_> = listed.filter(|(file, _)| file.window.end > pruned_before).collect();
        // Repeats are left only by writers that raced or were killed.
        files.sort_by_key(|(file, _)| file.keeping_order());
        files.dedup_by(|(next, _), (kept, _)| next.repeats(kept));
        Ok(files)
    }

    pub fn remove_counts(&self, digest: u64) -> Result<()> {
        self.counts()?
            .iter()
            .filter(|(file, _)| file.digest == digest)
            .try_for_each(|(_, entry)| self.blobs.delete(&entry.key))
    }

    /// Stores an export unless an equal or better copy is there, and then deletes the copies that it supersedes.
    /// `file.digest` must cover the counts alone, and not the date that a snapshot was given.
    pub fn add_counts(&self, file: &CountsFile, content: Bytes) -> Result<Saved> {
        let same_counts: Vec<_> = self.counts()?.into_iter().filter(|(other, _)| other.digest == file.digest).collect();
        if let Some((stored, _)) = same_counts.iter().find(|(other, _)| file.adds_nothing_to(other)) {
            return Ok(Saved::Already(stored.window));
        }
        let key = file.key();
        self.blobs.overwrite(&key, content)?;
        for (other, entry) in &same_counts {
            if file.supersedes(other) && entry.key != key {
                self.blobs.delete(&entry.key)?;
            }
        }
        // A better copy of stored counts brings no new calls, so it is not `New`.
        Ok(if same_counts.is_empty() { Saved::New } else { Saved::Already(file.window) })
    }
}
