//! What each provider's log does that would change a count, or whose it is.

use serde_json::{Value, json};

use crate::support::{Scratch, at, audit, event, lines, uuid, with};

fn split(records: impl IntoIterator<Item = Value>, by: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("a.json", lines(records)).run("ingest a.json").exits(0);
    scratch.split("", by)
}

fn gcp(number: u64, method: &str, more: Value) -> Value {
    let payload = json!({"@type": "type.googleapis.com/google.cloud.audit.AuditLog", "methodName": method, "serviceName": "bigquery.googleapis.com"});
    json!({"protoPayload": with(payload, more), "logName": "projects/p1/logs/data_access", "timestamp": at(number as i64), "insertId": uuid(number)})
}

fn eks(owner: &str, cluster: &str, message: String) -> Value {
    json!({"messageType": "DATA_MESSAGE", "owner": owner, "logGroup": format!("/aws/eks/{cluster}/cluster"),
        "logEvents": [{"timestamp": 1_772_323_260_000u64, "message": message}]})
}

#[test]
fn every_spelling_of_a_throttle_is_one_and_data_events_are_known() {
    let codes = [
        "Throttled",
        "KMSThrottlingException",
        "RequestLimitExceededException",
        "RateLimitExceededException",
        "ThrottledClientException",
    ];
    let calls =
        || (1..).zip(codes).map(|(number, code)| with(event(number, 0, "a", "kms.Sign"), json!({"errorCode": code})));
    assert_eq!(split(calls(), "outcome"), json!({"throttled": 5}));
    let data = with(event(9, 0, "a", "s3.GetObject"), json!({"eventCategory": "Data"}));
    assert_eq!(split(calls().chain([data]), "category"), json!({"-": 5, "data": 1}));
}

#[test]
fn unloaded_json_keeps_its_corrections_and_its_batch_deletes() {
    let row = |number: u64, name: &str, more: Value| {
        with(
            json!({"eventtime": at(0), "eventsource": "s3.amazonaws.com", "eventname": name, "eventid": uuid(number)}),
            more,
        )
    };
    let rows = [
        row(1, "PutObject", json!({})),
        row(2, "PutObject", json!({"addendum": {"originaleventid": uuid(1)}})),
        row(3, "DeleteObjects", json!({})),
        row(4, "DeleteObject", json!({"additionaleventdata": r#"{"parentRequestID":"R1"}"#})),
        row(5, "DeleteObject", json!({"additionaleventdata": r#"{"parentrequestid":"R1"}"#})),
    ];
    assert_eq!(split(rows, "operation"), json!({"s3.PutObject": 1, "s3.DeleteObjects": 1}));
}

#[test]
fn clusters_of_one_name_are_told_apart_by_their_owners() {
    let call = |number: u64| audit(number, 60, "probe", "get pods", 200).to_string();
    let aks = |number: u64, group: &str| {
        let id = format!(
            "/SUBSCRIPTIONS/S1/RESOURCEGROUPS/{group}/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/SHOP"
        );
        json!({"category": "kube-audit", "resourceId": id, "properties": {"log": call(number)}})
    };
    let gke = |number: u64, location: &str| {
        let entry = gcp(number, "io.k8s.core.v1.pods.get", json!({"serviceName": "k8s.io"}));
        with(entry, json!({"resource": {"labels": {"cluster_name": "edge", "location": location}}}))
    };
    let records = [
        eks("111122223333", "prod", call(1)),
        eks("444455556666", "prod", call(2)),
        eks("444455556666", "test", call(3)),
        aks(4, "EAST"),
        aks(5, "WEST"),
        gke(6, "us-east1"),
        gke(7, "us-west1"),
    ];
    let names = [
        "prod/111122223333",
        "prod/444455556666",
        "test",
        "shop/s1/east",
        "shop/s1/west",
        "edge/us-east1",
        "edge/us-west1",
    ];
    assert_eq!(split(records, "account"), names.into_iter().map(|name| (name, 1)).collect::<Value>());
}

#[test]
fn such_a_cluster_has_one_name_in_every_window_and_redaction_hides_it() {
    let call =
        |number: u64, second: i64| audit(number, second, "system:node:acmepay-pool", "get pods", 200).to_string();
    let scratch = Scratch::new();
    scratch.write(
        "a.json",
        lines([eks("111122223333", "acmepay", call(1, 0)), eks("444455556666", "acmepay", call(2, 9000))]),
    );
    assert_eq!(scratch.split("a.json --since 1h", "account"), json!({"acmepay/444455556666": 1}));
    assert!(!scratch.run("top a.json --by account,principal --redact").exits(0).out.contains("acmepay"));
}

#[test]
fn an_event_that_cloudwatch_cut_is_still_a_call() {
    let mut call = audit(1, 60, "syncer", "list secrets", 200);
    call.as_object_mut().unwrap().remove("requestReceivedTimestamp");
    let cut = format!(
        r#"{},"responseObject":{{"items":[{{"data":"abc"#,
        call.to_string().trim_end_matches('}').to_owned() + "}"
    );
    assert_eq!(split([eks("111122223333", "prod", cut)], "minute"), json!({at(60): 1}));
}

#[test]
fn a_bigquery_job_is_one_call_in_either_format_or_both() {
    let (insert, job) = ("google.cloud.bigquery.v2.JobService.InsertJob", json!({"jobName": {"jobId": "j1"}}));
    let old = [
        gcp(1, "jobservice.insert", json!({"serviceData": {"jobInsertResponse": {"resource": job}}})),
        gcp(9, "jobservice.jobcompleted", json!({"serviceData": {"jobCompletedEvent": {"job": job}}})),
    ];
    let of_job = |number: u64, event: &str| {
        gcp(number, insert, json!({"resourceName": "projects/p1/jobs/j1", "metadata": {event: {}}}))
    };
    let read = |number: u64| {
        gcp(number, insert, json!({"metadata": {"tableDataRead": {"reason": "JOB", "jobName": "projects/p1/jobs/j1"}}}))
    };
    let new = [of_job(2, "jobInsertion"), read(3), read(4), read(5), of_job(8, "jobChange")];
    for entries in [old.to_vec(), new.to_vec(), [&old[..], &new].concat()] {
        assert_eq!(split(entries, "operation"), json!({insert: 1}));
    }
    let retry =
        |number: u64| gcp(number, insert, json!({"resourceName": "projects/p1/jobs/j1", "status": {"code": 6}}));
    assert_eq!(split(new.into_iter().chain((20..25).map(retry)), "outcome"), json!({"ok": 1, "failed": 5}));
}

#[test]
fn a_quota_on_resources_is_no_throttle() {
    let messages = [
        "Quota exceeded for quota metric 'Read requests' per minute",
        "QUOTA_EXCEEDED",
        "ZONE_RESOURCE_POOL_EXHAUSTED",
    ];
    let entry = |(number, message)| {
        gcp(number, "v1.compute.instances.insert", json!({"status": {"code": 8, "message": message}}))
    };
    assert_eq!(split((1..).zip(messages).map(entry), "outcome"), json!({"throttled": 1, "failed": 2}));
}
