//! `calls`: events, picked by the filter, by a finding or by an event id.

use anyhow::{Context, Result};

use super::analyzer::Analyzer;
use super::tracked::Tracked;
use crate::figures::{CallRedactor, Detected};
use crate::model::{Dim, Facts, Filter, HOUR, Moment, Set, ShownCall, StoredCall, Time, Window};
use crate::read::{CallSearch, Catalog, Dataset, ListedCall, Request, RowOptions};
use crate::report;
use crate::store::Folding;
use crate::traffic::{CallQuery, Traffic};

const FINDING_ID_DIGITS: usize = 6;

pub struct CallList {
    pub window: Window,
    /// Newest first.
    pub calls: Vec<ShownCall>,
    /// The same calls, as they are stored.
    pub stored: Vec<StoredCall>,
    pub notes: Vec<String>,
}

pub fn is_finding_id(id: &str) -> bool {
    id.len() == FINDING_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a condition on `dim` is tested on the loaded label sets. Other conditions are tested on each event, so that
/// only the newest hours' events need to be read.
fn is_label_set_dim(dim: Dim) -> bool {
    !dim.is_detail() && !Dim::OF_REQUEST.contains(&dim) && !Folding::DIMS.contains(&dim)
}

impl<'a> Analyzer<'a> {
    pub fn calls(&self, limit: usize) -> Result<CallList> {
        let dataset = self.load_callers(&Catalog::of(self.store, self.now)?, self.request.clone())?;
        self.list(&dataset, dataset.everything(), None, limit)
    }

    /// The call that has this event id. With no `--since`, it is looked for in all of the store.
    pub fn calls_with_id(&self, id: &str, limit: usize) -> Result<CallList> {
        let catalog = Catalog::of(self.store, self.now)?;
        let asked = catalog.window(&self.request)?;
        let window = match catalog.extent() {
            Some(data) if self.request.since.is_none() => {
                Window::new(data.start, self.request.until.unwrap_or(data.end))
            }
            _ => asked,
        };
        let hour = catalog.hour_of_event(id, window)?.with_context(|| report::calls::no_such_event(id, window))?;
        let request = Request { since: Some(Moment::At(hour.start)), until: Some(hour.end), ..self.request.clone() };
        let dataset = self.load_callers(&catalog, request)?;
        self.list(&dataset, dataset.everything(), Some(id), limit)
    }

    /// The calls of a finding's culprits. `announced` is its entry in the alert state, if it has one, which picks the
    /// calls when the finding is no longer detected.
    pub fn calls_of_finding(&self, id: &str, announced: Option<&Tracked>, limit: usize) -> Result<CallList> {
        let catalog = Catalog::of(self.store, self.now)?;
        // A resolved finding is looked for in the window that ends where it was last seen.
        let resolved = announced.filter(|entry| !entry.is_open());
        let until = self.request.until.or(resolved.map(|entry| entry.last_seen));
        let dataset = self.load_with(&catalog, Request { until, ..self.for_detection() })?;
        let mut analysis = self.analyze(&dataset)?;
        let query = match analysis.adopt_announced_ids_and_find(id)? {
            Some(index) => culprits_calls(&analysis.detected[index], &analysis.accounts),
            None => {
                let tracked = announced.with_context(|| report::calls::no_such_finding(id, dataset.scope.window))?;
                let selected = self.with_shown_names(tracked, &dataset.facts).select_label_sets(&dataset.facts);
                CallQuery {
                    during: Window::new(tracked.onset.unwrap_or(Time(0)), tracked.last_seen),
                    label_sets: selected_numbers(selected),
                }
            }
        };
        self.list(&dataset, query, None, limit)
    }

    /// Loads the window's hourly counts, which are enough to name each call's caller.
    fn load_callers(&self, catalog: &Catalog<'a>, request: Request) -> Result<Dataset<'a>> {
        let rows = Some(RowOptions { max_step: HOUR, with_ids: false, limit: None });
        let filter = self.label_set_filter();
        self.load_filtered(catalog, Request { dims: vec![Dim::Caller, Dim::Account], rows, ..request }, &filter)
    }

    /// The filter's conditions that can be tested on label sets, before any event is read.
    fn label_set_filter(&self) -> Filter {
        self.filter.only(is_label_set_dim)
    }

    /// The filter's other conditions, which are tested on each event as it is read.
    fn event_filter(&self) -> Filter {
        self.filter.only(|dim| !is_label_set_dim(dim))
    }

    /// The newest `limit` calls that match `query`, the filter and the event `id`, if one is given.
    fn list(&self, dataset: &Dataset, mut query: CallQuery, id: Option<&str>, limit: usize) -> Result<CallList> {
        // Half of the filter narrows the query, and the search tests the other half on each event.
        let selected = self.label_set_filter().select(&dataset.facts);
        query.label_sets.retain(|label_set| selected[*label_set as usize]);
        let event_filter = self.event_filter();
        let search = CallSearch { query, filter: &event_filter, id, limit };
        let found = dataset.latest_calls(&search)?;

        let mut notes = dataset.notes.clone();
        let would_list_more = found.len() < limit && id.is_none();
        if would_list_more && dataset.has_only_counts_of(&search.query) {
            notes.push(report::calls::ONLY_COUNTS.into());
        }
        let calls = self.shown_calls(&found, &dataset.facts);
        let stored = found.into_iter().map(|listed| listed.call).collect();
        Ok(CallList { window: search.query.during, calls, stored, notes })
    }

    /// The `found` calls as they are printed, with any redaction applied.
    fn shown_calls(&self, found: &[ListedCall], facts: &Facts) -> Vec<ShownCall> {
        let call_redactor = CallRedactor { facts, redactor: &self.redactor };
        // The redactor learns every name first, since one call's message may name whoever made another.
        for listed in found {
            call_redactor.register_names(&listed.call);
        }
        let show = |ListedCall { label_set, call }: &ListedCall| {
            let label_set = &facts.label_sets[*label_set as usize];
            call_redactor.call(call, facts.shown(label_set[Dim::Account]), facts.shown(label_set[Dim::Caller]))
        };
        found.iter().map(show).collect()
    }
}

/// The query for the calls that a finding counts as its culprits'.
fn culprits_calls(detected: &Detected, accounts: &[Traffic]) -> CallQuery {
    let mut points = Vec::new();
    let mut times = Vec::new();
    for part in detected.parts.iter().filter(|part| part.is_culprit()) {
        let traffic = &accounts[part.account];
        points.extend(part.counted_points(traffic));
        times.push(traffic.timeline.time_of(&part.active_span()));
    }
    CallQuery::new(times.into_iter().reduce(Window::hull).unwrap_or_default(), &points)
}

fn selected_numbers(selected: Vec<bool>) -> Set<u32> {
    (0..).zip(selected).filter(|(_, is_selected)| *is_selected).map(|(number, _)| number).collect()
}
