//! A caller that owns an operation which others use too, does little else, and is a large part of the account.
//! It is the only evidence there is on the first night, or behind a shared credential.

use super::suspicion::{Basis, Suspicion};
use super::{Case, Cell, Traffic, narrow, stats};
use crate::caller::people;
use crate::model::{Dim, Kind, words};

/// Fewer calls than this by other programs make the caller a sole owner.
const LEAST_CALLS_BY_OTHERS: f64 = 20.0;
const LONG_HISTORY_HOURS: f64 = 7.0 * 24.0;
const SMALLEST_FLEET: usize = 5;

pub fn suspect(case: &Case) -> Vec<Suspicion> {
    case.traffic.callers().flat_map(Traffic::streams).filter_map(|stream| judge(case, stream)).collect()
}

fn judge(case: &Case, stream: &[Cell]) -> Option<Suspicion> {
    let (traffic, thresholds, window) = (case.traffic, case.thresholds, case.traffic.window());
    let served = |cells: &[Cell]| Traffic::calls(cells.iter().filter(|cell| traffic.is_served(cell)), &window);
    let (calls, account) = (served(stream), stats::sum(&traffic.totals[window.clone()]));
    if calls
        < (thresholds.dominance_of_account * account)
            .max(thresholds.min_calls)
            .max(thresholds.newcomer_per_hour / 2.0 * traffic.hours(&window))
    {
        return None;
    }
    let Cell { caller, operation, .. } = stream[0];
    let others = || {
        traffic
            .of_operation(operation)
            .filter(|other| other[0].caller != caller)
            .flatten()
            .filter(|cell| traffic.is_served(cell))
    };
    let by_others = Traffic::calls(others(), &window);
    let by_programs =
        Traffic::calls(others().filter(|cell| !people::is_person(traffic.facts, traffic.profile(cell))), &window);
    let series = traffic.series(stream);
    let busy_bins = window.clone().filter(|&bin| series[bin] * 10.0 >= calls / window.len() as f64).count();
    let dominant =
        calls >= thresholds.dominance * (calls + by_others) && calls * 2.0 > served(traffic.of_caller(caller));
    // A short job is for its history to judge.
    if !dominant || by_programs < LEAST_CALLS_BY_OTHERS || busy_bins * 2 < window.len() {
        return None;
    }

    let normal = format!("all other callers together made {}", words::count(by_others as u64));
    let mut slice = narrow::narrow(traffic, stream.iter().filter(|cell| window.contains(&cell.bin)).collect(), &window);
    slice.pins.retain(|(dim, _)| *dim != Dim::Agent);
    let evenly_spread = |dim: Dim| {
        let members = traffic.split(stream, &window, dim);
        members.len() >= SMALLEST_FLEET && members[0].1 * 2.0 < calls
    };
    let is_fleet = !slice.is_member()
        && [Dim::Principal, Dim::Session].into_iter().any(evenly_spread)
        && traffic.copies(stream, &window) >= SMALLEST_FLEET as f64;
    let mut suspicion =
        Suspicion::new(Kind::Runaway, Basis::Dominance, slice, window.clone(), calls - by_others, normal);
    suspicion.has_onset = false;
    let [of_caller, of_account] =
        [served(traffic.of_caller(caller)), account].map(|whole| words::percent(calls / whole));
    suspicion.evidence.push(format!(
        "This one operation is {of_caller} of what the caller does, and {of_account} of all calls in the account."
    ));

    // The operation's total, so that the same work under a new name has a past too.
    let operation_total = traffic.series(traffic.of_operation(operation).flatten());
    let past = if traffic.coverage.history_hours >= LONG_HISTORY_HOURS { 0..window.start } else { 0..window.end };
    let oldest = traffic.bins_in(crate::model::Window::starting(
        traffic.bins[0].start,
        (LONG_HISTORY_HOURS as i64) * crate::model::HOUR,
    ));
    let steady = traffic.rate(&operation_total, &window)
        < thresholds.growth_factor
            * traffic
                .rate(&operation_total, &oldest)
                .max(traffic.rate(&operation_total, &past) / 2.0 * f64::from(past.end < window.end));
    if traffic.hours(&past) >= LONG_HISTORY_HOURS && steady {
        suspicion.lower_to_info(&format!(
            "It has been like this for {}, so it is probably meant.",
            words::hours(traffic.hours(&past))
        ));
    } else if is_fleet {
        suspicion.kind = Kind::Fleet;
        suspicion.lower_to_info("There is no single culprit: the calls are spread evenly over its members.");
    }
    Some(suspicion.excuse_if_one_off(traffic, false))
}
