//! `waste`: each pattern beside the proper callers that look like it, and the report. All data is synthetic.

use serde_json::{Value, json};

use crate::support::{
    ACCOUNT, Scratch, all_with, asking, at, every, files_under, in_session, lines, nightly, requests_to,
};

const HOUR: std::ops::Range<i64> = 0..3600;
const SECRET: &str = "secretsmanager.GetSecretValue";

fn saved(log: Vec<Value>) -> Scratch {
    let scratch = Scratch::new();
    // So that the log is of the whole hour, whatever is in it.
    let edges = asking("clock", "kms.Sign", [0.0, 3599.0].into_iter(), |_| Value::Null);
    scratch.write("log.json", lines([log, edges].concat()));
    scratch
}

/// The pattern, calls and avoidable calls of each row.
fn found(log: Vec<Value>) -> Value {
    let report = saved(log).json("waste log.json --limit 0");
    let rows = report["waste"].as_array().unwrap();
    assert_eq!(report["avoidable_calls"], rows.iter().map(|row| row["avoidable_calls"].as_u64().unwrap()).sum::<u64>());
    rows.iter().map(|row| json!([row["pattern"], row["calls"], row["avoidable_calls"]])).collect()
}

#[track_caller]
fn assert_proper(log: Vec<Value>) {
    assert_eq!(found(log), json!([]));
}

fn same_secret(user: &str, gap: f64) -> Vec<Value> {
    asking(user, SECRET, every(gap, HOUR), |_| json!({"secretId": "prod/db"}))
}

fn failing(calls: Vec<Value>, code: &str) -> Vec<Value> {
    all_with(calls, json!({"errorCode": code, "errorMessage": "No."}))
}

#[test]
fn a_read_is_needed_once_a_minute_and_a_secret_once_in_five() {
    assert_eq!(found(same_secret("shop", 5.0)), json!([["repeated_read", 720, 720 - 12]]));
    let zones = |name: fn(usize) -> usize| {
        asking("dns", "route53.GetHostedZone", every(5.0, HOUR), |number| json!({"id": name(number)}))
    };
    assert_eq!(found(zones(|number| number % 2)), json!([["repeated_read", 720, 720 - 120]]));
    assert_proper(zones(|number| number));
    assert_eq!(
        found(asking("ci", "sts.GetCallerIdentity", every(5.0, HOUR), |_| Value::Null)),
        json!([["repeated_read", 720, 660]])
    );
}

#[test]
fn members_are_judged_apart_even_when_the_store_folds_them() {
    let tasks = same_secret("task", 2.0)
        .into_iter()
        .enumerate()
        .map(|(number, call)| in_session(call, "task", &format!("t{number}")));
    assert_proper(tasks.collect());
}

#[test]
fn calls_that_are_alike_in_the_log_need_not_be_the_same() {
    let alike = |operation: &str, request: Value| asking("worker", operation, every(2.0, HOUR), |_| request.clone());
    assert_proper(alike("kms.Decrypt", json!({"encryptionAlgorithm": "SYMMETRIC_DEFAULT"})));
    assert_proper(alike("sqs.ReceiveMessage", json!({"queueUrl": "jobs"})));
    assert_proper(alike("athena.GetQueryExecution", json!({"queryExecutionId": "q"})));
    assert_proper(requests_to("leader", "update", every(2.0, HOUR), 0.01, |_| {
        "/apis/coordination.k8s.io/v1/namespaces/a/leases/b".into()
    }));
    assert_proper(requests_to("jobs", "create", every(2.0, HOUR), 0.01, |_| "/api/v1/namespaces/a/pods".into()));

    let hidden = saved(alike("ssm.GetParameter", json!({"name": "HIDDEN_DUE_TO_SECURITY_REASONS"})));
    hidden
        .run("waste log.json")
        .says("No avoidable calls were found")
        .says("Not judged: 1,800 calls whose requests the log hides");
}

