//! Counts are never split, and never added to another description of the same time.

use serde_json::json;

use crate::support::{ACCOUNT, Scratch, at, event, nightly, records};

fn snapshot(calls: u64) -> String {
    format!("username,eventsource,eventname,count\nsync,iam.amazonaws.com,GetUser,{calls}\n")
}

fn hourly(hours: std::ops::Range<i64>, calls: u64) -> String {
    let rows: String =
        hours.map(|hour| format!("{},{ACCOUNT},sync,iam.amazonaws.com,GetUser,{calls}\n", at(hour * 3600))).collect();
    format!("hour,recipientaccountid,username,eventsource,eventname,count\n{rows}")
}

#[test]
fn a_snapshot_is_dated_by_flag_then_name_and_the_report_says_what_was_assumed() {
    let scratch = Scratch::new();
    scratch
        .write("calls-20260318.csv", snapshot(5))
        .run("analyze calls-20260318.csv")
        .says("taken as the 24 h to 2026-03-18 00:00Z");
    let report = scratch.json("analyze calls-20260318.csv --period 48h --as-of 2026-03-20T06:00:00Z");
    assert_eq!(
        json!([report["window"], report["notes"]]),
        json!([{"start": "2026-03-18T06:00:00Z", "end": "2026-03-20T06:00:00Z"}, []])
    );
    let piped = scratch
        .feed("analyze - --now 2026-04-01T09:30:00Z --format json", &std::fs::read(nightly("2019-03-18")).unwrap())
        .exits(0)
        .json();
    assert_eq!(json!([piped["window"]["end"], piped["total_calls"]]), json!(["2026-04-01T09:00:00Z", 1_062_026]));
}

#[test]
fn a_window_widens_to_whole_snapshots() {
    let scratch = Scratch::new();
    let ran = scratch
        .write("a-2026-03-18.csv", snapshot(2400))
        .run("analyze a-2026-03-18.csv --since 6h --format json")
        .says("widened");
    assert_eq!(ran.json()["total_calls"], 2400);
    assert_eq!(scratch.split("a-2026-03-18.csv", "hour"), json!({"-": 2400}));
}

#[test]
fn overlapping_snapshots_are_not_added_unless_the_overlap_is_slight() {
    let scratch = Scratch::new();
    for (day, calls) in [(16, 1), (17, 10), (18, 100)] {
        scratch.write(&format!("nights/a-2026-03-{day}.csv"), snapshot(calls));
    }
    assert_eq!(
        ["24h", "25h", "48h"].map(|period| scratch.total(&format!("nights --period {period}"))),
        [111, 111, 101]
    );
    scratch.run("analyze nights --period 48h").says("Left out: 10 calls");
}

#[test]
fn last_nights_bytes_are_not_a_new_night_in_either_order() {
    for order in [["a-2026-03-17.csv", "a-2026-03-18.csv"], ["a-2026-03-18.csv", "a-2026-03-17.csv"]] {
        let scratch = Scratch::new();
        order.iter().for_each(|name| _ = scratch.write(name, snapshot(7)).run(&format!("ingest {name}")).exits(0));
        let report = scratch.json("analyze");
        assert_eq!(json!([report["total_calls"], report["window"]["end"]]), json!([7, "2026-03-17T00:00:00Z"]));
    }
}

#[test]
fn newer_hourly_counts_replace_the_hours_that_they_cover() {
    let scratch = Scratch::new();
    let ran = scratch
        .write("export-1.csv", hourly(0..4, 10))
        .write("export-2.csv", hourly(2..6, 11))
        .run("analyze export-2.csv export-1.csv --format json");
    assert_eq!(json!([ran.json()["total_calls"], ran.json()["notes"]]), json!([64, []]));
    let backfill = std::fs::File::options()
        .append(true)
        .open(scratch.write("export-3.csv", hourly(1..2, 500)).path("export-3.csv"));
    backfill.unwrap().set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1)).unwrap();
    assert_eq!(scratch.total("export-*.csv"), 554);
}

#[test]
fn an_older_export_that_wins_a_tie_is_not_said_to_have_more_calls() {
    let scratch = Scratch::new();
    let by_minute: String =
        (0..120).map(|minute| format!("{},{ACCOUNT},sync,iam.amazonaws.com,GetUser,1\n", at(minute * 60))).collect();
    scratch.write("old.csv", format!("minute,recipientaccountid,username,eventsource,eventname,count\n{by_minute}"));
    let older = std::fs::File::open(scratch.path("old.csv")).unwrap();
    older.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(60)).unwrap();
    scratch.write("new.csv", hourly(0..2, 60));
    let ran = scratch.run("analyze old.csv new.csv --format json").says("counts at least as many");
    assert_eq!(ran.json()["total_calls"], 120);
}

