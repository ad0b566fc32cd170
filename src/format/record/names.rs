//! Finds what a key or header means, however it is spelled, flattened or prefixed.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use regex::RegexSet;

use super::spellings::{KNOWN_WRAPPERS, KeyEvidence, NEEDED_WHOLE, SPELLINGS};
use super::{ColumnOverride, Field, zone};
use crate::model::Map;

/// Most records have no more fields than this, so a vector of this capacity seldom grows.
pub const USUAL_FIELDS: usize = 32;
/// Longer keys are no name of a field.
const LONGEST_KEY: usize = 200;
/// A log has a few hundred keys, unless it keeps data in them.
const MOST_KEYS_CACHED: usize = 4096;
/// The score at which a prefix is taken for that of a wrapper.
const WRAPPER_SCORE: usize = 2;
/// One key such as `detail.eventName` is enough to show a wrapper.
const SCORE_AFTER_DOT_OR_SLASH: usize = WRAPPER_SCORE;
/// An underscore also joins the words of a plain name, so a prefix that ends in one needs two such keys.
const SCORE_AFTER_UNDERSCORE: usize = 1;
/// The `member_prefix` for a record's own keys, which are inside no other name.
const NO_MEMBER_PREFIX: &str = "";

#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub field: Field,
    pub evidence: KeyEvidence,
    /// The lower is preferred. Zero is for what the user named.
    pub rank: u16,
}

/// What is known of a key, in any of its spellings.
#[derive(Default)]
pub struct Name {
    /// What goes before a member's key to look it up in `NAMES`: `useridentity`, for the `arn` in `userIdentity`.
    member_prefix: String,
    pub meanings: Vec<Meaning>,
    /// Whether the value is an object with known members, or a list.
    pub has_known_parts: bool,
    pub is_needed_whole: bool,
}

/// A key or header, with what it means.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub text: &'a str,
    pub name: &'static Name,
    /// The field that `--column` says it is.
    pub column_override: Option<Field>,
}

/// Every known name, by its normalised form.
static NAMES: LazyLock<Map<String, Name>> = LazyLock::new(|| {
    let mut names: Map<String, Name> = Map::default();
    let mut rank = 0;
    for &(field, evidence, patterns) in SPELLINGS.iter() {
        for path in patterns.split_whitespace().flat_map(alternatives) {
            rank += 1;
            add_path(&mut names, &path, Meaning { field, evidence, rank });
        }
    }
    for wrapper in KNOWN_WRAPPERS.split(' ') {
        names.insert(normalise_key(wrapper), Name { has_known_parts: true, ..Name::default() });
    }
    for name in NEEDED_WHOLE.split(' ') {
        names.entry(normalise_key(name)).or_default().is_needed_whole = true;
    }
    names
});

/// Gives a path such as `a.b.c` a meaning, and notes that `a` and `a.b` have known parts. Each of those also keeps its
/// own normalised path, so that `Name::member` can find `c` inside `a.b` by looking up `ab` + `c`.
fn add_path(names: &mut Map<String, Name>, path: &str, meaning: Meaning) {
    for (end, _) in path.match_indices(['.', '[']) {
        let outer_path = normalise_key(&path[..end]);
        let outer = names.entry(outer_path.clone()).or_default();
        outer.member_prefix = outer_path;
        outer.has_known_parts = true;
    }
    names.entry(normalise_key(path)).or_default().meanings.push(meaning);
}

/// Each path that a pattern such as `a.{b,c}` stands for.
fn alternatives(pattern: &str) -> Vec<String> {
    if let Some((before, rest)) = pattern.split_once('{')
        && let Some((choices, after)) = rest.split_once('}')
    {
        return choices.split(',').flat_map(|choice| alternatives(&[before, choice, after].concat())).collect();
    }
    vec![pattern.to_owned()]
}

