//! Two runs, or two releases, set against each other. Each is one "side" of the comparison: before or after.

use anyhow::{Context, Result, ensure};

use super::analyzer::Analyzer;
use crate::figures::diff_runs::{self, ActiveTimes, Side};
use crate::model::diff_runs::{CallerRateChange, Run, Runs};
use crate::model::{Dim, Fact, Facts, Filter, MINUTE, SECOND};
use crate::read::{self, Dataset, RowOptions};
use crate::report::diff_runs::{note_of_run, note_on_pace, note_on_times};

/// One side of the comparison.
pub struct RunInput<'a> {
    pub name: &'a str,
    pub analyzer: Analyzer<'a>,
    /// Which calls of the analyzer's window are the run, such as `agent=tool/1.0`. Empty if all of them are.
    pub run_filter: Filter,
}

impl<'a> RunInput<'a> {
    fn load(&self) -> Result<Dataset<'a>> {
        // A temporary store has only the inputs named on the command line. It is read by the second, as a run may last
        // only minutes. A permanent store's window may have too many seconds to hold in memory.
        let max_step = if self.analyzer.store.is_temporary() { SECOND } else { MINUTE };
        // `measure` applies the filter to the loaded rows, so they must have the dimensions that the filter tests.
        let dims = [Dim::Caller, Dim::Operation].into_iter().chain(self.run_filter.dims()).collect();
        self.analyzer.load_for_table(dims, RowOptions { max_step, with_ids: false, limit: None })
    }

    /// Picks the run's rows from all the `rows` of its dataset, and finds its length. Its divisor, which turns calls
    /// into rates, is its hours or its calls of the operation `per`.
    fn measure(&self, facts: &Facts, mut rows: Vec<Fact>, per: Option<&str>) -> Result<Measured> {
        let name = self.analyzer.redactor.apply(self.name);
        let is_in_run = self.run_filter.select(facts);
        rows.retain(|fact| is_in_run[fact.label_set as usize]);
        let active_times = ActiveTimes::of(&rows).with_context(|| format!("{name} has no calls to compare"))?;
        let divisor = match per {
            Some(operation) => calls_of(operation, facts, &rows) as f64,
            None => active_times.hours(),
        };
        ensure!(divisor > 0.0, "--per {}: {name} has no such call to divide by", per.unwrap_or(""));
        let run = Run { name, window: active_times.window(), hours: active_times.hours(), divisor };
        Ok(Measured { run, active_times, rows })
    }
}

struct Measured {
    run: Run,
    /// When the run made calls, without its long pauses.
    active_times: ActiveTimes,
    rows: Vec<Fact>,
}

impl Measured {
    fn has_coarse_times(&self) -> bool {
        self.rows.iter().any(|fact| fact.span().length() > MINUTE)
    }

    /// With `--per`, the hours that the run took for each call of that operation.
    fn hours_per_call(&self) -> f64 {
        self.run.hours / self.run.divisor
    }

    /// This run as one side of the comparison, with only the rows of the `selected` label sets.
    fn side(&self, selected: &[bool], compare_by_minute: bool) -> Side<'_> {
        let rows = self.rows.iter().filter(|fact| selected[fact.label_set as usize]).collect();
        // A `Side` counts the calls in each minute of the run only if it is given the run's active times.
        let active_times = compare_by_minute.then_some(&self.active_times);
        Side { run: &self.run, rows, active_times }
    }
}

fn calls_of(operation: &str, facts: &Facts, rows: &[Fact]) -> u64 {
    let is_of_operation =
        |fact: &&Fact| facts.name(facts.label_set(fact)[Dim::Operation]).eq_ignore_ascii_case(operation);
    rows.iter().filter(is_of_operation).map(|fact| fact.calls).sum()
}

/// Compares the rates of two runs: calls an hour, or calls for each call of the operation `per`. Both runs have the
/// same config and filter.
pub fn compare_runs([first, second]: [RunInput; 2], per: Option<&str>, allowed_growth: f64) -> Result<Runs> {
    let analyzer = &first.analyzer;
    let data_before = first.load()?;
    let data_after = second.load()?;
    let (facts, [rows_before, rows_after]) =
        read::named_together([&data_before, &data_after], analyzer.rules, analyzer.organisation, &analyzer.redactor);
    let before = first.measure(&facts, rows_before, per)?;
    let after = second.measure(&facts, rows_after, per)?;

    let is_coarse = before.has_coarse_times() || after.has_coarse_times();
    let compare_by_minute = per.is_none() && !is_coarse;
    let selected = analyzer.filter.select(&facts);
    let side_before = before.side(&selected, compare_by_minute);
    let side_after = after.side(&selected, compare_by_minute);
    let selected_rows = side_before.rows.len() + side_after.rows.len();
    ensure!(selected_rows > 0, "no call of either run matches --where");
    let (total, callers) = diff_runs::compare(&facts, &side_before, &side_after, allowed_growth);
    let exceeded = total.exceeds || callers.iter().any(CallerRateChange::exceeds);

    let mut notes = Vec::new();
    notes.extend(data_before.notes.iter().map(|note| note_of_run(&before.run.name, note)));
    notes.extend(data_after.notes.iter().map(|note| note_of_run(&after.run.name, note)));
    if let Some(per) = per {
        let is_slower = after.hours_per_call() > (1.0 + allowed_growth) * before.hours_per_call();
        if is_slower && !is_coarse {
            notes.push(note_on_pace(per));
        }
    } else {
        let is_assumed = data_before.scope.has_assumed_period() || data_after.scope.has_assumed_period();
        notes.extend(note_on_times(is_coarse, is_assumed));
    }
    notes.extend(analyzer.filter_note());
    let per = per.map(String::from);
    Ok(Runs { before: before.run, after: after.run, per, allowed_growth, exceeded, total, callers, notes })
}
