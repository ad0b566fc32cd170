//! The phrases about a finding: its title and culprit, what was seen, what is normal, and when it is fixed.
//!
//! A finding gives one rate and one usual level, wherever it is shown.

use super::{limits_sentences, waste_finding};
use crate::model::evidence::{BudgetUse, DetectionRule, Past};
use crate::model::{Correlation, Dim, Finding, Kind, Peers, Set};
use crate::words::{self, about, amount, count, percent, plural};

/// An average misleads once the latest rate is this many times as high, or as low.
const RATE_CHANGE_FACTOR: f64 = 1.5;
const RIVALS_NAMED: usize = 2;

pub fn kind_label(kind: Kind) -> &'static str {
    match kind {
        Kind::Runaway => "runaway",
        Kind::Errors => "failing",
        Kind::Silence => "gone silent",
        Kind::Fleet => "from a whole fleet",
        Kind::Throttling => "throttled",
        Kind::Budget => "over budget",
        Kind::Limit => "near its rate limit",
        Kind::Waste => "waste",
    }
}

pub fn state(finding: &Finding) -> &'static str {
    match finding.ongoing {
        Some(true) => ", still going",
        Some(false) if finding.kind == Kind::Silence => ", now calling again",
        Some(false) => ", now ended",
        None => "",
    }
}

/// `iam.GetUser runaway, still going`.
pub fn title(finding: &Finding) -> String {
    format!("{} {}{}", finding.operation, kind_label(finding.kind), state(finding))
}

/// The names of the callers that are tied to the finding by `correlation`, each once.
pub fn correlated(finding: &Finding, correlation: Correlation) -> Vec<String> {
    let mut seen = Set::default();
    let callers = finding.involved.iter().filter(|it| it.correlation == correlation).map(|it| &it.caller);
    callers.filter(|caller| seen.insert(*caller)).cloned().collect()
}

/// `worker (session i-03, running syncer/1.1)`.
pub fn culprit(finding: &Finding) -> String {
    let Some(name) = finding.who() else { return "no single caller".into() };
    let rivals = correlated(finding, Correlation::Fight);
    if !rivals.is_empty() {
        return format!("{name} and {}", words::some_of(&rivals, RIVALS_NAMED));
    }
    let mut details = Vec::new();
    for (dim, label) in [(Dim::Session, "session"), (Dim::SourceIp, "at"), (Dim::ShortAgent, "running")] {
        if let Some(value) = finding.culprit.get(&dim).filter(|value| *value != name) {
            details.push(format!("{label} {value}"));
        }
    }
    if details.is_empty() { name.to_owned() } else { format!("{name} ({})", details.join(", ")) }
}

/// A budget's use, rounded up so that it never reads as equal to a maximum that it is over.
pub(super) fn budget_used(value: f64) -> String {
    if value >= 100.0 {
        return count(value.ceil() as u64);
    }
    // In floating point, 1.1 is a little over 110 hundredths.
    let hundredths = (value * 100.0 - 1e-9).ceil();
    format!("{}", hundredths / 100.0)
}

/// A budget's or a mute's maximum, as the config gives it.
pub(super) fn configured_maximum(value: f64) -> String {
    if value.fract() == 0.0 { count(value as u64) } else { value.to_string() }
}

pub(super) fn budget_unit(budget: &BudgetUse) -> String {
    budget.per.as_ref().map_or("calls in an hour".into(), |operation| format!("calls per {operation}"))
}

/// `99% failing with AccessDenied`. `None` if most calls are throttled, which the phrase on the rate says instead.
pub fn failing(finding: &Finding) -> Option<String> {
    let is_mostly_throttled = finding.throttled * 2 > finding.calls;
    if is_mostly_throttled {
        return None;
    }
    let error = finding.error.as_ref()?;
    let when = if finding.figures.fails_lately {
        " lately"
    } else if finding.figures.logs_outcomes_throughout {
        ""
    } else {
        " where errors are known"
    };
    Some(format!("{} failing with {error}{when}", percent(finding.figures.failure_share)))
}

