//! What the names of Kubernetes's operations mean to detection.

use crate::model::Dim;
use crate::traffic::{DataPoint, Traffic};

const UPDATE_LEASE: &str = "update coordination.k8s.io/leases";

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

/// The kind of object that an operation changes. Status, events and leases only report on something else.
pub fn kind_changed(operation: &str) -> Option<&str> {
    let (verb, kind) = operation.split_once(' ')?;
    let is_report =
        ["/status", "events", "/leases", "/binding", "reviews", "/token"].iter().any(|end| kind.ends_with(end));
    let is_write = ["create", "update", "patch", "delete"].contains(&verb);
    (is_write && !is_report).then(|| kind.trim_end_matches("/scale"))
}
