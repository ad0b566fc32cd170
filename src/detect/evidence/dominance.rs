//! A caller that owns an operation which others use too, does little else, and is a large part of the account.
//! It is the only evidence there is on the first night, or behind a shared credential.

use crate::caller::people;
use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, Suspect};
use crate::detect::series::tuning::LEAST_PAST;
use crate::detect::series::{Episode, Series, Span};
use crate::detect::slice::narrow;
use crate::detect::{Cell, Traffic};
use crate::model::evidence::{Basis, Excuse};
use crate::model::{Dim, Kind, Map, Profile, Set, Sym};

/// Fewer calls than this by other programs make the caller a sole owner.
const LEAST_CALLS_BY_OTHERS: f64 = 20.0;
/// This many members, of which none makes half of the calls, are no single culprit.
const SMALLEST_FLEET: f64 = 5.0;
/// Dominance is a second opinion on a caller with no past, so it asks for this share of a newcomer's rate.
const NEWCOMER_SHARE: f64 = 0.5;

pub fn candidates(case: &Case) -> Vec<Candidate> {
    let traffic = case.traffic;
    if traffic.is_filtered {
        return Vec::new();
    }
    let line = NEWCOMER_SHARE * case.thresholds.newcomer_per_hour;
    let streams =
        traffic.callers().flat_map(Traffic::streams).filter(|it| case.could_matter(*it, case.thresholds.min_calls));
    let examine = |stream: &[Cell]| {
        let (cells, operation) = (traffic.served(stream), stream[0].operation);
        let [_, total] = traffic.totals(&[operation]);
        let own = traffic.series(cells.iter().copied());
        let is_most = |cell: &&Cell| own.rate_at(cell.at) * 2.0 > total.rate_at(cell.at);
        let series = traffic.series(cells.iter().copied().filter(is_most));
        let mut episodes = series.episodes_above(line, 0.0);
        // What has a past is judged by it.
        episodes
            .retain(|it| it.span.start < LEAST_PAST && it.calls >= case.thresholds.dominance * total.calls(&it.span));
        case.pick(&episodes, case.thresholds.min_calls, |episode| judge(case, &cells, &series, episode))
    };
    streams.filter(|stream| traffic.of_operation(stream[0].operation).nth(1).is_some()).flat_map(examine).collect()
}

/// A share of the account's calls. A caller with a service to itself competes with nobody, and is left out of them.
pub fn share_of_account(traffic: &Traffic, calls: f64, caller: Sym, span: &Span) -> f64 {
    let service = |stream: &[Cell]| traffic.profile(&stream[0])[Dim::Service];
    let (shared, their_calls) = traffic.shared_services.get_or_init(|| {
        let (streams, mut first_callers) = (|| Traffic::streams(&traffic.cells), Map::default());
        let has_another = |it: &&[Cell]| *first_callers.entry(service(it)).or_insert(it[0].caller) != it[0].caller;
        let shared: Set<Sym> = streams().filter(has_another).map(service).collect();
        let calls = traffic.series(streams().filter(|stream| shared.contains(&service(stream))).flatten());
        (shared, calls)
    });
    let alone = Traffic::streams(traffic.of_caller(caller)).filter(|stream| !shared.contains(&service(stream)));
    calls / (their_calls.calls(span) + Traffic::calls(alone.flatten(), span))
}

fn judge(case: &Case, cells: &[&Cell], series: &Series, episode: &Episode) -> Option<Candidate> {
    let (traffic, span, Cell { caller, operation, .. }) = (case.traffic, &episode.span, *cells[0]);
    let others = traffic.of_operation(operation).filter(|stream| stream[0].caller != caller).flatten();
    let by_programs = Traffic::calls(others.filter(|it| !people::is_person(traffic.facts, traffic.profile(it))), span);
    let of_caller = episode.calls / Traffic::calls(traffic.served(traffic.of_caller(caller)), span);
    // A short job is for its history to judge. An export with no times cannot show that it was short.
    let is_lasting = traffic.timeline.length(span) * 2 >= traffic.timeline.length(&traffic.timeline.all())
        || !traffic.is_timed(span.start);
    if by_programs < LEAST_CALLS_BY_OTHERS || of_caller <= 0.5 || !is_lasting {
        return None;
    }
    let of_account = share_of_account(traffic, episode.calls, caller, span);
    let mut candidate =
        case.candidate(Kind::Runaway, Basis::Dominance, narrow(traffic, cells, span).without(&[Dim::Agent]), episode);
    (candidate.figures.dominance, candidate.slice.is_release) = (Some([of_caller, of_account]), false);
    let suspect = Suspect { case, cells, series, candidate: &candidate };
    let mut candidate = suspect.tried(&[excuses::old_news, excuses::person, excuses::burst, excuses::small]);
    let is_spread = |dim: Dim| {
        let mut values = traffic.split(cells.iter().copied(), span, dim).into_iter();
        values.all(|(value, calls)| value == Profile::OTHERS || calls * 2.0 < episode.calls)
    };
    let is_fleet = traffic.workforce(cells, span).members >= SMALLEST_FLEET
        && (is_spread(Dim::Principal) || is_spread(Dim::Session));
    if candidate.is_loud() && is_fleet && !candidate.slice.is_member() {
        (candidate.kind, candidate.excuse) = (Kind::Fleet, Some(Excuse::EvenFleet));
    }
    (of_account >= case.thresholds.dominance_of_account).then_some(candidate)
}
