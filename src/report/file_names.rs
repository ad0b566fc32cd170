//! What the files of a report are called, since other files and notices link to them.

use super::escape;
use crate::model::report::Account;
use crate::model::{Provider, Time};

pub const PAGE: &str = "report.html";

/// Where a run puts its report.
pub fn day_folder(now: Time) -> String {
    format!("{}/", now.date())
}

/// The name of a finding's files, without an extension. It is also the finding's anchor in the HTML page.
pub fn of_finding(id: &str) -> String {
    format!("finding-{id}")
}

/// `timeline-111122223333`, without an extension. Any provider but AWS is named too: `timeline-gcp-shop`.
pub fn of_account(chart: &str, account: &Account) -> String {
    let provider =
        if account.provider == Provider::Aws.name() { String::new() } else { format!("{}-", account.provider) };
    format!("{chart}-{provider}{}", escape::file_name(&account.account))
}
