//! Decides, from the listing alone, how each segment of calls is read.
//!
//! A "folded" rollup leaves its minor members (sessions and addresses) unnamed, and adds them up as `(others)`. To
//! "unfold" an hour is to read its calls in place of that rollup, so that every member is named.
//!
//! A "row" is a fact of the dataset. A "cut" is a time at which one row must end and the next begin.

use super::catalog::Catalog;
use super::request::{Columns, Request};
use crate::model::{Dim, HOUR, MINUTE, Map, Provider, Set, Time, Window};
use crate::store::parquet::Shape;
use crate::store::{Partition, StoredSegment};

/// Detection reads each provider's newest hours by the minute: the last two always, and more while their files are small.
const LEAST_HOURS_BY_MINUTE: usize = 2;
const MOST_HOURS_BY_MINUTE: usize = 12;
const BYTES_BY_MINUTE: u64 = 4 << 20;
/// Detection also unfolds the newest hours, up to this size of calls. A small store fits whole.
const UNFOLDING_BUDGET_BYTES: u64 = 8 << 20;

pub struct Plan {
    pub steps: Vec<Step>,
    pub columns: Columns,
    pub window: Window,
    /// Calls before this make no rows. They only count towards the naming of callers.
    pub makes_rows_from: Time,
    pub with_ids: bool,
    pub limit: Option<usize>,
}

pub struct Step {
    pub stored: StoredSegment,
    pub grain: Grain,
    /// `Counts` if its rollup will do.
    pub shape: Shape,
    /// Whether its calls are folded as its rollup is, so that history and present show the same members.
    pub folds: bool,
    /// It is a whole hour that only detection looks at, and that no export competes with.
    pub is_history: bool,
}

/// How one hour's events become rows.
#[derive(Clone, Copy)]
pub struct Grain {
    /// How much time a row adds up, unless it is cut short. Zero keeps events.
    pub row_length: i64,
    /// The times that no row straddles.
    cuts: [Time; 3],
    /// The part of time in which there can be calls.
    data_span: Window,
}

impl Grain {
    /// The span of the row that a call at `time` goes into, cut short at the cuts and at the data's ends.
    pub fn span_of(&self, time: Time) -> Window {
        // A length of zero leaves the time as it is.
        let start = time.floor(self.row_length.max(1));
        let mut span = Window::starting(start, self.row_length);
        for &cut in self.cuts.iter().chain([&self.data_span.start, &self.data_span.end]) {
            if cut <= time { span.start = span.start.max(cut) } else { span.end = span.end.min(cut) }
        }
        span
    }

    /// The part of `hour` between the store's first call and its last, which is what a rollup's rows cover.
    pub fn clip_to_data(&self, hour: Window) -> Window {
        Window::new(hour.start.max(self.data_span.start), hour.end.min(self.data_span.end))
    }

    pub fn with_row_length(self, row_length: i64) -> Grain {
        Grain { row_length, ..self }
    }

    /// Whether `hour` is divided into several rows, so that its rollup is too coarse.
    pub fn splits(&self, hour: Window) -> bool {
        let hour = self.clip_to_data(hour);
        self.row_length < HOUR || self.cuts.iter().any(|&cut| hour.start < cut && cut < hour.end)
    }
}

impl Step {
    pub fn provider(&self) -> Provider {
        self.stored.segment.partition.provider
    }

    pub fn reads_calls(&self) -> bool {
        self.shape == Shape::Calls || self.stored.rollup.is_none()
    }

    pub fn hour(&self) -> Window {
        self.stored.segment.partition.window()
    }
}

fn calls_bytes(stored: &StoredSegment) -> u64 {
    stored.calls.as_ref().map_or(0, |calls| calls.size)
}

