//! A record, whose fields are found under any of their names, whether it came nested, flattened or as a row.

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

use super::request::{Flattened, Parameters, RequestSummary};
use super::value::{ParsedValue, Value};
use crate::model::Provider;
use names::{Meaning, USUAL_FIELDS};
use recent::RecentCache;

/// No known name is nested this deep. The limit stops lists inside lists, which could go on without end.
const DEEPEST_NAME: usize = 10;
/// The best rank, which a column has if the user named it.
const USER_RANK: u16 = 0;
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

#[derive(Clone)]
pub struct Record {
    text: String,
    entries: Vec<Entry>,
    /// Each field's preferred entry, counted from one. Zero if the field has no entry.
    best: [u32; Field::ALL],
    /// How many entries prove each provider.
    proofs: [usize; Provider::ALL.len()],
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
            best: [0; Field::ALL],
            proofs: [0; Provider::ALL.len()],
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
    key.name.has_parts && key.column_override.is_none() && recent::LENGTHS.contains(&text.len())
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
        let mut flattened = Flattened::default();
        for (key, value) in members {
            record.is_json |= matches!(value, Value::Json(_));
            flattened.take(key.text, value);
            match value {
                Value::Text(text) if is_worth_caching(key, text) => record.add_value_cached(key, text),
                _ => record.add_value(key, value, TOP_LEVEL),
            }
        }
        // Columns such as `requestParameters.x` make a whole request only if the export kept every column. One that
        // kept `eventVersion` is taken to have done so.
        if let Some(parameters) = flattened.finish()
            && record.has(Field::Version)
        {
            record.request = RequestSummary::of(Value::Text(&parameters));
        }
        record
    }

    /// Does the same as `add_value`, but a text that keeps coming is parsed only once.
    fn add_value_cached(&mut self, key: Key, text: &str) {
        let parse = |part: &mut Record| {
            part.clear_values();
            part.add_value(key, Value::Text(text), TOP_LEVEL);
        };
        // Names are static, so an address identifies one.
        let name_id = std::ptr::from_ref(key.name).addr();
        RECENT.with(|recent| recent.with(name_id, key.text, text, parse, |part| self.merge(part)));
    }

    /// Undoes `add_value`, and keeps the buffers for the next use.
    fn clear_values(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.best = [0; Field::ALL];
        self.proofs = Default::default();
        self.broken = None;
        self.request = RequestSummary::default();
    }

    /// Adds the entries for one key: those of the fields nested in its value, or else one for each meaning of the key.
    fn add_value(&mut self, key: Key, value: Value, depth: usize) {
        let name = key.name;
        let is_unknown = name.is_unknown();
        let is_payload = name.is(Field::Payload);
        if is_payload && name.is(Field::Request) && !self.request.parameters.is_logged() {
            self.request = RequestSummary::of(value);
        }
        let may_have_parts = name.has_parts || (value.is_nested() && !is_payload);
        if is_unknown {
            self.keep_if_embedded(key.text, value);
        } else if may_have_parts && depth < DEEPEST_NAME {
            let had_parts = value.with_parsed(|parsed| self.add_parts(key, parsed, depth + 1));
            if had_parts {
                return;
            }
        }
        let is_null_time = value.is_json_null() && name.is(Field::Time);
        if is_payload || is_null_time {
            return;
        }
        let text = value.text();
        let kept = if is_unknown { &text[..text.floor_char_boundary(UNKNOWN_BYTES_KEPT)] } else { &text };
        self.add_text(key, kept, depth);
    }

    /// Adds an entry with `text` for each meaning of the key.
    #[inline]
    fn add_text(&mut self, key: Key, text: &str, depth: usize) {
        for meaning in &key.name.meanings {
            // A column named by `--column` gets the best rank, and only the meaning that it was given. The items of a
            // list in it keep all their meanings.
            let rank = match key.column_override {
                None => meaning.rank,
                Some(given) if given == meaning.field || depth > TOP_LEVEL => USER_RANK,
                Some(_) => continue,
            };
            self.push(Meaning { rank, ..*meaning }, key.text, text);
        }
    }

    /// Adds the entries of a value's parts. False if the value is to be taken as plain text instead.
    fn add_parts(&mut self, key: Key, parsed: ParsedValue, depth: usize) -> bool {
        let outer = key.name;
        match parsed {
            ParsedValue::List(items) => items.for_each(|item| self.add_value(key, item, depth)),
            ParsedValue::Object(members) => {
                // An empty entry lets the object's own key, such as `userIdentity`, count as proof of a provider.
                if let Some(meaning) = outer.meanings.iter().find(|it| matches!(it.evidence, KeyEvidence::Proves(_))) {
                    self.push(*meaning, key.text, "");
                }
                if !outer.has_parts {
                    return true;
                }
                for (text, value) in members {
                    match outer.member(text) {
                        Some(name) => self.add_value(Key { text, name, column_override: None }, value, depth),
                        None if outer.meanings.is_empty() => self.keep_if_embedded(text, value),
                        None => {}
                    }
                }
            }
            // A message may start with a bracket and still be plain text.
            ParsedValue::Malformed if outer.is(Field::Message) => return false,
            ParsedValue::Malformed if outer.is_needed_whole => self.broken = Some(key.text.to_owned()),
            ParsedValue::Malformed => {}
            ParsedValue::Scalar => return false,
        }
        true
    }

    /// Keeps text that may be a whole record inside this one.
    fn keep_if_embedded(&mut self, key: &str, value: Value) {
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
            self.proofs[provider as usize] += 1;
        }
        if self.entry(field).is_none_or(|best| self.is_preferred(entry, best)) {
            self.best[field as usize] = at as u32 + 1;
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

    /// Whether the entry should yield to another of its field: it is empty, or is only a piece of a time (and not named
    /// by the user). An empty time or count does not yield, since that is a fault to report.
    #[inline]
    fn has_poor_value(&self, entry: &Entry) -> bool {
        match entry.meaning.field {
            Field::Time => entry.meaning.rank != USER_RANK && timestamp::is_piece(self.field_value(entry).value),
            Field::Count => false,
            _ => entry.value.is_empty(),
        }
    }

    #[inline]
    fn entry(&self, field: Field) -> Option<&Entry> {
        let counted_from_one = self.best[field as usize] as usize;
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
        self.best[field as usize] > 0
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
        let leader = Provider::ALL.into_iter().max_by_key(|provider| self.proofs[*provider as usize])?;
        let most = self.proofs[leader as usize];
        let is_tied = self.proofs.iter().filter(|count| **count == most).count() > 1;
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

    /// Moves each entry to the field that `new_field` gives for it, if any. Moving one to [`Field::Payload`] hides it.
    pub fn remap_fields(&mut self, new_field: impl Fn(FieldValue) -> Option<Field>) {
        let mut has_changed = false;
        for at in 0..self.entries.len() {
            if let Some(field) = new_field(self.field_value(&self.entries[at])) {
                self.entries[at].meaning = Meaning { field, evidence: KeyEvidence::Generic, rank: 0 };
                has_changed = true;
            }
        }
        if has_changed {
            self.best = [0; Field::ALL];
            self.proofs = Default::default();
            (0..self.entries.len()).for_each(|at| self.index_entry(at));
        }
    }

    /// Whether the record names a caller or an operation in a way that only a log of calls would.
    pub fn is_of_calls(&self) -> bool {
        self.key_evidence().any(|(field, evidence)| evidence != KeyEvidence::Generic && field.is_subject())
    }

    pub fn has_operation(&self) -> bool {
        self.key_evidence().any(|(field, _)| field.names_operation())
    }

    /// Whether the keys alone suggest that the record is a call, or a count of calls.
    pub fn may_be_calls(&self) -> bool {
        let has_keys_of_one_provider = || self.proven_provider().is_some_and(|(_, keys)| keys > 1);
        let counts_by_subject = || self.has(Field::Count) && self.key_evidence().any(|(field, _)| field.is_subject());
        let has_timed_operation = || self.has_operation() && self.has(Field::Time);
        self.is_of_calls() || has_keys_of_one_provider() || counts_by_subject() || has_timed_operation()
    }

    /// Roughly the bytes that the record took in its file.
    pub fn approximate_bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.value.len() + 8).sum()
    }
}
