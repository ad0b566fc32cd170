//! For each suppression, a case that only it keeps quiet, and a near one that it must not.

use std::ops::Range;

use super::world::*;

const ALERTING: &[&str] = &["warning growth app"];

fn app() -> World {
    World::new().add("app", READ, 100.0, ALWAYS)
}

fn run(start: f64, hours: f64) -> Range<f64> {
    start..start + hours
}

#[test]
fn schedule() {
    let runs = |earlier: f64| app().add_runs("app", READ, 3000.0, [run(earlier, 7.0), run(END - 7.0, 7.0)]);
    // Twenty minutes from 23:10 each night. Tonight's is known by the minute, and the others by the hour.
    let scan = |minutes_in: f64| {
        let end = END - 1.0 + (10.0 + minutes_in) / 60.0;
        let nights = (1..=14).map(|day| run(f64::from(day) * 24.0 - 50.0 / 60.0, 1.0 / 3.0));
        World::lasting(end).with_events().add("app", READ, 100.0, 0.0..end).add_runs("app", READ, 30_000.0, nights)
    };
    check(vec![
        ("at this time last week", runs(END - 7.0 - 168.0), &["schedule growth app"]),
        ("at another time", runs(END - 7.0 - 200.0), ALERTING),
        ("a nightly scan, ten minutes in", scan(10.0), &["schedule growth app"]),
        ("a nightly scan, at its end", scan(20.0), &["schedule growth app"]),
        ("a nightly scan, just over", scan(40.0), &["schedule growth app"]),
    ]);
}

#[test]
fn habit() {
    let runs = |per_hour: f64, starts: &[f64]| {
        app().add_runs("app", READ, per_hour, starts.iter().chain([&(END - 3.0)]).map(|start| run(*start, 3.0)))
    };
    check(vec![
        ("two earlier runs", runs(3000.0, &[20.0, 100.0]), &["habit growth app"]),
        ("one", runs(3000.0, &[100.0]), ALERTING),
        ("a third outbreak at 191 times", runs(19_000.0, &[20.0, 100.0]), &["critical growth app"]),
        ("a fifth", runs(19_000.0, &[20.0, 50.0, 80.0, 100.0]), &["habit growth app"]),
    ]);
}

#[test]
fn person() {
    let by_hand = |hours: f64| World::new().add("AWSReservedSSO_Admin/ana", READ, 3000.0, run(END - hours, hours));
    check(vec![
        ("for four hours", by_hand(4.0), &["person growth AWSReservedSSO_Admin/ana"]),
        ("a script that was left running", by_hand(20.0), &["warning growth AWSReservedSSO_Admin/ana"]),
    ]);
}

#[test]
fn moved() {
    let renamed = |names: &[&str], before: f64| {
        World::new().add_each(names, "old-{}", READ, before, BEFORE).add_each(names, "new-{}", READ, 3000.0, AFTER)
    };
    let fleet = || World::new().add_each(0..4, "app/i-{}", READ, 150.0, ALWAYS);
    check(vec![
        ("a rename", renamed(&["a"], 3000.0), &["move growth new-a", "move silence old-a"]),
        ("a small caller stops meanwhile", renamed(&["a"], 300.0), &["warning growth new-a", "warning silence old-a"]),
        (
            "two roles are recreated at once",
            renamed(&["a", "b"], 3000.0),
            &["move growth new-a", "move growth new-b", "move silence old-a", "move silence old-b"],
        ),
        (
            "to another account",
            World::new().add("app", READ, 3000.0, BEFORE).add("keeper account=away", READ, 9.0, ALWAYS).add(
                "app account=away",
                READ,
                3000.0,
                AFTER,
            ),
            &["move growth app", "move silence app"],
        ),
        (
            "a leader fails over",
            fleet().add("app/i-0", READ, 2000.0, BEFORE).add("app/i-1", READ, 2000.0, AFTER),
            &["move growth app/i-1"],
        ),
    ]);
}

#[test]
fn newly_logged() {
    let appears = |changed_at: f64| {
        let change = World::new().add("admin", "cloudtrail.PutEventSelectors", 60.0, run(changed_at, 1.0 / 60.0));
        change.with_events().add("app", "s3.PutObject", 3000.0, AFTER)
    };
    check(vec![
        ("two minutes after the trail changed", appears(ONSET - 0.03), &["newly_logged growth app"]),
        ("three hours after", appears(ONSET - 3.0), ALERTING),
        ("such calls were logged before", appears(ONSET - 0.03).add("other", "s3.PutObject", 10.0, ALWAYS), ALERTING),
    ]);
}

