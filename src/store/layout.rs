//! Where things are in the store.

use crate::model::{HOUR, Provider, Time, Window, hash_parts};

pub const CALLS: &str = "calls";
pub const ROLLUPS: &str = "rollups";
pub const PARTS: &str = "parts";
pub const COUNTS: &str = "counts";
pub const LEDGER: &str = "ledger";

/// The top folder of a key, such as [`CALLS`].
pub(super) fn top_folder_of(key: &str) -> &str {
    key.split('/').next().unwrap_or("")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub hour: Time,
    pub provider: Provider,
}

impl Partition {
    pub fn window(self) -> Window {
        Window::starting(self.hour, HOUR)
    }

    /// Such as `calls/provider=aws/day=2026-03-18/hour=04`, where `calls` is the `top_folder`.
    pub(super) fn folder(self, top_folder: &str) -> String {
        format!("{top_folder}/provider={}/{}", self.provider.name(), self.hour.format("day=%Y-%m-%d/hour=%H"))
    }

    /// The partition that a file is in, and the file's name without `.parquet`.
    pub(super) fn of_key(key: &str) -> Option<(Partition, &str)> {
        let names: Vec<&str> = key.strip_suffix(".parquet")?.split('/').collect();
        let [_top_folder, provider, day, hour, stem] = names[..] else { return None };
        let provider = Provider::named(provider.strip_prefix("provider=")?)?;
        let hour = format!("{}T{}:00:00Z", day.strip_prefix("day=")?, hour.strip_prefix("hour=")?).parse().ok()?;
        Some((Partition { hour, provider }, stem))
    }
}

/// One of an hour's numbered files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment {
    pub partition: Partition,
    pub number: u32,
}

impl Segment {
    /// `top_folder` is [`CALLS`] or [`PARTS`].
    pub(super) fn key(self, top_folder: &str) -> String {
        let number = if self.number == 0 { String::new() } else { format!("-{:04}", self.number) };
        format!("{}/{top_folder}{number}.parquet", self.partition.folder(top_folder))
    }

    pub(super) fn of_key(key: &str, top_folder: &str) -> Option<Segment> {
        let (partition, stem) = Partition::of_key(key)?;
        let number = match stem.split_once('-') {
            Some((_, digits)) => digits.parse().ok()?,
            None => 0,
        };
        // Building the key again rejects any stray file whose name only looks like a segment's.
        Some(Segment { partition, number }).filter(|segment| segment.key(top_folder) == key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RollupKind {
    /// Written in the store's format 1, which never folded. It names every member, however many there are.
    Format1,
    /// It names every member, since none needed folding.
    Unfolded,
    /// Rare members are grouped under `(others)`.
    Folded,
}

/// A rollup is named after the version of the file that it sums up, so a listing shows whether it is current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RollupName {
    pub segment: Segment,
    pub version_hash: u64,
    pub kind: RollupKind,
}

/// A short hash of the version of a file of calls, for the name of its rollup.
pub(super) fn version_hash(calls_version: &str) -> u64 {
    hash_parts(&[calls_version]) as u64
}

impl RollupName {
    pub fn key(self) -> String {
        let RollupName { segment: Segment { partition, number }, version_hash, kind } = self;
        let stem = match kind {
            RollupKind::Format1 => format!("{version_hash:016x}"),
            RollupKind::Unfolded => format!("{number:04}-{version_hash:016x}"),
            RollupKind::Folded => format!("{number:04}-{version_hash:016x}-folded"),
        };
        format!("{}/{stem}.parquet", partition.folder(ROLLUPS))
    }

    /// Parses a key that ends in `0001-HASH.parquet`, `0001-HASH-folded.parquet` or, in format 1, `HASH.parquet`.
    pub fn of_key(key: &str) -> Option<RollupName> {
        let (partition, stem) = Partition::of_key(key)?;
        let (number, version_hash, kind) = match stem.split('-').collect::<Vec<_>>()[..] {
            // In format 1 an hour had only one file, so the name has no number.
            [version_hash] => ("0", version_hash, RollupKind::Format1),
            [number, version_hash] => (number, version_hash, RollupKind::Unfolded),
            [number, version_hash, "folded"] => (number, version_hash, RollupKind::Folded),
            _ => return None,
        };
        let segment = Segment { partition, number: number.parse().ok()? };
        Some(RollupName { segment, version_hash: u64::from_str_radix(version_hash, 16).ok()?, kind })
    }
}
