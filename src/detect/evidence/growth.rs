//! A caller, or one member of it, far above its own past: a loop, a bad release, a newcomer, a leak.

use std::collections::BTreeMap;

use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, Excuser, Suspect};
use crate::detect::moves::moved;
use crate::detect::series::Episode;
use crate::detect::slice::narrow;
use crate::detect::{Cell, Traffic};
use crate::model::evidence::{Basis, Excuse};
use crate::model::{DAY, Dim, Kind, Sym};

/// Growth in members alone is scale-out until it is this many times over the line.
const RUNAWAY_SCALE_OUT: f64 = 5.0;

pub const EXCUSES: [Excuser; 10] = [
    excuses::routine,
    excuses::person,
    moved,
    excuses::old_news,
    excuses::busy_day,
    excuses::short_history,
    excuses::new_tool,
    excuses::burst,
    excuses::scale_out,
    excuses::small,
];

pub fn candidates(case: &Case) -> Vec<Candidate> {
    let (traffic, mut found) = (case.traffic, Vec::new());
    let could_matter = |cells: &&[Cell]| case.could_matter(*cells, case.thresholds.min_calls);
    for caller in traffic.callers().filter(could_matter) {
        let before = found.len();
        for stream in Traffic::streams(caller).filter(could_matter).map(|stream| traffic.served(stream)) {
            let overall = against_its_past(case, &stream, 0, None);
            if !overall.iter().any(Candidate::is_loud) {
                found.extend(by_region(case, &stream));
            }
            found.extend(overall);
            found.extend(by_member(case, &stream));
        }
        // A loop over many operations may be small in each.
        if Traffic::streams(caller).nth(1).is_some() && !found[before..].iter().any(Candidate::is_loud) {
            found.extend(against_its_past(case, &traffic.served(caller), 0, None));
        }
    }
    found
}

/// A small region's loop hardly shows beside a large region. Starting up in a new one is no loop.
fn by_region(case: &Case, stream: &[&Cell]) -> Vec<Candidate> {
    let (traffic, mut regions) = (case.traffic, BTreeMap::<Sym, Vec<&Cell>>::new());
    let region = |cell: &Cell| traffic.profile(cell)[Dim::Region];
    if stream.iter().any(|cell| region(cell) != region(stream[0])) {
        stream.iter().for_each(|cell| regions.entry(region(cell)).or_default().push(cell));
    }
    let found = regions.iter().flat_map(|(region, cells)| against_its_past(case, cells, 0, Some(*region)));
    found.filter(|it| it.episode.expected > 0.0).collect()
}

/// The caller's total may hardly show it. A member too young to have a past is for its peers to judge.
fn by_member(case: &Case, stream: &[&Cell]) -> Vec<Candidate> {
    let (timeline, members) = (&case.traffic.timeline, case.traffic.members(stream.iter().copied()));
    let mut found = Vec::new();
    for member in members.iter().filter(|it| members.len() > 1 && it.calls >= case.thresholds.min_calls) {
        let born = member.life.start;
        let has_past = |end: usize| timeline.length(&(born..end)) >= DAY.min(timeline.length(&(0..end)) / 2);
        if has_past(member.life.end) && case.could_matter(member.cells.iter().copied(), case.thresholds.min_calls) {
            let candidates = against_its_past(case, &member.cells, born, None).into_iter();
            found.extend(candidates.filter(|it| has_past(it.episode.baseline.past.end)));
        }
    }
    // With nobody beside it, a member is the whole caller, which has been judged already.
    found.retain(|it| it.slice.is_member());
    found
}

fn against_its_past(case: &Case, cells: &[&Cell], from: usize, region: Option<Sym>) -> Vec<Candidate> {
    let series = case.traffic.series(cells.iter().copied());
    let judge = |episode: &Episode| {
        let mut slice = narrow(case.traffic, cells, &episode.span);
        slice.pins.extend(region.map(|region| (Dim::Region, region)));
        let candidate = case.candidate(Kind::Runaway, Basis::Growth, slice, episode);
        let mut candidate = Suspect { case, cells, series: &series, candidate: &candidate }.tried(&EXCUSES);
        if episode.score >= RUNAWAY_SCALE_OUT && episode.excess() >= case.thresholds.min_calls {
            blame_the_fleet(&mut candidate);
        }
        Some(candidate)
    };
    case.pick(&series.episodes(from, case.thresholds.hurdle()), case.thresholds.min_calls, judge)
}

/// Turns the excuse of a scale-out into a finding about the fleet as a whole.
pub fn blame_the_fleet(candidate: &mut Candidate) {
    if let Some(Excuse::ScaleOut { members_before, members }) = candidate.excuse {
        (candidate.kind, candidate.excuse) = (Kind::Fleet, None);
        candidate.figures.members = Some([members_before, members]);
        candidate.slice.pins.truncate(1);
        candidate.slice.is_release = false;
    }
}
