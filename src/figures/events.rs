//! What a finding gains from events: its resources, rhythm and peak, and ids to look up.
//!
//! The events are sampled from the cause's leading culprit. An [`AccountPart`] is the cause's calls in one account.

use super::account_part::AccountPart;
use super::cadence::{cadence, peak_second};
use crate::detect::SamplePeriods;
use crate::model::evidence::{Cadence, Peak};
use crate::model::{Finding, Kind, MINUTE, Outcome, Time};
use crate::traffic::{Samples, ranked};

/// The loop is "on" at most this many resources, if they take this share of its calls.
const FEW_RESOURCES: usize = 3;
const RESOURCE_SHARE: f64 = 0.8;

/// Fills in what the lead's sampled events show: its first and last call, message, cadence, peak and resources.
pub fn add(finding: &mut Finding, account_part: &AccountPart) {
    let traffic = account_part.traffic;
    let lead = account_part.lead_culprit();
    let figures = &mut finding.figures;
    let SamplePeriods { first: first_samples, busiest: busiest_samples, last: last_samples } = &lead.samples;
    let show = |text: &str| traffic.facts.show_value(text);
    let with_shown_id = |(time, id): &(Time, String)| (*time, show(id));
    let last_call = last_samples.last();
    figures.last_call = last_call.as_ref().map(with_shown_id);
    // A silence has no calls of its own to describe, only the last one before it.
    if lead.kind == Kind::Silence {
        return;
    }
    figures.has_events = !busiest_samples.times.is_empty();
    let first_call = first_samples.first_from(account_part.onset.floor(MINUTE), finding.error.as_deref());
    figures.first_call = first_call.map(with_shown_id);
    figures.message = ranked(&busiest_samples.messages).first().map(|(text, _)| show(text));
    figures.cadence = cadence_of(account_part, busiest_samples);
    figures.peak = peak(account_part, busiest_samples);
    finding.resources = few_resources(busiest_samples).into_iter().map(show).collect();
}

/// The rhythm of the busiest hour's calls. `None` if the finding is of throttling.
fn cadence_of(account_part: &AccountPart, busiest: &Samples) -> Option<Cadence> {
    // Throttled calls alone show when a bucket was empty, and not how its callers go about their work.
    if account_part.lead_culprit().kind == Kind::Throttling {
        return None;
    }
    let traffic = account_part.traffic;
    let failing_share =
        traffic.share(&account_part.points, account_part.measured(), |label_set| label_set.outcome() != Outcome::Ok);
    let mostly_failing = failing_share.is_some_and(|share| share > 0.5);
    cadence(&busiest.times, mostly_failing)
}

/// The most calls in one second of the busiest hour. With no events, the average rate of the busiest interval.
fn peak(account_part: &AccountPart, busiest: &Samples) -> Option<Peak> {
    let traffic = account_part.traffic;
    let series = traffic.series(account_part.points.iter().copied());
    let busiest_interval =
        account_part.measured().clone().max_by(|a, b| series.rate_at(*a).total_cmp(&series.rate_at(*b)))?;
    if busiest.times.is_empty() {
        let over = traffic.timeline.intervals[busiest_interval].length();
        return Some(Peak::Average { per_hour: series.rate_at(busiest_interval), over });
    }
    Some(Peak::InOneSecond(peak_second(&busiest.times)))
}

/// The fewest resources that take most of the calls, if a few do.
pub(super) fn few_resources(samples: &Samples) -> Vec<&str> {
    let mut names = Vec::new();
    let mut their_calls = 0.0;
    for (name, calls) in ranked(&samples.resources).into_iter().take(FEW_RESOURCES) {
        names.push(name);
        their_calls += calls;
        if their_calls >= RESOURCE_SHARE * samples.times.len() as f64 {
            return names;
        }
    }
    Vec::new()
}
