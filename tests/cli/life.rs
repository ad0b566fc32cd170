//! Findings from night to night.

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, at, nightly, sole};
use crate::world::{AFTER, HOURS, READ, World, bad_release, healthy};

/// With these entries in a format 1 alert state, a run tells nothing, and its one finding has the first one's id.
#[track_caller]
fn assert_carries_on(scratch: &Scratch, entries: &[Value]) {
    let alert_state = json!({"findings": entries, "stale_sources": [], "outbox": [], "sending_until": null});
    scratch
        .write(".apihog/format.json", r#"{"format":1}"#)
        .write(".apihog/state/findings.json", alert_state.to_string());
    scratch.write("apihog.toml", "[[source]]\nname = 'counts'\nurl = 'calls.csv'");
    assert_eq!(scratch.run(&format!("run --now {}", at(HOURS * 3600))).exits(0).out, "");
    let report: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("reports/latest/report.json")).unwrap()).unwrap();
    assert_eq!(json!([sole(&report)["id"], sole(&report)["status"]]), json!([entries[0]["id"], "ongoing"]));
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
    let mut world = bad_release();
    let scratch = world.save();
    assert_carries_on(&scratch, &entries);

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
fn a_finding_that_was_announced_under_its_agents_former_name_is_not_new_again() {
    let entry = json!({
        "id": "a00000", "status": "new", "kind": "runaway", "provider": "aws", "account": ACCOUNT, "region": null,
        "operation": READ, "culprit": {"agent": "aws-sdk-go/1.41.4"}, "prints": [["nodes", "aws-sdk-go/1.41.4"]],
        "expected_per_hour": 0.0, "severity": "critical", "per_hour": 8000.0, "last_seen": at((HOURS - 6) * 3600),
    });
    let scratch = healthy().add("nodes/main aws-sdk-go/1.41.4 (linux) amazon-ssm-agent/", READ, 8000.0, AFTER).save();
    assert_carries_on(&scratch, &[entry]);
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
    assert_eq!(told[1], "");
    // The fourth export is the first with error codes.
    assert!(told[3].starts_with("changed CRITICAL 54a14b") && told[3].contains("99% failing with"), "{told:?}");
    let report = scratch.json("analyze exports");
    assert_eq!(json!([report["findings"][0]["severity"], report["findings"][0]["ongoing"]]), json!(["critical", null]));
}

/// The statuses that are told by a run at each of these hours, of the world as it is by then.
fn told_at(hours: &[i64], settings: &str, world: impl Fn(i64) -> World) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("apihog.toml", format!("{settings}\n[[source]]\nname = 'counts'\nurl = 'calls.csv'"));
    let run = |hour: &i64| {
        let told = scratch.write("calls.csv", world(*hour).rows()).run(&format!("run --now {}", at(hour * 3600)));
        Vec::from_iter(told.exits(0).out.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())))
    };
    hours.iter().flat_map(run).collect()
}

#[test]
fn the_pieces_of_an_outage_that_is_partly_mended_are_not_new() {
    let world = |now: i64| {
        let mut world = World::empty(1);
        world.add("ledger/main ledger/1.0", READ, 500.0, 0..now);
        for (name, mended) in [("billing", now), ("orders", now), ("search", now.min(222))] {
            let who = format!("{name}/main {name}/1.0");
            world.add(&who, READ, 600.0, (0..200).chain(mended..now));
            world.add(&who, &format!("{READ}:AccessDenied"), 600.0, 200..mended);
        }
        world
    };
    assert_eq!(told_at(&[216, 240, 288], "", world), ["new"]);
}

#[test]
fn a_fleet_that_is_as_large_as_ever_is_not_resolved_by_becoming_old_news() {
    let world = |now: i64| {
        let mut world = World::empty(1);
        world.add("ledger/main ledger/1.0", READ, 500.0, 0..now);
        for member in 0..60 {
            world.add(&format!("worker/i-0{member:016x}"), READ, 200.0, if member < 2 { 0..now } else { 200..now });
        }
        world
    };
    assert_eq!(told_at(&[224, 280, 304], "[detect]\nsettle = '2d'", world), ["new"]);
}

