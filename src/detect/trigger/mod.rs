//! The write that came just before an incident and is linked to it. In a busy account something has always just changed,
//! so nearness in time is no link.

mod aws;
mod footprint;
mod kubernetes;
mod paths;
mod resource_name;

use anyhow::Result;
use rayon::prelude::*;

use super::aws::REGION_OF_IAM;
use super::candidate::Candidate;
use super::onset::calls_since_start;
use super::params;
use crate::model::evidence::SuppressionReason;
use crate::model::trigger::{NoTrigger, TriggerLink};
use crate::model::{Correlation, Dim, Fields, HOUR, Kind, MINUTE, Provider, Set, StoredCall, Time, Window};
use crate::traffic::{CallLookup, CallQuery, Samples, Traffic, Writes};
use footprint::{Footprint, FootprintPlan, onset_window};
use resource_name::{Changed, Dependency, ResourceName};

/// Operations with one of these words take something away.
const REMOVALS: [&str; 5] = ["delet", "destroy", "disable", "terminate", "deregister"];

pub struct LinkedWrite {
    pub write: StoredCall,
    pub link: TriggerLink,
    /// What it changed, as it spelled that.
    pub resource: String,
    pub is_removal: bool,
    /// From the write to the incident's first call.
    pub delay: i64,
}

/// For each cause, its trigger or why it has none. `None` for one that no change could have begun.
pub fn find(
    accounts: &[Traffic],
    causes: &[&[Candidate]],
    lookup: &dyn CallLookup,
) -> Result<Vec<Option<Result<LinkedWrite, NoTrigger>>>> {
    let incidents: Vec<Option<Incident>> = causes.par_iter().map(|cause| Incident::of(accounts, cause)).collect();
    let plans = incidents.iter().flatten().flat_map(|incident| &incident.plans);
    let queries: Vec<CallQuery> = plans.flat_map(|plan| plan.queries.clone()).collect();
    let answers = lookup.samples(&queries)?;

    let times: Vec<(Provider, Window)> =
        incidents.iter().flatten().map(|incident| (incident.provider, incident.time_of_writes())).collect();
    let writes = lookup.writes(&times, is_change)?;
    let changed_by_write: Vec<Vec<Changed>> = writes.calls.par_iter().map(changed).collect();

    let mut unread = &answers[..];
    let mut found = Vec::new();
    for incident in &incidents {
        let Some(incident) = incident else {
            found.push(None);
            continue;
        };
        let query_count: usize = incident.plans.iter().map(|plan| plan.queries.len()).sum();
        let (own, rest) = unread.split_at(query_count);
        unread = rest;
        found.push(Some(incident.trigger(own, &writes, &changed_by_write)));
    }
    Ok(found)
}

fn is_change(provider: Provider, fields: &Fields) -> bool {
    match provider {
        Provider::Aws => aws::is_change(fields),
        Provider::Kubernetes => kubernetes::is_change(fields),
        Provider::Azure | Provider::Gcp => true,
    }
}

fn changed(write: &StoredCall) -> Vec<Changed> {
    match write.provider {
        Provider::Aws => aws::changed(write),
        Provider::Kubernetes => kubernetes::changed(write),
        Provider::Azure | Provider::Gcp => paths::changed(write),
    }
}

fn is_removal(write: &StoredCall) -> bool {
    let operation = write[Dim::Operation].to_lowercase();
    REMOVALS.iter().any(|word| operation.contains(word))
}

/// Tools tag whatever they touch, just after the change that matters.
fn is_about_tags(operation: &str) -> bool {
    operation.contains("Tag") || operation.contains("/tags/")
}

/// A cause, in the account where it began.
struct Incident<'a> {
    traffic: &'a Traffic<'a>,
    provider: Provider,
    cause: &'a [Candidate],
    /// The culprit that began first.
    first: &'a Candidate,
    /// The plan for `first`, and then those of the other culprits.
    plans: Vec<FootprintPlan<'a>>,
}

/// When an incident began, as far as its calls tell.
struct Start {
    likeliest: Time,
    /// No later write can have set it off.
    latest: Time,
}

