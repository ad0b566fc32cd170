//! GCP Cloud Audit Logs, and the Kubernetes requests that GKE rewrites into them.

use std::borrow::Cow;

use super::bigquery::JobEntry;
use super::identity::first_of;
use super::kubernetes_object::{Object, path};
use super::{Emit, Reader, access, bigquery, kubernetes, kubernetes_request, outcome};
use crate::format::record::{self, Field};
use crate::format::request::RequestHash;
use crate::format::request::query::UriQuery;
use crate::model::{
    Call, CallAccess, CallId, Dim, Measures, NO_LOG_ID, Provider, RecordKind, Time, UNKNOWN, hash_parts, to_micros,
};

pub const READER: Reader = Reader {
    accepts,
    is_call: |entry| !entry.get(Field::LogName).ends_with("system_event") && !bigquery::is_no_call(entry),
    read,
};

/// gRPC's status codes, by number.
#[rustfmt::skip]
const STATUS_NAMES: [&str; 17] = [
    "", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
    "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

/// Whether the entry is from an audit log. Cloud Logging's other entries have the same outer fields.
fn accepts(entry: &record::Record) -> bool {
    if let Some(payload_type) = entry.all(Field::Type).find(|kind| kind.contains("googleapis.com/")) {
        return payload_type.ends_with("google.cloud.audit.AuditLog");
    }
    let log_name = entry.get(Field::LogName);
    if !log_name.is_empty() {
        return log_name.contains("cloudaudit");
    }
    // A query's export may have neither type nor log name. It must then have a method, or a count of calls.
    entry.has(Field::Operation) || entry.has(Field::Count)
}

/// Emits the call of an audit entry. A request to a GKE cluster becomes a Kubernetes call, with the cluster as its
/// account.
fn read(entry: &record::Record, time: Time, _: Option<&str>, emit: Emit) {
    // A log is named `projects/PROJECT/logs/LOG`.
    let project = first_of([entry.get(Field::LogName).split('/').nth(1).unwrap_or(""), entry.get(Field::Account)]);
    let subject = entry.get(Field::PrincipalId);
    let user_agent = without_noise(entry.get(Field::UserAgent));
    let error = error_name(entry);

    let method = first_of([bigquery::current_name(entry.get(Field::Operation)), UNKNOWN]);
    let is_gke = entry.get(Field::Service) == "k8s.io" || method.starts_with("io.k8s.");
    let target = if is_gke { cluster_target(entry, project, method) } else { service_target(entry, project, method) };
    let request = if is_gke { cluster_request(entry, method) } else { service_request(entry, method) };
    let latency = entry.get(Field::Latency).trim_end_matches('s').parse().ok();

    let mut call = Call::new(target.provider, time);
    let (id, record_kind) = identify(entry, project, &time.to_string());
    call.id = id;
    call[Dim::LogId] = first_of([entry.get(Field::Id), NO_LOG_ID]);
    call[Dim::Record] = record_kind.name();
    call[Dim::Account] = target.account;
    call[Dim::RecipientAccount] = target.recipient_account;
    call[Dim::Region] = entry.get(Field::Region);
    call[Dim::Principal] = first_of([entry.get(Field::Principal), subject]);
    call[Dim::PrincipalId] = subject;
    call[Dim::Session] = entry.get(Field::Session);
    call[Dim::SourceIp] = entry.get(Field::Address);
    call[Dim::UserAgent] = &user_agent;
    call[Dim::Service] = target.service;
    call[Dim::Operation] = &target.operation;
    call[Dim::Resource] = &target.resource;
    call[Dim::Access] = request.access;
    call[Dim::Request] = &request.outline;
    call.measures.request_hash = request.hash.and_then(|hash| hash.of_operation(&target.operation));
    call.measures.micros = latency.and_then(|seconds| Measures::duration(to_micros(seconds) as i64));
    call[Dim::Message] = if error.is_empty() { "" } else { entry.get(Field::Message) };
    call.set_result(error, is_throttled(entry, error));
    emit(call);
}

/// Where a request went, and what it asked for.
struct Target<'a> {
    provider: Provider,
    account: &'a str,
    recipient_account: &'a str,
    service: &'a str,
    operation: Cow<'a, str>,
    resource: Cow<'a, str>,
}

/// The target of a request to a GCP service.
fn service_target<'a>(entry: &'a record::Record, project: &'a str, method: &'a str) -> Target<'a> {
    let service_name = entry.get(Field::Service);
    let service = service_name.strip_suffix(".googleapis.com").unwrap_or(service_name);
    Target {
        provider: Provider::Gcp,
        account: project,
        recipient_account: "",
        service,
        operation: qualified_method(service, method),
        resource: Cow::from(entry.get(Field::Resource)),
    }
}