#[test]
fn old_news() {
    let since = |days: f64| World::new().add("app", READ, 3000.0, END - days * 24.0..END);
    let throttled =
        |hours: f64| World::lasting(hours).add("app", READ, 600.0, 0.0..hours).add("app", THROTTLED, 400.0, 0.0..hours);
    check(vec![
        ("a newcomer of eight days", since(8.0), &["old_news growth app"]),
        ("of five", since(5.0), ALERTING),
        ("a poller has always throttled itself", throttled(72.0), &["old_news harm app"]),
        ("in the only twelve hours that are known", throttled(12.0), &["warning harm app"]),
    ]);
}

#[test]
fn busy_day() {
    let rise = || World::new().add("app", READ, 1000.0, ALWAYS).add("app", READ, 4000.0, AFTER);
    let everyone = |world: World, (caller, operation)| world.add(caller, operation, 900.0, AFTER);
    let others = [("signer", "kms.Sign"), ("dns", "route53.GetChange"), ("mailer", "ses.SendEmail")];
    check(vec![
        ("the others are at two and a half times", others.into_iter().fold(rise(), everyone), &["busy_day growth app"]),
        ("they are as usual", rise(), &["critical growth app"]),
    ]);
}

#[test]
fn short_history() {
    let after_a_night =
        |per_hour: f64| World::lasting(14.0).add("app", READ, 400.0, 0.0..14.0).add("app", READ, per_hour, 8.0..14.0);
    let jobs =
        |per_hour: f64| World::lasting(48.0).add_runs("app", READ, per_hour, [8.0..20.0, 22.0..35.0, 36.0..48.0]);
    check(vec![
        ("jobs with rests between them", jobs(3000.0), &["short_history growth app"]),
        ("as many rests in a flood", jobs(30_000.0), &["critical growth app"]),
        (
            "two rests, and then over a day with none",
            World::lasting(72.0).add_runs("app", READ, 3000.0, [8.0..20.0, 21.0..30.0, 31.0..72.0]),
            ALERTING,
        ),
        ("a newcomer that never rests", World::lasting(48.0).add("app", READ, 3000.0, 8.0..48.0), ALERTING),
        ("seven times a night", after_a_night(2400.0), &["short_history growth app"]),
        ("twenty times", after_a_night(8000.0), &["critical growth app"]),
    ]);
}

#[test]
fn new_tool() {
    let over = |operations: usize| {
        let add =
            |world: World, number| world.add("app", &format!("s3.Get{number}"), 3000.0 / operations as f64, AFTER);
        (0..operations).fold(World::new(), add)
    };
    check(vec![("over twenty operations", over(20), &["new_tool growth app"]), ("over one", over(1), ALERTING)]);
}

#[test]
fn brief() {
    let burst = |per_hour: f64, hours: Range<f64>| app().add("app", READ, per_hour, hours);
    check(vec![
        ("an hour so far", burst(3000.0, run(END - 1.0, 1.0)), &["too_early growth app"]),
        ("three hours so far", burst(3000.0, run(END - 3.0, 3.0)), ALERTING),
        ("five hours, and over", burst(3000.0, run(ONSET, 5.0)), &["burst growth app"]),
        ("seven hours, and over", burst(3000.0, run(ONSET, 7.0)), ALERTING),
        ("five hours of a flood", burst(50_000.0, run(ONSET, 5.0)), ALERTING),
        ("as long a job", World::new().add("job", READ, 50_000.0, run(ONSET, 5.0)), &["burst growth job"]),
        (
            "the same, after a like one",
            burst(50_000.0, run(ONSET, 5.0)).add("app", READ, 20_000.0, run(90.0, 1.0)),
            &["burst growth app"],
        ),
        ("twenty minutes of a flood", burst(90_000.0, run(ONSET + 0.5, 1.0 / 3.0)).with_events(), ALERTING),
        (
            "the same, in a log too short to have a record",
            World::lasting(6.0).with_events().add("app", READ, 60.0, 0.0..6.0).add(
                "app",
                READ,
                90_000.0,
                run(4.5, 1.0 / 3.0),
            ),
            &["burst growth app"],
        ),
        ("five minutes of one", burst(90_000.0, run(ONSET + 0.5, 1.0 / 12.0)).with_events(), &["burst growth app"]),
        ("twenty minutes, in counts", burst(90_000.0, run(ONSET + 0.5, 1.0 / 3.0)), &["burst growth app"]),
    ]);
}

