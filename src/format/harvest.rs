//! What reading an input yields, and how the threads that share a big one add it up.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::decode::Fault;
use super::{ColumnOverride, DateOrder};
use crate::model::{Batch, Call, CallId, Dim, LONGEST_FIELD, LONGEST_MESSAGE, Row, UNKNOWN, lock};

/// How many bad records of one input are named.
const NAMED_PROBLEMS: usize = 5;

/// What the user, or the input's path, says about an input.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// For calls whose records name no account.
    pub account: Option<&'a str>,
    pub columns: &'a [ColumnOverride],
    pub date_order: Option<DateOrder>,
}

pub type Receiver<'a> = &'a mut dyn FnMut(&Call);

pub trait Sink: Sync {
    /// Gives `work` a receiver of calls that no other thread is using.
    fn lend(&self, work: &mut dyn FnMut(Receiver));
    /// Takes some rows of an export of counts.
    fn take_counts(&self, rows: &Batch);
}

/// What the header of a `GROUP BY` says.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Without a time column, every row has time zero.
    pub timed: bool,
    /// The bucket that the time column's name implies.
    pub named_bucket: Option<i64>,
    pub has_errors: bool,
    /// One caller's calls only, which must never stand for the account's.
    pub drill_down: bool,
}

#[derive(Default)]
pub struct Reading {
    /// Records that describe a call, and those among them that have no id.
    pub calls: u64,
    pub without_ids: u64,
    /// Audit records that are not calls.
    pub not_calls: u64,
    /// Records of no audit log, and what the first one looks like.
    pub foreign: u64,
    pub looks_like: Option<String>,
    pub rejected: u64,
    /// The first few bad records, by line.
    pub problems: Vec<(u64, String)>,
    pub warnings: BTreeSet<String>,
    /// The input is a log, even if it has no whole record.
    pub recognised: bool,
    /// Its last line is unfinished, as in a file that is still being written.
    pub torn: bool,
    /// Why its end is missing, if it is.
    pub incomplete: Option<String>,
    /// Why none of it can be used.
    pub refusal: Option<String>,
    pub counts: Option<Counts>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Log,
    NotALog(String),
    Refused(String),
}

impl Reading {
    pub fn verdict(&self) -> Verdict {
        let has_records = self.calls + self.not_calls > 0;
        let is_damaged_log = self.recognised && self.rejected > 0;
        match (&self.refusal, &self.looks_like) {
            (Some(cause), _) => Verdict::Refused(cause.clone()),
            (None, Some(what)) if !has_records && !is_damaged_log => Verdict::NotALog(what.clone()),
            _ if has_records || self.recognised => Verdict::Log,
            _ => Verdict::NotALog(match self.problems.first() {
                Some((_, problem)) => format!("text that is not readable JSON ({problem})"),
                None => "an empty file".into(),
            }),
        }
    }

    pub(super) fn note_fault(&mut self, fault: Fault) {
        let cut_short = "it is cut short: the data ends in the middle".to_owned();
        match fault {
            Fault::Broken(cause) => self.refusal = Some(cause),
            // Part of a GROUP BY would pass for a quiet night.
            Fault::CutShort if self.counts.is_some() || self.calls == 0 => self.refusal = Some(cut_short),
            Fault::CutShort => self.incomplete = Some(cut_short),
        }
    }

    fn absorb(&mut self, other: Reading) {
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
        self.warnings.extend(other.warnings);
        self.problems.extend(other.problems);
        self.problems.sort();
        self.problems.truncate(NAMED_PROBLEMS);
        self.counts = self.counts.or(other.counts);
    }
}

/// Where a format puts what it finds in a record.
pub struct Harvest<'a> {
    pub origin: &'a Origin<'a>,
    pub reading: Reading,
    receiver: Receiver<'a>,
    counted: Batch,
    /// Causes that wait for the reader, which alone knows the place.
    unplaced: Vec<String>,
    /// How many wrappers the present record is inside.
    pub wrapping: usize,
}

