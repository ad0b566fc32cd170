//! Writes a suspicion up as a finding that a maintainer can check.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::cadence::{cadence, peak_second};
use super::suspicion::{Basis, Suspicion, is_ongoing};
use super::{CallLookup, Cell, Limits, Samples, Traffic, narrow, picture, victims};
use crate::model::words::{about, count, percent, ratio};
use crate::model::{
    Dim, Finding, Kind, MINUTE, Map, Outcome, Peers, SECOND, Set, Severity, Time, Victim, Window, hash_parts, words,
};

/// A runaway that is still going at one call a second is critical even before it hurts anyone.
const CRITICAL_PER_HOUR: f64 = 3600.0;
/// The loop is "on" at most this many resources, if they take this share of its calls.
const FEW_RESOURCES: usize = 3;
const RESOURCE_SHARE: f64 = 0.8;
const IDENTITY: [Dim; 5] = [Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::Agent];

struct Writer<'a> {
    traffic: &'a Traffic<'a>,
    suspicion: &'a Suspicion,
    /// The culprit's cells of the main operation, and the bins of the incident that are in the window.
    main: Vec<&'a Cell>,
    shown: Range<usize>,
}

pub fn describe(traffic: &Traffic, suspicion: &Suspicion, limits: &Limits, lookup: &dyn CallLookup) -> Result<Finding> {
    let (facts, slice, span, kind) = (traffic.facts, &suspicion.slice, &suspicion.span, suspicion.kind);
    let mut main = slice.cells(traffic);
    main.retain(|cell| {
        cell.operation == slice.operations[0] || matches!(kind, Kind::Silence | Kind::Budget | Kind::Throttling)
    });
    let writer = Writer { traffic, suspicion, main, shown: traffic.in_window(span) };
    let Writer { main, shown, .. } = &writer;

    let calls = Traffic::calls(main.iter().copied(), shown);
    let operations = if matches!(kind, Kind::Silence | Kind::Budget | Kind::Throttling) {
        &slice.operations[..]
    } else {
        &slice.operations[..1]
    };
    let everyones =
        Traffic::calls(operations.iter().flat_map(|operation| traffic.of_operation(*operation)).flatten(), shown);
    // A silent caller is recognised by what it did before.
    let active = if kind == Kind::Silence { traffic.week_before(span.start) } else { shown.clone() };
    let shared = |dim: Dim| narrow::shared_value(traffic, main, &active, dim);
    let named = |(dim, value)| (dim, facts.show(value));
    let culprit: BTreeMap<Dim, String> =
        slice.pins.iter().copied().filter(|(dim, _)| IDENTITY.contains(dim)).map(named).collect();
    let is_news =
        |(dim, value): &(Dim, String)| !culprit.contains_key(dim) && !culprit.values().any(|named| named == value);
    let seen_as = IDENTITY[1..].iter().filter_map(|&dim| Some(named((dim, shared(dim)?)))).filter(is_news).collect();
    let (victim_callers, victims): (Vec<_>, Vec<Victim>) = match kind {
        Kind::Runaway | Kind::Fleet | Kind::Throttling => victims::victims(traffic, suspicion).into_iter().unzip(),
        _ => Default::default(),
    };
    let ongoing = (kind != Kind::Budget
        && (traffic.coverage.timed || suspicion.has_onset || span.end < traffic.bins.len()))
    .then(|| if kind == Kind::Silence { span.end == traffic.bins.len() } else { is_ongoing(traffic, span) });
    let operations: Vec<String> = slice.operations.iter().map(|&operation| facts.show(operation)).collect();
    let who = name_culprit(&culprit);

    let mut finding = Finding {
        id: String::new(),
        kind,
        severity: suspicion.severity,
        provider: facts.show(traffic.provider),
        account: facts.show(traffic.account),
        region: shared(Dim::Region).map(|region| facts.show(region)),
        operation: operations[0].clone(),
        operations,
        error: writer.main_error().filter(|_| kind != Kind::Silence),
        resources: Vec::new(),
        calls: calls as u64,
        share: ratio(calls, everyones),
        per_hour: ratio(calls, traffic.hours(shown)),
        latest_per_hour: traffic.rate(
            &traffic.series(main.iter().copied()),
            &(span.end.saturating_sub(traffic.sustained()).max(span.start)..span.end),
        ),
        expected_per_hour: suspicion.expected_per_hour,
        peers: suspicion
            .peers
            .as_ref()
            .map(|peers| Peers { count: peers.count, median_per_hour: peers.median_per_hour }),
        onset: suspicion.has_onset.then(|| traffic.bins[span.start].start),
        ended: (ongoing == Some(false)).then(|| traffic.bins[span.end - 1].end),
        ongoing,
        culprit,
        seen_as,
        summary: String::new(),
        observed: String::new(),
        normal: suspicion.normal.clone(),
        evidence: suspicion.evidence.clone(),
        victims,
        not_known: Vec::new(),
        fixed_when: String::new(),
        reproduce: String::new(),
        muted: None,
        status: None,
        picture: picture::picture(traffic, suspicion, &who, victim_callers.first().copied()),
    };
    finding.id = identify(&finding, suspicion);
    if finding.severity == Severity::Warning && writer.is_critical(&finding) {
        finding.severity = Severity::Critical;
    }
    if finding.operations.len() > 1 {
        finding.evidence.push(format!("Also involved: {}.", words::some_of(&finding.operations[1..], 4)));
    }
    if finding.severity > Severity::Info && kind != Kind::Budget {
        writer.add_calls(&mut finding, limits, lookup)?;
    }
    writer.add_unknowns(&mut finding);
    finding.observed = writer.observed(&finding);
    finding.summary = writer.summary(&finding, &who);
    finding.fixed_when = fixed_when(&finding);
    Ok(finding)
}

