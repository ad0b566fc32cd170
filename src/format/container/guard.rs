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

pub struct Guard<R> {
    pub bytes: R,
    /// The bytes taken since the last row ended. The reader resets it.
    pub since_row: usize,
    /// Whether the reader has asked for more bytes than there were.
    pub has_ended: bool,
    delimiter: u8,
    state: QuoteState,
    last: u8,
    /// The line that the next bytes are on, and that of the quote which is open.
    line: u64,
    opened_on: u64,
}

fn line_feeds(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl<R> Guard<R> {
    pub fn new(bytes: R, delimiter: u8, line: u64) -> Guard<R> {
        Guard {
            bytes,
            since_row: 0,
            has_ended: false,
            delimiter,
            state: QuoteState::Outside,
            last: b'\n',
            line,
            opened_on: line,
        }
    }

    fn is_at_line_end(&self) -> bool {
        self.last == b'\n'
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
        (last_line > self.opened_on).then(|| self.describe_unclosed_quote())
    }

    fn describe_unclosed_quote(&self) -> String {
        format!("line {}: a quote is not closed, so the rows after it cannot be told apart", self.opened_on)
    }

    /// Tracks quotes and lines through the next `bytes`. False on finding a stray quote: one that spans lines and then
    /// closes in the middle of a cell, because what closed it was really a later cell's opening quote.
    fn follow_quotes(&mut self, bytes: &[u8]) -> bool {
        let is_border = |byte: u8| byte == self.delimiter || matches!(byte, b'\n' | b'\r');
        let mut at = 0;
        // Where the last quote opened, if that was in these bytes.
        let mut opened = None;
        let mut quotes = positions(bytes, b'"');
        while at < bytes.len() {
            if self.state == QuoteState::AfterQuote {
                let is_doubled = bytes[at] == b'"';
                self.state = if is_doubled { QuoteState::InQuotes } else { QuoteState::Outside };
                let ends_mid_cell = !is_doubled && !is_border(bytes[at]) && bytes[at] != b' ';
                if ends_mid_cell && self.quote_spans_lines(&bytes[..at], opened) {
                    if let Some(opened) = opened {
                        self.opened_on = self.line + line_feeds(&bytes[..opened]);
                    }
                    return false;
                }
                at += 1;
                continue;
            }
            let Some(quote) = quotes.find(|quote| *quote >= at) else { break };
            let byte_before = if quote == 0 { self.last } else { bytes[quote - 1] };
            if self.state == QuoteState::InQuotes {
                self.state = QuoteState::AfterQuote;
            } else if is_border(byte_before) {
                // Only a quote that starts a cell opens anything. Any other is plain text, as in `5" disk`.
                self.state = QuoteState::InQuotes;
                opened = Some(quote);
            }
            at = quote + 1;
        }
        self.line += line_feeds(bytes);
        if let Some(opened) = opened {
            self.opened_on = self.line - line_feeds(&bytes[opened..]);
        }
        self.last = bytes.last().copied().unwrap_or(self.last);
        true
    }

    /// Whether the quote that closes at the end of `bytes` opened on an earlier line. `opened` is its start in `bytes`,
    /// or `None` if that was in an earlier read.
    fn quote_spans_lines(&self, bytes: &[u8], opened: Option<usize>) -> bool {
        match opened {
            Some(opened) => line_feeds(&bytes[opened..]) > 0,
            None => self.line + line_feeds(bytes) > self.opened_on,
        }
    }
}

impl<R: Read> Read for Guard<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.since_row > LARGEST_RECORD {
            let line = if self.is_in_quotes() { self.line.min(self.opened_on) } else { self.line };
            let limit = LARGEST_RECORD >> 20;
            let cause = format!("line {line}: a row is larger than the limit of {limit} MiB, or a quote is not closed");
            return Err(io::Error::other(cause));
        }
        let read = self.bytes.read(into)?;
        self.since_row += read;
        self.has_ended = read == 0;
        if self.follow_quotes(&into[..read]) { Ok(read) } else { Err(io::Error::other(self.describe_unclosed_quote())) }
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
                let mut guard = Guard::new((), b',', 1);
                let is_sound = text.as_bytes().chunks(size).all(|bytes| guard.follow_quotes(bytes));
                assert_eq!(
                    (!is_sound || guard.unclosed_quote_refusal().is_some()).then_some(guard.opened_on),
                    line,
                    "{text} by {size}"
                );
            }
        }
    }
}
