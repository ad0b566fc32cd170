//! Calls on their way into the store.
//!
//! Nearly all calls repeat the strings of an earlier one, so the stored fields are joined into one *profile*, which
//! is hashed and kept once. A row is then 32 bytes.

use super::{Dim, Interner, Sym, Time};

const SEPARATOR: char = '\0';
/// It goes after the last separator: ids and digests in stores are hashes of profiles that had no such field.
const NAMESPACE: usize = Dim::Namespace as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The call's id. In a batch of counts: how many calls the row stands for.
    pub value: u128,
    pub time: Time,
    pub profile: Sym,
    /// Which input of this run it came from.
    pub input: u32,
}

#[derive(Default)]
pub struct Batch {
    pub profiles: Interner,
    pub rows: Vec<Row>,
    joined: String,
}

impl Batch {
    pub fn intern(&mut self, fields: &[&str; Dim::STORED]) -> Sym {
        self.joined.clear();
        for field in fields[..NAMESPACE].iter().chain(&fields[NAMESPACE + 1..]) {
            self.joined.push_str(field);
            self.joined.push(SEPARATOR);
        }
        self.joined.push_str(fields[NAMESPACE]);
        if let Some(known) = self.profiles.find(&self.joined) {
            return known;
        }
        if memchr::memchr_iter(SEPARATOR as u8, self.joined.as_bytes()).count() >= Dim::STORED {
            // A NUL in log text would shift every field after it.
            let cleaned = fields.map(|field| field.replace(SEPARATOR, "\u{fffd}"));
            return self.intern(&cleaned.each_ref().map(String::as_str));
        }
        self.profiles.intern(&self.joined)
    }

    pub fn fields(&self, profile: Sym) -> [&str; Dim::STORED] {
        let mut parts = self.profiles.get(profile).split(SEPARATOR);
        let mut fields = std::array::from_fn(|_| parts.next().unwrap_or(""));
        fields[NAMESPACE..].rotate_right(1);
        fields
    }

    pub fn has_namespace(&self, profile: Sym) -> bool {
        !self.profiles.get(profile).ends_with(SEPARATOR)
    }

    /// The text that identifies a call with no id of its own.
    pub fn content(&self, profile: Sym) -> &str {
        self.profiles.get(profile).trim_end_matches(|c| c != SEPARATOR)
    }

    /// Adds `rows`, whose profiles are numbered by their position in `profiles`.
    pub fn extend<'a>(&mut self, profiles: impl Iterator<Item = &'a str>, rows: impl Iterator<Item = Row>) {
        let renumbered: Vec<Sym> = profiles.map(|profile| self.profiles.intern(profile)).collect();
        self.rows.extend(rows.map(|row| Row { profile: renumbered[row.profile as usize], ..row }));
    }

    pub fn append(&mut self, other: &Batch) {
        self.extend(other.profiles.iter(), other.rows.iter().copied());
    }

    /// Puts rows in the order of the store: by profile, then time. It does not depend on the order of arrival, and
    /// makes the string columns long runs.
    pub fn sort(&mut self) {
        let mut by_text: Vec<Sym> = (0..self.profiles.len() as Sym).collect();
        by_text.sort_unstable_by_key(|&profile| self.profiles.get(profile));
        let mut place = vec![0; by_text.len()];
        for (position, profile) in by_text.into_iter().enumerate() {
            place[profile as usize] = position;
        }
        self.rows.sort_unstable_by_key(|row| (place[row.profile as usize], row.time, row.value));
    }

    /// In a batch of counts, sorts the rows and adds up those of one profile and time.
    pub fn add_up(&mut self) {
        self.sort();
        self.rows.dedup_by(|next, kept| {
            let same = (next.profile, next.time) == (kept.profile, kept.time);
            if same {
                kept.value += next.value;
            }
            same
        });
    }

    /// A hash of the rows' content, in their present order.
    pub fn digest(&self) -> u128 {
        let profiles: Vec<u64> = self.profiles.iter().map(|text| xxhash_rust::xxh3::xxh3_64(text.as_bytes())).collect();
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for row in &self.rows {
            hasher.update(&profiles[row.profile as usize].to_le_bytes());
            hasher.update(&row.time.0.to_le_bytes());
            hasher.update(&row.value.to_le_bytes());
        }
        hasher.digest128()
    }

    pub fn heap_bytes(&self) -> usize {
        self.profiles.heap_bytes() + self.rows.capacity() * size_of::<Row>() + self.joined.capacity()
    }
}
