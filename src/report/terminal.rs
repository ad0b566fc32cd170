//! An analysis for a terminal: the verdict first, in 100 columns.

use unicode_width::UnicodeWidthStr;

use super::text::{self, WIDTH};
use super::{Style, comment, escape, grounds, verdict, wording};
use crate::model::evidence::Basis;
use crate::model::report::{Account, Caller, Report};
use crate::model::{Finding, words};

const HEADINGS: [&str; 6] = ["CALLS", "SHARE", "VS USUAL", "MEMBERS", "FAILED", "THROTTLED"];
const OPERATIONS_SHOWN: usize = 2;

/// `limit` is how many callers, and how many accounts without findings, are shown; zero is all.
pub fn render(report: &Report, style: Style, limit: usize, next: &dyn Fn(&Finding) -> String) -> String {
    let mut out = String::new();
    let loud = report.findings.iter().filter(|finding| finding.is_loud()).count();
    if report.accounts.len() != 1 {
        let counts =
            [(report.total_calls, "call"), (report.accounts.len() as u64, "account"), (loud as u64, "finding")];
        let [calls, accounts, findings] = counts.map(|(number, noun)| words::plural(number, noun));
        out += &style.bold(&format!("{findings} in {accounts}   {}   {calls}", super::describe_window(report.window)));
        out += "\n";
    }
    let is_notable = |account: &Account| {
        !account.doubts.is_empty() && !report.findings_in(account).any(Finding::is_loud)
            || report.findings_in(account).any(|finding| finding.is_loud() && finding.account == account.account)
    };
    let (mut shown, mut rest): (Vec<&Account>, Vec<&Account>) = report.accounts.iter().partition(|it| is_notable(it));
    let room = if limit == 0 { usize::MAX } else { (limit / 3).max(1) }.saturating_sub(shown.len());
    shown.extend(rest.drain(..room.min(rest.len())));
    for account in shown {
        out += if out.is_empty() { "" } else { "\n" };
        out += &one_account(report, account, style, limit, next);
    }
    if !rest.is_empty() {
        let (accounts, calls) =
            (words::plural(rest.len() as u64, "more account"), rest.iter().map(|it| it.totals.calls).sum());
        let what =
            if rest.iter().all(|it| verdict::is_clear(report, it)) { "no findings" } else { "no other findings" };
        out += &format!("\n{accounts} with {what} made {}; --limit 0 shows them.\n", words::plural(calls, "call"));
    }
    out + &notes(&[&report.notes[..], &report.blind_spots[..]].concat(), style)
}

pub fn notes(notes: &[String], style: Style) -> String {
    let lines: String = notes.iter().map(|note| text::wrap("note: ", note)).collect();
    if lines.is_empty() { lines } else { format!("\n{}\n", style.dim(lines.trim_end())) }
}

fn one_account(
    report: &Report,
    account: &Account,
    style: Style,
    limit: usize,
    next: &dyn Fn(&Finding) -> String,
) -> String {
    let heading = format!(
        "account {}   {}   {}",
        super::describe_place(account),
        super::describe_window(report.window),
        super::describe_coverage(account)
    );
    let mut out = style.bold(text::wrap("", &heading).trim_end()) + "\n";
    out.extend(super::describe_gaps(account).map(|gaps| text::wrap("", &gaps)));
    let findings = || report.findings_in(account).filter(|it| it.account == account.account);
    for finding in findings().filter(|finding| finding.is_loud()) {
        out += &format!("\n{}{}", verdict(finding, style), text::command("  next   ", &next(finding)));
    }
    out.extend(verdict::of_account(report, account).map(|verdict| format!("\n{}", text::wrap("", &verdict))));
    for finding in findings().filter(|finding| !finding.is_loud()) {
        let lead = format!("{} {}  ", if finding.is_muted() { "muted" } else { "info" }, finding.id);
        out += &format!("\n{}\n", style.dim(text::wrap(&lead, &grounds::aside(finding)).trim_end()));
    }
    out + "\n" + &leaderboard(report, account, style, limit)
}

