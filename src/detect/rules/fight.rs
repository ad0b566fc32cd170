//! Two callers that each keep overwriting the same objects are undoing each other's work. It needs no past.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

use crate::detect::candidate::Candidate;
use crate::detect::case::Case;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::detect::{kubernetes, params};
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Facts, Kind, Map, Outcome, Provider, Set, Sym};
use crate::series::Episode;
use crate::traffic::{CallQuery, DataPoint, Samples, Slice, Traffic};
use crate::waste::Operations;

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Small];

/// An operation that replaces what another caller may have written.
struct Overwrite<'a> {
    /// Its service or, in a cluster, its kind of object.
    target: &'a str,
    /// Whether its resource is all that it changes. A cluster or a DNS zone holds many things that can be set apart.
    is_by_object: bool,
}

/// Writes can meet only if they are to one target in one place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arena<'a> {
    target: &'a str,
    region: Sym,
    namespace: Sym,
}

/// The steady writers in one arena that have a rival there.
type Contenders = Vec<Candidate>;

/// A list of candidates for each case. The events of all accounts are looked up at once.
pub fn candidates(cases: &[Case], operations: &Operations) -> Result<Vec<Vec<Candidate>>> {
    let Some(first) = cases.first() else { return Ok(Vec::new()) };
    let overwrites = overwrites(first.traffic.facts, operations);
    let arenas_by_case: Vec<Vec<Contenders>> = cases.par_iter().map(|case| contenders(case, &overwrites)).collect();
    let ask = |writer: &Candidate| {
        let traffic = &first.everywhere[writer.account];
        CallQuery::busiest_hour(traffic, &writer.slice.points(traffic), writer.span())
    };
    let asks: Vec<CallQuery> = arenas_by_case.iter().flatten().flatten().map(ask).collect();
    let mut answers = first.lookup.samples(&asks)?.into_iter().zip(&asks);

    let mut by_case = Vec::new();
    for arenas in arenas_by_case {
        let mut found = Vec::new();
        for in_arena in arenas {
            found.extend(fighters(in_arena, &mut answers, &overwrites));
        }
        by_case.push(found);
    }
    Ok(by_case)
}

/// The contenders whose events show a fight. Takes one of `answers` for each contender.
fn fighters<'q>(
    contenders: Contenders,
    answers: &mut impl Iterator<Item = (Samples, &'q CallQuery)>,
    overwrites: &Map<Sym, Overwrite>,
) -> Vec<Candidate> {
    let mut writers: Vec<Writer> = Vec::new();
    for (candidate, (samples, ask)) in contenders.into_iter().zip(answers) {
        let is_by_object = overwrites[&candidate.slice.operation()].is_by_object;
        writers.push(Writer { candidate, samples, hours: ask.during.hours(), is_by_object });
    }
    writers.iter().filter_map(|writer| writer.as_fighter(&writers)).collect()
}

/// The operations in the data that can overwrite another caller's write, each with what it writes to.
fn overwrites<'a>(facts: &'a Facts, operations: &Operations) -> Map<Sym, Overwrite<'a>> {
    let mut seen = Set::default();
    let mut overwrites = Map::default();
    for label_set in facts.label_sets.iter().filter(|label_set| seen.insert(label_set[Dim::Operation])) {
        let name = facts.name(label_set[Dim::Operation]);
        let overwrite = if facts.name(label_set[Dim::Provider]) == Provider::Kubernetes.name() {
            kubernetes::kind_changed(name).map(|kind| Overwrite { target: kind, is_by_object: true })
        } else {
            let behaviour = operations.behaviour(name);
            let target = facts.name(label_set[Dim::Service]);
            behaviour.overwrites.then_some(Overwrite { target, is_by_object: behaviour.is_by_object })
        };
        if let Some(overwrite) = overwrite {
            overwrites.insert(label_set[Dim::Operation], overwrite);
        }
    }
    overwrites
}

