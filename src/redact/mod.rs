//! Replaces what must not reach a public tracker with pseudonyms that are the same wherever they appear.
//!
//! A pseudonym is a keyed hash. Without the key, hashing every possible account id tells nothing.

mod patterns;
mod people;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use regex::{Captures, Match, Regex};
use wildmatch::WildMatch;

use crate::model::{LONGEST_FIELD, Map, Pseudonymizer, Set, is_account_id, lock};
use patterns::{DIGITS, EMAIL, ESCAPE, IPV4, IPV6, PSEUDONYM, SCOPE, WORD};

pub fn is_pseudonym(name: &str) -> bool {
    PSEUDONYM.is_match(name)
}

const MOST_WORDS_IN_NAME: usize = 12;
/// Stores still hold messages that were cut to this many bytes, with no mark.
const LONGEST_FORMAT_2_MESSAGE: usize = 200;

/// The default one changes nothing.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<KeyedRedactor>>);

struct KeyedRedactor {
    key: [u8; 32],
    /// Names that no pattern can recognise: clusters and projects, what the config calls accounts and teams, and people.
    accounts: Learned,
    names: Learned,
    people: Learned,
    /// The names of the programs in user agents.
    programs: Mutex<Set<String>>,
    /// What the config says is no secret.
    exempt: Mutex<Vec<WildMatch>>,
}

/// A name that is shown keeps the shorter names inside it from being replaced.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Visibility {
    #[default]
    Shown,
    /// Hidden if, going by its words, it may be a person's.
    HiddenIfPersonal,
    Hidden,
}

/// By the name in lower case.
type Learned = Mutex<Map<String, Visibility>>;

impl Redactor {
    pub fn new(secret: &[u8]) -> Redactor {
        Redactor(Some(Arc::new(KeyedRedactor {
            key: blake3::derive_key("apihog redaction", secret),
            accounts: Mutex::default(),
            names: Mutex::default(),
            people: Mutex::default(),
            programs: Mutex::default(),
            exempt: Mutex::default(),
        })))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Adds a name to the list that `list_of` picks. A name that is learned twice keeps the more secret visibility.
    fn learn(&self, list_of: fn(&KeyedRedactor) -> &Learned, name: &str, visibility: Visibility) {
        let Some(keyed) = &self.0 else { return };
        if is_pseudonym(name) {
            return;
        }
        let name = name.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let mut learned = lock(list_of(keyed));
        let known = learned.entry(name).or_default();
        *known = visibility.max(*known);
    }

    pub fn learn_account(&self, name: &str) {
        self.learn(|it| &it.accounts, name, Visibility::Hidden);
    }

    /// Hides a name that the config gives to an account or a team.
    pub fn learn_name(&self, name: &str) {
        self.learn(|it| &it.names, name, Visibility::Hidden);
    }

    /// Keeps an operation's name whole, even if a team is called `logs`.
    pub fn learn_operation(&self, name: &str) {
        self.learn(|it| &it.names, name, Visibility::Shown);
    }

    pub fn learn_person(&self, name: &str) {
        self.learn(|it| &it.people, name, Visibility::Hidden);
    }

    /// Hides a user's name if its words may be a person's. What follows a prefix such as `oidc:` is learned alone too.
    pub fn learn_user(&self, name: &str) {
        self.learn(|it| &it.people, name, Visibility::HiddenIfPersonal);
        // Kubernetes' own users, such as `system:kube-scheduler`, do not end in a person's name.
        if name.starts_with("system:") {
            return;
        }
        if let Some((_prefix, unprefixed)) = name.rsplit_once([':', '#', '/', '|', '\\']) {
            self.learn(|it| &it.people, unprefixed, Visibility::HiddenIfPersonal);
        }
    }

    /// Notes the program in a user agent, so that a user named after it is not taken for a person.
    pub fn learn_agent(&self, program: &str) {
        if let Some(keyed) = &self.0
            && !program.is_empty()
        {
            lock(&keyed.programs).insert(program.to_lowercase());
        }
    }

    /// Exempts the names that match `glob` from redaction.
    pub fn keep(&self, glob: &str) {
        if let Some(keyed) = &self.0 {
            lock(&keyed.exempt).push(WildMatch::new_case_insensitive(glob));
        }
    }

    /// Keeps whole the name of a principal that only programs use, unless it is learned as a user's or a person's too.
    pub fn learn_program(&self, name: &str) {
        self.learn(|it| &it.people, name, Visibility::Shown);
    }

    pub fn apply(&self, text: &str) -> String {
        self.0.as_ref().map_or_else(|| text.to_owned(), |keyed| keyed.apply(text))
    }

    /// Hashes a request's hash again with the key, since the plain one would confirm a guess at an account id in the
    /// request. Equal hashes stay equal.
    pub fn rehash(&self, hash: u64) -> u64 {
        let Some(keyed) = &self.0 else { return hash };
        let mut first = [0; 8];
        first.copy_from_slice(&blake3::keyed_hash(&keyed.key, &hash.to_le_bytes()).as_bytes()[..8]);
        u64::from_le_bytes(first)
    }

    /// The function that redacts stored values, or `None` if redaction is off.
    pub fn pseudonymizer(&self) -> Option<Pseudonymizer> {
        let keyed = self.0.clone()?;
        Some(Box::new(move |value| keyed.apply_to_stored(value)))
    }
}

/// Whether a stored value may have been truncated: its length is at a limit, or a few bytes short, since cuts fall
/// between characters.
fn may_be_cut(value: &str) -> bool {
    let most_short = char::MAX.len_utf8() - 1;
    [LONGEST_FORMAT_2_MESSAGE, LONGEST_FIELD]
        .into_iter()
        .any(|limit| (limit - most_short..=limit).contains(&value.len()))
}

impl KeyedRedactor {
    fn may_be_person(&self, name: &str) -> bool {
        people::may_be_person(&name.to_lowercase(), &lock(&self.programs))
    }

