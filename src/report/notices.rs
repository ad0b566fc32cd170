//! The wording of notices, and of the job's notes and errors about them.

use std::fmt::Display;

use super::summary::summary;
use super::wording::kind_label;
use super::{escape, labels, not_alerting};
use crate::model::findings::Announcement;
use crate::model::{DAY, Finding, Kind, Notice, Time};
use crate::words::{self, about};

const DROPPED_NAMED: usize = 10;

/// As much of an announced finding as is kept between passes.
pub struct LastKnownFinding<'a> {
    pub id: &'a str,
    pub kind: Kind,
    pub account: &'a str,
    pub account_name: Option<String>,
    pub operation: &'a str,
    pub who: Option<&'a str>,
    /// How many more culprits it had.
    pub others: usize,
    pub last_seen: Time,
    pub latest_per_hour: Option<f64>,
}

impl LastKnownFinding<'_> {
    /// `iam.GetUser runaway by worker and 2 more`.
    pub fn what(&self) -> String {
        let who = self.who.map(|name| format!(" by {name}")).unwrap_or_default();
        let others = if self.others > 0 { format!(" and {} more", self.others) } else { String::new() };
        format!("{} {}{who}{others}", self.operation, kind_label(self.kind))
    }
}

pub fn raised(finding: &Finding) -> String {
    let mut sentences = vec![summary(finding)];
    if finding.ongoing == Some(false) {
        sentences.push("It is already over.".into());
    }
    sentences.extend(not_alerting::lapsed_mute(finding));
    sentences.join(" ")
}

/// The summary of a notice that a finding has ended. `successor` is the id of the finding that its calls moved to.
pub fn resolved(it: &LastKnownFinding, successor: Option<&str>) -> String {
    let what = it.what();
    if it.kind == Kind::Waste {
        return format!("{what} is over: nearly all of the waste is gone.");
    }
    if it.kind.is_budget_or_limit() {
        return format!("{} is no longer {}.", it.operation, kind_label(it.kind));
    }
    if it.kind == Kind::Silence {
        let who = it.who.unwrap_or(it.operation);
        return format!("{who} is calling again. It was last seen silent at {}.", it.last_seen.readable());
    }
    let state = match successor {
        Some(id) => format!("has stopped, but is not fixed: the calls moved to finding {id}"),
        None => "is over".into(),
    };
    let rate = it.latest_per_hour.map(|rate| format!(", at about {} calls an hour", about(rate))).unwrap_or_default();
    format!("{what} {state}. It was last seen {}{rate}.", it.last_seen.readable())
}

pub fn partly_resolved(it: &LastKnownFinding) -> String {
    format!("{} {} is over in this account, and goes on elsewhere.", it.operation, kind_label(it.kind))
}

pub fn route_gone(route: &str) -> String {
    format!(
        "The route \"{route}\" is no longer in the config, so it gets no updates on its open findings. Close its incidents by hand."
    )
}

pub fn still_open(it: &LastKnownFinding) -> String {
    let account = labels::account(it.account, it.account_name.as_deref());
    format!("Finding {} ({}, account {account}) stays open: no newer data shows it to be over.", it.id, it.what())
}

pub fn recovered(source: &str) -> String {
    format!("The source {source} is no longer stale.")
}

/// The account of a finding's notice.
pub fn account_label(notice: &Notice) -> Option<String> {
    Some(labels::account(notice.account.as_ref()?, notice.account_name.as_deref()))
}

pub fn line(notice: &Notice) -> String {
    let status = notice.status.label();
    let summary = &notice.summary;
    match (notice.severity, account_label(notice)) {
        (Some(severity), Some(account)) => {
            format!("{status} {} {} in {account}: {summary}", severity.label(), notice.id)
        }
        _ => format!("{status}: {summary}"),
    }
}

