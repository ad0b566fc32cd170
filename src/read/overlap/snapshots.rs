//! Which rows of the exports bear on a window, and how far that must widen to take them whole.

use std::cmp::Reverse;

use super::export::{Export, SLIGHT, clash};
use super::settle::note_between;
use crate::model::{Dim, Fact, Facts, Map, Set, Sym, Tenant, Window};

pub struct Choice {
    /// Widened to whole snapshots and buckets.
    pub window: Window,
    pub exports: Vec<Export>,
    pub notes: Vec<String>,
}

/// Keeps the exports' rows that are in `asked` or before it, and widens the window to take in whole those that are in
/// it. A snapshot that overlaps `asked` only slightly is not in it.
pub fn within(asked: Window, mut exports: Vec<Export>, facts: &Facts) -> Choice {
    let notes = drop_staggered(&mut exports, facts, asked);
    let mut window = asked;
    for Export { file, rows, .. } in &mut exports {
        let is_wanted = |span: Window| clash(span, asked) || file.bucket.is_some() && span.overlaps(asked);
        rows.retain(|row| is_wanted(row.span()) || row.time < asked.start);
        window = rows.iter().map(Fact::span).filter(|span| is_wanted(*span)).fold(window, Window::hull);
    }
    Choice { window, exports, notes }
}

/// Whether two times partly overlap, like Monday to Tuesday and Tuesday to Wednesday. Slight drift does not count.
fn are_staggered(one: Window, other: Window) -> bool {
    let shorter = one.length().min(other.length());
    clash(one, other) && (shorter - one.overlap(other)) * SLIGHT >= shorter
}

/// Drops a snapshot's rows for each account in which a preferred, staggered snapshot mostly repeats them, and gives
/// notes on that. Otherwise a job that counts two days every night would widen the window link by link.
fn drop_staggered(exports: &mut [Export], facts: &Facts, asked: Window) -> Vec<String> {
    let mut snapshots: Vec<&mut Export> = exports.iter_mut().filter(|export| export.file.bucket.is_none()).collect();
    // The preferred first: the latest that does not run past the window's end.
    snapshots.sort_by_key(|snapshot| {
        let file = &snapshot.file;
        let runs_past_end = file.window.end > asked.end;
        (runs_past_end, Reverse((file.window.end, file.taken, file.digest)))
    });
    let mut notes = Vec::new();
    for place in 0..snapshots.len() {
        let (preferred, [snapshot, ..]) = snapshots.split_at_mut(place) else { break };
        let span = snapshot.file.window;
        for rival in preferred.iter().filter(|rival| are_staggered(rival.file.window, span)) {
            let repeated = mostly_repeated(snapshot, rival, facts);
            let dropped = snapshot.rows.extract_if(.., |row| repeated.contains(&facts.label_set(row).tenant()));
            let calls: u64 = dropped.map(|row| row.calls).sum();
            if calls > 0 && span.overlaps(asked) {
                notes.extend(note_between(&snapshot.file, &rival.file, span, calls));
            }
            snapshot.requests.retain(|it| !repeated.contains(&facts.label_sets[it.label_set as usize].tenant()));
        }
    }
    notes
}

/// What two snapshots must have in common for a row of one to repeat a row of the other.
#[derive(PartialEq, Eq, Hash)]
struct RepeatKey {
    tenant: Tenant,
    region: Sym,
    operation: Sym,
    /// Zero between snapshots of one source. One job's principals may come and go, but another job must have the same.
    principal: Sym,
}

/// The accounts in which `rival` repeats most of the calls of `snapshot`.
fn mostly_repeated(snapshot: &Export, rival: &Export, facts: &Facts) -> Set<Tenant> {
    let is_one_source = snapshot.file.source == rival.file.source;
    let key_of = |row: &Fact| {
        let label_set = facts.label_set(row);
        RepeatKey {
            tenant: label_set.tenant(),
            region: label_set[Dim::Region],
            operation: label_set[Dim::Operation],
            principal: if is_one_source { 0 } else { label_set[Dim::Principal] },
        }
    };
    let theirs: Set<RepeatKey> = rival.rows.iter().map(key_of).collect();
    let mut repeated_less_new: Map<Tenant, i128> = Map::default();
    for row in &snapshot.rows {
        let key = key_of(row);
        let calls = i128::from(row.calls);
        *repeated_less_new.entry(key.tenant).or_default() += if theirs.contains(&key) { calls } else { -calls };
    }
    repeated_less_new.into_iter().filter(|(_, balance)| *balance > 0).map(|(tenant, _)| tenant).collect()
}
