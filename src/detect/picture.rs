//! The numbers behind a finding's chart.

use super::suspicion::Suspicion;
use super::{Cell, Traffic, surge, victims};
use crate::model::{Dim, Kind, Picture, Sym};

const LEAST_CONTEXT_BINS: usize = 12;
const OTHER_CALLERS_SHOWN: usize = 5;

/// The narrowest name of a copy that tells it from its siblings.
fn member_name(traffic: &Traffic, suspicion: &Suspicion, copy: [Sym; 3]) -> String {
    let pinned =
        [Dim::Principal, Dim::Session, Dim::SourceIp].iter().position(|&dim| suspicion.slice.pin(dim).is_some());
    let part = pinned.into_iter().chain([1, 2, 0]).map(|part| copy[part]).find(|&name| name != 0);
    traffic.facts.show(part.unwrap_or(0))
}

pub fn picture(traffic: &Traffic, suspicion: &Suspicion, who: &str, first_victim: Option<Sym>) -> Picture {
    let (slice, span) = (&suspicion.slice, &suspicion.span);
    let operation = slice.operations[0];
    let on_operation = || traffic.of_operation(operation).flatten();
    let (cells, scope): (Vec<&Cell>, String) = match suspicion.kind {
        Kind::Silence | Kind::Budget => (slice.cells(traffic), "its".into()),
        _ if first_victim.is_some() => {
            let cells = victims::same_service(traffic, suspicion);
            let service = cells.first().map(|cell| traffic.facts.show(traffic.profile(cell)[Dim::Service]));
            (cells, service.unwrap_or_default())
        }
        _ => (on_operation().collect(), traffic.facts.show(operation)),
    };
    let is_culprit = |cell: &&Cell| suspicion.kind != Kind::Throttling && slice.holds(traffic, cell);
    let others = traffic.split(on_operation().filter(|cell| !is_culprit(cell)), &traffic.in_window(span), Dim::Caller);
    let other = |&(caller, calls): &(Sym, f64)| {
        let rest = if slice.pin(Dim::Caller) == Some(caller) { "rest of " } else { "" };
        (format!("{rest}{}", traffic.facts.show(caller)), calls as u64)
    };
    let peers = suspicion.peers.iter().flat_map(|peers| &peers.top);
    let mut picture = Picture {
        scope,
        culprit_label: slice
            .pin(Dim::Error)
            .map_or(who.to_owned(), |error| format!("{who}, failing with {}", traffic.facts.show(error))),
        top_peers: peers.map(|(copy, rate)| (member_name(traffic, suspicion, *copy), *rate)).collect(),
        other_callers: others.iter().take(OTHER_CALLERS_SHOWN).map(other).collect(),
        ..Picture::default()
    };
    if others.len() > OTHER_CALLERS_SHOWN {
        let rest = &others[OTHER_CALLERS_SHOWN..];
        picture
            .other_callers
            .push((format!("{} more callers", rest.len()), rest.iter().map(|(_, calls)| *calls as u64).sum()));
    }
    if !traffic.coverage.timed && !suspicion.has_onset {
        return picture;
    }

    // About as much before the incident as of it, so that it fills the frame.
    let context = span.len().max(LEAST_CONTEXT_BINS);
    let frame = match suspicion.has_onset {
        true => span.start.saturating_sub(context)..traffic.bins.len().min(span.end + context / 2),
        false => traffic.window(),
    };
    let rates = |series: &[f64]| traffic.rates(series)[frame.clone()].to_vec();
    let part = |keep: &dyn Fn(&&Cell) -> bool| traffic.series(cells.iter().copied().filter(keep));
    picture.bins = traffic.bins[frame.clone()].to_vec();
    picture.culprit = rates(&part(&is_culprit));
    picture.others_served = rates(&part(&|cell| !is_culprit(cell) && traffic.is_served(cell)));
    picture.others_throttled = rates(&part(&|cell| !is_culprit(cell) && !traffic.is_served(cell)));
    if suspicion.has_onset {
        picture.usual = rates(&surge::usual(traffic, &part(&|_| true), &(0..span.start)));
    }
    if let Some(victim) = first_victim {
        let is_victim = |cell: &&Cell| cell.caller == victim && !is_culprit(cell);
        let (throttled, all) = (part(&|cell| is_victim(cell) && !traffic.is_served(cell)), part(&is_victim));
        picture.victim_throttled =
            frame.clone().map(|bin| (all[bin] > 0.0).then(|| throttled[bin] / all[bin])).collect();
    }
    picture
}
