//! A watch is opened again within seconds. Informers reopen a watch about every five minutes, so each different watch
//! needs one call in five minutes.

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
    // Both counts add up the different watches in each period. One watch that is reopened all hour gives 60 and 12.
    let calls_if_once_a_minute = f64::from(stream.successes.requests.distinct_1m);
    let calls_if_once_in_five_minutes = f64::from(stream.successes.requests.distinct_5m);
    if stream_calls < LEAST_TIMES_A_MINUTE * calls_if_once_a_minute {
        return None;
    }
    let needed_share = calls_if_once_in_five_minutes / stream_calls;
    Some(Judgement::new(needed_share * row.calls(), Remedy::KeepWatching))
}
