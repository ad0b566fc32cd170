//! A whole analysis as Markdown.

use super::{bundle, comment, escape, grounds, verdict, wording};
use crate::model::report::{Account, Report};
use crate::model::words;

const CALLERS_SHOWN: usize = 20;

pub fn notes(notes: &[String]) -> String {
    let items: String = notes.iter().map(|note| format!("- {}\n", escape::markdown(note))).collect();
    if items.is_empty() { items } else { format!("\nNotes:\n\n{items}") }
}

/// `with_pictures` links the images that `--out` writes beside it.
pub fn render(report: &Report, with_pictures: bool) -> String {
    let (loud, quiet): (Vec<_>, Vec<_>) = report.findings.iter().partition(|finding| finding.is_loud());
    let verdict = escape::markdown(&verdict::of_report(report));
    let (calls, accounts) =
        (words::plural(report.total_calls, "call"), words::plural(report.accounts.len() as u64, "account"));
    let mut out = format!("# API calls, {}\n\n{verdict} {calls} in {accounts}.\n", report.window);
    out += &notes(&[&report.notes[..], &report.blind_spots[..]].concat());
    let picture =
        |what: &str, stem: String| if with_pictures { format!("\n![{what}]({stem}.png)\n") } else { String::new() };
    for finding in loud {
        out += &format!(
            "\n## {} {}: {} {}{}\n\n",
            finding.severity.label(),
            finding.id,
            escape::code(&finding.operation),
            wording::kind_label(finding.kind),
            wording::state(finding)
        );
        out += &(comment::markdown(report, finding) + &picture("Chart of the finding", bundle::finding_stem(finding)));
    }
    if !quiet.is_empty() {
        out += "\n## For information\n\n";
    }
    for finding in quiet {
        out += &format!("- {}: {}\n", finding.id, escape::markdown(&grounds::aside(finding)));
    }
    for account in &report.accounts {
        out += &(leaderboard(report, account) + &picture("Leaderboard", bundle::account_stem("leaderboard", account)));
    }
    out
}

fn leaderboard(report: &Report, account: &Account) -> String {
    let gaps = super::describe_gaps(account).map(|gaps| format!(" {gaps}")).unwrap_or_default();
    let (place, calls) = (escape::code(&super::describe_place(account)), words::plural(account.totals.calls, "call"));
    let verdict = verdict::of_account(report, account).filter(|_| report.accounts.len() > 1);
    let verdict = verdict.map(|verdict| format!(" {}", escape::markdown(&verdict))).unwrap_or_default();
    let mut out = format!("\n## Account {place}\n\n{calls}; {}.{gaps}{verdict}\n\n", super::describe_coverage(account));
    out += "| Calls | Share | Vs usual | Members | Failed | Throttled | Caller | Top operation |\n| --: | --: | --: | --: | --: | --: | --- | --- |\n";
    let callers = super::leading_callers(account, CALLERS_SHOWN);
    for caller in &callers {
        let mark = caller.finding.as_ref().map(|id| format!(" **finding {id}**")).unwrap_or_default();
        let [name, operation] =
            [caller.caller.clone(), caller.operations.first().map(|it| it.label()).unwrap_or_default()]
                .map(|text| escape::table_cell(&escape::code(&text)));
        out += &format!("| {} | {name}{mark} | {operation} |\n", super::caller_figures(account, caller).join(" | "));
    }
    if account.callers.len() > callers.len() {
        out += &format!("\nAnd {}.\n", words::plural((account.callers.len() - callers.len()) as u64, "more caller"));
    }
    if account.hidden_calls > 0 {
        out += &format!("\nRules hide {}.\n", words::plural(account.hidden_calls, "call"));
    }
    out
}
