//! How far a named source has been read.

use serde::{Deserialize, Serialize};

use super::{Time, Window};

/// A cursor only saves work: with a blank one, a source is read from the start of its `since`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// When everything new in the source was last found. The store keeps this with the source's state.
    #[serde(skip)]
    pub caught_up: Option<Time>,
    /// When all of the source's `since` was last listed, with no loss that a retry might mend.
    #[serde(rename = "at")]
    pub rescanned_at: Option<Time>,
    /// The time from which that rescan read everything. `None` if a file has been missed since.
    #[serde(rename = "whole_from")]
    pub fully_read_from: Option<Time>,
    /// When a costly reading was last tried, even if it fell short.
    pub tried_at: Option<Time>,
    /// Only for a source that is queried by time. They need not be read again.
    #[serde(rename = "whole", skip_serializing_if = "Vec::is_empty")]
    pub fully_read_windows: Vec<Window>,
}

impl Cursor {
    /// The cursor without any time in the future, which only a wrong clock can have written. Such a `caught_up` falls
    /// back to `newest`, the end of the source's newest data, since the source was surely read that far.
    pub fn without_future_times(self, now: Time, newest: Option<Time>) -> Cursor {
        let is_past = |time: &Time| !time.is_in_future(now);
        Cursor {
            caught_up: self.caught_up.and_then(|time| time.if_past(now).or(newest.filter(is_past))),
            rescanned_at: self.rescanned_at.filter(is_past),
            fully_read_from: self.fully_read_from.filter(is_past),
            tried_at: self.tried_at.filter(is_past),
            fully_read_windows: self.fully_read_windows.into_iter().filter(|window| is_past(&window.end)).collect(),
        }
    }
}
