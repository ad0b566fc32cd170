//! Leaves one row for each call. Which row stays never depends on the order in which they came.
//!
//! Every row is stored under its `id`. Its log id, in `LogId`, is the id that a person would search the log for. That
//! field is empty if the log id is the same as `id`, and is [`NO_LOG_ID`] if the log gave none.
//!
//! AWS logs a cross-account call in both accounts. Each record has its own event id, which is its log id, and the two
//! have one shared id, under which the call is stored. A console export lacks the shared id, so its copy of the call is
//! stored under an event id. Such a copy is an alias.
//!
//! So that a later run merges as one run would have, a row lists in `AlsoLogged` the records that were merged into it.
//! The list is separated by spaces, and its items depend on the provider:
//!
//! - AWS: the other records' event ids.
//! - Kubernetes: the delays, in microseconds after the row's time, at which the request was logged again.
//! - Azure and GCP: none.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::model::{
    Batch, CallRow, Dim, Fields, MILLISECOND, Map, NO_LOG_ID, Provider, RecordKind, SECOND, Set, Time, UNKNOWN,
    parse_uuid,
};

/// An aggregated API server logs a Kubernetes request again, under the same id, a moment later. Requests that share
/// an id and are further apart than this got it from their client, and are separate calls.
const SAME_REQUEST_WITHIN: i64 = 5 * SECOND;
/// The columns that [`alias_ids`] reads.
pub const LOGGED_IDS: [Dim; 2] = [Dim::LogId, Dim::AlsoLogged];

fn field<'a>(batch: &'a Batch<CallRow>, row: &CallRow, dim: Dim) -> &'a str {
    batch.fields(row.label_set)[dim as usize]
}

/// The ids that aliases of the batch's calls would have: the event ids of the rows that are stored under a shared id.
pub fn alias_ids(batch: &Batch<CallRow>, provider: Provider) -> Set<u128> {
    if provider != Provider::Aws {
        return Set::default();
    }
    let mut event_ids = Set::default();
    // `LogId` and `AlsoLogged` are the last two fields, so this skips the label sets in which both are empty.
    for fields in batch.label_sets_with_value_at_or_after(Dim::LogId) {
        for dim in LOGGED_IDS {
            let space_separated_ids = fields[dim as usize];
            event_ids.extend(space_separated_ids.split_whitespace().filter_map(parse_uuid));
        }
    }
    event_ids
}

/// Drops the aliases: the rows that are stored under one of `alias_ids`. Their calls are also there under shared ids.
pub fn drop_aliases(batch: &mut Batch<CallRow>, alias_ids: &Set<u128>) {
    if alias_ids.is_empty() {
        return;
    }
    let mut rows = std::mem::take(&mut batch.rows);
    // `LogId` holds the event id only where `row.id` is something else, such as a shared id. Otherwise it is empty.
    let is_stored_under_event_id = |row: &CallRow| field(batch, row, Dim::LogId).is_empty();
    let is_alias = |row: &CallRow| alias_ids.contains(&row.id) && is_stored_under_event_id(row);
    rows.retain(|row| !is_alias(row));
    batch.rows = rows;
}

/// Whether the words of the operation `short` are all in `whole`, in order, as with `GetUser` and `iam.GetUser`.
pub fn is_short_for(short: &str, whole: &str) -> bool {
    let mut of_whole = whole.split([' ', '.', '/']);
    short.split([' ', '.', '/']).all(|word| of_whole.any(|other| other == word))
}

struct RowWithFields<'a> {
    row: CallRow,
    fields: Fields<'a>,
}

impl<'a> RowWithFields<'a> {
    fn resource(&self) -> &'a str {
        self.fields[Dim::Resource as usize]
    }
}

