//! Throttling that no suspect explains: a healthy fleet whose sum is too much, or a cause outside the logs.

use std::collections::BTreeMap;

use super::suspicion::{Basis, Suspicion};
use super::victims::LEAST_THROTTLED_SHARE;
use super::{Case, Cell, Slice, Traffic, narrow, surge};
use crate::model::{Dim, Kind, Severity, Sym, words};

const SMALLEST_FLEET: f64 = 3.0;

pub fn suspect(case: &Case, explained: &[Suspicion]) -> Vec<Suspicion> {
    let traffic = case.traffic;
    let mut by_service: BTreeMap<[Sym; 2], Vec<&Cell>> = BTreeMap::new();
    for cell in traffic.cells().iter().filter(|cell| !traffic.is_served(cell)) {
        by_service.entry(place(traffic, cell)).or_default().push(cell);
    }
    by_service.into_iter().filter_map(|(place, throttled)| judge(case, place, &throttled, explained)).collect()
}

fn place(traffic: &Traffic, cell: &Cell) -> [Sym; 2] {
    [Dim::Service, Dim::Region].map(|dim| traffic.profile(cell)[dim])
}

fn judge(case: &Case, at: [Sym; 2], throttled: &[&Cell], explained: &[Suspicion]) -> Option<Suspicion> {
    let (traffic, thresholds) = (case.traffic, case.thresholds);
    let series = traffic.series(throttled.iter().copied());
    let surge =
        surge::find(traffic, &series, traffic.errors_known_from, thresholds.growth_factor, thresholds.settle.0 * 2)?;
    let (span, before) = (&surge.span, traffic.week_before(surge.span.start));
    let operations: Vec<Sym> = traffic
        .split(throttled.iter().copied(), span, Dim::Operation)
        .into_iter()
        .map(|(operation, _)| operation)
        .collect();
    let all: Vec<&Cell> = traffic
        .cells()
        .iter()
        .filter(|cell| place(traffic, cell) == at && operations.contains(&cell.operation))
        .collect();
    let share =
        |span| words::ratio(Traffic::calls(throttled.iter().copied(), span), Traffic::calls(all.iter().copied(), span));
    let explains = |other: &Suspicion| {
        other.severity > Severity::Info
            && other.kind != Kind::Silence
            && other.slice.cells(traffic).iter().any(|cell| place(traffic, cell) == at && span.contains(&cell.bin))
    };
    if surge.excess() < thresholds.min_failures
        || share(span) < LEAST_THROTTLED_SHARE.max(3.0 * share(&before))
        || explained.iter().any(explains)
    {
        return None;
    }
    let served: Vec<&Cell> = all.iter().copied().filter(|cell| traffic.is_served(cell)).collect();
    let grown = narrow::excess_by(traffic, &served, span, Dim::Caller)
        .first()
        .copied()
        .filter(|(_, excess)| excess * 3.0 >= Traffic::calls(served.iter().copied(), span));
    let normal = format!(
        "{} were throttled in the {} before",
        words::percent(share(&before)),
        words::hours(traffic.hours(&before))
    );
    let slice = Slice {
        pins: vec![(Dim::Service, at[0]), (Dim::Region, at[1])],
        operations,
        profiles: Some(throttled.iter().map(|cell| cell.profile).collect()),
    };
    let mut suspicion = Suspicion::new(Kind::Throttling, Basis::Other, slice, span.clone(), surge.excess(), normal);
    let members = |caller: Sym, span| traffic.copies(served.iter().copied().filter(|cell| cell.caller == caller), span);
    suspicion.evidence.push(match grown {
        Some((caller, _)) if members(caller, span) >= SMALLEST_FLEET => {
            suspicion.kind = Kind::Fleet;
            let its_calls = || served.iter().copied().filter(|cell| cell.caller == caller);
            let operations = traffic.split(its_calls(), span, Dim::Operation).into_iter().map(|(operation, _)| operation).collect();
            suspicion.slice = Slice { pins: vec![(Dim::Caller, caller)], operations, profiles: None };
            let [now, earlier] = [span, &before].map(|span| words::about(members(caller, span)));
            let throttled = words::percent(share(span));
            format!("There is no single culprit: {now} members are at work at a time, up from {earlier}, and {throttled} of calls are throttled.")
        }
        Some((caller, excess)) => {
            let rate = words::about(excess / traffic.hours(span));
            format!("{} grew most, by {rate} calls an hour, but not enough to call it a runaway.", traffic.facts.show(caller))
        }
        None => "No caller's served calls grew much. The limit may have changed, or the load may not be in these logs.".into(),
    });
    Some(suspicion)
}
