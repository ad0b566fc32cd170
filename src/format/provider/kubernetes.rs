//! Kubernetes audit events. All stages of a request share its id and time, and the store keeps the latest.

use super::identity::{first_of, last_segment};
use super::{Emit, Reader, outcome};
use crate::format::record::{self, Field};
use crate::model::{Call, Dim, Provider, Record, Time, UNKNOWN, parse_uuid};

pub const READER: Reader = Reader { accepts: |_| true, is_call: |_| true, read };

/// One server answers for every API group, so they all compete for its capacity.
pub const SERVICE: &str = "apiserver";

fn read(event: &record::Record, time: Time, given_account: Option<&str>, emit: Emit) {
    let (audit_id, uri, stage) = (event.get(Field::Id), event.get(Field::Uri), event.get(Field::Stage));
    let object = Object::of(event);
    let target = match object.kind {
        "" => without_query(uri).to_owned(),
        kind => path([object.group, kind, object.subresource]),
    };
    let operation = format!("{} {target}", event.get(Field::Operation));
    let resource = if object.name.is_empty() { String::new() } else { path([object.namespace, object.name]) };
    let (cluster, owner) = cluster(event);
    // An envelope has no region, so it takes --account to tell apart two that share their owner too.
    let owner = path([&owner, given_account.filter(|_| !cluster.is_empty()).unwrap_or("")]);
    // The server's own ids are UUIDs. Any other was chosen by a client, who may use it again.
    let own_key = (!audit_id.is_empty() && parse_uuid(audit_id).is_none()).then(|| format!("{audit_id} {time} {uri}"));

    let mut call = Call::new(Provider::Kubernetes, time);
    call.identify(own_key.as_deref().unwrap_or(audit_id), audit_id);
    call[Dim::Account] = &cluster;
    call[Dim::RecipientAccount] = &owner;
    call[Dim::Principal] = event.get(Field::Principal);
    call[Dim::PrincipalId] = event.get(Field::Arn);
    call[Dim::Session] = event.get(Field::Session);
    call[Dim::Via] = event.get(Field::OnBehalfOf);
    call[Dim::SourceIp] = event.get(Field::Address);
    call[Dim::UserAgent] = event.get(Field::UserAgent);
    call[Dim::Service] = SERVICE;
    call[Dim::Operation] = first_of([operation.trim(), UNKNOWN]);
    call[Dim::Namespace] = object.namespace;
    call[Dim::Resource] = &resource;
    call[Dim::Record] = match stage {
        "RequestReceived" => Record::Start.name(),
        "ResponseStarted" => Record::Progress.name(),
        _ => Record::Complete.name(),
    };
    let (error, message) = match stage {
        "Panic" => ("500", "panic"),
        _ => (outcome::error(event), first_of([event.get(Field::Message), event.get(Field::Reason)])),
    };
    // A disruption budget refuses an eviction with the same code that a busy server sheds load with.
    let is_blocked = object.subresource == "eviction" && !message.to_lowercase().contains("too many requests");
    call.set_result(error, outcome::is_throttle(error) && !is_blocked);
    call[Dim::Message] = if error.is_empty() { "" } else { message };
    emit(call);
}

/// The cluster, and the cloud account that it is in, since names repeat. Only an event's envelope tells them.
fn cluster(event: &record::Record) -> (String, String) {
    let azure_id = event.get(Field::ResourceId).to_lowercase();
    if let Some((account, eks)) = event.get(Field::LogGroup).split_once("/aws/eks/") {
        let owner = first_of([account.trim_end_matches(':'), event.get(Field::LogOwner)]);
        (eks.split('/').next().unwrap_or(eks).to_owned(), owner.to_owned())
    } else if azure_id.is_empty() {
        (event.get(Field::Cluster).to_owned(), String::new())
    } else {
        let after = |kind: &str| azure_id.split('/').skip_while(|it| *it != kind).nth(1).unwrap_or("");
        (last_segment(&azure_id).to_owned(), path([after("subscriptions"), after("resourcegroups")]))
    }
}

#[derive(Debug, Default, PartialEq)]
struct Object<'a> {
    group: &'a str,
    kind: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Object<'a> {
    /// What an export leaves out of `objectRef` is taken from the URI.
    fn of(event: &'a record::Record) -> Object<'a> {
        // A query may shorten `objectRef.resource` to its last word.
        let kind = first_of([event.get(Field::Kind), event.get(Field::Resource)]);
        let in_uri = Object::in_uri(event.get(Field::Uri)).filter(|it| kind.is_empty() || it.kind == kind);
        let in_uri = in_uri.unwrap_or_default();
        Object {
            group: first_of([event.get(Field::ApiGroup), in_uri.group]),
            kind: first_of([kind, in_uri.kind]),
            subresource: first_of([event.get(Field::Subresource), in_uri.subresource]),
            namespace: first_of([event.get(Field::Namespace), in_uri.namespace]),
            name: first_of([event.get(Field::Name), in_uri.name]),
        }
    }

    fn in_uri(uri: &'a str) -> Option<Object<'a>> {
        let steps: Vec<&str> = without_query(uri).split('/').filter(|step| !step.is_empty()).collect();
        let (group, place) = match &steps[..] {
            ["api", _, place @ ..] => ("", place),
            ["apis", group, _, place @ ..] => (*group, place),
            _ => return None,
        };
        let (namespace, place) = match place.strip_prefix(&["watch"]).unwrap_or(place) {
            // A namespace is in itself.
            whole @ (["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"]) => {
                (*namespace, whole)
            }
            ["namespaces", namespace, place @ ..] => (*namespace, place),
            place => ("", place),
        };
        let step = |at: usize| place.get(at).copied().unwrap_or("");
        Some(Object { group, kind: place.first()?, name: step(1), subresource: step(2), namespace })
    }
}

fn without_query(uri: &str) -> &str {
    uri.split('?').next().unwrap_or(uri)
}

/// The parts that are there, joined by slashes.
pub fn path<const N: usize>(parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_names_its_object_as_the_server_would() {
        let cases = [
            ("/api/v1/nodes?limit=500", Some("|nodes|||")),
            ("/api/v1/namespaces", Some("|namespaces|||")),
            ("/api/v1/namespaces/a/finalize", Some("|namespaces|finalize|a|a")),
            ("/api/v1/watch/namespaces/a/pods", Some("|pods||a|")),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", Some("apps|deployments|scale|a|b")),
            ("/apis/apps/v1", None),
            ("/healthz", None),
        ];
        for (uri, expected) in cases {
            let found =
                Object::in_uri(uri).map(|it| [it.group, it.kind, it.subresource, it.namespace, it.name].join("|"));
            assert_eq!(found.as_deref(), expected, "{uri}");
        }
    }
}
