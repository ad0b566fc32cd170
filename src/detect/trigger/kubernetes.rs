//! What a cluster's writes change, and what a caller there depends on.

use super::footprint::{Footprint, OperationUse};
use super::resource_name::{Changed, Dependency, ResourceName};
use crate::caller::agents::{Agent, program};
use crate::detect::kubernetes::kind_changed;
use crate::model::trigger::TriggerLink;
use crate::model::{Dim, Fields, SERVICE_ACCOUNT, StoredCall};

const NAMESPACES: &str = "namespaces";
const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions";
/// Each kind, and how many generated parts its pods add to its name.
const WORKLOADS: [(&str, usize); 5] = [
    ("apps/deployments", 2),
    ("batch/cronjobs", 2),
    ("apps/daemonsets", 1),
    ("apps/statefulsets", 1),
    ("batch/jobs", 1),
];
const SUBRESOURCES: [&str; 5] = ["/status", "/scale", "/finalize", "/eviction", "/token"];
/// The programs that only act on what others write.
const CONTROL_PLANE: [&str; 4] = ["kube-controller-manager", "kube-scheduler", "kubelet", "kube-apiserver"];

/// Whether a write could be a trigger.
pub fn is_change(fields: &Fields) -> bool {
    let only_reacts = || CONTROL_PLANE.contains(&program(&Agent::parse(fields[Dim::UserAgent as usize]).label()));
    kind_changed(fields[Dim::Operation as usize]).is_some() && !only_reacts()
}

/// The one object that a write changed, or nothing if the log does not name the object.
pub fn changed(write: &StoredCall) -> Vec<Changed> {
    let kind = kind_of(&write[Dim::Operation]);
    let cluster = &write[Dim::Account];
    let resource_name = object(kind, &write[Dim::Resource], cluster);
    if resource_name.name.is_empty() {
        return Vec::new();
    }
    // `resource_name` is for matching, and `spelling` is for the report. In Kubernetes, both use the same name.
    let spelling = resource_name.name.clone();
    vec![Changed { resource_name, spelling }]
}

/// What the culprit depends on: its service account and workload, the RBAC bindings and roles that allowed its calls,
/// the objects that it uses, and their namespaces.
pub fn dependencies(culprit: &Footprint) -> Vec<Dependency> {
    let cluster = culprit.account;
    let mut all = Vec::new();
    let mut namespaces = culprit.namespaces.clone();
    // A failed authentication logs no principal, but the caller's name may still be that of the service account.
    for principal in culprit.principals.iter().chain([&culprit.caller]) {
        let Some((namespace, name)) = service_account_of(principal) else { continue };
        let service_account = object("serviceaccounts", &format!("{namespace}/{name}"), cluster);
        all.push(Dependency::new(TriggerLink::Identity, service_account));
        for (kind, workload) in workloads(culprit, name) {
            all.push(Dependency::new(TriggerLink::Deploy, object(kind, &format!("{namespace}/{workload}"), cluster)));
        }
        namespaces.push(namespace);
    }
    let bindings_and_roles = culprit.bindings.iter().filter_map(|allowed_by| binding_and_role(allowed_by)).flatten();
    for (kind, name) in bindings_and_roles {
        all.push(Dependency::new(TriggerLink::Identity, object(&kind, &name, cluster)));
    }
    for used in &culprit.uses {
        for resource_name in objects_used(used, cluster) {
            all.push(Dependency::new(TriggerLink::Resource, resource_name));
        }
    }
    all.extend(namespaces.into_iter().map(|name| Dependency::container(object(NAMESPACES, name, cluster))));
    all
}

/// The namespace and name of a principal that is a service account.
fn service_account_of(principal: &str) -> Option<(&str, &str)> {
    principal.strip_prefix(SERVICE_ACCOUNT)?.split_once(':')
}

/// The objects that an operation is aimed at, the deployments that own them, and the definition of their kind.
fn objects_used(used: &OperationUse, cluster: &str) -> Vec<ResourceName> {
    let kind = kind_of(used.operation);
    let mut objects = Vec::new();
    for name in &used.resources {
        objects.push(object(kind, name, cluster));
        // A replica set's name is that of its deployment, and one hash.
        if kind == "apps/replicasets"
            && let Some(deployment) = without_generated_parts(name, 1)
        {
            objects.push(object("apps/deployments", deployment, cluster));
        }
    }
    // Any kind that has an API group may be a custom one.
    if let Some((group, plural)) = kind.split_once('/') {
        objects.push(object(DEFINITIONS, &format!("{plural}.{group}"), cluster));
    }
    objects
}

/// An object of a cluster. `name` is `NAMESPACE/NAME` if it is in a namespace.
fn object(kind: &str, name: &str, cluster: &str) -> ResourceName {
    // The log says that a namespace is in itself, as `shop/shop`.
    let name = if kind == NAMESPACES { name.rsplit('/').next().unwrap_or(name) } else { name };
    ResourceName::new(kind, name, cluster)
}

/// `apps/deployments`, from `patch apps/deployments/scale`.
fn kind_of(operation: &str) -> &str {
    let target = operation.split_once(' ').map_or(operation, |(_, target)| target);
    SUBRESOURCES.iter().find_map(|subresource| target.strip_suffix(subresource)).unwrap_or(target)
}

/// The kinds and names that the culprit's workload may have. They come from its pods or, if the log names none, from
/// its service account and its program.
fn workloads<'a>(culprit: &Footprint<'a>, service_account: &'a str) -> Vec<(&'static str, &'a str)> {
    let mut workloads = Vec::new();
    for (kind, generated_parts) in WORKLOADS {
        if culprit.sessions.is_empty() {
            workloads.extend([(kind, service_account), (kind, culprit.program)]);
        } else {
            let names = culprit.sessions.iter().filter_map(|pod| without_generated_parts(pod, generated_parts));
            workloads.extend(names.map(|name| (kind, name)));
        }
    }
    workloads
}

/// `web`, from `web-5d8f7c-x2k9p` and 2 parts.
fn without_generated_parts(name: &str, parts: usize) -> Option<&str> {
    name.rsplitn(parts + 1, '-').nth(parts)
}

/// The kind and name of a binding and of its role, from `RoleBinding NAME/NAMESPACE of Role NAME`. A ClusterRoleBinding
/// or a ClusterRole has no namespace.
fn binding_and_role(allowed_by: &str) -> Option<[(String, String); 2]> {
    let [binding_kind, binding, "of", role_kind, role] = allowed_by.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (binding, namespace) = binding.split_once('/').unwrap_or((binding, ""));
    let qualified = |kind: &str, name: &str| {
        let name = if kind.starts_with("Cluster") { name.to_owned() } else { format!("{namespace}/{name}") };
        (format!("rbac.authorization.k8s.io/{}s", kind.to_lowercase()), name)
    };
    Some([qualified(binding_kind, binding), qualified(role_kind, role)])
}