/// The calls an hour that sentences give: the average, or the latest rate if the average would mislead.
pub(super) fn rate(finding: &Finding) -> f64 {
    rate_now(finding).unwrap_or(finding.per_hour)
}

/// The latest rate of something that is still going, if its average would mislead.
pub(super) fn rate_now(finding: &Finding) -> Option<f64> {
    if !finding.kind.is_excess() || finding.ongoing == Some(false) {
        return None;
    }
    let latest = finding.latest_per_hour;
    let has_risen = latest >= RATE_CHANGE_FACTOR * finding.per_hour;
    // Without an onset, the average is of whole days, and a lower rate may only be the night's.
    let has_fallen = finding.onset.is_some() && finding.per_hour >= RATE_CHANGE_FACTOR * latest;
    (has_risen || has_fallen).then_some(latest)
}

/// The usual calls an hour that sentences compare [`rate`] with.
///
/// A baseline can vary with the time of day. So the latest rate is compared with the baseline of those latest hours,
/// unless that is zero. Otherwise this is `expected_per_hour`, which is for the whole incident.
pub(super) fn usual_rate(finding: &Finding) -> Option<f64> {
    let shows_latest_rate = rate_now(finding).is_some();
    let usual_in_latest_hours = finding.figures.past.as_ref().map_or(0.0, |past| past.latest_usual_per_hour);
    if shows_latest_rate && usual_in_latest_hours > 0.0 {
        return Some(usual_in_latest_hours);
    }
    finding.expected_per_hour
}

/// What was seen, as a phrase.
pub fn observed(finding: &Finding) -> String {
    if let Some(waste) = waste_finding::of(finding) {
        return waste_finding::observed(finding, waste);
    }
    if let Some(bucket) = &finding.bucket {
        return limits_sentences::sustained(bucket);
    }
    let figures = &finding.figures;
    let calls = plural(finding.calls, "call");
    let when = time_range(finding);
    match finding.kind {
        Kind::Silence if finding.calls == 0 => format!("no calls{when}"),
        Kind::Silence => format!("only {calls}{when}"),
        Kind::Throttling => {
            format!("{}{when}, {} of all attempts", hourly(finding, "throttled call"), percent(figures.failure_share))
        }
        Kind::Budget | Kind::Limit => format!("{calls} in {}", words::hours(figures.hours_in_window)),
        Kind::Errors => rate_and_total(finding, "failure"),
        Kind::Runaway | Kind::Fleet | Kind::Waste => observed_excess(finding),
    }
}

/// What was seen of a caller that makes too many calls.
fn observed_excess(finding: &Finding) -> String {
    if finding.rule == DetectionRule::StuckNamespace {
        let operations = plural(finding.operations.len() as u64, "operation");
        return format!("{}, over {operations}", rate_and_total(finding, "call"));
    }
    // `calls` counts only those in the window. An incident that lies before the window has none, but still has a rate.
    if finding.calls == 0 {
        return hourly(finding, "call") + &time_range(finding);
    }
    if finding.figures.has_times { rate_and_share(finding) } else { total_and_share(finding) }
}

/// `1,200 calls an hour since 2026-03-11 07:37Z (1,660 in all), 99% of all such calls in that time`.
fn rate_and_share(finding: &Finding) -> String {
    let rate_and_total = rate_and_total(finding, "call");
    let share = percent(finding.share);
    let rate_names_a_time = finding.onset.is_some();
    let in_that_time = if rate_names_a_time { " in that time" } else { "" };
    format!("{rate_and_total}, {share} of all such calls{in_that_time}")
}

/// For an export with no times: `24,867 calls in 24 h, 310 of them throttled, 99% of all such calls`.
fn total_and_share(finding: &Finding) -> String {
    let figures = &finding.figures;
    let calls = plural(finding.calls, "call");
    let length = words::hours(figures.hours_in_window);
    let assumed = if figures.assumed_period { " (an assumed period)" } else { "" };
    let throttled = throttled(finding);
    let time_range = time_range(finding);
    let share = percent(finding.share);
    format!("{calls} in {length}{assumed}{throttled}{time_range}, {share} of all such calls")
}

