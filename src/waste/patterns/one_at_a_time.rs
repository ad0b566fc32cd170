//! A client sends one item a call, where the API takes many. It needs only the calls that would carry those items in
//! batches. In Kubernetes, a client lists objects and then gets each one, and needs only the list.

use crate::model::ratio;
use crate::model::waste::{Batching, Remedy};
use crate::waste::operations::OperationKind;
use crate::waste::stream::{A_MINUTE, AN_HOUR, Judgement, RequestRow, Stream};

/// With fewer different items at a time, each may have been wanted for a reason of its own.
const LEAST_ITEMS: f64 = 10.0;
/// A client that lists far less often than it goes through the items is not going through the list.
const LEAST_LISTS_FOR_A_PASS: f64 = 0.5;

/// `list pods` for `get pods`. `None` for anything but a Kubernetes `get`.
pub fn listing_of(operation: &str) -> Option<String> {
    operation.strip_prefix("get ").map(|kind| format!("list {kind}"))
}

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    match &stream.behaviour.guidance.batch {
        Some(batch) => could_be_batched(row, stream, batch),
        None => follows_a_list(row, stream),
    }
}

/// Finds calls of one item each that come close enough together to have been sent in batches.
fn could_be_batched(row: &RequestRow, stream: &Stream, batch: &Batching) -> Option<Judgement> {
    let has_one_item = batch.parameter.as_ref().is_none_or(|list| row.outline.items(list) == Some(1));
    if !has_one_item {
        return None;
    }
    // Repeated reads of one item need a cache and not a batch, so only different reads show a need for batches.
    let batchable_items = if stream.behaviour.kind == OperationKind::Read {
        row.distinct_requests_if_known(A_MINUTE, stream.behaviour)?
    } else {
        row.calls()
    };
    // An item can wait only so long for others, so a batch must go out in each such period.
    let active_seconds = row.active_minutes() * 60.0;
    let longest_wait_seconds = f64::from(batch.within_seconds.unwrap_or(60));
    let chances_to_send = active_seconds / longest_wait_seconds;
    if batchable_items < LEAST_ITEMS * chances_to_send {
        return None;
    }
    // Batching alone removes no repeats, so the batches must carry the item of every call.
    let full_batches = row.calls() / f64::from(batch.size);
    let needed = chances_to_send.max(full_batches);
    Some(Judgement { needed, remedy: Remedy::Batch, figure_to_quote: calls_a_minute(row) })
}

/// Finds a client that lists objects and then gets each one, although the list already had them.
fn follows_a_list(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    if stream.list_calls == 0.0 || stream.behaviour.kind != OperationKind::Read {
        return None;
    }
    let items_a_minute = ratio(row.distinct_requests_if_known(A_MINUTE, stream.behaviour)?, row.active_minutes());
    let gets_of_each_item = ratio(row.calls(), row.distinct_requests_if_known(AN_HOUR, stream.behaviour)?);
    // A pass gets each item once, so there are as many passes as gets of each item.
    if items_a_minute < LEAST_ITEMS || stream.list_calls < LEAST_LISTS_FOR_A_PASS * gets_of_each_item {
        return None;
    }
    Some(Judgement { needed: 0.0, remedy: Remedy::UseList, figure_to_quote: calls_a_minute(row) })
}

fn calls_a_minute(row: &RequestRow) -> f64 {
    ratio(row.calls(), row.active_minutes())
}
