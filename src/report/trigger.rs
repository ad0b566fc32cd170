//! What a finding says of why it began. A write that came first is not said to be the cause.

use super::text;
use crate::model::trigger::{NoTrigger, Trigger, TriggerLink};
use crate::model::waste::ErrorCause;
use crate::model::{Finding, Kind, MINUTE, Provider, SECOND, Window};
use crate::words;

/// What fits above a chart, for each of the two names in its label.
const NAME_ON_CHART: usize = 32;

/// Who made the change: the session if that tells who it was, as on a shared role, and else the principal.
pub fn author(trigger: &Trigger) -> &str {
    match trigger.session.as_deref() {
        Some(session) if trigger.is_named_by_session => session,
        _ => &trigger.principal,
    }
}

/// `iam.PutRolePolicy on worker`.
pub fn change(trigger: &Trigger) -> String {
    match &trigger.resource {
        Some(resource) => format!("{} on {resource}", trigger.operation),
        None => trigger.operation.clone(),
    }
}

/// `DeleteSecret by ana`.
pub fn label(trigger: &Trigger) -> String {
    let name = short_name(&trigger.operation);
    format!("{} by {}", text::fit(&name, NAME_ON_CHART), text::fit(author(trigger), NAME_ON_CHART))
}

/// An operation without its service or API group: `GetUser` for `iam.GetUser`.
fn short_name(operation: &str) -> String {
    // Kubernetes' operations are a verb and a kind, as in `delete apps/deployments`.
    if let Some((verb, kind)) = operation.split_once(' ') {
        return format!("{verb} {}", after_last(kind, '/'));
    }
    let separator = if operation.contains('/') { '/' } else { '.' };
    after_last(operation, separator).to_owned()
}

fn after_last(text: &str, separator: char) -> &str {
    text.rsplit(separator).next().unwrap_or(text)
}

/// The sentence on the change that came just before the finding, if there was one.
pub fn began_after(finding: &Finding) -> Option<String> {
    let trigger = finding.trigger.as_ref()?;
    let began = match (trigger.link, finding.kind) {
        (TriggerLink::Logging, _) => "These calls were first logged",
        (_, Kind::Silence) => "It stopped",
        _ => "It began",
    };
    let delay = if trigger.delay < SECOND { "right".into() } else { words::duration(to_whole_unit(trigger.delay)) };
    let place = if trigger.account == finding.account { String::new() } else { format!(" in {}", trigger.account) };
    let id = trigger.id.as_ref().map(|id| format!(" (event {id})")).unwrap_or_default();
    let change = change(trigger);
    let author = author(trigger);
    let time = trigger.time.readable();
    Some(format!("{began} {delay} after {change}{place}, by {author} at {time}{id}."))
}

/// Rounds a delay to whole minutes, or to whole seconds if it is under a minute.
fn to_whole_unit(delay: i64) -> i64 {
    let unit = if delay < MINUTE { SECOND } else { MINUTE };
    (delay + unit / 2) / unit * unit
}

/// The sentence on the finding's trigger, or on why it has none.
pub fn sentence(finding: &Finding) -> Option<String> {
    began_after(finding).or_else(|| Some(why_no_trigger(finding, finding.figures.no_trigger?)))
}

/// Says why the finding has no trigger, and how to look for one.
fn why_no_trigger(finding: &Finding, why: NoTrigger) -> String {
    const NONE_LOGGED: &str = "No related change was logged in the 15 minutes before it.";
    match why {
        NoTrigger::NoneLogged { lacks_iam: true }
            if finding.figures.error_cause.is_some_and(ErrorCause::is_about_access) =>
        {
            format!("{NONE_LOGGED} Changes to IAM are logged in us-east-1, which these logs lack.")
        }
        NoTrigger::NoneLogged { .. } => NONE_LOGGED.into(),
        NoTrigger::OnlyCounts(time) if finding.provider == Provider::Aws.name() => {
            format!(
                "Counts do not show what changed. This lists the writes of that time: {}",
                command_to_list_writes(finding, time)
            )
        }
        NoTrigger::OnlyCounts(time) => {
            format!("Counts do not show what changed. Look in the audit log for the writes from {time}.")
        }
        NoTrigger::Filtered => {
            "Only some calls were fetched. Run it again without --where to look for a change.".into()
        }
        NoTrigger::OldFormat => {
            "An older version of apihog stored that hour. Ingest its logs again to look for a change.".into()
        }
    }
}

/// The command that lists CloudTrail's writes in this window, in the finding's region.
fn command_to_list_writes(finding: &Finding, Window { start, end }: Window) -> String {
    // It is to be pasted into a shell, and a log can call a region anything.
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let region = finding.region.as_deref().filter(is_plain).unwrap_or("REGION");
    format!("apihog calls cloudtrail://{region} --where access=write --since {start} --until {end} --limit 0")
}
