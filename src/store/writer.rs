//! Adds rows to an hour, which is a numbered sequence of files of bounded size.
//!
//! A row goes to the file that has its id, else to the first that is not full. A full file never gains an id, and the
//! next is created only after it. So however writers race, each id is in one file, and only the last one grows.
//!
//! An alias is a copy of an AWS cross-account call that is stored under another id than the call: see [`merge`].

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::duplicates::{self, DuplicateFinder, ProbableDuplicates};
use super::layout::{CALLS, Partition, Segment};
use super::parquet::{ParquetFile, Shape, encode_calls};
use super::{Store, merge};
use crate::blob::Entry;
use crate::model::{Batch, CallRow, Dim, Set};

/// Writes one hour's calls, or its start and outcome records.
pub struct HourWriter<'a> {
    store: &'a Store,
    /// `calls`, or `parts` for start and outcome records.
    top_folder: &'static str,
    partition: Partition,
    /// By their numbers.
    full: BTreeMap<u32, FullFile>,
    /// The first file that is not known to be full.
    last: u32,
    /// See [`merge::alias_ids`]. Of every row seen so far, since a copy may be in another file than its call.
    alias_ids: Set<u128>,
    duplicate_finder: DuplicateFinder,
    /// Whether the hour has rows with no id. `None` until its files have been looked at.
    has_rows_without_id: Option<bool>,
}

/// What is remembered of a full file, so that it is read whole only if it has a row's id.
struct FullFile {
    version: String,
    ids: Vec<u128>,
}

/// Rows on their way through the files.
struct Change<'a> {
    pending: Batch<CallRow>,
    /// Stored rows that are replaced, however detailed they are, or deleted.
    is_outdated: &'a dyn Fn(u128) -> bool,
}

/// What a file is after a change.
struct Merged {
    rows: Batch<CallRow>,
    is_full: bool,
    is_changed: bool,
    added: i64,
    /// The pending rows that are for later files.
    left: Vec<CallRow>,
}

/// What a change did to one file.
struct FileGrowth {
    /// Negative if the file lost rows.
    added: i64,
    is_full: bool,
}

impl Store {
    pub fn calls_writer(&self, partition: Partition) -> HourWriter<'_> {
        HourWriter::new(self, CALLS, partition)
    }
}

