//! Turns each cause into a finding.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::account_part::{AccountPart, shared, sum};
use super::{chart, events, identity, past, peers, release};
use crate::capacity::Limits;
use crate::detect::{Candidate, Cause, severity, victims};
use crate::model::evidence::Figures;
use crate::model::limits::Bucket;
use crate::model::{Dim, EMPTY, Finding, Involved, Kind, LabelSet, Map, Set, Sym, Time, Victim, ratio};
use crate::traffic::Traffic;

pub struct Detected {
    pub finding: Finding,
    /// Which calls it is about.
    pub parts: Cause,
    /// The account and caller of each victim.
    pub victims: Set<(Sym, Sym)>,
}

/// A victim, with its symbols.
struct VictimSymbols {
    account: Sym,
    caller: Sym,
    victim: Victim,
}

/// Turns causes into findings, worst first and each with a unique id. Drops any that its own figures do not support.
pub fn findings(accounts: &[Traffic], causes: Vec<(Cause, Option<Bucket>)>, limits: &Limits) -> Vec<Detected> {
    let mut all: Vec<Detected> =
        causes.into_par_iter().map(|(cause, bucket)| build_finding(accounts, cause, bucket, limits)).collect();
    all.retain(|detected| severity::is_supported(&detected.finding));
    identity::make_unique(all.iter_mut().map(|detected| &mut detected.finding).collect());
    all.sort_by_cached_key(|Detected { finding, .. }| (Reverse(severity::rank(finding)), identity::order(finding)));
    all
}

/// Builds a cause's finding, with its victims, past, id, chart and severity.
fn build_finding(accounts: &[Traffic], cause: Cause, bucket: Option<Bucket>, limits: &Limits) -> Detected {
    let account_parts = AccountPart::all_of(accounts, &cause);
    let lead_account = &account_parts[0];
    let lead = &cause[0];
    let found_victims =
        if victims::can_have(lead) { account_parts.iter().flat_map(victims_in).collect() } else { Vec::new() };

    let mut finding = base_finding(accounts, &cause, &account_parts, limits);
    finding.victims = found_victims.iter().map(|it| it.victim.clone()).collect();
    finding.bucket = bucket;
    past::add(&mut finding, &account_parts);
    finding.id = identity::id_of(&finding);

    // Waste has its own kind of chart, and a rate limit is charted from its `bucket`. Neither blames a release.
    let is_alerting_incident = lead.is_alerting() && !matches!(lead.kind, Kind::Waste | Kind::Limit);
    let blamed_release =
        if is_alerting_incident { release::blamed_by(&finding, accounts, &account_parts) } else { None };

    if is_alerting_incident {
        let first_victim = found_victims.first().map(|found| found.caller);
        finding.chart = chart::of_incident(&account_parts, blamed_release.as_ref(), first_victim);
    } else if lead.kind == Kind::Waste {
        finding.chart = chart::of_waste(lead_account);
    }
    finding.release = blamed_release.map(|blamed| blamed.release);

    // A budget or a limit is a level over the window, and has no first call or last call to describe.
    let has_start_and_end = !lead.kind.is_budget_or_limit();
    if lead.is_alerting() && has_start_and_end {
        events::add(&mut finding, lead_account);
    }

    // These steps come last. `peers` adds to the chart, `refine_culprit` reads the resources that `events` found, and
    // the severity depends on the finished figures.
    peers::add(&mut finding, lead_account);
    identity::refine_culprit(&mut finding);
    finding.severity = severity::of(lead, &finding);
    Detected { finding, victims: found_victims.iter().map(|it| (it.account, it.caller)).collect(), parts: cause }
}

fn victims_in(account_part: &AccountPart) -> Vec<VictimSymbols> {
    let found = victims::of(account_part.traffic, &account_part.culprits, &account_part.span);
    found
        .into_iter()
        .map(|(caller, victim)| VictimSymbols { account: account_part.traffic.account, caller, victim })
        .collect()
}

/// A finding that says who, where, when and how much. The rest is left empty.
fn base_finding(accounts: &[Traffic], cause: &[Candidate], account_parts: &[AccountPart], limits: &Limits) -> Finding {
    let lead_account = &account_parts[0];
    let lead = &cause[0];
    let traffic = lead_account.traffic;
    let facts = traffic.facts;
    let calls = sum(account_parts, |part| part.calls_in_window(&part.points));
    let unthrottled =
        sum(account_parts, |part| part.calls_in_window(&part.traffic.unthrottled(part.points.iter().copied())));
    let everyones_calls = sum(account_parts, |part| part.total.calls(&part.in_window));
    let Timing { onset, ended, ongoing } = timing(lead, account_parts);
    let region = shared(account_parts, Dim::Region);
    let culprit = identity::culprit(account_parts, cause);
    let teams = teams(accounts, cause);
    Finding {
        id: String::new(),
        kind: lead.kind,
        rule: lead.rule,
        severity: lead.severity,
        suppression: lead.suppression.clone(),
        provider: facts.show(traffic.provider),
        account: facts.show(traffic.account),
        account_name: facts.directory.name(facts.shown(traffic.account)),
        accounts: accounts_of(accounts, cause),
        team: teams.first().cloned(),
        teams,
        directory: facts.directory.clone(),
        region: region.map(|region| facts.show(region)),
        operation: facts.show(lead.slice.operation()),
        operations: lead.slice.operations.iter().map(|&operation| facts.show(operation)).collect(),
        error: None,
        resources: Vec::new(),
        calls: calls as u64,
        throttled: (calls - unthrottled) as u64,
        share: ratio(calls, everyones_calls),
        per_hour: sum(account_parts, |part| part.per_hour()),
        latest_per_hour: sum(account_parts, |part| part.latest_per_hour()),
        expected_per_hour: None,
        peers: None,
        onset,
        ended,
        ongoing,
        seen_as: identity::seen_as(account_parts, &culprit),
        culprit,
        release: None,
        involved: cause.iter().filter_map(|part| involved(&accounts[part.account], part)).collect(),
        victims: Vec::new(),
        usd_per_month: None,
        bucket: None,
        pattern: None,
        waste: None,
        trigger: None,
        setting: None,
        examples: Vec::new(),
        reproduce: String::new(),
        status: None,
        mute: None,
        figures: Figures {
            others_calls: (everyones_calls - calls) as u64,
            credential: identity::credential(account_parts),
            limit: typical_call(&accounts[lead.account], lead).and_then(|call| limits.of(facts, call)).cloned(),
            ..what_the_input_shows(account_parts)
        },
        chart: Default::default(),
    }
}

