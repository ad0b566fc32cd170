//! Envelopes that carry another log's records: EventBridge, CloudWatch Logs, `lookup-events` and AKS.

use super::harvest::Harvest;
use super::identity::last_segment;
use super::json::{Node, Tape};
use super::take_record;

/// Real envelopes go two deep at most.
const MOST_WRAPPINGS: usize = 4;

pub fn take(envelope: Node, account: &str, harvest: &mut Harvest) -> bool {
    if harvest.wrapping == MOST_WRAPPINGS {
        return false;
    }
    harvest.wrapping += 1;
    let taken = unwrap(envelope, account, harvest);
    harvest.wrapping -= 1;
    taken
}

fn unwrap(envelope: Node, account: &str, harvest: &mut Harvest) -> bool {
    let aks_log = [envelope.get("properties").get("log"), envelope.get("log_s")].into_iter().find(|log| !log.is_null());
    if envelope.has("detail-type") && envelope.get("detail").is_object() {
        take_record(envelope.get("detail"), account, harvest);
    } else if envelope.has("CloudTrailEvent") {
        take_embedded(&envelope.field("CloudTrailEvent"), account, harvest);
    } else if envelope.field("messageType") == "CONTROL_MESSAGE" {
        harvest.not_a_call();
    } else if envelope.has("logEvents") {
        let group = envelope.field("logGroup");
        let cluster = group.strip_prefix("/aws/eks/").and_then(|rest| rest.split('/').next()).unwrap_or(account);
        for event in envelope.get("logEvents").items() {
            take_embedded(&event.field("message"), cluster, harvest);
        }
    } else if let Some(log) = aks_log {
        let id = ["resourceId", "ResourceId", "_ResourceId"]
            .map(|key| envelope.field(key))
            .into_iter()
            .find(|id| !id.is_empty());
        take_embedded(&log.text(), &last_segment(&id.unwrap_or_default()).to_lowercase(), harvest);
    } else if envelope.has("message") && envelope.has("timestamp") && envelope.field("message").starts_with('{') {
        // One event of `aws logs filter-log-events`.
        take_embedded(&envelope.field("message"), account, harvest);
    } else {
        return false;
    }
    true
}

/// Takes a record that travels as a string.
pub fn take_embedded(text: &str, account: &str, harvest: &mut Harvest) {
    match Tape::default().parse_whole(text) {
        Some(record) => take_record(record, account, harvest),
        None if text.starts_with("{\"") => {
            harvest.reject("the record inside it is malformed JSON, or was cut short".into())
        }
        None => harvest.foreign("a log of plain text lines, not of audit events"),
    }
}
