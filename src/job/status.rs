//! How a finding compares with what was announced of it: new, ongoing, worse, changed, resolved or reopened.

use super::subject::Subject;
use super::tracked::Tracked;
use crate::model::{Finding, Kind, Status, Window};

/// A finding is worse when its rate is this many times the one last announced.
const WORSE_FACTOR: f64 = 3.0;

/// Whether a finding is new, ongoing, worse, changed, reopened or still resolved. `known` are the entries that were
/// announced for its cause, open ones first, and `time_of_parts` spans all of its parts.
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
    // A finding was certainly going on at its onset, and just before its end. With neither, only the start of its parts
    // is used: in an export with no times they span the whole window, even any days after a fix.
    let seen_at = finding.onset.or(finding.ended).unwrap_or(time_of_parts.start);
    let is_still_going = finding.ongoing == Some(true) && time_of_parts.end > resolved.last_seen;
    seen_at > resolved.last_seen || is_still_going
}

/// Gives a new entry the past of the `known` entries of its cause, and of the entry that it has `replaced`.
pub fn inherit(tracked: &mut Tracked, known: &[&Tracked], replaced: Option<&Tracked>) {
    // "Worse" is measured from what was last announced, so that a slow climb reaches it too.
    let announces_new_level = matches!(tracked.status, Status::New | Status::Worse | Status::Reopened);
    if !announces_new_level && let Some(last_announced) = known.first() {
        tracked.severity = last_announced.severity;
        tracked.per_hour = last_announced.per_hour;
    }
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
