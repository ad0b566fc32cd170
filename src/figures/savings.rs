//! What fixing a finding would save, at list prices.

use super::finding::Detected;
use super::prices::{PriceIndex, Prices};
use crate::detect::Candidate;
use crate::model::cost::HOURS_IN_A_MONTH;
use crate::model::{Dim, Finding, Sym, ratio};
use crate::traffic::{DataPoint, Traffic};

/// In dollars a month. Less is no reason to fix anything.
pub(super) const LEAST_SAVING: f64 = 1.0;

#[derive(Default)]
struct Cost {
    usd: f64,
    calls: f64,
}

/// Sets `usd_per_month` on each finding of too many calls that has not ended: the cost of its calls beyond the usual.
pub fn add_savings(accounts: &[Traffic], detected: &mut [Detected], prices: &Prices) {
    let unfixed: Vec<&mut Detected> =
        detected.iter_mut().filter(|it| it.finding.kind.is_excess() && it.finding.ongoing != Some(false)).collect();
    if unfixed.is_empty() {
        return;
    }
    let Some(first_account) = accounts.first() else { return };
    let price_index = prices.index(first_account.facts);
    for Detected { finding, parts, .. } in unfixed {
        let usd = monthly_saving(accounts, finding, parts, &price_index, prices);
        finding.usd_per_month = (usd > LEAST_SAVING).then_some(usd);
    }
}

/// The dollars a month that the finding's excess calls cost, in its main operation and in the culprits' others.
fn monthly_saving(
    accounts: &[Traffic],
    finding: &Finding,
    parts: &[Candidate],
    price_index: &PriceIndex,
    prices: &Prices,
) -> f64 {
    let mut main = Cost::default();
    let mut other_operations_usd_per_hour = 0.0;
    for part in parts.iter().filter(|part| part.is_culprit()) {
        let traffic = &accounts[part.account];
        let cost = cost_of(&part.counted_points(traffic), part, price_index, prices);
        main.usd += cost.usd;
        main.calls += cost.calls;
        other_operations_usd_per_hour += hourly_cost_of_other_operations(traffic, part, price_index, prices);
    }
    // The main operation goes by the finding's own figures, so that anyone can check it.
    let excess_per_hour = (finding.per_hour - finding.expected_per_hour.unwrap_or(0.0)).max(0.0);
    let usd_per_call = ratio(main.usd, main.calls);
    let main_usd_per_hour = excess_per_hour * usd_per_call;
    (main_usd_per_hour + other_operations_usd_per_hour) * HOURS_IN_A_MONTH
}

/// What `points` cost during the incident of `part`.
fn cost_of(points: &[&DataPoint], part: &Candidate, price_index: &PriceIndex, prices: &Prices) -> Cost {
    let mut cost = Cost::default();
    for point in points.iter().filter(|point| part.span().contains(&point.at)) {
        cost.usd += prices.of_one_call(price_index, point.label_set) * point.calls;
        cost.calls += point.calls;
    }
    cost
}

/// What the culprit's excess of other operations costs, in dollars an hour.
/// A loop that reads a secret, for example, also has it decrypted.
fn hourly_cost_of_other_operations(
    traffic: &Traffic,
    part: &Candidate,
    price_index: &PriceIndex,
    prices: &Prices,
) -> f64 {
    let mut points = part.slice.without(&[Dim::ShortAgent, Dim::Error]).points(traffic);
    points.retain(|point| !part.counted_operations().contains(&point.operation));
    let cost_of_excess = |(operation, excess_calls): (Sym, f64)| {
        let of_operation: Vec<&DataPoint> =
            points.iter().copied().filter(|point| point.operation == operation).collect();
        let Cost { usd, calls } = cost_of(&of_operation, part, price_index, prices);
        excess_calls.max(0.0) * ratio(usd, calls)
    };
    let usd: f64 = traffic.excess_by(&points, part.span(), Dim::Operation).into_iter().map(cost_of_excess).sum();
    ratio(usd, traffic.timeline.hours(part.span()))
}
