//! Finds the smallest slice that explains an excess.

use std::ops::Range;

use super::{Cell, Slice, Traffic};
use crate::model::{Dim, Map, Sym, words};

/// One value must explain this much of the excess to be named.
const EXPLAINS: f64 = 0.8;
/// An operation with less of the excess than this is left out.
const MINOR_OPERATION: f64 = 0.02;

/// Each value's calls during `span` beyond its own rate in the week before, largest first.
pub fn excess_by(traffic: &Traffic, cells: &[&Cell], span: &Range<usize>, dim: Dim) -> Vec<(Sym, f64)> {
    let before = traffic.week_before(span.start);
    let weight = words::ratio(traffic.hours(span), traffic.hours(&before));
    let mut excess: Map<Sym, f64> = traffic.split(cells.iter().copied(), span, dim).into_iter().collect();
    for (value, calls) in traffic.split(cells.iter().copied(), &before, dim) {
        *excess.entry(value).or_default() -= calls * weight;
    }
    traffic.facts.ranked(excess)
}

/// Narrows the suspect `cells` of one caller, whose excess falls in `span`.
pub fn narrow(traffic: &Traffic, mut cells: Vec<&Cell>, span: &Range<usize>) -> Slice {
    let caller = cells[0].caller;
    let mut slice = Slice { pins: vec![(Dim::Caller, caller)], ..Slice::default() };
    let by_operation = excess_by(traffic, &cells, span, Dim::Operation);
    let least = (MINOR_OPERATION * by_operation[0].1).min(by_operation[0].1);
    slice.operations =
        by_operation.iter().take_while(|(_, excess)| *excess >= least).map(|(operation, _)| *operation).collect();

    // A value is worth naming only if it clears somebody: another that is at work at the same time.
    let mut company: Vec<&Cell> = traffic.of_caller(caller).iter().filter(|cell| span.contains(&cell.bin)).collect();
    let new_agent = explaining(traffic, &cells, span, Dim::Agent).filter(|&agent| is_new(traffic, caller, agent, span));
    // When every copy has the new release, the only one that makes these calls is its leader, not a bad copy.
    let is_release = new_agent.is_some_and(|agent| {
        company.iter().filter(|cell| cell.bin + 1 == span.end).all(|cell| traffic.profile(cell)[Dim::Agent] == agent)
    });
    if is_release {
        company.retain(|cell| slice.operations.contains(&cell.operation));
    }
    for dim in [Dim::Principal, Dim::Session, Dim::SourceIp, Dim::Agent] {
        let Some(value) = explaining(traffic, &cells, span, dim) else { continue };
        let has_value = |cell: &&Cell| traffic.profile(cell)[dim] == value;
        let bins_with = |wanted: bool| {
            let bins = company
                .iter()
                .filter(|cell| has_value(cell) == wanted && traffic.profile(cell)[dim] != 0)
                .map(|cell| cell.bin);
            bins.collect::<crate::model::Set<usize>>()
        };
        // One shared bin is only a session handing over to the next.
        if bins_with(true).intersection(&bins_with(false)).count() >= span.len().min(2)
            || dim == Dim::Agent && new_agent == Some(value)
        {
            slice.pins.push((dim, value));
            cells.retain(has_value);
            company.retain(has_value);
        }
    }
    slice
}

fn explaining(traffic: &Traffic, cells: &[&Cell], span: &Range<usize>, dim: Dim) -> Option<Sym> {
    let excess = excess_by(traffic, cells, span, dim);
    let (value, most) = *excess.first()?;
    // Where sessions come and go, the net excess understates what the present ones did, and the gross overstates it.
    let (net, gross) = excess.iter().fold((0.0, 0.0), |(net, gross), (_, calls)| (net + calls, gross + calls.max(0.0)));
    (value != 0 && most > 0.0 && most >= EXPLAINS * net && most >= 0.6 * gross).then_some(value)
}

/// Whether the caller ran something else before.
fn is_new(traffic: &Traffic, caller: Sym, agent: Sym, span: &Range<usize>) -> bool {
    let before = traffic.split(traffic.of_caller(caller), &traffic.week_before(span.start), Dim::Agent);
    let (all, with_agent) = before
        .iter()
        .fold((0.0, 0.0), |(all, with), (of, calls)| (all + calls, with + if *of == agent { *calls } else { 0.0 }));
    with_agent < 0.1 * all
}

/// The value that nearly all of these calls have, if there is one.
pub fn shared_value(traffic: &Traffic, cells: &[&Cell], span: &Range<usize>, dim: Dim) -> Option<Sym> {
    let (value, calls) = *traffic.split(cells.iter().copied(), span, dim).first()?;
    (value != 0 && calls >= 0.9 * Traffic::calls(cells.iter().copied(), span)).then_some(value)
}
