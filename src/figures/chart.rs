//! The numbers behind a finding's chart.

use std::collections::BTreeMap;

use super::account_part::AccountPart;
use super::release::{BlamedRelease, ProgramCalls};
use crate::detect::{Candidate, victims};
use crate::model::evidence::{ChartData, Layer};
use crate::model::{Dim, Kind, Map, Set, Sym, Window};
use crate::series::{Baseline, Series, Span, Timeline};
use crate::traffic::{DataPoint, Traffic};

/// The time before an incident is as long as the incident, and at least this many intervals.
const LEAST_CONTEXT: i64 = 12;
const OTHER_CALLERS_SHOWN: usize = 5;

/// The calls that a chart shows from one account.
struct ChartedCalls<'a> {
    traffic: &'a Traffic<'a>,
    points: Vec<&'a DataPoint>,
    /// The calls over all time, whereas `points` may be only those of the frame.
    all_time: Series,
}

impl<'a> ChartedCalls<'a> {
    /// For `points` that cover all time.
    fn of_points(traffic: &'a Traffic<'a>, points: Vec<&'a DataPoint>) -> ChartedCalls<'a> {
        ChartedCalls { traffic, all_time: traffic.series(points.iter().copied()), points }
    }

    /// Everyone's attempts at the account part's operations, with data points only for `time`.
    fn of_all_callers(account_part: &AccountPart<'a>, time: Window) -> ChartedCalls<'a> {
        let frame = account_part.traffic.timeline.during(time);
        let points = account_part.all_streams().flat_map(|stream| Traffic::during(stream, &frame)).collect();
        ChartedCalls { traffic: account_part.traffic, points, all_time: account_part.total.clone() }
    }
}

/// Whose calls a chart shows.
#[derive(Clone, Copy, PartialEq)]
enum WhoseCalls {
    /// Only the culprit's calls.
    Culprit,
    /// Everyone who runs the culprit's program, in every account.
    Program,
    /// Everyone's calls of any operation of the service.
    Service,
    /// Everyone's calls of the culprit's operations.
    Operations,
}

impl WhoseCalls {
    /// Picks whose calls to draw. `program_calls` has an item for each account that runs a bad release's program.
    fn choose(
        account_parts: &[AccountPart],
        program_calls: &[ProgramCalls],
        victims_points: &[&DataPoint],
    ) -> WhoseCalls {
        let lead_traffic = account_parts[0].traffic;
        let lead = account_parts[0].lead_culprit();
        if matches!(lead.kind, Kind::Silence | Kind::Budget) {
            return WhoseCalls::Culprit;
        }
        if program_calls.len() > 1 {
            return WhoseCalls::Program;
        }
        // A victim of another operation shows only if the whole service is drawn.
        let is_throttled_elsewhere =
            |point: &&DataPoint| lead_traffic.is_throttled(point) && !lead.slice.operations.contains(&point.operation);
        if account_parts.len() == 1 && victims_points.iter().any(is_throttled_elsewhere) {
            return WhoseCalls::Service;
        }
        WhoseCalls::Operations
    }

    /// Gathers the calls to draw, with an item for each account. `frame` is the span that the chart shows.
    fn gather<'a>(
        self,
        account_parts: &[AccountPart<'a>],
        program_calls: &[ProgramCalls<'a>],
        frame: &Span,
    ) -> Vec<ChartedCalls<'a>> {
        let lead_account = &account_parts[0];
        match self {
            WhoseCalls::Culprit => {
                account_parts.iter().map(|part| ChartedCalls::of_points(part.traffic, part.points.clone())).collect()
            }
            WhoseCalls::Program => {
                program_calls.iter().map(|it| ChartedCalls::of_points(it.traffic, it.points.clone())).collect()
            }
            WhoseCalls::Service => {
                vec![ChartedCalls::of_points(lead_account.traffic, service_points(lead_account).iter().collect())]
            }
            WhoseCalls::Operations => {
                let frame_time = lead_account.traffic.timeline.time_of(frame);
                account_parts.iter().map(|part| ChartedCalls::of_all_callers(part, frame_time)).collect()
            }
        }
    }
}

/// Everyone's calls to the lead culprit's main service and region. Empty if no call there was ever throttled.
fn service_points<'a>(account_part: &AccountPart<'a>) -> &'a [DataPoint] {
    victims::bucket_of(account_part.traffic, account_part.lead_culprit())
}

/// The name of the service of [`service_points`], which must not be empty.
fn service_name(account_part: &AccountPart) -> String {
    let traffic = account_part.traffic;
    let any_point = &service_points(account_part)[0];
    traffic.facts.show(traffic.label_set(any_point)[Dim::Service])
}

/// Sorts data points into the chart's stacked layers, by whose calls they are and whether they were throttled.
struct Layering {
    culprit_label_sets: Set<u32>,
    /// Of the culprit's program at any version, its own included.
    program_label_sets: Set<u32>,
    lead_caller: Option<Sym>,
}

