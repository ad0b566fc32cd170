//! One member asks the same thing again and again. One call a minute is needed, or fewer for what seldom changes.

use crate::model::waste::Remedy;
use crate::waste::operations::OperationKind;
use crate::waste::stream::{Judgement, RequestRow, Stream};

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    let behaviour = stream.behaviour;
    if behaviour.kind != OperationKind::Read {
        return None;
    }
    let needed = row.distinct_requests_if_known(behaviour.cache_minutes, behaviour)?;
    // Whether the count is known does not depend on the period, so here it always is.
    let distinct = |minutes: u32| row.distinct_requests_if_known(minutes, behaviour).unwrap_or(0.0);
    let may_be_waiting = behaviour.is_awaited && row.repeats_are_brief_and_paced(distinct);
    if may_be_waiting {
        return None;
    }
    Some(Judgement::new(needed, Remedy::Cache { minutes: behaviour.cache_minutes }))
}
