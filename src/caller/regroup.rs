//! Corrects fleets, using the programs that principals run and the operations that they call.
//!
//! A *fleet* is a group of principals that are copies of one component, such as `runner-a1b2u` and `runner-9oo7k`.
//! `fleets.rs` makes a first guess at the fleets from the principals' names alone.
//!
//! A *stock name* is one that a tool made up entirely, such as `terraform-20240101123456789000000001`. It says nothing
//! of what runs under it. Any other name is a *chosen name*.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::RegexSet;

use super::fleets::words_beside_ids;
use super::known::KNOWN;
use crate::model::{Interner, Map, SERVICE_ACCOUNT, Set, Sym};

/// An operation is among a principal's main ones if it has this share of its busiest one's calls.
const MAIN_OPERATION_SHARE: f64 = 0.25;

/// What one principal runs and calls, and in which accounts.
pub struct CallPattern {
    pub principal: Sym,
    accounts: Vec<Sym>,
    /// The one program that it runs, if that has a name of its own.
    program: Option<Sym>,
    /// The busiest first.
    main_operations: Vec<Sym>,
}

impl CallPattern {
    /// Keeps only the main ones of `operations`, which has the principal's calls of each. `accounts` must be sorted.
    pub fn new(
        principal: Sym,
        mut accounts: Vec<Sym>,
        program: Option<Sym>,
        operations: Map<Sym, u64>,
        names: &Interner,
    ) -> CallPattern {
        accounts.dedup();
        CallPattern { principal, accounts, program, main_operations: main_operations(operations, names) }
    }
}

/// The operations with a fair share of the busiest one's calls, the busiest first.
fn main_operations(calls_by_operation: Map<Sym, u64>, names: &Interner) -> Vec<Sym> {
    let most_calls = calls_by_operation.values().copied().max().unwrap_or(0);
    let least_calls = MAIN_OPERATION_SHARE * most_calls as f64;
    let mut main: Vec<(Sym, u64)> = calls_by_operation.into_iter().collect();
    main.retain(|&(_, calls)| calls as f64 >= least_calls);
    // The first may become part of a name, so ties must not depend on the order of reading.
    main.sort_unstable_by_key(|&(operation, calls)| (Reverse(calls), names.get(operation)));
    main.into_iter().map(|(operation, _)| operation).collect()
}

/// Corrects `fleets` in place. Both slices have one entry for each principal, in the same order: `fleets[index]` names
/// the fleet of the principal in `patterns[index]`, or is `None` if that principal is in no fleet.
pub fn regroup(patterns: &[CallPattern], fleets: &mut [Option<String>], names: &Interner) {
    let mut regrouper = Regrouper { patterns, fleets, names };
    // Names such as `i-0a1b2c3d` are only ids, and would each be a caller.
    regrouper.group_session_ids();
    let (with_stock_name, with_chosen_name): (Vec<usize>, Vec<usize>) =
        (0..patterns.len()).partition(|&index| is_stock_name(regrouper.name(index)));
    // Principals with similar names may still be different programs.
    for members in regrouper.by_fleet(&with_chosen_name) {
        regrouper.split_by_program(&members);
    }
    regrouper.replace_stock_names(&with_stock_name);
    // Names such as `red-backup` and `blue-backup` have no generated part, so the first guess leaves them apart.
    let in_no_fleet: Vec<usize> =
        with_chosen_name.iter().copied().filter(|&index| regrouper.fleets[index].is_none()).collect();
    regrouper.group_across_teams(&in_no_fleet);
}

/// Whether `known.toml` lists the name as a stock name, or lists every word beside its ids as a stock word.
fn is_stock_name(name: &str) -> bool {
    let is_stock_word = |word: &&str| KNOWN.stock_words.has(&word.to_lowercase());
    KNOWN.stock_names.has(&name.to_lowercase())
        || words_beside_ids(name).is_some_and(|words| !words.is_empty() && words.iter().all(is_stock_word))
}

/// The kind of session, such as `ec2-instances` for `i-0a1b2c3d`, if the name is only a session's id.
fn session_kind(name: &str) -> Option<&'static str> {
    static SESSIONS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(KNOWN.sessions.values()).expect("the patterns are valid"));
    let first_match = SESSIONS.matches(name).iter().next()?;
    KNOWN.sessions.keys().nth(first_match).map(String::as_str)
}

/// The principals and their fleets. A principal is given by its index in `patterns` and `fleets`.
struct Regrouper<'a> {
    patterns: &'a [CallPattern],
    fleets: &'a mut [Option<String>],
    names: &'a Interner,
}