#[test]
fn waiting_for_a_change_is_work_and_polling_for_ever_is_not() {
    let polls = |stack: fn(usize) -> usize| {
        asking(
            "deployer",
            "cloudformation.DescribeStacks",
            every(5.0, HOUR),
            |number| json!({"stackName": stack(number)}),
        )
    };
    assert_proper(polls(|number| number / 120));
    assert_proper(failing(polls(|number| number / 120), "ResourceNotFoundException"));
    assert_eq!(found(polls(|_| 0)), json!([["repeated_read", 720, 660]]));
}

#[test]
fn credentials_are_needed_four_times_an_hour_for_each_role() {
    let assumes = |role: fn(usize) -> usize| {
        let request = |number| json!({"roleArn": format!("role/{}", role(number)), "roleSessionName": format!("sdk-{}", 1_773_133_200 + number)});
        asking("gateway", "sts.AssumeRole", every(5.0, HOUR), request)
    };
    assert_eq!(found(assumes(|_| 0)), json!([["uncached_credentials", 720, 716]]));
    assert_proper(assumes(|number| number % 200));
}

#[test]
fn a_write_is_repeated_if_its_body_is_or_with_no_body_if_it_comes_every_few_seconds() {
    let tags = |value: fn(usize) -> usize| {
        asking(
            "tagger",
            "ec2.CreateTags",
            every(20.0, HOUR),
            |number| json!({"tagSet": {"items": [{"value": value(number)}]}}),
        )
    };
    assert_eq!(found(tags(|_| 0)), json!([["repeated_write", 180, 179]]));
    assert_proper(tags(|number| number));
    let patches = |gap: f64, name: fn(usize) -> usize| {
        requests_to("operator", "patch", every(gap, HOUR), 0.01, |number| {
            format!("/api/v1/namespaces/a/configmaps/c{}", name(number))
        })
    };
    assert_eq!(found(patches(5.0, |_| 0)), json!([["repeated_write", 720, 660]]));
    assert_proper(patches(15.0, |_| 0));
    // Each object is written often, but only while it is rolled out.
    assert_proper(patches(5.0, |number| number / 24));
}

#[test]
fn a_retry_is_futile_only_if_it_cannot_succeed() {
    let sends = || asking("mailer", "ses.SendEmail", every(5.0, HOUR), |_| Value::Null);
    assert_eq!(found(failing(sends(), "AccessDenied")), json!([["futile_retry", 720, 660]]));
    assert_proper(failing(sends(), "InternalFailure"));
    assert_proper(failing(sends(), "ThrottlingException"));
    let buckets = asking("scanner", "s3.GetBucketPolicy", every(5.0, HOUR), |number| json!({"bucketName": number}));
    assert_proper(failing(buckets, "NoSuchBucketPolicy"));
    let creates = requests_to("operator", "create", every(5.0, HOUR), 0.01, |_| "/api/v1/namespaces/a/services".into());
    let refused =
        json!({"responseStatus": {"code": 409}, "objectRef": {"resource": "services", "namespace": "a", "name": "b"}});
    assert_eq!(found(all_with(creates, refused)), json!([["futile_retry", 720, 660]]));
}

#[test]
fn items_are_needed_in_full_batches() {
    let describes = |gap: f64, seconds, items: usize| {
        let request = |number| json!({"cluster": "a", "tasks": Vec::from_iter((0..items).map(|item| format!("{number}-{item}")))});
        asking("catalog", "ecs.DescribeTasks", every(gap, seconds), request)
    };
    assert_eq!(found(describes(0.2, 0..60, 1)), json!([["one_at_a_time", 300, 297]]));
    assert_proper(describes(0.2, 0..60, 100));
    // Too few come together to make a batch.
    assert_proper(describes(20.0, HOUR, 1));

    let gets = requests_to("walker", "get", every(0.25, 0..60), 0.01, |number| {
        format!("/api/v1/namespaces/a/configmaps/c{number}")
    });
    let list = requests_to("walker", "list", [0.0].into_iter(), 0.01, |_| "/api/v1/namespaces/a/configmaps".into());
    assert_eq!(found([gets.clone(), list].concat()), json!([["one_at_a_time", 240, 240]]));
    assert_proper(gets);
}

