//! Finds fleets in the names of principals: members of one component, told apart only by generated parts.
//!
//! A name is a row of tokens, each a word or a generated id. Its *main words* are its longest run of words:
//! `image-pruner` in `7873a-image-pruner-jt2np`. A *slot* is a place beside the main words where an id stands:
//! `runner-a1b2u` and `runner-9oo7k` share the slot "five characters, last, after `runner`".
//!
//! A *compound* name is several names joined by `:` or `@`, such as `system:serviceaccount:pr-1041:builder`.

use std::ops::Range;

use super::generated::{NameCase, glued_id_length, is_generated, is_hex, is_vowel};
use crate::model::{Map, Set};

/// Words of two letters are prefixes more often than names.
const SHORTEST_WORD: usize = 3;
/// Beside an id, this many hex digits are one too.
const SHORTEST_HEX_ID: usize = 4;
/// A slot is known to hold ids once this many names have one there.
const FEWEST_IDS_PER_SLOT: usize = 2;
/// What comes before the number in a region's name.
const DIRECTIONS: [&str; 5] = ["east", "west", "north", "south", "central"];

/// The fleet of each name, if others share it. The time taken is linear in the number of names.
pub fn discover(names: &[&str]) -> Vec<Option<String>> {
    let names: Vec<Name> = names.iter().map(|name| Name::parse(name)).collect();
    let mut fleets: Vec<Option<String>> = names.iter().map(Name::fleet).collect();
    split_components(&names, &mut fleets);
    match_word_like_ids(&names, &mut fleets);
    let sizes = fleet_sizes(&fleets);
    fleets.into_iter().map(|fleet| fleet.filter(|fleet| sizes[fleet] > 1)).collect()
}

fn fleet_sizes(fleets: &[Option<String>]) -> Map<String, usize> {
    let mut sizes: Map<String, usize> = Map::default();
    for fleet in fleets.iter().flatten() {
        *sizes.entry_ref(fleet).or_default() += 1;
    }
    sizes
}

/// Splits a fleet if most of its names share their ids with another: `prod-x7k2p-dns` and `prod-x7k2p-lb` are two
/// components of one system, not members of one. Each name's fleet then becomes all of its words.
fn split_components(names: &[Name], fleets: &mut [Option<String>]) {
    let to_split = fleets_where_most_share_ids(names, fleets);
    for (name, fleet) in names.iter().zip(fleets) {
        if !name.is_compound() && fleet.as_ref().is_some_and(|fleet| to_split.contains(fleet)) {
            *fleet = Some(name.real_words().collect::<Vec<_>>().join("-"));
        }
    }
}

/// How many of a fleet's names have the same ids as another of them, and how many do not.
#[derive(Default)]
struct IdSharing {
    sharing: usize,
    alone: usize,
}

/// The fleets in which more names share their ids with another than do not. `fleets` has the fleet of each name.
fn fleets_where_most_share_ids(names: &[Name], fleets: &[Option<String>]) -> Set<String> {
    let mut count_by_ids: Map<(String, Vec<&str>), usize> = Map::default();
    for (name, fleet) in names.iter().zip(fleets) {
        if let Some(fleet) = fleet {
            *count_by_ids.entry((fleet.clone(), name.ids().collect())).or_default() += 1;
        }
    }
    let mut by_fleet: Map<String, IdSharing> = Map::default();
    for ((fleet, ids), count) in count_by_ids {
        let of_fleet = by_fleet.entry(fleet).or_default();
        if count > 1 && !ids.is_empty() {
            of_fleet.sharing += count;
        } else {
            of_fleet.alone += count;
        }
    }
    by_fleet.retain(|_, of_fleet| of_fleet.sharing > of_fleet.alone);
    by_fleet.into_keys().collect()
}

