//! The result of `cost`. Field names are JSON keys.

use serde::Serialize;

use super::{Time, Window};

/// The length of the month by which AWS quotes prices.
pub const HOURS_IN_A_MONTH: f64 = 730.0;

#[derive(Serialize)]
pub struct Bill {
    pub window: Window,
    pub data_through: Option<Time>,
    pub total_usd: f64,
    /// At the rate of the days that have data.
    pub usd_per_month: f64,
    /// The same length of time before the window, and its cost. `None` unless it has about as much data.
    pub before: Option<Window>,
    pub before_usd: Option<f64>,
    /// The accounts that have data for only a part of `before`, or none.
    #[serde(skip)]
    pub new_accounts: Vec<String>,
    /// These three lists are in order of cost, highest first.
    pub callers: Vec<CallerCost>,
    pub operations: Vec<OperationCost>,
    pub teams: Vec<TeamCost>,
    /// The prices that were applied.
    pub prices: Vec<PriceUsed>,
    /// Calls that are billed, at a price that the log cannot tell.
    pub unpriced: Vec<Unpriced>,
    /// The charges for each logged event that the config does not say are on.
    pub off: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct CallCost {
    pub calls: u64,
    pub usd: f64,
    pub before_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct CallerCost {
    pub caller: String,
    pub account: String,
    pub account_name: Option<String>,
    pub team: Option<String>,
    #[serde(flatten)]
    pub cost: CallCost,
    pub items: Vec<Item>,
}

/// One price, paid for one operation.
#[derive(Serialize)]
pub struct Item {
    pub item: String,
    pub operation: String,
    #[serde(flatten)]
    pub cost: CallCost,
}

#[derive(Serialize)]
pub struct OperationCost {
    pub operation: String,
    #[serde(flatten)]
    pub cost: CallCost,
}

#[derive(Serialize)]
pub struct TeamCost {
    pub team: Option<String>,
    #[serde(flatten)]
    pub cost: CallCost,
}

#[derive(Serialize)]
pub struct PriceUsed {
    pub item: String,
    pub usd: f64,
    pub per: u64,
    pub source: Option<String>,
    pub date: Option<String>,
}

#[derive(Serialize)]
pub struct Unpriced {
    pub item: String,
    pub calls: u64,
}
