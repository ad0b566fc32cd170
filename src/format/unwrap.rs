//! Finds the records in whatever a tool has wrapped them in: objects, lists, strings, base64, or rows of a table.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::collector::{Counts, Hints, Loss};
use super::decode::Text;
use super::intake::Intake;
use super::json::{LARGEST_RECORD, Node, ParseMode, Stop, Tape, has_audit_key, is_packed, object_after_prefix};
use super::provider::{Emit, cloudtrail, kubernetes, openshift};
use super::recognise::{is_item, is_proven, is_row, is_whole};
use super::record::{Field, FieldValue, Key, Record, Sign, resolve};
use super::rows::{self, JsonRow};
use super::value::{Inside, Value};
use crate::model::{Amounts, Call};

/// Levels of objects, lists and strings around a record. A Firehose delivery of CloudWatch Logs has seven.
const MOST_WRAPPINGS: usize = 16;
/// What an envelope may say of where its records are from.
const PROVENANCE: [Field; 4] = [Field::Cluster, Field::LogGroup, Field::LogOwner, Field::ResourceId];

/// Keys of other kinds of JSON that are not searched for records, since they share names with a log.
const UNSEARCHED_KINDS: [(&str, &str); 6] = [
    ("data_through", "one of apihog's own reports"),
    ("logFiles", "a CloudTrail digest, which lists log files and holds no events"),
    ("involvedObject", "the output of `kubectl get events`, which is not the audit log"),
    ("regarding", "the output of `kubectl get events`, which is not the audit log"),
    ("spec", "Kubernetes objects, not audit events"),
    ("macAddress", "a network flow log"),
];
/// Keys that say what JSON is, once a search has found no record in it.
const SEARCHED_KINDS: [(&str, &str); 4] = [
    ("insertId", "Cloud Logging entries, none of them an audit entry"),
    ("s3", "an S3 event notification"),
    ("logEvents", "CloudWatch Logs data with no audit events in it"),
    ("apiVersion", "Kubernetes objects, not audit events"),
];

/// Passes every record in a JSON value to the intake. If there is none, notes what the JSON looks like instead.
pub fn take_json(node: Node, intake: &mut Intake) {
    // An audit event inside an envelope needs the general reader, since the envelope names its cluster.
    if take_native(cloudtrail::read_native, node, intake) || take_native(kubernetes::read_native, node, intake) {
        return;
    }
    let mut unwrapper = Unwrapper { intake, last_text: 0 };
    let found = unwrapper.in_value(Value::Json(node), &Around::default());
    if !unwrapper.conclude(found, Record::may_be_calls, &Around::default()) {
        let known = UNSEARCHED_KINDS.iter().chain(&SEARCHED_KINDS).find(|(key, _)| node.has(key));
        intake.collector.foreign(known.map_or("JSON with no audit records in it", |(_, what)| what));
    }
}

/// Passes a table's row to the intake as a record, or else the records that its cells hold.
pub fn take_row(cells: &[(Key, Value)], intake: &mut Intake) {
    let mut unwrapper = Unwrapper { intake, last_text: 0 };
    let found = unwrapper.in_keyed_values(cells, &Around::default());
    if !unwrapper.conclude(found, Record::may_be_calls, &Around::default()) {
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
    intake.collector.reading.has_principals |= is_native;
    is_native
}

/// The envelopes around the present value, the innermost first.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    envelope: Option<(&'a Record, &'a Around<'a>)>,
    depth: usize,
}

impl Around<'_> {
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
    Part(Box<Record>),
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
    last_text: u64,
}

