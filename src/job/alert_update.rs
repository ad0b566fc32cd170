//! What goes into an update of the alert state, and what comes out of it.

use std::collections::BTreeSet;

use super::routed_part::Receiver;
use crate::detect::Thresholds;
use crate::model::{Facts, Notice, Status, Time};
use crate::traffic::{CallLookup, Traffic};

/// What a pass needs to bring the alert state up to date.
pub struct PassContext<'a> {
    pub facts: &'a Facts,
    pub accounts: &'a [Traffic<'a>],
    pub receivers: &'a [Receiver],
    pub thresholds: &'a Thresholds,
    pub lookup: &'a dyn CallLookup,
    pub now: Time,
}

/// What one pass changed in the alert state, and who is to be notified.
#[derive(Default)]
pub struct AlertUpdate {
    pub changes: Vec<Notice>,
    /// Each notice with the name of its route. A route is also notified of an open finding that is only now routed to it.
    pub addressed: Vec<(String, Notice)>,
    /// A note for each open finding that could not be judged.
    pub still_open_notes: Vec<String>,
}

impl AlertUpdate {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.addressed.is_empty()
    }

    pub fn resolves(&self, id: &str) -> bool {
        self.changes.iter().any(|change| change.id == id && change.status == Status::Resolved)
    }

    /// Puts `changes` first, addressed to every route that has no filter. They are of sources, which no filter matches.
    pub fn prepend_source_changes(&mut self, changes: Vec<Notice>, receivers: &[Receiver]) {
        let routes: BTreeSet<&String> =
            receivers.iter().filter(|it| it.selected.is_none()).map(|it| &it.name).collect();
        let mut addressed = Vec::new();
        for change in &changes {
            addressed.extend(routes.iter().map(|route| (route.to_string(), change.clone())));
        }
        self.addressed.splice(..0, addressed);
        self.changes.splice(..0, changes);
    }
}
