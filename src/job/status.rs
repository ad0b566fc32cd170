//! How a finding compares with what was announced of it: new, ongoing, worse, changed, resolved or reopened.
//!
//! A finding's parts are the candidates that make up its cause, such as one for each account. `time_of_parts` runs from
//! the start of the earliest to the end of the latest. `known` are the entries that were announced for the cause: open
//! ones first, and the first is the finding's main entry.

use super::subject::Subject;
use super::tracked::Tracked;
use crate::model::{Finding, Kind, Status, Window};

/// A finding is worse when its rate is this many times the one last announced.
const WORSE_FACTOR: f64 = 3.0;

/// Whether a finding is new, ongoing, worse, changed, reopened or still resolved.
pub fn status(finding: &Finding, subjects: &[Subject], time_of_parts: Window, known: &[&Tracked]) -> Status {
    let Some(main_entry) = known.first() else { return Status::New };
    let open: Vec<&Tracked> = known.iter().copied().filter(|it| it.is_open()).collect();
    if open.is_empty() {
        return if has_returned(finding, time_of_parts, main_entry) { Status::Reopened } else { Status::Resolved };
    }
    // One that has ended stays ongoing here. `Reconciler::resolve` decides when its entry is closed.
    if finding.ongoing == Some(false) {
        return Status::Ongoing;
    }
    let announced_rate: f64 = open.iter().map(|it| it.per_hour).sum();
    let is_faster = finding.kind != Kind::Silence && finding.worst_per_hour() >= WORSE_FACTOR * announced_rate;
    let is_more_severe = open.iter().all(|it| finding.severity > it.severity);
    if is_more_severe || is_faster {
        return Status::Worse;
    }
    let has_lost_its_mute = open.iter().any(|entry| entry.has_lost_its_mute(finding));
    if has_lost_its_mute || Tracked::is_changed(&open, finding, subjects) { Status::Changed } else { Status::Ongoing }
}

/// Whether a finding is known to have gone on after its `resolved` entry was last seen.
fn has_returned(finding: &Finding, time_of_parts: Window, resolved: &Tracked) -> bool {
    let is_still_going = finding.ongoing == Some(true) && time_of_parts.end > resolved.last_seen;
    let is_later_incident = match (finding.onset, finding.ended) {
        // A finding that began before the entry was last seen is the same incident, even if it ended afterwards.
        (Some(onset), _) => onset > resolved.last_seen,
        (None, Some(ended)) => ended > resolved.last_seen,
        // The end of the parts proves nothing: in an export with no times they fill the window, even after a fix.
        (None, None) => time_of_parts.start > resolved.last_seen,
    };
    is_later_incident || is_still_going
}

/// Gives a new entry what was announced under the `known` entries: their level, errors and culprits. From the entry
/// that it has `replaced`, it also gets the history and the notified routes.
pub fn inherit(tracked: &mut Tracked, known: &[&Tracked], replaced: Option<&Tracked>) {
    // "Worse" is measured from what was last announced, so that a slow climb reaches it too.
    let announces_new_level = matches!(tracked.status, Status::New | Status::Worse | Status::Reopened);
    if !announces_new_level && let Some(main_entry) = known.first() {
        tracked.severity = main_entry.severity;
        tracked.per_hour = main_entry.per_hour;
    }
    // Announced values and notified routes belong to one incident, so a resolved entry passes on neither.
    for entry in known.iter().filter(|entry| entry.is_open()) {
        tracked.inherit_announced_values(entry);
    }
    if let Some(earlier) = replaced {
        tracked.take_over_from(earlier);
        if earlier.is_open() {
            tracked.notified.extend(earlier.notified.clone());
        }
    }
}
