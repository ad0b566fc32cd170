//! A watch is opened again within seconds. One in five minutes is needed, as informers make.

use crate::model::waste::Remedy;
use crate::waste::operations::OperationKind;
use crate::waste::stream::{Judgement, RequestRow, Stream};

/// One every fifteen seconds.
const LEAST_TIMES_A_MINUTE: f64 = 4.0;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    if stream.behaviour.kind != OperationKind::Watch || !row.is_hashed() {
        return None;
    }
    // Clients pick a random timeout for each watch, which splits them into many rows. So the whole stream is judged.
    let stream_calls = stream.successes.calls as f64;
    let stream_requests = stream.successes.requests;
    if stream_calls < LEAST_TIMES_A_MINUTE * f64::from(stream_requests.distinct_1m) {
        return None;
    }
    let needed_share = f64::from(stream_requests.distinct_5m) / stream_calls;
    Some(Judgement::new(needed_share * row.calls(), Remedy::KeepWatching))
}
