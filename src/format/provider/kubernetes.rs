//! Kubernetes audit events. All stages of a request share its id and time, and the store keeps the latest.

use std::borrow::Cow;
use std::num::NonZeroU32;

use super::identity::{first_of, last_segment};
use super::kubernetes_object::{Object, path, without_query};
use super::kubernetes_request::{self, RequestDescription};
use super::{Emit, Reader, outcome};
use crate::format::json::Node;
use crate::format::record::{Field, timestamp};
use crate::format::request::Parameters;
use crate::format::value::Value;
use crate::model::{Call, Dim, Measures, Provider, RecordKind, Time, UNKNOWN, parse_uuid};

pub const READER: Reader = Reader {
    accepts: |_| true,
    is_call: |_| true,
    read: |event, time, account, emit| {
        read(|field| event.get(field), &event.request.parameters, outcome::error(event), time, account, emit)
    },
};

/// One server answers for every API group, so they all compete for its capacity.
pub const SERVICE: &str = "apiserver";

/// The fast reader for an event exactly as the API server wrote it: one pass, and no copy. For anything else it emits
/// nothing and returns false. The general reader would give the same call.
pub fn read_native(event: Node, emit: Emit) -> bool {
    if !event.has("auditID") {
        return false;
    }
    let mut fields = NativeFields([const { Cow::Borrowed("") }; Field::COUNT]);
    let mut body = Parameters::default();
    for (key, value) in event.byte_members() {
        match key {
            b"auditID" => fields.set(Field::Id, value),
            b"stage" => fields.set(Field::Stage, value),
            b"requestURI" => fields.set(Field::Uri, value),
            b"verb" => fields.set(Field::Operation, value),
            b"userAgent" => fields.set(Field::UserAgent, value),
            b"requestReceivedTimestamp" => fields.set(Field::Received, value),
            b"stageTimestamp" => fields.set(Field::Ended, value),
            b"annotations" => fields.set(Field::AllowedBy, value.get("authorization.k8s.io/reason")),
            b"requestObject" => body = Parameters::of(Value::Json(value)),
            b"sourceIPs" if value.is_list() => fields.set(Field::Address, value.items().last().unwrap_or_default()),
            b"user" | b"impersonatedUser" | b"objectRef" | b"responseStatus" if value.is_object() => {
                let is_understood = fields.set_from_object(key, value);
                if !is_understood {
                    return false;
                }
            }
            b"kind" | b"apiVersion" | b"level" | b"responseObject" => {}
            _ => return false,
        }
    }

    let essentials = [Field::Id, Field::Operation, Field::Principal];
    let has_essentials = essentials.iter().all(|field| !fields.get(*field).is_empty());
    let code = fields.get(Field::Code);
    if !has_essentials || !code.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let Ok(time) = timestamp::parse(fields.get(Field::Received), None) else { return false };
    let error = if outcome::is_failure(code) { code } else { "" };
    read(|field| fields.get(field), &body, error, time, None, emit);
    true
}

/// The text of each field of an event that is read natively. Empty where the event does not say.
struct NativeFields<'a>([Cow<'a, str>; Field::COUNT]);

impl<'a> NativeFields<'a> {
    #[inline]
    fn get(&self, field: Field) -> &str {
        &self.0[field as usize]
    }

    #[inline]
    fn set(&mut self, field: Field, value: Node<'a>) {
        self.0[field as usize] = value.text();
    }

    /// Takes the members of the object under `key`. False if one of them is unexpected.
    #[inline(always)]
    fn set_from_object(&mut self, key: &[u8], object: Node<'a>) -> bool {
        for (inner, value) in object.byte_members() {
            match (key, inner) {
                (b"user", b"username") => self.set(Field::Principal, value),
                (b"user", b"extra") if value.is_object() => self.set_from_user_extra(value),
                (b"impersonatedUser", b"username") => self.set(Field::OnBehalfOf, value),
                (b"objectRef", b"apiGroup") => self.set(Field::ApiGroup, value),
                (b"objectRef", b"resource") => self.set(Field::Kind, value),
                (b"objectRef", b"subresource") => self.set(Field::Subresource, value),
                (b"objectRef", b"namespace") => self.set(Field::Namespace, value),
                (b"objectRef", b"name") => self.set(Field::Name, value),
                (b"responseStatus", b"code") => self.set(Field::Code, value),
                (b"responseStatus", b"message") => self.set(Field::Message, value),
                (b"responseStatus", b"reason") => self.set(Field::Reason, value),
                (_, b"uid" | b"groups" | b"apiVersion" | b"resourceVersion") => {}
                (b"responseStatus" | b"impersonatedUser", b"metadata" | b"status" | b"details" | b"extra") => {}
                _ => return false,
            }
        }
        true
    }

