//! Leaves one row for each call. Which row stays never depends on the order in which they came.
//!
//! That holds across runs because a row remembers, in `also_logged`, what the records merged into it were known by.
//!
//! AWS logs a cross-account call in both accounts. Each record has its own event id, and the two have one shared id,
//! under which the call is stored. A console export lacks the shared id, so its copy of the call is stored under an
//! event id. Such a copy is an alias.
//!
//! A row that is stored under a shared id has its own event id in `LogId`, and the other records' event ids in
//! `AlsoLogged`, separated by spaces. In a row that is stored under its event id, `LogId` is empty.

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

/// A row, with its label set already split into fields.
struct SplitRow<'a> {
    row: CallRow,
    fields: Fields<'a>,
}

impl<'a> SplitRow<'a> {
    fn resource(&self) -> &'a str {
        self.fields[Dim::Resource as usize]
    }
}

/// The ids of Azure or GCP rows that are less detailed copies of another row. Such an id is a hash of several fields,
/// so an export that lacks one, or cuts its times short, gives the same call another id.
fn less_detailed_copies(batch: &Batch<CallRow>, provider: Provider) -> Set<u128> {
    let is_less_detailed =
        if provider == Provider::Azure { is_less_detailed_in_azure } else { is_less_detailed_in_gcp };
    let mut by_log_id = rows_by_log_id(batch);
    let mut copies = Set::default();
    for alike in by_log_id.values_mut().filter(|alike| alike.len() > 1) {
        // A deployment has thousands of calls under one id, and those of different resources are no copies.
        alike.sort_unstable_by_key(|it| it.resource());
        for copy in alike.iter() {
            let others = of_resource(alike, copy.resource());
            if others.iter().any(|other| copy.row.id != other.row.id && is_less_detailed(copy, other)) {
                copies.insert(copy.row.id);
            }
        }
    }
    copies
}

/// Rows that have no log id are left out.
fn rows_by_log_id(batch: &Batch<CallRow>) -> Map<&str, Vec<SplitRow<'_>>> {
    let mut by_log_id: Map<&str, Vec<SplitRow>> = Map::default();
    for &row in &batch.rows {
        let fields = batch.fields(row.label_set);
        let log_id = fields[Dim::LogId as usize];
        if log_id != NO_LOG_ID && !log_id.is_empty() {
            by_log_id.entry(log_id).or_default().push(SplitRow { row, fields });
        }
    }
    by_log_id
}

/// The part of `rows`, which are sorted by resource, that has `resource`. An empty `resource` matches them all.
fn of_resource<'r, 'a>(rows: &'r [SplitRow<'a>], resource: &str) -> &'r [SplitRow<'a>] {
    if resource.is_empty() {
        return rows;
    }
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
fn is_less_detailed_in_azure(copy: &SplitRow, original: &SplitRow) -> bool {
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
fn is_less_detailed_in_gcp(copy: &SplitRow, original: &SplitRow) -> bool {
    // The copy's time may be cut to seconds or milliseconds.
    let is_same_time = [SECOND, MILLISECOND, 1].iter().any(|unit| copy.row.time == original.row.time.floor(*unit));
    let key = [Dim::Account, Dim::Operation, Dim::Principal];
    // A time that was cut is never later than the full one, so it ranks lower.
    let detail = |it: &SplitRow| (it.row.time, filled_fields(&it.fields), it.row.id);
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
fn best(batch: &Batch<CallRow>, records: impl Iterator<Item = CallRow>) -> Option<CallRow> {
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

/// Merges records that share an id into the best one. For AWS, the others' event ids go into its `also_logged`.
fn merge_records(batch: &mut Batch<CallRow>, records: &[CallRow], provider: Provider) -> Option<CallRow> {
    let kept = best(batch, records.iter().copied())?;
    if provider != Provider::Aws {
        return Some(with_also_logged(batch, kept, ""));
    }
    let own_id = field(batch, &kept, Dim::LogId);
    let logged = records.iter().flat_map(|row| LOGGED_IDS.map(|dim| field(batch, row, dim)));
    let other_ids: BTreeSet<&str> = logged.flat_map(str::split_whitespace).filter(|id| *id != own_id).collect();
    let also_logged = Vec::from_iter(other_ids).join(" ");
    Some(with_also_logged(batch, kept, &also_logged))
}

/// One time at which a row was logged.
struct Occurrence<'a> {
    operation: &'a str,
    time: Time,
    row: CallRow,
}

/// Merges Kubernetes rows that share an id into one row for each request, with its repeats in `also_logged`. A client
/// may reuse an id, so rows are one request only if they have one operation and are close in time.
fn kubernetes_requests(batch: &mut Batch<CallRow>, rows: &[CallRow]) -> Vec<CallRow> {
    let records = occurrences(batch, rows);
    let mut requests = Vec::new();
    let mut rest = &records[..];
    while let Some(first) = rest.first() {
        let is_same = |it: &Occurrence| it.operation == first.operation && it.time - first.time <= SAME_REQUEST_WITHIN;
        let (same, later) = rest.split_at(rest.partition_point(is_same));
        rest = later;
        if let Some(row) = best(batch, same.iter().map(|it| CallRow { time: first.time, ..it.row })) {
            requests.push((row, delays_after(first.time, same)));
        }
    }
    requests.into_iter().map(|(row, delays)| with_also_logged(batch, row, &delays)).collect()
}

/// The different delays, in microseconds, with which a request was logged again after its `first` time.
fn delays_after(first: Time, records: &[Occurrence]) -> String {
    let repeats = records.iter().filter(|it| it.time > first);
    let mut delays: Vec<String> = repeats.map(|it| (it.time - first).to_string()).collect();
    delays.dedup();
    delays.join(" ")
}

/// Every time at which `rows` were logged, those in `also_logged` included. Sorted by operation, and then by time.
fn occurrences<'a>(batch: &'a Batch<CallRow>, rows: &[CallRow]) -> Vec<Occurrence<'a>> {
    let spellings: BTreeSet<&str> = rows.iter().map(|row| field(batch, row, Dim::Operation)).collect();
    let mut records = Vec::new();
    for row in rows {
        // An export may leave out the API group, so each row takes the longest spelling of its operation.
        let own = field(batch, row, Dim::Operation);
        let longer = spellings.iter().copied().filter(|whole| is_short_for(own, whole));
        let operation = longer.max_by_key(|whole| (whole.len(), *whole)).unwrap_or(own);
        let delays = field(batch, row, Dim::AlsoLogged).split_whitespace().filter_map(|text| text.parse::<i64>().ok());
        let times = delays.map(|delay| row.time + delay).chain([row.time]);
        records.extend(times.map(|time| Occurrence { operation, time, row: *row }));
    }
    records.sort_unstable_by_key(|it| (it.operation, it.time));
    records
}
