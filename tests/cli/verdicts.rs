//! Causes, excuses and wording: one finding for one cause, and figures that mean one thing.

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, at, audit, event, lines, loud, nightly, records};
use crate::world::{AFTER, ALWAYS, BEFORE, HOURS, ONSET, World};

const READ: &str = "ec2.DescribeInstances";
const THROTTLED: &str = "ec2.DescribeInstances:Client.RequestLimitExceeded";

#[track_caller]
fn sole(report: &Value) -> &Value {
    let [finding] = loud(report)[..] else { panic!("{:#}", report["findings"]) };
    finding
}

fn healthy() -> World {
    World::healthy(1, 0..0)
}

/// Calls of `user` at these seconds, each with an id of its own.
fn calls(user: &str, operation: &str, seconds: impl Iterator<Item = f64>) -> Vec<Value> {
    let first = user.bytes().chain(operation.bytes()).map(u64::from).sum::<u64>() << 24;
    (first..).zip(seconds).map(|(number, second)| event(number, second as i64, user, operation)).collect()
}

fn every(gap: f64, seconds: std::ops::Range<i64>) -> impl Iterator<Item = f64> {
    (0..)
        .map(move |number| seconds.start as f64 + f64::from(number) * gap)
        .take_while(move |it| *it < seconds.end as f64)
}

#[test]
fn a_runaway_that_halves_its_victim_is_no_rename_and_the_victim_hears_of_it() {
    let mut world = healthy();
    world.add("looper/main", READ, 500.0, BEFORE).add("looper/main", READ, 50_000.0, AFTER);
    world.add("builder/main", READ, 40_000.0, BEFORE).add("builder/main", READ, 20_000.0, AFTER);
    let scratch =
        world.add("looper/main", THROTTLED, 20_000.0, AFTER).add("builder/main", THROTTLED, 40_000.0, AFTER).save();
    let report = scratch.json("analyze calls.csv --since 48h");
    let found = sole(&report);
    assert_eq!(json!([found["culprit"], found["victims"][0]["caller"]]), json!([{"caller": "looper"}, "builder"]));
    // Throttled calls are in every figure, and are labelled.
    let row = report["accounts"][0]["callers"].as_array().unwrap().iter().find(|it| it["caller"] == "looper").unwrap();
    assert_eq!(found["throttled"], row["throttled"]);
    assert!(found["observed"].as_str().unwrap().contains("of them throttled"));
    scratch
        .run("explain builder calls.csv --since 48h")
        .says("A likely victim of looper, which is draining its bucket");
    scratch.run("analyze calls.csv --since 48h --where caller=builder --fail-on critical").exits(1);
}

#[test]
fn a_caller_that_began_after_the_throttling_did_not_cause_it() {
    let mut world = healthy();
    world.add("builder/main", READ, 40_000.0, BEFORE).add("builder/main", READ, 20_000.0, AFTER);
    let report = world
        .add("builder/main", THROTTLED, 40_000.0, AFTER)
        .add("late/main other/1.0", READ, 30_000.0, ONSET + 9..HOURS)
        .analyze();
    let kinds: Vec<_> =
        loud(&report).iter().map(|it| json!([it["kind"], it["victims"].as_array().unwrap().len()])).collect();
    assert_eq!(json!(kinds), json!([["runaway", 0], ["throttling", 1]]));
}

#[test]
fn a_relapse_is_dated_from_its_latest_episode_at_any_window() {
    let scratch = healthy()
        .add("deployer/main", "ec2.DescribeVpcs", 20_000.0, (HOURS - 44..HOURS - 30).chain(HOURS - 8..HOURS))
        .save();
    let figures = ["1h", "48h", "30d"].map(|since| {
        let report = scratch.json(&format!("analyze calls.csv --since {since}"));
        json!(["id", "onset", "ongoing", "per_hour", "expected_per_hour"].map(|key| &sole(&report)[key]))
    });
    assert_eq!([&figures[0], &figures[2]], [&figures[1]; 2]);
    assert_eq!(json!([figures[0][1], figures[0][2]]), json!([at((HOURS - 8) * 3600), true]));
}

