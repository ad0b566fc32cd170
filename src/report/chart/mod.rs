//! Pictures that stand alone in a bug. Each is laid out top to bottom on a canvas, and grows to fit its text.

mod bars;
mod canvas;
mod font;
mod timeline;

use plotters::style::RGBColor;

pub use canvas::Canvas;

use crate::detect::Comparison;
use crate::model::report::{Account, Caller, Report, Totals};
use crate::model::words::{self, about, count, percent, ratio};
use crate::model::{Finding, Kind, Time, Window};
use bars::Bar;
use canvas::Swatch;
use timeline::{Layer, Timeline};

// From Okabe and Ito's palette for colour-blind readers. Only the culprit is loud.
const CULPRIT: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
const THROTTLED: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const FAILED: RGBColor = RGBColor(0x55, 0x5b, 0x63);
const CALM: RGBColor = RGBColor(0xc3, 0xc8, 0xcf);
const OTHER_CULPRITS: [RGBColor; 2] = [RGBColor(0xe6, 0x9f, 0x00), RGBColor(0xcc, 0x79, 0xa7)];
/// Told apart by lightness alone.
const BYSTANDERS: [RGBColor; 5] = [
    RGBColor(0x2f, 0x45, 0x5c),
    RGBColor(0x9d, 0xbb, 0xd6),
    RGBColor(0x5b, 0x7f, 0xa3),
    RGBColor(0xc9, 0xdd, 0xd4),
    RGBColor(0x6f, 0x8f, 0x84),
];
const REST: RGBColor = RGBColor(0xe0, 0xe2, 0xe6);

const MARK_TIME: &str = "%a %-d %b %H:%M";
const ROWS_SHOWN: usize = 12;

fn footer(canvas: &mut Canvas, place: &str, window: Window, data_through: Option<Time>, assumed: bool) {
    let cutoff = data_through.map(|end| format!(" Data through {}.", end.readable())).unwrap_or_default();
    canvas.footer(&format!(
        "Account {place}. Window {window}{}. Times are UTC.{cutoff}",
        if assumed { " (assumed)" } else { "" }
    ));
}

