//! What a Kubernetes request asks, from its verb, object, URI and body.

use super::kubernetes_object::Object;
use crate::format::request::query::UriQuery;
use crate::format::request::{Parameters, RequestHash};
use crate::model::CallAccess;
use crate::model::outline::{BETWEEN_TERMS, BODY, CLUSTER_SCOPE, NAMESPACE_SCOPE, OBJECT_SCOPE, PATH_SCOPE};

pub struct RequestDescription {
    pub access: &'static str,
    pub outline: String,
    pub hash: Option<RequestHash>,
    /// The request lasts as long as its client likes, so its duration is not load.
    pub is_long_running: bool,
}

pub fn describe(verb: &str, object: &Object, uri: &str, body: &Parameters) -> RequestDescription {
    let query = UriQuery::of(uri);
    let is_long_running = matches!(verb, "watch" | "proxy")
        || matches!(object.subresource, "attach" | "exec" | "proxy" | "log" | "portforward")
        || query.is_watch();
    // An export without the URI may have left out the name and the namespace too.
    if uri.is_empty() {
        return RequestDescription { access: access(verb), outline: String::new(), hash: None, is_long_running };
    }
    let outline = outline(object, &query, body);
    RequestDescription { access: access(verb), outline, hash: hash(verb, object, query.hash(), body), is_long_running }
}

/// Whether the verb reads or writes, as text. Empty if the log gives no verb. An unfamiliar verb counts as a write.
pub fn access(verb: &str) -> &'static str {
    match verb {
        "" => "",
        "get" | "list" | "watch" | "head" => CallAccess::Read.name(),
        _ => CallAccess::Write.name(),
    }
}

/// The request's outline: its scope, the terms of its query, and whether it has a body.
pub fn outline(object: &Object, query: &UriQuery, body: &Parameters) -> String {
    let mut outline = String::with_capacity(64);
    outline.push_str(match object {
        Object { kind: "", .. } => PATH_SCOPE,
        Object { name: "", namespace: "", .. } => CLUSTER_SCOPE,
        Object { name: "", .. } => NAMESPACE_SCOPE,
        _ => OBJECT_SCOPE,
    });
    query.add_to(&mut outline);
    if body.is_logged() {
        outline.extend([BETWEEN_TERMS, BODY]);
    }
    outline
}

/// A hash that is equal for requests that ask the same. `target` is the hash of the path and query. A create, update or
/// patch adds its body, and has no hash if that is unknown.
pub fn hash(verb: &str, object: &Object, target: RequestHash, body: &Parameters) -> Option<RequestHash> {
    match verb {
        "get" | "list" | "watch" | "head" | "delete" | "deletecollection" => Some(target),
        // The server makes up a new name each time.
        "create" if object.name.is_empty() => None,
        _ => Some(target.plus(body.hash?)),
    }
}
