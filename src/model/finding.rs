//! One cause, with its culprit, evidence and victims. Field names are JSON keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dim, Time, Window};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Kind::Runaway => "runaway",
            Kind::Errors => "failing",
            Kind::Silence => "gone silent",
            Kind::Fleet => "from a whole fleet",
            Kind::Throttling => "throttled",
            Kind::Budget => "over budget",
        }
    }
}

/// Where a finding stands in the nightly job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    New,
    Ongoing,
    Worse,
    Resolved,
    Reopened,
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Status::New => "new",
            Status::Ongoing => "ongoing",
            Status::Worse => "worse",
            Status::Resolved => "resolved",
            Status::Reopened => "reopened",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub caller: String,
    pub calls: u64,
    pub throttled_share: f64,
    pub usual_throttled_share: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peers {
    pub count: usize,
    pub median_per_hour: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: String,
    pub kind: Kind,
    pub severity: Severity,
    pub provider: String,
    pub account: String,
    pub region: Option<String>,
    pub operation: String,
    /// Every operation involved, the main one first.
    pub operations: Vec<String>,
    pub error: Option<String>,
    pub resources: Vec<String>,
    /// The culprit's calls of the main operation, in the part of the incident that lies in the window.
    pub calls: u64,
    /// The same as a share of everyone's calls of that operation.
    pub share: f64,
    pub per_hour: f64,
    /// The same over the incident's last few bins.
    pub latest_per_hour: f64,
    pub expected_per_hour: Option<f64>,
    pub peers: Option<Peers>,
    pub onset: Option<Time>,
    pub ended: Option<Time>,
    pub ongoing: Option<bool>,
    /// What pins the cause down, and nothing narrower.
    pub culprit: BTreeMap<Dim, String>,
    /// What else nearly all of its calls share. It helps to find the culprit, but others may share it too.
    pub seen_as: BTreeMap<Dim, String>,
    pub summary: String,
    /// What was seen, and what was expected and why.
    pub observed: String,
    pub normal: String,
    pub evidence: Vec<String>,
    pub victims: Vec<Victim>,
    pub not_known: Vec<String>,
    pub fixed_when: String,
    pub reproduce: String,
    pub muted: Option<String>,
    pub status: Option<Status>,
    #[serde(skip)]
    pub picture: Picture,
}

impl Finding {
    /// The narrowest name that identifies the culprit.
    pub fn who(&self) -> Option<&str> {
        [Dim::Principal, Dim::Caller].iter().find_map(|dim| self.culprit.get(dim)).map(String::as_str)
    }

    /// Whether it should make a person look.
    pub fn is_loud(&self) -> bool {
        self.severity > Severity::Info && self.muted.is_none()
    }

    /// The summary, and why the finding is not loud.
    pub fn aside(&self) -> String {
        let why = self.muted.as_ref().map(|reason| format!("Muted: {reason}.")).or(self.evidence.first().cloned());
        why.filter(|why| *why != self.summary).map_or(self.summary.clone(), |why| format!("{} {why}", self.summary))
    }

    pub fn state(&self) -> &'static str {
        match self.ongoing {
            Some(true) => ", still going",
            Some(false) => ", over",
            None => "",
        }
    }
}

/// The numbers behind a finding's chart. Series are calls an hour, one value for each of `bins`.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    /// Empty when the input has no times.
    pub bins: Vec<Window>,
    /// What the series count, such as `iam.GetUser`.
    pub scope: String,
    pub culprit: Vec<f64>,
    pub culprit_label: String,
    pub others_served: Vec<f64>,
    pub others_throttled: Vec<f64>,
    /// The usual height of the whole stack. Empty when nothing precedes the onset.
    pub usual: Vec<f64>,
    /// The share of the first victim's calls that was throttled; `None` where it made no calls.
    pub victim_throttled: Vec<Option<f64>>,
    /// The busiest peers, in calls per active hour.
    pub top_peers: Vec<(String, f64)>,
    /// Everyone else's calls of the operation, by caller.
    pub other_callers: Vec<(String, u64)>,
}
