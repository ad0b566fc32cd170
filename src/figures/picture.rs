//! The numbers behind a finding's chart.

use std::collections::BTreeMap;

use super::release::Kin;
use super::site::Site;
use crate::detect::series::{Baseline, Series};
use crate::detect::{Cell, Traffic, bucket_of};
use crate::model::evidence::{Layer, Picture};
use crate::model::{Dim, Kind, Map, Set, Sym};

/// The time before an incident is as long as the incident, and at least this many stretches.
const LEAST_CONTEXT: i64 = 12;

pub fn draw(sites: &[Site], kin: &[Kin], first_victim: Option<Sym>) -> Picture {
    let (home, lead) = (&sites[0], sites[0].culprits[0]);
    let (facts, timeline) = (home.traffic.facts, &home.traffic.timeline);
    let blamed = sites.iter().filter(|_| lead.kind != Kind::Throttling).flat_map(|site| &site.cells);
    let own: Set<u32> = blamed.map(|cell| cell.profile).collect();
    let mut other_callers: Map<Sym, f64> = Map::default();
    for site in sites {
        let others = site.everyones().filter(|cell| !own.contains(&cell.profile) && site.shown.contains(&cell.at));
        others.for_each(|cell| *other_callers.entry(cell.caller).or_default() += cell.calls);
    }
    let other_callers =
        facts.ranked(other_callers).into_iter().map(|(caller, calls)| (facts.show(caller), calls as u64));
    let mut picture = Picture { other_callers: other_callers.collect(), ..Picture::default() };
    if timeline.stretches.len() == 1 {
        return picture;
    }

    let time = sites.iter().map(|it| it.traffic.timeline.time_of(&it.span)).fold(lead.time, |a, b| a.hull(b));
    let span = timeline.during(time);
    let context = timeline.length(&span).max(LEAST_CONTEXT * timeline.stretches[span.start].length());
    let frame = timeline.before(span.start, context).start..timeline.after(span.end, context / 2).end;
    let bucket = bucket_of(home.traffic, lead);
    let is_victim = |cell: &&Cell| Some(cell.caller) == first_victim && !own.contains(&cell.profile);
    // Victims of other operations show only if the whole service is drawn.
    let is_wide = bucket
        .iter()
        .filter(is_victim)
        .any(|it| !home.traffic.is_served(it) && !lead.slice.operations.contains(&it.operation));
    let drawn: Vec<(&Traffic, Vec<&Cell>)> = match lead.kind {
        Kind::Silence | Kind::Budget => sites.iter().map(|site| (site.traffic, site.cells.clone())).collect(),
        _ if kin.len() > 1 => kin.to_vec(),
        _ if is_wide && sites.len() == 1 => {
            picture.service = Some(facts.show(home.traffic.profile(&bucket[0])[Dim::Service]));
            vec![(home.traffic, bucket.iter().collect())]
        }
        _ => sites.iter().map(|site| (site.traffic, site.everyones().collect())).collect(),
    };
    let versions: Set<u32> = kin.iter().flat_map(|(_, cells)| cells).map(|cell| cell.profile).collect();
    let layer_of = |traffic: &Traffic, cell: &Cell| match (own.contains(&cell.profile), traffic.is_served(cell)) {
        (true, true) => Layer::Culprit,
        (true, false) => Layer::CulpritThrottled,
        (false, false) => Layer::OthersThrottled,
        _ if versions.contains(&cell.profile) => Layer::Version(facts.show(traffic.profile(cell)[Dim::Agent])),
        _ if lead.slice.pin(Dim::Caller) == Some(cell.caller) => Layer::Kin(facts.show(cell.caller)),
        _ => Layer::Others,
    };
    // Other accounts are drawn on the timeline of the worst one.
    let (mut layers, mut all) = (BTreeMap::<Layer, Vec<(usize, f64)>>::new(), Vec::new());
    for (traffic, cells) in &drawn {
        let places: Vec<_> = match std::ptr::eq(*traffic, home.traffic) {
            true => timeline.all().map(Some).collect(),
            false => traffic.timeline.stretches.iter().map(|stretch| timeline.during(*stretch).next()).collect(),
        };
        for (cell, at) in cells.iter().filter_map(|cell| Some((cell, places[cell.at]?))) {
            all.push((at, cell.calls));
            if frame.contains(&at) {
                layers.entry(layer_of(traffic, cell)).or_default().push((at, cell.calls));
            }
        }
    }
    picture.stretches = timeline.stretches[frame.clone()].to_vec();
    picture.layers =
        layers.into_iter().map(|(layer, calls)| (layer, Series::new(timeline, calls).rates(&frame))).collect();
    let baseline = Baseline::fit(&Series::new(timeline, all), 0..span.start).filter(|_| lead.has_onset);
    picture.usual = baseline.iter().flat_map(|it| picture.stretches.iter().map(|stretch| it.usual(*stretch))).collect();
    let victims_cells = || bucket.iter().filter(is_victim);
    let (throttled, attempts) = (
        home.traffic.series(victims_cells().filter(|it| !home.traffic.is_served(it))),
        home.traffic.series(victims_cells()),
    );
    let share = |at: usize| (attempts.rate_at(at) > 0.0).then(|| throttled.rate_at(at) / attempts.rate_at(at));
    picture.victim_throttled = frame.filter(|_| first_victim.is_some()).map(share).collect();
    picture
}
