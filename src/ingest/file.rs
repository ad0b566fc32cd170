//! One file of an ingest, which is an input or is inside one, and where its calls go.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;

use super::Settings;
use super::counts::{self, ExportOutcome};
use super::export::IncomingExport;
use super::spill::Spill;
use crate::format::{CallHandler, Hints, Identification, ReadSummary, Sink};
use crate::model::{Batch, CountRow, Provider, Set, Time, lock};
use crate::source::{FileInfo, trail};
use crate::store::Store;

/// Calls carry their file's number. An input's is its index, and files in archives get those that follow.
pub struct FileNumbers {
    inputs: usize,
    /// The input of each file in an archive.
    archives: Mutex<Vec<usize>>,
    discarded: Mutex<Set<u32>>,
}

impl FileNumbers {
    pub fn new(inputs: usize) -> FileNumbers {
        FileNumbers { inputs, archives: Mutex::default(), discarded: Mutex::default() }
    }

    /// Gives a new file number to a file inside the archive `input`.
    pub fn for_archived_in(&self, input: usize) -> u32 {
        let mut archives = lock(&self.archives);
        archives.push(input);
        (self.inputs + archives.len() - 1) as u32
    }

    /// The index of the input that the file `number` is, or is inside.
    pub fn input_of(&self, number: u32) -> usize {
        let number = number as usize;
        if number < self.inputs { number } else { lock(&self.archives)[number - self.inputs] }
    }

    /// None of this file's calls are to be stored.
    pub fn discard(&self, number: u32) {
        lock(&self.discarded).insert(number);
    }

    pub fn discarded(&self) -> Set<u32> {
        lock(&self.discarded).clone()
    }
}

pub struct FileSink<'a> {
    file: FileInfo,
    number: u32,
    settings: &'a Settings,
    /// Later times are in the future.
    future_cutoff: Time,
    spill: &'a Spill,
    numbers: &'a FileNumbers,
    exports: Mutex<BTreeMap<Provider, IncomingExport<'a>>>,
}

pub struct FileReport {
    pub file: FileInfo,
    pub number: u32,
    pub reading: ReadSummary,
    /// One for each provider that it has counts of.
    pub exports: Vec<ExportOutcome>,
}

impl<'a> FileSink<'a> {
    pub fn new(
        file: FileInfo,
        number: u32,
        settings: &'a Settings,
        future_cutoff: Time,
        spill: &'a Spill,
        numbers: &'a FileNumbers,
    ) -> Self {
        FileSink { file, number, settings, future_cutoff, spill, numbers, exports: Mutex::default() }
    }

    /// Stores the file's exports of counts, if it has any, and gives its report.
    pub fn finish(self, reading: ReadSummary, store: &Store) -> Result<FileReport> {
        let exports = self.save_exports(&reading, store)?;
        Ok(FileReport { file: self.file, number: self.number, reading, exports })
    }

    /// Stores the file's counts, as one export for each provider. The result is empty for any other kind of file.
    fn save_exports(&self, reading: &ReadSummary, store: &Store) -> Result<Vec<ExportOutcome>> {
        let incoming = std::mem::take(&mut *lock(&self.exports));
        let Some(schema) = reading.counts else { return Ok(Vec::new()) };
        match reading.identification() {
            // A usable export of counts is identified as a log too.
            Identification::Log => {}
            // The tally tells the user why the file was left out.
            Identification::NotALog(_) | Identification::Refused(_) => return Ok(Vec::new()),
        }
        if incoming.is_empty() {
            return Ok(vec![ExportOutcome::warning_of_no_rows()]);
        }
        incoming.into_values().map(|export| counts::save(store, &self.file, schema, export, self.settings)).collect()
    }
}

impl Sink for FileSink<'_> {
    fn hints(&self) -> Hints<'_> {
        let given = self.settings.hints();
        Hints { account: trail::account(&self.file.name).or(given.account), ..given }
    }

    fn with_handler(&self, work: &mut dyn FnMut(CallHandler)) {
        self.spill.with_handler(self.number, work);
    }

    fn take_counts(&self, provider: Provider, rows: &Batch<CountRow>) {
        let export = || {
            let (snapshot, _) = counts::snapshot_window(&self.file, self.settings);
            IncomingExport::new(provider, self.settings.account.as_deref(), snapshot.start, self.future_cutoff)
        };
        lock(&self.exports).entry(provider).or_insert_with(export).add(rows);
    }

    fn discard(self) {
        self.numbers.discard(self.number);
    }
}
