//! Limits that the user sets: calls in any hour, or calls for each call of another operation.

use anyhow::Result;
use serde::Deserialize;

use crate::detect::candidate::{Candidate, Case};
use crate::detect::lookup::Ask;
use crate::detect::series::Episode;
use crate::detect::slice::shared_value;
use crate::detect::{Cell, Slice, Traffic};
use crate::model::evidence::{Basis, BudgetUse, Excuse};
use crate::model::{Dim, Filter, HOUR, Kind, Severity, Time};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    #[serde(rename = "where", default)]
    pub filter: Filter,
    /// Calls in any sixty minutes, or with `per`, calls for each call of that operation.
    pub max: f64,
    pub per: Option<String>,
    #[serde(default = "warning")]
    pub severity: Severity,
}

fn warning() -> Severity {
    Severity::Warning
}

/// The most of these times, which are in order, that fit in an hour.
fn busiest_hour(times: &[Time]) -> usize {
    (0..times.len()).map(|first| times[first..].partition_point(|time| *time - times[first] < HOUR)).max().unwrap_or(0)
}

impl Budget {
    /// Each account is judged apart.
    pub(in crate::detect) fn judge(&self, cases: &[Case]) -> Result<Vec<Candidate>> {
        let Some(first) = cases.first() else { return Ok(Vec::new()) };
        let selected = self.filter.select(first.traffic.facts);
        let (mut spent, mut asks, mut askers) = (Vec::new(), Vec::new(), Vec::new());
        for case in cases {
            let (traffic, timeline, window) = (case.traffic, &case.traffic.timeline, &case.traffic.window);
            let cells: Vec<&Cell> =
                traffic.cells.iter().filter(|it| selected[it.profile as usize] && window.contains(&it.at)).collect();
            let series = traffic.series(cells.iter().copied());
            let in_an_hour = |at: usize| {
                let stretch = timeline.stretches[at];
                let end = at + timeline.stretches[at..].partition_point(|it| it.end <= stretch.start + HOUR);
                if end == at { series.rate_at(at) } else { series.calls(&(at..end)) }
            };
            let used = match &self.per {
                None => window.clone().map(in_an_hour).fold(0.0, f64::max),
                Some(operation) => {
                    let divisor = traffic
                        .cells
                        .iter()
                        .filter(|it| traffic.facts.name(it.operation).eq_ignore_ascii_case(operation));
                    series.calls(window) / Traffic::calls(divisor, window)
                }
            };
            // Sixty minutes can straddle stretches, and only single calls tell how many they hold.
            let hours = timeline.pieces(window, HOUR);
            let pairs = (0..hours.len()).map(|at| hours[at].start..hours[(at + 1).min(hours.len() - 1)].end);
            for pair in pairs.filter(|pair| self.per.is_none() && series.calls(pair) > self.max.max(used)) {
                asks.push(Ask::new(timeline.time_of(&pair), &cells));
                askers.push(spent.len());
            }
            spent.push((case, cells, used));
        }
        for (asker, samples) in askers.into_iter().zip(first.lookup.samples(&asks)?) {
            spent[asker].2 = spent[asker].2.max(busiest_hour(&samples.times) as f64);
        }
        let exceeded = spent.iter().filter(|(_, cells, used)| !cells.is_empty() && *used > self.max);
        Ok(exceeded.map(|(case, cells, used)| self.candidate(case, cells, *used)).collect())
    }

    fn candidate(&self, case: &Case, cells: &[&Cell], used: f64) -> Candidate {
        let (traffic, span) = (case.traffic, case.traffic.window.clone());
        let slice = Slice {
            pins: shared_value(traffic, cells, &span, Dim::Caller)
                .map(|caller| (Dim::Caller, caller))
                .into_iter()
                .collect(),
            profiles: Some(cells.iter().map(|cell| cell.profile).collect()),
            ..Slice::of_caller(traffic, cells, &span)
        };
        let episode =
            Episode { calls: Traffic::calls(cells.iter().copied(), &span), span, ongoing: true, ..Episode::default() };
        let mut candidate = case.candidate(Kind::Budget, Basis::Budget, slice, &episode);
        (candidate.severity, candidate.has_onset) = (self.severity, false);
        candidate.excuse = used.is_infinite().then_some(Excuse::Unjudged);
        candidate.figures.budget =
            Some(BudgetUse { name: self.name.clone(), max: self.max, per: self.per.clone(), used });
        candidate
    }
}
