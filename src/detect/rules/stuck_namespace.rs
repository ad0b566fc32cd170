//! A Kubernetes namespace that is emptied again and again is stuck terminating. It needs no past.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::case::Case;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::detect::{kubernetes, params};
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind, Outcome, Provider, Sym};
use crate::series::Episode;
use crate::traffic::{DataPoint, Slice, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Small];

pub fn candidates(case: &Case) -> Result<Vec<Candidate>> {
    let traffic = case.traffic;
    if !traffic.is_of(Provider::Kubernetes) {
        return Ok(Vec::new());
    }
    let mut sweeps: BTreeMap<(Sym, Sym), Vec<&DataPoint>> = BTreeMap::new();
    let streams = traffic.callers().flat_map(Traffic::streams);
    for point in streams.filter(|stream| kubernetes::is_sweep(traffic.facts.name(stream[0].operation))).flatten() {
        let label_set = traffic.label_set(point);
        if label_set.outcome() == Outcome::Ok && label_set[Dim::Namespace] != 0 {
            sweeps.entry((label_set[Dim::Namespace], point.caller)).or_default().push(point);
        }
    }
    Ok(sweeps.iter().flat_map(|((namespace, _), points)| examine(case, *namespace, points)).collect())
}

/// The candidates for one caller that keeps emptying `namespace` of many kinds of object. `sweeps` are its
/// `deletecollection` calls there.
fn examine(case: &Case, namespace: Sym, sweeps: &[&DataPoint]) -> Vec<Candidate> {
    let traffic = case.traffic;
    let thresholds = case.thresholds;
    if !case.could_matter(sweeps.iter().copied(), thresholds.min_failures) {
        return Vec::new();
    }
    let series = traffic.series(sweeps.iter().copied());
    let mut episodes = series.episodes_above(thresholds.min_per_hour, 0.0);
    episodes.retain(|episode| episode.held > 0);
    let judge = |episode: &Episode| {
        if traffic.split(sweeps.iter().copied(), &episode.span, Dim::Operation).len() < params::KINDS_IN_A_SWEEP {
            return None;
        }
        let own = traffic.of_caller(sweeps[0].caller).iter();
        let in_namespace: Vec<&DataPoint> =
            own.filter(|point| traffic.label_set(point)[Dim::Namespace] == namespace).collect();
        let mut slice = Slice::of_caller(traffic, &in_namespace, &episode.span);
        slice.matchers.push((Dim::Namespace, namespace));
        let candidate = case.candidate(Kind::Runaway, DetectionRule::StuckNamespace, slice, episode);
        Some(Suspect::new(case, sweeps, &series, &candidate).tried(SUPPRESSIONS))
    };
    case.pick(&episodes, thresholds.min_failures, judge)
}
