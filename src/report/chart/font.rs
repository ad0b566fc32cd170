//! Embedded fonts, so that every machine draws the same chart: DejaVu Sans, and Unifont for what that lacks.

use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, GlyphId, ScaleFont, point};

static FACES: LazyLock<[FontRef<'static>; 2]> = LazyLock::new(|| {
    [dejavu::sans::regular(), dejavu::sans::bold()]
        .map(|bytes| FontRef::try_from_slice(bytes).expect("DejaVu is a valid font"))
});

/// Unifont's glyphs are bitmaps this many pixels high.
const BITMAP_HEIGHT: f32 = 16.0;
const MISSING_GLYPH: GlyphId = GlyphId(0);

#[derive(Clone, Copy, Debug)]
pub struct Font {
    /// The height of a line's glyphs, in pixels.
    pub size: i32,
    pub bold: bool,
}

impl Font {
    fn face(self) -> ab_glyph::PxScaleFont<&'static FontRef<'static>> {
        let [regular, bold] = &*FACES;
        let face = if self.bold { bold } else { regular };
        face.as_scaled(self.size as f32)
    }

    /// Unifont's glyph, for a character that DejaVu lacks.
    fn bitmap(self, c: char) -> Option<&'static unifont::Glyph> {
        if self.face().glyph_id(c) == MISSING_GLYPH { unifont::get_glyph(c) } else { None }
    }

    /// How much Unifont's bitmaps are enlarged, to fill nine tenths of the font's height. They are never shrunk.
    fn bitmap_scale(self) -> f32 {
        (self.size as f32 * 0.9 / BITMAP_HEIGHT).max(1.0)
    }

    /// How many pixels a character moves the pen to the right.
    fn advance(self, c: char) -> f32 {
        match self.bitmap(c) {
            Some(glyph) => glyph.get_width() as f32 * self.bitmap_scale(),
            None => self.face().h_advance(self.face().glyph_id(c)),
        }
    }

    pub fn width(self, text: &str) -> i32 {
        text.chars().map(|c| self.advance(c)).sum::<f32>().ceil() as i32
    }

    pub fn line_height(self) -> i32 {
        self.size + self.size / 6
    }

    /// How many of these characters fit, and at least one.
    fn fitting(self, chars: impl Iterator<Item = char>, room: i32) -> usize {
        let mut used = 0.0f32;
        let mut count: usize = 0;
        for c in chars {
            used += self.advance(c);
            if used > room as f32 {
                break;
            }
            count += 1;
        }
        count.max(1)
    }

    /// Fits `text` into `room` pixels by cutting out its middle, since generated names differ at both ends.
    pub fn shorten(self, text: &str, room: i32) -> String {
        if self.width(text) <= room {
            return text.to_owned();
        }
        let text = crate::report::text::abbreviated(text);
        if self.width(&text) <= room {
            return text;
        }
        let room = room - self.width("…") - 1;
        let head = self.fitting(text.chars(), room * 3 / 5);
        let tail = self.fitting(text.chars().rev(), room * 2 / 5);
        let chars: Vec<char> = text.chars().collect();
        chars[..head].iter().chain(&['…']).chain(&chars[chars.len() - tail..]).collect()
    }

    /// Breaks `text` into lines that fit into `room` pixels.
    pub fn wrap(self, mut text: &str, room: i32) -> Vec<String> {
        /// In pixels, at the right of a line that has to be broken. The last line may fill all of `room`.
        const MARGIN: i32 = 1;
        let mut lines = Vec::new();
        while self.width(text) > room {
            let chars_that_fit = self.fitting(text.chars(), room - MARGIN);
            let end = text.char_indices().nth(chars_that_fit).map_or(text.len(), |(at, _)| at);
            let (line, rest) = text.split_at(line_break(&text[..end]));
            lines.push(line.trim_end().to_owned());
            text = rest;
        }
        if !text.is_empty() {
            lines.push(text.to_owned());
        }
        lines
    }

    /// Rasterises `text`. It calls `pixel` with x and y from the top left, and the share of that pixel that is inked.
    pub fn draw(self, text: &str, mut pixel: impl FnMut(i32, i32, f32)) {
        let mut pen = 0.0f32;
        for c in text.chars() {
            let advance = self.advance(c);
            match self.bitmap(c) {
                Some(glyph) => self.draw_bitmap(glyph, pen as i32, advance as i32, &mut pixel),
                None => self.draw_outline(c, pen, &mut pixel),
            }
            pen += advance;
        }
    }

    fn draw_outline(self, c: char, left: f32, pixel: &mut impl FnMut(i32, i32, f32)) {
        let face = self.face();
        let glyph = face.glyph_id(c).with_scale_and_position(face.scale(), point(left, face.ascent().round()));
        let Some(outline) = face.outline_glyph(glyph) else { return };
        let corner = outline.px_bounds().min;
        outline.draw(|x, y, coverage| pixel(corner.x as i32 + x as i32, corner.y as i32 + y as i32, coverage));
    }

    fn draw_bitmap(self, glyph: &unifont::Glyph, left: i32, width: i32, pixel: &mut impl FnMut(i32, i32, f32)) {
        let scale = self.bitmap_scale();
        let height = BITMAP_HEIGHT * scale;
        let top = (self.size as f32 - height) as i32 / 2;
        for x in 0..width {
            for y in 0..height as i32 {
                pixel(left + x, top + y, bitmap_coverage(glyph, scale, x, y));
            }
        }
    }
}

/// How much of a pixel the enlarged glyph covers, going by three samples across and three down.
fn bitmap_coverage(glyph: &unifont::Glyph, scale: f32, x: i32, y: i32) -> f32 {
    // Fewer than all nine, so that thin strokes stay dark.
    const HITS_FOR_FULL_COVERAGE: f32 = 7.0;
    // The middle of one third of a pixel, in the glyph's own pixels.
    let in_bitmap = |pixel: i32, third: i32| ((pixel as f32 + (third as f32 + 0.5) / 3.0) / scale) as usize;
    let mut hits: usize = 0;
    for down in 0..3 {
        for across in 0..3 {
            if glyph.get_pixel(in_bitmap(x, across), in_bitmap(y, down)) {
                hits += 1;
            }
        }
    }
    hits as f32 / HITS_FOR_FULL_COVERAGE
}

/// Where to break a full line: after a space, else after punctuation, else at its end. Never in its first third.
fn line_break(line: &str) -> usize {
    let after_last = |marks: &[char]| line.rfind(marks).map(|at| at + 1).filter(|at| *at > line.len() / 3);
    after_last(&[' ']).or_else(|| after_last(&['-', '/', ':', '.', '_'])).unwrap_or(line.len())
}