/// ` since 2026-03-18 14:00Z`, ` from … to …` or ` until …`. Empty if the finding has neither an onset nor an end.
fn time_range(finding: &Finding) -> String {
    match (finding.onset, finding.ended) {
        (Some(onset), Some(ended)) => format!(" from {} to {}", onset.readable(), ended.readable()),
        (Some(onset), None) => format!(" since {}", onset.readable()),
        (None, Some(ended)) => format!(" until {}", ended.readable()),
        (None, None) => String::new(),
    }
}

/// `2,400 calls an hour`, where `noun` is `call`.
fn hourly(finding: &Finding, noun: &str) -> String {
    let rate = amount(rate(finding), noun);
    match rate_now(finding) {
        Some(_) => format!("{rate} an hour in the last {}", words::hours(finding.figures.latest_hours)),
        None => format!("{rate} an hour"),
    }
}

/// `2,400 calls an hour since 2026-03-18 14:00Z (24,867 in all)`.
fn rate_and_total(finding: &Finding, noun: &str) -> String {
    let figures = &finding.figures;
    let has_whole_incident = finding.onset.is_some() && figures.hours_in_window >= figures.hours;
    let scope = if has_whole_incident { "in all" } else { "in this window" };
    let mut total = format!("{} {scope}", count(finding.calls));
    if finding.kind != Kind::Errors {
        total += &throttled(finding);
    }
    let rate = hourly(finding, noun);
    match finding.onset {
        // The present rate has not held since then.
        Some(onset) if rate_now(finding).is_some() => format!("{rate} (it began {}; {total})", onset.readable()),
        _ => format!("{rate}{} ({total})", time_range(finding)),
    }
}

fn throttled(finding: &Finding) -> String {
    if finding.throttled > 0 { format!(", {} of them throttled", count(finding.throttled)) } else { String::new() }
}

/// What was expected and why, as a phrase.
pub fn normal(finding: &Finding) -> String {
    let figures = &finding.figures;
    if let Some(bucket) = &finding.bucket {
        return limits_sentences::limit(bucket);
    }
    if let Some(waste) = waste_finding::of(finding) {
        return waste_finding::needed(finding, waste);
    }
    if let Some(budget) = &figures.budget {
        return format!(
            "the budget \"{}\" allows {} {}",
            budget.name,
            configured_maximum(budget.max),
            budget_unit(budget)
        );
    }
    if let Some(peers) = &finding.peers {
        return of_peers(finding, peers);
    }
    match (finding.kind, finding.rule, &figures.past) {
        (Kind::Errors, _, past) => earlier_share(past.as_ref(), "failed that way"),
        (Kind::Throttling, _, past) => earlier_share(past.as_ref(), "were throttled"),
        (_, DetectionRule::StuckNamespace, _) => "a namespace is emptied a few times, and is then gone".into(),
        (_, _, Some(past)) => of_own_past(finding, past),
        (_, DetectionRule::Fight, None) => {
            "an object normally has one writer, which stops once it is up to date".into()
        }
        (_, DetectionRule::Lease, None) => "a leader renews its lease every few seconds".into(),
        (_, _, None) => of_everyone_else(finding),
    }
}

/// What the culprit's peers make, in the same unit as [`observed`].
fn of_peers(finding: &Finding, peers: &Peers) -> String {
    let all = plural(peers.count as u64, "peer");
    if !finding.figures.has_times {
        return format!(
            "its {all} made a median of {} each",
            amount(peers.median_per_hour * finding.figures.hours, "call")
        );
    }
    let median = amount(peers.median_per_hour, "call");
    match peers.count {
        1 => format!("its one peer makes {median} an hour"),
        _ => format!("its {all} make a median of {median} an hour"),
    }
}

/// A finding's `normal` line, where the culprit has no past or peers: `all other callers together average 40 calls an
/// hour`.
fn of_everyone_else(finding: &Finding) -> String {
    let figures = &finding.figures;
    if !figures.has_times || figures.hours_in_window == 0.0 {
        return format!("all other callers together made {} in the same time", plural(figures.others_calls, "call"));
    }
    let rate = amount(figures.others_calls as f64 / figures.hours_in_window, "call");
    let preface =
        if finding.onset.is_none() { "not known, as this began before the data does; for scale, " } else { "" };
    format!("{preface}all other callers together average {rate} an hour")
}

