//! Several callers that begin to fail together are not each to blame.

use super::accounts::Accounts;
use super::kubernetes::has_one_service;
use super::link::{Link, sort_so_worst_leads};
use crate::caller::is_denial;
use crate::detect::candidate::{Candidate, Cause};
use crate::detect::params;
use crate::model::evidence::{DetectionRule, SuppressionReason};
use crate::model::{Correlation, Dim, Kind, Sym};

/// Joins callers of one account that begin to fail with the same error, as when a credential or a policy breaks.
pub fn join_by_error_in_an_account(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| Some((it.account, alerting_error(it)?));
    let fits = |lead: &Candidate, next: &Candidate| is_same_outage(accounts, lead, next);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Outage, min_group_size: params::FEWEST_IN_AN_OUTAGE, key, fits }.join(causes);
}

/// Joins callers in any account that begin to fail on the same service. Their error codes may differ, with two
/// exceptions: denials, and the errors of a Kubernetes cluster.
pub fn join_by_service(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        let error = alerting_error(it)?;
        // All of a cluster's calls go to one service, so sharing that service shows nothing.
        let needs_same_code = is_denial(accounts.name(error)) || has_one_service(accounts.of(it));
        Some((accounts.common_value(it, Dim::Service)?, needs_same_code.then_some(error)))
    };
    let fits = |lead: &Candidate, next: &Candidate| is_same_outage(accounts, lead, next);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Outage, min_group_size: params::FEWEST_IN_AN_OUTAGE, key, fits }.join(causes);
}

/// The error that a candidate has begun to fail with, unless the candidate is suppressed.
fn alerting_error(candidate: &Candidate) -> Option<Sym> {
    if candidate.is_alerting() { candidate.new_error } else { None }
}

/// Whether `next` is in the same outage as `lead`: they began together, and `lead` is not a far faster loop of its own.
fn is_same_outage(accounts: Accounts, lead: &Candidate, next: &Candidate) -> bool {
    let is_own_loop =
        lead.rule == DetectionRule::Growth && lead.episode.level > params::LOOP_OVER_OUTAGE_FACTOR * next.episode.level;
    accounts.began_together(lead, next) && !is_own_loop
}

/// Failures that are too few for one caller are enough when several callers begin to have them together.
/// `in_account` includes `candidate`, which so counts as one of the several.
pub fn fails_with_others(accounts: Accounts, candidate: &Candidate, in_account: &[Candidate]) -> bool {
    let is_few_new_failures =
        |it: &Candidate| it.kind == Kind::Errors && it.has_onset && it.suppression == Some(SuppressionReason::Small);
    let fails_alike = |it: &&Candidate| {
        is_few_new_failures(it) && it.new_error == candidate.new_error && accounts.began_together(it, candidate)
    };
    is_few_new_failures(candidate) && in_account.iter().filter(fails_alike).count() >= params::FEWEST_IN_AN_OUTAGE
}
