//! Source to store: read new inputs in parallel, merge each hour, then write the ledger.

mod commit;
mod counts;
mod export;
mod file;
mod file_name;
pub mod originals;
mod settings;
mod spill;
mod tally;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::time::Instant;

use anyhow::Result;
use rayon::prelude::*;
use tracing::info;

pub use settings::Settings;
pub use tally::Tally;

use crate::format::{self, ArchiveEntry, Content, ReadSummary};
use crate::model::{CLOCK_SKEW, DAY, Time};
use crate::source::feed::BatchResult;
use crate::source::{Found, HistoryDay, Input, Progress, Work, history, trail};
use crate::store::{LedgerEntry, ProbableDuplicates, Store};
use crate::threads::with_threads_for;
use crate::words;
use counts::ExportOutcome;
use file::{FileNumbers, FileReport, FileSink};
use spill::Spill;
use tally::FileStatus;

/// How many files' reports are held at once.
const FILES_AT_ONCE: usize = 8192;

/// An input's bytes, which move the progress bar as they are read.
struct ProgressReader<'a> {
    bytes: Box<dyn Read>,
    progress: &'a dyn Progress,
}

impl Read for ProgressReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(into).inspect(|&read| self.progress.advance(read as u64))
    }
}

/// What is noted of inputs as they are read, to be recorded once their calls are stored.
struct Pending {
    /// By input. `None` for an input that is to be read again next time.
    ledger_entries: Vec<Option<LedgerEntry>>,
    /// The end of the newest data in any export of counts.
    newest: Option<Time>,
}

/// One run of an ingest.
pub struct Ingest<'a> {
    store: &'a Store,
    settings: &'a Settings,
    progress: &'a dyn Progress,
    fingerprint: String,
    /// Later times are in the future.
    future_cutoff: Time,
    /// Records of pruned days.
    too_old: u64,
    pub tally: Tally,
}

pub fn ingest(
    store: &Store,
    mut found: Found,
    settings: &Settings,
    now: Time,
    progress: &dyn Progress,
) -> Result<Tally> {
    store.repair_future_watermark(now)?;
    let mut ingest = Ingest::new(store, settings, now, progress);
    let history = std::mem::take(&mut found.history);
    ingest.add(found)?;
    ingest.add_history(history)?;
    ingest.finish()
}

