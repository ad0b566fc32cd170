//! How a culprit's calls fail now, and what they were before the onset.

use super::account_part::{AccountPart, LATEST_HOURS, sum};
use crate::model::evidence::Past;
use crate::model::{Dim, EMPTY, Finding, Kind, LabelSet, Outcome, Sym};
use crate::series::{Baseline, Span, overlap};
use crate::traffic::{Slice, Traffic};

/// Fills in the finding's main error, the share of calls that meet it, and the culprit's usual rate before the onset.
pub fn add(finding: &mut Finding, account_parts: &[AccountPart]) {
    let lead_account = &account_parts[0];
    let culprit = &lead_account.lead_culprit().slice;
    let newly_failing_span = newly_failing(lead_account);
    let judged_span = newly_failing_span.as_ref().unwrap_or(lead_account.measured());
    let error = main_error(lead_account, judged_span);
    finding.error = error.map(|error| lead_account.traffic.facts.show(error));
    finding.figures.fails_lately = newly_failing_span.is_some();
    finding.figures.failure_share = failure_share(lead_account, culprit, error, judged_span).unwrap_or(0.0);
    finding.figures.past = past(account_parts, error);
    finding.expected_per_hour = finding.figures.past.as_ref().map(|past| past.usual_per_hour);
}

/// The part of `span` in which the input tells failures from successes.
fn where_errors_are_known(traffic: &Traffic, span: &Span) -> Span {
    overlap(span, &(traffic.first_interval_with_outcomes..span.end))
}

/// The error that most of the culprit's calls meet during `span`.
fn main_error(account_part: &AccountPart, span: &Span) -> Option<Sym> {
    if matches!(account_part.lead_culprit().kind, Kind::Silence | Kind::Waste) {
        return None;
    }
    let traffic = account_part.traffic;
    let span = where_errors_are_known(traffic, span);
    let error = traffic.top_value(account_part.points.iter().copied(), &span, Dim::Error);
    let is_success = error == EMPTY;
    if is_success {
        return None;
    }
    let share = traffic.share(&account_part.points, &span, |label_set| label_set[Dim::Error] == error)?;
    (share > 0.5).then_some(error)
}

/// The last hours of an ongoing loop, if most calls in them fail with an error that is not the whole loop's main one.
/// Over the whole loop, such an error would not show for days.
fn newly_failing(account_part: &AccountPart) -> Option<Span> {
    let lead = account_part.lead_culprit();
    let whole = account_part.measured();
    if !matches!(lead.kind, Kind::Runaway | Kind::Fleet) || !lead.episode.ongoing {
        return None;
    }
    let lately = overlap(&account_part.traffic.timeline.before(whole.end, LATEST_HOURS), whole);
    let mostly_fails =
        account_part.traffic.failed_share(&account_part.points, &lately).is_some_and(|share| share > 0.5);
    if !mostly_fails {
        return None;
    }
    let latest_error = main_error(account_part, &lately)?;
    let is_new = main_error(account_part, whole) != Some(latest_error);
    is_new.then_some(lately)
}

/// The share of the culprit's attempts that meet `error` or, where throttling is the finding, a throttle.
fn failure_share(account_part: &AccountPart, culprit: &Slice, error: Option<Sym>, span: &Span) -> Option<f64> {
    let is_failure = |label_set: &LabelSet| match account_part.lead_culprit().kind {
        Kind::Throttling => label_set.outcome() == Outcome::Throttled,
        _ => Some(label_set[Dim::Error]) == error,
    };
    let mut attempts = account_part.caller_points();
    attempts.retain(|point| culprit.is_culprit(account_part.traffic.label_set(point)));
    account_part.traffic.share(&attempts, &where_errors_are_known(account_part.traffic, span), is_failure)
}

/// The culprit's calls before the onset, at any version of its program. `None` if the lead account has no
/// baseline for them. Another account that has none adds nothing to the usual rates.
fn past(account_parts: &[AccountPart], error: Option<Sym>) -> Option<Past> {
    let usual_by_account: Vec<Option<Usual>> = account_parts.iter().map(Usual::of).collect();
    let lead_account = &account_parts[0];
    let leads_usual = usual_by_account[0].as_ref()?;
    let baseline = &leads_usual.baseline;
    let timeline = &lead_account.traffic.timeline;
    let at_any_version = lead_account.lead_culprit().slice.without(&[Dim::ShortAgent]);
    let earlier_calls = sum(account_parts, |part| {
        Traffic::calls(part.points_with_any_user_agent.iter().copied(), &(0..part.span.start))
    });
    Some(Past {
        known_hours: timeline.hours(&(0..lead_account.span.start)),
        calls: earlier_calls as u64,
        usual_per_hour: usual_by_account.iter().flatten().map(|usual| usual.per_hour).sum(),
        baseline_hours: timeline.hours(&baseline.past),
        by_hour_of_day: baseline.knows_daily_cycle(),
        latest_usual_per_hour: usual_by_account.iter().flatten().map(|usual| usual.latest_per_hour).sum(),
        failure_share: failure_share(lead_account, &at_any_version, error, &baseline.past),
    })
}

/// The culprit's baseline in one account, and the rates that it expects.
struct Usual {
    baseline: Baseline,
    /// Over the whole incident.
    per_hour: f64,
    /// Over its last part.
    latest_per_hour: f64,
}

impl Usual {
    /// Fits the baseline to the culprit's calls with any user agent. A new release has no past under its own agent, so
    /// it is compared with the version that it replaced. `None` if no onset was seen, or too little came before it.
    fn of(account_part: &AccountPart) -> Option<Usual> {
        let traffic = account_part.traffic;
        let series = traffic.series(account_part.points_with_any_user_agent.iter().copied());
        let baseline = account_part.baseline(&series)?;
        let expected_rate = |span: &Span| series.expected(&baseline, span) / traffic.timeline.hours(span);
        let per_hour = expected_rate(&account_part.span);
        let latest_per_hour = expected_rate(&account_part.latest());
        Some(Usual { baseline, per_hour, latest_per_hour })
    }
}
