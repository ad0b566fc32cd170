//! Names the component behind each call. Nothing here is stored, so a new rule needs no new ingest.

pub mod agents;
mod denials;
mod fleets;
mod generated;
mod known;
pub mod organisation;
pub mod people;
mod regroup;

use serde::Deserialize;

use crate::model::{Dim, EMPTY, Facts, Filter, Interner, LabelSet, Map, OWN_NAME, SERVICE_ACCOUNT, Set, Sym, UNKNOWN};
use agents::{Agent, AgentKind};
use denials::SolePrincipals;
pub use denials::is_denial;
use known::KNOWN;
use regroup::{CallPattern, regroup};

/// The caller of every call that a rule hides.
pub const HIDDEN: &str = "(hidden)";
/// The caller of the requests with which apihog reads the event history.
pub const OWN_LOOKUPS: &str = "(apihog)";

/// A second program on a credential splits it once it has this share of the calls, or this many.
const SECOND_PROGRAM_SHARE: f64 = 0.01;
const SECOND_PROGRAM_CALLS: u64 = 1000;
/// A credential with more is shared whatever the rest are.
const MOST_PROGRAMS: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(rename = "where")]
    pub filter: Filter,
    pub name: Option<String>,
    #[serde(default)]
    pub hide: bool,
}

impl Rule {
    pub fn caller(&self) -> &str {
        if self.hide { HIDDEN } else { self.name.as_deref().unwrap_or(HIDDEN) }
    }
}

/// What a user agent says, as symbols.
#[derive(Clone, Copy)]
struct Program {
    kind: AgentKind,
    /// The name without a version.
    family: Sym,
    /// The name with its version.
    label: Sym,
    /// What a caller is called, if it is named after this program.
    caller: Sym,
    /// Its name tells what is running, as `terraform` or an SDK's does not.
    is_specific: bool,
}

/// By user agent.
type Programs = Map<Sym, Program>;

/// Fills in each label set's `agent` and `caller`, and says for each whether a rule or a named program recognised it.
/// `calls_without_rows` is by label set. Those calls weigh in the naming as the rows' do.
pub fn resolve(facts: &mut Facts, calls_without_rows: Vec<u64>, rules: &[Rule]) -> Vec<bool> {
    let mut calls_by_label_set = calls_without_rows;
    calls_by_label_set.resize(facts.label_sets.len(), 0);
    for fact in facts.rows_with_history() {
        calls_by_label_set[fact.label_set as usize] += fact.calls;
    }
    let programs = name_agents(facts);
    name_callers(facts, &calls_by_label_set, &programs);

    let has_named_agent = |label_set: &LabelSet| {
        matches!(programs[&label_set[Dim::UserAgent]].kind, AgentKind::Program | AgentKind::Service)
    };
    let mut recognised: Vec<bool> = facts.label_sets.iter().map(has_named_agent).collect();
    apply_rules(facts, rules, &mut recognised);
    recognised
}

/// Renames the callers that rules match, and marks them as `recognised`. Every rule sees the callers as discovered, and
/// the first that matches wins.
fn apply_rules(facts: &mut Facts, rules: &[Rule], recognised: &mut [bool]) {
    let selections: Vec<Vec<bool>> = rules.iter().map(|rule| rule.filter.select(facts)).collect();
    // In reverse, so that earlier rules overwrite later ones.
    for (rule, selected) in rules.iter().zip(selections).rev() {
        let name = facts.names.intern(rule.caller());
        for at in (0..selected.len()).filter(|&at| selected[at]) {
            facts.label_sets[at][Dim::Caller] = name;
            recognised[at] = true;
        }
    }
}

/// Fills in each label set's `agent`. Gives the program of each user agent.
fn name_agents(Facts { names, label_sets, .. }: &mut Facts) -> Programs {
    let mut programs = Programs::default();
    for label_set in label_sets {
        let user_agent = label_set[Dim::UserAgent];
        let program = programs.entry(user_agent).or_insert_with(|| Program::of(user_agent, names));
        label_set[Dim::ShortAgent] = program.label;
    }
    programs
}

