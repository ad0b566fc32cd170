//! A place in a parsed record. What is missing reads as null, so lookups chain without checks.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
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
    /// For a string or literal, its bytes, without quotes. For an object or array, `start` is the index of its parent's
    /// token, and `end` is the token after its last.
    pub start: u32,
    pub end: u32,
    pub kind: TokenKind,
}

impl Token {
    /// The token of an object or array that has just opened inside the token at `parent`. Its `end` is set later.
    #[inline(always)]
    pub(super) fn open_container(kind: TokenKind, parent: usize) -> Token {
        Token { start: parent as u32, end: 0, kind }
    }

    /// For an object or array, the index of the token that it is in.
    #[inline(always)]
    pub(super) fn parent(self) -> usize {
        self.start as usize
    }

    #[inline(always)]
    fn is_container(self) -> bool {
        matches!(self.kind, TokenKind::Object | TokenKind::Array)
    }

    /// The index of the first token after this value and all that it holds. `index` is this token's own.
    #[inline(always)]
    fn index_after(self, index: usize) -> usize {
        if self.is_container() { self.end as usize } else { index + 1 }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Node<'a> {
    text: &'a str,
    tokens: &'a [Token],
    at: usize,
}

impl<'a> Node<'a> {
    pub(super) fn new(text: &'a str, tokens: &'a [Token]) -> Node<'a> {
        Node { text, tokens, at: 0 }
    }

    #[inline]
    fn kind(self) -> TokenKind {
        self.tokens.get(self.at).map_or(TokenKind::Null, |token| token.kind)
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.kind() == TokenKind::Null
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.kind() == TokenKind::Object
    }

    #[inline]
    pub fn is_list(self) -> bool {
        self.kind() == TokenKind::Array
    }

    /// The text of a string or literal as written, without its quotes.
    #[inline(always)]
    fn raw(self) -> &'a str {
        let token = self.tokens[self.at];
        &self.text[token.start as usize..token.end as usize]
    }

    /// Empty unless the node is a container of this kind.
    #[inline(always)]
    fn children(self, kind: TokenKind) -> Children<'a> {
        let end = if self.kind() == kind { self.tokens[self.at].end as usize } else { 0 };
        Children { next: Node { at: self.at + 1, ..self }, end }
    }

    #[inline]
    pub fn items(self) -> Children<'a> {
        self.children(TokenKind::Array)
    }

    /// Keys come as written, escapes and all.
    #[inline]
    pub fn members(self) -> Pairs<'a> {
        Pairs(self.children(TokenKind::Object))
    }

    /// Like `members`, but gives each key as bytes. Those are faster to slice and to match than a `str`.
    #[inline]
    pub fn byte_members(self) -> BytePairs<'a> {
        BytePairs(self.children(TokenKind::Object))
    }

    #[inline(always)]
    pub fn get(self, key: &str) -> Node<'a> {
        for (name, value) in self.byte_members() {
            if name == key.as_bytes() {
                return value;
            }
        }
        Node::default()
    }

    #[inline(always)]
    pub fn has(self, key: &str) -> bool {
        !self.get(key).is_null()
    }

    /// The JSON text from the end of `value`'s key to the start of this object's next key. It serves to recognise a
    /// value that was seen before. `None` if `value` is the object's last.
    pub fn source_of(self, value: Node) -> Option<&'a [u8]> {
        let after_object = self.tokens[self.at].index_after(self.at);
        let after_value = self.tokens[value.at].index_after(value.at);
        if after_value >= after_object {
            return None;
        }
        // Keys are strings, so their `start` and `end` are offsets in the text.
        let key = self.tokens[value.at - 1];
        let next_key = self.tokens[after_value];
        Some(&self.text.as_bytes()[key.end as usize..next_key.start as usize])
    }

    /// The value as JSON on one line, with its strings and numbers as they were written.
    pub fn to_json(self) -> String {
        let Some(token) = self.tokens.get(self.at) else { return "null".into() };
        let source = || &self.text[token.start as usize..token.end as usize];
        match token.kind {
            TokenKind::Null => "null".into(),
            TokenKind::Literal => source().into(),
            TokenKind::String | TokenKind::EscapedString => format!("\"{}\"", source()),
            TokenKind::Array => format!("[{}]", self.items().map(Node::to_json).collect::<Vec<_>>().join(",")),
            TokenKind::Object => {
                let member = |(_, value): (&[u8], Node)| {
                    let key = Node { at: value.at - 1, ..self };
                    format!("{}:{}", key.to_json(), value.to_json())
                };
                format!("{{{}}}", self.byte_members().map(member).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// The text of the member `key`.
    #[inline(always)]
    pub fn field(self, key: &str) -> Cow<'a, str> {
        self.get(key).text()
    }

    /// A string's content or a literal's spelling. Empty for anything else.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self.kind() {
            TokenKind::String | TokenKind::Literal => Cow::Borrowed(self.raw()),
            TokenKind::EscapedString => self.unescaped(),
            _ => Cow::Borrowed(""),
        }
    }

    /// Does `*place = self.text()`, but faster: that passes the value through the stack, and stalls the processor.
    #[inline(always)]
    pub fn read_into(self, place: &mut Cow<'a, str>) {
        match self.kind() {
            TokenKind::String | TokenKind::Literal => *place = Cow::Borrowed(self.raw()),
            _ => self.read_rare_into(place),
        }
    }

    #[cold]
    fn read_rare_into(self, place: &mut Cow<'a, str>) {
        *place = self.text();
    }

    #[cold]
    fn unescaped(self) -> Cow<'a, str> {
        let token = self.tokens[self.at];
        let quoted = &self.text[token.start as usize - 1..=token.end as usize];
        // Half of a surrogate pair, left where a field was cut, stays as written.
        serde_json::from_str(quoted).map_or(Cow::Borrowed(self.raw()), Cow::Owned)
    }
}

/// The tokens directly inside a container. Adapters such as `map` are not compiled in line here, and cost a tenth of ingest.
#[derive(Clone)]
pub struct Children<'a> {
    next: Node<'a>,
    end: usize,
}

#[derive(Clone)]
pub struct Pairs<'a>(Children<'a>);

pub struct BytePairs<'a>(Children<'a>);

/// How many tokens come before each child's value: none in a list, and its key in an object.
const NO_KEY: usize = 0;
const KEY: usize = 1;

impl<'a> Children<'a> {
    /// Steps to the next child's value, past its key if it has one. `key_tokens` is [`KEY`] or [`NO_KEY`].
    #[inline(always)]
    fn next_value(&mut self, key_tokens: usize) -> Option<Node<'a>> {
        if self.next.at >= self.end {
            return None;
        }
        let child = Node { at: self.next.at + key_tokens, ..self.next };
        self.next.at = child.tokens[child.at].index_after(child.at);
        Some(child)
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        self.next_value(NO_KEY)
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let value = self.0.next_value(KEY)?;
        Some((Node { at: value.at - 1, ..value }.raw(), value))
    }
}

impl<'a> Iterator for BytePairs<'a> {
    type Item = (&'a [u8], Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let value = self.0.next_value(KEY)?;
        let key = value.tokens[value.at - 1];
        Some((&value.text.as_bytes()[key.start as usize..key.end as usize], value))
    }
}
