//! What to say of an account, or a whole report, that has no finding to show. "Nothing looks wrong" must be earned.

use crate::model::report::{Account, NearMiss, Report, UnreadHistory};
use crate::words::{self, about, percent};

/// Whether the account has no alerting finding and no near miss.
pub fn is_clear(report: &Report, account: &Account) -> bool {
    account.near_misses.is_empty() && report.findings_in(account).all(|it| !it.is_alerting())
}

/// ` Not checked: …`, with the checks that the data is too short or too coarse for. Empty if there are none.
fn unchecked(account: &Account) -> String {
    let coverage = &account.coverage;
    let mut checks = Vec::new();
    if !account.has_past {
        checks.push("growth, new errors and silences, which need more history");
    }
    checks.extend(unchecked_before_the_data(account));
    if !coverage.has_times {
        checks.push("anything shorter than an export, which has no times");
    }
    if !coverage.logs_outcomes {
        checks.push("failures and throttling, as an export has no error codes");
    }
    if checks.is_empty() { String::new() } else { format!(" Not checked: {}.", checks.join("; ")) }
}

/// The "Not checked" phrase for a problem that was already going on when the data begins, and so looks normal. `None`
/// if there is no such caveat to add. *History* is the data from before the window.
fn unchecked_before_the_data(account: &Account) -> Option<&'static str> {
    let coverage = &account.coverage;
    let has_next_to_no_history = coverage.history_hours < 1.0;
    match coverage.unread_history {
        Some(UnreadHistory::OutOfTime) => {
            return Some("what was already going on when its history begins, as there was no time to read more");
        }
        Some(UnreadHistory::NotAskedFor) if has_next_to_no_history => {
            return Some("what was already going on when the window begins, as no history before --since is read");
        }
        _ => {}
    }
    let has_enough_data_for_baseline = account.has_past;
    if !has_enough_data_for_baseline {
        // `unchecked` already says that more history is needed.
        return None;
    }
    // The window's own first hours can give a baseline, but a problem that fills those hours is part of the baseline.
    // Under a day of data in all is worded as "no history", even if some of it is from before the window.
    let hours_of_data = coverage.history_hours + coverage.covered_hours;
    let has_under_a_day = hours_of_data < 24.0;
    has_under_a_day.then_some("what was already going on when the data begins, as there is no history")
}

fn near_miss(near_miss: &NearMiss) -> String {
    match near_miss {
        NearMiss::FarAboveUsual { caller, times } => format!("{caller} is at {} times its usual level", about(*times)),
        NearMiss::NewThrottling { share } => {
            format!("a caller is newly throttled, on {} of its calls", percent(*share))
        }
        NearMiss::NewFailures { service, share } => {
            format!("several callers have begun to fail on {service}, in {} of its calls", percent(*share))
        }
        NearMiss::SilentRegion { region, since } => {
            format!("{region} has had no calls since {}, so its logs may be missing", since.readable())
        }
        NearMiss::NearLimit { finding } => format!("a rate limit is nearly used up, or soon will be ({finding})"),
        NearMiss::TooEarly { finding } => format!("{finding} has only just begun"),
    }
}

/// The account's verdict. `None` if it is the worst account of an alerting finding, which is shown instead.
pub fn of_account(report: &Report, account: &Account) -> Option<String> {
    let alerting: Vec<_> = report.findings_in(account).filter(|finding| finding.is_alerting()).collect();
    if alerting.iter().any(|finding| finding.account == account.account) {
        return None;
    }
    if !alerting.is_empty() {
        let ids: Vec<&str> = alerting.iter().map(|finding| finding.id.as_str()).collect();
        return Some(format!("It is part of finding {}.", ids.join(" and ")));
    }
    if account.near_misses.is_empty() {
        return Some(format!("Nothing looks wrong.{}", unchecked(account)));
    }
    let near_misses: Vec<String> = account.near_misses.iter().map(near_miss).collect();
    Some(format!("No alarm, but {}.{}", near_misses.join(", and "), unchecked(account)))
}

pub fn of_report(report: &Report) -> String {
    let alerting = report.findings.iter().filter(|finding| finding.is_alerting()).count();
    if alerting > 0 {
        return words::plural(alerting as u64, "finding") + ".";
    }
    match &report.accounts[..] {
        [] => "There are no calls in this window, so nothing could be checked.".into(),
        [only] => of_account(report, only).unwrap_or_default(),
        accounts => of_quiet_accounts(accounts),
    }
}

/// The verdict on several accounts, none of which has an alerting finding.
fn of_quiet_accounts(accounts: &[Account]) -> String {
    let with_near_misses = accounts.iter().filter(|account| !account.near_misses.is_empty()).count();
    if with_near_misses > 0 {
        format!("No alarm, but there is something to look at in {}.", words::plural(with_near_misses as u64, "account"))
    } else if accounts.iter().all(|account| unchecked(account).is_empty()) {
        "Nothing looks wrong.".into()
    } else {
        "Nothing looks wrong, though some accounts have too little data for every check.".into()
    }
}
