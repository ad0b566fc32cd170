//! What query tools make of a log: whose it is, what was lost, and counts for every provider.

use serde_json::{Value, json};

use crate::support::{Scratch, at, event, files_under, in_repository, lines, with};

fn notes(scratch: &Scratch, arguments: &str) -> String {
    scratch.json(&format!("analyze {arguments}"))["notes"].to_string()
}

#[test]
fn the_provider_of_counts_is_told_from_their_values_or_asked_for() {
    let scratch = Scratch::new();
    let provider = |arguments: &str| scratch.split(arguments, "provider");
    let told = [
        ("aws", "arn:aws:iam::111122223333:user/ci,GetUser"),
        ("kubernetes", "system:kube-scheduler,list"),
        ("azure", "ci@example.com,Microsoft.Compute/disks/write"),
        ("gcp", "ci@shop.iam.gserviceaccount.com,v1.compute.disks.get"),
    ];
    for (name, row) in told {
        scratch.write("counts.csv", format!("user,operation,count\n{row},12\n"));
        assert_eq!(provider("counts.csv"), json!({name: 12}));
    }
    scratch.write("counts.csv", "userAgent,count\nsweeper/1.0,12\n");
    scratch.run("analyze counts.csv").exits(2).says("--provider");
    assert_eq!(provider("counts.csv --provider k8s"), json!({"kubernetes": 12}));
    scratch.write("apihog.toml", "[[source]]\nname = 'counts'\nurl = 'counts.csv'\nprovider = 'gcp'");
    scratch.run("run").exits(0);
    assert_eq!(provider("--since 48h"), json!({"gcp": 12}));
}

#[test]
fn counts_of_two_providers_for_one_time_do_not_replace_each_other() {
    let scratch = Scratch::new();
    scratch.write("a-2026-03-02.csv", "eventName,userName,count\nGetUser,ci,5\n");
    scratch.write("b-2026-03-02.csv", "verb,user.username,count\nlist,ci,7\n");
    scratch.run("ingest a-2026-03-02.csv b-2026-03-02.csv").exits(0);
    assert_eq!(scratch.split("--since 2026-03-01 --until 2026-03-02", "provider"), json!({"aws": 5, "kubernetes": 7}));
}

#[test]
fn a_caller_or_outcome_that_goes_unread_is_said_with_the_flag_that_reads_it() {
    let scratch = Scratch::new();
    let rows = format!("eventTime,eventName,requester,why_failed\n{},GetUser,ci,Throttling\n", at(0));
    let said = notes(scratch.write("calls.csv", rows), "calls.csv");
    let flags = ["--column principal=requester", "--column error=why_failed"];
    assert!(flags.iter().all(|flag| said.contains(flag)), "{said}");
    let mended = format!("calls.csv {}", flags.join(" "));
    assert!(!notes(&scratch, &mended).contains("--column"));
    assert_eq!(scratch.split(&mended, "caller"), json!({"ci": 1}));
    assert_eq!(scratch.split(&mended, "outcome"), json!({"throttled": 1}));
}

#[test]
fn a_status_that_is_not_azures_own_is_not_taken_for_success_in_silence() {
    let said = |status: &str| {
        let row = format!("ci@example.com,Microsoft.Compute/disks/write,{status},9");
        notes(Scratch::new().write("calls.csv", format!("Caller,OperationName,Status,count\n{row}\n")), "calls.csv")
    };
    assert!(said("Fehler").contains("not Azure's own"));
    for status in ["Started", "Accepted", "Succeeded", "Failed"] {
        assert!(!said(status).contains("not Azure's own"), "{status}");
    }
}

#[test]
fn a_table_that_was_pasted_in_a_fence_is_read_whole() {
    let pasted = "```csv\neventName,userName,count\nGetUser,ci,5\n```\n";
    let report = Scratch::new().feed("analyze - --format json", pasted.as_bytes()).exits(0).json();
    assert_eq!(report["total_calls"], 5);
}

