//! Tells people from programs: their one-off runs are not incidents, and their names are not for public trackers.

use super::agents::{CONSOLE, program};
use super::known::KNOWN;
use crate::model::{Dim, Facts, LabelSet, Map, OTHERS, Set, Sym, UNKNOWN};
use crate::redact::Redactor;

/// The agent of what the console does for a person, and of some calls that AWS makes for a program.
const INTERNAL: &str = "aws-internal";

/// An operation with one of these in its name has a user for its resource.
const AIMED_AT_USERS: [&str; 11] = [
    "User",
    "AccessKey",
    "LoginProfile",
    "MFADevice",
    "SSHPublicKey",
    "SigningCertificate",
    "SpecificCredential",
    "FederationToken",
    "users",
    "identit",
    "oauthclientauthorizations",
];

/// A session's name with this many digits holds a time or an id.
const DIGITS_OF_MADE_UP_NAME: usize = 8;
/// Hex with fewer digits may spell a name.
const FEWEST_DIGITS_OF_ID: usize = 4;

/// The dimensions that say who made a call.
const IDENTITY: [Dim; 8] = [
    Dim::Account,
    Dim::RecipientAccount,
    Dim::Principal,
    Dim::PrincipalId,
    Dim::Session,
    Dim::Agent,
    Dim::Via,
    Dim::Caller,
];

/// A role of IAM Identity Center, each of whose sessions is named after a person.
pub fn is_shared_by_people(principal: &str) -> bool {
    principal.starts_with("AWSReservedSSO_")
}

fn is_address(name: &str) -> bool {
    name.contains('@') && !name.ends_with("gserviceaccount.com")
}

/// Certainly a person: one who signed in, or uses the console.
pub fn is_signed_in(facts: &Facts, label_set: &LabelSet) -> bool {
    Actor::of(facts, label_set).is_signed_in()
}

/// Perhaps a person: scripts use the command line too.
pub fn is_person(facts: &Facts, label_set: &LabelSet) -> bool {
    Actor::of(facts, label_set).is_person()
}

fn is_made_up(session: &str) -> bool {
    session == OTHERS
        || KNOWN.machine_sessions.iter().any(|prefix| session.starts_with(prefix))
        || session.bytes().filter(u8::is_ascii_digit).count() >= DIGITS_OF_MADE_UP_NAME
}

/// Stricter than [`is_made_up`]: there is no room in it for a name.
fn is_only_an_id(session: &str) -> bool {
    let id = KNOWN.machine_sessions.iter().find_map(|prefix| session.strip_prefix(prefix)).unwrap_or(session);
    id.split('-').all(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && id.bytes().filter(u8::is_ascii_digit).count() >= FEWEST_DIGITS_OF_ID
}

/// Who made a call, in the log's own words.
pub struct Actor<'a> {
    pub principal: &'a str,
    pub principal_id: &'a str,
    pub session: &'a str,
    /// In Kubernetes, the user that it impersonated.
    pub via: &'a str,
    pub program: &'a str,
}

