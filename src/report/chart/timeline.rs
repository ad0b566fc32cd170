//! Stacked rates over time. Time with no data is hatched, so that it never looks like zero.

use std::ops::Range;

use plotters::style::RGBColor;

use super::canvas::{BODY, Canvas, INK, LEFT, MUTED, RIGHT, STRONG, Swatch};
use super::palette::CULPRIT;
use crate::model::limits::Trend;
use crate::model::{DAY, HOUR, MINUTE, Time, Window, ratio};
use crate::words;

const PLOT: Range<i32> = LEFT + 72..RIGHT;
const MOST_COLUMNS: i64 = 270;
const GRID: RGBColor = RGBColor(0xe8, 0xea, 0xed);
const HATCH: RGBColor = RGBColor(0xb4, 0xb9, 0xc0);
const STEPS: [i64; 18] = {
    let (m, h, d) = (MINUTE, HOUR, DAY);
    [
        m,
        2 * m,
        5 * m,
        10 * m,
        15 * m,
        30 * m,
        h,
        2 * h,
        3 * h,
        6 * h,
        12 * h,
        d,
        2 * d,
        4 * d,
        7 * d,
        14 * d,
        28 * d,
        364 * d,
    ]
};

pub struct Band {
    pub label: String,
    pub color: RGBColor,
    /// One for each bin.
    pub rates: Vec<f64>,
}

pub struct TimeChart<'a> {
    frame: Window,
    bins: &'a [Window],
    /// The bins that each drawn column averages.
    columns: Vec<Range<usize>>,
    /// From the bottom up.
    bands: Vec<Band>,
    pub usual: Vec<f64>,
    /// A rate that is drawn as a line across it, with its label.
    pub ceiling: Option<(f64, String)>,
    /// Drawn from the end of the data on, which is then no gap.
    pub forecast: Option<Trend>,
    pub marks: Vec<(Time, String)>,
    /// Said at the right edge.
    pub last_word: Option<String>,
}

fn step_of_at_least(length: i64) -> i64 {
    STEPS.into_iter().find(|step| *step >= length).unwrap_or(length)
}

/// `40k`, `1.5M`.
fn short(value: f64) -> String {
    let (unit, suffix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| value >= *unit)
        .unwrap_or((1.0, ""));
    format!("{}{suffix}", words::about(value / unit))
}