/// The same cause gets the same id in every run. It is made of shown names, so under redaction it is keyed too.
fn identify(finding: &Finding, suspicion: &Suspicion) -> String {
    let class = match finding.kind {
        Kind::Runaway | Kind::Errors | Kind::Fleet => "calls",
        Kind::Budget => &suspicion.normal,
        other => other.label(),
    };
    let mut parts = vec![class, &finding.provider, &finding.account, &finding.operation];
    parts.extend(finding.culprit.values().map(String::as_str));
    format!("{:06x}", hash_parts(&parts) & 0xff_ffff)
}

fn name_culprit(culprit: &BTreeMap<Dim, String>) -> String {
    let Some(name) = culprit.get(&Dim::Principal).or(culprit.get(&Dim::Caller)) else {
        return "no single caller".into();
    };
    let labels = [(Dim::Session, "session "), (Dim::SourceIp, "at "), (Dim::Agent, "running ")];
    let details: Vec<String> =
        labels.iter().filter_map(|(dim, label)| Some(format!("{label}{}", culprit.get(dim)?))).collect();
    if details.is_empty() { name.clone() } else { format!("{name} ({})", details.join(", ")) }
}

fn fixed_when(finding: &Finding) -> String {
    let operation = &finding.operation;
    match (finding.kind, finding.expected_per_hour) {
        (Kind::Silence, Some(usual)) => {
            format!("it is back to about {} calls an hour, or is known to be retired", about(usual))
        }
        (Kind::Errors, _) => format!("its {operation} calls succeed again, or it stops retrying them"),
        (Kind::Throttling | Kind::Fleet, _) => {
            format!("{operation} is back to its earlier total, or is no longer throttled")
        }
        (Kind::Budget, _) => "the calls are within the budget again".into(),
        _ => {
            let rest =
                ratio(finding.per_hour, finding.share) - finding.per_hour + finding.expected_per_hour.unwrap_or(0.0);
            format!(
                "the account's {operation} total is back to about {} an hour, with no other caller taking the calls over",
                about(rest)
            )
        }
    }
}

