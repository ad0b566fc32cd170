//! Finds the records in whatever a tool has wrapped them in: objects, lists, strings, base64, or rows of a table.
//!
//! An *envelope* is an object or a row around a record. A *whole* record is a call by itself. A *partial* record has
//! only some fields: it may be completed by its envelope, or pass as a record if it is *plausible* or, by a stricter
//! test, *proven* (see `recognise`). A value is *taken* once the [`Intake`] has dealt with it, by reading, counting or
//! rejecting it.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::collector::{CountsSchema, Hints, Loss};
use super::decode::Text;
use super::intake::Intake;
use super::json::{LARGEST_RECORD, Node, ParseMode, Stop, Tape, has_audit_key, object_after_prefix, starts_as_base64};
use super::provider::{Emit, cloudtrail, kubernetes, openshift};
use super::recognise::{has_provider_key, is_plausible_record, is_proven_record, is_whole_record};
use super::record::{Field, FieldValue, Key, KeyEvidence, Record, resolve};
use super::rows::{self, JsonRow};
use super::value::{ParsedValue, Value};
use crate::model::{Amounts, Call};

/// Levels of objects, lists and strings around a record. A Firehose delivery of CloudWatch Logs has seven.
const MOST_WRAPPINGS: usize = 16;
/// What an envelope may say of where its records are from.
const PROVENANCE: [Field; 4] = [Field::Cluster, Field::LogGroup, Field::LogOwner, Field::ResourceId];

/// Kinds of JSON that are no log, each as a key that marks it and a description for the user. They share field names
/// with logs, so a search inside them could find false records.
const LOG_LOOKALIKES: [(&str, &str); 6] = [
    ("data_through", "one of apihog's own reports"),
    ("logFiles", "a CloudTrail digest, which lists log files and holds no events"),
    ("involvedObject", "the output of `kubectl get events`, which is not the audit log"),
    ("regarding", "the output of `kubectl get events`, which is not the audit log"),
    ("spec", "Kubernetes objects, not audit events"),
    ("macAddress", "a network flow log"),
];
/// More marker keys and descriptions. These kinds may hold records, so they are named only after a search finds none.
const OTHER_KNOWN_JSON: [(&str, &str); 4] = [
    ("insertId", "Cloud Logging entries, none of them an audit entry"),
    ("s3", "an S3 event notification"),
    ("logEvents", "CloudWatch Logs data with no audit events in it"),
    ("apiVersion", "Kubernetes objects, not audit events"),
];

/// Passes every record in a JSON value to the intake. If there is none, notes what the JSON looks like instead.
pub fn take_json(node: Node, intake: &mut Intake) {
    // The fast path, for a bare event of CloudTrail or Kubernetes. Anything else goes on to the search.
    if take_native(cloudtrail::read_native, node, intake) || take_native(kubernetes::read_native, node, intake) {
        return;
    }
    let mut unwrapper = Unwrapper { intake, last_text_hash: 0 };
    let found = unwrapper.in_value(Value::Json(node), &Envelopes::default());
    if !unwrapper.take_if_record(found, Record::may_be_calls, &Envelopes::default()) {
        let known = LOG_LOOKALIKES.iter().chain(&OTHER_KNOWN_JSON).find(|(marker_key, _)| node.has(marker_key));
        intake.collector.foreign(known.map_or("JSON with no audit records in it", |(_, description)| description));
    }
}

/// Passes a table's row to the intake as a record, or else the records that its cells hold.
pub fn take_row(cells: &[(Key, Value)], intake: &mut Intake) {
    let mut unwrapper = Unwrapper { intake, last_text_hash: 0 };
    let found = unwrapper.in_keyed_values(cells, &Envelopes::default());
    if !unwrapper.take_if_record(found, Record::may_be_calls, &Envelopes::default()) {
        intake.collector.foreign("a table with no audit records in it");
    }
}

/// Tries a provider's fast reader. False if `node` is not in that provider's native form.
fn take_native(read: impl Fn(Node, Emit) -> bool, node: Node, intake: &mut Intake) -> bool {
    let is_native = if intake.collector.hints.keeps_originals {
        read(node, &mut |call| intake.collector.call(Call { original: &node.to_json(), ..call }, None))
    } else {
        read(node, &mut |call| intake.collector.call(call, None))
    };
    intake.collector.summary.has_principals |= is_native;
    is_native
}

