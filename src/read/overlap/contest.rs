//! Rows that may share calls, and which of them stand.

use std::collections::BTreeMap;

use super::export::clash;
use super::key::KeyPart;
use crate::model::{Dim, Facts, LabelSet, Set, Sym, Window};

/// A row that is this many times lower than before has only the calls that came late.
const LARGEST_CORRECTION: u64 = 10;

/// One row, of an export or of the events.
#[derive(Clone, Copy)]
pub struct Claim {
    /// The number of its export, or of the events. Between equal counts, the later origin is preferred.
    pub origin: u32,
    /// Its place among the origin's rows.
    pub row: u32,
    /// Rows of one party are known to share no call.
    pub party: u32,
    pub span: Window,
    pub label_set: u32,
    pub calls: u64,
    pub has_errors: bool,
    /// The origin of a row that stands in its place.
    pub lost_to: Option<u32>,
}

impl Claim {
    fn value_of<'a>(&self, part: KeyPart, facts: &'a Facts) -> Option<&'a str> {
        part.of(facts, &facts.label_sets[self.label_set as usize], self.has_errors)
    }
}

/// Whether all the claims are of one party, and so cannot share a call.
fn is_one_party(claims: &[Claim]) -> bool {
    claims.iter().all(|claim| claim.party == claims[0].party)
}

/// Marks the losers among rows of exports with the same columns, where only equal label sets can share calls.
/// `is_rerun` says whether two origins are runs of one query, so that the later corrects the earlier even if lower.
pub fn among_equal_keys(claims: &mut [Claim], is_rerun: impl Fn(u32, u32) -> bool) {
    claims.sort_unstable_by_key(|claim| (claim.label_set, claim.span, claim.origin));
    for alike in claims.chunk_by_mut(|a, b| a.label_set == b.label_set).filter(|alike| !is_one_party(alike)) {
        mark_corrected(alike, &is_rerun);
        // The claims that were not corrected go first, and compete among themselves.
        alike.sort_unstable_by_key(|claim| claim.lost_to.is_some());
        let standing = alike.partition_point(|claim| claim.lost_to.is_none());
        overlapping_runs(&mut alike[..standing]).into_iter().for_each(keep_the_most);
    }
}

/// Marks each row as lost if a rerun of its query has a row for the same time, unless that is so much lower that it
/// must hold only late calls. The claims are sorted by span, and then by origin.
fn mark_corrected(claims: &mut [Claim], is_rerun: &impl Fn(u32, u32) -> bool) {
    for place in 1..claims.len() {
        let earlier = claims[place - 1];
        let later = claims[place];
        let is_correction = earlier.span == later.span
            && is_rerun(earlier.origin, later.origin)
            && later.calls * LARGEST_CORRECTION >= earlier.calls;
        claims[place - 1].lost_to = is_correction.then_some(later.origin);
    }
}

/// Marks the losers among one account's rows from origins with different columns. Rows that overlap in time are split
/// by each of `parts` that they all have. Where they can be split no further, the most calls win.
pub fn among_alike_keys(claims: &mut [Claim], parts: &[KeyPart], facts: &Facts) {
    if is_one_party(claims) {
        return;
    }
    for rivals in overlapping_runs(claims).into_iter().filter(|run| !is_one_party(run)) {
        let Some(part) = parts.iter().copied().find(|part| can_tell_apart(*part, rivals, facts)) else {
            keep_the_most(rivals);
            continue;
        };
        let other_parts: Vec<KeyPart> = parts.iter().copied().filter(|other| *other != part).collect();
        // Azure spells one name in several cases.
        let text = |claim: &Claim| claim.value_of(part, facts).unwrap_or_default();
        rivals.sort_by_cached_key(|claim| text(claim).to_ascii_lowercase());
        for alike in rivals.chunk_by_mut(|a, b| text(a).eq_ignore_ascii_case(text(b))) {
            among_alike_keys(alike, &other_parts, facts);
        }
    }
}

/// Whether every rival has a value for `part`, and they all mean the same thing by it.
fn can_tell_apart(part: KeyPart, rivals: &[Claim], facts: &Facts) -> bool {
    if rivals.iter().any(|claim| claim.value_of(part, facts).is_none()) {
        return false;
    }
    part != KeyPart::Principal || !has_session_for_name(rivals, facts)
}

