//! What each rule must name, and what it must stay quiet on. Budgets, limits and waste are tested through their commands.

use super::world::*;

fn looper() -> World {
    World::new().add("looper", READ, 500.0, ALWAYS)
}

#[test]
fn growth() {
    let in_two_regions = || looper().add("looper region=eu-west-1", READ, 20_000.0, ALWAYS);
    let spread =
        |world: World, operation| world.add("looper", operation, 5.0, ALWAYS).add("looper", operation, 200.0, AFTER);
    check(vec![
        ("steady", looper(), &[]),
        ("three times as busy", looper().add("looper", READ, 1000.0, AFTER), &[]),
        ("six times as busy", looper().add("looper", READ, 2500.0, AFTER), &["warning growth looper"]),
        ("a newcomer", World::new().add("new", READ, 2500.0, AFTER), &["warning growth new"]),
        ("in its small region", in_two_regions().add("looper", READ, 2500.0, AFTER), &["warning growth looper"]),
        (
            "small in each of many operations",
            ["s3.GetA", "s3.GetB", "s3.GetC", "s3.GetD"].into_iter().fold(World::new(), spread),
            &["warning growth looper"],
        ),
        (
            "a release",
            World::new().add("sync agent=sync/1.0", READ, 300.0, BEFORE).add(
                "sync agent=sync/1.1",
                READ,
                3000.0,
                AFTER,
            ),
            &["warning growth sync/sync/1.1"],
        ),
    ]);
}

#[test]
fn peers() {
    let fleet = |peers| World::new().add_each(0..peers, "worker/i-{}", READ, 60.0, ALWAYS);
    check(vec![
        (
            "one member has always looped",
            fleet(6).add("worker/bad", READ, 3000.0, ALWAYS),
            &["warning peers worker/bad"],
        ),
        ("it is only five times the rest", fleet(6).add("worker/bad", READ, 300.0, ALWAYS), &[]),
        ("one peer says nothing", fleet(1).add("worker/bad", READ, 3000.0, ALWAYS), &[]),
    ]);
}

#[test]
fn dominance() {
    let owner = || World::lasting(48.0).add("owner", READ, 3000.0, 0.0..48.0);
    check(vec![
        ("a sole owner", owner(), &[]),
        ("it drowns another program", owner().add("other", READ, 50.0, 0.0..48.0), &["warning dominance owner"]),
        ("it has two thirds", owner().add("other", READ, 1500.0, 0.0..48.0), &[]),
        ("only a person calls it too", owner().add("admin/ana@example.com", READ, 50.0, 0.0..48.0), &[]),
    ]);
}

#[test]
fn errors() {
    let failing = |share: f64, world: World, hours: std::ops::Range<f64>| {
        world.add("app", READ, 400.0 * (1.0 - share), hours.clone()).add(
            "app",
            "ec2.DescribeInstances:Broken",
            400.0 * share,
            hours,
        )
    };
    let from = |before: f64, after: f64| failing(after, failing(before, World::new(), BEFORE), AFTER);
    check(vec![
        ("half of its calls begin to fail", from(0.0, 0.5), &["warning errors app"]),
        ("all of them do", from(0.0, 1.0), &["critical errors app"]),
        ("a tenth of them do", from(0.0, 0.1), &[]),
        ("half have always failed", from(0.5, 0.5), &[]),
    ]);
}

#[test]
fn denied() {
    let missing = |hours: f64| World::lasting(hours).add("app", "s3.GetObject:NoSuchKey", 2000.0, 0.0..hours);
    check(vec![
        ("always refused", World::new().add("app", DENIED, 400.0, ALWAYS), &["critical denied app"]),
        (
            "refused half of the time",
            World::new().add("app", DENIED, 400.0, ALWAYS).add("app", READ, 400.0, ALWAYS),
            &[],
        ),
        ("another error, for weeks", missing(END), &[]),
        ("another error, in a short log", missing(5.0), &["critical errors app"]),
    ]);
}

