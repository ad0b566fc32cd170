//! Names the component behind each call. Nothing here is stored, so a new rule needs no new ingest.

pub mod agents;
mod fleets;
pub mod people;

use serde::Deserialize;

use crate::model::{Dim, Facts, Filter, Map, Profile, Sym, UNKNOWN};
use agents::{Agent, Kind};

/// The caller of every call that a rule hides.
pub const HIDDEN: &str = "(hidden)";

/// A second program on a credential splits it once it has this share of the calls, or this many.
const SECOND_PROGRAM_SHARE: f64 = 0.01;
const SECOND_PROGRAM_CALLS: u64 = 1000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(rename = "where")]
    pub filter: Filter,
    pub name: Option<String>,
    #[serde(default)]
    pub hide: bool,
}

/// What a user agent says, as symbols.
#[derive(Clone, Copy)]
struct Program {
    kind: Kind,
    /// Without a version, with it, and as a caller is named.
    family: Sym,
    label: Sym,
    caller: Sym,
}

/// Fills in `agent` and `caller`. Says, for each profile, whether a rule or a named program recognised it.
/// `calls` are those that each profile made besides its rows.
pub fn resolve(facts: &mut Facts, mut calls: Vec<u64>, rules: &[Rule]) -> Vec<bool> {
    calls.resize(facts.profiles.len(), 0);
    for fact in &facts.rows {
        calls[fact.profile as usize] += fact.calls;
    }
    let Facts { names, profiles, .. } = facts;
    let mut programs: Map<Sym, Program> = Map::default();
    for profile in profiles.iter_mut() {
        let program = programs.entry(profile[Dim::UserAgent]).or_insert_with(|| {
            let agent = Agent::parse(names.get(profile[Dim::UserAgent]));
            let [family, label] = [&agent.name, &agent.label()].map(|text| names.intern(text));
            Program { kind: agent.kind, family, label, caller: if agent.kind == Kind::Sdk { label } else { family } }
        });
        profile[Dim::Agent] = program.label;
    }
    let counted = || profiles.iter().zip(calls.iter().copied()).filter(|(_, calls)| *calls > 0);
    let shared = shared_credentials(counted(), &programs);
    let owners =
        sole_principals(counted().map(|(profile, _)| profile), |error| is_failed_authentication(names.get(error)));
    let mut principals: Vec<Sym> = shared.keys().map(|(_, principal)| *principal).collect();
    principals.sort_unstable();
    principals.dedup();
    let discovered = fleets::discover(&principals.iter().map(|&principal| names.get(principal)).collect::<Vec<_>>());
    let fleets: Map<Sym, Sym> = principals
        .iter()
        .zip(discovered)
        .filter_map(|(&principal, fleet)| Some((principal, names.intern(&fleet?))))
        .collect();
    let unknown = names.intern(UNKNOWN);
    for profile in profiles.iter_mut() {
        let program = programs[&profile[Dim::UserAgent]];
        let principal = match profile[Dim::Principal] {
            0 if is_failed_authentication(names.get(profile[Dim::Error])) => {
                owners.get(&origin(profile)).copied().flatten().unwrap_or(0)
            }
            principal => principal,
        };
        let is_shared =
            || shared.get(&(profile[Dim::Account], principal)) == Some(&true) && program.kind != Kind::Service;
        profile[Dim::Caller] = match fleets.get(&principal) {
            Some(&fleet) => fleet,
            None if program.caller != 0 && (principal == 0 || is_shared()) => program.caller,
            None if principal != 0 => principal,
            None => unknown,
        };
    }
    let is_named = |profile: &Profile| matches!(programs[&profile[Dim::UserAgent]].kind, Kind::Program | Kind::Service);
    let mut recognised: Vec<bool> = profiles.iter().map(is_named).collect();
    // Every rule sees the callers as discovered, and the first that matches wins.
    let selections: Vec<Vec<bool>> = rules.iter().map(|rule| rule.filter.select(facts)).collect();
    for (rule, selected) in rules.iter().zip(selections).rev() {
        let name = facts.names.intern(rule.name.as_deref().filter(|_| !rule.hide).unwrap_or(HIDDEN));
        for at in (0..selected.len()).filter(|&at| selected[at]) {
            (facts.profiles[at][Dim::Caller], recognised[at]) = (name, true);
        }
    }
    recognised
}

