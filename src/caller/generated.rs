//! Tells the ids that tools generate from the words that people choose.

/// Shorter ones, such as s3, ec2, k8s and v2, are words unless they are only digits.
const SHORTEST_ID: usize = 4;
/// With fewer characters, a lack of vowels may be an abbreviation's.
const SHORTEST_ID_WITHOUT_VOWELS: usize = 5;
const WORDS_WITHOUT_VOWELS: [&str; 6] = ["https", "pgsql", "mysql", "mssql", "rsync", "crypt"];
/// Fewer hex digits may spell a word, such as `facade`.
const SHORTEST_HASH: usize = 8;
const CDK_HASH_LENGTH: usize = 8;
/// A shorter number is more often part of a name, as in `route53`.
const SHORTEST_SERIAL_NUMBER: usize = 3;
/// CloudFormation ends the names that it makes up with a random suffix, as in `shop-OrdersRole-QWERTYUIOPAS`.
const SHORTEST_CLOUDFORMATION_SUFFIX: usize = 12;
const LONGEST_CLOUDFORMATION_SUFFIX: usize = 13;
const SHORTEST_CAMEL_CASE: usize = 6;

/// The letters of the whole name that a word is from. Many capitals are a sign of an id only beside lower case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameCase {
    SomeLower,
    NoLower,
}

pub fn is_vowel(c: char) -> bool {
    "aeiouy".contains(c.to_ascii_lowercase())
}

pub fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The length of an id that is joined to the end of a word, such as the 3 digits of `worker017`.
pub fn glued_id_length(word: &str) -> Option<usize> {
    glued_hash_length(word).or_else(|| glued_number_length(word))
}

/// The length of the hash in capitals that CDK appends, if the word has one, as `HandlerRole1A2B3C4D` does.
fn glued_hash_length(word: &str) -> Option<usize> {
    let (head, hash) = word.split_at_checked(word.len().checked_sub(CDK_HASH_LENGTH)?)?;
    let is_hash = hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
    (is_hash && head.contains(char::is_lowercase) && is_ordinary_word(head)).then_some(hash.len())
}

/// The length of a serial number at the end of a word, as in `worker017`.
fn glued_number_length(word: &str) -> Option<usize> {
    let head = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = word.len() - head.len();
    // A hex head belongs with the digits, as in `face017`.
    (digits >= SHORTEST_SERIAL_NUMBER && !is_hex(head) && is_ordinary_word(head)).then_some(digits)
}

/// Whether it is long enough to be judged, and is no id.
fn is_ordinary_word(word: &str) -> bool {
    word.len() >= SHORTEST_ID && !is_generated(word, NameCase::SomeLower)
}

/// Whether a word of letters and digits looks like a generated id.
pub fn is_generated(word: &str, name_case: NameCase) -> bool {
    if !word.is_ascii() {
        return false;
    }
    let counts = CharacterCounts::of(word);
    if counts.digits == word.len() {
        return true;
    }
    if word.len() < SHORTEST_ID {
        return false;
    }
    if is_camel_case(word, counts) && is_pronounceable(word) {
        return false;
    }
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let has_digits_inside = stem.contains(|c: char| c.is_ascii_digit());
    if has_digits_inside || counts.digits >= SHORTEST_SERIAL_NUMBER {
        return true;
    }
    // route53 and oauth2 are words, and twlz4 is not.
    let has_vowel_besides_y = stem.contains(|c: char| "aeiouAEIOU".contains(c));
    if !has_vowel_besides_y {
        return word.len() >= SHORTEST_ID_WITHOUT_VOWELS && !WORDS_WITHOUT_VOWELS.contains(&word);
    }
    let is_hash = word.len() >= SHORTEST_HASH && is_hex(word);
    is_hash || is_cloudformation_suffix(word, counts, name_case)
}

/// Whether a word has the length of CloudFormation's random suffix, and more capitals than a chosen word would have.
fn is_cloudformation_suffix(word: &str, counts: CharacterCounts, name_case: NameCase) -> bool {
    // In a name such as `PROD-NOTIFICATION`, the chosen words are in capitals too.
    if name_case == NameCase::NoLower {
        return false;
    }
    let has_suffix_length = (SHORTEST_CLOUDFORMATION_SUFFIX..=LONGEST_CLOUDFORMATION_SUFFIX).contains(&word.len());
    let is_at_least_a_quarter_capitals = counts.upper * 4 >= word.len();
    has_suffix_length && is_at_least_a_quarter_capitals
}

#[derive(Clone, Copy)]
struct CharacterCounts {
    upper: usize,
    lower: usize,
    digits: usize,
}

impl CharacterCounts {
    fn of(word: &str) -> CharacterCounts {
        let upper = word.bytes().filter(u8::is_ascii_uppercase).count();
        let lower = word.bytes().filter(u8::is_ascii_lowercase).count();
        CharacterCounts { upper, lower, digits: word.len() - upper - lower }
    }
}

/// Whether a word looks like `OrdersService`: at least two small letters to each capital, where an id has about one.
fn is_camel_case(word: &str, counts: CharacterCounts) -> bool {
    let CharacterCounts { upper, lower, digits } = counts;
    // A word such as `Ec2ToS3BackupRole` is too long to be CloudFormation's suffix, so its digits are ignored.
    let is_long_phrase = word.len() > LONGEST_CLOUDFORMATION_SUFFIX && upper >= 2 && lower >= 2 * upper;
    if is_long_phrase {
        return true;
    }
    // Any other word, such as `OrdersApi2`, may be a random suffix, so each digit counts as a capital.
    let is_mostly_lower_case = upper > 0 && lower >= 2 * (upper + digits);
    let starts_with_digit = word.starts_with(|c: char| c.is_ascii_digit());
    word.len() >= SHORTEST_CAMEL_CASE && is_mostly_lower_case && !starts_with_digit
}

/// Whether at least one character in five is a vowel.
fn is_pronounceable(word: &str) -> bool {
    word.chars().filter(|&c| is_vowel(c)).count() * 5 >= word.len()
}
