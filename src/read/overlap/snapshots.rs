//! Which rows of the exports bear on a window, and how far that must widen to take them whole.
//!
//! A "snapshot" is an export with no intervals: each row covers the export's whole window. Two snapshots are
//! "staggered" if they overlap only in part, like Monday to Tuesday and Tuesday to Wednesday.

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

/// Keeps the exports' rows that overlap `requested`, and the earlier rows, which detection needs as history. A row
/// cannot be split, so the window is widened to cover each row that overlaps `requested`.
pub fn within(requested: Window, mut exports: Vec<Export>, facts: &Facts) -> SelectedExports {
    let notes = drop_staggered(&mut exports, facts, requested);
    let mut window = requested;
    for Export { file, rows, .. } in &mut exports {
        let is_snapshot = file.interval.is_none();
        // Nightly snapshots drift, so a snapshot that overlaps `requested` only slightly counts as outside it.
        let is_in_requested =
            |span: Window| if is_snapshot { overlap_significantly(span, requested) } else { span.overlaps(requested) };
        let is_history = |row: &Fact| row.time < requested.start;
        rows.retain(|row| is_in_requested(row.span()) || is_history(row));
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

/// Drops a snapshot's rows for each account in which another, staggered snapshot mostly repeats them and is kept.
/// Gives notes on what was dropped.
///
/// If a job counts two days every night, each snapshot overlaps the one before. Without this, widening the window to
/// cover one snapshot would pull in the one before it, and so on.
fn drop_staggered(exports: &mut [Export], facts: &Facts, requested: Window) -> Vec<String> {
    let mut snapshots: Vec<&mut Export> = exports.iter_mut().filter(|export| export.file.interval.is_none()).collect();
    // The best to keep come first: those that do not run past the window's end, and among them the latest.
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
    /// `EMPTY` if principals are not compared.
    principal: Sym,
}

/// The accounts in which `other` repeats most of the calls of `snapshot`.
fn mostly_repeated_accounts(snapshot: &Export, other: &Export, facts: &Facts) -> Set<Tenant> {
    // One source's snapshots come from one job, whose principals may come and go. Another source's snapshot repeats a
    // row only if it has the same principal too.
    let compares_principals = snapshot.file.source != other.file.source;
    let key_of = |row: &Fact| {
        let label_set = facts.label_set(row);
        RepeatKey {
            tenant: label_set.tenant(),
            region: label_set[Dim::Region],
            operation: label_set[Dim::Operation],
            principal: if compares_principals { label_set[Dim::Principal] } else { EMPTY },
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