/// Up to the hour `now`, with a loop at each rate in each range of hours.
fn looping(now: i64, loops: &[(&str, f64, std::ops::Range<i64>)]) -> World {
    let mut world = World::empty(1);
    world.add("ledger/main ledger/1.0", READ, 500.0, 0..now).add("looper/main", "iam.GetUser", 40.0, 0..now);
    for (call, per_hour, hours) in loops {
        world.add("looper/main", call, *per_hour, hours.start..hours.end.min(now));
    }
    world
}

#[test]
fn a_finding_is_new_then_worse_then_resolved_then_reopened_and_else_quiet() {
    let loops =
        [("iam.GetUser", 1000.0, 200..250), ("iam.GetUser", 20_000.0, 250..300), ("iam.GetUser", 9000.0, 500..999)];
    let nights = [192, 216, 240, 264, 288, 312, 336, 480, 528, 552];
    assert_eq!(told_at(&nights, "", |now| looping(now, &loops)), ["new", "worse", "resolved", "reopened"]);
}

#[test]
fn a_new_error_is_news_once() {
    let loops = [("iam.GetUser", 9000.0, 200..220), ("iam.GetUser:AccessDenied", 9000.0, 220..999)];
    assert_eq!(told_at(&[216, 264, 288, 312], "", |now| looping(now, &loops)), ["new", "changed"]);
    let after_days = [("iam.GetUser", 9000.0, 200..330), ("iam.GetUser:AccessDenied", 9000.0, 330..999)];
    assert_eq!(told_at(&[216, 312, 336], "", |now| looping(now, &after_days)), ["new", "changed"]);
    looping(336, &after_days).save().run("analyze calls.csv").says("failing with AccessDenied lately");
}

#[test]
fn logs_that_stop_make_a_source_stale_and_resolve_nothing() {
    let scratch = Scratch::new();
    scratch.write("apihog.toml", "[[source]]\nname = 'counts'\nurl = 'calls.csv'");
    let night = |hour: i64, logged: i64| {
        scratch.write("calls.csv", looping(logged, &[("iam.GetUser", 9000.0, 200..999)]).rows());
        let ran = scratch.run(&format!("run --now {}", at(hour * 3600)));
        (ran.code, ran.out.split([' ', ':']).next().unwrap().to_owned())
    };
    let nights = [night(216, 216), night(264, 216), night(288, 216), night(312, 312)];
    assert_eq!(
        nights,
        [(0, "new"), (3, "stale"), (3, ""), (0, "recovered")].map(|(code, told)| (code, told.to_owned()))
    );
}

#[test]
fn a_muted_finding_is_told_once_its_mute_expires_or_its_ceiling_is_passed() {
    let loops = [("iam.GetUser", 9000.0, 200..999), ("iam.GetUser", 20_000.0, 250..999)];
    let mute = |end: &str| format!("[[mute]]\nwhere = ['caller=looper']\nreason = 'known'\n{end}");
    let told = |hours: &[i64], end: &str| told_at(hours, &mute(end), |now| looping(now, &loops));
    assert_eq!(told(&[216, 288], "expires = 2099-01-01"), [""; 0]);
    for end in ["expires = 2026-03-12", "expires = 2099-01-01\nmax_per_hour = 15000"] {
        assert_eq!([told(&[216, 240], end), told(&[216, 288], end)], [vec![], vec!["new"]], "{end}");
    }
}

#[test]
fn a_finding_that_was_muted_after_its_alert_is_told_once_more_when_the_mute_lapses() {
    // The rate passes the ceiling, falls back under it, and passes it again.
    let loops =
        [("iam.GetUser", 9000.0, 200..999), ("iam.GetUser", 9000.0, 258..264), ("iam.GetUser", 9000.0, 306..999)];
    let cases = [
        ("expires = 2026-03-12", "Its mute (known) expired on 2026-03-12."),
        ("expires = 2099-01-01\nmax_per_hour = 15000", "its mute (known) allows 15,000."),
    ];
    for (end, reason) in cases {
        let scratch = Scratch::new();
        let id = first_id(&scratch, &[216], |now| looping(now, &loops));
        let mute = format!("[[mute]]\nwhere = ['caller=looper']\nreason = 'known'\n{end}");
        scratch.write("apihog.toml", format!("[[source]]\nname = 'counts'\nurl = 'calls.csv'\n{mute}"));
        let [while_muted, at_the_lapse, next_night, night_after] = [240, 264, 288, 312].map(|hour| {
            scratch.write("calls.csv", looping(hour, &loops).rows()).run(&format!("run --now {}", at(hour * 3600))).out
        });
        assert!(at_the_lapse.starts_with(&format!("changed CRITICAL {id}")), "{at_the_lapse}");
        assert!(at_the_lapse.trim_end().ends_with(reason), "{at_the_lapse}");
        assert_eq!([while_muted, next_night, night_after], ["", "", ""], "{end}");
    }
}