impl Layering {
    fn new(account_parts: &[AccountPart], program_calls: &[ProgramCalls], lead: &Candidate) -> Layering {
        let blames_nobody = lead.kind == Kind::Throttling && !lead.names_caller();
        let blamed = if blames_nobody { &[] } else { account_parts };
        Layering {
            culprit_label_sets: blamed.iter().flat_map(|part| &part.points).map(|point| point.label_set).collect(),
            program_label_sets: program_calls.iter().flat_map(|it| &it.points).map(|point| point.label_set).collect(),
            lead_caller: lead.slice.caller(),
        }
    }

    fn layer_of(&self, traffic: &Traffic, point: &DataPoint) -> Layer {
        let is_throttled = traffic.is_throttled(point);
        if self.culprit_label_sets.contains(&point.label_set) {
            if is_throttled { Layer::CulpritThrottled } else { Layer::Culprit }
        } else if is_throttled {
            Layer::OthersThrottled
        } else if self.program_label_sets.contains(&point.label_set) {
            Layer::Version(traffic.facts.show(traffic.label_set(point)[Dim::ShortAgent]))
        } else if self.lead_caller == Some(point.caller) {
            Layer::SameCaller(traffic.facts.show(point.caller))
        } else {
            Layer::Others
        }
    }
}

/// The data for a finding's chart: stacked layers of calls around the incident, their usual level, and the share of
/// `first_victim`'s calls that were throttled. With only one interval of data, it only lists the other callers.
pub fn of_incident<'a>(
    account_parts: &[AccountPart<'a>],
    blamed_release: Option<&BlamedRelease<'a>>,
    first_victim: Option<Sym>,
) -> ChartData {
    let lead_account = &account_parts[0];
    let lead_traffic = lead_account.traffic;
    let lead_culprit = lead_account.lead_culprit();
    let program_calls: &[ProgramCalls<'a>] = match blamed_release {
        Some(blamed) => &blamed.program_calls,
        None => &[],
    };
    let layering = Layering::new(account_parts, program_calls, lead_culprit);
    let mut chart = chart_of_other_callers(account_parts, &layering.culprit_label_sets);
    if lead_traffic.timeline.intervals.len() == 1 {
        return chart;
    }
    let incident = incident_span(account_parts);
    let frame = frame_around(&lead_traffic.timeline, &incident);

    let victims_points = match first_victim {
        Some(victim) => points_of_victim(victim, service_points(lead_account), &layering),
        None => Vec::new(),
    };
    let whose_calls = WhoseCalls::choose(account_parts, program_calls, &victims_points);
    let charted = whose_calls.gather(account_parts, program_calls, &frame);

    if whose_calls == WhoseCalls::Service {
        chart.service = Some(service_name(lead_account));
    }
    chart.intervals = lead_traffic.timeline.intervals[frame.clone()].to_vec();
    chart.layers = layers(lead_traffic, &charted, &layering, &frame);
    if lead_culprit.has_onset {
        chart.usual = usual_rates(lead_traffic, &charted, &incident, &frame);
    }
    if first_victim.is_some() {
        chart.victim_throttled = throttled_shares(lead_traffic, &victims_points, frame);
    }
    chart
}

/// A victim's points among `points`. The culprits' are left out, as a victim may be the rest of a culprit's own caller.
fn points_of_victim<'t>(victim: Sym, points: &'t [DataPoint], layering: &Layering) -> Vec<&'t DataPoint> {
    let of_caller = points.iter().filter(|point| point.caller == victim);
    of_caller.filter(|point| !layering.culprit_label_sets.contains(&point.label_set)).collect()
}

/// The incident in all its accounts, as a span of the leading account's timeline.
fn incident_span(account_parts: &[AccountPart]) -> Span {
    let lead_account = &account_parts[0];
    let mut time = lead_account.lead_culprit().time;
    for part in account_parts {
        time = time.hull(part.traffic.timeline.time_of(&part.span));
    }
    lead_account.traffic.timeline.during(time)
}

/// The span that a chart shows: the incident, some time before it, and half as much after it.
fn frame_around(timeline: &Timeline, incident: &Span) -> Span {
    let context = timeline.length(incident).max(LEAST_CONTEXT * timeline.intervals[incident.start].length());
    timeline.before(incident.start, context).start..timeline.after(incident.end, context / 2).end
}

/// For each interval of `other`, the first interval of `lead_traffic` that it overlaps. All accounts are drawn on the
/// timeline of the one that leads the finding.
fn interval_indices(lead_traffic: &Traffic, other: &Traffic) -> Vec<Option<usize>> {
    if std::ptr::eq(lead_traffic, other) {
        return lead_traffic.timeline.all().map(Some).collect();
    }
    other.timeline.intervals.iter().map(|interval| lead_traffic.timeline.during(*interval).next()).collect()
}

