//! Collects a chart's shapes while its height is still unknown, then draws them with plotters.

use std::ops::Range;

use anyhow::{Result, anyhow};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::font::Font;
use crate::report::escape;

/// Text is sized to stay readable when this is shown 800 pixels wide.
pub const WIDTH: i32 = 1200;
pub const LEFT: i32 = 32;
pub const RIGHT: i32 = WIDTH - LEFT;

const HATCH: RGBColor = RGBColor(0xb4, 0xb9, 0xc0);
pub const INK: RGBColor = RGBColor(0x1c, 0x20, 0x26);
pub const MUTED: RGBColor = RGBColor(0x55, 0x5b, 0x63);
pub const BODY: Font = Font { size: 21, bold: false };
pub const STRONG: Font = Font { size: 21, bold: true };
const TITLE: Font = Font { size: 29, bold: true };
const FOOTER: Font = Font { size: 19, bold: false };
const SWATCH_WIDTH: i32 = 26;

enum Primitive {
    Box { corners: [(i32, i32); 2], color: RGBColor },
    Text(PlacedText),
}

struct PlacedText {
    left: i32,
    top: i32,
    text: String,
    font: Font,
    color: RGBColor,
}

#[derive(Clone, Copy)]
pub enum Swatch {
    Fill(RGBColor),
    Line(RGBColor),
    Dashes,
    Hatching,
}

pub struct Canvas {
    primitives: Vec<Primitive>,
    /// Where the next part starts.
    pub y: i32,
}

impl Canvas {
    pub fn new(title: &str, subtitle: &str) -> Canvas {
        let mut canvas = Canvas { primitives: Vec::new(), y: 24 };
        canvas.paragraph(title, TITLE, INK);
        canvas.y += 4;
        canvas.paragraph(subtitle, BODY, MUTED);
        canvas.y += 10;
        canvas
    }

