//! Rows that may share calls, and which of them are kept.
//!
//! A row's "origin" is its export, or all the events. A "group" is a set of rows that are known to share no call, and
//! so need not be compared with each other. In `resolve_by_label_set` a group is one origin. In `resolve_by_key_parts`
//! it is all the origins that have the same columns.

use std::collections::BTreeMap;

use super::export::overlap_significantly;
use super::key::KeyPart;
use crate::model::{Dim, EMPTY, Facts, LabelSet, Set, Sym, Window};

/// A rerun's count can correct an earlier count that is at most this many times as large.
const MAX_SHRINK_FACTOR: u64 = 10;

/// One row, of an export or of the events.
#[derive(Clone, Copy)]
pub struct RowRef {
    /// The number of its export, or of the events. Between equal counts, the later origin is preferred.
    pub origin: u32,
    /// Its index among the origin's rows.
    pub index: u32,
    /// Rows of one group are known to share no call.
    pub group: u32,
    pub span: Window,
    pub label_set: u32,
    pub calls: u64,
    /// Whether its origin tells failed calls from successful ones.
    pub logs_outcomes: bool,
    /// The origin of a row that is kept instead.
    pub replaced_by: Option<u32>,
}

impl RowRef {
    fn value_of<'a>(&self, part: KeyPart, facts: &'a Facts) -> Option<&'a str> {
        part.of(facts, &facts.label_sets[self.label_set as usize], self.logs_outcomes)
    }
}

/// Whether the rows are known to share no call, because they are all of one group.
fn share_no_calls(rows: &[RowRef]) -> bool {
    rows.iter().all(|row| row.group == rows[0].group)
}

/// Marks the rows to drop among exports with the same columns, where only equal label sets can share calls.
/// `is_rerun` says whether two origins are runs of one query, so that the later corrects the earlier even if lower.
pub fn resolve_by_label_set(rows: &mut [RowRef], is_rerun: impl Fn(u32, u32) -> bool) {
    // Within a label set, this puts each row just before any rerun of it, as `mark_replaced_by_reruns` needs.
    rows.sort_unstable_by_key(|row| (row.label_set, row.span, row.origin));
    for of_label_set in rows.chunk_by_mut(|a, b| a.label_set == b.label_set) {
        if share_no_calls(of_label_set) {
            continue;
        }
        mark_replaced_by_reruns(of_label_set, &is_rerun);
        let unreplaced = move_unreplaced_to_front(of_label_set);
        for run in overlapping_runs(unreplaced) {
            keep_largest_total(run);
        }
    }
}

/// Moves the rows that are not replaced to the front, and gives them.
fn move_unreplaced_to_front(rows: &mut [RowRef]) -> &mut [RowRef] {
    rows.sort_unstable_by_key(|row| row.replaced_by.is_some());
    let count = rows.partition_point(|row| row.replaced_by.is_none());
    &mut rows[..count]
}

/// Marks each row as replaced if a rerun of its query corrects its count. The rows must be sorted by span, and then by
/// origin.
fn mark_replaced_by_reruns(rows: &mut [RowRef], is_rerun: &impl Fn(u32, u32) -> bool) {
    for at in 1..rows.len() {
        let earlier = rows[at - 1];
        let later = rows[at];
        let is_recount = earlier.span == later.span && is_rerun(earlier.origin, later.origin);
        let is_correction = is_recount && !has_only_late_calls(later.calls, earlier.calls);
        rows[at - 1].replaced_by = is_correction.then_some(later.origin);
    }
}

/// A rerun that counts far fewer calls, such as 20 after 1,000, is taken to have seen only the calls whose records were
/// delivered late.
fn has_only_late_calls(rerun_calls: u64, earlier_calls: u64) -> bool {
    rerun_calls * MAX_SHRINK_FACTOR < earlier_calls
}

/// Marks which of one account's rows to drop, where their origins have different columns and so label sets cannot be
/// compared. Rows that overlap in time are split by each of `parts` that they all have. Where they can be split no
/// further, the largest total is kept.
pub fn resolve_by_key_parts(rows: &mut [RowRef], parts: &[KeyPart], facts: &Facts) {
    if share_no_calls(rows) {
        return;
    }
    for overlapping in overlapping_runs(rows).into_iter().filter(|run| !share_no_calls(run)) {
        let Some(part) = parts.iter().copied().find(|part| can_tell_apart(*part, overlapping, facts)) else {
            keep_largest_total(overlapping);
            continue;
        };
        let other_parts: Vec<KeyPart> = parts.iter().copied().filter(|other| *other != part).collect();
        // Azure spells one name in several cases.
        let text = |row: &RowRef| row.value_of(part, facts).unwrap_or_default();
        overlapping.sort_by_cached_key(|row| text(row).to_ascii_lowercase());
        for alike in overlapping.chunk_by_mut(|a, b| text(a).eq_ignore_ascii_case(text(b))) {
            resolve_by_key_parts(alike, &other_parts, facts);
        }
    }
}

/// Whether every row has a value for `part`, and they all mean the same thing by it.
fn can_tell_apart(part: KeyPart, overlapping: &[RowRef], facts: &Facts) -> bool {
    if overlapping.iter().any(|row| row.value_of(part, facts).is_none()) {
        return false;
    }
    part != KeyPart::Principal || !principal_may_be_session(overlapping, facts)
}