#[test]
fn a_count_beside_a_record_is_not_dropped_in_silence() {
    let (scratch, row) =
        (Scratch::new(), json!({"count": 40, "example": event(1, 0, "ci", "iam.GetUser").to_string()}));
    assert!(notes(scratch.write("calls.json", lines([row])), "calls.json").contains("looks like a count"));
}

#[test]
fn calls_with_no_principal_are_noted_when_read_and_when_read_from_the_store() {
    let scratch = Scratch::new();
    scratch.write("calls.csv", format!("eventTime,eventName,userAgent\n{},GetUser,sweeper/1.0\n", at(0)));
    assert!(notes(&scratch, "calls.csv").contains("no call has a principal"));
    scratch.run("ingest calls.csv").exits(0).says("no call has a principal");
    assert!(notes(&scratch, "--since 2026-03-01 --until 2026-03-02").contains("principal"));
}

#[test]
fn the_fast_reader_and_the_general_one_take_the_same_resource() {
    let keys = "autoScalingGroupName bucketName certificateArn cluster clusterName dBClusterIdentifier \
        dBInstanceIdentifier functionName groupId hostedZoneId instanceId keyId loadBalancerArn loadBalancerName \
        logGroupName name networkInterfaceId policyArn queueUrl repositoryName resourceArn resourceName roleArn \
        roleName secretId snapshotId stackName streamName subnetId tableName targetGroupArn topicArn userName volumeId \
        vpcId";
    let keys: Vec<&str> = keys.split(' ').collect();
    let up_to = |last: usize| keys[..=last].iter().map(|key| (*key, *key)).collect::<Value>();
    let instances = json!({"instancesSet": {"items": [{"instanceId": "i-1"}, {"instanceId": "i-2"}]}, "password": "x"});
    let requests: Vec<Value> = (0..keys.len()).map(up_to).chain([instances]).collect();
    let each_once: Value = keys.iter().chain(&["i-1"]).map(|key| (*key, 1)).collect();
    // A key that CloudTrail never writes takes a record off the fast path.
    for added in [json!({}), json!({"host": "collector"})] {
        let call = |(number, request)| with(event(number, 0, "ci", "ec2.Get"), json!({"requestParameters": request}));
        let log = lines((0..).zip(&requests).map(call).map(|call| with(call, added.clone())));
        assert_eq!(Scratch::new().write("log", log).split("log", "resource"), each_once, "{added}");
    }
}

#[test]
fn the_fast_reader_of_kubernetes_and_the_general_one_store_the_same() {
    let recorded = files_under(in_repository("tests/cases/recorded").as_ref());
    let (_, packed) = recorded.iter().find(|(name, _)| name.ends_with(".gz")).unwrap();
    let log = std::io::read_to_string(flate2::read::MultiGzDecoder::new(&packed[..])).unwrap();
    let of_eks = json!({
        "user": {"username": "admin", "extra": {"canonicalArn": ["arn:aws:iam::1:role/a"], "sessionName": ["ada"]}},
        "impersonatedUser": {"username": "ci"}, "sourceIPs": ["198.51.100.1", "192.0.2.1"],
        "responseStatus": {"code": 403, "reason": "Forbidden"},
    });
    let events = log.lines().step_by(7).map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut events: Vec<Value> = events.collect();
    events[0] = with(events[0].clone(), of_eks);
    // A key that the server never writes takes a record off the fast path.
    let [fast, general] = [json!({}), json!({"host": "collector"})].map(|added| {
        let scratch = Scratch::new();
        scratch
            .write("log", lines(events.iter().map(|event| with(event.clone(), added.clone()))))
            .run("ingest log")
            .exits(0);
        files_under(&scratch.path(".apihog/calls"))
    });
    assert!(!fast.is_empty() && fast.values().eq(general.values()));
}

