//! A rename, a failover or a migration makes one side rise and another fall, and is no incident.

use super::candidate::Candidate;
use super::excuses::Suspect;
use super::series::tuning::SCALES_HELD;
use super::series::{Baseline, Span, overlap};
use super::slice::NEARLY_ALL;
use super::{Cell, Traffic};
use crate::caller::agents::{is_program, program};
use crate::model::evidence::{Basis, Excuse};
use crate::model::words::ratio;
use crate::model::{DAY, Dim, HOUR, Kind, Sym};

/// The other side changes by at least this share of itself, and the two changes agree to within it.
const CLEARLY: f64 = 0.4;

/// The same program changed the opposite way, at the same time and by as much.
pub fn moved(suspect: &Suspect) -> Option<Excuse> {
    let Suspect { case, cells, candidate, .. } = suspect;
    let (here, operation, stopped) = (case.traffic, candidate.slice.operation(), candidate.kind == Kind::Silence);
    let own: Vec<&Cell> = cells.iter().copied().filter(|cell| cell.operation == operation).collect();
    let [agent, user_agent] = [Dim::Agent, Dim::UserAgent]
        .map(|dim| here.facts.name(here.main(own.iter().copied(), &candidate.active_span(), dim)));
    let (change, is_named) = (shift(here, &own, candidate, !stopped)?, is_program(user_agent));
    let mut sides: Vec<(f64, &Traffic, Sym)> = Vec::new();
    for other in case.everywhere.iter().filter(|other| other.provider == here.provider) {
        let is_here = other.account == here.account;
        for stream in other.of_operation(operation).filter(|_| is_here || candidate.failing.is_none()) {
            let is_namesake = stream[0].caller == own[0].caller;
            let is_alike = program(other.name(&stream[stream.len() - 1], Dim::Agent)) == program(agent);
            // A library is in many programs, so it shows only a rename: a new name, in the same account.
            let is_new = |cells: &[&Cell]| {
                Traffic::calls(
                    cells.iter().copied(),
                    &here.timeline.before(candidate.span().start.saturating_sub(1), DAY),
                ) == 0.0
            };
            let could_be_renamed = is_here && (is_alike || candidate.basis == Basis::Lease);
            if !(is_namesake || is_alike && is_named || could_be_renamed) {
                continue;
            }
            // Attempts, so that a victim whose calls are throttled away has not moved.
            let mut theirs: Vec<&Cell> = stream.iter().collect();
            theirs.retain(|cell| candidate.failing.is_none_or(|code| other.profile(cell)[Dim::Error] == code));
            let opposite = match candidate.slice.pin(Dim::Region) {
                _ if is_namesake && is_here && candidate.slice.is_member() => {
                    failover(here, &theirs, candidate, change)
                }
                Some(region) if is_namesake && is_here => {
                    theirs.retain(|cell| other.profile(cell)[Dim::Region] != region);
                    shift(other, &theirs, candidate, stopped)
                }
                _ if is_namesake && is_here => None,
                _ if is_namesake || is_alike && is_named || is_new(if stopped { &theirs } else { &own }) => {
                    shift(other, &theirs, candidate, stopped)
                }
                _ => None,
            };
            sides.extend(opposite.map(|shift| (shift, other, stream[0].caller)));
        }
    }
    let total: f64 = sides.iter().map(|(shift, ..)| shift).sum();
    let (_, other, caller) = sides.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (total.min(change) >= (1.0 - CLEARLY) * total.max(change))
        .then(|| Excuse::Move { caller: other.facts.show(caller), account: other.facts.show(other.account) })
}

fn rate(traffic: &Traffic, cells: &[&Cell], span: &Span) -> f64 {
    ratio(Traffic::calls(cells.iter().copied(), span), traffic.timeline.hours(span))
}

/// The calls an hour of the one member that stopped as the candidate began.
fn failover(traffic: &Traffic, stream: &[&Cell], candidate: &Candidate, change: f64) -> Option<f64> {
    let just_before = traffic.timeline.before(candidate.span().start, SCALES_HELD * HOUR);
    let members = traffic.members(stream.iter().copied());
    let stopped = members.iter().filter(|it| rate(traffic, &it.cells, candidate.span()) <= (1.0 - NEARLY_ALL) * change);
    stopped
        .map(|it| rate(traffic, &it.cells, &just_before))
        .min_by(|a, b| (a - change).abs().total_cmp(&(b - change).abs()))
}

/// By how many calls an hour these cells clearly rose, or clearly fell, when the candidate began.
fn shift(traffic: &Traffic, cells: &[&Cell], candidate: &Candidate, rose: bool) -> Option<f64> {
    let (timeline, span) = (&traffic.timeline, traffic.timeline.during(candidate.time));
    let first_day = overlap(&span, &timeline.after(span.start, DAY));
    let (now, mut then) = (rate(traffic, cells, &first_day), rate(traffic, cells, &timeline.before(span.start, DAY)));
    if !rose && now < then {
        // A runaway that changes its name is still a runaway, so only the usual level can have moved.
        let series = traffic.series(cells.iter().copied());
        then = Baseline::fit(&series, series.birth().min(span.start)..span.start).map_or(then, |it| then.min(it.busy));
    }
    let (low, high) = if rose { (then, now) } else { (now, then) };
    (!span.is_empty() && high > 0.0 && high - low >= CLEARLY * high).then_some(high - low)
}
