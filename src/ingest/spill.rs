//! Sorts a run's calls into hours, in bounded memory: what does not fit waits in a temporary file.
//!
//! A call that its log gave no id gets one here, from its content and its rank. Its rank is the number of identical
//! calls before it in its file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::format::CallHandler;
use crate::model::{Batch, Call, CallId, CallRow, HOUR, Map, Measures, Set, Time, lock};
use crate::store::Partition;

/// Shared between the threads.
const MEMORY: usize = 96 << 20;
/// An hour is merged into the store this much at a time.
const MERGE_BATCH_BYTES: usize = 48 << 20;
const CALLS_BETWEEN_SIZE_CHECKS: u32 = 8192;
/// A row in a temporary file.
type RowWords = [[u8; 8]; 6];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bin {
    pub partition: Partition,
    /// Whether its rows are parts of calls, that is start and outcome records, and not whole calls.
    pub holds_parts: bool,
}

#[derive(Default)]
pub struct Spill {
    idle: Mutex<Vec<Collector>>,
}

/// One thread's calls.
#[derive(Default)]
struct Collector {
    batches: Map<Bin, Batch<CallRow>>,
    calls: u32,
    file: Option<Arc<Mutex<File>>>,
    written: Vec<(Bin, Extent)>,
    failure: Option<io::Error>,
}

/// A batch in a file: its rows, then each label set after its length.
struct Extent {
    file: Arc<Mutex<File>>,
    offset: u64,
    bytes: usize,
    rows: usize,
}

impl Spill {
    /// Runs `work` with a handler for the calls of `input`. No other thread uses the same collector meanwhile.
    pub fn with_handler(&self, input: u32, work: &mut dyn FnMut(CallHandler)) {
        let mut collector = lock(&self.idle).pop().unwrap_or_default();
        work(&mut |call| collector.add(call, input));
        lock(&self.idle).push(collector);
    }

    /// Regroups what all threads collected by bin, which is one provider's hour of calls or of their parts.
    pub fn into_bins(self) -> Result<Vec<(Bin, BinContents)>> {
        let mut bins: BTreeMap<Bin, BinContents> = BTreeMap::new();
        for collector in std::mem::take(&mut *lock(&self.idle)) {
            if let Some(failure) = collector.failure {
                return Err(failure).with_context(|| {
                    format!("cannot write to the temporary folder {}", std::env::temp_dir().display())
                });
            }
            for (bin, batch) in collector.batches {
                bins.entry(bin).or_default().held.push(batch);
            }
            for (bin, extent) in collector.written {
                bins.entry(bin).or_default().written.push(extent);
            }
        }
        Ok(bins.into_iter().collect())
    }
}

impl Collector {
    /// Files a call under its hour, and now and then spills to disk if this thread holds too much.
    fn add(&mut self, call: &Call, input: u32) {
        let (id, is_part) = match call.id {
            CallId::Whole(id) | CallId::Content(id) => (id, false),
            CallId::Part { group, record } => (u128::from(group) << 64 | u128::from(record), true),
            CallId::Absent => (0, false),
        };
        let partition = Partition { hour: call.time.floor(HOUR), provider: call.provider };
        let batch = self.batches.entry(Bin { partition, holds_parts: is_part }).or_default();
        let label_set = batch.intern(&call.fields);
        // Identical calls share such an id, until `assign_missing_ids` hashes each call's rank into it.
        let needs_rank = matches!(call.id, CallId::Content(_) | CallId::Absent);
        batch.rows.push(CallRow { id, time: call.time, label_set, measures: call.measures, input, needs_rank });
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(CALLS_BETWEEN_SIZE_CHECKS)
            && self.is_over_its_share()
            && let Err(failure) = self.write_out()
        {
            self.failure = Some(failure);
        }
    }

    fn is_over_its_share(&self) -> bool {
        let held: usize = self.batches.values().map(Batch::heap_bytes).sum();
        held > MEMORY / rayon::current_num_threads()
    }

    /// Moves all held batches to this thread's temporary file: for each, its rows and then its label sets.
    fn write_out(&mut self) -> io::Result<()> {
        let batches = std::mem::take(&mut self.batches);
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(Mutex::new(tempfile::tempfile()?))).clone(),
        };
        let mut locked = lock(&file);
        let mut out = BufWriter::with_capacity(256 << 10, &mut *locked);
        for (bin, batch) in batches {
            let offset = out.stream_position()?;
            for row in &batch.rows {
                out.write_all(pack(row).as_flattened())?;
            }
            for label_set in batch.label_sets.iter() {
                out.write_all(&(label_set.len() as u32).to_ne_bytes())?;
                out.write_all(label_set.as_bytes())?;
            }
            let bytes = (out.stream_position()? - offset) as usize;
            self.written.push((bin, Extent { file: file.clone(), offset, bytes, rows: batch.rows.len() }));
        }
        out.flush()
    }
}

