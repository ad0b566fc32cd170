//! Keeps each distinct value once, under a small number.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;

/// The number of an interned string.
pub type Sym = u32;

/// The symbol of the empty string, which stands for a value that was not logged.
pub const EMPTY: Sym = 0;

/// Finds the number of a value that is kept elsewhere.
#[derive(Default)]
pub struct Numbering {
    table: HashTable<Slot>,
    hasher: foldhash::fast::RandomState,
}

/// A value's number, with 32 bits of its hash. The table can then grow, and rule out a near miss, without fetching the
/// value: with millions of values, every fetch misses the cache.
struct Slot {
    short_hash: u32,
    number: Sym,
}

/// Repeats a 32-bit hash in both halves of 64 bits, since the table uses both the top and the bottom bits.
fn table_hash(short_hash: u32) -> u64 {
    u64::from(short_hash) << 32 | u64::from(short_hash)
}

impl Numbering {
    /// The part of a value's hash that fits in its [`Slot`].
    #[inline]
    fn short_hash(&self, value: impl Hash) -> u32 {
        self.hasher.hash_one(value) as u32
    }

    /// The number of `value`, and whether it is new. `is_match` says whether a number stands for the value.
    #[inline]
    pub fn number(&mut self, value: impl Hash, is_match: impl Fn(Sym) -> bool) -> (Sym, bool) {
        let short_hash = self.short_hash(value);
        let next_number = self.table.len() as Sym;
        let is_its_slot = |slot: &Slot| slot.short_hash == short_hash && is_match(slot.number);
        let rehash = |slot: &Slot| table_hash(slot.short_hash);
        let entry = self.table.entry(table_hash(short_hash), is_its_slot, rehash);
        let number = entry.or_insert(Slot { short_hash, number: next_number }).get().number;
        (number, number == next_number)
    }

    /// The number of `value`, if it has one. `is_match` says whether a number stands for the value.
    #[inline]
    fn find(&self, value: impl Hash, is_match: impl Fn(Sym) -> bool) -> Option<Sym> {
        let slot = self.table.find(table_hash(self.short_hash(value)), |slot| is_match(slot.number))?;
        Some(slot.number)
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
        let is_match = |sym: Sym| self.text.as_bytes()[bytes_of(&self.ends, sym)] == *string.as_bytes();
        self.numbering.find(string, is_match)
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