/// The target of a request to a GKE cluster, named as the API server's own log would name it, where that is possible.
fn cluster_target<'a>(entry: &'a record::Record, project: &'a str, method: &'a str) -> Target<'a> {
    let resource_name = entry.get(Field::Resource);
    let (operation, resource) = match as_kubernetes(method, resource_name) {
        Some((operation, resource)) => (Cow::from(operation), Cow::from(resource)),
        None => (qualified_method(kubernetes::SERVICE, method), Cow::from(resource_name)),
    };
    Target {
        provider: Provider::Kubernetes,
        account: entry.get(Field::Cluster),
        recipient_account: project,
        service: kubernetes::SERVICE,
        operation,
        resource,
    }
}

/// The method with its service in front, unless it has a dotted prefix of its own.
fn qualified_method<'a>(service: &str, method: &'a str) -> Cow<'a, str> {
    if method.contains('.') || service.is_empty() { method.into() } else { [service, ".", method].concat().into() }
}

/// Such as `NOT_FOUND`, whether the log has the name or its number. Empty if the call succeeded.
fn error_name(entry: &record::Record) -> &str {
    let code = first_of([Field::Code, Field::Error, Field::Status].map(|field| entry.code(field)));
    let name = match code.parse::<usize>() {
        Ok(number) => STATUS_NAMES.get(number).copied().unwrap_or(code),
        Err(_) => code,
    };
    if outcome::is_success(name) { "" } else { name }
}

fn is_throttled(entry: &record::Record, error: &str) -> bool {
    if error == "RESOURCE_EXHAUSTED" { !is_out_of_resources(entry) } else { outcome::is_throttle(error) }
}

struct RequestDetails<'a> {
    access: &'static str,
    outline: Cow<'a, str>,
    hash: Option<RequestHash>,
}

/// The access, outline and hash of a request to a GCP service. The hash covers the resource too.
fn service_request<'a>(entry: &'a record::Record, method: &str) -> RequestDetails<'a> {
    let parameters = &entry.request.parameters;
    // The Admin Activity log holds only writes.
    let is_administration = entry.get(Field::LogName).ends_with("activity");
    let access = if is_administration { CallAccess::Write } else { access::by_name(last_word(method)) };
    let hash = parameters.hash.map(|hash| hash.plus(RequestHash::of_resource(entry.get(Field::Resource))));
    RequestDetails { access: access.name(), outline: parameters.outline.as_str().into(), hash }
}

/// The access, outline and hash of a request to a GKE cluster. GKE logs no query, so a request that may have had
/// selectors gets no hash: two that look alike may differ.
fn cluster_request<'a>(entry: &record::Record, method: &str) -> RequestDetails<'a> {
    let verb = last_word(method);
    let resource_name = entry.get(Field::Resource);
    let body = &entry.request.parameters;
    let access = kubernetes_request::access(verb);
    let Some(object) = object_in(resource_name) else {
        return RequestDetails { access, outline: "".into(), hash: None };
    };
    let has_query = matches!(verb, "list" | "watch" | "deletecollection");
    let hash = if has_query {
        None
    } else {
        kubernetes_request::hash(verb, &object, RequestHash::of_resource(resource_name), body)
    };
    RequestDetails { access, outline: kubernetes_request::outline(&object, &UriQuery::of(""), body).into(), hash }
}

fn last_word(method: &str) -> &str {
    method.rsplit('.').next().unwrap_or(method)
}

/// The Kubernetes object in a name such as `apps/v1/namespaces/a/deployments/b/scale`.
fn object_in(resource_name: &str) -> Option<Object<'_>> {
    let after_group_and_version: Vec<&str> = resource_name.split('/').skip(2).collect();
    let (namespace, kind, name) = match after_group_and_version[..] {
        ["namespaces", namespace, kind, name, ..] => (namespace, kind, name),
        ["namespaces", namespace, kind] => (namespace, kind, ""),
        [kind, name, ..] => ("", kind, name),
        [kind] => ("", kind, ""),
        [] => return None,
    };
    Some(Object { namespace, kind, name, ..Object::default() })
}

/// Whether a `RESOURCE_EXHAUSTED` error is about a quota on resources, or a zone that has none left, and not about a
/// rate limit.
fn is_out_of_resources(entry: &record::Record) -> bool {
    let message = entry.get(Field::Message);
    let starts = ["QUOTA_EXCEEDED", "Quota '", "ZONE_RESOURCE_POOL_EXHAUSTED", "IP_SPACE_EXHAUSTED"];
    starts.iter().any(|start| message.starts_with(start))
        || message.contains("does not have enough resources")
        || entry.all(Field::Reason).any(|reason| reason == "RESOURCE_QUOTA_EXCEEDED")
}

