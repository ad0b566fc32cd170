//! A caller, or one member of it, far above its own past: a bad release, a newcomer, slow growth, new bursts.

use std::ops::Range;

use super::surge::{self, Surge};
use super::suspicion::{Basis, Suspicion};
use super::{Case, Cell, Traffic, moved, narrow, stats};
use crate::model::{Kind, Map, Sym, words};

/// Growth in members alone is scale-out until it is this many times the growth factor.
const RUNAWAY_SCALE_OUT: f64 = 5.0;
/// Growth of this share of the account's calls matters however slow it is.
const NOTICEABLE_SHARE: f64 = 0.25;
/// A newcomer must also be this much of the account, unless it is ten times the least rate.
const NEWCOMER_SHARE: f64 = 0.1;

pub fn suspect(case: &Case) -> Vec<Suspicion> {
    let traffic = case.traffic;
    let busy = |cells: &[&Cell]| {
        Traffic::calls(cells.iter().copied(), &(traffic.window().start.saturating_sub(traffic.sustained())..usize::MAX))
            >= case.thresholds.min_calls / 2.0
    };
    let mut found = Vec::new();
    for caller in traffic.callers() {
        let before = found.len();
        for stream in Traffic::streams(caller).map(|stream| served(traffic, stream)).filter(|cells| busy(cells)) {
            match in_total(case, &stream) {
                Some(suspicion) => found.push(suspicion),
                None => found.extend(by_member(case, &stream, &busy)),
            }
        }
        // A loop over many operations may be small in each.
        if found.len() == before
            && caller[0].operation != caller[caller.len() - 1].operation
            && busy(&served(traffic, caller))
        {
            found.extend(in_total(case, &served(traffic, caller)));
        }
    }
    found
}

fn served<'c>(traffic: &Traffic, cells: &'c [Cell]) -> Vec<&'c Cell> {
    cells.iter().filter(|cell| traffic.is_served(cell)).collect()
}

fn find(case: &Case, cells: &[&Cell], factor: f64) -> Option<Surge> {
    let surge =
        surge::find(case.traffic, &case.traffic.series(cells.iter().copied()), 0, factor, case.thresholds.settle.0)?;
    (case.matters(surge.excess(), &surge.span, NOTICEABLE_SHARE)
        && surge.calls >= factor * surge.expected * everyones_growth(case.traffic, cells[0].caller, &surge)?)
    .then_some(surge)
}

fn in_total(case: &Case, cells: &[&Cell]) -> Option<Suspicion> {
    let (traffic, thresholds) = (case.traffic, case.thresholds);
    let surge = find(case, cells, thresholds.growth_factor)?;
    let (caller, span) = (traffic.of_caller(cells[0].caller), &surge.span);
    let mut suspicion = raise(traffic, cells, &surge);
    let operation = suspicion.slice.operations[0];
    let on_operation = narrow::excess_by(traffic, cells, span, crate::model::Dim::Operation)[0].1;
    if moved::is_offset(case, (cells[0].caller, operation), span, on_operation, |traffic, cell| traffic.is_served(cell))
    {
        return None;
    }
    let is_newcomer = Traffic::calls(caller, &(0..span.start)) * 200.0 < surge.calls;
    if surge.from_nothing {
        let rate = on_operation / traffic.hours(span);
        let share = on_operation / stats::sum(&traffic.totals[span.clone()]);
        let loud = rate >= thresholds.newcomer_per_hour
            && (share >= NEWCOMER_SHARE || rate >= 10.0 * thresholds.newcomer_per_hour);
        // A new tool spreads over many operations, and a loop does not.
        let focused = on_operation * 3.0 >= Traffic::calls(caller, span);
        let whole_caller = traffic.series(caller);
        let outgrew_itself = traffic.rate(&whole_caller, span)
            >= thresholds.growth_factor * traffic.rate(&whole_caller, &traffic.week_before(span.start));
        if if is_newcomer { !(loud && focused) } else { !(loud || outgrew_itself) } {
            return None;
        }
    } else if let Some((members_before, members_now)) = scale_out(traffic, cells, &surge) {
        if surge.calls < RUNAWAY_SCALE_OUT * thresholds.growth_factor * surge.expected {
            return None;
        }
        suspicion.kind = Kind::Fleet;
        suspicion.slice.pins.truncate(1);
        let [before, now] = [members_before, members_now].map(words::about);
        suspicion.evidence.push(format!("There is no single culprit: {now} members are at work at a time, up from {before}, each about as busy as before."));
    }
    Some(suspicion.excuse_if_one_off(traffic, is_newcomer))
}

