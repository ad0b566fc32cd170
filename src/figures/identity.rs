//! A finding's id, and the names of its culprit.

use std::collections::BTreeMap;

use super::account_part::{AccountPart, shared};
use crate::detect::Candidate;
use crate::model::evidence::Credential;
use crate::model::{Correlation, Dim, EMPTY, Finding, Kind, SERVICE_ACCOUNT, Set, Sym, hash_parts};

const IDENTITY: [Dim; 6] = [Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::ShortAgent, Dim::Namespace];

pub fn short_hash(parts: &[&str]) -> String {
    format!("{:06x}", hash_parts(parts) & 0xff_ffff)
}

/// A hash of the finding's class, place, operation and culprit, so that the same cause gets the same id in every run.
/// Under redaction it hashes the pseudonyms. Announced ids depend on the words below, so they must never change.
pub fn id_of(finding: &Finding) -> String {
    let class = match (finding.kind, &finding.figures.budget) {
        (_, Some(budget)) => &budget.name,
        (Kind::Silence, _) => "gone silent",
        (Kind::Throttling, _) => "throttled",
        (Kind::Limit, _) => "limit",
        (Kind::Waste, _) => "waste",
        _ => "calls",
    };
    let mut parts = vec![class, &finding.provider, &finding.account, &finding.operation];
    parts.extend(finding.culprit.values().map(String::as_str));
    if finding.kind == Kind::Limit {
        parts.extend(finding.region.as_deref());
    }
    short_hash(&parts)
}

/// A sort key that puts findings in the same order each night, whatever the order of the input.
pub fn order(finding: &Finding) -> impl Ord + use<> {
    (finding.suppression.is_some(), finding.id.clone(), finding.region.clone(), finding.onset)
}

/// Rehashes ids that clash, as when two regions are throttled alike or six digits collide. The findings are sorted
/// first, so that the same one keeps the plain id each night.
pub fn make_unique(mut findings: Vec<&mut Finding>) {
    findings.sort_by_cached_key(|finding| order(finding));
    let mut taken = Set::default();
    for finding in findings {
        while !taken.insert(finding.id.clone()) {
            finding.id = short_hash(&[&finding.id, finding.region.as_deref().unwrap_or("")]);
        }
    }
}

/// The names that all the cause's culprits share, such as a caller and a principal. Culprits that are only alike are
/// named by their common agent. It is empty for an outage, which has nobody to blame.
pub fn culprit(account_parts: &[AccountPart], cause: &[Candidate]) -> BTreeMap<Dim, String> {
    let has = |correlation: Correlation| cause.iter().any(|part| part.correlation == Some(correlation));
    if has(Correlation::Outage) {
        return BTreeMap::new();
    }
    let facts = account_parts[0].traffic.facts;
    let mut names = BTreeMap::new();
    for &(dim, value) in &cause[0].slice.matchers {
        if IDENTITY.contains(&dim) && is_common_to_culprits(account_parts, dim, value) {
            names.insert(dim, facts.show(value));
        }
    }
    if names.is_empty()
        && has(Correlation::Alike)
        && let Some(agent) = shared(account_parts, Dim::ShortAgent)
    {
        names.insert(Dim::ShortAgent, facts.show(agent));
    }
    names
}

/// Whether every culprit's slice has this `value` of `dim`. The other side of a fight does not count.
fn is_common_to_culprits(account_parts: &[AccountPart], dim: Dim, value: Sym) -> bool {
    let culprits = account_parts.iter().flat_map(|account_part| &account_part.culprits);
    let mut on_one_side = culprits.filter(|part| part.correlation != Some(Correlation::Fight));
    on_one_side.all(|part| part.slice.value_of(dim) == Some(value))
}

/// The names that nearly all of the culprit's calls share, besides those that it already goes by.
pub fn seen_as(account_parts: &[AccountPart], culprit: &BTreeMap<Dim, String>) -> BTreeMap<Dim, String> {
    let mut names = BTreeMap::new();
    for dim in IDENTITY {
        if dim == Dim::Caller || culprit.contains_key(&dim) {
            continue;
        }
        let Some(value) = shared(account_parts, dim) else { continue };
        let name = account_parts[0].traffic.facts.show(value);
        if !culprit.values().any(|known| *known == name) {
            names.insert(dim, name);
        }
    }
    names
}

/// The culprit's principal in the account that leads, and the other callers that use it.
pub fn credential(account_parts: &[AccountPart]) -> Option<Credential> {
    let lead_account = &account_parts[0];
    let traffic = lead_account.traffic;
    let caller = lead_account.lead_culprit().slice.caller()?;
    let principal = traffic.shared_value(&lead_account.points, &lead_account.span, Dim::Principal)?;
    let by_others = lead_account.all_streams().flatten().filter(|point| point.caller != caller);
    let with_same_principal = by_others.filter(|point| traffic.label_set(point)[Dim::Principal] == principal);
    let other_callers = traffic.split(with_same_principal, &traffic.window, Dim::Caller);
    let main_session = traffic.top_value(lead_account.points.iter().copied(), &lead_account.span, Dim::Session);
    let has_sessions = main_session != EMPTY;
    Some(Credential {
        principal: traffic.facts.show(principal),
        is_role: has_sessions,
        shared_with: other_callers.into_iter().map(|(other, _)| traffic.facts.show(other)).collect(),
    })
}

/// Adds two names to the culprit: its resource, if the finding has just one, and its Kubernetes service account.
/// This comes after the id is made, which must not depend on whether events are still stored.
pub fn refine_culprit(finding: &mut Finding) {
    if let [resource] = &finding.resources[..]
        && !finding.culprit.is_empty()
    {
        finding.culprit.insert(Dim::Resource, resource.clone());
    }
    // A caller that is named after its program or fleet does not show its service account in its name. So the service
    // account moves from `seen_as` into `culprit`.
    let is_service_account = |name: &String| name.starts_with(SERVICE_ACCOUNT);
    if finding.culprit.contains_key(&Dim::Caller)
        && finding.seen_as.get(&Dim::Principal).is_some_and(is_service_account)
    {
        finding.culprit.extend(finding.seen_as.remove_entry(&Dim::Principal));
    }
}
