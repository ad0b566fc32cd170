//! Checks one JSON value against the whole grammar, and notes where each of its parts is.

use super::Node;
use super::scan::{Portable, Scan};

pub const DEEPEST: usize = 256;

/// Members that hold a whole file's records. They are streamed, not parsed as one value.
const LISTS: [&[u8]; 7] = [b"Records", b"records", b"Events", b"events", b"items", b"value", b"entries"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    Array,
    String,
    EscapedString,
    /// A number, `true` or `false`.
    Literal,
    Null,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    /// For a string or literal, its bytes, without quotes. For an object or array, `end` is the token after its last.
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Value,
    /// Stop where a list of records opens.
    UpToList,
    /// As `UpToList`, starting just after a list that was inside this many objects.
    AfterList(usize),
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
}

impl Tape {
    /// Parses `text` as exactly one value.
    pub fn parse_whole<'a>(&'a mut self, text: &'a str) -> Option<Node<'a>> {
        match self.parse(text.as_bytes(), Mode::Value) {
            Stop::End(end) if text[end..].trim_ascii().is_empty() => Some(self.root(text)),
            _ => None,
        }
    }

    /// The value last parsed, given the text that it was parsed from.
    pub fn root<'a>(&'a self, text: &'a str) -> Node<'a> {
        Node::new(text, &self.tokens)
    }

    pub(super) fn parse(&mut self, text: &[u8], mode: Mode) -> Stop {
        #[cfg(target_arch = "x86_64")]
        if let Some(wide) = super::scan::Avx2::detect() {
            #[target_feature(enable = "avx2,bmi1")]
            fn with_avx2(tokens: &mut Vec<Token>, text: &[u8], mode: Mode, wide: super::scan::Avx2) -> Stop {
                Parser { text, at: 0, scan: wide }.run(tokens, mode).unwrap_or_else(|stop| stop)
            }
            // SAFETY: `detect` found both features.
            return unsafe { with_avx2(&mut self.tokens, text, mode, wide) };
        }
        Parser { text, at: 0, scan: Portable }.run(&mut self.tokens, mode).unwrap_or_else(|stop| stop)
    }
}

struct Parser<'a, S> {
    text: &'a [u8],
    at: usize,
    scan: S,
}

