//! Keeps rollups small when every call has a session or an address of its own.
//!
//! A member here is one session or one address of a principal. To fold a member is to replace its name with
//! [`OTHERS`], so that its rows add up with those of other folded members. A member is short-lived if it has fewer than
//! [`LONG_LIVED_CALLS`] calls in a file, and otherwise long-lived.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::requests::RequestCounter;
use crate::model::{Amounts, Batch, CallRow, CountRow, Dim, Fields, Map, OTHERS, Set, Time};

/// The fewest calls that make a member long-lived.
const LONG_LIVED_CALLS: u64 = 3;
/// A principal with no more short-lived ones than this has them all named: they may be people.
const FEW_SHORT_LIVED: usize = 5;
/// Of the rest, the biggest are named. No finding is about a member that has this many bigger ones beside it.
const MOST_NAMED: usize = 2000;

/// Which sessions and addresses of one file are not named. Each is known by a hash.
pub struct Folding(Set<u64>);

/// A session or an address, and its principal, as hashes.
#[derive(PartialEq, Eq, Hash)]
struct MemberHash {
    principal: u64,
    member: u64,
}

impl MemberHash {
    /// Hashes the session or address in `dim`, seeded with its account and principal. `None` if `dim` has no value.
    fn of(fields: &Fields, dim: Dim) -> Option<MemberHash> {
        if fields[dim as usize].is_empty() {
            return None;
        }
        let hash = |field: Dim, seed: u64| xxh3_64_with_seed(fields[field as usize].as_bytes(), seed);
        // With `dim` as the first seed, a principal has one hash for its sessions and another for its addresses. So the
        // limits on how many are named apply to each kind apart.
        let account_hash = hash(Dim::Account, dim as u64);
        let principal_hash = hash(Dim::Principal, account_hash);
        Some(MemberHash { principal: principal_hash, member: hash(dim, principal_hash) })
    }
}

/// Sorts by principal, and then from the fewest calls to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MemberCalls {
    principal: u64,
    calls: u64,
    member: u64,
}

/// Totals the calls of each member, from label sets and their calls. Calls that have no principal are weighted up.
fn weighted_calls_by_member<'a>(counted: impl Iterator<Item = (Fields<'a>, u64)>) -> Vec<MemberCalls> {
    let mut totals: Map<MemberHash, u64> = Map::default();
    for (fields, calls) in counted {
        // With no principal, only the address says who called. The weight keeps it from being folded as short-lived.
        let weight = if fields[Dim::Principal as usize].is_empty() { LONG_LIVED_CALLS } else { 1 };
        for dim in Folding::DIMS {
            if let Some(hash) = MemberHash::of(&fields, dim) {
                *totals.entry(hash).or_default() += calls * weight;
            }
        }
    }
    totals
        .into_iter()
        .map(|(MemberHash { principal, member }, calls)| MemberCalls { principal, calls, member })
        .collect()
}

/// Picks the members of one principal to fold: the short-lived if there are many, and any outside the biggest
/// [`MOST_NAMED`]. `members` are sorted with the fewest calls first.
fn not_worth_naming(members: &[MemberCalls]) -> &[MemberCalls] {
    let short_lived = members.partition_point(|member| member.calls < LONG_LIVED_CALLS);
    let unnamed_short_lived = if short_lived > FEW_SHORT_LIVED { short_lived } else { 0 };
    let over_limit = members.len().saturating_sub(MOST_NAMED);
    &members[..over_limit.max(unnamed_short_lived)]
}

impl Folding {
    pub const DIMS: [Dim; 2] = [Dim::Session, Dim::SourceIp];

