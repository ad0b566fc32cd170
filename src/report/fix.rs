//! What a finding's owner should do. Each step is one sentence, and rests on the finding's own evidence.

use super::{trigger, waste_advice, waste_finding, wording};
use crate::model::evidence::{Cadence, DetectionRule};
use crate::model::trigger::{Trigger, TriggerLink};
use crate::model::waste::ErrorCause;
use crate::model::{Correlation, Dim, Finding, Kind, Provider, Release, Severity};

/// A tired reader acts on the first, and may read the second.
const STEPS_SHOWN: usize = 2;

/// The most useful steps, as one paragraph: undoing a change, then the step for this kind of finding, then those
/// for the culprit's calls. `None` for a finding that is only `info`.
pub fn of(finding: &Finding) -> Option<String> {
    if finding.severity == Severity::Info {
        return None;
    }
    let undo = undo(finding);
    let has_undo_step = undo.is_some();
    let leading_steps = match finding.rule {
        // Undoing comes second, as the change only brought to light that two programs disagree.
        DetectionRule::Fight => [step_for_kind(finding), undo],
        _ => [undo, step_for_kind(finding)],
    };
    let mut steps: Vec<String> = leading_steps.into_iter().flatten().collect();

    let mut call_steps = steps_for_calls(finding, has_undo_step);
    if steps.is_empty() && call_steps.is_empty() {
        call_steps = guesses(finding);
    }
    insert_known_setting(finding, &mut call_steps);

    steps.extend(call_steps);
    steps.truncate(STEPS_SHOWN);
    Some(steps.join(" "))
}

/// Puts the advice on a known program's setting first, or after the first real fix if it only eases the throttling.
fn insert_known_setting(finding: &Finding, steps: &mut Vec<String>) {
    let Some(setting) = &finding.setting else { return };
    let position = if setting.only_eases_throttling { steps.len().min(1) } else { 0 };
    steps.insert(position, setting.advice.clone());
}

/// The step that goes back to what worked: to the previous release, or to before the change that triggered it.
fn undo(finding: &Finding) -> Option<String> {
    // A stuck namespace is being deleted, and Kubernetes cannot cancel a deletion.
    if finding.rule == DetectionRule::StuckNamespace {
        return None;
    }
    let go_back = finding.release.as_ref().and_then(undo_release);
    match &finding.trigger {
        Some(trigger) if trigger.link == TriggerLink::Deploy => go_back.or_else(|| undo_change(finding, trigger)),
        Some(trigger) => undo_change(finding, trigger),
        None => go_back,
    }
}

/// The step that goes back to the previous version. `None` if that version made no calls to compare with.
fn undo_release(release: &Release) -> Option<String> {
    let has_ratio_to_previous = release.ratio_to_previous.is_some();
    has_ratio_to_previous.then(|| format!("Go back to {}, until {} is fixed.", release.previous, release.agent))
}

/// The step that undoes the trigger. It is worded as a guess unless the finding's error is one that such a change
/// would cause.
fn undo_change(finding: &Finding, trigger: &Trigger) -> Option<String> {
    let change = trigger::change(trigger);
    let time = trigger.time.readable();
    let resource = trigger.resource.as_deref().unwrap_or("it");
    Some(match (trigger.link, finding.figures.error_cause) {
        (TriggerLink::Logging, _) => return None,
        (TriggerLink::Resource, Some(ErrorCause::Missing | ErrorCause::Invalid)) if trigger.is_removal => {
            format!("Restore {resource} or, if it is meant to be gone, stop asking for it.")
        }
        (TriggerLink::Identity | TriggerLink::Resource, Some(cause)) if cause.is_about_access() => {
            format!("Revert the {change} or, if the access is meant to be gone, remove the call.")
        }
        (TriggerLink::Deploy, _) if finding.kind == Kind::Silence => {
            format!("Best guess: undo the {change}, unless it was meant to stop.")
        }
        (TriggerLink::Deploy, _) => format!("Best guess: roll {resource} back to what it ran before {time}."),
        _ => format!("Best guess: undo the {change}."),
    })
}