impl Harvest<'_> {
    pub fn call(&mut self, call: Call) {
        self.counted_call(call, None);
    }

    /// With a `count`, the record stands for that many calls.
    pub fn counted_call(&mut self, call: Call, count: Option<u64>) {
        let scrubbed = without_access_keys(call[Dim::Message]);
        let mut call: Call = call;
        let message = scrubbed.as_deref().unwrap_or(call[Dim::Message]);
        call[Dim::Message] = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        if call[Dim::Account].is_empty() {
            call[Dim::Account] = self.origin.account.unwrap_or(UNKNOWN);
        }
        for field in call.fields.iter_mut().filter(|field| field.len() > LONGEST_FIELD) {
            *field = &field[..field.floor_char_boundary(LONGEST_FIELD)];
        }
        self.reading.calls += 1;
        match count {
            None => {
                self.reading.without_ids += u64::from(call.id == CallId::Absent);
                (self.receiver)(&call);
            }
            Some(count) => {
                call.fields[Dim::ROLLED_UP..].fill("");
                let profile = self.counted.intern(&call.fields);
                self.counted.rows.push(Row::counted(profile, call.time, count, 0));
            }
        }
    }

    pub fn not_a_call(&mut self) {
        self.reading.not_calls += 1;
    }

    pub fn foreign(&mut self, what: &str) {
        self.reading.foreign += 1;
        self.reading.looks_like.get_or_insert_with(|| what.to_owned());
    }

    /// For a record that is known to be of an audit log.
    pub fn reject(&mut self, cause: String) {
        self.reading.recognised = true;
        self.reject_text(cause);
    }

    /// For text that may be of anything.
    pub fn reject_text(&mut self, cause: String) {
        self.reading.rejected += 1;
        if self.reading.problems.len() + self.unplaced.len() < NAMED_PROBLEMS {
            self.unplaced.push(cause);
        }
    }

    /// Says where the record just handled was: its line, and its number if it is in a list.
    #[inline]
    pub fn place(&mut self, find: impl FnOnce() -> (u64, Option<u64>)) {
        if !self.unplaced.is_empty() {
            let (line, number) = find();
            let place = number.map_or(format!("line {line}"), |number| format!("line {line}, record {number}"));
            self.reading.problems.extend(self.unplaced.drain(..).map(|cause| (line, format!("{place}: {cause}"))));
        }
    }
}

/// Some error messages quote the access key id, which the store must not hold.
fn without_access_keys(message: &str) -> Option<String> {
    static KEY: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new("A[KS]IA[A-Z0-9]{12,}").expect("the pattern is valid"));
    (!message.is_empty() && message.contains("IA") && KEY.is_match(message))
        .then(|| KEY.replace_all(message, "(access key)").into_owned())
}

/// Runs pieces of one input on idle threads, or on this one when there are none.
pub struct Crew<'scope, 'env> {
    scope: &'scope rayon::Scope<'env>,
    shared: &'env Shared<'env>,
}

struct Shared<'a> {
    origin: &'a Origin<'a>,
    sink: &'a dyn Sink,
    total: Mutex<Reading>,
    handed_out: AtomicUsize,
}

impl Shared<'_> {
    fn run(&self, job: impl FnOnce(&mut Harvest)) {
        let mut job = Some(job);
        self.sink.lend(&mut |receiver| {
            let (origin, reading) = (self.origin, Reading::default());
            let mut harvest =
                Harvest { origin, reading, receiver, counted: Batch::default(), unplaced: Vec::new(), wrapping: 0 };
            if let Some(job) = job.take() {
                job(&mut harvest);
            }
            if !harvest.counted.rows.is_empty() {
                self.sink.take_counts(&harvest.counted);
            }
            lock(&self.total).absorb(harvest.reading);
        });
    }
}

impl<'env> Crew<'_, 'env> {
    pub fn assemble(origin: &Origin, sink: &dyn Sink, work: impl FnOnce(&Crew)) -> Reading {
        let shared = Shared { origin, sink, total: Mutex::default(), handed_out: AtomicUsize::new(0) };
        rayon::in_place_scope(|scope| work(&Crew { scope, shared: &shared }));
        shared.total.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn origin(&self) -> &Origin<'env> {
        self.shared.origin
    }

    pub fn here(&self, job: impl FnOnce(&mut Harvest)) {
        self.shared.run(job);
    }

    pub fn anywhere(&self, job: impl FnOnce(&mut Harvest) + Send + 'env) {
        let shared = self.shared;
        if shared.handed_out.load(Ordering::Relaxed) > rayon::current_num_threads() {
            return shared.run(job);
        }
        shared.handed_out.fetch_add(1, Ordering::Relaxed);
        self.scope.spawn(move |_| {
            shared.run(job);
            shared.handed_out.fetch_sub(1, Ordering::Relaxed);
        });
    }
}
