//! Stacked rates over time. Time with no data is hatched, so that it never looks like zero.

use std::ops::Range;

use plotters::style::{RGBColor, WHITE};

use super::canvas::{BODY, Canvas, INK, LEFT, MUTED, RIGHT, STRONG, Swatch};
use super::palette::CULPRIT;
use crate::model::limits::Trend;
use crate::model::{DAY, HOUR, MINUTE, Time, Window, ratio};
use crate::words;

const PLOT: Range<i32> = LEFT + 72..RIGHT;
const MOST_COLUMNS: i64 = 270;
const GRID: RGBColor = RGBColor(0xe8, 0xea, 0xed);
const NO_DATA: &str = "no data";
#[rustfmt::skip]
const STEPS: [i64; 18] = [
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
    DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY, 28 * DAY, 364 * DAY,
];
/// A shorter frame would have only a few columns of an hour.
const SHORTEST_FRAME_FOR_HOURLY_COLUMNS: i64 = 6 * HOUR;
/// On the vertical axis.
const MOST_TICKS_ABOVE_ZERO: f64 = 5.0;
const MOST_TIME_LABELS: i64 = 7;
/// The plot is this much higher than its peak.
const HEADROOM: f64 = 1.04;
/// In pixels, between the labels of two marks.
const LABEL_GAP: i32 = 16;
/// In pixels, between those labels and the plot.
const BELOW_LABELS: i32 = 10;
/// In pixels. A narrower gap in the data is not shown.
const NARROWEST_GAP: usize = 2;

/// The vertical axis.
struct Scale {
    rows: Range<i32>,
    /// The value at the top.
    highest: f64,
}

impl Scale {
    /// The pixel row of a value.
    fn y(&self, value: f64) -> i32 {
        self.rows.end - (value / self.highest * self.rows.len() as f64).round() as i32
    }
}

/// Where a mark's label goes.
struct PlacedLabel {
    text: String,
    /// Counted from the plot up.
    row: i32,
    extent: Range<i32>,
}

pub struct Band {
    pub label: String,
    pub color: RGBColor,
    /// One for each bin.
    pub rates: Vec<f64>,
}

pub struct TimeChart<'a> {
    frame: Window,
    bins: &'a [Window],
    columns: Vec<Range<usize>>,
    /// From the bottom up.
    bands: Vec<Band>,
    pub usual: Vec<f64>,
    /// A rate that is drawn as a line across it, with its label.
    pub limit_line: Option<(f64, String)>,
    /// Drawn from the end of the data on, which is then no gap.
    pub forecast: Option<Trend>,
    pub marks: Vec<(Time, String)>,
    /// A label for the right edge.
    pub end_label: Option<String>,
}

/// The shortest round length of time that is at least `length`, or `length` itself if it is longer than all.
fn step_of_at_least(length: i64) -> i64 {
    STEPS.into_iter().find(|step| *step >= length).unwrap_or(length)
}