/// The earliest time at which calls make rows: the start of the history for detection, or else of the window.
fn start_of_rows(request: &Request, window: Window) -> Time {
    if !request.is_for_detection() {
        return window.start;
    }
    let history_start = (window.start - request.history).floor(HOUR);
    // If fetching ran out of time, calls are missing before `history_cut_at`. The window makes rows even so.
    let complete_from = request.history_cut_at.unwrap_or_default().min(window.start);
    history_start.max(complete_from)
}

impl Plan {
    /// Plans a step for each stored file that the window or its history needs. `has_exports` says whether any export
    /// makes rows too.
    pub fn new(catalog: &Catalog, request: &Request, columns: &Columns, window: Window, has_exports: bool) -> Plan {
        let makes_rows_from = start_of_rows(request, window);
        // Naming callers takes the whole history, even where it makes no rows.
        let history_start = window.start - request.history;
        let reads_from =
            if columns.names_depend_on_history() { makes_rows_from.min(history_start) } else { makes_rows_from };
        let needed = Window::new(reads_from, window.end);
        let segments: Vec<&StoredSegment> =
            catalog.segments.iter().filter(|stored| stored.segment.partition.window().overlaps(needed)).collect();
        let mut planner = Planner {
            catalog,
            request,
            columns,
            window,
            makes_rows_from,
            by_minute: if request.is_for_detection() { hours_by_minute(&segments) } else { Set::default() },
            unfolding_budget_bytes: if request.is_for_detection() { UNFOLDING_BUDGET_BYTES } else { 0 },
            foldable_bytes_seen: 0,
        };
        // Files are planned newest first, so that the budget for unfolding is spent on the newest hours.
        let mut steps: Vec<Step> = segments.iter().rev().map(|stored| planner.plan_step(stored)).collect();
        steps.reverse();
        Plan {
            steps,
            columns: columns.clone(),
            window,
            makes_rows_from,
            with_ids: request.rows.is_some_and(|rows| rows.with_ids),
            // With exports, reading cannot stop early: settling overlaps needs all the events.
            limit: if has_exports { None } else { request.rows.and_then(|rows| rows.limit) },
        }
    }

    /// The columns to read for a step. Those that only events have are read only in the window.
    pub fn dims(&self, step: &Step) -> Vec<Dim> {
        let in_window = step.hour().overlaps(self.window);
        self.columns.window_dims.iter().copied().filter(|dim| in_window || !dim.is_detail()).collect()
    }

    /// Whether a step is read with any column that only events have.
    pub fn reads_details(&self, step: &Step) -> bool {
        self.dims(step).iter().any(|dim| dim.is_detail())
    }

    /// Notes on what was asked for that the window's pruned hours no longer have.
    pub fn pruning_notes(&self) -> Vec<String> {
        let pruned =
            || self.steps.iter().filter(|step| step.stored.calls.is_none() && step.hour().overlaps(self.window));
        let lacks_calls = pruned().any(|step| step.grain.row_length < HOUR || self.reads_details(step));
        let lacks_members = self.columns.needs_members_in_window && pruned().any(|step| step.stored.is_folded());
        let mut notes = Vec::new();
        if lacks_calls {
            let note = "Part of the window is pruned to hourly counts, which have no minutes, resources or ids.";
            notes.push(note.to_owned());
        }
        if lacks_members {
            let note = "In pruned hours, sessions and addresses that made few calls are added up as (others).";
            notes.push(note.to_owned());
        }
        notes
    }
}

/// How much of one provider's newest calls has been looked at.
#[derive(Default)]
struct Scanned {
    hours: usize,
    bytes: u64,
}

/// The hours that detection reads by the minute: each provider's newest, within limits on their number and size.
fn hours_by_minute(segments: &[&StoredSegment]) -> Set<Partition> {
    let mut by_provider: Map<Provider, Scanned> = Map::default();
    let mut chosen = Set::default();
    for files_of_hour in segments.chunk_by(|a, b| a.segment.partition == b.segment.partition).rev() {
        let partition = files_of_hour[0].segment.partition;
        let scanned = by_provider.entry(partition.provider).or_default();
        scanned.hours += 1;
        scanned.bytes += files_of_hour.iter().copied().map(calls_bytes).sum::<u64>();
        let is_required = scanned.hours <= LEAST_HOURS_BY_MINUTE;
        let is_affordable = scanned.hours <= MOST_HOURS_BY_MINUTE && scanned.bytes <= BYTES_BY_MINUTE;
        if is_required || is_affordable {
            chosen.insert(partition);
        }
    }
    chosen
}

