//! Figures that mean one thing wherever they are shown.

use serde_json::json;

use crate::support::{Scratch, at, audit, lines, sole};
use crate::world::{AFTER, ALWAYS, BEFORE, HOURS, ONSET, READ, World, healthy};

#[test]
fn the_past_and_the_target_are_stated_as_they_were() {
    let sporadic = healthy()
        .add("batch/main", READ, 3000.0, [20, 90, 150].into_iter())
        .add("batch/main", READ, 20_000.0, AFTER)
        .analyze();
    let normal = sole(&sporadic)["normal"].as_str().unwrap();
    assert!(normal.contains(" in all in the 11 days before, and at most "), "{normal}");
    let mut world = healthy();
    world.add("other/main", READ, 100.0, BEFORE).add("other/main", READ, 250.0, AFTER).add(
        "looper/main",
        READ,
        40_000.0,
        AFTER,
    );
    let report = world.analyze();
    let total = sole(&report)["fixed_when"]
        .as_str()
        .unwrap()
        .split_once("together to about ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap();
    assert!((85..115).contains(&total.parse().unwrap()), "{total}");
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
