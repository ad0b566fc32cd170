//! What is asked of the store, and the columns that it takes.

use crate::caller::Rule;
use crate::model::report::UnreadHistory;
use crate::model::{DAY, Dim, HOUR, Moment, Time, Window};
use crate::store::Folding;
use crate::store::parquet::Shape;

/// Every count needs these: to settle overlaps, to tell clusters apart, and for its failures.
const ALWAYS: [Dim; 4] = [Dim::Account, Dim::RecipientAccount, Dim::Region, Dim::Outcome];
/// A caller's name depends on everything that its principal, and those named like it, have run and called.
const NAMING: [Dim; 3] = [Dim::Principal, Dim::UserAgent, Dim::Operation];
/// A call that failed to authenticate is named after whoever else uses its address.
const NAMING_ANONYMOUS: [Dim; 2] = [Dim::SourceIp, Dim::Error];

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

/// Whether `dim` describes the caller, the operation or the outcome, and not the particular request.
fn is_of_who_and_what(dim: &Dim) -> bool {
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
    pub fn needs_members(&self, in_window: bool) -> bool {
        if in_window { self.members_in_window } else { self.members_in_history }
    }

    /// The columns that a request and the naming `rules` need, in the window and in its history.
    pub fn new(request: &Request, rules: &[Rule], is_redacted: bool, has_clusters: bool) -> Columns {
        let needs_every_name = request.is_for_detection() || is_redacted;
        let names_callers = needs_every_name || request.dims.contains(&Dim::Caller);
        let mut rule_dims: Vec<Dim> = Vec::new();
        if names_callers {
            rule_dims.extend(rules.iter().flat_map(|rule| rule.filter.dims()));
        }
        let requested_dims = [&request.dims[..], &rule_dims[..]].concat();

        let history_dims: Vec<Dim> = if needs_every_name {
            Shape::Counts.dims().iter().copied().filter(is_of_who_and_what).collect()
        } else if names_callers {
            [&ALWAYS[..], &NAMING[..]].concat()
        } else if has_clusters && requested_dims.contains(&Dim::Account) {
            // A cluster's name depends on whether another has had it.
            ALWAYS.to_vec()
        } else {
            Vec::new()
        };
        Columns {
            window_dims: window_dims(request, &requested_dims, &history_dims, names_callers),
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
            dims.extend(NAMING_ANONYMOUS.into_iter().filter(|dim| !self.history_dims.contains(dim)));
        }
        dims
    }
}

/// The columns to read in the window, in the store's order: those that the request or a naming rule mentions, those
/// that the history is read with, and those that the request implies.
fn window_dims(request: &Request, requested_dims: &[Dim], history_dims: &[Dim], names_callers: bool) -> Vec<Dim> {
    let stored_dims = Shape::Calls.dims();
    let mut needed = [&ALWAYS[..], history_dims, requested_dims].concat();
    if request.is_for_detection() {
        // They decide which rate limit and price apply.
        needed.extend([Dim::Request, Dim::ApiVersion]);
    }
    if request.with_waste {
        // Members are judged apart.
        needed.extend(stored_dims.iter().copied().filter(is_of_who_and_what));
    }
    if names_callers {
        needed.extend(NAMING_ANONYMOUS);
    }
    if requested_dims.contains(&Dim::Agent) {
        needed.push(Dim::UserAgent);
    }
    stored_dims.iter().copied().filter(|dim| needed.contains(dim)).collect()
}