/// The `id`s of Azure or GCP rows that are less detailed copies of another row with the same log id. Their `id` is a
/// hash of several fields, so an export that lacks a field, or cuts its times short, gives the same call another `id`.
fn less_detailed_copies(batch: &Batch<CallRow>, provider: Provider) -> Set<u128> {
    let is_less_detailed =
        if provider == Provider::Azure { is_less_detailed_in_azure } else { is_less_detailed_in_gcp };
    let mut by_log_id = rows_by_log_id(batch);
    let mut copies = Set::default();
    for same_log_id in by_log_id.values_mut().filter(|rows| rows.len() > 1) {
        // Rows of different resources are not copies. Sorting by resource saves comparing them, which matters because
        // an Azure deployment has thousands of calls under one log id.
        same_log_id.sort_unstable_by_key(|row| row.resource());
        for copy in same_log_id.iter() {
            let lacks_resource = copy.resource().is_empty();
            let candidates = if lacks_resource { &same_log_id[..] } else { of_resource(same_log_id, copy.resource()) };
            if candidates.iter().any(|other| copy.row.id != other.row.id && is_less_detailed(copy, other)) {
                copies.insert(copy.row.id);
            }
        }
    }
    copies
}

/// Groups the rows by the text of their log id. Rows that have no such text are left out.
fn rows_by_log_id(batch: &Batch<CallRow>) -> Map<&str, Vec<RowWithFields<'_>>> {
    let mut by_log_id: Map<&str, Vec<RowWithFields>> = Map::default();
    for &row in &batch.rows {
        let fields = batch.fields(row.label_set);
        let log_id = fields[Dim::LogId as usize];
        let log_gave_no_id = log_id == NO_LOG_ID;
        let is_stored_under_log_id = log_id.is_empty();
        if !log_gave_no_id && !is_stored_under_log_id {
            by_log_id.entry(log_id).or_default().push(RowWithFields { row, fields });
        }
    }
    by_log_id
}

/// The part of `rows`, which are sorted by resource, that has `resource`.
fn of_resource<'r, 'a>(rows: &'r [RowWithFields<'a>], resource: &str) -> &'r [RowWithFields<'a>] {
    let start = rows.partition_point(|it| it.resource() < resource);
    let end = rows.partition_point(|it| it.resource() <= resource);
    &rows[start..end]
}

/// How many fields have a value.
pub fn filled_fields(fields: &Fields) -> usize {
    fields.iter().filter(|field| !matches!(**field, "" | UNKNOWN)).count()
}

/// Whether `copy`'s value for `dim` is missing, or is the same as `original`'s.
fn says_no_more(copy: &Fields, original: &Fields, dim: Dim) -> bool {
    copy[dim as usize] == original[dim as usize] || matches!(copy[dim as usize], "" | UNKNOWN)
}

/// Whether `copy` is `original` with its account, resource or operation missing, or with the portal's display name,
/// such as `List Storage Account Keys`, in place of the operation's name.
fn is_less_detailed_in_azure(copy: &RowWithFields, original: &RowWithFields) -> bool {
    let copy = &copy.fields;
    let original = &original.fields;
    let key = [Dim::Account, Dim::Resource, Dim::Operation];
    let is_equally_detailed = key.iter().all(|dim| copy[*dim as usize] == original[*dim as usize]);
    if is_equally_detailed {
        return false;
    }
    if !says_no_more(copy, original, Dim::Account) || !says_no_more(copy, original, Dim::Resource) {
        return false;
    }
    let has_only_display_name = || !has_operation_name(copy) && has_operation_name(original);
    says_no_more(copy, original, Dim::Operation) || has_only_display_name()
}

/// Whether the operation is a real name, such as `Microsoft.Web/sites/write`, and not the portal's display name.
fn has_operation_name(fields: &Fields) -> bool {
    let operation = fields[Dim::Operation as usize];
    operation.contains('/') && !operation.contains(' ')
}

