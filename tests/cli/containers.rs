//! A property: the same calls give the same leaderboard, whatever was done to their records and whatever holds them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Scratch, at, audit, event, gzip, in_session, lines, uuid, with};
use crate::tools::*;

const SEEDS: u64 = 4;
const EXPORTS_FOR_EACH: usize = 25;

type Step<From, To> = (&'static str, fn(&From) -> To);

const SPELLINGS: [Step<Value, Value>; 4] = [
    ("own names", Value::clone),
    ("lower case", |it| respelled(it, str::to_lowercase)),
    ("snake case", |it| respelled(it, snake_case)),
    ("Pascal case", |it| respelled(it, pascal_case)),
];

const NESTINGS: [Step<Value, Value>; 6] = [
    ("nested", Value::clone),
    ("flattened with dots", |it| flattened(it, ".")),
    ("flattened with underscores", |it| flattened(it, "_")),
    ("JSON cells", |it| nested_as_text(it, Value::to_string)),
    ("Athena's cells", |it| nested_as_text(it, as_athena)),
    ("Python's cells", |it| nested_as_text(it, as_python)),
];

const WRAPPINGS: [Step<Value, Value>; 7] = [
    ("bare", Value::clone),
    ("bare", Value::clone),
    ("in an object", |it| json!({"index": "logs", "body": {"original": it}})),
    ("in a string", |it| json!({"@timestamp": at(9000), "text": it.to_string()})),
    ("after a prefix", |it| json!({"line": format!("Mar  1 00:00:00 node-1 audit: {it}")})),
    ("in base64", |it| json!({"data": packed_in_base64(&it.to_string())})),
    ("wrapped, then flattened", |it| flattened(&json!({"detail": it}), ".")),
];

const CONTAINERS: [Step<[Value], Vec<u8>>; 9] = [
    ("lines", |it| lines(it.to_vec()).into()),
    ("a list", |it| serde_json::to_vec_pretty(it).unwrap()),
    ("a page", |it| json!({"next": null, "found": it}).to_string().into()),
    ("CSV", |it| delimited(it, b',')),
    ("TSV", |it| delimited(it, b'\t')),
    ("Markdown", markdown),
    ("fields and values", fields_and_values),
    ("columns and rows", columns_and_rows),
    ("Parquet", |it| parquet(it, codecs()[it.len() % codecs().len()])),
];

const PACKINGS: [Step<[u8], Vec<u8>>; 5] = [
    ("plain", <[u8]>::to_vec),
    ("gzip", |it| gzip(it)),
    ("tar.gz", |it| gzip(tar(&[("notes.txt", b"Not a log."), ("logs/one", it)]))),
    ("zip", |it| zip(&[("logs/one", it)])),
    ("zip in tar", |it| tar(&[("inner", &zip(&[("one", &gzip(it))]))])),
];

/// What a call is to the leaderboard: who, which of two operations, and whether it was ok, failed or throttled.
struct Made {
    number: u64,
    user: &'static str,
    operation: usize,
    outcome: usize,
}

fn cloudtrail(&Made { number, user, operation, outcome }: &Made) -> Value {
    let call = event(number, number as i64, user, ["iam.GetUser", "ec2.DescribeVpcs"][operation]);
    let call = if user == "signer" { in_session(call, user, "run=1,a@example.com") } else { call };
    // The user who is asked about is not the caller.
    let call = with(call, json!({"requestParameters": {"userName": "bystander"}}));
    with(call, [json!({}), json!({"errorCode": "AccessDenied"}), json!({"errorCode": "Throttling"})][outcome].clone())
}

fn kubernetes(&Made { number, user, operation, outcome }: &Made) -> Value {
    let (user, call) = (format!("system:serviceaccount:shop:{user}"), ["get secrets shop/key", "list pods"][operation]);
    audit(number, number as i64, &user, call, [200, 403, 429][outcome])
}

fn azure(&Made { number, user, operation, outcome }: &Made) -> Value {
    let (status, code) = [("Succeeded", "OK"), ("Failed", "Forbidden"), ("Failed", "TooManyRequests")][outcome];
    json!({
        "eventDataId": uuid(number), "correlationId": uuid(number + 1000), "eventTimestamp": at(number as i64),
        "caller": format!("{user}@example.com"), "category": {"value": "Administrative"},
        "operationName": {"value": format!("Microsoft.Compute/disks/{}", ["write", "delete"][operation])},
        "resourceId": format!("/subscriptions/{}/resourceGroups/shop/providers/Microsoft.Compute/disks/a", uuid(7)),
        "status": {"value": status}, "subStatus": {"value": code}, "httpRequest": {"clientIpAddress": "192.0.2.1"},
    })
}

fn gcp(&Made { number, user, operation, outcome }: &Made) -> Value {
    let (method, code) = (["v1.compute.disks.get", "v1.compute.disks.list"][operation], [0, 7, 8][outcome]);
    json!({
        "insertId": format!("entry{number}"), "timestamp": at(number as i64),
        "logName": "projects/shop/logs/cloudaudit.googleapis.com%2Factivity",
        "protoPayload": {
            "serviceName": "compute.googleapis.com", "methodName": method, "status": {"code": code},
            "authenticationInfo": {"principalEmail": format!("{user}@shop.iam.gserviceaccount.com")},
            "requestMetadata": {"callerIp": "192.0.2.1", "callerSuppliedUserAgent": "google-api-go-client/0.5"},
        },
    })
}

fn holds_for(record_of: fn(&Made) -> Value) {
    let scratch = Scratch::new();
    let leaderboard = |content: &[u8], how: &str| {
        scratch.write("export", content);
        let ran = scratch.run("top export --by account,caller,operation,outcome,error --format json");
        assert!(ran.code == 0 && !ran.err.contains("warning"), "{how}: {ran:?}");
        ran.json()
    };
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed ^ record_of(&made(0, &mut Rng::with_seed(0))).to_string().len() as u64);
        let calls: Vec<Made> = (0..rng.u64(5..40)).map(|number| made(number, &mut rng)).collect();
        let records: Vec<Value> = calls.iter().map(record_of).collect();
        let native = leaderboard(lines(records.clone()).as_bytes(), "as logged");
        for (outcome, name) in ["ok", "failed", "throttled"].into_iter().enumerate() {
            let rows = native.as_array().unwrap().iter().filter(|row| row["outcome"] == name);
            let made = calls.iter().filter(|call| call.outcome == outcome).count();
            assert_eq!(rows.map(|row| row["calls"].as_u64().unwrap()).sum::<u64>(), made as u64, "{name}");
        }

        for _ in 0..EXPORTS_FOR_EACH {
            let steps = [&SPELLINGS[..], &NESTINGS, &WRAPPINGS].map(|steps| *rng.choice(steps).unwrap());
            let changed = |record: &Value| steps.iter().fold(record.clone(), |record, (_, step)| step(&record));
            let (container, packing) = (rng.choice(CONTAINERS).unwrap(), rng.choice(PACKINGS).unwrap());
            let how = format!("seed {seed}: {:?} in {}, {}", steps.map(|(name, _)| name), container.0, packing.0);
            let content = packing.1(&container.1(&records.iter().map(changed).collect::<Vec<_>>()));
            assert_eq!(leaderboard(&content, &how), native, "{how}");
        }
    }
}

fn made(number: u64, rng: &mut Rng) -> Made {
    let user = rng.choice(["signer", "sweeper", "reporter"]).unwrap();
    Made { number, user, operation: rng.usize(..2), outcome: rng.usize(..5).saturating_sub(2) }
}

#[test]
fn cloudtrail_survives_every_container() {
    holds_for(cloudtrail);
}

#[test]
fn kubernetes_survives_every_container() {
    holds_for(kubernetes);
}

#[test]
fn azure_survives_every_container() {
    holds_for(azure);
}

#[test]
fn gcp_survives_every_container() {
    holds_for(gcp);
}
