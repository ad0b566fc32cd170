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
pub fn join_by_release(_: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| if it.slice.is_release { it.slice.value_of(Dim::ShortAgent) } else { None };
    let fits = |lead: &Candidate, next: &Candidate| next.slice.operations.contains(&lead.slice.operation());
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

/// Joins the causes in which one caller and program has the same symptom in several accounts at once.
pub fn join_caller_across_accounts(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        let program = accounts.common_value(it, Dim::ShortAgent).map(|agent| program(accounts.name(agent)));
        Some((symptom(it)?, it.slice.caller()?, program))
    };
    let fits = |a: &Candidate, b: &Candidate| a.time.overlaps(b.time);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

/// Joins the causes whose callers run the same version of a program, and began to show the same symptom together.
pub fn join_by_program(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |candidate: &Candidate| {
        // Throttling is joined by service and region, in `join_throttling_across_accounts`.
        if candidate.kind == Kind::Throttling {
            return None;
        }
        // Unrelated programs use the same library, so a user agent that names only a library links nothing.
        let full_user_agent = accounts.common_value(candidate, Dim::UserAgent)?;
        if !is_program(accounts.name(full_user_agent)) {
            return None;
        }
        let program_and_version = accounts.common_value(candidate, Dim::ShortAgent)?;
        Some((symptom(candidate)?, program_and_version))
    };
    let fits = |a: &Candidate, b: &Candidate| accounts.began_together(a, b);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Alike, min_group_size: 2, key, fits }.join(causes);
}

/// Joins throttling by one service and region that began in many accounts at once. The service itself is then at fault.
pub fn join_throttling_across_accounts(accounts: Accounts, causes: &mut Vec<Cause>) {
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