impl<'a> Ingest<'a> {
    pub fn new(store: &'a Store, settings: &'a Settings, now: Time, progress: &'a dyn Progress) -> Ingest<'a> {
        let fingerprint = settings.fingerprint();
        let future_cutoff = now + CLOCK_SKEW;
        Ingest { store, settings, progress, fingerprint, future_cutoff, too_old: 0, tally: Tally::default() }
    }

    /// Reads and stores the inputs that were found, and says whether any could not be listed or read.
    pub fn add(&mut self, found: Found) -> Result<BatchResult> {
        let mut tally = std::mem::take(&mut self.tally);
        let listing_failures_before = tally.listing_failures;
        let worth_retrying_before = tally.files_worth_retrying();
        let added = found.into_batches().try_for_each(|batch| self.add_batch(batch, &mut tally));
        let result = BatchResult {
            is_fully_listed: tally.listing_failures == listing_failures_before,
            has_retryable_losses: tally.files_worth_retrying() > worth_retrying_before,
            incomplete_inputs: std::mem::take(&mut tally.incomplete_inputs),
            nothing_usable: tally.nothing_usable(),
        };
        self.tally = tally;
        added.map(|()| result)
    }

    /// Reads and stores the new inputs of one listing.
    fn add_batch(&mut self, mut batch: Found, tally: &mut Tally) -> Result<()> {
        let inputs = self.unread(std::mem::take(&mut batch.inputs), tally)?;
        info!(new = inputs.len(), read_before = tally.files_unchanged, "listed");
        tally.note_listing(batch);
        if !inputs.is_empty() {
            self.too_old += self.read_and_store(inputs, tally)?;
        }
        Ok(())
    }

    /// Reads the days before the window, newest first, until the time for history is up.
    fn add_history(&mut self, days: Vec<HistoryDay>) -> Result<()> {
        let Some(mut complete_from) = history::window_complete_from(&days) else { return Ok(()) };
        let began = Instant::now();
        let limit = self.settings.time_for_history;
        let length = words::duration(limit.as_micros() as i64);
        self.progress.say(&format!("reading the days before the window as history, for at most about {length}"));
        for batch in history::batches(days) {
            if began.elapsed() >= limit && !batch.found.inputs.is_empty() {
                self.tally.history_cut_at = Some(complete_from);
                break;
            }
            self.add(batch.found)?;
            complete_from = batch.complete_from;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tally> {
        let Ingest { store, too_old, mut tally, .. } = self;
        if !store.is_temporary() {
            store.refresh_rollups()?;
        }
        if too_old > 0 {
            let records = words::plural(too_old, "record");
            let day = store.watermark()?.calls.date();
            let warning =
                format!("{records} from before {day} were rejected, because the store is pruned up to that day");
            tally.warnings.push(warning);
        }
        tally.close();
        Ok(tally)
    }

    /// The ledger's entry for an input that was read with these settings, and ended with `status`. `None` if it is to
    /// be read again next time, as one with no version always is.
    fn ledger_entry(&self, input: &Input, status: FileStatus) -> Option<LedgerEntry> {
        let is_log = match status {
            FileStatus::NotALog => false,
            FileStatus::Complete => true,
            // Reading it again would give the same, and a nightly job should not fail for ever.
            FileStatus::WithBadRecords if self.settings.unattended => true,
            FileStatus::WithBadRecords | FileStatus::Partial | FileStatus::Discarded => return None,
        };
        let [name, version] = input.identity()?;
        Some(LedgerEntry::new(input.modified, [name, version, &self.fingerprint], is_log))
    }

    /// The inputs still to read, sorted and without repeats. Leaves out those in the ledger, and a trail's files from
    /// pruned days.
    fn unread(&self, mut inputs: Vec<Input>, tally: &mut Tally) -> Result<Vec<Input>> {
        if inputs.is_empty() {
            return Ok(inputs);
        }
        let ledger = self.store.ledger(inputs.iter().map(|it| it.modified))?;
        let watermark = self.store.watermark()?;
        let is_recorded = |entry: Option<LedgerEntry>| entry.is_some_and(|entry| ledger.has(entry));
        let is_done = |input: &Input| {
            if is_recorded(self.ledger_entry(input, FileStatus::Complete)) {
                return true;
            }
            // A file that the user named is read even if it was no log before, or is from a pruned day.
            if input.is_explicit {
                return false;
            }
            let is_known_to_be_no_log = is_recorded(self.ledger_entry(input, FileStatus::NotALog));
            is_known_to_be_no_log || trail::delivery_day(&input.name).is_some_and(|day| day + DAY <= watermark.calls)
        };
        let before = inputs.len();
        inputs.retain(|input| !is_done(input));
        tally.files_unchanged += (before - inputs.len()) as u64;
        inputs.sort_unstable_by(|a, b| (&a.name, a.full_name()).cmp(&(&b.name, b.full_name())));
        inputs.dedup_by(|a, b| a.name == b.name && a.full_name() == b.full_name());
        Ok(inputs)
    }

    /// Reads and stores the inputs, and says how many records were of pruned days.
    fn read_and_store(&self, inputs: Vec<Input>, tally: &mut Tally) -> Result<u64> {
        let spill = Spill::default();
        let file_numbers = FileNumbers::new(inputs.len());
        let Pending { mut ledger_entries, newest } = self.read_all(&inputs, &spill, &file_numbers, tally)?;
        let names: Vec<String> = inputs.into_iter().map(|input| input.name).collect();

        info!("merging into the store");
        let committed = commit::commit(self.store, spill, &file_numbers.discarded(), self.future_cutoff)?;
        info!(calls = committed.added, "stored");
        tally.note_stored(committed.added, committed.too_old);
        self.report_probable_duplicates(
            &committed.probable_duplicates,
            &names,
            &file_numbers,
            tally,
            &mut ledger_entries,
        );
        if self.store.is_temporary() {
            return Ok(committed.too_old);
        }
        if let Some(source) = &self.settings.source {
            // A record from the future does not make its source fresh. Its file is read again, for when its time comes.
            for &file in &committed.future_files {
                ledger_entries[file_numbers.input_of(file)] = None;
            }
            self.note_freshness(source, newest.max(committed.newest))?;
        }
        self.store.add_to_ledger(&ledger_entries.into_iter().flatten().collect::<Vec<_>>())?;
        Ok(committed.too_old)
    }

    /// Warns of the rows that were left out as probable duplicates. Their inputs are not stored in full, so they lose
    /// their ledger entries and are read again next time. `names` and `ledger_entries` are by input.
    fn report_probable_duplicates(
        &self,
        duplicates: &ProbableDuplicates,
        names: &[String],
        file_numbers: &FileNumbers,
        tally: &mut Tally,
        ledger_entries: &mut [Option<LedgerEntry>],
    ) {
        for (&file, &rows) in &duplicates.rows {
            let Some(file) = file else {
                // These calls were joined from several records, so they have no single input.
                tally.note_probable_duplicates(None, rows);
                continue;
            };
            let input_index = file_numbers.input_of(file);
            tally.note_probable_duplicates(Some(names[input_index].as_str()), rows);
            // The warning fails the run. A nightly job keeps the entry, or it would reread and fail every night.
            if !self.settings.unattended {
                ledger_entries[input_index] = None;
            }
        }
    }

    /// Moves the end of a source's data forward to `newest`. An end that lies in the future is forgotten.
    fn note_freshness(&self, source: &str, newest: Option<Time>) -> Result<()> {
        self.store.update_source(source, |state| {
            let before = state.newest.filter(|time| *time <= self.future_cutoff);
            state.newest = before.max(newest);
        })?;
        Ok(())
    }

    /// Reads the inputs in parallel, and tallies them in order.
    fn read_all(&self, inputs: &[Input], spill: &Spill, numbers: &FileNumbers, tally: &mut Tally) -> Result<Pending> {
        let remote = inputs.iter().any(Input::is_remote);
        let mut pending = Pending { ledger_entries: Vec::new(), newest: None };
        let bytes: u64 = inputs.iter().map(|input| input.size).sum();
        info!(files = inputs.len(), bytes, "reading");
        self.progress.expect(Work::Bytes(bytes));
        for some in inputs.chunks(FILES_AT_ONCE) {
            let inputs_done = pending.ledger_entries.len();
            let read = |(at, input): (usize, &Input)| self.read(input, inputs_done + at, spill, numbers);
            let outcomes: Result<Vec<_>> =
                with_threads_for(remote, || some.par_iter().enumerate().with_max_len(8).map(read).collect());
            for (input, files) in some.iter().zip(outcomes?) {
                self.note_input(input, files, numbers, tally, &mut pending);
            }
        }
        self.progress.finish();
        Ok(pending)
    }

    /// Tallies the files of one input, and adds its ledger entry and the end of its exports to `pending`. The
    /// entry is `None` if the next run must read the input again.
    fn note_input(
        &self,
        input: &Input,
        files: Vec<FileReport>,
        numbers: &FileNumbers,
        tally: &mut Tally,
        pending: &mut Pending,
    ) {
        let exports_end = files.iter().flat_map(|file| &file.exports).filter_map(ExportOutcome::end).max();
        let is_far_in_future = exports_end.is_some_and(|end| self.is_over_a_day_ahead(end));
        if !is_far_in_future && let Some(end) = exports_end {
            // A daily row for today ends at the coming midnight, but has data only up to now.
            let end_so_far = end.min(self.future_cutoff);
            pending.newest = pending.newest.max(Some(end_so_far));
        }

        let status = tally_files(input, files, numbers, tally);
        let records_source_freshness = self.settings.source.is_some();
        // The export's end was left out of `newest` above. A later run must record that end, once it is near enough.
        let must_be_read_again = is_far_in_future && records_source_freshness;
        let ledger_entry = match status {
            Some(status) if !must_be_read_again => self.ledger_entry(input, status),
            _ => None,
        };
        pending.ledger_entries.push(ledger_entry);
    }

    /// Whether an export's `end` is more than a day past `future_cutoff`. Up to a day is normal, because the export's
    /// last row may cover a day that has only begun.
    fn is_over_a_day_ahead(&self, end: Time) -> bool {
        end > self.future_cutoff + DAY
    }

    /// Reads one input, and reports on each file in it. Exports of counts are stored at once; calls wait in `spill`.
    fn read(&self, input: &Input, index: usize, spill: &Spill, numbers: &FileNumbers) -> Result<Vec<FileReport>> {
        let sink_for = |archived: &ArchiveEntry| {
            let number = if archived.path.is_empty() { index as u32 } else { numbers.for_archived_in(index) };
            FileSink::new(
                input.file(&archived.path, archived.modified),
                number,
                self.settings,
                self.future_cutoff,
                spill,
                numbers,
            )
        };
        let files = match input.open() {
            Ok((bytes, file)) => {
                let reader = ProgressReader { bytes, progress: self.progress };
                format::read(Content { bytes: Box::new(reader), file }, &sink_for)
            }
            Err(cause) => vec![(sink_for(&ArchiveEntry::default()), ReadSummary::refused(format!("{cause:#}")))],
        };
        files.into_iter().map(|(sink, reading)| sink.finish(reading, self.store)).collect()
    }
}

/// Adds the files of one input to the tally, and gives the worst status among them.
fn tally_files(input: &Input, files: Vec<FileReport>, numbers: &FileNumbers, tally: &mut Tally) -> Option<FileStatus> {
    let mut worst: Option<FileStatus> = None;
    for file in files {
        let number = file.number;
        let status = tally.add(file);
        if status == FileStatus::Discarded {
            numbers.discard(number);
        }
        worst = worst.max(Some(status));
    }
    if worst >= Some(FileStatus::Partial) {
        tally.incomplete_inputs.insert(input.name.clone());
    }
    worst
}
