//! Whose a finding is: the routes that it concerns, and the part of it that is each one's.
//!
//! A finding's parts are the candidates that make up its cause, such as one for each account. A [`Receiver`] is a route
//! whose filter has been applied to this pass's label sets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::subject::Subject;
use crate::figures::Detected;
use crate::model::{Dim, Directory, Facts, Notice, Severity, Time};
use crate::traffic::Traffic;

/// A route, in one pass.
pub struct Receiver {
    pub name: String,
    pub min_severity: Severity,
    /// The label sets that it receives, by their numbers. `None` is all of them, and the sources too.
    pub selected: Option<Vec<bool>>,
}

/// The worst part of a cause that has calls of one route.
#[derive(Clone, Serialize, Deserialize)]
pub struct RoutedPart {
    pub subject: Subject,
    pub team: Option<String>,
    pub last_seen: Time,
}

/// By the name of a route: its own part of a finding, or `None` ([`WHOLE_FINDING`]) if it gets all of it.
pub type RoutedParts = BTreeMap<String, Option<RoutedPart>>;

/// In [`RoutedParts`], marks a route that is notified of the finding as a whole.
pub const WHOLE_FINDING: Option<RoutedPart> = None;

/// The receivers to notify of a finding, each with the part that concerns it. `subjects` has one for each part.
pub fn routed_parts(
    receivers: &[Receiver],
    accounts: &[Traffic],
    detected: &Detected,
    subjects: &[Subject],
) -> RoutedParts {
    let parts = current_parts(accounts, detected, subjects);
    let mut routed = RoutedParts::new();
    for receiver in receivers.iter().filter(|receiver| detected.finding.severity >= receiver.min_severity) {
        let Some(selected) = &receiver.selected else {
            // The receiver has no filter.
            routed.insert(receiver.name.clone(), WHOLE_FINDING);
            continue;
        };
        if let Some(first_selected_part) = parts.iter().find_map(|part| part.if_selected(selected)) {
            routed.insert(receiver.name.clone(), Some(first_selected_part));
        }
    }
    routed
}

/// The parts by which a finding is routed: those that still go on if the finding does, and otherwise all of them.
fn current_parts<'a>(accounts: &'a [Traffic], detected: &Detected, subjects: &'a [Subject]) -> Vec<CurrentPart<'a>> {
    let Detected { finding, parts, .. } = detected;
    let mut current = Vec::new();
    for (part, subject) in parts.iter().zip(subjects) {
        let is_current = part.episode.ongoing || finding.ongoing != Some(true);
        if is_current {
            let traffic = &accounts[part.account];
            let label_sets = part.blamed_points(traffic).iter().map(|point| point.label_set as usize).collect();
            current.push(CurrentPart { facts: traffic.facts, label_sets, subject, last_seen: part.time.end });
        }
    }
    current
}

struct CurrentPart<'a> {
    facts: &'a Facts,
    /// The label sets of the calls that the part blames. Victims' calls are left out.
    label_sets: BTreeSet<usize>,
    subject: &'a Subject,
    last_seen: Time,
}

impl CurrentPart<'_> {
    /// This part as a route's own, if the route's `selected` label sets have any of its calls.
    fn if_selected(&self, selected: &[bool]) -> Option<RoutedPart> {
        let label_set = self.label_sets.iter().find(|&&number| selected[number])?;
        let team = self.facts.show_if_known(self.facts.label_sets[*label_set][Dim::Team]);
        Some(RoutedPart { subject: self.subject.clone(), team, last_seen: self.last_seen })
    }
}

/// The notice for a route, with the account and team that are routed to it.
pub fn address(notice: &Notice, routed_part: Option<&RoutedPart>, directory: &Directory) -> Notice {
    let Some(RoutedPart { subject, team, .. }) = routed_part else { return notice.clone() };
    let account = Some(subject.account.clone());
    let account_name = directory.name(&subject.account);
    Notice { account, account_name, team: team.clone(), ..notice.clone() }
}