#[test]
fn pages_are_small_only_in_a_listing_that_goes_on() {
    let pages = |limit: u32, goes_on: bool| {
        let request = |number: usize| json!({"limit": limit, "logGroupNamePrefix": number, "nextToken": (goes_on && number > 0).then_some(number)});
        asking("janitor", "logs.DescribeLogGroups", every(1.0, 0..201), request)
    };
    assert_eq!(found(pages(2, true)), json!([["small_pages", 201, 192]]));
    assert_proper(pages(2, false));
    assert_proper(pages(50, true));
}

#[test]
fn a_watch_is_needed_once_in_five_minutes_whatever_timeout_it_draws() {
    let watches = |gap: f64| {
        let uri = |number: usize| {
            format!("/api/v1/secrets?watch=true&resourceVersion=7{number}&timeoutSeconds={}", 300 + number % 200)
        };
        requests_to("agent", "watch", every(gap, HOUR), 1.0, uri)
    };
    let [row] = &found(watches(2.0)).as_array().unwrap().clone()[..] else { panic!() };
    assert_eq!(row, &json!(["watch_churn", 1800, 1800 - 12]));
    assert_proper(watches(20.0));
}

#[test]
fn a_few_lists_are_waste_if_they_take_the_server_long() {
    let lists = |gap: f64, took: f64| requests_to("scanner", "list", every(gap, HOUR), took, |_| "/api/v1/pods".into());
    assert_eq!(found(lists(300.0, 9.0)), json!([["expensive_list", 12, 11]]));
    assert_proper(lists(300.0, 0.02));
    assert_proper(lists(3000.0, 9.0));
}

#[test]
fn retries_and_what_aws_calls_to_answer_go_with_the_call_that_caused_them() {
    let decrypts =
        asking("shop", "kms.Decrypt", every(5.0, HOUR), |_| json!({"encryptionContext": {"SecretARN": "a"}}));
    let identity = json!({"type": "IAMUser", "arn": format!("arn:aws:iam::{ACCOUNT}:user/shop"), "invokedBy": "secretsmanager.amazonaws.com"});
    let behind = all_with(decrypts, json!({"userIdentity": identity, "userAgent": "secretsmanager.amazonaws.com"}));
    assert_eq!(found([same_secret("shop", 5.0), behind].concat()), json!([["repeated_read", 1440, 2 * 708]]));

    let mut throttled = same_secret("shop", 2.5);
    for call in throttled.iter_mut().step_by(2) {
        call["errorCode"] = json!("ThrottlingException");
    }
    assert_eq!(found(throttled), json!([["repeated_read", 1440, 2 * 708]]));
}

#[test]
fn aws_itself_the_console_and_the_control_plane_are_not_judged() {
    assert_proper(all_with(same_secret("stack", 5.0), json!({"userAgent": "cloudformation.amazonaws.com"})));
    assert_proper(all_with(same_secret("person", 5.0), json!({"userAgent": "Mozilla/5.0 (X11; Linux x86_64)"})));
    assert_proper(requests_to("system:apiserver", "get", every(5.0, HOUR), 0.01, |_| {
        "/api/v1/namespaces/default".into()
    }));
}

#[test]
fn counts_can_only_be_suspected_and_the_report_says_how_to_export_more() {
    let scratch = Scratch::new();
    let row = |name: &str, error: &str| {
        format!("{},arn:aws:iam::{ACCOUNT}:user/{name},sts.amazonaws.com,AssumeRole,{error},5000\n", at(0))
    };
    scratch.write(
        "a.csv",
        format!("hour,arn,eventsource,eventname,errorcode,count\n{}{}", row("broker", ""), row("lost", "AccessDenied")),
    );
    let report = scratch.json("waste a.csv");
    let rows: Vec<Value> = report["waste"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["caller"], it["pattern"], it["suspected"]]))
        .collect();
    assert_eq!(rows, [json!(["broker", "uncached_credentials", true]), json!(["lost", "futile_retry", true])]);
    assert_eq!([&report["avoidable_calls"], &report["not_judged"]["without_requests"]], [0, 10_000]);
    scratch.run("waste a.csv").says("suspected uncached credentials").says("10,000 calls in 1 h").says("apihog athena");
    assert!(scratch.json("analyze a.csv")["findings"].as_array().unwrap().iter().all(|it| it["kind"] != "waste"));
    scratch.run(&format!("waste {}", nightly("2019-03-21"))).exits(0).says("Not judged: 3,218,311 calls");
}

