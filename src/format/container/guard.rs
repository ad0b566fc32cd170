//! Watches the bytes that the CSV reader takes. By itself that would accept an endless row, and let a stray quote
//! swallow the rows after it.

use std::io::{self, Read};

use crate::format::json::LARGEST_RECORD;
use crate::model::positions;

#[derive(Clone, Copy, PartialEq)]
enum QuoteState {
    Outside,
    InQuotes,
    /// The quote ends the cell, unless another follows.
    AfterQuote,
}

/// Passes `bytes` on to the CSV reader, and fails if a row is too long or has a stray quote.
pub struct RowGuard<R> {
    pub bytes: R,
    /// The reader resets it after each row.
    pub bytes_since_row_end: usize,
    /// Whether the reader has asked for more bytes than there were.
    pub has_ended: bool,
    delimiter: u8,
    state: QuoteState,
    last_byte: u8,
    /// The line that the next bytes are on.
    line: u64,
    /// The line of the latest opening quote.
    quote_opened_on_line: u64,
}

fn line_feeds(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl<R> RowGuard<R> {
    pub fn new(bytes: R, delimiter: u8, line: u64) -> RowGuard<R> {
        RowGuard {
            bytes,
            bytes_since_row_end: 0,
            has_ended: false,
            delimiter,
            state: QuoteState::Outside,
            last_byte: b'\n',
            line,
            quote_opened_on_line: line,
        }
    }

    fn is_at_line_end(&self) -> bool {
        self.last_byte == b'\n'
    }

    pub fn is_in_quotes(&self) -> bool {
        self.state == QuoteState::InQuotes
    }

    /// The reason to refuse the file, if it ends inside a quote that opened before its last line, and so has swallowed
    /// whole rows.
    pub fn unclosed_quote_refusal(&self) -> Option<String> {
        if !self.is_in_quotes() {
            return None;
        }
        let last_line = self.line - u64::from(self.is_at_line_end());
        (last_line > self.quote_opened_on_line).then(|| self.describe_unclosed_quote())
    }

    fn describe_unclosed_quote(&self) -> String {
        format!("line {}: a quote is not closed, so the rows after it cannot be told apart", self.quote_opened_on_line)
    }

    /// Tracks quotes and lines through the next `bytes`. Fails on a stray quote: one that spans lines and then closes
    /// in the middle of a cell, because what closed it was really a later cell's opening quote.
    fn follow_quotes(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut at = 0;
        // The offset of the latest opening quote, if that is in these bytes.
        let mut opened_at = None;
        let mut quotes = positions(bytes, b'"');
        while at < bytes.len() {
            if self.state == QuoteState::AfterQuote {
                let is_doubled = bytes[at] == b'"';
                self.state = if is_doubled { QuoteState::InQuotes } else { QuoteState::Outside };
                let closes_mid_cell = !is_doubled && !self.may_follow_closing_quote(bytes[at]);
                if closes_mid_cell && self.quote_spans_lines(&bytes[..at], opened_at) {
                    self.count_lines(&bytes[..at], opened_at);
                    return Err(self.describe_unclosed_quote());
                }
                at += 1;
                continue;
            }
            let Some(quote) = quotes.find(|quote| *quote >= at) else { break };
            let byte_before = if quote == 0 { self.last_byte } else { bytes[quote - 1] };
            if self.state == QuoteState::InQuotes {
                self.state = QuoteState::AfterQuote;
            } else if self.is_cell_border(byte_before) {
                // Only a quote that starts a cell opens anything. Any other is plain text, as in `5" disk`.
                self.state = QuoteState::InQuotes;
                opened_at = Some(quote);
            }
            at = quote + 1;
        }
        self.count_lines(bytes, opened_at);
        self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
        Ok(())
    }

    fn is_cell_border(&self, byte: u8) -> bool {
        byte == self.delimiter || matches!(byte, b'\n' | b'\r')
    }

    /// A quoted cell ends at a border, or is padded with spaces, as in `"a" ,b`.
    fn may_follow_closing_quote(&self, byte: u8) -> bool {
        self.is_cell_border(byte) || byte == b' '
    }

    /// Moves `line` past `bytes`. If a quote opens in them, at the offset `opened_at`, notes its line too.
    fn count_lines(&mut self, bytes: &[u8], opened_at: Option<usize>) {
        self.line += line_feeds(bytes);
        if let Some(opened_at) = opened_at {
            self.quote_opened_on_line = self.line - line_feeds(&bytes[opened_at..]);
        }
    }

    /// Whether the quote that closes at the end of `bytes` opened on an earlier line. `opened_at` is its start in
    /// `bytes`, or `None` if that was in an earlier read.
    fn quote_spans_lines(&self, bytes: &[u8], opened_at: Option<usize>) -> bool {
        match opened_at {
            Some(opened_at) => line_feeds(&bytes[opened_at..]) > 0,
            None => self.line + line_feeds(bytes) > self.quote_opened_on_line,
        }
    }
}

impl<R: Read> Read for RowGuard<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.bytes_since_row_end > LARGEST_RECORD {
            let line = if self.is_in_quotes() { self.quote_opened_on_line } else { self.line };
            let limit = LARGEST_RECORD >> 20;
            let cause = format!("line {line}: a row is larger than the limit of {limit} MiB, or a quote is not closed");
            return Err(io::Error::other(cause));
        }
        let read = self.bytes.read(into)?;
        self.bytes_since_row_end += read;
        self.has_ended = read == 0;
        self.follow_quotes(&into[..read]).map_err(io::Error::other)?;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_quote_is_found_wherever_the_reads_end() {
        let cases = [
            ("a,\"two\nlines, \"\"quoted\"\"\"\r\nb,5\" disk\n", None),
            ("a,\"lenient\"tail\nb,\"cut", None),
            ("a,b\nc,\"open\nd,e\n", Some(2)),
            ("a,b\nc,\"open\nd,e\nf,\"again\n", Some(2)),
            ("\"a\",\"b\n\"c\",\"d\"\n", Some(1)),
        ];
        for (text, line) in cases {
            for size in 1..=text.len() {
                let mut guard = RowGuard::new((), b',', 1);
                let is_sound = text.as_bytes().chunks(size).all(|bytes| guard.follow_quotes(bytes).is_ok());
                assert_eq!(
                    (!is_sound || guard.unclosed_quote_refusal().is_some()).then_some(guard.quote_opened_on_line),
                    line,
                    "{text} by {size}"
                );
            }
        }
    }
}
