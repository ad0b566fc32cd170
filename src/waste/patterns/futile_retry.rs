//! The same request always fails in the same way. One try a minute is needed, to learn that the cause is fixed.

use crate::model::waste::{ErrorCause, Remedy};
use crate::waste::operations::OperationKind;
use crate::waste::stream::{A_MINUTE, Judgement, RequestRow, Stream};

/// With more than this share of successes beside them, failures that depend on timing or on hidden data are not "always".
const FEW_SUCCESSES: f64 = 0.1;
/// In counts each failure may be of another request, so it takes one every ten seconds to be suspected.
const SUSPECT_TIMES: f64 = 6.0;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    let cause = row.cause?;
    // These failures depend on timing or on data that the log hides.
    let may_yet_succeed = match cause {
        ErrorCause::Conflict => true,
        ErrorCause::Invalid => stream.behaviour.kind == OperationKind::Opaque,
        ErrorCause::Denied | ErrorCause::Unauthenticated | ErrorCause::Missing | ErrorCause::Exists => false,
    };
    let often_succeeds = stream.successes.calls as f64 > FEW_SUCCESSES * stream.calls;
    if may_yet_succeed && often_succeeds {
        return None;
    }
    // Clients wait for a thing to appear, or to be gone, by asking for it.
    let is_awaited = cause == ErrorCause::Missing && stream.behaviour.is_awaited;
    if is_awaited && row.repeats_are_brief_and_paced(|minutes| row.stored_distinct_requests(minutes)) {
        return None;
    }
    // One try a minute is needed for each different request.
    let needed = row.distinct_requests(A_MINUTE, stream.behaviour);
    Some(Judgement::new(needed, Remedy::FixError(cause)))
}

/// For a row with no counts of requests: suspects waste if each member fails many times a minute.
pub fn suspect(row: &RequestRow) -> Option<Judgement> {
    // A conflict depends on timing, and a count does not show whether a later try succeeded.
    let cause = row.cause.filter(|cause| *cause != ErrorCause::Conflict)?;
    let needed = row.members() * row.periods(A_MINUTE);
    (row.calls() >= SUSPECT_TIMES * needed).then(|| Judgement::new(needed, Remedy::FixError(cause)))
}
