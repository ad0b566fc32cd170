//! Joins the candidates that share a cause: first those of one caller, then across callers and accounts.

use std::hash::Hash;

use super::Traffic;
use super::candidate::Candidate;
use super::evidence::{harm, kubernetes};
use super::excuses::SEVERAL;
use super::series::tuning::LONG;
use super::slice::{MEMBER, excess_by, shared_value};
use crate::caller::agents::{is_program, program};
use crate::caller::is_denial;
use crate::model::evidence::{Basis, Excuse};
use crate::model::{Dim, Kind, MINUTE, Map, Provider, Sym, Tie};

/// When a caller's excess is this many times that of its bad members, they are only the loudest of it.
const OUTWEIGHS: f64 = 1.5;
/// An episode this many times over its line did not merely creep across it.
const CLEAR_STEP: f64 = 2.0;
/// A loop that fails this many times as fast as the others is a cause of its own, not part of their outage.
const DWARFS: f64 = 20.0;
/// Onsets this close are one moment, as are those in neighbouring stretches.
const TOGETHER: i64 = 2 * MINUTE;
/// Kubernetes's own components, in the order in which a change passes through them.
const CONTROL_PLANE: [&str; 4] = ["kube-controller-manager", "kube-scheduler", "kubelet", "kube-apiserver"];
/// How the operations that change something begin, outside Kubernetes.
const WRITES: [&str; 12] =
    ["Put", "Update", "Modify", "Set", "Change", "Create", "Delete", "Attach", "Detach", "Authorize", "Revoke", "Tag"];

/// The candidate that leads, and then the others.
pub type Cause = Vec<Candidate>;

/// The loud before the excused, what goes on before what is over, and then the one that tells the story best.
fn sort(accounts: &[Traffic], candidates: &mut [Candidate]) {
    let rank = |it: &Candidate| {
        let name = |sym: Sym| accounts[it.account].facts.name(sym);
        let names: Vec<&str> =
            it.slice.pins.iter().map(|(_, value)| name(*value)).chain([name(it.slice.operation())]).collect();
        (!it.is_loud(), !can_join(it), !it.episode.ongoing, it.basis, -(it.episode.excess() as i64), it.account, names)
    };
    candidates.sort_by_cached_key(rank);
}

/// What is excused only by its size or its youth can still be part of something larger.
fn can_join(candidate: &Candidate) -> bool {
    matches!(candidate.excuse, None | Some(Excuse::Small | Excuse::TooEarly)) && candidate.kind != Kind::Budget
}

/// Leaves one candidate for each culprit in one account.
pub fn merge_by_caller(accounts: &[Traffic], mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|it| it.slice.pin(Dim::Caller));
    let mut merged = Vec::new();
    for of_caller in candidates.chunk_by(|a, b| a.slice.pin(Dim::Caller) == b.slice.pin(Dim::Caller)) {
        let (members, broad): (Vec<_>, Vec<_>) =
            of_caller.iter().cloned().partition(|it| it.is_loud() && it.slice.is_member());
        let members = absorb_all(accounts, members);
        let widened = members.iter().filter_map(|member| widen(member, &members, &broad));
        merged.extend(absorb_all(accounts, widened.chain(broad.iter().cloned()).collect()));
    }
    let is_explained = |it: &Candidate| {
        it.kind == Kind::Throttling && merged.iter().any(|culprit| harm::explains(&accounts[it.account], culprit, it))
    };
    let with_company = |it: &Candidate| Candidate {
        excuse: it.excuse.clone().filter(|_| !fails_in_company(accounts, it, &merged)),
        ..it.clone()
    };
    merged.iter().filter(|it| !is_explained(it)).map(with_company).collect()
}

/// Failures that are too few for one caller are enough when several callers begin to have them together.
fn fails_in_company(accounts: &[Traffic], candidate: &Candidate, all: &[Candidate]) -> bool {
    let is_small = |it: &Candidate| it.kind == Kind::Errors && it.has_onset && it.excuse == Some(Excuse::Small);
    let is_beside =
        |it: &&Candidate| is_small(it) && it.failing == candidate.failing && began_together(accounts, it, candidate);
    is_small(candidate) && all.iter().filter(is_beside).nth(SEVERAL - 1).is_some()
}