impl Extent {
    /// Appends the spilled batch to `batch`. It is stored as its rows, and then each label set after its length.
    fn read_into(&self, batch: &mut Batch<CallRow>) -> io::Result<()> {
        let mut content = vec![0; self.bytes];
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut content)?;
        drop(file);
        let (row_bytes, label_set_bytes) = content.split_at(self.rows * size_of::<RowWords>());
        let (words, _) = row_bytes.as_chunks::<8>();
        let (rows, _): (&[RowWords], _) = words.as_chunks();
        batch.extend(label_sets_in(label_set_bytes), rows.iter().map(unpack));
        Ok(())
    }
}

/// The label sets in `bytes`, where each follows its length.
fn label_sets_in(mut bytes: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (length, after_length) = bytes.split_first_chunk()?;
        let (label_set, rest) = after_length.split_at(u32::from_ne_bytes(*length) as usize);
        bytes = rest;
        simdutf8::basic::from_utf8(label_set).ok()
    })
}

fn pack(row: &CallRow) -> RowWords {
    let halves = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let Measures { request_hash, micros } = row.measures;
    let words = [
        (row.id >> 64) as u64,
        row.id as u64,
        row.time.0 as u64,
        request_hash.map_or(0, u64::from),
        halves(row.label_set, row.input),
        halves(micros.map_or(0, u32::from), row.needs_rank.into()),
    ];
    words.map(u64::to_ne_bytes)
}

/// The inverse of [`pack`], which stores `None` as zero.
fn unpack(words: &RowWords) -> CallRow {
    let high_and_low = |word: u64| ((word >> 32) as u32, word as u32);
    let [id_high, id_low, time, request_hash, label_set_and_input, micros_and_needs_rank] =
        words.map(u64::from_ne_bytes);
    let (label_set, input) = high_and_low(label_set_and_input);
    let (micros, needs_rank) = high_and_low(micros_and_needs_rank);
    CallRow {
        id: u128::from(id_high) << 64 | u128::from(id_low),
        time: Time(time as i64),
        label_set,
        measures: Measures {
            request_hash: request_hash.try_into().ok(),
            micros: Measures::duration(i64::from(micros)),
        },
        input,
        needs_rank: needs_rank == 1,
    }
}

/// One bin's calls, wherever they are.
#[derive(Default)]
pub struct BinContents {
    held: Vec<Batch<CallRow>>,
    written: Vec<Extent>,
}

impl BinContents {
    /// All but the rows of `discarded` inputs, each with an id, in batches of bounded size.
    pub fn batches(mut self, discarded: &Set<u32>) -> impl Iterator<Item = Result<Batch<CallRow>>> {
        // Identical rows may fall in different batches and still need different ids, so the counts outlive a batch.
        let mut identical_rows_seen = Map::default();
        std::iter::from_fn(move || {
            if self.held.is_empty() && self.written.is_empty() {
                return None;
            }
            let mut batch = self.held.pop().unwrap_or_default();
            let filled = self.fill(&mut batch).context("cannot read back a temporary file");
            if !discarded.is_empty() {
                batch.rows.retain(|row| !discarded.contains(&row.input));
            }
            assign_missing_ids(&mut batch, &mut identical_rows_seen);
            Some(filled.map(|()| batch))
        })
    }

    /// Moves pieces from memory, and then from the temporary files, into `batch` until the next would exceed
    /// [`MERGE_BATCH_BYTES`]. An empty batch takes any piece.
    fn fill(&mut self, batch: &mut Batch<CallRow>) -> io::Result<()> {
        let has_room =
            |batch: &Batch<CallRow>, more: usize| batch.rows.is_empty() || batch.weight() + more <= MERGE_BATCH_BYTES;
        while let Some(piece) = self.held.pop_if(|piece| has_room(batch, piece.weight())) {
            batch.append(&piece);
        }
        while let Some(extent) = self.written.pop_if(|extent| has_room(batch, extent.bytes)) {
            extent.read_into(batch)?;
        }
        Ok(())
    }
}

/// Gives an id to each row that has none, from its content and its rank. So overlapping exports agree on ids, and a
/// tight loop is not collapsed.
fn assign_missing_ids(batch: &mut Batch<CallRow>, identical_rows_seen: &mut Map<u128, u32>) {
    if !batch.rows.iter().any(|row| row.needs_rank) {
        return;
    }
    // Such rows may differ in fields outside the content's hash, so sorting makes their ranks repeatable.
    batch.sort();
    for row in batch.rows.iter_mut().filter(|row| row.needs_rank) {
        let content_and_file = ranked_id(row, 0) ^ u128::from(row.input);
        let rank = identical_rows_seen.entry(content_and_file).or_default();
        row.id = ranked_id(row, *rank);
        row.needs_rank = false;
        *rank += 1;
    }
}

/// A hash of the row's content, its time and `rank`.
fn ranked_id(row: &CallRow, rank: u32) -> u128 {
    let parts = [row.id, u128::from(row.time.0 as u64) << 64 | u128::from(rank)];
    xxhash_rust::xxh3::xxh3_128(parts.map(u128::to_le_bytes).as_flattened())
}
