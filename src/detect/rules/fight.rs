//! Two callers that each keep overwriting the same objects are undoing each other's work. It needs no past.
//!
//! A *scope* is one service or kind of object, in one region and namespace. A *writer* is a candidate for one caller's
//! steady writes in a scope. Two writers there are *rivals* if they are different callers, and active at the same time.
//! Counts are enough to find rivals, but only their events show whether they write the same objects.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::detect::{kubernetes, params};
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Facts, Kind, Map, Outcome, Provider, Set, Sym};
use crate::series::{Episode, Series};
use crate::traffic::{CallQuery, DataPoint, Samples, Slice, Traffic};
use crate::waste::Operations;

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Small];

/// An operation that replaces what another caller may have written.
struct Overwrite<'a> {
    /// Its service or, in a cluster, its kind of object.
    target: &'a str,
    /// Whether the object that a call names is one thing. A cluster or a DNS zone is instead a container, whose parts
    /// are written separately.
    writes_whole_object: bool,
}

/// Writes can meet only if they are to one target in one place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WriteScope<'a> {
    target: &'a str,
    region: Sym,
    namespace: Sym,
}

type WritesByCaller<'a> = BTreeMap<Sym, Vec<&'a DataPoint>>;

/// The steady writers in one scope that have a rival there.
type RivalGroup = Vec<Candidate>;

/// A list of candidates for each account. The events of all accounts are looked up at once.
pub fn candidates(contexts: &[RuleContext], operations: &Operations) -> Result<Vec<Vec<Candidate>>> {
    let Some(first) = contexts.first() else { return Ok(Vec::new()) };
    let overwrites = overwrites_by_operation(first.traffic.facts, operations);
    let groups_by_account: Vec<Vec<RivalGroup>> =
        contexts.par_iter().map(|context| rival_groups(context, &overwrites)).collect();

    let mut queries: Vec<CallQuery> = Vec::new();
    for group in groups_by_account.iter().flatten() {
        for writer in group {
            let traffic = &first.all_accounts[writer.account];
            queries.push(CallQuery::busiest_hour(traffic, &writer.slice.points(traffic), writer.span()));
        }
    }
    // There is one entry for each writer, and the loop below visits the writers in the same order as the loop above.
    let mut samples_and_queries = first.lookup.samples(&queries)?.into_iter().zip(&queries);

    let mut fights_by_account = Vec::new();
    for groups in groups_by_account {
        let mut fights = Vec::new();
        for group in groups {
            let mut writers: Vec<Writer> = Vec::new();
            for (candidate, (samples, query)) in group.into_iter().zip(&mut samples_and_queries) {
                let writes_whole_object = overwrites[&candidate.slice.operation()].writes_whole_object;
                writers.push(Writer { candidate, samples, sampled_hours: query.during.hours(), writes_whole_object });
            }
            fights.extend(confirmed_fights(&writers));
        }
        fights_by_account.push(fights);
    }
    Ok(fights_by_account)
}

/// The candidates of those `writers` in one scope whose events show that they overwrite a rival's objects.
fn confirmed_fights(writers: &[Writer]) -> Vec<Candidate> {
    writers.iter().filter_map(|writer| writer.fight_candidate(writers)).collect()
}

/// The operations in the data that can overwrite another caller's write, each with what it writes to.
fn overwrites_by_operation<'a>(facts: &'a Facts, operations: &Operations) -> Map<Sym, Overwrite<'a>> {
    let mut seen_operations = Set::default();
    let mut overwrites = Map::default();
    let one_for_each_operation =
        facts.label_sets.iter().filter(|label_set| seen_operations.insert(label_set[Dim::Operation]));
    for label_set in one_for_each_operation {
        let name = facts.name(label_set[Dim::Operation]);
        let overwrite = if facts.name(label_set[Dim::Provider]) == Provider::Kubernetes.name() {
            kubernetes::kind_changed(name).map(|kind| Overwrite { target: kind, writes_whole_object: true })
        } else {
            let behaviour = operations.behaviour(name);
            let target = facts.name(label_set[Dim::Service]);
            // `SetIamPolicy` is defined by its object: every call on that object replaces the same policy.
            // `ChangeResourceRecordSets` is not: two calls on one DNS zone may change different records.
            let writes_whole_object = behaviour.is_defined_by_object;
            behaviour.overwrites.then_some(Overwrite { target, writes_whole_object })
        };
        if let Some(overwrite) = overwrite {
            overwrites.insert(label_set[Dim::Operation], overwrite);
        }
    }
    overwrites
}

/// For each scope that several callers write to, the steady writers that are active there at the same time as another.
fn rival_groups(context: &RuleContext, overwrites: &Map<Sym, Overwrite>) -> Vec<RivalGroup> {
    let traffic = context.traffic;
    let mut writes: BTreeMap<WriteScope, WritesByCaller> = BTreeMap::new();
    for stream in traffic.callers().flat_map(Traffic::streams) {
        let Some(Overwrite { target, .. }) = overwrites.get(&stream[0].operation) else { continue };
        for point in stream.iter().filter(|point| traffic.label_set(point).outcome() == Outcome::Ok) {
            let label_set = traffic.label_set(point);
            let scope = WriteScope { target, region: label_set[Dim::Region], namespace: label_set[Dim::Namespace] };
            writes.entry(scope).or_default().entry(point.caller).or_default().push(point);
        }
    }
    let shared_scopes = writes.values().filter(|by_caller| by_caller.len() > 1);
    shared_scopes.map(|by_caller| rivals_in_scope(context, by_caller)).collect()
}