struct Timing {
    onset: Option<Time>,
    ended: Option<Time>,
    ongoing: Option<bool>,
}

/// When the first culprit began, if each was seen to begin, and when the last one ended, if all have.
fn timing(lead: &Candidate, account_parts: &[AccountPart]) -> Timing {
    let lead_account = &account_parts[0];
    let culprits: Vec<&Candidate> = account_parts.iter().flat_map(|part| part.culprits.iter().copied()).collect();
    let ongoing = severity::is_ongoing(lead, culprits.iter().copied(), lead_account.is_timed());
    let has_onset = culprits.iter().all(|culprit| culprit.has_onset);
    let has_ended = ongoing == Some(false);
    Timing {
        onset: if has_onset { account_parts.iter().map(|part| part.onset).min() } else { None },
        ended: if has_ended { culprits.iter().map(|culprit| culprit.time.end).max() } else { None },
        ongoing,
    }
}

/// The lead's own figures, plus what the input can tell: whether it has times, errors and addresses, and for how long.
fn what_the_input_shows(account_parts: &[AccountPart]) -> Figures {
    let lead_account = &account_parts[0];
    let traffic = lead_account.traffic;
    let lead = lead_account.lead_culprit();
    let hours_in_window = |account_part: &AccountPart| {
        account_part.traffic.timeline.hours(&account_part.in_window).min(account_part.hours())
    };
    Figures {
        has_times: lead_account.is_timed(),
        logs_outcomes: traffic.first_interval_with_outcomes < lead_account.span.end,
        logs_outcomes_throughout: traffic.first_interval_with_outcomes <= lead_account.measured().start,
        has_addresses: lead_account.points.iter().any(|point| traffic.label_set(point)[Dim::SourceIp] != EMPTY),
        assumed_period: traffic.coverage.assumed_period,
        hours: account_parts.iter().map(AccountPart::hours).fold(0.0, f64::max),
        hours_in_window: account_parts.iter().map(hours_in_window).fold(0.0, f64::max),
        latest_hours: traffic.timeline.hours(&lead_account.latest()),
        lead_caller: lead.slice.caller().map(|caller| traffic.facts.show(caller)),
        ..lead.figures.clone()
    }
}

/// The cause's accounts, each once, with the lead's first.
fn accounts_of(accounts: &[Traffic], cause: &[Candidate]) -> Vec<String> {
    let mut seen = Set::default();
    let traffics = cause.iter().filter(|part| seen.insert(part.account)).map(|part| &accounts[part.account]);
    traffics.map(|traffic| traffic.facts.show(traffic.account)).collect()
}

/// The teams that own the cause's calls, most calls first.
fn teams(accounts: &[Traffic], cause: &[Candidate]) -> Vec<String> {
    let mut calls: Map<Sym, f64> = Map::default();
    for part in cause {
        let traffic = &accounts[part.account];
        for point in part.blamed_points(traffic) {
            *calls.entry(traffic.label_set(point)[Dim::Team]).or_default() += point.calls;
        }
    }
    let facts = accounts[0].facts;
    facts.ranked(calls).into_iter().filter_map(|(team, _)| facts.show_if_known(team)).collect()
}

/// Describes a candidate that was joined to the cause's lead. `None` if it has no correlation, or no single caller.
fn involved(traffic: &Traffic, part: &Candidate) -> Option<Involved> {
    Some(Involved {
        correlation: part.correlation?,
        caller: traffic.facts.show(part.slice.caller()?),
        account: traffic.facts.show(traffic.account),
        operation: traffic.facts.show(part.slice.operation()),
        per_hour: traffic.series(part.counted_points(traffic)).rate(part.span()),
    })
}

/// The label set of the lead's busiest data point of its main operation, which decides the limit that applies.
fn typical_call<'a>(traffic: &'a Traffic, lead: &Candidate) -> Option<&'a LabelSet> {
    let points = lead.counted_points(traffic).into_iter().filter(|point| point.operation == lead.slice.operation());
    let during = points.filter(|point| lead.span().contains(&point.at));
    during.max_by(|a, b| a.calls.total_cmp(&b.calls)).map(|point| traffic.label_set(point))
}