/// The form in which keys are compared: lower case, with no punctuation, and without an index, `UTC` or a type that a
/// tool appended. `userIdentity_arn_s` gives `useridentityarn`.
pub fn normalise_key(key: &str) -> String {
    // `@log` is the log group in Logs Insights. Without its `@` it would be taken for `log`, which holds a log line.
    let key = if key == "@log" { "logGroup" } else { key };
    let mut normalised = String::with_capacity(key.len());
    for (number, word) in key.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).enumerate() {
        if number == 0 || !is_added_by_tool(word) {
            normalised.push_str(word);
        }
    }
    normalised.make_ascii_lowercase();
    normalised
}

/// Whether a word of a key is one that tools append: a zone, Elasticsearch's `.keyword`, a column type of Azure Log
/// Analytics such as `_s`, or a list's index.
fn is_added_by_tool(word: &str) -> bool {
    matches!(word, "UTC" | "utc" | "keyword" | "s" | "d" | "g" | "t" | "b")
        || word.bytes().all(|byte| byte.is_ascii_digit())
}

/// A name for keys that are not in the table of spellings. It means only `field`, at the worst rank.
fn unknown(field: Field) -> Name {
    Name { meanings: vec![Meaning { field, evidence: KeyEvidence::Generic, rank: u16::MAX }], ..Name::default() }
}

/// A record itself, whose members are known by their names alone.
static TOP_LEVEL_NAMES: Name =
    Name { member_prefix: String::new(), meanings: Vec::new(), has_known_parts: true, is_needed_whole: false };

static PAYLOAD: LazyLock<Name> = LazyLock::new(|| unknown(Field::Payload));

/// Classes an unknown key, in its normalised form, by what it seems to hold: a column that its query did not name, an
/// outcome, a count, a caller, or none of them. The first pattern that matches wins.
fn lookalike(normalised: &str) -> &'static Name {
    const HINTS: [(Field, &str); 5] = [
        // Athena's `_col2` and BigQuery's `f0_`.
        (Field::Unnamed, "^(col|f)[0-9]+$"),
        (Field::LikeOutcome, "err|status|outcome|result|fail|succe|throttl|denied"),
        // `[^c]` keeps out `account`.
        (Field::LikeCount, "(^|[^c])count|total|calls|requests|hits|^sum|^num|^n$"),
        (Field::LikeCaller, "user|principal|caller|identity|actor|arn$|role|^who|subject|email|initiat|requester"),
        (Field::Unknown, ""),
    ];
    static LOOKALIKES: LazyLock<(RegexSet, [Name; HINTS.len()])> = LazyLock::new(|| {
        let patterns = RegexSet::new(HINTS.map(|(_, pattern)| pattern)).expect("the patterns are valid");
        (patterns, HINTS.map(|(field, _)| unknown(field)))
    });
    let (patterns, names) = &*LOOKALIKES;
    let catch_all = HINTS.len() - 1;
    let first_match = patterns.matches(normalised).iter().next().unwrap_or(catch_all);
    &names[first_match]
}

impl Name {
    pub fn is(&self, field: Field) -> bool {
        self.meanings.iter().any(|meaning| meaning.field == field)
    }

    pub fn is_unknown(&self) -> bool {
        self.meanings.first().is_some_and(|meaning| meaning.field.is_unknown())
    }

    /// Whether the key's value may be searched for whole records. A known field is not, since an API's caller could
    /// have put a false record there. A count's name may be that of a list, as `events` is.
    pub fn may_wrap(&self) -> bool {
        self.meanings.iter().all(|meaning| meaning.field.is_unknown() || meaning.field == Field::Count)
    }

