//! What the nightly run says of a finding that has changed.

use super::wording::{self, kind_label};
use crate::model::words::about;
use crate::model::{Finding, Kind, Time};

/// As much of an announced finding as is kept from night to night.
pub struct Remembered<'a> {
    pub id: &'a str,
    pub kind: Kind,
    pub account: &'a str,
    pub operation: &'a str,
    pub who: Option<&'a str>,
    /// How many more culprits it had.
    pub others: usize,
    pub last_seen: Time,
    pub latest_per_hour: Option<f64>,
}

impl Remembered<'_> {
    fn what(&self) -> String {
        let who = self.who.map(|name| format!(" by {name}")).unwrap_or_default();
        let others = if self.others > 0 { format!(" and {} more", self.others) } else { String::new() };
        format!("{} {}{who}{others}", self.operation, kind_label(self.kind))
    }
}

pub fn raised(finding: &Finding) -> String {
    wording::summary(finding) + if finding.ongoing == Some(false) { " It is already over." } else { "" }
}

/// `heir` is the finding that has its calls now.
pub fn resolved(it: &Remembered, heir: Option<&str>) -> String {
    if it.kind == Kind::Budget {
        return format!("{} is over.", it.what());
    }
    let rate = it
        .latest_per_hour
        .filter(|_| it.kind != Kind::Silence)
        .map(|rate| format!(", at about {} calls an hour", about(rate)));
    let state =
        heir.map_or("is over".into(), |id| format!("has stopped, but is not fixed: the calls moved to finding {id}"));
    format!("{} {state}. It was last seen {}{}.", it.what(), it.last_seen.readable(), rate.unwrap_or_default())
}

pub fn still_open(it: &Remembered) -> String {
    format!("Finding {} ({}, account {}) stays open: no newer data shows it to be over.", it.id, it.what(), it.account)
}
