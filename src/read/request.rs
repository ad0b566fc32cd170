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
    pub needs_members_in_window: bool,
    needs_members_in_history: bool,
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
        if !self.is_for_detection() {
            return Some(window);
        }
        // Findings of waste are judged on the last 24 hours, however short the window is.
        let last_day = Window::new((window.end - DAY).floor(HOUR), window.end);
        Some(window.hull(last_day))
    }
}

impl Columns {
    /// Whether the time before the window must be read too, if only to name callers or clusters.
    pub fn names_depend_on_history(&self) -> bool {
        !self.history_dims.is_empty()
    }

    pub fn needs_members(&self, in_window: bool) -> bool {
        if in_window { self.needs_members_in_window } else { self.needs_members_in_history }
    }

    /// The columns that a request and the naming `rules` need, in the window and in its history.
    pub fn new(request: &Request, rules: &[Rule], is_redacted: bool, has_clusters: bool) -> Columns {
        // Detection may report any identity, and the redactor can hide only the names that it has seen.
        let needs_all_identities = request.is_for_detection() || is_redacted;
        let needs_caller_names = needs_all_identities || request.dims.contains(&Dim::Caller);
        let mut dims_in_rules: Vec<Dim> = Vec::new();
        if needs_caller_names {
            dims_in_rules.extend(rules.iter().flat_map(|rule| rule.filter.dims()));
        }
        let mentioned_dims = [&request.dims[..], &dims_in_rules[..]].concat();
        let needs_cluster_names = has_clusters && mentioned_dims.contains(&Dim::Account);
        let history_dims = history_dims(needs_all_identities, needs_caller_names, needs_cluster_names);
        Columns {
            window_dims: window_dims(request, &mentioned_dims, &history_dims, needs_caller_names),
            history_dims,
            needs_members_in_window: mentioned_dims.iter().any(tells_members_apart),
            // Only detection makes rows of the history. A rule that names callers by session or address must match
            // those rows too, or its callers would have no baseline.
            needs_members_in_history: request.is_for_detection() && dims_in_rules.iter().any(tells_members_apart),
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

/// The columns to read in the history. The widest need comes first.
fn history_dims(needs_all_identities: bool, needs_caller_names: bool, needs_cluster_names: bool) -> Vec<Dim> {
    if needs_all_identities {
        return Shape::Counts.dims().iter().copied().filter(is_identity_or_operation).collect();
    }
    if needs_caller_names {
        return [&PLACE_AND_OUTCOME_DIMS[..], &DIMS_TO_NAME_CALLERS[..]].concat();
    }
    if needs_cluster_names {
        // A cluster's name is qualified if a cluster in another account or region, even in the history, shares it.
        return PLACE_AND_OUTCOME_DIMS.to_vec();
    }
    Vec::new()
}

/// The columns to read in the window, in the store's order: those that the request or a naming rule mentions, those
/// that the history is read with, and those that the request implies.
fn window_dims(request: &Request, mentioned_dims: &[Dim], history_dims: &[Dim], needs_caller_names: bool) -> Vec<Dim> {
    let stored_dims = Shape::Calls.dims();
    let mut needed = [&PLACE_AND_OUTCOME_DIMS[..], history_dims, mentioned_dims].concat();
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
    if mentioned_dims.contains(&Dim::ShortAgent) {
        needed.push(Dim::UserAgent);
    }
    stored_dims.iter().copied().filter(|dim| needed.contains(dim)).collect()
}
