//! Turns records into calls. A record that says everything itself is read at once. The others wait in a sample, from
//! which the input's interpretation is settled.

use std::sync::OnceLock;

use super::collector::{CallCollector, Counts, Loss, Place, Remark};
use super::decode::Meter;
use super::interpretation::{Interpretation, Obstacle};
use super::provider::{outcome, reader};
use super::record::timestamp::{self, BadTime, DateOrder};
use super::record::zone::{self, HeaderZone};
use super::record::{Field, FieldValue, Record, Sign, numbers};
use super::split::Split;
use crate::model::{self, Call, CallId, Dim, Provider, Time};

/// How much of an export is looked at to settle its interpretation.
pub const SAMPLE_BYTES: usize = 1 << 20;

pub struct Intake<'a> {
    pub collector: CallCollector<'a>,
    pub meter: &'a Meter,
    /// The column names of a table whose rows are JSON lists.
    pub header: Vec<String>,
    /// One for the input, whichever thread makes it.
    interpretation: &'a OnceLock<Result<Interpretation, Obstacle>>,
    sample: Vec<Record>,
    /// Where the sample's records were, as far as the container has said.
    places: Vec<Place>,
    sample_bytes: usize,
    /// The header that the last time was under, and the zone that it names.
    time_header: String,
    header_zone: Option<HeaderZone>,
}

