//! Removes the rows that would count calls twice, from exports and events, and says what was left out.
//!
//! A row's "origin" is its export, or all the events. A "group" is a set of rows that are known to share no call, and
//! so need not be compared with each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::conflicts::{self, RowRef};
use super::export::Export;
use super::key::KeyPart;
use super::{assumed, unknown};
use crate::model::{Dim, Fact, Facts, HOUR, MINUTE, Map, RequestFact, Set, Tenant, Time, Window};
use crate::read::builder::Builder;
use crate::store::CountsFile;
use crate::traffic::Snapshot;
use crate::words;

/// The shards of one export are written within minutes of each other.
const SHORTEST_RERUN: i64 = HOUR;

/// What is left to say of the exports once their overlaps are removed.
#[derive(Default)]
pub struct Settlement {
    pub notes: Vec<String>,
    /// By account, the exports that have one total for their whole window.
    pub snapshots: Vec<Snapshot>,
    /// By account, the times of the exports that have no error column.
    pub without_errors: Vec<(Tenant, Window)>,
    /// The accounts called `unknown` that may repeat the calls of a named account.
    pub overlapping_unknown_accounts: Vec<Tenant>,
}

/// An export, or all the events.
struct Origin<'a> {
    rows: &'a [Fact],
    /// `None` for the events.
    file: Option<&'a CountsFile>,
}

impl Origin<'_> {
    /// Whether it tells failed calls from successful ones. Events always do, and an export needs an error column.
    fn logs_outcomes(&self) -> bool {
        self.file.is_none_or(|file| file.properties.logs_outcomes)
    }
}

/// Removes rows until no call is counted twice among the exports and the events. `requests` belong to the events, and
/// are removed with their rows.
pub fn settle(
    exports: &mut [Export],
    builder: &mut Builder,
    requests: &mut Vec<RequestFact>,
    window: Window,
) -> Settlement {
    if exports.is_empty() {
        return Settlement::default();
    }
    // Later origins win ties, so the finer go last, and among equals the newer. Events come after all of them.
    exports.sort_by_key(|Export { file, .. }| {
        (Reverse(file.row_length()), file.exported_at, file.window.end, file.digest)
    });
    let of_exports = exports.iter().map(|export| Origin { rows: &export.rows, file: Some(&export.file) });
    let origins: Vec<Origin> = of_exports.chain([Origin { rows: &builder.facts.rows, file: None }]).collect();
    let replaced = replaced_rows(&origins, &builder.facts, window);
    let mut notes = left_out_notes(&origins, &replaced, window);

    let flags_by_origin = flag_replaced_rows(&origins, &replaced);
    for (export, is_replaced) in exports.iter_mut().zip(&flags_by_origin) {
        remove_from_export(export, is_replaced);
    }
    let events_origin = exports.len();
    remove_from_events(builder, requests, &flags_by_origin[events_origin]);

    let overlapping_unknown_accounts = unknown::accounts_at_risk(exports, &builder.facts, window);
    notes.extend(assumed::note(exports, window));
    if !overlapping_unknown_accounts.is_empty() {
        notes.push(unknown::NOTE.to_owned());
    }
    let (snapshots, without_errors) = assumed::missing_detail(exports, &builder.facts);
    Settlement { notes, snapshots, without_errors, overlapping_unknown_accounts }
}

fn are_of_one_query(a: &CountsFile, b: &CountsFile) -> bool {
    let query = |file: &CountsFile| (file.window, file.interval, file.properties.layout, file.properties.logs_outcomes);
    a.source == b.source && query(a) == query(b)
}

fn have_the_same_columns(a: &CountsFile, b: &CountsFile) -> bool {
    let have_one_known_layout = a.properties.layout.is_some() && a.properties.layout == b.properties.layout;
    have_one_known_layout || are_of_one_query(a, b)
}

/// Whether `later` is an export of the same query as `earlier`, and not just another shard of it.
fn is_rerun_of(later: &Origin, earlier: &Origin) -> bool {
    let (Some(earlier), Some(later)) = (earlier.file, later.file) else { return false };
    are_of_one_query(earlier, later) && later.exported_at - earlier.exported_at >= SHORTEST_RERUN
}