/// The envelopes around the present value, the innermost first.
#[derive(Clone, Copy, Default)]
struct Envelopes<'a> {
    innermost: Option<(&'a Record, &'a Envelopes<'a>)>,
    depth: usize,
}

impl Envelopes<'_> {
    /// Whether the present value is a whole document, or a row of a table.
    fn is_outermost(&self) -> bool {
        self.depth <= 1
    }

    /// Whether the present value is outermost, or directly inside what is, as a document's main list is.
    fn is_near_the_top(&self) -> bool {
        self.depth <= 2
    }
}

/// What was found in a value.
enum Unwrapped {
    Nothing,
    /// Fields that are no whole record, unless with those around them.
    Partial(Box<Record>),
    /// Its records have gone to the intake, or been rejected.
    Taken,
}

impl Unwrapped {
    fn taken_if(is_taken: bool) -> Unwrapped {
        if is_taken { Unwrapped::Taken } else { Unwrapped::Nothing }
    }
}

struct Unwrapper<'a, 'intake> {
    intake: &'a mut Intake<'intake>,
    /// The hash of the last text that held records, since an envelope may carry it under two names.
    last_text_hash: u64,
}

impl Unwrapper<'_, '_> {
    /// Searches an object, a list or a string for records.
    fn in_value(&mut self, value: Value, envelopes: &Envelopes) -> Unwrapped {
        if envelopes.depth > MOST_WRAPPINGS {
            return self.too_deep(value);
        }
        let envelopes = &Envelopes { depth: envelopes.depth + 1, ..*envelopes };
        match value {
            Value::Json(node) if node.is_object() => self.in_object(node, envelopes),
            Value::Json(node) if node.is_list() => self.in_json_list(node, envelopes),
            _ => self.in_new_text(&value.text(), envelopes),
        }
    }

    /// Rejects a value that is wrapped past the limit, if it seems to hold a record.
    fn too_deep(&mut self, value: Value) -> Unwrapped {
        let text = if value.is_nested() { value.to_json() } else { value.text().into_owned() };
        if !has_audit_key(text.replace('\\', "").as_bytes()) {
            return Unwrapped::Nothing;
        }
        self.reject(&format!("its record is inside more than the limit of {MOST_WRAPPINGS} envelopes"))
    }

    /// Searches `text` for records, unless it repeats the last text that held some. An envelope may carry one record
    /// under two keys, such as two columns of a row, and the record must count once. The last text is forgotten at each
    /// new document, row or item of a list, where a repeat is a second record.
    fn in_new_text(&mut self, text: &str, envelopes: &Envelopes) -> Unwrapped {
        let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        if hash == self.last_text_hash {
            return Unwrapped::Nothing;
        }
        let found = self.in_text(text.trim(), envelopes);
        if matches!(found, Unwrapped::Taken) {
            self.last_text_hash = hash;
        }
        found
    }

    /// Lets `in_new_text` search the next text even if it repeats the last.
    fn forget_last_text(&mut self) {
        self.last_text_hash = 0;
    }

    /// Takes a JSON object as a record if it is one, and otherwise searches its values for records.
    fn in_object(&mut self, object: Node, envelopes: &Envelopes) -> Unwrapped {
        // `take_json` has already tried the fast readers on the outermost object. A wrapped Kubernetes event needs the
        // general reader, since its envelope names its cluster.
        if !envelopes.is_outermost() && take_native(cloudtrail::read_native, object, self.intake) {
            return Unwrapped::Taken;
        }
        let keys = resolve(object.members().map(|(key, _)| key), self.intake.collector.hints.columns);
        let pairs = || keys.iter().copied().zip(object.members().map(|(_, value)| Value::Json(value)));
        let record = record_of(pairs(), self.intake.collector.hints);
        if is_whole_record(&record) {
            self.take_whole(record, envelopes)
        } else if openshift::is_request_count(object) {
            self.take_request_count(object)
        } else if is_cloudwatch_control_message(object) || is_splunk_interim_count(object) {
            self.intake.collector.not_a_call();
            Unwrapped::Taken
        } else if is_log_lookalike(object) {
            Unwrapped::Nothing
        } else {
            self.in_envelope(record, &Vec::from_iter(pairs()), envelopes)
        }
    }

