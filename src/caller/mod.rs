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
use denials::InferredPrincipals;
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
struct ParsedAgent {
    kind: AgentKind,
    /// `terraform`, or `boto3`.
    name: Sym,
    /// `terraform/1.7.5`, or `boto3/1.43.11`.
    name_with_version: Sym,
    /// True for a program such as `karpenter`. False for SDKs, services, and tools that many workloads run, such as
    /// `terraform`.
    identifies_workload: bool,
}

/// By user agent.
type ParsedAgents = Map<Sym, ParsedAgent>;

/// Fills in each label set's `agent` and `caller`, and says for each whether a rule or a named program recognised it.
/// `calls_without_rows` is by label set. Those calls weigh in the naming as the rows' do.
pub fn resolve(facts: &mut Facts, calls_without_rows: Vec<u64>, rules: &[Rule]) -> Vec<bool> {
    let mut calls_by_label_set = calls_without_rows;
    calls_by_label_set.resize(facts.label_sets.len(), 0);
    for fact in facts.rows_with_history() {
        calls_by_label_set[fact.label_set as usize] += fact.calls;
    }
    let agents = name_agents(facts);
    name_callers(facts, &calls_by_label_set, &agents);

    let has_named_agent = |label_set: &LabelSet| {
        matches!(agents[&label_set[Dim::UserAgent]].kind, AgentKind::Program | AgentKind::Service)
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

/// Fills in each label set's `agent`. Returns every user agent, parsed.
fn name_agents(Facts { names, label_sets, .. }: &mut Facts) -> ParsedAgents {
    let mut agents = ParsedAgents::default();
    for label_set in label_sets {
        let user_agent = label_set[Dim::UserAgent];
        let agent = agents.entry(user_agent).or_insert_with(|| ParsedAgent::of(user_agent, names));
        label_set[Dim::ShortAgent] = agent.name_with_version;
    }
    agents
}

/// Fills in each label set's `caller`.
fn name_callers(Facts { names, label_sets, .. }: &mut Facts, calls_by_label_set: &[u64], agents: &ParsedAgents) {
    let with_calls = || label_sets.iter().zip(calls_by_label_set.iter().copied()).filter(|(_, calls)| *calls > 0);
    let namer = CallerNamer {
        agents,
        shared_credentials: shared_credentials(with_calls(), agents, names),
        inferred_principals: InferredPrincipals::among(with_calls().map(|(label_set, _)| label_set), names),
        fleets: fleets_by_principal(&call_patterns(with_calls(), agents, names), names),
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
    agents: &'a ParsedAgents,
    shared_credentials: Set<AccountPrincipal>,
    /// For failed authentications, which are logged with no principal.
    inferred_principals: InferredPrincipals,
    /// By principal.
    fleets: Map<Sym, Sym>,
    unknown: Sym,
    own_lookups: Sym,
    lookup_events: Option<Sym>,
}

impl CallerNamer<'_> {
    /// apihog's own look-ups are a caller apart. Any other caller is named after its fleet, or else its principal.
    /// The user agent gives the name instead if the principal is missing, or is shared and the agent is more specific.
    fn caller_of(&self, label_set: &LabelSet, names: &Interner) -> Sym {
        let user_agent = label_set[Dim::UserAgent];
        let is_lookup = Some(label_set[Dim::Operation]) == self.lookup_events;
        if is_lookup && names.get(user_agent).contains(OWN_NAME) {
            return self.own_lookups;
        }
        let principal = self.inferred_principals.logged_or_inferred(label_set, names);
        if let Some(&fleet) = self.fleets.get(&principal) {
            return fleet;
        }
        let agent = self.agents[&user_agent];
        let name_from_agent = agent.caller_name();
        if principal == EMPTY {
            return if name_from_agent == EMPTY { self.unknown } else { name_from_agent };
        }
        let is_shared =
            self.shared_credentials.contains(&AccountPrincipal { account: label_set[Dim::Account], principal });
        if is_shared && name_from_agent != EMPTY && agent.identifies_caller_better_than(names.get(principal)) {
            return name_from_agent;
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

impl ParsedAgent {
    fn of(user_agent: Sym, names: &mut Interner) -> ParsedAgent {
        let agent = Agent::parse(names.get(user_agent));
        ParsedAgent {
            kind: agent.kind,
            name: names.intern(&agent.name),
            name_with_version: names.intern(&agent.label()),
            identifies_workload: agent.kind == AgentKind::Program && !KNOWN.is_common(&agent.name),
        }
    }

    /// The name of a caller that is named after this agent. A program's versions are all one caller. An SDK keeps its
    /// version, since many programs use the same SDK.
    fn caller_name(&self) -> Sym {
        if self.kind == AgentKind::Sdk { self.name_with_version } else { self.name }
    }

    /// Whether this agent tells who is calling better than `principal` does.
    fn identifies_caller_better_than(&self, principal: &str) -> bool {
        // A service such as `autoscaling.amazonaws.com` only calls on the principal's behalf.
        if self.kind == AgentKind::Service {
            return false;
        }
        // A service account already names a workload, so a general tool such as `helm` adds nothing.
        if principal.starts_with(SERVICE_ACCOUNT) && !self.identifies_workload {
            return false;
        }
        // In a role that people share, the sessions say whose script it is, and an SDK's name does not.
        let is_personal_script = self.kind == AgentKind::Sdk && people::is_shared_by_people(principal);
        !is_personal_script
    }
}

/// The calls that each program made with one credential.
#[derive(Default)]
struct ProgramMix {
    calls_by_program: Vec<(Sym, u64)>,
}

impl ProgramMix {
    fn add(&mut self, program: Sym, calls: u64) {
        if let Some((_, sum)) = self.calls_by_program.iter_mut().find(|(known, _)| *known == program) {
            *sum += calls;
        } else if self.calls_by_program.len() < MOST_PROGRAMS {
            self.calls_by_program.push((program, calls));
        }
    }

    /// How many of the programs made more than a few stray calls.
    fn count_main_programs(&self) -> usize {
        let total: u64 = self.calls_by_program.iter().map(|(_, calls)| calls).sum();
        let least_by_share = SECOND_PROGRAM_SHARE * total as f64;
        let calls = self.calls_by_program.iter().map(|&(_, calls)| calls);
        calls.filter(|&calls| calls >= SECOND_PROGRAM_CALLS || calls as f64 >= least_by_share).count()
    }

    /// The only main program, if there is just one and it made over half of `all_calls`, which include those that are
    /// not in the mix.
    fn dominant_program(&self, all_calls: u64) -> Option<Sym> {
        if self.count_main_programs() != 1 {
            return None;
        }
        let &(program, _) = self.calls_by_program.iter().find(|(_, calls)| calls * 2 > all_calls)?;
        Some(program)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct AccountPrincipal {
    account: Sym,
    principal: Sym,
}

/// The credentials that serve several programs, such as a node's role that two controllers use. An agent counts as a
/// program only if a caller could be named after it, so an AWS service that calls on the principal's behalf does not.
fn shared_credentials<'a>(
    with_calls: impl Iterator<Item = (&'a LabelSet, u64)>,
    agents: &ParsedAgents,
    names: &Interner,
) -> Set<AccountPrincipal> {
    let mut mixes: Map<AccountPrincipal, ProgramMix> = Map::default();
    for (label_set, calls) in with_calls.filter(|(label_set, _)| label_set[Dim::Principal] != EMPTY) {
        let principal = label_set[Dim::Principal];
        let agent = agents[&label_set[Dim::UserAgent]];
        let counts_as_program = agent.name != EMPTY && agent.identifies_caller_better_than(names.get(principal));
        if counts_as_program {
            let credential = AccountPrincipal { account: label_set[Dim::Account], principal };
            mixes.entry(credential).or_default().add(agent.name, calls);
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
    agents: &ParsedAgents,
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
    by_principal.map(|of_principal| call_pattern(of_principal, agents, names)).collect()
}

/// What one principal runs and calls, from its calls of each activity. The pattern gets a program only if one program
/// dominates those calls and identifies a workload, as `karpenter` does and `terraform` does not.
fn call_pattern(calls_by_activity: &[(Activity, u64)], agents: &ParsedAgents, names: &Interner) -> CallPattern {
    let mut mix = ProgramMix::default();
    let mut identifying_programs = Set::default();
    let mut calls_by_operation = Map::default();
    let mut all_calls = 0;
    for &(activity, calls) in calls_by_activity {
        let agent = agents[&activity.user_agent];
        all_calls += calls;
        *calls_by_operation.entry(activity.operation).or_default() += calls;
        if agent.kind == AgentKind::Program {
            mix.add(agent.name, calls);
        }
        if agent.identifies_workload {
            identifying_programs.insert(agent.name);
        }
    }
    let main_program = mix.dominant_program(all_calls).filter(|program| identifying_programs.contains(program));
    let accounts = calls_by_activity.iter().map(|(activity, _)| activity.account).collect();
    let (first, _) = calls_by_activity[0];
    CallPattern::new(first.principal, accounts, main_program, calls_by_operation, names)
}
