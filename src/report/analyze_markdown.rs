//! The result of `analyze` as Markdown.

use super::document::Document;
use super::summary::summary;
use super::{comment, escape, file_names, leaderboard, not_alerting, organisation, table, verdict, waste, wording};
use crate::model::report::{Account, Caller, Report};
use crate::model::{Finding, Set};
use crate::words::{count, plural};

const CALLERS_SHOWN: usize = 20;
/// For an organisation: how many rows each table has, and how many findings and accounts are shown in full.
const SHOWN_FOR_ORGANISATION: usize = 10;

/// The whole of report.md. `charts` are the names of the files written beside it, so that it links only to those.
pub fn render(report: &Report, charts: &Set<&str>) -> String {
    let is_organisation = organisation::has_many_accounts(report);
    let most = if is_organisation { SHOWN_FOR_ORGANISATION } else { usize::MAX };
    let (alerting, non_alerting): (Vec<&Finding>, Vec<&Finding>) =
        report.findings.iter().partition(|it| it.is_alerting());

    let mut sections = vec![introduction(report)];
    if is_organisation {
        sections.extend([overview(report, &alerting), top_tables(report)]);
    }
    sections.push(notes(report));
    for finding in alerting.iter().take(most) {
        sections.push(in_full(report, finding));
        sections.push(image("Chart of the finding", &file_names::of_finding(&finding.id), charts));
    }
    sections.push(for_information(&non_alerting, most));
    let accounts = report.accounts.iter().filter(|it| !is_organisation || organisation::is_notable(report, it));
    for account in accounts.take(most) {
        sections.push(of_account(report, account));
        sections.push(image("Leaderboard", &file_names::of_account("leaderboard", account), charts));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn introduction(report: &Report) -> String {
    let verdict = escape::markdown(&verdict::of_report(report));
    let calls = plural(report.total_calls, "call");
    let accounts = plural(report.accounts.len() as u64, "account");
    let mut out = format!("# API calls, {}\n\n{verdict} {calls} in {accounts}.\n", report.window);
    if let Some(prefix) = waste::hint_prefix(report.avoidable_calls, report.total_calls) {
        out += &format!("\nWaste: {prefix}{}\n", escape::code(&report.waste_command));
    }
    out
}

fn notes(report: &Report) -> String {
    let mut document = Document::default();
    document.notes(&[&report.notes[..], &report.blind_spots[..]].concat());
    document.markdown()
}

/// A link that shows the chart. Empty if the chart is not drawn.
fn image(description: &str, stem: &str, charts: &Set<&str>) -> String {
    let file = format!("{stem}.png");
    if charts.contains(&*file) { format!("![{description}]({file})\n") } else { String::new() }
}

/// A line for every finding and near miss.
fn overview(report: &Report, alerting: &[&Finding]) -> String {
    let mut out = String::new();
    for finding in alerting {
        let summary = escape::markdown(summary(finding).trim());
        let place = escape::markdown(organisation::account_and_team(finding).trim());
        out += &format!("- **{} {}:** {summary} In {place}.\n", finding.severity.label(), finding.id);
    }
    for near_miss in organisation::near_misses(report) {
        out += &format!("- In {}\n", escape::markdown(&near_miss));
    }
    out
}

fn top_tables(report: &Report) -> String {
    let mut document = Document::default();
    document.heading("Top callers");
    document.table(organisation::callers(report, SHOWN_FOR_ORGANISATION));
    document.heading("Top accounts");
    document.table(organisation::accounts(report, SHOWN_FOR_ORGANISATION));
    document.markdown() + "\nFor any one account's callers, add `--where account=ID`.\n"
}

fn in_full(report: &Report, finding: &Finding) -> String {
    let operation = escape::code(&finding.operation);
    let title = format!("{operation} {}{}", wording::kind_label(finding.kind), wording::state(finding));
    format!("## {} {}: {title}\n\n{}", finding.severity.label(), finding.id, comment::markdown(report, finding))
}

/// A line for each of the first `most` findings that do not alert.
fn for_information(non_alerting: &[&Finding], most: usize) -> String {
    if non_alerting.is_empty() {
        return String::new();
    }
    let mut out = String::from("## For information\n\n");
    for finding in non_alerting.iter().take(most) {
        out += &format!("- {}: {}\n", finding.id, escape::markdown(&not_alerting::summary_with_reason(finding)));
    }
    if non_alerting.len() > most {
        out += &format!("- And {} more.\n", count((non_alerting.len() - most) as u64));
    }
    out
}

fn of_account(report: &Report, account: &Account) -> String {
    let place = escape::code(&leaderboard::describe_place(account));
    let calls = plural(account.totals.calls, "call");
    let mut sentences = vec![format!("{calls}; {}.", leaderboard::describe_coverage(account))];
    sentences.extend(leaderboard::describe_gaps(account));
    if report.accounts.len() > 1 {
        sentences.extend(verdict::of_account(report, account).as_deref().map(escape::markdown));
    }
    let callers = leaderboard::leading_callers(account, CALLERS_SHOWN);
    let mut out = format!("## Account {place}\n\n{}\n\n{}", sentences.join(" "), callers_table(account, &callers));
    if account.callers.len() > callers.len() {
        out += &format!("\nAnd {}.\n", plural((account.callers.len() - callers.len()) as u64, "more caller"));
    }
    if account.hidden_calls > 0 {
        out += &format!("\nRules hide {}.\n", plural(account.hidden_calls, "call"));
    }
    out
}

fn callers_table(account: &Account, callers: &[&Caller]) -> String {
    let columns = leaderboard::columns(account, callers);
    let headings = columns.iter().map(|column| column.heading).chain(["Caller", "Top operation"]);
    let alignments = columns.iter().map(|_| "--:").chain(["---", "---"]);
    let mut out = table::markdown_row(headings.map(String::from)) + &table::markdown_row(alignments.map(String::from));
    for (row, caller) in callers.iter().enumerate() {
        let mut name = escape::code(&caller.caller);
        if let Some(id) = &caller.finding {
            name += &format!(" **finding {id}**");
        }
        let operation = leaderboard::top_operations(caller).first().map(|it| it.label()).unwrap_or_default();
        let figures = columns.iter().map(|column| column.cells[row].clone());
        out += &table::markdown_row(figures.chain([name, escape::code(&operation)]));
    }
    out
}
