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
    // All the incidents are looked up together, and the answers come in the order of the queries.
    let plans = incidents.iter().flatten().flat_map(|incident| &incident.plans);
    let queries: Vec<CallQuery> = plans.flat_map(|plan| plan.queries.clone()).collect();
    let answers = lookup.samples(&queries)?;

    let write_windows: Vec<(Provider, Window)> =
        incidents.iter().flatten().map(|incident| (incident.provider, incident.time_of_writes())).collect();
    let writes = lookup.writes(&write_windows, is_change)?;
    let changed_by_write: Vec<Vec<Changed>> = writes.calls.par_iter().map(changed).collect();

    let mut answers_left = &answers[..];
    let mut triggers = Vec::new();
    for incident in &incidents {
        let Some(incident) = incident else {
            triggers.push(None);
            continue;
        };
        let query_count: usize = incident.plans.iter().map(|plan| plan.queries.len()).sum();
        let (own_answers, rest) = answers_left.split_at(query_count);
        answers_left = rest;
        triggers.push(Some(incident.trigger(own_answers, &writes, &changed_by_write)));
    }
    Ok(triggers)
}

/// Whether a successful write could be a trigger. Writes that are ordinary work, or only react to others, are not.
fn is_change(provider: Provider, fields: &Fields) -> bool {
    match provider {
        Provider::Aws => aws::is_change(fields),
        Provider::Kubernetes => kubernetes::is_change(fields),
        // No kind of write is ruled out in advance for these providers.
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
    first_culprit: &'a Candidate,
    /// The plan for `first_culprit`, and then those of the other culprits.
    plans: Vec<FootprintPlan<'a>>,
}

/// When an incident began, as far as its calls tell.
struct Start {
    likeliest: Time,
    /// No later write can have set it off.
    latest: Time,
}

impl<'a> Incident<'a> {
    /// `None` for a cause that gets no trigger: one that is suppressed, is a budget or a limit, blames no caller, or
    /// has no onset.
    fn of(accounts: &'a [Traffic<'a>], cause: &'a [Candidate]) -> Option<Incident<'a>> {
        let lead = &cause[0];
        // A newly logged cause is suppressed, but gets a trigger to show which write changed the logging.
        let is_alerting_or_newly_logged =
            lead.is_alerting() || lead.suppression == Some(SuppressionReason::NewlyLogged);
        if !is_alerting_or_newly_logged || lead.kind.is_budget_or_limit() || !lead.names_caller() {
            return None;
        }
        let mut culprits: Vec<&Candidate> = cause.iter().filter(|candidate| candidate.is_culprit()).collect();
        if !culprits.iter().all(|culprit| culprit.has_onset) {
            return None;
        }
        // The incident begins with the earliest culprit that overlaps the lead, and is in that one's account.
        culprits.retain(|culprit| culprit.time.overlaps(lead.time));
        culprits.sort_by_key(|culprit| culprit.time.start);
        let first_culprit = *culprits.first()?;
        let traffic = &accounts[first_culprit.account];
        let provider = Provider::named(traffic.facts.name(traffic.provider))?;
        let in_account = culprits.into_iter().filter(|culprit| culprit.account == first_culprit.account);
        let plans =
            in_account.take(params::CULPRITS_LINKED).map(|culprit| FootprintPlan::of(traffic, culprit)).collect();
        Some(Incident { traffic, provider, cause, first_culprit, plans })
    }

    /// The time whose writes are looked up: from an hour before the onset window until a little after it. That reaches
    /// further back than a trigger can be, to show which writes are routine.
    fn time_of_writes(&self) -> Window {
        let onset_window = onset_window(self.traffic, self.first_culprit);
        Window::new(onset_window.start - HOUR, onset_window.end + params::TRIGGER_WITHIN)
    }

    /// The latest write just before the incident that changed something it depends on, and is not routine. `answers`
    /// are those to its queries, and `changed_by_write` has an entry for each of `writes`.
    fn trigger(
        &self,
        answers: &[Samples],
        writes: &Writes,
        changed_by_write: &[Vec<Changed>],
    ) -> Result<LinkedWrite, NoTrigger> {
        // The first query is for the first culprit's main operation in the onset window.
        let onset_samples = &answers[0];
        let Some(start) = self.start(&onset_samples.times) else {
            // The store has only counts for that time, so the start cannot be dated.
            let onset_window = onset_window(self.traffic, self.first_culprit);
            let lead_up = Window::new(onset_window.start - params::TRIGGER_WITHIN, onset_window.end);
            return Err(NoTrigger::OnlyCounts(lead_up));
        };
        // The indices of the writes from `lead_time` before the start until the latest time that a trigger can have.
        let writes_within = |lead_time: i64| {
            let index_at = |time: Time| writes.calls.partition_point(|write| write.time < time);
            index_at(start.likeliest - lead_time)..index_at(start.latest + 1)
        };
        let last_hours_writes = &writes.calls[writes_within(HOUR)];
        let footprints = self.footprints(answers);
        // A write that is too early to be the trigger can still show a dependency, such as a task definition's role.
        let dependencies = self.dependencies(&footprints, &changed_by_write[writes_within(HOUR)]);

        for at in writes_within(params::TRIGGER_WITHIN).rev() {
            let write = &writes.calls[at];
            let Some((link, resource)) = link(write, &changed_by_write[at], &dependencies) else { continue };
            if self.could_be_trigger(write, &footprints) && !is_routine(write, last_hours_writes) {
                let delay = (start.likeliest - write.time).max(0);
                return Ok(LinkedWrite { write: write.clone(), link, resource, is_removal: is_removal(write), delay });
            }
        }
        Err(self.why_none(writes, start.likeliest))
    }

    /// When the incident began, from the `times` of the first culprit's calls in the onset window. `None` if none is
    /// stored.
    fn start(&self, times: &[Time]) -> Option<Start> {
        let episode = &self.first_culprit.episode;
        if self.first_culprit.kind == Kind::Silence {
            let last_call = *times.last()?;
            let silence_length = self.traffic.timeline.length(&episode.span) as f64;
            let usual_gap_between_calls = (silence_length / episode.expected_calls.max(1.0)) as i64;
            // The caller may have been stopped at any time until its next call was due.
            let latest = last_call + usual_gap_between_calls.min(params::TRIGGER_WITHIN);
            return Some(Start { likeliest: last_call, latest });
        }
        let call_times = calls_since_start(episode, onset_window(self.traffic, self.first_culprit), times);
        let likeliest = *call_times.first()?;
        // The first call may still be an ordinary one, but a few calls later the incident has surely begun.
        let latest = *call_times.get(params::BEGUN_BY_CALL - 1).or(call_times.last())?;
        Some(Start { likeliest, latest })
    }

    /// Each culprit's footprint. `answers` are those to the queries of all the plans, in order.
    fn footprints(&self, mut answers: &'a [Samples]) -> Vec<Footprint<'a>> {
        let mut footprints = Vec::new();
        for plan in &self.plans {
            let (own, rest) = answers.split_at(plan.queries.len());
            answers = rest;
            footprints.push(plan.footprint(own));
        }
        footprints
    }

    /// What the culprits depend on, and so what a trigger must have changed. `earlier_writes` has what each write
    /// before the incident changed.
    fn dependencies(&self, footprints: &[Footprint], earlier_writes: &[Vec<Changed>]) -> Vec<Dependency> {
        let of_culprit = |culprit: &Footprint| match self.provider {
            Provider::Aws => aws::dependencies(culprit, earlier_writes.iter().map(Vec::as_slice)),
            Provider::Kubernetes => kubernetes::dependencies(culprit),
            Provider::Azure | Provider::Gcp => paths::dependencies(culprit),
        };
        let mut dependencies: Vec<Dependency> = footprints.iter().flat_map(of_culprit).collect();
        // What happened to one caller does not explain why several stopped or failed together, so only what they all
        // depend on is kept.
        if self.cause.iter().any(|part| part.correlation == Some(Correlation::Outage)) {
            let by_culprit: Vec<Vec<Dependency>> = footprints.iter().map(of_culprit).collect();
            dependencies.retain(|dependency| by_culprit.iter().all(|own| depends_on(own, &dependency.resource_name)));
        }
        // An operation that was never seen before may only have begun to be logged.
        if self.first_culprit.is_first_of_its_operation(self.traffic) {
            dependencies.push(Dependency::new(TriggerLink::Logging, aws::logging()));
        }
        dependencies
    }

    fn could_be_trigger(&self, write: &StoredCall, footprints: &[Footprint]) -> bool {
        if write.provider != self.provider || self.is_by_culprit(write, footprints) {
            return false;
        }
        // A change of tags can set off only calls that are about tags.
        let operation = self.traffic.facts.name(self.first_culprit.slice.operation());
        is_about_tags(operation) || !is_about_tags(&write[Dim::Operation])
    }

    /// Whether a culprit made the write, which is then part of the incident and not its trigger.
    fn is_by_culprit(&self, write: &StoredCall, footprints: &[Footprint]) -> bool {
        let is_its_principal =
            footprints.iter().any(|footprint| footprint.principals.contains(&&write[Dim::Principal]));
        // All of the footprints are from one account.
        let is_its_account = write[Dim::Account] == *footprints[0].account;
        // If only one session is blamed, the principal's other sessions are somebody else.
        let blamed_session =
            self.first_culprit.slice.value_of(Dim::Session).map(|session| self.traffic.facts.name(session));
        is_its_principal && is_its_account && blamed_session.is_none_or(|session| *session == write[Dim::Session])
    }

    /// Why no trigger was found for an incident that began at `start`.
    fn why_none(&self, writes: &Writes, start: Time) -> NoTrigger {
        let traffic = self.traffic;
        let facts = self.traffic.facts;
        if traffic.scope.is_filtered {
            return NoTrigger::Filtered;
        }
        // An older format of the store did not record which calls are writes.
        let is_in_old_format = writes.hours_in_old_format.contains(&(self.provider, start.floor(HOUR)));
        if is_in_old_format {
            return NoTrigger::OldFormat;
        }
        let mut regions = traffic.points.iter().map(|point| facts.name(traffic.label_set(point)[Dim::Region]));
        let lacks_iam = self.provider == Provider::Aws && !regions.any(|region| region == REGION_OF_IAM);
        NoTrigger::NoneLogged { lacks_iam }
    }
}

fn depends_on(dependencies: &[Dependency], resource_name: &ResourceName) -> bool {
    dependencies.iter().any(|dependency| dependency.resource_name.may_be(resource_name))
}

/// How a write is linked to the first of `dependencies` that it changed, and the name of what it changed.
fn link(write: &StoredCall, changed: &[Changed], dependencies: &[Dependency]) -> Option<(TriggerLink, String)> {
    for dependency in dependencies {
        let Some(matched) = changed.iter().find(|it| it.resource_name.may_be(&dependency.resource_name)) else {
            continue;
        };
        if dependency.only_if_removed && !is_removal(write) {
            continue;
        }
        // A deployment may have matched by its role, but is shown as what was deployed, which a write names first.
        let shown = if dependency.link == TriggerLink::Deploy { &changed[0] } else { matched };
        return Some((dependency.link, shown.spelling.clone()));
    }
    None
}

/// Whether the same write was made in so many minutes of the last hour that it is no change.
fn is_routine(write: &StoredCall, last_hour: &[StoredCall]) -> bool {
    let is_alike = |other: &&StoredCall| {
        [Dim::Principal, Dim::Operation, Dim::Resource, Dim::Related].iter().all(|dim| other[*dim] == write[*dim])
    };
    let minutes: Set<Time> = last_hour.iter().filter(is_alike).map(|other| other.time.floor(MINUTE)).collect();
    minutes.len() >= params::ROUTINE_MINUTES
}
