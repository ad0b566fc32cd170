//! Checks one JSON value against the whole grammar, and notes where each of its parts is.
//!
//! Two things make it fast:
//! - *Marks* are a bitmap with a bit for each byte of text, set at quotes, backslashes and control characters. They are
//!   filled before a record is parsed, and then give the end of each string.
//! - A record's *opening* is its text up to the end of its first nested object or list, which in a log is usually the
//!   caller's identity. The *checkpoint* is the parser's state there. If the next record starts with the same bytes,
//!   parsing resumes from the checkpoint.
//!
//! A list that holds a whole file's records, as in `{"Records": [`, is *streamed*: parsing stops at its `[`, the caller
//! parses its items one by one, and [`ParseMode::AfterList`] then parses the text after its `]`.

use super::node::{Node, Token, TokenKind};
use super::scan::{Portable, Scan};

pub const DEEPEST: usize = 256;

/// How many of a record's first bytes get marks. The rest is scanned without them.
const LONGEST_MARKED: usize = 8 << 10;
/// An opening of more bytes is not kept.
const LONGEST_OPENING: usize = 8 << 10;
/// Bytes of marks beyond what the last record needed, since the next may be a little longer.
const SPARE_MARKS: usize = 24;

/// Members that hold a whole file's records. They are streamed, not parsed as one value.
const LISTS: [&[u8]; 9] =
    [b"Records", b"records", b"Events", b"events", b"items", b"value", b"entries", b"results", b"hits"];
