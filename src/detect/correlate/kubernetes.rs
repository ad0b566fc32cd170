//! The correlations that are particular to Kubernetes.

use super::accounts::Accounts;
use super::link::{Link, sort_so_worst_leads};
use crate::caller::agents::program;
use crate::detect::candidate::{Candidate, Cause};
use crate::detect::kubernetes::kind_changed;
use crate::detect::params;
use crate::model::evidence::DetectionRule;
use crate::model::{Correlation, Dim, Provider};
use crate::traffic::Traffic;

/// Kubernetes's own components, in the order in which a change passes through them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Component {
    ControllerManager,
    Scheduler,
    Kubelet,
    ApiServer,
}

/// Whether all of the account's calls go to one service, as a cluster's go to its API server.
pub fn has_one_service(traffic: &Traffic) -> bool {
    traffic.is_of(Provider::Kubernetes)
}

/// Joins the API server's failing lookups to the caller whose 401s cause them. The server looks up the owner of each
/// token that it refuses.
pub fn join_lookups_of_refused_tokens(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| is_excess_in_cluster(accounts, it).then_some(it.account);
    let fits = |lead: &Candidate, next: &Candidate| {
        has_token_refused(accounts, lead)
            && is_failed_token_lookup(accounts, next)
            && accounts.began_together(lead, next)
    };
    sort_so_origin_leads(accounts, causes);
    Link { correlation: Correlation::Effect, min_group_size: 2, key, fits }.join(causes);
}

/// The control plane acts on what others write, so its rise in the same namespace and at the same time is an effect.
pub fn join_reactions_of_the_control_plane(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| {
        if !is_excess_in_cluster(accounts, it) {
            return None;
        }
        let namespace = value_that_rose_most(accounts, it, Dim::Namespace);
        (!namespace.is_empty()).then_some((it.account, namespace))
    };
    let fits = |lead: &Candidate, next: &Candidate| {
        let tries_changes = object_changes(accounts, lead).next().is_some();
        // Writes that fail give the control plane nothing to react to.
        let changes_objects = tries_changes && lead.slice.value_of(Dim::Error).is_none();
        let could_cause = changes_objects || control_plane_component(accounts, lead).is_some();
        could_cause && control_plane_component(accounts, next).is_some() && accounts.began_together(lead, next)
    };
    sort_so_origin_leads(accounts, causes);
    Link { correlation: Correlation::Effect, min_group_size: 2, key, fits }.join(causes);
}

pub fn join_leaders_that_stop_together(accounts: Accounts, causes: &mut Vec<Cause>) {
    let key = |it: &Candidate| (it.rule == DetectionRule::Lease).then_some(it.account);
    let fits = |a: &Candidate, b: &Candidate| accounts.began_together(a, b);
    sort_so_worst_leads(causes);
    Link { correlation: Correlation::Outage, min_group_size: params::FEWEST_IN_AN_OUTAGE, key, fits }.join(causes);
}

/// Sorts causes so that the likelier origin leads: other programs, then the control plane's components in order, and
/// token lookups last. Among equals, one that creates objects comes first.
fn sort_so_origin_leads(accounts: Accounts, causes: &mut [Cause]) {
    causes.sort_by_cached_key(|cause| origin_sort_key(accounts, &cause[0]));
}

/// Sorts the origin of a cascade of calls before its effects. Fields are compared in order, with `false` and `None`
/// first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OriginSortKey {
    is_token_lookup: bool,
    /// `None` for a program outside the control plane.
    component: Option<Component>,
    creates_nothing: bool,
}

/// A key that sorts the origin of a cascade before its effects: a program that creates pods, then the scheduler, then
/// the kubelet. `None` for anything but an excess of calls in a cluster.
fn origin_sort_key(accounts: Accounts, lead: &Candidate) -> Option<OriginSortKey> {
    if !is_excess_in_cluster(accounts, lead) {
        return None;
    }
    let creates = object_changes(accounts, lead).any(|operation| operation.starts_with("create"));
    Some(OriginSortKey {
        is_token_lookup: is_failed_token_lookup(accounts, lead),
        component: control_plane_component(accounts, lead),
        creates_nothing: !creates,
    })
}

fn is_excess_in_cluster(accounts: Accounts, candidate: &Candidate) -> bool {
    candidate.kind.is_excess() && accounts.of(candidate).is_of(Provider::Kubernetes)
}

/// The value of `dim` with the largest excess.
fn value_that_rose_most<'a>(accounts: Accounts<'a>, candidate: &Candidate, dim: Dim) -> &'a str {
    let traffic = accounts.of(candidate);
    let ranked = traffic.excess_by(&candidate.slice.points(traffic), candidate.span(), dim);
    ranked.first().map_or("", |(value, _)| accounts.name(*value))
}

fn control_plane_component(accounts: Accounts, candidate: &Candidate) -> Option<Component> {
    match program(value_that_rose_most(accounts, candidate, Dim::ShortAgent)) {
        "kube-controller-manager" => Some(Component::ControllerManager),
        "kube-scheduler" => Some(Component::Scheduler),
        "kubelet" => Some(Component::Kubelet),
        "kube-apiserver" => Some(Component::ApiServer),
        _ => None,
    }
}

/// The candidate's operations that change an object.
fn object_changes<'a>(accounts: Accounts<'a>, candidate: &'a Candidate) -> impl Iterator<Item = &'a str> {
    let operations = candidate.slice.operations.iter().map(move |operation| accounts.name(*operation));
    operations.filter(|operation| kind_changed(operation).is_some())
}

fn has_token_refused(accounts: Accounts, candidate: &Candidate) -> bool {
    candidate.new_error.is_some_and(|code| accounts.name(code) == "401")
}

/// Whether the candidate is the API server's own calls failing, as its lookups of a refused token's owner do.
fn is_failed_token_lookup(accounts: Accounts, candidate: &Candidate) -> bool {
    candidate.new_error.is_some()
        && !has_token_refused(accounts, candidate)
        && control_plane_component(accounts, candidate) == Some(Component::ApiServer)
}
