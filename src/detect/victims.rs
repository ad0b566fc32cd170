//! Who is likely to be paying for a runaway: throttled callers whose served calls did not grow.

use std::collections::BTreeMap;

use super::suspicion::Suspicion;
use super::{Cell, Traffic, stats, surge};
use crate::model::{Dim, Sym, Victim, words};

pub const LEAST_THROTTLED_SHARE: f64 = 0.05;
const LEAST_THROTTLED_CALLS: f64 = 20.0;
/// A culprit with less of the service's calls than this is not why others are throttled.
const LEAST_PRESSURE: f64 = 0.15;

/// Everyone's calls to the service and region where the culprit made most of its own.
pub fn same_service<'t>(traffic: &'t Traffic, suspicion: &Suspicion) -> Vec<&'t Cell> {
    let own = suspicion.slice.cells(traffic);
    let main = || own.iter().copied().filter(|cell| cell.operation == suspicion.slice.operations[0]);
    let place = [Dim::Service, Dim::Region]
        .map(|dim| traffic.split(main(), &suspicion.span, dim).first().map(|(value, _)| *value));
    traffic
        .cells()
        .iter()
        .filter(|cell| [Dim::Service, Dim::Region].map(|dim| Some(traffic.profile(cell)[dim])) == place)
        .collect()
}

/// Most throttled calls first, each with its caller.
pub fn victims(traffic: &Traffic, suspicion: &Suspicion) -> Vec<(Sym, Victim)> {
    let (service, span) = (same_service(traffic, suspicion), traffic.in_window(&suspicion.span));
    let is_own =
        |cell: &&Cell| suspicion.slice.pin(Dim::Caller).is_some() && suspicion.slice.is_culprit(traffic.profile(cell));
    let pressure = words::ratio(
        Traffic::calls(service.iter().copied().filter(is_own), &span),
        Traffic::calls(service.iter().copied(), &span),
    );
    if suspicion.slice.pin(Dim::Caller).is_some() && pressure < LEAST_PRESSURE {
        return Vec::new();
    }
    let mut by_caller: BTreeMap<Sym, Vec<&Cell>> = BTreeMap::new();
    service
        .iter()
        .copied()
        .filter(|cell| !is_own(cell))
        .for_each(|cell| by_caller.entry(cell.caller).or_default().push(cell));
    let week = traffic.week_before(if suspicion.has_onset { suspicion.span.start } else { 0 });
    let before = week.start.max(traffic.errors_known_from).min(week.end)..week.end;
    let judge = |(caller, cells): (Sym, Vec<&Cell>)| {
        let throttled = |span| Traffic::calls(cells.iter().copied().filter(|cell| !traffic.is_served(cell)), span);
        let share = |span| {
            Some(Traffic::calls(cells.iter().copied(), span)).filter(|all| *all > 0.0).map(|all| throttled(span) / all)
        };
        let (now, usual) = (share(&span)?, share(&before));
        if throttled(&span) < LEAST_THROTTLED_CALLS || now < LEAST_THROTTLED_SHARE.max(3.0 * usual.unwrap_or(0.0)) {
            return None;
        }
        let served = traffic.series(cells.iter().copied().filter(|cell| traffic.is_served(cell)));
        let expected = stats::sum(&surge::usual(traffic, &served, &before)[span.clone()]);
        let grew = usual.is_some()
            && stats::sum(&served[span.clone()])
                > 2.0 * expected.max(traffic.rate(&served, &before) * traffic.hours(&span));
        let victim = Victim {
            caller: traffic.facts.show(caller),
            calls: throttled(&span) as u64,
            throttled_share: now,
            usual_throttled_share: usual,
        };
        (!grew).then_some((caller, victim))
    };
    let mut victims: Vec<(Sym, Victim)> = by_caller.into_iter().filter_map(judge).collect();
    victims.sort_by(|(_, a), (_, b)| b.calls.cmp(&a.calls).then_with(|| a.caller.cmp(&b.caller)));
    victims
}