/// Keys of an object that may stand between the top level and one of `LISTS`, as in `{"body": {"Records": [` or
/// Elasticsearch's `{"hits": {"hits": [`.
const LIST_WRAPPERS: [&[u8]; 2] = [b"body", b"hits"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseMode {
    Value,
    /// Stop where a list of records opens.
    UpToList,
    /// As `UpToList`, starting just after a list that was inside this many objects.
    AfterList(usize),
}

impl ParseMode {
    /// Whether parsing stops at a list such as `{"Records": [`, so that the caller can stream its items.
    #[inline(always)]
    fn stops_at_list_of_records(self) -> bool {
        self != ParseMode::Value
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// The value ends before this byte.
    End(usize),
    /// A list's elements start at this byte.
    List {
        at: usize,
        depth: usize,
    },
    /// The text ends inside the value.
    Incomplete,
    Malformed {
        at: usize,
        cause: &'static str,
    },
    TooDeep,
}

#[derive(Default)]
pub struct Tape {
    tokens: Vec<Token>,
    /// Room to mark a record a little longer than recent ones.
    marks: Vec<u8>,
    /// The last record's text up to `checkpoint`.
    opening: Vec<u8>,
    checkpoint: Option<Checkpoint>,
}

/// Just after the first of a record's members that is an object or a list.
#[derive(Clone, Copy)]
struct Checkpoint {
    at: usize,
    filled_tokens: usize,
    mode: ParseMode,
}

/// What one parse works on.
struct ParseArgs<'a> {
    text: &'a [u8],
    mode: ParseMode,
    tokens: &'a mut [Token],
    /// If it is set, parsing resumes from it. If not, parsing starts at the first byte and sets it on the way.
    checkpoint: &'a mut Option<Checkpoint>,
}

impl Tape {
    /// Parses `text` as exactly one value.
    pub fn parse_whole<'a>(&'a mut self, text: &'a str) -> Option<Node<'a>> {
        if text.is_empty() {
            return None;
        }
        match self.parse(text.as_bytes(), ParseMode::Value) {
            Stop::End(end) if text[end..].trim_ascii().is_empty() => Some(self.root(text)),
            _ => None,
        }
    }

    /// The value last parsed, given the text that it was parsed from.
    pub fn root<'a>(&'a self, text: &'a str) -> Node<'a> {
        Node::new(text, &self.tokens)
    }

    /// Parses the value that `text` starts with, and says where or why it stopped. If the text opens with the same
    /// bytes as the last record, their tokens are reused.
    pub fn parse(&mut self, text: &[u8], mode: ParseMode) -> Stop {
        let has_same_opening = self.checkpoint.is_some_and(|it| it.mode == mode) && text.starts_with(&self.opening);
        if has_same_opening {
            return self.parse_from_checkpoint(text, mode);
        }
        // With no checkpoint, the parser starts at the first byte and records a new one.
        self.checkpoint = None;
        let stop = self.parse_from_checkpoint(text, mode);
        let is_opening_too_long = self.checkpoint.is_some_and(|checkpoint| checkpoint.at > LONGEST_OPENING);
        // A long opening is not worth keeping, and text after a list is not the opening of a record.
        if is_opening_too_long || matches!(mode, ParseMode::AfterList(_)) {
            self.checkpoint = None;
        }
        self.opening.clear();
        self.opening.extend_from_slice(&text[..self.checkpoint.map_or(0, |it| it.at)]);
        stop
    }

    /// Parses from the checkpoint, or from the start if there is none, and grows `tokens` until the value fits.
    fn parse_from_checkpoint(&mut self, text: &[u8], mode: ParseMode) -> Stop {
        let first_checkpoint = self.checkpoint;
        // The parser gets `tokens` as a fixed slice, which is faster to fill than a `Vec`. In the rare case that the
        // slice is too short, `tokens` is enlarged and the value is parsed again.
        loop {
            // An attempt that ran out of tokens may have set the checkpoint.
            self.checkpoint = first_checkpoint;
            let args = ParseArgs { text, mode, tokens: &mut self.tokens, checkpoint: &mut self.checkpoint };
            if let Some(stop) = parse_into(args, &mut self.marks) {
                if let Stop::End(length) = stop {
                    self.fit_marks_to(length);
                }
                return stop;
            }
            self.tokens.resize((self.tokens.len() * 4).max(32), Token { start: 0, end: 0, kind: TokenKind::Null });
        }
    }

    /// Sizes `marks` for the next record, after one of `length` bytes. It grows at once, but shrinks by only a byte for
    /// each record, so that one short record does not leave the long ones after it without marks. It does shrink,
    /// because every parse fills all of it, even past the end of the record.
    #[inline]
    fn fit_marks_to(&mut self, length: usize) {
        // Each byte of marks covers eight of text.
        let wanted = length / 8 + SPARE_MARKS;
        let shrunk = self.marks.len().saturating_sub(1);
        self.marks.resize(wanted.max(shrunk).min(LONGEST_MARKED / 8), 0);
    }
}

/// Runs the parser with the fastest string scanner that the processor has. `marks` is room for the AVX2
/// scanner's bitmap. `None` if `args.tokens` is too short for the value.
fn parse_into(args: ParseArgs, marks: &mut [u8]) -> Option<Stop> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = super::scan::Avx2::detect() {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_avx2(args: ParseArgs, marks: &mut [u8], avx2: super::scan::Avx2) -> Option<Stop> {
            let at = args.checkpoint.map_or(0, |checkpoint| checkpoint.at);
            let scan = avx2.mark(args.text, at, marks);
            Parser { text: args.text, at, scan }.run(args)
        }
        // SAFETY: `detect` found these features.
        return unsafe { with_avx2(args, marks, avx2) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = marks;
    let at = args.checkpoint.map_or(0, |checkpoint| checkpoint.at);
    Parser { text: args.text, at, scan: Portable }.run(args)
}

/// Why `fill_tokens` returned, when it found nothing wrong with the text.
enum FillOutcome {
    ValueEnded { at: usize },
    ListOfRecordsOpened { at: usize, depth: usize },
    OutOfTokens,
}

/// Where in a value's structure the parser is.
struct ParseState {
    filled_tokens: usize,
    /// How many objects and lists are open.
    depth: usize,
    /// The index of the token of the innermost open object or list.
    container_index: usize,
    in_object: bool,
    /// A value comes next, and not a comma or a closing bracket.
    wants_value: bool,
}

impl ParseState {
    /// The state in which a parse starts: at a checkpoint, after a streamed list, or before a value. `None` if `tokens`
    /// is too short.
    #[inline(always)]
    fn initial(mode: ParseMode, checkpoint: Option<Checkpoint>, tokens: &mut [Token]) -> Option<ParseState> {
        if let Some(checkpoint) = checkpoint {
            // The opening's tokens are left from the last record, and only the outermost object is still open.
            let filled_tokens = checkpoint.filled_tokens;
            return Some(ParseState {
                filled_tokens,
                depth: 1,
                container_index: 0,
                in_object: true,
                wants_value: false,
            });
        }
        if let ParseMode::AfterList(depth) = mode
            && depth > 0
        {
            // The list was inside `depth` objects, which are still open. They began before this text, so each gets a
            // blank token, the innermost last.
            tokens.get_mut(..depth)?.fill(Token { start: 0, end: 0, kind: TokenKind::Object });
            let container_index = depth - 1;
            return Some(ParseState {
                filled_tokens: depth,
                depth,
                container_index,
                in_object: true,
                wants_value: false,
            });
        }
        Some(ParseState { filled_tokens: 0, depth: 0, container_index: 0, in_object: false, wants_value: true })
    }
}

struct Parser<'a, S> {
    text: &'a [u8],
    /// The next byte to read.
    at: usize,
    scan: S,
}

impl<S: Scan> Parser<'_, S> {
    /// Parses one value, and says where or why it stopped. `None` if `args.tokens` is too short for the value.
    #[inline(always)]
    fn run(self, args: ParseArgs) -> Option<Stop> {
        match self.fill_tokens(args) {
            Ok(FillOutcome::ValueEnded { at }) => Some(Stop::End(at)),
            Ok(FillOutcome::ListOfRecordsOpened { at, depth }) => Some(Stop::List { at, depth }),
            Ok(FillOutcome::OutOfTokens) => None,
            Err(fault) => Some(fault),
        }
    }

    /// Parses from `self.at`, which `parse_into` has already moved to the checkpoint if there is one. Fails if the text
    /// is malformed, incomplete or too deep.
    ///
    /// Each turn of the loop reads a value (with its key, in an object) if one is due, and then the comma or closing
    /// bracket after it. It is one function so that its state stays in registers.
    #[inline(always)]
    fn fill_tokens(mut self, ParseArgs { mode, tokens, checkpoint, .. }: ParseArgs) -> Result<FillOutcome, Stop> {
        let Some(state) = ParseState::initial(mode, *checkpoint, tokens) else { return Ok(FillOutcome::OutOfTokens) };
        let ParseState { mut filled_tokens, mut depth, mut container_index, mut in_object, mut wants_value } = state;
        loop {
            if wants_value {
                if in_object {
                    // A fast path for leading members like `"a":"b",`. The code below reads the member after them.
                    filled_tokens = self.read_compact_string_members(tokens, filled_tokens);
                }
                let Some([first, second]) = tokens.get_mut(filled_tokens..).and_then(<[Token]>::first_chunk_mut) else {
                    return Ok(FillOutcome::OutOfTokens);
                };
                // A member of an object takes two tokens, its key and its value. An item of a list takes one.
                let value = if in_object {
                    *first = self.key()?;
                    filled_tokens += 2;
                    second
                } else {
                    filled_tokens += 1;
                    first
                };
                match self.peek()? {
                    b'"' => *value = self.string()?,
                    byte @ (b'{' | b'[') => {
                        self.at += 1;
                        let kind = if byte == b'{' { TokenKind::Object } else { TokenKind::Array };
                        *value = Token::open_container(kind, container_index);
                        let may_stop_here = byte == b'[' && mode.stops_at_list_of_records() && in_object;
                        if may_stop_here
                            && opens_list_of_records(self.text, &tokens[..filled_tokens - 1], container_index, depth)
                        {
                            return Ok(FillOutcome::ListOfRecordsOpened { at: self.at, depth });
                        }
                        if depth == DEEPEST {
                            return Err(Stop::TooDeep);
                        }
                        container_index = filled_tokens - 1;
                        depth += 1;
                        in_object = byte == b'{';
                        // An empty container is closed below.
                        if self.peek()? != closer(in_object) {
                            continue;
                        }
                    }
                    _ => *value = self.literal()?,
                }
            }
            if depth == 0 {
                return Ok(FillOutcome::ValueEnded { at: self.at });
            }
            let byte = self.peek()?;
            wants_value = byte == b',';
            if !wants_value {
                if byte != closer(in_object) {
                    return Err(self.malformed("expected a comma or a closing bracket"));
                }
                tokens[container_index].end = filled_tokens as u32;
                container_index = tokens[container_index].parent();
                depth -= 1;
                in_object = tokens[container_index].kind == TokenKind::Object;
                // The record's first nested value has closed, so its opening ends here.
                if depth == 1 && in_object && checkpoint.is_none() {
                    *checkpoint = Some(Checkpoint { at: self.at + 1, filled_tokens, mode });
                }
            }
            self.at += 1;
        }
    }

    /// A fast path for runs of `"key":"value",` with no escape or space, which are most of a log. It stops at any other
    /// pair, or at the object's last, and returns the new count of filled tokens.
    #[inline(always)]
    fn read_compact_string_members(&mut self, tokens: &mut [Token], mut filled_tokens: usize) -> usize {
        let text = self.text;
        let scan = self.scan;
        let is_at = |at: usize, expected: &[u8; 3]| text.get(at..at + 3).is_some_and(|found| found == expected);
        let string = |start: usize, end: usize| Token { start: start as u32, end: end as u32, kind: TokenKind::String };
        if text.get(self.at) != Some(&b'"') {
            return filled_tokens;
        }
        while let Some([key, value]) = tokens.get_mut(filled_tokens..filled_tokens + 2) {
            let key_end = scan.find_special(text, self.at + 1);
            if !is_at(key_end, b"\":\"") {
                break;
            }
            let value_end = scan.find_special(text, key_end + 3);
            if !is_at(value_end, b"\",\"") {
                break;
            }
            (*key, *value) = (string(self.at + 1, key_end), string(key_end + 3, value_end));
            self.at = value_end + 2;
            filled_tokens += 2;
        }
        filled_tokens
    }

    #[inline(always)]
    fn malformed(&self, cause: &'static str) -> Stop {
        Stop::Malformed { at: self.at, cause }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match self.text.get(self.at) {
                Some(&byte) if byte > b' ' => return Ok(byte),
                Some(b' ' | b'\n' | b'\r' | b'\t') => {
                    std::hint::cold_path();
                    self.at += 1;
                }
                Some(_) => return Err(self.malformed("a control character")),
                None => return Err(Stop::Incomplete),
            }
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Token, Stop> {
        if self.peek()? != b'"' {
            return Err(self.malformed("expected a quoted key"));
        }
        let key = self.string()?;
        if self.peek()? != b':' {
            return Err(self.malformed("expected a colon"));
        }
        self.at += 1;
        Ok(key)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Token, Stop> {
        let start = self.at + 1;
        let mut kind = TokenKind::String;
        self.at = start;
        loop {
            self.at = self.scan.find_special(self.text, self.at);
            match self.text.get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(Token { start: start as u32, end: self.at as u32 - 1, kind });
                }
                Some(b'\\') => {
                    std::hint::cold_path();
                    self.at += match &self.text[self.at + 1..] {
                        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                        [b'u', code @ ..] if code.len() < 4 => return Err(Stop::Incomplete),
                        [b'u', code @ ..] if code[..4].iter().all(u8::is_ascii_hexdigit) => 6,
                        [] => return Err(Stop::Incomplete),
                        _ => return Err(self.malformed("an unknown escape in a string")),
                    };
                    kind = TokenKind::EscapedString;
                }
                Some(_) => return Err(self.malformed("a string is not closed")),
                None => return Err(Stop::Incomplete),
            }
        }
    }

    /// Reads `null`, `true`, `false` or a number.
    #[inline(always)]
    fn literal(&mut self) -> Result<Token, Stop> {
        let start = self.at;
        let rest = &self.text[self.at..];
        let (length, kind) = match rest {
            [b'n', b'u', b'l', b'l', ..] => (4, TokenKind::Null),
            [b't', b'r', b'u', b'e', ..] => (4, TokenKind::Literal),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, TokenKind::Literal),
            _ => {
                let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
                let length = rest.iter().position(|byte| !in_word(byte)).ok_or(Stop::Incomplete)?;
                if !is_number(&rest[..length]) {
                    return Err(self.malformed("expected a value"));
                }
                (length, TokenKind::Literal)
            }
        };
        self.at += length;
        Ok(Token { start: start as u32, end: self.at as u32, kind })
    }
}