/// Whether some row's principal may really be a session: some exports name the session where others name its role.
fn principal_may_be_session(rows: &[RowRef], facts: &Facts) -> bool {
    let label_sets = rows.iter().map(|row| &facts.label_sets[row.label_set as usize]);
    let mut sessions: Set<Sym> = Set::default();
    let mut known_roles: Set<Sym> = Set::default();
    for label_set in label_sets.clone() {
        // A session that is named after its own principal cannot be mistaken for another.
        if label_set[Dim::Session] != label_set[Dim::Principal] {
            sessions.insert(label_set[Dim::Session]);
        }
        // A principal that has a session is a role, and not itself a session.
        if label_set[Dim::Session] != EMPTY {
            known_roles.insert(label_set[Dim::Principal]);
        }
    }
    // Minor sessions may be added up as `(others)`. Their names are lost, so any name but a role's may be one of them.
    let has_unnamed_sessions = sessions.contains(&LabelSet::OTHERS);
    let mut with_only_a_name =
        label_sets.filter(|label_set| label_set[Dim::PrincipalId] == EMPTY && label_set[Dim::Session] == EMPTY);
    with_only_a_name.any(|label_set| {
        let name = label_set[Dim::Principal];
        let is_named_session = sessions.contains(&name);
        let may_be_unnamed_session = has_unnamed_sessions && !known_roles.contains(&name);
        is_named_session || may_be_unnamed_session
    })
}

/// Sorts the rows by time, and splits them into runs that do not overlap one another.
fn overlapping_runs(rows: &mut [RowRef]) -> Vec<&mut [RowRef]> {
    rows.sort_unstable_by_key(|row| row.span);
    let mut runs = Vec::new();
    let mut rest = rows;
    while !rest.is_empty() {
        let length = first_run_length(rest);
        let (run, after_run) = rest.split_at_mut(length);
        runs.push(run);
        rest = after_run;
    }
    runs
}

/// How many rows at the start form one chain of overlaps: at least one. The rows are in order of time.
fn first_run_length(rows: &[RowRef]) -> usize {
    let mut last_to_end = rows[0].span;
    for (at, row) in rows.iter().enumerate() {
        if !overlap_significantly(last_to_end, row.span) {
            // A first row of no length does not overlap even itself.
            return at.max(1);
        }
        if row.span.end > last_to_end.end {
            last_to_end = row.span;
        }
    }
    rows.len()
}

/// How good a choice of rows is. Weights are compared by `calls`, and then by `tie_breaker`.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Weight {
    calls: u128,
    /// The sum, over every call, of the number of its origin. It is higher if later origins have more of the calls.
    tie_breaker: u128,
}

impl Weight {
    /// Each call adds its origin's number to `tie_breaker`, so one row of 60 calls weighs the same as 60 rows of one.
    fn of(row: &RowRef) -> Weight {
        let calls = u128::from(row.calls);
        Weight { calls, tie_breaker: calls * u128::from(row.origin) }
    }

    fn plus(self, other: Weight) -> Weight {
        Weight { calls: self.calls + other.calls, tie_breaker: self.tie_breaker + other.tie_breaker }
    }
}

/// The total of one group's rows for one span.
struct WeightedSpan {
    span: Window,
    group: u32,
    weight: Weight,
}

/// Keeps the rows that total the most calls without overlapping in time. Rows with the same span and group are all kept
/// or all dropped. Dropped rows are marked as replaced by the origin of the largest row that is kept.
fn keep_largest_total(rows: &mut [RowRef]) {
    if share_no_calls(rows) {
        return;
    }
    let kept_spans_and_groups = heaviest_non_overlapping(&spans_by_end(rows));
    let is_kept = |row: &RowRef| kept_spans_and_groups.contains(&(row.span, row.group));
    let largest = rows.iter().filter(|row| is_kept(row)).max_by_key(|row| (row.calls, row.origin));
    let kept_origin = largest.map(|row| row.origin);
    for row in rows.iter_mut().filter(|row| !is_kept(row)) {
        row.replaced_by = kept_origin;
    }
}

/// The spans, with their groups, that weigh the most without overlapping. This is weighted interval scheduling.
fn heaviest_non_overlapping(spans: &[WeightedSpan]) -> Set<(Window, u32)> {
    // `best[n]` is the most that the first `n` spans can give.
    let mut best = vec![Weight::default()];
    for (at, weighted) in spans.iter().enumerate() {
        let with_it = best[count_ended_before(spans, at)].plus(weighted.weight);
        best.push(if with_it > best[at] { with_it } else { best[at] });
    }
    // Back from the end, a span is kept if it raised the best.
    let mut kept = Set::default();
    let mut undecided = spans.len();
    while undecided > 0 {
        let at = undecided - 1;
        if best[undecided] > best[at] {
            kept.insert((spans[at].span, spans[at].group));
            undecided = count_ended_before(spans, at);
        } else {
            undecided = at;
        }
    }
    kept
}

/// How many of the spans before `spans[at]` are over when it begins, but for a slight overlap.
fn count_ended_before(spans: &[WeightedSpan], at: usize) -> usize {
    let span = spans[at].span;
    let ended = spans[..at].partition_point(|weighted| weighted.span.end <= span.start);
    let nearly_ended =
        spans[ended..at].iter().take_while(|weighted| !overlap_significantly(weighted.span, span)).count();
    ended + nearly_ended
}

/// Adds up the rows of each group and span. The totals are sorted by when they end.
fn spans_by_end(rows: &[RowRef]) -> Vec<WeightedSpan> {
    let mut spans = BTreeMap::new();
    for row in rows {
        let RowRef { span, group, .. } = *row;
        let empty = WeightedSpan { span, group, weight: Weight::default() };
        let total = spans.entry((span.end, span.start, group)).or_insert(empty);
        total.weight = total.weight.plus(Weight::of(row));
    }
    spans.into_values().collect()
}