/// Eight accounts, of which the first six take a bad release an hour apart, each under a role of its own.
fn bad_release() -> World {
    let mut world = healthy();
    for (number, team) in (0..).zip(["ads", "data", "search", "billing", "mobile", "maps", "video", "games"]) {
        let upgrade = if number < 6 { ONSET + number } else { HOURS };
        world.in_account(&format!("44445555660{number}")).add("signer/main", "kms.Sign", 900.0, ALWAYS);
        world.add(&format!("{team}-ingress/main balancer/2.8.1"), READ, 300.0, 0..upgrade);
        world.add(&format!("{team}-ingress/main balancer/2.9.0"), READ, 6000.0 + 900.0 * number as f64, upgrade..HOURS);
    }
    world
}

#[test]
fn a_bad_release_is_one_finding_that_says_who_has_not_upgraded() {
    let scratch = bad_release().save();
    let report = scratch.json("analyze calls.csv --since 48h");
    let (found, release) = (sole(&report), &sole(&report)["release"]);
    assert_eq!(json!([found["culprit"], found["account"]]), json!([{"agent": "balancer/2.9.0"}, "444455556605"]));
    assert_eq!(found["accounts"].as_array().unwrap().len(), 6);
    assert_eq!(
        json!([release["previous"], release["not_upgraded"]]),
        json!(["balancer/2.8.1", ["444455556606", "444455556607"]])
    );
    assert!((24.0..32.0).contains(&release["times"].as_f64().unwrap()), "{release}");
    let text = scratch.run("analyze calls.csv --since 48h --limit 0 --out report --svg").says("in 6 of 8 accounts");
    assert_eq!(
        [text.out.matches("It is part of finding").count(), text.out.matches("Nothing looks wrong").count()],
        [5, 3]
    );
    let picture =
        std::fs::read_to_string(scratch.path(&format!("report/finding-{}.svg", found["id"].as_str().unwrap())))
            .unwrap();
    assert!(picture.contains("by version") && picture.contains("balancer/2.8.1") && !picture.contains("everyone else"));
}

#[test]
fn findings_that_were_announced_apart_carry_on_as_one_cause_and_each_is_resolved() {
    // As format 1 kept them: an entry for each account.
    let entry = |(number, team): (i64, &str)| {
        json!({
            "id": format!("a0000{number}"), "status": "new", "kind": "runaway", "provider": "aws",
            "account": format!("44445555660{number}"), "region": null, "operation": READ,
            "culprit": {"agent": "balancer/2.9.0", "caller": format!("{team}-ingress")},
            "prints": [[format!("{team}-ingress"), "balancer/2.9.0"]], "expected_per_hour": 300.0,
            "severity": "critical", "per_hour": 8000.0, "last_seen": at((HOURS - 6) * 3600),
        })
    };
    let entries: Vec<Value> = (0..).zip(["ads", "data", "search", "billing"]).map(entry).collect();
    let (mut world, journal) =
        (bad_release(), json!({"findings": entries, "stale_sources": [], "outbox": [], "sending_until": null}));
    let scratch = world.save();
    scratch.write(".apihog/format.json", r#"{"format":1}"#).write(".apihog/state/findings.json", journal.to_string());
    scratch.write("apihog.toml", "[[source]]\nname = 'counts'\nurl = 'calls.csv'");
    assert_eq!(scratch.run(&format!("run --now {}", at(HOURS * 3600))).exits(0).out, "");
    let report: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("reports/latest/report.json")).unwrap()).unwrap();
    assert_eq!(json!([sole(&report)["id"], sole(&report)["status"]]), json!(["a00000", "ongoing"]));

    for number in 0..8 {
        world.in_account(&format!("44445555660{number}")).add("signer/main", "kms.Sign", 900.0, HOURS..HOURS + 24);
    }
    world.add("games-ingress/main balancer/2.8.1", READ, 300.0, HOURS..HOURS + 24);
    world.in_account("444455556606").add("video-ingress/main balancer/2.8.1", READ, 300.0, HOURS..HOURS + 24);
    let told = scratch.write("calls.csv", world.rows()).run(&format!("run --now {}", at((HOURS + 24) * 3600))).out;
    let resolved: Vec<&str> =
        told.lines().filter_map(|line| line.strip_prefix("resolved CRITICAL ")?.get(..6)).collect();
    assert_eq!(resolved, ["a00000", "a00001", "a00002", "a00003"], "{told}");
}

