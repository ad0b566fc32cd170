//! Lines for a terminal: widths, wrapping and colour.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::escape;
use crate::model::Severity;

pub const WIDTH: usize = 100;
const SPARKLINE_WIDTH: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub color: bool,
    /// Only a terminal gets sparklines and shortened names. A pipe gets whole values.
    pub is_terminal: bool,
}

impl Style {
    fn paint(self, code: &str, text: &str) -> String {
        if self.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    /// Escapes `text`, and for a terminal shortens it to `width`.
    pub(super) fn fit(self, text: &str, width: usize) -> String {
        if self.is_terminal { fit(text, width) } else { escape::plain(text) }
    }

    pub(super) fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub(super) fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    pub(super) fn severity(self, severity: Severity, text: &str) -> String {
        const BOLD_YELLOW: &str = "1;33";
        const BOLD_RED: &str = "1;31";
        match severity {
            Severity::Info => self.dim(text),
            Severity::Warning => self.paint(BOLD_YELLOW, text),
            Severity::Critical => self.paint(BOLD_RED, text),
        }
    }
}

/// Shortens Kubernetes' `system:serviceaccount:` to `…:`.
pub fn abbreviated(name: &str) -> String {
    name.replace(crate::model::SERVICE_ACCOUNT, "…:")
}

/// Escapes `text` and cuts its middle out to fit, since generated names differ at both ends.
pub fn fit(text: &str, width: usize) -> String {
    let whole = escape::plain(text);
    if whole.width() <= width {
        return whole;
    }
    let shorter = abbreviated(&whole);
    if shorter.width() <= width {
        return shorter;
    }
    without_middle(&shorter, width)
}

/// The start and the end of `text`, with `…` between. The end gets a third of the room.
fn without_middle(text: &str, width: usize) -> String {
    let room = width.saturating_sub(1);
    let tail_room = room / 3;
    let head = take_columns(text.chars(), room - tail_room);
    let mut tail = take_columns(text.chars().rev(), tail_room);
    tail.reverse();
    head.into_iter().chain(['…']).chain(tail).collect()
}

/// As many of the first characters as fit in `room` columns.
fn take_columns(chars: impl Iterator<Item = char>, room: usize) -> Vec<char> {
    let mut taken = Vec::new();
    let mut used = 0;
    for c in chars {
        used += c.width().unwrap_or(0);
        if used > room {
            break;
        }
        taken.push(c);
    }
    taken
}

/// Escapes `text` and wraps it at spaces. The first line starts with `prefix`, and the others are indented as far.
/// A word is never cut.
pub fn wrap(prefix: &str, text: &str) -> String {
    let mut out = prefix.to_owned();
    let indent = prefix.width();
    let mut used = indent;
    // Repeated spaces give empty words. They keep their spaces inside a line, but not at its start or before a break.
    for (number, word) in escape::plain(text).split(' ').enumerate() {
        let is_first_word = number == 0;
        let overflows = used + 1 + word.width() > WIDTH;
        let line_has_text = used > indent;
        if overflows && !is_first_word {
            let length_without_trailing_spaces = out.trim_end_matches(' ').len();
            out.truncate(length_without_trailing_spaces);
            out += &format!("\n{:indent$}", "");
            used = indent;
        } else if line_has_text {
            out.push(' ');
            used += 1;
        }
        out += word;
        used += word.width();
    }
    out + "\n"
}

/// A command, continued over lines so that it can still be pasted.
pub fn command(prefix: &str, text: &str) -> String {
    const CONTINUATION: &str = " \\";
    let indent = prefix.width() + 2;
    let text = escape::plain(text);
    let mut out = String::new();
    let mut line = prefix.to_owned();
    for (number, word) in shell_words(&text).into_iter().enumerate() {
        if number == 0 {
            line += word;
        } else if line.width() + 1 + word.width() + CONTINUATION.len() <= WIDTH {
            line += &format!(" {word}");
        } else {
            out += &format!("{line}{CONTINUATION}\n");
            line = format!("{:indent$}{word}", "");
        }
    }
    format!("{out}{line}\n")
}

/// Splits at each space that is neither quoted nor escaped. The words keep their quotes.
fn shell_words(command: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut open_quote: Option<char> = None;
    let mut is_escaped = false;
    for (at, c) in command.char_indices() {
        if is_escaped {
            is_escaped = false;
            continue;
        }
        match (open_quote, c) {
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => open_quote = Some(c),
            (Some(quote), _) if quote == c => open_quote = None,
            (None, ' ') => {
                words.push(&command[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    words.push(&command[start..]);
    words
}

pub fn align_left(text: &str, width: usize) -> String {
    format!("{text}{}", padding(text, width))
}

pub fn align_right(text: &str, width: usize) -> String {
    padding(text, width) + text
}

fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.width()))
}

/// Each bar shows the highest of the rates that it covers. A gap is a space, and zero is the lowest bar.
pub fn sparkline(trend: &[Option<f64>]) -> String {
    let rates_per_bar = trend.len().div_ceil(SPARKLINE_WIDTH).max(1);
    let highs: Vec<Option<f64>> =
        trend.chunks(rates_per_bar).map(|rates| rates.iter().flatten().copied().reduce(f64::max)).collect();
    let peak = highs.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    highs.iter().map(|high| high.map_or(' ', |rate| spark(rate / peak))).collect()
}

fn spark(share_of_peak: f64) -> char {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let tallest = (BARS.len() - 1) as f64;
    BARS[(share_of_peak * tallest).round() as usize]
}
