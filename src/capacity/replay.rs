//! Plays calls through a token bucket. Their times are whole seconds, so each second's are taken to be evenly spread.

use crate::model::{SECOND, Time};

/// Halvings of the search, which leave an error of under a thousandth.
const STEPS: usize = 12;

#[derive(Clone, Copy)]
pub struct TokenBucket {
    pub per_second: f64,
    pub burst: f64,
}

/// Each second that has calls, with their number, in order.
pub type Seconds = [(Time, u32)];

impl TokenBucket {
    /// How many calls it refuses, if there are `load_factor` times as many.
    pub fn refusals(self, seconds: &Seconds, load_factor: f64) -> f64 {
        let Some(&(first_second, _)) = seconds.first() else { return 0.0 };
        let mut tokens = self.burst;
        let mut refused = 0.0;
        let mut previous_end = first_second;
        for &(second, calls) in seconds {
            let idle_seconds = (second - previous_end) as f64 / SECOND as f64;
            let tokens_at_start = (tokens + idle_seconds * self.per_second).min(self.burst);
            let tokens_at_end = tokens_at_start + self.per_second - load_factor * f64::from(calls);
            let calls_without_a_token = (-tokens_at_end).max(0.0);
            refused += calls_without_a_token;
            tokens = tokens_at_end.clamp(0.0, self.burst);
            previous_end = second + SECOND;
        }
        refused
    }

    /// How near the calls come to a refusal: at 0.5, twice as many would just fit. `None` if there are no calls.
    pub fn fullness(self, seconds: &Seconds) -> Option<f64> {
        let peak = f64::from(seconds.iter().map(|(_, calls)| *calls).max()?);
        // Bisects between two bounds: the busiest second has a full bucket to draw on, or only the refill.
        let mut low = peak / (self.burst + self.per_second);
        let mut high = peak / self.per_second;
        for _ in 0..STEPS {
            // The geometric mean makes the search's error a share of the answer, whatever the answer's size.
            let guess = (low * high).sqrt();
            // A guess of 0.5 claims that twice the calls would fit. If some of those are refused, the guess is too low.
            let load_factor = 1.0 / guess;
            let is_guess_too_low = self.refusals(seconds, load_factor) > 0.0;
            if is_guess_too_low {
                low = guess;
            } else {
                high = guess;
            }
        }
        Some(high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_taken_up_to_the_buckets_size() {
        let bucket = TokenBucket { per_second: 20.0, burst: 100.0 };
        let burst = |calls: u32| [0, 1, 2, 3, 4, 60, 61].map(|second| (Time(second * SECOND), calls));
        assert_eq!([30, 40, 50].map(|calls| bucket.refusals(&burst(calls), 1.0)), [0.0, 0.0, 50.0]);
        assert_eq!([30, 50].map(|calls| (bucket.fullness(&burst(calls)).unwrap() * 100.0).round()), [75.0, 125.0]);
    }
}
