//! Finds what a key or header means, however it is spelled, flattened or prefixed.

use std::sync::LazyLock;

use regex::RegexSet;

use super::spellings::{GROUPS, NEEDED_WHOLE, SPELLINGS, Sign};
use super::{ColumnOverride, Field};
use crate::model::Map;

/// Longer keys are no name of a field.
const LONGEST_KEY: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub field: Field,
    pub sign: Sign,
    /// The lower is preferred. Zero is for what the user named.
    pub rank: u16,
}

#[derive(Default)]
pub struct Name {
    /// What the names of its members start with.
    stem: String,
    pub meanings: Vec<Meaning>,
    /// Known names lie inside it, or it is a list.
    pub has_parts: bool,
    pub is_needed_whole: bool,
}

/// A key or header, with what it means.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub text: &'a str,
    pub name: &'static Name,
    /// The field that `--column` says it is.
    pub given: Option<Field>,
}

static NAMES: LazyLock<Map<String, Name>> = LazyLock::new(|| {
    let mut names: Map<String, Name> = Map::default();
    let spelled = |&(field, sign, patterns): &'static (Field, Sign, &str)| {
        patterns.split_whitespace().flat_map(alternatives).map(move |path| (field, sign, path))
    };
    for ((field, sign, path), rank) in SPELLINGS.iter().flat_map(spelled).zip(1..) {
        for (end, _) in path.match_indices(['.', '[']) {
            let stem = plain(&path[..end]);
            let outer = names.entry(stem.clone()).or_default();
            (outer.stem, outer.has_parts) = (stem, true);
        }
        names.entry(plain(&path)).or_default().meanings.push(Meaning { field, sign, rank });
    }
    names.extend(GROUPS.split(' ').map(|group| (plain(group), Name { has_parts: true, ..Name::default() })));
    NEEDED_WHOLE.split(' ').for_each(|name| names.entry(plain(name)).or_default().is_needed_whole = true);
    names
});

/// Each path that a pattern such as `a.{b,c}` stands for.
fn alternatives(pattern: &str) -> Vec<String> {
    match pattern.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
        Some((before, (choices, after))) => {
            choices.split(',').flat_map(|choice| alternatives(&[before, choice, after].concat())).collect()
        }
        None => vec![pattern.to_owned()],
    }
}

/// A name without its case and punctuation, nor what tools add to it: an index, a zone, or a column's type.
pub fn plain(key: &str) -> String {
    let mut plain = String::new();
    push_plain(&mut plain, key);
    plain
}

fn push_plain(plain: &mut String, key: &str) {
    // Logs Insights' name for the log group. To everyone else, `log` is the line.
    let key = if key == "@log" { "logGroup" } else { key };
    let start = plain.len();
    for (number, word) in key.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).enumerate() {
        let is_added = matches!(word, "UTC" | "utc" | "keyword" | "s" | "d" | "g" | "t" | "b")
            || word.bytes().all(|byte| byte.is_ascii_digit());
        if number == 0 || !is_added {
            plain.push_str(word);
        }
    }
    plain[start..].make_ascii_lowercase();
}

fn unknown(field: Field) -> Name {
    Name { meanings: vec![Meaning { field, sign: Sign::Vague, rank: u16::MAX }], ..Name::default() }
}

static PAYLOAD: LazyLock<Name> = LazyLock::new(|| unknown(Field::Payload));

/// What a name that is not known hints at.
fn lookalike(plain: &str) -> &'static Name {
    const HINTS: [(Field, &str); 5] = [
        (Field::Unnamed, "^(col|f)[0-9]+$"),
        (Field::LikeOutcome, "err|status|outcome|result|fail|succe|throttl|denied"),
        (Field::LikeCount, "(^|[^c])count|total|calls|requests|hits|^sum|^num|^n$"),
        (Field::LikeCaller, "user|principal|caller|identity|actor|arn$|role|^who|subject|email|initiat|requester"),
        (Field::Unknown, ""),
    ];
    static LOOKALIKES: LazyLock<(RegexSet, [Name; HINTS.len()])> = LazyLock::new(|| {
        let patterns = RegexSet::new(HINTS.map(|(_, pattern)| pattern)).expect("the patterns are valid");
        (patterns, HINTS.map(|(field, _)| unknown(field)))
    });
    let (patterns, names) = &*LOOKALIKES;
    &names[patterns.matches(plain).iter().next().unwrap_or(HINTS.len() - 1)]
}

impl Name {
    pub fn is(&self, field: Field) -> bool {
        self.meanings.iter().any(|meaning| meaning.field == field)
    }

    pub fn is_unknown(&self) -> bool {
        self.meanings.first().is_some_and(|meaning| meaning.field.is_unknown())
    }