impl<'a> Incident<'a> {
    /// `None` for a cause that gets no trigger: one that is suppressed, blames no caller, or has no onset. A cause that
    /// is suppressed as newly logged does get one.
    fn of(accounts: &'a [Traffic<'a>], cause: &'a [Candidate]) -> Option<Incident<'a>> {
        let lead = &cause[0];
        let is_reported = lead.is_alerting() || lead.suppression == Some(SuppressionReason::NewlyLogged);
        if !is_reported || lead.kind.is_level() || !lead.has_culprit() {
            return None;
        }
        let mut culprits: Vec<&Candidate> = cause.iter().filter(|part| part.is_counted()).collect();
        if !culprits.iter().all(|part| part.has_onset) {
            return None;
        }
        culprits.retain(|part| part.time.overlaps(lead.time));
        culprits.sort_by_key(|part| part.time.start);
        let first = *culprits.first()?;
        let traffic = &accounts[first.account];
        let here = culprits.into_iter().filter(|part| part.account == first.account).take(params::CULPRITS_LINKED);
        let provider = Provider::named(traffic.facts.name(traffic.provider))?;
        let plans = here.map(|culprit| FootprintPlan::of(traffic, culprit)).collect();
        Some(Incident { traffic, provider, cause, first, plans })
    }

    /// The time whose writes are looked up: from an hour before the onset window until a little after it. That reaches
    /// further back than a trigger can be, to show which writes are routine.
    fn time_of_writes(&self) -> Window {
        let onset_window = onset_window(self.traffic, self.first);
        Window::new(onset_window.start - HOUR, onset_window.end + params::TRIGGER_WITHIN)
    }

    /// The latest write just before the incident that changed something it depends on, and is not routine. `answers`
    /// are those to its queries, and `changed` has an entry for each of `writes`.
    fn trigger(
        &self,
        answers: &[Samples],
        writes: &Writes,
        changed: &[Vec<Changed>],
    ) -> Result<LinkedWrite, NoTrigger> {
        let onset_window = onset_window(self.traffic, self.first);
        let lead_up = Window::new(onset_window.start - params::TRIGGER_WITHIN, onset_window.end);
        // The first query is for the first culprit's main operation in the onset window.
        let start = self.start(&answers[0].times).ok_or(NoTrigger::OnlyCounts(lead_up))?;
        let first_write_from = |time: Time| writes.calls.partition_point(|write| write.time < time);
        let last_hour = first_write_from(start.likeliest - HOUR)..first_write_from(start.latest + 1);

        let footprints = self.footprints(answers);
        let dependencies = self.dependencies(&footprints, &changed[last_hour.clone()]);
        let recent = first_write_from(start.likeliest - params::TRIGGER_WITHIN)..last_hour.end;
        for at in recent.rev() {
            let write = &writes.calls[at];
            let Some((link, resource)) = link(write, &changed[at], &dependencies) else { continue };
            if self.could_be_trigger(write, &footprints) && !is_routine(write, &writes.calls[last_hour.clone()]) {
                let delay = (start.likeliest - write.time).max(0);
                return Ok(LinkedWrite { write: write.clone(), link, resource, is_removal: is_removal(write), delay });
            }
        }
        Err(self.why_none(writes, start.likeliest))
    }

    /// When the incident began, from the `times` of the first culprit's calls in the onset window. `None` if none is
    /// stored.
    fn start(&self, times: &[Time]) -> Option<Start> {
        let episode = &self.first.episode;
        if self.first.kind == Kind::Silence {
            // It may have been stopped at any time until its next call was due.
            let gap = self.traffic.timeline.length(&episode.span) as f64 / episode.expected.max(1.0);
            let last = *times.last()?;
            return Some(Start { likeliest: last, latest: last + (gap as i64).min(params::TRIGGER_WITHIN) });
        }
        let calls = calls_since_start(episode, onset_window(self.traffic, self.first), times);
        let likeliest = *calls.first()?;
        let latest = *calls.get(params::BEGUN_BY_CALL - 1).or(calls.last())?;
        Some(Start { likeliest, latest })
    }

