//! How bad a finding is, and whether it goes on.

use super::candidate::Candidate;
use super::params;
use crate::model::evidence::DetectionRule;
use crate::model::{Finding, Kind, Severity};

/// Whether any of a cause's `parts` goes on. `None` for a budget or a limit, which has no end, and for an export with
/// no times that shows neither a start nor an end.
pub fn is_ongoing<'c>(
    lead: &Candidate,
    mut parts: impl Iterator<Item = &'c Candidate>,
    is_timed: bool,
) -> Option<bool> {
    if lead.kind.is_budget_or_limit() {
        return None;
    }
    let goes_on = parts.any(|part| part.episode.ongoing);
    let shows_start_or_end = lead.has_onset || !goes_on;
    (is_timed || shows_start_or_end).then_some(goes_on)
}

/// The severity of `finding`, which was made from the cause that `lead` leads.
pub fn of(lead: &Candidate, finding: &Finding) -> Severity {
    if !lead.is_alerting() {
        return Severity::Info;
    }
    // Only incidents can turn critical. The config sets the severity of budgets and limits, and waste is never urgent.
    let is_incident = !finding.kind.is_budget_or_limit() && finding.kind != Kind::Waste;
    if is_incident && is_critical(finding) { Severity::Critical } else { lead.severity }
}

fn is_critical(finding: &Finding) -> bool {
    let is_fast = finding.kind != Kind::Silence && finding.worst_per_hour() >= params::CRITICAL_PER_HOUR;
    let fails_outright = finding.figures.failure_share >= params::OUTRIGHT_FAILURE_SHARE;
    finding.ongoing != Some(false) && (!finding.victims.is_empty() || is_fast || fails_outright)
}

/// Whether a finding's own figures bear it out: growth must be above its usual rate. A caller's total can rise while
/// the slice that is named does not, as when its work passes to another role.
pub fn is_supported(finding: &Finding) -> bool {
    finding.rule != DetectionRule::Growth || finding.expected_per_hour.is_none_or(|usual| finding.per_hour > usual)
}

/// The worse of two findings is the greater. What is still going comes before what is over.
pub fn rank(finding: &Finding) -> impl Ord + use<> {
    (finding.severity, finding.ongoing != Some(false), finding.calls)
}
