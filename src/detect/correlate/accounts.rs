//! What correlation asks about a candidate, in whichever account it is.

use crate::detect::candidate::Candidate;
use crate::detect::onset::Onset;
use crate::model::{Dim, Sym};
use crate::traffic::Traffic;

#[derive(Clone, Copy)]
pub struct Accounts<'a>(pub &'a [Traffic<'a>]);

impl<'a> Accounts<'a> {
    pub fn of(self, candidate: &Candidate) -> &'a Traffic<'a> {
        &self.0[candidate.account]
    }

    /// Symbols are the same in every account.
    pub fn name(self, sym: Sym) -> &'a str {
        self.0[0].facts.name(sym)
    }

    pub fn operation(self, candidate: &Candidate) -> &'a str {
        self.name(candidate.slice.operation())
    }

    /// The value of `dim` that nearly all of the candidate's calls have.
    pub fn shared(self, candidate: &Candidate, dim: Dim) -> Option<Sym> {
        let traffic = self.of(candidate);
        traffic.shared_value(&candidate.main_points(traffic), &candidate.active_span(), dim)
    }

    pub fn began_together(self, a: &Candidate, b: &Candidate) -> bool {
        let onset = |candidate: &Candidate| Onset::of(&self.of(candidate).timeline, candidate.span());
        a.has_onset == b.has_onset && onset(a).coincides_with(onset(b)) && a.time.overlaps(b.time)
    }

    /// Alerting candidates come before suppressed ones, and ongoing before finished. Then they go by rule and by size.
    /// Account and names only break ties.
    pub fn sort_best_first(self, candidates: &mut [Candidate]) {
        candidates.sort_by_cached_key(|it| {
            let matched = it.slice.matchers.iter().map(|(_, value)| self.name(*value));
            let names: Vec<&str> = matched.chain([self.operation(it)]).collect();
            let largest_first = -(it.episode.excess() as i64);
            (!it.is_alerting(), !it.can_join(), !it.episode.ongoing, it.rule, largest_first, it.account, names)
        });
    }
}