impl Unwrapper<'_, '_> {
    /// Searches an object, a list or a string for records.
    fn in_value(&mut self, value: Value, around: &Around) -> Unwrapped {
        if around.depth > MOST_WRAPPINGS {
            return self.too_deep(value);
        }
        let around = &Around { depth: around.depth + 1, ..*around };
        match value {
            Value::Json(node) if node.is_object() => self.in_object(node, around),
            Value::Json(node) if node.is_list() => self.in_json_list(node, around),
            _ => self.in_new_text(&value.text(), around),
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

    /// Searches `text` for records, unless it repeats the last text that held some.
    fn in_new_text(&mut self, text: &str, around: &Around) -> Unwrapped {
        let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        if hash == self.last_text {
            return Unwrapped::Nothing;
        }
        let found = self.in_text(text.trim(), around);
        if matches!(found, Unwrapped::Taken) {
            self.last_text = hash;
        }
        found
    }

    /// Takes a JSON object as a record if it is one, and otherwise searches its values for records.
    fn in_object(&mut self, object: Node, around: &Around) -> Unwrapped {
        // `take_json` has already tried the fast reader on the outermost object.
        if !around.is_outermost() && take_native(cloudtrail::read_native, object, self.intake) {
            return Unwrapped::Taken;
        }
        let keys = resolve(object.members().map(|(key, _)| key), self.intake.collector.hints.columns);
        let pairs = || keys.iter().copied().zip(object.members().map(|(_, value)| Value::Json(value)));
        let record = record_of(pairs(), self.intake.collector.hints);
        if is_whole(&record) {
            self.take_whole(record, around)
        } else if openshift::is_request_count(object) {
            self.take_request_count(object)
        } else if object.field("messageType") == "CONTROL_MESSAGE" || is_preview_of_counts(object) {
            self.intake.collector.not_a_call();
            Unwrapped::Taken
        } else if UNSEARCHED_KINDS.iter().any(|(key, _)| object.has(key)) {
            Unwrapped::Nothing
        } else {
            self.in_envelope(record, &Vec::from_iter(pairs()), around)
        }
    }

    /// Takes the pairs as one record if they make a whole one, and otherwise searches their values for records.
    fn in_keyed_values(&mut self, pairs: &[(Key, Value)], around: &Around) -> Unwrapped {
        let record = record_of(pairs.iter().copied(), self.intake.collector.hints);
        if is_whole(&record) { self.take_whole(record, around) } else { self.in_envelope(record, pairs, around) }
    }

    /// Works out what each key means, and then looks for records in the pairs, as `in_keyed_values` does.
    fn in_named_values(&mut self, pairs: &[(&str, Value)], around: &Around) -> Unwrapped {
        let keys = resolve(pairs.iter().map(|(key, _)| *key), self.intake.collector.hints.columns);
        self.in_keyed_values(&keys.into_iter().zip(pairs.iter().map(|(_, value)| *value)).collect::<Vec<_>>(), around)
    }

    /// Searches the values of `envelope`, which is not a whole record, for records. If they hold none, the fields found
    /// in them are merged into the envelope, which may make it whole.
    fn in_envelope(&mut self, mut envelope: Record, pairs: &[(Key, Value)], around: &Around) -> Unwrapped {
        let mut parts = Vec::new();
        let mut is_taken = false;
        let inside = Around { envelope: Some((&envelope, around)), ..*around };
        let taken_before = self.intake.taken();
        for (_, value) in pairs.iter().filter(|(key, _)| key.name.may_wrap()) {
            match self.in_value(*value, &inside) {
                Unwrapped::Taken => is_taken = true,
                Unwrapped::Part(part) if is_proven(&part) || (around.is_outermost() && is_row(&part)) => {
                    parts.push(part)
                }
                Unwrapped::Part(_) | Unwrapped::Nothing => {}
            }
        }
        // If two or more parts could each be a record, they are separate records, and are not merged.
        if parts.iter().filter(|part| is_row(part)).nth(1).is_some() {
            for part in parts.drain(..) {
                is_taken |= self.conclude(Unwrapped::Part(part), is_item, &inside);
            }
        }
        if !is_taken {
            parts.iter().for_each(|part| envelope.absorb(part));
            return if is_whole(&envelope) { self.take(envelope, around) } else { Unwrapped::Part(Box::new(envelope)) };
        }
        // A count beside a list only counts its items. Beside a single record, it means calls that were left out.
        let wraps_one_record =
            pairs.iter().all(|(_, value)| !value.is_nested()) && self.intake.taken() == taken_before + 1;
        if wraps_one_record
            && let Some(count) = envelope.find(Field::Count)
            && !matches!(count.value, "" | "1")
        {
            self.intake.collector.reading.losses.insert(Loss::Count, count.key.to_owned());
        }
        Unwrapped::Taken
    }

    /// Takes a whole record. A tool that picks out some fields often keeps the original beside them as text, and then
    /// that is taken instead, since it has every field.
    fn take_whole(&mut self, record: Record, around: &Around) -> Unwrapped {
        match embedded_original(&record, self.intake.collector.hints) {
            Some(original) => self.take(original, &Around { envelope: Some((&record, around)), ..*around }),
            None => self.take(record, around),
        }
    }

    /// Passes the record to the intake, with what its envelopes say of where it is from.
    fn take(&mut self, mut record: Record, around: &Around) -> Unwrapped {
        for (envelope, _) in std::iter::successors(around.envelope, |(_, outer)| outer.envelope) {
            inherit_provenance(&mut record, envelope);
        }
        self.intake.take(record);
        Unwrapped::Taken
    }

    /// Ends the search of a value: a partial record is taken as it is, if it passes `is_enough`. True if the value gave
    /// any record, now or earlier.
    fn conclude(&mut self, found: Unwrapped, is_enough: fn(&Record) -> bool, around: &Around) -> bool {
        match found {
            Unwrapped::Part(part) if is_enough(&part) => matches!(self.take(*part, around), Unwrapped::Taken),
            found => matches!(found, Unwrapped::Taken),
        }
    }

    /// Reads OpenShift's `APIRequestCount` object as rows of counts.
    fn take_request_count(&mut self, object: Node) -> Unwrapped {
        let collector = &mut self.intake.collector;
        collector.reading.recognised = true;
        collector.reading.has_principals = true;
        collector.reading.note_counts(Counts::default());
        if let Err(cause) =
            openshift::read(object, &mut |call, count| collector.call(call, Some(Amounts::of_calls(count))))
        {
            collector.reject(cause);
        }
        Unwrapped::Taken
    }

    /// Reads a JSON list as a table's header, as a row under the last header, or else as a list of records.
    fn in_json_list(&mut self, list: Node, around: &Around) -> Unwrapped {
        // The header is moved out, since a row borrows its names while the intake is in use.
        let header = std::mem::take(&mut self.intake.header);
        match rows::read(list, &header, self.intake.collector.hints.columns) {
            JsonRow::Header(names) => {
                self.intake.header = names;
                // A header outside any envelope counts as taken, so that it is not reported as foreign JSON.
                Unwrapped::taken_if(around.envelope.is_none())
            }
            JsonRow::Cells(cells) => {
                let cells: Vec<_> = cells.iter().map(|(key, value)| (&**key, Value::Json(*value))).collect();
                let found = self.in_named_values(&cells, around);
                // A row is a record of its own, and is never merged into the object around it.
                let is_taken = self.conclude(found, is_row, around);
                self.intake.header = header.clone();
                Unwrapped::taken_if(is_taken)
            }
            JsonRow::Other => {
                self.intake.header = header;
                self.in_list(list.items().map(Value::Json), around)
            }
        }
    }

    /// Searches each item for records. If any item has one, the items that have none are counted as foreign.
    fn in_list<'v>(&mut self, items: impl Iterator<Item = Value<'v>>, around: &Around) -> Unwrapped {
        let is_enough: fn(&Record) -> bool = if around.is_near_the_top() { is_row } else { is_item };
        let mut is_taken = false;
        let mut missed = 0;
        for item in items {
            // Two items with the same text are two records.
            self.last_text = 0;
            let had_header = !self.intake.header.is_empty();
            let found = self.in_value(item, around);
            let is_record = self.conclude(found, is_enough, around);
            // A header is no record, and no miss.
            let is_header = !had_header && !self.intake.header.is_empty();
            is_taken = is_taken || is_record;
            missed += u64::from(!is_record && !is_header);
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
    fn in_text(&mut self, text: &str, around: &Around) -> Unwrapped {
        if is_packed(text.as_bytes()) {
            return BASE64_STANDARD.decode(text).map_or(Unwrapped::Nothing, |bytes| self.in_bytes(&bytes, around));
        }
        let mut tape = Tape::default();
        if text.starts_with(['{', '['])
            && let Some(node) = tape.parse_whole(text)
        {
            return self.in_value(Value::Json(node), around);
        }
        if let Some(start) = start_of_json_object(text) {
            return self.in_joined_objects(&text[start..], around);
        }
        Value::Text(text).open(|inside| match inside {
            Inside::Members(members) => self.in_named_values(&Vec::from_iter(members), around),
            Inside::Items(items) => self.in_list(items, around),
            Inside::Broken | Inside::Nothing => Unwrapped::Nothing,
        })
    }

    /// Searches JSON objects that follow one another, as in `{…}{…}`. Text after the last is ignored. If none before
    /// the last was a record, the last may still be a part of its envelope's record.
    fn in_joined_objects(&mut self, mut text: &str, around: &Around) -> Unwrapped {
        let mut tape = Tape::default();
        let mut last = Unwrapped::Nothing;
        let mut is_taken = false;
        while text.starts_with('{') {
            is_taken |= self.conclude(last, is_item, around);
            let Stop::End(length) = tape.parse(text.as_bytes(), ParseMode::Value) else {
                return self.in_truncated_object(text, around);
            };
            last = self.in_value(Value::Json(tape.root(text)), around);
            text = text[length..].trim_start();
        }
        if !is_taken {
            return last;
        }
        self.conclude(last, is_item, around);
        Unwrapped::Taken
    }

    /// Reads a Kubernetes event that CloudWatch Logs cut short, by closing it before its request or response body. All
    /// that is wanted comes before those, except the time, which the envelope gives.
    fn in_truncated_object(&mut self, text: &str, around: &Around) -> Unwrapped {
        let body_starts = [",\"requestObject\":", ",\"responseObject\":"].into_iter().filter_map(|key| text.find(key));
        let mended = body_starts.min().map(|end| format!("{}}}", &text[..end])).unwrap_or_default();
        match Tape::default().parse_whole(&mended) {
            Some(event) => self.in_value(Value::Json(event), around),
            None if has_audit_key(text.as_bytes()) => {
                self.reject("the record inside it is malformed JSON, or was cut short")
            }
            None => Unwrapped::Nothing,
        }
    }

    /// Decompresses bytes that were decoded from base64, and searches their text for records.
    fn in_bytes(&mut self, bytes: &[u8], around: &Around) -> Unwrapped {
        let mut inflated = Text::open(Box::new(bytes), self.intake.meter);
        let mut text = String::new();
        match inflated.by_ref().take(LARGEST_RECORD as u64 + 1).read_to_string(&mut text) {
            Ok(length) if length > LARGEST_RECORD => {
                self.reject(&format!("the data inside it is larger than the limit of {} MiB", LARGEST_RECORD >> 20))
            }
            Ok(_) if inflated.has_fault() => self.reject("the data inside it is damaged, or inflates past the limit"),
            Ok(_) => self.in_value(Value::Text(&text), around),
            Err(_) => Unwrapped::Nothing,
        }
    }

    fn reject(&mut self, cause: &str) -> Unwrapped {
        self.intake.collector.reject(cause.into());
        Unwrapped::Taken
    }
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
    // Beside a log group, a region is that group's. Any other may be the collector's.
    let wants_region = record.has(Field::LogGroup) && !record.has(Field::Region);
    if wants_region && let Some(region) = envelope.find(Field::Region) {
        record.add(FieldValue { sign: Sign::Vague, ..region });
    }
}

/// The original record of the same call, if one of `record`'s values holds it as text.
fn embedded_original(record: &Record, hints: Hints) -> Option<Record> {
    if record.has(Field::Count) {
        return None;
    }
    let operation = record.get(Field::Operation);
    let texts = record.all(Field::Embedded).filter(|text| text.contains(operation));
    texts
        .filter_map(|text| as_record(text, hints))
        .find(|copy| is_whole(copy) && copy.get(Field::Operation) == operation)
}

/// Where an object starts, perhaps after a prefix, if it is written as JSON and not as a printed struct or Ruby's hash.
fn start_of_json_object(text: &str) -> Option<usize> {
    let start = if text.starts_with('{') { 0 } else { object_after_prefix(text.as_bytes())? };
    let has_quoted_key = text[start + 1..].trim_start().starts_with('"');
    (has_quoted_key && !text.contains("\"=>")).then_some(start)
}

/// Whether this is a row of interim counts from a Splunk search, which the final rows count again.
fn is_preview_of_counts(object: Node) -> bool {
    if object.field("preview") != "true" {
        return false;
    }
    let keys = resolve(object.get("result").members().map(|(key, _)| key), &[]);
    keys.iter().any(|key| key.name.is(Field::Count))
}

/// Parses `text` as one record. `None` unless it is a JSON object or a printed struct.
fn as_record(text: &str, hints: Hints) -> Option<Record> {
    Value::Text(text).open(|inside| {
        let Inside::Members(members) = inside else { return None };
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
