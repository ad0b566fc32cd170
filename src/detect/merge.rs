//! Joins the suspicions that share a cause.

use super::suspicion::{Basis, Suspicion};
use super::{Traffic, narrow};
use crate::model::{Dim, Kind, Severity, Sym, words};

/// This many callers failing the same way from the same moment have one cause, and it is none of them.
const OUTAGE: usize = 3;

pub fn merge(traffic: &Traffic, mut suspicions: Vec<Suspicion>) -> Vec<Suspicion> {
    let name = |it: &Suspicion| {
        (
            it.slice.pins.iter().map(|(_, value)| traffic.facts.name(*value)).collect::<Vec<_>>(),
            traffic.facts.name(it.slice.operations[0]),
        )
    };
    let rank = |it: &Suspicion| (it.severity == Severity::Info, it.basis);
    suspicions
        .sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.excess.total_cmp(&a.excess)).then_with(|| name(a).cmp(&name(b))));
    // When a whole caller rose far beyond its few outliers, they are only the first or loudest of it.
    let outweighed = |narrow: &Suspicion| {
        let same_stream = |other: &&Suspicion| {
            other.slice.pin(Dim::Caller) == narrow.slice.pin(Dim::Caller)
                && other.slice.operations[0] == narrow.slice.operations[0]
        };
        let outliers: f64 =
            suspicions.iter().filter(same_stream).filter(|it| it.basis == Basis::Peers).map(|it| it.excess).sum();
        narrow.basis == Basis::Peers
            && suspicions
                .iter()
                .filter(same_stream)
                .any(|broad| broad.basis == Basis::History && !broad.slice.is_member() && broad.excess > 1.5 * outliers)
    };
    let kept: Vec<Suspicion> = suspicions.iter().filter(|it| !outweighed(it)).cloned().collect();

    let mut merged: Vec<Suspicion> = Vec::new();
    for next in kept {
        match merged.iter_mut().find(|earlier| same_culprit(earlier, &next) || same_process(traffic, earlier, &next)) {
            Some(earlier) => absorb(traffic, earlier, next),
            None => merged.push(next),
        }
    }
    fold_outages(traffic, merged)
}

fn overlap(a: &Suspicion, b: &Suspicion) -> bool {
    a.span.start <= b.span.end && b.span.start <= a.span.end
}

fn same_culprit(a: &Suspicion, b: &Suspicion) -> bool {
    let agrees = |&(dim, value): &(Dim, Sym)| dim == Dim::Error || b.slice.pin(dim).is_none_or(|other| other == value);
    // A failover in mid-incident moves it to another session, which two operations may each be narrowed to.
    let one_onset = a.span.start.abs_diff(b.span.start) <= 1 && a.slice.operations[0] != b.slice.operations[0];
    let same_credential = [Dim::Caller, Dim::Principal].iter().all(|&dim| a.slice.pin(dim) == b.slice.pin(dim));
    overlap(a, b)
        && (a.kind == Kind::Silence) == (b.kind == Kind::Silence)
        && (a.slice.pins.iter().all(agrees) || one_onset && same_credential)
}

/// One process can use two credentials, as when each turn of its loop assumes a role.
fn same_process(traffic: &Traffic, a: &Suspicion, b: &Suspicion) -> bool {
    let origin = |it: &Suspicion| {
        let cells = it.slice.cells(traffic);
        let [address, agent] =
            [Dim::SourceIp, Dim::UserAgent].map(|dim| narrow::shared_value(traffic, &cells, &it.span, dim));
        address.zip(agent)
    };
    let together =
        a.has_onset && b.has_onset && a.span.start.abs_diff(b.span.start) <= 1 && a.span.end.abs_diff(b.span.end) <= 1;
    together
        && a.kind != Kind::Silence
        && a.kind == b.kind
        && origin(a).is_some_and(|origin_of_a| Some(origin_of_a) == origin(b))
}

fn absorb(traffic: &Traffic, into: &mut Suspicion, other: Suspicion) {
    if other.severity < into.severity {
        return;
    }
    let show = |sym: Sym| traffic.facts.show(sym);
    if into.slice.pin(Dim::Caller) != other.slice.pin(Dim::Caller) {
        let (caller, rate) =
            (other.slice.pin(Dim::Caller).unwrap_or(0), words::about(other.excess / traffic.hours(&other.span)));
        let operation = show(other.slice.operations[0]);
        return into.evidence.push(format!(
            "From the same address and agent, {} began {rate} extra {operation} calls an hour at the same time.",
            show(caller)
        ));
    }
    let same_operation = into.slice.operations[0] == other.slice.operations[0];
    if same_operation
        && other.expected_per_hour > Some(0.0)
        && other.basis == Basis::History
        && into.basis == Basis::Peers
        && into.slice.is_member() == other.slice.is_member()
    {
        into.evidence.push(format!("Against its own past: {}.", other.normal));
    }
    if into.slice.pin(Dim::Error) != other.slice.pin(Dim::Error) && into.kind == Kind::Errors {
        into.slice.pins.retain(|(dim, _)| *dim != Dim::Error);
    }
    // Dominance judges the whole window, so its figures would not match those of a shorter incident.
    if other.basis != Basis::Dominance || !into.has_onset && !into.slice.is_member() {
        into.evidence
            .extend(other.evidence.into_iter().filter(|line| !into.evidence.contains(line)).collect::<Vec<_>>());
    }
    for operation in other.slice.operations {
        if !into.slice.operations.contains(&operation) {
            into.slice.operations.push(operation);
        }
    }
}

fn fold_outages(traffic: &Traffic, suspicions: Vec<Suspicion>) -> Vec<Suspicion> {
    let alike = |a: &Suspicion, b: &Suspicion| {
        let both_errors = [a, b]
            .iter()
            .all(|it| it.kind == Kind::Errors && it.severity > Severity::Info && it.slice.pin(Dim::Error).is_some());
        both_errors && a.slice.pin(Dim::Error) == b.slice.pin(Dim::Error) && a.span.start.abs_diff(b.span.start) <= 1
    };
    let mut groups: Vec<Vec<Suspicion>> = Vec::new();
    for next in suspicions {
        match groups.iter_mut().find(|group| alike(&group[0], &next)) {
            Some(group) => group.push(next),
            None => groups.push(vec![next]),
        }
    }
    for group in groups.iter_mut().filter(|group| group.len() >= OUTAGE) {
        let callers: Vec<String> =
            group.iter().filter_map(|it| it.slice.pin(Dim::Caller)).map(|caller| traffic.facts.show(caller)).collect();
        let profiles = group.iter().flat_map(|it| it.slice.cells(traffic)).map(|cell| cell.profile).collect();
        let operations: Vec<Sym> = group.iter().flat_map(|it| it.slice.operations.clone()).collect();
        group.truncate(1);
        let slice = &mut group[0].slice;
        slice.pins.retain(|(dim, _)| *dim == Dim::Error);
        slice.profiles = Some(profiles);
        slice.operations = operations
            .iter()
            .enumerate()
            .filter(|(at, it)| !operations[..*at].contains(it))
            .map(|(_, it)| *it)
            .collect();
        group[0].evidence = vec![format!(
            "There is no single culprit: {} all began to fail this way together.",
            words::some_of(&callers, 8)
        )];
    }
    groups.into_iter().flatten().collect()
}
