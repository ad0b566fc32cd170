//! A bad release by its versions: what it replaced, and who has not upgraded yet.
//!
//! An *agent* is a short label made from the logged user agent: a *program* and its version, such as `balancer/2.9.0`.
//! If the user agent names only a library, such as an SDK, the library's name stands in for the program's.

use std::collections::BTreeSet;

use super::account_part::AccountPart;
use crate::caller::agents::{is_program, program};
use crate::model::{Dim, EMPTY, Finding, HOUR, Release, Set, Sym, Time};
use crate::traffic::{DataPoint, Traffic};

/// The data points of one account in which the culprit's program calls the main operation, at any version.
pub struct ProgramCalls<'a> {
    pub traffic: &'a Traffic<'a>,
    pub points: Vec<&'a DataPoint>,
}

pub struct BlamedRelease<'a> {
    pub release: Release,
    /// An item for each account that runs the program.
    pub program_calls: Vec<ProgramCalls<'a>>,
}

/// The release that the finding blames. `None` unless the culprit is a new version of the program that made its calls
/// before.
pub fn blamed_by<'a>(
    finding: &Finding,
    accounts: &'a [Traffic<'a>],
    account_parts: &[AccountPart],
) -> Option<BlamedRelease<'a>> {
    let lead_account = &account_parts[0];
    let Upgrade { agent, previous, is_library } = blamed_upgrade(finding, lead_account)?;
    let facts = lead_account.traffic.facts;
    let main_operation = lead_account.lead_culprit().slice.operation();

    // A library is in many unrelated programs, so for a library only the culprits' own callers count.
    let culprit_callers: Set<Sym> =
        account_parts.iter().flat_map(|part| &part.points).map(|point| point.caller).collect();
    let only_callers = if is_library { Some(&culprit_callers) } else { None };
    let program_calls = find_program_calls(accounts, main_operation, program(facts.name(agent)), only_callers);
    let usual_per_hour = finding.expected_per_hour.filter(|usual| *usual > 0.0);
    let multiple_of_usual = usual_per_hour.map(|usual| finding.per_hour / usual);
    let release = Release {
        agent: facts.show(agent),
        previous: facts.show(previous),
        ratio_to_previous: multiple_of_usual,
        accounts_running: program_calls.len(),
        not_upgraded: not_upgraded(&program_calls, Rollout { new_agent: agent, began: lead_account.onset }),
    };
    Some(BlamedRelease { release, program_calls })
}

/// A change from one version of a program to another.
struct Upgrade {
    agent: Sym,
    previous: Sym,
    /// Whether the user agent names only a library, such as an SDK.
    is_library: bool,
}

/// The upgrade that the finding blames, if its culprit is a new version of the program that made the calls before.
fn blamed_upgrade(finding: &Finding, lead_account: &AccountPart) -> Option<Upgrade> {
    let traffic = lead_account.traffic;
    let slice = &lead_account.lead_culprit().slice;
    let agent = slice.value_of(Dim::ShortAgent)?;
    let first_point = lead_account.points.first()?;
    // `slice` is only the leading culprit's. The finding names an agent only if its culprits have one in common.
    let finding_blames_agent = finding.culprit.contains_key(&Dim::ShortAgent);
    if !slice.is_release || !finding_blames_agent {
        return None;
    }
    let previous = previous_agent(lead_account, first_point.caller);
    if program(traffic.facts.name(previous)) != program(traffic.facts.name(agent)) {
        return None;
    }
    let is_library = names_only_a_library(traffic.name(first_point, Dim::UserAgent));
    Some(Upgrade { agent, previous, is_library })
}

fn names_only_a_library(user_agent: &str) -> bool {
    !is_program(user_agent)
}

/// The calls of `operation` by the program, for each account that has any. `only_callers` leaves out all others.
fn find_program_calls<'a>(
    accounts: &'a [Traffic<'a>],
    operation: Sym,
    program_name: &str,
    only_callers: Option<&Set<Sym>>,
) -> Vec<ProgramCalls<'a>> {
    let mut program_calls = Vec::new();
    for traffic in accounts {
        let mut points: Vec<&DataPoint> = Vec::new();
        for stream in traffic.of_operation(operation) {
            if only_callers.is_none_or(|callers| callers.contains(&stream[0].caller)) {
                points.extend(
                    stream.iter().filter(|point| program(traffic.name(point, Dim::ShortAgent)) == program_name),
                );
            }
        }
        if !points.is_empty() {
            program_calls.push(ProgramCalls { traffic, points });
        }
    }
    program_calls
}

/// The main agent before the onset: on the same calls or, if there were none, on any of the caller's.
fn previous_agent(lead_account: &AccountPart, caller: Sym) -> Sym {
    let before = 0..lead_account.span.start;
    let traffic = lead_account.traffic;
    let on_same_calls =
        traffic.top_value(lead_account.points_with_any_user_agent.iter().copied(), &before, Dim::ShortAgent);
    let is_known = on_same_calls != EMPTY;
    if is_known { on_same_calls } else { traffic.top_value(traffic.of_caller(caller), &before, Dim::ShortAgent) }
}

#[derive(Clone, Copy)]
struct Rollout {
    new_agent: Sym,
    began: Time,
}

impl Rollout {
    /// Whether the account or member that made `points` still calls, and has never run the new version. False if it
    /// ran the new version and rolled back.
    fn has_yet_to_reach(self, traffic: &Traffic, points: &[&DataPoint]) -> bool {
        let timeline = &traffic.timeline;
        let since_release = timeline.time_of(&timeline.all()).end - self.began;
        // Old instances keep calling for a while after an upgrade, so only recent calls count: those of the last hour,
        // or of the later half of the time since the release if that is shorter.
        let recent_length = HOUR.min(since_release / 2);
        let lately = timeline.before(timeline.all().end, recent_length);
        let is_still_calling = Traffic::calls(points.iter().copied(), &lately) > 0.0;
        let is_of_new_version = |point: &DataPoint| traffic.label_set(point)[Dim::ShortAgent] == self.new_agent;
        is_still_calling && !points.iter().copied().any(is_of_new_version)
    }
}

/// Who has yet to upgrade: accounts or, where only one account runs the program, its members.
fn not_upgraded(program_calls: &[ProgramCalls], rollout: Rollout) -> Vec<String> {
    let names = match program_calls {
        [only_account] => members_not_upgraded(only_account, rollout),
        _ => accounts_not_upgraded(program_calls, rollout),
    };
    names.into_iter().collect()
}

fn members_not_upgraded(account: &ProgramCalls, rollout: Rollout) -> BTreeSet<String> {
    let traffic = account.traffic;
    let mut names = BTreeSet::new();
    for member in traffic.members(account.points.iter().copied()) {
        if rollout.has_yet_to_reach(traffic, &member.points) {
            let [principal, session, address] = member.key;
            let best_name =
                [session, address, principal].into_iter().find_map(|name| traffic.facts.show_if_known(name));
            names.extend(best_name);
        }
    }
    names
}

fn accounts_not_upgraded(program_calls: &[ProgramCalls], rollout: Rollout) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for ProgramCalls { traffic, points } in program_calls {
        if rollout.has_yet_to_reach(traffic, points) {
            names.insert(traffic.facts.show(traffic.account));
        }
    }
    names
}