/// The standard step for this kind of finding, if there is one.
fn step_for_kind(finding: &Finding) -> Option<String> {
    let is_fight = !wording::correlated(finding, Correlation::Fight).is_empty();
    let is_outage = !wording::correlated(finding, Correlation::Outage).is_empty();
    let step = match (finding.kind, finding.rule) {
        _ if is_fight => "Make one of them the owner of the disputed setting, and have the other leave it alone.",
        (_, DetectionRule::StuckNamespace) => return Some(step_for_stuck_namespace(finding)),
        (Kind::Silence, _) if is_outage => "Check the health of the API server and of etcd, which they all depend on.",
        (Kind::Silence, DetectionRule::Lease) => "Restart the leader, after saving its last log lines.",
        (Kind::Silence, _) => {
            "Check that it is running and can still sign in or, if it was retired, mute this finding."
        }
        _ if is_outage && finding.figures.error_cause.is_some_and(ErrorCause::is_about_access) => {
            "Best guess: look for a change to a policy or key that these callers share."
        }
        _ if is_outage => {
            "Best guess: check the status of the service itself, since several callers began to fail together."
        }
        (Kind::Fleet, _) => "Cap the number of its members, or have them share a cache.",
        (Kind::Throttling, _) if finding.who().is_some() => {
            "Spread its calls out, so that they stay under the rate limit, or ask for a higher limit."
        }
        (Kind::Throttling, _) => {
            "Best guess: check whether the rate limit was lowered, or is used by calls that these logs leave out."
        }
        (Kind::Budget, _) => {
            "Find what grew with `apihog top` and the budget's filter or, if that is intended, raise the budget."
        }
        (Kind::Limit, _) => {
            "Ask for a higher limit, or cut the calls of its largest user; `apihog waste` shows which are avoidable."
        }
        (_, DetectionRule::Peers) if finding.ongoing != Some(false) && finding.figures.error_cause.is_none() => {
            "Compare this member's config and logs with a peer's, and restart it or, if it is left over, shut it down."
        }
        _ => return None,
    };
    Some(step.into())
}

fn step_for_stuck_namespace(finding: &Finding) -> String {
    let namespace = finding.culprit.get(&Dim::Namespace).map_or("it", String::as_str);
    format!(
        "See which finalizer blocks {namespace} in its status.conditions, then restore that controller or remove the finalizer."
    )
}

/// Steps that follow from the culprit's errors or waste. With `has_undo_step`, the step that removes the error's
/// cause is left out, since undoing the change does that.
fn steps_for_calls(finding: &Finding, has_undo_step: bool) -> Vec<String> {
    // There is no caller whose own code is at fault.
    if finding.rule == DetectionRule::StuckNamespace || finding.culprit.is_empty() {
        return Vec::new();
    }
    let backs_off = matches!(finding.figures.cadence, Some(Cadence::Retries { back_off: true, .. }));
    let mut steps = Vec::new();
    if let Some(cause) = finding.figures.error_cause {
        let [remove_cause, back_off] = waste_advice::steps_for_error(cause);
        if !has_undo_step {
            steps.push(remove_cause.to_owned());
        }
        if !backs_off {
            steps.push(back_off.to_owned());
        }
        return steps;
    }
    if let Some(row) = waste_finding::first_row(finding) {
        return waste_advice::steps(row);
    }
    let is_mostly_throttled = finding.throttled * 2 > finding.calls;
    if !is_mostly_throttled && let Some(error) = &finding.error {
        steps.push(format!("Look in its own logs for why it gets {error}."));
        if !backs_off {
            steps.push("Make it back off between tries.".into());
        }
    }
    steps
}

/// The steps to offer when nothing shows what the culprit does wrong.
fn guesses(finding: &Finding) -> Vec<String> {
    let operation = &finding.operation;
    let figures = &finding.figures;
    let first = match finding.onset {
        Some(onset) if figures.has_times => {
            format!("Best guess: look for a deployment or a change of its config shortly before {}.", onset.readable())
        }
        _ => format!("Best guess: look in its own logs for an error that makes it call {operation} again and again."),
    };
    let second = if !figures.has_events && !figures.logs_outcomes {
        "Export errorcode too, or analyze its events, to see whether the calls fail and what they ask for."
    } else if finding.provider == Provider::Kubernetes.name() {
        "If the calls are intended, read from an informer's cache, or lower its client's rate."
    } else {
        "If the calls are intended, cache their answers or slow them down."
    };
    vec![first, second.into()]
}
