//! A caller that fails: more than it did, as in a retry loop, or at everything, as with a revoked credential.

use std::collections::BTreeMap;

use super::dominance::share_of_account;
use crate::caller::is_denial;
use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, Excuser, Suspect};
use crate::detect::moves::moved;
use crate::detect::series::{Episode, Hurdle};
use crate::detect::slice::{NEARLY_ALL, narrow};
use crate::detect::{Cell, Slice};
use crate::model::evidence::Basis;
use crate::model::{DAY, Dim, Kind, Outcome, Profile, Sym};

/// Failures must be this much of what the culprit attempts. Their number, and the odds of one, must have grown this much.
pub const LEAST_FAILING_SHARE: f64 = 0.25;
pub const FAILING_FACTOR: f64 = 3.0;
/// Keeps the odds finite for a caller that always fails.
const ALWAYS: f64 = 1.01;
/// With no onset, a failing caller is this much of its account: when it is slow, and when it reaches `min_per_hour`.
const NOTICEABLE: [f64; 2] = [0.1, 0.01];

const EXCUSES: [Excuser; 6] =
    [excuses::routine, excuses::person, moved, excuses::old_news, excuses::fleeting, excuses::few_failures];

pub fn rising(case: &Case) -> Vec<Candidate> {
    let (traffic, mut found) = (case.traffic, Vec::new());
    for caller in traffic.callers() {
        let mut by_error: BTreeMap<Sym, Vec<&Cell>> = BTreeMap::new();
        for cell in caller.iter().filter(|cell| traffic.profile(cell).outcome() == Outcome::Failed) {
            by_error.entry(traffic.profile(cell)[Dim::Error]).or_default().push(cell);
        }
        for failures in by_error.values() {
            // Over all operations first, as a revoked credential fails in each; then one at a time.
            let overall = against_its_past(case, failures);
            if !overall.iter().any(Candidate::is_loud) {
                let streams =
                    failures.chunk_by(|a, b| a.operation == b.operation).filter(|it| it.len() < failures.len());
                found.extend(streams.flat_map(|stream| against_its_past(case, stream)));
            }
            found.extend(overall);
        }
    }
    found
}

fn against_its_past(case: &Case, failures: &[&Cell]) -> Vec<Candidate> {
    let (traffic, thresholds) = (case.traffic, case.thresholds);
    if !case.could_matter(failures.iter().copied(), thresholds.min_failures) {
        return Vec::new();
    }
    let (series, error) = (traffic.series(failures.iter().copied()), traffic.profile(failures[0])[Dim::Error]);
    let judge = |episode: &Episode| {
        let (span, past) = (&episode.span, &episode.baseline.past);
        let mut slice = narrow(traffic, failures, span);
        let all = traffic.served(traffic.of_caller(failures[0].caller));
        let attempts: Vec<&Cell> = all.iter().copied().filter(|it| slice.operations.contains(&it.operation)).collect();
        let own: Vec<&Cell> = attempts.iter().copied().filter(|it| slice.is_culprit(traffic.profile(it))).collect();
        let failing = |cells: &[&Cell], span| traffic.share(cells, span, |it| it[Dim::Error] == error);
        let odds = |share: Option<f64>| share.map_or(0.0, |share| share / (ALWAYS - share));
        let failing_anyhow = |cells: &[&Cell], span| traffic.share(cells, span, |it| it.outcome() == Outcome::Failed);
        let grew = |shares: [Option<f64>; 2]| odds(shares[0]) >= FAILING_FACTOR * odds(shares[1]);
        let is_news = match failing(&all, past) {
            None => failing(&own, span) >= Some(NEARLY_ALL) && episode.level >= thresholds.min_per_hour,
            Some(_) => {
                // A service that breaks may answer with several codes.
                let is_one_of_several = failing_anyhow(&own, span) >= Some(LEAST_FAILING_SHARE)
                    && grew([span, past].map(|span| failing_anyhow(&attempts, span)));
                (failing(&own, span) >= Some(LEAST_FAILING_SHARE) || is_one_of_several)
                    && grew([span, past].map(|span| failing(&attempts, span)))
            }
        };
        slice.pins.push((Dim::Error, error));
        let candidate = case.candidate(Kind::Errors, Basis::Errors, slice, episode);
        is_news.then(|| Suspect { case, cells: failures, series: &series, candidate: &candidate }.tried(&EXCUSES))
    };
    let episodes =
        series.episodes(traffic.errors_known_from, Hurdle { factor: FAILING_FACTOR, ..thresholds.trouble_hurdle() });
    case.pick(&episodes, thresholds.min_failures, judge)
}

/// No past is no alibi for a caller that is denied everything, on and on.
pub fn denied(case: &Case) -> Vec<Candidate> {
    failing_throughout(case, Basis::Denied, case.thresholds.trouble_hurdle().floor, is_denial)
}

/// Other errors can be routine. But in a short log, which cannot show that, a fast loop of nothing else is not.
pub fn retrying(case: &Case) -> Vec<Candidate> {
    let timeline = &case.traffic.timeline;
    let is_short = timeline.length(&timeline.all()) < DAY;
    let line = case.thresholds.newcomer_per_hour;
    let found = is_short.then(|| failing_throughout(case, Basis::Errors, line, |code| !is_denial(code)));
    found.into_iter().flatten().filter(|it| !it.has_onset).collect()
}

fn failing_throughout(case: &Case, basis: Basis, line: f64, counts: fn(&str) -> bool) -> Vec<Candidate> {
    let (traffic, thresholds) = (case.traffic, case.thresholds);
    let fails = |it: &Profile| it.outcome() == Outcome::Failed && counts(traffic.facts.name(it[Dim::Error]));
    let examine = |caller: &[Cell]| {
        let failures: Vec<&Cell> = caller.iter().filter(|cell| fails(traffic.profile(cell))).collect();
        if !case.could_matter(failures.iter().copied(), thresholds.min_failures) {
            return Vec::new();
        }
        let (all, series): (Vec<&Cell>, _) = (caller.iter().collect(), traffic.series(failures.iter().copied()));
        let judge = |episode: &Episode| {
            let (span, noticeable) = (&episode.span, NOTICEABLE[usize::from(episode.level >= thresholds.min_per_hour)]);
            let is_total = episode.ongoing && traffic.share(&all, span, fails) >= Some(NEARLY_ALL);
            (is_total && share_of_account(traffic, episode.calls, caller[0].caller, span) >= noticeable).then(|| {
                let mut slice = Slice::of_caller(traffic, &failures, span);
                let main = failures.iter().copied().filter(|cell| cell.operation == slice.operation());
                slice.pins.push((Dim::Error, traffic.main(main, span, Dim::Error)));
                let candidate = case.candidate(Kind::Errors, basis, slice, episode);
                let suspect = Suspect { case, cells: &failures, series: &series, candidate: &candidate };
                suspect.tried(&[excuses::routine, excuses::person, excuses::fleeting, excuses::few_failures])
            })
        };
        case.pick(&series.episodes_above(line, 0.0), thresholds.min_failures, judge)
    };
    traffic.callers().flat_map(examine).collect()
}