#[test]
fn the_four_nights_are_told_once_each_with_the_rate_of_the_night_meant() {
    let scratch = Scratch::new();
    scratch.write("apihog.toml", "[[source]]\nname = 'nightly'\nurl = 'exports'");
    let told = ["2019-03-18", "2019-03-21", "2019-03-25", "2019-03-29"].map(|date| {
        scratch.write(&format!("exports/calls-{date}.csv"), std::fs::read(nightly(date)).unwrap());
        scratch.run(&format!("run --now {date}T06:00:00Z")).exits(0).out
    });
    assert!(told[0].starts_with("new CRITICAL bb91c8") && told[2].starts_with("new CRITICAL 54a14b"), "{told:?}");
    let moved = "the calls moved to finding 54a14b. It was last seen 2019-03-21 00:00Z, at about 24,500 calls an hour.";
    assert!(told[2].contains("resolved CRITICAL bb91c8") && told[2].contains(moved), "{told:?}");
    assert_eq!([&told[1], &told[3]], [""; 2]);
    let report = scratch.json("analyze exports");
    assert_eq!(json!([report["findings"][0]["severity"], report["findings"][0]["ongoing"]]), json!(["critical", null]));
}

#[test]
fn each_excuse_has_a_name_and_explain_gives_it() {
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
        ("burst", "deployer", |world| world.add("deployer/main", "ec2.DescribeVpcs", 30_000.0, ONSET..ONSET + 4)),
        ("too_early", "deployer", |world| world.add("deployer/main", "ec2.DescribeVpcs", 30_000.0, HOURS - 1..HOURS)),
        ("scale_out", "worker", |world| {
            for who in (10..50).map(|worker| format!("worker/i-{worker}")) {
                world.add(&who, "ec2.DescribeTags", 60.0, AFTER).add(&who, "ssm.PutInventory", 20.0, AFTER);
            }
            world
        }),
    ];
    for (excuse, caller, change) in changes {
        let scratch = change(&mut healthy()).save();
        assert_eq!(loud(&scratch.json("analyze calls.csv --since 48h")), [&Value::Null; 0], "{excuse}");
        let explained = scratch.json(&format!("explain {caller} calls.csv --since 48h"));
        assert_eq!(explained["part_of"][0]["excuse"]["name"], excuse, "{explained:#}");
        assert!(explained["verdicts"][0].as_str().unwrap().starts_with("Not flagged: "));
    }
    healthy().save().run("explain signer calls.csv --since 48h").says("and by its past a runaway starts at");
}

#[test]
fn a_level_that_has_far_outlasted_the_data_before_it_is_old_news_after_a_week() {
    let excuse_from = |hour: i64| {
        let report = healthy().add("signer/main", "kms.Sign", 90_000.0, hour..HOURS).analyze();
        assert_eq!(report["findings"][0]["culprit"]["caller"], "signer");
        report["findings"][0]["excuse"]["name"].clone()
    };
    assert_eq!([15, 80, 100].map(excuse_from), [json!("old_news"), json!("old_news"), Value::Null]);
}

#[test]
fn an_excuse_needs_evidence_of_its_own() {
    let stopped_elsewhere = |agent: &str, rate: f64| {
        let mut world = healthy();
        world.add("orders/main orderer/1.0", "ssm.GetParameter", 8000.0, AFTER).in_account("444455556666");
        let report = world
            .add("signer/main", "kms.Sign", 900.0, ALWAYS)
            .add(&format!("old/main {agent}"), "ssm.GetParameter", rate, BEFORE)
            .analyze();
        loud(&report).iter().any(|it| it["culprit"]["caller"] == "orders")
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
    assert!(loud(&renamed).iter().any(|it| it["culprit"]["caller"] == "second" && it["ongoing"] == true));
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
        assert_eq!(loud(&world.analyze()), [&Value::Null; 0], "{name}");
    }
}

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

#[test]
fn throttling_in_two_regions_has_two_ids() {
    let mut world = healthy();
    for region in ["us-east-1", "eu-west-1"] {
        world.in_region(region).add("builder/main", READ, 2000.0, ALWAYS).add("builder/main", THROTTLED, 1500.0, AFTER);
    }
    let report = world.analyze();
    let [first, second] = loud(&report)[..] else { panic!("{:#}", report["findings"]) };
    assert_ne!(first["id"], second["id"]);
}

