//! What sets some traffic apart from its peers and from its own past.

use std::ops::Range;

use anyhow::Result;
use serde::Serialize;

use super::cadence::cadence;
use super::{CallLookup, Cell, Samples, Slice, Traffic};
use crate::model::words::{self, about, ratio};
use crate::model::{Dim, Finding, Kind, Map, Outcome, Sym, Window};

#[rustfmt::skip]
const DIMENSIONS: [Dim; 10] = [
    Dim::Operation, Dim::Error, Dim::Outcome, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::Agent, Dim::Via, Dim::Region, Dim::Service,
];
const VALUES_SHOWN: usize = 3;
/// A value stands out when its share is this much above that among the peers or in the past.
const STANDS_OUT: f64 = 0.25;

#[derive(Serialize)]
pub struct Explanation {
    pub subject: String,
    pub account: String,
    /// The time that was examined.
    pub window: Window,
    pub finding: Option<Finding>,
    pub calls: u64,
    pub per_hour: f64,
    pub past_per_hour: Option<f64>,
    /// Who the peers are.
    pub peers: String,
    /// More members, or more calls from each?
    pub growth: String,
    pub cadence: Option<String>,
    pub dimensions: Vec<Contrast>,
    pub not_known: Vec<String>,
    /// For counts, the command that asks Athena for minutes and addresses.
    pub drill_down: Option<String>,
    pub notes: Vec<String>,
    /// What the drill-down would search for.
    #[serde(skip)]
    pub coarse_name: Option<String>,
}

#[derive(Serialize)]
pub struct Contrast {
    pub dimension: Dim,
    pub value: Option<String>,
    pub share: f64,
    pub peers_share: Option<f64>,
    pub past_share: Option<f64>,
    pub stands_out: bool,
}

impl Contrast {
    fn new(
        dimension: Dim,
        value: Option<String>,
        share: f64,
        peers_share: Option<f64>,
        past_share: Option<f64>,
    ) -> Contrast {
        let stands_out = [peers_share, past_share].into_iter().flatten().any(|other| share - other >= STANDS_OUT);
        Contrast { dimension, value, share, peers_share, past_share, stands_out }
    }
}

