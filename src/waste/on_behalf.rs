//! What AWS calls in order to answer a call, such as the `Decrypt` behind a secret, is avoidable as far as that call is.
//!
//! A *causing call* is a client's call that makes AWS call another service. AWS's calls are matched to their causing
//! calls by *origin*: the session, the service that the session called, and the hour.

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
    all_calls: u64,
    avoidable_calls: u64,
    /// The group of causing calls with the most avoidable calls. It takes the blame for the whole origin.
    main_cause: &'a Avoidable,
}

type Origins<'a> = Map<Origin<'a>, CausingCalls<'a>>;

/// The avoidable calls that AWS made in order to answer those already `found`. Only the `found` calls that a cache
/// would save count: a batch of ten parameters, for example, still has each of them decrypted. `operations_caused_by`
/// gives what AWS calls for an operation, such as `kms.Decrypt` for reading a secret.
pub fn avoidable<'c>(
    facts: &Facts,
    requests: &[RequestFact],
    found: &[Avoidable],
    operations_caused_by: impl Fn(Sym) -> &'c [String],
) -> Vec<Avoidable> {
    let causes_aws_calls = |label_set: &LabelSet| {
        // A call that fails is taken to cause no further calls.
        let has_no_error = label_set[Dim::Error] == EMPTY;
        has_no_error && !operations_caused_by(label_set[Dim::Operation]).is_empty()
    };
    let mut origins = origins_of_cacheable_calls(facts, found, causes_aws_calls);
    if origins.is_empty() {
        return Vec::new();
    }
    count_all_causing_calls(facts, requests, &mut origins, causes_aws_calls);
    requests.iter().filter_map(|fact| avoidable_part(facts, fact, &origins, &operations_caused_by)).collect()
}

/// Adds up the causing calls that a cache would save, for each session, service and hour. `all_calls` is left at zero,
/// for [`count_all_causing_calls`] to fill in.
fn origins_of_cacheable_calls<'a>(
    facts: &'a Facts,
    found: &'a [Avoidable],
    causes_aws_calls: impl Fn(&LabelSet) -> bool,
) -> Origins<'a> {
    let mut origins: Origins<'a> = Map::default();
    for part in found {
        let label_set = &facts.label_sets[part.label_set as usize];
        let is_cacheable = matches!(part.remedy, Remedy::Cache { .. });
        if !is_cacheable || !causes_aws_calls(label_set) {
            continue;
        }
        let empty = CausingCalls { all_calls: 0, avoidable_calls: 0, main_cause: part };
        let causing = origins.entry(Origin::of_own_call(facts, part.span, label_set)).or_insert(empty);
        causing.avoidable_calls += part.calls;
        if part.calls > causing.main_cause.calls {
            causing.main_cause = part;
        }
    }
    origins
}

/// Fills in each origin's `all_calls`, avoidable or not, to find what share of them is avoidable.
fn count_all_causing_calls<'a>(
    facts: &'a Facts,
    requests: &[RequestFact],
    origins: &mut Origins<'a>,
    causes_aws_calls: impl Fn(&LabelSet) -> bool,
) {
    for fact in requests {
        let label_set = &facts.label_sets[fact.label_set as usize];
        if causes_aws_calls(label_set)
            && let Some(causing) = origins.get_mut(&Origin::of_own_call(facts, fact.span, label_set))
        {
            causing.all_calls += fact.amounts.calls;
        }
    }
}

/// The avoidable part of `fact`, if AWS made its calls for one of the `origins`. If 40% of a session's reads of secrets
/// are avoidable, so are 40% of the `Decrypt` calls behind them.
fn avoidable_part<'a, 'c>(
    facts: &'a Facts,
    fact: &RequestFact,
    origins: &Origins<'a>,
    operations_caused_by: &impl Fn(Sym) -> &'c [String],
) -> Option<Avoidable> {
    let label_set = &facts.label_sets[fact.label_set as usize];
    let calling_service = facts.name(label_set[Dim::Via]).strip_suffix(".amazonaws.com")?;
    let CausingCalls { all_calls, avoidable_calls, main_cause } =
        origins.get(&Origin::new(fact.span, label_set, calling_service))?;
    let operation = facts.name(label_set[Dim::Operation]);
    let main_causing_operation = facts.label_sets[main_cause.blamed_label_set as usize][Dim::Operation];
    let follows_from_main_cause =
        operations_caused_by(main_causing_operation).iter().any(|name| name.eq_ignore_ascii_case(operation));
    if !follows_from_main_cause {
        return None;
    }
    // An origin does not say which causing call led to `fact`, so the share is taken over all of them.
    let share = *avoidable_calls as f64 / *all_calls as f64;
    Some(Avoidable {
        blamed_label_set: main_cause.blamed_label_set,
        ..Avoidable::part_of(fact, share, main_cause.remedy)
    })
}
