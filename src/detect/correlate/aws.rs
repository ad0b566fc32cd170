//! The correlations that are particular to AWS.

use super::accounts::Accounts;
use super::link::{Link, sort_so_failing_leads};
use crate::detect::candidate::{Candidate, Cause};
use crate::model::{Correlation, Dim};

/// Joins a cause about STS calls to one that began at the same time, with the same address and user agent. The two
/// callers are one process, whose loop assumes a role on each turn. A failing caller is preferred as the lead, since
/// the failure is more likely the root cause.
pub fn join_process_that_assumes_a_role(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        Some((it.account, accounts.common_value(it, Dim::SourceIp)?, accounts.common_value(it, Dim::UserAgent)?))
    };
    let gets_credentials = |it: &Candidate| accounts.operation(it).starts_with("sts.");
    let fits =
        |a: &Candidate, b: &Candidate| accounts.began_together(a, b) && (gets_credentials(a) || gets_credentials(b));
    sort_so_failing_leads(causes);
    Link { correlation: Correlation::Process, min_group_size: 2, key, fits }.join(causes);
}
