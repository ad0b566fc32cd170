//! One member asks the same thing again and again. One call a minute is needed, or fewer for what seldom changes.

use crate::model::waste::Remedy;
use crate::waste::operations::OperationKind;
use crate::waste::stream::{Judgement, RequestRow, Stream};

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    let behaviour = stream.behaviour;
    if behaviour.kind != OperationKind::Read {
        return None;
    }
    let minutes = behaviour.cache_minutes;
    let needed = row.distinct(minutes, behaviour)?;
    if behaviour.is_awaited && row.may_be_waiting(|minutes| row.distinct(minutes, behaviour).unwrap_or(0.0)) {
        return None;
    }
    Some(Judgement::new(needed, Remedy::Cache { minutes }))
}
