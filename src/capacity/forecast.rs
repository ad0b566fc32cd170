//! When a bucket first throttles, given the trend of its busiest hours.
//!
//! A bucket refills at `limit` tokens a second, and holds at most `burst_size` tokens. Rates are in calls a second.
//!
//! A day's *peak* is its busiest hour. A peak is a maximum, so its logarithm is taken to vary around the trend by a
//! Gumbel distribution. That distribution's *scale* says how widely the peaks vary, as a share of the trend.

use crate::model::limits::Trend;
use crate::model::{DAY, SECONDS_IN_AN_HOUR, Time};

/// A Gumbel distribution's median absolute deviation, which [`Trend::scatter`] measures, is this share of its scale.
const MEDIAN_DEVIATION_PER_SCALE: f64 = 0.767;
/// Calls that come at random have about this many tries at emptying a bucket of size N in each N × N of them. Fitted to the
/// time that a random walk takes to cross it.
const TRIES: f64 = 20.0;
/// A small bucket refuses the odd call at any rate, and a retry hides that. Under this share of its limit it is not full.
const LEAST_FULL: f64 = 0.9;

/// The share of `limit` at which randomly timed calls are likely to empty the bucket within an hour.
fn usable_share_of_limit(limit: f64, burst_size: f64) -> f64 {
    let tries = TRIES * limit * SECONDS_IN_AN_HOUR / burst_size.powi(2);
    (1.0 / (1.0 + tries.ln_1p() / (2.0 * burst_size))).max(LEAST_FULL)
}

/// The calls a second, over an hour, at which the bucket begins to throttle. Evenly spaced calls can use all of
/// `limit`. Randomly timed calls bunch up, and throttle a little under it.
fn throttling_rate(trend: &Trend, limit: f64, burst_size: Option<u64>) -> f64 {
    let lost_if_random = burst_size.map_or(0.0, |size| 1.0 - usable_share_of_limit(limit, size as f64));
    limit * (1.0 - randomness(trend) * lost_if_random)
}

/// How random the calls' timing looks, by how much the daily peaks vary: 0 for evenly spaced calls, up to 1.
fn randomness(trend: &Trend) -> f64 {
    let gumbel_scale = trend.scatter / MEDIAN_DEVIATION_PER_SCALE;
    // The scale serves as an estimate of the peaks' standard deviation over their mean.
    let relative_variance = gumbel_scale.powi(2);
    // An hour of N random calls has a relative variance of 1 / N, so multiplying by N gives 1 for random calls.
    let peak_per_second = trend.level;
    (relative_variance * peak_per_second * SECONDS_IN_AN_HOUR).min(1.0)
}

/// The date by which throttling is 50% likely, counting from `present`. A busy day throttles before the trend reaches
/// the limit, and the slower the growth, the more days have that chance.
pub fn first_throttle(trend: &Trend, present: Time, limit: f64, burst_size: Option<u64>) -> Time {
    let throttling_rate = throttling_rate(trend, limit, burst_size);
    let share = share_at_even_odds(trend, present, throttling_rate);
    // At a share of 1, a single day has a 50% chance by itself, so the date is never later than that day.
    trend.reaches(throttling_rate * share.min(1.0))
}

/// The share of `throttling_rate` that the trend will have reached when there is a 50% chance that some day since
/// `present` has throttled.
fn share_at_even_odds(trend: &Trend, present: Time, throttling_rate: f64) -> f64 {
    let share_at_present = trend.at(present) / throttling_rate;
    let day_after_reaching = trend.reaches(throttling_rate) + DAY;
    let daily_growth = trend.at(day_after_reaching) / throttling_rate - 1.0;

    // Let s be the trend's share on some day, and k be 1 over the Gumbel scale. That day has no throttling with
    // probability 0.5 ^ (s ^ k), so the odds are even once s ^ k, summed over the days, reaches 1.
    let k = MEDIAN_DEVIATION_PER_SCALE / trend.scatter;
    // The sum is taken as an integral over s:
    //     compound growth: a day adds daily_growth * s to s, so integrate s ^ (k - 1) / daily_growth
    //     linear growth:   a day adds daily_growth to s, so integrate s ^ k / daily_growth
    let power = if trend.compounds { k } else { k + 1.0 };
    // Both give (s ^ power - share_at_present ^ power) / (daily_growth * power) = 1, which is solved for s.
    (daily_growth * power + share_at_present.powf(power)).powf(power.recip())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::series::stats::median;

    #[test]
    fn half_of_all_futures_have_throttled_by_the_date() {
        let mut random = fastrand::Rng::with_seed(1);
        let cases = [(16.0, 0.5, 0.0), (16.0, 0.1, 0.01), (16.0, 0.1, 0.03), (16.0, 0.3, 0.05), (1.0, 0.1, 0.3)];
        for ((level, per_day, scatter), compounds) in cases.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let trend = Trend { from: Time(0), level, per_day, compounds, scatter };
            let mut future = || {
                let mut residual =
                    || (2f64.ln().ln() - (-random.f64().ln()).ln()) * scatter / MEDIAN_DEVIATION_PER_SCALE;
                (1..).find(|day| trend.at(Time(day * DAY)) * residual().exp() >= 20.0).unwrap() as f64
            };
            let simulated = median((0..1000).map(|_| future()));
            let date = first_throttle(&trend, Time(0), 20.0, None).0 as f64 / DAY as f64;
            assert!((date - simulated).abs() <= 1.0 + simulated / 50.0, "{trend:?}: {date} against {simulated}");
        }
    }

    #[test]
    fn a_limit_that_is_far_off_stays_so_however_much_the_days_vary() {
        for limit in [1e3, 1e12] {
            let trend = Trend { from: Time(0), level: 0.1, per_day: 0.01, compounds: false, scatter: 0.4 };
            assert!(first_throttle(&trend, Time(0), limit, None) > Time(1000 * DAY));
        }
    }

    #[test]
    fn random_calls_throttle_about_every_other_hour_at_the_share_given() {
        let mut random = fastrand::Rng::with_seed(1);
        for (limit, size) in [(20.0, 100.0), (5.0, 40.0), (10.0, 50.0), (2.0, 40.0)] {
            let rate = limit * usable_share_of_limit(limit, size);
            let mut throttles = || {
                let mut tokens = size;
                (0..(rate * SECONDS_IN_AN_HOUR) as usize).any(|_| {
                    tokens = (tokens - (1.0 - random.f64()).ln() * limit / rate).min(size) - 1.0;
                    tokens < 0.0
                })
            };
            let hours = (0..100).filter(|_| throttles()).count();
            assert!((20..=80).contains(&hours), "{limit} {size}: {hours}");
        }
    }
}
