//! What the logs cannot say, about a finding or about any call.

use crate::model::evidence::DetectionRule;
use crate::model::{Finding, Kind, Provider};
use crate::words;

pub fn not_known(finding: &Finding) -> Vec<String> {
    let figures = &finding.figures;
    let mut unknowns: Vec<&str> = Vec::new();
    let onset = unknown_onset(finding);
    unknowns.extend(onset.as_deref());
    if !figures.has_addresses {
        unknowns.push("Where it runs: the input has no addresses. Add sourceipaddress to the query.");
    }
    if !figures.logs_outcomes {
        unknowns.push("Whether calls fail or anyone is throttled: the export has no errorcode column.");
    }
    if !finding.victims.is_empty() && finding.kind != Kind::Throttling {
        unknowns.push("Whether it causes the throttling: that is likely, not proven.");
    }
    if !finding.victims.is_empty() {
        unknowns.push("Everyone who is hurt: a caller with only a few throttled calls is not listed.");
    }
    let of_its_kind = unknown_of_its_kind(finding);
    unknowns.extend(of_its_kind.as_deref());
    if figures.peak.is_some() && !figures.has_events {
        unknowns
            .push("Which resource it is aimed at, and the ids of its calls: counts do not say. The event log would.");
    }
    unknowns.into_iter().map(String::from).collect()
}

fn unknown_onset(finding: &Finding) -> Option<String> {
    if finding.onset.is_some() || finding.kind.is_budget_or_limit() || finding.kind == Kind::Waste {
        return None;
    }
    if !finding.figures.has_times && finding.ongoing.is_none() {
        return Some("When it began and whether it is still going: the export has no times. Grouping the query by hour would tell.".into());
    }
    let length = words::hours(finding.figures.hours);
    Some(format!("When it began: it has gone on for at least {length}, which is as far back as the data shows it."))
}

/// What the logs can never tell about this kind of finding, if anything.
fn unknown_of_its_kind(finding: &Finding) -> Option<String> {
    let is_in_cluster = finding.provider == Provider::Kubernetes.name();
    Some(match (finding.kind, finding.rule) {
        (Kind::Waste, _) => {
            "Whether it is one process or several: processes that share a session and an address look like one.".into()
        }
        (Kind::Silence, _) => "Whether it was stopped on purpose.".into(),
        (_, DetectionRule::StuckNamespace) => "Which finalizer holds it. See the namespace's status.conditions.".into(),
        (_, DetectionRule::Fight) if is_in_cluster => {
            "Which field they disagree on. See the object's managedFields.".into()
        }
        (_, DetectionRule::Fight) => {
            let id = &finding.id;
            format!(
                "Which value they disagree on. To see what each writes, give the log files to `apihog calls {id} --raw`."
            )
        }
        _ => return None,
    })
}

/// What a provider's log cannot show.
pub fn blind_spot(provider: Provider) -> &'static str {
    match provider {
        Provider::Aws => {
            "CloudTrail omits data events by default, and some throttled calls, so the real counts may be higher."
        }
        Provider::Azure => {
            "The Azure Activity log does not log reads, so polling shows only in an export of request rates."
        }
        Provider::Gcp => "GCP logs reads only where Data Access audit logs are on; they are off by default.",
        Provider::Kubernetes => "Kubernetes logs only the requests that its audit policy selects.",
    }
}
