//! The self-contained page. Its script builds everything from the embedded JSON, as text nodes.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::analyze_json;
use super::json::MergedJson;
use super::{comment, escape, evidence, leaderboard, not_alerting, verdict, waste, waste_finding, wording};
use crate::model::report::{Account, Caller, Part, Report};
use crate::model::{Finding, Interner, Map, ratio};

/// Each may use those before it.
const SCRIPTS: [&str; 8] = [
    include_str!("page/words.js"),
    include_str!("page/elements.js"),
    include_str!("page/calls.js"),
    include_str!("page/tables.js"),
    include_str!("page/findings.js"),
    include_str!("page/accounts.js"),
    include_str!("page/organisation.js"),
    include_str!("page/page.js"),
];

/// An organisation has hundreds of thousands of rows, so they are lists of numbers, and each name is given once.
struct Packer<'a> {
    report: &'a Report,
    names: Interner,
}

impl Packer<'_> {
    /// The index of a name in the page's list of names.
    fn name(&mut self, name: Option<&String>) -> u32 {
        self.names.intern(name.map_or("", String::as_str))
    }

    /// A caller as an array, which page/calls.js reads by position.
    fn caller(&mut self, it: &Caller) -> Value {
        let caller = self.name(Some(&it.caller));
        let fleet = self.name(it.fleet.as_ref());
        let finding = self.name(it.finding.as_ref());
        let peak = it.trend.iter().flatten().copied().fold(0.0, f64::max);
        let trend: String = it.trend.iter().map(|rate| trend_digit(*rate, peak)).collect();
        json!([caller, fleet, finding, it.members, it.members_seen, it.vs_usual, trend, peak])
    }

    /// One part of the breakdown as numbers, which page/calls.js reads by position. Names are given by their index.
    fn row(&mut self, part: &Part) -> [u64; 8] {
        let [member, agent, team, operation, error] =
            part.names.map(|name| self.name(self.report.breakdown.names.get(&name)).into());
        [part.caller as u64, member, agent, team, operation, error, part.outcome as u64, part.calls]
    }

    fn account(&mut self, it: &Account, parts: &[Part]) -> Value {
        json!({
            "provider": it.provider, "account": it.account, "account_name": it.account_name, "team": it.team,
            "regions": it.regions, "calls": it.totals.calls, "failed": it.totals.failed, "throttled": it.totals.throttled,
            "hidden_calls": it.hidden_calls, "severity": it.severity, "is_totalled": it.is_totalled,
            "verdict": verdict::of_account(self.report, it),
            "coverage": it.coverage,
            "coverage_text": leaderboard::describe_coverage(it),
            "gaps_text": leaderboard::describe_gaps(it),
            "findings": self.report.findings_in(it).map(|finding| &finding.id).collect::<Vec<_>>(),
            "callers": it.callers.iter().map(|caller| self.caller(caller)).collect::<Vec<_>>(),
            "rows": parts.iter().flat_map(|part| self.row(part)).collect::<Vec<_>>(),
        })
    }
}

/// A rate as a digit, where 9 is the peak. A gap is a space.
fn trend_digit(rate: Option<f64>, peak: f64) -> char {
    let Some(rate) = rate else { return ' ' };
    char::from(b'0' + (9.0 * ratio(rate, peak)).round() as u8)
}

fn finding(report: &Report, finding: &Finding, chart: Option<&[u8]>) -> impl serde::Serialize {
    let extra = json!({
        "title": wording::title(finding),
        "impact": evidence::impact(finding),
        "pattern_text": waste_finding::pattern(finding),
        "examples": finding.examples,
        "aside": not_alerting::summary_with_reason(finding),
        "markdown": comment::markdown(report, finding),
        "text": comment::text(report, finding),
        "image": chart.map(|png| format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))),
    });
    MergedJson { data: analyze_json::finding(finding), extra }
}

/// The parts of the account with this index. `parts` must be sorted by account.
fn parts_of_account(parts: &[Part], account: usize) -> &[Part] {
    let start = parts.partition_point(|part| part.account < account);
    let end = parts.partition_point(|part| part.account <= account);
    &parts[start..end]
}

/// All that the page's script reads.
fn page_data(report: &Report, charts: &Map<&str, &[u8]>) -> Value {
    let mut packer = Packer { report, names: Interner::default() };
    // Number zero stands for no name.
    packer.name(None);
    let mut accounts = Vec::new();
    for (at, account) in report.accounts.iter().enumerate() {
        accounts.push(packer.account(account, parts_of_account(&report.breakdown.parts, at)));
    }
    let findings: Vec<_> = report.findings.iter().map(|it| finding(report, it, charts.get(&*it.id).copied())).collect();
    json!({
        "window": report.window, "data_through": report.data_through, "total_calls": report.total_calls,
        "verdict": verdict::of_report(report), "notes": report.notes, "blind_spots": report.blind_spots,
        "avoidable": waste::hint(report.avoidable_calls, report.total_calls, &report.waste_command),
        "least_member_calls": report.breakdown.least_member_calls,
        "names": packer.names.iter().collect::<Vec<_>>(), "findings": findings, "accounts": accounts,
    })
}

/// The page, with its style, data and script filled in. `charts` are PNGs, by finding id.
pub fn render(report: &Report, charts: &Map<&str, &[u8]>) -> Result<String> {
    // A `<` in a log's text could otherwise end the script element.
    let data = escape::json(page_data(report, charts).to_string()).replace('<', "\\u003c");
    let page = include_str!("page/page.html").replacen("/*STYLE*/", include_str!("page/page.css"), 1);
    // The data goes in last, so that no log text in it can be taken for a placeholder.
    let (before, after) = page.split_once("/*DATA*/").context("the page has no place for its data")?;
    let after = after.replacen("/*SCRIPT*/", &SCRIPTS.concat(), 1);
    Ok([before, data.as_str(), after.as_str()].concat())
}
