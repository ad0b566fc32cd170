//! What the names of Kubernetes's operations mean to detection.

use crate::model::Dim;
use crate::traffic::{DataPoint, Traffic};

const UPDATE_LEASE: &str = "update coordination.k8s.io/leases";
/// How the kinds end that are written in the normal course of running, without changing what any object asks for.
const BOOKKEEPING_SUFFIXES: [&str; 6] = [
    "/status",  // Reports an object's state.
    "events",   // Reports what happened to an object.
    "/leases",  // Reports that the holder is alive.
    "/binding", // Assigns a pod to a node.
    "reviews",  // Asks whether a token is valid or a call is allowed.
    "/token",   // Issues a token for a service account.
];

/// Whether the calls renew a leader's lease.
pub fn is_lease_renewal(traffic: &Traffic, point: &DataPoint) -> bool {
    // A node's lease is no leader's, and stops whenever the node is scaled away.
    traffic.facts.name(point.operation) == UPDATE_LEASE
        && traffic.name(point, Dim::Namespace) != "kube-node-lease"
        && !traffic.name(point, Dim::Principal).starts_with("system:node:")
}

/// `points` are one caller's.
pub fn lease_renewals<'c>(traffic: &Traffic, points: &'c [DataPoint]) -> Vec<&'c DataPoint> {
    let updates = Traffic::streams(points).filter(|stream| traffic.facts.name(stream[0].operation) == UPDATE_LEASE);
    updates.flatten().filter(|point| is_lease_renewal(traffic, point)).collect()
}

/// Whether the operation empties a namespace of one kind of object.
pub fn is_delete_collection(operation: &str) -> bool {
    operation.starts_with("deletecollection ")
}

/// The kind of object that an operation changes, such as `apps/deployments` for `patch apps/deployments`. `None` for a
/// read or for bookkeeping.
pub fn kind_changed(operation: &str) -> Option<&str> {
    let (verb, kind) = operation.split_once(' ')?;
    let is_write = ["create", "update", "patch", "delete"].contains(&verb);
    let is_bookkeeping = BOOKKEEPING_SUFFIXES.iter().any(|suffix| kind.ends_with(suffix));
    if !is_write || is_bookkeeping {
        return None;
    }
    // A write to `apps/deployments/scale` changes the deployment itself.
    Some(kind.trim_end_matches("/scale"))
}