impl<'a> Intake<'a> {
    pub fn new(
        collector: CallCollector<'a>,
        interpretation: &'a OnceLock<Result<Interpretation, Obstacle>>,
        meter: &'a Meter,
    ) -> Intake<'a> {
        Intake {
            collector,
            meter,
            header: Vec::new(),
            interpretation,
            sample: Vec::new(),
            places: Vec::new(),
            sample_bytes: 0,
            time_header: String::new(),
            header_zone: None,
        }
    }

    /// Reads the record now if it can be understood by itself, or if the input's interpretation is settled. Otherwise
    /// it waits in the sample.
    pub fn take(&mut self, mut record: Record) {
        self.apply_column_overrides(&mut record);
        let settled = self.interpretation.get();
        if !matches!(settled, Some(Ok(_)))
            && let Some(provider) = provider_if_self_contained(&record)
        {
            return self.read(record, &Ok(Interpretation::plain(provider)));
        }
        if let Some(interpretation) = settled {
            return self.read(record, interpretation);
        }
        self.sample_bytes += record.weight();
        self.sample.push(record);
        if self.sample_bytes > 2 * SAMPLE_BYTES {
            self.read_sample();
        }
    }

    /// The calls read so far, plus the sampled records that may yet be calls.
    pub fn taken(&self) -> u64 {
        self.collector.reading.calls + self.sample.len() as u64
    }

    /// Gives a place in the input to the sampled records and the remarks that still lack one. `find` is called only if
    /// there are any.
    #[inline]
    pub fn place(&mut self, find: impl FnOnce() -> Place) {
        if !self.collector.unplaced.is_empty() || self.places.len() < self.sample.len() {
            let place = find();
            self.places.resize(self.sample.len(), place);
            self.collector.place(place);
        }
    }

    pub fn finish(mut self) -> CallCollector<'a> {
        self.read_sample();
        self.collector
    }

    /// If `--column` names the key for a field, or says that there is none, hides the other keys that would give that
    /// field. A key that the user named has rank zero.
    fn apply_column_overrides(&self, record: &mut Record) {
        for given in self.collector.hints.columns {
            let is_named = record.fields().any(|found| found.field == given.field && found.rank == 0);
            // A log's own records may be in the same folder as the export that `--column` was meant for.
            let is_as_logged = record.is_json && record.has(Field::Id);
            let is_said_to_be_absent = given.header.is_empty() && !is_as_logged;
            if is_named || is_said_to_be_absent {
                record.reread(|found| (found.field == given.field && found.rank > 0).then_some(Field::Payload));
            }
        }
    }

    /// Settles the input's interpretation from the sampled records, and then reads them by it.
    fn read_sample(&mut self) {
        if self.sample.is_empty() {
            return;
        }
        let mut sample = std::mem::take(&mut self.sample);
        let mut places = std::mem::take(&mut self.places).into_iter();
        let settled = Interpretation::settle(&mut sample, &self.collector.hints);
        // Other JSON may come before a log's records, so "this is no log" holds only for this sample.
        let is_provisional = sample[0].is_json && matches!(settled, Err(Obstacle::Foreign(_)));
        let interpretation = if is_provisional { &settled } else { self.interpretation.get_or_init(|| settled) };
        // Remarks on the record now being read are set aside, or they would get the place of a sampled record.
        let current_remarks = std::mem::take(&mut self.collector.unplaced);
        for record in sample {
            self.read(record, interpretation);
            if let Some(place) = places.next() {
                self.collector.place(place);
            }
        }
        self.collector.unplaced.extend(current_remarks);
        self.sample_bytes = 0;
    }

    /// Passes the record's call to the collector, or counts the record as foreign, rejected or not a call.
    fn read(&mut self, mut record: Record, interpretation: &Result<Interpretation, Obstacle>) {
        let interpretation = match interpretation {
            Ok(interpretation) => interpretation,
            Err(Obstacle::Foreign(what)) => return self.collector.foreign(what),
            Err(Obstacle::Ambiguous(cause)) => {
                self.collector.reading.rejected += 1;
                self.collector.reading.ambiguity.get_or_insert_with(|| cause.clone());
                return;
            }
        };
        interpretation.apply(&mut record);
        // Two keys that only one provider uses outweigh what was settled for the whole input.
        let provider = match record.proof() {
            Some((provider, 2..)) => provider,
            _ => interpretation.provider,
        };
        leave_out_other_providers_operations(&mut record, provider);
        if !(reader(provider).accepts)(&record) {
            return self.collector.foreign(describe_other_log(provider));
        }
        let is_call = (reader(provider).is_call)(&record);
        if !is_call || (interpretation.counts.is_some() && is_total(&record)) {
            return self.collector.not_a_call();
        }
        if let Err(cause) = self.read_call(&record, provider, interpretation) {
            self.collector.reject(cause);
        }
    }

    /// Has the provider's reader turn the record into a call. The error says why the record is rejected.
    fn read_call(
        &mut self,
        record: &Record,
        provider: Provider,
        interpretation: &Interpretation,
    ) -> Result<(), String> {
        check_sound(record, interpretation)?;
        let split = match interpretation.counts {
            Some(_) => Some(Split::of(record, interpretation.three_decimals)?),
            None => None,
        };
        let is_timed = interpretation.counts.is_none_or(|counts| counts.timed);
        let time = if is_timed { self.time(record, provider, interpretation)? } else { Time(0) };
        if let Some(counts) = interpretation.counts {
            self.collector.reading.note_counts(Counts { has_errors: tells_outcome(record), ..counts });
        }
        (reader(provider).read)(record, time, self.collector.hints.account, &mut |call| {
            self.take_call(call, record, split, interpretation)
        });
        Ok(())
    }

    /// Passes the call to the collector, unless it would count twice or stands for no calls. `split` is given if the
    /// record is a row of counts.
    fn take_call(&mut self, call: Call, record: &Record, split: Option<Split>, interpretation: &Interpretation) {
        let can_be_joined = split.is_none() && call.id != CallId::Absent && call[Dim::LogId] != model::NO_LOG_ID;
        // Unless a start is joined to its end, the call would count twice.
        let is_spare_start = is_start(&call) && interpretation.has_ends && !can_be_joined;
        let counts_nothing = split.is_some_and(|split| split.total() == 0);
        if is_spare_start || counts_nothing {
            return self.collector.not_a_call();
        }
        self.note_losses(record, &call);
        if let Some(split) = split {
            return split.hand_over(call, &mut self.collector);
        }
        // A whole record of CloudTrail has no error code unless it failed.
        let lacks_outcome = call.id == CallId::Absent && !tells_outcome(record) && !record.has(Field::Version);
        self.collector.call(Call { original: &record.original, lacks_outcome, ..call }, None);
    }

    /// The record's time in UTC. If the order of day and month is in doubt, the whole input is refused.
    fn time(&mut self, record: &Record, provider: Provider, interpretation: &Interpretation) -> Result<Time, String> {
        // Azure itself writes the month first.
        let provider_order = (provider == Provider::Azure && record.is_json).then_some(DateOrder::Mdy);
        let order = interpretation.order.or(self.collector.hints.date_order).or(provider_order);
        let text = interpretation.time_text(record);
        let key = record.find(Field::Time).map_or("", |found| found.key);
        match timestamp::parse(&text, order) {
            Ok(time) => Ok(time - self.offset_in_header(key, &text)?),
            // If this date has the other order, those before it may have been misread.
            Err(_) if order.is_some() && timestamp::parse(&text, None).is_ok() => Err(self.refuse(format!(
                "`{text}` has its day and month the other way round than was assumed; say which is first with --date-order dmy or mdy"
            ))),
            Err(BadTime::Ambiguous) => Err(self.refuse(BadTime::Ambiguous.describe(&text))),
            Err(bad) if record.is_json && !key.is_empty() => Err(format!("{key}: {}", bad.describe(&text))),
            Err(bad) => Err(bad.describe(&text)),
        }
    }

    /// The offset from UTC that a header such as `Time (UTC+09:00)` gives. Zero if it gives none, or if `time` has a
    /// zone of its own.
    fn offset_in_header(&mut self, header: &str, time: &str) -> Result<i64, String> {
        if self.time_header != header {
            self.time_header = header.to_owned();
            self.header_zone = zone::split(header).map(|(_, zone)| zone);
        }
        if self.header_zone.is_none() || timestamp::has_zone(time) {
            return Ok(0);
        }
        let is_named_by_user = self.collector.hints.has_column_for(Field::Time);
        match self.header_zone {
            Some(HeaderZone::Offset(offset)) => Ok(offset),
            Some(HeaderZone::Unclear) if !is_named_by_user => Err(self.refuse(format!(
                "the times under `{header}` do not give their zone; export them in UTC, or rename the column like `Time (UTC+09:00)`"
            ))),
            _ => Ok(0),
        }
    }

    /// Marks the whole input as unusable. Returns `cause`, so that the record can be rejected with it too.
    fn refuse(&mut self, cause: String) -> String {
        if self.collector.reading.refusal.is_none() {
            self.collector.unplaced.push((Remark::Refusal, cause.clone()));
        }
        cause
    }

    /// Notes what the record seems to hold but `call` lacks, such as a caller under an unknown key, so that the user
    /// can be warned.
    fn note_losses(&mut self, record: &Record, call: &Call) {
        self.collector.reading.has_principals |= !call[Dim::Principal].is_empty();
        let may_be_lost = |field: Field| {
            field.is_unknown()
                || matches!(field, Field::Message | Field::Status | Field::Account | Field::CallerAccount)
        };
        for found in record.filled(may_be_lost) {
            if matches!(found.field, Field::Account | Field::CallerAccount) {
                self.warn_of_lost_account(found, call.provider);
            } else if let Some(loss) = loss_shown_by(found, record, call)
                && !self.is_settled_by_user(loss)
            {
                self.collector.reading.losses.entry(loss).or_insert_with(|| found.key.to_owned());
            }
        }
        if call.provider == Provider::Azure && has_indistinct_stages(record) {
            self.collector.reading.losses.entry(Loss::Stages).or_default();
        }
    }

    fn warn_of_lost_account(&mut self, account: FieldValue, provider: Provider) {
        let has_warned = self.collector.reading.warning.is_some();
        if provider == Provider::Aws && !has_warned && numbers::account(account.value).is_none() {
            self.collector.unplaced.push((Remark::Warning, numbers::lost_account(account.key, account.value)));
        }
    }

    /// Whether `--column` says which field holds what seems lost, or that none does.
    fn is_settled_by_user(&self, loss: Loss) -> bool {
        match loss {
            Loss::Caller => false,
            Loss::Count => self.collector.hints.has_column_for(Field::Count),
            _ => self.collector.hints.has_column_for(Field::Error),
        }
    }
}