#[test]
fn harm() {
    let victim = || {
        World::new()
            .add("victim", READ, 600.0, BEFORE)
            .add("victim", READ, 400.0, AFTER)
            .add("victim", THROTTLED, 200.0, AFTER)
    };
    let hog = |extra: f64| victim().add("hog", READ, 1000.0, ALWAYS).add("hog", READ, extra, AFTER);
    check(vec![
        ("a rise too small for growth throttles another", hog(1500.0), &["critical harm hog hurts:victim"]),
        ("nobody rose", hog(0.0), &["critical harm nobody hurts:victim"]),
        ("the main user is served less, and is no victim", victim(), &["warning harm nobody"]),
        (
            "it is served as before, and throttled alone",
            victim().add("victim", READ, 200.0, AFTER),
            &["warning harm victim"],
        ),
        (
            "a newcomer never gets a call through",
            World::new().add("new", THROTTLED, 3000.0, AFTER),
            &["critical harm new"],
        ),
    ]);
}

#[test]
fn silence_and_lease() {
    let lease = "update coordination.k8s.io/leases";
    let stops_after = |minutes: f64| {
        World::lasting((minutes + 19.0) / 60.0).with_events().add("poller", READ, 1800.0, 0.0..minutes / 60.0)
    };
    check(vec![
        ("a poller stops, half an hour into the logs", stops_after(31.0), &["warning silence poller"]),
        ("a job ends, eleven minutes into them", stops_after(11.0), &[]),
        ("a steady caller stops", World::new().add("poller", READ, 300.0, BEFORE), &["warning silence poller"]),
        ("a person goes home", World::new().add("admin/ana@example.com", READ, 300.0, BEFORE), &[]),
        (
            "a leader stops renewing, and goes on reading",
            World::cluster().add("leader", lease, 600.0, 0.0..END - 0.5).add("leader", "get pods", 600.0, ALWAYS),
            &["warning lease leader"],
        ),
    ]);
}

#[test]
fn fight() {
    let both = |world: World, call: &str, more: &str, per_hour: f64| {
        world.add_each(["one", "two"], &format!("{{}} resource=thing {more}"), call, per_hour, ALWAYS)
    };
    let on_aws = |call: &str, more: &str, per_hour: f64| both(World::new().with_events(), call, more, per_hour);
    let fight: &[&str] = &["warning fight one +fight:two"];
    check(vec![
        ("over a config map", both(World::cluster(), "update configmaps", "", 600.0), fight),
        ("over a tag, once a minute each", on_aws("ec2.CreateTags", "", 60.0), fight),
        ("over a group's size", on_aws("autoscaling.SetDesiredCapacity", "", 120.0), fight),
        ("on Azure", on_aws("microsoft.network/routetables/write", "provider=azure", 60.0), fight),
        ("on GCP", on_aws("storage.setIamPermissions", "provider=gcp", 60.0), fight),
        ("each resyncs every five minutes", on_aws("ec2.CreateTags", "", 12.0), &[]),
        ("both ask for the same", on_aws("ec2.CreateTags", "request=same", 120.0), &[]),
        (
            "each changes other records of one zone",
            on_aws("route53.ChangeResourceRecordSets", "requests=500", 120.0),
            &[],
        ),
        ("both put items in one table", on_aws("dynamodb.PutItem", "", 600.0), &[]),
        ("both report an object's status", both(World::cluster(), "update pods/status", "", 600.0), &[]),
        (
            "each has an object of its own",
            World::cluster().add_each(["one", "two"], "{} resource={}", "update configmaps", 600.0, ALWAYS),
            &[],
        ),
    ]);
}

#[test]
fn stuck_namespace() {
    let sweeping = |kinds: usize| {
        let sweep =
            |world: World, kind| world.add("gc namespace=old", &format!("deletecollection kind{kind}"), 100.0, ALWAYS);
        (0..kinds).fold(World::cluster(), sweep)
    };
    check(vec![("a dozen kinds", sweeping(12), &["warning stuck_namespace gc"]), ("four kinds", sweeping(4), &[])]);
}
