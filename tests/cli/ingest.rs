//! The guarantees of ingest.

use serde_json::{Value, json};

use crate::support::{Scratch, at, event, files_under, gzip, lines, records, uuid};

fn azure(group: u64, seconds: i64, status: &str) -> Value {
    json!({"time": at(seconds), "resourceId": "/subscriptions/s1/providers/Microsoft.Compute/disks/d", "operationName": "Microsoft.Compute/disks/write",
        "category": "Write", "resultType": status, "correlationId": uuid(group)})
}

fn gcp(group: u64, seconds: i64, edge: &str, code: u8) -> Value {
    json!({"protoPayload": {"@type": "type.googleapis.com/google.cloud.audit.AuditLog", "methodName": "v1.compute.disks.insert", "status": {"code": code}},
        "logName": "projects/p1/logs/cloudaudit.googleapis.com%2Factivity", "timestamp": at(seconds), "insertId": format!("{group}{edge}"),
        "operation": {"id": format!("op-{group}"), "producer": "compute", edge: true}})
}

fn kubernetes(id: &str, seconds: i64, stage: &str, code: u16) -> Value {
    json!({"auditID": id, "stage": stage, "verb": "get", "requestURI": "/version", "requestReceivedTimestamp": at(seconds), "responseStatus": {"code": code}})
}

/// Twelve calls of each provider, each in two records. Those of Azure and GCP end in a later hour, some on the next day.
fn records_of_48_calls(random: &mut fastrand::Rng) -> Vec<Value> {
    let two_records_each = |number: u64| {
        let (start, id) = (22 * 3600 + random.i64(0..7200), uuid(number));
        let [mut own, mut owners] = [number, number + 100].map(|number| event(number, start, "builder", "kms.Decrypt"));
        (own["sharedEventID"], owners["sharedEventID"]) = (json!(id), json!(id));
        (owners["recipientAccountId"], owners["userIdentity"]) =
            (json!("444455556666"), json!({"type": "AWSAccount", "accountId": "111122223333"}));
        let stages = [kubernetes(&id, start, "RequestReceived", 0), kubernetes(&id, start, "ResponseComplete", 404)];
        let parts = [
            azure(number, start, "Start"),
            azure(number, start + 4000, "Failure"),
            gcp(number, start, "first", 0),
            gcp(number, start + 4000, "last", 9),
        ];
        [own, owners].into_iter().chain(stages).chain(parts).collect::<Vec<_>>()
    };
    (1..=12).flat_map(two_records_each).collect()
}

#[test]
fn any_order_split_and_repetition_equals_one_clean_ingest() {
    let everything =
        |scratch: &Scratch| scratch.json("sql 'SELECT * FROM calls ORDER BY provider, time, id' --since 7d");
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut all, clean, messy) = (records_of_48_calls(&mut random), Scratch::new(), Scratch::new());
        assert_eq!(clean.write("all.jsonl", lines(all.clone())).json("ingest all.jsonl")["stored"], 48);
        all.extend(random.choose_multiple(all.clone(), 30));
        random.shuffle(&mut all);
        let mut stored = 0;
        for (number, part) in all.chunks(random.usize(15..40)).enumerate() {
            let tally = messy.write(&format!("logs/{number}.jsonl"), lines(part.to_vec())).json("ingest logs");
            assert_eq!(
                tally["read"],
                ["stored", "duplicate", "not_a_call", "rejected"]
                    .iter()
                    .map(|key| tally[key].as_u64().unwrap())
                    .sum::<u64>()
            );
            stored += tally["stored"].as_u64().unwrap();
        }
        assert_eq!((stored, everything(&messy)), (48, everything(&clean)), "seed {seed}");
        assert_eq!(messy.split("--since 7d", "outcome"), json!({"failed": 36, "ok": 12}));
        messy.run("store verify").exits(0);
    }
}

#[test]
fn a_second_ingest_reads_no_file_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write(
        "logs/a.json.gz",
        gzip(records((0..50).map(|number| event(number, number as i64 * 200, "builder", "iam.GetUser")))),
    );
    scratch
        .write("logs/notes.txt", "not a log")
        .run("ingest logs")
        .exits(0)
        .says("1 file read, 1 skipped as not a log");
    let before = files_under(&scratch.path(".apihog"));
    let tally = scratch.json("ingest logs");
    assert_eq!([&tally["files_read"], &tally["files_unchanged"], &tally["read"]], [0, 2, 0]);
    assert_eq!(files_under(&scratch.path(".apihog")), before);
    scratch.run("ingest logs/notes.txt").exits(2).says("it looks like plain text");
}