    /// Takes the pairs as one record if they make a whole one, and otherwise searches their values for records.
    fn in_keyed_values(&mut self, pairs: &[(Key, Value)], envelopes: &Envelopes) -> Unwrapped {
        let record = record_of(pairs.iter().copied(), self.intake.collector.hints);
        if is_whole_record(&record) {
            self.take_whole(record, envelopes)
        } else {
            self.in_envelope(record, pairs, envelopes)
        }
    }

    /// Works out what each key means, and then looks for records in the pairs, as `in_keyed_values` does.
    fn in_named_values(&mut self, pairs: &[(&str, Value)], envelopes: &Envelopes) -> Unwrapped {
        let keys = resolve(pairs.iter().map(|(key, _)| *key), self.intake.collector.hints.columns);
        let values = pairs.iter().map(|(_, value)| *value);
        let keyed_values: Vec<_> = keys.into_iter().zip(values).collect();
        self.in_keyed_values(&keyed_values, envelopes)
    }

    /// Searches the values of `envelope`, which is not a whole record, and takes the records in them. If they hold
    /// none, the partial records found in them are merged into the envelope, which may make it whole.
    fn in_envelope(&mut self, envelope: Record, pairs: &[(Key, Value)], envelopes: &Envelopes) -> Unwrapped {
        let around_values = Envelopes { innermost: Some((&envelope, envelopes)), ..*envelopes };
        let taken_before = self.intake.taken();
        let mut partials = Vec::new();
        let mut took_a_value = false;
        for (_, value) in pairs.iter().filter(|(key, _)| key.name.may_wrap()) {
            match self.in_value(*value, &around_values) {
                Unwrapped::Taken => took_a_value = true,
                Unwrapped::Partial(partial) if has_audit_fields(&partial, envelopes) => partials.push(partial),
                Unwrapped::Partial(_) | Unwrapped::Nothing => {}
            }
        }
        // Several that could each be a record are separate calls, and must not be merged into one.
        let are_separate_records = partials.iter().filter(|partial| is_plausible_record(partial)).count() > 1;
        let took_a_partial = are_separate_records && self.take_proven(partials.drain(..), &around_values);
        if !took_a_value && !took_a_partial {
            return self.merge_into_envelope(envelope, &partials, envelopes);
        }
        // A count column beside a single record may say how many calls it stands for, yet it is read as one call.
        let gave_one_record = self.intake.taken() == taken_before + 1;
        if gave_one_record {
            self.warn_of_ignored_count(&envelope, pairs);
        }
        Unwrapped::Taken
    }

    /// Adds the fields of `partials` to `envelope`, and takes the result if it is a whole record.
    fn merge_into_envelope(
        &mut self,
        mut envelope: Record,
        partials: &[Box<Record>],
        envelopes: &Envelopes,
    ) -> Unwrapped {
        for partial in partials {
            envelope.merge(partial);
        }
        if is_whole_record(&envelope) { self.take(envelope, envelopes) } else { Unwrapped::Partial(Box::new(envelope)) }
    }

    /// Takes each partial record that passes the stricter test for a record, and drops the others. True if any passed.
    fn take_proven(&mut self, partials: impl Iterator<Item = Box<Record>>, envelopes: &Envelopes) -> bool {
        let mut is_taken = false;
        for partial in partials {
            is_taken |= self.take_if_record(Unwrapped::Partial(partial), is_proven_record, envelopes);
        }
        is_taken
    }

    /// Warns if the envelope of a single record has a count other than 1, as in `{"count": 40, "raw": "{…}"}`. The
    /// record is read as one call, so the other calls are lost. `pairs` are the envelope's keys and values.
    fn warn_of_ignored_count(&mut self, envelope: &Record, pairs: &[(Key, Value)]) {
        // In `{"count": 40, "results": […]}`, the count is of the search's results, and not of one record's calls.
        let has_list_or_object = pairs.iter().any(|(_, value)| value.is_nested());
        if has_list_or_object {
            return;
        }
        if let Some(count) = envelope.find(Field::Count)
            && !matches!(count.value, "" | "1")
        {
            self.intake.collector.summary.losses.insert(Loss::Count, count.key.to_owned());
        }
    }