/// Whether the array that is opening holds a whole file's records, as in `{"Records": [`. The last of `tokens` is its
/// key, and `tokens[container_index]` is the object that it is in.
fn opens_list_of_records(text: &[u8], tokens: &[Token], container_index: usize, depth: usize) -> bool {
    let name = |token: &Token| text.get(token.start as usize..token.end as usize).unwrap_or_default();
    let is_near_the_top = match depth {
        1 => true,
        // The token before an object is its key.
        2 => LIST_WRAPPERS.contains(&name(&tokens[container_index - 1])),
        _ => false,
    };
    is_near_the_top && tokens.last().is_some_and(|key| LISTS.contains(&name(key)))
}

fn closer(in_object: bool) -> u8 {
    if in_object { b'}' } else { b']' }
}

fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (digits > 0).then(|| &text[digits..])
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let after_integer = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned));
    let after_fraction = after_integer.and_then(|rest| rest.strip_prefix(b".").map_or(Some(rest), after_digits));
    match after_fraction {
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => {
            after_digits(exponent) == Some(b"")
        }
        rest => rest == Some(b""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"k":"v","":"","a":[1,-0.5e+3,true,null,{}],"long text, longer than a vector":"x\n\u00e9\"y", "b" : {"c":[[]],"d":false}}"#;

    #[test]
    fn damaged_json_is_refused_exactly_when_serde_json_refuses_it() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut tape = Tape::default();
        let mut refused = 0;
        for _ in 0..30_000 {
            let mut text = SAMPLE.to_owned();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..text.len());
                let junk = char::from(*random.choice(b"{}[]\",:\\ 0-.eut\n\x01").unwrap());
                text.replace_range(at..at + random.usize(..2), &junk.to_string()[..random.usize(..2)]);
            }
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            let parsed = tape.parse_whole(&text).map(Node::to_json);
            assert_eq!(parsed.is_some(), valid, "{text}");
            assert_eq!(parsed, Tape::default().parse_whole(&text).map(Node::to_json), "after another record");
            refused += usize::from(!valid);
        }
        assert!((5_000..25_000).contains(&refused));
    }

    #[test]
    fn any_beginning_of_a_value_asks_for_more() {
        for end in 0..SAMPLE.len() {
            assert_eq!(Tape::default().parse(&SAMPLE.as_bytes()[..end], ParseMode::Value), Stop::Incomplete, "{end}");
        }
    }
}
