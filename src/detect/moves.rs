//! A rename, a failover or a migration makes one side rise and another fall, and is no incident.

use std::sync::Arc;

use super::candidate::Candidate;
use super::elsewhere::{Counterpart, Likeness, Question};
use super::excuses::Suspect;
use super::series::tuning::SCALES_HELD;
use super::series::{Baseline, Span, overlap};
use super::slice::NEARLY_ALL;
use super::traffic::Member;
use super::{Cell, Traffic};
use crate::caller::agents::{is_program, program};
use crate::model::evidence::{Basis, Excuse};
use crate::model::{DAY, Dim, HOUR, Kind, ratio};

/// The other side changes by at least this share of itself, and the two changes agree to within it.
const CLEARLY: f64 = 0.4;

fn program_of<'t>(traffic: &'t Traffic, stream: &[Cell]) -> &'t str {
    program(traffic.name(&stream[stream.len() - 1], Dim::Agent))
}

/// In every account of the provider, the candidate's own included.
fn counterparts_of(likeness: Likeness, Suspect { case, candidate, .. }: &Suspect) -> Arc<[Counterpart]> {
    let (operation, stopped) = (candidate.slice.operation(), candidate.kind == Kind::Silence);
    let question = Question { likeness, provider: case.traffic.provider, operation, time: candidate.time, stopped };
    case.elsewhere.answer(question, |Question { likeness, provider, .. }| {
        let mut counterparts = Vec::new();
        for other in case.everywhere.iter().filter(|other| other.provider == *provider) {
            let is_alike = |stream: &&[Cell]| match likeness {
                Likeness::Caller(caller) => stream[0].caller == *caller,
                Likeness::Program(name) => program_of(other, stream) == name,
            };
            for stream in other.of_operation(operation).filter(is_alike) {
                let shift = shift(other, stream, |_| true, candidate, stopped);
                counterparts.extend(shift.map(|shift| Counterpart {
                    shift,
                    account: other.account,
                    caller: stream[0].caller,
                }));
            }
        }
        counterparts
    })
}

/// The same program changed the opposite way, at the same time and by as much.
pub fn moved(suspect: &Suspect) -> Option<Excuse> {
    let Suspect { case, cells, candidate, .. } = suspect;
    let (here, operation, stopped) = (case.traffic, candidate.slice.operation(), candidate.kind == Kind::Silence);
    let own: Vec<Cell> = cells.iter().filter(|cell| cell.operation == operation).map(|cell| **cell).collect();
    let [agent, user_agent] =
        [Dim::Agent, Dim::UserAgent].map(|dim| here.facts.name(here.main(&own, &candidate.active_span(), dim)));
    let (change, is_named) = (shift(here, &own, |_| true, candidate, !stopped)?, is_program(user_agent));
    let (caller, day_before) = (own[0].caller, here.timeline.before(candidate.span().start.saturating_sub(1), DAY));
    // Attempts, so that a victim whose calls are throttled away has not moved.
    let counts = |cell: &Cell| candidate.failing.is_none_or(|code| here.profile(cell)[Dim::Error] == code);
    let counterpart_here = |stream: &[Cell]| {
        let is_alike = program_of(here, stream) == program(agent);
        // A library is in many programs, so it shows only a rename: a new name, in the same account.
        let is_new = || !Traffic::during(if stopped { stream } else { &own }, &day_before).iter().any(counts);
        let shift = match (stream[0].caller == caller, candidate.slice.pin(Dim::Region)) {
            (true, _) if candidate.slice.is_member() => {
                failover(here, stream.iter().filter(|it| counts(it)), candidate, change)
            }
            (true, Some(region)) => {
                shift(here, stream, |it| counts(it) && here.profile(it)[Dim::Region] != region, candidate, stopped)
            }
            (false, _) if is_alike && is_named || (is_alike || candidate.basis == Basis::Lease) && is_new() => {
                shift(here, stream, counts, candidate, stopped)
            }
            _ => None,
        };
        Some(Counterpart { shift: shift?, account: here.account, caller: stream[0].caller })
    };
    let mut counterparts: Vec<Counterpart> = here.of_operation(operation).filter_map(counterpart_here).collect();
    // Failures do not move between accounts.
    if candidate.failing.is_none() && case.everywhere.len() > 1 {
        let alike = if is_named {
            counterparts_of(Likeness::Program(program(agent).to_owned()), suspect)
        } else {
            Arc::default()
        };
        let namesakes = counterparts_of(Likeness::Caller(caller), suspect);
        let elsewhere = namesakes.iter().chain(alike.iter().filter(|counterpart| counterpart.caller != caller));
        counterparts.extend(elsewhere.filter(|counterpart| counterpart.account != here.account));
    }
    let total: f64 = counterparts.iter().map(|counterpart| counterpart.shift).sum();
    let largest = counterparts.into_iter().max_by(|a, b| a.shift.total_cmp(&b.shift))?;
    (total.min(change) >= (1.0 - CLEARLY) * total.max(change))
        .then(|| Excuse::Move { caller: here.facts.show(largest.caller), account: here.facts.show(largest.account) })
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
