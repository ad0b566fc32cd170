//! Callers that write the same object, or are the same process.

use super::accounts::Accounts;
use super::link::{Link, sort_so_failing_leads};
use crate::detect::candidate::{Candidate, Cause};
use crate::model::{Correlation, Dim};

/// Callers that keep writing one object are undoing each other's work.
pub fn join_writers_of_one_object(_: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| Some((it.account, it.object.clone()?));
    let fits = |a: &Candidate, b: &Candidate| a.time.overlaps(b.time);
    Link { correlation: Correlation::Fight, min_group_size: 2, key, fits }.join(causes);
}

/// Joins callers that began together and share a principal, session and address. One pod may call under two agents, and
/// so count as two callers. A failing caller is preferred as the lead, since the failure is more likely the root
/// cause.
pub fn join_by_process(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        if !it.kind.is_excess() {
            return None;
        }
        let session = accounts.common_value(it, Dim::Session);
        let address = accounts.common_value(it, Dim::SourceIp);
        // Many processes may share a principal, so the calls must also have a session or an address in common.
        let comes_from_one_process = session.is_some() || address.is_some();
        if !comes_from_one_process {
            return None;
        }
        Some((it.account, accounts.common_value(it, Dim::Principal)?, session, address))
    };
    let fits = |a: &Candidate, b: &Candidate| accounts.began_together(a, b);
    sort_so_failing_leads(causes);
    Link { correlation: Correlation::Process, min_group_size: 2, key, fits }.join(causes);
}
