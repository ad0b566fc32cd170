//! Figures that mean one thing wherever they are shown.

use serde_json::json;

use crate::support::{Scratch, at, audit, calls, event, every, lines, sole, uuid, with};
use crate::world::{AFTER, ALWAYS, BEFORE, HOURS, ONSET, READ, World, healthy};

#[test]
fn the_first_call_cited_for_a_failing_loop_is_one_that_failed() {
    let denied_at = |second: i64| {
        with(event(second as u64, second, "worker", "ssm.GetParameter"), json!({"errorCode": "AccessDenied"}))
    };
    let log = [
        calls("signer", "kms.Sign", every(10.0, 0..7200)),
        calls("worker", "ssm.GetParameter", every(60.0, 0..3601)),
        (3605..7200).map(denied_at).collect(),
    ];
    let cited = format!("First call to look up: {} at {}", uuid(3605), at(3605));
    Scratch::new().write("log.json", lines(log.concat())).run("analyze log.json --format json").says(&cited);
}

#[test]
fn a_rate_of_the_last_hours_is_set_against_what_is_usual_at_those_hours() {
    let is_late = |hour: &i64| (hour - HOURS).rem_euclid(24) >= 20;
    let mut world = healthy();
    world.add("app/main", READ, 100.0, ALWAYS).add("app/main", READ, 500.0, ALWAYS.filter(|hour| !is_late(hour)));
    world.add("app/main", READ, 5000.0, AFTER).add("app/main", READ, 25_000.0, AFTER.filter(|hour| !is_late(hour)));
    let report = world.analyze();
    let summary = sole(&report)["summary"].as_str().unwrap();
    let usual: f64 = summary.split_once("(usually ").unwrap().1.split(')').next().unwrap().parse().unwrap();
    assert!(usual < 300.0 && sole(&report)["expected_per_hour"].as_f64() > Some(400.0), "{summary}");
}

#[test]
fn a_sporadic_past_is_given_as_a_total_and_not_as_a_rate() {
    let report = healthy()
        .add("batch/main", READ, 3000.0, [20, 90, 150].into_iter())
        .add("batch/main", READ, 20_000.0, AFTER)
        .analyze();
    let normal = sole(&report)["normal"].as_str().unwrap();
    assert!(normal.ends_with(" calls in all in the 11 days before"), "{normal}");
}

#[test]
fn a_finding_gives_one_rate_and_one_usual_level_in_all_its_sentences() {
    let mut world = healthy();
    world.add("looper/main", READ, 100.0, BEFORE).add("looper/main", READ, 40_000.0, AFTER);
    // It has slowed of late, so its average is not its rate.
    world.add("looper/main", READ, 120_000.0, ONSET..ONSET + 10);
    let report = world.analyze();
    let sentence = |key: &str| sole(&report)[key].as_str().unwrap().to_owned();
    let figure_after = |lead: &str, key: &str| {
        let sentence = sentence(key);
        let (_, rest) = sentence.split_once(lead).unwrap_or_else(|| panic!("{sentence}"));
        rest.split([' ', ')']).next().unwrap().to_owned()
    };
    let rate = figure_after("looper makes ", "summary");
    assert!(
        sentence("observed").starts_with(&format!("{rate} calls an hour in the last 3 h (it began ")),
        "{}",
        sentence("observed")
    );
    assert_eq!(sentence("observed").matches("an hour").count(), 1);
    let usual = figure_after("(usually ", "summary");
    assert_eq!(
        [figure_after("it made ", "normal"), figure_after("back to about ", "fixed_when")],
        [usual.clone(), usual]
    );
}

#[test]
fn a_limit_that_is_far_off_is_not_given_as_evidence() {
    let report = healthy().add("looper/main", READ, 5_000.0, AFTER).analyze();
    let evidence = sole(&report)["evidence"].to_string();
    assert!(!evidence.contains("documented limit"), "{evidence}");
    let report = healthy().add("looper/main", READ, 60_000.0, AFTER).analyze();
    assert!(sole(&report)["evidence"].to_string().contains("the documented limit is 20 a second"));
}

#[test]
fn members_are_those_at_work_at_a_time() {
    let mut world = World::empty(1);
    for hour in HOURS - 48..HOURS {
        world.add(&format!("pod/session-{hour}"), READ, 50.0, hour..(hour + 2).min(HOURS));
    }
    let row = &world.analyze()["accounts"][0]["callers"][0];
    assert_eq!(json!([row["members"], row["members_seen"]]), json!([1, 48]));
    let log = (0..60).map(|number| {
        audit(
            number,
            number as i64,
            if number < 30 { "agent" } else { "" },
            "list pods",
            if number < 30 { 200 } else { 401 },
        )
    });
    assert_eq!(
        Scratch::new().write("a.log", lines(log)).json("analyze a.log")["accounts"][0]["callers"][0]["members"],
        1
    );
}

#[test]
fn after_two_steps_up_normal_is_still_the_level_before_the_first() {
    let steps = |last: std::ops::Range<i64>| {
        let mut world = healthy();
        world.add("looper/main", READ, 200.0, ALWAYS).add("looper/main", READ, 9000.0, HOURS - 70..HOURS);
        world.add("looper/main", READ, 80_000.0, last).add("victim/main", READ, 400.0, ALWAYS).save()
    };
    let report = steps(AFTER).json("analyze calls.csv --since 48h");
    assert!((150.0..260.0).contains(&sole(&report)["expected_per_hour"].as_f64().unwrap()), "{report:#}");
    let diff = |hour: i64| {
        steps(ONSET..ONSET + 10).json(&format!(
            "diff calls.csv --at {} --since {} --where operation={READ}",
            at(hour * 3600),
            at((hour - 10) * 3600)
        ))
    };
    assert_eq!(diff(ONSET + 10)["verdict"], "reduced");
    // What got worse is named, though another caller was busier before.
    assert_eq!(diff(HOURS - 70)["operations"][0]["callers"][0]["caller"], "looper");
}
