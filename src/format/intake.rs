//! Turns records into calls. A record that says everything itself is read at once. The others wait in a sample, from
//! which the input's interpretation is inferred.

use std::sync::OnceLock;

use super::collector::{CallCollector, CountsSchema, DiagnosticKind, Loss, RecordPosition};
use super::decode::InflationMeter;
use super::interpretation::{Interpretation, InterpretationError};
use super::outcome_counts::OutcomeCounts;
use super::provider::{outcome, reader};
use super::record::timestamp::{self, BadTime, DateOrder};
use super::record::zone::{self, HeaderZone};
use super::record::{Field, FieldValue, KeyEvidence, Record, USER_RANK, numbers};
use crate::model::{self, Call, CallId, Dim, Provider, Time};

/// How much of an export is looked at to infer its interpretation.
pub const SAMPLE_BYTES: usize = 1 << 20;
/// A sample is read once it grows past this size. A table's first block of rows has `SAMPLE_BYTES`, and the rest is a
/// margin, since a record's size is only estimated.
const MOST_SAMPLE_BYTES: usize = 2 * SAMPLE_BYTES;
/// The time of a row of counts in an export that has no time column.
const UNDATED: Time = Time(0);

pub struct Intake<'a> {
    pub collector: CallCollector<'a>,
    pub meter: &'a InflationMeter,
    /// The column names of a table whose rows are JSON lists.
    pub header: Vec<String>,
    /// One for the input, whichever thread makes it.
    interpretation: &'a OnceLock<Result<Interpretation, InterpretationError>>,
    sample: Vec<Record>,
    /// Where the sample's records were, as far as the container has said.
    positions: Vec<RecordPosition>,
    sample_bytes: usize,
    /// The header that the last time was under, and the zone that it names.
    time_header: String,
    header_zone: Option<HeaderZone>,
}