#[test]
fn a_bad_record_is_named_and_the_rest_is_kept() {
    let mut events: Vec<Value> = (0..4).map(|number| event(number + 1, 60, "builder", "iam.GetUser")).collect();
    events[1]["eventTime"] = json!("yesterday");
    events[2]["userAgent"] = json!("BROKEN");
    let scratch = Scratch::new();
    let ran = scratch.write("a.json", records(events).replace("\"BROKEN\"", "BROKEN")).run("ingest a.json").exits(3);
    let ran =
        ran.says("a.json: line 1, record 2: eventTime: `yesterday` is not a time").says("record 3: malformed JSON");
    ran.says("4 read = 2 stored + 0 duplicate + 0 not a call + 2 rejected");
}

#[test]
fn a_cut_gzip_keeps_its_whole_records_and_a_corrupt_one_keeps_none() {
    let whole = gzip(records((1..=3000).map(|number| event(number, number as i64, "builder", "iam.GetUser"))));
    let (scratch, mut corrupt) = (Scratch::new(), whole.clone());
    corrupt[whole.len() - 6] ^= 1;
    scratch.write("a.gz", corrupt).run("ingest a.gz").exits(2).says("gzip data is corrupt");
    assert_eq!(scratch.total(""), 0);
    scratch.write("a.gz", &whole[..whole.len() / 2]).run("ingest a.gz").exits(3).says("cut short");
    assert!((1000..2000).contains(&scratch.total("")));
    scratch.write("a.gz", whole).run("ingest a.gz").exits(0);
    assert_eq!(scratch.total(""), 3000);
}

#[test]
fn the_torn_line_of_a_growing_file_is_read_once_it_is_whole() {
    let (scratch, text) = (Scratch::new(), lines((1..=3).map(|number| event(number, 60, "builder", "iam.GetUser"))));
    scratch
        .write("a.log", &text[..text.len() - 40])
        .run("ingest a.log")
        .exits(0)
        .says("warning: a.log: line 3 is unfinished");
    scratch.write("a.log", text).run("ingest a.log").exits(0).says("3 read = 1 stored + 2 duplicate");
}

#[test]
fn a_long_file_of_lines_is_shared_between_threads_without_losing_a_line_or_its_number() {
    let mut text: Vec<String> =
        (1..=12_000).map(|number| event(number, number as i64, "builder", "iam.GetUser").to_string()).collect();
    text[10_999].truncate(100);
    let scratch = Scratch::new();
    scratch
        .write("a.jsonl", text.join("\n"))
        .run("ingest a.jsonl")
        .exits(3)
        .says("line 11000: malformed")
        .says("12,000 read = 11,999 stored");
}

#[test]
fn rows_without_ids_agree_between_overlapping_exports_and_a_tight_loop_is_kept() {
    let rows = |seconds: &[i64]| {
        format!(
            "eventtime,eventsource,eventname\n{}",
            seconds.iter().map(|it| format!("{},iam.amazonaws.com,GetUser\n", at(*it))).collect::<String>()
        )
    };
    let scratch = Scratch::new();
    scratch
        .write("a.csv", rows(&[1, 2, 2, 2]))
        .write("b.csv", rows(&[2, 2, 2, 3]))
        .run("ingest a.csv b.csv")
        .exits(0)
        .says("no event id");
    assert_eq!(scratch.total(""), 5);
}

#[test]
fn an_audit_id_is_one_call_across_api_servers_and_many_when_a_client_reuses_it() {
    let (aggregated, reused) = (uuid(1), uuid(2));
    let events = [(&*aggregated, 10), (&aggregated, 11), (&reused, 10), (&reused, 70), ("mine", 10), ("mine", 11)];
    assert_eq!(
        Scratch::new()
            .write("audit.log", lines(events.map(|(id, second)| kubernetes(id, second, "ResponseComplete", 200))))
            .total("audit.log"),
        5
    );
}

#[test]
fn the_store_holds_no_key_token_or_request_body() {
    let mut call = event(1, 60, "builder", "iam.DeleteAccessKey");
    let key = ["AKIA", "EXAMPLEEXAMPLE00"].concat();
    call["userIdentity"]["accessKeyId"] = json!(key);
    call["requestParameters"] = json!({"userName": "retired", "password": "hidden-value"});
    call["responseElements"] = json!({"credentials": {"sessionToken": "hidden-value"}});
    (call["errorCode"], call["errorMessage"]) =
        (json!("NoSuchEntity"), json!(format!("The key {key} cannot be found")));
    let ran = Scratch::new()
        .write("a.json", records([call]))
        .run("sql 'SELECT * FROM calls' a.json --format json")
        .says("The key (access key) cannot");
    assert!(!ran.out.contains(&key) && !ran.out.contains("hidden-value"));
    assert_eq!([&ran.json()[0]["resource"], &ran.json()[0]["id"]], ["retired", &uuid(1)]);
}

#[test]
fn gzip_members_of_one_length_are_all_read() {
    let member = |number| gzip(lines([event(number, 60, "builder", "iam.GetUser")]));
    assert_eq!(Scratch::new().write("a.gz", [member(1), member(2), member(3)].concat()).total("a.gz"), 3);
}
