//! Mutes and budgets.

use crate::support::{ACCOUNT, Scratch, alerting, calls, every, records};
use crate::world::{AFTER, ALWAYS, HOURS, READ, World, healthy};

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
fn a_report_says_why_a_mute_does_not_hold() {
    let scratch = healthy().add("looper/main", READ, 9000.0, AFTER).save();
    let mute = "[[mute]]\nwhere = ['caller=looper']\nreason = 'known'\nexpires = 2099-01-01\nmax_per_hour = 2000";
    scratch.write("apihog.toml", mute);
    scratch.run("analyze calls.csv --since 48h").says("calls an hour, and its mute (known) allows 2,000.");
}

#[test]
fn a_mute_hides_neither_another_account_nor_a_later_loop() {
    let unmuted = |world: &World, filter: &str| {
        let scratch = world.save();
        scratch.write("apihog.toml", format!("[[mute]]\nwhere = ['{filter}']\nreason = 'known'\nexpires = 2099-01-01"));
        let report = scratch.json("analyze calls.csv --since 48h");
        alerting(&report)
            .iter()
            .filter(|it| it["muted"].is_null())
            .map(|it| it["operation"].clone())
            .collect::<Vec<_>>()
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
fn a_budget_holds_in_any_sixty_minutes_and_keeps_its_id_when_its_limit_changes() {
    // The burst straddles two hours, which are too old to be read by the minute.
    let log = [calls("builder", READ, every(1.0, 2200..4900)), calls("keeper", "kms.Sign", every(600.0, 0..86_400))];
    let scratch = Scratch::new();
    scratch.write("a.json", records(log.concat()));
    let budgets = [2000, 2699, 2700].map(|max| {
        scratch.write("apihog.toml", format!("[[budget]]\nname = 'reads'\nwhere = ['caller=builder']\nmax = {max}"));
        let report = scratch.json("analyze a.json");
        alerting(&report).iter().find(|it| it["kind"] == "budget").map(|it| it["id"].clone())
    });
    assert!(budgets[0].is_some() && budgets[0] == budgets[1] && budgets[2].is_none(), "{budgets:?}");
}