impl Writer<'_> {
    fn main_error(&self) -> Option<String> {
        let (error, calls) = *self.traffic.split(self.main.iter().copied(), &self.shown, Dim::Error).first()?;
        self.traffic
            .facts
            .show_if_known(error)
            .filter(|_| calls * 2.0 > Traffic::calls(self.main.iter().copied(), &self.shown))
    }

    /// The share of the culprit's attempts at its main operation that had this outcome.
    fn share_of(&self, outcome: Outcome) -> f64 {
        let (traffic, slice) = (self.traffic, &self.suspicion.slice);
        let attempts = || {
            traffic.of_operation(slice.operations[0]).flatten().filter(|cell| slice.is_culprit(traffic.profile(cell)))
        };
        ratio(
            Traffic::calls(attempts().filter(|cell| traffic.profile(cell).outcome() == outcome), &self.shown),
            Traffic::calls(attempts(), &self.shown),
        )
    }

    fn is_critical(&self, finding: &Finding) -> bool {
        finding.ongoing != Some(false)
            && match finding.kind {
                Kind::Runaway => !finding.victims.is_empty() || finding.per_hour >= CRITICAL_PER_HOUR,
                Kind::Fleet => !finding.victims.is_empty(),
                Kind::Errors => self.share_of(Outcome::Failed) >= 0.9,
                Kind::Silence | Kind::Throttling | Kind::Budget => false,
            }
    }

    /// Adds what only single calls can tell, from three bins: the first, the busiest and the last.
    fn add_calls(&self, finding: &mut Finding, limits: &Limits, lookup: &dyn CallLookup) -> Result<()> {
        let (traffic, span) = (self.traffic, &self.suspicion.span);
        let profiles: Set<u32> = self.main.iter().map(|cell| cell.profile).collect();
        let sample = |time: Window| lookup.samples(time, &profiles);
        let cite = |label: &str, call: Option<(Time, String)>| {
            call.map(|(time, id)| format!("{label}: {} at {}.", traffic.facts.show_text(&id), time.floor(SECOND)))
        };
        if finding.kind == Kind::Silence {
            let last = sample(traffic.bins[span.start - 1].hull(traffic.bins[span.start]))?.last;
            // The bin before may have been silent for most of its length too.
            finding.onset = last.as_ref().map(|(time, _)| time.ceil(MINUTE)).or(finding.onset);
            finding.evidence.extend(cite("Its last call before the silence", last));
            return Ok(());
        }
        let rates = traffic.rates(&traffic.series(self.main.iter().copied()));
        let (busiest, stretch) = traffic.busiest(&rates, &self.shown);
        let (peak, (first, last)) =
            rayon::join(|| sample(stretch), || (sample(traffic.bins[span.start]), sample(traffic.bins[span.end - 1])));
        let (peak, first, last) = (peak?, first?.first, last?.last);

        finding.resources = few(&peak.resources, peak.times.len())
            .iter()
            .map(|name| traffic.facts.show_text(name).into_owned())
            .collect();
        if let ([resource], false) = (&finding.resources[..], finding.culprit.is_empty()) {
            finding.culprit.insert(Dim::Resource, resource.clone());
        }
        if !finding.resources.is_empty() {
            finding.evidence.push(format!("At its busiest, it was aimed at {}.", finding.resources.join(", ")));
        }
        if let Some(error) = &finding.error {
            let message = Samples::ranked(&peak.messages)
                .first()
                .map(|(text, _)| format!(": \"{}\"", traffic.facts.show_text(text)))
                .unwrap_or_default();
            if !message.is_empty() || !finding.evidence.iter().any(|line| line.contains(error)) {
                finding
                    .evidence
                    .push(format!("The error is {error}{message}{}", if message.is_empty() { "." } else { "" }));
            }
        }
        finding.evidence.extend(
            cadence(&peak.times, self.share_of(Outcome::Failed) > 0.5).map(|rhythm| format!("Cadence: {rhythm}.")),
        );
        let rate = match peak_second(&peak.times) {
            0 if !traffic.coverage.timed => format!("Its average is {} a second", about(rates[busiest] / 3600.0)),
            0 => format!(
                "At its peak it averaged {} a second over {}",
                about(rates[busiest] / 3600.0),
                words::length(traffic.bins[busiest].length())
            ),
            1 => "It makes at most one logged call a second".into(),
            calls => format!("Its peak is at least {} calls in one second", count(calls as u64)),
        };
        let limit = limits
            .describe(traffic.facts.name(self.suspicion.slice.operations[0]))
            .map(|limit| format!("; the documented limit is {limit}"));
        finding.evidence.push(format!("{rate}{}.", limit.unwrap_or_default()));
        finding.onset =
            finding.onset.map(|onset| first.as_ref().map_or(onset, |(time, _)| time.floor(MINUTE).max(onset)));
        finding.evidence.extend([cite("First call to look up", first), cite("Last call", last)].into_iter().flatten());
        if peak.times.is_empty() {
            finding.not_known.push(
                "Which resource it is aimed at, and the ids of its calls: counts do not say. The event log would."
                    .into(),
            );
        }
        Ok(())
    }

    fn add_unknowns(&self, finding: &mut Finding) {
        let (traffic, coverage) = (self.traffic, &self.traffic.coverage);
        let unknowns = [
            (
                !coverage.timed && finding.onset.is_none(),
                "When it began and whether it is still going: the export has no times. Grouping the query by hour would tell.",
            ),
            (
                coverage.timed && finding.onset.is_none() && self.suspicion.basis == Basis::Peers,
                "When it began: it is older than the data.",
            ),
            (
                coverage.timed && self.suspicion.basis == Basis::Dominance,
                "Whether this is new: there is too little history to compare with.",
            ),
            (
                self.main.iter().all(|cell| traffic.profile(cell)[Dim::SourceIp] == 0),
                "Where it runs: the input has no addresses. Add sourceipaddress to the query.",
            ),
            (!coverage.has_errors, "Whether calls fail or anyone is throttled: the export has no errorcode column."),
            (
                !finding.victims.is_empty() && finding.kind != Kind::Throttling,
                "Whether it causes the throttling: that is likely, not proven.",
            ),
            (finding.kind == Kind::Silence, "Whether it was stopped on purpose."),
        ];
        finding
            .not_known
            .splice(..0, unknowns.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()));
    }

    fn observed(&self, finding: &Finding) -> String {
        let (coverage, length) = (&self.traffic.coverage, words::hours(self.traffic.hours(&self.shown)));
        let when = match (finding.onset, finding.ended) {
            (Some(onset), Some(ended)) => format!(" from {} to {}", onset.readable(), ended.readable()),
            (Some(onset), None) => format!(" since {}", onset.readable()),
            _ => String::new(),
        };
        let (calls, rate, share) = (count(finding.calls), about(finding.per_hour), percent(finding.share));
        let assumed = if coverage.assumed_period { ", if the assumed period is right" } else { "" };
        match finding.kind {
            Kind::Silence => {
                format!("{} calls{when}", if finding.calls == 0 { "no".into() } else { format!("only {calls}") })
            }
            Kind::Throttling => format!("{rate} throttled calls an hour{when}, {share} of all attempts"),
            Kind::Budget => format!("{calls} calls in {length}"),
            _ if coverage.timed => {
                format!("{rate} an hour{when} ({calls} calls in {length}), {share} of the operation")
            }
            _ => format!("{calls} calls in {length} ({rate} an hour{assumed}){when}, {share} of the operation"),
        }
    }

    fn summary(&self, finding: &Finding, who: &str) -> String {
        let Finding { operation, normal, .. } = finding;
        let (rate, over) = (about(finding.per_hour), finding.ongoing == Some(false));
        let [makes, is] = if over { ["made", "was"] } else { ["makes", "is"] };
        let error = finding.error.as_deref().unwrap_or("errors");
        let hurts = finding
            .victims
            .first()
            .map(|victim| format!("; {} {is} {} throttled", victim.caller, percent(victim.throttled_share)))
            .unwrap_or_default();
        let failing = finding.error.as_ref().map(|error| format!(", most failing with {error}")).unwrap_or_default();
        let against = match (&finding.peers, finding.expected_per_hour) {
            (Some(peers), _) => format!(" (peers: {})", about(peers.median_per_hour)),
            (None, Some(0.0)) => " (before: none)".into(),
            (None, Some(usual)) => format!(" (usually {})", about(usual)),
            (None, None) => format!(", {} of all such calls", percent(finding.share)),
        };
        match finding.kind {
            Kind::Runaway if !self.traffic.coverage.timed => {
                format!(
                    "{who} made {} {operation} calls{failing}, {} of all such calls; {normal}{hurts}.",
                    count(finding.calls),
                    percent(finding.share)
                )
            }
            Kind::Runaway => format!("{who} {makes} {rate} {operation} calls an hour{against}{failing}{hurts}."),
            Kind::Fleet => format!(
                "The {who} fleet {makes} {rate} {operation} calls an hour{against}, with no single culprit{hurts}."
            ),
            Kind::Errors if finding.culprit.is_empty() => {
                format!("Several callers began failing with {error} together, most of all on {operation}.")
            }
            Kind::Errors => format!(
                "{who} {is} failing {} of its {operation} calls with {error}; {normal}.",
                percent(self.share_of(Outcome::Failed))
            ),
            Kind::Silence => {
                let length = words::length(self.traffic.time_of(&self.suspicion.span).length());
                format!(
                    "{who} {} silent for {length}; it usually makes {} calls an hour.",
                    if over { "was" } else { "has been" },
                    about(finding.expected_per_hour.unwrap_or(0.0))
                )
            }
            Kind::Throttling => {
                format!("{operation} {is} {} throttled, with no single culprit; {normal}.", percent(finding.share))
            }
            Kind::Budget => self.suspicion.evidence[0].clone(),
        }
    }
}

/// The fewest resources that take most of the calls, if a few do.
fn few(resources: &Map<String, u64>, calls: usize) -> Vec<&String> {
    let ranked = Samples::ranked(resources);
    let covers = |&length: &usize| {
        ranked[..length].iter().map(|(_, calls)| *calls as f64).sum::<f64>() >= RESOURCE_SHARE * calls as f64
    };
    ranked[..(1..=ranked.len().min(FEW_RESOURCES)).find(covers).unwrap_or(0)].iter().map(|(name, _)| *name).collect()
}