/// Finds a fleet for each lone name whose id happens to look like a word. `runner-tokum` joins `runner-a1b2u` and
/// `runner-9oo7k`, which have ids of that length in that place.
fn match_word_like_ids(names: &[Name], fleets: &mut [Option<String>]) {
    let mut ids_per_slot: Map<Slot, usize> = Map::default();
    for slot in names.iter().flat_map(Name::id_slots) {
        *ids_per_slot.entry(slot).or_default() += 1;
    }
    let sizes = fleet_sizes(fleets);
    for (name, fleet) in names.iter().zip(fleets) {
        let is_alone = fleet.as_ref().is_none_or(|fleet| sizes[fleet] == 1);
        if is_alone && let Some(found) = name.fleet_if_word_is_id(&ids_per_slot) {
            *fleet = Some(found);
        }
    }
}

/// The words of a name that has generated parts too. `None` if somebody chose all of it.
pub fn words_beside_ids(name: &str) -> Option<Vec<&str>> {
    let name = Name::parse(name);
    if name.has_ids() { Some(name.real_words().collect()) } else { None }
}

#[derive(Clone)]
struct Token {
    bytes: Range<usize>,
    generated: bool,
}

/// Splits at punctuation, and before an id that is glued to a word.
fn tokenize(text: &str) -> Vec<Token> {
    let name_case = if text.contains(char::is_lowercase) { NameCase::SomeLower } else { NameCase::NoLower };
    let mut tokens = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        // `word` is a slice of `text`, so their addresses give its offset.
        let start = word.as_ptr() as usize - text.as_ptr() as usize;
        let end = start + word.len();
        match glued_id_length(word) {
            Some(length) => {
                tokens.push(Token { bytes: start..end - length, generated: false });
                tokens.push(Token { bytes: end - length..end, generated: true });
            }
            None => tokens.push(Token { bytes: start..end, generated: is_generated(word, name_case) }),
        }
    }
    tokens
}

/// A place beside a fleet's words where its members have an id.
#[derive(PartialEq, Eq, Hash)]
struct Slot<'a> {
    words: &'a str,
    id_length: usize,
    position: SlotPosition,
}

/// In tokens, from the end of the name that is on the id's side of the words.
#[derive(PartialEq, Eq, Hash)]
enum SlotPosition {
    FromStart(usize),
    FromEnd(usize),
}

struct Name<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

impl<'a> Name<'a> {
    /// Splits a name into tokens, and marks the generated ids: first by their looks, then by their neighbours.
    fn parse(text: &'a str) -> Name<'a> {
        let mut name = Name { text, tokens: tokenize(text) };
        for at in 0..name.tokens.len() {
            if name.is_region_number(at) {
                name.tokens[at].generated = false;
            } else if name.is_hex_beside_id(at) {
                name.tokens[at].generated = true;
            }
        }
        name
    }

    fn text_of(&self, token: &Token) -> &'a str {
        &self.text[token.bytes.clone()]
    }

    /// Whether token `at` is the number of a region, as in `us-east-1`, and so no id.
    fn is_region_number(&self, at: usize) -> bool {
        if at == 0 || self.tokens[at].bytes.len() != 1 {
            return false;
        }
        let before = self.text_of(&self.tokens[at - 1]);
        DIRECTIONS.iter().any(|direction| before.ends_with(*direction))
    }

    /// Whether token `at` is hex and next to an id. `ecbcc` could be a word elsewhere, but there it is an id too.
    fn is_hex_beside_id(&self, at: usize) -> bool {
        let follows_id = at > 0 && self.tokens[at - 1].generated;
        let precedes_id = self.tokens.get(at + 1).is_some_and(|next| next.generated);
        let word = self.text_of(&self.tokens[at]);
        (follows_id || precedes_id) && word.len() >= SHORTEST_HEX_ID && is_hex(word)
    }

    fn has_ids(&self) -> bool {
        self.tokens.iter().any(|token| token.generated)
    }

    fn ids(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.iter().filter(|token| token.generated).map(move |token| self.text_of(token))
    }

