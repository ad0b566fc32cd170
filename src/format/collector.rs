//! What reading an input yields.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_128;

use super::content_id::write_id_text;
use super::decode::Fault;
use super::record::timestamp::DateOrder;
use super::record::{ColumnOverride, Field};
use crate::model::{Amounts, Batch, Call, CallId, CountRow, Dim, LONGEST_FIELD, Provider, RecordKind, UNKNOWN};

/// How many bad records of one input are named.
const NAMED_PROBLEMS: usize = 5;
/// The line number of a problem that is about the whole input.
const NO_LINE: u64 = 0;

/// What the user, or the input's path, says about an input.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    /// For calls whose records name no account.
    pub account: Option<&'a str>,
    pub columns: &'a [ColumnOverride],
    pub date_order: Option<DateOrder>,
    /// For exports that do not show whose they are.
    pub provider: Option<Provider>,
    /// Whether each call is to come with its record.
    pub keeps_originals: bool,
}

impl Hints<'_> {
    /// Whether `--column` names the header of `field`, or says that it has none.
    pub(super) fn has_column_for(&self, field: Field) -> bool {
        self.columns.iter().any(|given| given.field == field)
    }
}

pub type CallHandler<'a> = &'a mut dyn FnMut(&Call);

/// Where one file's calls go.
pub trait Sink: Sync {
    fn hints(&self) -> Hints<'_>;
    /// Gives `work` a handler of calls that no other thread is using.
    fn with_handler(&self, work: &mut dyn FnMut(CallHandler));
    /// Takes some rows of an export of counts.
    fn take_counts(&self, provider: Provider, rows: &Batch<CountRow>);
    /// Forgets what it was given, since the archive that the file was in has turned out to be damaged.
    fn discard(self);
}

/// What the header of a `GROUP BY` says.
#[derive(Clone, Copy, Default)]
pub struct CountsSchema {
    /// Without a time column, every row has time zero.
    pub has_times: bool,
    /// The step that the time column's name implies. Failing that, a day if all its values are dates.
    pub implied_step: Option<i64>,
    pub logs_outcomes: bool,
    /// The export counts the distinct requests too.
    pub has_requests: bool,
    /// One caller's calls only, which must never stand for the account's.
    pub drill_down: bool,
    /// A hash of what its rows are grouped by, other than time.
    pub layout: Option<u32>,
}

/// Information that an input lacks or that was not read, which the user must be warned of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// No call has a principal.
    NoPrincipal,
    /// A field that looks like one of these was not read.
    Caller,
    Outcome,
    Count,
    /// Azure's records were counted with no status to tell a call's start from its end.
    Stages,
    /// Azure's status is a word that is not known, as in another language.
    Status,
}

/// What was found in one file, other than its calls.
#[derive(Default)]
pub struct ReadSummary {
    /// Records that describe a call, and those among them that have no id.
    pub calls: u64,
    pub without_ids: u64,
    /// Audit records that are not calls.
    pub not_calls: u64,
    /// Records of no audit log, and what the first one looks like.
    pub foreign: u64,
    pub looks_like: Option<String>,
    pub rejected: u64,
    /// The first few bad records, each with its line. They are shown to the user as warnings.
    pub problems: Vec<(u64, String)>,
    /// The first warning, and its line.
    pub warning: Option<(u64, String)>,
    /// Each kind of loss, and the key of the field that shows it.
    pub losses: BTreeMap<Loss, String>,
    pub(super) has_principals: bool,
    /// What was unclear about the records that could not be interpreted, such as which of two columns is the count.
    pub(super) ambiguity: Option<String>,
    /// The input is a log, even if it has no whole record.
    pub recognised: bool,
    /// Its last line is unfinished, as in a file that is still being written.
    pub torn: bool,
    /// Why its end is missing, if it is.
    pub incomplete: Option<String>,
    /// Why none of it can be used.
    pub refusal: Option<String>,
    pub counts: Option<CountsSchema>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Identification {
    Log,
    NotALog(String),
    Refused(String),
}

impl ReadSummary {
    /// Whether the input turned out to be a log, something else, or unusable.
    pub fn identification(&self) -> Identification {
        if let Some(cause) = &self.refusal {
            return Identification::Refused(cause.clone());
        }
        let has_records = self.calls + self.not_calls > 0;
        let is_damaged_log = self.recognised && self.rejected > 0;
        if has_records || is_damaged_log {
            return Identification::Log;
        }
        if let Some(what) = &self.looks_like {
            return Identification::NotALog(what.clone());
        }
        if self.recognised {
            return Identification::Log;
        }
        Identification::NotALog(match self.problems.first() {
            Some((_, problem)) => format!("text that is not readable JSON ({problem})"),
            None => "an empty file".into(),
        })
    }

    pub fn refused(cause: String) -> ReadSummary {
        ReadSummary { refusal: Some(cause), ..ReadSummary::default() }
    }

