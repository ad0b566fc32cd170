//! A steady caller that stops while the others go on: a stalled controller.

use std::ops::Range;

use super::suspicion::{Basis, Suspicion};
use super::{Case, Cell, Slice, Traffic, moved, stats, surge};
use crate::caller::people;
use crate::model::{Dim, HOUR, Kind, words};

/// A bin with less than this share of the caller's median is silent.
const SILENT_SHARE: f64 = 0.05;
/// A steady caller is active in this share of its bins.
const STEADY_SHARE: f64 = 0.95;
/// With under a week to go by, only a poller this regular, for this many bins, is known to be steady.
const POLLER_VARIATION: f64 = 0.35;
const POLLER_BINS: usize = 20;
/// This many stopping together is something being torn down, or missing from the logs.
const TEARDOWN: usize = 3;

pub fn suspect(case: &Case) -> Vec<Suspicion> {
    let mut found: Vec<Suspicion> = case.traffic.callers().filter_map(|cells| judge(case, cells)).collect();
    let starts: Vec<usize> = found.iter().map(|it| it.span.start).collect();
    for suspicion in &mut found {
        if starts.iter().filter(|start| start.abs_diff(suspicion.span.start) <= 1).count() >= TEARDOWN {
            suspicion.lower_to_info("Several callers stopped together, like a teardown or a gap in part of the logs.");
        }
    }
    found
}

fn judge(case: &Case, cells: &[Cell]) -> Option<Suspicion> {
    let traffic = case.traffic;
    if cells.len() < POLLER_BINS.min(traffic.least_baseline())
        || people::is_person(traffic.facts, traffic.profile(&cells[0]))
    {
        return None;
    }
    let series = traffic.series(cells);
    let rates = traffic.rates(&series);
    let born = series.iter().position(|calls| *calls > 0.0)?;
    let floor = SILENT_SHARE * stats::median(rates.iter().copied().filter(|rate| *rate > 0.0));
    let mut silences: Vec<Range<usize>> = Vec::new();
    for bin in (born..rates.len()).filter(|&bin| rates[bin] < floor) {
        match silences.last_mut() {
            Some(last) if last.end == bin => last.end += 1,
            _ => silences.push(bin..bin + 1),
        }
    }
    let span = silences.iter().filter(|span| span.end > traffic.window().start).max_by_key(|span| span.len())?.clone();
    let baseline = born..span.start;
    let earlier = || silences.iter().filter(|other| other.end <= span.start).map(Range::len);
    let steady = earlier().sum::<usize>() as f64 <= (1.0 - STEADY_SHARE) * baseline.len() as f64;
    let is_poller =
        born <= 1 && baseline.len() >= POLLER_BINS && stats::variation(&rates[baseline.clone()]) <= POLLER_VARIATION;
    let known = traffic.hours(&baseline) >= 7.0 * 24.0 || is_poller && traffic.step <= HOUR;
    let long_enough = span.len() >= traffic.sustained().max(3 * earlier().max().unwrap_or(0));
    let old_news =
        span.start < traffic.window().start && traffic.time_of(&span).length() > case.thresholds.settle.0 / 2;
    if !(steady && known && long_enough) || old_news {
        return None;
    }

    let before = traffic.week_before(span.start);
    let operations = traffic.split(cells, &before, Dim::Operation);
    let missing = |series: &[f64]| stats::sum(&surge::usual(traffic, series, &baseline)[span.clone()]);
    let on_operation = missing(&traffic.series(cells.iter().filter(|cell| cell.operation == operations[0].0)));
    if missing(&series) < case.thresholds.min_failures
        || comes_and_goes(traffic, cells, &before)
        || !others_go_on(traffic, cells, &before, &span)
        || moved::is_offset(case, (cells[0].caller, operations[0].0), &span, -on_operation, |_, _| true)
    {
        return None;
    }
    let expected = missing(&series) / traffic.hours(&span);
    let normal =
        format!("it made {} calls an hour {}", words::about(expected), surge::describe_baseline(traffic, &baseline));
    let slice = Slice {
        pins: vec![(Dim::Caller, cells[0].caller)],
        operations: operations.iter().map(|(operation, _)| *operation).collect(),
        profiles: None,
    };
    let mut suspicion = Suspicion::new(Kind::Silence, Basis::Other, slice, span.clone(), missing(&series), normal);
    suspicion.expected_per_hour = Some(expected);
    suspicion.evidence.push("Other callers in the same region went on, so this is not a gap in the logs.".into());
    Some(suspicion)
}

/// Whether it is a fleet of short-lived members, which is silent whenever none happens to exist.
fn comes_and_goes(traffic: &Traffic, cells: &[Cell], before: &Range<usize>) -> bool {
    let principals = traffic.split(cells, before, Dim::Principal);
    let busiest = traffic.series(cells.iter().filter(|cell| traffic.profile(cell)[Dim::Principal] == principals[0].0));
    principals.len() > TEARDOWN
        && busiest[before.clone()].iter().filter(|calls| **calls > 0.0).count() * 2 < before.len()
}

/// Whether the logs of the caller's region kept coming in most bins of its silence.
fn others_go_on(traffic: &Traffic, cells: &[Cell], before: &Range<usize>, span: &Range<usize>) -> bool {
    let region = traffic.split(cells, before, Dim::Region)[0].0;
    let others = traffic.series(
        traffic
            .cells()
            .iter()
            .filter(|cell| cell.caller != cells[0].caller && traffic.profile(cell)[Dim::Region] == region),
    );
    let low = stats::quantile(others[before.clone()].iter().copied(), 0.1) / 4.0;
    span.clone().filter(|&bin| others[bin] > low).count() * 4 >= span.len() * 3
}