/// Explains all the calls of `slice`'s culprit during `span`.
pub fn explain(
    traffic: &Traffic,
    subject: String,
    slice: &Slice,
    span: &Range<usize>,
    finding: Option<Finding>,
    lookup: &dyn CallLookup,
) -> Result<Explanation> {
    let facts = traffic.facts;
    let caller = slice.pin(Dim::Caller);
    let is_own = |cell: &&Cell| {
        if caller.is_some() { slice.is_culprit(traffic.profile(cell)) } else { slice.holds(traffic, cell) }
    };
    let own: Vec<&Cell> = traffic.cells().iter().filter(is_own).collect();
    let (shown, before) = (traffic.in_window(span), traffic.week_before(span.start));
    // A new member or release has no past of its own, so it is compared with its caller's.
    let has_past = Traffic::calls(own.iter().copied(), &before) > 0.0 && slice.pin(Dim::Agent).is_none();
    let past: Vec<&Cell> =
        caller.filter(|_| !has_past).map_or_else(|| own.clone(), |caller| traffic.of_caller(caller).iter().collect());
    let silent = finding.as_ref().is_some_and(|finding| finding.kind == Kind::Silence);
    let active = if silent && !before.is_empty() { &before } else { &shown };
    let operations: Vec<Sym> = traffic
        .split(own.iter().copied(), active, Dim::Operation)
        .into_iter()
        .map(|(operation, _)| operation)
        .collect();
    let (peers, who_peers_are): (Vec<&Cell>, _) = match caller.filter(|_| slice.is_member()) {
        Some(caller) => (
            traffic.of_caller(caller).iter().filter(|cell| !is_own(cell)).collect(),
            format!("the rest of {}", facts.show(caller)),
        ),
        None => {
            let others = operations
                .iter()
                .flat_map(|operation| traffic.of_operation(*operation))
                .flatten()
                .filter(|cell| !is_own(cell));
            (others.collect(), "other callers of the same operations".into())
        }
    };

    let shares = |cells: &[&Cell], span: &Range<usize>, dim: Dim| {
        let (split, all) =
            (traffic.split(cells.iter().copied(), span, dim), Traffic::calls(cells.iter().copied(), span));
        split.into_iter().map(|(value, calls)| (value, calls / all)).collect::<Vec<(Sym, f64)>>()
    };
    let mut dimensions = Vec::new();
    for dim in
        DIMENSIONS.into_iter().filter(|dim| traffic.coverage.has_errors || !matches!(dim, Dim::Error | Dim::Outcome))
    {
        let others = [shares(&peers, active, dim), shares(&past, &before, dim)]
            .map(|shares| shares.into_iter().collect::<Map<Sym, f64>>());
        for (value, share) in shares(&own, active, dim).into_iter().filter(|(value, _)| *value != 0).take(VALUES_SHOWN)
        {
            let [peers, past] = others
                .each_ref()
                .map(|shares| (!shares.is_empty()).then(|| shares.get(&value).copied().unwrap_or(0.0)));
            dimensions.push(Contrast::new(dim, facts.show_if_known(value), share, peers, past));
        }
    }

    // The rhythm of one copy's main operation: several copies together would blur it.
    let mut main: Vec<&Cell> = own
        .iter()
        .copied()
        .filter(|cell| Some(&cell.operation) == slice.operations.first().or(operations.first()))
        .collect();
    let sample = |cells: &[&Cell], span: &Range<usize>| match span.is_empty() {
        true => Ok(Samples::default()),
        false => lookup.samples(
            traffic.busiest(&traffic.rates(&traffic.series(cells.iter().copied())), span).1,
            &cells.iter().map(|cell| cell.profile).collect(),
        ),
    };
    let (now, earlier) = (sample(&main, active)?, sample(&past, &before)?);
    for (resource, calls) in Samples::ranked(&now.resources).into_iter().take(VALUES_SHOWN) {
        let past_share = (!earlier.times.is_empty())
            .then(|| *earlier.resources.get(resource).unwrap_or(&0) as f64 / earlier.times.len() as f64);
        dimensions.push(Contrast::new(
            Dim::Resource,
            Some(facts.show_text(resource).into_owned()),
            calls as f64 / now.times.len() as f64,
            None,
            past_share,
        ));
    }
    for dim in [Dim::Principal, Dim::Session, Dim::SourceIp] {
        let busiest = traffic.split(main.iter().copied(), active, dim).first().map(|(value, _)| *value);
        main.retain(|cell| Some(traffic.profile(cell)[dim]) == busiest);
    }
    let failing =
        Traffic::calls(main.iter().copied().filter(|cell| traffic.profile(cell).outcome() != Outcome::Ok), active);
    let rhythm = cadence(&sample(&main, active)?.times, failing * 2.0 > Traffic::calls(main.iter().copied(), active));

    let is_coarse = now.times.is_empty();
    let unknowns = [
        (is_coarse, "Its cadence and resources: the input has counts here, not single calls."),
        (!is_coarse && rhythm.is_none(), "Its cadence: it made too few calls to tell."),
        (before.is_empty(), "Its past: no data precedes this time."),
        (!traffic.coverage.has_errors, "Its errors: the export has no errorcode column."),
        (
            own.iter().all(|cell| traffic.profile(cell)[Dim::SourceIp] == 0),
            "Where it runs: the input has no addresses.",
        ),
    ];
    // Athena knows the parts of ARNs and agents, but not the names of fleets' members that rules give.
    let searchable = [Dim::Principal, Dim::Session].into_iter().find_map(|dim| slice.pin(dim)).or(caller);
    let calls = Traffic::calls(own.iter().copied(), &shown);
    let past_rate = |cells: &[&Cell]| {
        (!before.is_empty()).then(|| Traffic::calls(cells.iter().copied(), &before) / traffic.hours(&before))
    };
    Ok(Explanation {
        subject,
        account: facts.show(traffic.account),
        window: traffic.time_of(&shown),
        finding,
        calls: calls as u64,
        per_hour: calls / traffic.hours(&shown),
        past_per_hour: past_rate(if slice.is_member() { &own } else { &past }),
        peers: who_peers_are,
        growth: growth(
            traffic,
            &own,
            &shown,
            if before.is_empty() && slice.is_member() {
                (&peers, &shown, "for its peers")
            } else {
                (&past, &before, "before")
            },
            slice.is_member(),
        ),
        cadence: rhythm
            .zip(main.first())
            .map(|(rhythm, cell)| format!("{rhythm} ({}, by its busiest copy)", facts.show(cell.operation))),
        dimensions,
        not_known: unknowns.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()).collect(),
        drill_down: None,
        notes: Vec::new(),
        coarse_name: searchable
            .filter(|_| is_coarse && facts.name(traffic.provider) == "aws")
            .map(|name| facts.show(name)),
    })
}

fn growth(
    traffic: &Traffic,
    own: &[&Cell],
    span: &Range<usize>,
    (others, other_span, when): (&[&Cell], &Range<usize>, &str),
    is_member: bool,
) -> String {
    let measure = |cells: &[&Cell], span: &Range<usize>| {
        let (series, members) = (traffic.series(cells.iter().copied()), traffic.copies(cells.iter().copied(), span));
        let busy_hours: f64 = span.clone().filter(|&bin| series[bin] > 0.0).map(|bin| traffic.bins[bin].hours()).sum();
        (members, ratio(Traffic::calls(cells.iter().copied(), span), busy_hours * members))
    };
    let ((members, each), (members_then, each_then)) = (measure(own, span), measure(others, other_span));
    let now = format!(
        "{} at a time, each making {} calls an hour",
        if members < 1.05 { "1 member".into() } else { format!("{} members", about(members)) },
        about(each)
    );
    let verdict = match (members >= 1.5 * members_then && !is_member && when == "before", each >= 1.5 * each_then) {
        _ if members == 0.0 => return "it made no calls".into(),
        _ if members_then == 0.0 => return format!("{now}, with no past to compare that with"),
        (true, true) => "more members, and more calls per member",
        (true, false) => "more members, not more calls per member",
        (false, true) => "more calls per member, not more members",
        (false, false) => "neither more members nor more calls per member",
    };
    format!("{verdict}: {now}, against {} making {} each {when}", words::about(members_then), about(each_then))
}
