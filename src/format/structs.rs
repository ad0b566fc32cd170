//! Nested values as tools print them: Athena's `{key=value}` and PowerShell's `@{key=value; …}`, in which nothing is quoted
//! or escaped, and the `{'key': 'value'}` of Python and DuckDB, the `{"key"=>"value"}` of Ruby and the `Row(key='value')`
//! of Spark. One level is split at a time.

use std::borrow::Cow;

/// Each part's key, which is empty in a list, and its value.
pub type Parts<'a> = Vec<(&'a str, Cow<'a, str>)>;

#[derive(Clone, Copy)]
struct Notation {
    separator: u8,
    has_quotes: bool,
    /// Whether values nest in round brackets too.
    has_parentheses: bool,
}

const BARE: Notation = Notation { separator: b',', has_quotes: false, has_parentheses: false };
const QUOTED: Notation = Notation { has_quotes: true, ..BARE };

/// Whether `text` starts as a struct or a list does.
pub fn starts_nested_value(text: &str) -> bool {
    ["{", "[", "@{", "Row("].iter().any(|opening| text.starts_with(opening))
}

/// Splits one level of a printed struct or list, such as `{a=1, b=2}`, into keys and values. `None` unless `text` is a
/// whole one.
pub fn split(text: &str) -> Option<Parts<'_>> {
    let between = |open: &str, close: char| text.strip_prefix(open)?.strip_suffix(close).map(str::trim);
    if let Some(list) = between("[", ']') {
        return Some(items(list));
    }
    if let Some(row) = between("Row(", ')') {
        return members(row, Notation { has_parentheses: true, ..QUOTED }, bare_member);
    }
    if let Some(table) = between("@{", '}') {
        return members(table, Notation { separator: b';', ..BARE }, bare_member);
    }
    match between("{", '}')? {
        quoted if quoted.starts_with(['\'', '"']) => members(quoted, QUOTED, quoted_member),
        bare => members(bare, BARE, bare_member),
    }
}

/// Splits the text between a list's brackets into items with empty keys. How the first starts tells the notation.
fn items(list: &str) -> Parts<'_> {
    let has_parentheses = list.starts_with("Row(");
    let has_quotes = has_parentheses || list.trim_start_matches(['{', '[']).starts_with(['\'', '"']);
    let notation = Notation { has_quotes, has_parentheses, ..BARE };
    // Unlike a member, an item may start with anything.
    pieces(list, notation, |_| true).map(|item| ("", unquoted(item, has_quotes))).collect()
}

/// Splits the text between a struct's brackets into keys and values. `split_pair` parses one pair. `None` if any piece
/// is not a pair.
#[inline]
fn members<'a>(
    text: &'a str,
    notation: Notation,
    split_pair: impl Fn(&str) -> Option<(&str, &str)>,
) -> Option<Parts<'a>> {
    let mut parts = Vec::with_capacity(USUAL_MEMBERS);
    for piece in pieces(text, notation, |next| split_pair(next).is_some()) {
        let (key, value) = split_pair(piece)?;
        parts.push((key, unquoted(value, notation.has_quotes)));
    }
    Some(parts)
}

/// Room for the members of an identity, which every row has.
const USUAL_MEMBERS: usize = 12;
/// No key is longer, so that looking for one costs little.
const LONGEST_KEY: usize = 200;

/// The key and the value of `key=value`.
fn bare_member(text: &str) -> Option<(&str, &str)> {
    let in_key = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'/' | b':' | b'@');
    let (key, rest) = text.split_at(text.bytes().take(LONGEST_KEY).take_while(in_key).count());
    if key.is_empty() {
        return None;
    }
    Some((key, rest.strip_prefix('=')?))
}

/// The key and the value of `'key': value` or `"key" => value`.
fn quoted_member(text: &str) -> Option<(&str, &str)> {
    let quote = text.bytes().next().filter(|byte| b"'\"".contains(byte))?;
    let from_key = &text[1..];
    let key_length = from_key.bytes().take(LONGEST_KEY).position(|byte| byte == quote)?;
    let after_key = from_key[key_length + 1..].trim_start();
    let value = after_key.strip_prefix(':').or_else(|| after_key.strip_prefix("=>"))?;
    Some((&from_key[..key_length], value.trim_start()))
}

/// Cuts at each separator and space that is outside brackets and quotes, if `starts_piece` accepts what follows. The
/// space is required because an unquoted value may hold `,` and `=`, as in `arn=role/team=red,type=Root`.
fn pieces(mut rest: &str, notation: Notation, starts_piece: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let length = first_piece_length(rest, notation, &starts_piece);
        let piece = &rest[..length];
        rest = rest.get(length + ", ".len()..).unwrap_or("");
        Some(piece)
    })
}