    /// Decides which sessions and addresses to fold, from all of a file's label sets and their calls.
    pub fn of<'a>(counted: impl Iterator<Item = (Fields<'a>, u64)>) -> Folding {
        let mut members = weighted_calls_by_member(counted);
        members.sort_unstable();
        let unnamed = members.chunk_by(|a, b| a.principal == b.principal).flat_map(not_worth_naming);
        Folding(unnamed.map(|it| it.member).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the session or address in `dim` is to be folded.
    pub fn covers(&self, fields: &Fields, dim: Dim) -> bool {
        !self.is_empty() && MemberHash::of(fields, dim).is_some_and(|hash| self.0.contains(&hash.member))
    }

    /// Replaces a session or address that is to be folded with [`OTHERS`], and says whether it replaced either.
    fn replace_with_others(&self, fields: &mut Fields) -> bool {
        let covered = Folding::DIMS.map(|dim| self.covers(fields, dim));
        for (dim, is_covered) in Folding::DIMS.into_iter().zip(covered) {
            if is_covered {
                fields[dim as usize] = OTHERS;
            }
        }
        covered.contains(&true)
    }

    /// Folds the chosen members, and adds up the rows that then share a label set. `rollup` has one row for each label
    /// set. In the result, `amounts.folded` says how many of `rollup`'s rows were folded into a row.
    pub fn fold(&self, rollup: &Batch<CountRow>) -> Batch<CountRow> {
        let mut folded = Batch::default();
        for (mut fields, rows) in rollup.runs() {
            let mut row = rows[0];
            let was_replaced = self.replace_with_others(&mut fields);
            row.amounts.folded = u32::from(was_replaced);
            row.label_set = folded.intern(&fields);
            folded.rows.push(row);
        }
        folded.add_up();
        folded
    }
}

/// Adds up one hour's sorted calls by their first `kept_field_count` fields, into rows dated `start`. A stored rollup
/// keeps [`Dim::ROLLED_UP`] fields. A query keeps more if it needs a later field, such as [`Dim::Resource`].
///
/// Every session and address keeps its name: folding is a later step.
pub fn roll_up(calls: &Batch<CallRow>, start: Time, kept_field_count: usize) -> Batch<CountRow> {
    let mut rollup = Batch::default();
    let mut counter = RequestCounter::default();
    // The fields before `Request` say who called what. Repeated requests are counted across the rows that share them.
    const WHO_AND_WHAT_FIELDS: usize = Dim::Request as usize;
    let mut who_and_what = [""; WHO_AND_WHAT_FIELDS];
    for (fields, run) in calls.runs_by_first(kept_field_count) {
        if who_and_what != fields[..WHO_AND_WHAT_FIELDS] {
            who_and_what.copy_from_slice(&fields[..WHO_AND_WHAT_FIELDS]);
            counter.forget_requests();
        }
        let mut amounts = Amounts::of_calls(run.len() as u64);
        amounts.micros = run.iter().map(|row| row.measures.micros_or_zero()).sum();
        // `Access` is empty in calls that an earlier format stored, and nothing is known of their requests.
        if !fields[Dim::Access as usize].is_empty() {
            amounts.requests = counter.count(calls, run);
        }
        let label_set = rollup.intern(&fields);
        rollup.rows.push(CountRow { time: start, label_set, amounts });
    }
    rollup.add_up();
    rollup
}

/// The rollup with its rare sessions and addresses folded. `None` if there are none to fold.
pub fn fold(rollup: &Batch<CountRow>) -> Option<Batch<CountRow>> {
    let folding = Folding::of(rollup.runs().map(|(fields, rows)| (fields, rows[0].amounts.calls)));
    (!folding.is_empty()).then(|| folding.fold(rollup))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each session with its calls, all from one address.
    fn folded(sessions: impl Iterator<Item = (String, u64)>) -> Option<Vec<(String, String, u64, u32)>> {
        let mut rollup = Batch::default();
        let mut fields = [""; Dim::STORED].map(String::from);
        fields[Dim::Principal as usize] = "worker".into();
        fields[Dim::SourceIp as usize] = "192.0.2.1".into();
        for (session, calls) in sessions {
            fields[Dim::Session as usize] = session;
            let label_set = rollup.intern(&fields.each_ref().map(String::as_str));
            rollup.rows.push(CountRow { time: Time(0), label_set, amounts: Amounts::of_calls(calls) });
        }
        let row = |(fields, rows): (Fields, &[CountRow])| {
            let [session, address] = Folding::DIMS.map(|dim| fields[dim as usize].to_owned());
            (session, address, rows[0].amounts.calls, rows[0].amounts.folded)
        };
        fold(&rollup).map(|rollup| rollup.runs().map(row).collect())
    }

    #[test]
    fn short_lived_sessions_become_one_row_that_keeps_their_address_and_number() {
        let sessions =
            |short_lived| (0..short_lived).map(|number| (format!("run-{number}"), 2)).chain([("loop".into(), 900)]);
        assert_eq!(folded(sessions(5)), None);
        let rows = [(OTHERS.into(), "192.0.2.1".into(), 80, 40), ("loop".into(), "192.0.2.1".into(), 900, 0)];
        assert_eq!(folded(sessions(40)).unwrap(), rows);
    }

    #[test]
    fn only_the_biggest_of_a_huge_fleet_are_named() {
        let rows = folded((0..MOST_NAMED as u64 + 2).map(|number| (format!("node-{number}"), 10 + number))).unwrap();
        assert_eq!((rows.len(), rows[0].2, rows[0].3), (MOST_NAMED + 1, 10 + 11, 2));
    }
}
