//! Keeps each distinct string once, under a small number.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

pub type Sym = u32;

#[derive(Default)]
pub struct Interner {
    text: String,
    ends: Vec<usize>,
    table: HashTable<Sym>,
    hasher: foldhash::fast::RandomState,
}

fn slice<'a>(text: &'a str, ends: &[usize], sym: Sym) -> &'a str {
    let start = if sym == 0 { 0 } else { ends[sym as usize - 1] };
    &text[start..ends[sym as usize]]
}

impl Interner {
    pub fn intern(&mut self, string: &str) -> Sym {
        let Interner { text, ends, table, hasher } = self;
        let same = |&sym: &Sym| slice(text, ends, sym) == string;
        match table.entry(hasher.hash_one(string), same, |&sym| hasher.hash_one(slice(text, ends, sym))) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(slot) => {
                let sym = *slot.insert(ends.len() as Sym).get();
                text.push_str(string);
                ends.push(text.len());
                sym
            }
        }
    }

    pub fn find(&self, string: &str) -> Option<Sym> {
        self.table.find(self.hasher.hash_one(string), |&sym| self.get(sym) == string).copied()
    }

    pub fn get(&self, sym: Sym) -> &str {
        slice(&self.text, &self.ends, sym)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as Sym).map(|sym| self.get(sym))
    }

    pub fn heap_bytes(&self) -> usize {
        self.text.capacity() + 16 * self.ends.capacity()
    }
}
