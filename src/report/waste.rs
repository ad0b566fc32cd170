//! The result of `waste`.

use anyhow::Result;
use serde_json::json;

use super::document::{Document, LabelledLines};
use super::json::MergedJson;
use super::waste_advice::Rate;
use super::{Printable, labels, waste_advice as advice};
use crate::model::ratio;
use crate::model::report::Table;
use crate::model::waste::{NotJudged, Pattern, WasteReport, WasteRow};
use crate::words::{self, count, percent, plural};

/// A report does not mention waste that is a smaller share of its calls.
const SHARE_WORTH_A_LINE: f64 = 0.01;
/// Where no number of fixes removes half, the headline says what this many do.
const FIRST_FIXES: usize = 3;
/// An expensive list with this share of its server's time is shown past the limit.
const SERVER_SHARE_ALWAYS_SHOWN: f64 = 0.05;

/// `about 12% of these calls are avoidable: COMMAND`, for the report of `analyze`. `None` if the share is small.
pub fn hint(avoidable_calls: u64, total_calls: u64, command: &str) -> Option<String> {
    Some(format!("{}{command}", hint_prefix(avoidable_calls, total_calls)?))
}

/// The line of [`hint()`] without its command.
pub fn hint_prefix(avoidable_calls: u64, total_calls: u64) -> Option<String> {
    let share = ratio(avoidable_calls as f64, total_calls as f64);
    (share >= SHARE_WORTH_A_LINE).then(|| format!("about {} of these calls are avoidable: ", percent(share)))
}

pub fn not_judged(it: NotJudged) -> Vec<String> {
    let mut notes = Vec::new();
    if it.without_requests > 0 {
        notes.push(format!(
            "Not judged: {} in {} that are stored without their requests, so waste in them can only be suspected. Ingest the logs themselves, again if an older release stored them, or export with the query from `apihog athena`.",
            plural(it.without_requests, "call"),
            words::hours(it.hours_without_requests),
        ));
    }
    if it.hidden_requests > 0 {
        let calls = plural(it.hidden_requests, "call");
        notes.push(format!("Not judged: {calls} whose requests the log hides or leaves out."));
    }
    notes
}

fn share_of_all(report: &WasteReport, calls: u64) -> String {
    percent(ratio(calls as f64, report.total_calls as f64))
}

/// Each row, with the sum of the avoidable calls up to and including it. A row that is only suspected gets no sum.
fn with_running_total(report: &WasteReport) -> impl Iterator<Item = (&WasteRow, Option<u64>)> {
    report.rows.iter().scan(0, |total, row| {
        *total += row.avoidable_calls;
        Some((row, (!row.suspected).then_some(*total)))
    })
}

/// `68% of this account's calls are avoidable; 3 fixes remove half`.
pub fn headline(report: &WasteReport) -> String {
    let running_totals: Vec<u64> = with_running_total(report).filter_map(|(_, total)| total).collect();
    if running_totals.is_empty() {
        return headline_without_fixes(report).into();
    }
    let whose = match report.accounts.len() {
        1 => format!("this {}'s", labels::kind_of_account(&report.rows[0].provider)),
        _ => "these".into(),
    };
    let avoidable = format!("{} of {whose} calls are avoidable", share_of_all(report, report.avoidable_calls));
    let fixes = running_totals.len();
    if fixes == 1 {
        return format!("{avoidable}, all with one fix");
    }
    let removed_by = |first_fixes: usize| share_of_all(report, running_totals[first_fixes - 1]);
    let fixes_for_half = running_totals.iter().position(|total| total * 2 >= report.total_calls).map(|at| at + 1);
    match fixes_for_half {
        Some(1) => format!("{avoidable}; one fix removes {} of all calls", removed_by(1)),
        Some(needed) => format!("{avoidable}; {needed} fixes remove half of all calls"),
        None if fixes <= FIRST_FIXES => format!("{avoidable}, with {fixes} fixes"),
        None => format!("{avoidable}; {FIRST_FIXES} fixes remove {} of all calls", removed_by(FIRST_FIXES)),
    }
}

fn headline_without_fixes(report: &WasteReport) -> &'static str {
    if report.total_calls == 0 {
        "There are no calls in this window"
    } else if report.suspected_calls > 0 {
        "Some waste is suspected, but counts cannot prove it"
    } else if report.not_judged.without_requests == report.total_calls {
        "These calls cannot be judged without their requests"
    } else {
        "No avoidable calls were found"
    }
}

pub fn subtitle(report: &WasteReport) -> String {
    let all = plural(report.total_calls, "call");
    let window = labels::window(report.window);
    match report.avoidable_calls {
        0 => format!("{all} in the {window}."),
        avoidable => format!("{} of {all} in the {window}.", count(avoidable)),
    }
}

impl Printable for WasteReport {
    fn document(&self, limit: usize) -> Document {
        with_chart(self, limit, None)
    }