    /// Draws the conclusions that need the whole input.
    pub(super) fn draw_conclusions(&mut self) {
        self.report_ambiguity();
        self.note_if_no_principal();
    }

    /// Reports records that could not be interpreted, as when two columns may be the count. If the input gave no calls,
    /// it is refused. Otherwise its calls are kept, and the cause is listed with the bad records.
    fn report_ambiguity(&mut self) {
        let Some(cause) = self.ambiguity.take() else { return };
        if self.calls == 0 {
            self.refusal.get_or_insert(cause);
        } else {
            self.problems.push((NO_LINE, cause));
        }
    }

    fn note_if_no_principal(&mut self) {
        // The warning for `Loss::Caller` already says that principals are missing, and names the unread column.
        let is_already_reported = self.losses.contains_key(&Loss::Caller);
        if self.calls > 0 && !self.has_principals && !is_already_reported {
            self.losses.insert(Loss::NoPrincipal, String::new());
        }
    }

    /// Notes that the input is an export of counts. The first description is kept, but any row can set `logs_outcomes`.
    pub(super) fn note_counts(&mut self, counts: CountsSchema) {
        self.counts.get_or_insert(counts).logs_outcomes |= counts.logs_outcomes;
    }

    /// Notes that the input could not be read to its end. One that is only cut short keeps its calls, unless they are
    /// counts.
    pub(super) fn note_fault(&mut self, fault: Fault) {
        let cut_short = "it is cut short: the data ends in the middle".to_owned();
        match fault {
            Fault::Broken(cause) => self.refusal = Some(cause),
            // The missing rows of an export of counts would look like a time with few calls.
            Fault::CutShort if self.counts.is_some() || self.calls == 0 => self.refusal = Some(cut_short),
            Fault::CutShort => self.incomplete = Some(cut_short),
        }
    }

    /// Adds what was read from another piece of the same input.
    pub(super) fn merge(&mut self, other: ReadSummary) {
        self.calls += other.calls;
        self.without_ids += other.without_ids;
        self.not_calls += other.not_calls;
        self.foreign += other.foreign;
        self.rejected += other.rejected;
        self.recognised |= other.recognised;
        self.torn |= other.torn;
        self.looks_like = self.looks_like.take().or(other.looks_like);
        self.incomplete = self.incomplete.take().or(other.incomplete);
        self.refusal = self.refusal.take().or(other.refusal);
        self.has_principals |= other.has_principals;
        self.ambiguity = self.ambiguity.take().or(other.ambiguity);
        // Threads finish their pieces in any order, so the first warning is the one with the lowest line number.
        let warnings = [self.warning.take(), other.warning];
        self.warning = warnings.into_iter().flatten().min();
        self.losses.extend(other.losses);
        self.problems.extend(other.problems);
        self.problems.sort();
        self.problems.truncate(NAMED_PROBLEMS);
        if let Some(counts) = other.counts {
            self.note_counts(counts);
        }
    }
}

/// What a position in a message counts: `line 7` in text, or `row 7` in Parquet.
#[derive(Clone, Copy)]
pub enum PositionUnit {
    Line,
    Row,
}

impl PositionUnit {
    fn name(self) -> &'static str {
        match self {
            PositionUnit::Line => "line",
            PositionUnit::Row => "row",
        }
    }
}

/// Where a record is: its line or row, and its number if it is in a list.
#[derive(Clone, Copy)]
pub struct RecordPosition {
    pub unit: PositionUnit,
    pub line: u64,
    pub number: Option<u64>,
}

impl RecordPosition {
    pub fn line(line: u64) -> RecordPosition {
        RecordPosition { unit: PositionUnit::Line, line, number: None }
    }
}

/// How serious a problem with a record is.
#[derive(Clone, Copy, PartialEq)]
pub enum DiagnosticKind {
    Rejection,
    Warning,
    /// The record shows that the whole input cannot be used.
    Refusal,
}

/// Passes on the calls that are found in records, and counts everything else.
pub struct CallCollector<'a> {
    pub hints: Hints<'a>,
    pub summary: ReadSummary,
    handler: CallHandler<'a>,
    counted: BTreeMap<Provider, Batch<CountRow>>,
    /// Room for the text that a call with no id is known by.
    content: String,
    /// Diagnostics that wait for the container to say where their record was.
    pub pending_diagnostics: Vec<(DiagnosticKind, String)>,
}

