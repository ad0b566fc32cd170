//! What is known about the facts beyond their rows.

use crate::model::report::UnreadHistory;
use crate::model::{Tenant, Time, Window};
use crate::waste::AvoidableByHour;

/// An export with no times inside it.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub tenant: Tenant,
    pub window: Window,
    pub has_assumed_period: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub window: Window,
    pub snapshots: Vec<Snapshot>,
    /// By provider and account: exports with no error column.
    pub without_errors: Vec<(Tenant, Window)>,
    /// Logs of this time and later may still come.
    pub arriving_from: Time,
    /// Only some kinds of call were fetched.
    pub is_filtered: bool,
    pub unread_history: Option<UnreadHistory>,
    /// Empty unless waste was looked for.
    pub avoidable: AvoidableByHour,
}

impl Scope {
    pub fn has_assumed_period(&self) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.has_assumed_period)
    }
}
