//! Sorts calls into streams, and puts each to the patterns.

use super::assessment::{Assessment, Avoidable, PatternEvidence, Unjudged};
use super::on_behalf;
use super::operations::{Behaviour, OperationKind, Operations};
use super::patterns::{self, LEAST_CALLS};
use super::stream::{Line, Stream};
use super::verdicts::avoidable_in;
use crate::caller::{HIDDEN, OWN_LOOKUPS};
use crate::model::outline::Outline;
use crate::model::waste::ErrorCause;
use crate::model::{Amounts, Dim, Facts, LabelSet, Map, Outcome, RequestFact, Sym};

/// What tells one running copy of a program from another.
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
    let unknown: Vec<RequestFact> = requests.extract_if(.., |it| !it.amounts.requests.are_known()).collect();
    unknown.into_iter().chain(counts).for_each(|fact| judge.suspect(&fact));

    let members = number_members(facts);
    let member_of = |fact: &RequestFact| (fact.span, members[fact.label_set as usize]);
    requests.sort_unstable_by_key(|fact| (member_of(fact), operation_of(facts, fact), fact.label_set, fact.request));
    for of_member in requests.chunk_by(|a, b| member_of(a) == member_of(b)) {
        judge.note_logged(&of_member[0]);
        for stream in of_member.chunk_by(|a, b| operation_of(facts, a) == operation_of(facts, b)) {
            judge.judge(stream, of_member);
        }
    }
    let Judge { mut assessment, known, .. } = judge;
    let causes = |operation: Sym| known.behaviours.get(&operation).map_or(&[][..], |it| &it.behaviour.causes);
    let caused = on_behalf::avoidable(facts, &requests, &assessment.avoidable, causes);
    assessment.avoidable.extend(caused);
    assessment
}

fn operation_of(facts: &Facts, fact: &RequestFact) -> Sym {
    facts.label_sets[fact.label_set as usize][Dim::Operation]
}

/// The calls of `operation` among `rows`, which must be sorted by operation.
fn calls_of(facts: &Facts, rows: &[RequestFact], operation: Sym) -> u64 {
    let from = rows.partition_point(|row| operation_of(facts, row) < operation);
    let matching = rows[from..].iter().take_while(|row| operation_of(facts, row) == operation);
    matching.map(|row| row.amounts.calls).sum()
}

/// The number of each label set's member.
fn number_members(facts: &Facts) -> Vec<u32> {
    let mut numbers: Map<[Sym; MEMBER.len()], u32> = Map::default();
    let number = |label_set: &LabelSet| {
        let next = numbers.len() as u32;
        *numbers.entry(MEMBER.map(|dim| label_set[dim])).or_insert(next)
    };
    facts.label_sets.iter().map(number).collect()
}

struct KnownOperation {
    behaviour: Behaviour,
    /// The operation that lists what this one gets, if anyone calls it.
    listing: Option<Sym>,
}

/// What has been looked up, since many rows have the same.
#[derive(Default)]
struct Known<'a> {
    behaviours: Map<Sym, KnownOperation>,
    causes: Map<(Sym, Sym), Option<ErrorCause>>,
    outlines: Map<Sym, Outline<'a>>,
}

type Matcher<'a> = Box<dyn FnMut(&Facts, &LabelSet) -> bool + 'a>;

struct Judge<'a> {
    facts: &'a Facts,
    operations: &'a Operations,
    exemptions: Vec<Matcher<'a>>,
    known: Known<'a>,
    assessment: Assessment,
}

impl Known<'_> {
    /// The fact with its outline and the cause of its error, which [`Judge::look_up`] must have cached.
    fn line<'l>(&'l self, fact: &'l RequestFact, label_set: &LabelSet) -> Line<'l> {
        Line {
            fact,
            outline: &self.outlines[&fact.request],
            outcome: label_set.outcome(),
            cause: self.causes[&(label_set[Dim::Error], label_set[Dim::Operation])],
        }
    }
}