#[test]
fn minutes_are_judged_against_weeks_at_any_window() {
    let (start, onset) = (HOURS * 3600, HOURS * 3600 + 4000);
    let steady = calls("poller", READ, every(10.0, start..onset + 605));
    let scratch = healthy().save();
    scratch.write(
        "a.json",
        records(steady.into_iter().chain(calls("looper", "iam.GetUser", every(0.2, onset..onset + 605)))),
    );
    // The healthy callers' logs end with the counts, which is not their silence.
    scratch
        .write("apihog.toml", "[[rule]]\nhide = true\nwhere = ['session=*?']")
        .run("ingest calls.csv a.json")
        .exits(0);
    for since in ["5m", "30m", "30d"] {
        let report = scratch.json(&format!("analyze --since {since}"));
        let found = sole(&report);
        assert_eq!(json!([found["onset"], found["ongoing"]]), json!([at(onset - 40), true]), "{since}");
        assert!((16_500.0..18_500.0).contains(&found["per_hour"].as_f64().unwrap()), "{found}");
        assert_eq!(found["normal"], "it made none in the 12 days before");
    }
    assert_eq!(scratch.json(&format!("diff --at {}", at(onset)))["verdict"], "worse");
}

#[test]
fn an_onset_is_found_to_the_minute_after_its_hour_is_no_longer_read_by_the_minute() {
    let onset = 20 * 3600 + 1500;
    let log = [
        calls("looper", READ, every(120.0, 0..40 * 3600)),
        calls("looper", "iam.GetUser", every(2.0, onset..40 * 3600)),
    ];
    let report = Scratch::new().write("a.json", records(log.concat())).json("analyze a.json");
    assert_eq!(sole(&report)["onset"], at(onset));
}

