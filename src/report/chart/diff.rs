//! The chart of an operation before and after a change.

use super::bars::{self, Bar};
use super::canvas::Canvas;
use super::captions::{Footer, MARK_TIME};
use super::palette::{CULPRIT, NEUTRAL};
use super::timeline::{Band, TimeChart};
use crate::model::diff::{Comparison, OperationChange, RatesOverTime};
use crate::model::{Time, Window};
use crate::report::{diff_sentences as sentences, labels};
use crate::words::about;

const TIMELINE_HEIGHT: i32 = 280;

pub fn diff(comparison: &Comparison) -> Canvas {
    let subtitle = format!("Before and after {}", comparison.at.readable());
    let mut canvas = Canvas::new(sentences::summary(comparison).trim_end_matches('.'), &subtitle);
    let window = comparison.before.hull(comparison.after);
    let account = match comparison.operations.first() {
        Some(change) => labels::account(&change.account, change.account_name.as_deref()),
        None => "unknown".to_owned(),
    };
    if let Some(change) = comparison.operations.first() {
        draw_durations(&mut canvas, change);
        draw_over_time(&mut canvas, change, window, comparison.at);
        draw_rates(&mut canvas, change);
    }
    Footer { place: account, window, is_window_assumed: false, data_through: comparison.data_through }
        .draw(&mut canvas);
    canvas
}

fn draw_durations(canvas: &mut Canvas, change: &OperationChange) {
    let Some(seconds) = change.seconds_per_call else { return };
    let bar = |label: &str, length: f64| Bar {
        label: label.into(),
        highlighted: false,
        parts: vec![(length, CULPRIT)],
        figure: crate::words::seconds(length),
    };
    canvas.heading(&format!("The server's time for one {} call", change.operation));
    bars::draw(canvas, &[bar("before", seconds.before), bar("after", seconds.after)]);
}

fn draw_over_time(canvas: &mut Canvas, change: &OperationChange, window: Window, at: Time) {
    let Some(RatesOverTime { intervals, own, others }) = &change.timeline else { return };
    let bands = vec![
        Band { label: "everyone else".into(), color: NEUTRAL, rates: others.clone() },
        Band { label: sentences::member_or_caller(&change.callers[0]), color: CULPRIT, rates: own.clone() },
    ];
    let mut timeline = TimeChart::new(window, intervals, bands);
    timeline.marks.push((at, format!("change at {}", at.format(MARK_TIME))));
    canvas.heading(&format!("{} calls an hour", change.operation));
    timeline.draw(canvas, TIMELINE_HEIGHT);
}

/// Before and after bars for all callers together, and for the leading ones if there are several.
/// The calls of the first caller, which is the one judged, are in the culprit's colour.
fn draw_rates(canvas: &mut Canvas, change: &OperationChange) {
    const CALLERS_DRAWN: usize = 3;
    let first = change.callers[0].change;
    let mut bars = vec![
        rate_bar("all callers, before".into(), change.total.before_per_hour, first.before()),
        rate_bar("all callers, after".into(), change.total.after_per_hour, first.after()),
    ];
    let callers = if change.callers.len() > 1 { &change.callers[..] } else { &[] };
    for (rank, caller) in callers.iter().take(CALLERS_DRAWN).enumerate() {
        for (when, rate) in [("before", caller.change.before_per_hour), ("after", caller.change.after_per_hour)] {
            let of_first = if rank == 0 { rate.unwrap_or(0.0) } else { 0.0 };
            bars.push(rate_bar(format!("{}, {when}", sentences::member_or_caller(caller)), rate, of_first));
        }
    }
    canvas.heading(&format!("{} calls an hour, over the hours that have data", change.operation));
    bars::draw(canvas, &bars);
}

fn rate_bar(label: String, rate: Option<f64>, of_first_caller: f64) -> Bar {
    let parts = vec![(of_first_caller, CULPRIT), (rate.unwrap_or(0.0) - of_first_caller, NEUTRAL)];
    Bar { label, highlighted: false, parts, figure: rate.map_or("no data".into(), about) }
}
