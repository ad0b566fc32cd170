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

/// `requests` are those of the events.
pub fn settle(
    exports: &mut [Export],
    builder: &mut Builder,
    requests: &mut Vec<RequestFact>,
    window: Window,
) -> Settlement {
    if exports.is_empty() {
        return Settlement::default();
    }
    // The preferred last: the finer, and then the newer. Events come after all of them.
    exports.sort_by_key(|Export { file, .. }| (Reverse(file.row_length()), file.taken, file.window.end, file.digest));
    let of_exports = exports.iter().map(|export| Origin { rows: &export.rows, file: Some(&export.file) });
    let origins: Vec<Origin> = of_exports.chain([Origin { rows: &builder.facts.rows, file: None }]).collect();
    let lost = losers(&origins, &builder.facts, window);
    let mut notes = left_out(&origins, &lost, window);

    let mut lost_rows: Vec<Vec<bool>> = origins.iter().map(|origin| vec![false; origin.rows.len()]).collect();
    lost.iter().for_each(|claim| lost_rows[claim.origin as usize][claim.row as usize] = true);
    for (export, lost_rows) in exports.iter_mut().zip(&lost_rows).filter(|(_, rows)| rows.contains(&true)) {
        remove(&mut export.rows, lost_rows);
        let standing: Set<(u32, Time)> = export.rows.iter().map(|row| (row.label_set, row.time)).collect();
        export.requests.retain(|request| standing.contains(&(request.label_set, request.span.start)));
    }
    if let Some(lost_events) = lost_rows.last().filter(|rows| rows.contains(&true)) {
        remove(&mut builder.facts.rows, lost_events);
        remove(&mut builder.events, lost_events);
        keep_requests_of_events(requests, &builder.facts);
    }

    let untotalled = unknown::beside_named(exports, &builder.facts, window);
    notes.extend(assumed::note(exports, window));
    notes.extend((!untotalled.is_empty()).then(|| unknown::NOTE.to_owned()));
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
        claims.sort_unstable_by_key(party_of);
        for of_party in claims.chunk_by_mut(|a, b| party_of(a) == party_of(b)) {
            contest::among_equal_keys(of_party, is_rerun);
        }
        lost.extend(claims.extract_if(.., |claim| claim.lost_to.is_some()));
        for claim in &mut claims {
            claim.party = party_of(claim);
        }
        contest::among_alike_keys(&mut claims, &KeyPart::ALL, facts);
        lost.extend(claims.into_iter().filter(|claim| claim.lost_to.is_some()));
    }
    lost
}

/// For each origin, the first with the same columns. Those are one party, once their equal rows are settled.
fn parties(origins: &[Origin]) -> Vec<u32> {
    let mut parties = Vec::new();
    for (place, origin) in origins.iter().enumerate() {
        let is_alike =
            |earlier: &Origin| earlier.file.zip(origin.file).is_some_and(|(a, b)| have_the_same_columns(a, b));
        parties.push(origins[..place].iter().position(is_alike).unwrap_or(place) as u32);
    }
    parties
}

/// The time in which a row competes. What is before the window displaces nothing in it.
fn span_in_contest(row: &Fact, window: Window) -> Window {
    let span = if row.length == 0 { Window::starting(row.time.floor(MINUTE), MINUTE) } else { row.span() };
    match row.time < window.start {
        true => Window::new(span.start, span.end.min(window.start)),
        false => Window::new(span.start.max(window.start), span.end),
    }
}

/// By account, the rows of times of which another origin has rows too.
fn contested(origins: &[Origin], facts: &Facts, window: Window) -> Map<Tenant, Vec<Claim>> {
    let extent_by_account = |origin: &Origin| {
        let mut extents: Map<Tenant, Window> = Map::default();
        for row in origin.rows {
            let extent = extents.entry(facts.label_set(row).tenant()).or_insert(row.span());
            *extent = extent.hull(row.span());
        }
        extents
    };
    let extents: Vec<Map<Tenant, Window>> = origins.iter().map(extent_by_account).collect();
    let mut claims: Map<Tenant, Vec<Claim>> = Map::default();
    for (number, origin) in (0..).zip(origins) {
        let rivals_of = |(tenant, own): (&Tenant, &Window)| {
            let others = (0..).zip(&extents).filter(|(other, _)| *other != number).filter_map(|(_, it)| it.get(tenant));
            let rivals = Window::union(others.copied().filter(|other| other.overlaps(*own)));
            (!rivals.is_empty()).then_some((*tenant, rivals))
        };
        let rivals: Map<Tenant, Vec<Window>> = extents[number as usize].iter().filter_map(rivals_of).collect();
        let has_errors = origin.file.is_none_or(|file| file.traits.has_errors);
        for (row, fact) in (0..).zip(origin.rows).filter(|_| !rivals.is_empty()) {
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

fn remove<T>(items: &mut Vec<T>, unwanted: &[bool]) {
    let mut unwanted = unwanted.iter();
    items.retain(|_| unwanted.next() == Some(&false));
}

/// Requests are read apart from the rows, and by the hour, so they are matched by what decides a contest.
fn keep_requests_of_events(requests: &mut Vec<RequestFact>, facts: &Facts) {
    let key = |label_set: u32, time: Time| {
        let dims =
            [Dim::Provider, Dim::Account, Dim::Region, Dim::Operation, Dim::Principal, Dim::Outcome, Dim::Namespace];
        (dims.map(|dim| facts.label_sets[label_set as usize][dim]), time.floor(HOUR))
    };
    let standing: Set<_> = facts.rows.iter().map(|row| key(row.label_set, row.time)).collect();
    requests.retain(|request| standing.contains(&key(request.label_set, request.span.start)));
}

fn left_out(origins: &[Origin], lost: &[Claim], window: Window) -> Vec<String> {
    let mut of_counts = 0;
    let mut of_events = 0;
    let mut between_exports: BTreeMap<(u32, u32), (Window, u64)> = BTreeMap::new();
    let file = |origin: u32| origins[origin as usize].file;
    for claim in lost.iter().filter(|claim| claim.span.start >= window.start) {
        let Some(winner) = claim.lost_to else { continue };
        match (file(claim.origin), file(winner)) {
            (None, _) => of_events += claim.calls,
            (_, None) => of_counts += claim.calls,
            _ => {
                let (span, calls) = between_exports.entry((claim.origin, winner)).or_insert((claim.span, 0));
                *span = span.hull(claim.span);
                *calls += claim.calls;
            }
        }
    }
    let note = |((loser, winner), (span, calls))| between(file(loser)?, file(winner)?, span, calls);
    let mut notes: Vec<String> = between_exports.into_iter().filter_map(note).collect();
    let against_events = [
        (of_counts, "of counts, because there are events of the same calls"),
        (of_events, "of events, because counts have more of the same calls"),
    ];
    for (calls, why) in against_events.into_iter().filter(|(calls, _)| *calls > 0) {
        notes.push(format!("Left out: {} {why}.", words::plural(calls, "call")));
    }
    notes
}

/// `None` if a source has only counted recent hours again.
pub(super) fn between(lost: &CountsFile, used: &CountsFile, span: Window, calls: u64) -> Option<String> {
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
    (!is_refresh)
        .then(|| format!("{start} also covers. If they are of different accounts, ingest each with --account."))
}