/// Decides how each file is read.
struct Planner<'a> {
    catalog: &'a Catalog<'a>,
    request: &'a Request,
    columns: &'a Columns,
    window: Window,
    makes_rows_from: Time,
    by_minute: Set<Partition>,
    /// How many bytes of calls may stand in for folded rollups.
    unfolding_budget_bytes: u64,
    /// The size of the calls in the files planned so far whose rollups are folded or missing.
    foldable_bytes_seen: u64,
}

impl Planner<'_> {
    /// Decides whether a file's rollup will do, or its calls must be read. Files must be given newest first.
    fn plan_step(&mut self, stored: &StoredSegment) -> Step {
        let partition = stored.segment.partition;
        let hour = partition.window();
        let in_window = hour.overlaps(self.window);
        let grain = self.grain(partition);
        let is_cut_within_hour = grain.splits(hour);
        // With no rollup, the calls are read and then folded as a rollup would be. So such a file is foldable too.
        let is_foldable = stored.is_folded() || stored.rollup.is_none();
        if is_foldable {
            self.foldable_bytes_seen += calls_bytes(stored);
        }
        let is_within_budget = self.foldable_bytes_seen < self.unfolding_budget_bytes;
        let needs_members = self.columns.needs_members(in_window);
        let names_every_member = is_foldable && (needs_members || is_within_budget);
        let needs_details = in_window && self.columns.window_dims.iter().any(|dim| dim.is_detail());
        let needs_calls = is_cut_within_hour || needs_details || names_every_member;
        Step {
            stored: stored.clone(),
            grain,
            shape: if needs_calls { Shape::Calls } else { Shape::Counts },
            folds: is_foldable && !names_every_member,
            is_history: !is_cut_within_hour && self.is_only_history(partition),
        }
    }

    /// How long the rows of this hour are, and where they are cut.
    fn grain(&self, partition: Partition) -> Grain {
        let Planner { catalog, request, window, .. } = *self;
        let in_window = partition.window().overlaps(window);
        let mut row_length = match request.rows {
            Some(rows) if in_window => rows.max_step.min(HOUR),
            _ if self.by_minute.contains(&partition) => MINUTE,
            _ => HOUR,
        };
        // Events are compared with an export's rows to settle overlaps. If those rows begin or end within the hour,
        // one row for the whole hour would be too coarse for that.
        if in_window && catalog.has_export_boundary_within(partition) {
            row_length = row_length.min(MINUTE);
        }
        // There are always three cuts. Repeating the window's start has no effect.
        let extra_cut = request.cut.unwrap_or(window.start);
        let cuts = [window.start, extra_cut, window.end];
        Grain { row_length, cuts, data_span: catalog.event_span.unwrap_or(partition.window()) }
    }

    /// Whether nothing but baselines needs the hour, so that `HistoryCache` may read it.
    fn is_only_history(&self, partition: Partition) -> bool {
        let hour = partition.window();
        let recent_from = self.request.waste_window(self.window).unwrap_or(self.window).start;
        // `HistoryCache` makes rows of all the calls in an hour.
        let whole_hour_makes_rows = self.makes_rows_from <= hour.start;
        let is_before_recent = hour.end <= recent_from;
        if !(self.request.is_for_detection() && whole_hour_makes_rows && is_before_recent) {
            return false;
        }
        // The rows of `HistoryCache` are never compared with exports, so calls that both have would count twice.
        !self.catalog.has_counts_during(partition)
    }
}