/// A bad member stands alone, unless it is one of many or its caller rose as a whole.
fn widen(member: &Candidate, members: &[Candidate], broad: &[Candidate]) -> Option<Candidate> {
    let is_beside = |it: &&Candidate| it.slice.operation() == member.slice.operation() && it.time.overlaps(member.time);
    let alike: Vec<&Candidate> = members.iter().filter(is_beside).collect();
    let explained = |whole: &Candidate| -> f64 {
        alike.iter().filter(|it| it.episode.ongoing == whole.episode.ongoing).map(|it| it.episode.excess()).sum()
    };
    let share_agent =
        alike.iter().all(|it| it.slice.is_release && it.slice.pin(Dim::Agent) == member.slice.pin(Dim::Agent));
    let is_many = alike.len() > SEVERAL || alike.len() > 1 && share_agent;
    let mut wholes = broad
        .iter()
        .filter(is_beside)
        .filter(|it| it.is_loud() && !it.slice.is_member() && it.basis != Basis::Dominance);
    if wholes.any(|whole| is_many || whole.episode.excess() > OUTWEIGHS * explained(whole)) {
        return None;
    }
    let mut member = member.clone();
    if is_many {
        member.slice = member.slice.without(&MEMBER).without(if share_agent { &[] } else { &[Dim::Agent] });
        member.slice.is_release = share_agent;
    }
    Some(member)
}

fn absorb_all(accounts: &[Traffic], mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    sort(accounts, &mut candidates);
    // A named member comes before its caller, which would otherwise take its name away.
    candidates.sort_by_key(|it| (!it.is_loud(), !(it.is_loud() && it.slice.is_member())));
    let mut merged: Vec<Candidate> = Vec::new();
    for next in candidates {
        let agrees = |&(dim, value): &(Dim, Sym)| dim == Dim::Error || next.slice.pin(dim).is_none_or(|it| it == value);
        let is_same = |it: &&mut Candidate| {
            it.time.overlaps(next.time)
                && !is_second_loop(it, &next)
                && (it.kind == Kind::Silence) == (next.kind == Kind::Silence)
                && it.slice.pins.iter().all(agrees)
        };
        match merged.iter_mut().find(is_same) {
            Some(lead) if can_join(&next) => absorb(lead, next),
            Some(_) => {}
            None => merged.push(next),
        }
    }
    merged
}

/// A step up in other operations, long after the first, is another bug of the same caller.
fn is_second_loop(a: &Candidate, b: &Candidate) -> bool {
    let (first, second) = if a.time.start < b.time.start { (a, b) } else { (b, a) };
    let is_step = second.basis == Basis::Growth && second.episode.rise == 0 && second.episode.score >= CLEAR_STEP;
    let shares_operation = a.slice.operations.iter().any(|operation| b.slice.operations.contains(operation));
    a.is_loud() && b.is_loud() && is_step && second.time.start - first.time.start > LONG && !shares_operation
}

fn absorb(lead: &mut Candidate, mut other: Candidate) {
    // An operation that began to fail is nearer the root than one that only grew.
    if lead.basis == Basis::Growth
        && other.basis == Basis::Errors
        && other.is_loud()
        && lead.failing.is_none()
        && !other.slice.operations.contains(&lead.slice.operation())
    {
        std::mem::swap(lead, &mut other);
    }
    lead.failing = lead.failing.or(other.failing);
    lead.figures.earlier_episode = lead.figures.earlier_episode.or(other.figures.earlier_episode);
    if lead.slice.profiles.is_none() {
        other.slice.operations.retain(|operation| !lead.slice.operations.contains(operation));
        lead.slice.operations.extend(other.slice.operations);
    }
}

