//! Removes the rows that give way, from the exports and from the events, and says what was left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::contest::{self, Claim};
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

#[derive(Default)]
pub struct Settlement {
    pub notes: Vec<String>,
    pub snapshots: Vec<Snapshot>,
    pub without_errors: Vec<(Tenant, Window)>,
    pub untotalled: Vec<Tenant>,
}

/// An export, or all the events.
struct Origin<'a> {
    rows: &'a [Fact],
    /// `None` for the events.
    file: Option<&'a CountsFile>,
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
    exports.sort_by_key(|Export { file, .. }| (Reverse(file.row_length()), file.taken, file.window.end, file.digest));
    let of_exports = exports.iter().map(|export| Origin { rows: &export.rows, file: Some(&export.file) });
    let origins: Vec<Origin> = of_exports.chain([Origin { rows: &builder.facts.rows, file: None }]).collect();
    let lost = losers(&origins, &builder.facts, window);
    let mut notes = left_out(&origins, &lost, window);

    let is_lost = flag_lost_rows(&origins, &lost);
    for (export, is_lost) in exports.iter_mut().zip(&is_lost) {
        remove_from_export(export, is_lost);
    }
    remove_from_events(builder, requests, &is_lost[exports.len()]);

    let untotalled = unknown::beside_named(exports, &builder.facts, window);
    notes.extend(assumed::note(exports, window));
    if !untotalled.is_empty() {
        notes.push(unknown::NOTE.to_owned());
    }
    let (snapshots, without_errors) = assumed::gaps_in_detail(exports, &builder.facts);
    Settlement { notes, snapshots, without_errors, untotalled }
}

fn are_of_one_query(a: &CountsFile, b: &CountsFile) -> bool {
    let query = |file: &CountsFile| (file.window, file.bucket, file.traits.layout, file.traits.has_errors);
    a.source == b.source && query(a) == query(b)
}

fn have_the_same_columns(a: &CountsFile, b: &CountsFile) -> bool {
    a.traits.layout.is_some() && a.traits.layout == b.traits.layout || are_of_one_query(a, b)
}

/// The rows that must be left out, because rows of another origin may count the same calls.
fn losers(origins: &[Origin], facts: &Facts, window: Window) -> Vec<Claim> {
    let is_rerun = |earlier: u32, later: u32| match (origins[earlier as usize].file, origins[later as usize].file) {
        (Some(first), Some(second)) if earlier != later => {
            are_of_one_query(first, second) && second.taken - first.taken >= SHORTEST_RERUN
        }
        _ => false,
    };
    let parties = parties(origins);
    let party_of = |claim: &Claim| parties[claim.origin as usize];
    let mut lost = Vec::new();
    for mut claims in contested(origins, facts, window).into_values() {
        // First, origins with the same columns compete on whole label sets.
        claims.sort_unstable_by_key(party_of);
        for of_party in claims.chunk_by_mut(|a, b| party_of(a) == party_of(b)) {
            contest::among_equal_keys(of_party, is_rerun);
        }
        lost.extend(claims.extract_if(.., |claim| claim.lost_to.is_some()));
        // What is left of them shares no call, so they compete with the other origins as one party.
        for claim in &mut claims {
            claim.party = party_of(claim);
        }
        contest::among_alike_keys(&mut claims, &KeyPart::ALL, facts);
        lost.extend(claims.into_iter().filter(|claim| claim.lost_to.is_some()));
    }
    lost
}

/// For each origin, the number of the first origin with the same columns. Such origins are one party, once their equal
/// rows are settled.
fn parties(origins: &[Origin]) -> Vec<u32> {
    let mut parties = Vec::new();
    for (place, origin) in origins.iter().enumerate() {
        let is_alike =
            |earlier: &Origin| earlier.file.zip(origin.file).is_some_and(|(a, b)| have_the_same_columns(a, b));
        parties.push(origins[..place].iter().position(is_alike).unwrap_or(place) as u32);
    }
    parties
}

/// The time in which a row competes; for an event, its minute. It is cut at the window's start, so that a row of the
/// history displaces nothing in the window.
fn span_in_contest(row: &Fact, window: Window) -> Window {
    let span = if row.length == 0 { Window::starting(row.time.floor(MINUTE), MINUTE) } else { row.span() };
    match row.time < window.start {
        true => Window::new(span.start, span.end.min(window.start)),
        false => Window::new(span.start.max(window.start), span.end),
    }
}

