//! A record, whose fields are found under any of their names, whether it came nested, flattened or as a row.
//!
//! An *entry* is one key and its value, filed under a [`Field`]. A field may have several entries, and the *preferred*
//! one gives its value. A key's `Name` lists its *meanings*: the fields that the key stands for, each with a
//! *rank*, of which the lowest is best. A *payload* is a value that is not kept as text, such as a request's body.

mod field;
mod names;
pub mod numbers;
mod recent;
mod spellings;
pub mod timestamp;
pub mod zone;

use std::ops::Range;

pub use field::{ColumnOverride, Field};
pub use names::{Key, normalise_key, resolve};
pub use spellings::KeyEvidence;

use super::request::{FlattenedParameters, Parameters, RequestSummary};
use super::value::{Members, ParsedValue, Value};
use crate::model::Provider;
use names::{Meaning, USUAL_FIELDS};
use recent::RecentCache;

/// No known name is nested this deep. The limit stops lists inside lists, which could go on without end.
const DEEPEST_NAME: usize = 10;
/// The best rank, which a column has if the user named it.
pub const USER_RANK: u16 = 0;
/// The depth of a record's own keys.
const TOP_LEVEL: usize = 0;
/// Enough to tell a number or a time in a field that is not known.
const UNKNOWN_BYTES_KEPT: usize = 64;

/// One key and its value, as ranges of the record's text.
#[derive(Clone)]
struct Entry {
    meaning: Meaning,
    key: Range<u32>,
    value: Range<u32>,
}

/// How a value turned out when it was parsed.
#[derive(PartialEq)]
enum ValueShape {
    /// An object or a list, perhaps a damaged one. Its own text is not wanted.
    Nested,
    PlainText,
}

#[derive(Clone)]
pub struct Record {
    text: String,
    entries: Vec<Entry>,
    /// Each field's preferred entry, counted from one. Zero if the field has no entry.
    preferred: [u32; Field::COUNT],
    /// For each provider, how many entries have a key that only that provider uses.
    proving_key_counts: [usize; Provider::ALL.len()],
    pub is_json: bool,
    /// The key of a nested value that is needed, and is damaged.
    pub broken: Option<String>,
    /// Empty if the record has no field for the request.
    pub request: RequestSummary,
    /// The whole record as JSON, only if `Hints::keeps_originals` is set.
    pub original: String,
}

/// One field of a record.
#[derive(Clone, Copy)]
pub struct FieldValue<'a> {
    pub field: Field,
    pub evidence: KeyEvidence,
    pub rank: u16,
    pub key: &'a str,
    pub value: &'a str,
}

impl Default for Record {
    fn default() -> Record {
        Record {
            text: String::new(),
            entries: Vec::new(),
            preferred: [0; Field::COUNT],
            proving_key_counts: [0; Provider::ALL.len()],
            is_json: false,
            broken: None,
            request: RequestSummary::default(),
            original: String::new(),
        }
    }
}

thread_local!(static RECENT: RecentCache<Record> = RecentCache::new());

/// Whether `text` is a nested value, such as an identity, that is likely to come again and is slow to parse.
#[inline]
fn is_worth_caching(key: Key, text: &str) -> bool {
    key.name.has_known_parts && key.column_override.is_none() && recent::LENGTHS.contains(&text.len())
}

impl Record {
    /// A record with a table's keys and no values, to judge the table by before any row is read.
    pub fn of_header(keys: &[Key]) -> Record {
        Record::of(keys.iter().map(|key| (*key, Value::Text(""))))
    }