impl<'a> Judge<'a> {
    fn new(facts: &'a Facts, operations: &'a Operations) -> Judge<'a> {
        let exemptions = operations.exemptions().map(|filter| Box::new(filter.matcher()) as Matcher).collect();
        Judge { facts, operations, exemptions, known: Known::default(), assessment: Assessment::default() }
    }

    fn label_set(&self, fact: &RequestFact) -> &'a LabelSet {
        &self.facts.label_sets[fact.label_set as usize]
    }

    /// Notes that the fact's provider has data during its span.
    fn note_logged(&mut self, fact: &RequestFact) {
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
    fn look_up(&mut self, fact: &RequestFact) {
        let facts = self.facts;
        let operations = self.operations;
        let label_set = self.label_set(fact);
        let operation = label_set[Dim::Operation];
        let error = label_set[Dim::Error];
        let name = facts.name(operation);
        self.known.behaviours.entry(operation).or_insert_with(|| KnownOperation {
            behaviour: operations.behaviour(name),
            listing: patterns::listing_of(name).and_then(|listing| facts.names.find(&listing)),
        });
        self.known.causes.entry((error, operation)).or_insert_with(|| operations.cause(facts.name(error), name));
        self.known.outlines.entry(fact.request).or_insert_with(|| Outline::parse(facts.name(fact.request)));
    }

    /// Judges a row that has no counts of its requests, so that its waste can only be suspected.
    fn suspect(&mut self, fact: &RequestFact) {
        self.note_logged(fact);
        self.assessment.without_requests.push(unjudged(fact));
        if fact.amounts.calls < LEAST_CALLS || self.is_exempt(fact) {
            return;
        }
        self.look_up(fact);
        let label_set = self.label_set(fact);
        let line = self.known.line(fact, label_set);
        let behaviour = &self.known.behaviours[&label_set[Dim::Operation]].behaviour;
        let Some(judgement) = patterns::suspect(&line, behaviour) else { return };
        let shown = PatternEvidence { calls: fact.amounts.calls, different_requests: 1, members: 1, size: 0.0 };
        let share = 1.0 - judgement.needed / line.calls();
        let part = Avoidable::part_of(fact, share, judgement.remedy);
        self.assessment.avoidable.push(Avoidable { is_suspected: true, shown, ..part });
    }

    /// Judges the `rows` of one stream. `of_member` has the same member's rows of every operation in that hour.
    fn judge(&mut self, rows: &[RequestFact], of_member: &[RequestFact]) {
        if rows.iter().map(|it| it.amounts.calls).sum::<u64>() < LEAST_CALLS {
            return;
        }
        let rows: Vec<&RequestFact> = rows.iter().filter(|fact| !self.is_exempt(fact)).collect();
        rows.iter().for_each(|fact| self.look_up(fact));
        let Some(first) = rows.first() else { return };
        let KnownOperation { behaviour, listing } = &self.known.behaviours[&self.label_set(first)[Dim::Operation]];
        let known = &self.known;
        let label_sets = &self.facts.label_sets;
        let lines: Vec<Line> = rows.iter().map(|fact| known.line(fact, &label_sets[fact.label_set as usize])).collect();
        let lists = listing.map_or(0, |listing| calls_of(self.facts, of_member, listing));
        let stream = add_up(&lines, behaviour, lists);

        let is_judged_by_requests = !matches!(behaviour.kind, OperationKind::Opaque | OperationKind::Work);
        // Successes whose requests the log hides are reported as not judged.
        if is_judged_by_requests {
            for line in &lines {
                if line.outcome == Outcome::Ok && line.distinct(1, behaviour).is_none() {
                    self.assessment.hidden.push(unjudged(line.fact));
                }
            }
        }
        self.assessment.avoidable.extend(avoidable_in(&lines, &stream));
    }
}

fn unjudged(fact: &RequestFact) -> Unjudged {
    Unjudged { span: fact.span, label_set: fact.label_set, calls: fact.amounts.calls }
}

/// The totals of a stream's `lines`. For `get pods`, `lists` is the same member's calls of `list pods`.
fn add_up<'a>(lines: &[Line], behaviour: &'a Behaviour, lists: u64) -> Stream<'a> {
    let mut stream =
        Stream { behaviour, calls: 0.0, successes: Amounts::default(), later_pages: 0.0, lists: lists as f64 };
    for line in lines {
        stream.calls += line.calls();
        if line.outcome == Outcome::Ok {
            stream.successes += line.fact.amounts;
            stream.later_pages += if line.outline.is_later_page() { line.calls() } else { 0.0 };
        }
    }
    stream
}