/// For a chat: the notice's line, and under that why it began and what to do.
pub fn message(notice: &Notice) -> Vec<String> {
    let mut lines = vec![format!("apihog: {}", line(notice))];
    if let Some(why) = &notice.why_it_began {
        lines.push(format!("    {why}"));
    }
    if let Some(fix) = &notice.fix {
        lines.push(format!("    Fix: {fix}"));
    }
    lines
}

/// A line for each notice, escaped for a terminal and starting with `prefix`.
pub fn lines(prefix: &str, notices: &[Notice]) -> String {
    notices.iter().map(|notice| format!("{prefix}{}\n", escape::plain(&line(notice)))).collect()
}

/// What a dry run says of one receiver. `filters` are those of the routes that lead to it.
pub fn would_be_sent(name: &str, filters: &[String], notices: &[Notice]) -> String {
    let scope = if filters.is_empty() { String::new() } else { format!(" ({})", filters.join("; ")) };
    let what = if notices.is_empty() { " nothing" } else { ":" };
    format!("{} would be told{what}\n{}", escape::plain(&format!("{name}{scope}")), lines("  ", notices))
}

/// The title holds no text from logs, so it needs no escaping.
pub fn link_title(notice: &Notice) -> String {
    if notice.is_in_report() { format!("Finding {} in the report", notice.id) } else { "The report".into() }
}

/// `new 2026-03-18 06:00Z, resolved 2026-03-25 06:00Z`.
pub fn history(history: &[Announcement]) -> Option<String> {
    let steps: Vec<String> = history.iter().map(|it| format!("{} {}", it.status.label(), it.at.readable())).collect();
    (!steps.is_empty()).then(|| steps.join(", "))
}

/// The error for an environment variable that is not set. `is_notify_table` if `[notify]` names it, and not a route.
pub fn unset_variable(variable: &str, is_notify_table: bool) -> String {
    format!("{} names {variable}, which is not set", if is_notify_table { "notify.webhook_env" } else { "a route" })
}

pub fn lacks_key(route: &str, variable: &str) -> String {
    format!("the route \"{route}\" needs a `routing_key_env`, since {variable} holds a URL and not an integration key")
}

pub const TEST: &str = "This is a test message. Nothing is wrong.";

/// `route` is `None` for `[notify]`.
fn receiver(route: Option<&str>) -> String {
    route.map_or("the webhook".into(), |name| format!("the route \"{name}\""))
}

pub fn refused(route: Option<&str>, changes: usize, why: &dyn Display) -> String {
    let changes = words::plural(changes as u64, "change");
    format!("{} did not take {changes}, which the next run sends again: {why}", receiver(route))
}

pub fn dropped(route: Option<&str>, notices: &[Notice], why: &dyn Display) -> String {
    let changes: Vec<String> = notices.iter().map(|it| format!("\"{} {}\"", it.status.label(), it.id)).collect();
    let receiver = receiver(route);
    let changes = words::some_of(&changes, DROPPED_NAMED);
    format!("{receiver} took other changes, but refused {changes} as malformed, which will not be sent again: {why}")
}

pub fn as_last_seen(last_seen: Time) -> String {
    format!("This is the finding as it was last seen, in the data up to {}.", last_seen.readable())
}

pub const NO_LONGER_IN_CALLS: &str =
    "The stored calls no longer show this finding, so this is what the runs recorded of it.";
pub const NEVER_RUN: &str = "`apihog run` has never run on this store. These are the findings that it would report.";

/// A warning for the digest if no pass has succeeded for two days. The default `Time` means that none ever has.
pub fn no_recent_pass(last_good_pass: Time, now: Time) -> Option<String> {
    const MISSED_A_NIGHT: i64 = 2 * DAY;
    if now - last_good_pass < MISSED_A_NIGHT {
        return None;
    }
    let since =
        if last_good_pass == Time::default() { "yet".into() } else { format!("since {}", last_good_pass.readable()) };
    Some(format!("No run has finished without errors {since}, so findings may be missing."))
}
