//! One account's calls on a timeline: the series and slices that detectors ask for.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::stats;
use crate::model::report::Coverage;
use crate::model::{DAY, Dim, Fact, Facts, HOUR, MINUTE, Map, Outcome, Profile, Set, Sym, Time, Window, words};

/// The bin length for data that spans this long: about sixty bins for a short log, hours from a day up.
pub fn step_for(span: i64) -> i64 {
    let steps = [15, 10, 5, 2].map(|minutes| minutes * MINUTE);
    if span >= DAY { HOUR } else { steps.into_iter().find(|step| span / step >= 60).unwrap_or(MINUTE) }
}

/// What is known about the facts beyond their rows.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub window: Window,
    /// The start of the time whose coarsest counts set the length of bins, if it is before the window's.
    pub compared_from: Option<Time>,
    /// By account: exports with no times inside, and whether their period was assumed.
    pub snapshots: Vec<(Sym, Window, bool)>,
    /// By account: exports with no error column.
    pub without_errors: Vec<(Sym, Window)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub caller: Sym,
    pub operation: Sym,
    pub profile: u32,
    pub bin: usize,
    pub calls: f64,
}

pub struct Traffic<'a> {
    pub facts: &'a Facts,
    pub provider: Sym,
    pub account: Sym,
    /// The stretches that have data, history first. A gap in the logs has no bin, so it never reads as zero.
    pub bins: Vec<Window>,
    pub step: i64,
    /// Everyone's calls in each bin.
    pub totals: Vec<f64>,
    /// From this bin on, the input tells failures from successes.
    pub errors_known_from: usize,
    pub coverage: Coverage,
    /// By caller, then operation.
    cells: Vec<Cell>,
    streams_of: Map<Sym, Vec<Range<usize>>>,
    first_in_window: usize,
}

