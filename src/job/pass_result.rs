//! What one pass did, and the problems that it met.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::ingest::Tally;
use crate::model::Set;
use crate::redact::Redactor;
use crate::store::Pruning;

pub struct Warning {
    /// Identifies the problem from pass to pass, so that `watch` warns of it once.
    pub key: String,
    pub text: String,
}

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
    /// The changes that this pass printed, or tried to. A stale source's is also in `problems`, and is said once.
    pub(super) change_summaries: Set<String>,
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
        self.change_summaries.contains(&redactor.apply(problem))
    }

    /// The problems to warn of. A stale source's is shortened if its full sentence has just been printed as a change.
    pub fn problems_to_warn_of(&self, redactor: &Redactor) -> Vec<String> {
        let shorten = |problem: &String| match self.stale_source_of(problem) {
            Some(name) if self.has_printed(problem, redactor) => format!("The source {name} is stale."),
            _ => problem.clone(),
        };
        self.problems.iter().map(shorten).collect()
    }

    /// Everything to warn of. A warning's key is its text, except that a stale source's is the source's name, since
    /// that text changes with the source's age.
    pub fn warnings(&self) -> Vec<Warning> {
        let of_files = self.tallies.iter().flat_map(|(_, tally)| &tally.warnings);
        let mut warnings = Vec::new();
        for text in self.problems.iter().chain(&self.unmatched).chain(of_files) {
            let key = self.stale_source_of(text).unwrap_or(text);
            warnings.push(Warning { key: key.clone(), text: text.clone() });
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