/// For each arena that several callers write to, the steady writers that are at work there at the same time as another.
fn contenders(case: &Case, overwrites: &Map<Sym, Overwrite>) -> Vec<Contenders> {
    let traffic = case.traffic;
    let mut writes: BTreeMap<Arena, BTreeMap<Sym, Vec<&DataPoint>>> = BTreeMap::new();
    for stream in traffic.callers().flat_map(Traffic::streams) {
        let Some(Overwrite { target, .. }) = overwrites.get(&stream[0].operation) else { continue };
        for point in stream.iter().filter(|point| traffic.label_set(point).outcome() == Outcome::Ok) {
            let label_set = traffic.label_set(point);
            let arena = Arena { target, region: label_set[Dim::Region], namespace: label_set[Dim::Namespace] };
            writes.entry(arena).or_default().entry(point.caller).or_default().push(point);
        }
    }
    let with_rivals = |by_caller: BTreeMap<Sym, Vec<&DataPoint>>| {
        let all: Vec<Candidate> = by_caller.values().flat_map(|points| steady_writers(case, points)).collect();
        all.iter().filter(|writer| all.iter().any(|other| are_rivals(writer, other))).cloned().collect()
    };
    writes.into_values().filter(|by_caller| by_caller.len() > 1).map(with_rivals).collect()
}

/// A candidate for a plateau in one caller's `writes`. Whether it is a fight is decided later.
fn steady_writers(case: &Case, writes: &[&DataPoint]) -> Vec<Candidate> {
    let traffic = case.traffic;
    let thresholds = case.thresholds;
    if !case.could_matter(writes.iter().copied(), thresholds.min_failures) {
        return Vec::new();
    }
    let series = traffic.series(writes.iter().copied());
    let mut episodes = series.episodes_above(params::STEADY_WRITES_PER_HOUR, 0.0);
    episodes.retain(|episode| episode.held > 0);
    // A writer that was at work already is dated from its step up.
    for step in series.episodes(0, thresholds.sensitivity()).into_iter().filter(|step| step.held > 0) {
        let contains_step =
            |steady: &&mut Episode| steady.span.start < step.span.start && steady.span.end == step.span.end;
        if let Some(steady) = episodes.iter_mut().find(contains_step) {
            *steady = step;
        }
    }
    let judge = |episode: &Episode| {
        let label_sets = Some(writes.iter().map(|point| point.label_set).collect());
        let slice = Slice { label_sets, ..Slice::of_caller(traffic, writes, &episode.span) };
        let candidate = case.candidate(Kind::Runaway, DetectionRule::Fight, slice, episode);
        Some(Suspect::new(case, writes, &series, &candidate).tried(SUPPRESSIONS))
    };
    case.pick(&episodes, thresholds.min_failures, judge)
}

fn are_rivals(a: &Candidate, b: &Candidate) -> bool {
    a.slice.matchers != b.slice.matchers && a.time.overlaps(b.time)
}

/// A candidate, with the events of its busiest hour.
struct Writer {
    candidate: Candidate,
    samples: Samples,
    hours: f64,
    is_by_object: bool,
}

impl Writer {
    /// Whether it writes `object` about once a minute or more. If the object holds many things, as a DNS zone does, it
    /// must also repeat its requests, since changing different things there undoes nobody's work.
    fn keeps_rewriting(&self, object: &str) -> bool {
        let writes = self.samples.resources.get(object).copied().unwrap_or(0) as f64;
        let repeats_itself =
            self.samples.requests.len() as f64 * params::TIMES_EACH_WRITE <= self.samples.times.len() as f64;
        writes >= params::REWRITES_PER_HOUR * self.hours && (self.is_by_object || repeats_itself)
    }

    /// Whether `other` is a rival that writes something different. Two writers that make the very same requests agree.
    fn disagrees_with(&self, other: &Writer) -> bool {
        let is_same_request = !self.samples.requests.is_empty() && self.samples.requests == other.samples.requests;
        are_rivals(&self.candidate, &other.candidate) && !is_same_request
    }

    /// The writer's candidate, if most of its writes are to objects that a rival keeps writing too.
    fn as_fighter(&self, all: &[Writer]) -> Option<Candidate> {
        let rivals: Vec<&Writer> = all.iter().filter(|other| self.disagrees_with(other)).collect();
        let is_contested =
            |object: &str| self.keeps_rewriting(object) && rivals.iter().any(|rival| rival.keeps_rewriting(object));
        let contested: BTreeMap<&String, &u64> =
            self.samples.resources.iter().filter(|(object, _)| is_contested(object)).collect();
        let contested_writes: u64 = contested.values().copied().sum();
        if contested_writes * 2 <= self.samples.times.len() as u64 {
            return None;
        }
        Some(Candidate { object: contested.into_keys().next().cloned(), ..self.candidate.clone() })
    }
}
