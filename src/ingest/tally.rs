//! The account of an ingest: read = stored + duplicate + not a call + rejected.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::counts::ExportOutcome;
use super::file::FileReport;
use crate::format::{Identification, Loss, ReadSummary};
use crate::model::{Set, Time};
use crate::source::Found;
use crate::words::{count, plural};

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// Records and rows.
    pub read: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub not_a_call: u64,
    pub rejected: u64,
    /// The calls that the stored records and rows stand for.
    pub calls: u64,
    pub files_read: u64,
    /// Read by an earlier run.
    pub files_unchanged: u64,
    /// Found in a folder, and not a log.
    pub files_skipped: u64,
    /// Files of which some or all records were lost, for any reason. The summary calls them "with losses".
    pub files_unreadable: u64,
    pub warnings: Vec<String>,
    /// A message for each file that the user named and that is not a log.
    #[serde(skip)]
    pub not_a_log_errors: Vec<String>,
    /// Places that could not be listed. They count among the unreadable files too.
    #[serde(skip)]
    pub listing_failures: u64,
    /// How many of `files_unreadable` would give no more if they were read again.
    #[serde(skip)]
    pub files_with_permanent_losses: u64,
    #[serde(skip)]
    pub without_ids: u64,
    /// A snapshot was dated by a modification time or the clock.
    #[serde(skip)]
    pub dated_by_clock: bool,
    /// The first file that was skipped, and why.
    #[serde(skip)]
    pub first_skipped: Option<String>,
    /// Notes from finding the inputs, which a report must show.
    #[serde(skip)]
    pub input_notes: Vec<String>,
    /// Only some kinds of call were fetched.
    #[serde(skip)]
    pub is_filtered: bool,
    /// A service was queried for the window alone.
    #[serde(skip)]
    pub reads_no_history: bool,
    /// If time ran out while a trail's history was read, the time before which its calls are not all there.
    #[serde(skip)]
    pub history_cut_at: Option<Time>,
    /// The inputs of the current batch that were not stored in full.
    #[serde(skip)]
    pub(super) incomplete_inputs: Set<String>,
    #[serde(skip)]
    losses: BTreeMap<Loss, FilesWithLoss>,
}

/// The files that have one kind of loss.
#[derive(Debug)]
struct FilesWithLoss {
    first_name: String,
    /// The key of the field that shows the loss in the first file.
    key: String,
    files: u64,
}

/// From best to worst. An archive's status is the worst of its files'.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum FileStatus {
    NotALog,
    Complete,
    WithBadRecords,
    /// Its end is missing. What was read is kept, and the file is read again next time.
    Partial,
    Discarded,
}

impl Tally {
    /// Adds one file's counts and warnings to the tally, and says how well it was read.
    pub(super) fn add(&mut self, FileReport { file, reading, exports, .. }: FileReport) -> FileStatus {
        let name = &file.name;
        let identification = match exports.first() {
            Some(ExportOutcome::Refused(cause)) => Identification::Refused(cause.clone()),
            _ => reading.identification(),
        };
        let records = reading.calls + reading.not_calls + reading.foreign + reading.rejected;
        match identification {
            Identification::NotALog(what) if file.is_explicit => {
                let error = format!("{name} is not an audit log or an export of one: it looks like {what}");
                self.not_a_log_errors.push(error);
                return FileStatus::Discarded;
            }
            Identification::NotALog(what) => {
                self.files_skipped += 1;
                self.first_skipped.get_or_insert_with(|| format!("{name} looks like {what}"));
                return FileStatus::NotALog;
            }
            Identification::Refused(cause) => {
                self.files_unreadable += 1;
                self.read += records;
                self.rejected += records;
                self.warnings.push(format!("{name} was left out: {cause}"));
                return FileStatus::Discarded;
            }
            Identification::Log => self.files_read += 1,
        }
        self.read += records;
        self.not_a_call += reading.not_calls + reading.foreign;
        self.rejected += reading.rejected;
        self.without_ids += reading.without_ids;
        self.note_losses(name, &reading);
        self.warn_of_problems(name, &reading);
        self.note_exports(name, exports, reading.calls);
        self.note_status(&reading)
    }

