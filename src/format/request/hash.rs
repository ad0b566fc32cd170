//! A hash that is equal for equal requests. Stores keep it, so it must not change.
//!
//! It is a sum over the values, each hashed with its path. So the order of keys does not matter, nor their case, nor
//! whether a tool has dropped the empty ones or turned a number into text.

use std::num::NonZeroU64;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::value::{Members, ParsedValue, Value, is_surely_scalar};
use crate::model::outline::PlainKey;

/// Text inside text could nest without end. What lies deeper is unknown.
const DEEPEST: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestHash(u64);

impl RequestHash {
    /// The hash of a request that has only this parameter.
    pub fn of_parameter(key: &str, value: &str) -> RequestHash {
        RequestHash(xxh3_64_with_seed(value.as_bytes(), Path::of(key).0))
    }

    /// The hash of a resource's name or a URI's path, which counts as a parameter with no key.
    pub fn of_resource(name: &str) -> RequestHash {
        RequestHash::of_parameter("", name)
    }

    /// Combines the hashes of two parts of a request. Their order does not matter.
    pub fn plus(self, more: RequestHash) -> RequestHash {
        RequestHash(self.0.wrapping_add(more.0))
    }

    /// The hash that is stored, which covers the operation too.
    pub fn of_operation(self, operation: &str) -> Option<NonZeroU64> {
        NonZeroU64::new(xxh3_64_with_seed(operation.as_bytes(), self.0))
    }
}

/// Each byte of a key in lower case. Zero for punctuation.
const LETTERS: [u8; 256] = {
    let mut letters = [0; 256];
    let mut at = 0;
    while at < letters.len() {
        let byte = at as u8;
        if byte.is_ascii_alphanumeric() || !byte.is_ascii() {
            letters[at] = byte.to_ascii_lowercase();
        }
        at += 1;
    }
    letters
};

/// A hash of the keys and indexes that lead to a value.
#[derive(Clone, Copy, Default, PartialEq)]
struct Path(u64);

impl Path {
    const fn of(key: &str) -> Path {
        Path(0).member(key)
    }

    /// The path extended by `key`, ignoring its case and punctuation.
    #[inline(always)]
    const fn member(self, key: &str) -> Path {
        let mut path = self;
        let mut rest = key.as_bytes();
        while let [byte, more @ ..] = rest {
            let letter = LETTERS[*byte as usize];
            if letter != 0 {
                path = path.step(letter as u64);
            }
            rest = more;
        }
        path
    }

    fn item(self, index: u64) -> Path {
        // Past every byte, so that an index is never the same step as a letter.
        self.step(256 + index)
    }

    /// FNV-1a's step. The hash of the value mixes it well.
    const fn step(self, with: u64) -> Path {
        Path((self.0 ^ with).wrapping_mul(0x0100_0000_01b3))
    }
}

pub fn of_value(value: Value) -> Option<RequestHash> {
    let depth = 0;
    hash_value(value, Path::default(), depth)
}

/// Hashes a request's top-level parameters, without what a client generates for each call. `None` if any value is
/// hidden.
pub fn of_members(members: Members) -> Option<RequestHash> {
    const REQUEST_ID: Path = Path::of("requestId");
    const SESSION_NAME: Path = Path::of("roleSessionName");
    // The parameters are one level inside the request.
    let depth = 1;
    let mut total = RequestHash::default();
    for (key, value) in members.clone() {
        let parameter_hash = match Path::of(key) {
            // Beside other parameters, it is a client token. Alone, it is what the call asks about.
            REQUEST_ID if members.clone().count() > 1 => continue,
            SESSION_NAME => RequestHash::of_parameter(key, &without_generated_part(&value.text())),
            _ if is_volatile_key(key) => continue,
            path => hash_value(value, path, depth)?,
        };
        total = total.plus(parameter_hash);
    }
    Some(total)
}

