//! One row of a leaderboard: a caller, or a flagged member of one.

use super::board::{Board, Flagged};
use super::members::Membership;
use super::tables::{RowKey, Tables};
use crate::model::report::{Caller, Totals};
use crate::model::{DAY, Dim, Facts, HOUR, MINUTE};
use crate::series::Series;
use crate::series::params::{BASELINE_PERIOD, LEAST_BASELINE_INTERVALS};
use crate::traffic::{DataPoint, Slice, Traffic};

const MOST_TREND_POINTS: i64 = 24;

impl Board<'_> {
    /// A row as the report shows it. Its `share` is left at zero, for [`Board::account`] to fill in.
    pub fn caller(&self, tables: &Tables, row: RowKey, totals: Totals, is_charted: bool) -> Caller {
        let traffic = self.traffic;
        let facts = traffic.facts;
        let points = self.points_of(row);
        let series = traffic.series(points.iter().copied());
        let flagged = self.flag_of(row);
        let name = match flagged {
            Some(flagged) if row.is_one_member() => member_name(facts, &flagged.part.slice),
            _ => facts.show(row.caller),
        };
        let membership = Membership::of(traffic, tables, row, &points);
        Caller {
            caller: name,
            fleet: row.is_one_member().then(|| facts.show(row.caller)),
            team: facts.show_if_known(traffic.top_value(points.iter().copied(), &traffic.window, Dim::Team)),
            finding: flagged.map(|it| it.finding.id.clone()),
            totals,
            share: 0.0,
            members: membership.concurrent,
            members_seen: membership.seen,
            vs_usual: vs_usual(traffic, &series),
            trend: trend(traffic, &series),
            operations: tables.results(row),
            top_members: membership.busiest,
            series: if is_charted || flagged.is_some() { series.rates(&traffic.window) } else { Vec::new() },
        }
    }

    fn points_of(&self, row: RowKey) -> Vec<&DataPoint> {
        let mut points = Vec::new();
        for of_label_set in self.traffic.of_caller(row.caller).chunk_by(|a, b| a.label_set == b.label_set) {
            let first = &of_label_set[0];
            if self.is_selected(first) && self.row_of(self.traffic.label_set(first)) == row {
                points.extend(of_label_set);
            }
        }
        points
    }

    /// The first finding that blames this row's member, or its caller as a whole.
    fn flag_of(&self, row: RowKey) -> Option<&Flagged<'_>> {
        if row.is_one_member() {
            return self.flags_on(row.caller).find(|flag| flag.flag_number == row.flag_number);
        }
        self.flags_on(row.caller).find(|flag| !flag.part.slice.is_one_member())
    }
}

/// Such as `role/session`: the slice's principal, or else its caller, and then its session and address if it has them.
fn member_name(facts: &Facts, slice: &Slice) -> String {
    let names = [
        slice.value_of(Dim::Principal).or(slice.caller()),
        slice.value_of(Dim::Session),
        slice.value_of(Dim::SourceIp),
    ];
    names.into_iter().flatten().map(|name| facts.show(name)).collect::<Vec<_>>().join("/")
}

/// The series' rate in the window divided by its rate in the week before. `None` if that had no calls, or too little
/// data: it takes at least a day, or the window's length if that is less.
fn vs_usual(traffic: &Traffic, series: &Series) -> Option<f64> {
    let Traffic { timeline, window, .. } = traffic;
    let history = timeline.before(window.start, BASELINE_PERIOD);
    let has_history =
        history.len() >= LEAST_BASELINE_INTERVALS && timeline.length(&history) >= timeline.length(window).min(DAY);
    if !has_history {
        return None;
    }
    let usual = series.rate(&history);
    (usual > 0.0).then(|| series.rate(window) / usual)
}

/// One of the equal parts that a trend cuts the window into.
#[derive(Clone, Default)]
struct TrendPart {
    calls: f64,
    logged_hours: f64,
}

impl TrendPart {
    /// To one decimal.
    fn rate(&self) -> Option<f64> {
        (self.logged_hours > 0.0).then(|| (self.calls / self.logged_hours * 10.0).round() / 10.0)
    }
}

/// The rate in each part of the window, or `None` where a part has no logs.
fn trend(traffic: &Traffic, series: &Series) -> Vec<Option<f64>> {
    if !traffic.coverage.has_times {
        return Vec::new();
    }
    let window = traffic.scope.window;
    let part_count = MOST_TREND_POINTS.min(window.length() / coarsest_interval(traffic));
    let mut parts = vec![TrendPart::default(); part_count as usize];
    for at in traffic.window.clone() {
        let interval = traffic.timeline.intervals[at];
        let time_into_window = (interval.start - window.start).max(0);
        let part_index = time_into_window * part_count / window.length();
        if let Some(part) = parts.get_mut(part_index as usize) {
            part.calls += series.calls(&(at..at + 1));
            part.logged_hours += interval.hours();
        }
    }
    parts.iter().map(TrendPart::rate).collect()
}

/// The length of the window's longest interval. An hour that took in some minutes beside it still counts as an hour.
fn coarsest_interval(traffic: &Traffic) -> i64 {
    let intervals = &traffic.timeline.intervals[traffic.window.clone()];
    let longest = intervals.iter().map(|interval| interval.length()).fold(MINUTE, i64::max);
    if (HOUR..2 * HOUR).contains(&longest) { HOUR } else { longest }
}
