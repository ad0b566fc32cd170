//! What AWS calls in order to answer a call, such as the `Decrypt` behind a secret, is avoidable as far as that call is.

use super::assessment::Avoidable;
use crate::model::waste::Remedy;
use crate::model::{Dim, EMPTY, Facts, LabelSet, Map, RequestFact, Sym, Window};

/// One session's calls to one service, in one hour.
#[derive(PartialEq, Eq, Hash)]
struct Origin<'a> {
    span: Window,
    account: Sym,
    principal: Sym,
    session: Sym,
    service: &'a str,
}

impl<'a> Origin<'a> {
    fn new(span: Window, label_set: &LabelSet, service: &'a str) -> Origin<'a> {
        Origin {
            span,
            account: label_set[Dim::Account],
            principal: label_set[Dim::Principal],
            session: label_set[Dim::Session],
            service,
        }
    }

    /// For a call that the session made itself.
    fn of_own_call(facts: &'a Facts, span: Window, label_set: &LabelSet) -> Origin<'a> {
        Origin::new(span, label_set, facts.name(label_set[Dim::Service]))
    }
}

/// An origin's calls of the operations that make AWS call others.
struct CausingCalls<'a> {
    calls: u64,
    avoidable_calls: u64,
    largest: &'a Avoidable,
}

type Origins<'a> = Map<Origin<'a>, CausingCalls<'a>>;

/// The avoidable calls that AWS made in order to answer those already `found`. `causes` gives the operations that AWS
/// calls for an operation, such as `kms.Decrypt` for reading a secret.
pub fn avoidable<'c>(
    facts: &Facts,
    requests: &[RequestFact],
    found: &[Avoidable],
    causes: impl Fn(Sym) -> &'c [String],
) -> Vec<Avoidable> {
    let is_causing = |label_set: &LabelSet| {
        // A call that fails has nothing decrypted.
        let has_no_error = label_set[Dim::Error] == EMPTY;
        has_no_error && !causes(label_set[Dim::Operation]).is_empty()
    };
    let mut origins = origins_of_cacheable_calls(facts, found, is_causing);
    if origins.is_empty() {
        return Vec::new();
    }
    // All of each origin's causing calls are counted, to find what share of them is avoidable.
    for fact in requests {
        let label_set = &facts.label_sets[fact.label_set as usize];
        if is_causing(label_set)
            && let Some(causing) = origins.get_mut(&Origin::of_own_call(facts, fact.span, label_set))
        {
            causing.calls += fact.amounts.calls;
        }
    }
    requests.iter().filter_map(|fact| avoidable_part(facts, fact, &origins, &causes)).collect()
}

/// By origin, the calls that a cache would save and that make AWS call others. Each one's `calls` is left at zero.
fn origins_of_cacheable_calls<'a>(
    facts: &'a Facts,
    found: &'a [Avoidable],
    is_causing: impl Fn(&LabelSet) -> bool,
) -> Origins<'a> {
    let mut origins: Origins<'a> = Map::default();
    for part in found {
        let label_set = &facts.label_sets[part.label_set as usize];
        // A batch of ten parameters still has each of them decrypted, so only a cache saves these calls.
        let is_cacheable = matches!(part.remedy, Remedy::Cache { .. });
        if !is_cacheable || !is_causing(label_set) {
            continue;
        }
        let first = CausingCalls { calls: 0, avoidable_calls: 0, largest: part };
        let causing = origins.entry(Origin::of_own_call(facts, part.span, label_set)).or_insert(first);
        causing.avoidable_calls += part.calls;
        if part.calls > causing.largest.calls {
            causing.largest = part;
        }
    }
    origins
}

/// If AWS made the calls of `fact` for one of the `origins`, the same share of them is avoidable as of that origin's.
fn avoidable_part<'a, 'c>(
    facts: &'a Facts,
    fact: &RequestFact,
    origins: &Origins<'a>,
    causes: &impl Fn(Sym) -> &'c [String],
) -> Option<Avoidable> {
    let label_set = &facts.label_sets[fact.label_set as usize];
    let service = facts.name(label_set[Dim::Via]).strip_suffix(".amazonaws.com")?;
    let CausingCalls { calls, avoidable_calls, largest } = origins.get(&Origin::new(fact.span, label_set, service))?;
    let operation = facts.name(label_set[Dim::Operation]);
    let owner = &facts.label_sets[largest.owner as usize];
    let expected = causes(owner[Dim::Operation]);
    if !expected.iter().any(|name| name.eq_ignore_ascii_case(operation)) {
        return None;
    }
    let share = *avoidable_calls as f64 / *calls as f64;
    Some(Avoidable { owner: largest.owner, ..Avoidable::part_of(fact, share, largest.remedy) })
}