impl<S: Scan> Parser<'_, S> {
    #[inline(always)]
    fn run(mut self, tokens: &mut Vec<Token>, mode: Mode) -> Result<Stop, Stop> {
        tokens.clear();
        // While a container is open, its token's `start` is the container around it.
        let mut depth = if let Mode::AfterList(depth) = mode { depth } else { 0 };
        tokens.resize(depth, Token { start: 0, end: 0, kind: Kind::Object });
        let (mut open, mut in_object, mut wants_value) = (depth.saturating_sub(1), depth > 0, depth == 0);
        loop {
            if wants_value {
                match self.peek()? {
                    b'"' => tokens.push(self.string()?),
                    byte @ (b'{' | b'[') => {
                        self.at += 1;
                        if byte == b'[' && mode != Mode::Value && in_object && self.opens_list(tokens, open, depth) {
                            return Ok(Stop::List { at: self.at, depth });
                        }
                        if depth == DEEPEST {
                            return Err(Stop::TooDeep);
                        }
                        in_object = byte == b'{';
                        let kind = if in_object { Kind::Object } else { Kind::Array };
                        tokens.push(Token { start: open as u32, end: 0, kind });
                        (open, depth) = (tokens.len() - 1, depth + 1);
                        if self.peek()? != closer(in_object) {
                            if in_object {
                                tokens.push(self.key()?);
                            }
                            continue;
                        }
                    }
                    _ => tokens.push(self.literal()?),
                }
            }
            if depth == 0 {
                return Ok(Stop::End(self.at));
            }
            let byte = self.peek()?;
            wants_value = byte == b',';
            if wants_value {
                self.at += 1;
                if in_object {
                    tokens.push(self.key()?);
                }
            } else if byte == closer(in_object) {
                self.at += 1;
                tokens[open].end = tokens.len() as u32;
                (open, depth) = (tokens[open].start as usize, depth - 1);
                in_object = tokens[open].kind == Kind::Object;
            } else {
                return Err(self.malformed("expected a comma or a closing bracket"));
            }
        }
    }

    fn opens_list(&self, tokens: &[Token], open: usize, depth: usize) -> bool {
        let name = |token: &Token| self.text.get(token.start as usize..token.end as usize).unwrap_or_default();
        (depth == 1 || depth == 2 && name(&tokens[open - 1]) == b"body")
            && tokens.last().is_some_and(|key| LISTS.contains(&name(key)))
    }

    fn malformed(&self, cause: &'static str) -> Stop {
        Stop::Malformed { at: self.at, cause }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match self.text.get(self.at) {
                Some(&byte) if byte > b' ' => return Ok(byte),
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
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
        let (start, mut kind) = (self.at + 1, Kind::String);
        self.at = start;
        loop {
            self.at = self.scan.special(self.text, self.at);
            match self.text.get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(Token { start: start as u32, end: self.at as u32 - 1, kind });
                }
                Some(b'\\') => {
                    self.at += match &self.text[self.at + 1..] {
                        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                        [b'u', code @ ..] if code.len() < 4 => return Err(Stop::Incomplete),
                        [b'u', code @ ..] if code[..4].iter().all(u8::is_ascii_hexdigit) => 6,
                        [] => return Err(Stop::Incomplete),
                        _ => return Err(self.malformed("an unknown escape in a string")),
                    };
                    kind = Kind::EscapedString;
                }
                Some(_) => return Err(self.malformed("a string is not closed")),
                None => return Err(Stop::Incomplete),
            }
        }
    }

    #[inline(always)]
    fn literal(&mut self) -> Result<Token, Stop> {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let (length, kind) = match rest {
            [b'n', b'u', b'l', b'l', ..] => (4, Kind::Null),
            [b't', b'r', b'u', b'e', ..] => (4, Kind::Literal),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Kind::Literal),
            _ => {
                let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
                let length = rest.iter().position(|byte| !in_word(byte)).ok_or(Stop::Incomplete)?;
                if !is_number(&rest[..length]) {
                    return Err(self.malformed("expected a value"));
                }
                (length, Kind::Literal)
            }
        };
        self.at += length;
        Ok(Token { start: start as u32, end: self.at as u32, kind })
    }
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
    let rest = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned));
    let rest = rest.and_then(|rest| rest.strip_prefix(b".").map_or(Some(rest), after_digits));
    match rest {
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => {
            after_digits(exponent) == Some(b"")
        }
        rest => rest == Some(b""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"a":[1,-0.5e+3,true,null,{}],"long text, longer than a vector":"x\n\u00e9\"y", "b" : {"c":[[]],"d":false}}"#;

    #[test]
    fn damaged_json_is_refused_exactly_when_serde_json_refuses_it() {
        let (mut random, mut tape, mut refused) = (fastrand::Rng::with_seed(2), Tape::default(), 0);
        for _ in 0..30_000 {
            let mut text = SAMPLE.to_owned();
            for _ in 0..random.usize(1..3) {
                let (at, junk) =
                    (random.usize(..text.len()), random.choice("{}[]\",:\\ 0-.eut\n\x01".chars()).unwrap());
                text.replace_range(at..at + random.usize(..2), &junk.to_string()[..random.usize(..2)]);
            }
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(tape.parse_whole(&text).is_some(), valid, "{text}");
            refused += usize::from(!valid);
        }
        assert!((5_000..25_000).contains(&refused));
    }

    #[test]
    fn any_beginning_of_a_value_asks_for_more() {
        for end in 0..SAMPLE.len() {
            assert_eq!(Tape::default().parse(&SAMPLE.as_bytes()[..end], Mode::Value), Stop::Incomplete, "{end}");
        }
    }
}