/// The calls an hour of each layer, in each interval of `frame`.
fn layers(
    lead_traffic: &Traffic,
    charted: &[ChartedCalls],
    layering: &Layering,
    frame: &Span,
) -> Vec<(Layer, Vec<f64>)> {
    let mut calls_by_layer: BTreeMap<Layer, Vec<(usize, f64)>> = BTreeMap::new();
    for ChartedCalls { traffic, points, .. } in charted {
        let on_lead_timeline = interval_indices(lead_traffic, traffic);
        for point in points {
            if let Some(at) = on_lead_timeline[point.at].filter(|at| frame.contains(at)) {
                calls_by_layer.entry(layering.layer_of(traffic, point)).or_default().push((at, point.calls));
            }
        }
    }
    let rates = |calls: Vec<(usize, f64)>| Series::new(&lead_traffic.timeline, calls).rates(frame);
    calls_by_layer.into_iter().map(|(layer, calls)| (layer, rates(calls))).collect()
}

/// The usual rate of the charted calls in each interval of `frame`, from a baseline of the time before the `incident`.
/// Empty if no baseline can be fitted.
fn usual_rates(lead_traffic: &Traffic, charted: &[ChartedCalls], incident: &Span, frame: &Span) -> Vec<f64> {
    let all_calls = total(lead_traffic, charted);
    let Some(baseline) = Baseline::fit(&all_calls, 0..incident.start) else { return Vec::new() };
    lead_traffic.timeline.intervals[frame.clone()].iter().map(|interval| baseline.usual(*interval)).collect()
}

/// All the charted accounts' calls together, over the whole timeline of `lead_traffic`.
fn total(lead_traffic: &Traffic, charted: &[ChartedCalls]) -> Series {
    let mut calls = Vec::new();
    for ChartedCalls { traffic, all_time, .. } in charted {
        for (own_at, lead_at) in interval_indices(lead_traffic, traffic).into_iter().enumerate() {
            if let Some(lead_at) = lead_at {
                calls.push((lead_at, all_time.calls(&(own_at..own_at + 1))));
            }
        }
    }
    Series::new(&lead_traffic.timeline, calls)
}

/// The share of the calls that were throttled in each interval of `frame`. `None` where there are no calls.
fn throttled_shares(traffic: &Traffic, points: &[&DataPoint], frame: Span) -> Vec<Option<f64>> {
    let attempts = traffic.series(points.iter().copied());
    let throttled = traffic.series(points.iter().copied().filter(|point| traffic.is_throttled(point)));
    frame.map(|at| (attempts.rate_at(at) > 0.0).then(|| throttled.rate_at(at) / attempts.rate_at(at))).collect()
}

/// The culprit's calls in its worst account, as needed and avoidable. A single interval makes no chart.
pub fn of_waste(account_part: &AccountPart) -> ChartData {
    let traffic = account_part.traffic;
    let span = &account_part.span;
    if span.len() == 1 {
        return ChartData::default();
    }
    let avoidable = traffic.avoidable_series(&account_part.points).rates(span);
    let all = traffic.series(account_part.points.iter().copied()).rates(span);
    let needed = all.iter().zip(&avoidable).map(|(all, avoidable)| (all - avoidable).max(0.0)).collect();
    ChartData {
        intervals: traffic.timeline.intervals[span.clone()].to_vec(),
        layers: vec![(Layer::Needed, needed), (Layer::Avoidable, avoidable)],
        ..ChartData::default()
    }
}

/// A chart with no series, which only ranks the other callers of the operations.
fn chart_of_other_callers(account_parts: &[AccountPart], culprit_label_sets: &Set<u32>) -> ChartData {
    let facts = account_parts[0].traffic.facts;
    let mut calls = Map::<Sym, f64>::default();
    for account_part in account_parts {
        for stream in account_part.all_streams() {
            let in_window = Traffic::during(stream, &account_part.in_window);
            for point in in_window.iter().filter(|point| !culprit_label_sets.contains(&point.label_set)) {
                *calls.entry(point.caller).or_default() += point.calls;
            }
        }
    }
    let ranked = facts.ranked(calls);
    // One more name takes no more room than a line that counts it.
    let shown = if ranked.len() > OTHER_CALLERS_SHOWN + 1 { OTHER_CALLERS_SHOWN } else { ranked.len() };
    let (named, rest) = ranked.split_at(shown);
    let calls_of_rest: u64 = rest.iter().map(|(_, calls)| *calls as u64).sum();
    ChartData {
        other_callers: named.iter().map(|&(caller, calls)| (facts.show(caller), calls as u64)).collect(),
        more_callers: if rest.is_empty() { None } else { Some((rest.len() as u64, calls_of_rest)) },
        ..ChartData::default()
    }
}
