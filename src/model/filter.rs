//! `--where`, and the `where` lists of rules, budgets and mutes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use super::{Dim, Facts, Fields, LabelSet, Map, Sym};

/// `dimension=glob` or `dimension!=glob`, ignoring case.
#[derive(Clone, Debug)]
pub struct Condition {
    dim: Dim,
    negated: bool,
    glob: WildMatch,
    written: String,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Condition, String> {
        let (name, glob) =
            text.split_once('=').ok_or_else(|| format!("`{text}` is not like operation=iam.* or outcome!=ok"))?;
        Ok(Condition {
            dim: name.trim_end_matches('!').parse()?,
            negated: name.ends_with('!'),
            glob: WildMatch::new_case_insensitive(glob.trim()),
            written: text.to_owned(),
        })
    }
}

super::deserialize_from_str!(Condition);

/// Every condition must hold, except that several `=` on one dimension are alternatives.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct Filter(Vec<Condition>);

impl Filter {
    pub fn parse<S: AsRef<str>>(conditions: &[S]) -> Result<Filter, String> {
        conditions.iter().map(|text| text.as_ref().parse()).collect::<Result<_, _>>().map(Filter)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn dims(&self) -> impl Iterator<Item = Dim> {
        self.0.iter().map(|condition| condition.dim)
    }

    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|condition| condition.written.as_str())
    }

    /// The glob of the `dim=glob` condition, if there is exactly one for `dim`.
    pub fn sole(&self, dim: Dim) -> Option<&str> {
        let mut wanted = self.0.iter().filter(|it| it.dim == dim && !it.negated);
        let condition = wanted.next()?;
        if wanted.next().is_some() {
            return None;
        }
        let (_, glob) = condition.written.split_once('=')?;
        Some(glob.trim())
    }

    /// Only the conditions on dimensions that `keep` accepts.
    pub fn only(&self, keep: impl Fn(Dim) -> bool) -> Filter {
        Filter(self.0.iter().filter(|condition| keep(condition.dim)).cloned().collect())
    }

    /// A test for label sets that looks at each distinct name once. A redacted name matches as well as the real one.
    pub fn matcher(&self) -> impl FnMut(&Facts, &LabelSet) -> bool + '_ {
        let mut dims: Vec<Dim> = self.dims().collect();
        dims.sort_unstable();
        dims.dedup();
        let mut verdicts: Map<(Dim, Sym), bool> = Map::default();
        move |facts, label_set| {
            dims.iter().all(|&dim| {
                let sym = label_set[dim];
                *verdicts.entry((dim, sym)).or_insert_with(|| self.accepts(dim, facts.name(sym), facts.shown(sym)))
            })
        }
    }

    /// Whether a stored call passes. Conditions on dimensions that are not stored, such as `caller`, are ignored. A
    /// condition may match a value either as it was logged or as it is shown after redaction.
    pub fn accepts_fields(&self, facts: &Facts, fields: &Fields) -> bool {
        let accepts = |dim: Dim| {
            let logged = fields[dim as usize];
            let shown = if facts.is_redacted() { Cow::Owned(facts.show_value(logged)) } else { Cow::Borrowed(logged) };
            self.accepts(dim, logged, &shown)
        };
        self.dims().filter(|dim| (*dim as usize) < Dim::STORED).all(accepts)
    }

    /// Whether each label set passes, by its number.
    pub fn select(&self, facts: &Facts) -> Vec<bool> {
        let mut passes = self.matcher();
        facts.label_sets.iter().map(|label_set| passes(facts, label_set)).collect()
    }

    /// Whether a value passes the conditions on `dim`. A glob may match the value as `logged` or as `shown`, which
    /// differ only under redaction.
    fn accepts(&self, dim: Dim, logged: &str, shown: &str) -> bool {
        let matches = |condition: &Condition| condition.glob.matches(logged) || condition.glob.matches(shown);
        let mut excluded = self.0.iter().filter(|it| it.dim == dim && it.negated);
        if excluded.any(matches) {
            return false;
        }
        let mut wanted = self.0.iter().filter(|it| it.dim == dim && !it.negated).peekable();
        wanted.peek().is_none() || wanted.any(matches)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.conditions().collect::<Vec<_>>().join(", "))
    }
}