    /// Takes a whole record. A tool that picks out some fields often keeps the original beside them as text, and then
    /// that is taken instead, since it has every field.
    fn take_whole(&mut self, record: Record, envelopes: &Envelopes) -> Unwrapped {
        match embedded_original(&record, self.intake.collector.hints) {
            Some(original) => self.take(original, &Envelopes { innermost: Some((&record, envelopes)), ..*envelopes }),
            None => self.take(record, envelopes),
        }
    }

    /// Passes the record to the intake, with what its envelopes say of where it is from.
    fn take(&mut self, mut record: Record, envelopes: &Envelopes) -> Unwrapped {
        for (envelope, _) in std::iter::successors(envelopes.innermost, |(_, outer)| outer.innermost) {
            inherit_provenance(&mut record, envelope);
        }
        self.intake.take(record);
        Unwrapped::Taken
    }

    /// Takes `found` if it is a partial record that passes `is_record`. True if `found` is taken, or was already.
    fn take_if_record(&mut self, found: Unwrapped, is_record: fn(&Record) -> bool, envelopes: &Envelopes) -> bool {
        match found {
            Unwrapped::Taken => true,
            Unwrapped::Partial(partial) if is_record(&partial) => {
                self.take(*partial, envelopes);
                true
            }
            Unwrapped::Partial(_) | Unwrapped::Nothing => false,
        }
    }

    /// Reads OpenShift's `APIRequestCount` object as rows of counts.
    fn take_request_count(&mut self, object: Node) -> Unwrapped {
        let collector = &mut self.intake.collector;
        collector.summary.recognised = true;
        collector.summary.has_principals = true;
        collector.summary.note_counts(CountsSchema::default());
        if let Err(cause) =
            openshift::read(object, &mut |call, count| collector.call(call, Some(Amounts::of_calls(count))))
        {
            collector.reject(cause);
        }
        Unwrapped::Taken
    }

    /// Reads a JSON list as a table's header, as a row under the last header, or else as a list of records.
    fn in_json_list(&mut self, list: Node, envelopes: &Envelopes) -> Unwrapped {
        // The header is moved out, since a row borrows its names while the intake is in use.
        let header = std::mem::take(&mut self.intake.header);
        match rows::read(list, &header, self.intake.collector.hints.columns) {
            JsonRow::Header(names) => {
                self.intake.header = names;
                // A header by itself counts as taken, so that it is not reported as foreign JSON. Inside an envelope
                // it does not, or the envelope would seem to have given a record.
                let is_outside_any_envelope = envelopes.innermost.is_none();
                Unwrapped::taken_if(is_outside_any_envelope)
            }
            JsonRow::Cells(cells) => {
                let cells: Vec<_> = cells.iter().map(|(key, value)| (&**key, Value::Json(*value))).collect();
                let found = self.in_named_values(&cells, envelopes);
                // A row is a record of its own, and is never merged into the object around it.
                let is_taken = self.take_if_record(found, is_plausible_record, envelopes);
                // The cells' names borrow from `header`, so a copy is put back.
                self.intake.header = header.clone();
                Unwrapped::taken_if(is_taken)
            }
            JsonRow::Other => {
                self.intake.header = header;
                self.in_list(list.items().map(Value::Json), envelopes)
            }
        }
    }

