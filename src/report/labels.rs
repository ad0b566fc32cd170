//! Accounts, teams and windows as sentences name them.

use crate::model::{Directory, Provider, Window};
use crate::words;

const TEAMS_SHOWN: usize = 3;

/// `payments-prod (111122223333)`, or the id alone.
pub fn account(id: &str, name: Option<&str>) -> String {
    name.map_or(id.to_owned(), |name| format!("{name} ({id})"))
}

pub fn kind_of_account(provider: &str) -> &'static str {
    match Provider::named(provider) {
        Some(Provider::Kubernetes) => "cluster",
        Some(Provider::Azure) => "subscription",
        Some(Provider::Gcp) => "project",
        Some(Provider::Aws) | None => "account",
    }
}

pub fn account_in(directory: &Directory, id: &str) -> String {
    account(id, directory.name(id).as_deref())
}

/// `, and 21 more`, to follow the first of `all`. Empty if there are no more.
pub fn and_more(all: &[String]) -> String {
    if all.len() > 1 { format!(", and {} more", words::count(all.len() as u64 - 1)) } else { String::new() }
}

pub fn teams(teams: &[String]) -> Option<String> {
    (!teams.is_empty()).then(|| words::some_of(teams, TEAMS_SHOWN))
}

/// `48 h to 2026-03-19 00:00Z`.
pub fn window(window: Window) -> String {
    format!("{} to {}", words::duration(window.length()), window.end.readable())
}
