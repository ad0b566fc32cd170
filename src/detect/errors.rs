//! A lasting change in how often a caller fails: a retry loop, a revoked credential. Old errors are not news.

use std::collections::BTreeMap;

use super::suspicion::{Basis, Suspicion};
use super::{Case, Cell, Traffic, moved, narrow, surge};
use crate::model::{Dim, Kind, Outcome, Sym, words};

/// Failures must be this much of what the culprit attempts, and the odds of failing must have grown this many times.
const LEAST_FAILING_SHARE: f64 = 0.25;
const ODDS_FACTOR: f64 = 3.0;
/// With no past to compare with, only nearly total failure counts.
const NEWCOMER_FAILING_SHARE: f64 = 0.9;

pub fn suspect(case: &Case) -> Vec<Suspicion> {
    let (traffic, mut found) = (case.traffic, Vec::new());
    for caller in traffic.callers() {
        let mut by_error: BTreeMap<Sym, Vec<&Cell>> = BTreeMap::new();
        for cell in caller.iter().filter(|cell| traffic.profile(cell).outcome() == Outcome::Failed) {
            by_error.entry(traffic.profile(cell)[Dim::Error]).or_default().push(cell);
        }
        for (error, failures) in by_error {
            // Over all operations first, as a revoked credential fails in each; then one at a time.
            match judge(case, caller, error, &failures) {
                Some(suspicion) => found.push(suspicion),
                None => {
                    let streams = failures
                        .chunk_by(|a, b| a.operation == b.operation)
                        .filter(|stream| stream.len() < failures.len());
                    found.extend(streams.filter_map(|stream| judge(case, caller, error, stream)));
                }
            }
        }
    }
    found
}

fn judge(case: &Case, caller: &[Cell], error: Sym, failures: &[&Cell]) -> Option<Suspicion> {
    let (traffic, thresholds) = (case.traffic, case.thresholds);
    if Traffic::calls(failures.iter().copied(), &(0..usize::MAX)) < thresholds.min_failures {
        return None;
    }
    let surge = surge::find(
        traffic,
        &traffic.series(failures.iter().copied()),
        traffic.errors_known_from,
        ODDS_FACTOR,
        thresholds.settle.0 * 2,
    )?;
    let (span, before) = (&surge.span, traffic.errors_known_from..surge.span.start);
    let mut slice = narrow::narrow(traffic, failures.to_vec(), span);
    let attempts =
        || caller.iter().filter(|cell| slice.operations.contains(&cell.operation) && traffic.is_served(cell));
    let failing_share = |cells: &mut dyn Iterator<Item = &Cell>, span| {
        let cells: Vec<&Cell> = cells.collect();
        let failed =
            Traffic::calls(cells.iter().copied().filter(|cell| traffic.profile(cell)[Dim::Error] == error), span);
        words::ratio(failed, Traffic::calls(cells, span))
    };
    let (share_before, share_now) = (failing_share(&mut attempts(), &before), failing_share(&mut attempts(), span));
    let culprit_share = failing_share(&mut attempts().filter(|cell| slice.is_culprit(traffic.profile(cell))), span);
    let odds = |share: f64| share / (1.01 - share);
    let rate = surge.excess() / traffic.hours(span);
    let is_newcomer = Traffic::calls(caller, &before) == 0.0;
    let convincing = match is_newcomer {
        true => culprit_share >= NEWCOMER_FAILING_SHARE && rate >= thresholds.min_per_hour,
        false => {
            culprit_share >= LEAST_FAILING_SHARE
                && odds(share_now) >= ODDS_FACTOR * odds(share_before)
                && rate >= thresholds.min_per_hour / 20.0
        }
    };
    let main_failures =
        Traffic::calls(failures.iter().copied().filter(|cell| cell.operation == slice.operations[0]), span);
    let same_error = |traffic: &Traffic, cell: &Cell| traffic.profile(cell)[Dim::Error] == error;
    if !convincing
        || surge.excess() < thresholds.min_failures
        || moved::is_offset(case, (caller[0].caller, slice.operations[0]), span, main_failures, same_error)
    {
        return None;
    }
    slice.pins.push((Dim::Error, error));
    let (length, code) = (words::hours(traffic.hours(&before)), traffic.facts.show(error));
    let normal = match is_newcomer {
        true => format!("it made no calls in the {length} before"),
        false => format!("{} failed that way in the {length} before", words::percent(share_before)),
    };
    let mut suspicion = Suspicion::new(Kind::Errors, Basis::Errors, slice, span.clone(), surge.excess(), normal);
    suspicion.expected_per_hour = Some(surge.expected / traffic.hours(span));
    let [now, before] = [culprit_share, share_before].map(words::percent);
    suspicion.evidence.push(format!("{now} of its attempts fail with {code}, up from {before}."));
    Some(suspicion.excuse_if_one_off(traffic, is_newcomer))
}
