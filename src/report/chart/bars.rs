//! Horizontal bars, each with its name on the left and its figure at its end.

use plotters::style::RGBColor;

use super::canvas::{BODY, Canvas, INK, LEFT, RIGHT, STRONG};
use super::font::Font;
use crate::report::escape;

const WIDEST_LABEL: i32 = 570;
const THICKNESS: i32 = 24;
const GAP: i32 = 12;
/// Between a bar's end and its figure.
const FIGURE_GAP: i32 = 8;
const ROW_GAP: i32 = 9;
/// A bar has this many pixels to grow in, however long its label and figure are.
const LEAST_ROOM: i32 = 20;
/// However small, a bar can be seen to be there.
const LEAST_LENGTH: i32 = 2;

pub struct Bar {
    pub label: String,
    /// Whether the label is bold, and is wrapped in place of being cut.
    pub highlighted: bool,
    pub parts: Vec<(f64, RGBColor)>,
    pub figure: String,
}

impl Bar {
    fn font(&self) -> Font {
        if self.highlighted { STRONG } else { BODY }
    }

    fn total(&self) -> f64 {
        self.parts.iter().map(|(value, _)| value).sum::<f64>()
    }
}

pub fn draw(canvas: &mut Canvas, bars: &[Bar]) {
    let widest_label = bars.iter().map(|bar| bar.font().width(&escape::plain(&bar.label))).max().unwrap_or(0);
    let label_width = widest_label.min(WIDEST_LABEL);
    let start = LEFT + label_width + GAP;
    let scale = largest_scale(bars, start);
    for bar in bars {
        let height = draw_label(canvas, bar, label_width).max(THICKNESS);
        let top = canvas.y + (height - THICKNESS) / 2;
        let end = draw_parts(canvas, bar, start, top, scale);
        canvas.text(end + FIGURE_GAP, top + 1, &bar.figure, bar.font(), INK);
        canvas.y += height + ROW_GAP;
    }
}

/// The largest scale, in pixels per unit, at which every bar from x = `start` still has room for its figure.
fn largest_scale(bars: &[Bar], start: i32) -> f64 {
    let scales = bars.iter().filter(|bar| bar.total() > 0.0).map(|bar| {
        let room = RIGHT - start - GAP - bar.font().width(&bar.figure);
        f64::from(room.max(LEAST_ROOM)) / bar.total()
    });
    scales.reduce(f64::min).unwrap_or(0.0)
}

/// Draws the label aligned to the right of `width` pixels, and gives its height.
fn draw_label(canvas: &mut Canvas, bar: &Bar, width: i32) -> i32 {
    let label = escape::plain(&bar.label);
    let font = bar.font();
    let lines = if bar.highlighted { font.wrap(&label, width) } else { vec![font.shorten(&label, width)] };
    let mut height = 0;
    for line in &lines {
        canvas.text(LEFT + width - font.width(line), canvas.y + 1 + height, line, font, INK);
        height += font.line_height();
    }
    height
}

/// Draws the parts end to end from `start`, and gives the x at which they end.
fn draw_parts(canvas: &mut Canvas, bar: &Bar, start: i32, top: i32, scale: f64) -> i32 {
    let mut end = start;
    let mut reached = 0.0;
    for &(value, color) in bar.parts.iter().filter(|(value, _)| *value > 0.0) {
        reached += value;
        let next = (start + (reached * scale).round() as i32).max(start + LEAST_LENGTH);
        canvas.fill(end..next, top..top + THICKNESS, color);
        end = next;
    }
    end
}
