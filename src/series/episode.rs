//! A time in which a series stood far from its baseline.

use super::baseline::Baseline;
use super::params::{LONG_EPISODE, RECOVERY_THRESHOLD_SHARE};
use super::timeline::Span;

/// How far above a 95th-percentile hour a series must be: this many times, and by this many calls an hour.
#[derive(Clone, Copy, Debug)]
pub struct Sensitivity {
    pub factor: f64,
    pub floor: f64,
}

impl Sensitivity {
    /// The rate that makes an episode, given the baseline's `p95`. It is above zero, so an idle series never meets it.
    pub fn threshold(self, p95: f64) -> f64 {
        (self.factor * p95).max(p95 + self.floor).max(f64::MIN_POSITIVE)
    }

    /// The lower threshold, for hysteresis: above it, an episode goes on and the baseline stops learning.
    pub fn recovery_threshold(self, p95: f64) -> f64 {
        (RECOVERY_THRESHOLD_SHARE * self.threshold(p95)).max(p95)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Episode {
    pub span: Span,
    pub baseline: Baseline,
    /// The calls during the span, and how many were expected.
    pub calls: f64,
    pub expected_calls: f64,
    /// The median rate while it was above the threshold.
    pub level: f64,
    /// The level over the threshold: at least 1.
    pub score: f64,
    /// How long its longest plateau lasted. Zero for a burst.
    pub plateau_length: i64,
    /// How long it took to get going, after the interval in which it began. Zero for a step.
    pub rise_time: i64,
    pub ongoing: bool,
}

impl Episode {
    /// How many more calls there were than expected or, in a silence, how many fewer.
    pub fn excess(&self) -> f64 {
        (self.calls - self.expected_calls).abs()
    }

    pub fn has_plateau(&self) -> bool {
        self.plateau_length > 0
    }

    pub fn is_long(&self) -> bool {
        self.plateau_length >= LONG_EPISODE
    }
}