impl<'a> CallCollector<'a> {
    pub fn new(hints: Hints<'a>, handler: CallHandler<'a>) -> CallCollector<'a> {
        CallCollector {
            hints,
            summary: ReadSummary::default(),
            handler,
            counted: BTreeMap::new(),
            content: String::new(),
            pending_diagnostics: Vec::new(),
        }
    }

    /// Gives `sink` the rows of counts that were held back, and returns the summary.
    pub fn into_summary(self, sink: &impl Sink) -> ReadSummary {
        self.counted.iter().for_each(|(provider, rows)| sink.take_counts(*provider, rows));
        self.summary
    }

    /// Makes a call fit to store, and passes it on: hides access keys, fills in a missing account, id or resource, and
    /// shortens long fields. With `amounts`, the record stands for many calls.
    pub fn call(&mut self, call: Call, amounts: Option<Amounts>) {
        let scrubbed = without_access_keys(call[Dim::Message]);
        // Bound again with a shorter lifetime, so that it can borrow `scrubbed`.
        let mut call: Call = call;
        call[Dim::Message] = scrubbed.as_deref().unwrap_or(call[Dim::Message]);
        if call[Dim::Account].is_empty() {
            call[Dim::Account] = self.hints.account.unwrap_or(UNKNOWN);
        }
        if amounts.is_none() && call.id == CallId::Absent {
            self.identify_by_content(&mut call);
            // The mark lets the store match this call with a failed copy from another export. It is set after the id,
            // because the id hashes `Dim::Record` and must not depend on the mark.
            if call.lacks_outcome {
                call[Dim::Record] = RecordKind::NoOutcome.name();
            }
        }
        if call[Dim::Resource].is_empty() {
            call[Dim::Resource] = call.named_in_request;
        }
        if call.fields.iter().all(|field| field.len() <= LONGEST_FIELD) {
            return self.keep(&mut call, amounts);
        }
        let cut =
            call.fields.map(|field| if field.len() > LONGEST_FIELD { cut_to_length(field) } else { field.into() });
        self.keep(&mut Call { fields: cut.each_ref().map(String::as_str), ..call }, amounts);
    }

    /// Gives a call that has no id a hash of its fields as one.
    fn identify_by_content(&mut self, call: &mut Call) {
        self.summary.without_ids += 1;
        write_id_text(&call.fields, &mut self.content);
        call.id = CallId::Content(xxh3_128(self.content.as_bytes()));
    }

    /// Sends a single call to the handler. A row of counts is held until `into_summary`, with only the fields that
    /// rollups have.
    fn keep(&mut self, call: &mut Call, amounts: Option<Amounts>) {
        self.summary.calls += 1;
        let Some(amounts) = amounts else { return (self.handler)(call) };
        call.fields[Dim::ROLLED_UP..].fill("");
        let counted = self.counted.entry(call.provider).or_default();
        let label_set = counted.intern(&call.fields);
        counted.rows.push(CountRow { time: call.time, label_set, amounts });
    }

    pub fn not_a_call(&mut self) {
        self.summary.not_calls += 1;
    }

    /// Counts a record that is not from an audit log. `what` says what it looks like.
    pub fn foreign(&mut self, what: &str) {
        self.summary.foreign += 1;
        self.summary.looks_like.get_or_insert_with(|| what.to_owned());
    }

    /// Counts a bad record of an audit log, and marks the input as a log.
    pub fn reject(&mut self, cause: String) {
        self.summary.recognised = true;
        self.reject_without_recognising(cause);
    }

    /// Counts a bad record, but unlike `reject` does not set `recognised`, so an unrelated file can still be reported
    /// as not a log. Only the first few causes are kept.
    pub fn reject_without_recognising(&mut self, cause: String) {
        self.summary.rejected += 1;
        if self.summary.problems.len() + self.pending_diagnostics.len() < NAMED_PROBLEMS {
            self.pending_diagnostics.push((DiagnosticKind::Rejection, cause));
        }
    }

    /// Adds the pending diagnostics to the summary, each after its record's position: `line 7, record 2: …`.
    pub fn assign_position(&mut self, RecordPosition { unit, line, number }: RecordPosition) {
        for (kind, text) in self.pending_diagnostics.drain(..) {
            let number = number.map_or(String::new(), |number| format!(", record {number}"));
            let text = format!("{} {line}{number}: {text}", unit.name());
            match kind {
                DiagnosticKind::Rejection => self.summary.problems.push((line, text)),
                DiagnosticKind::Warning => _ = self.summary.warning.get_or_insert((line, text)),
                DiagnosticKind::Refusal => _ = self.summary.refusal.get_or_insert(text),
            }
        }
    }
}

fn cut_to_length(field: &str) -> String {
    const MARK: &str = "…";
    [&field[..field.floor_char_boundary(LONGEST_FIELD - MARK.len())], MARK].concat()
}

/// The message with access key ids masked, since the store must not hold them. `None` if it has none.
fn without_access_keys(message: &str) -> Option<String> {
    static KEY: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new("A[KS]IA[A-Z0-9]{12,}").expect("the pattern is valid"));
    let has_key = !message.is_empty() && message.contains("IA") && KEY.is_match(message);
    has_key.then(|| KEY.replace_all(message, "(access key)").into_owned())
}
