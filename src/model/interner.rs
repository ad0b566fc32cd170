//! Keeps each distinct value once, under a small number.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

/// The number of an interned string.
pub type Sym = u32;

/// The symbol of the empty string, which stands for a value that was not logged.
pub const EMPTY: Sym = 0;

/// Finds the number of a value that is kept elsewhere. Each entry has part of its hash, so that neither growing nor
/// a near miss has to fetch the value: with millions of them, every fetch misses the cache.
#[derive(Default)]
pub struct Numbering {
    table: HashTable<(u32, Sym)>,
    hasher: foldhash::fast::RandomState,
}

/// Repeats a 32-bit hash in both halves of 64 bits, since the table uses both the top and the bottom bits.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Numbering {
    /// The number of `value`, and whether it is new. `is_match` says whether a number stands for the value.
    #[inline]
    pub fn number(&mut self, value: impl Hash, is_match: impl Fn(Sym) -> bool) -> (Sym, bool) {
        let hash = self.hasher.hash_one(value) as u32;
        let next = self.table.len() as Sym;
        let entry =
            self.table.entry(widen(hash), |&(other, sym)| other == hash && is_match(sym), |&(hash, _)| widen(hash));
        let (_, sym) = *entry.or_insert((hash, next)).get();
        (sym, sym == next)
    }
}

#[derive(Default)]
pub struct Interner {
    text: String,
    ends: Vec<usize>,
    numbering: Numbering,
}

/// Where a symbol's string lies in the interner's text. Each string starts where the one before it ends.
#[inline]
fn bytes_of(ends: &[usize], sym: Sym) -> std::ops::Range<usize> {
    let start = if sym == 0 { 0 } else { ends[sym as usize - 1] };
    start..ends[sym as usize]
}

impl Interner {
    #[inline]
    pub fn intern(&mut self, string: &str) -> Sym {
        let Interner { text, ends, numbering } = self;
        let (sym, is_new) = numbering.number(string, |sym| text.as_bytes()[bytes_of(ends, sym)] == *string.as_bytes());
        if is_new {
            text.push_str(string);
            ends.push(text.len());
        }
        sym
    }

    #[inline]
    pub fn find(&self, string: &str) -> Option<Sym> {
        let hash = widen(self.numbering.hasher.hash_one(string) as u32);
        let is_match = |sym: Sym| self.text.as_bytes()[bytes_of(&self.ends, sym)] == *string.as_bytes();
        let &(_, sym) = self.numbering.table.find(hash, |&(_, sym)| is_match(sym))?;
        Some(sym)
    }

    #[inline]
    pub fn get(&self, sym: Sym) -> &str {
        &self.text[bytes_of(&self.ends, sym)]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as Sym).map(|sym| self.get(sym))
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn heap_bytes(&self) -> usize {
        /// A string's place in `ends`, and roughly its share of the hash table.
        const BYTES_PER_STRING: usize = 20;
        self.text.capacity() + BYTES_PER_STRING * self.ends.capacity()
    }
}
