//! Sorts calls into streams, and tries the patterns on each.

use super::assessment::{Assessment, Avoidable, PatternEvidence, Unjudged};
use super::on_behalf;
use super::operations::{Behaviour, OperationKind, Operations};
use super::patterns::{self, LEAST_CALLS_PER_MEMBER};
use super::stream::{A_MINUTE, RequestRow, Stream};
use super::verdicts::avoidable_in;
use crate::caller::{HIDDEN, OWN_LOOKUPS};
use crate::model::outline::Outline;
use crate::model::waste::ErrorCause;
use crate::model::{Amounts, Dim, Facts, LabelSet, Map, Outcome, RequestFact, Sym};

/// What tells one member from another.
const MEMBER: [Dim; 7] =
    [Dim::Provider, Dim::Account, Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::UserAgent];

/// Finds the avoidable calls among `requests`. `counts` are rows of exports that say nothing of requests, so their
/// waste can only be suspected.
pub fn assess(
    facts: &Facts,
    operations: &Operations,
    mut requests: Vec<RequestFact>,
    counts: impl Iterator<Item = RequestFact>,
) -> Assessment {
    let mut judge = Judge::new(facts, operations);
    let without_requests: Vec<RequestFact> = requests.extract_if(.., |it| !it.amounts.requests.are_known()).collect();
    for fact in without_requests.into_iter().chain(counts) {
        judge.note_logged_time(&fact);
        judge.assessment.without_requests.push(unjudged(&fact));
        let suspected = judge.suspected_waste(&fact);
        judge.assessment.avoidable.extend(suspected);
    }
    judge.judge_all(&mut requests);

    let Judge { mut assessment, cache, .. } = judge;
    let operations_caused_by =
        |operation: Sym| cache.operations.get(&operation).map_or(&[][..], |it| &it.behaviour.causes);
    let caused = on_behalf::avoidable(facts, &requests, &assessment.avoidable, operations_caused_by);
    assessment.avoidable.extend(caused);
    assessment
}

fn operation_of(facts: &Facts, fact: &RequestFact) -> Sym {
    facts.label_sets[fact.label_set as usize][Dim::Operation]
}

/// The calls of `operation` among `requests`, which must be sorted by operation.
fn calls_of(facts: &Facts, requests: &[RequestFact], operation: Sym) -> u64 {
    let from = requests.partition_point(|fact| operation_of(facts, fact) < operation);
    let matching = requests[from..].iter().take_while(|fact| operation_of(facts, fact) == operation);
    matching.map(|fact| fact.amounts.calls).sum()
}

/// For each label set, a number that only the label sets of the same member share.
fn number_members(facts: &Facts) -> Vec<u32> {
    let mut numbers: Map<[Sym; MEMBER.len()], u32> = Map::default();
    let number = |label_set: &LabelSet| {
        let next = numbers.len() as u32;
        *numbers.entry(MEMBER.map(|dim| label_set[dim])).or_insert(next)
    };
    facts.label_sets.iter().map(number).collect()
}

struct CachedOperation {
    behaviour: Behaviour,
    /// The operation that lists what this one gets, if anyone calls it.
    list_operation: Option<Sym>,
}

/// What has been looked up, since many rows have the same.
#[derive(Default)]
struct LookupCache<'a> {
    operations: Map<Sym, CachedOperation>,
    /// By error and operation.
    error_causes: Map<(Sym, Sym), Option<ErrorCause>>,
    outlines: Map<Sym, Outline<'a>>,
}

type Matcher<'a> = Box<dyn FnMut(&Facts, &LabelSet) -> bool + 'a>;

struct Judge<'a> {
    facts: &'a Facts,
    operations: &'a Operations,
    exemptions: Vec<Matcher<'a>>,
    cache: LookupCache<'a>,
    assessment: Assessment,
}

impl LookupCache<'_> {
    /// The fact with its outline and the cause of its error, which [`Judge::fill_cache`] must have cached.
    fn row<'l>(&'l self, fact: &'l RequestFact, label_set: &LabelSet) -> RequestRow<'l> {
        RequestRow {
            fact,
            outline: &self.outlines[&fact.request],
            outcome: label_set.outcome(),
            cause: self.error_causes[&(label_set[Dim::Error], label_set[Dim::Operation])],
        }
    }
}

