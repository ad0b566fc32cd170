//! Before and after a change: did the fix work? It is judged on the whole operation, since calls move between callers.

use std::ops::Range;

use serde::Serialize;

use super::{Cell, Traffic, stats};
use crate::model::words::{self, about};
use crate::model::{Dim, Map, Outcome, Sym, Time, Window};

/// Good news needs data for this much of the time after.
const ENOUGH_COVERAGE: f64 = 0.9;
/// A change of less than this is none.
const NOISE: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fixed,
    Reduced,
    Moved,
    Worse,
    Unchanged,
    TooEarly,
}

impl Verdict {
    pub fn label(self) -> &'static str {
        match self {
            Verdict::Fixed => "fixed",
            Verdict::Reduced => "reduced",
            Verdict::Moved => "moved to another caller",
            Verdict::Worse => "worse",
            Verdict::Unchanged => "unchanged",
            Verdict::TooEarly => "too early",
        }
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub at: Time,
    pub before: Window,
    pub after: Window,
    pub data_through: Option<Time>,
    /// That of the first operation.
    pub verdict: Verdict,
    pub summary: String,
    /// The one in which a caller changed most comes first.
    pub operations: Vec<OperationChange>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct OperationChange {
    pub account: String,
    pub operation: String,
    pub verdict: Verdict,
    pub summary: String,
    #[serde(flatten)]
    pub total: Change,
    /// The one that is judged comes first.
    pub callers: Vec<CallerChange>,
    /// For the chart: calls an hour by that caller, and by the others.
    #[serde(skip)]
    pub timeline: Option<(Vec<Window>, [Vec<f64>; 2])>,
    #[serde(skip)]
    weight: f64,
}

#[derive(Serialize)]
pub struct CallerChange {
    pub caller: String,
    #[serde(flatten)]
    pub change: Change,
}

/// Rates are over the hours that have data, and absent if there are none.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub before_calls: u64,
    pub after_calls: u64,
    pub before_per_hour: Option<f64>,
    pub after_per_hour: Option<f64>,
}

impl Change {
    pub fn rates(&self) -> (f64, f64) {
        (self.before_per_hour.unwrap_or(0.0), self.after_per_hour.unwrap_or(0.0))
    }
}

struct Sides<'a> {
    traffic: &'a Traffic<'a>,
    before: Range<usize>,
    after: Range<usize>,
    after_hours: f64,
}

/// Each traffic's window must start at `after.start`. `selected` picks the profiles that were meant to change.
pub fn compare(accounts: &[Traffic], before: Window, after: Window, selected: &[bool]) -> Comparison {
    let mut operations = Vec::new();
    for traffic in accounts {
        let sides =
            Sides { traffic, before: traffic.bins_in(before), after: traffic.window(), after_hours: after.hours() };
        let chosen = traffic.cells().iter().filter(|cell| selected[cell.profile as usize]);
        for (operation, _) in traffic.split(chosen, &(sides.before.start..sides.after.end), Dim::Operation) {
            operations.push(sides.compare(operation, selected));
        }
    }
    operations.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    operations.iter_mut().skip(1).for_each(|change| change.timeline = None);
    let nothing = (Verdict::TooEarly, "There are no matching calls on either side.".to_owned());
    let (verdict, summary) = operations.first().map_or(nothing, |first| (first.verdict, first.summary.clone()));
    Comparison { at: after.start, before, after, data_through: None, verdict, summary, operations, notes: Vec::new() }
}

