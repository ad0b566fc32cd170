//! Infers from an export's first records what no one of them shows: whose they are, which field is the count, and
//! how its dates and numbers are written. It refuses rather than guess.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::collector::{CountsSchema, Hints};
use super::provider::reader;
use super::provider::signatures::{self, Vote};
use super::record::timestamp::{self, DateOrder};
use super::record::{Field, KeyEvidence, Record, normalise_key, numbers, zone};
use crate::model::{self, DAY, Dim, HOUR, MINUTE, Provider, Time};

const ASK_FOR_PROVIDER: &str = "say whose with --provider aws, azure, gcp or kubernetes";

#[derive(Clone)]
pub enum InterpretationError {
    /// It is probably no log, and looks like this.
    Foreign(String),
    /// It is a log, and this is unclear.
    Ambiguous(String),
}

#[derive(Clone)]
pub struct Interpretation {
    pub provider: Provider,
    /// Keys that are not known, and what their values show them to be.
    inferred_keys: Vec<(String, Field)>,
    /// `None` if each record is a single call.
    pub counts_schema: Option<CountsSchema>,
    pub order: Option<DateOrder>,
    pub count_style: numbers::NumberStyle,
    /// How much time each row covers, if the time column shows that.
    time_step: Option<i64>,
    /// Some records are of calls that have ended, so the starts of calls are not needed.
    pub has_end_records: bool,
}

impl Interpretation {
    /// An interpretation that infers nothing, for a record that can be understood by itself.
    pub fn for_provider(provider: Provider) -> Interpretation {
        Interpretation {
            provider,
            inferred_keys: Vec::new(),
            counts_schema: None,
            order: None,
            count_style: numbers::NumberStyle::Usual,
            time_step: None,
            has_end_records: false,
        }
    }

    /// Works out from `sample` how to read the whole input. Keys whose meaning is inferred get it in `sample` too.
    pub fn infer(sample: &mut [Record], hints: &Hints) -> Result<Interpretation, InterpretationError> {
        let mut interpretation = Interpretation::for_provider(provider_of(sample, hints)?);
        if let Some(key) = unnamed_count(sample, hints)? {
            interpretation.inferred_keys.push((key, Field::Count));
        }
        if let Some(key) = unnamed_time(sample, hints) {
            interpretation.inferred_keys.push((key, Field::Time));
        }
        for record in sample.iter_mut() {
            interpretation.apply(record);
        }
        let sample = &*sample;
        check_required_fields(sample)?;
        interpretation.order = timestamp::infer_order(values(sample, Field::Time)).or(hints.date_order);
        interpretation.time_step = implied_time_step(sample);
        interpretation.count_style = numbers::NumberStyle::of_column(values(sample, Field::Count));
        if any_has(sample, Field::Count) {
            interpretation.counts_schema = Some(CountsSchema {
                has_times: any_has(sample, Field::Time),
                implied_step: interpretation.time_step,
                // The intake sets this as it reads the rows.
                logs_outcomes: false,
                has_requests: any_has(sample, Field::RequestCount),
                // A `drilldown` column marks an export of only one caller's calls.
                drill_down: any_has(sample, Field::DrillDown),
                layout: Some(hash_of_grouping_fields(sample)),
            });
        }
        interpretation.has_end_records = sample.iter().any(|record| has_ended(record, interpretation.provider));
        Ok(interpretation)
    }

    /// Gives the record's unknown keys the meanings that were inferred for them.
    pub fn apply(&self, record: &mut Record) {
        if self.inferred_keys.is_empty() {
            return;
        }
        record.remap_fields(|found| if found.field.is_unknown() { self.inferred_meaning(found.key) } else { None });
    }

    fn inferred_meaning(&self, key: &str) -> Option<Field> {
        let (_, field) = self.inferred_keys.iter().find(|(inferred, _)| inferred.as_str() == key)?;
        Some(*field)
    }

