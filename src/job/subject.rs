//! Whose calls a tracked finding is about, in names that outlast a run.
//!
//! A fingerprint is a principal and its short agent, such as `aws-sdk-go/1.54.6`. It identifies a culprit whose caller
//! has been given another name.
//! Format 1 is the oldest format of the alert state, which a store may still have.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::detect::Candidate;
use crate::detect::recovery::{Culprit, LastSeen};
use crate::model::{Dim, Facts, Finding, Kind, LabelSet, Time};
use crate::traffic::Traffic;

const PRINCIPALS_KEPT: usize = 3;
/// What tells one member of a caller from the rest.
const MEMBER_DIMS: [Dim; 3] = [Dim::Session, Dim::SourceIp, Dim::Namespace];

#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub account: String,
    pub region: Option<String>,
    pub operation: String,
    /// The other operations that its rates count.
    #[serde(default)]
    also_counted: Vec<String>,
    pub culprit: BTreeMap<Dim, String>,
    /// Its busiest principals with their agents. A caller's name can change from night to night; these do not.
    #[serde(rename = "prints")]
    fingerprints: BTreeSet<[String; 2]>,
    /// The same principals with their whole user agents, while its calls are at hand.
    #[serde(skip)]
    user_agents: Vec<[String; 2]>,
    pub expected_per_hour: Option<f64>,
    /// Its rate during the incident, or that of its avoidable calls. Alert states of format 1 have only that of the
    /// whole finding.
    #[serde(default)]
    level: Option<f64>,
}

/// The values that say who makes a part's calls.
fn culprit_of(part: &Candidate, facts: &Facts) -> BTreeMap<Dim, String> {
    let matchers = part.slice.matchers.iter();
    let of_who = matchers.filter(|(dim, _)| !matches!(dim, Dim::Error | Dim::Service | Dim::Region));
    of_who.map(|&(dim, value)| (dim, facts.show(value))).collect()
}

impl Subject {
    /// Describes one part of a finding by name, so that a later pass can find its calls.
    pub fn of(traffic: &Traffic, part: &Candidate, finding: &Finding, is_only_part: bool) -> Subject {
        let facts = traffic.facts;
        let span = part.span();
        // The finding's expected rate is of the whole cause, so each of several parts needs its own. A part with no
        // onset was there all along, and has no normal rate to go back to.
        let expected_per_hour = if is_only_part {
            finding.expected_per_hour
        } else if part.has_onset {
            Some(part.episode.expected_calls / traffic.timeline.hours(span))
        } else {
            None
        };
        let level = match part.kind {
            // Waste is measured by its avoidable calls alone, and its episode has their rate.
            Kind::Waste => part.episode.level,
            _ => traffic.series(part.counted_points(traffic)).rate(span),
        };
        let after_the_main_operation = &part.counted_operations()[1..];
        let mut subject = Subject {
            account: facts.show(traffic.account),
            region: finding.region.clone(),
            operation: facts.show(part.slice.operation()),
            also_counted: after_the_main_operation.iter().map(|operation| facts.show(*operation)).collect(),
            culprit: culprit_of(part, facts),
            fingerprints: BTreeSet::new(),
            user_agents: Vec::new(),
            expected_per_hour,
            level: Some(level),
        };
        if part.names_caller() {
            subject.add_fingerprints(traffic, part);
        }
        subject
    }

    /// Records the part's busiest principals, each with its main short agent, as fingerprints. Their whole user agents
    /// are kept too, but only to match subjects of format 1, which may have shortened an agent differently.
    fn add_fingerprints(&mut self, traffic: &Traffic, part: &Candidate) {
        let points = part.slice.points(traffic);
        let with_week_before = traffic.week_before(part.span()).start..part.span().end;
        let busiest = traffic.split(points.iter().copied(), &with_week_before, Dim::Principal);
        for (principal, _) in busiest.into_iter().take(PRINCIPALS_KEPT) {
            let own = points.iter().copied().filter(|point| traffic.label_set(point)[Dim::Principal] == principal);
            let short_agent = traffic.top_value(own.clone(), &with_week_before, Dim::ShortAgent);
            let user_agent = traffic.top_value(own, &with_week_before, Dim::UserAgent);
            self.fingerprints.insert([principal, short_agent].map(|name| traffic.facts.show(name)));
            self.user_agents.push([principal, user_agent].map(|name| traffic.facts.show(name)));
        }
    }

