//! When a rate is back to normal. All figures are calls an hour.

use crate::detect::params;
use crate::detect::thresholds::Thresholds;

/// Whether the rate `now` is back near its level `before` an incident, in which it was `during`. If `before` is not
/// known, only a remnant of `during` may be left.
pub fn is_back(before: Option<f64>, during: f64, now: f64, thresholds: &Thresholds) -> bool {
    let Some(before) = before else { return now <= params::REMNANT_SHARE * during };
    // After a silence, the rate has to come back up.
    if during < before {
        return now >= (1.0 - params::ORDINARY_VARIATION_SHARE) * before;
    }
    let excess = during - before;
    // A remnant of a large incident can be a runaway itself, so it is capped.
    let largest_harmless_remnant = before.max(thresholds.min_per_hour);
    let remnant = (params::REMNANT_SHARE * excess).min(largest_harmless_remnant);
    let ordinary_variation = params::ORDINARY_VARIATION_SHARE * before;
    // The larger of the two is allowed, but never so much that most of the incident could still be going on.
    let allowed_excess = remnant.max(ordinary_variation).min(params::MOST_EXCESS_LEFT_SHARE * excess);
    now - before <= allowed_excess
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_is_the_level_before_the_onset() {
        let cases = [
            ("back to normal", Some(100.0), 40_000.0, 120.0, true),
            ("nine tenths gone, and still a runaway", Some(100.0), 40_000.0, 3900.0, false),
            ("a busy hour of a large caller", Some(9000.0), 50_000.0, 13_000.0, true),
            ("no level known", None, 40_000.0, 3900.0, true),
            ("a silent caller resumes", Some(200.0), 0.0, 150.0, true),
            ("a silent caller trickles", Some(200.0), 0.0, 20.0, false),
        ];
        for (name, before, during, now, fixed) in cases {
            assert_eq!(is_back(before, during, now, &Thresholds::default()), fixed, "{name}");
        }
    }
}