    /// A record's time as text. If it is only an hour or a minute, as in a partition column, the date's columns are put
    /// before it.
    pub fn time_text<'a>(&self, record: &'a Record) -> Cow<'a, str> {
        let text = record.get(Field::Time);
        let is_hour_or_minute = (1..=2).contains(&text.len()) && record.has(Field::Day);
        if !is_hour_or_minute {
            return text.into();
        }
        let date = date_from_pieces(record);
        match self.time_step {
            Some(HOUR) => format!("{date} {text}:00").into(),
            Some(MINUTE) => format!("{date} {}:{text:0>2}", record.get(Field::Hour)).into(),
            _ => date.into(),
        }
    }
}

/// The date from the year, month and day columns. Without a year and a month, the day's column holds the whole date.
fn date_from_pieces(record: &Record) -> String {
    let [year, month, day] = [Field::Year, Field::Month, Field::Day].map(|field| record.get(field));
    if year.is_empty() || month.is_empty() { day.to_owned() } else { [year, month, day].join("-") }
}

fn any_has(sample: &[Record], field: Field) -> bool {
    sample.iter().any(|record| record.has(field))
}

fn values(sample: &[Record], field: Field) -> impl Iterator<Item = &str> {
    sample.iter().map(move |record| record.get(field)).filter(|value| !value.is_empty())
}

/// A hash of the fields that an export's rows are grouped by, other than time. Exports of one query have the same hash.
fn hash_of_grouping_fields(sample: &[Record]) -> u32 {
    let all_fields = sample.iter().flat_map(Record::key_evidence).map(|(field, _)| field);
    let fields: BTreeSet<Field> = all_fields.filter(|field| field.describes_call()).collect();
    model::hash_parts(&[&format!("{fields:?}")]) as u32
}

/// Whether the record tells of a call's end. It is read as a call only to learn that, so any time will do.
fn has_ended(record: &Record, provider: Provider) -> bool {
    let mut stage = model::RecordKind::Start;
    (reader(provider).read)(record, Time(0), None, &mut |call| stage = model::RecordKind::named(call[Dim::Record]));
    stage > model::RecordKind::Progress
}

/// Decides whose log the sample is, from the strongest evidence there is: keys that only one provider uses, then
/// `--provider`, then the values, and last the keys that only suggest a provider.
fn provider_of(sample: &[Record], hints: &Hints) -> Result<Provider, InterpretationError> {
    if let Some(provider) = proven_by_keys(sample).or(hints.provider) {
        return Ok(provider);
    }
    match signatures::vote(sample) {
        Vote::For(provider) => Ok(provider),
        Vote::NoMatch => provider_by_weak_evidence(sample, hints).ok_or_else(|| why_no_provider(sample)),
        Vote::NoClearLead => Err(why_no_provider(sample)),
    }
}

/// The provider of a sample that neither its keys nor its values prove. A sample that may be counts gets the provider
/// that its keys suggest. Failing that, and always for single calls, the provider is AWS if most operations look like
/// AWS's.
fn provider_by_weak_evidence(sample: &[Record], hints: &Hints) -> Option<Provider> {
    // Unrelated tables can have such evidence too, so something else must show that the sample is about API calls.
    let user_named_columns = !hints.columns.is_empty();
    let is_about_api_calls = user_named_columns || is_counts_of_api_calls(sample);
    if !is_about_api_calls {
        return None;
    }
    if may_be_counts(sample)
        && let Some(provider) = suggested_by_keys(sample)
    {
        return Some(provider);
    }
    mostly_fits(sample, Provider::Aws).then_some(Provider::Aws)
}

/// Whether the sample has a count, or a column such as `_col2`, which is what Athena calls a `count(*)` with no alias.
fn may_be_counts(sample: &[Record]) -> bool {
    any_has(sample, Field::Count) || any_has(sample, Field::Unnamed)
}

/// Whether the sample may be counts, and also has a key that only API calls have, such as `eventName`.
fn is_counts_of_api_calls(sample: &[Record]) -> bool {
    may_be_counts(sample) && sample.iter().any(Record::is_certainly_calls)
}

/// The error for a sample whose provider cannot be told.
fn why_no_provider(sample: &[Record]) -> InterpretationError {
    if is_counts_of_api_calls(sample) {
        return InterpretationError::Ambiguous(format!(
            "nothing in it shows whose calls it counts; {ASK_FOR_PROVIDER}"
        ));
    }
    if may_be_counts(sample) || sample.iter().any(Record::has_operation) {
        return InterpretationError::Foreign(format!(
            "records of no provider that is known; if they are of API calls, {ASK_FOR_PROVIDER}"
        ));
    }
    no_operation()
}

