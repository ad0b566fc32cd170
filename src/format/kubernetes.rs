//! Kubernetes audit events. All stages of a request share its id and time, and the store keeps the latest.

use super::harvest::Harvest;
use super::identity::first_of;
use super::json::Node;
use super::timestamp;
use crate::model::{Call, Dim, Provider, Record, parse_uuid};

/// What an envelope says of where its events are from. The events themselves do not.
#[derive(Clone, Copy, Default)]
pub struct Cluster<'a> {
    pub name: &'a str,
    /// The cloud account that it is in, since names repeat from one to the next.
    pub owner: &'a str,
}

pub fn take(event: Node, cluster: Cluster, harvest: &mut Harvest) -> bool {
    let (audit_id, verb) = (event.field("auditID"), event.field("verb"));
    if !(event.has("auditID") || event.has("requestURI") && event.has("stage")) {
        return false;
    }
    let stamps = ["requestReceivedTimestamp", "timestamp", "stageTimestamp"].map(|key| event.field(key));
    let stamp = first_of(stamps.each_ref().map(|stamp| &**stamp));
    let time = match timestamp::parse(stamp, None) {
        Ok(_) if verb.is_empty() => Err("it has no verb".to_owned()),
        parsed => parsed.map_err(|bad| format!("requestReceivedTimestamp: {}", bad.describe(stamp))),
    };
    let Ok(time) = time.map_err(|cause| harvest.reject(cause)) else { return true };

    let (object, user, status) = (event.get("objectRef"), event.get("user"), event.get("responseStatus"));
    let (group, uri) = (object.field("apiGroup"), event.field("requestURI"));
    let (namespace, subresource) = (object.field("namespace"), object.field("subresource"));
    let target = match object.field("resource") {
        resource if resource.is_empty() => uri.split('?').next().unwrap_or("").to_owned(),
        resource => path([&group, &resource, &subresource]),
    };
    let operation = format!("{verb} {target}");
    let name = object.field("name");
    let resource = if name.is_empty() { String::new() } else { path([&namespace, &name]) };
    let extra = |key: &str| user.get("extra").get(key).items().next().unwrap_or_default().text();
    let (pod, role_session, arn) =
        (extra("authentication.kubernetes.io/pod-name"), extra("sessionName"), extra("canonicalArn"));
    let (username, impersonated) = (user.field("username"), event.get("impersonatedUser").field("username"));
    // A client can forge every address but the last.
    let address = event.get("sourceIPs").items().last().unwrap_or_default().text();
    let (user_agent, stage) = (event.field("userAgent"), event.field("stage"));
    let (code, message, reason) = (status.whole_number("code"), status.field("message"), status.field("reason"));
    // The server's own ids are UUIDs. Any other was chosen by a client, who may use it again.
    let own_key = (!audit_id.is_empty() && parse_uuid(&audit_id).is_none()).then(|| format!("{audit_id} {time} {uri}"));

    let mut call = Call::new(Provider::Kubernetes, time);
    call.identify(own_key.as_deref().unwrap_or(&audit_id), &audit_id);
    call[Dim::Account] = cluster.name;
    // An envelope has no region, so it takes --account to tell apart two that share their owner too.
    let owner = path([cluster.owner, harvest.origin.account.filter(|_| !cluster.name.is_empty()).unwrap_or("")]);
    call[Dim::RecipientAccount] = &owner;
    call[Dim::Principal] = &username;
    call[Dim::PrincipalId] = &arn;
    call[Dim::Session] = first_of([&pod, &role_session]);
    call[Dim::Via] = &impersonated;
    call[Dim::SourceIp] = &address;
    call[Dim::UserAgent] = &user_agent;
    call[Dim::Service] = SERVICE;
    call[Dim::Operation] = &operation;
    call[Dim::Namespace] = &namespace;
    call[Dim::Resource] = &resource;
    call[Dim::Record] = match &*stage {
        "RequestReceived" => Record::Start.name(),
        "ResponseStarted" => Record::Progress.name(),
        _ => Record::Complete.name(),
    };
    if stage == "Panic" {
        call.set_result("500", false);
        call[Dim::Message] = "panic";
    } else if code.parse().is_ok_and(|code: u16| code >= 400) {
        // A disruption budget refuses an eviction with the same code that a busy server sheds load with.
        let is_blocked_eviction = subresource == "eviction" && !message.to_lowercase().contains("too many requests");
        call.set_result(&code, code == "429" && !is_blocked_eviction);
        call[Dim::Message] = first_of([&message, &reason]);
    } else {
        call.set_result("", false);
    }
    harvest.call(call);
    true
}

/// One server answers for every API group, so they all compete for its capacity.
pub const SERVICE: &str = "apiserver";

/// The parts that are there, joined by slashes.
pub fn path<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