#[test]
fn an_export_that_counts_requests_shows_repeats_and_refuses_impossible_counts() {
    let export = |distinct: u32| {
        let header = "hour,arn,eventsource,eventname,count,hashed,active_minutes,distinct_1m,distinct_5m,distinct_15m,distinct_1h";
        format!(
            "{header}\n{},arn:aws:iam::{ACCOUNT}:user/shop,secretsmanager.amazonaws.com,GetSecretValue,720,720,60,{distinct},12,4,1\n",
            at(0)
        )
    };
    let scratch = Scratch::new();
    assert_eq!(scratch.write("a.csv", export(60)).json("waste a.csv")["avoidable_calls"], 708);
    scratch.write("a.csv", export(721)).run("waste a.csv").says("its `distinct_1m` is 721, but it has only 720 calls");
}

fn three_fixes() -> Scratch {
    let signs = asking("signer", "kms.Sign", every(2.0, HOUR), |_| Value::Null);
    let subnets = asking("poller", "ec2.DescribeSubnets", every(4.0, HOUR), |_| json!({"subnetSet": {}}));
    saved([same_secret("shop", 2.0), same_secret("=cmd|<b>", 10.0), subnets, signs].concat())
}

#[test]
fn the_report_has_a_running_total_and_what_each_fix_saves() {
    let scratch = three_fixes();
    scratch
        .run("waste log.json --limit 2 --out out")
        .exits(0)
        .says("61% of this account's calls are avoidable; 2 fixes remove half of all calls 2,976 of 4,862 calls")
        .says("1. shop: secretsmanager.GetSecretValue, repeated read seen It makes the same request (prod/db) about 1,800 times an hour.")
        .says("saves 1,788 of its 1,800 calls; $6.53 a month at this window's rate total this fix removes 37% of all calls")
        .says("840 of its 900 calls; 1% of a rate limit of 20 calls a second total fixes 1 and 2 remove 54% of all calls")
        .says("These are 2 of 3 fixes");
    let files = files_under(&scratch.path("out"));
    assert!(
        files["waste.png"].starts_with(b"\x89PNG")
            && String::from_utf8_lossy(&files["waste.md"]).contains("](waste.png)")
    );
    scratch.run("waste log.json --format csv").says(",'=cmd|<b>,");
    scratch.run("waste log.json --format markdown").says("## 3. `=cmd|<b>`");
    assert!(!scratch.run("waste log.json --redact --format json").out.contains(ACCOUNT));
}

#[test]
fn the_answer_is_the_same_from_calls_rollups_and_pruned_hours_and_follows_window_and_filter() {
    let scratch = three_fixes();
    scratch.run("ingest log.json").exits(0);
    let avoidable = |flags: &str| scratch.json(&format!("waste {flags}"))["avoidable_calls"].clone();
    assert_eq!([avoidable(""), avoidable("--where 'resource!=x'"), avoidable("--where 'session!=x'")], [2976; 3]);
    assert_eq!([avoidable("--where caller=shop"), avoidable("--where caller=shop --since 30m")], [1788, 894]);
    assert_eq!(scratch.json("analyze")["avoidable_calls"], 2976);
    scratch.run("store prune --keep-calls 1d").exits(0);
    assert_eq!(avoidable(""), 2976);
}

#[test]
fn a_user_can_change_and_add_facts_about_operations() {
    let scratch = three_fixes();
    let own = "[[operation]]\nnames = ['ec2.DescribeSubnets']\nkind = 'work'\n[[exempt]]\nwhere = ['caller==*']";
    scratch.write("apihog.toml", "operations = 'own.toml'").write("own.toml", own);
    assert_eq!(scratch.json("waste log.json")["avoidable_calls"], 1788);
    scratch.write("own.toml", "[[operation]]\nnames = ['a.*']\ncache_minutes = 7");
    scratch.run("waste log.json").exits(2).says("own.toml: operation 1: `cache_minutes` must be 1, 5, 15 or 60");
}