/// Whether the key's value differs between requests that are otherwise the same: a client token, or what Kubernetes
/// changes in an object with every write.
#[inline(always)]
#[rustfmt::skip]
fn is_volatile_key(key: &str) -> bool {
    key.len() >= "clienttoken".len() && matches!(PlainKey::new(key).letters(),
        b"clienttoken" | b"clientrequesttoken" | b"idempotencytoken" | b"creatorrequestid" | b"callerreference"
        | b"resourceversion" | b"managedfields")
}

/// Adds up the hashes of all the plain values in `value`, each hashed with its path. `None` if any is hidden, or nested
/// too deep.
#[inline(always)]
fn hash_value(value: Value, path: Path, depth: usize) -> Option<RequestHash> {
    // A fast path for most values. Other text may be a printed object or list, such as `{a=1}`, and must be parsed.
    if !value.is_nested() {
        let text = value.text();
        if is_surely_scalar(&text) {
            return hash_scalar(&text, path);
        }
    }
    parse_and_hash(value, path, depth)
}

/// The slow case of [`hash_value`], for a value that may be an object or a list, even one written as text.
fn parse_and_hash(value: Value, path: Path, depth: usize) -> Option<RequestHash> {
    if depth > DEEPEST {
        return None;
    }
    value.with_parsed(|parsed| {
        let mut total = RequestHash::default();
        match parsed {
            ParsedValue::Object(members) => {
                for (key, member) in members {
                    if !is_volatile_key(key) {
                        total = total.plus(hash_value(member, path.member(key), depth + 1)?);
                    }
                }
            }
            ParsedValue::List(items) => {
                for (index, item) in items.enumerate() {
                    total = total.plus(hash_value(item, path.item(index as u64), depth + 1)?);
                }
            }
            ParsedValue::Scalar | ParsedValue::Malformed => total = hash_scalar(&value.text(), path)?,
        }
        Some(total)
    })
}

/// Whether `text` is what a log writes in place of a sensitive value.
pub fn is_hidden(text: &str) -> bool {
    matches!(text, "HIDDEN_DUE_TO_SECURITY_REASONS" | "***" | "<sensitiveDataRemoved>")
}

/// Hashes one value with its path, alike however a tool spelled it (`True`, `5.0`). An empty value adds nothing, and a
/// hidden one gives `None`.
#[inline]
fn hash_scalar(text: &str, path: Path) -> Option<RequestHash> {
    let plain = match text {
        "" => return Some(RequestHash::default()),
        _ if is_hidden(text) => return None,
        "True" => "true",
        "False" => "false",
        _ => text.strip_suffix(".0").filter(|whole| whole.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or(text),
    };
    Some(RequestHash(xxh3_64_with_seed(plain.as_bytes(), path.0)))
}

/// A session's name without its long numbers and UUIDs: `sdk-1773133200123` gives `sdk`. SDKs add those from the time
/// or at random, and get the same credentials whatever they are.
fn without_generated_part(name: &str) -> String {
    let is_hex_or_dash = |character: char| character.is_ascii_hexdigit() || character == '-';
    let mut kept = String::with_capacity(name.len());
    // Each piece is a run of hex digits and dashes, perhaps empty, and then at most one other character. `sdk-177`
    // gives `s`, `dk` and `-177`.
    for piece in name.split_inclusive(|character| !is_hex_or_dash(character)) {
        let hex_run = piece.trim_end_matches(|character| !is_hex_or_dash(character));
        let after_run = &piece[hex_run.len()..];
        if !looks_generated(hex_run) {
            kept.push_str(hex_run);
        }
        kept.push_str(after_run);
    }
    kept
}

/// Whether a run of hex digits and dashes is like a timestamp or a UUID.
fn looks_generated(hex_run: &str) -> bool {
    const SHORTEST_GENERATED: usize = 8;
    // A run of only the letters `a` to `f` may be part of a word.
    let has_decimal_digit = hex_run.contains(|character: char| character.is_ascii_digit());
    has_decimal_digit && hex_run.split('-').any(|group| group.len() >= SHORTEST_GENERATED)
}
