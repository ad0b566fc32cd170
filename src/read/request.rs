//! What is asked of the store, and the columns that it takes.

use crate::caller::Rule;
use crate::model::report::UnreadHistory;
use crate::model::{DAY, Dim, HOUR, Moment, Time, Window};
use crate::store::Folding;
use crate::store::parquet::Shape;

/// Every count needs these: to settle overlaps, to tell clusters apart, and for its failures.
const PLACE_AND_OUTCOME_DIMS: [Dim; 4] = [Dim::Account, Dim::RecipientAccount, Dim::Region, Dim::Outcome];
/// A caller's name depends on everything that its principal, and those named like it, have run and called.
const DIMS_TO_NAME_CALLERS: [Dim; 3] = [Dim::Principal, Dim::UserAgent, Dim::Operation];
/// A call that failed to authenticate is named after whoever else uses its address.
const DIMS_TO_NAME_ANONYMOUS_CALLERS: [Dim; 2] = [Dim::SourceIp, Dim::Error];

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub since: Option<Moment>,
    pub until: Option<Time>,
    pub history: i64,
    /// A time that no row of events may straddle, besides the window's ends.
    pub cut: Option<Time>,
    /// The dimensions that are asked about by name.
    pub dims: Vec<Dim>,
    /// The newest data is the edge of what has arrived so far, however long ago it ends.
    pub awaits_logs: bool,
    /// The store has only some kinds of call.
    pub is_filtered: bool,
    /// Events before this are only a part of their time's, and so are no history.
    pub history_cut_at: Option<Time>,
    /// A service was asked for the window alone.
    pub reads_no_history: bool,
    /// Whether to find the avoidable calls: those of the window, and for detection of the last day too.
    pub with_waste: bool,
    /// Without it the request is for detection, which gets rows for the history too, and the newest by the minute.
    pub rows: Option<RowOptions>,
}

/// How to make a table's rows, which are of the window alone.
#[derive(Clone, Copy, Debug)]
pub struct RowOptions {
    /// The longest interval of time that one row may add up. Zero keeps events.
    pub max_step: i64,
    pub with_ids: bool,
    /// Reading may stop after this many rows.
    pub limit: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Columns {
    pub window_dims: Vec<Dim>,
    /// Empty if the history is not needed.
    pub history_dims: Vec<Dim>,
    /// Whether every member is needed, even those that a rollup folds together.
    pub members_in_window: bool,
    members_in_history: bool,
}

/// Whether `dim` says who called which operation, where, and with what outcome. The others describe the particular
/// request, such as its resource.
fn is_identity_or_operation(dim: &Dim) -> bool {
    !dim.is_detail() && !Dim::OF_REQUEST.contains(dim)
}

fn tells_members_apart(dim: &Dim) -> bool {
    Folding::DIMS.contains(dim) || dim.is_detail()
}

impl Request {
    pub fn is_for_detection(&self) -> bool {
        self.rows.is_none()
    }

    /// Why some or all of the history was not fetched, if it was not.
    pub(super) fn unread_history(&self) -> Option<UnreadHistory> {
        match self.history_cut_at {
            Some(_) => Some(UnreadHistory::OutOfTime),
            None => self.reads_no_history.then_some(UnreadHistory::NotAskedFor),
        }
    }

    /// The time whose avoidable calls are wanted.
    pub(super) fn waste_window(&self, window: Window) -> Option<Window> {
        if !self.with_waste {
            return None;
        }
        let last_day = Window::new((window.end - DAY).floor(HOUR), window.end);
        Some(if self.is_for_detection() { window.hull(last_day) } else { window })
    }
}

impl Columns {
    /// Whether the history must be read too, if only to name callers or clusters.
    pub fn needs_history(&self) -> bool {
        !self.history_dims.is_empty()
    }

    pub fn needs_members(&self, in_window: bool) -> bool {
        if in_window { self.members_in_window } else { self.members_in_history }
    }

    /// The columns that a request and the naming `rules` need, in the window and in its history.
    pub fn new(request: &Request, rules: &[Rule], is_redacted: bool, has_clusters: bool) -> Columns {
        // Detection may report any identity, and the redactor can hide only the names that it has seen.
        let needs_all_identities = request.is_for_detection() || is_redacted;
        let needs_caller_names = needs_all_identities || request.dims.contains(&Dim::Caller);
        let mut rule_dims: Vec<Dim> = Vec::new();
        if needs_caller_names {
            rule_dims.extend(rules.iter().flat_map(|rule| rule.filter.dims()));
        }
        let requested_dims = [&request.dims[..], &rule_dims[..]].concat();

        let history_dims: Vec<Dim> = if needs_all_identities {
            Shape::Counts.dims().iter().copied().filter(is_identity_or_operation).collect()
        } else if needs_caller_names {
            [&PLACE_AND_OUTCOME_DIMS[..], &DIMS_TO_NAME_CALLERS[..]].concat()
        } else if has_clusters && requested_dims.contains(&Dim::Account) {
            // A cluster's name is qualified if a cluster in another account or region, even in the history, shares it.
            PLACE_AND_OUTCOME_DIMS.to_vec()
        } else {
            Vec::new()
        };
        Columns {
            window_dims: window_dims(request, &requested_dims, &history_dims, needs_caller_names),
            history_dims,
            members_in_window: requested_dims.iter().any(tells_members_apart),
            members_in_history: request.is_for_detection() && rule_dims.iter().any(tells_members_apart),
        }
    }

    /// Adds every column that rollups have, so that how overlaps are settled does not depend on what was asked for.
    pub fn add_rollup_dims(&mut self) {
        let is_needed = |dim: &Dim| !dim.is_detail() || self.window_dims.contains(dim);
        self.window_dims = Shape::Calls.dims().iter().copied().filter(is_needed).collect();
    }

    /// The history's columns. If the window has failed calls with no principal, they include those that name such
    /// calls.
    pub fn dims_for_naming(&self, has_anonymous_failures: bool) -> Vec<Dim> {
        let mut dims = self.history_dims.clone();
        if has_anonymous_failures {
            dims.extend(DIMS_TO_NAME_ANONYMOUS_CALLERS.into_iter().filter(|dim| !self.history_dims.contains(dim)));
        }
        dims
    }
}

/// The columns to read in the window, in the store's order: those that the request or a naming rule mentions, those
/// that the history is read with, and those that the request implies.
fn window_dims(request: &Request, requested_dims: &[Dim], history_dims: &[Dim], needs_caller_names: bool) -> Vec<Dim> {
    let stored_dims = Shape::Calls.dims();
    let mut needed = [&PLACE_AND_OUTCOME_DIMS[..], history_dims, requested_dims].concat();
    if request.is_for_detection() {
        // They decide which rate limit and price apply.
        needed.extend([Dim::Request, Dim::ApiVersion]);
    }
    if request.with_waste {
        // Waste is judged for each member and operation, so read all the columns that tell those apart.
        needed.extend(stored_dims.iter().copied().filter(is_identity_or_operation));
    }
    if needs_caller_names {
        needed.extend(DIMS_TO_NAME_ANONYMOUS_CALLERS);
    }
    if requested_dims.contains(&Dim::ShortAgent) {
        needed.push(Dim::UserAgent);
    }
    stored_dims.iter().copied().filter(|dim| needed.contains(dim)).collect()
}