pub fn finding(report: &Report, finding: &Finding) -> Canvas {
    let (picture, account) = (&finding.picture, report.account_of(finding));
    let subtitle = format!("{} {}: {}", finding.severity.label(), finding.id, finding.observed);
    let mut canvas = Canvas::new(finding.summary.trim_end_matches('.'), &subtitle);
    if !picture.bins.is_empty() {
        let others = if finding.kind == Kind::Errors { "all other calls" } else { "everyone else" };
        let layers = [
            Layer { label: others.into(), color: CALM, rates: picture.others_served.clone() },
            Layer { label: "others, throttled".into(), color: THROTTLED, rates: picture.others_throttled.clone() },
            Layer { label: picture.culprit_label.clone(), color: CULPRIT, rates: picture.culprit.clone() },
        ];
        let verb = if finding.kind == Kind::Silence {
            ["stops", "resumes", "still silent at end of data"]
        } else {
            ["starts", "ends", "still going at end of data"]
        };
        let mark = |verb: &str, time: Time| (time, format!("{verb} {}", time.format(MARK_TIME)));
        let frame = picture.bins[0].hull(picture.bins[picture.bins.len() - 1]);
        let mut timeline = Timeline::new(frame, &picture.bins, layers.into());
        timeline.usual = picture.usual.clone();
        timeline.marks.extend(
            finding
                .onset
                .map(|onset| mark(verb[0], onset))
                .into_iter()
                .chain(finding.ended.map(|end| mark(verb[1], end))),
        );
        timeline.last_word = (finding.ongoing == Some(true)).then(|| verb[2].to_owned());
        canvas.heading(&if picture.scope == "its" {
            "Its calls an hour".into()
        } else {
            format!("{} calls an hour", picture.scope)
        });
        timeline.draw(&mut canvas, 300);
        if let Some(victim) = finding.victims.first() {
            canvas.heading(&format!("Share of {}'s {} calls that were throttled", victim.caller, picture.scope));
            timeline.draw_shares(&mut canvas, &picture.victim_throttled, THROTTLED);
        }
    }
    let culprit = |value: f64, figure: String| Bar {
        label: picture.culprit_label.clone(),
        loud: true,
        parts: vec![(value, CULPRIT)],
        figure,
    };
    let calm =
        |label: String, value: f64, figure: String| Bar { label, loud: false, parts: vec![(value, CALM)], figure };
    if let Some(peers) = &finding.peers {
        // Without times there is no rate to trust, so bars are in calls.
        let timed = account.is_none_or(|account| account.coverage.timed);
        let scale = if timed { 1.0 } else { ratio(finding.calls as f64, finding.per_hour) };
        let peer = |label: String, rate: f64| calm(label, rate * scale, about(rate * scale));
        let mut bars =
            vec![culprit(finding.per_hour * scale, if timed { about(finding.per_hour) } else { count(finding.calls) })];
        bars.extend(
            picture.top_peers.iter().take(if timed { 3 } else { 5 }).map(|(name, rate)| peer(name.clone(), *rate)),
        );
        bars.push(peer(format!("median of its {}", words::plural(peers.count as u64, "peer")), peers.median_per_hour));
        canvas.heading(&format!(
            "Against its busiest peers: {} calls{}",
            finding.operation,
            if timed { " per active hour" } else { "" }
        ));
        bars::draw(&mut canvas, &bars);
    }
    if picture.bins.is_empty()
        || finding.peers.is_none() && finding.kind == Kind::Runaway && !picture.other_callers.is_empty()
    {
        let all = picture.other_callers.iter().map(|(_, calls)| *calls).sum::<u64>() + finding.calls;
        let figure = |calls: u64| format!("{}  {}", count(calls), percent(ratio(calls as f64, all as f64)));
        let mut bars = vec![culprit(finding.calls as f64, figure(finding.calls))];
        bars.extend(
            picture.other_callers.iter().map(|(name, calls)| calm(name.clone(), *calls as f64, figure(*calls))),
        );
        canvas.heading(&format!("Who makes the account's {} calls", finding.operation));
        bars::draw(&mut canvas, &bars);
    }
    let place =
        [Some(finding.account.as_str()), finding.region.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    footer(
        &mut canvas,
        &place,
        report.window,
        report.data_through,
        account.is_some_and(|account| account.coverage.assumed_period),
    );
    canvas
}

/// Each chart with the start of its file's name. An export without times gets no timeline.
pub fn account(report: &Report, account: &Account) -> Vec<(&'static str, Canvas)> {
    let mut charts = vec![("leaderboard", leaderboard(report, account)), ("operations", operations(account))];
    if account.coverage.timed && !account.bins.is_empty() {
        charts.push(("timeline", over_time(report, account)));
    }
    for (_, canvas) in &mut charts {
        footer(
            canvas,
            &super::describe_place(account),
            report.window,
            report.data_through,
            account.coverage.assumed_period,
        );
    }
    charts
}

fn outcome_bar(label: String, totals: Totals, flagged: u64, account: &Account) -> Bar {
    // A culprit's calls are all in its colour, or a retry loop would turn grey. Its figure tells the rest.
    let failed = totals.failed.min(totals.calls - flagged);
    let throttled = totals.throttled.min(totals.calls - flagged - failed);
    let parts = [
        (flagged, CULPRIT),
        (totals.calls - flagged - failed - throttled, CALM),
        (failed, FAILED),
        (throttled, THROTTLED),
    ];
    let mut figure =
        format!("{}  {}", count(totals.calls), percent(ratio(totals.calls as f64, account.totals.calls as f64)));
    let (trouble, what) = (totals.failed, "failed").max((totals.throttled, "throttled"));
    if trouble * 10 >= totals.calls && trouble > 0 {
        figure += &format!("  ({} {what})", percent(ratio(trouble as f64, totals.calls as f64)));
    }
    Bar { label, loud: flagged > 0, parts: parts.map(|(calls, color)| (calls as f64, color)).into(), figure }
}

fn draw_outcomes(canvas: &mut Canvas, account: &Account, mut bars: Vec<Bar>, shown_calls: u64, rest: String) {
    let left = account.totals.calls - shown_calls;
    if left > 0 {
        bars.push(outcome_bar(rest, Totals { calls: left, ..Totals::default() }, 0, account));
        bars.last_mut().into_iter().for_each(|bar| bar.parts = vec![(left as f64, REST)]);
    }
    let served = if account.coverage.has_errors { "succeeded" } else { "calls (the export has no error codes)" };
    let keys = [("named in a finding", CULPRIT), (served, CALM), ("failed", FAILED), ("throttled", THROTTLED)];
    let is_used =
        |color: &RGBColor| bars.iter().flat_map(|bar| &bar.parts).any(|(value, of)| of == color && *value > 0.0);
    canvas.legend(
        keys.into_iter()
            .filter(|(_, color)| is_used(color))
            .map(|(label, color)| (label.to_owned(), Swatch::Fill(color))),
    );
    bars::draw(canvas, &bars);
}

fn leaderboard(report: &Report, account: &Account) -> Canvas {
    let finding_of = |caller: &Caller| {
        report.findings.iter().find(|finding| Some(&finding.id) == caller.finding.as_ref() && finding.is_loud())
    };
    let flagged =
        account.callers.iter().enumerate().find_map(|(rank, caller)| Some((rank + 1, caller, finding_of(caller)?)));
    let title = match flagged {
        Some((rank, caller, finding)) => format!(
            "{} (caller {rank} of {}): {} {}",
            caller.caller,
            count(account.callers.len() as u64),
            finding.operation,
            finding.kind.label()
        ),
        None if account.severity > Some(crate::model::Severity::Info) => "Callers by API calls".into(),
        None => "Callers by API calls: nothing looks wrong".into(),
    };
    let subtitle = format!(
        "{} by {}; {}",
        words::plural(account.totals.calls, "call"),
        words::plural(account.callers.len() as u64, "caller"),
        super::describe_coverage(account)
    );
    let mut canvas = Canvas::new(&title, &subtitle);
    let callers = super::leading_callers(account, ROWS_SHOWN);
    let bar = |caller: &&Caller| {
        let members = if caller.members > 1 { format!(" ×{}", count(caller.members as u64)) } else { String::new() };
        outcome_bar(
            format!("{}{members}", caller.caller),
            caller.totals,
            finding_of(caller).map_or(0, |_| caller.totals.calls),
            account,
        )
    };
    let rest = if callers.len() < account.callers.len() {
        words::plural((account.callers.len() - callers.len()) as u64, "more caller")
    } else {
        "hidden by rules".into()
    };
    draw_outcomes(
        &mut canvas,
        account,
        callers.iter().map(bar).collect(),
        callers.iter().map(|caller| caller.totals.calls).sum(),
        rest,
    );
    canvas
}

fn operations(account: &Account) -> Canvas {
    let shown: Vec<_> = account
        .operations
        .iter()
        .enumerate()
        .filter(|(rank, it)| *rank < ROWS_SHOWN || it.flagged > 0 && *rank < 100)
        .map(|(_, it)| it)
        .collect();
    let title = shown.first().map_or("No calls".into(), |top| {
        format!(
            "{} is {} of all calls",
            top.operation,
            percent(ratio(top.totals.calls as f64, account.totals.calls as f64))
        )
    });
    let subtitle = format!(
        "{} of {}",
        words::plural(account.totals.calls, "call"),
        words::plural(account.operations.len() as u64, "operation")
    );
    let mut canvas = Canvas::new(&title, &subtitle);
    let bars = shown.iter().map(|it| outcome_bar(it.operation.clone(), it.totals, it.flagged, account)).collect();
    let rest = words::plural((account.operations.len() - shown.len()) as u64, "more operation");
    draw_outcomes(&mut canvas, account, bars, shown.iter().map(|it| it.totals.calls).sum(), rest);
    canvas
}

fn over_time(report: &Report, account: &Account) -> Canvas {
    let mut canvas = Canvas::new(
        "Calls an hour, by caller",
        &format!("{}; {}", words::plural(account.totals.calls, "call"), super::describe_coverage(account)),
    );
    let (flagged, calm): (Vec<&Caller>, Vec<&Caller>) =
        account.callers.iter().filter(|it| !it.series.is_empty()).partition(|it| it.finding.is_some());
    let colored =
        calm.into_iter().zip(BYSTANDERS).chain(flagged.into_iter().zip([CULPRIT].into_iter().chain(OTHER_CULPRITS)));
    let mut layers: Vec<Layer> = colored
        .map(|(caller, color)| Layer { label: caller.caller.clone(), color, rates: caller.series.clone() })
        .collect();
    let rest = |bin: usize| {
        Some(layers.iter().fold(account.series[bin], |rest, layer| rest - layer.rates[bin]))
            .filter(|rest| *rest > 1e-6)
            .unwrap_or(0.0)
    };
    let rest = Layer { label: "all others".into(), color: REST, rates: (0..account.bins.len()).map(rest).collect() };
    layers.insert(0, rest);
    Timeline::new(report.window, &account.bins, layers).draw(&mut canvas, 380);
    canvas
}

pub fn diff(comparison: &Comparison) -> Canvas {
    let mut canvas = Canvas::new(
        comparison.summary.trim_end_matches('.'),
        &format!("Before and after {}", comparison.at.readable()),
    );
    let window = comparison.before.hull(comparison.after);
    if let Some(change) = comparison.operations.first() {
        if let Some((bins, [own, others])) = &change.timeline {
            let layers = vec![
                Layer { label: "everyone else".into(), color: CALM, rates: others.clone() },
                Layer { label: change.callers[0].caller.clone(), color: CULPRIT, rates: own.clone() },
            ];
            let mut timeline = Timeline::new(window, bins, layers);
            timeline.marks.push((comparison.at, format!("change at {}", comparison.at.format(MARK_TIME))));
            canvas.heading(&format!("{} calls an hour", change.operation));
            timeline.draw(&mut canvas, 280);
        }
        let side = |label: &str, rate: Option<f64>, own: f64| {
            let parts = vec![(own, CULPRIT), (rate.unwrap_or(0.0) - own, CALM)];
            Bar { label: label.into(), loud: false, parts, figure: rate.map_or("no data".into(), about) }
        };
        let (own_before, own_after) = change.callers[0].change.rates();
        let mut bars = vec![
            side("all callers, before", change.total.before_per_hour, own_before),
            side("all callers, after", change.total.after_per_hour, own_after),
        ];
        for (rank, caller) in change.callers.iter().enumerate().take(3).filter(|_| change.callers.len() > 1) {
            let rates = [("before", caller.change.before_per_hour), ("after", caller.change.after_per_hour)];
            bars.extend(rates.map(|(when, rate)| {
                side(&format!("{}, {when}", caller.caller), rate, rate.filter(|_| rank == 0).unwrap_or(0.0))
            }));
        }
        canvas.heading(&format!("{} calls an hour, over the hours that have data", change.operation));
        bars::draw(&mut canvas, &bars);
    }
    footer(
        &mut canvas,
        comparison.operations.first().map_or("unknown", |change| &change.account),
        window,
        comparison.data_through,
        false,
    );
    canvas
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DAY, HOUR};

    #[test]
    fn labels_never_overlap_or_leave_the_picture() {
        let names = ["W".repeat(120), "監視サービス".repeat(20), "сервис-учёта".into(), "a".into()];
        for (name, length) in
            names.iter().flat_map(|name| [HOUR, 5 * HOUR, 2 * DAY, 90 * DAY].map(|length| (name, length)))
        {
            let frame = Window::starting(Time(20_000 * DAY), length);
            let bins: Vec<Window> = frame
                .steps(HOUR)
                .enumerate()
                .filter(|(at, _)| at % 40 < 30)
                .map(|(_, start)| Window::starting(start, HOUR))
                .collect();
            let layer = |color| Layer { label: name.clone(), color, rates: vec![1.234e9; bins.len()] };
            let mut timeline = Timeline::new(frame, &bins, vec![layer(CALM), layer(CULPRIT)]);
            timeline.marks = [0, 1, length - 1].map(|offset| (frame.start + offset, "starts Wed 04:00".into())).into();
            timeline.last_word = Some("still going at end of data".into());
            let mut canvas = Canvas::new(&format!("{name} makes calls"), name);
            canvas.heading(name);
            timeline.draw(&mut canvas, 300);
            timeline.draw_shares(&mut canvas, &vec![Some(1.0); bins.len()], THROTTLED);
            let bar = |loud| Bar {
                label: name.clone(),
                loud,
                parts: vec![(5.0, CALM)],
                figure: "1,000,000,000,000  100%  (99.9% throttled)".into(),
            };
            bars::draw(&mut canvas, &[bar(true), bar(false)]);
            canvas.footer(name);
            canvas.assert_labels_are_clear();
        }
    }
}
