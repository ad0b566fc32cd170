//! Kubernetes's own ways to fail. Neither needs a past: they are wrong whenever they began.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, Suspect};
use crate::detect::lookup::Ask;
use crate::detect::{Cell, Slice, Traffic};
use crate::model::evidence::Basis;
use crate::model::{Dim, Kind, Outcome, Provider, Sym};

/// Each attempt to finish a namespace empties every kind of object in it, and there are dozens.
const KINDS_IN_A_SWEEP: usize = 10;
/// Controllers that share an object in peace write it when it changes, or at a resync some minutes apart.
const REWRITES_PER_HOUR: f64 = 120.0;

pub fn is_lease_renewal(traffic: &Traffic, cell: &Cell) -> bool {
    // A node's lease is no leader's, and stops whenever the node is scaled away.
    let is_lease = traffic.facts.name(cell.operation) == "update coordination.k8s.io/leases";
    is_lease
        && traffic.name(cell, Dim::Namespace) != "kube-node-lease"
        && !traffic.name(cell, Dim::Principal).starts_with("system:node:")
}

/// The kind of object that an operation changes. Status, events and leases only report on something else.
pub fn kind_changed(operation: &str) -> Option<&str> {
    let (verb, kind) = operation.split_once(' ')?;
    let is_report =
        ["/status", "events", "/leases", "/binding", "reviews", "/token"].iter().any(|end| kind.ends_with(end));
    (["create", "update", "patch", "delete"].contains(&verb) && !is_report).then(|| kind.trim_end_matches("/scale"))
}

/// Each caller's cells that `key` accepts, by that key and their namespace.
fn by_namespace<'t, K: Ord>(
    traffic: &'t Traffic,
    key: impl Fn(&'t str) -> Option<K>,
) -> BTreeMap<(K, Sym, Sym), Vec<&'t Cell>> {
    let mut groups: BTreeMap<_, Vec<&Cell>> = BTreeMap::new();
    let callers = traffic.callers().filter(|_| traffic.facts.name(traffic.provider) == Provider::Kubernetes.name());
    for cell in callers.flatten().filter(|cell| traffic.profile(cell).outcome() == Outcome::Ok) {
        if let Some(key) = key(traffic.facts.name(cell.operation)) {
            groups.entry((key, traffic.profile(cell)[Dim::Namespace], cell.caller)).or_default().push(cell);
        }
    }
    groups
}

/// The plateaus of calls that should be rare.
fn plateaus(case: &Case, cells: &[&Cell], basis: Basis) -> Vec<Candidate> {
    if !case.could_matter(cells.iter().copied(), case.thresholds.min_failures) {
        return Vec::new();
    }
    let series = case.traffic.series(cells.iter().copied());
    let mut episodes = series.episodes_above(case.thresholds.min_per_hour, 0.0);
    episodes.retain(|episode| episode.held > 0);
    case.pick(&episodes, case.thresholds.min_failures, |episode| {
        let candidate =
            case.candidate(Kind::Runaway, basis, Slice::of_caller(case.traffic, cells, &episode.span), episode);
        Some(
            Suspect { case, cells, series: &series, candidate: &candidate }
                .tried(&[excuses::routine, excuses::few_failures]),
        )
    })
}

/// A namespace that is emptied again and again is stuck terminating.
pub fn stuck_namespaces(case: &Case) -> Vec<Candidate> {
    let (traffic, mut found) = (case.traffic, Vec::new());
    for ((_, namespace, caller), sweeps) in
        by_namespace(traffic, |it| it.starts_with("deletecollection ").then_some(()))
    {
        let is_sweep = |it: &Candidate| namespace != 0 && it.slice.operations.len() >= KINDS_IN_A_SWEEP;
        for mut candidate in plateaus(case, &sweeps, Basis::StuckNamespace).into_iter().filter(is_sweep) {
            let all: Vec<&Cell> = traffic
                .of_caller(caller)
                .iter()
                .filter(|it| traffic.profile(it)[Dim::Namespace] == namespace)
                .collect();
            candidate.slice = Slice::of_caller(traffic, &all, candidate.span());
            candidate.slice.pins.push((Dim::Namespace, namespace));
            found.push(candidate);
        }
    }
    found
}

/// Two callers that each keep writing the same objects are undoing each other's work.
pub fn fights(case: &Case) -> Result<Vec<Candidate>> {
    let (traffic, mut writers) = (case.traffic, Vec::new());
    for ((kind, namespace, _), writes) in by_namespace(traffic, kind_changed) {
        for mut writer in plateaus(case, &writes, Basis::Fight) {
            writer.slice.profiles = Some(writes.iter().map(|cell| cell.profile).collect());
            writers.push(((kind, namespace), writer));
        }
    }
    let are_rivals = |(place, a): &(_, Candidate), (other, b): &(_, Candidate)| {
        place == other && a.slice.pins != b.slice.pins && a.time.overlaps(b.time)
    };
    let contested: Vec<_> =
        writers.iter().filter(|writer| writers.iter().any(|other| are_rivals(writer, other))).collect();
    let asks: Vec<Ask> =
        contested.iter().map(|(_, it)| Ask::busiest_hour(traffic, &it.slice.cells(traffic), it.span())).collect();
    let samples = case.lookup.samples(&asks)?;
    let rewritten = |at: usize| {
        let least = REWRITES_PER_HOUR * asks[at].during.hours();
        samples[at].resources.iter().filter(|(_, calls)| **calls as f64 >= least).collect::<BTreeMap<&String, &u64>>()
    };
    let fighter = |at: usize| {
        let rivals = (0..contested.len()).filter(|&other| are_rivals(contested[at], contested[other]));
        let (theirs, mut objects): (BTreeMap<_, _>, _) = (rivals.flat_map(rewritten).collect(), rewritten(at));
        objects.retain(|object, _| theirs.contains_key(object));
        let is_most = objects.values().copied().sum::<u64>() * 2 > samples[at].times.len() as u64;
        is_most.then(|| Candidate {
            object: objects.keys().next().map(|name| name.to_string()),
            ..contested[at].1.clone()
        })
    };
    Ok((0..contested.len()).filter_map(fighter).collect())
}
