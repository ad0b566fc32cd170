//! OpenShift's `APIRequestCount`: the last day's requests for one kind of object, by node, user and verb.

use std::borrow::Cow;

use super::kubernetes::SERVICE;
use super::kubernetes_object::path;
use super::kubernetes_request;
use crate::format::json::Node;
use crate::format::record::numbers;
use crate::model::{Call, Dim, OTHERS, Outcome, Provider, Time, UNKNOWN};

pub fn is_request_count(object: Node) -> bool {
    object.field("kind") == "APIRequestCount" || object.get("status").has("last24h")
}

/// One user's calls with one verb, on one node in one hour.
struct CountedCalls<'a> {
    user: Cow<'a, str>,
    agent: Cow<'a, str>,
    verb: Cow<'a, str>,
    count: u64,
}

/// Emits a call and its count for each hour, node, user and verb of the last day. The hours have no dates, so every
/// call gets time zero. `currentHour` repeats one of them, and is not read.
pub fn read(object: Node, emit: &mut dyn FnMut(Call, u64)) -> Result<(), String> {
    // The name is `KIND.VERSION.GROUP`.
    let name = object.get("metadata").field("name");
    let mut words = name.splitn(3, '.');
    let kind = words.next().unwrap_or(UNKNOWN);
    let group = words.nth(1).unwrap_or("");
    let target = path([group, kind]);

    let mut rows = Vec::new();
    for hour in object.get("status").get("last24h").items() {
        for node in hour.get("byNode").items() {
            add_rows_of_node(node, &mut rows)?;
        }
    }
    for CountedCalls { user, agent, verb, count } in rows.iter().filter(|row| row.count > 0) {
        let mut call = Call::new(Provider::Kubernetes, Time(0));
        let operation = format!("{verb} {target}");
        call[Dim::Principal] = user;
        call[Dim::UserAgent] = agent;
        call[Dim::Service] = SERVICE;
        call[Dim::Operation] = operation.trim();
        call[Dim::Access] = kubernetes_request::access(verb);
        call[Dim::Outcome] = Outcome::Ok.name();
        emit(call, *count);
    }
    Ok(())
}

/// Adds a row for each user and verb of a node. Only the top users are listed, so the rest of the node's total gets a
/// row of its own.
fn add_rows_of_node<'a>(node: Node<'a>, rows: &mut Vec<CountedCalls<'a>>) -> Result<(), String> {
    let mut unlisted = request_count(node)?;
    for user in node.get("byUser").items() {
        for verb in user.get("byVerb").items() {
            let count = request_count(verb)?;
            unlisted = unlisted.saturating_sub(count);
            rows.push(CountedCalls {
                user: user.field("username"),
                agent: user.field("userAgent"),
                verb: verb.field("verb"),
                count,
            });
        }
    }
    rows.push(CountedCalls { user: OTHERS.into(), agent: "".into(), verb: "".into(), count: unlisted });
    Ok(())
}

fn request_count(counted: Node) -> Result<u64, String> {
    let text = counted.field("requestCount");
    if text.is_empty() {
        return Ok(0);
    }
    numbers::whole_number(&text, numbers::NumberStyle::Usual).ok_or_else(|| numbers::bad_count(&text))
}