/// The provider of a record that can be read without looking at any other.
fn provider_if_self_contained(record: &Record) -> Option<Provider> {
    let Some((provider, 2..)) = record.proof() else { return None };
    let has_clear_time = record.has(Field::Time) && !timestamp::has_year_last(record.get(Field::Time));
    let is_one_call = record.has_operation() && !record.has(Field::Count);
    let has_id = !record.get(Field::Id).is_empty() || !record.get(Field::CorrelationId).is_empty();
    (has_clear_time && is_one_call && has_id).then_some(provider)
}

/// If several keys give an operation, hides those that belong to another provider. For example, Azure's records have
/// CloudTrail's `eventName` too, and it is not their operation.
fn leave_out_other_providers_operations(record: &mut Record, provider: Provider) {
    let has_several = record.all(Field::Operation).nth(1).is_some();
    if has_several {
        record.reread(|found| match (found.field, found.sign) {
            (Field::Operation, Sign::Proves(owner)) if owner != provider => Some(Field::Payload),
            _ => None,
        });
    }
}

/// The loss to warn of, if the field `found` seems to hold a caller, a failure or a count that `call` does not have.
fn loss_shown_by(found: FieldValue, record: &Record, call: &Call) -> Option<Loss> {
    let is_taken_for_ok = call[Dim::Error].is_empty();
    match found.field {
        Field::LikeCaller if call[Dim::Principal].is_empty() => Some(Loss::Caller),
        Field::LikeOutcome | Field::Message if is_taken_for_ok && !tells_outcome(record) => {
            (!outcome::is_success(found.value)).then_some(Loss::Outcome)
        }
        Field::Status if is_taken_for_ok && !outcome::is_success(found.value) => match call.provider {
            // A record can have several statuses, and `get` gives the one that the call was read by.
            Provider::Azure if is_start(call) || outcome::is_success(record.get(Field::Status)) => None,
            Provider::Azure => Some(Loss::Status),
            _ => Some(Loss::Outcome),
        },
        Field::LikeCount if !record.has(Field::Count) => {
            let three_decimals = false;
            (numbers::whole_number(found.value, three_decimals) > Some(1)).then_some(Loss::Count)
        }
        _ => None,
    }
}