impl<'a> Traffic<'a> {
    /// Every account's traffic, by provider and name.
    pub fn of_every_account(facts: &'a Facts, scope: &Scope) -> Vec<Traffic<'a>> {
        let mut by_account: Map<(Sym, Sym), Vec<&Fact>> = Map::default();
        let mut logged_hours: Set<(Sym, Time)> = Set::default();
        for fact in &facts.rows {
            let tenant = facts.profile(fact).tenant();
            by_account.entry(tenant).or_default().push(fact);
            logged_hours.insert((tenant.0, fact.time.floor(HOUR)));
        }
        let mut accounts: Vec<_> = by_account.into_iter().collect();
        accounts.sort_unstable_by_key(|((provider, account), _)| (facts.name(*provider), facts.name(*account)));
        accounts.into_par_iter().map(|(tenant, rows)| Traffic::new(facts, scope, tenant, rows, &logged_hours)).collect()
    }

    fn new(
        facts: &'a Facts,
        scope: &Scope,
        (provider, account): (Sym, Sym),
        mut rows: Vec<&Fact>,
        logged_hours: &Set<(Sym, Time)>,
    ) -> Self {
        let window = scope.window;
        let length = |fact: &&Fact| fact.span().length();
        let extent = rows.iter().map(|fact| fact.span()).reduce(Window::hull).unwrap_or(window);
        let longest = rows
            .iter()
            .filter(|fact| fact.time >= scope.compared_from.unwrap_or(window.start))
            .map(length)
            .max()
            .unwrap_or(HOUR);
        let step =
            step_for(extent.length()).max(if longest > 15 * MINUTE { longest.max(HOUR) } else { longest.max(MINUTE) });
        if step == HOUR || step < HOUR && extent.length() >= DAY {
            // Nightly totals are no baseline for single hours.
            rows.retain(|fact| length(fact) <= step);
        }
        let bin_key = |fact: &Fact| match fact.time.floor(step.min(DAY)) {
            _ if length(&fact) > HOUR => fact.time,
            start if fact.time >= window.start => start.max(window.start),
            start => start,
        };
        let mut spans: Map<Time, Window> = Map::default();
        for fact in &rows {
            spans.entry(bin_key(fact)).and_modify(|span| *span = span.hull(fact.span())).or_insert(fact.span());
        }
        let mut spans: BTreeMap<Time, Window> = spans.into_iter().collect();
        if step <= HOUR {
            let slots = slots(Window::new(extent.start, window.end), step, window.start, |hour| {
                logged_hours.contains(&(provider, hour))
            });
            let mut calls: Map<Time, u64> = Map::default();
            rows.iter().for_each(|fact| *calls.entry(bin_key(fact)).or_default() += fact.calls);
            spans = without_gaps(slots, &calls, step);
        }
        let (bins, bin_of) = without_slivers(spans, step, window.start);
        let cell = |fact: &&Fact| {
            let profile = facts.profile(fact);
            let (caller, operation) = (profile[Dim::Caller], profile[Dim::Operation]);
            Some(Cell {
                caller,
                operation,
                profile: fact.profile,
                bin: *bin_of.get(&bin_key(fact))?,
                calls: fact.calls as f64,
            })
        };
        let mut cells: Vec<Cell> = rows.iter().filter_map(cell).collect();
        cells.sort_by_key(|cell| (cell.caller, cell.operation));
        let (mut streams_of, mut start): (Map<Sym, Vec<Range<usize>>>, _) = (Map::default(), 0);
        for stream in cells.chunk_by(same_stream) {
            streams_of.entry(stream[0].operation).or_default().push(start..start + stream.len());
            start += stream.len();
        }

        let first_in_window = bins.partition_point(|bin| bin.start < window.start);
        let errorless =
            |bin: &Window| scope.without_errors.iter().any(|(of, span)| *of == account && span.overlaps(*bin));
        let errors_known_from = bins.iter().rposition(errorless).map_or(0, |last| last + 1);
        let snapshots = || scope.snapshots.iter().filter(|(of, span, _)| *of == account && span.start >= window.start);
        // In a short log, a quiet minute is no gap.
        let least_gap = if step < HOUR { 5 * step } else { step.min(DAY) / 10 };
        // Over several hours, one that has any logs is covered, as a job may run for only minutes of it.
        let by_hour = step < HOUR && extent.length() >= 2 * HOUR;
        let as_covered =
            |bin: &Window| if by_hour { Window::new(bin.start.floor(HOUR), bin.end.ceil(HOUR)) } else { *bin };
        let gaps: Vec<Window> = window
            .gaps(bins[first_in_window..].iter().map(as_covered))
            .into_iter()
            .filter(|gap| gap.length() >= least_gap)
            .collect();
        let coverage = Coverage {
            window_hours: window.hours(),
            covered_hours: gaps.iter().fold(window.hours(), |hours, gap| hours - gap.hours()),
            history_hours: bins[..first_in_window].iter().fold(0.0, |hours, bin| hours + bin.hours()),
            gaps,
            timed: snapshots().next().is_none(),
            has_errors: errors_known_from <= first_in_window,
            assumed_period: snapshots().any(|(.., assumed)| *assumed),
        };
        let totals = Vec::new();
        let mut traffic = Traffic {
            facts,
            provider,
            account,
            bins,
            step,
            totals,
            errors_known_from,
            coverage,
            cells,
            streams_of,
            first_in_window,
        };
        traffic.totals = traffic.series(&traffic.cells);
        traffic
    }

    /// The bins of the window. Those before it are history.
    pub fn window(&self) -> Range<usize> {
        self.first_in_window..self.bins.len()
    }

    /// The part of `span` that is in the window.
    pub fn in_window(&self, span: &Range<usize>) -> Range<usize> {
        span.start.max(self.first_in_window)..span.end.max(self.first_in_window)
    }

    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    pub fn profile(&self, cell: &Cell) -> &'a Profile {
        &self.facts.profiles[cell.profile as usize]
    }