    /// Whether whole records may be inside it. They never are in a field that the caller could have filled.
    pub fn may_wrap(&self) -> bool {
        self.meanings.iter().all(|meaning| meaning.field.is_unknown() || meaning.field == Field::Count)
    }

    /// The name of one of its members. `scratch` spares an allocation.
    pub fn member(&self, key: &str, scratch: &mut String) -> Option<&'static Name> {
        look_up(&self.stem, key, scratch)
    }

    fn is_group(&self) -> bool {
        self.has_parts && self.stem.is_empty()
    }

    fn is_proof(&self) -> bool {
        self.meanings.iter().any(|meaning| matches!(meaning.sign, Sign::Proves(_)))
    }
}

fn look_up(stem: &str, key: &str, scratch: &mut String) -> Option<&'static Name> {
    scratch.clear();
    scratch.push_str(stem);
    push_plain(scratch, Some(key).filter(|key| key.len() <= LONGEST_KEY)?);
    NAMES.get(scratch.as_str())
}

/// The ways to read a flattened key as something inside something else. No known field is entered, since the
/// `userName` of `requestParameters.userName` is not the caller's.
fn cuts(key: &str) -> impl Iterator<Item = (&str, Option<&'static Name>)> {
    let (mut scratch, mut start, mut is_closed) = (String::new(), 0, key.len() > LONGEST_KEY);
    key.match_indices(['.', '_', '/']).filter(|(at, _)| *at > 0).map_while(move |(at, _)| {
        let outer = look_up("", &key[start..at], &mut scratch).filter(|outer| !outer.is_group());
        let is_payload = outer.is_some_and(|outer| outer.is(Field::Payload));
        let was_closed = std::mem::replace(&mut is_closed, is_payload);
        (start, is_closed) = (at + 1, is_closed || outer.is_some_and(|outer| outer.is_proof()));
        let inner = if is_payload { Some(&*PAYLOAD) } else { look_up("", &key[start..], &mut scratch) };
        (!was_closed).then_some((&key[..start], inner.filter(|_| is_payload || !is_closed)))
    })
}

/// What each of a record's keys means. Where a record was wrapped and then flattened, its keys share a prefix, which
/// is known by the proofs under it.
pub fn resolve<'a>(keys: impl Iterator<Item = &'a str>, overrides: &[ColumnOverride]) -> Vec<Key<'a>> {
    let mut scratch = String::new();
    let mut keys: Vec<Key> = keys.map(|text| key(text, overrides, &mut scratch)).collect();
    let mut proofs: Map<&str, usize> = Map::default();
    for (prefix, inner) in keys.iter().filter(|key| key.name.is_unknown()).flat_map(|key| cuts(key.text)) {
        // An underscore also joins the words of a plain name, so there it takes two.
        let weight = if prefix.ends_with('_') { 1 } else { 2 };
        *proofs.entry(prefix).or_default() += weight * usize::from(inner.is_some_and(Name::is_proof));
    }
    for key in keys.iter_mut().filter(|key| !proofs.is_empty() && key.name.is_unknown()) {
        let mut is_wrapper = |prefix: &str| {
            proofs.get(prefix) >= Some(&2) || look_up("", prefix, &mut scratch).is_some_and(Name::is_group)
        };
        let fits = |(prefix, inner): (&str, Option<&'static Name>)| {
            inner.filter(|inner| std::ptr::eq(*inner, &*PAYLOAD) || is_wrapper(prefix))
        };
        key.name = cuts(key.text).find_map(fits).unwrap_or(key.name);
    }
    keys
}

fn key<'a>(text: &'a str, overrides: &[ColumnOverride], scratch: &mut String) -> Key<'a> {
    let is_named = |given: &&ColumnOverride| !given.header.is_empty() && plain(&given.header) == plain(text);
    let given = overrides.iter().rfind(is_named);
    let known = look_up("", given.map_or(text, |given| given.read_as), scratch);
    let name = known.unwrap_or_else(|| {
        let hint = lookalike(scratch);
        // `Count of eventName` is a number.
        in_label(text, scratch).filter(|_| !hint.is(Field::LikeCount)).unwrap_or(hint)
    });
    Key { text, name, given: given.map(|given| given.field) }
}

/// The name in a chart's label, such as `Top 5 values of verb` or `verb: Descending`.
fn in_label(label: &str, scratch: &mut String) -> Option<&'static Name> {
    let name = label.rsplit_once(" of ").map(|(_, name)| name).or_else(|| Some(label.split_once(": ")?.0))?;
    look_up("", name, scratch).filter(|name| name.meanings.iter().any(|meaning| meaning.sign != Sign::Vague))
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