    fn paragraph(&mut self, text: &str, font: Font, color: RGBColor) {
        for line in font.wrap(&escape::plain(text), RIGHT - LEFT) {
            self.text(LEFT, self.y, &line, font, color);
            self.y += font.line_height();
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.y += 12;
        self.paragraph(text, STRONG, INK);
        self.y += 6;
    }

    pub fn body(&mut self, text: &str) {
        self.paragraph(text, BODY, INK);
    }

    pub fn footer(&mut self, text: &str) {
        self.y += 16;
        self.paragraph(text, FOOTER, MUTED);
        self.y += 18;
    }

    /// Lays out the keys from left to right, in as many rows as they need. A label too long for a row is wrapped.
    pub fn legend(&mut self, keys: impl Iterator<Item = (String, Swatch)>) {
        const LABEL_INDENT: i32 = SWATCH_WIDTH + 8;
        const KEY_GAP: i32 = 26;
        let mut x = LEFT;
        for (label, swatch) in keys {
            let lines = BODY.wrap(&escape::plain(&label), RIGHT - LEFT - LABEL_INDENT);
            for (number, line) in lines.iter().enumerate() {
                let width = LABEL_INDENT + BODY.width(line);
                let is_first_line = number == 0;
                let needs_new_row = !is_first_line || x + width > RIGHT;
                if x > LEFT && needs_new_row {
                    x = LEFT;
                    self.y += BODY.line_height() + 2;
                }
                if is_first_line {
                    self.swatch(x, swatch);
                }
                self.text(x + LABEL_INDENT, self.y, line, BODY, INK);
                x += width + KEY_GAP;
            }
        }
        self.y += BODY.line_height() + 10;
    }

    fn swatch(&mut self, left: i32, swatch: Swatch) {
        let top = self.y;
        match swatch {
            Swatch::Fill(color) => self.fill(left..left + SWATCH_WIDTH, top + 3..top + 19, color),
            Swatch::Line(color) => self.fill(left..left + SWATCH_WIDTH, top + 10..top + 13, color),
            Swatch::Hatching => self.hatch(left..left + SWATCH_WIDTH, top + 3..top + 19),
            Swatch::Dashes => {
                for dash in [left, left + 10, left + 20] {
                    self.fill(dash..dash + 6, top + 10..top + 12, INK);
                }
            }
        }
    }

    /// Covers an area with the dots that stand for missing data.
    pub fn hatch(&mut self, columns: Range<i32>, rows: Range<i32>) {
        const DOT_SIZE: i32 = 2;
        const SPACING: i32 = 6;
        for x in columns.clone().filter(|x| x % SPACING == 0) {
            // Each column's dots fall halfway between those of its neighbours.
            for y in rows.clone().filter(|y| (x + y) % (2 * SPACING) == 0) {
                self.fill(x..columns.end.min(x + DOT_SIZE), y..y + DOT_SIZE, HATCH);
            }
        }
    }

    pub fn fill(&mut self, x: Range<i32>, y: Range<i32>, color: RGBColor) {
        if !x.is_empty() && !y.is_empty() {
            self.primitives.push(Primitive::Box { corners: [(x.start, y.start), (x.end, y.end)], color });
        }
    }

    /// Places one line of text. The caller must have escaped it, since escaping changes its width.
    pub fn text(&mut self, left: i32, top: i32, text: &str, font: Font, color: RGBColor) {
        self.primitives.push(Primitive::Text(PlacedText { left, top, text: text.to_owned(), font, color }));
    }

    fn size(&self) -> (u32, u32) {
        (WIDTH as u32, self.y as u32)
    }

    /// Draws the boxes, and leaves text to `write`.
    fn draw<B: DrawingBackend>(
        &self,
        area: DrawingArea<B, Shift>,
        write: impl Fn(&DrawingArea<B, Shift>, &PlacedText) -> Result<()>,
    ) -> Result<()> {
        area.fill(&WHITE).map_err(drawing_error)?;
        for primitive in &self.primitives {
            match *primitive {
                Primitive::Box { corners, color } => {
                    area.draw(&Rectangle::new(corners, color.filled())).map_err(drawing_error)?
                }
                Primitive::Text(ref text) => write(&area, text)?,
            }
        }
        area.present().map_err(drawing_error)
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.size();
        let mut pixels = vec![0; width as usize * height as usize * 3];
        self.draw(BitMapBackend::with_buffer(&mut pixels, (width, height)).into_drawing_area(), write_as_pixels)?;

        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_deflate_compression(png::DeflateCompression::Level(3));
        encoder.set_filter(png::Filter::Up);
        encoder.write_header()?.write_image_data(&pixels)?;
        Ok(file)
    }

    pub fn svg(&self) -> Result<String> {
        let mut document = String::new();
        self.draw(SVGBackend::with_string(&mut document, self.size()).into_drawing_area(), write_as_svg_text)?;
        Ok(document)
    }

    #[cfg(test)]
    pub fn assert_labels_are_clear(&self) {
        let label = |primitive: &Primitive| match primitive {
            Primitive::Text(PlacedText { left, top, text, font, .. }) => {
                Some((*left..left + font.width(text), *top..top + font.size, text.clone()))
            }
            Primitive::Box { .. } => None,
        };
        let labels: Vec<_> = self.primitives.iter().filter_map(label).collect();
        let meet = |a: &Range<i32>, b: &Range<i32>| a.start < b.end && b.start < a.end;
        for (at, (x, y, text)) in labels.iter().enumerate() {
            assert!(x.start >= 0 && x.end <= WIDTH && y.start >= 0 && y.end <= self.y, "{text} is clipped");
            assert_eq!(
                labels[..at].iter().find(|other| meet(x, &other.0) && meet(y, &other.1)),
                None,
                "{text} overlaps"
            );
        }
    }
}

fn write_as_pixels<B: DrawingBackend>(area: &DrawingArea<B, Shift>, placed: &PlacedText) -> Result<()> {
    const FAINTEST_VISIBLE: f32 = 0.01;
    let PlacedText { left, top, ref text, font, color } = *placed;
    let mut result = Ok(());
    font.draw(text, |x, y, coverage| {
        if coverage > FAINTEST_VISIBLE && result.is_ok() {
            let shade = color.mix(f64::from(coverage.min(1.0)));
            result = area.draw_pixel((left + x, top + y), &shade).map_err(drawing_error);
        }
    });
    result
}

fn write_as_svg_text<B: DrawingBackend>(area: &DrawingArea<B, Shift>, placed: &PlacedText) -> Result<()> {
    // plotters divides a font's size by 1.24 for SVG, and DejaVu's line is 1.164 times its em.
    const TO_SVG_SIZE: f64 = 1.24 / 1.164;
    let PlacedText { left, top, ref text, font, color } = *placed;
    let family = FontFamily::Name("DejaVu Sans, Verdana, sans-serif");
    let weight = if font.bold { FontStyle::Bold } else { FontStyle::Normal };
    let face = FontDesc::new(family, f64::from(font.size) * TO_SVG_SIZE, weight);
    let style = face.color(&color).pos(Pos::new(HPos::Left, VPos::Center));
    area.draw_text(text, &style, (left, top + font.size / 2)).map_err(drawing_error)
}

fn drawing_error(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("cannot draw a chart: {error}")
}
