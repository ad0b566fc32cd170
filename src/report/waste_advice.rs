//! The sentences of one row of waste: what was seen, the fix, and what the fix saves.

use crate::model::Provider;
use crate::model::waste::{Batching, ErrorCause, MemberAverages, Pattern, Remedy, WasteRow};
use crate::words::{self, about, count, dollars, percent};

/// Less of a rate limit, of a server's time or of a dollar is no reason to act.
const SHARE_WORTH_SAYING: f64 = 0.01;
const USD_WORTH_SAYING: f64 = 1.0;
/// A smaller average rounds to one, and is worded in the singular.
const ROUNDS_TO_TWO: f64 = 1.5;

pub fn label(pattern: Pattern) -> &'static str {
    match pattern {
        Pattern::RepeatedRead => "repeated read",
        Pattern::UncachedCredentials => "uncached credentials",
        Pattern::RepeatedWrite => "repeated write",
        Pattern::FutileRetry => "futile retry",
        Pattern::OneAtATime => "unbatched calls",
        Pattern::SmallPages => "small pages",
        Pattern::WatchChurn => "watch churn",
        Pattern::ExpensiveList => "expensive list",
    }
}

/// An average as a whole number, and at least 1.
fn whole_number(value: f64) -> String {
    about(value.round().max(1.0))
}

/// The subject of a sentence about a caller: `It`, or `Each of its 12 members` if several copies of it make the calls.
fn sentence_subject(per_member: MemberAverages) -> String {
    let average_members = per_member.members;
    if average_members < ROUNDS_TO_TWO {
        "It".into()
    } else {
        format!("Each of its {} members", whole_number(average_members))
    }
}

/// Whether a sentence shows the row's rate. A finding has a rate of its own, and a second one would only puzzle.
#[derive(Clone, Copy)]
pub enum Rate {
    Shown,
    LeftOut,
}

/// `the same request (prod/db) about 210 times an hour`, or `the same 150 requests again and again`.
/// `one` and `many` are the singular and plural of what is repeated.
fn repeatedly(row: &WasteRow, rate: Rate, one: &str, many: &str) -> String {
    let MemberAverages { distinct_requests: requests, times_an_hour, .. } = row.per_member;
    let names = if row.resources.is_empty() { String::new() } else { format!(" ({})", row.resources.join(", ")) };
    let is_one = requests < ROUNDS_TO_TWO;
    let what = if is_one { one.to_owned() } else { format!("{} {many}", whole_number(requests)) };
    let times_for_all_requests = times_an_hour * requests.max(1.0);
    let times = whole_number(times_for_all_requests);
    let how_often = match rate {
        Rate::LeftOut => "again and again".into(),
        Rate::Shown if is_one => format!("about {times} times an hour"),
        Rate::Shown => format!("about {times} times an hour in all"),
    };
    format!("the same {what}{names} {how_often}")
}

/// `, about 40 calls a minute while it runs`, for a caller that does not batch. Empty if the rate is left out.
fn pace(calls_a_minute: f64, rate: Rate) -> String {
    match rate {
        Rate::Shown => format!(", about {} calls a minute while it runs", whole_number(calls_a_minute)),
        Rate::LeftOut => String::new(),
    }
}

/// A sentence on what the caller was seen to do.
pub fn evidence(row: &WasteRow, rate: Rate) -> String {
    let per_member = row.per_member;
    let who = sentence_subject(per_member);
    let error = row.error.as_deref().unwrap_or("an error");
    let times_for_all_members = per_member.times_an_hour * per_member.members;
    match row.remedy {
        Remedy::ReuseCredentials if row.suspected => format!(
            "It fetches credentials about {} times an hour, but counts do not show whether they are for one role or many.",
            whole_number(times_for_all_members)
        ),
        Remedy::FixError(_) if row.suspected => format!(
            "It fails with {error} about {} times an hour, but counts do not show whether that is one request or many.",
            whole_number(times_for_all_members)
        ),
        Remedy::Cache { .. } => format!("{who} makes {}.", repeatedly(row, rate, "request", "requests")),
        Remedy::ReuseCredentials => {
            format!("{who} fetches {}.", repeatedly(row, rate, "credentials", "sets of credentials"))
        }
        Remedy::CompareFirst { has_bodies: true } => {
            format!("{who} sends {}.", repeatedly(row, rate, "write", "writes"))
        }
        Remedy::CompareFirst { has_bodies: false } => {
            format!(
                "{who} writes {}; the log does not show whether anything changes.",
                repeatedly(row, rate, "object", "objects")
            )
        }
        Remedy::FixError(_) => {
            format!("{who} makes {}, and gets {error} each time.", repeatedly(row, rate, "request", "requests"))
        }
        Remedy::Batch => {
            let calls_a_minute = per_member.figure_to_quote;
            format!("{who} makes a call for each item{}.", pace(calls_a_minute, rate))
        }
        Remedy::UseList => {
            let calls_a_minute = per_member.figure_to_quote;
            format!("{who} lists the objects and then gets each one{}.", pace(calls_a_minute, rate))
        }
        Remedy::LargerPages { present_size } => {
            let pages_per_listing = per_member.figure_to_quote;
            format!(
                "{who} takes pages of {}, and so needs about {} calls for one listing.",
                count(present_size.into()),
                whole_number(pages_per_listing)
            )
        }
        Remedy::KeepWatching => format!("{who} opens {}.", repeatedly(row, rate, "watch", "watches")),
        Remedy::ListOnce { is_cluster_wide, .. } => {
            let lists = if is_cluster_wide {
                repeatedly(row, rate, "cluster-wide list", "cluster-wide lists")
            } else {
                repeatedly(row, rate, "list", "lists")
            };
            let seconds_per_listing = per_member.figure_to_quote;
            format!("{who} makes {lists}, and each takes the server {}.", words::seconds(seconds_per_listing))
        }
    }
}

