//! The `[detect]` table of `apihog.toml`.

use serde::Deserialize;

use super::params;
use crate::model::{DAY, Period, Severity};
use crate::series::Sensitivity;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// How many times its own past a caller must reach.
    pub growth_factor: f64,
    /// How many times the median of its siblings a member must reach.
    pub peer_factor: f64,
    /// The share of an operation, and of the account, that makes a caller dominant.
    pub dominance: f64,
    pub dominance_of_account: f64,
    /// An excess smaller or slower than this is nobody's problem.
    pub min_calls: f64,
    pub min_per_hour: f64,
    /// The same for a caller with no past or peers to compare it with.
    pub newcomer_per_hour: f64,
    /// The fewest failed, throttled or missing calls that count.
    pub min_failures: f64,
    /// How far before the window the baseline reaches.
    pub history: Period,
    /// After this long, a higher level is the new normal. Newcomers and silences take half as long.
    pub settle: Period,
    /// The share of a rate limit at which it is a finding, and how bad a one.
    pub nearly_full: f64,
    pub limit_severity: Severity,
}

impl Default for Thresholds {
    fn default() -> Thresholds {
        Thresholds {
            growth_factor: 4.0,
            peer_factor: 10.0,
            dominance: 0.9,
            dominance_of_account: 0.25,
            min_calls: 500.0,
            min_per_hour: 300.0,
            newcomer_per_hour: 1800.0,
            min_failures: 100.0,
            history: Period(35 * DAY),
            settle: Period(14 * DAY),
            nearly_full: 0.8,
            limit_severity: Severity::Info,
        }
    }
}

impl Thresholds {
    pub fn sensitivity(&self) -> Sensitivity {
        Sensitivity { factor: self.growth_factor, floor: self.min_per_hour }
    }

    /// For failed and throttled calls.
    pub(super) fn failure_sensitivity(&self) -> Sensitivity {
        Sensitivity { floor: params::FAILURE_SHARE_OF_MIN_RATE * self.min_per_hour, ..self.sensitivity() }
    }

    pub fn check(&self) -> Result<(), String> {
        let ranges = [
            ("growth_factor", self.growth_factor, 1.5, f64::INFINITY),
            ("peer_factor", self.peer_factor, 1.5, f64::INFINITY),
            ("dominance", self.dominance, 0.5, 1.0),
            ("dominance_of_account", self.dominance_of_account, 0.0, 1.0),
            ("min_calls", self.min_calls, 1.0, f64::INFINITY),
            ("min_per_hour", self.min_per_hour, 0.0, f64::INFINITY),
            ("newcomer_per_hour", self.newcomer_per_hour, 0.0, f64::INFINITY),
            ("min_failures", self.min_failures, 1.0, f64::INFINITY),
            ("nearly_full", self.nearly_full, 0.01, f64::INFINITY),
        ];
        for (name, value, least, most) in ranges {
            if (least..=most).contains(&value) {
                continue;
            }
            if most.is_finite() {
                return Err(format!("detect.{name} is {value}, and must be from {least} to {most}"));
            }
            return Err(format!("detect.{name} is {value}, and must be at least {least}"));
        }
        Ok(())
    }
}
