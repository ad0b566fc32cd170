//! A finding's chart: the verdict, the incident over time, its victim, and the culprit against the others.

use super::bars::{self, Bar};
use super::canvas::Canvas;
use super::captions::{Footer, MARK_TIME};
use super::palette::{CULPRIT, CULPRIT_THROTTLED, NEUTRAL, OTHER_CALLERS, SECONDARY, THROTTLED};
use super::timeline::{self, TimeChart};
use crate::model::evidence::{DetectionRule, Layer, Night};
use crate::model::report::Report;
use crate::model::{Dim, Finding, Kind, Time, Window, ratio};
use crate::report::summary::summary;
use crate::report::{evidence, fix, labels, trigger, waste_finding, wording};
use crate::words::{self, about, count, percent};

const TIMELINE_HEIGHT: i32 = 300;
const NAMES_SHOWN: usize = 12;
const NIGHTS_SHOWN: usize = 7;
const PEERS_SHOWN: usize = 3;
const PEERS_SHOWN_WITHOUT_TIMES: usize = 5;
/// The margin after an ongoing finding is the charted time divided by this.
const MARGIN_DIVISOR: i64 = 25;

fn culprit_label(finding: &Finding) -> String {
    if let Some(release) = &finding.release {
        return release.agent.clone();
    }
    match &finding.error {
        Some(error) if finding.kind == Kind::Errors => format!("{}, failing with {error}", wording::culprit(finding)),
        _ => wording::culprit(finding),
    }
}

/// Names the calls of the culprit's caller that are not blamed: its other members, or its other calls.
fn rest_of_caller_label(finding: &Finding, caller: &str) -> String {
    if finding.peers.is_some() { format!("rest of {caller}") } else { format!("{caller}'s other calls") }
}

pub fn finding(report: &Report, finding: &Finding) -> Canvas {
    if let Some(bucket) = &finding.bucket {
        return super::limit::limit(bucket, report.window, report.data_through);
    }
    let subtitle = format!("{} {}: {}", finding.severity.label(), finding.id, wording::observed(finding));
    let mut canvas = Canvas::new(summary(finding).trim_end_matches('.'), &subtitle);
    let has_timeline = !finding.chart.intervals.is_empty();
    if has_timeline {
        over_time(&mut canvas, report, finding);
    }
    night_by_night(&mut canvas, finding);
    not_upgraded(&mut canvas, finding);
    against_peers(&mut canvas, finding);
    if let Some(waste) = waste_finding::of(finding) {
        super::waste::of_finding(&mut canvas, finding, waste);
    } else if !has_timeline || is_compared_with_other_callers(finding) {
        against_others(&mut canvas, finding);
    }
    what_to_do(&mut canvas, finding);
    Footer {
        place: place(finding),
        window: report.window,
        is_window_assumed: finding.figures.assumed_period,
        data_through: report.data_through,
    }
    .draw(&mut canvas);
    canvas
}

/// Whether the culprit is best compared with the other callers of its operation.
fn is_compared_with_other_callers(finding: &Finding) -> bool {
    let is_plain_runaway = finding.kind == Kind::Runaway && finding.rule != DetectionRule::StuckNamespace;
    let has_closer_comparison = finding.peers.is_some() || finding.release.is_some();
    is_plain_runaway && !has_closer_comparison && !finding.chart.other_callers.is_empty()
}

/// `111122223333 us-east-1`, or `111122223333 and 21 more`.
fn place(finding: &Finding) -> String {
    let account = labels::account(&finding.account, finding.account_name.as_deref());
    if finding.accounts.len() > 1 {
        return format!("{account} and {} more", finding.accounts.len() - 1);
    }
    match &finding.region {
        Some(region) => format!("{account} {region}"),
        None => account,
    }
}

/// Lists the accounts or members that do not run the faulty release yet.
fn not_upgraded(canvas: &mut Canvas, finding: &Finding) {
    let Some(release) = &finding.release else { return };
    if release.not_upgraded.is_empty() {
        return;
    }
    let unit = if release.accounts_running > 1 { "account" } else { "member" };
    let how_many = words::plural(release.not_upgraded.len() as u64, unit);
    canvas.heading(&format!("Not yet on {}: {how_many}", release.agent));
    canvas.body(&evidence::some_accounts(finding, &release.not_upgraded, NAMES_SHOWN));
}

