//! Cuts a stream into records, whether they are lines, joined objects, or one huge list.
//!
//! Memory holds one record and a little more. After a malformed record, reading resumes at the next one.
//!
//! The *preamble* is any text before an input's first JSON, such as a title. It is skipped, and not rejected.

use std::cell::Cell;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use crate::format::collector::{PositionUnit, RecordPosition};
use crate::format::decode::Text;
use crate::format::intake::Intake;
use crate::format::json::{DEEPEST, LARGEST_RECORD, ParseMode, Stop, Tape, has_audit_key, object_after_prefix};
use crate::format::unwrap;
use crate::format::workers::Workers;

/// Small enough to stay in the processor's cache between inflating and parsing.
const BUFFER: usize = 256 << 10;
/// After this many one-line records in a row, the rest is taken to be lines too, and is shared between threads.
const LINES_BEFORE_SHARING: u64 = 2000;
const SHARED_BLOCK: usize = 1 << 20;
/// Enough bytes to tell how a line starts.
const LOOKAHEAD: usize = 1024;
/// How far into a record the colon after its first key is looked for.
const LONGEST_OPENING: usize = 100;
/// How far before and after the start of a bad record an audit log's key is looked for.
const NEARBY_BEFORE: usize = 64;
const NEARBY_AFTER: usize = 512;

/// Reads the JSON records in `head` and `rest`. It starts on this thread, and once the input proves to have a record on
/// each line, hands blocks of lines to other threads.
pub fn read(head: Vec<u8>, rest: &mut Text, unit: PositionUnit, workers: &Workers) {
    let mut frames = Frames::new(head, Some(rest), RecordPosition { unit, ..RecordPosition::line(1) });
    workers.run_here(|intake| frames.read_until_line_delimited(intake));
    // A turn that takes neither branch has only part of a line, and the next `fill` reads more of that line.
    while frames.fill(SHARED_BLOCK) || frames.at < frames.end {
        if let Some(length) = frames.length_of_whole_lines() {
            let mut block = frames.unread()[..length].to_vec();
            let start = frames.position(None);
            frames.at += length;
            workers.spawn(move |intake| read_block(std::mem::take(&mut block), start, intake));
        } else if frames.unread().len() > LARGEST_RECORD {
            // No record is this long, so the input has stopped being a record to a line.
            workers.run_here(|intake| frames.read_until_line_delimited(intake));
        }
    }
}

/// Reads every record in a block of whole lines.
fn read_block(block: Vec<u8>, start: RecordPosition, intake: &mut Intake) {
    // With no source to read more from, `read_until_line_delimited` never stops early.
    let source = None;
    Frames::new(block, source, start).read_until_line_delimited(intake);
}

/// Whether `text` starts a JSON list, such as `[{…`, and not a line with a prefix, such as `[node] {…`.
pub fn opens_list(text: &[u8]) -> bool {
    text.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'{' | b']' | b'[' | b'"', ..]))
}

/// A comment, a Markdown fence, or a stray end-of-file or byte-order mark.
fn is_markup(line: &[u8]) -> bool {
    let is_fence = line.starts_with(b"```") || line.starts_with(b"~~~");
    is_fence || line.starts_with(b"#") || matches!(line.trim_ascii(), b"\x1a" | b"\xef\xbb\xbf")
}

/// Whether a line may be the rest of a record whose start is missing, as in a log that was cut at the front.
fn looks_like_end_of_record(line: &[u8]) -> bool {
    line.contains(&b'}') || memmem::find(line, b"\":").is_some()
}

/// What follows an element of a list.
enum AfterElement {
    Comma,
    EndOfList,
}

/// How far lines have been counted.
#[derive(Clone, Copy)]
struct LineCount {
    /// An offset in the buffer.
    up_to: usize,
    /// The position of the byte at that offset.
    position: RecordPosition,
}

struct Frames<'a, 'text> {
    /// `None` once it has ended.
    source: Option<&'a mut Text<'text>>,
    buffer: Vec<u8>,
    at: usize,
    end: usize,
    line_count: Cell<LineCount>,
    tape: Tape,
    is_in_preamble: bool,
}