    /// Retries of throttled calls are a symptom, so they are never held against a caller.
    pub fn is_served(&self, cell: &Cell) -> bool {
        self.profile(cell).outcome() != Outcome::Throttled
    }

    /// Each caller's cells, but for those that a rule hides.
    pub fn callers(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells
            .chunk_by(|a, b| a.caller == b.caller)
            .filter(|cells| self.facts.name(cells[0].caller) != crate::caller::HIDDEN)
    }

    pub fn of_caller(&self, caller: Sym) -> &[Cell] {
        let start = self.cells.partition_point(|cell| cell.caller < caller);
        &self.cells[start..start + self.cells[start..].partition_point(|cell| cell.caller == caller)]
    }

    /// A caller's cells, one operation at a time.
    pub fn streams(cells: &[Cell]) -> impl Iterator<Item = &[Cell]> {
        cells.chunk_by(same_stream)
    }

    /// An operation's cells, one caller at a time.
    pub fn of_operation(&self, operation: Sym) -> impl Iterator<Item = &[Cell]> {
        self.streams_of.get(&operation).into_iter().flatten().map(|range| &self.cells[range.clone()])
    }

    /// Calls in each bin.
    pub fn series<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>) -> Vec<f64> {
        let mut series = vec![0.0; self.bins.len()];
        cells.into_iter().for_each(|cell| series[cell.bin] += cell.calls);
        series
    }

    pub fn calls<'c>(cells: impl IntoIterator<Item = &'c Cell>, span: &Range<usize>) -> f64 {
        cells.into_iter().filter(|cell| span.contains(&cell.bin)).fold(0.0, |calls, cell| calls + cell.calls)
    }

    /// Calls during `span` for each value of `dim`, largest first.
    pub fn split<'c>(
        &self,
        cells: impl IntoIterator<Item = &'c Cell>,
        span: &Range<usize>,
        dim: Dim,
    ) -> Vec<(Sym, f64)> {
        let mut calls: Map<Sym, f64> = Map::default();
        for cell in cells.into_iter().filter(|cell| span.contains(&cell.bin)) {
            *calls.entry(self.profile(cell)[dim]).or_default() += cell.calls;
        }
        self.facts.ranked(calls)
    }

    /// How many copies are at work in a typical bin of `span` that has any.
    pub fn copies<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>, span: &Range<usize>) -> f64 {
        let seen: Set<_> = cells
            .into_iter()
            .filter(|cell| span.contains(&cell.bin))
            .map(|cell| (cell.bin, self.profile(cell).copy()))
            .collect();
        words::ratio(seen.len() as f64, seen.iter().map(|(bin, _)| bin).collect::<Set<_>>().len() as f64)
    }

    pub fn hours(&self, span: &Range<usize>) -> f64 {
        self.bins[span.clone()].iter().fold(0.0, |hours, bin| hours + bin.hours())
    }

    /// Calls an hour.
    pub fn rate(&self, series: &[f64], span: &Range<usize>) -> f64 {
        words::ratio(stats::sum(&series[span.clone()]), self.hours(span))
    }

    pub fn rates(&self, series: &[f64]) -> Vec<f64> {
        series.iter().zip(&self.bins).map(|(calls, bin)| calls / bin.hours()).collect()
    }

    pub fn time_of(&self, span: &Range<usize>) -> Window {
        Window::new(self.bins[span.start].start, self.bins[span.end - 1].end)
    }

    /// The bin of `span` with the highest rate, and about an hour around it to sample calls from.
    pub fn busiest(&self, rates: &[f64], span: &Range<usize>) -> (usize, Window) {
        let bin = span.clone().rev().max_by(|&a, &b| rates[a].total_cmp(&rates[b])).unwrap_or(span.start);
        let (margin, whole) = (if self.step < HOUR { HOUR / 2 } else { 0 }, self.time_of(span));
        (bin, Window::new(whole.start.max(self.bins[bin].start - margin), whole.end.min(self.bins[bin].end + margin)))
    }

    /// The bins that lie in `time`.
    pub fn bins_in(&self, time: Window) -> Range<usize> {
        let start = self.bins.partition_point(|bin| bin.start < time.start);
        start..self.bins.partition_point(|bin| bin.end <= time.end).max(start)
    }

    /// The week before a bin, or as much of it as there is.
    pub fn week_before(&self, bin: usize) -> Range<usize> {
        let end = self.bins.get(bin).map_or(Time(i64::MAX), |it| it.start);
        self.bins[..bin].partition_point(|it| it.start < end - 7 * DAY)..bin
    }

    /// For how many bins something must last to be more than a blip.
    pub fn sustained(&self) -> usize {
        match self.step {
            step if step < 5 * MINUTE => 5,
            ..=HOUR => 3,
            _ => 1,
        }
    }

    /// The fewest bins that make a baseline. A few nights do not: healthy traffic can grow tenfold between them.
    pub fn least_baseline(&self) -> usize {
        match self.step {
            ..HOUR => 10,
            HOUR => 6,
            _ => 7,
        }
    }
}