/// Adds the pattern, the trigger and the fix, since the chart is often posted without its comment.
fn what_to_do(canvas: &mut Canvas, finding: &Finding) {
    canvas.heading("What to do");
    let lines = [waste_finding::pattern(finding), trigger::began_after(finding), fix::of(finding)];
    for line in lines.into_iter().flatten() {
        canvas.body(&line);
    }
}

fn over_time(canvas: &mut Canvas, report: &Report, finding: &Finding) {
    let chart = &finding.chart;
    let mut timeline = TimeChart::new(frame(report, finding), &chart.intervals, bands(finding));
    timeline.usual = chart.usual.clone();
    add_marks(&mut timeline, finding);
    let scope = chart.service.as_ref().unwrap_or(&finding.operation);
    canvas.heading(&heading_over_time(finding, scope));
    timeline.draw(canvas, TIMELINE_HEIGHT);
    if !chart.victim_throttled.is_empty()
        && let Some(victim) = finding.victims.first()
    {
        canvas.heading(&format!("Share of {}'s {scope} calls that were throttled", victim.caller));
        timeline.draw_shares(canvas, &chart.victim_throttled, THROTTLED);
    }
}

/// The time that is drawn. An ongoing finding gets an empty margin on the right, to show that the data ends there and
/// the finding does not.
fn frame(report: &Report, finding: &Finding) -> Window {
    let intervals = &finding.chart.intervals;
    let charted = intervals[0].hull(intervals[intervals.len() - 1]);
    let margin = charted.length() / MARGIN_DIVISOR;
    let ends_near_end_of_data = report.data_through.is_none_or(|end_of_data| end_of_data <= charted.end + margin);
    let may_be_ongoing = finding.ongoing != Some(false);
    if may_be_ongoing && ends_near_end_of_data { Window::new(charted.start, charted.end + margin) } else { charted }
}

fn bands(finding: &Finding) -> Vec<timeline::Band> {
    let [_darkest, lighter_colors @ ..] = OTHER_CALLERS;
    let mut colors_of_versions = lighter_colors.into_iter().cycle();
    let mut bands = Vec::new();
    for (layer, rates) in &finding.chart.layers {
        let (label, color) = match layer {
            Layer::Others => ("everyone else".into(), NEUTRAL),
            Layer::SameCaller(caller) => (rest_of_caller_label(finding, caller), SECONDARY),
            Layer::Version(agent) if finding.culprit.get(&Dim::ShortAgent) == Some(agent) => {
                (format!("{agent} elsewhere"), SECONDARY)
            }
            Layer::Version(agent) => (agent.clone(), colors_of_versions.next().unwrap_or(SECONDARY)),
            Layer::OthersThrottled if finding.kind == Kind::Throttling => ("throttled".into(), THROTTLED),
            Layer::OthersThrottled => ("others, throttled".into(), THROTTLED),
            Layer::Culprit => (culprit_label(finding), CULPRIT),
            Layer::CulpritThrottled => ("its own throttled calls".into(), CULPRIT_THROTTLED),
            Layer::Needed => ("needed".into(), NEUTRAL),
            Layer::Avoidable => ("avoidable".into(), CULPRIT),
        };
        bands.push(timeline::Band { label, color, rates: rates.clone() });
    }
    bands
}

fn add_marks(timeline: &mut TimeChart, finding: &Finding) {
    let [starts, ends, goes_on] = match finding.kind {
        Kind::Silence => ["stops", "resumes", "still silent at end of data"],
        _ => ["starts", "ends", "still going at end of data"],
    };
    let mut mark = |label: &str, time: Time| timeline.marks.push((time, format!("{label} {}", time.format(MARK_TIME))));
    if let Some(change) = &finding.trigger {
        mark(&trigger::label(change), change.time);
    }
    if let Some(onset) = finding.onset {
        mark(starts, onset);
    }
    if finding.figures.has_times
        && let Some(ended) = finding.ended
    {
        mark(ends, ended);
    }
    timeline.end_label = (finding.ongoing == Some(true)).then(|| goes_on.to_owned());
}

/// `scope` is the operation or service that is drawn.
fn heading_over_time(finding: &Finding, scope: &str) -> String {
    let breakdown = if finding.release.is_some() {
        ", by version"
    } else if finding.figures.has_times {
        ""
    } else {
        // The calls come from exports of counts, and each nightly export is one step of the timeline.
        ", night by night"
    };
    match finding.kind {
        Kind::Waste if finding.operations.len() > 1 => "Its calls an hour, of the operations below".into(),
        Kind::Waste => format!("Its {scope} calls an hour"),
        Kind::Silence | Kind::Budget => format!("Its calls an hour{breakdown}"),
        _ if finding.rule == DetectionRule::StuckNamespace => {
            "Calls an hour, of the operations that empty a namespace".into()
        }
        _ => format!("{scope} calls an hour{breakdown}"),
    }
}