/// By account, the rows at times for which another origin has rows too.
fn contested(origins: &[Origin], facts: &Facts, window: Window) -> Map<Tenant, Vec<Claim>> {
    let extents: Vec<Map<Tenant, Window>> = origins.iter().map(|origin| extents_of(origin.rows, facts)).collect();
    let mut claims: Map<Tenant, Vec<Claim>> = Map::default();
    for (number, origin) in (0..).zip(origins) {
        let rivals = rival_times(&extents, number);
        if rivals.is_empty() {
            continue;
        }
        let has_errors = origin.file.is_none_or(|file| file.traits.has_errors);
        for (row, fact) in (0..).zip(origin.rows) {
            let tenant = facts.label_set(fact).tenant();
            let span = span_in_contest(fact, window);
            if rivals.get(&tenant).is_some_and(|times| times.iter().any(|time| time.overlaps(span))) {
                let Fact { label_set, calls, .. } = *fact;
                let claim =
                    Claim { origin: number, row, party: number, span, label_set, calls, has_errors, lost_to: None };
                claims.entry(tenant).or_default().push(claim);
            }
        }
    }
    claims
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

/// By account, the extents of other origins that overlap that of `origin`. An account with none is left out.
fn rival_times(extents: &[Map<Tenant, Window>], origin: u32) -> Map<Tenant, Vec<Window>> {
    let mut rivals = Map::default();
    for (tenant, own) in &extents[origin as usize] {
        let other_origins = extents.iter().enumerate().filter(|(other, _)| *other != origin as usize);
        let theirs = other_origins.filter_map(|(_, by_account)| by_account.get(tenant)).copied();
        let times = Window::union(theirs.filter(|extent| extent.overlaps(*own)));
        if !times.is_empty() {
            rivals.insert(*tenant, times);
        }
    }
    rivals
}

/// Whether each row is lost, indexed by origin and then by row.
fn flag_lost_rows(origins: &[Origin], lost: &[Claim]) -> Vec<Vec<bool>> {
    let mut is_lost: Vec<Vec<bool>> = origins.iter().map(|origin| vec![false; origin.rows.len()]).collect();
    for claim in lost {
        is_lost[claim.origin as usize][claim.row as usize] = true;
    }
    is_lost
}

fn remove_from_export(export: &mut Export, is_lost: &[bool]) {
    if !is_lost.contains(&true) {
        return;
    }
    remove(&mut export.rows, is_lost);
    let standing: Set<(u32, Time)> = export.rows.iter().map(|row| (row.label_set, row.time)).collect();
    export.requests.retain(|request| standing.contains(&(request.label_set, request.span.start)));
}

fn remove_from_events(builder: &mut Builder, requests: &mut Vec<RequestFact>, is_lost: &[bool]) {
    if !is_lost.contains(&true) {
        return;
    }
    remove(&mut builder.facts.rows, is_lost);
    remove(&mut builder.events, is_lost);
    keep_requests_of_events(requests, &builder.facts);
}

fn remove<T>(items: &mut Vec<T>, unwanted: &[bool]) {
    let mut unwanted = unwanted.iter();
    items.retain(|_| unwanted.next() == Some(&false));
}

/// Drops the requests whose events were all removed. Requests are read apart from the rows, so the two are matched by
/// hour and by the dimensions that settle overlaps.
fn keep_requests_of_events(requests: &mut Vec<RequestFact>, facts: &Facts) {
    let key = |label_set: u32, time: Time| {
        let dims =
            [Dim::Provider, Dim::Account, Dim::Region, Dim::Operation, Dim::Principal, Dim::Outcome, Dim::Namespace];
        (dims.map(|dim| facts.label_sets[label_set as usize][dim]), time.floor(HOUR))
    };
    let standing: Set<_> = facts.rows.iter().map(|row| key(row.label_set, row.time)).collect();
    requests.retain(|request| standing.contains(&key(request.label_set, request.span.start)));
}

/// What one export lost to another.
struct Displaced {
    span: Window,
    calls: u64,
}

/// Notes on the calls in the window that were left out, and on what was counted in their place.
fn left_out(origins: &[Origin], lost: &[Claim], window: Window) -> Vec<String> {
    let mut of_counts = 0;
    let mut of_events = 0;
    let mut by_loser_and_winner: BTreeMap<(u32, u32), Displaced> = BTreeMap::new();
    let file = |origin: u32| origins[origin as usize].file;
    for claim in lost.iter().filter(|claim| claim.span.start >= window.start) {
        let Some(winner) = claim.lost_to else { continue };
        if file(claim.origin).is_none() {
            of_events += claim.calls;
        } else if file(winner).is_none() {
            of_counts += claim.calls;
        } else {
            let nothing_yet = Displaced { span: claim.span, calls: 0 };
            let displaced = by_loser_and_winner.entry((claim.origin, winner)).or_insert(nothing_yet);
            displaced.span = displaced.span.hull(claim.span);
            displaced.calls += claim.calls;
        }
    }

    let mut notes = Vec::new();
    for ((loser, winner), Displaced { span, calls }) in by_loser_and_winner {
        if let (Some(loser), Some(winner)) = (file(loser), file(winner)) {
            notes.extend(note_between(loser, winner, span, calls));
        }
    }
    if of_counts > 0 {
        let amount = words::plural(of_counts, "call");
        notes.push(format!("Left out: {amount} of counts, because there are events of the same calls."));
    }
    if of_events > 0 {
        let amount = words::plural(of_events, "call");
        notes.push(format!("Left out: {amount} of events, because counts have more of the same calls."));
    }
    notes
}

/// The note on calls that one export lost to another. `None` if a source has only counted recent hours again.
pub(super) fn note_between(lost: &CountsFile, used: &CountsFile, span: Window, calls: u64) -> Option<String> {
    let amount = words::plural(calls, "call");
    let source = &lost.source;
    let start = format!("Left out: {amount} from `{source}` for {span}, which `{}` for {}", used.source, used.window);
    if are_of_one_query(lost, used) {
        return Some(format!(
            "{start} has rows with the same keys for. If both are parts of one export, join them in one file."
        ));
    }
    if lost.bucket.is_some() && (lost.taken, lost.window.end) > (used.taken, used.window.end) {
        return Some(format!("{start} has more of. They may have come late, but counts cannot show that."));
    }
    let is_refresh = used.source == *source && lost.bucket.is_some();
    if is_refresh {
        return None;
    }
    Some(format!("{start} also covers. If they are of different accounts, ingest each with --account."))
}
