//! One member writes the same body again and again, of which one an hour is needed. Where no body is logged, it writes
//! one object every few seconds, of which one a minute is needed.

use crate::model::waste::Remedy;
use crate::waste::operations::OperationKind;
use crate::waste::stream::{A_MINUTE, AN_HOUR, Judgement, RequestRow, Stream};

/// A setting may be changed, and changed back, within an hour.
const LEAST_TIMES_AN_HOUR: f64 = 3.0;
/// One every ten seconds.
const LEAST_TIMES_A_MINUTE: f64 = 6.0;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    if stream.behaviour.kind != OperationKind::Write {
        return None;
    }
    // A write has a hash only if its body is logged.
    if row.is_hashed() { repeats_a_body(row) } else { rewrites_an_object(row, stream) }
}

fn repeats_a_body(row: &RequestRow) -> Option<Judgement> {
    let needed = row.stored_distinct_requests(AN_HOUR);
    let is_repeated = row.calls() >= LEAST_TIMES_AN_HOUR * needed;
    is_repeated.then(|| Judgement::new(needed, Remedy::CompareFirst { has_bodies: true }))
}

fn rewrites_an_object(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    // With no body logged, requests differ by the object written. One write a minute of each object is needed.
    let needed = row.distinct_requests_if_known(A_MINUTE, stream.behaviour)?;
    if row.calls() < LEAST_TIMES_A_MINUTE * needed {
        return None;
    }
    // A controller writes an object many times during a rollout and then stops, which is no waste.
    let may_be_rollout = row.repeats_are_brief_and_paced(|minutes| row.stored_distinct_requests(minutes));
    if may_be_rollout {
        return None;
    }
    Some(Judgement::new(needed, Remedy::CompareFirst { has_bodies: false }))
}
