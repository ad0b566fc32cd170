//! The numbers that go with a call, or with a row of counts. Unlike dimensions they are never grouped by.

use std::num::{NonZeroU32, NonZeroU64};
use std::ops::AddAssign;

use super::SECOND;

/// The numbers of one call. Packed, so that a row of calls is 48 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, packed(4))]
pub struct Measures {
    /// Equal for identical requests. `None` where the log hides or omits the request.
    pub request_hash: Option<NonZeroU64>,
    /// How long the server took, where the log says.
    pub micros: Option<NonZeroU32>,
}

impl Measures {
    /// A call's duration as it is stored. `None` if it is not positive, or is over 71 minutes and so does not fit.
    pub fn duration(micros: i64) -> Option<NonZeroU32> {
        NonZeroU32::new(micros.try_into().ok()?)
    }

    pub fn micros_or_zero(self) -> u64 {
        self.micros.map_or(0, |micros| micros.get().into())
    }
}

/// The numbers of a row of counts. They add up across rows of different members or hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    pub calls: u64,
    /// How many members the row stands for, if it does not name one.
    pub folded: u32,
    /// The server's time. Zero where the log does not say.
    pub micros: u64,
    pub requests: RequestCounts,
}

/// How often a row's calls repeat a request, counted for each member apart. All are zero where that is not known.
///
/// A call with no `request_hash` is known by its resource and error message. With neither, it is unlike any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestCounts {
    /// The calls that have a `request_hash`.
    pub hashed: u32,
    /// The minutes in which there was any call.
    pub active_minutes: u32,
    /// The different requests of each minute, added up: the calls that a cache of one minute would leave.
    pub distinct_1m: u32,
    pub distinct_5m: u32,
    pub distinct_15m: u32,
    pub distinct_1h: u32,
}

impl RequestCounts {
    /// The names of its columns, in the store and in an export.
    pub const COLUMNS: [&str; 6] =
        ["hashed", "active_minutes", "distinct_1m", "distinct_5m", "distinct_15m", "distinct_1h"];

    /// In the order of [`RequestCounts::COLUMNS`].
    pub fn from_columns(columns: [u32; 6]) -> RequestCounts {
        let [hashed, active_minutes, distinct_1m, distinct_5m, distinct_15m, distinct_1h] = columns;
        RequestCounts { hashed, active_minutes, distinct_1m, distinct_5m, distinct_15m, distinct_1h }
    }

    pub fn columns(&self) -> [u32; 6] {
        [self.hashed, self.active_minutes, self.distinct_1m, self.distinct_5m, self.distinct_15m, self.distinct_1h]
    }

    /// Whether requests were counted. Any counted call gives an active minute, so zero means that they were not.
    pub fn are_known(&self) -> bool {
        self.active_minutes > 0
    }
}

impl Amounts {
    pub fn of_calls(calls: u64) -> Amounts {
        Amounts { calls, ..Amounts::default() }
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, more: Amounts) {
        self.calls += more.calls;
        self.folded += more.folded;
        self.micros += more.micros;
        let ours = self.requests.columns();
        let theirs = more.requests.columns();
        self.requests = RequestCounts::from_columns(std::array::from_fn(|at| ours[at].saturating_add(theirs[at])));
    }
}

pub fn to_seconds(micros: u64) -> f64 {
    micros as f64 / SECOND as f64
}

pub fn to_micros(seconds: f64) -> u64 {
    (seconds * SECOND as f64).round() as u64
}
