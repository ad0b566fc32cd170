//! The sentences that back a finding.

use super::cadence::cadence;
use super::not_alerting::{fleet_growth, lapsed_mute, suppression};
use super::wording::correlated;
use super::{labels, limits_sentences, waste_finding};
use crate::model::evidence::{Lifetimes, Peak};
use crate::model::limits::Limit;
use crate::model::{Correlation, Finding, Kind, SECOND, SECONDS_IN_AN_HOUR, Time, Victim};
use crate::words::{self, about, count, percent, plural, some_of};

const NAMES_SHOWN: usize = 8;
const OPERATIONS_SHOWN: usize = 4;
const VICTIMS_NAMED: usize = 4;
/// A peak further below the limit than this share of it argues against the finding, not for it.
const NEAR_THE_LIMIT: f64 = 0.5;
/// In calls a second. A peak of this or less is too low to offer as the reason for throttling.
const NEGLIGIBLE_PEAK: f64 = 1.0;

/// The first `shown` of these accounts, with their names.
pub fn some_accounts(finding: &Finding, ids: &[String], shown: usize) -> String {
    let names: Vec<String> = ids.iter().map(|id| labels::account_in(&finding.directory, id)).collect();
    some_of(&names, shown)
}

/// The most telling sentence of evidence that the finding's summary and rates do not already give.
pub fn strongest(finding: &Finding) -> Option<String> {
    let figures = &finding.figures;
    let dominance =
        figures.dominance.map(|share| format!("This one operation is {} of what the caller does.", percent(share)));
    dominance.or(outage(finding)).or(cause_of_throttling(finding)).or(figures.fleet_growth.map(fleet_growth))
}

fn outage(finding: &Finding) -> Option<String> {
    let others = correlated(finding, Correlation::Outage);
    if others.is_empty() {
        return None;
    }
    let all: Vec<String> = finding.figures.lead_caller.iter().cloned().chain(others).collect();
    let how = if finding.kind == Kind::Silence { "stopped" } else { "began to fail" };
    Some(format!("{} all {how} together.", some_of(&all, NAMES_SHOWN)))
}

fn cause_of_throttling(finding: &Finding) -> Option<String> {
    if finding.kind != Kind::Throttling {
        return None;
    }
    if finding.who().is_some() {
        return Some("It makes most of these calls itself, and they are more than the limit allows.".into());
    }
    // Without a past, nobody can be said to have grown.
    finding.figures.past.as_ref()?;
    Some(match &finding.figures.grew_most {
        Some((caller, rate)) => format!(
            "{caller} grew most, by {} unthrottled calls an hour, but too little or too briefly to be blamed.",
            about(*rate)
        ),
        None => "No caller grew much. The limit may have changed, or the load may not be in these logs.".into(),
    })
}

/// `the table thumbnails`.
pub fn target(finding: &Finding) -> Option<String> {
    if finding.resources.is_empty() {
        return None;
    }
    let kind = kind_of_resource(&finding.operation);
    let ending = if finding.resources.len() > 1 { "s" } else { "" };
    Some(format!("the {kind}{ending} {}", finding.resources.join(", ")))
}

/// What the operation acts on. It is just a `resource` unless the operation leaves no doubt.
fn kind_of_resource(operation: &str) -> &'static str {
    let (service, action) = operation.split_once('.').unwrap_or_default();
    match service {
        "dynamodb" => "table",
        "secretsmanager" => "secret",
        "sqs" => "queue",
        "kms" => "key",
        "cloudformation" => "stack",
        "ssm" if action.contains("Parameter") && !action.ends_with("ByPath") => "parameter",
        "s3" if action.contains("Bucket") => "bucket",
        "lambda" if action.contains("Function") || action == "Invoke" => "function",
        "sts" if action.starts_with("AssumeRole") => "role",
        _ => "resource",
    }
}

/// Sentences on the other accounts and callers that are part of the finding.
fn others_involved(finding: &Finding) -> Vec<String> {
    let callers = |correlation: Correlation| {
        let names = correlated(finding, correlation);
        (!names.is_empty()).then(|| some_of(&names, NAMES_SHOWN))
    };
    let mut lines = Vec::new();
    if finding.accounts.len() > 1 {
        lines.push(format!("It is in {}, worst first.", some_accounts(finding, &finding.accounts, NAMES_SHOWN)));
    }
    if let Some(aliases) = callers(Correlation::Alike)
        && Some(&aliases) != finding.figures.lead_caller.as_ref()
    {
        lines.push(format!("It also runs as {aliases}."));
    }
    if let Some(release) = finding.release.as_ref().filter(|release| !release.not_upgraded.is_empty()) {
        let accounts = some_accounts(finding, &release.not_upgraded, NAMES_SHOWN);
        lines.push(format!("Not yet on {} ({}): {accounts}.", release.agent, count(release.not_upgraded.len() as u64)));
    }
    if let Some(same_process) = callers(Correlation::Process) {
        lines.push(format!("The same process also calls as {same_process}, which rose at the same time."));
    }
    if let Some(reacting) = callers(Correlation::Effect) {
        lines.push(format!("These only react to it, and are not to blame: {reacting}."));
    }
    lines
}