/// The provider whose own keys the sample has. A single such key may be chance, so then the values must fit too.
fn proven_by_keys(sample: &[Record]) -> Option<Provider> {
    let (provider, own_keys) =
        sample.iter().filter_map(Record::proven_provider).max_by_key(|(_, own_keys)| *own_keys)?;
    (own_keys > 1 || sample.iter().any(|record| signatures::fits(record, provider))).then_some(provider)
}

/// `None` unless every key that suggests a provider suggests the same one.
fn suggested_by_keys(sample: &[Record]) -> Option<Provider> {
    let mut suggestions = sample.iter().flat_map(Record::key_evidence).filter_map(|(_, evidence)| match evidence {
        KeyEvidence::Proves(provider) | KeyEvidence::Suggests(provider) => Some(provider),
        _ => None,
    });
    let first = suggestions.next()?;
    suggestions.all(|provider| provider == first).then_some(first)
}

/// Whether more than half of the records that name an operation look like this provider's.
fn mostly_fits(sample: &[Record], provider: Provider) -> bool {
    let with_operation: Vec<&Record> =
        sample.iter().filter(|record| !record.get(Field::Operation).is_empty()).collect();
    let fitting = with_operation.iter().filter(|record| signatures::fits(record, provider)).count();
    2 * fitting > with_operation.len()
}

pub fn no_operation() -> InterpretationError {
    InterpretationError::Foreign("records with no operation and no count; if a field holds one, name it with --column operation=HEADER or --column count=HEADER".into())
}

/// The unknown keys whose every value passes `test`, in order of appearance, each with what its name hints at:
/// `LikeCount` for `total_hits`, `Unnamed` for `_col2`, or `Unknown` for a name that hints at nothing.
fn unknown_keys(sample: &[Record], test: impl Fn(&str) -> bool) -> Vec<(&str, Field)> {
    let mut keys = Vec::new();
    let mut all_pass = model::Map::default();
    for found in sample.iter().flat_map(|record| record.non_empty(Field::is_unknown)) {
        if found.key.is_empty() {
            continue;
        }
        let passes = all_pass.entry(found.key).or_insert_with(|| {
            keys.push((found.key, found.field));
            true
        });
        *passes = *passes && test(found.value);
    }
    keys.into_iter().filter(|(key, _)| all_pass[key]).collect()
}

/// The key of the count of calls, if the query left that column with a name such as `_col2`. Fails if any other column
/// of numbers might be the count, so that the user says which.
fn unnamed_count(sample: &[Record], hints: &Hints) -> Result<Option<String>, InterpretationError> {
    if hints.has_column_for(Field::Count) {
        return Ok(None);
    }
    check_one_count(sample)?;
    // Either the count is known already, or the records are single calls: no GROUP BY has an id or a version.
    if [Field::Count, Field::Id, Field::Version, Field::CorrelationId].iter().any(|field| any_has(sample, *field)) {
        return Ok(None);
    }
    let candidates = possible_counts(sample);
    // Candidates that are named like a count sort first, so the first is the best guess.
    let Some(&(key, name_hint)) = candidates.first() else { return Ok(None) };
    if name_hint == Field::Unnamed && candidates.len() == 1 {
        return Ok(Some(key.to_owned()));
    }
    if name_hint != Field::LikeCount && !sample.iter().any(Record::has_operation) {
        // Nothing suggests that these numbers are of calls.
        return Err(no_operation());
    }
    // A name that hints at nothing is no better a guess than the next candidate, so the message shows both.
    if name_hint == Field::Unknown
        && let Some((other, _)) = candidates.get(1)
    {
        return Err(InterpretationError::Ambiguous(format!(
            "columns `{key}` and `{other}` both hold numbers; if one has all of a row's calls, name it with --column count=HEADER, or say with --column count= that each row is one call. Counts in several columns need a row each"
        )));
    }
    Err(InterpretationError::Ambiguous(format!(
        "column `{key}` may be a count of calls; if it is, say so with --column count={key}, or say with --column count= that each row is one call"
    )))
}