    /// Counts the file under each kind of information that it lacks, so that each kind gets only one warning.
    fn note_losses(&mut self, name: &str, reading: &ReadSummary) {
        for (loss, key) in &reading.losses {
            let first = || FilesWithLoss { first_name: name.to_owned(), key: key.clone(), files: 0 };
            self.losses.entry(*loss).or_insert_with(first).files += 1;
        }
    }

    fn warn(&mut self, name: &str, text: &str) {
        self.warnings.push(format!("{name}: {text}"));
    }

    fn warn_of_problems(&mut self, name: &str, reading: &ReadSummary) {
        for (line, problem) in &reading.problems {
            if is_growing(reading) {
                let text = format!(
                    "line {line} is unfinished; if the file is still being written, it is read once it is whole"
                );
                self.warn(name, &text);
            } else {
                self.warn(name, problem);
            }
        }
        let unnamed = reading.rejected - reading.problems.len() as u64;
        if unnamed > 0 {
            self.warn(name, &format!("{} more were rejected", count(unnamed)));
        }
        if let Some((_, warning)) = &reading.warning {
            self.warn(name, warning);
        }
        if let Some(cause) = &reading.incomplete {
            self.warn(name, cause);
        }
    }

    /// Adds the calls and remarks of a file's exports of counts. Its `rows` count as stored if any call was new.
    fn note_exports(&mut self, name: &str, exports: Vec<ExportOutcome>, rows: u64) {
        let calls_before = self.calls;
        for export in exports {
            let ExportOutcome::Accepted { new_calls, remark, dated_by_clock, .. } = export else { continue };
            self.dated_by_clock |= dated_by_clock;
            self.calls += new_calls;
            if let Some(remark) = remark {
                self.warn(name, &remark);
            }
        }
        if self.calls > calls_before {
            self.stored += rows;
        }
    }

    /// Gives the status of a log, and counts it among the unreadable files if some of it is lost.
    fn note_status(&mut self, reading: &ReadSummary) -> FileStatus {
        if is_growing(reading) {
            return FileStatus::Partial;
        }
        if reading.incomplete.is_some() {
            self.files_unreadable += 1;
            return FileStatus::Partial;
        }
        if reading.rejected > 0 {
            self.files_unreadable += 1;
            self.files_with_permanent_losses += 1;
            return FileStatus::WithBadRecords;
        }
        FileStatus::Complete
    }

    /// The unreadable files that may give more if they are read again.
    pub(super) fn files_worth_retrying(&self) -> u64 {
        self.files_unreadable - self.files_with_permanent_losses
    }

    pub(super) fn note_listing(&mut self, found: Found) {
        let Found { skipped, failures, warnings, notes, is_filtered, reads_no_history, .. } = found;
        self.files_skipped += skipped;
        self.files_unreadable += failures.len() as u64;
        self.listing_failures += failures.len() as u64;
        self.warnings.extend(failures.into_iter().chain(warnings));
        self.input_notes.extend(notes);
        self.is_filtered |= is_filtered;
        self.reads_no_history |= reads_no_history;
    }

    /// Counts the calls that a merge added, and rejects the records that were `too_old` for a pruned store.
    pub(super) fn note_stored(&mut self, net_change_in_calls: i64, too_old: u64) {
        self.rejected += too_old;
        // The change can be negative, because a merge deletes stored calls that turn out to be duplicates.
        let growth = net_change_in_calls.max(0) as u64;
        // The store can grow by more than this run read: a killed run may have stored Azure or GCP start and outcome
        // records, which only this run turned into calls.
        let added = growth.min(self.records_unaccounted_for());
        // Each of these records is one call. Only a row of counts stands for more.
        self.stored += added;
        self.calls += added;
    }

    /// The records that were read, but are not yet counted as stored, not a call or rejected. Those that remain at the
    /// end are the duplicates.
    fn records_unaccounted_for(&self) -> u64 {
        self.read - self.stored - self.not_a_call - self.rejected
    }

    /// Warns of rows left out as likely duplicates. They may be real calls, so their file counts among those with
    /// losses (`files_unreadable`) although it was read in full. Rereading would not bring them back.
    pub(super) fn note_probable_duplicates(&mut self, input: Option<&str>, rows: u64) {
        self.files_unreadable += 1;
        self.files_with_permanent_losses += 1;
        self.warnings.push(format!(
            "left out {} of {}: another input has such calls at nearly the same times, and one of the two has no event ids, so \
             they may be the same. Export that one again with its ids or, if they are other calls, give it a store of its own",
            plural(rows, "row"),
            input.unwrap_or("the inputs")
        ));
    }

