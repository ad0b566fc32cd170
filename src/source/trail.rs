//! What the path of a delivered file says: `…/AWSLogs/[org/]account/CloudTrail/region/YYYY/MM/DD/name`.

use crate::model::{DAY, Moment, Time};

/// A day's folder can hold calls of any earlier day, so this many days past a window's end are read too.
pub const LATE_DELIVERY: i64 = 3 * DAY;

/// The calls that are wanted. A `since` that is a length goes back from `until`, or else from the newest data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub since: Option<Moment>,
    pub until: Option<Time>,
}

/// Whether the path leads through a sibling of `CloudTrail/`, such as `CloudTrail-Digest/`.
pub fn is_beside_trail(path: &str) -> bool {
    let siblings = ["Digest/", "Insight/", "Aggregated/", "NetworkActivity/", "Lake/"];
    path.split_once("CloudTrail-").is_some_and(|(_, rest)| siblings.iter().any(|name| rest.starts_with(name)))
}

pub fn account(path: &str) -> Option<&str> {
    let account = path.rsplit_once("/CloudTrail/")?.0.rsplit('/').next()?;
    (account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit())).then_some(account)
}

pub fn delivery_day(path: &str) -> Option<Time> {
    let mut below_region = path.rsplit_once("CloudTrail/")?.1.split('/').skip(1);
    Time::from_date(
        below_region.next()?.parse().ok()?,
        below_region.next()?.parse().ok()?,
        below_region.next()?.parse().ok()?,
    )
}
