//! Envelopes that carry another log's records: EventBridge, CloudWatch Logs, `lookup-events` and AKS.

use super::harvest::Harvest;
use super::identity::last_segment;
use super::json::{Node, Tape};
use super::kubernetes::path;
use super::{Cluster, take_record};

/// Real envelopes go two deep at most.
const MOST_WRAPPINGS: usize = 4;

pub fn take(envelope: Node, cluster: Cluster, harvest: &mut Harvest) -> bool {
    if harvest.wrapping == MOST_WRAPPINGS {
        return false;
    }
    harvest.wrapping += 1;
    let taken = unwrap(envelope, cluster, harvest);
    harvest.wrapping -= 1;
    taken
}

fn unwrap(envelope: Node, cluster: Cluster, harvest: &mut Harvest) -> bool {
    let aks_log = [envelope.get("properties").get("log"), envelope.get("log_s")].into_iter().find(|log| !log.is_null());
    if envelope.has("detail-type") && envelope.get("detail").is_object() {
        take_record(envelope.get("detail"), cluster, harvest);
    } else if envelope.has("CloudTrailEvent") {
        take_embedded(&envelope.field("CloudTrailEvent"), cluster, harvest);
    } else if envelope.field("messageType") == "CONTROL_MESSAGE" {
        harvest.not_a_call();
    } else if envelope.has("logEvents") {
        let (group, owner) = (envelope.field("logGroup"), envelope.field("owner"));
        let name = group.strip_prefix("/aws/eks/").and_then(|rest| rest.split('/').next());
        let cluster = name.map_or(cluster, |name| Cluster { name, owner: &owner });
        envelope.get("logEvents").items().for_each(|event| take_log_event(event, cluster, harvest));
    } else if let Some(log) = aks_log {
        let id = ["resourceId", "ResourceId", "_ResourceId"]
            .map(|key| envelope.field(key))
            .into_iter()
            .find(|id| !id.is_empty());
        let id = id.unwrap_or_default().to_lowercase();
        let owner = path(
            ["subscriptions", "resourcegroups"]
                .map(|kind| id.split('/').skip_while(|it| *it != kind).nth(1).unwrap_or("")),
        );
        take_embedded(&log.text(), Cluster { name: last_segment(&id), owner: &owner }, harvest);
    } else if envelope.has("message") && envelope.has("timestamp") && envelope.field("message").starts_with('{') {
        // One event of `aws logs filter-log-events`.
        take_log_event(envelope, cluster, harvest);
    } else {
        return false;
    }
    true
}

/// CloudWatch Logs cuts an event that is too large. In an audit event that happens in an object, after everything that
/// is wanted but the time, which the log's own stamp then gives.
fn take_log_event(event: Node, cluster: Cluster, harvest: &mut Harvest) {
    let text = event.field("message");
    let objects = [",\"requestObject\":", ",\"responseObject\":"].into_iter().filter_map(|key| text.find(key));
    match objects.min().filter(|_| Tape::default().parse_whole(&text).is_none()) {
        Some(end) => {
            let stamp = serde_json::Value::from(event.whole_number("timestamp"));
            take_embedded(&format!("{},\"stageTimestamp\":{stamp}}}", &text[..end]), cluster, harvest)
        }
        None => take_embedded(&text, cluster, harvest),
    }
}

/// Takes a record that travels as a string.
pub fn take_embedded(text: &str, cluster: Cluster, harvest: &mut Harvest) {
    match Tape::default().parse_whole(text) {
        Some(record) => take_record(record, cluster, harvest),
        None if text.starts_with("{\"") => {
            harvest.reject("the record inside it is malformed JSON, or was cut short".into())
        }
        None => harvest.foreign("a log of plain text lines, not of audit events"),
    }
}