    fn pseudonym(&self, kind: &str, secret: &str) -> String {
        if is_pseudonym(secret) || lock(&self.exempt).iter().any(|glob| glob.matches(secret)) {
            return secret.to_owned();
        }
        format!("{kind}-{}", &blake3::keyed_hash(&self.key, secret.to_lowercase().as_bytes()).to_hex()[..8])
    }

    /// Redacts a stored value. A truncated one loses its last word: no pattern would match only part of a secret.
    fn apply_to_stored(&self, value: &str) -> String {
        if !may_be_cut(value) {
            return self.apply(value);
        }
        let without_last_word = value.trim_end_matches(|c: char| !c.is_whitespace() && c != '/');
        format!("{}…", self.apply(without_last_word))
    }

    fn apply(&self, original: &str) -> String {
        let whole = self.replace_secrets(original);
        if !ESCAPE.is_match(&whole) {
            return whole;
        }
        // The digits of an escape such as %20 run on into whatever follows it, so the text between escapes is gone
        // through again, piece by piece.
        let mut text = String::new();
        let mut copied = 0;
        for escape in ESCAPE.find_iter(&whole) {
            text.push_str(&self.replace_secrets(&whole[copied..escape.start()]));
            text.push_str(escape.as_str());
            copied = escape.end();
        }
        text + &self.replace_secrets(&whole[copied..])
    }

    fn replace_secrets(&self, original: &str) -> String {
        let text = self.replace_matches(original, &EMAIL, "email", |found| Some(found.replace("%40", "@")));
        let text = self.replace_learned(&text, &self.names, "name");
        let text = replace_last_group(&text, &SCOPE, |name| self.pseudonym("account", name));
        let text = self.replace_learned(&text, &self.accounts, "account");
        let text = self.replace_matches(&text, &IPV4, "ip", as_ipv4);
        let text = self.replace_matches(&text, &IPV6, "ip", as_ipv6);
        let text =
            self.replace_matches(&text, &DIGITS, "account", |found| is_account_id(found).then(|| found.to_owned()));
        let text = replace_last_group(&text, &people::USER_NAME, |name| self.replace_user(name));
        self.replace_learned(&text, &self.people, "person")
    }

    /// `as_secret` gives a match in its one standard spelling, or `None` if it is no secret after all.
    fn replace_matches(
        &self,
        text: &str,
        pattern: &Regex,
        kind: &str,
        as_secret: fn(&str) -> Option<String>,
    ) -> String {
        let replace = |found: &Captures| match as_secret(&found[0]) {
            Some(secret) => self.pseudonym(kind, &secret),
            None => found[0].to_owned(),
        };
        pattern.replace_all(text, replace).into_owned()
    }

    /// Replaces each part of a user's name that may be a person's. In an ARN, the name has a path before it.
    fn replace_user(&self, name: &str) -> String {
        // A name that was learned as a possible person's is left to `replace_learned`.
        let learned = lock(&self.people).get(&name.to_lowercase()).copied();
        if matches!(learned, Some(Visibility::HiddenIfPersonal | Visibility::Hidden)) || name.starts_with("system:") {
            return name.to_owned();
        }
        let mut parts = Vec::new();
        for part in name.split('/') {
            let is_secret = !part.is_empty() && self.may_be_person(part);
            parts.push(if is_secret { self.pseudonym("person", part) } else { part.to_owned() });
        }
        parts.join("/")
    }