    /// What `key` means inside an object of this name, as `arn` does inside `userIdentity`.
    pub fn member(&'static self, key: &str) -> Option<&'static Name> {
        cached(CacheSection::MembersOf(self), key, || look_up(&self.member_prefix, key))
    }

    /// Whether it is a wrapper such as `protoPayload`, whose keys mean the same as they would outside it.
    fn is_known_wrapper(&self) -> bool {
        self.has_known_parts && self.member_prefix.is_empty()
    }

    /// Whether only one provider's log has this name.
    fn is_provider_specific(&self) -> bool {
        self.meanings.iter().any(|meaning| matches!(meaning.evidence, KeyEvidence::Proves(_)))
    }
}

/// The known name for `key`, inside the name that has this `member_prefix`.
fn look_up(member_prefix: &str, key: &str) -> Option<&'static Name> {
    if key.len() > LONGEST_KEY {
        return None;
    }
    NAMES.get(&(member_prefix.to_owned() + &normalise_key(key)))
}

/// The cache has a section for each kind of look-up, since they give different answers for the same key.
#[derive(Clone, Copy)]
enum CacheSection {
    /// The known names inside an object of this name.
    MembersOf(&'static Name),
    /// A record's own keys, known or guessed. They are kept apart so that `Name::member` never returns a guess.
    TopLevelWithGuesses,
}

impl CacheSection {
    #[inline]
    fn id(self) -> usize {
        match self {
            // Names are static, so an address identifies one, and is never zero.
            CacheSection::MembersOf(name) => std::ptr::from_ref(name).addr(),
            CacheSection::TopLevelWithGuesses => 0,
        }
    }
}

struct CachedKey {
    section_id: usize,
    key: Box<str>,
    name: Option<&'static Name>,
}

/// Caches `compute` for each key, in this thread, since records repeat their keys.
#[inline]
fn cached(section: CacheSection, key: &str, compute: impl FnOnce() -> Option<&'static Name>) -> Option<&'static Name> {
    thread_local!(static CACHE: RefCell<(HashTable<CachedKey>, RandomState)> = RefCell::default());
    let section_id = section.id();
    CACHE.with_borrow_mut(|(cache, hasher)| {
        let hash = |section_id: usize, key: &str| hasher.hash_one(key.as_bytes()) ^ section_id as u64;
        if let Some(found) = cache.find(hash(section_id, key), |it| it.section_id == section_id && *it.key == *key) {
            return found.name;
        }
        if cache.len() == MOST_KEYS_CACHED {
            cache.clear();
        }
        let name = compute();
        if key.len() <= LONGEST_KEY {
            let new = CachedKey { section_id, key: key.into(), name };
            cache.insert_unique(hash(section_id, key), new, |it| hash(it.section_id, &it.key));
        }
        name
    })
}

/// A flattened key split in two, such as `detail.` and `eventName`.
struct KeySplit<'a> {
    prefix: &'a str,
    rest: KeyRest,
}

/// What the rest of a flattened key means, after a prefix.
#[derive(Clone, Copy)]
enum KeyRest {
    Known(&'static Name),
    Unknown,
    /// The prefix ends in a payload, as `requestParameters.` does.
    InPayload,
    /// The prefix ends in a field that only one provider has, as `userIdentity.` does.
    InProviderSpecificField,
}

/// Each way to split a flattened key into a prefix and the rest, at a `.`, `_` or `/`, the shortest prefix first. It
/// stops at a payload or a provider's own field, since the `userName` of `requestParameters.userName` is not the
/// caller's.
fn splits(key: &str) -> impl Iterator<Item = KeySplit<'_>> {
    let mut segment_start = 0;
    let mut is_finished = key.len() > LONGEST_KEY;
    let separators = key.match_indices(['.', '_', '/']).filter(|(at, _)| *at > 0);
    separators.map_while(move |(at, _)| {
        if is_finished {
            return None;
        }
        let (prefix, rest_text) = key.split_at(at + 1);
        let rest = meaning_of_rest(&key[segment_start..at], rest_text);
        segment_start = at + 1;
        is_finished = matches!(rest, KeyRest::InPayload | KeyRest::InProviderSpecificField);
        Some(KeySplit { prefix, rest })
    })
}

/// What the end of a flattened key means. For `a.b.c` split after `a.b.`, `last_prefix_word` is `b` and `rest` is `c`.
fn meaning_of_rest(last_prefix_word: &str, rest: &str) -> KeyRest {
    // A wrapper such as `protoPayload` is not a field, and does not change what the keys inside it mean.
    let enclosing_field = TOP_LEVEL_NAMES.member(last_prefix_word).filter(|name| !name.is_known_wrapper());
    match enclosing_field {
        // `requestParameters.region` is a parameter, and not the call's region.
        Some(name) if name.is(Field::Payload) => KeyRest::InPayload,
        // A provider's own field has its own inner keys, which do not mean what they would at the top level:
        // `userIdentity.ip` is not the call's address.
        Some(name) if name.is_provider_specific() => KeyRest::InProviderSpecificField,
        // `detail.eventName` may mean `eventName`.
        _ => TOP_LEVEL_NAMES.member(rest).map_or(KeyRest::Unknown, KeyRest::Known),
    }
}

/// Works out what each of a record's keys means. A record that was wrapped and then flattened has keys such as
/// `detail.eventName`. A prefix is ignored if keys that only one provider uses are found after it.
pub fn resolve<'a>(texts: impl Iterator<Item = &'a str>, overrides: &[ColumnOverride]) -> Vec<Key<'a>> {
    let mut keys: Vec<Key<'a>> = Vec::with_capacity(USUAL_FIELDS);
    keys.extend(texts.map(|text| key(text, overrides)));
    let wrapper_scores = score_prefixes(&keys);
    if wrapper_scores.is_empty() {
        return keys;
    }
    for key in keys.iter_mut().filter(|key| key.name.is_unknown()) {
        if let Some(name) = name_after_prefix(key.text, &wrapper_scores) {
            key.name = name;
        }
    }
    keys
}