pub(super) fn verdict(finding: &Finding, style: Style) -> String {
    let status = finding.status.map(|status| format!(" ({})", status.label())).unwrap_or_default();
    let title =
        format!("{} {}{}{status}", finding.operation, wording::kind_label(finding.kind), wording::state(finding));
    let lead = format!("{} {}  ", finding.severity.label(), finding.id);
    let mut out = style.severity(finding.severity, text::wrap(&lead, &title).trim_end()) + "\n";
    let failing = wording::failing(finding).map(|phrase| format!("; {phrase}")).unwrap_or_default();
    let needs_summary = finding.accounts.len() > 1
        || finding.release.is_some()
        || matches!(finding.basis, Basis::Fight | Basis::StuckNamespace | Basis::Lease | Basis::Budget);
    let lines = [
        ("what", needs_summary.then(|| wording::summary(finding))),
        (
            "who",
            Some(comment::identities(finding).iter().map(|(_, name)| *name).collect::<Vec<_>>().join("  "))
                .filter(|_| !finding.culprit.is_empty()),
        ),
        ("rate", Some(format!("{}{failing}", wording::observed(finding)))),
        ("normal", Some(wording::normal(finding))),
        ("why", finding.excuse.as_ref().map(grounds::excuse).or(grounds::why(finding))),
        ("on", Some(finding.resources.join(", ")).filter(|it| !it.is_empty())),
        ("hurts", grounds::impact(finding)),
    ];
    out.extend(lines.into_iter().filter_map(|(label, line)| Some(text::wrap(&format!("  {label:7}"), &line?))));
    out
}

fn leaderboard(report: &Report, account: &Account, style: Style, limit: usize) -> String {
    let callers = super::leading_callers(account, limit);
    let figures: Vec<[String; 6]> = callers.iter().map(|caller| super::caller_figures(account, caller)).collect();
    // A column that the input cannot fill gives its room to the names.
    let columns: Vec<usize> =
        (0..HEADINGS.len()).filter(|&at| at == 0 || figures.iter().any(|row| row[at] != "-")).collect();
    let width = |at: usize| figures.iter().map(|row| row[at].width()).chain([HEADINGS[at].len()]).max().unwrap_or(0);
    let left = |cells: &[&str]| {
        columns.iter().map(|&at| format!("  {}", text::pad(cells[at], width(at), true))).collect::<String>() + "  "
    };
    let indent = left(&HEADINGS).len();
    let mut out = style.dim(&format!("{}CALLER and its top operations", left(&HEADINGS))) + "\n";
    for (caller, figures) in callers.iter().zip(&figures) {
        let figures = left(&figures.each_ref().map(String::as_str));
        let finding = report.findings.iter().find(|finding| Some(&finding.id) == caller.finding.as_ref());
        out += &match finding {
            // A culprit's name is never cut: if it does not fit, it gets a line to itself.
            Some(finding) => {
                let name = format!("{} [{}]", escape::plain(&caller.caller), finding.id);
                let lead = if indent + name.width() > WIDTH {
                    format!("{}\n{}", figures.trim_end(), " ".repeat(WIDTH.saturating_sub(name.width())))
                } else {
                    figures
                };
                style.severity(finding.severity, &(lead + &name))
            }
            None => figures + &text::fit(&caller.caller, WIDTH.saturating_sub(indent)),
        };
        let trend = if style.sparklines { text::sparkline(&caller.trend) } else { String::new() };
        let lead = text::pad(&format!("  {trend}"), indent + 2, false);
        out += &format!("\n{}\n", style.dim(&(lead + &top_operations(caller, WIDTH.saturating_sub(indent + 2)))));
    }
    let rest =
        account.totals.calls - account.hidden_calls - callers.iter().map(|caller| caller.totals.calls).sum::<u64>();
    let totals = [
        (
            rest,
            format!(
                "{}; --limit 0 shows them",
                words::plural((account.callers.len() - callers.len()) as u64, "more caller")
            ),
        ),
        (account.hidden_calls, "hidden by rules".into()),
        (account.totals.calls, "in all".into()),
    ];
    let total_width = width(0).max(words::count(account.totals.calls).len().saturating_sub(2)) + 2;
    out.extend(
        totals
            .into_iter()
            .filter(|(calls, _)| *calls > 0)
            .map(|(calls, what)| format!("{:>total_width$}  {what}\n", words::count(calls))),
    );
    out
}

fn top_operations(caller: &Caller, room: usize) -> String {
    let entry = |at: usize| {
        let operation = &caller.operations[at];
        let share = words::percent(words::ratio(operation.calls as f64, caller.totals.calls as f64));
        format!("{} {share}", text::fit(&operation.label(), room.saturating_sub(share.len() + 1)))
    };
    let joined = |count: usize| (0..count).map(entry).collect::<Vec<_>>().join(", ");
    (1..=caller.operations.len().min(OPERATIONS_SHOWN))
        .rev()
        .map(joined)
        .find(|line| line.width() <= room)
        .unwrap_or_default()
}
