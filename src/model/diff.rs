//! The result of `diff`. Field names are JSON keys.

use serde::Serialize;

use super::{Time, Window};

/// From the worst news to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Worse,
    Moved,
    Unchanged,
    Reduced,
    TooEarly,
    Fixed,
}

/// Why it is too early for a verdict.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    NoDataBefore,
    NoDataAfter,
    Short { hours: f64 },
    Patchy { hours: f64 },
    PausedBefore,
}

#[derive(Serialize)]
pub struct Comparison {
    pub at: Time,
    pub before: Window,
    pub after: Window,
    pub data_through: Option<Time>,
    /// The first operation's verdict.
    pub verdict: Verdict,
    /// The operation in which a caller changed most comes first.
    #[serde(skip)]
    pub operations: Vec<OperationChange>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct OperationChange {
    pub account: String,
    pub account_name: Option<String>,
    pub operation: String,
    pub verdict: Verdict,
    /// Set when the figures before are not of the time just before, but of the same hours on an earlier day.
    pub same_hours: Option<Window>,
    #[serde(flatten)]
    pub total: Change,
    /// Set when the verdict is on the time that the first caller's calls take, and not on their number.
    pub seconds_per_call: Option<SecondsPerCall>,
    /// The caller that is judged comes first.
    #[serde(skip)]
    pub callers: Vec<CallerChange>,
    #[serde(skip)]
    pub wait: Option<Wait>,
    /// Set when the verdict is on failures, not calls.
    #[serde(skip)]
    pub failures: Option<FailureChanges>,
    /// For the chart.
    #[serde(skip)]
    pub timeline: Option<RatesOverTime>,
}

#[derive(Clone, Copy, Serialize)]
pub struct SecondsPerCall {
    pub before: f64,
    pub after: f64,
}

pub struct CallerChange {
    pub caller: String,
    /// The principal whose calls these are, if the filter sets one apart from the rest of its fleet.
    pub member: Option<String>,
    /// Whether these are the calls of the judged caller that the filter leaves out.
    pub is_rest: bool,
    pub change: Change,
}

/// Calls an hour in each interval, by the caller that is judged and by the others.
pub struct RatesOverTime {
    pub intervals: Vec<Window>,
    pub own: Vec<f64>,
    pub others: Vec<f64>,
}

/// How an operation's failed calls changed.
#[derive(Clone, Copy)]
pub struct FailureChanges {
    /// Those of the caller that is judged.
    pub of_subject: Change,
    pub of_everyone: Change,
}

/// Rates are over the hours that have data, and absent if there are none.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub before_calls: u64,
    pub after_calls: u64,
    pub before_per_hour: Option<f64>,
    pub after_per_hour: Option<f64>,
}

impl Change {
    pub fn before(&self) -> f64 {
        self.before_per_hour.unwrap_or(0.0)
    }

    pub fn after(&self) -> f64 {
        self.after_per_hour.unwrap_or(0.0)
    }

    /// The rise in calls an hour, which is negative for a fall.
    pub fn gain(&self) -> f64 {
        self.after() - self.before()
    }
}
