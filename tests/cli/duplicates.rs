//! A row with no id is counted once, whatever else has the same call.

use serde_json::json;

use crate::support::{ACCOUNT, Scratch, at, audit, calls, every, in_session, lines, uuid, with};

/// A table with no ids. Its calls are at these seconds.
fn table(header: &str, cells: &str, seconds: impl Iterator<Item = f64>) -> String {
    let rows = seconds.map(|second| format!("{},iam.amazonaws.com,GetUser,{cells}\n", at(second as i64)));
    format!("eventtime,eventsource,eventname,{header}\n{}", rows.collect::<String>())
}

/// Two calls in each of a hundred seconds, seven seconds apart.
fn seconds() -> impl Iterator<Item = f64> {
    every(7.0, 0..700).flat_map(|second| [second; 2])
}

fn events() -> String {
    lines(calls("x", "iam.GetUser", seconds()).into_iter().map(|call| in_session(call, "sync", "nightly")))
}

/// The totals after ingesting both at once, and one after the other in each order and then the first again.
fn totals(one: &str, other: &str, code: i32) -> [u64; 3] {
    [&["a b"][..], &["a", "b", "a"], &["b", "a", "b"]].map(|ingests| {
        let scratch = Scratch::new();
        scratch.write("a", one).write("b", other);
        let ingest = |inputs: &&str| {
            // Otherwise the ledger would spare the reading.
            std::fs::remove_dir_all(scratch.path(".apihog/ledger")).ok();
            scratch.run(&format!("ingest {inputs}")).code
        };
        assert_eq!(ingests.iter().map(ingest).max(), Some(code), "{ingests:?} of {}", &one[..99]);
        scratch.run("store verify").exits(0);
        scratch.total("")
    })
}

#[test]
fn a_row_with_no_id_counts_once_beside_its_own_event_or_under_other_columns() {
    let failures = lines(
        calls("sync", "iam.GetUser", seconds()).into_iter().map(|it| with(it, json!({"errorCode": "NoSuchEntity"}))),
    );
    let copies = [
        events(),
        failures,
        table("username,sourceipaddress", "sync,192.0.2.1", seconds()),
        table("useragent", "sync/1.0", seconds()),
        table("username,errorcode", "sync,AccessDenied", seconds()),
        table("username,awsregion", "sync,us-east-1", seconds().step_by(2)),
    ];
    for copy in copies {
        assert_eq!(totals(&table("username", "sync", seconds()), &copy, 0), [200; 3], "{}", &copy[..99]);
    }
    assert_eq!(totals(&table("username", "nightly", seconds()), &events(), 0), [200; 3]);
}

#[test]
fn rows_that_differ_in_anything_that_both_tell_are_other_calls() {
    let others = [
        table("username,errorcode", "backup,", seconds()),
        table("username,errorcode", "sync,AccessDenied", seconds()),
        table("username,errorcode", "sync,", seconds().map(|second| second + 1.0)),
        table("username,errorcode,awsregion", "sync,,us-east-1", seconds().map(|second| second + 700.0)),
    ];
    for other in others {
        assert_eq!(totals(&table("username,errorcode", "sync,", seconds()), &other, 0), [400; 3], "{}", &other[..99]);
    }
}

#[test]
fn rows_that_may_be_the_same_calls_at_other_times_are_left_out_with_exit_code_3() {
    let to_the_minute = table("username", "sync", seconds().map(|second| (second / 60.0).floor() * 60.0));
    let shifted = table("username", "sync", seconds().map(|second| second + 2.0));
    assert_eq!([totals(&to_the_minute, &events(), 3), totals(&shifted, &events(), 3)], [[200; 3]; 2]);
    let saved_again = table("username", "sync", seconds().map(|second| (second / 60.0).floor() * 60.0));
    assert_eq!(totals(&table("username", "sync", seconds()), &saved_again, 3), [200; 3]);
    let scratch = Scratch::new();
    scratch.write("a.csv", shifted).write("b.json", events());
    scratch.run("top a.csv b.json").exits(3).says("left out 200 rows of a.csv: another input").says("with its ids");
}

