//! What lowers a finding, what must not, and when "Nothing looks wrong" is earned.

use serde_json::{Value, json};

use crate::support::{alerting, at, sole};
use crate::world::{AFTER, ALWAYS, BEFORE, HOURS, ONSET, READ, World, healthy};

#[test]
fn each_suppression_has_a_name_and_explain_gives_it() {
    type Change = fn(&mut World) -> &mut World;
    let changes: [(&str, &str, Change); 7] = [
        ("schedule", "audit", |world| {
            world.add("audit/main", "iam.GetPolicy", 50_000.0, (ONSET - 168..ONSET - 161).chain(ONSET..ONSET + 7))
        }),
        ("move", "after", |world| {
            world.add("before/main", "sqs.ListQueues", 8000.0, BEFORE).add(
                "after/main",
                "sqs.ListQueues",
                8000.0,
                AFTER,
            )
        }),
        ("person", "admin", |world| {
            world.add("admin/someone@example.com aws-cli/2.1", "iam.GetRole", 20_000.0, HOURS - 4..HOURS)
        }),
        ("old_news", "orders", |world| world.add("orders/main", "ssm.GetParameter", 20_000.0, 50..HOURS)),
        ("burst", "deployer", |world| world.add("deployer/main", "ec2.DescribeVpcs", 30_000.0, ONSET..ONSET + 2)),
        ("too_early", "deployer", |world| world.add("deployer/main", "ec2.DescribeVpcs", 30_000.0, HOURS - 1..HOURS)),
        ("scale_out", "worker", |world| {
            for who in (10..50).map(|worker| format!("worker/i-{worker}")) {
                world.add(&who, "ec2.DescribeTags", 60.0, AFTER).add(&who, "ssm.PutInventory", 20.0, AFTER);
            }
            world
        }),
    ];
    for (suppression, caller, change) in changes {
        let scratch = change(&mut healthy()).save();
        assert_eq!(alerting(&scratch.json("analyze calls.csv --since 48h")), [&Value::Null; 0], "{suppression}");
        let explained = scratch.json(&format!("explain {caller} calls.csv --since 48h"));
        assert_eq!(explained["part_of"][0]["excuse"]["name"], suppression, "{explained:#}");
        assert!(explained["verdicts"][0].as_str().unwrap().starts_with("Not flagged: "));
    }
    healthy().save().run("explain signer calls.csv --since 48h").says("Not flagged for growth: it stayed under");
}

#[test]
fn a_level_that_has_far_outlasted_the_data_before_it_is_old_news_after_a_week() {
    let suppression_from = |hour: i64| {
        let report = healthy().add("signer/main", "kms.Sign", 90_000.0, hour..HOURS).analyze();
        assert_eq!(report["findings"][0]["culprit"]["caller"], "signer");
        report["findings"][0]["excuse"]["name"].clone()
    };
    assert_eq!([15, 80, 100].map(suppression_from), [json!("old_news"), json!("old_news"), Value::Null]);
}

#[test]
fn a_suppression_needs_evidence_of_its_own() {
    let stopped_elsewhere = |agent: &str, rate: f64| {
        let mut world = healthy();
        world.add("orders/main orderer/1.0", "ssm.GetParameter", 8000.0, AFTER).in_account("444455556666");
        let report = world
            .add("signer/main", "kms.Sign", 900.0, ALWAYS)
            .add(&format!("old/main {agent}"), "ssm.GetParameter", rate, BEFORE)
            .analyze();
        alerting(&report).iter().any(|it| it["culprit"]["caller"] == "orders")
    };
    let flagged = [("orderer/1.0", 8000.0), ("orderer/1.0", 3500.0), ("other/1.0", 8000.0)];
    assert_eq!(flagged.map(|(agent, rate)| stopped_elsewhere(agent, rate)), [false, true, true]);
    // A script on the command line is no person, and a runaway that changes its name is still a runaway.
    let script = healthy()
        .add("cron/main aws-cli/2.15.0", READ, 500.0, ALWAYS)
        .add("cron/main aws-cli/2.15.0", READ, 20_000.0, HOURS - 8..HOURS)
        .analyze();
    assert_eq!(sole(&script)["culprit"]["caller"], "cron");
    let renamed = healthy()
        .add("first/main", READ, 500.0, BEFORE)
        .add("first/main", READ, 20_000.0, ONSET - 4..ONSET)
        .add("second/main", READ, 20_000.0, AFTER)
        .analyze();
    assert!(alerting(&renamed).iter().any(|it| it["culprit"]["caller"] == "second" && it["ongoing"] == true));
}

#[test]
fn nothing_looks_wrong_is_earned() {
    let verdict = |world: &World, since: &str| {
        world.save().json(&format!("analyze calls.csv --since {since}"))["verdict"].clone()
    };
    assert_eq!(verdict(&healthy(), "48h"), "Nothing looks wrong.");
    let young = verdict(healthy().add("deployer/main", "ec2.DescribeVpcs", 300_000.0, HOURS - 1..HOURS), "1h");
    assert!(young.as_str().unwrap().starts_with("No alarm, but deployer is at "), "{young}");
    let throttled =
        verdict(healthy().add("deployer/main", "ec2.DescribeVpcs:Throttling", 400.0, HOURS - 1..HOURS), "48h");
    assert!(throttled.as_str().unwrap().contains("newly throttled"), "{throttled}");
    let short = verdict(&World::healthy(1, 0..HOURS - 3), "48h");
    assert!(short.as_str().unwrap().contains("Not checked: growth"), "{short}");
}

#[test]
fn what_is_healthy_or_tiny_raises_nothing() {
    let mut first_days = World::healthy(1, 0..HOURS - 48);
    first_days.add("office/main", READ, 100.0, ALWAYS).add(
        "office/main",
        READ,
        9000.0,
        ALWAYS.filter(|hour| (8..18).contains(&(hour % 24))),
    );
    let mut first_morning = World::healthy(1, 0..HOURS - 18);
    for hour in HOURS - 18..HOURS {
        first_morning.add(
            "office/main",
            READ,
            200.0 * 1.7f64.powi((hour - HOURS + 10).clamp(0, 7) as i32),
            hour..hour + 1,
        );
    }
    let mut tiny = World::empty(1);
    tiny.add("keeper/main", "kms.Sign", 2.0, ALWAYS).add("developer/main", READ, 10.0, HOURS - 60..HOURS);
    for (name, world) in [("first days", first_days), ("first morning", first_morning), ("tiny", tiny)] {
        assert_eq!(alerting(&world.analyze()), [&Value::Null; 0], "{name}");
    }
}

#[test]
fn a_growing_run_of_failures_stays_reported() {
    for hours in 6..20 {
        let mut world = healthy();
        for hour in 0..hours {
            let at = HOURS - hours + hour;
            world.add("deployer/main", "ec2.CreateVpc:VpcLimitExceeded", 30.0 + 12.0 * hour as f64, at..at + 1);
        }
        assert_eq!(sole(&world.analyze())["onset"], at((HOURS - hours) * 3600), "after {hours} hours");
    }
}