impl<'a> Intake<'a> {
    pub fn new(
        collector: CallCollector<'a>,
        interpretation: &'a OnceLock<Result<Interpretation, InterpretationError>>,
        meter: &'a InflationMeter,
    ) -> Intake<'a> {
        Intake {
            collector,
            meter,
            header: Vec::new(),
            interpretation,
            sample: Vec::new(),
            positions: Vec::new(),
            sample_bytes: 0,
            time_header: String::new(),
            header_zone: None,
        }
    }

    /// Reads the record now if it can be understood by itself, or if the input's interpretation is known. Otherwise
    /// it waits in the sample.
    pub fn take(&mut self, mut record: Record) {
        self.apply_column_overrides(&mut record);
        let inferred = self.interpretation.get();
        if let Some(known @ Ok(_)) = inferred {
            return self.read(record, known);
        }
        // A record that says everything itself is read even if the rest of its input cannot be.
        if let Some(provider) = provider_if_self_contained(&record) {
            return self.read(record, &Ok(Interpretation::for_provider(provider)));
        }
        if let Some(failure) = inferred {
            return self.read(record, failure);
        }
        self.sample_bytes += record.approximate_bytes();
        self.sample.push(record);
        if self.sample_bytes > MOST_SAMPLE_BYTES {
            self.read_sample();
        }
    }

    /// The calls read so far, plus the sampled records that may yet be calls.
    pub fn taken(&self) -> u64 {
        self.collector.summary.calls + self.sample.len() as u64
    }

    /// Gives a position to the sampled records and the diagnostics that still lack one. `find` is called only if
    /// there are any.
    #[inline]
    pub fn assign_position(&mut self, find: impl FnOnce() -> RecordPosition) {
        if !self.collector.pending_diagnostics.is_empty() || self.positions.len() < self.sample.len() {
            let position = find();
            self.positions.resize(self.sample.len(), position);
            self.collector.assign_position(position);
        }
    }

    /// Reads the records that still wait in the sample, and returns the collector.
    pub fn into_collector(mut self) -> CallCollector<'a> {
        self.read_sample();
        self.collector
    }

    /// If `--column` names the key for a field, or says that there is none, hides the other keys that would give that
    /// field.
    fn apply_column_overrides(&self, record: &mut Record) {
        for given in self.collector.hints.columns {
            let has_named_key = record.fields().any(|found| found.field == given.field && found.rank == USER_RANK);
            // `--column count=` is meant for an export, so it does not apply to raw logs in the same folder.
            let is_said_to_be_absent = given.header.is_empty() && !is_raw_log_record(record);
            if has_named_key || is_said_to_be_absent {
                record.hide(|found| found.field == given.field && found.rank != USER_RANK);
            }
        }
    }

    /// Infers the input's interpretation from the sampled records, and then reads them by it.
    fn read_sample(&mut self) {
        if self.sample.is_empty() {
            return;
        }
        let mut sample = std::mem::take(&mut self.sample);
        let mut positions = std::mem::take(&mut self.positions).into_iter();
        let inferred = Interpretation::infer(&mut sample, &self.collector.hints);
        // Other JSON may come before a log's records, so "this is no log" holds only for this sample.
        let is_provisional = sample[0].is_json && matches!(inferred, Err(InterpretationError::Foreign(_)));
        let interpretation = if is_provisional { &inferred } else { self.interpretation.get_or_init(|| inferred) };
        // The current record's diagnostics are set aside, or they would get the position of a sampled record.
        let current_diagnostics = std::mem::take(&mut self.collector.pending_diagnostics);
        for record in sample {
            self.read(record, interpretation);
            if let Some(position) = positions.next() {
                self.collector.assign_position(position);
            }
        }
        self.collector.pending_diagnostics.extend(current_diagnostics);
        self.sample_bytes = 0;
    }

    /// Passes the record's call to the collector, or counts the record as foreign, rejected or not a call.
    fn read(&mut self, mut record: Record, interpretation: &Result<Interpretation, InterpretationError>) {
        let interpretation = match interpretation {
            Ok(interpretation) => interpretation,
            Err(InterpretationError::Foreign(what)) => return self.collector.foreign(what),
            Err(InterpretationError::Ambiguous(cause)) => {
                self.collector.summary.rejected += 1;
                self.collector.summary.ambiguity.get_or_insert_with(|| cause.clone());
                return;
            }
        };
        interpretation.apply(&mut record);
        let provider = certain_provider(&record).unwrap_or(interpretation.provider);
        leave_out_other_providers_operations(&mut record, provider);
        if !(reader(provider).accepts)(&record) {
            return self.collector.foreign(describe_other_log(provider));
        }
        let is_call = (reader(provider).is_call)(&record);
        if !is_call || (interpretation.counts_schema.is_some() && is_total(&record)) {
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
        validate(record, interpretation)?;
        let counts_schema = interpretation.counts_schema;
        let is_row_of_counts = counts_schema.is_some();
        let outcomes =
            if is_row_of_counts { Some(OutcomeCounts::of(record, interpretation.count_style)?) } else { None };
        let is_undated = counts_schema.is_some_and(|schema| !schema.has_times);
        let time = if is_undated { UNDATED } else { self.time(record, provider, interpretation)? };
        if let Some(schema) = counts_schema {
            self.collector.summary.note_counts(CountsSchema { logs_outcomes: has_outcome_key(record), ..schema });
        }
        let read_record = reader(provider).read;
        read_record(record, time, self.collector.hints.account, &mut |call| {
            self.take_call(call, record, outcomes, interpretation)
        });
        Ok(())
    }

    /// Passes the call to the collector, unless it would count twice or stands for no calls. `outcomes` is given if the
    /// record is a row of counts.
    fn take_call(
        &mut self,
        call: Call,
        record: &Record,
        outcomes: Option<OutcomeCounts>,
        interpretation: &Interpretation,
    ) {
        // Some logs, such as Azure's, have one record for a call's start and another for its end. The store joins the
        // two by their ids. A start that cannot be joined would count as a second call.
        let is_row_of_counts = outcomes.is_some();
        let can_be_joined = !is_row_of_counts && has_ids_to_join_by(&call);
        let is_redundant_start = is_start(&call) && interpretation.has_end_records && !can_be_joined;
        let counts_nothing = outcomes.is_some_and(|outcomes| outcomes.total() == 0);
        if is_redundant_start || counts_nothing {
            return self.collector.not_a_call();
        }
        self.note_losses(record, &call);
        if let Some(outcomes) = outcomes {
            return outcomes.emit(call, &mut self.collector);
        }
        // CloudTrail leaves out `errorCode` when a call succeeds. So a missing outcome is unknown only in an export
        // that dropped fields, and an id or a version is taken as a sign that nothing was dropped.
        let is_complete_record = call.id != CallId::Absent || record.has(Field::Version);
        let lacks_outcome = !is_complete_record && !has_outcome_key(record);
        // Only a row of counts has amounts.
        let amounts = None;
        self.collector.call(Call { original: &record.original, lacks_outcome, ..call }, amounts);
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
        if self.collector.summary.refusal.is_none() {
            self.collector.pending_diagnostics.push((DiagnosticKind::Refusal, cause.clone()));
        }
        cause
    }

    /// Notes what the record seems to hold but `call` lacks, such as a caller under an unknown key, so that the user
    /// can be warned.
    fn note_losses(&mut self, record: &Record, call: &Call) {
        self.collector.summary.has_principals |= !call[Dim::Principal].is_empty();
        let may_be_lost = |field: Field| {
            field.is_unknown()
                || matches!(field, Field::Message | Field::Status | Field::Account | Field::CallerAccount)
        };
        for found in record.non_empty(may_be_lost) {
            if matches!(found.field, Field::Account | Field::CallerAccount) {
                self.warn_if_account_is_rounded(found, call.provider);
            } else if let Some(loss) = loss_shown_by(found, record, call)
                && !self.is_overridden_by_user(loss)
            {
                self.collector.summary.losses.entry(loss).or_insert_with(|| found.key.to_owned());
            }
        }
        if call.provider == Provider::Azure && has_indistinct_stages(record) {
            self.collector.summary.losses.entry(Loss::Stages).or_default();
        }
    }

    /// Warns if a spreadsheet has rounded an AWS account id to something like `4.7092E+11`.
    fn warn_if_account_is_rounded(&mut self, account: FieldValue, provider: Provider) {
        // An input keeps only its first warning, which `assign_position` moves from the pending list to the summary.
        let has_warned = self.collector.summary.warning.is_some();
        if provider == Provider::Aws && !has_warned && numbers::account(account.value).is_none() {
            let warning = numbers::describe_rounded_account(account.key, account.value);
            self.collector.pending_diagnostics.push((DiagnosticKind::Warning, warning));
        }
    }

    /// Whether the user has silenced the warning of `loss`, by giving `--column` for the count or the error. Both
    /// `--column error=HEADER` and an empty `--column error=` do so.
    fn is_overridden_by_user(&self, loss: Loss) -> bool {
        match loss {
            Loss::Count => self.collector.hints.has_column_for(Field::Count),
            Loss::Outcome | Loss::Status => self.collector.hints.has_column_for(Field::Error),
            // These warnings stop only when the calls have a principal, or a status.
            Loss::Caller | Loss::NoPrincipal | Loss::Stages => false,
        }
    }
}

