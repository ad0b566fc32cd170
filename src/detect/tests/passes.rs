//! For each way of joining candidates, a case that only it joins, and a near one that must stay apart.

use std::ops::Range;

use super::world::*;

/// Ten hours after the usual onset.
const LATER: Range<f64> = ONSET + 10.0..END;

fn accounts(names: &[&str]) -> World {
    World::new().add_each(names, "keeper account={}", "kms.Sign", 600.0, ALWAYS)
}

#[test]
fn members_of_one_caller() {
    let looping = |bad: usize, all: usize| {
        World::new().add_each(0..all, "app/i-{}", READ, 10.0, ALWAYS).add_each(0..bad, "app/i-{}", READ, 1000.0, AFTER)
    };
    check(vec![
        ("one of two replicas", looping(1, 2), &["warning growth app/i-0"]),
        ("both of two", looping(2, 2), &["warning growth app"]),
        ("all of three", looping(3, 3), &["warning growth app"]),
        ("two of ten", looping(2, 10), &["warning growth app/i-0", "warning growth app/i-1"]),
        ("four of ten", looping(4, 10), &["critical growth app"]),
    ]);
}

#[test]
fn operations_of_one_caller() {
    let second = |hours| World::new().add("app", READ, 2000.0, AFTER).add("app", "s3.GetObject", 2500.0, hours);
    check(vec![
        ("two that began together", second(AFTER), &["warning growth app"]),
        ("one that began ten hours later", second(LATER), &["warning growth app", "warning growth app"]),
    ]);
}

#[test]
fn one_process() {
    let two_agents = |address: &str| {
        let first = World::new().add("one/pod principal=shared source_ip=10.0.0.1", READ, 3000.0, AFTER);
        first.add(&format!("two/pod principal=shared source_ip={address}"), "s3.GetObject", 2000.0, AFTER)
    };
    check(vec![
        ("at one address", two_agents("10.0.0.1"), &["warning growth one +process:two"]),
        ("at two", two_agents("10.0.0.2"), &["warning growth one", "warning growth two"]),
    ]);
}

#[test]
fn process_that_assumes_a_role() {
    let beside = |call: &str| {
        World::new().add("one source_ip=10.0.0.1", READ, 3000.0, AFTER).add(
            "two source_ip=10.0.0.1",
            call,
            2000.0,
            AFTER,
        )
    };
    check(vec![
        ("the other assumes a role", beside("sts.AssumeRole"), &["warning growth one +process:two"]),
        ("it only shares the address", beside("s3.GetObject"), &["warning growth one", "warning growth two"]),
    ]);
}

#[test]
fn lookups_of_refused_tokens() {
    let refused = |code: &str| {
        let client = World::cluster().add("app", "get pods", 400.0, BEFORE).add(
            "app",
            &format!("get pods:{code}"),
            400.0,
            AFTER,
        );
        client.add("server agent=kube-apiserver/v1.30", "get serviceaccounts:404", 400.0, AFTER)
    };
    check(vec![
        ("the token is refused", refused("401"), &["critical errors app +effect:server"]),
        ("the call is forbidden", refused("403"), &["critical errors app", "critical errors server"]),
    ]);
}

#[test]
fn reactions_of_the_control_plane() {
    let scheduling = |namespace: &str| {
        let creator = World::cluster().add("app namespace=shop", "create pods", 2000.0, AFTER);
        creator.add(
            &format!("scheduler agent=kube-scheduler/v1.30 namespace={namespace}"),
            "create pods/binding",
            3000.0,
            AFTER,
        )
    };
    check(vec![
        ("in its namespace", scheduling("shop"), &["warning growth app +effect:scheduler"]),
        ("in another", scheduling("mail"), &["warning growth app", "warning growth scheduler"]),
    ]);
}

#[test]
fn one_release() {
    let upgrade = |world: World, who: &str, version: &str, at: f64| {
        world.add(&format!("{who} agent=sync/1.0"), READ, 100.0, 0.0..at).add(
            &format!("{who} agent=sync/{version}"),
            READ,
            1500.0,
            at..END,
        )
    };
    let both = |version: &str| {
        upgrade(upgrade(accounts(&["away"]), "two account=away", version, LATER.start), "one", "1.1", ONSET)
    };
    check(vec![
        ("ten hours apart", both("1.1"), &["warning growth sync/1.1 +alike:two"]),
        ("two releases", both("1.2"), &["warning growth one/sync/1.1", "warning growth two/sync/1.2"]),
    ]);
}

