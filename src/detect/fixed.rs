//! What "fixed" means, to a finding's comment, to `diff` and to the nightly run. All figures are calls an hour.

use super::Thresholds;

/// This share above the level before the onset is ordinary variation.
const VARIATION: f64 = 0.5;
/// This share of the excess may be left, if that is too little to be a runaway of its own.
const REMNANT: f64 = 0.1;
/// The calls have moved if others gain this share of what the culprit lost, and this many times what they had.
const TAKEN_OVER: f64 = 1.0 / 3.0;
const OTHERS_GREW: f64 = 1.5;

/// Whether a rate is back at its level `before` the onset. Where that is not known, only a remnant may be left.
pub fn is_back(before: Option<f64>, during: f64, now: f64, thresholds: &Thresholds) -> bool {
    let Some(before) = before else { return now <= REMNANT * during };
    if during < before {
        return now >= (1.0 - VARIATION) * before;
    }
    let remnant = (REMNANT * (during - before)).min(before.max(thresholds.min_per_hour));
    now - before <= remnant.max(VARIATION * before).min(VARIATION * (during - before))
}

/// Whether other callers now make the calls that the culprit `lost`, so that nothing is fixed.
pub fn is_taken_over(lost: f64, others_before: f64, others_now: f64) -> bool {
    lost > 0.0 && others_now - others_before >= TAKEN_OVER * lost && others_now >= OTHERS_GREW * others_before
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