/// A sentence on the peak rate, if that explains some throttling or is near a documented limit.
fn peak(finding: &Finding) -> Option<String> {
    let figures = &finding.figures;
    let peak = figures.peak?;
    let per_second = match peak {
        Peak::InOneSecond(calls) => calls as f64,
        Peak::Average { per_hour, .. } => per_hour / SECONDS_IN_AN_HOUR,
    };
    let near_limit = figures.limit.as_ref().filter(|limit| per_second >= NEAR_THE_LIMIT * limit.per_second);
    let has_throttling = finding.throttled > 0 || !finding.victims.is_empty();
    let explains_throttling = has_throttling && per_second > NEGLIGIBLE_PEAK;
    if near_limit.is_none() && !explains_throttling {
        return None;
    }
    let calls = words::amount(per_second, "call");
    let rate = match peak {
        Peak::InOneSecond(calls) => format!("Its peak is at least {} in one second", plural(calls as u64, "call")),
        Peak::Average { .. } if !figures.has_times => format!("Its average is {calls} a second"),
        Peak::Average { over, .. } => {
            format!("At its peak it averaged {calls} a second over {}", words::duration(over))
        }
    };
    let place = if finding.accounts.len() > 1 { " in its worst account" } else { "" };
    Some(format!("{rate}{place}{}.", near_limit.map(documented_limit).unwrap_or_default()))
}

fn documented_limit(Limit { per_second, burst, scope, .. }: &Limit) -> String {
    let burst = burst.map(|size| format!(" (bursts of {})", count(size))).unwrap_or_default();
    let scope = scope.as_ref().map(|scope| format!(" for each {scope}")).unwrap_or_default();
    format!("; the documented limit is {} a second{burst}{scope}", limits_sentences::rate(*per_second))
}

/// Every sentence of evidence, for a comment and for JSON.
pub fn evidence(finding: &Finding) -> Vec<String> {
    let mut lines: Vec<String> = suppression(finding).into_iter().chain(strongest(finding)).collect();
    lines.extend(target(finding).map(|target| format!("Its calls are mostly for {target}.")));
    if let Some(rhythm) = finding.figures.cadence.map(cadence) {
        let caller = finding.figures.lead_caller.as_deref().unwrap_or("the caller");
        lines.push(format!("Timing of all calls by {caller} in its busiest hour: {rhythm}."));
    }
    lines.extend(remaining(finding));
    lines.extend(lapsed_mute(finding));
    lines
}

/// The sentences of evidence other than the suppression, strongest point, target, cadence and lapsed mute.
/// `explain` shows those on lines of their own.
pub fn remaining(finding: &Finding) -> Vec<String> {
    let figures = &finding.figures;
    let mut lines = others_involved(finding);
    lines.extend(waste_finding::evidence(finding));
    lines.extend(finding.bucket.iter().flat_map(limits_sentences::evidence));
    if let Some(Lifetimes { own, peers }) = figures.lifetimes {
        let own = words::hours(own);
        let peers = words::hours(peers);
        lines.push(format!("It has been active for {own}; its peers last a median of {peers}."));
    }
    if let Some(episode) = figures.earlier_episode {
        lines.push(format!("The same happened before, from {episode}."));
    }
    if finding.kind == Kind::Silence {
        lines.push("Other callers in the same region went on, so this is not a gap in the logs.".into());
    }
    if finding.operations.len() > 1 && finding.bucket.is_none() && finding.kind != Kind::Waste {
        let other_operations = &finding.operations[1..];
        lines.push(format!("Also involved: {}.", some_of(other_operations, OPERATIONS_SHOWN)));
    }
    if let (Some(error), Some(message)) = (&finding.error, &figures.message) {
        lines.push(format!("The error is {error}: \"{message}\""));
    }
    lines.extend(peak(finding));
    lines.extend(call_reference("First call to look up", &figures.first_call));
    let last = if finding.kind == Kind::Silence { "Its last call before the silence" } else { "Last call" };
    lines.extend(call_reference(last, &figures.last_call));
    lines
}

/// `Last call: ID at TIME.`, where `label` is `Last call`.
fn call_reference(label: &str, call: &Option<(Time, String)>) -> Option<String> {
    let (time, id) = call.as_ref()?;
    Some(format!("{label}: {id} at {}.", time.floor(SECOND)))
}

/// `karpenter 64% throttled (was 0%)`, for the first few victims.
pub fn impact(finding: &Finding) -> Option<String> {
    let victims: Vec<String> = finding.victims.iter().map(|it| victim(finding, it)).collect();
    (!victims.is_empty()).then(|| some_of(&victims, VICTIMS_NAMED))
}

fn victim(finding: &Finding, victim: &Victim) -> String {
    let mut line = victim.caller.clone();
    if finding.accounts.len() > 1 {
        line += &format!(" in {}", labels::account_in(&finding.directory, &victim.account));
    }
    line += &format!(" {} throttled", percent(victim.throttled_share));
    if let Some(usual) = victim.usual_throttled_share {
        line += &format!(" (was {})", percent(usual));
    }
    line
}

/// A phrase on what the finding costs a month: its avoidable calls for waste, and else those above the usual level.
pub fn monthly_cost(finding: &Finding) -> Option<String> {
    let usd = words::dollars(finding.usd_per_month?);
    let calls = if finding.kind == Kind::Waste { "avoidable" } else { "extra" };
    Some(format!("at this rate, its {calls} calls cost about {usd} a month at list prices"))
}
