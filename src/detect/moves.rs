//! A rename, a failover or a migration makes one side rise and another fall, and is no incident.

use super::candidate::Candidate;
use super::excuses::Suspect;
use super::series::tuning::SCALES_HELD;
use super::series::{Baseline, Span, overlap};
use super::slice::NEARLY_ALL;
use super::traffic::Member;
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
    let own: Vec<Cell> = cells.iter().filter(|cell| cell.operation == operation).map(|cell| **cell).collect();
    let [agent, user_agent] =
        [Dim::Agent, Dim::UserAgent].map(|dim| here.facts.name(here.main(&own, &candidate.active_span(), dim)));
    let (change, is_named) = (shift(here, &own, |_| true, candidate, !stopped)?, is_program(user_agent));
    let day_before = here.timeline.before(candidate.span().start.saturating_sub(1), DAY);
    let mut sides: Vec<(f64, &Traffic, Sym)> = Vec::new();
    // Failures do not move between accounts.
    let accounts = if candidate.failing.is_some() { std::slice::from_ref(here) } else { case.everywhere };
    for other in accounts.iter().filter(|other| other.provider == here.provider) {
        let is_here = other.account == here.account;
        for stream in other.of_operation(operation) {
            let is_namesake = stream[0].caller == own[0].caller;
            let is_alike = program(other.name(&stream[stream.len() - 1], Dim::Agent)) == program(agent);
            // Attempts, so that a victim whose calls are throttled away has not moved.
            let counts = |cell: &Cell| candidate.failing.is_none_or(|code| other.profile(cell)[Dim::Error] == code);
            // A library is in many programs, so it shows only a rename: a new name, in the same account.
            let is_new = || !Traffic::during(if stopped { stream } else { &own }, &day_before).iter().any(counts);
            let is_renamed = || is_here && (is_alike || candidate.basis == Basis::Lease) && is_new();
            let opposite = match candidate.slice.pin(Dim::Region) {
                _ if is_namesake && is_here && candidate.slice.is_member() => {
                    failover(here, stream.iter().filter(|cell| counts(cell)), candidate, change)
                }
                Some(region) if is_namesake && is_here => {
                    shift(here, stream, |it| counts(it) && here.profile(it)[Dim::Region] != region, candidate, stopped)
                }
                _ if is_namesake && is_here => None,
                _ if is_namesake || is_alike && is_named || is_renamed() => {
                    shift(other, stream, counts, candidate, stopped)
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

/// The calls an hour of the one member that stopped as the candidate began.
fn failover<'c>(
    traffic: &Traffic,
    cells: impl Iterator<Item = &'c Cell>,
    candidate: &Candidate,
    change: f64,
) -> Option<f64> {
    let rate = |member: &Member, span: &Span| {
        ratio(Traffic::calls(member.cells.iter().copied(), span), traffic.timeline.hours(span))
    };
    let (members, just_before) =
        (traffic.members(cells), traffic.timeline.before(candidate.span().start, SCALES_HELD * HOUR));
    let stopped = members.iter().filter(|it| rate(it, candidate.span()) <= (1.0 - NEARLY_ALL) * change);
    stopped.map(|it| rate(it, &just_before)).min_by(|a, b| (a - change).abs().total_cmp(&(b - change).abs()))
}

/// By how many calls an hour the cells of a stream that `count` clearly rose, or clearly fell, when the candidate began.
fn shift(
    traffic: &Traffic,
    stream: &[Cell],
    counts: impl Fn(&Cell) -> bool,
    candidate: &Candidate,
    rose: bool,
) -> Option<f64> {
    let (timeline, span) = (&traffic.timeline, traffic.timeline.during(candidate.time));
    let rate = |span: Span| {
        ratio(
            Traffic::calls(Traffic::during(stream, &span).iter().filter(|it| counts(it)), &span),
            timeline.hours(&span),
        )
    };
    let (now, then) = (rate(overlap(&span, &timeline.after(span.start, DAY))), rate(timeline.before(span.start, DAY)));
    let clear =
        |low: f64, high: f64| (!span.is_empty() && high > 0.0 && high - low >= CLEARLY * high).then_some(high - low);
    if rose {
        return clear(then, now);
    }
    clear(now, then)?;
    // A runaway that changes its name is still a runaway, so only the usual level can have moved.
    let series = traffic.series(stream.iter().filter(|cell| counts(cell)));
    clear(now, Baseline::fit(&series, series.birth().min(span.start)..span.start).map_or(then, |it| then.min(it.busy)))
}