#[test]
fn the_columns_of_the_manuals_queries_are_read() {
    let insights = "time,@log,user.username,userAgent,verb,objectRef.apiGroup,objectRef.resource,\
        objectRef.subresource,responseStatus.code,calls
        2026-03-01 00:10:00.000,111122223333:/aws/eks/heron/cluster,ci,sweeper/1.0,update,apps,deployments,scale,200,9
        2026-03-01 00:20:00.000,111122223333:/aws/eks/heron/cluster,ci,sweeper/1.0,update,apps,deployments,scale,429,4";
    let analytics = "TimeGenerated [UTC],SubscriptionId,Caller,OperationNameValue,ActivityStatusValue,\
        ActivitySubstatusValue,count_
        \"3/14/2026, 12:10:00.000 AM\",sub-1,ci,MICROSOFT.COMPUTE/DISKS/WRITE,Start,,9
        \"3/14/2026, 12:10:00.000 AM\",sub-1,ci,MICROSOFT.COMPUTE/DISKS/WRITE,Success,OK,9
        \"3/14/2026, 12:20:00.000 AM\",sub-1,ci,MICROSOFT.COMPUTE/DISKS/WRITE,Failure,TooManyRequests,4";
    let bigquery = "minute,project_id,principalEmail,callerSuppliedUserAgent,serviceName,methodName,code,calls
        2026-03-01 00:10:00.000000 UTC,shop,ci,sweeper/1.0,compute.googleapis.com,v1.compute.disks.get,,9
        2026-03-01 00:11:00.000000 UTC,shop,ci,sweeper/1.0,compute.googleapis.com,v1.compute.disks.get,8,4";
    let splunk = "_time,recipientAccountId,awsRegion,userIdentity.arn,userAgent,eventSource,eventName,errorCode,count
        2026-03-01T00:10:00.000+0000,111122223333,us-east-1,arn:aws:iam::111122223333:user/ci,,iam.amazonaws.com,GetUser,success,9
        2026-03-01T00:20:00.000+0000,111122223333,us-east-1,arn:aws:iam::111122223333:user/ci,,iam.amazonaws.com,GetUser,Throttling,4";
    let exports = [
        (insights, "kubernetes", "heron", "update apps/deployments/scale"),
        (analytics, "azure", "sub-1", "microsoft.compute/disks/write"),
        (bigquery, "gcp", "shop", "v1.compute.disks.get"),
        (splunk, "aws", "111122223333", "iam.GetUser"),
    ];
    for (export, provider, account, operation) in exports {
        let scratch = Scratch::new();
        scratch.write("calls.csv", export.replace("\n        ", "\n"));
        for (by, name) in [("provider", provider), ("account", account), ("operation", operation), ("principal", "ci")]
        {
            assert_eq!(scratch.split("calls.csv", by), json!({name: 13}), "{provider}");
        }
        assert_eq!(scratch.split("calls.csv", "outcome"), json!({"ok": 9, "throttled": 4}), "{provider}");
        assert!(!notes(&scratch, "calls.csv").contains("--column"), "{provider}");
    }
}

#[test]
fn what_a_tool_shows_for_no_value_is_no_error_and_no_caller() {
    let marked = ["(blank)", "(empty)", "(missing value)", "<NULL>", "<nil>", "[NULL]", "__missing__"];
    for nothing in marked.into_iter().chain(["Missing", "false", "NA", "undefined", "unknown", "–"]) {
        let scratch = Scratch::new();
        scratch.write("calls.csv", format!("eventName,userName,errorCode,count\nGetUser,ci,{nothing},9\n"));
        scratch.write("calls.json", lines([json!({"eventName": "GetUser", "errorCode": nothing, "count": 9})]));
        for file in ["calls.csv", "calls.json"] {
            assert_eq!(scratch.split(file, "outcome"), json!({"ok": 9}), "{nothing} in {file}");
        }
    }
    let rows = "eventName,userName,userAgent,count\nGetUser,(blank),sweeper/1.0,9\n";
    assert_eq!(Scratch::new().write("calls.csv", rows).split("calls.csv", "caller"), json!({"sweeper": 9}));
}

