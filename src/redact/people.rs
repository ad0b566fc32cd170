//! Where a text names a user, and whether a user's name could be a person's.

use std::sync::LazyLock;

use regex::Regex;

use super::patterns::{WORD, pattern};
use crate::model::{Set, is_opaque_id};

/// Shorter ones may be a staff number, or a name without its vowels.
const SHORTEST_ID: usize = 8;
/// As in `runner-01`.
const LONGEST_NUMBER: usize = 3;
/// What follows "for user" where a message names nobody.
const STOP_WORDS: [&str; 10] = ["and", "at", "in", "is", "not", "of", "on", "or", "to", "with"];

/// The last group that took part has the name.
pub static USER_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let before_name =
        r"[:/](?:user|mfa)/|federated-user/|assumed-role/[\w+=,.@-]+/|:dbuser:[\w-]+/|/subject/|\busers/|\buser:";
    let in_path = format!(r"(?:{before_name})([\w+=,.@/-]*\w)");
    let before_quote = r"(?i:\b(?:users?|client|caller|identity)(?:\.[\w.]+)?(?: with (?:the )?name)?:? )";
    let in_quotes = format!(r#"{before_quote}(?:\\?"([^"\\]+)|'([^']+(?:'\w[^']*)*))"#);
    let in_words = r"(?i:\b(?:user with (?:the )?name|(?:for|on resource:) user) )([\w+=,.@-]*\w)";
    pattern(&format!("{in_path}|{in_quotes}|{in_words}"))
});

/// Words that programs' accounts are named with, and people are not.
static TECHNICAL: LazyLock<Set<&str>> = LazyLock::new(|| include_str!("technical.txt").split_whitespace().collect());

fn is_hex_number(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a word looks like the random suffix of a Kubernetes name: five characters, none of them a vowel.
fn is_random_suffix(word: &str) -> bool {
    word.len() == 5 && word.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte))
}

/// Whether a user's name has more in it than technical words, ids, and the name of one of `programs`. `name` is in
/// lower case.
pub fn may_be_person(name: &str, programs: &Set<String>) -> bool {
    let is_providers_own = name.starts_with("system:") || name.ends_with(".amazonaws.com");
    if is_providers_own || is_opaque_id(name) || STOP_WORDS.contains(&name) {
        return false;
    }
    let without_instance_prefix = name.strip_prefix("i-").unwrap_or(name);
    if is_impersonal(without_instance_prefix) {
        return false;
    }
    !programs.iter().any(|program| is_named_after(name, program))
}

/// Whether `name` is `program` with only technical words and ids around it, as `acme-backup` is for `acme`.
fn is_named_after(name: &str, program: &str) -> bool {
    const TECHNICAL_WORD: &str = "-app-";
    name.contains(program) && is_impersonal(&name.replace(program, TECHNICAL_WORD))
}

/// Whether every word is technical, a small number, or part of an id.
fn is_impersonal(name: &str) -> bool {
    let words = || WORD.find_iter(name).map(|word| word.as_str());
    let has_id = words().any(|word| word.len() >= SHORTEST_ID && is_hex_number(word));
    let is_part_of_id = |word: &str| has_id && (is_hex_number(word) || is_random_suffix(word));
    words().all(|word| TECHNICAL.contains(word) || is_small_number(word) || is_part_of_id(word))
}

fn is_small_number(word: &str) -> bool {
    word.len() <= LONGEST_NUMBER && word.bytes().all(|byte| byte.is_ascii_digit())
}