/// Fills in each label set's `caller`.
fn name_callers(Facts { names, label_sets, .. }: &mut Facts, calls_by_label_set: &[u64], programs: &Programs) {
    let with_calls = || label_sets.iter().zip(calls_by_label_set.iter().copied()).filter(|(_, calls)| *calls > 0);
    let namer = CallerNamer {
        programs,
        shared_credentials: shared_credentials(with_calls(), programs, names),
        sole_principals: SolePrincipals::among(with_calls().map(|(label_set, _)| label_set), names),
        fleets: fleets_by_principal(&call_patterns(with_calls(), programs, names), names),
        unknown: names.intern(UNKNOWN),
        own_lookups: names.intern(OWN_LOOKUPS),
        lookup_events: names.find("cloudtrail.LookupEvents"),
    };
    for label_set in label_sets {
        label_set[Dim::Caller] = namer.caller_of(label_set, names);
    }
}

/// What must be known of all the calls, before the caller of any can be named.
struct CallerNamer<'a> {
    programs: &'a Programs,
    shared_credentials: Set<AccountPrincipal>,
    sole_principals: SolePrincipals,
    /// By principal.
    fleets: Map<Sym, Sym>,
    unknown: Sym,
    own_lookups: Sym,
    lookup_events: Option<Sym>,
}

impl CallerNamer<'_> {
    /// apihog's own look-ups are a caller apart. Any other is named after its fleet if it has one, after its program if
    /// the principal is missing or shared by several programs, and otherwise after its principal.
    fn caller_of(&self, label_set: &LabelSet, names: &Interner) -> Sym {
        let user_agent = label_set[Dim::UserAgent];
        let is_lookup = Some(label_set[Dim::Operation]) == self.lookup_events;
        if is_lookup && names.get(user_agent).contains(OWN_NAME) {
            return self.own_lookups;
        }
        let principal = self.sole_principals.principal_of(label_set, names);
        if let Some(&fleet) = self.fleets.get(&principal) {
            return fleet;
        }
        let program = self.programs[&user_agent];
        if principal == EMPTY {
            return if program.caller == EMPTY { self.unknown } else { program.caller };
        }
        let is_shared =
            self.shared_credentials.contains(&AccountPrincipal { account: label_set[Dim::Account], principal });
        if is_shared && program.caller != EMPTY && program.says_more_than(names.get(principal)) {
            return program.caller;
        }
        principal
    }
}

/// Finds fleets by the principals' names, and corrects them by what the principals run and call.
fn fleets_by_principal(patterns: &[CallPattern], names: &mut Interner) -> Map<Sym, Sym> {
    let principals: Vec<&str> = patterns.iter().map(|pattern| names.get(pattern.principal)).collect();
    let mut fleets = fleets::discover(&principals);
    regroup(patterns, &mut fleets, names);
    let mut by_principal = Map::default();
    for (pattern, fleet) in patterns.iter().zip(fleets) {
        if let Some(fleet) = fleet {
            by_principal.insert(pattern.principal, names.intern(&fleet));
        }
    }
    by_principal
}

impl Program {
    fn of(user_agent: Sym, names: &mut Interner) -> Program {
        let agent = Agent::parse(names.get(user_agent));
        let family = names.intern(&agent.name);
        let label = names.intern(&agent.label());
        let caller = if agent.kind == AgentKind::Sdk { label } else { family };
        let is_specific = agent.kind == AgentKind::Program && !KNOWN.is_common(&agent.name);
        Program { kind: agent.kind, family, label, caller, is_specific }
    }

    /// Whether this program tells who is calling better than `principal` does.
    fn says_more_than(&self, principal: &str) -> bool {
        // A service account is one workload's, whatever tools and frameworks that runs.
        let is_one_workload = principal.starts_with(SERVICE_ACCOUNT) && !self.is_specific;
        // In a role that people share, the sessions say whose script it is, and an SDK's name does not.
        let is_personal_script = self.kind == AgentKind::Sdk && people::is_shared_by_people(principal);
        self.kind != AgentKind::Service && !is_one_workload && !is_personal_script
    }
}

/// The calls that each program made with one credential.
#[derive(Default)]
struct ProgramMix {
    calls_by_family: Vec<(Sym, u64)>,
}

impl ProgramMix {
    fn add(&mut self, family: Sym, calls: u64) {
        if let Some((_, sum)) = self.calls_by_family.iter_mut().find(|(known, _)| *known == family) {
            *sum += calls;
        } else if self.calls_by_family.len() < MOST_PROGRAMS {
            self.calls_by_family.push((family, calls));
        }
    }