    fn real_words(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.iter().filter(|token| !token.generated).map(move |token| self.text_of(token))
    }

    /// The text of a run of tokens, with the punctuation between them.
    fn text_of_run(&self, run: Range<usize>) -> &'a str {
        &self.text[self.tokens[run.start].bytes.start..self.tokens[run.end - 1].bytes.end]
    }

    /// Where its main words are: the run of real words that has the most letters, not counting very short words. Of
    /// equal runs it is the last.
    fn main_words_range(&self) -> Option<Range<usize>> {
        let mut longest = None;
        let mut most_letters = 0;
        let mut start = 0;
        for run in self.tokens.chunk_by(|a, b| a.generated == b.generated) {
            let end = start + run.len();
            let lengths = run.iter().map(|token| token.bytes.len());
            let letters: usize = lengths.filter(|&length| length >= SHORTEST_WORD).sum();
            if !run[0].generated && letters >= most_letters {
                longest = Some(start..end);
                most_letters = letters;
            }
            start = end;
        }
        longest
    }

    fn is_compound(&self) -> bool {
        self.text.contains([':', '@'])
    }

    /// The fleet that this name alone suggests: `image-pruner` for `7873a-image-pruner-jt2np`. Nodes are one fleet, and
    /// other names need an id to have one.
    fn fleet(&self) -> Option<String> {
        if self.text.starts_with("system:node:") {
            return Some("system:node".into());
        }
        if !self.has_ids() {
            return None;
        }
        if self.is_address_of_numbered_person() {
            return None;
        }
        if self.is_compound() {
            return Some(self.main_words_of_each_part());
        }
        self.main_words().filter(|words| words.len() >= SHORTEST_WORD).map(str::to_owned)
    }

    /// Whether the name has nothing but ids before an `@`, as `10441@example.com` does.
    fn is_address_of_numbered_person(&self) -> bool {
        let Some((local_part, _)) = self.text.split_once('@') else { return false };
        Name::parse(local_part).tokens.iter().all(|token| token.generated)
    }

    /// For `namespace:name` and `name@project`, where each part is a name of its own and none may be dropped. A part
    /// with no words becomes `*`.
    fn main_words_of_each_part(&self) -> String {
        let mut fleet = String::new();
        for part in self.text.split_inclusive([':', '@']) {
            let (text, separator) = part.split_at(part.trim_end_matches([':', '@']).len());
            fleet += Name::parse(text).main_words().unwrap_or("*");
            fleet += separator;
        }
        fleet
    }

    fn main_words(&self) -> Option<&str> {
        self.main_words_range().map(|run| self.text_of_run(run))
    }

    /// The slot that token `at` would fill, if the tokens in `words` were the main words.
    fn slot(&self, words: &Range<usize>, at: usize) -> Slot<'a> {
        let position =
            if at < words.start { SlotPosition::FromStart(at) } else { SlotPosition::FromEnd(self.tokens.len() - at) };
        Slot { words: self.text_of_run(words.clone()), id_length: self.tokens[at].bytes.len(), position }
    }

    /// The slots of the ids just before and just after the main words. They show where another name's word may really
    /// be an id, as `tokum` is in `runner-tokum`. Only an id with a vowel counts, because a generator that uses no
    /// vowels never spells a word.
    fn id_slots(&self) -> Vec<Slot<'a>> {
        if self.is_compound() {
            return Vec::new();
        }
        let Some(words) = self.main_words_range() else { return Vec::new() };
        let mut slots = Vec::new();
        if words.start > 0 && self.has_vowel(words.start - 1) {
            slots.push(self.slot(&words, words.start - 1));
        }
        if words.end < self.tokens.len() && self.has_vowel(words.end) {
            slots.push(self.slot(&words, words.end));
        }
        slots
    }

    fn has_vowel(&self, at: usize) -> bool {
        self.text_of(&self.tokens[at]).contains(is_vowel)
    }

    /// The name's fleet, if its first or last main word, or both, fill slots where other names have ids. For example,
    /// `runner-tokum` gives `runner` beside `runner-a1b2u` and `runner-9oo7k`. `ids_per_slot` says how many names have
    /// an id in each slot. Compound names are left out of those counts, so they are not looked up.
    fn fleet_if_word_is_id(&self, ids_per_slot: &Map<Slot<'a>, usize>) -> Option<String> {
        if self.is_compound() {
            return None;
        }
        let words = self.main_words_range()?;
        let holds_ids = |slot: Slot<'a>| ids_per_slot.get(&slot).is_some_and(|&count| count >= FEWEST_IDS_PER_SLOT);
        let without_last = words.start..words.end - 1;
        let without_first = words.start + 1..words.end;
        let without_both = words.start + 1..words.end - 1;
        for fleet_words in [without_last, without_first, without_both] {
            if fleet_words.is_empty() {
                continue;
            }
            let mut possible_ids = words.clone().filter(|at| !fleet_words.contains(at));
            if possible_ids.all(|at| holds_ids(self.slot(&fleet_words, at))) {
                return Some(self.text_of_run(fleet_words.clone()).to_owned());
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_fleets(expected: &[(&str, Option<&str>)]) {
        let names: Vec<&str> = expected.iter().map(|(name, _)| *name).collect();
        for ((name, wanted), found) in expected.iter().zip(discover(&names)) {
            assert_eq!(found.as_deref(), *wanted, "{name}");
        }
    }

    #[test]
    fn a_different_or_missing_prefix_does_not_split_a_fleet() {
        assert_fleets(&[
            ("qa-pr-1q9tqjgr-7873a-image-pruner-jt2np", Some("image-pruner")),
            ("qa-ln-zrvzqfmq-ecbcc-image-pruner-twlzc", Some("image-pruner")),
            ("7c1e09ab-52f4-4410-image-pruner-6hw2k", Some("image-pruner")),
            ("qa-pr-1q9tqjgr-7873a-dns-kcdfb", Some("dns")),
            ("qa-pr-0h4s6d3x-45a56-dns-3c6zc", Some("dns")),
            ("image-pruner-admin", None),
        ]);
    }

    #[test]
    fn generated_role_names_fold_and_chosen_ones_do_not() {
        assert_fleets(&[
            ("shop-OrdersServiceRole3C357FF2-1A2B3C4D5E6F", Some("shop-OrdersServiceRole")),
            ("shop-OrdersServiceRoleA1B2C3D4-QWERTYUIOPAS", Some("shop-OrdersServiceRole")),
            ("shop-OrdersServiceRole0F0F0F0F-aBcDeFgHiJkL", Some("shop-OrdersServiceRole")),
            ("shop-Route53SyncServiceRole3C357FF2-9Z8Y7X6W5V4U", None),
            ("worker20240101123456789000000001", Some("worker")),
            ("worker20250607123456789000000002", Some("worker")),
            ("ec2-backup", None),
            ("platform-prod-us-east-1-dns-x7k2p", None),
            ("platform-prod-us-east-1-lb-9qq4z", None),
            ("platform-prod-111122223333-deploy", None),
            ("platform-prod-111122223333-audit", None),
            ("s3-backup", None),
            ("system:serviceaccount:pr-1041:builder", Some("system:serviceaccount:pr:builder")),
            ("system:serviceaccount:pr-1042:builder", Some("system:serviceaccount:pr:builder")),
            ("system:serviceaccount:pr-1042:deployer", None),
            ("10441@example.com", None),
            ("10442@example.com", None),
        ]);
    }

    #[test]
    fn an_id_that_spells_a_word_is_known_by_its_place() {
        assert_fleets(&[
            ("runner-a1b2u", Some("runner")),
            ("runner-9oo7k", Some("runner")),
            ("runner-tokum", Some("runner")),
            ("runner-manager", None),
        ]);
    }
}