/// Every start has this number, so that its copies, as in BigQuery's two formats, become one.
const START_RECORD: u64 = 0;

/// Which call the entry belongs to, and which of that call's records it is.
fn identify(entry: &record::Record, project: &str, time: &str) -> (CallId, RecordKind) {
    // Google splits a large entry into pieces, which share a split id and have different insert ids.
    let entry_id = first_of([entry.get(Field::SplitId), entry.get(Field::Id)]);
    let entry_hash = hash_parts(&[project, time, entry_id]);
    if let Some(job) = bigquery::job(entry) {
        return identify_in_job(entry, project, job, entry_hash);
    }
    if !entry.get(Field::OperationId).is_empty() {
        return identify_in_long_operation(entry, entry_hash);
    }
    (id_of_lone_entry(entry, entry_hash), kind_of_last_entry(entry))
}

/// For an entry of a BigQuery job. All of a job's entries are one call.
fn identify_in_job(entry: &record::Record, project: &str, job: JobEntry, entry_hash: u128) -> (CallId, RecordKind) {
    let group = hash_parts(&[project, job.job_id]) as u64;
    if job.is_start {
        return (CallId::Part { group, record: START_RECORD }, RecordKind::Start);
    }
    (CallId::Part { group, record: entry_hash as u64 }, kind_of_last_entry(entry))
}

/// For an entry of a long-running operation. All of an operation's entries are one call.
fn identify_in_long_operation(entry: &record::Record, entry_hash: u128) -> (CallId, RecordKind) {
    let shared_id = hash_parts(&[entry.get(Field::Producer), entry.get(Field::OperationId)]);
    let part = |record: u64| CallId::Part { group: shared_id as u64, record };
    let is_first = entry.get(Field::First).eq_ignore_ascii_case("true");
    let is_last = entry.get(Field::Last).eq_ignore_ascii_case("true");
    match (is_first, is_last) {
        (true, true) => (CallId::Whole(shared_id), kind_of_last_entry(entry)),
        (true, false) => (part(START_RECORD), RecordKind::Start),
        (false, true) => (part(entry_hash as u64), kind_of_last_entry(entry)),
        (false, false) => (part(entry_hash as u64), RecordKind::Progress),
    }
}

/// The id of an entry that is a whole call. A split id is unique by itself. An insert id is unique only with its
/// project and time, which `entry_hash` covers.
fn id_of_lone_entry(entry: &record::Record, entry_hash: u128) -> CallId {
    let split_id = entry.get(Field::SplitId);
    if !split_id.is_empty() {
        return CallId::Whole(hash_parts(&[split_id]));
    }
    if entry.get(Field::Id).is_empty() { CallId::Absent } else { CallId::Whole(entry_hash) }
}

/// The kind of an entry that ends its call. If the entry is split, only its first piece is `Complete`, so that the
/// store keeps that piece.
fn kind_of_last_entry(entry: &record::Record) -> RecordKind {
    let is_later_piece = !matches!(entry.code(Field::SplitIndex), "" | "0");
    if is_later_piece { RecordKind::Progress } else { RecordKind::Complete }
}

/// Drops what Google's front end adds, and the id that gcloud makes up for each run.
fn without_noise(mut user_agent: &str) -> Cow<'_, str> {
    const RUN_ID: &str = "invocation-id/";
    while let Some(rest) = user_agent.strip_suffix(",gzip(gfe)") {
        user_agent = rest;
    }
    if !user_agent.contains(RUN_ID) {
        return user_agent.into();
    }
    let words: Vec<&str> = user_agent.split(' ').filter(|word| !word.starts_with(RUN_ID)).collect();
    words.join(" ").into()
}

/// `io.k8s.apps.v1.deployments.scale.update` on `apps/v1/namespaces/a/deployments/b/scale`, as the API server's own
/// log would name it: `update apps/deployments/scale` on `a/b`.
fn as_kubernetes(method: &str, resource_name: &str) -> Option<(String, String)> {
    let (before_verb, verb) = method.rsplit_once('.')?;
    let mut steps = resource_name.split('/');
    let group = steps.next()?;
    let version = steps.next()?;
    let (_, after_version) = before_verb.split_once(&format!(".{version}."))?;
    let kind = after_version.replace('.', "/");
    let group = if group == "core" { "" } else { group };
    let operation = format!("{verb} {}", path([group, &kind]));
    let resource = match object_in(resource_name) {
        Some(object) if !object.name.is_empty() => path([object.namespace, object.name]),
        _ => String::new(),
    };
    Some((operation, resource))
}
