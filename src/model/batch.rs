//! Calls, or counts of them, on their way into the store.
//!
//! Nearly all calls repeat the strings of an earlier one, so the stored fields are joined into one *label set*, which
//! is hashed and kept once. A row is then a few numbers. A separator follows each field: with `|` for the separator,
//! the fields `a`, `b` and two empty ones are joined as `a|b|||`.

use std::hash::BuildHasher;

use super::{Amounts, Dim, Interner, Measures, Sym, Time, positions};

const SEPARATOR: char = '\0';

pub type Fields<'a> = [&'a str; Dim::STORED];

/// What a batch needs of its rows.
pub trait Row: Copy {
    fn label_set(&self) -> Sym;
    fn with_label_set(self, label_set: Sym) -> Self;
    /// All that the store keeps of the row, but for its label set. Rows of one label set are sorted by this.
    fn content(&self) -> impl Ord + std::hash::Hash + use<Self>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallRow {
    pub id: u128,
    pub time: Time,
    pub label_set: Sym,
    pub measures: Measures,
    /// Which input of this run the call came from.
    pub input: u32,
    /// `id` is still only a hash of its content, which identical rows share.
    pub needs_rank: bool,
}

impl CallRow {
    pub fn new(id: u128, time: Time, label_set: Sym, measures: Measures) -> CallRow {
        CallRow { id, time, label_set, measures, input: 0, needs_rank: false }
    }
}

impl Row for CallRow {
    fn label_set(&self) -> Sym {
        self.label_set
    }

    fn with_label_set(self, label_set: Sym) -> CallRow {
        CallRow { label_set, ..self }
    }

    fn content(&self) -> impl Ord + std::hash::Hash + use<> {
        (self.time, self.id, self.measures)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountRow {
    pub time: Time,
    pub label_set: Sym,
    pub amounts: Amounts,
}

impl Row for CountRow {
    fn label_set(&self) -> Sym {
        self.label_set
    }

    fn with_label_set(self, label_set: Sym) -> CountRow {
        CountRow { label_set, ..self }
    }

    fn content(&self) -> impl Ord + std::hash::Hash + use<> {
        let Amounts { calls, folded, micros, requests } = self.amounts;
        (self.time, calls, folded, micros, requests.columns())
    }
}

pub struct Batch<R> {
    pub label_sets: Interner,
    pub rows: Vec<R>,
    joined: String,
}

impl<R> Default for Batch<R> {
    fn default() -> Self {
        Batch { label_sets: Interner::default(), rows: Vec::new(), joined: String::new() }
    }
}

impl<R: Row> Batch<R> {
    /// Joins `fields` into a label set and gives its symbol, adding it to the batch if it is new.
    pub fn intern(&mut self, fields: &Fields) -> Sym {
        self.joined.clear();
        for field in fields {
            // Half of the fields are empty, and skipping them is faster than copying zero bytes.
            if !field.is_empty() {
                self.joined.push_str(field);
            }
            self.joined.push(SEPARATOR);
        }
        if let Some(known) = self.label_sets.find(&self.joined) {
            return known;
        }
        if memchr::memchr_iter(SEPARATOR as u8, self.joined.as_bytes()).count() > fields.len() {
            // A NUL in log text would shift every field after it.
            let cleaned = fields.map(|field| field.replace(SEPARATOR, "\u{fffd}"));
            return self.intern(&cleaned.each_ref().map(String::as_str));
        }
        self.label_sets.intern(&self.joined)
    }

    pub fn fields(&self, label_set: Sym) -> Fields<'_> {
        let text = self.label_sets.get(label_set);
        let mut fields = [""; Dim::STORED];
        let mut start = 0;
        for (field, end) in fields.iter_mut().zip(positions(text.as_bytes(), SEPARATOR as u8)) {
            *field = &text[start..end];
            start = end + 1;
        }
        fields
    }

    /// The fields of each label set that has a value for `first` or a later dimension.
    /// The other label sets are skipped without the cost of splitting them. Panics if no dimension precedes `first`.
    pub fn label_sets_with_value_at_or_after(&self, first: Dim) -> impl Iterator<Item = Fields<'_>> {
        const SEPARATORS: &[u8] = &[SEPARATOR as u8; Dim::STORED];
        // Two empty fields at the end leave three separators, as in `a|b|||`: their own two, and the one after `b`.
        let separator_count = Dim::STORED + 1 - first as usize;
        let empty_tail = &SEPARATORS[..separator_count];
        let has_value = move |label_set: &Sym| !self.label_sets.get(*label_set).as_bytes().ends_with(empty_tail);
        (0..self.label_sets.len() as Sym).filter(has_value).map(|label_set| self.fields(label_set))
    }

