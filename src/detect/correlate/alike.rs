//! The same trouble under several names, or in several accounts.

use super::accounts::Accounts;
use super::link::{Link, sort_so_worst_leads};
use crate::caller::agents::{is_program, program};
use crate::detect::candidate::{Candidate, Cause};
use crate::detect::params;
use crate::model::{Correlation, Dim, Kind, Sym};

/// What a whole caller does wrong.
#[derive(PartialEq, Eq, Hash)]
struct Symptom {
    operation: Sym,
    /// `None` for too many calls, whichever kind they were found as.
    kind: Option<Kind>,
}

/// What a candidate must share with others to be alike. `None` for one bad member, which is a fault of its own.
fn symptom(candidate: &Candidate) -> Option<Symptom> {
    let kind = if candidate.kind.is_excess() { None } else { Some(candidate.kind) };
    let symptom = Symptom { operation: candidate.slice.operation(), kind };
    (!candidate.slice.is_one_member()).then_some(symptom)
}

/// Joins the causes that blame the same new release. Their times need not match, as it reaches each account in turn.
pub fn one_release(_: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| if it.slice.is_release { it.slice.value_of(Dim::ShortAgent) } else { None };
    let fits = |lead: &Candidate, next: &Candidate| next.slice.operations.contains(&lead.slice.operation());
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

pub fn one_caller_in_many_accounts(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        let program = accounts.common_value(it, Dim::ShortAgent).map(|agent| program(accounts.name(agent)));
        Some((symptom(it)?, it.slice.caller()?, program))
    };
    let fits = |a: &Candidate, b: &Candidate| a.time.overlaps(b.time);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

/// Callers that run one version of a program, and began together. Sharing a library says nothing.
pub fn one_program(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        if it.kind == Kind::Throttling || !is_program(accounts.name(accounts.common_value(it, Dim::UserAgent)?)) {
            return None;
        }
        Some((symptom(it)?, accounts.common_value(it, Dim::ShortAgent)?))
    };
    let fits = |a: &Candidate, b: &Candidate| accounts.began_together(a, b);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

/// A service that begins to throttle everywhere at once has a fault of its own.
pub fn throttling_in_many_accounts(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        if it.kind != Kind::Throttling || !it.is_alerting() {
            return None;
        }
        Some((it.slice.value_of(Dim::Service), it.slice.value_of(Dim::Region)))
    };
    let fits = |a: &Candidate, b: &Candidate| accounts.began_together(a, b);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: params::FEWEST_IN_AN_OUTAGE, key, fits }.join(causes);
}