    /// Searches each item for records. If any item has one, the items that have none are counted as foreign.
    fn in_list<'v>(&mut self, items: impl Iterator<Item = Value<'v>>, envelopes: &Envelopes) -> Unwrapped {
        // A list near the top is likely to be the document's records, so its items need less evidence.
        let record_test: fn(&Record) -> bool =
            if envelopes.is_near_the_top() { is_plausible_record } else { is_proven_record };
        let mut is_taken = false;
        let mut missed = 0;
        for item in items {
            // A repeated text is normally skipped, but two items with the same text are two records.
            self.forget_last_text();
            let had_header = !self.intake.header.is_empty();
            let found = self.in_value(item, envelopes);
            let is_record = self.take_if_record(found, record_test, envelopes);
            // A header is no record, and no miss.
            let is_header = !had_header && !self.intake.header.is_empty();
            if is_record {
                is_taken = true;
            } else if !is_header {
                missed += 1;
            }
        }
        if !is_taken {
            return Unwrapped::Nothing;
        }
        for _ in 0..missed {
            self.intake.collector.foreign("JSON with no audit records in it");
        }
        Unwrapped::Taken
    }

    /// Searches text for records. It may be base64, JSON (perhaps after a prefix), or a printed struct or list.
    fn in_text(&mut self, text: &str, envelopes: &Envelopes) -> Unwrapped {
        if starts_as_base64(text.as_bytes()) {
            return BASE64_STANDARD.decode(text).map_or(Unwrapped::Nothing, |bytes| self.in_bytes(&bytes, envelopes));
        }
        let mut tape = Tape::default();
        if text.starts_with(['{', '['])
            && let Some(node) = tape.parse_whole(text)
        {
            return self.in_value(Value::Json(node), envelopes);
        }
        if let Some(start) = start_of_json_object(text) {
            return self.in_joined_objects(&text[start..], envelopes);
        }
        Value::Text(text).with_parsed(|parsed| match parsed {
            ParsedValue::Object(members) => self.in_named_values(&Vec::from_iter(members), envelopes),
            ParsedValue::List(items) => self.in_list(items, envelopes),
            ParsedValue::Malformed | ParsedValue::Scalar => Unwrapped::Nothing,
        })
    }

    /// Searches JSON objects that follow one another, as in `{…}{…}`, and ignores any text after them. Each is judged
    /// as a record of its own. But if no earlier object gave a record, as in `{"message": "INFO {…}"}`, the last
    /// object's fields are returned, to be merged into the envelope.
    fn in_joined_objects(&mut self, mut text: &str, envelopes: &Envelopes) -> Unwrapped {
        let mut tape = Tape::default();
        // What the latest object held. It is judged only once it is known whether another object follows.
        let mut pending = Unwrapped::Nothing;
        let mut is_taken = false;
        while text.starts_with('{') {
            is_taken |= self.take_if_record(pending, is_proven_record, envelopes);
            let Stop::End(length) = tape.parse(text.as_bytes(), ParseMode::Value) else {
                return self.in_truncated_object(text, envelopes);
            };
            pending = self.in_value(Value::Json(tape.root(text)), envelopes);
            text = text[length..].trim_start();
        }
        if !is_taken {
            return pending;
        }
        self.take_if_record(pending, is_proven_record, envelopes);
        Unwrapped::Taken
    }

    /// Reads a Kubernetes event that CloudWatch Logs cut short, by closing it before its request or response body. All
    /// that is wanted comes before those, except the time, which the envelope gives.
    fn in_truncated_object(&mut self, text: &str, envelopes: &Envelopes) -> Unwrapped {
        let body_starts = [",\"requestObject\":", ",\"responseObject\":"].into_iter().filter_map(|key| text.find(key));
        let repaired = body_starts.min().map(|end| format!("{}}}", &text[..end])).unwrap_or_default();
        match Tape::default().parse_whole(&repaired) {
            Some(event) => self.in_value(Value::Json(event), envelopes),
            None if has_audit_key(text.as_bytes()) => {
                self.reject("the record inside it is malformed JSON, or was cut short")
            }
            None => Unwrapped::Nothing,
        }
    }

    /// Decompresses bytes that were decoded from base64, and searches their text for records.
    fn in_bytes(&mut self, bytes: &[u8], envelopes: &Envelopes) -> Unwrapped {
        let mut inflated = Text::open(Box::new(bytes), self.intake.meter);
        let mut text = String::new();
        match inflated.by_ref().take(LARGEST_RECORD as u64 + 1).read_to_string(&mut text) {
            Ok(length) if length > LARGEST_RECORD => {
                self.reject(&format!("the data inside it is larger than the limit of {} MiB", LARGEST_RECORD >> 20))
            }
            Ok(_) if inflated.ended_in_error() => {
                self.reject("the data inside it is damaged, or inflates past the limit")
            }
            Ok(_) => self.in_value(Value::Text(&text), envelopes),
            Err(_) => Unwrapped::Nothing,
        }
    }

    fn reject(&mut self, cause: &str) -> Unwrapped {
        self.intake.collector.reject(cause.into());
        Unwrapped::Taken
    }
}

