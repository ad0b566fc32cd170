//! What the path of a delivered file says: `…/AWSLogs/[org/]account/CloudTrail/region/YYYY/MM/DD/name`.
//!
//! The prefix is the user's own and may hold any of these words, so a name counts only in its place.

use crate::model::{DAY, Moment, Time, is_account_id};

/// A day's folder can hold calls of any earlier day, so this many days past a window's end are read too.
pub const LATE_DELIVERY: i64 = 3 * DAY;
pub const TRAIL: &str = "CloudTrail";

/// The calls that are wanted. A `since` that is a length goes back from `until`, or else from the newest data.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeBounds {
    pub since: Option<Moment>,
    pub until: Option<Time>,
    /// How much before `since` is wanted too, if there is time.
    pub history: i64,
}

/// Splits a trail's path, `…/ACCOUNT/CloudTrail/REGION/…`, into the account and the rest from the region on.
pub fn split(path: &str) -> Option<(&str, &str)> {
    let (above, below) = path.rsplit_once("/CloudTrail/")?;
    let account = above.rsplit('/').next().filter(|name| is_account_id(name))?;
    let region = below.split('/').next()?;
    let is_region = region.contains('-') && region.ends_with(|last: char| last.is_ascii_digit());
    is_region.then_some((account, below))
}

/// Whether a folder is one such as `CloudTrail-Digest`, which CloudTrail writes beside a trail and which has no calls.
pub fn is_trail_sibling(name: &str) -> bool {
    let siblings = ["Digest", "Insight", "Aggregated", "NetworkActivity", "Lake"];
    name.strip_prefix("CloudTrail-").is_some_and(|kind| siblings.contains(&kind))
}

pub fn account(path: &str) -> Option<&str> {
    split(path).map(|(account, _)| account)
}

/// The day in a path such as `…/CloudTrail/us-east-1/2026/03/18/…`.
pub fn delivery_day(path: &str) -> Option<Time> {
    let (_, from_region) = path.rsplit_once("CloudTrail/")?;
    let mut below_region = from_region.split('/').skip(1);
    let year = below_region.next()?.parse().ok()?;
    let month = below_region.next()?.parse().ok()?;
    let day = below_region.next()?.parse().ok()?;
    Time::from_date(year, month, day)
}

/// From a name such as `111122223333_CloudTrail_us-east-1_20260318T0405Z_x.json.gz`.
pub fn delivery_time(path: &str) -> Option<Time> {
    let stamp = path.rsplit('/').next()?.split('_').nth(3)?;
    Time::from_civil(jiff::civil::DateTime::strptime("%Y%m%dT%H%MZ", stamp).ok()?)
}