    /// Completes the tally: what is not otherwise accounted for was a duplicate. Adds the warnings about the whole run.
    pub(super) fn close(&mut self) {
        self.duplicate = self.records_unaccounted_for();
        if self.files_read > 0 && self.read == self.not_a_call && self.warnings.is_empty() {
            self.warnings.push(match self.read {
                0 => "no calls: the files that were read are logs with no records in them".into(),
                _ => "no calls: every record is of something else, such as a sign-in or a service's own event".into(),
            });
        }
        self.warnings.extend(self.loss_notes());
        if self.without_ids > 0 {
            self.warnings.push(format!(
                "{} no event id: identical ones in a file count as separate calls, and copies in other inputs are found by their time and content",
                plural(self.without_ids, "record") + if self.without_ids == 1 { " has" } else { " have" }
            ));
        }
    }

    /// The caveats about the inputs that a report must show.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.input_notes.clone();
        if let Some(time) = self.history_cut_at {
            notes.push(format!(
                "History was read only back to {}, as time ran out. Raise --time-limit, or keep a store with `apihog ingest`.",
                time.readable()
            ));
        }
        notes.extend(self.loss_notes());
        notes
    }

    fn loss_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (loss, FilesWithLoss { first_name, key, files }) in &self.losses {
            let others = if *files > 1 { format!(" and {}", plural(files - 1, "other file")) } else { String::new() };
            notes.push(format!("In {first_name}{others}, {}.", describe_loss(*loss, key)));
        }
        notes
    }

    /// Why there is nothing to work with, if no input was a usable log.
    pub fn nothing_usable(&self) -> Option<String> {
        if self.files_read + self.files_unchanged > 0 {
            return None;
        }
        if self.files_unreadable > 0 {
            return Some("no input could be read".into());
        }
        Some(match &self.first_skipped {
            Some(example) => {
                format!("none of the {} found is an audit log: {example}", plural(self.files_skipped, "file"))
            }
            None => "no log file was found there".into(),
        })
    }
}

/// Whether a file's only fault is an unfinished last line, as when it is still being written.
fn is_growing(reading: &ReadSummary) -> bool {
    reading.torn && reading.rejected == 1 && reading.incomplete.is_none()
}

/// `key` is that of the field which shows the loss.
fn describe_loss(loss: Loss, key: &str) -> String {
    let unread = |what: &str, effect: &str, role: &str| {
        format!(
            "`{key}` looks like {what} and was not read, so {effect}. If it is one, say so with --column {role}={key}"
        )
    };
    match loss {
        Loss::NoPrincipal => "no call has a principal, so callers are known only by their user agents, if at all".into(),
        Loss::Caller => unread("the name of a caller", "some calls have no principal", "principal"),
        Loss::Outcome => format!(
            "`{key}` seems to tell of failures and was not read, so they count as ok. If it holds each call's error code, say so with --column error={key}"
        ),
        Loss::Count => unread("a count of calls", "each record is one call", "count"),
        Loss::Stages => "there is no status, so the two or three records that Azure logs for a call each count as one. Export ActivityStatusValue too".into(),
        Loss::Status => format!("`{key}` has words that are not Azure's own, so those calls count as ok. Export ActivityStatusValue, or set the portal to English"),
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [read, stored, duplicate, not_a_call, rejected] =
            [self.read, self.stored, self.duplicate, self.not_a_call, self.rejected].map(count);
        write!(out, "{} read", plural(self.files_read, "file"))?;
        let others = [
            (self.files_unchanged, "read before"),
            (self.files_skipped, "skipped as not a log"),
            (self.files_unreadable, "with losses"),
        ];
        for (files, what) in others.into_iter().filter(|(files, _)| *files > 0) {
            write!(out, ", {} {what}", count(files))?;
        }
        write!(
            out,
            "\n{read} read = {stored} stored + {duplicate} duplicate + {not_a_call} not a call + {rejected} rejected"
        )?;
        if self.calls != self.stored {
            write!(out, " ({})", plural(self.calls, "call"))?;
        }
        Ok(())
    }
}
