//! The result of `diff --before --after`. Field names are JSON keys.

use serde::Serialize;

use super::Window;

#[derive(Serialize)]
pub struct Runs {
    pub before: Run,
    pub after: Run,
    /// Rates are calls for each call of this operation. Without one, they are calls an hour.
    pub per: Option<String>,
    /// The growth, as a share, that something must be clearly past to have grown.
    pub allowed_growth: f64,
    /// Whether any caller, or any operation of one, is past `allowed_growth`.
    pub exceeded: bool,
    #[serde(flatten)]
    pub total: RateChange,
    /// The callers past `allowed_growth` first, and then by how much they changed.
    pub callers: Vec<CallerRateChange>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Run {
    /// As it was given.
    pub name: String,
    /// From its first call to its last, and how much of that is not a gap.
    pub window: Window,
    pub hours: f64,
    /// What its calls are divided by: `hours`, or its calls of the `per` operation.
    pub divisor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Movement {
    New,
    Grew,
    /// A higher rate, which clumps or the lengths of the runs may explain.
    Unclear,
    Steady,
    Fell,
    Vanished,
}

#[derive(Clone, Copy, Serialize)]
pub struct RateChange {
    pub status: Movement,
    /// Whether it is past the allowed growth, by more than counting noise.
    pub exceeds: bool,
    pub before_calls: u64,
    pub after_calls: u64,
    pub before_rate: f64,
    pub after_rate: f64,
    /// As a share of the rate before, if there was one.
    pub growth: Option<f64>,
}

#[derive(Serialize)]
pub struct CallerRateChange {
    pub caller: String,
    #[serde(flatten)]
    pub shift: RateChange,
    pub operations: Vec<OperationRateChange>,
}

impl CallerRateChange {
    /// Whether the caller is past the allowed growth, as a whole or in any one operation.
    pub fn exceeds(&self) -> bool {
        self.shift.exceeds || self.operations.iter().any(|it| it.shift.exceeds)
    }
}

#[derive(Serialize)]
pub struct OperationRateChange {
    pub operation: String,
    #[serde(flatten)]
    pub shift: RateChange,
}