/// Whether some row's principal may really be a session: some exports name the session where others name its role.
fn has_session_for_name(claims: &[Claim], facts: &Facts) -> bool {
    let label_sets = claims.iter().map(|claim| &facts.label_sets[claim.label_set as usize]);
    let mut sessions: Set<Sym> = Set::default();
    let mut principals_with_sessions: Set<Sym> = Set::default();
    for label_set in label_sets.clone() {
        if label_set[Dim::Session] != label_set[Dim::Principal] {
            sessions.insert(label_set[Dim::Session]);
        }
        if label_set[Dim::Session] != 0 {
            principals_with_sessions.insert(label_set[Dim::Principal]);
        }
    }
    let has_folded_sessions = sessions.contains(&LabelSet::OTHERS);
    let mut with_only_a_name =
        label_sets.filter(|label_set| label_set[Dim::PrincipalId] == 0 && label_set[Dim::Session] == 0);
    with_only_a_name.any(|label_set| {
        let name = label_set[Dim::Principal];
        let may_be_folded_session = has_folded_sessions && !principals_with_sessions.contains(&name);
        sessions.contains(&name) || may_be_folded_session
    })
}

/// Sorts the claims by time, and splits them into groups that do not overlap one another.
fn overlapping_runs(claims: &mut [Claim]) -> Vec<&mut [Claim]> {
    claims.sort_unstable_by_key(|claim| claim.span);
    let mut runs = Vec::new();
    let mut rest = claims;
    while !rest.is_empty() {
        let length = first_run_length(rest);
        let run;
        (run, rest) = rest.split_at_mut(length);
        runs.push(run);
    }
    runs
}

/// How many claims at the start form one chain of overlaps: at least one. The claims are in order of time.
fn first_run_length(claims: &[Claim]) -> usize {
    let mut last_to_end = claims[0].span;
    for (place, claim) in claims.iter().enumerate() {
        if !clash(last_to_end, claim.span) {
            return place.max(1);
        }
        if claim.span.end > last_to_end.end {
            last_to_end = claim.span;
        }
    }
    claims.len()
}

/// More calls are better, and of as many, those of later origins.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Worth {
    calls: u128,
    preference: u128,
}

impl Worth {
    fn plus(self, other: Worth) -> Worth {
        Worth { calls: self.calls + other.calls, preference: self.preference + other.preference }
    }
}

/// What one party says of one time.
struct Bid {
    span: Window,
    party: u32,
    worth: Worth,
}

/// Keeps the claims that total the most calls without overlapping; a party's claims for one span go together. The rest
/// are marked as lost to the origin of the largest claim that is kept.
fn keep_the_most(claims: &mut [Claim]) {
    if is_one_party(claims) {
        return;
    }
    let kept = best_schedule(&bids_by_end(claims));
    let stands = |claim: &Claim| kept.contains(&(claim.span, claim.party));
    let largest = claims.iter().filter(|claim| stands(claim)).max_by_key(|claim| (claim.calls, claim.origin));
    let winner = largest.map(|claim| claim.origin);
    for claim in claims.iter_mut().filter(|claim| !stands(claim)) {
        claim.lost_to = winner;
    }
}

/// The span and party of the bids that are worth the most without overlapping. This is weighted interval scheduling.
fn best_schedule(bids: &[Bid]) -> Set<(Window, u32)> {
    // `best[n]` is the most that the first `n` bids can give.
    let mut best = vec![Worth::default()];
    for (place, bid) in bids.iter().enumerate() {
        let with_it = best[ended_before(bids, place)].plus(bid.worth);
        best.push(if with_it > best[place] { with_it } else { best[place] });
    }
    // Back from the end, a bid is kept if it raised the best.
    let mut kept = Set::default();
    let mut left = bids.len();
    while left > 0 {
        let place = left - 1;
        if best[left] > best[place] {
            kept.insert((bids[place].span, bids[place].party));
            left = ended_before(bids, place);
        } else {
            left = place;
        }
    }
    kept
}

/// How many of the bids before the one at `place` are over when it begins, but for a slight overlap.
fn ended_before(bids: &[Bid], place: usize) -> usize {
    let span = bids[place].span;
    let ended = bids[..place].partition_point(|bid| bid.span.end <= span.start);
    ended + bids[ended..place].iter().take_while(|bid| !clash(bid.span, span)).count()
}

/// Adds up the claims into one bid for each party and span, sorted by when they end.
fn bids_by_end(claims: &[Claim]) -> Vec<Bid> {
    let mut bids = BTreeMap::new();
    for &Claim { span, party, calls, origin, .. } in claims {
        let bid = bids.entry((span.end, span.start, party)).or_insert(Bid { span, party, worth: Worth::default() });
        bid.worth = bid.worth.plus(Worth { calls: calls.into(), preference: u128::from(calls) * u128::from(origin) });
    }
    bids.into_values().collect()
}