/// Whether `copy` may be the same call as `original`, with a coarser time or fewer fields. The id breaks ties, so that
/// only one of two equal rows is dropped.
fn is_less_detailed_in_gcp(copy: &RowWithFields, original: &RowWithFields) -> bool {
    // The copy's time may be cut to seconds or milliseconds.
    let is_same_time = [SECOND, MILLISECOND, 1].iter().any(|unit| copy.row.time == original.row.time.floor(*unit));
    let key = [Dim::Account, Dim::Operation, Dim::Principal];
    // A time that was cut is never later than the full one, so it ranks lower.
    let detail = |it: &RowWithFields| (it.row.time, filled_fields(&it.fields), it.row.id);
    is_same_time
        && key.iter().all(|dim| says_no_more(&copy.fields, &original.fields, *dim))
        && detail(copy) < detail(original)
}

/// Removes duplicates, and puts the rest in the store's order.
pub fn deduplicate(batch: &mut Batch<CallRow>, provider: Provider) {
    drop_aliases(batch, &alias_ids(batch, provider));
    if matches!(provider, Provider::Azure | Provider::Gcp) {
        let copies = less_detailed_copies(batch, provider);
        batch.rows.retain(|row| !copies.contains(&row.id));
    }
    merge_repeated_ids(batch, provider);
    batch.sort();
}

/// Merges the rows that share an id. Most rows have an id of their own, and are left as they are.
fn merge_repeated_ids(batch: &mut Batch<CallRow>, provider: Provider) {
    let repeated = repeated_ids(&batch.rows);
    if repeated.is_empty() {
        return;
    }
    let mut kept = std::mem::take(&mut batch.rows);
    let mut to_merge: Vec<CallRow> = kept.extract_if(.., |row| repeated.contains(&row.id)).collect();
    to_merge.sort_unstable_by_key(|row| row.id);
    // Exact copies need no merging, so this may leave an id with a sole row.
    to_merge.dedup_by_key(|row| (row.id, row.label_set, row.time, row.measures));
    for same_id in to_merge.chunk_by(|a, b| a.id == b.id) {
        match (same_id, provider) {
            ([sole], _) => kept.push(*sole),
            (_, Provider::Kubernetes) => kept.extend(kubernetes_requests(batch, same_id)),
            _ => kept.extend(merge_records(batch, same_id, provider)),
        }
    }
    batch.rows = kept;
}

/// The ids that more than one row has. They are few, and a set finds them much faster than sorting does.
fn repeated_ids(rows: &[CallRow]) -> Set<u128> {
    let mut seen = Set::with_capacity_and_hasher(rows.len(), Default::default());
    rows.iter().map(|row| row.id).filter(|id| !seen.insert(*id)).collect()
}

/// The most detailed record of a call: by kind, then most fields, then earliest. The rest only breaks ties.
fn best_record(batch: &Batch<CallRow>, records: impl Iterator<Item = CallRow>) -> Option<CallRow> {
    records.max_by_key(|row| {
        let mut fields = batch.fields(row.label_set);
        // Earlier merges wrote this field, so it must not sway the choice.
        fields[Dim::AlsoLogged as usize] = "";
        let kind = match RecordKind::named(fields[Dim::Record as usize]) {
            // An earlier format may have stored this very row as complete, so the two kinds rank alike.
            RecordKind::NoOutcome => RecordKind::Complete,
            kind => kind,
        };
        (kind, filled_fields(&fields), Reverse(row.time), fields, row.measures)
    })
}

fn with_also_logged(batch: &mut Batch<CallRow>, row: CallRow, also_logged: &str) -> CallRow {
    if field(batch, &row, Dim::AlsoLogged) == also_logged {
        return row;
    }
    let mut fields = batch.fields(row.label_set).map(str::to_owned);
    fields[Dim::AlsoLogged as usize] = also_logged.to_owned();
    CallRow { label_set: batch.intern(&fields.each_ref().map(String::as_str)), ..row }
}

/// Merges records that share an id into the best one, and sets its `AlsoLogged`. Not for Kubernetes.
fn merge_records(batch: &mut Batch<CallRow>, records: &[CallRow], provider: Provider) -> Option<CallRow> {
    let kept = best_record(batch, records.iter().copied())?;
    // Only AWS needs the other records' ids later, to recognise aliases. Azure and GCP rows list nothing.
    let also_logged = if provider == Provider::Aws { other_event_ids(batch, records, &kept) } else { String::new() };
    Some(with_also_logged(batch, kept, &also_logged))
}