fn rivals_in_scope(context: &RuleContext, by_caller: &WritesByCaller) -> RivalGroup {
    let writers: Vec<Candidate> = by_caller.values().flat_map(|points| steady_writers(context, points)).collect();
    let has_rival = |writer: &&Candidate| writers.iter().any(|other| are_rivals(writer, other));
    writers.iter().filter(has_rival).cloned().collect()
}

/// A candidate for a plateau in one caller's `writes`. Whether it is a fight is decided later.
fn steady_writers(context: &RuleContext, writes: &[&DataPoint]) -> Vec<Candidate> {
    let traffic = context.traffic;
    // Writes that are undone should hardly be made at all, so they matter from the same small number as failures.
    let least_writes = context.thresholds.min_failures;
    if !context.could_matter(writes.iter().copied(), least_writes) {
        return Vec::new();
    }
    let series = traffic.series(writes.iter().copied());
    let episodes = steady_episodes(context, &series);
    let judge = |episode: &Episode| {
        let label_sets = Some(writes.iter().map(|point| point.label_set).collect());
        let slice = Slice { label_sets, ..Slice::of_caller(traffic, writes, &episode.span) };
        let candidate = context.candidate(Kind::Runaway, DetectionRule::Fight, slice, episode);
        Some(Suspect::new(context, writes, &series, &candidate).apply_suppressions(SUPPRESSIONS))
    };
    context.select_candidates(&episodes, least_writes, judge)
}

/// The plateaus in a series of writes. A writer that was active already is dated from its step up.
fn steady_episodes(context: &RuleContext, series: &Series) -> Vec<Episode> {
    let mut plateaus = series.episodes_above(params::STEADY_WRITES_PER_HOUR, params::NO_CALLS_EXPECTED);
    plateaus.retain(Episode::has_plateau);
    let past_from = 0;
    let rises_over_past = series.episodes(past_from, context.thresholds.sensitivity());
    for rise in rises_over_past.into_iter().filter(Episode::has_plateau) {
        // A rise that begins within a plateau and lasts to its end is the same run of writes, dated better.
        let is_same_run = |plateau: &Episode| plateau.span.start < rise.span.start && plateau.span.end == rise.span.end;
        if let Some(at) = plateaus.iter().position(is_same_run) {
            plateaus[at] = rise;
        }
    }
    plateaus
}

/// Whether two writers in one scope are different callers, and active at the same time.
fn are_rivals(a: &Candidate, b: &Candidate) -> bool {
    a.slice.matchers != b.slice.matchers && a.time.overlaps(b.time)
}

/// A candidate, with the events of its busiest hour.
struct Writer {
    candidate: Candidate,
    samples: Samples,
    sampled_hours: f64,
    /// See [`Overwrite::writes_whole_object`].
    writes_whole_object: bool,
}

impl Writer {
    /// How many writes were sampled, to any object.
    fn total_writes(&self) -> u64 {
        self.samples.times.len() as u64
    }

    /// Whether it writes `object` about once a minute or more. If the object holds many things, as a DNS zone does, it
    /// must also repeat its requests, since changing different things there undoes nobody's work.
    fn keeps_rewriting(&self, object: &str) -> bool {
        let writes = self.samples.resources.get(object).copied().unwrap_or(0) as f64;
        let distinct_requests = self.samples.requests.len() as f64;
        let calls = self.total_writes() as f64;
        let repeats_itself = distinct_requests * params::LEAST_REPEATS_OF_A_WRITE <= calls;
        let writes_often = writes >= params::REWRITES_PER_HOUR * self.sampled_hours;
        writes_often && (self.writes_whole_object || repeats_itself)
    }

    /// Whether `other` is a rival that writes something different. Two writers that make the very same requests agree.
    fn disagrees_with(&self, other: &Writer) -> bool {
        let is_same_request = !self.samples.requests.is_empty() && self.samples.requests == other.samples.requests;
        are_rivals(&self.candidate, &other.candidate) && !is_same_request
    }

    /// The writer's candidate, if most of its writes are to objects that a rival keeps writing too.
    fn fight_candidate(&self, writers: &[Writer]) -> Option<Candidate> {
        let rivals: Vec<&Writer> = writers.iter().filter(|other| self.disagrees_with(other)).collect();
        let is_contested =
            |object: &str| self.keeps_rewriting(object) && rivals.iter().any(|rival| rival.keeps_rewriting(object));
        let writes_by_object = &self.samples.resources;
        let contested_objects: Vec<&String> = writes_by_object.keys().filter(|object| is_contested(object)).collect();
        let contested_writes: u64 = contested_objects.iter().map(|object| writes_by_object[*object]).sum();
        if contested_writes * 2 <= self.total_writes() {
            return None;
        }
        // Rivals are later joined by their object. Taking the first by name lets them all pick the same one.
        let example_object = contested_objects.into_iter().min().cloned();
        Some(Candidate { object: example_object, ..self.candidate.clone() })
    }
}