#[test]
fn ingesting_again_with_an_account_names_the_same_calls() {
    let scratch = Scratch::new();
    scratch.write("a.csv", table("username", "sync", seconds())).run("ingest a.csv").exits(0);
    scratch.run(&format!("ingest a.csv --account {ACCOUNT}")).exits(0);
    assert_eq!(scratch.split("", "account"), json!({ACCOUNT: 200}));
}

#[test]
fn an_azure_call_counts_once_in_the_portals_csv_and_in_json() {
    let machine = "/subscriptions/s1/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/v";
    let record = |number: i64| {
        json!({"time": at(number * 60), "operationName": "MICROSOFT.COMPUTE/VIRTUALMACHINES/WRITE", "category": "Administrative",
            "resultType": "Success", "correlationId": format!("c{number}"), "caller": "bot", "resourceId": machine.to_uppercase()})
    };
    let header =
        "Correlation id,Operation name,Status,Event category,Level,Time,Subscription,Event initiated by,Resource\n";
    let row = |number: i64| {
        format!(
            "c{number},Create or Update Virtual Machine,Succeeded,Administrative,Informational,{},s1,bot,{machine}\n",
            at(number * 60)
        )
    };
    let portal = header.to_owned() + &(0..25).map(row).collect::<String>();
    assert_eq!(totals(&portal, &lines((0..20).map(record)), 0), [25; 3]);
}

#[test]
fn rows_of_one_second_whose_fractions_differ_are_other_calls() {
    let at_fraction = |fraction: &str| table("username", "sync", seconds()).replace("Z,", &format!("{fraction}Z,"));
    assert_eq!(totals(&at_fraction(".100123"), &at_fraction(".600123"), 0), [400; 3]);
    assert_eq!(totals(&at_fraction(".600123"), &at_fraction(""), 0), [200; 3]);
}

#[test]
fn an_export_that_has_a_calls_id_and_lacks_other_columns_does_not_double_it() {
    let ten = |header: &str, row: &dyn Fn(i64) -> String| {
        format!("{header}\n") + &(0..10).map(|it| row(it) + "\n").collect::<String>()
    };
    let request = |number: i64| {
        let object = json!({"objectRef": {"resource": "deployments", "apiGroup": "apps"}});
        with(audit(number as u64, number, "sync", "list deployments", 200), object)
    };
    let header = "requestReceivedTimestamp,auditID,verb,user.username,objectRef.resource";
    let export = ten(header, &|number| format!("{},{},list,sync,deployments", at(number), uuid(number as u64)));
    assert_eq!(totals(&export, &lines((0..10).map(request)), 0), [10; 3]);

    let activity = |number: i64| {
        json!({"time": at(number), "operationName": "MICROSOFT.COMPUTE/DISKS/WRITE", "category": "Administrative", "resultType": "Success",
            "correlationId": format!("c{number}"), "caller": "bot", "resourceId": "/SUBSCRIPTIONS/S1/DISKS/D"})
    };
    let header = "TimeGenerated,OperationNameValue,ActivityStatusValue,Caller,SubscriptionId,CorrelationId";
    let export =
        ten(header, &|number| format!("{},MICROSOFT.COMPUTE/DISKS/WRITE,Success,bot,s1,c{number}", at(number)));
    assert_eq!(totals(&export, &lines((0..10).map(activity)), 0), [10; 3]);

    let entry = |number: i64| {
        json!({"insertId": format!("i{number}"), "timestamp": at(number).replace('Z', ".123456Z"), "logName": "projects/p1/logs/cloudaudit.googleapis.com%2Factivity",
            "protoPayload": {"serviceName": "compute.googleapis.com", "methodName": "v1.compute.disks.get", "authenticationInfo": {"principalEmail": "bot@p1.test"}}})
    };
    let header = "timestamp,insertId,protoPayload.serviceName,protoPayload.methodName,protoPayload.authenticationInfo.principalEmail";
    let export = ten(header, &|number| {
        format!("{},i{number},compute.googleapis.com,v1.compute.disks.get,bot@p1.test", at(number))
    });
    assert_eq!(totals(&export, &lines((0..10).map(entry)), 0), [10; 3]);
}
