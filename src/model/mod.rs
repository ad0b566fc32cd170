//! Plain data that every other module shares.

mod batch;
mod call;
pub mod cost;
mod cursor;
pub mod diff;
pub mod diff_runs;
mod dimension;
mod directory;
pub mod evidence;
pub mod explain;
mod fact;
mod facts;
mod filter;
mod finding;
pub mod findings;
mod history;
mod interner;
pub mod limits;
mod measures;
mod memo;
mod notice;
pub mod outline;
mod panics;
mod positions;
pub mod report;
mod shown_call;
pub mod time;
pub mod trigger;
pub mod waste;

pub use batch::{Batch, CallRow, CountRow, Fields, Row};
pub use call::{
    Call, CallAccess, CallId, LONGEST_FIELD, NO_LOG_ID, OTHERS, Outcome, Provider, RecordKind, SERVICE_ACCOUNT,
    UNKNOWN, hash_parts, is_account_id, is_opaque_id, logged_id, parse_uuid,
};
pub use cursor::Cursor;
pub use dimension::{Dim, Grouping};
pub use directory::Directory;
pub use fact::{Fact, RequestFact};
pub use facts::{Facts, LabelSet, MemberKey, Pseudonymizer, Tenant};
pub use filter::Filter;
pub use finding::{
    AppliedMute, Correlation, Finding, Involved, Kind, Peers, Release, Severity, Status, Victim, name_of,
};
pub use history::{History, HistoryHour, HistoryRow};
pub use interner::{EMPTY, Interner, Numbering, Sym};
pub use measures::{Amounts, Measures, RequestCounts, to_micros, to_seconds};
pub use memo::Memo;
pub use notice::Notice;
pub use panics::catch_panics;
pub use positions::positions;
pub use shown_call::{ShownCall, StoredCall};
pub use time::{
    CLOCK_SKEW, DAY, DELIVERY_DELAY, HOUR, MILLISECOND, MINUTE, Moment, Period, Retention, SECOND, SECONDS_IN_AN_HOUR,
    Time, Window,
};

/// What apihog calls itself to AWS.
pub const OWN_NAME: &str = "apihog";

pub type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;
pub type Set<T> = hashbrown::HashSet<T, foldhash::fast::RandomState>;

/// `part / whole`, and zero where there is no whole.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Locks a mutex even if it is poisoned. That is safe, since a thread that panics ends the command anyway.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Reads a config value with the parser that the command line uses for it.
macro_rules! deserialize_from_str {
    ($($type:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
pub(crate) use deserialize_from_str;
