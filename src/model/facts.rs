//! What a reading command holds in memory: how many calls of each label set fell in each interval of time.

use std::ops::{Index, IndexMut};
use std::sync::OnceLock;

use super::{Dim, Directory, EMPTY, Fact, History, Interner, Map, OTHERS, Outcome, Sym};

/// A value for every dimension. `EMPTY` is "the log does not say".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSet(pub [Sym; Dim::ALL.len()]);

impl Index<Dim> for LabelSet {
    type Output = Sym;
    fn index(&self, dim: Dim) -> &Sym {
        &self.0[dim as usize]
    }
}

impl IndexMut<Dim> for LabelSet {
    fn index_mut(&mut self, dim: Dim) -> &mut Sym {
        &mut self.0[dim as usize]
    }
}

impl LabelSet {
    const FAILED: Sym = 1;
    const THROTTLED: Sym = 2;
    /// The symbol of [`OTHERS`].
    pub const OTHERS: Sym = 3;

    /// The label set of a call of which only the operation and region are known.
    pub fn of_operation(operation: Sym, region: Sym) -> LabelSet {
        let mut label_set = LabelSet::default();
        label_set[Dim::Operation] = operation;
        label_set[Dim::Region] = region;
        label_set
    }

    /// Whether a symbol is a real name: neither `EMPTY` nor `(others)`.
    pub fn is_named(value: Sym) -> bool {
        value != EMPTY && value != LabelSet::OTHERS
    }

    pub fn outcome(&self) -> Outcome {
        match self[Dim::Outcome] {
            LabelSet::FAILED => Outcome::Failed,
            LabelSet::THROTTLED => Outcome::Throttled,
            _ => Outcome::Ok,
        }
    }

    pub fn tenant(&self) -> Tenant {
        Tenant { provider: self[Dim::Provider], account: self[Dim::Account] }
    }

    pub fn member(&self) -> MemberKey {
        [self[Dim::Principal], self[Dim::Session], self[Dim::SourceIp]]
    }
}

/// A provider and one of its accounts. Leaderboards and findings are per tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant {
    pub provider: Sym,
    pub account: Sym,
}

/// The principal, session and address of one member: a running instance of a caller.
pub type MemberKey = [Sym; 3];

/// Gives what is shown in place of a value.
pub type Pseudonymizer = Box<dyn Fn(&str) -> String + Send + Sync>;

pub struct Facts {
    pub names: Interner,
    pub label_sets: Vec<LabelSet>,
    /// All of the window's facts, and the earlier ones that are not in `history`.
    pub rows: Vec<Fact>,
    pub history: History,
    /// Empty until [`Facts::seal`].
    pub directory: Directory,
    pseudonymizer: Option<Pseudonymizer>,
    redacted: OnceLock<Vec<OnceLock<Box<str>>>>,
}

impl Default for Facts {
    fn default() -> Facts {
        let mut names = Interner::default();
        // In this order they get `EMPTY` and the symbols that `LabelSet` has constants for.
        for fixed in ["", Outcome::Failed.name(), Outcome::Throttled.name(), OTHERS] {
            names.intern(fixed);
        }
        Facts {
            names,
            label_sets: Vec::new(),
            rows: Vec::new(),
            history: History::default(),
            directory: Directory::default(),
            pseudonymizer: None,
            redacted: OnceLock::new(),
        }
    }
}

impl Facts {
    pub fn rows_with_history(&self) -> impl Iterator<Item = Fact> {
        self.history.rows().chain(self.rows.iter().copied())
    }

    pub fn label_set(&self, fact: &Fact) -> &LabelSet {
        &self.label_sets[fact.label_set as usize]
    }

    /// The name as logged, for matching and sorting only.
    pub fn name(&self, sym: Sym) -> &str {
        self.names.get(sym)
    }

    /// The name as it may be shown.
    pub fn show(&self, sym: Sym) -> String {
        self.shown(sym).to_owned()
    }

    /// [`Facts::show`], borrowed. Each name is redacted once.
    pub fn shown(&self, sym: Sym) -> &str {
        let Some(pseudonymizer) = &self.pseudonymizer else { return self.name(sym) };
        let redacted = self.redacted.get_or_init(|| (0..self.names.len()).map(|_| OnceLock::new()).collect());
        redacted[sym as usize].get_or_init(|| pseudonymizer(self.name(sym)).into())
    }

    /// Ends loading: from now on names are shown through `pseudonymizer`, and no name may be added.
    /// It also fills the directory from `accounts`, which maps each account's id to its name and team.
    pub fn seal(&mut self, pseudonymizer: Option<Pseudonymizer>, accounts: Map<Sym, [Sym; 2]>) {
        self.pseudonymizer = pseudonymizer;
        let shown = |(id, entry): (Sym, [Sym; 2])| (self.show(id), entry.map(|name| self.show_if_known(name)));
        self.directory = accounts.into_iter().map(shown).collect();
    }

    pub fn is_redacted(&self) -> bool {
        self.pseudonymizer.is_some()
    }

    /// [`Facts::show`] for a stored value that has no symbol.
    pub fn show_value(&self, value: &str) -> String {
        self.pseudonymizer.as_ref().map_or(value.to_owned(), |pseudonymizer| pseudonymizer(value))
    }

    pub fn show_if_known(&self, sym: Sym) -> Option<String> {
        (sym != EMPTY).then(|| self.show(sym))
    }

    /// Largest first; equal values go by name, so that the order of input never shows.
    pub fn ranked<V: PartialOrd + Copy>(&self, values: impl IntoIterator<Item = (Sym, V)>) -> Vec<(Sym, V)> {
        let mut ranked: Vec<(Sym, V)> = values.into_iter().collect();
        ranked.sort_unstable_by(|(a, a_value), (b, b_value)| {
            let by_value = b_value.partial_cmp(a_value).unwrap_or(std::cmp::Ordering::Equal);
            by_value.then_with(|| self.name(*a).cmp(self.name(*b)))
        });
        ranked
    }
}