#[test]
fn scale_out() {
    let fleet = |members: usize| {
        World::new().add_each(0..4, "app/i-{}", READ, 100.0, ALWAYS).add_each(
            4..members,
            "app/i-{}",
            READ,
            100.0,
            AFTER,
        )
    };
    let at_the_daily_peak = |each: f64| {
        let peak = |day: u8| f64::from(day) * 24.0 + 18.0..f64::from(day + 1) * 24.0;
        let with_peak = |world: World, day| world.add_each(0..4, "app/i-{}", READ, 300.0, peak(day));
        let usual = (0..14).fold(World::new().add_each(0..4, "app/i-{}", READ, 100.0, ALWAYS), with_peak);
        usual.add_each(4..28, "app/i-{}", READ, each, peak(13))
    };
    check(vec![
        ("new members as busy as the old are at that hour", at_the_daily_peak(400.0), &["scale_out growth app"]),
        ("new members that are far busier", at_the_daily_peak(1200.0), &["critical growth app"]),
        ("seven times the members", fleet(28), &["scale_out growth app"]),
        ("twenty-five times", fleet(100), &["critical growth app"]),
    ]);
}

#[test]
fn small() {
    let newcomer = |per_hour: f64| World::new().add("app", READ, per_hour, AFTER);
    let failing = |hours: f64| {
        let onset = END - hours;
        World::new().add("app", READ, 20.0, 0.0..onset).add("app", "ec2.DescribeInstances:Broken", 20.0, onset..END)
    };
    check(vec![
        ("a slow newcomer", newcomer(1000.0), &["small growth app"]),
        ("a steady caller that gains as much", app().add("app", READ, 1000.0, AFTER), ALERTING),
        ("sixty failures", failing(3.0), &["small errors app"]),
        ("two hundred", failing(10.0), &["critical errors app"]),
    ]);
}

#[test]
fn bigger_member() {
    let fleet = |its_other_calls: f64| {
        let peers = World::new().add_each(0..6, "app/i-{}", READ, 60.0, ALWAYS).add_each(
            0..6,
            "app/i-{}",
            "s3.GetObject",
            5.0,
            ALWAYS,
        );
        peers.add("app/big", READ, 1500.0, ALWAYS).add("app/big", "s3.GetObject", its_other_calls, ALWAYS)
    };
    check(vec![
        ("it is as big in its other calls", fleet(40.0), &["bigger_member peers app/big"]),
        ("it is not", fleet(5.0), &["warning peers app/big"]),
    ]);
}

#[test]
fn even_fleet() {
    let fleet = |members: usize| {
        let other = World::lasting(48.0).add("other", READ, 50.0, 0.0..48.0);
        other.add_each(0..members, "app/i-{}", READ, 3000.0 / members as f64, 0.0..48.0)
    };
    check(vec![
        ("ten members", fleet(10), &["even_fleet dominance app"]),
        ("three", fleet(3), &["warning dominance app"]),
    ]);
}

#[test]
fn short_lived_members() {
    let relay = |hours: f64| {
        let turns = (0..(ONSET / hours).ceil() as u32).map(|turn| (turn, f64::from(turn) * hours));
        let add = |world: World, (turn, start): (u32, f64)| {
            world.add(&format!("app principal=app-{turn}"), READ, 300.0, start..ONSET.min(start + hours))
        };
        turns.fold(World::new(), add)
    };
    check(vec![
        ("each principal lasts four hours", relay(4.0), &["short_lived_members silence app"]),
        ("each lasts a week", relay(168.0), &["warning silence app"]),
    ]);
}

#[test]
fn teardown() {
    let stop = |callers: &[&str]| World::new().add_each(callers, "{}", READ, 300.0, BEFORE);
    check(vec![
        ("three stop", stop(&["a", "b", "c"]), &["teardown silence a", "teardown silence b", "teardown silence c"]),
        ("two stop", stop(&["a", "b"]), &["warning silence a", "warning silence b"]),
    ]);
}