/// The text for `AlsoLogged` in the AWS row `kept`: every event id that `records` have or list, except its own.
fn other_event_ids(batch: &Batch<CallRow>, records: &[CallRow], kept: &CallRow) -> String {
    let own_id = field(batch, kept, Dim::LogId);
    let logged = records.iter().flat_map(|row| LOGGED_IDS.map(|dim| field(batch, row, dim)));
    let other_ids: BTreeSet<&str> = logged.flat_map(str::split_whitespace).filter(|id| *id != own_id).collect();
    Vec::from_iter(other_ids).join(" ")
}

/// One time at which a Kubernetes request was logged.
struct Occurrence<'a> {
    operation: &'a str,
    time: Time,
    row: CallRow,
}

/// Merges Kubernetes rows that share an id into one row for each request. A client may reuse an id, so rows are one
/// request only if they have one operation and are close in time.
///
/// A merged row gets the time at which its request was first logged. Its `AlsoLogged` keeps the later times, as delays,
/// since a later run may bring a row that changes which of them belong to one request.
fn kubernetes_requests(batch: &mut Batch<CallRow>, rows: &[CallRow]) -> Vec<CallRow> {
    let occurrences = sorted_occurrences(batch, rows);
    let mut requests = Vec::new();
    let mut rest = &occurrences[..];
    while let Some(first) = rest.first() {
        let is_same_request =
            |other: &Occurrence| other.operation == first.operation && other.time - first.time <= SAME_REQUEST_WITHIN;
        let (same_request, later) = rest.split_at(rest.partition_point(is_same_request));
        rest = later;
        let at_first_time = same_request.iter().map(|occurrence| CallRow { time: first.time, ..occurrence.row });
        if let Some(row) = best_record(batch, at_first_time) {
            requests.push((row, format_delays(first.time, same_request)));
        }
    }
    requests.into_iter().map(|(row, delays)| with_also_logged(batch, row, &delays)).collect()
}

/// The text for a Kubernetes row's `AlsoLogged`: the different delays, in microseconds, at which its request was logged
/// again after its `first` time. `occurrences` must be in time order.
fn format_delays(first: Time, occurrences: &[Occurrence]) -> String {
    let repeats = occurrences.iter().filter(|occurrence| occurrence.time > first);
    let mut delays: Vec<String> = repeats.map(|repeat| (repeat.time - first).to_string()).collect();
    delays.dedup();
    delays.join(" ")
}

/// The delays that [`format_delays`] wrote into a Kubernetes row's `AlsoLogged`, in microseconds after the row's time.
fn parse_delays(also_logged: &str) -> impl Iterator<Item = i64> {
    also_logged.split_whitespace().filter_map(|text| text.parse().ok())
}

/// Every time at which these Kubernetes `rows` were logged: each row's own time, and the times of the repeats that were
/// merged into it earlier. Sorted by operation, and then by time.
fn sorted_occurrences<'a>(batch: &'a Batch<CallRow>, rows: &[CallRow]) -> Vec<Occurrence<'a>> {
    let spellings: BTreeSet<&str> = rows.iter().map(|row| field(batch, row, Dim::Operation)).collect();
    let mut occurrences = Vec::new();
    for row in rows {
        // An export may leave out the API group, so each row takes the longest spelling of its operation.
        let own = field(batch, row, Dim::Operation);
        let longer = spellings.iter().copied().filter(|whole| is_short_for(own, whole));
        let operation = longer.max_by_key(|whole| (whole.len(), *whole)).unwrap_or(own);
        let delays = parse_delays(field(batch, row, Dim::AlsoLogged));
        let times = delays.map(|delay| row.time + delay).chain([row.time]);
        occurrences.extend(times.map(|time| Occurrence { operation, time, row: *row }));
    }
    occurrences.sort_unstable_by_key(|occurrence| (occurrence.operation, occurrence.time));
    occurrences
}