fn same_stream(a: &Cell, b: &Cell) -> bool {
    (a.caller, a.operation) == (b.caller, b.operation)
}

/// Every step of `extent` in an hour that has logs, cut in two where the window starts.
fn slots(extent: Window, step: i64, cut: Time, has_logs: impl Fn(Time) -> bool) -> Vec<(Time, Window)> {
    let mut slots = Vec::new();
    for start in extent.steps(step).filter(|start| has_logs(start.floor(HOUR))) {
        let slot = Window::new(start.max(extent.start), (start + step).min(extent.end));
        if start < cut && cut < slot.end {
            slots.extend((slot.start < cut).then_some((start, Window::new(slot.start, cut))));
            slots.push((cut, Window::new(cut.max(slot.start), slot.end)));
        } else {
            slots.push((start, slot));
        }
    }
    slots
}

/// An empty slot is a zero for an account that is often idle. It is a gap in the logs for one that is nearly always
/// active, and between busy slots. A short log also starts and ends raggedly, with the odd long-running request.
fn without_gaps(slots: Vec<(Time, Window)>, calls: &Map<Time, u64>, step: i64) -> BTreeMap<Time, Window> {
    const BUSY: u64 = 20;
    let always_on = calls.len() * 5 >= slots.len() * 4;
    let runs: Vec<&[(Time, Window)]> =
        slots.chunk_by(|a, b| calls.contains_key(&a.0) == calls.contains_key(&b.0)).collect();
    let is_gap = |at: usize| {
        let is_busy = |slot: Option<&(Time, Window)>| slot.is_none_or(|(key, _)| calls[key] >= BUSY);
        let (before, after) =
            (is_busy(runs[..at].last().and_then(|run| run.last())), is_busy(runs.get(at + 1).map(|run| &run[0])));
        always_on || before && after || step < HOUR && runs[at].len() >= 5 && (before || after)
    };
    (0..runs.len())
        .filter(|&at| calls.contains_key(&runs[at][0].0) || !is_gap(at))
        .flat_map(|at| runs[at].iter().copied())
        .collect()
}

/// Joins a bin of less than half a step to its neighbour, as a rate over so short a time is noise.
fn without_slivers(spans: BTreeMap<Time, Window>, step: i64, cut: Time) -> (Vec<Window>, Map<Time, usize>) {
    let (mut bins, mut bin_of): (Vec<Window>, _) = (Vec::new(), Map::default());
    for (key, span) in spans {
        let is_sliver = |span: Window| step <= HOUR && span.length() * 2 < step;
        match bins.last_mut() {
            Some(last) if last.end == span.start && span.start != cut && (is_sliver(*last) || is_sliver(span)) => {
                *last = last.hull(span)
            }
            _ => bins.push(span),
        }
        bin_of.insert(key, bins.len() - 1);
    }
    (bins, bin_of)
}
