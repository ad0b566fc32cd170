//! Tells people from programs: their one-off runs are not incidents, and their names are not for public trackers.

use super::agents::{CONSOLE, program};
use crate::model::{Dim, Facts, Profile, Redactor, Set, UNKNOWN};

const COMMAND_LINES: [&str; 6] = ["aws-cli", "kubectl", "oc", "gcloud", "azurecli", "k9s"];
/// How SDKs and services start the session names that they make up.
const MACHINE_SESSIONS: [&str; 7] =
    ["i-", "botocore-session-", "aws-go-sdk-", "aws-sdk-", "eks-", "assume-role-", "web-identity-"];

fn names<'a>(facts: &'a Facts, profile: &Profile) -> [&'a str; 3] {
    [facts.name(profile[Dim::Principal]), facts.name(profile[Dim::Session]), program(facts.name(profile[Dim::Agent]))]
}

/// Certainly a person: one who signed in, or uses the console.
pub fn is_signed_in(facts: &Facts, profile: &Profile) -> bool {
    let [principal, session, program] = names(facts, profile);
    let is_address = |name: &str| name.contains('@') && !name.ends_with("gserviceaccount.com");
    principal.starts_with("AWSReservedSSO_") || is_address(session) || is_address(principal) || program == CONSOLE
}

/// Perhaps a person: scripts use the command line too.
pub fn is_person(facts: &Facts, profile: &Profile) -> bool {
    let [principal, session, program] = names(facts, profile);
    is_signed_in(facts, profile)
        || COMMAND_LINES.contains(&program) && !is_made_up(session) && !principal.starts_with("system:")
}

fn is_made_up(session: &str) -> bool {
    MACHINE_SESSIONS.iter().any(|prefix| session.starts_with(prefix))
        || session.bytes().filter(u8::is_ascii_digit).count() >= 8
}

/// Stricter than [`is_made_up`]: there is no room in it for a name.
fn is_only_an_id(session: &str) -> bool {
    let id = MACHINE_SESSIONS.iter().find_map(|prefix| session.strip_prefix(prefix)).unwrap_or(session);
    id.split('-').all(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && id.bytes().filter(u8::is_ascii_digit).count() >= 4
}

/// Teaches the redactor the names that no pattern shows. Any session name that somebody chose may be a person's.
pub fn teach(redactor: &Redactor, facts: &Facts) {
    let mut seen = Set::default();
    for profile in facts
        .profiles
        .iter()
        .filter(|it| seen.insert([Dim::Account, Dim::Principal, Dim::Session, Dim::Agent].map(|dim| it[dim])))
    {
        let [account, principal, session] =
            [Dim::Account, Dim::Principal, Dim::Session].map(|dim| facts.name(profile[dim]));
        if account != UNKNOWN {
            redactor.learn_account(account);
        }
        if !session.is_empty() && session != principal && !is_only_an_id(session) {
            redactor.learn_person(session);
        }
        if session.is_empty() && principal != "root" && is_person(facts, profile) {
            redactor.learn_person(principal);
        }
    }
}
