//! A bucket's chart: its use against its limit, where the growth leads, and who uses it.

use super::bars::{self, Bar};
use super::canvas::Canvas;
use super::captions::Footer;
use super::palette::{NEUTRAL, SECONDARY};
use super::timeline::{Band, TimeChart};
use crate::model::limits::{Bucket, UsageSeries};
use crate::model::{DAY, Time, Window};
use crate::report::limits_sentences;
use crate::words::{percent, sentence};

const TIMELINE_HEIGHT: i32 = 300;
const CALLERS_SHOWN: usize = 5;
/// Further ahead than this, the past would be too narrow to read.
const FURTHEST_DRAWN: i64 = 45 * DAY;

/// The chart of one rate limit. No caller is highlighted, since nobody is blamed for a limit that is used up.
pub fn limit(bucket: &Bucket, window: Window, data_through: Option<Time>) -> Canvas {
    let mut subtitle = sentence(&limits_sentences::limit(bucket));
    if let Some(reason) = limits_sentences::why_forecast_is_early(bucket) {
        subtitle += &format!(" {}", sentence(&reason));
    }
    let mut canvas = Canvas::new(limits_sentences::summary(bucket).trim_end_matches('.'), &subtitle);
    over_time(&mut canvas, bucket);
    by_caller(&mut canvas, bucket);
    Footer { place: limits_sentences::place(bucket), window, is_window_assumed: false, data_through }.draw(&mut canvas);
    canvas
}

/// A bar for each of the limit's largest users. The first has the same colour as its band in the timeline.
fn by_caller(canvas: &mut Canvas, bucket: &Bucket) {
    let mut bars = Vec::new();
    for (rank, user) in bucket.callers.iter().take(CALLERS_SHOWN).enumerate() {
        bars.push(Bar {
            label: limits_sentences::user(user),
            highlighted: false,
            parts: vec![(user.per_second, if rank == 0 { SECONDARY } else { NEUTRAL })],
            figure: format!("{}  {}", limits_sentences::rate(user.per_second), percent(user.share)),
        });
    }
    canvas.heading(&format!("Who uses it: calls a second from {}", bucket.busiest));
    bars::draw(canvas, &bars);
}

fn over_time(canvas: &mut Canvas, bucket: &Bucket) {
    let UsageSeries { bins, is_by_day, .. } = &bucket.series;
    let data = bins[0].hull(bins[bins.len() - 1]);
    let marks = if *is_by_day { dates_ahead(bucket, data.end) } else { Vec::new() };
    // The time axis runs on to a day after the last forecast date.
    let end = marks.last().map_or(data.end, |(at, _)| (*at + DAY).min(data.end + FURTHEST_DRAWN));
    let mut timeline = TimeChart::new(Window::new(data.start, end), bins, bands(bucket));
    if let Some(limit) = bucket.per_second {
        timeline.limit_line = Some((limit, format!("limit, {} a second", limits_sentences::rate(limit))));
    }
    if !marks.is_empty() {
        timeline.forecast = bucket.growth;
        timeline.marks = marks;
    }
    let when = if *is_by_day { ", in each day's busiest hour" } else { ", averaged, so bursts do not show" };
    canvas.heading(&format!("{} calls a second{when}", limits_sentences::name(bucket)));
    timeline.draw(canvas, TIMELINE_HEIGHT);
}

/// Labelled marks for the forecast dates that are still to come, earliest first.
fn dates_ahead(bucket: &Bucket, present: Time) -> Vec<(Time, String)> {
    let mut marks = Vec::new();
    for (what, date) in [("bursts throttled", bucket.bursts_throttled_sooner()), ("limit reached", bucket.full_at)] {
        if let Some(date) = date.filter(|date| *date >= present) {
            marks.push((date, format!("{what} {}", date.format("%a %-d %b"))));
        }
    }
    marks
}

fn bands(bucket: &Bucket) -> Vec<Band> {
    const ROUNDING_ERROR: f64 = 1e-9;
    let UsageSeries { first_caller, all, .. } = &bucket.series;
    let rest = all.iter().zip(first_caller).map(|(all, own)| if all - own > ROUNDING_ERROR { all - own } else { 0.0 });
    let mut bands = Vec::new();
    if let Some(first) = bucket.callers.first() {
        bands.push(Band { label: first.caller.clone(), color: SECONDARY, rates: first_caller.clone() });
    }
    bands.push(Band { label: "everyone else".into(), color: NEUTRAL, rates: rest.collect() });
    bands
}
