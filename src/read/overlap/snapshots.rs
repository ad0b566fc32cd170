//! Which rows of the exports bear on a window, and how far that must widen to take them whole.

use std::cmp::Reverse;

use super::export::{Export, SLIGHT_OVERLAP_DIVISOR, overlap_significantly};
use super::settle::note_between;
use crate::model::{Dim, EMPTY, Fact, Facts, Map, Set, Sym, Tenant, Window};

pub struct SelectedExports {
    /// Widened to whole snapshots and buckets.
    pub window: Window,
    pub exports: Vec<Export>,
    pub notes: Vec<String>,
}

/// Keeps the exports' rows that are in `requested` or before it, and widens the window to take in whole those that are
/// in it. A snapshot that overlaps `requested` only slightly is not in it. Rows that a staggered snapshot repeats are
/// dropped first.
pub fn within(requested: Window, mut exports: Vec<Export>, facts: &Facts) -> SelectedExports {
    let notes = drop_staggered(&mut exports, facts, requested);
    let mut window = requested;
    for Export { file, rows, .. } in &mut exports {
        let is_timed = file.interval.is_some();
        let is_in_requested =
            |span: Window| overlap_significantly(span, requested) || (is_timed && span.overlaps(requested));
        rows.retain(|row| is_in_requested(row.span()) || row.time < requested.start);
        window = rows.iter().map(Fact::span).filter(|span| is_in_requested(*span)).fold(window, Window::hull);
    }
    SelectedExports { window, exports, notes }
}

/// Whether two times partly overlap, like Monday to Tuesday and Tuesday to Wednesday. Slight drift does not count.
fn are_staggered(one: Window, other: Window) -> bool {
    if !overlap_significantly(one, other) {
        return false;
    }
    let shorter = one.length().min(other.length());
    let outside_overlap = shorter - one.overlap(other);
    outside_overlap * SLIGHT_OVERLAP_DIVISOR >= shorter
}

/// Drops a snapshot's rows for each account in which a preferred, staggered snapshot mostly repeats them, and gives
/// notes on that. Otherwise a job that counts two days every night would widen the window link by link.
fn drop_staggered(exports: &mut [Export], facts: &Facts, requested: Window) -> Vec<String> {
    let mut snapshots: Vec<&mut Export> = exports.iter_mut().filter(|export| export.file.interval.is_none()).collect();
    // The preferred first: the latest that does not run past the window's end.
    snapshots.sort_by_key(|snapshot| {
        let file = &snapshot.file;
        let runs_past_end = file.window.end > requested.end;
        (runs_past_end, Reverse((file.window.end, file.exported_at, file.digest)))
    });
    let mut notes = Vec::new();
    for at in 0..snapshots.len() {
        let (preferred, rest) = snapshots.split_at_mut(at);
        let snapshot = &mut *rest[0];
        let span = snapshot.file.window;
        for other in preferred.iter().filter(|other| are_staggered(other.file.window, span)) {
            let repeated_accounts = mostly_repeated_accounts(snapshot, other, facts);
            let dropped_calls = drop_accounts(snapshot, &repeated_accounts, facts);
            if dropped_calls > 0 && span.overlaps(requested) {
                notes.extend(note_between(&snapshot.file, &other.file, span, dropped_calls));
            }
        }
    }
    notes
}

/// Removes a snapshot's rows and requests in these accounts. Gives the number of calls that the rows had.
fn drop_accounts(snapshot: &mut Export, accounts: &Set<Tenant>, facts: &Facts) -> u64 {
    snapshot.requests.retain(|request| !accounts.contains(&facts.label_sets[request.label_set as usize].tenant()));
    let dropped = snapshot.rows.extract_if(.., |row| accounts.contains(&facts.label_set(row).tenant()));
    dropped.map(|row| row.calls).sum()
}

/// What two snapshots must have in common for a row of one to repeat a row of the other.
#[derive(PartialEq, Eq, Hash)]
struct RepeatKey {
    tenant: Tenant,
    region: Sym,
    operation: Sym,
    /// Empty between snapshots of one source. One job's principals may come and go, but another job must have the same.
    principal: Sym,
}

/// The accounts in which `other` repeats most of the calls of `snapshot`.
fn mostly_repeated_accounts(snapshot: &Export, other: &Export, facts: &Facts) -> Set<Tenant> {
    let is_one_source = snapshot.file.source == other.file.source;
    let key_of = |row: &Fact| {
        let label_set = facts.label_set(row);
        RepeatKey {
            tenant: label_set.tenant(),
            region: label_set[Dim::Region],
            operation: label_set[Dim::Operation],
            principal: if is_one_source { EMPTY } else { label_set[Dim::Principal] },
        }
    };
    let theirs: Set<RepeatKey> = other.rows.iter().map(key_of).collect();
    let mut repeated_minus_new: Map<Tenant, i128> = Map::default();
    for row in &snapshot.rows {
        let key = key_of(row);
        let calls = i128::from(row.calls);
        *repeated_minus_new.entry(key.tenant).or_default() += if theirs.contains(&key) { calls } else { -calls };
    }
    repeated_minus_new.into_iter().filter(|(_, balance)| *balance > 0).map(|(tenant, _)| tenant).collect()
}
