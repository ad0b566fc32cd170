//! An account's charts: its callers, its operations, and its calls over time.

use plotters::style::RGBColor;

use super::bars::{self, Bar};
use super::canvas::{Canvas, Swatch};
use super::captions::Footer;
use super::palette::{CULPRIT, FAILED, NEUTRAL, OTHER_CALLERS, OTHER_CULPRITS, REST, THROTTLED};
use super::timeline::{Band, TimeChart};
use crate::model::report::{Account, Caller, Operation, Report, Totals};
use crate::model::{Finding, ratio};
use crate::report::leaderboard::{describe_coverage, describe_place, leading_callers};
use crate::report::{verdict, wording};
use crate::words::{self, count, percent};

const ROWS_SHOWN: usize = 12;
const TIMELINE_HEIGHT: i32 = 380;
/// An operation that a finding names gets a bar down to this rank.
const FLAGGED_RANKS_SHOWN: usize = 100;

/// Each chart with the start of its file's name. An export without times gets no timeline.
pub fn account(report: &Report, account: &Account) -> Vec<(&'static str, Canvas)> {
    let mut charts = vec![("leaderboard", leaderboard(report, account)), ("operations", operations(account))];
    if account.coverage.has_times && !account.intervals.is_empty() {
        charts.push(("timeline", over_time(report, account)));
    }
    for (_, canvas) in &mut charts {
        Footer {
            place: describe_place(account),
            window: report.window,
            is_window_assumed: account.coverage.assumed_period,
            data_through: report.data_through,
        }
        .draw(canvas);
    }
    charts
}

fn share_of_account(calls: u64, account: &Account) -> String {
    percent(ratio(calls as f64, account.totals.calls as f64))
}

/// A bar split by outcome. `flagged` is how many of the calls were made by the culprits of findings.
fn outcome_bar(label: String, totals: Totals, flagged: u64, account: &Account) -> Bar {
    // Flagged calls keep the culprit's colour even if they fail, so only the unflagged ones are split by outcome.
    let unflagged = totals.calls - flagged;
    let failed = totals.failed.min(unflagged);
    let throttled = totals.throttled.min(unflagged - failed);
    let succeeded = unflagged - failed - throttled;
    let parts = vec![
        (flagged as f64, CULPRIT),
        (succeeded as f64, NEUTRAL),
        (failed as f64, FAILED),
        (throttled as f64, THROTTLED),
    ];
    Bar { label, highlighted: flagged > 0, parts, figure: figure(totals, account) }
}

/// `1,200  34%  (60% failed)`. Failures or throttling, whichever is commoner, is given from a tenth of the calls up.
fn figure(totals: Totals, account: &Account) -> String {
    let mut figure = format!("{}  {}", count(totals.calls), share_of_account(totals.calls, account));
    let (errors, outcome) =
        if totals.failed > totals.throttled { (totals.failed, "failed") } else { (totals.throttled, "throttled") };
    if errors > 0 && errors * 10 >= totals.calls {
        figure += &format!("  ({} {outcome})", percent(ratio(errors as f64, totals.calls as f64)));
    }
    figure
}

/// A bar for calls that have no bars of their own. `None` if there are none.
fn rest_bar(label: String, calls: u64, account: &Account) -> Option<Bar> {
    let figure = figure(Totals { calls, ..Totals::default() }, account);
    (calls > 0).then(|| Bar { label, highlighted: false, parts: vec![(calls as f64, REST)], figure })
}

/// Draws `bars` under their legend.
fn draw_outcomes(canvas: &mut Canvas, account: &Account, bars: &[Bar]) {
    let succeeded = success_label(account);
    let keys = [("named in a finding", CULPRIT), (succeeded, NEUTRAL), ("failed", FAILED), ("throttled", THROTTLED)];
    let used_keys = keys.into_iter().filter(|(_, color)| is_color_used(bars, *color));
    canvas.legend(used_keys.map(|(label, color)| (label.to_owned(), Swatch::Fill(color))));
    bars::draw(canvas, bars);
}

/// What can be said of the calls that show no error.
fn success_label(account: &Account) -> &'static str {
    if account.coverage.logs_outcomes {
        "succeeded"
    } else if account.totals.failed + account.totals.throttled == 0 {
        "calls (the export has no error codes)"
    } else {
        "not known to fail (some exports have no error codes)"
    }
}

fn is_color_used(bars: &[Bar], wanted: RGBColor) -> bool {
    bars.iter().flat_map(|bar| &bar.parts).any(|&(value, color)| color == wanted && value > 0.0)
}