impl<'a> Regrouper<'a> {
    fn name(&self, principal: usize) -> &'a str {
        self.names.get(self.patterns[principal].principal)
    }

    fn program(&self, principal: usize) -> Option<String> {
        self.patterns[principal].program.map(|program| self.names.get(program).to_owned())
    }

    fn by_fleet(&self, among: &[usize]) -> Vec<Vec<usize>> {
        let mut members: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for &principal in among {
            if let Some(fleet) = &self.fleets[principal] {
                members.entry(fleet.as_str()).or_default().push(principal);
            }
        }
        members.into_values().collect()
    }

    /// Groups principals that are linked, directly or through others, by having a main operation in common.
    fn by_shared_operations(&self, among: &[usize]) -> Vec<Vec<usize>> {
        let mut callers: Map<Sym, Vec<usize>> = Map::default();
        for &principal in among {
            for &operation in &self.patterns[principal].main_operations {
                callers.entry(operation).or_default().push(principal);
            }
        }
        let mut seen: Set<usize> = Set::default();
        let mut groups = Vec::new();
        for &first in among {
            if seen.contains(&first) {
                continue;
            }
            let mut group = Vec::new();
            let mut waiting = vec![first];
            while let Some(principal) = waiting.pop() {
                if !seen.insert(principal) {
                    continue;
                }
                group.push(principal);
                for operation in &self.patterns[principal].main_operations {
                    // They are taken out so that each operation is followed only once.
                    waiting.extend(callers.remove(operation).unwrap_or_default());
                }
            }
            groups.push(group);
        }
        groups
    }

    /// Finds the principals whose name is only a session id, such as `i-0a1b2c3d`. If there are several, each joins a
    /// fleet named after its program, or else after its kind of session, such as `ec2-instances`.
    fn group_session_ids(&mut self) {
        let mut sessions: Vec<(usize, &str)> = Vec::new();
        for principal in 0..self.patterns.len() {
            if let Some(kind) = session_kind(self.name(principal)) {
                sessions.push((principal, kind));
            }
        }
        if sessions.len() < 2 {
            return;
        }
        for (principal, kind) in sessions {
            let fleet = self.program(principal).unwrap_or_else(|| kind.to_owned());
            self.fleets[principal] = Some(fleet);
        }
    }

    /// Splits a fleet whose name somebody chose into one for each program, if the programs have no main operation in
    /// common. If they have one, it may be a single program that was renamed.
    fn split_by_program(&mut self, members: &[usize]) {
        if self.count_programs(members) <= 1 {
            return;
        }
        let programs_share_an_operation =
            self.by_shared_operations(members).iter().any(|group| self.count_programs(group) > 1);
        if programs_share_an_operation {
            return;
        }
        for &principal in members {
            if let Some(program) = self.program(principal) {
                self.fleets[principal] = Some(program);
            }
        }
    }

    fn count_programs(&self, among: &[usize]) -> usize {
        let programs: Set<Sym> = among.iter().filter_map(|&principal| self.patterns[principal].program).collect();
        programs.len()
    }

    /// Puts each principal that has a stock name in a fleet named after its program. Principals with no program keep
    /// their fleet, which is split by what its members call.
    fn replace_stock_names(&mut self, with_stock_name: &[usize]) {
        let (with_program, without_program): (Vec<usize>, Vec<usize>) =
            with_stock_name.iter().partition(|&&principal| self.patterns[principal].program.is_some());
        for principal in with_program {
            self.fleets[principal] = self.program(principal);
        }
        for members in self.by_fleet(&without_program) {
            let groups = self.by_shared_operations(&members);
            let is_split = groups.len() > 1;
            for group in &groups {
                let name = self.name_of_group(group, is_split);
                for &principal in group {
                    self.fleets[principal] = name.clone();
                }
            }
        }
    }

    /// The fleet's name for a group, with a main operation added if the fleet `is_split`. `None` for a group of one.
    fn name_of_group(&self, group: &[usize], is_split: bool) -> Option<String> {
        if group.len() < 2 {
            return None;
        }
        let fleet = self.fleets[group[0]].clone()?;
        let busiest_operations =
            group.iter().map(|&principal| self.names.get(self.patterns[principal].main_operations[0]));
        let first_by_name = busiest_operations.min()?;
        Some(if is_split { format!("{fleet} ({first_by_name})") } else { fleet })
    }

    /// Joins the copies of a component that several teams run, such as `red-backup` and `blue-backup`. Their names must
    /// differ in one word, they must run the same program and share main operations, and some must share an account.
    fn group_across_teams(&mut self, in_no_fleet: &[usize]) {
        for (wildcard, mut members) in self.by_wildcard(in_no_fleet) {
            // A principal may match several wildcards, and stays in the first fleet that takes it.
            members.retain(|&principal| self.fleets[principal].is_none());
            for group in self.by_shared_operations(&members) {
                if !self.share_an_account(&group) {
                    continue;
                }
                let name = self.name_across_teams(&wildcard, &group);
                for principal in group {
                    self.fleets[principal] = name.clone();
                }
            }
        }
    }

    /// The fleet's name for a `group` that matches `wildcard`. Service accounts are named by the wildcard, such as
    /// `system:serviceaccount:*:backup`. Other principals are named after the program that they all run.
    fn name_across_teams(&self, wildcard: &str, group: &[usize]) -> Option<String> {
        let is_service_account = wildcard.contains([':', '@']);
        if is_service_account { Some(wildcard.to_owned()) } else { self.program(group[0]) }
    }

    /// Each wildcard that matches several principals with the same program, and those principals. Largest groups first.
    fn by_wildcard(&self, among: &[usize]) -> Vec<(String, Vec<usize>)> {
        let mut alike: BTreeMap<(String, Option<Sym>), Vec<usize>> = BTreeMap::new();
        for &principal in among {
            let program = self.patterns[principal].program;
            for wildcard in team_wildcards(self.name(principal), program.is_some()) {
                alike.entry((wildcard, program)).or_default().push(principal);
            }
        }
        let mut groups = Vec::new();
        for ((wildcard, _program), members) in alike {
            if members.len() > 1 {
                groups.push((wildcard, members));
            }
        }
        groups.sort_by_key(|(_, members)| Reverse(members.len()));
        groups
    }

    /// Whether two of the group call in the same account. If none do, their own names say more than a fleet's would.
    fn share_an_account(&self, group: &[usize]) -> bool {
        let mut seen = Set::default();
        let mut accounts = group.iter().flat_map(|&principal| &self.patterns[principal].accounts);
        accounts.any(|account| !seen.insert(account))
    }
}