#[test]
fn totals_and_previews_are_not_added_to_the_rows_that_they_repeat() {
    let scratch = Scratch::new();
    let rows = "eventName,userName,count\nGetUser,ci,900\nGetUser Total,,900\nGrand Total,,900\n,Totals:,900\n";
    assert_eq!(scratch.write("pivot.csv", rows).total("pivot.csv"), 900);
    let result = |is_preview, count| json!({"preview": is_preview, "result": {"eventName": "GetUser", "count": count}});
    assert_eq!(scratch.write("stats", lines([result(true, "400"), result(false, "900")])).total("stats"), 900);
    let unfinished = json!({"preview": true, "result": event(1, 0, "ci", "iam.GetUser")});
    assert_eq!(scratch.write("events", lines([unfinished])).total("events"), 1);
}

#[test]
fn an_exact_time_beats_the_partition_columns_beside_it() {
    let call = "a1,ci@shop.iam.gserviceaccount.com,storage.objects.get";
    for (columns, values) in [("dt", "2026-03-01"), ("year,month,day,hour", "2026,03,01,16")] {
        let rows = format!("timestamp,{columns},insertId,principalEmail,methodName\n{},{values},{call}\n", at(57_907));
        let report = Scratch::new().write("calls.csv", rows).json("analyze calls.csv");
        assert_eq!(report["window"]["start"], at(57_900), "{columns}");
    }
}

#[test]
fn azure_rows_with_no_id_are_each_a_call() {
    let row = |caller| format!("{},{caller}@example.com,Microsoft.Compute/disks/write,Success\n", at(0));
    let rows =
        format!("TimeGenerated,Caller,OperationNameValue,ActivityStatusValue\n{}", ["a", "b", "b"].map(row).concat());
    assert_eq!(Scratch::new().write("calls.csv", rows).total("calls.csv"), 3);
}

#[test]
fn a_row_of_a_json_table_may_have_a_cell_with_parts() {
    let rows = json!([["GetUser", "sweeper/1.0", 5], ["GetUser", ["sweeper/1.0", "b"], 900]]);
    let table = json!({"fields": ["eventName", "userAgent", "count"], "rows": rows});
    assert_eq!(Scratch::new().write("calls", table.to_string()).split("calls", "caller"), json!({"sweeper": 905}));
}

#[test]
fn one_operation_that_could_be_awss_does_not_make_a_table_awss() {
    let rows = "operation,count\nstorage.objects.get,90000\nstorage.objects.list,5000\nSetIamPolicy,3\n";
    Scratch::new().write("calls.csv", rows).run("analyze calls.csv").exits(2).says("--provider");
}

#[test]
fn the_structs_of_spark_and_powershell_give_their_callers_and_outcomes() {
    let notations = [
        ["Row(username='alice', groups=['a', 'b'])", "Row(resource='pods')", "Row(metadata=Row(), code=429)"],
        ["@{username=alice; groups=System.Object[]}", "@{resource=pods}", "@{metadata=; code=429}"],
    ];
    for cells in notations {
        let row = format!("{},list,\"{}\"", at(0), cells.join("\",\""));
        let scratch = Scratch::new();
        scratch.write("a.csv", format!("requestReceivedTimestamp,verb,user,objectRef,responseStatus\n{row}\n"));
        let rows = scratch.json("top a.csv --by principal,operation,outcome");
        assert_eq!(rows, json!([{"principal": "alice", "operation": "list pods", "outcome": "throttled", "calls": 1}]));
    }
}

#[test]
fn neither_a_list_nor_one_column_of_a_pivot_table_is_taken_for_the_count() {
    let scratch = Scratch::new();
    let metric = json!({"eventSource": "iam.amazonaws.com", "eventName": "GetUser"});
    let sample = json!({"data": {"result": [{"metric": metric, "value": [1_797_760_800, "30"]}]}});
    scratch.write("a.json", lines([sample])).run("top a.json --column count=value").exits(3).says("count is a list");
    scratch.write("a.csv", "user.username,verb,objectRef.resource,200,429\nalice,list,pods,30,20\n");
    scratch.run("top a.csv").exits(2).says("Counts in several columns need a row each");
}