/// `0.05`, `40k`, `1.5M`.
fn compact_number(value: f64) -> String {
    if value < 1.0 {
        return format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    for (unit, suffix) in [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")] {
        if value >= unit {
            return format!("{}{suffix}", words::about(value / unit));
        }
    }
    words::about(value)
}

/// Round values from zero up to `peak`. `peak` must be above zero, or the values never end.
fn ticks(peak: f64) -> impl Iterator<Item = f64> {
    // This only picks the power of ten in which to look for a round step.
    let rough_step = peak / 4.0;
    let power_of_ten = 10f64.powf(rough_step.log10().floor());
    let round_steps = [1.0, 2.0, 5.0, 10.0].map(|times| times * power_of_ten);
    let step = round_steps.into_iter().find(|step| peak / step <= MOST_TICKS_ABOVE_ZERO).unwrap_or(peak);
    (0..).map(move |number| f64::from(number) * step).take_while(move |value| *value <= peak)
}

/// The pixels of a dashed line.
fn dashes(pixels: Range<i32>) -> impl Iterator<Item = i32> {
    const DASH: i32 = 6;
    const SPACE: i32 = 4;
    pixels.filter(|pixel| pixel % (DASH + SPACE) < DASH)
}

/// The round length of time that one column adds up.
fn column_length(frame: Window, bins: &[Window]) -> i64 {
    // Minutes beside hours would look like noise, so columns are as wide as the bins that fill most of the frame.
    let lengths = || bins.iter().map(|bin| bin.length());
    let time_in_all_bins: i64 = lengths().sum();
    let time_in_hourly_bins: i64 = lengths().filter(|length| *length > HOUR / 2).sum();
    let is_mostly_hourly = time_in_hourly_bins * 2 > time_in_all_bins;
    let narrowest = if is_mostly_hourly && frame.length() >= SHORTEST_FRAME_FOR_HOURLY_COLUMNS { HOUR } else { 0 };
    step_of_at_least(narrowest.max(frame.length() / MOST_COLUMNS))
}

/// Groups the bins into the columns that are drawn, each a range of indexes into `bins`. No column spans a gap.
fn columns(frame: Window, bins: &[Window]) -> Vec<Range<usize>> {
    let step = column_length(frame, bins);
    let mut columns = Vec::new();
    let mut start = 0;
    for column in bins.chunk_by(|a, b| a.end == b.start && a.start.floor(step) == b.start.floor(step)) {
        columns.push(start..start + column.len());
        start += column.len();
    }
    columns
}

impl<'a> TimeChart<'a> {
    pub fn new(frame: Window, bins: &'a [Window], mut bands: Vec<Band>) -> TimeChart<'a> {
        bands.retain(|band| band.rates.iter().any(|rate| *rate > 0.0));
        TimeChart {
            frame,
            bins,
            columns: columns(frame, bins),
            bands,
            usual: Vec::new(),
            limit_line: None,
            forecast: None,
            marks: Vec::new(),
            end_label: None,
        }
    }

    fn x(&self, time: Time) -> i32 {
        let share = ((time - self.frame.start) as f64 / self.frame.length() as f64).clamp(0.0, 1.0);
        PLOT.start + (share * f64::from(PLOT.end - PLOT.start)).round() as i32
    }

    /// The range of x that a column covers, at least one pixel wide.
    fn extent(&self, column: &Range<usize>) -> Range<i32> {
        let start = self.x(self.bins[column.start].start);
        let end = self.x(self.bins[column.end - 1].end);
        start.min(end - 1)..end
    }

    /// The mean of `rates` over a column's bins, weighted by their lengths.
    fn mean(&self, rates: &[f64], column: &Range<usize>) -> f64 {
        let calls: f64 = column.clone().map(|bin| rates[bin] * self.bins[bin].hours()).sum();
        let hours: f64 = column.clone().map(|bin| self.bins[bin].hours()).sum();
        calls / hours
    }

    fn end_of_data(&self) -> Time {
        self.bins.last().map_or(self.frame.start, |bin| bin.end)
    }

    /// The ranges of x that have no data. The time that a forecast fills is no gap.
    fn gaps(&self) -> Vec<Range<i32>> {
        let end = if self.forecast.is_some() { self.end_of_data() } else { self.frame.end };
        let gaps = Window::new(self.frame.start, end).gaps(self.bins.iter().copied());
        gaps.into_iter()
            .map(|gap| self.x(gap.start)..self.x(gap.end))
            .filter(|gap| gap.len() >= NARROWEST_GAP)
            .collect()
    }

    fn has_usual(&self) -> bool {
        self.usual.iter().any(|rate| *rate > 0.0)
    }

    /// Each mark within the frame, at its x.
    fn visible_marks(&self) -> impl Iterator<Item = (i32, &str)> {
        let is_visible = |time: &Time| (self.frame.start..=self.frame.end).contains(time);
        self.marks.iter().filter(move |(time, _)| is_visible(time)).map(|(time, label)| (self.x(*time), label.as_str()))
    }

    /// The highest rate that must fit.
    fn peak(&self) -> f64 {
        let mut peak = self.limit_line.as_ref().map_or(1.0, |(rate, _)| *rate);
        for column in &self.columns {
            peak = peak.max(self.bands.iter().map(|band| self.mean(&band.rates, column)).sum());
            if self.has_usual() {
                peak = peak.max(self.mean(&self.usual, column));
            }
        }
        peak
    }

    pub fn draw(&self, canvas: &mut Canvas, height: i32) {
        self.draw_legend(canvas);
        let has_labels = self.draw_mark_labels(canvas);
        let peak = self.peak();
        let scale = Scale { rows: canvas.y..canvas.y + height, highest: peak * HEADROOM };
        self.draw_grid(canvas, &scale, ticks(peak).map(|rate| (rate, compact_number(rate))));
        self.draw_bands(canvas, &scale);
        if self.has_usual() {
            self.draw_usual(canvas, &scale);
        }
        if let Some((rate, _)) = self.limit_line {
            canvas.fill(PLOT, scale.y(rate) - 1..scale.y(rate) + 2, CULPRIT);
        }
        if let Some(trend) = self.forecast {
            self.draw_forecast(canvas, &scale, trend);
        }
        let up_to_labels = if has_labels { BELOW_LABELS } else { 0 };
        self.draw_marks(canvas, scale.rows.start - up_to_labels..scale.rows.end);
        self.draw_time_axis(canvas, scale.rows.end);
    }

    /// A second, low panel on the same time axis, from 0 to 100%.
    pub fn draw_shares(&self, canvas: &mut Canvas, shares: &[Option<f64>], color: RGBColor) {
        const HEIGHT: i32 = 100;
        let top = canvas.y + 10;
        let scale = Scale { rows: top..top + HEIGHT, highest: 1.0 };
        self.draw_grid(canvas, &scale, [0.0, 0.5, 1.0].into_iter().map(|share| (share, words::percent(share))));
        for column in &self.columns {
            let known: Vec<f64> = shares[column.clone()].iter().flatten().copied().collect();
            let mean = ratio(known.iter().sum(), known.len() as f64);
            canvas.fill(self.extent(column), scale.y(mean)..scale.rows.end, color);
        }
        self.draw_marks(canvas, scale.rows.clone());
        self.draw_time_axis(canvas, scale.rows.end);
    }

    fn draw_legend(&self, canvas: &mut Canvas) {
        let mut keys: Vec<_> =
            self.bands.iter().rev().map(|band| (band.label.clone(), Swatch::Fill(band.color))).collect();
        if let Some((_, label)) = &self.limit_line {
            keys.push((label.clone(), Swatch::Line(CULPRIT)));
        }
        if self.has_usual() {
            let label = if self.bands.len() > 1 { "usual total" } else { "usual level" };
            keys.push((label.into(), Swatch::Dashes));
        } else if self.forecast.is_some() {
            keys.push(("at the present growth".into(), Swatch::Dashes));
        }
        let gaps = self.gaps();
        let is_any_gap_labelled = gaps.iter().any(has_room_for_label);
        if !gaps.is_empty() && !is_any_gap_labelled {
            keys.push((NO_DATA.into(), Swatch::Hatching));
        }
        canvas.legend(keys.into_iter());
    }

    fn draw_bands(&self, canvas: &mut Canvas, scale: &Scale) {
        for column in &self.columns {
            let mut below = 0.0;
            for band in &self.bands {
                let above = below + self.mean(&band.rates, column);
                canvas.fill(self.extent(column), scale.y(above)..scale.y(below), band.color);
                below = above;
            }
        }
    }

    /// A dashed line that steps from one column's level to the next one's.
    fn draw_usual(&self, canvas: &mut Canvas, scale: &Scale) {
        let mut previous_end = None;
        for column in &self.columns {
            let extent = self.extent(column);
            let level = scale.y(self.mean(&self.usual, column));
            for x in dashes(extent.clone()) {
                canvas.fill(x..x + 1, level - 1..level + 1, INK);
            }
            // A vertical line joins the levels, unless a gap is between them.
            if let Some((x, previous_level)) = previous_end
                && x == extent.start
            {
                for y in dashes(level.min(previous_level)..level.max(previous_level)) {
                    canvas.fill(x..x + 1, y..y + 1, INK);
                }
            }
            previous_end = Some((extent.end, level));
        }
    }

    fn draw_forecast(&self, canvas: &mut Canvas, scale: &Scale, trend: Trend) {
        let time_of_a_pixel = self.frame.length() / PLOT.len() as i64;
        for x in dashes(self.x(self.end_of_data())..PLOT.end) {
            let level = scale.y(trend.at(self.frame.start + time_of_a_pixel * i64::from(x - PLOT.start)));
            let is_within_plot = level >= scale.rows.start;
            if is_within_plot {
                canvas.fill(x..x + 1, level - 1..level + 1, INK);
            }
        }
    }

    /// Puts the marks' labels above the plot, on as many rows as they need. False if there are none.
    fn draw_mark_labels(&self, canvas: &mut Canvas) -> bool {
        let end_label = self.end_label.as_deref().map(|label| (PLOT.end, label));
        let mut labels: Vec<PlacedLabel> = Vec::new();
        for (x, text) in self.visible_marks().chain(end_label) {
            labels.push(place_label(text, x, &labels));
        }
        let rows = labels.iter().map(|label| label.row + 1).max().unwrap_or(0);
        for PlacedLabel { text, row, extent } in labels {
            let rows_above = rows - 1 - row;
            canvas.text(extent.start, canvas.y + rows_above * STRONG.line_height(), &text, STRONG, INK);
        }
        canvas.y += rows * STRONG.line_height() + BELOW_LABELS;
        rows > 0
    }

    /// Draws a labelled line for each of `ticks`, and hatches the gaps in the data.
    fn draw_grid(&self, canvas: &mut Canvas, scale: &Scale, ticks: impl Iterator<Item = (f64, String)>) {
        for (value, label) in ticks {
            let y = scale.y(value);
            canvas.fill(PLOT, y..y + 1, GRID);
            canvas.text(PLOT.start - 10 - BODY.width(&label), y - BODY.size / 2 - 1, &label, BODY, MUTED);
        }
        for gap in self.gaps() {
            draw_gap(canvas, gap, scale.rows.clone());
        }
    }

    /// Draws a dotted vertical line at each mark.
    fn draw_marks(&self, canvas: &mut Canvas, rows: Range<i32>) {
        const DOT_SPACING: usize = 7;
        const DOT_HEIGHT: i32 = 3;
        for (x, _) in self.visible_marks() {
            for y in rows.clone().step_by(DOT_SPACING) {
                canvas.fill(x - 1..x + 1, y..rows.end.min(y + DOT_HEIGHT), INK);
            }
        }
    }

    fn draw_time_axis(&self, canvas: &mut Canvas, y: i32) {
        const TICK_LENGTH: i32 = 7;
        const LABEL_MARGIN: i32 = 12;
        canvas.fill(PLOT, y..y + 1, MUTED);
        let step = step_of_at_least(self.frame.length() / MOST_TIME_LABELS);
        let format = match step {
            DAY.. => "%b %-d",
            HOUR.. => "%a %-d %H:%M",
            _ => "%H:%M",
        };
        // Labels may stick out a little on both sides of the plot.
        let leftmost = PLOT.start - 30;
        let rightmost = RIGHT + 24;
        let mut free_from = leftmost;
        // One microsecond more, so that the frame's end can have a tick too.
        let times = Window::new(self.frame.start, self.frame.end + 1).steps(step);
        for time in times.filter(|time| *time >= self.frame.start) {
            let tick = self.x(time).min(PLOT.end - 1);
            canvas.fill(tick..tick + 1, y..y + TICK_LENGTH, MUTED);
            let label = time.format(format);
            let width = BODY.width(&label);
            let left = (self.x(time) - width / 2).clamp(leftmost, rightmost - width);
            // A label that would run into the one before it is left out.
            if left >= free_from {
                canvas.text(left, y + LABEL_MARGIN, &label, BODY, MUTED);
                free_from = left + width + LABEL_MARGIN;
            }
        }
        canvas.y = y + LABEL_MARGIN + BODY.line_height();
    }
}

/// Places a mark's label, centred on `x`, in the lowest row where it touches none of the `others`.
fn place_label(text: &str, x: i32, others: &[PlacedLabel]) -> PlacedLabel {
    let text = STRONG.shorten(text, PLOT.end - PLOT.start);
    let width = STRONG.width(&text);
    let left = (x - width / 2).clamp(PLOT.start, PLOT.end - width);
    let extent = left..left + width;
    let touches = |other: &PlacedLabel| {
        other.extent.end + LABEL_GAP > extent.start && extent.end + LABEL_GAP > other.extent.start
    };
    let mut row = 0;
    while others.iter().any(|other| other.row == row && touches(other)) {
        row += 1;
    }
    PlacedLabel { text, row, extent }
}

fn has_room_for_label(gap: &Range<i32>) -> bool {
    gap.len() as i32 > BODY.width(NO_DATA) + 12
}

/// Hatches the gap, and says "no data" where that fits.
fn draw_gap(canvas: &mut Canvas, gap: Range<i32>, rows: Range<i32>) {
    canvas.hatch(gap.clone(), rows.clone());
    if !has_room_for_label(&gap) {
        return;
    }
    let width = BODY.width(NO_DATA);
    let x = (gap.start + gap.end) / 2;
    let y = (rows.start + rows.end) / 2;
    canvas.fill(x - width / 2 - 5..x + width / 2 + 5, y - 14..y + 14, WHITE);
    canvas.text(x - width / 2, y - BODY.size / 2, NO_DATA, BODY, MUTED);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labels_of_a_low_axis_differ() {
        assert_eq!(
            [0.0, 0.05, 0.1, 3.0 * 0.05, 1.0, 1500.0].map(compact_number),
            ["0", "0.05", "0.1", "0.15", "1", "1.5k"]
        );
    }
}