impl<'a, 'text> Frames<'a, 'text> {
    fn new(buffer: Vec<u8>, source: Option<&'a mut Text<'text>>, start: RecordPosition) -> Self {
        Frames {
            source,
            at: 0,
            end: buffer.len(),
            buffer,
            line_count: Cell::new(LineCount { up_to: 0, position: start }),
            tape: Tape::default(),
            // A block that starts on a later line comes after other records.
            is_in_preamble: start.line == 1,
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.at..self.end]
    }

    fn at_end(&self) -> bool {
        self.source.is_none()
    }

    /// How many unread bytes are whole lines. `None` if no line has ended yet. Once the source has ended, a last line
    /// with no line feed counts as whole.
    fn length_of_whole_lines(&self) -> Option<usize> {
        if self.at_end() {
            return Some(self.unread().len());
        }
        memrchr(b'\n', self.unread()).map(|last| last + 1)
    }

    /// The position of the first unread byte, found by counting lines since the last call. `number_in_list`
    /// counts from 1, and is `None` for a record that is in no list.
    fn position(&self, number_in_list: Option<u64>) -> RecordPosition {
        let LineCount { up_to, mut position } = self.line_count.get();
        // CloudTrail's files are one line, so a fast search for a first line feed usually spares the counting.
        let read = &self.buffer[up_to..self.at];
        position.line += memchr(b'\n', read).map_or(0, |first| memchr_iter(b'\n', &read[first..]).count()) as u64;
        self.line_count.set(LineCount { up_to: self.at, position });
        RecordPosition { number: number_in_list, ..position }
    }

    /// Moves the unread bytes to the start of the buffer, over those that have been read.
    fn drop_read_bytes(&mut self) {
        // `position` counts the lines in the read bytes, so it must run before they are overwritten.
        let first_unread = self.position(None);
        self.buffer.copy_within(self.at..self.end, 0);
        self.end -= self.at;
        self.at = 0;
        self.line_count.set(LineCount { up_to: self.at, position: first_unread });
    }

    /// Drops what has been read, and refills the buffer, which grows to at least `size` bytes. False if there is no
    /// more.
    fn fill(&mut self, size: usize) -> bool {
        if self.at_end() {
            return false;
        }
        self.drop_read_bytes();
        // A record that is longer than the buffer needs more room, so the buffer doubles until the record fits.
        let twice_unread = 2 * self.unread().len();
        self.buffer.resize(self.buffer.len().max(size).max(twice_unread), 0);
        let read = self.source.as_mut().map_or(0, |source| source.fill(&mut self.buffer[self.end..]));
        self.end += read;
        // The source fills all the room that it is given, unless it has ended.
        if self.end < self.buffer.len() {
            self.source = None;
        }
        read > 0
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.skip_white_space();
        self.unread().first().copied()
    }

    fn skip_white_space(&mut self) {
        loop {
            self.at = self.end - self.unread().trim_ascii_start().len();
            if self.at < self.end || !self.fill(BUFFER) {
                return;
            }
        }
    }

    /// Moves to the next `marker` after the present byte, or to the end. False at the end.
    fn skip_to(&mut self, marker: &[u8]) -> bool {
        self.at = self.end.min(self.at + 1);
        loop {
            if let Some(found) = memmem::find(self.unread(), marker) {
                self.at += found;
                return true;
            }
            // Keep the last bytes, since the marker may start in them.
            self.at = self.at.max(self.end.saturating_sub(marker.len()));
            if !self.fill(BUFFER) {
                self.at = self.end;
                return false;
            }
        }
    }

    /// Parses the value at the first unread byte, and reads more while it is incomplete and within the limit on size.
    /// It does not move past the value.
    fn parse(&mut self, mode: ParseMode) -> Stop {
        // The first JSON ends the preamble.
        self.is_in_preamble = false;
        loop {
            let available = self.end - self.at;
            let stop = self.tape.parse(&self.buffer[self.at..self.at + available.min(LARGEST_RECORD)], mode);
            if stop != Stop::Incomplete || available >= LARGEST_RECORD || !self.fill(BUFFER) {
                return stop;
            }
        }
    }

