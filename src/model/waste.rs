//! Avoidable calls, and the result of `waste`. Field names are JSON keys.

use serde::{Deserialize, Serialize};

use super::{Time, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    RepeatedRead,
    UncachedCredentials,
    RepeatedWrite,
    FutileRetry,
    OneAtATime,
    SmallPages,
    WatchChurn,
    ExpensiveList,
}

/// Why a request fails, where trying again cannot help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErrorCause {
    /// The caller is known, and may not do this.
    Denied,
    /// Its credentials are expired or unknown.
    Unauthenticated,
    Missing,
    Exists,
    Invalid,
    Conflict,
}

impl ErrorCause {
    /// Whether a change to a policy, role or key could have caused it.
    pub fn is_about_access(self) -> bool {
        matches!(self, ErrorCause::Denied | ErrorCause::Unauthenticated)
    }
}

/// What a well-made client would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    Cache {
        minutes: u32,
    },
    ReuseCredentials,
    CompareFirst {
        has_bodies: bool,
    },
    FixError(ErrorCause),
    Batch,
    /// Take the items from the list that it has just made.
    UseList,
    LargerPages {
        present_size: u32,
    },
    KeepWatching,
    ListOnce {
        is_cluster_wide: bool,
        is_from_cache: bool,
    },
}

impl Remedy {
    pub fn pattern(self) -> Pattern {
        match self {
            Remedy::Cache { .. } => Pattern::RepeatedRead,
            Remedy::ReuseCredentials => Pattern::UncachedCredentials,
            Remedy::CompareFirst { .. } => Pattern::RepeatedWrite,
            Remedy::FixError(_) => Pattern::FutileRetry,
            Remedy::Batch | Remedy::UseList => Pattern::OneAtATime,
            Remedy::LargerPages { .. } => Pattern::SmallPages,
            Remedy::KeepWatching => Pattern::WatchChurn,
            Remedy::ListOnce { .. } => Pattern::ExpensiveList,
        }
    }
}

/// How many items one call can take. It has either a `parameter` or a `call`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Batching {
    /// The list in the request, as it is logged, and as the SDKs name it if that differs.
    pub parameter: Option<String>,
    pub option: Option<String>,
    /// Another operation, which takes many.
    pub call: Option<String>,
    pub size: u32,
    /// How long an item can wait for others. A minute, unless it is given.
    pub within_seconds: Option<u32>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    pub parameter: String,
    pub default: Option<u32>,
    pub largest: u32,
}

/// What the table of operations adds to a fix.
#[derive(Clone, Debug, Default)]
pub struct Guidance {
    pub batch: Option<Batching>,
    pub page: Option<Paging>,
    pub advice: Option<String>,
}

/// The flag or setting that governs a well-known program's calls.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub program: String,
    /// One sentence that says what to set.
    pub advice: String,
    /// Where the program's makers describe it.
    pub source: Option<String>,
    /// Such a setting leaves the reason for the calls as it is.
    #[serde(skip)]
    pub only_eases_throttling: bool,
}

/// What one member of the caller does, on average.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberAverages {
    pub members: f64,
    /// How many different requests it makes in an hour, and how often it makes each.
    pub distinct_requests: f64,
    pub times_an_hour: f64,
    /// By the pattern: calls in a minute, pages in a listing, or seconds for a listing.
    pub figure_to_quote: f64,
}

/// The part of a documented rate limit that the avoidable calls take in their busiest hour.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LimitFreed {
    pub per_second: f64,
    pub share: f64,
}

/// One fix: a caller's avoidable calls of one operation and pattern, in one account.
#[derive(Clone, Debug, Serialize)]
pub struct WasteRow {
    pub provider: String,
    pub account: String,
    pub account_name: Option<String>,
    pub caller: String,
    pub team: Option<String>,
    pub operation: String,
    pub pattern: Pattern,
    /// Only counts show it, so it may be work.
    pub suspected: bool,
    /// All of the caller's calls of the operation. Both counts include `on_behalf_calls`.
    pub calls: u64,
    pub avoidable_calls: u64,
    /// The avoidable calls that AWS made in order to answer the caller's own.
    pub on_behalf_calls: u64,
    /// The server's time that the avoidable calls took, and its share of all of that server's.
    pub seconds: Option<f64>,
    pub share_of_server_time: Option<f64>,
    pub usd_per_month: Option<f64>,
    pub rate_limit: Option<LimitFreed>,
    pub error: Option<String>,
    /// The commonest message of that error.
    pub message: Option<String>,
    pub request: Option<String>,
    /// What most of the calls are aimed at, if that is only a few things.
    pub resources: Vec<String>,
    pub last_seen: Time,
    pub setting: Option<Setting>,
    #[serde(skip)]
    pub remedy: Remedy,
    #[serde(skip)]
    pub per_member: MemberAverages,
    #[serde(skip)]
    pub guidance: Guidance,
}

/// Calls of which it cannot be said whether they are avoidable.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct NotJudged {
    /// In exports of counts that do not count requests, and in what an earlier format stored.
    pub without_requests: u64,
    /// The hours that have such calls.
    pub hours_without_requests: f64,
    /// The log hides or omits their requests.
    pub hidden_requests: u64,
}

/// A bar of the chart.
#[derive(Debug)]
pub struct CallerWaste {
    pub caller: String,
    pub calls: u64,
    pub avoidable_calls: u64,
}

#[derive(Serialize)]
pub struct WasteReport {
    pub window: Window,
    pub data_through: Option<Time>,
    pub total_calls: u64,
    /// The sums of the rows that are sure, and of those that are suspected.
    pub avoidable_calls: u64,
    pub suspected_calls: u64,
    pub not_judged: NotJudged,
    pub notes: Vec<String>,
    /// Most avoidable calls first, and the suspected after the sure.
    #[serde(skip)]
    pub rows: Vec<WasteRow>,
    /// Busiest first.
    #[serde(skip)]
    pub callers: Vec<CallerWaste>,
    /// Each account that has calls, with its name.
    #[serde(skip)]
    pub accounts: Vec<(String, Option<String>)>,
}

/// Why some waste is worth a finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum WasteImpact {
    /// It is this share of an operation, or of a rate limit's calls, of which `throttled_share` is throttled.
    Throttling {
        share: f64,
        throttled_share: f64,
    },
    ServerTime {
        share: f64,
        seconds_per_hour: f64,
    },
    /// Of its account's calls.
    Volume {
        share: f64,
    },
    Cost,
}

/// The avoidable calls of a finding's culprit, in the last day.
#[derive(Clone, Debug, Serialize)]
pub struct FindingWaste {
    pub avoidable_per_hour: f64,
    /// `None` if they would be no finding by themselves.
    #[serde(rename = "matters")]
    pub impact: Option<WasteImpact>,
    /// The row that the finding leads with comes first.
    #[serde(skip)]
    pub rows: Vec<WasteRow>,
}