impl Sides<'_> {
    fn change(&self, cells: &[&Cell]) -> Change {
        let calls = |span| Traffic::calls(cells.iter().copied(), span);
        let rate = |span: &Range<usize>| {
            (!span.is_empty()).then(|| Traffic::calls(cells.iter().copied(), span) / self.traffic.hours(span))
        };
        Change {
            before_calls: calls(&self.before) as u64,
            after_calls: calls(&self.after) as u64,
            before_per_hour: rate(&self.before),
            after_per_hour: rate(&self.after),
        }
    }

    fn compare(&self, operation: Sym, selected: &[bool]) -> OperationChange {
        let traffic = self.traffic;
        let all: Vec<&Cell> = traffic.of_operation(operation).flatten().collect();
        let is_chosen = |cell: &&Cell| selected[cell.profile as usize];
        let chosen = || all.iter().copied().filter(is_chosen);
        let leaders = [&self.before, &self.after].map(|span| traffic.split(chosen(), span, Dim::Caller));
        let subject = leaders.iter().flatten().next().map_or(0, |(caller, _)| *caller);
        let (own, others): (Vec<&Cell>, Vec<&Cell>) =
            all.iter().partition(|cell| cell.caller == subject && is_chosen(cell));
        let mut by_caller: Map<Sym, Vec<&Cell>> = Map::default();
        others.iter().for_each(|cell| by_caller.entry(cell.caller).or_default().push(cell));
        let changes: Map<Sym, Change> = by_caller.iter().map(|(caller, cells)| (*caller, self.change(cells))).collect();
        let gains = traffic.facts.ranked(
            changes
                .iter()
                .filter(|(_, it)| it.before_calls + it.after_calls > 0)
                .map(|(caller, it)| (*caller, it.rates().1 - it.rates().0)),
        );
        let name =
            |caller: Sym| format!("{}{}", if caller == subject { "rest of " } else { "" }, traffic.facts.show(caller));
        let mut callers = vec![CallerChange { caller: traffic.facts.show(subject), change: self.change(&own) }];
        callers.extend(gains.iter().map(|(caller, _)| CallerChange { caller: name(*caller), change: changes[caller] }));

        let (mut verdict, mut reason) = self.judge(&own, &others, &callers, "calls");
        let mut weight = callers
            .iter()
            .take(2)
            .map(|it| (it.change.rates().1 - it.change.rates().0).abs())
            .fold(callers[0].change.rates().0 / 2.0, f64::max);
        // A repaired credential makes as many calls as before, and they succeed.
        let failed = |cells: &[&'_ Cell]| {
            cells
                .iter()
                .filter(|cell| traffic.profile(cell).outcome() == Outcome::Failed)
                .map(|cell| **cell)
                .collect::<Vec<Cell>>()
        };
        let (own_failed, others_failed) = (failed(&own), failed(&others));
        let failures = self.change(&own_failed.iter().collect::<Vec<_>>());
        if verdict == Verdict::Unchanged
            && traffic.errors_known_from <= self.before.start
            && failures.rates().0.max(failures.rates().1) * 2.0 > callers[0].change.rates().0
        {
            (verdict, reason) = self.judge(
                &own_failed.iter().collect::<Vec<_>>(),
                &others_failed.iter().collect::<Vec<_>>(),
                &callers,
                "failures",
            );
            weight = weight.max((failures.rates().1 - failures.rates().0).abs());
        }
        let frame = self.before.start..self.after.end;
        let rates = |cells: &[&Cell]| traffic.rates(&traffic.series(cells.iter().copied()))[frame.clone()].to_vec();
        let operation = traffic.facts.show(operation);
        let is = match verdict {
            Verdict::TooEarly => format!("It is too early to judge {operation}"),
            Verdict::Moved => format!("{operation} is not fixed but moved to another caller"),
            other => format!("{operation} is {}", other.label()),
        };
        OperationChange {
            account: traffic.facts.show(traffic.account),
            summary: format!("{is}: {reason}."),
            operation,
            verdict,
            total: self.change(&all),
            callers,
            timeline: (traffic.coverage.timed && !self.after.is_empty())
                .then(|| (traffic.bins[frame.clone()].to_vec(), [rates(&own), rates(&others)])),
            weight,
        }
    }

    fn judge(&self, own: &[&Cell], others: &[&Cell], callers: &[CallerChange], unit: &str) -> (Verdict, String) {
        let traffic = self.traffic;
        if self.before.is_empty() || self.after.is_empty() {
            return (
                Verdict::TooEarly,
                format!("there is no data {} the change", if self.after.is_empty() { "after" } else { "before" }),
            );
        }
        let ((own_before, own_after), (others_before, others_after)) =
            (self.change(own).rates(), self.change(others).rates());
        let (before, after, fall) = (own_before + others_before, own_after + others_after, own_before - own_after);
        let [from, to, own_from, own_to] = [before, after, own_before, own_after].map(about);
        let figures = format!(
            "{from} {unit} an hour before and {to} after; {} went from {own_from} to {own_to}",
            callers[0].caller
        );
        let rates = traffic.rates(&traffic.series(own.iter().copied()));
        let verdict = if fall > own_before / 2.0 && (others_after - others_before) * 3.0 >= fall {
            let (gainer_before, gainer_after) = callers.get(1).map_or((0.0, 0.0), |it| it.change.rates());
            let gainer = callers.get(1).map_or("", |it| &it.caller);
            (
                Verdict::Moved,
                format!("{figures}, and {gainer} from {} to {}", about(gainer_before), about(gainer_after)),
            )
        } else if after > before * (1.0 + NOISE) {
            (Verdict::Worse, figures)
        } else {
            // Its normal level, if the data shows one, is not part of the problem.
            let normal = Some(stats::quantile(rates[..self.before.end].iter().copied(), 0.25))
                .filter(|level| level * 3.0 < own_before)
                .unwrap_or(0.0);
            let lately = stats::median(rates[self.after.end - self.after.len().div_ceil(4)..].iter().copied());
            match own_after.max(lately) - 1.5 * normal <= 0.1 * (own_before - normal) && own_before > 0.0 {
                true => (Verdict::Fixed, figures),
                false if after < before * (1.0 - NOISE) => (Verdict::Reduced, figures),
                false => (Verdict::Unchanged, figures),
            }
        };
        let is_good_news = matches!(verdict.0, Verdict::Fixed | Verdict::Reduced);
        match self.why_too_early(own, &rates, is_good_news) {
            Some(reason) => (Verdict::TooEarly, reason),
            None => verdict,
        }
    }

    fn why_too_early(&self, own: &[&Cell], rates: &[f64], is_good_news: bool) -> Option<String> {
        let traffic = self.traffic;
        let region = traffic.split(own.iter().copied(), &self.before, Dim::Region).first().map(|(region, _)| *region);
        let logged = traffic.series(
            traffic.cells().iter().filter(|cell| is_good_news && Some(traffic.profile(cell)[Dim::Region]) == region),
        );
        let covered: f64 =
            self.after.clone().filter(|&bin| logged[bin] > 0.0).map(|bin| traffic.bins[bin].hours()).sum();
        let peak = rates[self.before.clone()].iter().fold(0.0, |peak: f64, rate| peak.max(*rate));
        let busy: Vec<usize> = traffic.week_before(self.before.end).filter(|&bin| rates[bin] * 4.0 > peak).collect();
        let longest_pause = busy.windows(2).map(|pair| pair[1] - pair[0] - 1).max().unwrap_or(0);
        if self.after.len() < traffic.sustained() {
            Some(format!("only {} of data follows the change", words::hours(traffic.hours(&self.after))))
        } else if is_good_news && covered < ENOUGH_COVERAGE * self.after_hours {
            Some(format!(
                "the logs cover only {} of the {} after the change",
                words::hours(covered),
                words::hours(self.after_hours)
            ))
        } else {
            (is_good_news && longest_pause >= self.after.len())
                .then(|| "the caller has paused for this long before".into())
        }
    }
}
