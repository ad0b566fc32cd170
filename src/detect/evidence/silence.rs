//! A steady caller that stops while the others go on, or a leader that stops renewing its lease.

use std::cell::RefCell;

use super::kubernetes::is_lease_renewal;
use crate::caller::people;
use crate::detect::candidate::{Candidate, Case};
use crate::detect::excuses::{self, SEVERAL, Suspect};
use crate::detect::moves::moved;
use crate::detect::series::stats::{median, quantile};
use crate::detect::series::{Episode, Series, Span};
use crate::detect::slice::week_before;
use crate::detect::{Cell, Slice, Traffic};
use crate::model::evidence::{Basis, Excuse};
use crate::model::{Dim, Kind, Map, Sym};

/// Logs are still coming if the others make this share of what they make at this quantile of the past.
const OTHERS_GO_ON: f64 = 0.25;
const QUIET_QUANTILE: f64 = 0.1;

pub fn candidates(case: &Case) -> Vec<Candidate> {
    let (traffic, mut found, known) = (case.traffic, Vec::new(), &GoingOn::default());
    for caller in traffic.callers().filter(|cells| !people::is_signed_in(traffic.facts, traffic.profile(&cells[0]))) {
        let renewals: Vec<&Cell> = caller.iter().filter(|cell| is_lease_renewal(traffic, cell)).collect();
        found.extend(examine(case, &renewals, Basis::Lease, 0.0, known));
        found.extend(examine(
            case,
            &caller.iter().collect::<Vec<_>>(),
            Basis::Silence,
            case.thresholds.min_failures,
            known,
        ));
    }
    let starts: Vec<usize> = found.iter().filter(|it| it.basis == Basis::Silence).map(|it| it.span().start).collect();
    for candidate in found.iter_mut().filter(|it| it.basis == Basis::Silence && it.is_loud()) {
        let together = starts.iter().filter(|start| start.abs_diff(candidate.span().start) <= 1).count();
        candidate.excuse = (together >= SEVERAL).then_some(Excuse::Teardown);
    }
    found
}

fn examine(case: &Case, cells: &[&Cell], basis: Basis, least: f64, known: &GoingOn) -> Vec<Candidate> {
    let traffic = case.traffic;
    if cells.len() < SEVERAL {
        return Vec::new();
    }
    let series = traffic.series(cells.iter().copied());
    let judge = |episode: &Episode| {
        let slice = Slice::of_caller(traffic, cells, &week_before(&traffic.timeline, &episode.span));
        let candidate = case.candidate(Kind::Silence, basis, slice, episode);
        let suspect = Suspect { case, cells, series: &series, candidate: &candidate };
        (episode.excess() >= least && others_go_on(traffic, cells, episode, known))
            .then(|| suspect.tried(&[moved, excuses::old_news, short_lived_members]))
    };
    case.pick(&series.silences(basis == Basis::Lease), least, judge)
}

/// A fleet whose principals come and go is silent whenever none happens to exist.
fn short_lived_members(suspect: &Suspect) -> Option<Excuse> {
    let traffic = suspect.case.traffic;
    let before = week_before(&traffic.timeline, suspect.candidate.span());
    let principals = traffic.split(suspect.cells.iter().copied(), &before, Dim::Principal);
    let busiest = suspect.cells.iter().copied().filter(|cell| traffic.profile(cell)[Dim::Principal] == principals[0].0);
    (principals.len() > SEVERAL && median(traffic.series(busiest).rates(&before)) == 0.0)
        .then_some(Excuse::ShortLivedMembers)
}

/// By region and span, the calls of those who went on. Callers that stop together need the same.
type GoingOn = RefCell<Map<(Sym, Span), Series>>;

/// Whether the logs of the caller's region kept coming for most of its silence.
fn others_go_on(traffic: &Traffic, cells: &[&Cell], Episode { span, .. }: &Episode, known: &GoingOn) -> bool {
    let before = week_before(&traffic.timeline, span);
    // History from an export may have no regions, where the logs that follow it do.
    let regions = traffic.split(cells.iter().copied(), &before, Dim::Region);
    let region = regions.into_iter().map(|(region, _)| region).find(|region| *region != 0).unwrap_or(0);
    let in_region = |cell: &&Cell| traffic.profile(cell)[Dim::Region] == region;
    // Those that stopped with it are no measure of what the rest should be making.
    let later = span.start.max(span.start.midpoint(span.end).saturating_sub(1))..span.end;
    let goes_on = |cells: &&[Cell]| cells.iter().any(|cell| later.contains(&cell.at) && in_region(&cell));
    let going_on = |cells: &[Cell]| {
        traffic.series(cells.chunk_by(|a, b| a.caller == b.caller).filter(goes_on).flatten().filter(in_region))
    };
    let (own, mut known) = (going_on(traffic.of_caller(cells[0].caller)), known.borrow_mut());
    let all = known.entry((region, span.clone())).or_insert_with(|| going_on(&traffic.cells));
    let others = |span: &Span, fraction| quantile(span.clone().map(|at| all.rate_at(at) - own.rate_at(at)), fraction);
    others(span, OTHERS_GO_ON) > OTHERS_GO_ON * others(&before, QUIET_QUANTILE)
}