/// `0% failed that way in the 14 days before`.
fn earlier_share(past: Option<&Past>, outcome: &str) -> String {
    let Some(past) = past else { return "it has been so since the data begins".into() };
    let length = words::hours(past.baseline_hours);
    match past.failure_share {
        Some(share) => format!("{} {outcome} in the {length} before", percent(share)),
        None => format!("there were no such calls in the {length} before"),
    }
}

/// `it made 40 calls an hour in the 14 days before`.
fn of_own_past(finding: &Finding, past: &Past) -> String {
    let subject = match &finding.release {
        Some(release) => format!("the version before, {},", release.previous),
        None if correlated(finding, Correlation::Fight).is_empty() => "it".into(),
        None => "they".into(),
    };
    let time_before_onset = words::hours(past.known_hours);
    if past.calls == 0 {
        return format!("{subject} made no such calls in the {time_before_onset} before");
    }
    let is_baseline_zero = past.usual_per_hour == 0.0;
    if is_baseline_zero {
        return format!("{subject} made {} in all in the {time_before_onset} before", plural(past.calls, "call"));
    }
    // The baseline may be taken from only part of the time before the onset.
    let baseline_length = words::hours(past.baseline_hours);
    let time_of_day = if past.by_hour_of_day { ", at the same time of day" } else { "" };
    // `usual_rate` is for the same hours as the rate that the finding shows, which may be only its latest hours.
    let usual = amount(usual_rate(finding).unwrap_or(past.usual_per_hour), "call");
    format!("{subject} made {usual} an hour in the {baseline_length} before{time_of_day}")
}

/// When the finding counts as fixed. It must agree with `detect::recovery`, which `diff` and the nightly run use.
pub fn fixed_when(finding: &Finding) -> String {
    let operation = &finding.operation;
    let has_daily_cycle = finding.figures.past.as_ref().is_some_and(|past| past.by_hour_of_day);
    let usual = match usual_rate(finding) {
        Some(rate) if rate > 0.0 && has_daily_cycle => {
            format!("about {} an hour, allowing for the time of day", about(rate))
        }
        Some(rate) if rate > 0.0 => format!("about {} an hour", about(rate)),
        _ => "almost none".into(),
    };
    match finding.kind {
        Kind::Budget => "the calls are within the budget again".into(),
        Kind::Limit => "the limit is raised, or the calls are fewer and no longer grow towards it".into(),
        Kind::Waste if waste_finding::is_server_time(finding) => {
            "the avoidable calls, or the server time that they take, are down by 90%".into()
        }
        Kind::Waste => "the avoidable calls are down by 90%".into(),
        Kind::Silence => format!("its calls are back to {usual}, or it is known to be retired"),
        Kind::Errors => format!("its {operation} failures are back to {usual}"),
        Kind::Throttling => format!("throttled {operation} calls are back to {usual}"),
        Kind::Fleet => format!("its {operation} calls are back to {usual}, or are no longer throttled"),
        Kind::Runaway if finding.rule == DetectionRule::StuckNamespace => {
            "the namespace is gone, and these calls with it".into()
        }
        Kind::Runaway => {
            let target = match (&finding.figures.past, &finding.peers) {
                (Some(_), None) => format!("back to {usual}"),
                (Some(_), Some(_)) => "back to what they were before it began".into(),
                (None, Some(_)) => "down to what its peers make".into(),
                (None, None) => "down by 90%".into(),
            };
            format!("its {operation} calls are {target}, with no other caller taking them over")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_shown_as_given_and_its_use_above_it() {
        assert_eq!([1.1, 0.005, 1500.0, 120.5].map(configured_maximum), ["1.1", "0.005", "1,500", "120.5"]);
        assert_eq!([1.1, 1.101, 0.006, 120.6].map(budget_used), ["1.1", "1.11", "0.01", "121"]);
    }
}