/// Whether a partial record's fields seem to be an audit record's, and not those of something else that its envelope
/// holds. A key that only one provider uses shows that. In the outermost envelope, a plausible record is enough.
fn has_audit_fields(partial: &Record, envelopes: &Envelopes) -> bool {
    has_provider_key(partial) || (envelopes.is_outermost() && is_plausible_record(partial))
}

/// Copies what `envelope` says of where `record` is from, unless the record says so itself.
fn inherit_provenance(record: &mut Record, envelope: &Record) {
    for field in PROVENANCE {
        if !record.has(field)
            && let Some(found) = envelope.find(field)
        {
            record.add(found);
        }
    }
    // An envelope's region is trusted only if there is a log group, whose region it then is. Otherwise it may be where
    // the log shipper runs.
    let wants_region = record.has(Field::LogGroup) && !record.has(Field::Region);
    if wants_region && let Some(region) = envelope.find(Field::Region) {
        // The envelope's key, such as `awsRegion`, must not count as proof that the record is AWS's own.
        record.add(FieldValue { evidence: KeyEvidence::Generic, ..region });
    }
}

/// The original record of the same call, if one of `record`'s values holds it as text.
fn embedded_original(record: &Record, hints: Hints) -> Option<Record> {
    // A row with a count stands for many calls, so one sample record must not replace it.
    if record.has(Field::Count) {
        return None;
    }
    let operation = record.get(Field::Operation);
    let texts = record.all(Field::Embedded).filter(|text| text.contains(operation));
    texts
        .filter_map(|text| as_record(text, hints))
        .find(|original| is_whole_record(original) && original.get(Field::Operation) == operation)
}

/// Where an object starts, perhaps after a prefix, if it is written as JSON and not as a printed struct or Ruby's hash.
fn start_of_json_object(text: &str) -> Option<usize> {
    let start = if text.starts_with('{') { 0 } else { object_after_prefix(text.as_bytes())? };
    let has_quoted_key = text[start + 1..].trim_start().starts_with('"');
    (has_quoted_key && !text.contains("\"=>")).then_some(start)
}

/// Whether this is JSON of a known kind that is no log, but has enough of a log's keys to give false records.
fn is_log_lookalike(object: Node) -> bool {
    LOG_LOOKALIKES.iter().any(|(marker_key, _)| object.has(marker_key))
}

/// Whether this is the message that CloudWatch Logs sends to check that a subscription's destination is reachable.
fn is_cloudwatch_control_message(object: Node) -> bool {
    object.field("messageType") == "CONTROL_MESSAGE"
}

/// Whether this is a row of interim counts from a Splunk search, which the final rows count again.
fn is_splunk_interim_count(object: Node) -> bool {
    if object.field("preview") != "true" {
        return false;
    }
    let keys = resolve(object.get("result").members().map(|(key, _)| key), &[]);
    keys.iter().any(|key| key.name.is(Field::Count))
}

/// Parses `text` as one record. `None` unless it is a JSON object or a printed struct.
fn as_record(text: &str, hints: Hints) -> Option<Record> {
    Value::Text(text).with_parsed(|parsed| {
        let ParsedValue::Object(members) = parsed else { return None };
        let members = Vec::from_iter(members);
        let keys = resolve(members.iter().map(|(key, _)| *key), &[]);
        Some(record_of(keys.into_iter().zip(members.iter().map(|(_, value)| *value)), hints))
    })
}

/// Builds a record from keys and values, with a copy of them as JSON if the hints ask for originals.
fn record_of<'v>(members: impl Iterator<Item = (Key<'v>, Value<'v>)> + Clone, hints: Hints) -> Record {
    let mut record = Record::of(members.clone());
    if hints.keeps_originals {
        let pairs = members.map(|(key, value)| format!("{}:{}", Value::Text(key.text).to_json(), value.to_json()));
        record.original = format!("{{{}}}", pairs.collect::<Vec<_>>().join(","));
    }
    record
}