/// Runs at each of these hours, and gives the id of the first finding that is told.
fn first_id(scratch: &Scratch, hours: &[i64], world: impl Fn(i64) -> World) -> String {
    scratch.write("apihog.toml", "[[source]]\nname = 'counts'\nurl = 'calls.csv'");
    let run =
        |hour: &i64| scratch.write("calls.csv", world(*hour).rows()).run(&format!("run --now {}", at(hour * 3600)));
    hours.iter().map(|hour| run(hour).out).collect::<String>().split(' ').nth(2).unwrap().to_owned()
}

#[test]
fn a_filter_does_not_give_away_a_name_that_only_the_alert_state_has() {
    let scratch = Scratch::new();
    first_id(&scratch, &[216], |now| looping(now, &[("iam.GetUser", 9000.0, 200..999)]));
    // As if the caller's calls had since been pruned.
    let state = std::fs::read_to_string(scratch.path(".apihog/state/findings.json")).unwrap();
    scratch.write(".apihog/state/findings.json", state.replace("looper", "marguerite"));
    let command = format!("findings --where caller=marguerite --now {}", at(216 * 3600));
    scratch.run(&command).says("Only calls with caller=marguerite");
    let redacted = scratch.run(&format!("{command} --redact")).says("Only calls with caller=");
    assert!(!(redacted.out + &redacted.err).contains("marguerite"));
}