/// Scores each prefix of the unknown keys as evidence that it is a wrapper's. It gains for each key in which a name
/// that only one provider uses follows it, as `eventName` follows `detail.`.
fn score_prefixes<'a>(keys: &[Key<'a>]) -> Map<&'a str, usize> {
    let mut scores: Map<&'a str, usize> = Map::default();
    for key in keys.iter().filter(|key| key.name.is_unknown()) {
        for KeySplit { prefix, rest } in splits(key.text) {
            let score = scores.entry(prefix).or_default();
            if matches!(rest, KeyRest::Known(name) if name.is_provider_specific()) {
                // An underscore scores less, since `first_eventName` may be one plain name.
                *score += if prefix.ends_with('_') { SCORE_AFTER_UNDERSCORE } else { SCORE_AFTER_DOT_OR_SLASH };
            }
        }
    }
    scores
}

/// What a flattened key means if it lies in a payload, like `requestParameters.region`, or is a known name inside a
/// wrapper, like `detail.eventName`. `wrapper_scores` says how strongly each prefix seems to be a wrapper.
fn name_after_prefix(key: &str, wrapper_scores: &Map<&str, usize>) -> Option<&'static Name> {
    for KeySplit { prefix, rest } in splits(key) {
        match rest {
            KeyRest::InPayload => return Some(&*PAYLOAD),
            KeyRest::Known(name) if is_wrapper(prefix, wrapper_scores) => return Some(name),
            KeyRest::Known(_) | KeyRest::Unknown | KeyRest::InProviderSpecificField => {}
        }
    }
    None
}

/// Whether a key's `prefix` is only a wrapper around the record: it scored enough, or is a known one such as
/// `protoPayload.`.
fn is_wrapper(prefix: &str, wrapper_scores: &Map<&str, usize>) -> bool {
    wrapper_scores.get(prefix).is_some_and(|score| *score >= WRAPPER_SCORE)
        || TOP_LEVEL_NAMES.member(prefix).is_some_and(Name::is_known_wrapper)
}

