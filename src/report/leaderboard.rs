//! An account's leaderboard: its rows, and the phrases that every format has for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use super::{escape, labels};
use crate::caller::HIDDEN;
use crate::model::report::{Account, Caller, OperationResult, Report, Table};
use crate::model::{Window, ratio};
use crate::words;

const NOT_KNOWN: &str = "-";
const GAPS_SHOWN: usize = 3;

/// Each caller's calls, with its operations indented below. `grep '^[0-9]'` leaves only the callers' lines.
pub fn tally(report: &Report) -> String {
    let mut out = String::new();
    for account in &report.accounts {
        if report.accounts.len() > 1 {
            out += &format!("# account {}\n", escape::plain(&label(account)));
        }
        for caller in &account.callers {
            out += &format!("{}\t{}:\n", caller.totals.calls, escape::plain(&caller.caller));
            for result in &caller.operations {
                out += &format!("\t{}\t{}\n", result.calls, escape::plain(&result.label()));
            }
        }
        if account.hidden_calls > 0 {
            out += &format!("{}\t{}:\n", account.hidden_calls, HIDDEN);
        }
    }
    out
}

/// A row for each account, caller, operation and error. Its calls add up to the accounts' totals.
pub fn rows(report: &Report) -> Table {
    let mut rows = Vec::new();
    for Account { account, account_name, callers, hidden_calls, .. } in &report.accounts {
        for Caller { caller, finding, team, operations, .. } in callers {
            for OperationResult { operation, error, calls } in operations {
                rows.push(json!([account, caller, operation, error, calls, finding, account_name, team]));
            }
        }
        if *hidden_calls > 0 {
            rows.push(json!([account, HIDDEN, null, null, hidden_calls, null, account_name, null]));
        }
    }
    Table::new(&["account", "caller", "operation", "error", "calls", "finding", "account_name", "team"], rows)
        .without_empty(&["account_name", "team"])
}

/// `data for 19 of 23 h, 14 days of history`, or `no gaps, no history`.
pub(super) fn describe_coverage(account: &Account) -> String {
    let coverage = &account.coverage;
    let history = if coverage.history_hours > 0.0 {
        format!("{} of history", words::hours(coverage.history_hours))
    } else {
        "no history".into()
    };
    let (units_in_an_hour, unit) = if coverage.window_hours < 2.0 { (60.0, "min") } else { (1.0, "h") };
    let covered = words::about(coverage.covered_hours * units_in_an_hour);
    let window = words::about(coverage.window_hours * units_in_an_hour);
    if !coverage.has_times {
        return format!("counts without times for {covered} of {window} {unit}, {history}");
    }
    if coverage.gaps.is_empty() && covered == window {
        return format!("no gaps, {history}");
    }
    format!("data for {covered} of {window} {unit}, {history}")
}

pub(super) fn describe_gaps(account: &Account) -> Option<String> {
    let gaps: Vec<String> = account.coverage.gaps.iter().map(Window::to_string).collect();
    (!gaps.is_empty()).then(|| format!("No data from {}.", words::some_of(&gaps, GAPS_SHOWN)))
}

pub(super) fn label(account: &Account) -> String {
    labels::account(&account.account, account.account_name.as_deref())
}

/// `111122223333 us-east-1`.
pub(super) fn describe_place(account: &Account) -> String {
    let team = account.team.as_ref().map(|team| format!(", team {team}")).unwrap_or_default();
    match &account.regions[..] {
        [] => format!("{}{team}", label(account)),
        [region] => format!("{} {region}{team}", label(account)),
        many => format!("{} ({} regions){team}", label(account), many.len()),
    }
}

/// The first `limit` callers, and every flagged one. A `limit` of zero means all.
pub(super) fn leading_callers(account: &Account, limit: usize) -> Vec<&Caller> {
    let shown = if limit == 0 { account.callers.len() } else { limit.min(account.callers.len()) };
    let (first, rest) = account.callers.split_at(shown);
    first.iter().chain(rest.iter().filter(|caller| caller.finding.is_some())).collect()
}

/// One figure of each caller.
pub(super) struct Column {
    pub heading: &'static str,
    pub cells: Vec<String>,
}

impl Column {
    fn of(heading: &'static str, callers: &[&Caller], figure: impl Fn(&Caller) -> Option<String>) -> Column {
        let cells = callers.iter().map(|&caller| figure(caller).unwrap_or(NOT_KNOWN.into())).collect();
        Column { heading, cells }
    }

    pub fn has_figures(&self) -> bool {
        self.cells.iter().any(|cell| cell != NOT_KNOWN)
    }
}

/// The columns of figures. The first is always the calls.
pub(super) fn columns(account: &Account, callers: &[&Caller]) -> Vec<Column> {
    let mut columns = vec![
        Column::of("Calls", callers, |it| Some(words::count(it.totals.calls))),
        Column::of("Share", callers, |it| Some(words::percent(it.share))),
    ];
    if account.totals.micros > 0 {
        columns.push(Column::of("Seconds", callers, |it| it.totals.seconds().map(words::about)));
    }
    columns.extend([
        Column::of("Vs usual", callers, |it| it.vs_usual.map(multiple)),
        Column::of("Members", callers, |it| Some(words::count(it.members as u64))),
        Column::of("Failed", callers, |it| error_share(account, it.totals.failed, it.totals.calls)),
        Column::of("Throttled", callers, |it| error_share(account, it.totals.throttled, it.totals.calls)),
    ]);
    columns
}

/// `None` if the account's input has no error codes.
fn error_share(account: &Account, errors: u64, calls: u64) -> Option<String> {
    account.coverage.logs_outcomes.then(|| words::percent(ratio(errors as f64, calls as f64)))
}

/// `1.0x`, `240x`.
fn multiple(times: f64) -> String {
    const ROUNDS_TO_TEN: f64 = 9.95;
    if times < ROUNDS_TO_TEN { format!("{times:.1}x") } else { format!("{}x", words::about(times)) }
}

/// A caller's calls of one operation, whatever came of them.
pub(super) struct TopOperation<'c> {
    pub name: &'c str,
    pub calls: u64,
    /// The error that most of them met.
    error: Option<&'c str>,
}

impl TopOperation<'_> {
    /// `iam.GetUser (NoSuchEntityException)`.
    pub fn label(&self) -> String {
        self.error.map_or_else(|| self.name.to_owned(), |error| format!("{} ({error})", self.name))
    }
}

/// Most calls first.
pub(super) fn top_operations(caller: &Caller) -> Vec<TopOperation<'_>> {
    let mut results: BTreeMap<&str, Vec<&OperationResult>> = BTreeMap::new();
    for result in &caller.operations {
        results.entry(&result.operation).or_default().push(result);
    }
    let mut operations = Vec::new();
    for (name, results) in results {
        let calls: u64 = results.iter().map(|result| result.calls).sum();
        let main_result = results.iter().find(|result| result.calls * 2 > calls);
        operations.push(TopOperation { name, calls, error: main_result.and_then(|result| result.error.as_deref()) });
    }
    operations.sort_by_key(|operation| Reverse(operation.calls));
    operations
}