impl<'a> Judge<'a> {
    fn new(facts: &'a Facts, operations: &'a Operations) -> Judge<'a> {
        let exemptions = operations.exemptions().map(|filter| Box::new(filter.matcher()) as Matcher).collect();
        Judge { facts, operations, exemptions, cache: LookupCache::default(), assessment: Assessment::default() }
    }

    fn label_set(&self, fact: &RequestFact) -> &'a LabelSet {
        &self.facts.label_sets[fact.label_set as usize]
    }

    /// Notes that the fact's provider has data during its span, for [`Assessment::logged_hours`].
    fn note_logged_time(&mut self, fact: &RequestFact) {
        let provider = self.label_set(fact)[Dim::Provider];
        self.assessment.logged.entry(provider).or_default().insert(fact.span);
    }

    fn is_exempt(&mut self, fact: &RequestFact) -> bool {
        let facts = self.facts;
        let label_set = self.label_set(fact);
        [HIDDEN, OWN_LOOKUPS].contains(&facts.name(label_set[Dim::Caller]))
            || self.exemptions.iter_mut().any(|matches| matches(facts, label_set))
    }

    /// Caches the behaviour of the fact's operation, the cause of its error, and its parsed outline.
    fn fill_cache(&mut self, fact: &RequestFact) {
        let facts = self.facts;
        let known_operations = self.operations;
        let label_set = self.label_set(fact);
        let operation = label_set[Dim::Operation];
        let error = label_set[Dim::Error];
        let operation_name = facts.name(operation);
        self.cache.operations.entry(operation).or_insert_with(|| CachedOperation {
            behaviour: known_operations.behaviour(operation_name),
            list_operation: patterns::listing_of(operation_name).and_then(|name| facts.names.find(&name)),
        });
        self.cache
            .error_causes
            .entry((error, operation))
            .or_insert_with(|| known_operations.cause(facts.name(error), operation_name));
        self.cache.outlines.entry(fact.request).or_insert_with(|| Outline::parse(facts.name(fact.request)));
    }

    /// The calls that look avoidable in a row with no counts of its requests, where nothing can be proved.
    fn suspected_waste(&mut self, fact: &RequestFact) -> Option<Avoidable> {
        if fact.amounts.calls < LEAST_CALLS_PER_MEMBER || self.is_exempt(fact) {
            return None;
        }
        self.fill_cache(fact);
        let label_set = self.label_set(fact);
        let row = self.cache.row(fact, label_set);
        let behaviour = &self.cache.operations[&label_set[Dim::Operation]].behaviour;
        let judgement = patterns::suspect(&row, behaviour)?;
        let avoidable_share = 1.0 - judgement.needed / row.calls();
        let part = Avoidable::part_of(fact, avoidable_share, judgement.remedy);
        // With nothing to tell its calls apart, the evidence shows one member that repeats one request.
        let evidence = PatternEvidence {
            calls: fact.amounts.calls,
            different_requests: 1,
            members: 1,
            ..PatternEvidence::default()
        };
        Some(Avoidable { is_suspected: true, evidence, ..part })
    }

    /// Sorts `requests` into streams, one for each hour, member and operation, and judges each. Also notes which hours
    /// each provider has logs for. A row's `span` is its hour, or the part of the hour that was asked for.
    fn judge_all(&mut self, requests: &mut [RequestFact]) {
        let facts = self.facts;
        let member_numbers = number_members(facts);
        let hour_and_member = |fact: &RequestFact| (fact.span, member_numbers[fact.label_set as usize]);
        let operation = |fact: &RequestFact| operation_of(facts, fact);
        // `avoidable_in` rounds each row's avoidable calls by a running sum, so its result depends on the rows' order.
        // The label set and request are in the key only to make that order repeatable.
        requests.sort_unstable_by_key(|fact| (hour_and_member(fact), operation(fact), fact.label_set, fact.request));
        for of_member in requests.chunk_by(|a, b| hour_and_member(a) == hour_and_member(b)) {
            // These rows all have the same provider and hour, so the first stands for them all.
            self.note_logged_time(&of_member[0]);
            for stream in of_member.chunk_by(|a, b| operation(a) == operation(b)) {
                self.judge_stream(stream, of_member);
            }
        }
    }

    /// Judges the `requests` of one stream. `of_member` has the same member's rows of every operation in that hour.
    fn judge_stream(&mut self, requests: &[RequestFact], of_member: &[RequestFact]) {
        if requests.iter().map(|it| it.amounts.calls).sum::<u64>() < LEAST_CALLS_PER_MEMBER {
            return;
        }
        let not_exempt: Vec<&RequestFact> = requests.iter().filter(|fact| !self.is_exempt(fact)).collect();
        let Some(first) = not_exempt.first() else { return };
        for fact in &not_exempt {
            self.fill_cache(fact);
        }
        let cache = &self.cache;
        let label_sets = &self.facts.label_sets;
        let rows: Vec<RequestRow> =
            not_exempt.iter().map(|fact| cache.row(fact, &label_sets[fact.label_set as usize])).collect();
        let CachedOperation { behaviour, list_operation } = &cache.operations[&operation_of(self.facts, first)];
        // A member that calls `list pods` may not need its calls of `get pods`, so the patterns are told of both.
        let list_calls = list_operation.map_or(0, |operation| calls_of(self.facts, of_member, operation));
        let stream = add_up(&rows, behaviour, list_calls);
        // Where the log omits what calls asked for, repeats cannot be seen. Such calls are reported as not judged.
        for row in rows.iter().filter(|row| log_hides_requests(row, behaviour)) {
            self.assessment.with_hidden_requests.push(unjudged(row.fact));
        }
        self.assessment.avoidable.extend(avoidable_in(&rows, &stream));
    }
}

/// Whether the row's calls are successes that would be judged by their requests, if the log did not hide those.
fn log_hides_requests(row: &RequestRow, behaviour: &Behaviour) -> bool {
    let is_judged_by_requests = !matches!(behaviour.kind, OperationKind::Opaque | OperationKind::MeantToRepeat);
    is_judged_by_requests && row.outcome == Outcome::Ok && row.distinct_requests_if_known(A_MINUTE, behaviour).is_none()
}

fn unjudged(fact: &RequestFact) -> Unjudged {
    Unjudged { span: fact.span, label_set: fact.label_set, calls: fact.amounts.calls }
}

/// The totals of a stream's `rows`. For `get pods`, `list_calls` is the same member's calls of `list pods`.
fn add_up<'a>(rows: &[RequestRow], behaviour: &'a Behaviour, list_calls: u64) -> Stream<'a> {
    let mut stream = Stream {
        behaviour,
        calls: 0.0,
        successes: Amounts::default(),
        later_pages: 0.0,
        list_calls: list_calls as f64,
    };
    for row in rows {
        stream.calls += row.calls();
        if row.outcome == Outcome::Ok {
            stream.successes += row.fact.amounts;
            stream.later_pages += if row.outline.is_later_page() { row.calls() } else { 0.0 };
        }
    }
    stream
}
