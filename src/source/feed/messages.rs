//! What a queue's message says of new objects, whoever sent it and however it is wrapped.

use serde_json::Value;

/// CloudTrail sends this when it is given a topic.
const VALIDATION: &str = "CloudTrail validation message.";

#[derive(Debug, PartialEq)]
pub struct ObjectRef {
    pub bucket: String,
    /// The ways to read its key, likeliest first.
    pub keys: Vec<String>,
}

/// The new S3 objects that a queue's message names, which may be none. `None` if it is not a message of S3, CloudTrail
/// or EventBridge.
pub fn objects(body: &str) -> Option<Vec<ObjectRef>> {
    if body.trim() == VALIDATION {
        return Some(Vec::new());
    }
    let message: Value = serde_json::from_str(body).ok()?;
    let text = |pointer: &str| message.pointer(pointer)?.as_str();
    // SNS wraps what it passes on.
    if let Some(inner) = text("/Message") {
        return objects(inner);
    }
    if let Some(bucket) = text("/s3Bucket") {
        return of_cloudtrail(bucket, message["s3ObjectKey"].as_array()?);
    }
    if let Some(records) = message["Records"].as_array() {
        return of_s3(records);
    }
    if text("/source") == Some("aws.s3") {
        let kind = text("/detail-type")?;
        if kind.starts_with("Object ") {
            return of_event_bridge(kind, &message["detail"]);
        }
    }
    if text("/Event") == Some("s3:TestEvent") { Some(Vec::new()) } else { None }
}

fn of_cloudtrail(bucket: &str, keys: &[Value]) -> Option<Vec<ObjectRef>> {
    keys.iter().map(|key| Some(ObjectRef { bucket: bucket.into(), keys: vec![key.as_str()?.into()] })).collect()
}

fn of_s3(records: &[Value]) -> Option<Vec<ObjectRef>> {
    let created = records.iter().filter(|it| it["eventName"].as_str().is_none_or(is_creation));
    created.map(|record| object_in(&record["s3"], |key| vec![decoded(key)])).collect()
}

fn of_event_bridge(kind: &str, detail: &Value) -> Option<Vec<ObjectRef>> {
    // AWS does not say whether EventBridge encodes keys.
    let object = object_in(detail, |key| vec![key.into(), decoded(key)])?;
    Some(if kind == "Object Created" { vec![object] } else { Vec::new() })
}

/// Whether an S3 event's name is like `ObjectCreated:Put`. MinIO puts `s3:` in front.
fn is_creation(event_name: &str) -> bool {
    event_name.trim_start_matches("s3:").starts_with("ObjectCreated:")
}

/// The bucket and key in an event's `detail`. `spellings` gives the keys that the logged text may stand for.
fn object_in(detail: &Value, spellings: impl Fn(&str) -> Vec<String>) -> Option<ObjectRef> {
    let mut keys = spellings(detail["object"]["key"].as_str()?);
    keys.dedup();
    Some(ObjectRef { bucket: detail["bucket"]["name"].as_str()?.into(), keys })
}

fn decoded(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys(body: &str) -> Option<Vec<Vec<String>>> {
        let wrapped = json!({"Type": "Notification", "Message": body}).to_string();
        assert_eq!(objects(body), objects(&wrapped));
        Some(objects(body)?.into_iter().inspect(|it| assert_eq!(it.bucket, "trail")).map(|it| it.keys).collect())
    }

    #[test]
    fn each_sender_is_read_raw_or_wrapped() {
        let place = json!({"bucket": {"name": "trail"}, "object": {"key": "my+logs%2Fday%3D1"}});
        let s3 = |name: &str| json!({"Records": [{"eventName": name, "s3": place}]}).to_string();
        let bridge = |kind: &str| json!({"source": "aws.s3", "detail-type": kind, "detail": place}).to_string();
        for name in ["ObjectCreated:Put", "s3:ObjectCreated:CompleteMultipartUpload"] {
            assert_eq!(keys(&s3(name)).unwrap(), [["my logs/day=1"]]);
        }
        assert_eq!(keys(&bridge("Object Created")).unwrap(), [["my+logs%2Fday%3D1", "my logs/day=1"]]);
        assert_eq!(keys(r#"{"s3Bucket": "trail", "s3ObjectKey": ["a+b", "c"]}"#).unwrap(), [["a+b"], ["c"]]);
        for idle in [&s3("ObjectRemoved:Delete"), &bridge("Object Deleted"), r#"{"Event": "s3:TestEvent"}"#, VALIDATION]
        {
            assert_eq!(keys(idle), Some(Vec::new()), "{idle}");
        }
    }

    #[test]
    fn a_message_that_is_partly_wrong_is_not_understood() {
        let bodies =
            ["", "hello", "[]", "{}", r#"{"s3Bucket": "trail", "s3ObjectKey": ["a", 1]}"#, r#"{"Records": [{}]}"#];
        for body in bodies {
            assert_eq!(keys(body), None, "{body}");
        }
    }
}
