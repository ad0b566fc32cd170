//! GCP Cloud Audit Logs, and the Kubernetes requests that GKE rewrites into them.

use super::Cluster;
use super::harvest::Harvest;
use super::identity::first_of;
use super::json::Node;
use super::{bigquery, kubernetes, timestamp};
use crate::model::{Call, CallId, Dim, Provider, Record, hash_parts};

#[rustfmt::skip]
const STATUS_NAMES: [&str; 17] = [
    "", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
    "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

pub fn take(entry: Node, _: Cluster, harvest: &mut Harvest) -> bool {
    let payload = entry.get("protoPayload");
    if !payload.field("@type").ends_with("google.cloud.audit.AuditLog") {
        return false;
    }
    let (log_name, stamp, method) = (entry.field("logName"), entry.field("timestamp"), payload.field("methodName"));
    if log_name.ends_with("system_event") || bigquery::is_no_call(payload) {
        harvest.not_a_call();
        return true;
    }
    let time = timestamp::parse(&stamp, None).map_err(|bad| format!("timestamp: {}", bad.describe(&stamp)));
    let Ok(time) = time.map_err(|cause| harvest.reject(cause)) else { return true };

    let (labels, auth, request) =
        (entry.get("resource").get("labels"), payload.get("authenticationInfo"), payload.get("requestMetadata"));
    let [project_label, cluster, location, region] =
        ["project_id", "cluster_name", "location", "region"].map(|key| labels.field(key));
    let project = first_of([log_name.split('/').nth(1).unwrap_or(""), &project_label]);
    let (service_name, resource_name) = (payload.field("serviceName"), payload.field("resourceName"));
    let (email, subject) = (auth.field("principalEmail"), auth.field("principalSubject"));
    let delegate = auth.get("serviceAccountDelegationInfo").items().next().unwrap_or_default();
    let behind = delegate.get("firstPartyPrincipal").field("principalEmail");
    let (address, user_agent) = (request.field("callerIp"), request.field("callerSuppliedUserAgent"));
    let user_agent = without_noise(&user_agent);
    let (code, message, insert_id) =
        (payload.get("status").whole_number("code"), payload.get("status").field("message"), entry.field("insertId"));
    let error = code.parse().ok().and_then(|code: usize| STATUS_NAMES.get(code).copied()).unwrap_or(&code);

    let method = bigquery::current_name(&method);
    let is_gke = service_name == "k8s.io";
    let service = if is_gke { kubernetes::SERVICE } else { service_name.trim_end_matches(".googleapis.com") };
    let (operation, resource) = match is_gke.then(|| as_kubernetes(method, &resource_name)).flatten() {
        Some(both) => both,
        None if method.contains('.') => (method.to_string(), resource_name.to_string()),
        None => (format!("{service}.{method}"), resource_name.to_string()),
    };

    let mut call = Call::new(if is_gke { Provider::Kubernetes } else { Provider::Gcp }, time);
    let (id, record) = identify(entry, project, &time.to_string());
    call.id = id;
    if id != CallId::Absent {
        call[Dim::LogId] = first_of([&insert_id, call[Dim::LogId]]);
    }
    call[Dim::Record] = record.name();
    call[Dim::Account] = if is_gke { &cluster } else { project };
    call[Dim::RecipientAccount] = if is_gke { project } else { "" };
    call[Dim::Region] = first_of([&location, &region]);
    call[Dim::Principal] = first_of([&email, &subject]);
    call[Dim::PrincipalId] = &subject;
    call[Dim::Session] = &behind;
    call[Dim::SourceIp] = &address;
    call[Dim::UserAgent] = &user_agent;
    call[Dim::Service] = service;
    call[Dim::Operation] = &operation;
    call[Dim::Resource] = &resource;
    call[Dim::Message] = if error.is_empty() { "" } else { &message };
    call.set_result(error, error == "RESOURCE_EXHAUSTED" && !is_out_of_resources(payload.get("status")));
    harvest.call(call);
    true
}

/// The code of a rate limit is also that of a quota on things, and of a zone that has none left.
fn is_out_of_resources(status: Node) -> bool {
    let message = status.field("message");
    let starts = ["QUOTA_EXCEEDED", "Quota '", "ZONE_RESOURCE_POOL_EXHAUSTED", "IP_SPACE_EXHAUSTED"];
    starts.iter().any(|start| message.starts_with(start))
        || message.contains("does not have enough resources")
        || status.get("details").items().any(|detail| detail.field("reason") == "RESOURCE_QUOTA_EXCEEDED")
}

fn identify(entry: Node, project: &str, time: &str) -> (CallId, Record) {
    let (operation, split) = (entry.get("operation"), entry.get("split"));
    let (insert_id, split_id, operation_id) = (entry.field("insertId"), split.field("uid"), operation.field("id"));
    let later_piece = !matches!(&*split.whole_number("index"), "" | "0");
    let own_id = hash_parts(&[project, time, first_of([&split_id, &insert_id])]);
    let shared_id = hash_parts(&[&operation.field("producer"), &operation_id]);
    let whole = if later_piece { Record::Progress } else { Record::Complete };
    if let Some((job, is_start)) = bigquery::job(entry.get("protoPayload")) {
        let (record, kind) = if is_start { (0, Record::Start) } else { (own_id as u64, whole) };
        return (CallId::Part { group: hash_parts(&[project, &job]) as u64, record }, kind);
    }
    let part = |record: u128| CallId::Part { group: shared_id as u64, record: record as u64 };
    match (operation.field("first") == "true", operation.field("last") == "true") {
        _ if operation_id.is_empty() && insert_id.is_empty() && split_id.is_empty() => (CallId::Absent, whole),
        _ if operation_id.is_empty() => {
            (CallId::Whole(if split_id.is_empty() { own_id } else { hash_parts(&[&split_id]) }), whole)
        }
        (true, true) => (CallId::Whole(shared_id), whole),
        (true, false) => (part(0), Record::Start),
        (false, true) => (part(own_id), whole),
        (false, false) => (part(own_id), Record::Progress),
    }
}

/// Drops what Google's front end adds, and the id that gcloud makes up for each run.
fn without_noise(user_agent: &str) -> String {
    let words = user_agent.trim_end_matches(",gzip(gfe)").split(' ');
    words.filter(|word| !word.starts_with("invocation-id/")).collect::<Vec<_>>().join(" ")
}

/// `io.k8s.apps.v1.deployments.scale.update` on `apps/v1/namespaces/a/deployments/b/scale`, as the API server's own
/// log would name it: `update apps/deployments/scale` on `a/b`.
fn as_kubernetes(method: &str, resource_name: &str) -> Option<(String, String)> {
    let (rest, verb) = method.rsplit_once('.')?;
    let [group, version, place @ ..] = &resource_name.split('/').collect::<Vec<_>>()[..] else { return None };
    let target = rest.split_once(&format!(".{version}."))?.1.replace('.', "/");
    let object = match place {
        ["namespaces", namespace, _, name, ..] => kubernetes::path([namespace, name]),
        ["namespaces", _, _] => String::new(),
        [_, name, ..] => (*name).to_owned(),
        _ => String::new(),
    };
    Some((format!("{verb} {}", kubernetes::path([if *group == "core" { "" } else { group }, &target])), object))
}