    /// How many of the programs made more than a few stray calls.
    fn count_main_programs(&self) -> usize {
        let total: u64 = self.calls_by_family.iter().map(|(_, calls)| calls).sum();
        let least_by_share = SECOND_PROGRAM_SHARE * total as f64;
        let calls = self.calls_by_family.iter().map(|&(_, calls)| calls);
        calls.filter(|&calls| calls >= SECOND_PROGRAM_CALLS || calls as f64 >= least_by_share).count()
    }

    /// The only main program, if there is just one and it made over half of `all_calls`, which include those that are
    /// not in the mix.
    fn dominant_program(&self, all_calls: u64) -> Option<Sym> {
        if self.count_main_programs() != 1 {
            return None;
        }
        let &(family, _) = self.calls_by_family.iter().find(|(_, calls)| calls * 2 > all_calls)?;
        Some(family)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct AccountPrincipal {
    account: Sym,
    principal: Sym,
}

/// The credentials that serve several programs.
fn shared_credentials<'a>(
    with_calls: impl Iterator<Item = (&'a LabelSet, u64)>,
    programs: &Programs,
    names: &Interner,
) -> Set<AccountPrincipal> {
    let mut mixes: Map<AccountPrincipal, ProgramMix> = Map::default();
    for (label_set, calls) in with_calls.filter(|(label_set, _)| label_set[Dim::Principal] != EMPTY) {
        let principal = label_set[Dim::Principal];
        let program = programs[&label_set[Dim::UserAgent]];
        if program.family != EMPTY && program.says_more_than(names.get(principal)) {
            let credential = AccountPrincipal { account: label_set[Dim::Account], principal };
            mixes.entry(credential).or_default().add(program.family, calls);
        }
    }
    mixes.retain(|_, mix| mix.count_main_programs() > 1);
    mixes.into_keys().collect()
}

/// What tells apart the calls that a principal's pattern is made from.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Activity {
    principal: Sym,
    account: Sym,
    user_agent: Sym,
    operation: Sym,
}

/// What each principal runs and calls, in the order of their symbols.
fn call_patterns<'a>(
    with_calls: impl Iterator<Item = (&'a LabelSet, u64)>,
    programs: &Programs,
    names: &Interner,
) -> Vec<CallPattern> {
    let mut calls_by_activity: Map<Activity, u64> = Map::default();
    for (label_set, calls) in with_calls.filter(|(label_set, _)| label_set[Dim::Principal] != EMPTY) {
        let activity = Activity {
            principal: label_set[Dim::Principal],
            account: label_set[Dim::Account],
            user_agent: label_set[Dim::UserAgent],
            operation: label_set[Dim::Operation],
        };
        *calls_by_activity.entry(activity).or_default() += calls;
    }
    let mut sorted: Vec<(Activity, u64)> = calls_by_activity.into_iter().collect();
    // An activity sorts by its principal first.
    sorted.sort_unstable();
    let by_principal = sorted.chunk_by(|(a, _), (b, _)| a.principal == b.principal);
    by_principal.map(|of_principal| call_pattern(of_principal, programs, names)).collect()
}

/// What one principal runs and calls, from its calls of each activity.
fn call_pattern(calls_by_activity: &[(Activity, u64)], programs: &Programs, names: &Interner) -> CallPattern {
    let mut mix = ProgramMix::default();
    let mut specific_families = Set::default();
    let mut calls_by_operation = Map::default();
    let mut all_calls = 0;
    for &(activity, calls) in calls_by_activity {
        let program = programs[&activity.user_agent];
        all_calls += calls;
        *calls_by_operation.entry(activity.operation).or_default() += calls;
        if program.kind == AgentKind::Program {
            mix.add(program.family, calls);
        }
        if program.is_specific {
            specific_families.insert(program.family);
        }
    }
    let specific_program = mix.dominant_program(all_calls).filter(|family| specific_families.contains(family));
    let accounts = calls_by_activity.iter().map(|(activity, _)| activity.account).collect();
    let (first, _) = calls_by_activity[0];
    CallPattern::new(first.principal, accounts, specific_program, calls_by_operation, names)
}
