//! Rate limits, and how much of each is used. The field names of [`Usage`] and its parts are JSON keys.

use serde::{Deserialize, Serialize};

use super::{DAY, Filter, Time, Window};

/// An entry of a file of limits.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// What tells its bucket from others of the same operations.
    pub name: Option<String>,
    pub operations: Vec<String>,
    #[serde(default)]
    pub except: Vec<String>,
    #[serde(default)]
    pub regions: Vec<String>,
    #[serde(default, rename = "where")]
    pub filter: Filter,
    /// Whether it is only for requests that have no filter, ids or paging.
    #[serde(default)]
    pub unfiltered: bool,
    pub per_second: f64,
    pub burst: Option<u64>,
    /// Words to quote, which decide nothing.
    pub scope: Option<String>,
    /// Whether its operations drain one bucket, and not one each.
    pub shared: Option<bool>,
    /// Whether its operations drain this bucket as well as any of their own.
    #[serde(default)]
    pub overall: bool,
    pub per: Option<Per>,
    /// Whether the calls that AWS makes for the account leave it alone.
    pub exempts_aws: Option<bool>,
    /// Where its figures are published.
    pub source: Option<String>,
}

/// What has a bucket of its own. Each is within the one before.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Per {
    Account,
    Region,
    Principal,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Observed {
    pub per_second: f64,
    /// The rate is from counts, which hide bursts, so the real limit may be higher.
    pub is_floor: bool,
}

/// The busiest time of the whole window.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Highest {
    pub time: Window,
    pub used: f64,
}

/// The growth of a day's busiest hour, in calls a second.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Trend {
    /// The time at which it has this level, and grows by this much a day.
    pub from: Time,
    pub level: f64,
    pub per_day: f64,
    /// Whether it grows by a share of itself, and not by an amount.
    pub compounds: bool,
    /// The share by which the median day misses it.
    pub scatter: f64,
}

impl Trend {
    /// The calls a second that the trend predicts for `time`.
    pub fn at(&self, time: Time) -> f64 {
        let gain = self.per_day * (time - self.from) as f64 / DAY as f64;
        if self.compounds { self.level * (gain / self.level).exp() } else { self.level + gain }
    }

    /// When the trend reaches `rate`, in calls a second. It is the inverse of [`Trend::at`].
    pub fn reaches(&self, rate: f64) -> Time {
        let gain = if self.compounds { self.level * (rate / self.level).ln() } else { rate - self.level };
        self.from + (gain / self.per_day * DAY as f64) as i64
    }
}

/// The result of `limits`.
#[derive(Serialize)]
pub struct Usage {
    pub window: Window,
    pub data_through: Option<Time>,
    /// Fullest first.
    #[serde(skip)]
    pub buckets: Vec<Bucket>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bucket {
    pub provider: String,
    pub account: String,
    pub account_name: Option<String>,
    pub region: Option<String>,
    pub principal: Option<String>,
    /// The operations that were called, the busiest first.
    pub operations: Vec<String>,
    /// Where the operations have several buckets, which this is.
    pub name: Option<String>,
    /// Where the documented limit is published.
    pub source: Option<String>,
    /// The limit: the observed one if there is one, and else the documented.
    pub per_second: Option<f64>,
    pub burst: Option<u64>,
    pub documented_per_second: Option<f64>,
    pub observed: Option<Observed>,
    /// The latest day's busiest hour, its attempts a second, and those as a share of the limit.
    pub busiest: Window,
    pub sustained_per_second: f64,
    pub used: Option<f64>,
    /// The same share of the lower limit of unfiltered calls, where the input does not say whether these are.
    pub used_if_unfiltered: Option<f64>,
    pub highest: Option<Highest>,
    /// From events: the most in one second, how full the bucket was at worst, and how many it would refuse.
    pub peak_per_second: Option<u32>,
    pub peak_used: Option<f64>,
    pub would_throttle: Option<u64>,
    /// In the window. `exempt_calls` are AWS's own, and are not among `calls`.
    pub calls: u64,
    pub throttled: u64,
    pub exempt_calls: u64,
    /// The callers of the busiest hour, the largest first.
    pub callers: Vec<BucketCaller>,
    pub one_more_member: Option<ExtraMember>,
    pub growth: Option<Trend>,
    /// When it first throttles: going by its busiest hours, and by the replay of its bursts, if none is refused yet.
    pub full_at: Option<Time>,
    pub peak_full_at: Option<Time>,
    /// Whether there are days enough to tell growth, and error codes to tell throttling.
    #[serde(skip)]
    pub has_days: bool,
    #[serde(skip)]
    pub logs_outcomes: bool,
    #[serde(skip)]
    pub series: UsageSeries,
}

impl Bucket {
    pub fn is_full(&self) -> bool {
        self.used.is_some_and(|used| used >= 1.0)
    }

    /// The window's busiest time, if it used much of the limit, and clearly more than the latest day (`used`) did.
    pub fn earlier_high(&self) -> Option<Highest> {
        const WORTH_TELLING: f64 = 0.5;
        const CLEARLY_HIGHER: f64 = 1.25;
        let highest = self.highest?;
        let is_clearly_higher = self.used.is_none_or(|used| highest.used / CLEARLY_HIGHER >= used);
        (highest.used >= WORTH_TELLING && is_clearly_higher).then_some(highest)
    }

    /// When bursts will first be throttled, if that is on an earlier day than the bucket is full.
    pub fn bursts_throttled_sooner(&self) -> Option<Time> {
        let bursts_at = self.peak_full_at?;
        let is_sooner = self.full_at.is_none_or(|full_at| bursts_at < full_at.floor(DAY));
        is_sooner.then_some(bursts_at)
    }

    /// Clearly more calls got through than the limit allows, so this account must have a higher one.
    pub fn seems_raised(&self) -> bool {
        const CLEARLY_OVER: f64 = 1.1;
        let is_clearly_over = self.used.is_some_and(|used| used > CLEARLY_OVER);
        // Without error codes, throttled calls would look like successes.
        let is_known_unthrottled = self.logs_outcomes && self.throttled == 0;
        is_clearly_over && is_known_unthrottled
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct BucketCaller {
    pub caller: String,
    pub team: Option<String>,
    pub per_second: f64,
    pub share: f64,
    pub members: usize,
}

/// What the biggest caller with several members would add with one more.
#[derive(Clone, Debug, Serialize)]
pub struct ExtraMember {
    pub caller: String,
    pub per_second: f64,
    pub used: Option<f64>,
    /// How many more fit under the limit.
    pub room_for: Option<u64>,
}

/// For the chart: the calls a second in each bin, by the first of the callers and by all.
#[derive(Clone, Debug, Default)]
pub struct UsageSeries {
    pub bins: Vec<Window>,
    /// Whether a bin is a day, and shows the busiest hour of it.
    pub is_by_day: bool,
    pub first_caller: Vec<f64>,
    pub all: Vec<f64>,
}