    /// Takes the session and the ARN from `user.extra`, in which each value is a list.
    #[inline]
    fn set_from_user_extra(&mut self, extra: Node<'a>) {
        let first = |key: &str| extra.get(key).items().next();
        let session = first("authentication.kubernetes.io/pod-name").or(first("sessionName"));
        self.set(Field::Session, session.unwrap_or_default());
        self.set(Field::Arn, first("canonicalArn").unwrap_or_default());
    }
}

/// Makes the call of an event, for the native reader and the general one alike.
fn read<'a>(
    get: impl Fn(Field) -> &'a str + Copy,
    body: &Parameters,
    error: &str,
    time: Time,
    given_account: Option<&str>,
    emit: Emit,
) {
    let uri = get(Field::Uri);
    let object = Object::of(get);
    let target = match object.kind {
        "" => without_query(uri).to_owned(),
        kind => path([object.group, kind, object.subresource]),
    };
    let operation = [get(Field::Operation), " ", &target].concat();
    let resource = if object.name.is_empty() { String::new() } else { path([object.namespace, object.name]) };
    let RequestDescription { access, outline, hash, is_long_running } =
        kubernetes_request::describe(get(Field::Operation), &object, uri, body);
    let allowed_by = binding(get(Field::AllowedBy));
    let cluster = cluster(get);
    let recipient = recipient_account(&cluster, given_account);
    let stage = get(Field::Stage);
    let result = call_result(stage, error, first_of([get(Field::Message), get(Field::Reason)]), object.subresource);
    let audit_id = get(Field::Id);
    let request_key = request_key(audit_id, time, uri);

    let mut call = Call::new(Provider::Kubernetes, time);
    call.identify(&request_key, audit_id);
    call[Dim::Account] = &cluster.name;
    call[Dim::RecipientAccount] = &recipient;
    call[Dim::Region] = cluster.region;
    call[Dim::Principal] = get(Field::Principal);
    call[Dim::PrincipalId] = get(Field::Arn);
    call[Dim::Session] = get(Field::Session);
    call[Dim::Via] = get(Field::OnBehalfOf);
    call[Dim::SourceIp] = get(Field::Address);
    call[Dim::UserAgent] = get(Field::UserAgent);
    call[Dim::Service] = SERVICE;
    call[Dim::Operation] = first_of([operation.trim(), UNKNOWN]);
    call[Dim::Namespace] = object.namespace;
    call[Dim::Resource] = &resource;
    call[Dim::Access] = access;
    call[Dim::Request] = &outline;
    call[Dim::AllowedBy] = &allowed_by;
    call.measures.request_hash = hash.and_then(|hash| hash.of_operation(&operation));
    call.measures.micros = if is_long_running { None } else { duration(get(Field::Received), get(Field::Ended)) };
    call[Dim::Record] = record_kind(stage).name();
    call.set_result(result.error, result.is_throttled);
    call[Dim::Message] = result.message;
    emit(call);
}

/// What tells the cluster from others of the same name: its owner, and then `--account`, which the user gives if the
/// logs name no region.
#[inline]
fn recipient_account(cluster: &Cluster, given_account: Option<&str>) -> String {
    // If the log names no cluster, the collector uses `--account` as the cluster's name instead.
    let suffix = if cluster.name.is_empty() { "" } else { given_account.unwrap_or("") };
    path([cluster.owner.as_str(), suffix])
}

/// How a call ended. `error` and `message` are empty if it succeeded.
struct CallResult<'a> {
    error: &'a str,
    message: &'a str,
    is_throttled: bool,
}