impl<'a> Actor<'a> {
    fn of(facts: &'a Facts, label_set: &LabelSet) -> Actor<'a> {
        let name = |dim: Dim| facts.name(label_set[dim]);
        Actor {
            principal: name(Dim::Principal),
            principal_id: name(Dim::PrincipalId),
            session: name(Dim::Session),
            via: name(Dim::Via),
            program: program(name(Dim::Agent)),
        }
    }

    /// Whether its session says who it is better than its principal does.
    pub fn is_named_by_session(&self) -> bool {
        !self.session.is_empty() && (is_shared_by_people(self.principal) || is_address(self.session))
    }

    fn is_signed_in(&self) -> bool {
        self.is_named_by_session()
            || is_shared_by_people(self.principal)
            || is_address(self.principal)
            || self.program == CONSOLE
    }

    fn is_person(&self) -> bool {
        if self.is_signed_in() {
            return true;
        }
        let is_typed = KNOWN.command_lines.has(self.program.trim_end_matches(".exe"));
        is_typed && !is_made_up(self.session) && !self.principal.starts_with("system:")
    }

    /// Whether its principal is of a sort that people have: no role, managed identity or service account.
    fn is_user(&self) -> bool {
        let (path, name) = self.principal_id.rsplit_once('/').unwrap_or_default();
        // A Kubernetes user on EKS has a role too, under another name.
        let is_role = name == self.principal && (path.contains(":role") || path.contains(":assumed-role"));
        let is_unnamed_role = self.principal_id.is_empty() && !self.session.is_empty();
        let is_managed_identity = path.starts_with("/subscriptions/");
        !(self.principal.is_empty() || is_role || is_unnamed_role || is_managed_identity)
    }

    /// Whether somebody chose the session's name, so that it may be a person's.
    fn has_chosen_session(&self) -> bool {
        if matches!(self.session, "" | OTHERS) {
            return false;
        }
        let is_federated = self.principal_id.contains(":federated-user/");
        let only_repeats_principal = self.session == self.principal && !is_federated;
        !only_repeats_principal && !is_only_an_id(self.session)
    }

    /// Teaches the redactor this actor's program, and those of its names that may be a person's.
    pub fn teach(&self, redactor: &Redactor) {
        let Actor { principal, session, via, program, .. } = *self;
        if self.has_chosen_session() {
            redactor.learn_user(session);
        }
        let may_be_console = program == INTERNAL && !principal.ends_with(".amazonaws.com");
        let may_be_person = self.is_person() || may_be_console;
        if session.is_empty() && principal != "root" && may_be_person {
            redactor.learn_person(principal);
        }
        redactor.learn_agent(program);
        if !via.is_empty() {
            redactor.learn_user(via);
        }
        if self.is_user() {
            redactor.learn_user(principal);
        }
    }
}

/// Teaches the redactor the users that a call was aimed at. `names` has spaces between them.
pub fn teach_targets(redactor: &Redactor, operation: &str, names: &str) {
    if redactor.is_on() && AIMED_AT_USERS.iter().any(|word| operation.contains(word)) {
        names.split_whitespace().for_each(|name| redactor.learn_user(name));
    }
}

/// Whether a caller's name is made of parts of its principal's, as a fleet's is.
fn is_named_after(caller: &str, principal: &str) -> bool {
    caller.split(|c: char| !c.is_alphanumeric()).all(|word| principal.contains(word))
}

/// Teaches the redactor the names that no pattern shows.
pub fn teach(redactor: &Redactor, facts: &Facts) {
    let mut seen = Set::default();
    // By principal, whether no person ever used it.
    let mut is_programs_only: Map<&str, bool> = Map::default();
    for label_set in &facts.label_sets {
        if !seen.insert(IDENTITY.map(|dim| label_set[dim])) {
            continue;
        }
        teach_accounts(redactor, facts, label_set);
        let actor = Actor::of(facts, label_set);
        actor.teach(redactor);
        let caller = facts.name(label_set[Dim::Caller]);
        if actor.is_user() && is_named_after(caller, actor.principal) {
            redactor.learn_user(caller);
        }
        *is_programs_only.entry(actor.principal).or_insert(true) &= !actor.is_person();
    }
    teach_all_targets(redactor, facts);
    let operations: Set<Sym> = facts.label_sets.iter().map(|label_set| label_set[Dim::Operation]).collect();
    for operation in operations {
        redactor.learn_operation(facts.name(operation));
    }
    for (principal, is_program) in is_programs_only {
        if is_program {
            redactor.learn_program(principal);
        }
    }
}

fn teach_accounts(redactor: &Redactor, facts: &Facts, label_set: &LabelSet) {
    for dim in [Dim::Account, Dim::RecipientAccount] {
        let account = facts.name(label_set[dim]);
        if !matches!(account, "" | UNKNOWN) {
            redactor.learn_account(account);
        }
    }
}

fn teach_all_targets(redactor: &Redactor, facts: &Facts) {
    let mut targets: Set<(Sym, Sym)> = Set::default();
    for label_set in &facts.label_sets {
        for names in [label_set[Dim::Resource], label_set[Dim::Related]] {
            if names != 0 {
                targets.insert((label_set[Dim::Operation], names));
            }
        }
    }
    for (operation, names) in targets {
        teach_targets(redactor, facts.name(operation), facts.name(names));
    }
}
