//! Whose a finding is: the routes that it concerns, and the part of it that is each one's.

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

/// By the name of a route: its own part of a finding, or else [`WHOLE_FINDING`].
pub type RoutedParts = BTreeMap<String, Option<RoutedPart>>;

/// In [`RoutedParts`], marks a route that is notified of the finding as a whole.
pub const WHOLE_FINDING: Option<RoutedPart> = None;

/// The routes to notify of a finding. One with a filter gets the first part of the cause whose calls it picks. Victims'
/// calls do not count, nor do the ended parts of an ongoing finding. `subjects` has one for each part.
pub fn routed_parts(
    receivers: &[Receiver],
    accounts: &[Traffic],
    detected: &Detected,
    subjects: &[Subject],
) -> RoutedParts {
    let Detected { finding, parts, .. } = detected;
    let mut current_parts = Vec::new();
    for (part, subject) in parts.iter().zip(subjects) {
        let is_current = part.episode.ongoing || finding.ongoing != Some(true);
        if is_current {
            let traffic = &accounts[part.account];
            let label_sets = part.blamed_points(traffic).iter().map(|point| point.label_set as usize).collect();
            current_parts.push(CurrentPart { facts: traffic.facts, label_sets, subject, last_seen: part.time.end });
        }
    }

    let mut routed = RoutedParts::new();
    for receiver in receivers.iter().filter(|receiver| finding.severity >= receiver.min_severity) {
        let Some(selected) = &receiver.selected else {
            routed.insert(receiver.name.clone(), WHOLE_FINDING);
            continue;
        };
        if let Some(part) = current_parts.iter().find_map(|part| part.if_selected(selected)) {
            routed.insert(receiver.name.clone(), Some(part));
        }
    }
    routed
}

struct CurrentPart<'a> {
    facts: &'a Facts,
    /// Those of the calls that it blames.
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