/// Fails if a record has two keys that both mean a count of calls.
fn check_one_count(sample: &[Record]) -> Result<(), InterpretationError> {
    for record in sample {
        let mut keys = record.fields().filter(|found| found.field == Field::Count).map(|found| found.key);
        if let Some(one) = keys.next()
            && let Some(other) = keys.next()
        {
            return Err(InterpretationError::Ambiguous(format!(
                "both `{one}` and `{other}` may be the count of calls; say which with --column count=HEADER"
            )));
        }
    }
    Ok(())
}

/// The unknown keys that hold only whole numbers. Those that are named like a count come first.
fn possible_counts(sample: &[Record]) -> Vec<(&str, Field)> {
    let mut numeric = unknown_keys(sample, |text| numbers::whole_number(text, numbers::NumberStyle::Usual).is_some());
    // Rows with times can be read as single calls, which gives the same totals as a count that is always 1. So such a
    // column is dropped, and the user is not asked about it. Rows without times are usable only with a count.
    if any_has(sample, Field::Time) {
        let only_ones = unknown_keys(sample, |text| text == "1");
        // An unnamed column such as `_col2` stays, since by itself it is taken as the count without asking.
        numeric.retain(|&(key, hint)| hint == Field::Unnamed || !only_ones.contains(&(key, hint)));
    }
    numeric.sort_by_key(|(_, hint)| *hint != Field::LikeCount);
    numeric
}

/// If no field is known to be the time, the one unknown key that holds only dates or times on the minute.
fn unnamed_time(sample: &[Record], hints: &Hints) -> Option<String> {
    if any_has(sample, Field::Time) || hints.has_column_for(Field::Time) {
        return None;
    }
    // A plain number is not taken for a time, though it may parse as a Unix time.
    let has_date_separator = |text: &str| text.contains(['-', '/']);
    let is_on_the_minute = |text: &str| timestamp::parse(text, None).is_ok_and(|time| time.floor(MINUTE) == time);
    match unknown_keys(sample, |text| has_date_separator(text) && is_on_the_minute(text))[..] {
        [(key, _)] => Some(key.to_owned()),
        _ => None,
    }
}

/// Fails unless an export has a count, or else both an operation and a time. Also fails if it is grouped by month.
fn check_required_fields(sample: &[Record]) -> Result<(), InterpretationError> {
    // The records of a raw log are validated one by one later, so the input as a whole is not refused.
    let is_raw_log =
        sample.iter().any(|record| record.is_json && (record.has(Field::Id) || record.has(Field::Version)));
    if is_raw_log {
        return Ok(());
    }
    let has_count = any_has(sample, Field::Count);
    if !has_count && !sample.iter().any(Record::has_operation) {
        return Err(no_operation());
    }
    if any_has(sample, Field::Time) {
        return Ok(());
    }
    if any_has(sample, Field::Month) {
        let cause = "it is grouped by month, and months differ in length; group by day or hour";
        return Err(InterpretationError::Ambiguous(cause.into()));
    }
    if !has_count {
        let cause = "it has neither a time nor a count; name one with --column count=HEADER, or --column time=HEADER if it is in UTC or has its zone";
        return Err(InterpretationError::Ambiguous(cause.into()));
    }
    Ok(())
}

/// How much time each row covers, if the time's header names a unit such as `hour`, or if its values are all dates.
fn implied_time_step(sample: &[Record]) -> Option<i64> {
    let units = [("minute", MINUTE), ("hour", HOUR), ("day", DAY), ("date", DAY), ("dt", DAY), ("week", 7 * DAY)];
    let header = sample.iter().find_map(|record| record.find(Field::Time))?.key;
    let name = zone::split(header).map_or_else(|| normalise_key(header), |(name, _)| normalise_key(&name));
    // OCSF's `time_dt` ends like the partition column `dt`, but holds an exact time.
    let named = units.into_iter().find(|(unit, _)| name.ends_with(unit) && name != "timedt");
    if let Some((_, length)) = named {
        return Some(length);
    }
    let is_date = |text: &str| text.len() <= "2000-01-01".len() && text.contains(['-', '/', '.']);
    values(sample, Field::Time).all(is_date).then_some(DAY)
}