    /// Replaces the longest runs of whole words that are learned names.
    fn replace_learned(&self, text: &str, learned: &Learned, kind: &str) -> String {
        let learned = lock(learned);
        if learned.is_empty() {
            return text.to_owned();
        }
        let words: Vec<_> = WORD.find_iter(text).collect();
        let mut out = String::new();
        let mut copied = 0;
        for (at, first) in words.iter().enumerate() {
            let is_part_of_previous_name = first.start() < copied;
            if is_part_of_previous_name {
                continue;
            }
            let Some((name, visibility)) = longest_learned(text, &words[at..], &learned) else { continue };
            let is_secret = match visibility {
                Visibility::Shown => false,
                Visibility::HiddenIfPersonal => self.may_be_person(name),
                Visibility::Hidden => true,
            };
            out.push_str(&text[copied..first.start()]);
            if is_secret {
                out.push_str(&self.pseudonym(kind, name));
            } else {
                out.push_str(name);
            }
            copied = first.start() + name.len();
        }
        out + &text[copied..]
    }
}

/// The longest learned name that starts with the first of `words`, as `text` spells it.
fn longest_learned<'t>(
    text: &'t str,
    words: &[Match],
    learned: &Map<String, Visibility>,
) -> Option<(&'t str, Visibility)> {
    let start = words.first()?.start();
    for last in words.iter().take(MOST_WORDS_IN_NAME).rev() {
        let name = &text[start..last.end()];
        if let Some(&visibility) = learned.get(&name.to_lowercase()) {
            return Some((name, visibility));
        }
    }
    None
}

/// In each match, replaces the last group that took part.
fn replace_last_group(text: &str, pattern: &Regex, replacement: impl Fn(&str) -> String) -> String {
    let replace = |found: &Captures| {
        let whole = found.get_match();
        let name = found.iter().flatten().last().unwrap_or(whole);
        [&text[whole.start()..name.start()], &replacement(name.as_str()), &text[name.end()..whole.end()]].concat()
    };
    pattern.replace_all(text, replace).into_owned()
}

/// The dotted address in `10.0.0.1` or in a host name such as `ip-10-0-0-1`, if it is valid.
fn as_ipv4(found: &str) -> Option<String> {
    let without_prefix = found.split_once('-').map_or(found, |(_prefix, numbers)| numbers);
    let dotted = without_prefix.replace('-', ".");
    dotted.parse::<Ipv4Addr>().is_ok().then_some(dotted)
}

/// An IPv6 address in its standard spelling. A short word before `::`, such as `EC2::`, parses as one but is refused.
fn as_ipv6(found: &str) -> Option<String> {
    let address: Ipv6Addr = found.parse().ok()?;
    let is_only_a_word = found.ends_with(':') && found.len() <= "ffff::".len();
    (!is_only_a_word).then(|| address.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_secret_gets_one_pseudonym() {
        let redactor = Redactor::new(b"one");
        redactor.learn_person("example.operator");
        let same = |inside: &str, alone: &str| {
            assert_ne!(redactor.apply(alone), alone);
            assert!(redactor.apply(inside).contains(&redactor.apply(alone)), "{inside}");
        };
        same("111122223333_CloudTrail_us-east-1", "111122223333");
        same("system:node:ip-10-0-1-2.ec2.internal", "10.0.1.2");
        same("from 2001:DB8:0::1, twice", "2001:db8::1");
        same("assumed-role/Admin/Example.Operator is denied", "example.operator");
        same("user=someone%40example.com", "someone@example.com");
        same("account%20444455556666", "444455556666");
        same("from%252010.0.1.2", "10.0.1.2");
        same("role%2Fexample.operator", "example.operator");
    }

    #[test]
    fn versions_times_and_long_numbers_stay() {
        let text = "aws-sdk-go/1.44.302 at 2026-03-18T04:00:00Z as 1773817380000 AWS::EC2::Instance";
        assert_eq!(Redactor::new(b"one").apply(text), text);
    }

    #[test]
    fn pseudonyms_depend_on_the_key() {
        assert_ne!(Redactor::new(b"one").apply("111122223333"), Redactor::new(b"two").apply("111122223333"));
    }
}