/// The rows that must be left out, because rows of another origin may count the same calls.
fn replaced_rows(origins: &[Origin], facts: &Facts, window: Window) -> Vec<RowRef> {
    let is_rerun = |earlier: u32, later: u32| {
        earlier != later && is_rerun_of(&origins[later as usize], &origins[earlier as usize])
    };
    let column_set_by_origin = number_column_sets(origins);
    let column_set_of = |row: &RowRef| column_set_by_origin[row.origin as usize];
    let mut replaced = Vec::new();
    for mut rows in overlapping_rows(origins, facts, window).into_values() {
        // First, origins with the same columns are compared on whole label sets.
        rows.sort_unstable_by_key(column_set_of);
        for with_same_columns in rows.chunk_by_mut(|a, b| column_set_of(a) == column_set_of(b)) {
            conflicts::resolve_by_label_set(with_same_columns, is_rerun);
        }
        replaced.extend(rows.extract_if(.., |row| row.replaced_by.is_some()));
        // Now no two rows with the same columns share a call. So they become one group, and only rows with different
        // columns are compared next.
        for row in &mut rows {
            row.group = column_set_of(row);
        }
        conflicts::resolve_by_key_parts(&mut rows, &KeyPart::ALL, facts);
        replaced.extend(rows.into_iter().filter(|row| row.replaced_by.is_some()));
    }
    replaced
}

/// For each origin, a number that it shares with the origins that have the same columns: the index of the first.
fn number_column_sets(origins: &[Origin]) -> Vec<u32> {
    let mut numbers = Vec::new();
    for (at, origin) in origins.iter().enumerate() {
        let is_alike =
            |earlier: &Origin| earlier.file.zip(origin.file).is_some_and(|(a, b)| have_the_same_columns(a, b));
        numbers.push(origins[..at].iter().position(is_alike).unwrap_or(at) as u32);
    }
    numbers
}

/// The time over which a row is compared; for an event, its minute. It is cut at the window's start, so that a row of
/// the history replaces nothing in the window.
fn span_to_compare(row: &Fact, window: Window) -> Window {
    let is_event = row.length == 0;
    let span = if is_event { Window::starting(row.time.floor(MINUTE), MINUTE) } else { row.span() };
    if row.time < window.start {
        Window::new(span.start, span.end.min(window.start))
    } else {
        Window::new(span.start.max(window.start), span.end)
    }
}

/// By account, the rows at times for which another origin has rows too. Each origin starts as a group of its own.
fn overlapping_rows(origins: &[Origin], facts: &Facts, window: Window) -> Map<Tenant, Vec<RowRef>> {
    let extents: Vec<Map<Tenant, Window>> = origins.iter().map(|origin| extents_of(origin.rows, facts)).collect();
    let mut rows: Map<Tenant, Vec<RowRef>> = Map::default();
    for (number, origin) in (0..).zip(origins) {
        let shared_by_account = overlapping_extents(&extents, number);
        if shared_by_account.is_empty() {
            continue;
        }
        let logs_outcomes = origin.logs_outcomes();
        for (index, fact) in (0..).zip(origin.rows) {
            let tenant = facts.label_set(fact).tenant();
            let span = span_to_compare(fact, window);
            let Some(shared_times) = shared_by_account.get(&tenant) else { continue };
            if !shared_times.iter().any(|time| time.overlaps(span)) {
                continue;
            }
            let Fact { label_set, calls, .. } = *fact;
            let row = RowRef {
                origin: number,
                index,
                group: number,
                span,
                label_set,
                calls,
                logs_outcomes,
                replaced_by: None,
            };
            rows.entry(tenant).or_default().push(row);
        }
    }
    rows
}

/// By account, the time from its first row to its last.
fn extents_of(rows: &[Fact], facts: &Facts) -> Map<Tenant, Window> {
    let mut extents: Map<Tenant, Window> = Map::default();
    for row in rows {
        let extent = extents.entry(facts.label_set(row).tenant()).or_insert(row.span());
        *extent = extent.hull(row.span());
    }
    extents
}

/// By account, the extents of other origins that overlap that of this one. An account with none is left out.
fn overlapping_extents(extents: &[Map<Tenant, Window>], origin_number: u32) -> Map<Tenant, Vec<Window>> {
    let mut overlaps = Map::default();
    for (tenant, own_extent) in &extents[origin_number as usize] {
        let other_origins = extents.iter().enumerate().filter(|(other, _)| *other != origin_number as usize);
        let theirs = other_origins.filter_map(|(_, by_account)| by_account.get(tenant)).copied();
        let times = Window::union(theirs.filter(|extent| extent.overlaps(*own_extent)));
        if !times.is_empty() {
            overlaps.insert(*tenant, times);
        }
    }
    overlaps
}

/// Whether each row is replaced, indexed by origin and then by row.
fn flag_replaced_rows(origins: &[Origin], replaced: &[RowRef]) -> Vec<Vec<bool>> {
    let mut is_replaced: Vec<Vec<bool>> = origins.iter().map(|origin| vec![false; origin.rows.len()]).collect();
    for row in replaced {
        is_replaced[row.origin as usize][row.index as usize] = true;
    }
    is_replaced
}

fn remove_from_export(export: &mut Export, is_replaced: &[bool]) {
    if !is_replaced.contains(&true) {
        return;
    }
    remove(&mut export.rows, is_replaced);
    let kept: Set<(u32, Time)> = export.rows.iter().map(|row| (row.label_set, row.time)).collect();
    export.requests.retain(|request| kept.contains(&(request.label_set, request.span.start)));
}

