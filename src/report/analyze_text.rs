//! The result of `analyze` for a terminal: the verdict first, in 100 columns.

use super::document::Document;
use super::summary::summary;
use super::{
    Style, finding_fields, labels, leaderboard, leaderboard_text, not_alerting, organisation, table, text, verdict,
    waste,
};
use crate::model::Finding;
use crate::model::report::{Account, Report};
use crate::words::plural;

/// Of `--limit` callers, a screen has room for half as many findings, and a third as many accounts that have none.
const LINES_FOR_A_FINDING: usize = 2;
const LINES_FOR_AN_ACCOUNT: usize = 3;

struct Screen<'r> {
    report: &'r Report,
    style: Style,
    /// How many callers are shown. Zero is all of everything.
    limit: usize,
    /// The command that explains a finding.
    next_command: &'r dyn Fn(&Finding) -> String,
}

pub fn render(report: &Report, style: Style, limit: usize, next_command: &dyn Fn(&Finding) -> String) -> String {
    let screen = Screen { report, style, limit, next_command };
    let (shown, left_out) = screen.choose_accounts();
    let mut sections = Vec::new();
    if report.accounts.len() != 1 {
        sections.push(screen.headline());
    }
    if report.accounts.is_empty() {
        sections.push(text::wrap("", &verdict::of_report(report)));
    }
    if organisation::has_many_accounts(report) {
        sections.push(screen.overview());
    }
    sections.extend(shown.iter().map(|account| screen.account(account)));
    if !left_out.is_empty() {
        let follows_others = !shown.is_empty();
        sections.push(screen.accounts_left_out(&left_out, follows_others));
    }
    if let Some(prefix) = waste::hint_prefix(report.avoidable_calls, report.total_calls) {
        sections.push(text::command("", &(prefix + &report.waste_command)));
    }
    let mut notes = Document::default();
    notes.notes(&[&report.notes[..], &report.blind_spots[..]].concat());
    sections.push(notes.text(style));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

impl<'r> Screen<'r> {
    fn most_findings(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit.div_ceil(LINES_FOR_A_FINDING) }
    }

    /// The accounts that get a leaderboard, and those that are left out. Notable accounts come first.
    /// An organisation shows only notable ones. A smaller report shows all of those, and quiet ones as room allows.
    fn choose_accounts(&self) -> (Vec<&'r Account>, Vec<&'r Account>) {
        let (notable, quiet): (Vec<&Account>, Vec<&Account>) =
            self.report.accounts.iter().partition(|account| organisation::is_notable(self.report, account));
        let most_shown = if self.limit == 0 {
            usize::MAX
        } else if organisation::has_many_accounts(self.report) {
            notable.len().min(self.most_findings())
        } else {
            notable.len().max(self.limit / LINES_FOR_AN_ACCOUNT).max(1)
        };
        let all = [notable, quiet].concat();
        let (shown, left_out) = all.split_at(most_shown.min(all.len()));
        (shown.to_vec(), left_out.to_vec())
    }

    fn alerting(&self) -> Vec<&'r Finding> {
        self.report.findings.iter().filter(|finding| finding.is_alerting()).collect()
    }

    fn headline(&self) -> String {
        let findings = plural(self.alerting().len() as u64, "finding");
        let accounts = plural(self.report.accounts.len() as u64, "account");
        let window = labels::window(self.report.window);
        let calls = plural(self.report.total_calls, "call");
        self.style.bold(&format!("{findings} in {accounts}   {window}   {calls}")) + "\n"
    }

    /// The first findings, callers and accounts of an organisation.
    fn overview(&self) -> String {
        let most = self.most_findings();
        let alerting = self.alerting();
        let near_misses = organisation::near_misses(self.report);
        let mut out: String = alerting.iter().take(most).map(|finding| self.in_overview(finding)).collect();
        if alerting.is_empty() {
            out += &text::wrap("", &verdict::of_report(self.report));
        }
        out.extend(near_misses.iter().take(most).map(|near_miss| text::wrap("", near_miss)));
        for (all, noun) in [(alerting.len(), "more finding"), (near_misses.len(), "more account")] {
            if all > most {
                out += &format!("and {} to look at\n", plural((all - most) as u64, noun));
            }
        }
        let callers = table::text(&organisation::callers(self.report, most), self.style);
        let accounts = table::text(&organisation::accounts(self.report, most), self.style);
        format!("{out}\n{callers}\n{accounts}")
    }

    fn in_overview(&self, finding: &Finding) -> String {
        let prefix = format!("{:8} {}  ", finding.severity.label(), finding.id);
        let what = self.style.severity(finding.severity, text::wrap(&prefix, &summary(finding)).trim_end());
        let place = text::wrap(&" ".repeat(prefix.len()), &format!("in {}", organisation::account_and_team(finding)));
        format!("{what}\n{place}")
    }

    fn account(&self, account: &Account) -> String {
        // A finding in several accounts is shown only under its worst one.
        let own = self.report.findings_in(account).filter(|finding| finding.account == account.account);
        let (alerting, non_alerting): (Vec<&Finding>, Vec<&Finding>) = own.partition(|finding| finding.is_alerting());
        let mut sections = vec![self.heading(account)];
        sections.extend(alerting.iter().map(|finding| self.in_full(finding)));
        sections.extend(verdict::of_account(self.report, account).map(|verdict| text::wrap("", &verdict)));
        sections.extend(non_alerting.iter().map(|finding| self.non_alerting_line(finding)));
        sections.push(leaderboard_text::render(self.report, account, self.style, self.limit));
        sections.join("\n")
    }

    fn heading(&self, account: &Account) -> String {
        let place = leaderboard::describe_place(account);
        let window = labels::window(self.report.window);
        let heading = format!("account {place}   {window}   {}", leaderboard::describe_coverage(account));
        let mut out = self.style.bold(text::wrap("", &heading).trim_end()) + "\n";
        out.extend(leaderboard::describe_gaps(account).map(|gaps| text::wrap("", &gaps)));
        out
    }

    fn in_full(&self, finding: &Finding) -> String {
        let mut document = Document::default();
        finding_fields::add(&mut document, finding, Some((self.next_command)(finding)));
        document.text(self.style)
    }

    /// A dim line for a finding that does not alert.
    fn non_alerting_line(&self, finding: &Finding) -> String {
        let prefix = format!("{} {}  ", if finding.is_muted() { "muted" } else { "info" }, finding.id);
        self.style.dim(text::wrap(&prefix, &not_alerting::summary_with_reason(finding)).trim_end()) + "\n"
    }

    /// `3 more accounts with no findings made 1,200 calls; …`. `follows_others` if any account was shown above it.
    fn accounts_left_out(&self, left_out: &[&Account], follows_others: bool) -> String {
        let accounts = plural(left_out.len() as u64, if follows_others { "more account" } else { "account" });
        let all_are_clear = left_out.iter().all(|account| verdict::is_clear(self.report, account));
        let one_is_notable = left_out.iter().any(|account| organisation::is_notable(self.report, account));
        let with_what = if all_are_clear {
            " with no findings"
        } else if one_is_notable {
            ""
        } else {
            // They are only part of a finding that another account leads.
            " with no other findings"
        };
        let calls = plural(left_out.iter().map(|account| account.totals.calls).sum(), "call");
        format!("{accounts}{with_what} made {calls}; --limit 0 shows them.\n")
    }
}
