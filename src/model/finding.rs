//! One cause, with its culprit, figures and victims. It is plain data, which `report` words. Field names are JSON keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evidence::{ChartData, DetectionRule, Figures, SuppressionReason};
use super::limits::Bucket;
use super::trigger::Trigger;
use super::waste::{FindingWaste, Pattern, Setting};
use super::{Dim, Directory, ShownCall, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn label(self) -> &'static str {
        match self {
            Severity::Info => "INFO",
            Severity::Warning => "WARNING",
            Severity::Critical => "CRITICAL",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Runaway,
    Errors,
    Silence,
    /// Members that each behave as usual, and whose sum is the problem.
    Fleet,
    /// Calls are being throttled, and no caller explains it.
    Throttling,
    Budget,
    /// A rate limit that is nearly used up, or soon will be.
    Limit,
    /// Calls that a well-made client would not make, whether or not they are new.
    Waste,
}

impl Kind {
    /// Whether it is about making too many calls. One cause can change from one of these kinds to another.
    pub fn is_excess(self) -> bool {
        matches!(self, Kind::Runaway | Kind::Errors | Kind::Fleet)
    }

    /// Whether it is about a level that is measured in the window, and not about an incident with a start and an end.
    pub fn is_budget_or_limit(self) -> bool {
        matches!(self, Kind::Budget | Kind::Limit)
    }
}

/// Where a finding, or a source, stands in the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    New,
    Ongoing,
    Worse,
    /// It has another error or culprit.
    Changed,
    Resolved,
    Reopened,
    // Of a source.
    Stale,
    Recovered,
    /// Of a message that only tries a route.
    Test,
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Status::New => "new",
            Status::Ongoing => "ongoing",
            Status::Worse => "worse",
            Status::Changed => "changed",
            Status::Resolved => "resolved",
            Status::Reopened => "reopened",
            Status::Stale => "stale",
            Status::Recovered => "recovered",
            Status::Test => "test",
        }
    }

    pub fn is_resolved_or_recovered(self) -> bool {
        matches!(self, Status::Resolved | Status::Recovered)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub caller: String,
    pub account: String,
    /// Its throttled calls in the window.
    pub calls: u64,
    pub throttled_share: f64,
    pub usual_throttled_share: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peers {
    pub count: usize,
    pub median_per_hour: f64,
}

/// Why another caller is part of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Correlation {
    /// It runs the same program and version, or has the same role.
    Alike,
    /// It writes to the same object.
    Fight,
    /// It is the same process, under another agent or credential.
    Process,
    /// It began to fail in the same way at the same time.
    Outage,
    /// It only reacts to the culprit.
    Effect,
}

#[derive(Clone, Debug, Serialize)]
pub struct Involved {
    pub caller: String,
    pub account: String,
    pub operation: String,
    #[serde(rename = "tie")]
    pub correlation: Correlation,
    pub per_hour: f64,
}

/// A version that makes more calls than the one it replaced.
#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub agent: String,
    pub previous: String,
    /// Its calls over those that the previous version made in the same places. `None` if it made none.
    #[serde(rename = "times")]
    pub ratio_to_previous: Option<f64>,
    /// How many accounts run the program, at any version.
    pub accounts_running: usize,
    /// The accounts, or in a single account the members, that still run another version.
    pub not_upgraded: Vec<String>,
}

/// A mute that covers a finding, and whether it has lapsed.
#[derive(Clone, Debug)]
pub struct AppliedMute {
    pub reason: String,
    pub expires: Time,
    pub expired: bool,
    /// The mute's ceiling, if the finding is above it.
    pub exceeded: Option<f64>,
}

impl AppliedMute {
    /// Whether the mute still silences the finding.
    pub fn is_active(&self) -> bool {
        !self.expired && self.exceeded.is_none()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: String,
    pub kind: Kind,
    #[serde(rename = "basis")]
    pub rule: DetectionRule,
    pub severity: Severity,
    /// Why it is only `info`.
    #[serde(rename = "excuse")]
    pub suppression: Option<SuppressionReason>,
    pub provider: String,
    /// The worst of `accounts`.
    pub account: String,
    pub account_name: Option<String>,
    pub accounts: Vec<String>,
    /// Whose calls they are: the team with the most of them, and all.
    pub team: Option<String>,
    pub teams: Vec<String>,
    pub region: Option<String>,
    pub operation: String,
    /// Every operation involved, the main one first.
    pub operations: Vec<String>,
    pub error: Option<String>,
    pub resources: Vec<String>,
    /// The culprit's attempts at the main operation, in the part of the incident that lies in the window.
    pub calls: u64,
    /// How many of those were throttled.
    pub throttled: u64,
    /// `calls` as a share of everyone's attempts at that operation.
    pub share: f64,
    /// Over the whole incident, whatever the window.
    pub per_hour: f64,
    /// The same over the incident's last part.
    pub latest_per_hour: f64,
    pub expected_per_hour: Option<f64>,
    pub peers: Option<Peers>,
    pub onset: Option<Time>,
    pub ended: Option<Time>,
    pub ongoing: Option<bool>,
    /// What identifies the cause, and nothing narrower.
    pub culprit: BTreeMap<Dim, String>,
    /// What else nearly all of its calls share. It helps to find the culprit, but others may share it too.
    pub seen_as: BTreeMap<Dim, String>,
    pub release: Option<Release>,
    pub involved: Vec<Involved>,
    pub victims: Vec<Victim>,
    /// What fixing it saves, if that is worth saying.
    pub usd_per_month: Option<f64>,
    /// Set for a finding about a rate limit.
    pub bucket: Option<Bucket>,
    /// What the culprit does wrong, where the requests show it.
    pub pattern: Option<Pattern>,
    #[serde(skip)]
    pub waste: Option<FindingWaste>,
    /// The related change that came just before it.
    pub trigger: Option<Trigger>,
    /// What governs these calls, in a program that is known.
    pub setting: Option<Setting>,
    /// Its last few calls.
    #[serde(skip)]
    pub examples: Vec<ShownCall>,
    pub reproduce: String,
    pub status: Option<Status>,
    #[serde(skip)]
    pub directory: Directory,
    #[serde(skip)]
    pub mute: Option<AppliedMute>,
    #[serde(skip)]
    pub figures: Figures,
    #[serde(skip)]
    pub chart: ChartData,
}

/// The narrowest name that identifies a culprit.
pub fn name_of(culprit: &BTreeMap<Dim, String>) -> Option<&str> {
    [Dim::Principal, Dim::Caller, Dim::ShortAgent].iter().find_map(|dim| culprit.get(dim)).map(String::as_str)
}

impl Finding {
    pub fn who(&self) -> Option<&str> {
        name_of(&self.culprit)
    }

    pub fn is_muted(&self) -> bool {
        self.mute.as_ref().is_some_and(AppliedMute::is_active)
    }

    /// The greater of its mean rate and its latest.
    pub fn worst_per_hour(&self) -> f64 {
        self.per_hour.max(self.latest_per_hour)
    }

    /// Whether it should make a person look.
    pub fn is_alerting(&self) -> bool {
        self.severity > Severity::Info && !self.is_muted()
    }
}
