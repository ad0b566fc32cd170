//! Leaves one row for each call. Which row stays never depends on the order in which they came.

use std::cmp::Reverse;

use crate::model::{Batch, Dim, Provider, Record, Row, SECOND, Set, Sym, UNKNOWN, parse_uuid};

/// An aggregated API server logs a Kubernetes request again, under the same id, a moment later. Requests that share
/// an id and are further apart than this got it from their client, and are separate calls.
const SAME_REQUEST_WITHIN: i64 = 5 * SECOND;

/// Removes duplicates, and puts the rest in the store's order.
pub fn settle(batch: &mut Batch, provider: Provider) {
    let mut rows = std::mem::take(&mut batch.rows);
    let fields = |profile: Sym| batch.fields(profile);
    if provider == Provider::Aws {
        // A console export has no shared id, so it knows a cross-account call by the id of one copy.
        let logged_ids = batch.profiles.iter().filter_map(|profile| profile.rsplit('\0').nth(1));
        let copies: Set<u128> = logged_ids.filter_map(parse_uuid).collect();
        if !copies.is_empty() {
            rows.retain(|row| !copies.contains(&row.value) || !fields(row.profile)[Dim::LogId as usize].is_empty());
        }
    }
    let merit = |row: &Row| {
        let fields = fields(row.profile);
        let filled = fields.iter().filter(|field| !matches!(**field, "" | UNKNOWN)).count();
        (Record::named(fields[Dim::Record as usize]), filled, Reverse(row.time), fields)
    };
    let is_same_request = |first: &Row, next: &Row| {
        let operation = |row: &Row| fields(row.profile)[Dim::Operation as usize];
        next.time - first.time <= SAME_REQUEST_WITHIN && operation(first) == operation(next)
    };
    rows.sort_unstable_by_key(|row| row.value);
    for same_id in
        rows.chunk_by_mut(|a, b| a.value == b.value).filter(|rows| rows.len() > 1 && provider == Provider::Kubernetes)
    {
        same_id.sort_by_cached_key(|row| (fields(row.profile)[Dim::Operation as usize], row.time));
    }
    rows.dedup_by(|next, kept| {
        let same = next.value == kept.value && (provider != Provider::Kubernetes || is_same_request(kept, next));
        if same && (next.profile, next.time) != (kept.profile, kept.time) {
            let earliest = kept.time.min(next.time);
            if merit(next) > merit(kept) {
                *kept = *next;
            }
            if provider == Provider::Kubernetes {
                kept.time = earliest;
            }
        }
        same
    });
    batch.rows = rows;
    batch.sort();
}

/// How many calls each profile made, without what only single calls have.
pub fn roll_up(calls: &Batch, start: crate::model::Time) -> Batch {
    let mut rollup = Batch::default();
    for run in calls.rows.chunk_by(|a, b| a.profile == b.profile) {
        let mut fields = calls.fields(run[0].profile);
        fields[Dim::ROLLED_UP..].fill("");
        let profile = rollup.intern(&fields);
        rollup.rows.push(Row { value: run.len() as u128, time: start, profile, input: 0 });
    }
    rollup.add_up();
    rollup
}