/// Whether the record is as its provider logged it, rather than a row of an export: it is JSON and has an id.
fn is_raw_log_record(record: &Record) -> bool {
    record.is_json && record.has(Field::Id)
}

/// The record's provider, if it has two or more keys that only that one uses. A single such key may be chance.
fn certain_provider(record: &Record) -> Option<Provider> {
    let (provider, own_keys) = record.proven_provider()?;
    (own_keys >= 2).then_some(provider)
}

/// The provider of a record that can be read without looking at any other.
fn provider_if_self_contained(record: &Record) -> Option<Provider> {
    let provider = certain_provider(record)?;
    // In a date such as `03/04/2026`, only other records can show which number is the day.
    let has_clear_time = record.has(Field::Time) && !timestamp::has_year_last(record.get(Field::Time));
    let is_one_call = record.has_operation() && !record.has(Field::Count);
    // A call's start and end may be two records, which the store joins by id. A start with no id is dropped if the
    // input also has ends, and only other records can show that.
    let has_id = !record.get(Field::Id).is_empty() || !record.get(Field::CorrelationId).is_empty();
    (has_clear_time && is_one_call && has_id).then_some(provider)
}

/// If several keys give an operation, hides those that belong to another provider. For example, Azure's records have
/// CloudTrail's `eventName` too, and it is not their operation.
fn leave_out_other_providers_operations(record: &mut Record, provider: Provider) {
    let has_several = record.all(Field::Operation).nth(1).is_some();
    if has_several {
        record.hide(|found| {
            found.field == Field::Operation && matches!(found.evidence, KeyEvidence::Proves(owner) if owner != provider)
        });
    }
}

