//! Why a finding does not alert: its suppression, or its mute.

use super::labels;
use super::summary::summary;
use super::wording::configured_maximum;
use crate::model::Finding;
use crate::model::evidence::{FleetGrowth, SuppressionReason};
use crate::words::{self, about, count, plural};

pub fn suppression(finding: &Finding) -> Option<String> {
    Some(match finding.suppression.as_ref()? {
        SuppressionReason::Schedule { every_days } => {
            let period = if *every_days == 1 { "day" } else { "week" };
            format!("It runs on a schedule: a similar run begins at this time each {period}.")
        }
        SuppressionReason::Habit { earlier_runs } => {
            format!("It has happened before: there were {earlier_runs} earlier runs of about this size.")
        }
        SuppressionReason::Move { caller, account } => {
            let account = labels::account_in(&finding.directory, account);
            format!(
                "The calls seem to have moved: {caller} in {account} changed by as much, the other way, at the same time."
            )
        }
        SuppressionReason::ScaleOut { members_before, members } => {
            format!("It is a scale-out: {}", fleet_growth(FleetGrowth { before: *members_before, now: *members }))
        }
        SuppressionReason::Person => "It looks like a person's run.".into(),
        SuppressionReason::NewlyLogged => {
            "These calls appeared when the trail was changed, so they may only be newly logged.".into()
        }
        SuppressionReason::OldNews { hours } => {
            format!("It has been like this for {}, so it is probably intended.", words::hours(*hours))
        }
        SuppressionReason::BusyDay { times: Some(times) } => {
            format!("The whole account is busy: a typical caller is at {} times its usual peak.", about(*times))
        }
        SuppressionReason::BusyDay { times: None } => {
            "Most callers began together, as they do where logs begin.".into()
        }
        SuppressionReason::ShortHistory { hours } => {
            format!("With only {} before it, this could be its normal cycle.", words::hours(*hours))
        }
        SuppressionReason::NewTool => {
            "It looks like a new tool: it spreads over many operations, and a loop does not.".into()
        }
        SuppressionReason::BiggerMember { times } => {
            format!("At {} times its peers, it may only be a bigger member.", about(*times))
        }
        SuppressionReason::EvenFleet => "The calls are spread evenly over its members.".into(),
        SuppressionReason::Teardown => {
            "Several callers stopped together, like a teardown or a gap in part of the logs.".into()
        }
        SuppressionReason::ShortLivedMembers => {
            "Its members are short-lived, so there may just be none at present.".into()
        }
        SuppressionReason::Burst => "It was a burst: it is over, and was not seen to hurt anyone.".into(),
        SuppressionReason::TooEarly => "It may be only a short burst; it is too early to tell.".into(),
        SuppressionReason::Small => "It is too small to matter.".into(),
        SuppressionReason::Unjudged => "There were no calls of the budget's `per` operation.".into(),
    })
}

pub fn fleet_growth(FleetGrowth { before, now }: FleetGrowth) -> String {
    format!("{} members are active at a time, up from {}, each about as busy as before.", about(now), about(before))
}

/// `known bug (until 2026-03-15)`.
pub fn muted(finding: &Finding) -> Option<String> {
    let mute = finding.mute.as_ref().filter(|mute| mute.is_active())?;
    Some(format!("{} (until {})", mute.reason, mute.expires.date()))
}

/// Says why a mute no longer silences the finding: it has expired, or the finding's rate is above its ceiling.
pub fn lapsed_mute(finding: &Finding) -> Option<String> {
    let mute = finding.mute.as_ref().filter(|mute| !mute.is_active())?;
    Some(match mute.exceeded {
        Some(ceiling) if !mute.expired => {
            // Show the rate that the ceiling was tested against: the higher of the average and the latest.
            let rate = count(finding.worst_per_hour().ceil() as u64);
            format!(
                "It has reached {rate} calls an hour, and its mute ({}) allows {}.",
                mute.reason,
                configured_maximum(ceiling)
            )
        }
        _ => format!("Its mute ({}) expired on {}.", mute.reason, mute.expires.date()),
    })
}

/// The summary, and why the finding is not alerting.
pub fn summary_with_reason(finding: &Finding) -> String {
    let muted = muted(finding).map(|reason| format!("Muted: {reason}."));
    match muted.or(suppression(finding)) {
        Some(why) => format!("{} {why}", summary(finding)),
        None => summary(finding),
    }
}

pub fn unlisted(suppressed: usize) -> String {
    let changes = plural(suppressed as u64, "smaller change");
    format!("Not listed: {changes} with a harmless explanation. `apihog explain CALLER` shows a caller's.")
}