fn leaderboard(report: &Report, account: &Account) -> Canvas {
    let subtitle = format!(
        "{} by {}; {}",
        words::plural(account.totals.calls, "call"),
        words::plural(account.callers.len() as u64, "caller"),
        describe_coverage(account)
    );
    let mut canvas = Canvas::new(&leaderboard_title(report, account), &subtitle);
    let shown = leading_callers(account, ROWS_SHOWN);
    let mut bars: Vec<Bar> = shown.iter().map(|caller| caller_bar(report, account, caller)).collect();
    let shown_calls: u64 = shown.iter().map(|caller| caller.totals.calls).sum();
    let more_callers = words::plural((account.callers.len() - shown.len()) as u64, "more caller");
    bars.extend(rest_bar(more_callers, account.totals.calls - account.hidden_calls - shown_calls, account));
    bars.extend(rest_bar("hidden by rules".into(), account.hidden_calls, account));
    draw_outcomes(&mut canvas, account, &bars);
    canvas
}

/// Names the busiest caller that has an alerting finding, if any has.
fn leaderboard_title(report: &Report, account: &Account) -> String {
    for (rank, caller) in (1..).zip(&account.callers) {
        if let Some(finding) = alerting_finding(report, caller) {
            let callers = count(account.callers.len() as u64);
            let kind = wording::kind_label(finding.kind);
            return format!("{} (caller {rank} of {callers}): {} {kind}", caller.caller, finding.operation);
        }
    }
    if account.has_past && verdict::is_clear(report, account) {
        "Callers by API calls: nothing looks wrong".into()
    } else {
        "Callers by API calls".into()
    }
}

fn alerting_finding<'r>(report: &'r Report, caller: &Caller) -> Option<&'r Finding> {
    let id = caller.finding.as_ref()?;
    report.findings.iter().find(|finding| finding.id == *id && finding.is_alerting())
}

fn caller_bar(report: &Report, account: &Account, caller: &Caller) -> Bar {
    let members = if caller.members > 1 { format!(" ×{}", count(caller.members as u64)) } else { String::new() };
    let flagged = if alerting_finding(report, caller).is_some() { caller.totals.calls } else { 0 };
    outcome_bar(format!("{}{members}", caller.caller), caller.totals, flagged, account)
}

fn operations(account: &Account) -> Canvas {
    let leading = account.operations.iter().take(ROWS_SHOWN);
    let further_down = account.operations.iter().take(FLAGGED_RANKS_SHOWN).skip(ROWS_SHOWN);
    let shown: Vec<&Operation> = leading.chain(further_down.filter(|it| it.flagged > 0)).collect();
    let title = match shown.first() {
        Some(top) => format!("{} is {} of all calls", top.operation, share_of_account(top.totals.calls, account)),
        None => "No calls".into(),
    };
    let subtitle = format!(
        "{} of {}",
        words::plural(account.totals.calls, "call"),
        words::plural(account.operations.len() as u64, "operation")
    );
    let mut canvas = Canvas::new(&title, &subtitle);
    let mut bars: Vec<Bar> =
        shown.iter().map(|it| outcome_bar(it.operation.clone(), it.totals, it.flagged, account)).collect();
    let shown_calls: u64 = shown.iter().map(|it| it.totals.calls).sum();
    let more_operations = words::plural((account.operations.len() - shown.len()) as u64, "more operation");
    bars.extend(rest_bar(more_operations, account.totals.calls - shown_calls, account));
    draw_outcomes(&mut canvas, account, &bars);
    canvas
}

fn over_time(report: &Report, account: &Account) -> Canvas {
    let subtitle = format!("{}; {}", words::plural(account.totals.calls, "call"), describe_coverage(account));
    let mut canvas = Canvas::new("Calls an hour, by caller", &subtitle);
    let mut bands = caller_bands(account);
    let rest = rest_band(account, &bands);
    bands.insert(0, rest);
    TimeChart::new(report.window, &account.intervals, bands).draw(&mut canvas, TIMELINE_HEIGHT);
    canvas
}

/// A band for as many callers as there are colours, with the flagged ones on top.
fn caller_bands(account: &Account) -> Vec<Band> {
    let (flagged, unflagged): (Vec<&Caller>, Vec<&Caller>) =
        account.callers.iter().filter(|it| !it.series.is_empty()).partition(|it| it.finding.is_some());
    let culprit_colors = [CULPRIT].into_iter().chain(OTHER_CULPRITS);
    let colored = unflagged.into_iter().zip(OTHER_CALLERS).chain(flagged.into_iter().zip(culprit_colors));
    colored.map(|(caller, color)| Band { label: caller.caller.clone(), color, rates: caller.series.clone() }).collect()
}

/// The account's calls that are in none of `bands`.
fn rest_band(account: &Account, bands: &[Band]) -> Band {
    const ROUNDING_ERROR: f64 = 1e-6;
    let rest_in = |bin: usize| {
        let rest = bands.iter().fold(account.series[bin], |rest, band| rest - band.rates[bin]);
        if rest > ROUNDING_ERROR { rest } else { 0.0 }
    };
    Band { label: "all others".into(), color: REST, rates: (0..account.intervals.len()).map(rest_in).collect() }
}