    /// Reads records until a long run of them have had a line each, so that the caller can share the rest between
    /// threads. Once the source has ended, it reads all that is left.
    fn read_until_line_delimited(&mut self, intake: &mut Intake) {
        let mut whole_lines = 0;
        while let Some(byte) = self.peek() {
            if whole_lines >= LINES_BEFORE_SHARING && !self.at_end() {
                return;
            }
            let was_one_line_record = match byte {
                b'{' => self.read_top_object(intake),
                b'[' if opens_list(self.ahead()) => {
                    self.read_top_list(intake);
                    false
                }
                // An object that was saved as a string.
                b'"' if self.ahead().starts_with(b"\"{\\\"") => self.read_top_object(intake),
                _ => self.read_prefixed_line(intake),
            };
            whole_lines = if was_one_line_record { whole_lines + 1 } else { 0 };
        }
    }

    /// The unread bytes, refilled if they are too few to tell how a line starts.
    fn ahead(&mut self) -> &[u8] {
        if self.unread().len() < LOOKAHEAD {
            self.fill(BUFFER);
        }
        self.unread()
    }

    fn rest_of_line(&mut self) -> &[u8] {
        let ahead = self.ahead();
        &ahead[..memchr(b'\n', ahead).unwrap_or(ahead.len())]
    }

    /// Reads a line that does not start with JSON, such as `node-name {…}`. One with no object in it is rejected,
    /// unless it is preamble or markup. True if a record was read, and the line ends with it.
    fn read_prefixed_line(&mut self, intake: &mut Intake) -> bool {
        let is_before_json = self.is_in_preamble;
        let line = self.rest_of_line();
        let is_preamble = is_before_json && !looks_like_end_of_record(line);
        let is_harmless = is_preamble || is_markup(line);
        let Some(prefix_length) = object_after_prefix(line) else {
            if !is_harmless {
                intake.collector.reject_without_recognising("it is not JSON".into());
                intake.assign_position(|| self.position(None));
            }
            self.skip_to(b"\n");
            return false;
        };
        self.at += prefix_length;
        let ends_line = self.read_top_object(intake);
        let after = self.rest_of_line();
        // Text after the record is skipped, unless it may hold another.
        if !after.contains(&b'{') {
            let length = after.len();
            self.at += length;
        }
        ends_line
    }

    /// Reads a record, or an object that holds lists of them. True if it was a record with a line to itself.
    fn read_top_object(&mut self, intake: &mut Intake) -> bool {
        let mut mode = ParseMode::UpToList;
        let mut stop = self.parse(mode);
        if let Stop::End(length) = stop {
            let is_whole_line = self.is_whole_line(length);
            self.take(length, None, intake);
            return is_whole_line;
        }
        while let Stop::List { at, depth } = stop {
            self.at += at;
            let is_closed = self.read_list(intake);
            if !is_closed {
                return false;
            }
            mode = ParseMode::AfterList(depth);
            stop = self.parse(mode);
        }
        match stop {
            // This is the rest of an object whose lists have been read.
            Stop::End(length) => self.at += length,
            broken => self.skip_broken_object(broken, mode, intake),
        }
        false
    }

    /// Whether the next `length` bytes have no line feed in them, and one is among the two bytes after them.
    fn is_whole_line(&self, length: usize) -> bool {
        let unread = self.unread();
        let with_line_end = &unread[..unread.len().min(length + b"\r\n".len())];
        memchr(b'\n', with_line_end).is_some_and(|line_feed| line_feed >= length)
    }

    /// Rejects the object whose parsing ended in `stop`, and moves to where the next may start.
    fn skip_broken_object(&mut self, stop: Stop, mode: ParseMode, intake: &mut Intake) {
        let is_unfinished_last_line =
            stop == Stop::Incomplete && self.at_end() && !self.unread().trim_ascii_end().contains(&b'\n');
        // In `AfterList` mode, the broken text is only the end of a wrapper, as in `{"Records": […], "next": …`.
        let is_record = mode == ParseMode::UpToList;
        // Both are rejected, but only an unfinished record gets the file reported as perhaps still being written.
        intake.collector.summary.torn |= is_record && is_unfinished_last_line;
        // A pretty-printed object has many lines, and the next object starts at a brace in the first column.
        let is_pretty_printed = matches!(self.unread(), [b'{', b'\r' | b'\n', ..]);
        self.reject(stop, None, intake);
        self.skip_to(if is_pretty_printed { b"\n{" } else { b"\n" });
    }

