//! A file for each pattern. It says how many of a row's calls were needed, or nothing where it is unsure.

mod expensive_list;
mod futile_retry;
mod one_at_a_time;
mod repeated_read;
mod repeated_write;
mod small_pages;
mod uncached_credentials;
mod watch_churn;

pub use one_at_a_time::listing_of;

use super::operations::{Behaviour, OperationKind};
use super::stream::{Judgement, RequestRow, Stream};
use crate::model::Outcome;

/// Calls at random times often share a minute by chance, which leaves less than this share avoidable.
const LEAST_AVOIDABLE_SHARE: f64 = 1.0 / 3.0;
/// Reading something twice or three times is not "again and again".
pub const LEAST_CALLS_PER_MEMBER: u64 = 4;

type Check = fn(&RequestRow, &Stream) -> Option<Judgement>;

const OF_SUCCESSES: [Check; 7] = [
    repeated_read::judge,
    uncached_credentials::judge,
    repeated_write::judge,
    one_at_a_time::judge,
    small_pages::judge,
    watch_churn::judge,
    expensive_list::judge,
];
const OF_FAILURES: [Check; 1] = [futile_retry::judge];

/// Tries every pattern on a row, and takes the one that leaves the fewest calls needed. `None` if that saves too few.
pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    // A row may add up several members, and the stream then has the calls of all of them.
    let has_few_calls = stream.calls < LEAST_CALLS_PER_MEMBER as f64 * row.members();
    if stream.behaviour.kind == OperationKind::MeantToRepeat || has_few_calls {
        return None;
    }
    let checks = match row.outcome {
        Outcome::Ok => &OF_SUCCESSES[..],
        Outcome::Failed => &OF_FAILURES[..],
        Outcome::Throttled => return None,
    };
    let best = checks.iter().filter_map(|check| check(row, stream)).min_by(|a, b| a.needed.total_cmp(&b.needed));
    let most_needed = (1.0 - LEAST_AVOIDABLE_SHARE) * row.calls();
    best.filter(|judgement| judgement.needed <= most_needed)
}

/// As [`judge`], for a row that says how many calls were made, but not how many of them asked the same thing. Only two
/// patterns can be suspected from the number of calls alone.
pub fn suspect(row: &RequestRow, behaviour: &Behaviour) -> Option<Judgement> {
    if behaviour.kind == OperationKind::MeantToRepeat {
        return None;
    }
    match row.outcome {
        Outcome::Ok => uncached_credentials::suspect(row, behaviour),
        Outcome::Failed => futile_retry::suspect(row),
        Outcome::Throttled => None,
    }
}