    /// Each run of rows that share a label set, with its fields.
    pub fn runs(&self) -> impl Iterator<Item = (Fields<'_>, &[R])> {
        self.rows.chunk_by(|a, b| a.label_set() == b.label_set()).map(|run| (self.fields(run[0].label_set()), run))
    }

    /// Each run of rows whose first `kept` fields are equal, with those fields. The later fields are left empty.
    pub fn runs_by_first(&self, kept: usize) -> impl Iterator<Item = (Fields<'_>, &[R])> {
        let mut rest = &self.rows[..];
        std::iter::from_fn(move || {
            let first = rest.first()?.label_set();
            let mut fields = self.fields(first);
            fields[kept..].fill("");
            let prefix_length: usize = fields[..kept].iter().map(|field| field.len() + 1).sum();
            let prefix = &self.label_sets.get(first)[..prefix_length];
            let has_prefix =
                |row: &&R| row.label_set() == first || self.label_sets.get(row.label_set()).starts_with(prefix);
            let (run, after) = rest.split_at(rest.iter().take_while(has_prefix).count());
            rest = after;
            Some((fields, run))
        })
    }

    /// Adds `rows`, whose label sets are numbered by their position in `label_sets`.
    pub fn extend<'a>(&mut self, label_sets: impl Iterator<Item = &'a str>, rows: impl Iterator<Item = R>) {
        let renumbered: Vec<Sym> = label_sets.map(|label_set| self.label_sets.intern(label_set)).collect();
        self.rows.extend(rows.map(|row| row.with_label_set(renumbered[row.label_set() as usize])));
    }

    pub fn append(&mut self, other: &Batch<R>) {
        self.extend(other.label_sets.iter(), other.rows.iter().copied());
    }

    /// Adds some of another batch's rows, and only the label sets that they have.
    pub fn append_rows(&mut self, other: &Batch<R>, rows: impl IntoIterator<Item = R>) {
        let mut renumbered = vec![None; other.label_sets.len()];
        for row in rows {
            let theirs = row.label_set();
            let ours = *renumbered[theirs as usize]
                .get_or_insert_with(|| self.label_sets.intern(other.label_sets.get(theirs)));
            self.rows.push(row.with_label_set(ours));
        }
    }

    /// Puts rows in the order of the store: by label set, then time. It does not depend on the order of arrival, and
    /// makes the string columns long runs.
    pub fn sort(&mut self) {
        let mut next_free = self.sorted_starts();
        // A counting sort by label set. It is stable, so each run stays nearly in order of time for the sort below.
        for row in self.rows.clone() {
            let free = &mut next_free[row.label_set() as usize];
            self.rows[*free] = row;
            *free += 1;
        }
        for run in self.rows.chunk_by_mut(|a, b| a.label_set() == b.label_set()) {
            run.sort_unstable_by_key(R::content);
        }
    }

    /// For each label set, where its rows start once the label sets are in order of their text.
    fn sorted_starts(&self) -> Vec<usize> {
        let mut by_text: Vec<(&str, Sym)> = self.label_sets.iter().zip(0..).collect();
        by_text.sort_unstable_by_key(|(text, _)| *text);
        let mut row_counts = vec![0; by_text.len()];
        for row in &self.rows {
            row_counts[row.label_set() as usize] += 1;
        }
        let mut starts = vec![0; by_text.len()];
        let mut start = 0;
        for (_, label_set) in by_text {
            starts[label_set as usize] = start;
            start += row_counts[label_set as usize];
        }
        starts
    }

    /// A hash of the rows' content, in their present order. It is for comparing, and is never stored.
    pub fn digest(&self) -> u64 {
        let label_set_hashes: Vec<u64> =
            self.label_sets.iter().map(|text| xxhash_rust::xxh3::xxh3_64(text.as_bytes())).collect();
        let hasher = foldhash::quality::FixedState::default();
        let mut digest: u64 = 0;
        for row in &self.rows {
            digest = hasher.hash_one((digest, label_set_hashes[row.label_set() as usize], row.content()));
        }
        digest
    }

    /// The bytes of its text and rows. Unlike [`Batch::heap_bytes`], it does not depend on spare capacity.
    pub fn weight(&self) -> usize {
        self.label_sets.text_bytes() + self.rows.len() * size_of::<R>()
    }

    pub fn heap_bytes(&self) -> usize {
        self.label_sets.heap_bytes() + self.rows.capacity() * size_of::<R>() + self.joined.capacity()
    }
}

impl Batch<CountRow> {
    /// Sorts the rows, and adds up those of one label set and time.
    pub fn add_up(&mut self) {
        self.sort();
        self.rows.dedup_by(|next, kept| {
            let same = (next.label_set, next.time) == (kept.label_set, kept.time);
            if same {
                kept.amounts += next.amounts;
            }
            same
        });
    }
}
