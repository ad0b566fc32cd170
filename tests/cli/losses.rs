//! Ways in which calls, or the news that they have stopped, could be lost in silence.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{ACCOUNT, Scratch, at, event, lines};

const SOURCE: &str = "[[source]]\nname = 'trail'\nurl = 'logs'\n";
const DAY: i64 = 86_400;

fn steady(seconds: impl Iterator<Item = i64>) -> String {
    lines(seconds.map(|second| event(second as u64 + 1, second, "builder", "iam.GetUser")))
}

fn set_modified(scratch: &Scratch, name: &str, since_1970: i64) {
    let file = std::fs::File::options().append(true).open(scratch.path(name)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(since_1970 as u64)).unwrap();
}

/// Each list of hours and their calls is one export, a day newer than the one before.
fn exports(nights: &[Vec<(i64, u64)>]) -> Scratch {
    let scratch = Scratch::new();
    for (night, hours) in (20_000..).zip(nights) {
        let rows: String =
            hours.iter().map(|(hour, calls)| format!("{},{ACCOUNT},GetUser,{calls}\n", at(hour * 3600))).collect();
        let name = format!("logs/{night}.csv");
        set_modified(scratch.write(&name, format!("hour,account,eventname,count\n{rows}")), &name, night * DAY);
    }
    scratch
}

#[test]
fn late_rows_displace_no_earlier_export_and_are_told_of() {
    let day = |day: i64| (24 * day..24 * (day + 1)).map(|hour| (hour, 1000));
    let scratch = exports(&[day(0).collect(), day(1).collect(), day(2).chain([(3, 1), (47, 300)]).collect()]);
    let ran = scratch.run("analyze logs --format json").says("Left out: 1 call from").says("Left out: 300 calls from");
    assert_eq!(ran.json()["total_calls"], 72_000);
    assert_eq!(scratch.split("logs --since 25h", "operation"), json!({"GetUser": 25_000}));
    let corrected = exports(&[day(0).collect(), day(0).map(|(hour, _)| (hour, 500)).collect()]);
    assert_eq!(corrected.total("logs"), 12_000, "a whole export still replaces one with duplicates");
}

#[test]
fn a_record_from_the_future_keeps_no_source_fresh_and_moves_no_window() {
    let scratch = Scratch::new();
    scratch.write("apihog.toml", SOURCE).write("logs/a.json", steady((0..3 * DAY).step_by(3600).chain([9000 * DAY])));
    scratch.run(&format!("run --now {}", at(3 * DAY))).exits(0);
    scratch.run(&format!("run --now {}", at(19 * DAY))).exits(3).says("is stale");
    let ran =
        scratch.run(&format!("analyze --now {} --format json", at(19 * DAY))).says("in the future").says("16 days old");
    assert_eq!(ran.json()["total_calls"], 48);
}

#[test]
fn a_retention_in_minutes_is_refused_and_a_run_says_what_it_pruned() {
    let (scratch, run) = (Scratch::new(), format!("run --now {}", at(3 * DAY)));
    scratch.write("logs/a.json", steady((0..3 * DAY).step_by(3600))).run("ingest logs").exits(0);
    scratch.run("store prune --keep-calls 3m").exits(2).says("m is minutes");
    scratch
        .write("apihog.toml", format!("retention.rollups = '12m'\n{SOURCE}"))
        .run(&run)
        .exits(2)
        .says("m is minutes");
    scratch.write("apihog.toml", format!("retention.calls = '2d'\n{SOURCE}"));
    scratch.run(&run).exits(0).says("pruned single calls from before 2026-03-02: 24 files");
    assert_eq!(scratch.total("--since 30d"), 72);
}

#[test]
fn a_new_file_with_an_old_date_is_read() {
    let scratch = Scratch::new();
    scratch.write("logs/a.json", steady(0..10)).run("ingest logs").exits(0);
    scratch.run(&format!("store prune --keep-rollups 400d --now {}", at(DAY))).exits(0);
    set_modified(scratch.write("logs/b.json", steady(10..60)), "logs/b.json", 3652 * DAY);
    assert_eq!(scratch.json("ingest logs")["stored"], 50);
}

#[test]
fn a_quote_that_is_not_closed_is_named() {
    for stray in [&[1][..], &[1, 500]] {
        let agent = |row: i64| if stray.contains(&row) { "\"boto3" } else { "boto3" };
        let rows: String = (0..1000).map(|row| format!("{},id{row},DescribeVpcs,{}\n", at(row), agent(row))).collect();
        let scratch = Scratch::new();
        scratch.write("a.csv", format!("eventtime,eventid,eventname,useragent\n{rows}"));
        scratch.run("ingest a.csv").exits(2).says("line 3: a quote is not closed");
    }
}

#[test]
fn a_value_past_a_limit_is_told_the_limit() {
    let scratch = Scratch::new();
    scratch.write(
        "a.csv",
        format!("hour,eventname,count\n{0},A,9\n{0},B,9000000000000\n1999-12-31T23:00:00Z,C,1\n", at(0)),
    );
    scratch.run("ingest a.csv").exits(3).says("past the limit of 1,000,000,000,000").says("the years 2000 to 2099");
    for rate in ["nan", "-1", "0"] {
        scratch.write("limits.toml", format!("[[limit]]\noperations = ['a.*']\nper_second = {rate}"));
        scratch.write("apihog.toml", "limits = 'limits.toml'").run("analyze").exits(2).says("must be a number above 0");
    }
}

#[test]
fn no_query_crashes() {
    let scratch = Scratch::new();
    scratch.write("a.json", steady(0..3)).run("ingest a.json").exits(0);
    let sql = |condition: String| {
        scratch.run(&format!("sql \"SELECT count(*) AS n FROM calls WHERE {condition}\" --format json"))
    };
    sql("time + interval '999999999 years' > time".into()).exits(2).says("the query failed");
    sql(vec!["calls = 1"; 2000].join(" OR ")).exits(2).says("limit of 1,500 names and operators");
    assert_eq!(sql(vec!["calls = 1"; 490].join(" OR ")).exits(0).json()[0]["n"], 3);
    assert_eq!(sql(format!("calls{} > 0", " + 1".repeat(200))).exits(0).json()[0]["n"], 3);
    assert_eq!(sql(format!("calls IN ({})", vec!["1"; 5000].join(", "))).exits(0).json()[0]["n"], 3);
}

#[cfg(unix)]
#[test]
fn a_recursive_pattern_does_not_follow_links_in_circles() {
    let scratch = Scratch::new();
    scratch
        .write("logs/a.json", steady(0..2))
        .write("logs/deep/er/b.json", steady(2..5))
        .write("logs/c.txt", steady(5..9));
    ["logs/deep/up", "logs/deep/er/up"]
        .iter()
        .for_each(|link| std::os::unix::fs::symlink("..", scratch.path(link)).unwrap());
    std::os::unix::fs::symlink("gone", scratch.path("logs/deep/latest")).unwrap();
    for (pattern, files) in [("logs/**/*.json", 2), ("logs//**/*.json", 2), ("**/b.json", 1), ("./l*/**/er", 1)] {
        assert_eq!(
            scratch.run(&format!("ingest '{pattern}' --store .{} --format json", pattern.len())).exits(0).json()["files_read"],
            files,
            "{pattern}"
        );
    }
}

#[test]
fn a_list_that_starts_with_a_colon_is_a_bad_record_and_no_endless_search() {
    Scratch::new().write("a.json", r#"{"Records": [:1, "eventName"#).run("top a.json").exits(3).says("malformed JSON");
}