/// How a call ended, from the error and message in its event. A panic in the server counts as a 500.
#[inline]
fn call_result<'a>(stage: &str, error: &'a str, message: &'a str, subresource: &str) -> CallResult<'a> {
    if stage == "Panic" {
        return CallResult { error: "500", message: "panic", is_throttled: false };
    }
    if error.is_empty() {
        return CallResult { error: "", message: "", is_throttled: false };
    }
    // A disruption budget refuses an eviction with the same code that a busy server sheds load with.
    let is_blocked_eviction = subresource == "eviction" && !message.to_lowercase().contains("too many requests");
    CallResult { error, message, is_throttled: outcome::is_throttle(error) && !is_blocked_eviction }
}

/// What tells one request from all others. The server's own ids are UUIDs, and are enough. Any other was chosen by a
/// client, who may use it again.
#[inline]
fn request_key<'a>(audit_id: &'a str, time: Time, uri: &str) -> Cow<'a, str> {
    let is_chosen_by_client = !audit_id.is_empty() && parse_uuid(audit_id).is_none();
    if is_chosen_by_client { format!("{audit_id} {time} {uri}").into() } else { audit_id.into() }
}

fn record_kind(stage: &str) -> RecordKind {
    match stage {
        "RequestReceived" => RecordKind::Start,
        "ResponseStarted" => RecordKind::Progress,
        _ => RecordKind::Complete,
    }
}

fn duration(received: &str, ended: &str) -> Option<NonZeroU32> {
    Measures::duration(exact_time(ended)? - exact_time(received)?)
}

/// `None` for a time in whole seconds, which would make a quick call that straddles a second look slow.
fn exact_time(text: &str) -> Option<Time> {
    let has_fraction = text.contains(['.', ',']);
    if has_fraction { timestamp::parse(text, None).ok() } else { None }
}

/// The RBAC binding that allowed a call. `RBAC: allowed by RoleBinding "a/b" of Role "c" to User "d"` gives
/// `RoleBinding a/b of Role c`.
fn binding(reason: &str) -> String {
    let after_by = reason.strip_prefix("RBAC: allowed by ").unwrap_or("");
    after_by.split(" to ").next().unwrap_or("").replace('"', "")
}

/// Only an event's envelope tells this. Names repeat, so a cluster is also known by its cloud account and region.
struct Cluster<'a> {
    name: String,
    owner: String,
    region: &'a str,
}

/// The cluster that an event is from: by its EKS log group, its AKS resource id, or else a plain name.
fn cluster<'a>(get: impl Fn(Field) -> &'a str) -> Cluster<'a> {
    if let Some(cluster) = eks_cluster(&get) {
        return cluster;
    }
    let azure_id = get(Field::ResourceId);
    if !azure_id.is_empty() {
        return aks_cluster(&azure_id.to_lowercase());
    }
    let name = get(Field::Cluster);
    let region = if name.is_empty() { "" } else { get(Field::Region) };
    Cluster { name: name.to_owned(), owner: String::new(), region }
}

/// The cluster in a log group's name, which is `/aws/eks/NAME/cluster`, perhaps after an account id or the start of an
/// ARN.
fn eks_cluster<'a>(get: impl Fn(Field) -> &'a str) -> Option<Cluster<'a>> {
    let log_group = get(Field::LogGroup);
    // Most events have no log group, and are spared the search.
    if log_group.is_empty() {
        return None;
    }
    let (before, after) = log_group.split_once("/aws/eks/")?;
    let (region, account) = match before.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, _, region, account, ..] => (region, account),
        _ => ("", before.trim_end_matches(':')),
    };
    Some(Cluster {
        name: after.split('/').next().unwrap_or(after).to_owned(),
        owner: first_of([account, get(Field::LogOwner)]).to_owned(),
        region: first_of([region, get(Field::Region)]),
    })
}

/// The cluster in an Azure resource id, such as `/subscriptions/A/resourcegroups/B/…/NAME`. Its owner is `A/B`.
fn aks_cluster(id: &str) -> Cluster<'static> {
    let after = |kind: &str| id.split('/').skip_while(|it| *it != kind).nth(1).unwrap_or("");
    let owner = path([after("subscriptions"), after("resourcegroups")]);
    Cluster { name: last_segment(id).to_owned(), owner, region: "" }
}
