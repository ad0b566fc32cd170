//! Limits that the user sets: calls an hour, or calls for each call of another operation.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::suspicion::{Basis, Suspicion};
use super::{Cell, Slice, Traffic, narrow};
use crate::model::{Dim, Filter, HOUR, Kind, Severity, Time, words};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    #[serde(rename = "where", default)]
    pub filter: Filter,
    /// Calls in any one hour, or with `per`, calls for each call of that operation.
    pub max: f64,
    pub per: Option<String>,
    #[serde(default = "warning")]
    pub severity: Severity,
}

fn warning() -> Severity {
    Severity::Warning
}

impl Budget {
    /// Which profiles it counts.
    pub(super) fn select(&self, accounts: &[Traffic]) -> Vec<bool> {
        accounts.first().map(|traffic| self.filter.select(traffic.facts)).unwrap_or_default()
    }

    /// Each account is judged apart.
    pub(super) fn judge(&self, traffic: &Traffic, selected: &[bool]) -> Option<Suspicion> {
        let window = traffic.window();
        let cells: Vec<&Cell> = traffic
            .cells()
            .iter()
            .filter(|cell| selected[cell.profile as usize] && window.contains(&cell.bin))
            .collect();
        let calls = Some(Traffic::calls(cells.iter().copied(), &window)).filter(|calls| *calls > 0.0)?;
        let (used, unit) = match &self.per {
            None if traffic.step > HOUR => (
                traffic.rates(&traffic.series(cells.iter().copied())).into_iter().fold(0.0, f64::max),
                "calls an hour".to_owned(),
            ),
            None => {
                let mut by_hour: BTreeMap<Time, f64> = BTreeMap::new();
                cells.iter().for_each(|cell| {
                    *by_hour.entry(traffic.bins[cell.bin].start.floor(HOUR)).or_default() += cell.calls
                });
                (by_hour.into_values().fold(0.0, f64::max), "calls in an hour".to_owned())
            }
            Some(operation) => {
                let divisor = traffic
                    .cells()
                    .iter()
                    .filter(|cell| traffic.facts.name(cell.operation).eq_ignore_ascii_case(operation));
                (calls / Traffic::calls(divisor, &window), format!("calls per {operation}"))
            }
        };
        if used <= self.max {
            return None;
        }
        let slice = Slice {
            pins: narrow::shared_value(traffic, &cells, &window, Dim::Caller)
                .map(|caller| (Dim::Caller, caller))
                .into_iter()
                .collect(),
            operations: traffic
                .split(cells.iter().copied(), &window, Dim::Operation)
                .into_iter()
                .map(|(operation, _)| operation)
                .collect(),
            profiles: Some(cells.iter().map(|cell| cell.profile).collect()),
        };
        let figure = |value: f64| {
            if value >= 100.0 {
                words::count(value.ceil() as u64)
            } else {
                format!("{}", (value * 100.0).ceil() / 100.0)
            }
        };
        let normal = format!("the budget \"{}\" allows {} {unit}", self.name, figure(self.max));
        let mut suspicion = Suspicion::new(Kind::Budget, Basis::Other, slice, window, calls, normal);
        (suspicion.severity, suspicion.has_onset) = (self.severity, false);
        suspicion.evidence.push(format!(
            "The budget \"{}\" is exceeded: {} {unit} against {}.",
            self.name,
            figure(used),
            figure(self.max)
        ));
        if used.is_infinite() {
            suspicion.severity = Severity::Info;
            suspicion.evidence = vec![format!(
                "The budget \"{}\" cannot be judged: there is no {} call to divide by.",
                self.name,
                self.per.as_deref().unwrap_or("")
            )];
        }
        Some(suspicion)
    }
}