impl<'a> TimeChart<'a> {
    pub fn new(frame: Window, bins: &'a [Window], mut bands: Vec<Band>) -> TimeChart<'a> {
        // Minutes beside hours would look like noise, so columns are as wide as the bins that fill most of the frame.
        let time_in = |step: i64| bins.iter().map(|bin| bin.length()).filter(|length| *length * 2 > step).sum::<i64>();
        let usual = if time_in(HOUR) * 2 > time_in(0) && frame.length() >= 6 * HOUR { HOUR } else { 0 };
        let (step, mut start) = (step_of_at_least(usual.max(frame.length() / MOST_COLUMNS)), 0);
        let columns =
            bins.chunk_by(|a, b| a.end == b.start && a.start.floor(step) == b.start.floor(step)).map(|column| {
                start += column.len();
                start - column.len()..start
            });
        bands.retain(|band| band.rates.iter().any(|rate| *rate > 0.0));
        TimeChart {
            frame,
            bins,
            columns: columns.collect(),
            bands,
            usual: Vec::new(),
            ceiling: None,
            forecast: None,
            marks: Vec::new(),
            last_word: None,
        }
    }

    fn x(&self, time: Time) -> i32 {
        let share = ((time - self.frame.start) as f64 / self.frame.length() as f64).clamp(0.0, 1.0);
        PLOT.start + (share * f64::from(PLOT.end - PLOT.start)).round() as i32
    }

    fn extent(&self, column: &Range<usize>) -> Range<i32> {
        let (start, end) = (self.x(self.bins[column.start].start), self.x(self.bins[column.end - 1].end));
        start.min(end - 1)..end
    }

    fn mean(&self, rates: &[f64], column: &Range<usize>) -> f64 {
        let (calls, hours) = column.clone().fold((0.0, 0.0), |(calls, hours), bin| {
            (calls + rates[bin] * self.bins[bin].hours(), hours + self.bins[bin].hours())
        });
        calls / hours
    }

    fn end_of_data(&self) -> Time {
        self.bins.last().map_or(self.frame.start, |bin| bin.end)
    }

    fn gaps(&self) -> Vec<Range<i32>> {
        Window::new(self.frame.start, if self.forecast.is_some() { self.end_of_data() } else { self.frame.end })
            .gaps(self.bins.iter().copied())
            .into_iter()
            .map(|gap| self.x(gap.start)..self.x(gap.end))
            .filter(|gap| gap.len() >= 2)
            .collect()
    }

    pub fn draw(&self, canvas: &mut Canvas, height: i32) {
        let keys = self.bands.iter().rev().map(|band| (band.label.clone(), Swatch::Fill(band.color)));
        let has_usual = self.usual.iter().any(|rate| *rate > 0.0);
        let dashes = has_usual.then_some("usual level").or(self.forecast.map(|_| "at the present growth"));
        let ceiling = self.ceiling.as_ref().map(|(_, label)| (label.clone(), Swatch::Line(CULPRIT)));
        canvas.legend(keys.chain(ceiling).chain(dashes.map(|label| (label.to_owned(), Swatch::Dashes))));
        let label_rows = self.draw_mark_labels(canvas);

        let stack = |column: &Range<usize>| self.bands.iter().map(|band| self.mean(&band.rates, column)).sum::<f64>();
        let usual = |column: &Range<usize>| if has_usual { self.mean(&self.usual, column) } else { 0.0 };
        let peak = self.columns.iter().map(|column| stack(column).max(usual(column)));
        let peak = peak.fold(self.ceiling.as_ref().map_or(1.0, |(rate, _)| *rate), f64::max);
        let magnitude = 10f64.powf((peak / 4.0).log10().floor());
        let tick = [1.0, 2.0, 5.0, 10.0]
            .map(|times| times * magnitude)
            .into_iter()
            .find(|tick| peak / tick <= 5.0)
            .unwrap_or(peak);
        let (top, bottom) = (canvas.y, canvas.y + height);
        let y = |rate: f64| bottom - (rate / (peak * 1.04) * f64::from(height)).round() as i32;
        let ticks = (0..).map(|number| f64::from(number) * tick).take_while(|rate| *rate <= peak);
        self.draw_grid(canvas, top..bottom, ticks.map(|rate| (y(rate), short(rate))));
        for column in &self.columns {
            let mut reached = 0.0;
            for band in &self.bands {
                let below = y(reached);
                reached += self.mean(&band.rates, column);
                canvas.fill(self.extent(column), y(reached)..below, band.color);
            }
        }
        let mut previous: Option<(i32, i32)> = None;
        for column in self.columns.iter().filter(|_| has_usual) {
            let (level, extent) = (y(usual(column)), self.extent(column));
            extent.clone().filter(|x| x % 10 < 6).for_each(|x| canvas.fill(x..x + 1, level - 1..level + 1, INK));
            if let Some((_, before)) = previous.replace((extent.end, level)).filter(|(end, _)| *end == extent.start) {
                (before.min(level)..before.max(level))
                    .filter(|y| y % 10 < 6)
                    .for_each(|y| canvas.fill(extent.start..extent.start + 1, y..y + 1, INK));
            }
        }
        if let Some((rate, _)) = self.ceiling {
            canvas.fill(PLOT, y(rate) - 1..y(rate) + 2, CULPRIT);
        }
        for x in (self.x(self.end_of_data())..PLOT.end).filter(|x| x % 10 < 6) {
            let time = self.frame.start + self.frame.length() / PLOT.len() as i64 * i64::from(x - PLOT.start);
            let level = self.forecast.map(|trend| y(trend.at(time))).filter(|level| *level >= top);
            level.into_iter().for_each(|level| canvas.fill(x..x + 1, level - 1..level + 1, INK));
        }
        self.finish(canvas, top - if label_rows > 0 { 10 } else { 0 }..bottom);
    }

    /// A second, low panel on the same time axis, from 0 to 100%.
    pub fn draw_shares(&self, canvas: &mut Canvas, shares: &[Option<f64>], color: RGBColor) {
        const HEIGHT: i32 = 100;
        let (top, bottom) = (canvas.y + 10, canvas.y + 10 + HEIGHT);
        let y = |share: f64| bottom - (share * f64::from(HEIGHT)).round() as i32;
        self.draw_grid(canvas, top..bottom, [0.0, 0.5, 1.0].into_iter().map(|share| (y(share), words::percent(share))));
        for column in &self.columns {
            let known: Vec<f64> = shares[column.clone()].iter().flatten().copied().collect();
            canvas.fill(self.extent(column), y(ratio(known.iter().sum(), known.len() as f64))..bottom, color);
        }
        self.finish(canvas, top..bottom);
    }

    /// Puts the marks' labels above the plot, on as many rows as they need.
    fn draw_mark_labels(&self, canvas: &mut Canvas) -> i32 {
        let marks = self
            .marks
            .iter()
            .filter(|(time, _)| (self.frame.start..=self.frame.end).contains(time))
            .map(|(time, label)| (self.x(*time), label));
        let mut placed: Vec<(i32, Range<i32>)> = Vec::new();
        for (x, label) in marks.chain(self.last_word.iter().map(|word| (PLOT.end, word))) {
            let width = STRONG.width(label);
            let left = (x - width / 2).clamp(PLOT.start, PLOT.end - width);
            let is_free = |row: &i32| {
                placed
                    .iter()
                    .all(|(other, span)| other != row || span.end + 16 <= left || left + width + 16 <= span.start)
            };
            placed.push(((0..).find(is_free).unwrap_or(0), left..left + width));
        }
        let rows = placed.iter().map(|(row, _)| row + 1).max().unwrap_or(0);
        let labels = self
            .marks
            .iter()
            .filter(|(time, _)| (self.frame.start..=self.frame.end).contains(time))
            .map(|(_, label)| label)
            .chain(&self.last_word);
        for ((row, span), label) in placed.into_iter().zip(labels) {
            canvas.text(span.start, canvas.y + (rows - 1 - row) * STRONG.line_height(), label, STRONG, INK);
        }
        canvas.y += rows * STRONG.line_height() + 10;
        rows
    }

    fn draw_grid(&self, canvas: &mut Canvas, rows: Range<i32>, ticks: impl Iterator<Item = (i32, String)>) {
        for (y, label) in ticks {
            canvas.fill(PLOT, y..y + 1, GRID);
            canvas.text(PLOT.start - 10 - BODY.width(&label), y - BODY.size / 2 - 1, &label, BODY, MUTED);
        }
        for gap in self.gaps() {
            for (x, y) in gap
                .clone()
                .flat_map(|x| rows.clone().map(move |y| (x, y)))
                .filter(|(x, y)| x % 6 == 0 && (x + y) % 12 == 0)
            {
                canvas.fill(x..gap.end.min(x + 2), y..y + 2, HATCH);
            }
            let (width, middle) = (BODY.width("no data"), ((gap.start + gap.end) / 2, (rows.start + rows.end) / 2));
            if gap.len() as i32 > width + 12 {
                canvas.fill(
                    middle.0 - width / 2 - 5..middle.0 + width / 2 + 5,
                    middle.1 - 14..middle.1 + 14,
                    plotters::style::WHITE,
                );
                canvas.text(middle.0 - width / 2, middle.1 - BODY.size / 2, "no data", BODY, MUTED);
            }
        }
    }

    /// The marks' lines and the time axis.
    fn finish(&self, canvas: &mut Canvas, rows: Range<i32>) {
        for x in self
            .marks
            .iter()
            .filter(|(time, _)| (self.frame.start..=self.frame.end).contains(time))
            .map(|(time, _)| self.x(*time))
        {
            rows.clone().step_by(7).for_each(|y| canvas.fill(x - 1..x + 1, y..rows.end.min(y + 3), INK));
        }
        canvas.fill(PLOT, rows.end..rows.end + 1, MUTED);
        let step = step_of_at_least(self.frame.length() / 7);
        let mut free_from = PLOT.start - 30;
        for time in
            Window::new(self.frame.start, self.frame.end + 1).steps(step).filter(|time| *time >= self.frame.start)
        {
            let label = time.format(if step >= DAY {
                "%b %-d"
            } else if step >= HOUR {
                "%a %-d %H:%M"
            } else {
                "%H:%M"
            });
            let (x, width) = (self.x(time), BODY.width(&label));
            let left = (x - width / 2).clamp(PLOT.start - 30, RIGHT + 24 - width);
            canvas.fill(x.min(PLOT.end - 1)..x.min(PLOT.end - 1) + 1, rows.end..rows.end + 7, MUTED);
            if left >= free_from {
                canvas.text(left, rows.end + 12, &label, BODY, MUTED);
                free_from = left + width + 12;
            }
        }
        canvas.y = rows.end + 12 + BODY.line_height();
    }
}