/// One member among others that leaves its own past behind, while the caller's total hardly shows it.
fn by_member(case: &Case, stream: &[&Cell], busy: &dyn Fn(&[&Cell]) -> bool) -> Option<Suspicion> {
    let traffic = case.traffic;
    let mut members: Map<[Sym; 3], Vec<&Cell>> = Map::default();
    stream.iter().for_each(|cell| members.entry(traffic.profile(cell).copy()).or_default().push(cell));
    let total = traffic.series(stream.iter().copied());
    let judge = |cells: &Vec<&Cell>| {
        let surge = find(case, cells, 2.0 * case.thresholds.growth_factor)
            .filter(|surge| !surge.from_nothing && surge.baseline.len() >= 4 * traffic.least_baseline())?;
        let usual =
            stats::sum(&surge::usual(traffic, &total, &traffic.week_before(surge.span.start))[surge.span.clone()]);
        // If the total did not grow, it only took over from a sibling.
        (stats::sum(&total[surge.span.clone()]) - usual >= surge.excess() / 2.0).then(|| raise(traffic, cells, &surge))
    };
    let established =
        |cells: &&Vec<&Cell>| members.len() > 1 && cells.len() >= 2 * traffic.least_baseline() && busy(cells);
    let worst = members.values().filter(established).filter_map(judge).max_by(|a, b| a.excess.total_cmp(&b.excess))?;
    Some(worst.excuse_if_one_off(traffic, false))
}

fn raise(traffic: &Traffic, cells: &[&Cell], surge: &Surge) -> Suspicion {
    let slice = narrow::narrow(traffic, cells.to_vec(), &surge.span);
    // What the narrowed culprit usually makes of its main operation. A new release inherits the old one's past.
    let own = |cell: &&Cell| {
        let is_pinned =
            |&(dim, value): &(_, Sym)| dim == crate::model::Dim::Agent || traffic.profile(cell)[dim] == value;
        cell.operation == slice.operations[0] && slice.pins.iter().all(is_pinned)
    };
    let usual = surge::usual(traffic, &traffic.series(cells.iter().copied().filter(own)), &surge.baseline);
    let expected = traffic.rate(&usual, &traffic.in_window(&surge.span));
    let normal = match expected {
        0.0 => format!(
            "it made none, or next to none, in the {} before",
            words::hours(traffic.hours(&(0..surge.span.start)))
        ),
        _ => {
            format!("it made {} an hour {}", words::about(expected), surge::describe_baseline(traffic, &surge.baseline))
        }
    };
    let mut suspicion =
        Suspicion::new(Kind::Runaway, Basis::History, slice, surge.span.clone(), surge.excess(), normal);
    suspicion.expected_per_hour = Some(expected);
    suspicion
}

/// The members at work before and now, if more members explain the growth and each does what it did.
fn scale_out(traffic: &Traffic, cells: &[&Cell], surge: &Surge) -> Option<(f64, f64)> {
    let (before, span) = (traffic.week_before(surge.span.start), &surge.span);
    let [members_before, members_now] = [&before, span].map(|span| traffic.copies(cells.iter().copied(), span));
    let busy_rate = |series: &[f64], span: &Range<usize>| {
        let busy = || span.clone().filter(|&bin| series[bin] > 0.0);
        words::ratio(busy().map(|bin| series[bin]).sum(), busy().map(|bin| traffic.bins[bin].hours()).sum())
    };
    let growth = |series: Vec<f64>| words::ratio(busy_rate(&series, span), busy_rate(&series, &before));
    let (own, members) = (growth(traffic.series(cells.iter().copied())), words::ratio(members_now, members_before));
    // A loop that opens a session for each call looks like more members, but leaves the other operations as they were.
    let single_operation = cells.iter().all(|cell| cell.operation == cells[0].operation);
    let rest = growth(
        traffic.series(
            traffic
                .of_caller(cells[0].caller)
                .iter()
                .filter(|cell| single_operation && cell.operation != cells[0].operation),
        ),
    );
    (members >= 1.5 && own < 2.0 * members && (rest == 0.0 || rest * 3.0 >= own))
        .then_some((members_before, members_now))
}

/// How much busier than before the account's typical other caller is, and at least 1.
/// `None` if there is no telling.
fn everyones_growth(traffic: &Traffic, except: Sym, surge: &Surge) -> Option<f64> {
    let before = traffic.week_before(surge.span.start);
    let scale = words::ratio(traffic.hours(&before), traffic.hours(&surge.span));
    let growth =
        |cells: &[Cell]| words::ratio(Traffic::calls(cells, &surge.span) * scale, Traffic::calls(cells, &before));
    let others: Vec<f64> = traffic
        .callers()
        .filter(|cells| cells[0].caller != except)
        .map(growth)
        .filter(|growth| *growth > 0.0)
        .collect();
    // If most of those that are at work throughout had no past either, it is the logs that began.
    let steady = |cells: &&[Cell]| {
        cells[0].caller != except
            && traffic.series(*cells)[surge.span.clone()].iter().filter(|calls| **calls > 0.0).count() * 4
                >= surge.span.len() * 3
    };
    let pasts: Vec<bool> = traffic
        .callers()
        .filter(steady)
        .map(|cells| Traffic::calls(cells, &before) * 20.0 > Traffic::calls(cells, &surge.span) * scale)
        .collect();
    if pasts.iter().filter(|has_past| **has_past).count() * 2 < pasts.len() {
        return None;
    }
    // Up to twice is the ordinary difference between a busy hour and the week's average.
    Some(if others.len() < 3 { 1.0 } else { (stats::median(others) / 2.0).max(1.0) })
}