/// For every account and principal, whether it serves several programs.
fn shared_credentials<'a>(
    counted: impl Iterator<Item = (&'a Profile, u64)>,
    programs: &Map<Sym, Program>,
) -> Map<(Sym, Sym), bool> {
    let mut by_credential: Map<(Sym, Sym), Vec<(Sym, u64)>> = Map::default();
    for (profile, calls) in counted.filter(|(profile, _)| profile[Dim::Principal] != 0) {
        let families = by_credential.entry((profile[Dim::Account], profile[Dim::Principal])).or_default();
        let program = programs[&profile[Dim::UserAgent]];
        // A service that acts for a principal is not another user of its credential.
        if program.family != 0 && program.kind != Kind::Service {
            match families.iter().position(|(family, _)| *family == program.family) {
                Some(at) => families[at].1 += calls,
                None if families.len() < 64 => families.push((program.family, calls)),
                None => {}
            }
        }
    }
    let is_shared = |families: &[(Sym, u64)]| {
        let total: u64 = families.iter().map(|(_, calls)| calls).sum();
        let counts = |calls: u64| calls >= SECOND_PROGRAM_CALLS || calls as f64 >= SECOND_PROGRAM_SHARE * total as f64;
        families.iter().filter(|(_, calls)| counts(*calls)).count() > 1
    };
    by_credential.into_iter().map(|(credential, families)| (credential, is_shared(&families))).collect()
}

fn origin(profile: &Profile) -> [Sym; 3] {
    [profile[Dim::Account], profile[Dim::UserAgent], profile[Dim::SourceIp]]
}

fn is_failed_authentication(error: &str) -> bool {
    let code = error.trim_start_matches("Client.");
    matches!(
        code,
        "401"
            | "UNAUTHENTICATED"
            | "Unauthorized"
            | "AuthFailure"
            | "InvalidClientTokenId"
            | "UnrecognizedClientException"
    )
}

/// Whether an error says that the caller is not known, or not allowed.
pub fn is_denial(error: &str) -> bool {
    let starts = [
        "403",
        "AccessDenied",
        "UnauthorizedOperation",
        "Forbidden",
        "PERMISSION_DENIED",
        "AuthorizationFailed",
        "ExpiredToken",
    ];
    is_failed_authentication(error) || starts.iter().any(|start| error.trim_start_matches("Client.").starts_with(start))
}

/// For each agent and address that failed to authenticate, the one principal seen with it, if there is just one.
fn sole_principals<'a>(
    profiles: impl Iterator<Item = &'a Profile> + Clone,
    failed_authentication: impl Fn(Sym) -> bool,
) -> Map<[Sym; 3], Option<Sym>> {
    let nameless = profiles.clone().filter(|it| {
        it[Dim::Principal] == 0 && Profile::is_named(it[Dim::SourceIp]) && failed_authentication(it[Dim::Error])
    });
    let mut seen: Map<[Sym; 3], Vec<Sym>> = nameless.map(|profile| (origin(profile), Vec::new())).collect();
    if !seen.is_empty() {
        for profile in profiles.filter(|profile| profile[Dim::Principal] != 0) {
            if let Some(principals) =
                seen.get_mut(&origin(profile)).filter(|it| it.len() < 2 && !it.contains(&profile[Dim::Principal]))
            {
                principals.push(profile[Dim::Principal]);
            }
        }
    }
    seen.into_iter()
        .map(|(origin, principals)| (origin, if let [sole] = principals[..] { Some(sole) } else { None }))
        .collect()
}