/// Groups candidates of any caller and account. Each has been through [`merge_by_caller`].
pub fn join(accounts: &[Traffic], mut candidates: Vec<Candidate>) -> Vec<Cause> {
    sort(accounts, &mut candidates);
    let mut causes = Causes { accounts, all: candidates.into_iter().map(|it| vec![it]).collect() };
    let shared = |it: &Candidate, dim: Dim| {
        let traffic = &accounts[it.account];
        shared_value(traffic, &it.main_cells(traffic), &it.active_span(), dim)
    };
    let name = |it: &Candidate, sym: Sym| accounts[it.account].facts.name(sym);
    let operation = |it: &Candidate| name(it, it.slice.operation());
    let at_once = |a: &Candidate, b: &Candidate| a.time.overlaps(b.time);
    let together = |a: &Candidate, b: &Candidate| began_together(accounts, a, b);

    causes.link(Tie::Fight, 2, at_once, |it| {
        let verb = operation(it).rsplit('.').next().unwrap_or("");
        let writes =
            it.kind == Kind::Runaway && it.failing.is_none() && WRITES.iter().any(|start| verb.starts_with(start));
        Some((it.account, it.object.as_deref().or(it.samples[1].object().filter(|_| writes))?.to_owned()))
    });
    causes.all.sort_by_key(|cause| (!cause[0].is_loud(), cause[0].failing.is_none()));
    causes.link(Tie::Process, 2, together, |it| {
        let [principal, session, address] = MEMBER.map(|dim| shared(it, dim));
        (it.kind.is_excess() && session.or(address).is_some()).then_some((it.account, principal?, session, address))
    });
    // One process can use two credentials, when each turn of its loop assumes a role.
    let assumes_role =
        |a: &Candidate, b: &Candidate| together(a, b) && [a, b].iter().any(|it| operation(it).starts_with("sts."));
    causes.link(Tie::Process, 2, assumes_role, |it| {
        Some((it.account, shared(it, Dim::SourceIp)?, shared(it, Dim::UserAgent)?))
    });
    causes.follow_kubernetes();

    causes.all.sort_by_key(|cause| (!cause[0].is_loud(), !cause[0].episode.ongoing, -(cause[0].episode.level as i64)));
    let shares_operation = |lead: &Candidate, next: &Candidate| next.slice.operations.contains(&lead.slice.operation());
    causes.link(Tie::Alike, 2, shares_operation, |it| it.slice.pin(Dim::Agent).filter(|_| it.slice.is_release));
    let rise = |it: &Candidate| (!it.slice.is_member()).then(|| (it.slice.operation(), it.kind.is_excess()));
    causes.link(Tie::Alike, 2, at_once, |it| {
        Some((rise(it)?, it.slice.pin(Dim::Caller)?, shared(it, Dim::Agent).map(|agent| program(name(it, agent)))))
    });
    // Sharing a library says nothing.
    causes.link(Tie::Alike, 2, together, |it| {
        let agent = shared(it, Dim::Agent).filter(|_| it.kind != Kind::Throttling)?;
        is_program(name(it, shared(it, Dim::UserAgent)?)).then_some((rise(it)?, agent))
    });
    causes.link(Tie::Alike, SEVERAL, together, |it| {
        (it.kind == Kind::Throttling && it.is_loud()).then(|| it.slice.pins.clone())
    });

    // One credential or policy breaks in one account. One service breaks everywhere, and with any code.
    let fails_with = |lead: &Candidate, next: &Candidate| {
        together(lead, next) && (lead.basis != Basis::Growth || lead.episode.level <= DWARFS * next.episode.level)
    };
    causes.link(Tie::Outage, SEVERAL, fails_with, |it| Some((it.account, it.failing.filter(|_| it.is_loud())?)));
    causes.link(Tie::Outage, SEVERAL, fails_with, |it| {
        let (error, traffic) = (it.failing.filter(|_| it.is_loud())?, &accounts[it.account]);
        // A cluster has one service, so there it takes the code to tell an outage from separate faults.
        let is_particular = is_denial(name(it, error)) || name(it, traffic.provider) == Provider::Kubernetes.name();
        Some((shared(it, Dim::Service)?, is_particular.then_some(error)))
    });
    causes.link(Tie::Outage, SEVERAL, together, |it| (it.basis == Basis::Lease).then_some(it.account));
    causes.all
}

fn began_together(accounts: &[Traffic], a: &Candidate, b: &Candidate) -> bool {
    let [first, second] = [a, b].map(|it| accounts[it.account].timeline.stretches[it.span().start]);
    let reach = TOGETHER.max(first.length()).max(second.length());
    a.has_onset == b.has_onset && (first.start - second.start).abs() <= reach && a.time.overlaps(b.time)
}