/// The loss to warn of, if the field `found` seems to hold a caller, a failure or a count that `call` does not have.
fn loss_shown_by(found: FieldValue, record: &Record, call: &Call) -> Option<Loss> {
    let is_taken_for_ok = call[Dim::Error].is_empty();
    match found.field {
        Field::LikeCaller if call[Dim::Principal].is_empty() => Some(Loss::Caller),
        Field::LikeOutcome | Field::Message if is_taken_for_ok && !has_outcome_key(record) => {
            (!outcome::is_success(found.value)).then_some(Loss::Outcome)
        }
        Field::Status if is_taken_for_ok && !outcome::is_success(found.value) => match call.provider {
            // Azure has a warning of its own, which tells the user to export the status in English.
            Provider::Azure => has_unknown_azure_status(record, call).then_some(Loss::Status),
            _ => Some(Loss::Outcome),
        },
        Field::LikeCount if !record.has(Field::Count) => {
            (numbers::whole_number(found.value, numbers::NumberStyle::Usual) > Some(1)).then_some(Loss::Count)
        }
        _ => None,
    }
}

/// Whether the status of an Azure call that did not fail is an unknown word: neither a start nor a success.
fn has_unknown_azure_status(record: &Record, call: &Call) -> bool {
    // A record can have several status columns, and Azure's reader uses only the preferred one.
    let preferred_status = record.get(Field::Status);
    !is_start(call) && !outcome::is_success(preferred_status)
}

/// Whether an Azure call may be counted once for each of its records: this one has no correlation id to join them by
/// (or is a count), and no status to tell a start from an end.
fn has_indistinct_stages(record: &Record) -> bool {
    let is_unjoined = record.has(Field::Count) || !record.has(Field::CorrelationId);
    is_unjoined && !record.has(Field::Status) && !record.has(Field::Throttled)
}

/// Whether the store can find the call's other records. That needs an id, and also a log id, which for Azure is the
/// correlation id that a call's records share.
fn has_ids_to_join_by(call: &Call) -> bool {
    call.id != CallId::Absent && call[Dim::LogId] != model::NO_LOG_ID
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
        "" => record
            .non_empty(|field| field.names_caller_or_operation() || field == Field::Time)
            .any(|found| is_label(found.value)),
        operation => is_label(operation),
    }
}

/// Whether the record has any key that could show a failure, even an empty one.
fn has_outcome_key(record: &Record) -> bool {
    [Field::Error, Field::Code, Field::Status, Field::Throttled, Field::Succeeded]
        .iter()
        .any(|field| record.has(*field))
}

/// Fails if the record is damaged, lacks an operation that it needs, or is unlike the rest of its input.
fn validate(record: &Record, interpretation: &Interpretation) -> Result<(), String> {
    if let Some(key) = &record.broken {
        return Err(format!("its `{key}` is malformed, or was cut short"));
    }
    let operation = record.get(Field::Operation);
    if operation.is_empty() && !may_omit_operation(record, interpretation) {
        return Err("it names no operation".into());
    }
    if operation.ends_with(".amazonaws.com") {
        return Err(format!("`{operation}` is no operation, so its columns are shifted"));
    }
    let is_of_single_calls = interpretation.counts_schema.is_none();
    if is_of_single_calls && record.has(Field::Count) {
        return Err("it has a count, unlike the records before it".into());
    }
    Ok(())
}

/// Whether a record with no operation is valid all the same. That is so only in an export with no operation column,
/// whose rows either are counts, or have a URI or a kind in its place.
fn may_omit_operation(record: &Record, interpretation: &Interpretation) -> bool {
    let has_operation_column = record.has(Field::Operation);
    if is_raw_log_record(record) || has_operation_column {
        return false;
    }
    let is_row_of_counts = interpretation.counts_schema.is_some();
    is_row_of_counts || record.has(Field::Uri) || record.has(Field::Kind)
}

fn describe_other_log(provider: Provider) -> &'static str {
    match provider {
        Provider::Aws => "an S3 event notification, or another service's",
        Provider::Azure => "an Azure resource log that is not the Activity log",
        Provider::Gcp => "Cloud Logging entries, none of them an audit entry",
        Provider::Kubernetes => "Kubernetes objects, not audit events",
    }
}