/// Whether an Azure call may be counted once for each of its records: this one has no correlation id to join them by
/// (or is a count), and no status to tell a start from an end.
fn has_indistinct_stages(record: &Record) -> bool {
    let is_unjoined = record.has(Field::Count) || !record.has(Field::CorrelationId);
    is_unjoined && !record.has(Field::Status) && !record.has(Field::Throttled)
}

/// Whether the call's record was written before the call ended.
fn is_start(call: &Call) -> bool {
    model::RecordKind::named(call[Dim::Record]) <= model::RecordKind::Progress
}

/// A row that a spreadsheet or dashboard adds to sum up others: `Grand Total`, or `GetUser Total`.
fn is_total(record: &Record) -> bool {
    let is_label = |text: &str| {
        let last = text.trim_end_matches(':').rsplit(' ').next().unwrap_or(text);
        ["total", "totals", "subtotal"].iter().any(|word| word.eq_ignore_ascii_case(last))
    };
    match record.get(Field::Operation) {
        "" => record.filled(|field| field.is_subject() || field == Field::Time).any(|found| is_label(found.value)),
        operation => is_label(operation),
    }
}

/// Whether the record has any key that could show a failure, even an empty one.
fn tells_outcome(record: &Record) -> bool {
    [Field::Error, Field::Code, Field::Status, Field::Throttled, Field::Succeeded]
        .iter()
        .any(|field| record.has(*field))
}

/// Fails if the record is damaged, lacks an operation that it needs, or is unlike the rest of its input.
fn check_sound(record: &Record, interpretation: &Interpretation) -> Result<(), String> {
    if let Some(key) = &record.broken {
        return Err(format!("its `{key}` is malformed, or was cut short"));
    }
    let is_of_single_calls = interpretation.counts.is_none();
    let operation = record.get(Field::Operation);
    if operation.is_empty() {
        // A URI will do instead, but only in an export that has left out the operation's key.
        let needs_operation = record.has(Field::Operation) || (record.has(Field::Id) && record.is_json);
        if needs_operation || (is_of_single_calls && !record.has_operation()) {
            return Err("it names no operation".into());
        }
    }
    if operation.ends_with(".amazonaws.com") {
        return Err(format!("`{operation}` is no operation, so its columns are shifted"));
    }
    if is_of_single_calls && record.has(Field::Count) {
        return Err("it has a count, unlike the records before it".into());
    }
    Ok(())
}

fn describe_other_log(provider: Provider) -> &'static str {
    match provider {
        Provider::Aws => "an S3 event notification, or another service's",
        Provider::Azure => "an Azure resource log that is not the Activity log",
        Provider::Gcp => "Cloud Logging entries, none of them an audit entry",
        Provider::Kubernetes => "Kubernetes objects, not audit events",
    }
}