    /// Reads a list that is inside nothing else. One that starts with a plain string is a row of a table, and any other
    /// holds records.
    fn read_top_list(&mut self, intake: &mut Intake) {
        let is_row = self.unread().starts_with(b"[\"") && !self.unread().starts_with(b"[\"{");
        if is_row && let Stop::End(length) = self.parse(ParseMode::Value) {
            return self.take(length, None, intake);
        }
        self.at += 1;
        self.read_list(intake);
    }

    /// Reads the elements of a list and its closing bracket. False if that was never found.
    fn read_list(&mut self, intake: &mut Intake) -> bool {
        let is_empty = self.peek() == Some(b']');
        if is_empty {
            intake.collector.summary.recognised = true;
            self.at += 1;
            return true;
        }
        // Records start alike, so the first one's opening finds the record after a broken one.
        let mut opening: Option<Vec<u8>> = None;
        for number_in_list in 1.. {
            self.skip_white_space();
            if opening.is_none() {
                opening = self.opening_of_record();
            }
            let stop = match self.read_element(number_in_list, intake) {
                Ok(AfterElement::Comma) => continue,
                Ok(AfterElement::EndOfList) => return true,
                Err(stop) => stop,
            };
            let lacks_only_comma = matches!(stop, Stop::Malformed { at: 0, .. }) && self.unread().starts_with(b"{");
            self.reject(stop, Some(number_in_list), intake);
            if lacks_only_comma {
                continue;
            }
            let has_next_record = self.skip_to(opening.as_deref().unwrap_or(b"\n{"));
            if !has_next_record {
                break;
            }
        }
        false
    }

    /// Reads one element of a list, and the comma or closing bracket after it.
    fn read_element(&mut self, number_in_list: u64, intake: &mut Intake) -> Result<AfterElement, Stop> {
        match self.parse(ParseMode::Value) {
            Stop::End(length) => self.take(length, Some(number_in_list), intake),
            stop => return Err(stop),
        }
        let after = match self.peek() {
            Some(b',') => AfterElement::Comma,
            Some(b']') => AfterElement::EndOfList,
            Some(_) => return Err(Stop::Malformed { at: 0, cause: "expected a comma after the record" }),
            None => return Err(Stop::Incomplete),
        };
        self.at += 1;
        Ok(after)
    }

    /// How the next record starts, up to the colon after its first key.
    fn opening_of_record(&self) -> Option<Vec<u8>> {
        let unread = self.unread();
        let colon = memchr(b':', &unread[..unread.len().min(LONGEST_OPENING)])?;
        Some(unread[..=colon].to_vec())
    }

    /// Hands on the value that was just parsed, which is the next `length` bytes. `number_in_list` is for messages,
    /// and is `None` for a value that is in no list.
    fn take(&mut self, length: usize, number_in_list: Option<u64>, intake: &mut Intake) {
        match simdutf8::basic::from_utf8(&self.unread()[..length]) {
            Ok(text) => unwrap::take_json(self.tape.root(text), intake),
            Err(_) => self.reject_with("it is not UTF-8 text; save the file as UTF-8".into(), intake),
        }
        intake.assign_position(|| self.position(number_in_list));
        self.at += length;
    }

    /// Rejects the record at the first unread byte, whose parsing ended in `stop`.
    fn reject(&mut self, stop: Stop, number_in_list: Option<u64>, intake: &mut Intake) {
        let cause = match stop {
            Stop::Malformed { at, cause } => format!("malformed JSON {at} bytes in: {cause}"),
            Stop::TooDeep => format!("it is nested past the limit of {DEEPEST} levels"),
            _ if self.unread().len() >= LARGEST_RECORD => {
                // It is too large to look into, so it must not be dismissed as no log.
                intake.collector.summary.recognised = true;
                format!("it is larger than the limit of {} MiB", LARGEST_RECORD >> 20)
            }
            _ => "the file ends before the JSON does".into(),
        };
        self.reject_with(cause, intake);
        intake.assign_position(|| self.position(number_in_list));
    }

    /// Rejects the text at the first unread byte. An audit log's key near it shows that the input is a damaged log.
    fn reject_with(&self, cause: String, intake: &mut Intake) {
        let nearby = &self.buffer[self.at.saturating_sub(NEARBY_BEFORE)..self.end.min(self.at + NEARBY_AFTER)];
        intake.collector.summary.recognised |= has_audit_key(nearby);
        intake.collector.reject_without_recognising(cause);
    }
}
