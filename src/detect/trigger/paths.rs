//! Azure and GCP name a resource by a path of kinds and names, such as `projects/shop/secrets/db/versions/3`.

use super::footprint::{Footprint, words_of};
use super::resource_name::{Changed, Dependency, ResourceName};
use crate::model::trigger::TriggerLink;
use crate::model::{Dim, StoredCall};

/// A write below one of these changes the resource above it: who may use it, or what it holds.
const PARTS_OF_A_RESOURCE: [&str; 2] = ["/providers/microsoft.authorization/", "/versions/"];
/// A write to one of these says nothing of the resources in it, unless it deletes them all.
const CONTAINERS: [&str; 6] = ["subscriptions", "resourcegroups", "projects", "locations", "zones", "regions"];

pub fn changed(write: &StoredCall) -> Vec<Changed> {
    let resource = &write[Dim::Resource];
    let resource_name = resource_name(whole_resource(resource), &write[Dim::Account]);
    if resource_name.name.is_empty() {
        return Vec::new();
    }
    vec![Changed { resource_name, spelling: resource.to_owned() }]
}

/// The resources that the culprit calls or that its errors name, and everything above them in their paths.
pub fn dependencies(culprit: &Footprint) -> Vec<Dependency> {
    let mut all = Vec::new();
    for used in &culprit.uses {
        let in_messages = used.messages.iter().flat_map(|text| words_of(text)).filter(|word| word.contains('/'));
        for resource in used.resources.iter().copied().chain(in_messages).map(whole_resource) {
            all.push(Dependency::new(TriggerLink::Resource, resource_name(resource, culprit.account)));
            all.extend(parents(resource).map(|parent| dependency_on_parent(parent, culprit.account)));
        }
    }
    all
}

/// The resource that a path is a part of, or else the path itself.
fn whole_resource(resource: &str) -> &str {
    PARTS_OF_A_RESOURCE.iter().find_map(|part| resource.split_once(part)).map_or(resource, |(whole, _)| whole)
}

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

fn dependency_on_parent(parent: &str, account: &str) -> Dependency {
    // A container's path ends in `KIND/NAME`.
    let kind = parent.rsplit('/').nth(1).unwrap_or_default().to_lowercase();
    if CONTAINERS.contains(&kind.as_str()) {
        return Dependency::container(resource_name(parent, account));
    }
    Dependency::new(TriggerLink::Resource, resource_name(parent, account))
}

/// Reduces a path to a form that compares equal however it is spelled.
fn resource_name(path: &str, account: &str) -> ResourceName {
    match path.strip_prefix("projects/").and_then(|rest| rest.split_once('/')) {
        // A GCP path gives its project as a number or as a name, so the call's `account` stands in for the project.
        Some((_project, within_project)) => {
            ResourceName { name: within_project.to_owned(), account: account.to_owned(), ..ResourceName::default() }
        }
        // An Azure path includes its subscription, so it needs no account. Azure ignores case.
        None => ResourceName { name: path.to_lowercase(), ..ResourceName::default() },
    }
}
