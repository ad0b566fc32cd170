//! `apihog calls`, and whole values in a pipe.

use serde_json::{Value, json};

use crate::support::{Scratch, at, audit, calls, event, every, gzip, lines, nightly, records, sole, uuid, with};
use crate::triggers::{END, change, reads_secret};
use crate::world::READ;

fn incident() -> Scratch {
    let log = reads_secret().into_iter().chain([change("secretsmanager.DeleteSecret", json!({"secretId": "prod/db"}))]);
    let scratch = Scratch::new();
    scratch.write("a.json", lines(log)).run("ingest a.json").exits(0);
    scratch
}

fn column(calls: &Value, key: &str) -> Vec<String> {
    calls.as_array().unwrap().iter().map(|call| call[key].as_str().unwrap_or("-").to_owned()).collect()
}

#[test]
fn calls_are_listed_newest_first_by_any_dimension() {
    let scratch = incident();
    let newest = scratch.json("calls --where caller=worker");
    assert_eq!(column(&newest, "time"), Vec::from_iter((1..=20).map(|back| at(END - back))));
    assert_eq!(newest[0]["request"], "secretId");
    for (filter, calls) in [("outcome=ok --where session=resize", 198), ("resource=prod/db --where access=write", 1)] {
        assert_eq!(column(&scratch.json(&format!("calls --where {filter} --limit 0")), "id").len(), calls, "{filter}");
    }
    for format in ["text", "csv", "markdown"] {
        scratch.run(&format!("calls --format {format}")).says("ResourceNotFoundException");
    }
    scratch.run("calls --where caller=nobody").exits(0).says("No stored call matches.");
}

#[test]
fn a_finding_and_an_event_id_pick_their_calls() {
    let scratch = incident();
    let found = sole(&scratch.json("analyze")).clone();
    for inputs in ["", "a.json"] {
        let own = scratch.json(&format!("calls {} {inputs} --limit 0", found["id"].as_str().unwrap()));
        assert_eq!(column(&own, "error"), vec!["ResourceNotFoundException"; 1800]);
        let trigger = scratch.json(&format!("calls {} {inputs}", found["trigger"]["id"].as_str().unwrap()));
        assert_eq!(column(&trigger, "operation"), ["secretsmanager.DeleteSecret"]);
    }
    scratch.run("calls abc123").exits(2).says("there is no finding `abc123`");
    scratch.run("calls missing.json").exits(2).says("`missing.json` matches no file, finding or event id");
}

#[test]
fn an_event_id_is_found_outside_the_usual_window() {
    let scratch = Scratch::new();
    scratch
        .write("a.json", records([event(1, 0, "old", READ), event(2, 9 * 86_400, "new", READ)]))
        .run("ingest a.json");
    assert_eq!(column(&scratch.json(&format!("calls {}", uuid(1))), "caller"), ["old"]);
}

#[test]
fn explain_points_to_calls_and_shows_the_commonest_requests() {
    let scratch = incident();
    scratch.run(&format!("explain {}", uuid(7))).exits(2).says(&format!("apihog calls {}", uuid(7)));
    scratch.run("explain prod/db").exits(2).says("apihog calls --where 'resource=*prod/db'");
    scratch.run("explain worker").says("request secretId 100%");
}

#[test]
fn counts_say_that_they_have_no_calls_to_list() {
    Scratch::new().run(&format!("calls {}", nightly("2019-03-21"))).exits(0).says("stored only as counts");
}

#[test]
fn raw_gives_the_original_record_from_any_container_without_its_token() {
    let response =
        |token: &str| json!({"credentials": {"sessionToken": token, "expiration": "Oct 27, 2022, 6:29:06 AM"}});
    let record = |token: &str| {
        with(event(1, 0, "app", "sts.AssumeRole"), json!({"responseElements": response(token), "n": 1.50}))
    };
    let original = record("IQoJb3/hunter2+x==");
    let wrapped = json!({"Events": [{"EventId": uuid(1), "CloudTrailEvent": original.to_string()}]});
    let scratch = Scratch::new();
    scratch.write("native.json.gz", gzip(records([original.clone(), event(2, 0, "other", READ)])));
    scratch.write("pretty.json", format!("{original:#}")).write("wrapped.json", wrapped.to_string());
    for input in ["native.json.gz", "pretty.json", "wrapped.json", "-"] {
        let stdin = if input == "-" { original.to_string() } else { String::new() };
        let shown = scratch.feed(&format!("calls {} {input} --raw", uuid(1)), stdin.as_bytes()).exits(0);
        assert_eq!((shown.json(), shown.out.lines().count()), (record("REMOVED"), 1), "{input}");
    }

    let row = format!("{},sts.amazonaws.com,AssumeRole,app,\"{{credentials={{sessiontoken=hunter2, a=b}}}}\"", at(0));
    scratch.write("a.csv", format!("eventtime,eventsource,eventname,username,responseelements\n{row}"));
    assert_eq!(
        scratch.run("calls a.csv --raw").json()["responseelements"],
        "{credentials={sessiontoken=REMOVED, a=b}}"
    );

    let end = audit(1, 0, "app", "watch pods", 200);
    scratch.write("audit.log", lines([end.clone(), with(end.clone(), json!({"stage": "ResponseStarted"}))]));
    assert_eq!(scratch.run("calls audit.log --raw").json(), end);
}

#[test]
fn raw_needs_inputs_and_refuses_redaction() {
    let scratch = incident();
    scratch.run("calls --raw").exits(2).says("--raw needs INPUTs");
    assert_eq!(scratch.run("calls a.json --raw --redact").exits(2).says("--raw cannot be used with --redact").out, "");
    assert!(!scratch.run("calls --where access=write --redact").says("person-").out.contains("silva"));
}

#[test]
fn a_pipe_gets_whole_values() {
    let (name, scratch) = ("long".repeat(40), Scratch::new());
    scratch.write("a.json", records(calls(&name, READ, every(60.0, 0..600))));
    for command in ["analyze", "top", "calls", "sql 'SELECT id, principal, principal_id FROM calls'"] {
        assert!(!scratch.run(&format!("{command} a.json")).says(&name).out.contains('…'), "{command}");
    }
}

#[test]
fn sql_prints_times_in_one_form_and_takes_that_form() {
    let scratch = Scratch::new();
    scratch.write("a.json", records(calls("app", READ, every(60.0, 0..600))));
    let ask = |query: &str| scratch.run(&format!("sql \"{query}\" a.json --format json -q")).exits(0);
    for query in ["SELECT time FROM calls LIMIT 1", "SELECT min(time) AS time FROM calls"] {
        assert_eq!(ask(query).json(), json!([{"time": at(0)}]));
    }
    let (from, to) = (at(60), at(120));
    for condition in [
        format!("time > '{}'", at(420)),
        format!("time BETWEEN '{from}' AND '{to}'"),
        format!("time IN ('{from}', '{to}')"),
    ] {
        let ran = ask(&format!("SELECT sum(calls) AS n FROM calls WHERE {condition}"));
        assert_eq!((ran.json(), &*ran.err), (json!([{"n": 2}]), ""), "{condition}");
    }
}
