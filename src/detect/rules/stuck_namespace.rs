//! A Kubernetes namespace that is emptied again and again is stuck terminating. It needs no past.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::detect::{kubernetes, params};
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, EMPTY, Kind, Outcome, Provider, Sym};
use crate::series::Episode;
use crate::traffic::{DataPoint, Slice, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Small];

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let traffic = context.traffic;
    if !traffic.is_of(Provider::Kubernetes) {
        return Ok(Vec::new());
    }
    let mut deletions: BTreeMap<(Sym, Sym), Vec<&DataPoint>> = BTreeMap::new();
    let streams = traffic.callers().flat_map(Traffic::streams);
    let deleting = streams.filter(|stream| kubernetes::is_delete_collection(traffic.facts.name(stream[0].operation)));
    for point in deleting.flatten() {
        let label_set = traffic.label_set(point);
        if label_set.outcome() == Outcome::Ok && label_set[Dim::Namespace] != EMPTY {
            deletions.entry((label_set[Dim::Namespace], point.caller)).or_default().push(point);
        }
    }
    Ok(deletions.iter().flat_map(|((namespace, _), points)| examine(context, *namespace, points)).collect())
}

/// The candidates for one caller that keeps emptying `namespace` of many kinds of object. `deletions` are its
/// `deletecollection` calls there.
fn examine(context: &RuleContext, namespace: Sym, deletions: &[&DataPoint]) -> Vec<Candidate> {
    let traffic = context.traffic;
    let thresholds = context.thresholds;
    // Repeated deletions should hardly be made at all, so they matter from the same small number as failures.
    let least_deletions = thresholds.min_failures;
    if !context.could_matter(deletions.iter().copied(), least_deletions) {
        return Vec::new();
    }
    let series = traffic.series(deletions.iter().copied());
    let mut episodes = series.episodes_above(thresholds.min_per_hour, params::NO_CALLS_EXPECTED);
    episodes.retain(Episode::has_plateau);
    let judge = |episode: &Episode| {
        let kinds_deleted = traffic.split(deletions.iter().copied(), &episode.span, Dim::Operation).len();
        if kinds_deleted < params::FEWEST_KINDS_DELETED {
            return None;
        }
        let own = traffic.of_caller(deletions[0].caller).iter();
        let in_namespace: Vec<&DataPoint> =
            own.filter(|point| traffic.label_set(point)[Dim::Namespace] == namespace).collect();
        let mut slice = Slice::of_caller(traffic, &in_namespace, &episode.span);
        slice.matchers.push((Dim::Namespace, namespace));
        let candidate = context.candidate(Kind::Runaway, DetectionRule::StuckNamespace, slice, episode);
        Some(Suspect::new(context, deletions, &series, &candidate).apply_suppressions(SUPPRESSIONS))
    };
    context.select_candidates(&episodes, least_deletions, judge)
}