    fn footprints(&self, mut answers: &'a [Samples]) -> Vec<Footprint<'a>> {
        let mut footprints = Vec::new();
        for plan in &self.plans {
            let (own, rest) = answers.split_at(plan.queries.len());
            answers = rest;
            footprints.push(plan.footprint(own));
        }
        footprints
    }

    /// What the culprits depend on, and so what a trigger must have changed. `earlier` is what each write before the
    /// incident changed.
    fn dependencies(&self, footprints: &[Footprint], earlier: &[Vec<Changed>]) -> Vec<Dependency> {
        let of_culprit = |culprit: &Footprint| match self.provider {
            Provider::Aws => aws::dependencies(culprit, earlier.iter().map(Vec::as_slice)),
            Provider::Kubernetes => kubernetes::dependencies(culprit),
            Provider::Azure | Provider::Gcp => paths::dependencies(culprit),
        };
        let mut dependencies: Vec<Dependency> = footprints.iter().flat_map(of_culprit).collect();
        // What happened to one caller does not explain why several stopped or failed together.
        if self.cause.iter().any(|part| part.correlation == Some(Correlation::Outage)) {
            let by_culprit: Vec<Vec<Dependency>> = footprints.iter().map(of_culprit).collect();
            dependencies.retain(|dependency| by_culprit.iter().all(|own| depends_on(own, &dependency.resource_name)));
        }
        if self.first.is_first_of_its_operation(self.traffic) {
            dependencies.push(Dependency::new(TriggerLink::Logging, aws::logging()));
        }
        dependencies
    }

    fn could_be_trigger(&self, write: &StoredCall, footprints: &[Footprint]) -> bool {
        if write.provider != self.provider || self.is_by_culprit(write, footprints) {
            return false;
        }
        // A change of tags can set off only calls that are about tags.
        let operation = self.traffic.facts.name(self.first.slice.operation());
        is_about_tags(operation) || !is_about_tags(&write[Dim::Operation])
    }

    /// Whether a culprit made the write, which is then part of the incident and not its trigger.
    fn is_by_culprit(&self, write: &StoredCall, footprints: &[Footprint]) -> bool {
        let session = self.first.slice.value_of(Dim::Session).map(|session| self.traffic.facts.name(session));
        let is_its_principal =
            footprints.iter().any(|footprint| footprint.principals.contains(&&write[Dim::Principal]));
        // All of the footprints are from one account.
        is_its_principal
            && write[Dim::Account] == *footprints[0].account
            && session.is_none_or(|session| *session == write[Dim::Session])
    }

    fn why_none(&self, writes: &Writes, start: Time) -> NoTrigger {
        let traffic = self.traffic;
        let facts = self.traffic.facts;
        if traffic.scope.is_filtered {
            return NoTrigger::Filtered;
        }
        if writes.unknown_hours.contains(&(self.provider, start.floor(HOUR))) {
            return NoTrigger::OldFormat;
        }
        let mut regions = traffic.points.iter().map(|point| facts.name(traffic.label_set(point)[Dim::Region]));
        let lacks_iam = self.provider == Provider::Aws && !regions.any(|region| region == REGION_OF_IAM);
        NoTrigger::NoneLogged { lacks_iam }
    }
}

fn depends_on(dependencies: &[Dependency], resource_name: &ResourceName) -> bool {
    dependencies.iter().any(|dependency| dependency.resource_name.is(resource_name))
}

/// How a write is linked to the first of `dependencies` that it changed, and the name of what it changed.
fn link(write: &StoredCall, changed: &[Changed], dependencies: &[Dependency]) -> Option<(TriggerLink, String)> {
    for dependency in dependencies {
        let Some(found) = changed.iter().find(|it| it.resource_name.is(&dependency.resource_name)) else { continue };
        if dependency.only_if_removed && !is_removal(write) {
            continue;
        }
        // A deployment may be linked by its role, and is known by what was deployed.
        let named = if dependency.link == TriggerLink::Deploy { &changed[0] } else { found };
        return Some((dependency.link, named.spelling.clone()));
    }
    None
}

fn is_routine(write: &StoredCall, last_hour: &[StoredCall]) -> bool {
    let is_alike = |other: &&StoredCall| {
        [Dim::Principal, Dim::Operation, Dim::Resource, Dim::Related].iter().all(|dim| other[*dim] == write[*dim])
    };
    let minutes: Set<Time> = last_hour.iter().filter(is_alike).map(|other| other.time.floor(MINUTE)).collect();
    minutes.len() >= params::ROUTINE_MINUTES
}