/// The whole fix as one paragraph. A known program's setting comes first, since its users cannot change its code.
pub fn fix(row: &WasteRow) -> String {
    let setting = row.setting.iter().map(|setting| setting.advice.clone());
    setting.chain(steps(row)).collect::<Vec<_>>().join(" ")
}

/// The changes to the caller's code that avoid these calls: one sentence each, the most useful first.
pub fn steps(row: &WasteRow) -> Vec<String> {
    let is_kubernetes = row.provider == Provider::Kubernetes.name();
    let guidance = &row.guidance;
    let with_advice = |step: String| [step].into_iter().chain(guidance.advice.clone()).collect();
    let all = |steps: &[&str]| steps.iter().map(|step| (*step).to_owned()).collect();
    match row.remedy {
        Remedy::Cache { .. } if is_kubernetes => {
            all(&["Read from an informer's cache, which one watch keeps up to date."])
        }
        Remedy::Cache { minutes: 1 } => with_advice("Cache the answer for a minute, or ask only once a minute.".into()),
        Remedy::Cache { minutes } => with_advice(format!("Cache the answer for {minutes} minutes.")),
        Remedy::ReuseCredentials => with_advice(
            "Create the client once and reuse it, so that it keeps its credentials until they expire.".into(),
        ),
        Remedy::CompareFirst { .. } => all(&[
            "Compare with the present state, and write only what differs.",
            "If another writer keeps undoing it, give the field one owner.",
        ]),
        Remedy::FixError(cause) => all(&steps_for_error(cause)),
        Remedy::Batch => guidance.batch.iter().map(batch).collect(),
        Remedy::UseList => all(&["Use the objects that the list returns, or read them from an informer's cache."]),
        Remedy::LargerPages { .. } => {
            guidance.page.iter().map(|page| format!("Set {} to {}.", page.parameter, page.largest)).collect()
        }
        Remedy::KeepWatching => all(&[
            "Keep the watch open, and back off before opening it again.",
            "If it ends at once, list again for a fresh resourceVersion.",
        ]),
        Remedy::ListOnce { is_cluster_wide, is_from_cache } => list_once(is_cluster_wide, is_from_cache),
    }
}

/// Two steps for an error: how to remove its cause, and how to retry less meanwhile.
pub fn steps_for_error(cause: ErrorCause) -> [&'static str; 2] {
    match cause {
        ErrorCause::Denied => {
            ["Grant the access, or remove the call.", "Back off when it is refused, as a retry cannot succeed."]
        }
        ErrorCause::Unauthenticated => [
            "Give it valid credentials, and have it renew them before they expire.",
            "Back off when they are refused, as a retry with the same ones cannot succeed.",
        ],
        ErrorCause::Missing => ["Restore what it asks for, or stop asking.", "Back off when a thing is not found."],
        ErrorCause::Exists => ["Look in a cache before creating it.", "Do not retry when it already exists."],
        ErrorCause::Invalid => {
            ["Fix the problem that the error message names.", "Back off when it fails, as a retry cannot succeed."]
        }
        ErrorCause::Conflict => ["Read the latest version before writing again.", "Back off between tries."],
    }
}

fn batch(batch: &Batching) -> String {
    let size = count(batch.size.into());
    if let Some(call) = &batch.call {
        return format!("Use {call}, which takes up to {size} items in one call.");
    }
    let list = batch.option.as_deref().or(batch.parameter.as_deref()).unwrap_or("its list");
    format!("Batch the items: one call takes up to {size} in {list}.")
}

fn list_once(is_cluster_wide: bool, is_from_cache: bool) -> Vec<String> {
    let narrower = if is_cluster_wide { "list one namespace, or " } else { "" };
    let cheaper =
        if is_from_cache { "list less often" } else { "add resourceVersion=0 to be answered from the server's cache" };
    vec!["Use an informer, which lists once and then watches.".into(), format!("Failing that, {narrower}{cheaper}.")]
}

/// `38,400 of its 40,800 calls; $3.10 a month`.
pub fn saving(row: &WasteRow) -> String {
    let up_to = if row.suspected { "up to " } else { "" };
    let on_behalf = match row.on_behalf_calls {
        0 => String::new(),
        calls => format!(", counting {} that AWS makes to answer them", count(calls)),
    };
    let mut parts = vec![format!("{up_to}{} of its {} calls{on_behalf}", count(row.avoidable_calls), count(row.calls))];
    if let Some(usd) = row.usd_per_month.filter(|usd| *usd >= USD_WORTH_SAYING) {
        parts.push(format!("{} a month at this window's rate", dollars(usd)));
    }
    if let (Some(seconds), Some(share)) = (row.seconds, row.share_of_server_time)
        && share >= SHARE_WORTH_SAYING
    {
        parts.push(format!(
            "{} of the time that the API server spends on requests ({})",
            percent(share),
            words::seconds(seconds)
        ));
    }
    if let Some(limit) = row.rate_limit.filter(|limit| limit.share >= SHARE_WORTH_SAYING) {
        let share = percent(limit.share);
        let rate = about(limit.per_second);
        parts.push(format!("{share} of a rate limit of {rate} calls a second"));
    }
    parts.join("; ")
}

/// The row with its sentences.
pub fn as_json(row: &WasteRow) -> impl serde::Serialize {
    let extra = serde_json::json!({"evidence": evidence(row, Rate::Shown), "fix": fix(row), "saves": saving(row)});
    super::json::MergedJson { data: row, extra }
}
