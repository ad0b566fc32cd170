//! The rhythm of a caller's calls, in words.

use crate::model::SECOND;
use crate::model::evidence::Cadence;
use crate::words::{self, about};

pub fn cadence(cadence: Cadence) -> String {
    match cadence {
        Cadence::OneBurst { calls } => format!("one burst of {calls} calls within a second"),
        Cadence::Bursts { calls, every, regular } => {
            let on_average = if regular { "" } else { "on average " };
            format!("bursts of about {} calls, {on_average}every {}", about(calls), seconds(every))
        }
        Cadence::Retries { gap, back_off: true } => format!("retries that back off, {} on average", pace(gap)),
        Cadence::Retries { gap, back_off: false } => format!("retries with no backoff, {}", pace(gap)),
        Cadence::Stream { gap } => format!("a continuous stream, {}", pace(gap)),
        Cadence::Polling { gap } => format!("steady polling, {}", pace(gap)),
        Cadence::Irregular { gap } => format!("irregular, {} on average", pace(gap)),
    }
}

/// Of calls that are `gap` seconds apart.
fn pace(gap: f64) -> String {
    if gap < 1.0 {
        format!("{} a second", words::amount(1.0 / gap, "call"))
    } else {
        format!("one call every {}", seconds(gap))
    }
}

fn seconds(length: f64) -> String {
    words::duration((length * SECOND as f64) as i64)
}