    fn json(&self, limit: usize) -> Result<String> {
        let rows: Vec<_> = self.rows.iter().take(limit).map(advice::as_json).collect();
        let extra = json!({"summary": words::sentence(&headline(self)), "waste": rows});
        super::json(&MergedJson { data: self, extra })
    }

    fn rows(&self, limit: usize) -> Table {
        let columns = "account account_name team caller operation pattern suspected calls avoidable_calls seconds usd_per_month evidence fix";
        let cells = |row: &WasteRow| {
            json!([
                row.account,
                row.account_name,
                row.team,
                row.caller,
                row.operation,
                row.pattern,
                row.suspected,
                row.calls,
                row.avoidable_calls,
                row.seconds,
                row.usd_per_month,
                advice::evidence(row, Rate::Shown),
                advice::fix(row)
            ])
        };
        Table::new(&Vec::from_iter(columns.split(' ')), self.rows.iter().take(limit).map(cells))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// Points to the fix that saves the most server time, if that is an expensive list and is not listed first.
/// Fixes are in order of calls, so it may be far down.
fn most_server_time(report: &WasteReport) -> Option<String> {
    let seconds = |row: &WasteRow| row.seconds.unwrap_or(0.0);
    let (number, row) = (1..).zip(&report.rows).max_by(|(_, a), (_, b)| seconds(a).total_cmp(&seconds(b)))?;
    let share = percent(row.share_of_server_time?);
    let is_easily_missed = number > 1 && is_costly_list_call(row);
    is_easily_missed.then(|| format!("Fix {number} saves the most server time: {share} of it."))
}

/// Whether the row is a list request that takes enough of the server's time to be shown whatever its rank.
fn is_costly_list_call(row: &WasteRow) -> bool {
    row.pattern == Pattern::ExpensiveList && row.share_of_server_time >= Some(SERVER_SHARE_ALWAYS_SHOWN)
}

/// The document of `waste`, with the first `limit` fixes. `chart` is the name of an image file to link to.
pub(super) fn with_chart(report: &WasteReport, limit: usize, chart: Option<&str>) -> Document {
    let mut document = Document::default();
    document.title(headline(report));
    document.paragraph(subtitle(report));
    if let Some(hint) = most_server_time(report) {
        document.paragraph(hint);
    }
    if let Some(file) = chart {
        document.image("Needed and avoidable calls, by caller", file);
    }
    let shown = add_fixes(&mut document, report, limit);
    let mut notes = Vec::new();
    if shown < report.rows.len() {
        notes.push(format!("These are {shown} of {} fixes; --limit 0 shows all.", count(report.rows.len() as u64)));
    }
    notes.extend_from_slice(&report.notes);
    document.notes(&notes);
    document
}

/// Adds the first `limit` fixes, and any later fix for a Kubernetes LIST call that takes much of the server's time.
/// Returns how many fixes it added.
fn add_fixes(document: &mut Document, report: &WasteReport, limit: usize) -> usize {
    let mut shown = 0;
    for (number, (row, running_total)) in (1..).zip(with_running_total(report)) {
        let is_past_limit = number > limit;
        // Fixes are ranked by calls, so a rare but slow LIST ranks low whatever it costs the server.
        if is_past_limit && !is_costly_list_call(row) {
            continue;
        }
        shown += 1;
        let suspected = if row.suspected { "suspected " } else { "" };
        let pattern = advice::label(row.pattern);
        document.heading(format!("{number}. {}: {}, {suspected}{pattern}", row.caller, row.operation));
        let mut fields = fields(report, row);
        if is_past_limit {
            let why = "It is shown despite --limit, because it takes so much of the server's time.";
            fields.add("note", why.to_owned());
        }
        fields.add("total", running_total.map(|calls| removed_so_far(report, number, calls)));
        document.fields(fields);
    }
    shown
}

fn fields(report: &WasteReport, row: &WasteRow) -> LabelledLines {
    let mut fields = LabelledLines::default();
    if report.accounts.len() > 1 {
        fields.add("account", labels::account(&row.account, row.account_name.as_deref()));
    }
    fields.add("team", row.team.clone());
    fields.add("seen", advice::evidence(row, Rate::Shown));
    fields.add("error", row.message.clone());
    fields.add("fix", advice::fix(row));
    fields.add("see", row.setting.as_ref().and_then(|setting| setting.source.clone()));
    fields.add("saves", advice::saving(row));
    fields
}

fn removed_so_far(report: &WasteReport, fixes: usize, calls: u64) -> String {
    let share = share_of_all(report, calls);
    match fixes {
        1 => format!("this fix removes {share} of all calls"),
        2 => format!("fixes 1 and 2 remove {share} of all calls"),
        _ => format!("fixes 1 to {fixes} remove {share} of all calls"),
    }
}
