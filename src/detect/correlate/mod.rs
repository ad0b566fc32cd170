//! Joins the candidates that share a cause: first those of one caller, then across callers and accounts.

mod accounts;
mod alike;
mod aws;
mod caller;
mod kubernetes;
mod link;
mod outage;
mod process;

use super::candidate::{Candidate, Cause};
use super::victims;
use crate::model::{Dim, EMPTY, Kind};
use crate::traffic::{ServiceRegion, Traffic};
use accounts::Accounts;

type Pass = fn(Accounts, &mut Vec<Cause>);

/// The closest correlations come first, since a candidate that has joined one cause goes wherever that one does.
const PASSES: [Pass; 12] = [
    process::join_writers_of_one_object,
    process::join_by_process,
    aws::join_process_that_assumes_a_role,
    kubernetes::join_lookups_of_refused_tokens,
    kubernetes::join_reactions_of_the_control_plane,
    alike::join_by_release,
    alike::join_caller_across_accounts,
    alike::join_by_program,
    alike::join_throttling_across_accounts,
    outage::join_by_error_in_an_account,
    outage::join_by_service,
    kubernetes::join_leaders_that_stop_together,
];

/// Leaves one candidate for each culprit in one account, and no throttling that one of them accounts for. Failures
/// that are too few for any one caller alert after all, if several callers began to have them together.
pub fn within_account(accounts: &[Traffic], candidates: Vec<Candidate>) -> Vec<Candidate> {
    let accounts = Accounts(accounts);
    let merged = caller::merge(accounts, candidates);
    let mut kept = Vec::new();
    for candidate in &merged {
        if merged.iter().any(|culprit| explains_throttling(accounts, culprit, candidate)) {
            continue;
        }
        let mut candidate = candidate.clone();
        if outage::fails_with_others(accounts, &candidate, &merged) {
            candidate.suppression = None;
        }
        kept.push(candidate);
    }
    kept
}

/// Groups the candidates that [`within_account`] left in every account.
pub fn across_callers(accounts: &[Traffic], mut candidates: Vec<Candidate>) -> Vec<Cause> {
    let accounts = Accounts(accounts);
    accounts.sort_best_first(&mut candidates);
    let mut causes = candidates.into_iter().map(|candidate| vec![candidate]).collect();
    for pass in PASSES {
        pass(accounts, &mut causes);
    }
    causes
}

/// Whether `other` is a candidate about throttling, and `culprit` rose early enough and far enough to be its cause.
fn explains_throttling(accounts: Accounts, culprit: &Candidate, other: &Candidate) -> bool {
    if other.kind != Kind::Throttling || !culprit.is_alerting() || !culprit.kind.is_excess() {
        return false;
    }
    let value_of = |dim: Dim| other.slice.value_of(dim).unwrap_or(EMPTY);
    let service_region = ServiceRegion { service: value_of(Dim::Service), region: value_of(Dim::Region) };
    let rose_by_next_interval = culprit.span().start <= other.span().start + 1;
    let rose_in_time = rose_by_next_interval || accounts.began_together(culprit, other);
    rose_in_time
        && culprit.time.overlaps(other.time)
        && victims::contributes_to_throttling(accounts.of(other), service_region, &[culprit], other.span())
}