fn remove_from_events(builder: &mut Builder, requests: &mut Vec<RequestFact>, is_replaced: &[bool]) {
    if !is_replaced.contains(&true) {
        return;
    }
    remove(&mut builder.facts.rows, is_replaced);
    remove(&mut builder.call_keys, is_replaced);
    drop_requests_without_events(requests, &builder.facts);
}

/// Removes the items whose flags are set. There is a flag for each item.
fn remove<T>(items: &mut Vec<T>, is_replaced: &[bool]) {
    let mut flags = is_replaced.iter();
    items.retain(|_| flags.next() == Some(&false));
}

/// Drops the requests whose events were all removed. Requests are read apart from the rows, so the two are matched by
/// hour and by the dimensions that settle overlaps.
fn drop_requests_without_events(requests: &mut Vec<RequestFact>, facts: &Facts) {
    let key = |label_set: u32, time: Time| {
        let dims =
            [Dim::Provider, Dim::Account, Dim::Region, Dim::Operation, Dim::Principal, Dim::Outcome, Dim::Namespace];
        (dims.map(|dim| facts.label_sets[label_set as usize][dim]), time.floor(HOUR))
    };
    let kept: Set<_> = facts.rows.iter().map(|row| key(row.label_set, row.time)).collect();
    requests.retain(|request| kept.contains(&key(request.label_set, request.span.start)));
}

/// The calls of one export that another's replaced.
struct Replaced {
    span: Window,
    calls: u64,
}

/// Notes on the calls in the window that were left out, and on what was counted in their place.
fn left_out_notes(origins: &[Origin], replaced: &[RowRef], window: Window) -> Vec<String> {
    let mut calls_lost_to_events = 0;
    let mut calls_lost_to_counts = 0;
    let mut between_exports: BTreeMap<(u32, u32), Replaced> = BTreeMap::new();
    let file = |origin: u32| origins[origin as usize].file;
    let is_events = |origin: u32| file(origin).is_none();
    for row in replaced.iter().filter(|row| row.span.start >= window.start) {
        let Some(kept) = row.replaced_by else { continue };
        if is_events(row.origin) {
            calls_lost_to_counts += row.calls;
        } else if is_events(kept) {
            calls_lost_to_events += row.calls;
        } else {
            let nothing_yet = Replaced { span: row.span, calls: 0 };
            let total = between_exports.entry((row.origin, kept)).or_insert(nothing_yet);
            total.span = total.span.hull(row.span);
            total.calls += row.calls;
        }
    }

    let mut notes = Vec::new();
    for ((dropped, kept), Replaced { span, calls }) in between_exports {
        if let (Some(dropped), Some(kept)) = (file(dropped), file(kept)) {
            notes.extend(note_between(dropped, kept, span, calls));
        }
    }
    if calls_lost_to_events > 0 {
        let amount = words::plural(calls_lost_to_events, "call");
        notes.push(format!("Left out: {amount} of counts, because there are events of the same calls."));
    }
    if calls_lost_to_counts > 0 {
        let amount = words::plural(calls_lost_to_counts, "call");
        notes.push(format!("Left out: {amount} of events, because counts have more of the same calls."));
    }
    notes
}

/// The note that `calls` of the export `replaced` were left out in favour of the export `used`. There is no note if
/// `used` is only a routine refresh: the same source has counted the same intervals again.
pub(super) fn note_between(replaced: &CountsFile, used: &CountsFile, span: Window, calls: u64) -> Option<String> {
    let left_out = format!("{} from `{}` for {span}", words::plural(calls, "call"), replaced.source);
    let kept = format!("`{}` for {}", used.source, used.window);
    // Two files of one query may be shards of one export, whose rows should have been added and not compared.
    if are_of_one_query(replaced, used) {
        return Some(format!(
            "Left out: {left_out}, since {kept} has rows with the same keys. If both are parts of one export, join them in one file."
        ));
    }
    // A snapshot has no intervals, only totals for its whole window.
    let is_snapshot = replaced.interval.is_none();
    let replaced_is_newer = (replaced.exported_at, replaced.window.end) > (used.exported_at, used.window.end);
    // The older export was used because it has more calls, or as many in shorter intervals. But the newer export may
    // hold only calls that arrived after the older one was taken, and then the two should have been added.
    if !is_snapshot && replaced_is_newer {
        return Some(format!(
            "Left out: {left_out}, since {kept} counts at least as many. Those left out may be late arrivals, but counts cannot show that."
        ));
    }
    let is_refresh = !is_snapshot && used.source == replaced.source;
    if is_refresh {
        return None;
    }
    Some(format!(
        "Left out: {left_out}, which {kept} also covers. If they are of different accounts, ingest each with --account."
    ))
}
