//! What one pass did, and the problems that it met.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::ingest::Tally;
use crate::model::Set;
use crate::redact::Redactor;
use crate::store::Pruning;

#[derive(Default)]
pub struct Pass {
    pub tallies: Vec<(String, Tally)>,
    pub pruning: Option<Pruning>,
    /// Where the report is, if this pass wrote it.
    pub written: Option<String>,
    /// Sources that are stale or unreadable, and a pruning or route that failed.
    pub problems: Vec<String>,
    /// Rules, budgets, owners, mutes and routes that do not match what they should. They are worth a warning, but do not fail the run.
    pub unmatched: Vec<String>,
    /// The sentences of the changes. A stale source's is a problem too, and is said once.
    pub(super) printed: Set<String>,
    pub(super) print_failure: Option<anyhow::Error>,
    /// The sources that could not be read in full.
    pub(super) failing: BTreeSet<String>,
    /// Why each stale source is stale, by its name.
    pub(super) stale: BTreeMap<String, String>,
}

impl Pass {
    /// What the report says of the sources.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.problems.iter().cloned().chain(self.tallies.iter().flat_map(|(_, tally)| tally.notes()))
    }

    /// Whether a warning would only repeat a line of the output.
    pub fn has_printed(&self, problem: &str, redactor: &Redactor) -> bool {
        self.printed.contains(&redactor.apply(problem))
    }

    /// The problems to warn of. A stale source's is shortened if its full sentence has just been printed as a change.
    pub fn problems_to_warn_of(&self, redactor: &Redactor) -> Vec<String> {
        let shorten = |problem: &String| match self.stale_source_of(problem) {
            Some(name) if self.has_printed(problem, redactor) => format!("The source {name} is stale."),
            _ => problem.clone(),
        };
        self.problems.iter().map(shorten).collect()
    }

    /// Each warning as a name and a text. The name is the same from pass to pass, so that `watch` warns once. It is the
    /// text itself, except for a stale source, whose text changes with its age.
    pub fn warnings(&self) -> Vec<(String, String)> {
        let of_files = self.tallies.iter().flat_map(|(_, tally)| &tally.warnings);
        let mut warnings = Vec::new();
        for text in self.problems.iter().chain(&self.unmatched).chain(of_files) {
            let name = self.stale_source_of(text).unwrap_or(text);
            warnings.push((name.clone(), text.clone()));
        }
        warnings
    }

    /// The name of the source that `problem` calls stale, if any.
    fn stale_source_of(&self, problem: &str) -> Option<&String> {
        self.stale.iter().find(|(_, why)| why.as_str() == problem).map(|(name, _)| name)
    }

    /// Fails if the changes could not be printed.
    pub(super) fn raise_print_failure(&mut self) -> Result<()> {
        match self.print_failure.take() {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }
}