    /// Whether this subject is from an alert state of format 1, and has this principal and user agent.
    ///
    /// Format 1 may have picked a different word as the short agent, so all of `user_agent` is searched for it.
    /// For `aws-sdk-go/1.41.4 (linux) amazon-ssm-agent/`, it stored the SDK's name and not the program's.
    fn has_format_1_fingerprint(&self, principal: &str, user_agent: &str) -> bool {
        let is_of_format_1 = self.level.is_none();
        if !is_of_format_1 {
            return false;
        }
        self.fingerprints.iter().any(|[stored_principal, stored_agent]| {
            stored_principal == principal && user_agent.to_lowercase().contains(stored_agent)
        })
    }

    /// Whether `other`, whose finding is about `other_operations`, is the same culprit. Its main operation may differ
    /// from one night to the next, and so may its session while the finding `is_open`.
    pub fn is_same_culprit(&self, other: &Subject, other_operations: &[String], is_open: bool) -> bool {
        if self.account != other.account {
            return false;
        }
        let shares_operation = self.operation == other.operation || other_operations.contains(&self.operation);
        if !shares_operation {
            return false;
        }
        let is_same_caller =
            self.culprit.get(&Dim::Caller) == other.culprit.get(&Dim::Caller) || self.shares_fingerprint(other);
        is_same_caller && self.agrees_on(Dim::Principal, other) && (is_open || self.agrees_on(Dim::Session, other))
    }

    /// Whether both culprits have the same value of `dim`, or either has none.
    fn agrees_on(&self, dim: Dim, other: &Subject) -> bool {
        match (self.culprit.get(&dim), other.culprit.get(&dim)) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => true,
        }
    }

    /// Whether this stored subject shares a fingerprint with `other`, which is of the present pass.
    pub fn shares_fingerprint(&self, other: &Subject) -> bool {
        if !self.fingerprints.is_disjoint(&other.fingerprints) {
            return true;
        }
        // If `self` is of format 1, it may have another name for the same agent, so whole user agents are tried too.
        other.user_agents.iter().any(|[principal, user_agent]| self.has_format_1_fingerprint(principal, user_agent))
    }

    /// Whether a label set has the culprit's value for each of `dims` in which it has one.
    fn matches(&self, facts: &Facts, label_set: &LabelSet, dims: &[Dim]) -> bool {
        dims.iter().all(|dim| self.culprit.get(dim).is_none_or(|name| facts.shown(label_set[*dim]) == name))
    }

    /// Whether a label set is of the culprit's calls of its main operation.
    pub fn covers(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        facts.shown(label_set[Dim::Account]) == self.account
            && facts.shown(label_set[Dim::Operation]) == self.operation
            && self.is_caller(facts, label_set)
            && self.is_member(facts, label_set)
    }

    /// Replaces each of its names with what `show` gives for it.
    pub fn replace_names(&mut self, show: impl Fn(&str) -> String) {
        self.fingerprints =
            self.fingerprints.iter().map(|fingerprint| fingerprint.each_ref().map(|name| show(name))).collect();
        for name in self.culprit.values_mut() {
            *name = show(name);
        }
        self.account = show(&self.account);
    }

    /// What the test for recovery needs to know of this culprit. `per_hour` is the rate of the whole finding, which is
    /// used if the subject has none of its own.
    pub fn as_last_seen(&self, kind: Kind, per_hour: f64, time: Time) -> LastSeen<'_> {
        LastSeen {
            culprit: self,
            kind,
            time,
            incident_per_hour: self.level.unwrap_or(per_hour),
            usual_per_hour: self.expected_per_hour,
        }
    }
}

impl Culprit for Subject {
    /// Whether a label set has the culprit's caller and principal or, since a caller's name can change from one pass to
    /// the next, one of its fingerprints.
    fn is_caller(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        if self.matches(facts, label_set, &[Dim::Caller, Dim::Principal]) {
            return true;
        }
        let principal = facts.shown(label_set[Dim::Principal]);
        let agent = facts.shown(label_set[Dim::ShortAgent]);
        self.fingerprints.iter().any(|fingerprint| *fingerprint == [principal, agent])
            || self.has_format_1_fingerprint(principal, facts.shown(label_set[Dim::UserAgent]))
    }

    fn is_member(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        self.matches(facts, label_set, &MEMBER_DIMS)
    }

    fn is_in_region(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        self.region.as_ref().is_none_or(|region| facts.shown(label_set[Dim::Region]) == region)
    }

    fn is_counted_operation(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        let operation = facts.shown(label_set[Dim::Operation]);
        operation == self.operation || self.also_counted.iter().any(|other| other == operation)
    }
}