#[test]
fn of_events_and_counts_of_the_same_calls_the_more_complete_stand() {
    let scratch = Scratch::new();
    let events =
        |hours: u64| records((0..hours).map(|hour| event(hour + 1, hour as i64 * 3600 + 60, "sync", "iam.GetUser")));
    scratch.write("a-2026-03-02.csv", snapshot(24)).write("whole.json", events(24)).write("part.json", events(20));
    let total = |events: &str, why: &str| {
        scratch.run(&format!("analyze a-2026-03-02.csv {events} --account {ACCOUNT} --format json")).says(why).json()["total_calls"].clone()
    };
    assert_eq!([total("whole.json", "24 calls of counts"), total("part.json", "20 calls of events")], [24, 24]);

    let report = scratch
        .run("analyze a-2026-03-02.csv part.json --format json")
        .says("Left out of totals: the account `unknown`")
        .json();
    assert_eq!(report["total_calls"], 20);
    assert_eq!(scratch.split("a-2026-03-02.csv part.json", "account"), json!({"unknown": 24, ACCOUNT: 20}));
}

#[test]
fn a_drill_down_is_shown_and_never_stored() {
    let scratch = Scratch::new();
    scratch.write(
        "drill.csv",
        "minute,eventsource,eventname,count,drilldown\n2026-03-18T04:01:00Z,iam.amazonaws.com,GetUser,9,true\n",
    );
    assert_eq!(scratch.split("drill.csv", "minute"), json!({"2026-03-18T04:01:00Z": 9}));
    scratch.run("ingest drill.csv").exits(2).says("never stored");
}

#[test]
fn a_widened_window_takes_in_every_export() {
    let scratch = Scratch::new();
    scratch.write("hourly.csv", hourly(10..13, 10)).write("a-2026-03-02.csv", snapshot(5));
    let calls = scratch.split("hourly.csv a-2026-03-02.csv --since 2026-03-01 --until 2026-03-01T11:00:00Z", "account");
    assert_eq!(calls, json!({"unknown": 5, ACCOUNT: 30}));
}

#[test]
fn what_is_given_later_corrects_what_was_assumed() {
    let scratch = Scratch::new();
    scratch.write("a-2026-03-02.csv", snapshot(5)).run("ingest a-2026-03-02.csv").exits(0);
    scratch.run("ingest a-2026-03-02.csv --as-of 2026-03-04 --period 48h").exits(0);
    assert_eq!(scratch.json("store info")["span"], json!({"start": at(86_400), "end": at(3 * 86_400)}));
    scratch.run(&format!("ingest a-2026-03-02.csv --account {ACCOUNT}")).exits(0);
    assert_eq!(scratch.split("--since 7d", "account"), json!({ACCOUNT: 5}));
}

#[test]
fn diff_compares_a_snapshot_with_hourly_counts() {
    let scratch = Scratch::new();
    scratch.write("a-2026-03-02.csv", snapshot(240_000)).write("after.csv", hourly(24..48, 10));
    assert_eq!(
        scratch.json(&format!("diff a-2026-03-02.csv after.csv --account {ACCOUNT} --at 2026-03-02"))["verdict"],
        "fixed"
    );
}

#[test]
fn a_runaway_whose_caller_gets_another_name_is_not_resolved() {
    let night = |sibling: &str| {
        format!(
            "username,eventsource,eventname,count\npruner-x7k2p,iam.amazonaws.com,GetUser,500000\nbuilder,iam.amazonaws.com,GetUser,90\n{sibling}"
        )
    };
    let scratch = Scratch::new();
    scratch.write("apihog.toml", "[[source]]\nname = 'nightly'\nurl = 'in'").write("in/a-2026-03-02.csv", night(""));
    scratch.run("run --now 2026-03-02T06:00:00Z").exits(0).says("new CRITICAL");
    scratch.write("in/a-2026-03-03.csv", night("pruner-9qq4z,iam.amazonaws.com,GetUser,1"));
    assert_eq!(scratch.run("run --now 2026-03-03T06:00:00Z").exits(0).out, "");
}

#[test]
fn a_few_late_calls_in_a_daily_export_do_not_replace_the_hours_of_their_day() {
    let header = "day,recipientaccountid,username,eventsource,eventname,count";
    for (daily, total) in [(600, 120_000), (120_600, 120_600)] {
        let scratch = Scratch::new();
        scratch.write("first.csv", hourly(0..24, 5000));
        let first = std::fs::File::options().write(true).open(scratch.path("first.csv")).unwrap();
        first.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(60)).unwrap();
        scratch.write("second.csv", format!("{header}\n2026-03-01,{ACCOUNT},sync,iam.amazonaws.com,GetUser,{daily}\n"));
        assert_eq!(scratch.total("first.csv second.csv"), total);
    }
}

#[test]
fn an_export_of_pruned_days_is_not_said_to_be_stored() {
    let scratch = Scratch::new();
    scratch.write("new.csv", hourly(240..241, 5)).run("ingest new.csv").exits(0);
    scratch.run("store prune --keep-rollups 3d --now 2026-03-12").exits(0);
    scratch.write("old.csv", hourly(0..24, 5)).run("ingest old.csv").exits(0).says("not stored");
}