#[test]
fn turning_redaction_on_hides_a_name_that_a_finding_no_longer_goes_by() {
    let world = |now: i64| looping(now, &[("iam.GetUser", 9000.0, 200..999)]);
    let scratch = Scratch::new();
    first_id(&scratch, &[216], world);
    let state_file = ".apihog/state/findings.json";
    let mut state: Value = serde_json::from_slice(&std::fs::read(scratch.path(state_file)).unwrap()).unwrap();
    let entry = &mut state["findings"][0];
    entry["former"] = json!([{
        "account": "444455556666", "region": null, "operation": entry["operation"], "culprit": {"caller": "marguerite"},
        "prints": [], "expected_per_hour": null,
    }]);
    entry["said"]["session"] = json!(["bartholomew"]);
    scratch.write(state_file, state.to_string()).write("calls.csv", world(240).rows());
    scratch.run(&format!("run --redact --now {}", at(240 * 3600))).exits(0);
    let state = std::fs::read_to_string(scratch.path(state_file)).unwrap();
    assert_eq!(state.matches(r#""culprit""#).count(), 2, "{state}");
    assert!(!state.contains("marguerite") && !state.contains("bartholomew"), "{state}");
}

#[test]
fn diff_finds_the_end_of_a_finding_in_logs_that_no_run_has_seen() {
    let world = |now: i64| looping(now, &[("iam.GetUser", 9000.0, 200..222)]);
    let scratch = Scratch::new();
    let id = first_id(&scratch, &[216], world);
    let diff = |hour: i64| format!("diff --finding {id} --now {}", at(hour * 3600));
    scratch.run(&diff(216)).exits(2).says("is not fixed: it is still going");

    scratch.write("calls.csv", world(234).rows()).run("ingest calls.csv").exits(0);
    let compared = scratch.json(&diff(234));
    assert_eq!(json!([compared["verdict"], compared["at"]]), json!(["fixed", at(222 * 3600)]));
}

#[test]
fn diff_compares_a_loop_that_goes_on_from_its_first_sighting_on_the_same_day() {
    let world = |now: i64| looping(now, &[("iam.GetUser", 5000.0, 200..999), ("iam.GetUser", 4000.0, 200..219)]);
    let scratch = Scratch::new();
    let id = first_id(&scratch, &[218], world);
    scratch.write("calls.csv", world(232).rows()).run("ingest calls.csv").exits(0);
    let compared = scratch.json(&format!("diff --finding {id} --now {}", at(232 * 3600)));
    assert_eq!(json!([compared["verdict"], compared["at"]]), json!(["reduced", at(218 * 3600)]));
    assert!(!compared["notes"].to_string().contains("stopped"));
}

#[test]
fn diff_finds_an_unannounced_finding_that_was_fixed_before_the_window() {
    let world = |now: i64| looping(now, &[("iam.GetUser", 9000.0, 200..222)]);
    let scratch = Scratch::new();
    scratch.write("calls.csv", world(300).rows()).run("ingest calls.csv").exits(0);
    let report = scratch.json(&format!("analyze --until {}", at(220 * 3600)));
    let id = sole(&report)["id"].as_str().unwrap();
    assert_eq!(scratch.json(&format!("diff --finding {id} --at {}", at(222 * 3600)))["verdict"], "fixed");
}

#[test]
fn diff_gives_a_change_no_credit_for_a_loop_that_had_already_ended() {
    let scratch = Scratch::new();
    let id = first_id(&scratch, &[216, 264], |now| looping(now, &[("iam.GetUser", 9000.0, 200..222)]));
    let notes = |hour: i64| scratch.json(&format!("diff --finding {id} --at {}", at(hour * 3600)))["notes"].to_string();
    assert!(notes(228).contains("before this change, so it may have ended by itself"), "{}", notes(228));
    assert!(!notes(222).contains("by itself"), "{}", notes(222));
}

#[test]
fn a_relapse_is_not_called_fixed_for_the_fix_before_it() {
    let (scratch, loops) = (Scratch::new(), [("iam.GetUser", 9000.0, 200..220), ("iam.GetUser", 9000.0, 330..999)]);
    let id = first_id(&scratch, &[216, 264, 336, 360], |now| looping(now, &loops));
    let compared = scratch.json(&format!("diff --finding {id} --now {}", at(360 * 3600)));
    assert_eq!(json!([compared["verdict"], compared["at"]]), json!(["unchanged", at(336 * 3600)]));
}

#[test]
fn an_account_that_was_fixed_first_still_has_the_finding_in_its_digest() {
    let world = |now: i64| {
        let mut world = World::empty(1);
        for (account, fixed) in [("444455556601", 222), ("444455556602", 300)] {
            world.in_account(account).add("signer/main", "kms.Sign", 900.0, 0..now);
            world.add("syncer/main syncer/1.0", READ, 300.0, (0..200).chain(fixed..now));
            world.add("syncer/main syncer/2.0", READ, 9000.0, 200..fixed.min(now));
        }
        world
    };
    let scratch = Scratch::new();
    let id = first_id(&scratch, &[216, 288, 312, 336], world);
    let digest = scratch.json(&format!("findings --where account=444455556601 --now {}", at(336 * 3600)));
    assert_eq!(json!([digest["findings"][0]["id"], digest["findings"][0]["status"]]), json!([id, "resolved"]));
}

/// The calls of us-west-2 are known up to the hour `logged`.
fn with_late_region(now: i64, logged: i64, has_neighbour: bool) -> World {
    let mut world = World::empty(1);
    world.add("ledger/main ledger/1.0", READ, 500.0, 0..now).in_region("us-west-2");
    world.add("signer/main", "kms.Sign", 300.0, 0..logged * i64::from(has_neighbour));
    world.add("looper/main", "iam.GetUser", 40.0, 0..logged).add("looper/main", "iam.GetUser", 9000.0, 200..logged);
    world
}

#[test]
fn a_region_whose_logs_are_late_has_not_recovered() {
    assert_eq!(told_at(&[203, 208], "", |now| with_late_region(now, 203, false)), ["new"]);
    assert_eq!(told_at(&[203, 216], "", |now| with_late_region(now, 203, false)), ["new", "resolved"]);
    with_late_region(190, 186, true).save().run("analyze calls.csv").says("No alarm, but us-west-2 has had no calls");
    with_late_region(206, 202, false).save().run("analyze calls.csv").says("us-west-2 has had no calls");
    with_late_region(190, 190, true).save().run("analyze calls.csv").says("Nothing looks wrong");
}
