//! One change, as it is sent and as it waits in an outbox. Field names are JSON keys.

use serde::{Deserialize, Serialize};

use super::{Severity, Status, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub status: Status,
    /// A finding's id, or the name of a source.
    pub id: String,
    pub severity: Option<Severity>,
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
    pub summary: String,
    /// The sentence on its trigger, and what to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_it_began: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    pub at: Time,
    /// No `resolved` will follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub already_over: bool,
    /// The finding's JSON, for a route that takes it. It is kept as text, in which a number stays as it was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
}

impl Notice {
    pub fn of_source(status: Status, name: &str, summary: String, at: Time) -> Notice {
        Notice {
            status,
            id: name.to_owned(),
            severity: None,
            account: None,
            account_name: None,
            team: None,
            summary,
            why_it_began: None,
            fix: None,
            at,
            already_over: false,
            finding: None,
        }
    }

    /// Whether that day's report shows what it is about: a finding (only those have a severity) that is not resolved.
    pub fn is_in_report(&self) -> bool {
        self.severity.is_some() && !self.status.is_resolved_or_recovered()
    }
}