/// A bar for the rate that each nightly run saw. Exports with no times get none, as their timeline shows the same.
fn night_by_night(canvas: &mut Canvas, finding: &Finding) {
    let nights = &finding.chart.nights;
    if nights.len() < 2 || !finding.figures.has_times || finding.kind == Kind::Silence {
        return;
    }
    let shown = &nights[nights.len().saturating_sub(NIGHTS_SHOWN)..];
    let bar = |night: &Night| Bar {
        label: night.through.format("%a %-d %b"),
        highlighted: false,
        parts: vec![(night.per_hour, CULPRIT)],
        figure: about(night.per_hour),
    };
    let which = if shown.len() < nights.len() { format!("the last {} of ", shown.len()) } else { String::new() };
    canvas.heading(&format!("Its calls an hour at {which}the {} runs that saw it", nights.len()));
    bars::draw(canvas, &shown.iter().map(bar).collect::<Vec<_>>());
}

fn culprit_bar(finding: &Finding, value: f64, figure: String) -> Bar {
    Bar { label: culprit_label(finding), highlighted: true, parts: vec![(value, CULPRIT)], figure }
}

fn neutral_bar(label: String, value: f64, figure: String) -> Bar {
    Bar { label, highlighted: false, parts: vec![(value, NEUTRAL)], figure }
}

fn against_peers(canvas: &mut Canvas, finding: &Finding) {
    let Some(peers) = &finding.peers else { return };
    let has_times = finding.figures.has_times;
    // Without times there is no rate to trust, so bars are in calls.
    let hours = if has_times { 1.0 } else { finding.figures.hours };
    let peer_bar = |label: String, per_hour: f64| neutral_bar(label, per_hour * hours, about(per_hour * hours));

    let own_figure = if has_times { about(finding.per_hour) } else { count(finding.calls) };
    let mut bars = vec![culprit_bar(finding, finding.per_hour * hours, own_figure)];
    let shown = if has_times { PEERS_SHOWN } else { PEERS_SHOWN_WITHOUT_TIMES };
    for (name, per_hour) in finding.chart.top_peers.iter().take(shown) {
        bars.push(peer_bar(name.clone(), *per_hour));
    }
    let median_label = format!("median of its {}", words::plural(peers.count as u64, "peer"));
    bars.push(peer_bar(median_label, peers.median_per_hour));

    let unit = if has_times { "calls an hour" } else { "calls" };
    canvas.heading(&format!("Against its busiest peers: {} {unit}", finding.operation));
    bars::draw(canvas, &bars);
}

/// Bars that split the operation's calls between the culprit and the other callers.
fn against_others(canvas: &mut Canvas, finding: &Finding) {
    let all = finding.figures.others_calls + finding.calls;
    let figure = |calls: u64| format!("{}  {}", count(calls), percent(ratio(calls as f64, all as f64)));
    let mut bars = vec![culprit_bar(finding, finding.calls as f64, figure(finding.calls))];
    for (caller, calls) in &finding.chart.other_callers {
        let is_same_caller = finding.culprit.get(&Dim::Caller) == Some(caller);
        let label = if is_same_caller { rest_of_caller_label(finding, caller) } else { caller.clone() };
        bars.push(neutral_bar(label, *calls as f64, figure(*calls)));
    }
    if let Some((callers, calls)) = finding.chart.more_callers {
        bars.push(neutral_bar(words::plural(callers, "more caller"), calls as f64, figure(calls)));
    }

    let has_throttling = finding.throttled > 0 || !finding.victims.is_empty();
    let with_throttled = if has_throttling { ", throttled ones included" } else { "" };
    canvas.heading(&format!("Who made the {} calls {}{with_throttled}", finding.operation, time_counted(finding)));
    bars::draw(canvas, &bars);
}

/// `in those 83 min`. Calls are counted only in the window, and the timeline may show an incident that began before it.
fn time_counted(finding: &Finding) -> String {
    let figures = &finding.figures;
    let length = words::hours(figures.hours_in_window);
    if figures.hours_in_window >= figures.hours {
        return format!("in those {length}");
    }
    match finding.ongoing {
        Some(false) => format!("in the {length} before it ended"),
        _ => format!("in the last {length}"),
    }
}
