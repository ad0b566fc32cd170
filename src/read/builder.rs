//! Turns the text of files into symbols, and gives each distinct label set one number.
//!
//! A "run" is a series of neighbouring rows with the same text. A "member" is one copy of a caller, and is known by its
//! session or its address. To "fold" a session or an address is to replace its name with `(others)`.

use std::num::NonZeroU64;

use crate::model::{Dim, EMPTY, Facts, Fields, Interner, LabelSet, Numbering, Provider, Sym};
use crate::store::parquet::{Chunk, TextColumn, TextRun};

/// What a row has only if it is one call.
#[derive(Clone, Copy, Default)]
pub struct CallKey {
    pub id: u128,
    pub request_hash: Option<NonZeroU64>,
}

/// Which of a run's dimensions are folded into `(others)`.
#[derive(Clone, Copy)]
pub struct FoldedDims {
    pub session: bool,
    pub address: bool,
}

impl FoldedDims {
    pub const NONE: FoldedDims = FoldedDims { session: false, address: false };

    /// A member is known by its session or its address, so it has no name if either of them was folded.
    pub fn is_member_unnamed(self) -> bool {
        self.session || self.address
    }
}

#[derive(Default)]
pub struct Builder {
    pub facts: Facts,
    /// For each row, if ids are asked for.
    pub call_keys: Vec<CallKey>,
    /// By label set, the calls that make no rows. A caller's name depends on these calls too.
    pub calls_without_rows: Vec<u64>,
    numbering: Numbering,
    likely_next: u32,
}

/// A chunk, with the symbols of those of its texts that have been needed.
pub struct Symbols<'a> {
    provider: Provider,
    /// The columns of its label sets that have one value throughout, and those that have several.
    constant: Vec<&'a TextColumn>,
    varying: Vec<ColumnSymbols<'a>>,
    /// What the constant columns make of a label set.
    common: Option<LabelSet>,
}

pub struct ColumnSymbols<'a> {
    column: &'a TextColumn,
    known: Vec<Sym>,
}

impl<'a> ColumnSymbols<'a> {
    /// For a column that need not be part of the label sets.
    pub fn of_dim(chunk: &'a Chunk, dim: Dim) -> Option<ColumnSymbols<'a>> {
        chunk.columns.iter().find(|column| column.dim == dim).map(ColumnSymbols::new)
    }

    fn new(column: &'a TextColumn) -> ColumnSymbols<'a> {
        ColumnSymbols { column, known: vec![EMPTY; column.dictionary_len()] }
    }

    /// The symbol of the run's text, or `EMPTY` if it is null. Each text of the dictionary is interned only once.
    #[inline]
    pub fn of(&mut self, run: &TextRun, names: &mut Interner) -> Sym {
        let Some(key) = self.column.key(run) else { return EMPTY };
        if self.known[key] == EMPTY {
            self.known[key] = names.intern(self.column.value(key));
        }
        self.known[key]
    }
}

impl<'a> Symbols<'a> {
    /// Label sets are made of the columns that are `wanted`.
    pub fn new(chunk: &'a Chunk, provider: Provider, wanted: impl Fn(Dim) -> bool) -> Symbols<'a> {
        let columns = chunk.columns.iter().filter(|column| wanted(column.dim));
        let (constant, varying): (Vec<_>, Vec<_>) = columns.partition(|column| column.is_constant());
        Symbols { provider, constant, varying: varying.into_iter().map(ColumnSymbols::new).collect(), common: None }
    }

    pub fn of_all_columns(chunk: &'a Chunk, provider: Provider) -> Symbols<'a> {
        Symbols::new(chunk, provider, |_| true)
    }

    /// The part of a label set that every run of the chunk shares. It is worked out once, from any run.
    #[inline]
    fn common_labels(&mut self, run: &TextRun, names: &mut Interner) -> LabelSet {
        if let Some(common) = self.common {
            return common;
        }
        let mut common = LabelSet::default();
        common[Dim::Provider] = names.intern(self.provider.name());
        for column in &self.constant {
            common[column.dim] = names.intern(column.text(run));
        }
        self.common = Some(common);
        common
    }
}

impl Builder {
    /// The number of a run's label set. Its session and address become [`LabelSet::OTHERS`] where they are `folded`.
    pub fn intern_label_set(&mut self, symbols: &mut Symbols, run: &TextRun, folded: FoldedDims) -> u32 {
        let names = &mut self.facts.names;
        let mut label_set = symbols.common_labels(run, names);
        if folded.session {
            label_set[Dim::Session] = LabelSet::OTHERS;
        }
        if folded.address {
            label_set[Dim::SourceIp] = LabelSet::OTHERS;
        }
        for varying in &mut symbols.varying {
            let dim = varying.column.dim;
            // Only the folding above can have given a varying column a value.
            let is_folded = label_set[dim] != EMPTY;
            if !is_folded {
                label_set[dim] = varying.of(run, names);
            }
        }
        self.number(label_set)
    }

    /// The label set that the `wanted` ones of these fields make.
    pub fn intern_label_set_of(&mut self, fields: &Fields, provider: Provider, wanted: impl Fn(Dim) -> bool) -> u32 {
        let mut label_set = LabelSet::default();
        label_set[Dim::Provider] = self.facts.names.intern(provider.name());
        for (dim, text) in Dim::ALL.into_iter().zip(fields).filter(|(dim, text)| wanted(*dim) && !text.is_empty()) {
            label_set[dim] = self.facts.names.intern(text);
        }
        self.number(label_set)
    }

    /// The number of a label set, which is added if it is new.
    #[inline]
    pub fn number(&mut self, label_set: LabelSet) -> u32 {
        let label_sets = &mut self.facts.label_sets;
        // Files are sorted, and one hour has much the same label sets as the last.
        let guess = self.likely_next;
        if label_sets.get(guess as usize) == Some(&label_set) {
            self.likely_next = guess + 1;
            return guess;
        }
        let (number, is_new) = self.numbering.number(label_set, |number| label_sets[number as usize] == label_set);
        if is_new {
            label_sets.push(label_set);
        }
        self.likely_next = number + 1;
        number
    }

    /// Counts calls that make no rows, and only help to name callers.
    pub fn count_for_naming(&mut self, label_set: u32, calls: u64) {
        self.calls_without_rows.resize(self.facts.label_sets.len(), 0);
        self.calls_without_rows[label_set as usize] += calls;
    }

    /// Whether any failed call has no principal.
    pub fn has_anonymous_failures(&self) -> bool {
        self.facts
            .label_sets
            .iter()
            .any(|label_set| label_set[Dim::Principal] == EMPTY && label_set[Dim::Error] != EMPTY)
    }
}
