//! One member fetches credentials far more often than they expire. Four calls an hour are needed for each role.

use crate::model::waste::Remedy;
use crate::waste::operations::{Behaviour, OperationKind};
use crate::waste::stream::{Judgement, RequestRow, Stream};

/// The shortest time for which AWS issues credentials.
const SHORTEST_LIFE_MINUTES: u32 = 15;
/// A process may have a few clients, each with credentials of its own.
const FAR_MORE_OFTEN: f64 = 4.0;
/// In counts, one name may stand for a fleet or for many roles, so it takes a call a minute to be suspected.
const SUSPECT_TIMES: f64 = 15.0;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    if stream.behaviour.kind != OperationKind::Credentials {
        return None;
    }
    // Each different request, such as for one role, needs one call in every 15 minutes, which is four an hour.
    let needed = row.distinct_requests_if_known(SHORTEST_LIFE_MINUTES, stream.behaviour)?;
    (row.calls() >= FAR_MORE_OFTEN * needed).then(|| Judgement::new(needed, Remedy::ReuseCredentials))
}

/// For a row with no counts of requests: suspects waste if each member fetches credentials about every minute.
pub fn suspect(row: &RequestRow, behaviour: &Behaviour) -> Option<Judgement> {
    if behaviour.kind != OperationKind::Credentials {
        return None;
    }
    let needed = row.members() * row.periods(SHORTEST_LIFE_MINUTES);
    (row.calls() >= SUSPECT_TIMES * needed).then(|| Judgement::new(needed, Remedy::ReuseCredentials))
}