#[test]
fn neither_a_stray_old_record_nor_the_clock_hides_a_flood() {
    for shift in [0, 10, 35, 3000] {
        let steady = ["alpha", "beta", "gamma"].map(|user| calls(user, READ, every(20.0, shift..shift + 1500)));
        let flood = calls("alpha", "iam.GetUser", every(0.5, shift + 700..shift + 1500));
        let stray = calls("old", READ, [-2.0 * 86_400.0].into_iter());
        let report =
            Scratch::new().write("a.json", records([steady.concat(), flood, stray].concat())).json("analyze a.json");
        assert_eq!(sole(&report)["onset"], at((shift + 700) / 60 * 60), "shifted by {shift} s");
    }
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
fn a_mute_looks_at_the_incident_and_one_that_matches_nothing_says_so() {
    let scratch = healthy().add("deployer/main", "ec2.DescribeVpcs:AccessDenied", 20_000.0, AFTER).save();
    let mute = |filter: &str| format!("[[mute]]\nwhere = ['{filter}']\nreason = 'known'\nexpires = 2099-01-01\n");
    let budget = format!("[[budget]]\nname = 'typo'\nwhere = ['account={ACCOUNT}0']\nmax = 1");
    scratch.write("apihog.toml", mute("error=AccessDenied") + &mute("caller=deploier") + &budget);
    let ran = scratch.run("analyze calls.csv --since 48h --fail-on warning").exits(0);
    ran.says("warning: The mute \"known\" matches no call").says("warning: The budget \"typo\" matches no call");
}

#[test]
fn a_budget_holds_in_any_sixty_minutes_and_keeps_its_id_when_its_limit_changes() {
    // The burst straddles two hours, which are too old to be read by the minute.
    let log = [calls("builder", READ, every(1.0, 2200..4900)), calls("keeper", "kms.Sign", every(600.0, 0..86_400))];
    let scratch = Scratch::new();
    scratch.write("a.json", records(log.concat()));
    let budgets = [2000, 2699, 2700].map(|max| {
        scratch.write("apihog.toml", format!("[[budget]]\nname = 'reads'\nwhere = ['caller=builder']\nmax = {max}"));
        let report = scratch.json("analyze a.json");
        loud(&report).iter().find(|it| it["kind"] == "budget").map(|it| it["id"].clone())
    });
    assert!(budgets[0].is_some() && budgets[0] == budgets[1] && budgets[2].is_none(), "{budgets:?}");
}

/// Each loud finding's kind, caller and number of accounts, in order of their text.
fn causes(world: &World) -> Vec<String> {
    let cause = |it: &&Value| {
        let (kind, caller) = (it["kind"].as_str().unwrap(), it["culprit"]["caller"].as_str().unwrap_or("nobody"));
        format!("{kind} {caller} {}", it["accounts"].as_array().unwrap().len())
    };
    let mut causes: Vec<String> = loud(&world.analyze()).iter().map(cause).collect();
    causes.sort();
    causes
}

#[test]
fn a_runaway_is_not_hidden_by_its_own_job_another_region_or_a_shared_library() {
    assert_eq!(
        causes(healthy().add("job/main", READ, 20_000.0, ALWAYS.filter(|hour| hour % 24 < 2 || *hour >= HOURS - 24))),
        ["runaway job 1"]
    );
    let mut regions = healthy();
    regions.add("sync/main", READ, 20_000.0, ALWAYS).in_region("eu-west-1");
    assert_eq!(
        causes(regions.add("sync/main", READ, 200.0, ALWAYS).add("sync/main", READ, 40_000.0, AFTER)),
        ["runaway sync 1"]
    );
    let mut library = healthy();
    library.add("looper/main", READ, 200.0, ALWAYS).add("looper/main", READ, 9000.0, AFTER);
    assert_eq!(causes(library.add("retired/main", READ, 9000.0, BEFORE)), ["runaway looper 1", "silence retired 1"]);
}

#[test]
fn a_hog_that_is_served_in_full_does_not_hide_the_throttling_that_it_causes() {
    let mut world = healthy();
    world.add("big/main", READ, 20_000.0, BEFORE).add("big/main", READ, 65_000.0, AFTER);
    let report = world.add("small/main", READ, 200.0, ALWAYS).add("small/main", THROTTLED, 1500.0, AFTER).analyze();
    assert_eq!(
        json!([sole(&report)["culprit"]["caller"], sole(&report)["victims"][0]["caller"]]),
        json!(["big", "small"])
    );
}

#[test]
fn an_outage_is_one_cause_and_swallows_no_loop() {
    let failing = |codes: [&str; 3]| {
        let mut world = healthy();
        for (caller, code) in ["one/main", "two/main", "three/main"].into_iter().zip(codes) {
            world.add(caller, "s3.ListBuckets", 200.0, BEFORE).add(
                caller,
                &format!("s3.ListBuckets:{code}"),
                200.0,
                AFTER,
            );
        }
        world
    };
    assert_eq!(causes(&failing(["InternalError", "ServiceUnavailable", "RequestTimeout"])), ["errors nobody 1"]);
    let mut denials = failing(["AccessDenied"; 3]);
    denials.add("looper/main", "iam.GetUser", 100.0, BEFORE).add(
        "looper/main",
        "iam.GetUser:AccessDenied",
        80_000.0,
        AFTER,
    );
    assert_eq!(causes(&denials), ["errors nobody 1", "runaway looper 1"]);
    let mut provider = healthy();
    for account in ["444455556601", "444455556602", "444455556603"] {
        provider.in_account(account).add("builder/main", READ, 2000.0, ALWAYS).add(
            "builder/main",
            THROTTLED,
            1500.0,
            AFTER,
        );
    }
    assert_eq!(causes(&provider), ["throttling nobody 3"]);
}

#[test]
fn a_mute_hides_neither_another_account_nor_a_later_loop() {
    let unmuted = |world: &World, filter: &str| {
        let scratch = world.save();
        scratch.write("apihog.toml", format!("[[mute]]\nwhere = ['{filter}']\nreason = 'known'\nexpires = 2099-01-01"));
        let report = scratch.json("analyze calls.csv --since 48h");
        loud(&report).iter().filter(|it| it["muted"].is_null()).map(|it| it["operation"].clone()).collect::<Vec<_>>()
    };
    let mut world = healthy();
    world.add("looper/main", READ, 200.0, ALWAYS).add("looper/main", READ, 90_000.0, HOURS - 60..HOURS);
    assert_eq!(unmuted(&world, &format!("account={ACCOUNT}")), [""; 0]);
    assert_eq!(
        unmuted(world.add("looper/main", "iam.GetUser", 20_000.0, AFTER), &format!("operation={READ}")),
        ["iam.GetUser"]
    );
    world.in_account("444455556666").add("looper/main", READ, 200.0, ALWAYS).add("looper/main", READ, 9000.0, AFTER);
    assert_eq!(unmuted(&world, &format!("account={ACCOUNT}")), [READ]);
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