struct Causes<'a> {
    accounts: &'a [Traffic<'a>],
    all: Vec<Cause>,
}

impl Causes<'_> {
    /// Joins each cause to the first earlier one that has its key and `fits` it, where that makes at least `fewest`.
    fn link<K: Hash + Eq>(
        &mut self,
        tie: Tie,
        fewest: usize,
        fits: impl Fn(&Candidate, &Candidate) -> bool,
        key: impl Fn(&Candidate) -> Option<K>,
    ) {
        let (mut groups, mut by_key): (Vec<Vec<Cause>>, Map<K, Vec<usize>>) = Default::default();
        for cause in std::mem::take(&mut self.all) {
            let mut alone = Vec::new();
            let earlier = can_join(&cause[0])
                .then(|| key(&cause[0]))
                .flatten()
                .map_or(&mut alone, |key| by_key.entry(key).or_default());
            match earlier.iter().find(|&&group| fits(&groups[group][0][0], &cause[0])) {
                Some(&group) => groups[group].push(cause),
                None => {
                    earlier.push(groups.len());
                    groups.push(vec![cause]);
                }
            }
        }
        for mut group in groups {
            if group.len() < fewest {
                self.all.append(&mut group);
                continue;
            }
            group[1..].iter_mut().for_each(|cause| cause[0].tie = Some(tie));
            let mut cause: Cause = group.into_iter().flatten().collect();
            // Figures add up the lead's operation, which need not be the main one in every account.
            let operation = cause[0].slice.operation();
            for part in cause.iter_mut().filter(|it| it.tie == Some(Tie::Alike)) {
                part.slice.operations.sort_by_key(|other| *other != operation);
            }
            if cause.iter().any(Candidate::is_loud) {
                cause[0].excuse = None;
            }
            self.all.push(cause);
        }
    }

    /// The control plane acts on what others write, so its rise in the same namespace and at the same time is an effect.
    fn follow_kubernetes(&mut self) {
        let accounts = self.accounts;
        let rose_most = |it: &Candidate, dim: Dim| {
            let traffic = &accounts[it.account];
            excess_by(traffic, &it.slice.cells(traffic), it.span(), dim)
                .first()
                .map_or("", |(value, _)| traffic.facts.name(*value))
        };
        let component =
            |it: &Candidate| CONTROL_PLANE.iter().position(|name| *name == program(rose_most(it, Dim::Agent)));
        let changes = |it: &Candidate, verb: &str| {
            let traffic = &accounts[it.account];
            let mut operations = it.slice.operations.iter().map(|operation| traffic.facts.name(*operation));
            operations.any(|operation| operation.starts_with(verb) && kubernetes::kind_changed(operation).is_some())
        };
        // The API server looks up the owner of each token that it refuses.
        let is_refused = |it: &Candidate| it.failing.is_some_and(|code| accounts[it.account].facts.name(code) == "401");
        let is_lookup =
            |it: &Candidate| component(it) == Some(CONTROL_PLANE.len() - 1) && it.failing.is_some() && !is_refused(it);
        let in_cluster = |it: &Candidate| {
            let traffic = &accounts[it.account];
            it.kind.is_excess() && traffic.facts.name(traffic.provider) == Provider::Kubernetes.name()
        };
        self.all.sort_by_cached_key(|cause| {
            in_cluster(&cause[0]).then(|| (is_lookup(&cause[0]), component(&cause[0]), !changes(&cause[0], "create")))
        });
        let looks_up = |lead: &Candidate, next: &Candidate| {
            is_refused(lead) && is_lookup(next) && began_together(accounts, lead, next)
        };
        self.link(Tie::Effect, 2, looks_up, |it| in_cluster(it).then_some(it.account));
        let reacts = |lead: &Candidate, next: &Candidate| {
            let could_cause = component(lead).is_some() || changes(lead, "") && lead.slice.pin(Dim::Error).is_none();
            could_cause && component(next).is_some() && began_together(accounts, lead, next)
        };
        self.link(Tie::Effect, 2, reacts, |it| {
            in_cluster(it).then(|| (it.account, rose_most(it, Dim::Namespace))).filter(|it| !it.1.is_empty())
        });
    }
}