/// What a key means by itself, or by the last `--column` that names it.
fn key<'a>(text: &'a str, overrides: &[ColumnOverride]) -> Key<'a> {
    let names_this_key =
        |column: &&ColumnOverride| !column.header.is_empty() && normalise_key(&column.header) == normalise_key(text);
    let matching_override = overrides.iter().rfind(names_this_key);
    let read_as = matching_override.map_or(text, |column| column.read_as);
    Key { text, name: known_or_guessed_name(read_as), column_override: matching_override.map(|column| column.field) }
}

/// What one of a record's own keys means.
#[inline]
fn known_or_guessed_name(key: &str) -> &'static Name {
    let look_up_or_guess = || Some(look_up(NO_MEMBER_PREFIX, key).unwrap_or_else(|| guess(key)));
    cached(CacheSection::TopLevelWithGuesses, key, look_up_or_guess).expect("this section has a name for every key")
}

/// The best reading of a key that is not a known name.
fn guess(key: &str) -> &'static Name {
    if let Some(time) = time_before_zone(key) {
        return time;
    }
    let hint = lookalike(&normalise_key(&key[..key.floor_char_boundary(LONGEST_KEY)]));
    // `Count of eventName` is a number.
    if hint.is(Field::LikeCount) {
        return hint;
    }
    name_in_label(key).unwrap_or(hint)
}

/// The name of a time in a header such as `Time (UTC+09:00)`.
fn time_before_zone(key: &str) -> Option<&'static Name> {
    if key.len() > LONGEST_KEY {
        return None;
    }
    let (without_zone, _) = zone::split(key)?;
    look_up(NO_MEMBER_PREFIX, &without_zone).filter(|name| name.is(Field::Time))
}

/// The known name in a chart's label, such as `Top 5 values of verb` or `verb: Descending`. Names that any table might
/// have are not accepted.
fn name_in_label(label: &str) -> Option<&'static Name> {
    let key = match label.rsplit_once(" of ") {
        Some((_, after)) => after,
        None => label.split_once(": ").map(|(before, _)| before)?,
    };
    look_up(NO_MEMBER_PREFIX, key)
        .filter(|name| name.meanings.iter().any(|meaning| meaning.evidence != KeyEvidence::Generic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(headers: &str) -> Vec<Field> {
        resolve(headers.split(','), &[]).iter().map(|key| key.name.meanings[0].field).collect()
    }

    #[test]
    fn a_name_is_known_however_it_is_spelled() {
        let arns = "userIdentity.arn,UserIdentityArn,user_identity_arn,userIdentity_arn_s,useridentity.arn.keyword";
        assert_eq!(fields(arns), [Field::Arn; 5]);
        assert_eq!(fields("sourceIPs{},sourceIPs.0,SourceIps[1]"), [Field::Address; 3]);
        assert_eq!(fields("TimeGenerated [UTC],@timestamp,_time"), [Field::Time; 3]);
        assert_eq!(fields("Top 5 values of verb,eventName.keyword: Descending"), [Field::Operation; 2]);
        assert_eq!(fields("Unique count of verb,Number of eventName"), [Field::LikeCount; 2]);
    }

    #[test]
    fn a_wrapper_s_prefix_is_dropped_and_no_other() {
        use Field::*;
        let wrapped =
            "detail.eventName,detail.userAgent,detail.requestParameters.region,detail.userIdentity.ip,other.user";
        assert_eq!(fields(wrapped), [Operation, UserAgent, Payload, LikeCaller, LikeCaller]);
        assert_eq!(fields("a_eventName,a_eventSource,a_time,first_eventName"), [Operation, Service, Time, Unknown]);
        assert_eq!(fields("protoPayload.status.code,responseElements.user.arn"), [Code, Payload]);
    }

    #[test]
    fn every_column_role_is_read_as_its_field() {
        let roles = "x=".parse::<ColumnOverride>().unwrap_err();
        for role in roles.split_once("one of ").unwrap().1.split(", ") {
            let given: ColumnOverride = format!("{role}=mine").parse().unwrap();
            assert!(resolve(["Mine"].into_iter(), std::slice::from_ref(&given))[0].name.is(given.field), "{role}");
        }
    }
}