#[test]
fn one_caller_in_many_accounts() {
    let other_accounts = |name: &str| {
        let here = accounts(&["away"]).add("app", READ, 100.0, ALWAYS).add("app", READ, 1500.0, AFTER);
        here.add_each([name], "{} account=away", READ, 100.0, ALWAYS).add_each(
            [name],
            "{} account=away",
            READ,
            1000.0,
            LATER,
        )
    };
    let throttled_here = accounts(&["away"]).add("app", READ, 2000.0, ALWAYS).add("app", THROTTLED, 600.0, AFTER);
    let silent_there = throttled_here.add("app account=away", READ, 2000.0, BEFORE);
    check(vec![
        ("one name", other_accounts("app"), &["warning growth app +alike:app"]),
        ("two", other_accounts("other"), &["warning growth app", "warning growth other"]),
        ("throttled in one and silent in the other", silent_there, &["warning harm app", "warning silence app"]),
    ]);
}

#[test]
fn one_program() {
    let running = |agent: &str| {
        let who = format!("{{}} agent={agent}");
        World::new().add_each(["one", "two"], &who, READ, 100.0, ALWAYS).add_each(
            ["one", "two"],
            &who,
            READ,
            1500.0,
            AFTER,
        )
    };
    check(vec![
        ("a program", running("sync/1.0"), &["warning growth sync/1.0 +alike:two"]),
        ("a library", running("aws-sdk-go/1.44.0"), &["warning growth one", "warning growth two"]),
    ]);
}

#[test]
fn throttling_in_many_accounts() {
    let throttled = |names: &[&str]| {
        let steady = accounts(names).add_each(names, "{} account={}", READ, 600.0, ALWAYS);
        steady.add_each(names, "{} account={}", THROTTLED, 200.0, AFTER)
    };
    check(vec![
        ("three", throttled(&["a", "b", "c"]), &["warning harm aws-sdk-go/1.44.0 +alike:b +alike:c"]),
        ("two", throttled(&["a", "b"]), &["warning harm a", "warning harm b"]),
    ]);
}

/// Each caller makes its operation until the onset, and then fails at it with its code.
fn failing(world: World, per_hour: f64, callers: &[(&str, &str, &str)]) -> World {
    callers.iter().fold(world, |world, (who, operation, code)| {
        world.add(who, operation, per_hour, BEFORE).add(who, &format!("{operation}:{code}"), per_hour, AFTER)
    })
}

#[test]
fn one_error_in_an_account() {
    let expired = [("a", "s3.GetObject", "Expired"), ("b", READ, "Expired"), ("c", "sqs.SendMessage", "Expired")];
    let slow = |callers: &[(&str, &str, &str)]| {
        let onset = END - 4.0;
        callers.iter().fold(World::new(), |world, (who, operation, code)| {
            world.add(who, operation, 20.0, 0.0..onset).add(who, &format!("{operation}:{code}"), 20.0, onset..END)
        })
    };
    check(vec![
        ("three callers", failing(World::new(), 200.0, &expired), &["critical errors nobody +outage:b +outage:c"]),
        ("two", failing(World::new(), 200.0, &expired[..2]), &["critical errors a", "critical errors b"]),
        ("three that are each too small", slow(&expired), &["critical errors nobody +outage:b +outage:c"]),
    ]);
}

#[test]
fn one_service() {
    let with = |last: &str| {
        failing(World::new(), 200.0, &[("a", "s3.GetA", "500"), ("b", "s3.GetB", "503"), ("c", "s3.GetC", last)])
    };
    check(vec![
        ("three codes", with("504"), &["critical errors nobody +outage:b +outage:c"]),
        ("one is a denial", with("AccessDenied"), &["critical errors a", "critical errors b", "critical errors c"]),
    ]);
}

#[test]
fn leaders_that_stop_together() {
    let stop = |leaders: &[&str]| {
        let reading = World::cluster().add_each(leaders, "{}", "get pods", 600.0, ALWAYS);
        reading.add_each(leaders, "{}", "update coordination.k8s.io/leases", 600.0, 0.0..END - 0.5)
    };
    check(vec![
        ("three", stop(&["x", "y", "z"]), &["warning lease nobody +outage:y +outage:z"]),
        ("two", stop(&["x", "y"]), &["warning lease x", "warning lease y"]),
    ]);
}

#[test]
fn an_old_outage_stays_one_when_its_onsets_are_known_to_the_minute() {
    let meets_it = |world: World, (who, minutes): (&str, f64)| {
        let onset = ONSET + minutes / 60.0;
        world.add(who, READ, 200.0, 0.0..onset).add(who, "ec2.DescribeInstances:Broken", 200.0, onset..END)
    };
    let world = [("a", 1.0), ("b", 6.0), ("c", 14.0)].into_iter().fold(World::new().with_events(), meets_it);
    check(vec![("minutes apart", world, &["critical errors nobody +outage:b +outage:c"])]);
}
