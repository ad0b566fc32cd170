//! Many accounts on one screen, and which of them are worth more than that.

use serde_json::json;

use super::{labels, leaderboard, verdict};
use crate::model::report::{Account, CallerEverywhere, Report, Table};
use crate::model::{Finding, ratio};
use crate::words::{percent, plural};

/// With this many accounts, their leaderboards no longer fit a screen or two.
const MANY_ACCOUNTS: usize = 4;

/// Whether the report has so many accounts that it is shown as an organisation.
pub fn has_many_accounts(report: &Report) -> bool {
    report.accounts.len() >= MANY_ACCOUNTS
}

/// Whether the account is the worst one of an alerting finding, or has near misses and no alerting finding.
pub fn is_notable(report: &Report, account: &Account) -> bool {
    let is_worst_account = main_finding(report, account).is_some_and(|finding| finding.account == account.account);
    is_worst_account || has_only_near_misses(report, account)
}

/// Whether the account has near misses and no alerting finding.
fn has_only_near_misses(report: &Report, account: &Account) -> bool {
    !account.near_misses.is_empty() && main_finding(report, account).is_none()
}

/// `payments-prod (111122223333), and 21 more; team payments`.
pub fn account_and_team(finding: &Finding) -> String {
    let teams = labels::teams(&finding.teams).map(|teams| format!("; team {teams}")).unwrap_or_default();
    let account = labels::account(&finding.account, finding.account_name.as_deref());
    format!("{account}{}{teams}", labels::and_more(&finding.accounts))
}

/// A line for each account that has near misses and no alerting finding.
pub fn near_misses(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for account in report.accounts.iter().filter(|account| has_only_near_misses(report, account)) {
        if let Some(verdict) = verdict::of_account(report, account) {
            lines.push(format!("{}: {verdict}", leaderboard::label(account)));
        }
    }
    lines
}

/// The first `limit` callers across every account.
pub fn callers(report: &Report, limit: usize) -> Table {
    let row = |it: &CallerEverywhere| {
        let team =
            if it.teams.len() > 1 { Some(plural(it.teams.len() as u64, "team")) } else { it.teams.first().cloned() };
        json!([it.totals.calls, percent(it.share), it.accounts.len(), team, it.caller])
    };
    let rows = report.callers.iter().take(limit).map(row);
    Table::new(&["calls", "share", "accounts", "team", "caller"], rows).without_empty(&["team"])
}

/// The `limit` busiest accounts.
pub fn accounts(report: &Report, limit: usize) -> Table {
    let mut accounts: Vec<&Account> = report.accounts.iter().collect();
    accounts.sort_by_key(|account| std::cmp::Reverse(account.totals.calls));
    let mut rows = Vec::new();
    for account in accounts.into_iter().take(limit) {
        let calls = account.totals.calls;
        let share = account.is_totalled.then(|| percent(ratio(calls as f64, report.total_calls as f64)));
        let finding = main_finding(report, account).map(|finding| &finding.id);
        let top_caller = account.callers.first().map(|top| &top.caller);
        rows.push(json!([calls, share, finding, account.team, leaderboard::label(account), top_caller]));
    }
    let columns = ["calls", "share", "finding", "team", "account", "top caller"];
    Table::new(&columns, rows).without_empty(&["finding", "team"])
}

/// The account's first alerting finding, preferring one whose worst account it is.
fn main_finding<'r>(report: &'r Report, account: &'r Account) -> Option<&'r Finding> {
    let alerting = || report.findings_in(account).filter(|finding| finding.is_alerting());
    let worst_here = alerting().find(|finding| finding.account == account.account);
    worst_here.or_else(|| alerting().next())
}