    /// Builds a record from keys and values. Known fields inside nested values become its fields too.
    pub fn of<'a>(members: impl Iterator<Item = (Key<'a>, Value<'a>)>) -> Record {
        let text = String::with_capacity(1024);
        let entries = Vec::with_capacity(USUAL_FIELDS);
        let mut record = Record { text, entries, ..Record::default() };
        let mut request_columns = FlattenedParameters::default();
        for (key, value) in members {
            record.is_json |= matches!(value, Value::Json(_));
            request_columns.add_if_parameter(key.text, value);
            match value {
                Value::Text(text) if is_worth_caching(key, text) => record.add_value_cached(key, text),
                _ => record.add_value(key, value, TOP_LEVEL),
            }
        }
        // Columns such as `requestParameters.x` make a whole request only if the export kept every column. One that
        // kept `eventVersion` is taken to have done so.
        if let Some(parameters) = request_columns.finish()
            && record.has(Field::Version)
        {
            record.request = RequestSummary::of(Value::Text(&parameters));
        }
        record
    }

    /// Does the same as `add_value`, but a text that keeps coming is parsed only once.
    fn add_value_cached(&mut self, key: Key, text: &str) {
        // The cache holds a small record for each text, with only the entries that the text gives.
        let parse_into = |parsed: &mut Record| {
            parsed.clear_values();
            parsed.add_value(key, Value::Text(text), TOP_LEVEL);
        };
        // A `Name` holds the key's meanings. Names are static, so an address identifies one.
        let meaning_id = std::ptr::from_ref(key.name).addr();
        RECENT.with(|cache| {
            let parsed = cache.get_or_compute(meaning_id, key.text, text, parse_into);
            self.merge(&parsed);
        });
    }

    /// Undoes `add_value`, and keeps the buffers for the next use.
    fn clear_values(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.clear_index();
        self.broken = None;
        self.request = RequestSummary::default();
    }

    /// Adds what is worth keeping of one key's value.
    fn add_value(&mut self, key: Key, value: Value, depth: usize) {
        if key.name.is_unknown() {
            self.add_unknown(key, value, depth);
        } else if key.name.is(Field::Payload) {
            self.add_payload(key, value, depth);
        } else {
            self.add_known(key, value, depth);
        }
    }

    /// Keeps the start of an unknown key's value, from which the key's meaning may be inferred later.
    #[inline]
    fn add_unknown(&mut self, key: Key, value: Value, depth: usize) {
        self.keep_if_embedded_record(key.text, value);
        let text = value.text();
        self.add_text(key, &text[..text.floor_char_boundary(UNKNOWN_BYTES_KEPT)], depth);
    }

    /// Keeps only a request's summary, and the known fields inside the payload, such as `requestParameters.bucketName`.
    /// The rest is of no use, and may hold secrets.
    #[inline]
    fn add_payload(&mut self, key: Key, value: Value, depth: usize) {
        if key.name.is(Field::Request) && !self.request.parameters.is_logged() {
            self.request = RequestSummary::of(value);
        }
        if key.name.has_known_parts && depth < DEEPEST_NAME {
            value.with_parsed(|parsed| self.add_parts(key, parsed, depth + 1));
        }
    }

    /// Adds the fields nested in a known key's value, or else the value's own text.
    #[inline]
    fn add_known(&mut self, key: Key, value: Value, depth: usize) {
        let may_be_nested = key.name.has_known_parts || value.is_nested();
        if may_be_nested && depth < DEEPEST_NAME {
            let shape = value.with_parsed(|parsed| self.add_parts(key, parsed, depth + 1));
            if shape == ValueShape::Nested {
                return;
            }
        }
        // A null time gets no entry, so that it cannot hide a time under another key.
        if value.is_json_null() && key.name.is(Field::Time) {
            return;
        }
        self.add_text(key, &value.text(), depth);
    }

    /// Adds an entry with `text` for each meaning of the key.
    #[inline]
    fn add_text(&mut self, key: Key, text: &str, depth: usize) {
        // Only a list passes its key, and so its `--column`, down to a deeper level.
        let is_list_item = depth > TOP_LEVEL;
        for meaning in &key.name.meanings {
            let rank = match key.column_override {
                None => meaning.rank,
                // The items of a list in a `--column` get all the key's meanings, each at the best rank.
                Some(_) if is_list_item => USER_RANK,
                // A plain value in a `--column` gets only the meaning that the user gave.
                Some(given) if given == meaning.field => USER_RANK,
                Some(_) => continue,
            };
            self.push(Meaning { rank, ..*meaning }, key.text, text);
        }
    }

    /// Adds the entries of a list's items or an object's members. Adds nothing for plain text.
    fn add_parts(&mut self, key: Key, parsed: ParsedValue, depth: usize) -> ValueShape {
        match parsed {
            ParsedValue::List(items) => items.for_each(|item| self.add_value(key, item, depth)),
            ParsedValue::Object(members) => self.add_members(key, members, depth),
            // A message may start with a bracket and still be plain text.
            ParsedValue::Malformed if key.name.is(Field::Message) => return ValueShape::PlainText,
            ParsedValue::Malformed if key.name.is_needed_whole => self.broken = Some(key.text.to_owned()),
            ParsedValue::Malformed => {}
            ParsedValue::Scalar => return ValueShape::PlainText,
        }
        ValueShape::Nested
    }

    /// Adds the known members of the object under `key`.
    fn add_members(&mut self, key: Key, members: Members, depth: usize) {
        let object_name = key.name;
        // An empty entry lets the object's own key, such as `userIdentity`, count as proof of a provider.
        if let Some(meaning) = object_name.meanings.iter().find(|it| matches!(it.evidence, KeyEvidence::Proves(_))) {
            self.push(*meaning, key.text, "");
        }
        // No known name lies inside this object, so its members need no look-up.
        if !object_name.has_known_parts {
            return;
        }
        // A key such as `properties` is no field itself, and only groups other keys.
        let only_groups_keys = object_name.meanings.is_empty();
        for (text, value) in members {
            match object_name.member(text) {
                Some(name) => self.add_value(Key { text, name, column_override: None }, value, depth),
                // Embedded records are looked for only under a grouping key. The content of a known field may come
                // from the API's caller, who could forge a record there.
                None if only_groups_keys => self.keep_if_embedded_record(text, value),
                None => {}
            }
        }
    }

    /// Keeps text that starts like an object, since it may be the original record that this one was made from.
    fn keep_if_embedded_record(&mut self, key: &str, value: Value) {
        let text = value.text();
        if text.starts_with('{') {
            self.push(Meaning { field: Field::Embedded, evidence: KeyEvidence::Generic, rank: u16::MAX }, key, &text);
        }
    }

    fn push(&mut self, meaning: Meaning, key: &str, value: &str) {
        let entry = Entry { meaning, key: self.append_text(key), value: self.append_text(value) };
        self.entries.push(entry);
        self.index_entry(self.entries.len() - 1);
    }

    #[inline]
    fn append_text(&mut self, text: &str) -> Range<u32> {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        start..self.text.len() as u32
    }

    /// Counts the entry at `at` if its key proves a provider, and makes it its field's preferred entry if it beats the
    /// present one.
    #[inline]
    fn index_entry(&mut self, at: usize) {
        let entry = &self.entries[at];
        let field = entry.meaning.field;
        if let KeyEvidence::Proves(provider) = entry.meaning.evidence {
            self.proving_key_counts[provider as usize] += 1;
        }
        if self.entry(field).is_none_or(|present| self.is_preferred(entry, present)) {
            // Entries are counted from one here, since zero means that the field has none.
            self.preferred[field as usize] = at as u32 + 1;
        }
    }

    /// Forgets what `index_entry` has noted.
    fn clear_index(&mut self) {
        self.preferred = [0; Field::COUNT];
        self.proving_key_counts = Default::default();
    }

    fn rebuild_index(&mut self) {
        self.clear_index();
        for at in 0..self.entries.len() {
            self.index_entry(at);
        }
    }

    /// Whether `later` beats an earlier entry of the same field: by having a good value, or else by its rank.
    #[inline]
    fn is_preferred(&self, later: &Entry, earlier: &Entry) -> bool {
        let later_order = (self.has_poor_value(later), later.meaning.rank);
        let earlier_order = (self.has_poor_value(earlier), earlier.meaning.rank);
        // A client can forge every address but the last.
        let wins_ties = later.meaning.field == Field::Address;
        if wins_ties { later_order <= earlier_order } else { later_order < earlier_order }
    }

    /// Whether the entry should yield to another of its field, even to one of a worse rank.
    #[inline]
    fn has_poor_value(&self, entry: &Entry) -> bool {
        match entry.meaning.field {
            // The user chose this column with `--column time=`.
            Field::Time if entry.meaning.rank == USER_RANK => false,
            // A date or an hour alone, such as `2026-03-18` or `14`, yields to a full time. An empty time does not
            // count as partial, so it stays preferred and the record is rejected for having no time.
            Field::Time => timestamp::is_partial(self.field_value(entry).value),
            // An empty count must get the record rejected, and not fall back to another column.
            Field::Count => false,
            _ => entry.value.is_empty(),
        }
    }

    #[inline]
    fn entry(&self, field: Field) -> Option<&Entry> {
        let counted_from_one = self.preferred[field as usize] as usize;
        self.entries.get(counted_from_one.checked_sub(1)?)
    }

    fn field_value(&self, entry: &Entry) -> FieldValue<'_> {
        let text = |range: &Range<u32>| &self.text[range.start as usize..range.end as usize];
        let Meaning { field, evidence, rank } = entry.meaning;
        FieldValue { field, evidence, rank, key: text(&entry.key), value: text(&entry.value) }
    }

    /// The field's preferred entry, with the key that it came from.
    pub fn find(&self, field: Field) -> Option<FieldValue<'_>> {
        self.entry(field).map(|entry| self.field_value(entry))
    }

    /// The field's preferred value. Empty if the record does not have it.
    #[inline]
    pub fn get(&self, field: Field) -> &str {
        self.entry(field).map_or("", |entry| &self.text[entry.value.start as usize..entry.value.end as usize])
    }

    /// A code's text, be it a name or a number. A final `.0` is dropped, since some tools write 429 as `429.0`.
    pub fn code(&self, field: Field) -> &str {
        self.get(field).strip_suffix(".0").unwrap_or(self.get(field))
    }

    /// Whether the record has the field's key, even with an empty value.
    pub fn has(&self, field: Field) -> bool {
        self.preferred[field as usize] > 0
    }

    pub fn fields(&self) -> impl Iterator<Item = FieldValue<'_>> + Clone {
        self.entries.iter().map(|entry| self.field_value(entry))
    }

    /// The fields that are `wanted`, and have a value.
    pub fn non_empty(&self, wanted: impl Fn(Field) -> bool) -> impl Iterator<Item = FieldValue<'_>> {
        let entries = self.entries.iter().filter(move |entry| wanted(entry.meaning.field) && !entry.value.is_empty());
        entries.map(|entry| self.field_value(entry))
    }

    /// The values under all of a field's names.
    pub fn all(&self, field: Field) -> impl Iterator<Item = &str> {
        self.non_empty(move |it| it == field).map(|found| found.value)
    }

    /// Each entry's field, with what its key shows of whose log this is.
    pub fn key_evidence(&self) -> impl Iterator<Item = (Field, KeyEvidence)> + Clone {
        self.entries.iter().map(|entry| (entry.meaning.field, entry.meaning.evidence))
    }

    /// The provider that the record has the most keys of, counting only keys that no other uses, and their number.
    /// `None` if there is a tie, or no such key.
    pub fn proven_provider(&self) -> Option<(Provider, usize)> {
        let leader = Provider::ALL.into_iter().max_by_key(|provider| self.proving_key_counts[*provider as usize])?;
        let most = self.proving_key_counts[leader as usize];
        let is_tied = self.proving_key_counts.iter().filter(|count| **count == most).count() > 1;
        if is_tied { None } else { Some((leader, most)) }
    }

    pub fn add(&mut self, found: FieldValue) {
        self.push(Meaning { field: found.field, evidence: found.evidence, rank: found.rank }, found.key, found.value);
    }

    /// Adds all the entries of `part`.
    pub fn merge(&mut self, part: &Record) {
        let shift = |range: &Range<u32>, by: u32| range.start + by..range.end + by;
        let by = self.text.len() as u32;
        self.text.push_str(&part.text);
        for Entry { meaning, key, value } in &part.entries {
            self.entries.push(Entry { meaning: *meaning, key: shift(key, by), value: shift(value, by) });
            self.index_entry(self.entries.len() - 1);
        }
        self.broken = self.broken.take().or(part.broken.clone());
        // Parameters that this record logs stand. Otherwise whatever `part` says of them is taken, even a null.
        if !self.request.parameters.is_logged() && part.request.parameters != Parameters::default() {
            self.request.clone_from(&part.request);
        }
    }

    /// Moves each entry to the field that `new_field` gives for it, if any.
    pub fn remap_fields(&mut self, new_field: impl Fn(FieldValue) -> Option<Field>) {
        let mut has_changed = false;
        for at in 0..self.entries.len() {
            if let Some(field) = new_field(self.field_value(&self.entries[at])) {
                // A moved entry ranks as if the user had named it, and its key no longer points to any provider.
                self.entries[at].meaning = Meaning { field, evidence: KeyEvidence::Generic, rank: USER_RANK };
                has_changed = true;
            }
        }
        if has_changed {
            self.rebuild_index();
        }
    }

    /// Takes the `unwanted` entries out of their fields, by moving them to [`Field::Payload`], which nothing reads.
    pub fn hide(&mut self, unwanted: impl Fn(FieldValue) -> bool) {
        self.remap_fields(|found| unwanted(found).then_some(Field::Payload));
    }

    /// Whether the record names a caller or an operation under a key that only a log of calls would have, such as
    /// `eventName`. A key that any table might have, such as `action`, is not enough.
    pub fn is_certainly_calls(&self) -> bool {
        self.key_evidence()
            .any(|(field, evidence)| evidence != KeyEvidence::Generic && field.names_caller_or_operation())
    }

    /// Whether the record has a key for an operation, or for a URI or a kind, which can stand for one.
    pub fn has_operation(&self) -> bool {
        self.key_evidence().any(|(field, _)| field.names_operation())
    }

    /// Whether the keys alone suggest that the record is a call, or a count of calls.
    pub fn may_be_calls(&self) -> bool {
        // One key that only a log of calls would have, such as `eventName`, is enough. Weaker signs must come in pairs.
        if self.is_certainly_calls() {
            return true;
        }
        let has_two_keys_of_one_provider = || self.proven_provider().is_some_and(|(_, keys)| keys > 1);
        let has_caller_or_operation = || self.key_evidence().any(|(field, _)| field.names_caller_or_operation());
        has_two_keys_of_one_provider()
            || (self.has(Field::Count) && has_caller_or_operation())
            || (self.has_operation() && self.has(Field::Time))
    }

    /// Roughly the bytes that the record took in its file.
    pub fn approximate_bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.value.len() + 8).sum()
    }
}