/// Variants of a name with `*` for one part that could be a team's: `*-backup` and `red-*` for `red-backup`. In a
/// service account, that part is the namespace or project.
///
/// Similar names alone do not show that two principals are one component: `worker-alice` and `worker-bob` may be
/// unrelated. So there are no variants unless the principal runs a known program, which the others must run too.
fn team_wildcards(name: &str, has_program: bool) -> Vec<String> {
    // The exception is a Kubernetes service account. Its own name is enough, unless that is common, like `default`.
    if let Some((_namespace, account)) = name.strip_prefix(SERVICE_ACCOUNT).and_then(|rest| rest.split_once(':')) {
        let is_component_known = has_program || !KNOWN.is_common(account);
        return if is_component_known { vec![format!("{SERVICE_ACCOUNT}*:{account}")] } else { Vec::new() };
    }
    if !has_program {
        return Vec::new();
    }
    if name.ends_with(".iam.gserviceaccount.com")
        && let Some((account, _project)) = name.split_once('@')
    {
        return vec![format!("{account}@*.iam.gserviceaccount.com")];
    }
    let words = words_of(name);
    if name.contains([':', '@']) || !(2..=MOST_WORDS).contains(&words.len()) {
        return Vec::new();
    }
    let with_star = |at: usize| [&words[..at], &["*"], &words[at + 1..]].concat().join("-");
    (0..words.len()).map(with_star).collect()
}

/// IAM's longest name has no room for more.
const MOST_WORDS: usize = 16;

/// Split at punctuation, and before each capital of `BillingReconcilerRole`.
fn words_of(name: &str) -> Vec<&str> {
    static WORD: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new("[A-Z]+[a-z0-9]*|[a-z0-9]+").expect("the pattern is valid"));
    WORD.find_iter(name).map(|word| word.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equally_busy_operations_are_in_the_same_order_whichever_was_read_first() {
        for read in [["kms.Sign", "iam.GetUser"], ["iam.GetUser", "kms.Sign"]] {
            let mut names = Interner::default();
            let operations = read.map(|operation| (names.intern(operation), 10)).into_iter().collect();
            let pattern = CallPattern::new(0, Vec::new(), None, operations, &names);
            assert_eq!(names.get(pattern.main_operations[0]), "iam.GetUser");
        }
    }
}