impl<'a> HourWriter<'a> {
    pub(super) fn new(store: &'a Store, top_folder: &'static str, partition: Partition) -> HourWriter<'a> {
        HourWriter {
            store,
            top_folder,
            partition,
            full: BTreeMap::new(),
            last: 0,
            alias_ids: Set::default(),
            duplicate_finder: DuplicateFinder::default(),
            has_rows_without_id: None,
        }
    }

    /// The counts of rows that were left out as likely, but not certain, duplicates.
    pub fn into_probable_duplicates(self) -> ProbableDuplicates {
        self.duplicate_finder.probable
    }

    /// Merges rows into the hour, and says how many of them were new.
    pub fn add(&mut self, batch: Batch<CallRow>) -> Result<i64> {
        self.replace(batch, &|_| false)
    }

    /// Merges rows into the hour, and deletes the stored rows whose id `is_outdated` or that turn out to be copies.
    /// Gives the net change in rows.
    pub(super) fn replace(&mut self, mut pending: Batch<CallRow>, is_outdated: &dyn Fn(u128) -> bool) -> Result<i64> {
        let files = self.files()?;
        let worse_copies = self.remove_duplicates(&mut pending, &files)?;
        // `apply` needs the full files' ids, to send each row to the file that already has its id.
        self.load_ids_of_full_files(files)?;
        // Mostly there are no worse copies, and then no stored id need be hashed.
        let is_worse_copy = |id: u128| !worse_copies.is_empty() && worse_copies.contains(&id);
        let should_delete = |id: u128| is_outdated(id) || is_worse_copy(id);
        let mut net_rows = self.apply(Change { pending, is_outdated: &should_delete })?;
        net_rows += self.drop_aliases_after_race()?;
        Ok(net_rows)
    }

    /// Deletes the aliases of calls that another writer has put in a full file since this writer read its ids. Gives
    /// the net change in rows, which is negative if any were deleted.
    fn drop_aliases_after_race(&mut self) -> Result<i64> {
        // An hour with no full file has only one file, and merging into that file has dropped its aliases.
        if self.full.is_empty() {
            return Ok(0);
        }
        let mut net_rows = 0;
        // The other writer may still be at work, so this repeats until a listing shows no new alias.
        loop {
            let has_new_aliases = self.load_ids_of_full_files(self.files()?)?;
            if !has_new_aliases {
                return Ok(net_rows);
            }
            // Even an empty change drops the aliases.
            net_rows += self.apply(Change { pending: Batch::default(), is_outdated: &|_| false })?;
        }
    }

    /// False if it writes start and outcome records.
    fn writes_whole_calls(&self) -> bool {
        self.top_folder == CALLS
    }

    /// The hour's files, by their numbers.
    fn files(&self) -> Result<BTreeMap<u32, Entry>> {
        let numbered = |entry: Entry| Some((Segment::of_key(&entry.key, self.top_folder)?.number, entry));
        Ok(self.store.blobs.list(&self.partition.folder(self.top_folder))?.into_iter().filter_map(numbered).collect())
    }

    /// Finds calls that are there twice because one input gave them no id. It drops the worse copy if that is pending,
    /// and gives the ids of the worse copies, so that stored ones can be deleted.
    fn remove_duplicates(&mut self, pending: &mut Batch<CallRow>, files: &BTreeMap<u32, Entry>) -> Result<Set<u128>> {
        // Start and outcome records are checked for duplicates later, when they are joined and written as calls.
        if !self.writes_whole_calls() || !self.any_row_lacks_id(pending, files)? {
            return Ok(Set::default());
        }
        let mut stored = Batch::default();
        for entry in files.values() {
            if let Some(rows) = self.store.read(entry, Shape::Calls, |file| file.calls())? {
                stored.append(&rows);
            }
        }
        Ok(self.duplicate_finder.remove(pending, &stored))
    }

    /// Whether a pending or a stored row has no id. The answer is remembered, so the files are searched at most once.
    fn any_row_lacks_id(&mut self, pending: &Batch<CallRow>, files: &BTreeMap<u32, Entry>) -> Result<bool> {
        let any_lacks_id = match self.has_rows_without_id {
            Some(true) => true,
            Some(false) => duplicates::has_rows_without_id(pending),
            None => duplicates::has_rows_without_id(pending) || self.any_stored_row_lacks_id(files)?,
        };
        self.has_rows_without_id = Some(any_lacks_id);
        Ok(any_lacks_id)
    }

    fn any_stored_row_lacks_id(&self, files: &BTreeMap<u32, Entry>) -> Result<bool> {
        for entry in files.values() {
            let look = |file: ParquetFile| Ok(duplicates::has_rows_without_id(&file.ids_with(&[Dim::LogId])?));
            if self.store.read(entry, Shape::Calls, look)? == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the ids of the full files that are new or have changed. Gives true if that added to `alias_ids`, in which
    /// case more rows may be duplicates.
    fn load_ids_of_full_files(&mut self, mut files: BTreeMap<u32, Entry>) -> Result<bool> {
        let aliases_before = self.alias_ids.len();
        // Every file before the last is full.
        if let Some((number, _)) = files.pop_last() {
            self.last = self.last.max(number);
        }
        files.retain(|number, entry| self.full.get(number).is_none_or(|known| known.version != entry.version));
        for (number, entry) in files {
            if let Some(rows) = self.store.read(&entry, Shape::Calls, |file| file.ids_with(&merge::LOGGED_IDS))? {
                self.note_full(number, entry.version, &rows);
            }
        }
        Ok(self.alias_ids.len() > aliases_before)
    }

    /// Remembers a full file's ids, so that it is read whole again only if a change affects one of them.
    fn note_full(&mut self, number: u32, version: String, rows: &Batch<CallRow>) {
        self.alias_ids.extend(merge::alias_ids(rows, self.partition.provider));
        self.full.insert(number, FullFile { version, ids: rows.rows.iter().map(|row| row.id).collect() });
    }

    /// Merges a change into the full files that have its ids, and then into the last file, starting new files as they
    /// fill. Gives the net change in rows.
    fn apply(&mut self, mut change: Change) -> Result<i64> {
        self.alias_ids.extend(merge::alias_ids(&change.pending, self.partition.provider));
        let mut added = 0;
        for number in self.affected_files(&change) {
            added += self.merge_into(number, &mut change)?.added;
        }
        loop {
            let growth = self.merge_into(self.last, &mut change)?;
            added += growth.added;
            if !growth.is_full {
                return Ok(added);
            }
            self.last += 1;
        }
    }

    /// The numbers of the full files that hold a pending id, a known alias or an outdated id.
    fn affected_files(&self, Change { pending, is_outdated }: &Change) -> Vec<u32> {
        if self.full.is_empty() {
            return Vec::new();
        }
        let ids: Set<u128> = pending.rows.iter().map(|row| row.id).chain(self.alias_ids.iter().copied()).collect();
        let is_affected = |file: &FullFile| file.ids.iter().any(|id| ids.contains(id) || is_outdated(*id));
        self.full.iter().filter(|(_, file)| is_affected(file)).map(|(number, _)| *number).collect()
    }

    /// Merges pending rows into one file, and leaves in `change` the rows that are for later files.
    fn merge_into(&mut self, number: u32, change: &mut Change) -> Result<FileGrowth> {
        let segment = Segment { partition: self.partition, number };
        let key = segment.key(self.top_folder);
        let (merged, version) = self.store.blobs.update(&key, |content| {
            let decode = |file: ParquetFile| Ok((file.calls()?, file.is_full));
            let (old, is_marked_full) = match content {
                Some(content) => self.store.parse(&key, content, Shape::Calls, decode)?,
                None => (Batch::default(), false),
            };
            // Every file before the last is full, whether or not it says so.
            let was_full = is_marked_full || number < self.last;
            let merged = self.merged(old, was_full, change);
            let new = if merged.is_changed { Some(encode_calls(&merged.rows, merged.is_full)?) } else { None };
            Ok((new, merged))
        })?;
        change.pending.rows = merged.left;
        let version = version.unwrap_or_default();
        if merged.is_changed && self.writes_whole_calls() {
            // If the hour's calls were pruned just now, this file holds only the new rows. Its rollup might then be
            // used in place of the rollup of all the pruned calls.
            let calls_pruned_before = self.store.watermark()?.calls;
            let hour = self.partition.hour;
            ensure!(hour >= calls_pruned_before, "the hour {hour} was pruned while being written; run again");
            self.store.roll_up(segment, &merged.rows, &version)?;
        }
        if merged.is_full {
            self.note_full(number, version, &merged.rows);
        }
        Ok(FileGrowth { added: merged.added, is_full: merged.is_full })
    }

    /// Works out a file's content after a change, and which pending rows do not fit. It has no side effects, since it
    /// is run again after a lost race.
    fn merged(&self, mut rows: Batch<CallRow>, was_full: bool, Change { pending, is_outdated }: &Change) -> Merged {
        let rows_before = rows.rows.len();
        let digest_before = rows.digest();
        let room = if was_full { 0 } else { self.store.full_file_bytes.saturating_sub(rows.weight()) };
        let (taken, left) = split_pending(pending, &rows.rows, room);
        rows.rows.retain(|row| !is_outdated(row.id));
        rows.append_rows(pending, taken.iter().copied());
        merge::drop_aliases(&mut rows, &self.alias_ids);
        merge::deduplicate(&mut rows, self.partition.provider);
        let added = rows.rows.len() as i64 - rows_before as i64;
        let is_full = was_full || !left.is_empty();
        let is_changed = is_full != was_full || rows.digest() != digest_before;
        Merged { rows, is_full, is_changed, added, left }
    }
}

/// Splits `pending` into the rows that a file takes, and those left for later files. It takes the rows that fit in
/// `room` bytes, and any other whose id is among those or its `stored` rows.
fn split_pending<'p>(
    pending: &'p Batch<CallRow>,
    stored: &[CallRow],
    room: usize,
) -> (Cow<'p, [CallRow]>, Vec<CallRow>) {
    let fitting = rows_that_fit(pending, room);
    if fitting == pending.rows.len() {
        return (Cow::Borrowed(pending.rows.as_slice()), Vec::new());
    }
    let ids: Set<u128> = stored.iter().chain(&pending.rows[..fitting]).map(|row| row.id).collect();
    let (taken, left): (Vec<CallRow>, Vec<CallRow>) = pending.rows.iter().partition(|row| ids.contains(&row.id));
    (Cow::Owned(taken), left)
}

/// How many of the batch's first rows it takes to fill `room` bytes. The text of each label set is counted once.
fn rows_that_fit(batch: &Batch<CallRow>, room: usize) -> usize {
    let mut seen = vec![false; batch.label_sets.len()];
    let mut bytes = 0;
    for (taken, row) in batch.rows.iter().enumerate() {
        if bytes >= room {
            return taken;
        }
        bytes += size_of::<CallRow>();
        if !seen[row.label_set as usize] {
            seen[row.label_set as usize] = true;
            bytes += batch.label_sets.get(row.label_set).len();
        }
    }
    batch.rows.len()
}
