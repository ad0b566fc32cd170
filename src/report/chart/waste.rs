//! Charts of waste: a bar for each caller or fix, split into avoidable and needed calls.

use super::bars::{self, Bar};
use super::canvas::{Canvas, Swatch};
use super::captions::Footer;
use super::palette::{CULPRIT, NEUTRAL};
use crate::model::waste::{CallerWaste, FindingWaste, NotJudged, WasteReport, WasteRow};
use crate::model::{Finding, ratio};
use crate::report::{labels, waste as sentences, waste_advice as advice};
use crate::words::{self, count, percent};

const CALLERS_SHOWN: usize = 12;
const FIXES_SHOWN: usize = 3;
const OPERATIONS_SHOWN: usize = 6;
/// A smaller share of the server's time gets no bar.
const LEAST_SERVER_SHARE: f64 = 0.05;

fn legend(canvas: &mut Canvas, not_judged: NotJudged) {
    let rest =
        if not_judged.without_requests + not_judged.hidden_requests > 0 { "needed, or not judged" } else { "needed" };
    canvas.legend([("avoidable".into(), Swatch::Fill(CULPRIT)), (rest.into(), Swatch::Fill(NEUTRAL))].into_iter());
}

/// A bar of `calls`, with the avoidable part coloured.
fn split_bar(label: String, calls: u64, avoidable: u64) -> Bar {
    let figure = match avoidable {
        0 => count(calls),
        _ => format!("{}, {} avoidable", count(calls), percent(ratio(avoidable as f64, calls as f64))),
    };
    let parts = vec![(avoidable as f64, CULPRIT), (calls.saturating_sub(avoidable) as f64, NEUTRAL)];
    Bar { label, highlighted: false, parts, figure }
}

pub fn waste(report: &WasteReport) -> Canvas {
    let mut canvas = Canvas::new(&sentences::headline(report), &sentences::subtitle(report));
    if !report.callers.is_empty() {
        canvas.heading("Calls, by caller");
        legend(&mut canvas, report.not_judged);
        bars::draw(&mut canvas, &caller_bars(&report.callers));
    }
    server_time(&mut canvas, &report.rows, |row| format!("{}: {}", row.caller, row.operation));
    first_fixes(&mut canvas, report);
    Footer { place: place(report), window: report.window, is_window_assumed: false, data_through: report.data_through }
        .draw(&mut canvas);
    canvas
}

fn first_fixes(canvas: &mut Canvas, report: &WasteReport) {
    let fixes: Vec<&WasteRow> = report.rows.iter().filter(|row| !row.suspected).take(FIXES_SHOWN).collect();
    if !fixes.is_empty() {
        canvas.heading("What to fix first");
    }
    for (number, row) in (1..).zip(fixes) {
        canvas.body(&format!("{number}. {}, {}: {}", row.caller, row.operation, advice::fix(row)));
        canvas.y += 6;
    }
}

/// The account with the lowest id, and how many more there are.
fn place(report: &WasteReport) -> String {
    let Some((id, name)) = report.accounts.iter().min() else { return "unknown".into() };
    let first = labels::account(id, name.as_deref());
    match report.accounts.len() - 1 {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

fn caller_bars(callers: &[CallerWaste]) -> Vec<Bar> {
    // A single extra caller is named, since a bar for "1 more caller" would take the same room.
    let most_named = if callers.len() > CALLERS_SHOWN + 1 { CALLERS_SHOWN } else { callers.len() };
    let (named, rest) = callers.split_at(most_named);
    let mut bars: Vec<Bar> =
        named.iter().map(|it| split_bar(it.caller.clone(), it.calls, it.avoidable_calls)).collect();
    if !rest.is_empty() {
        let calls = rest.iter().map(|it| it.calls).sum();
        let avoidable = rest.iter().map(|it| it.avoidable_calls).sum();
        bars.push(split_bar(words::plural(rest.len() as u64, "more caller"), calls, avoidable));
    }
    bars
}

/// Bars for the rows that take much of the API server's time. Those may be too few calls to show in the other bars.
fn server_time(canvas: &mut Canvas, rows: &[WasteRow], label: fn(&WasteRow) -> String) {
    let mut shares: Vec<(&WasteRow, f64)> =
        rows.iter().filter_map(|row| Some((row, row.share_of_server_time?))).collect();
    shares.retain(|(_, share)| *share >= LEAST_SERVER_SHARE);
    shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    if shares.is_empty() {
        return;
    }
    let bar = |&(row, share): &(&WasteRow, f64)| Bar {
        label: label(row),
        highlighted: false,
        parts: vec![(share, CULPRIT), (1.0 - share, NEUTRAL)],
        figure: percent(share),
    };
    canvas.heading("Avoidable calls' share of the time that the API server spends on requests");
    bars::draw(canvas, &shares.iter().take(OPERATIONS_SHOWN).map(bar).collect::<Vec<_>>());
}

/// Adds bars of the avoidable calls in the finding's worst account, by operation and by server time.
pub fn of_finding(canvas: &mut Canvas, finding: &Finding, waste: &FindingWaste) {
    let rows: Vec<WasteRow> = waste.rows.iter().filter(|row| row.account == finding.account).cloned().collect();
    // With one row, the timeline already shows the same split.
    if rows.len() > 1 || finding.chart.intervals.is_empty() {
        let bar = |row: &WasteRow| {
            split_bar(format!("{} ({})", row.operation, advice::label(row.pattern)), row.calls, row.avoidable_calls)
        };
        canvas.heading("Its calls, by operation");
        bars::draw(canvas, &rows.iter().take(OPERATIONS_SHOWN).map(bar).collect::<Vec<_>>());
    }
    server_time(canvas, &rows, |row| row.operation.clone());
}