/// The length of `text` up to the first separator that is outside brackets and quotes, and is followed by a space and
/// by text that `starts_piece` accepts. The whole length if there is none.
#[inline]
fn first_piece_length(text: &str, notation: Notation, starts_piece: impl Fn(&str) -> bool) -> usize {
    let Notation { separator, has_quotes, has_parentheses } = notation;
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut depth = 0usize;
    while at < bytes.len() {
        // Without quotes only three bytes matter, so the rest can be skipped quickly.
        if !has_quotes {
            let Some(skipped) = memchr::memchr3(b'{', b'}', separator, &bytes[at..]) else { return bytes.len() };
            at += skipped;
        }
        match bytes[at] {
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            b'[' if has_quotes => depth += 1,
            b']' if has_quotes => depth = depth.saturating_sub(1),
            b'(' if has_parentheses => depth += 1,
            b')' if has_parentheses => depth = depth.saturating_sub(1),
            // A quote in the middle of a word, as in `it's`, opens no string.
            b'\'' | b'"' if has_quotes && (at == 0 || b" {[:>=".contains(&bytes[at - 1])) => {
                at += quoted_length(&bytes[at..]) - 1
            }
            byte if byte == separator && depth == 0 && text[at + 1..].strip_prefix(' ').is_some_and(&starts_piece) => {
                break;
            }
            _ => {}
        }
        at += 1;
    }
    at
}

/// The length of the string that `text` starts with, quotes included. A quote inside is doubled or follows a backslash.
fn quoted_length(text: &[u8]) -> usize {
    let quote = text[0];
    let mut at = 1;
    while at < text.len() {
        let is_doubled_quote = text[at] == quote && text.get(at + 1) == Some(&quote);
        if is_doubled_quote || text[at] == b'\\' {
            at += 2;
        } else if text[at] == quote {
            return at + 1;
        } else {
            at += 1;
        }
    }
    text.len()
}

fn unquoted(text: &str, has_quotes: bool) -> Cow<'_, str> {
    if !has_quotes {
        return text.into();
    }
    for quote in ['\'', '"'] {
        if let Some(inside) = text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return unescaped(inside, quote);
        }
    }
    text.into()
}

/// Undoes backslash escapes and doubled quotes in the text that stood between a pair of `quote`.
fn unescaped(inside: &str, quote: char) -> Cow<'_, str> {
    if !inside.contains([quote, '\\']) {
        return inside.into();
    }
    let mut plain = String::with_capacity(inside.len());
    let mut letters = inside.chars();
    while let Some(letter) = letters.next() {
        if letter != '\\' && letter != quote {
            plain.push(letter);
            continue;
        }
        match letters.next() {
            Some('n') if letter == '\\' => plain.push('\n'),
            Some(escaped) => plain.push(escaped),
            None => break,
        }
    }
    plain.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Option<String> {
        Some(split(text)?.iter().map(|(key, value)| format!("{key}:{value}")).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn inner_keys_commas_and_quotes_in_values_do_not_confuse_it() {
        let cases = [
            (
                "{a={b=1, c=2}, arn=role/team=red,type=Root, type=A, b}",
                "a:{b=1, c=2}|arn:role/team=red,type=Root|type:A, b",
            ),
            ("{'a': {'b': 1, 'c': '}'}, 'd': it's, 'e': 'x, \\'y\\': z'}", "a:{'b': 1, 'c': '}'}|d:it's|e:x, 'y': z"),
            ("{'a': \"it's\", 'b': 'it''s', 'c': ['x', 'y'], 'd': ''}", "a:it's|b:it's|c:['x', 'y']|d:"),
            ("{\"a\"=>\"1\", \"b\" => nil}", "a:1|b:nil"),
            ("[{arn=a, type=b}, {arn=c}]", ":{arn=a, type=b}|:{arn=c}"),
            ("['a, b', 'c']", ":a, b|:c"),
            ("Row(a=Row(b=1, c='), d=2'), e='x', f=None)", "a:Row(b=1, c='), d=2')|e:x|f:None"),
            ("[Row(a=1, b=2), Row(a=3)]", ":Row(a=1, b=2)|:Row(a=3)"),
            ("@{a=@{b=1; c=2}; d=x, e=y; f=}", "a:@{b=1; c=2}|d:x, e=y|f:"),
            ("{}", ""),
        ];
        for (text, parts) in cases {
            assert_eq!(shown(text).as_deref(), Some(parts), "{text}");
        }
        assert_eq!(["{a=1, b", "{words}", "plain"].map(shown), [None, None, None]);
    }
}
