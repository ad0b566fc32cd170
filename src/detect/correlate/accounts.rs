//! What correlation asks about a candidate, in whichever account it is.

use std::cmp::Reverse;

use crate::detect::candidate::Candidate;
use crate::detect::onset::Onset;
use crate::model::evidence::DetectionRule;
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
    pub fn common_value(self, candidate: &Candidate, dim: Dim) -> Option<Sym> {
        let traffic = self.of(candidate);
        traffic.shared_value(&candidate.counted_points(traffic), &candidate.active_span(), dim)
    }

    pub fn began_together(self, a: &Candidate, b: &Candidate) -> bool {
        let onset = |candidate: &Candidate| Onset::of(&self.of(candidate).timeline, candidate.span());
        a.has_onset == b.has_onset && onset(a).coincides_with(onset(b)) && a.time.overlaps(b.time)
    }

    pub fn sort_best_first(self, candidates: &mut [Candidate]) {
        candidates.sort_by_cached_key(|candidate| self.rank(candidate));
    }

    fn rank(self, candidate: &Candidate) -> CandidateRank<'a> {
        let matched = candidate.slice.matchers.iter().map(|(_, value)| self.name(*value));
        CandidateRank {
            is_suppressed: !candidate.is_alerting(),
            cannot_join: !candidate.can_join(),
            is_over: !candidate.episode.ongoing,
            rule: candidate.rule,
            excess: Reverse(candidate.episode.excess() as i64),
            account: candidate.account,
            names: matched.chain([self.operation(candidate)]).collect(),
        }
    }
}

/// The best candidate is the least. Fields are compared in order, with `false` first. The last two only break ties.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CandidateRank<'a> {
    is_suppressed: bool,
    cannot_join: bool,
    is_over: bool,
    rule: DetectionRule,
    excess: Reverse<i64>,
    account: usize,
    names: Vec<&'a str>,
}
