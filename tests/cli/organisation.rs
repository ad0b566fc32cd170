//! Names, teams and owners; who is told; and findings by the ids that were announced.

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, alerting, at, files_under};
use crate::world::{AFTER, HOURS, ONSET, READ, THROTTLED, World};

const TEAMS: [&str; 4] = ["payments", "search", "mobile", "billing"];
const ACCOUNTS: i64 = 32;
const LOOPING: i64 = 9;

fn id(number: i64) -> String {
    format!("4444555566{number:02}")
}

/// Up to the hour `now`. The first 22 accounts run a bad release, and one of team search has a loop, until `fixed`.
fn organisation(now: i64, fixed: i64) -> World {
    let (mut world, start, end) = (World::empty(1), ONSET - 96, now.min(fixed));
    for number in 0..ACCOUNTS {
        let upgrade = if number < 22 { ONSET + number % 4 } else { end };
        world.in_account(&id(number)).add("signer/main", "kms.Sign", 900.0, start..now);
        world.add("ingress/main balancer/2.8.1", READ, 300.0, (start..upgrade).chain(fixed..now));
        world.add("ingress/main balancer/2.9.0", READ, 6000.0, upgrade..end);
    }
    world.in_account(&id(LOOPING)).add("indexer/main indexer/1.0", "iam.GetRole", 40.0, start..now);
    world.add("indexer/main indexer/1.0", "iam.GetRole", 20_000.0, ONSET..end);
    world
}

fn configured(world: &World) -> Scratch {
    let listed = (0..ACCOUNTS).map(|number| json!({"Id": id(number), "Name": format!("orchard-{number}")}));
    let mut config = "accounts = 'accounts.json'\n[[source]]\nname = 'counts'\nurl = 'calls.csv'\n".to_owned();
    for number in 0..ACCOUNTS {
        config += &format!("[[account]]\nid = '{}'\nteam = '{}'\n", id(number), TEAMS[number as usize % 4]);
    }
    config += "[[owner]]\nteam = 'platform'\nwhere = ['agent=balancer/*']\n";
    for team in TEAMS.iter().chain(&["platform"]) {
        config += &format!("[[route]]\nwhere = ['team={team}']\nkind = 'json'\nwebhook_env = 'TO_{team}'\n");
    }
    let scratch = world.save();
    scratch
        .write("accounts.json", json!({"Accounts": Vec::from_iter(listed)}).to_string())
        .write("apihog.toml", config);
    scratch
}

/// The routes' variables are not set, so their outboxes keep all that they are given.
fn run_at(scratch: &Scratch, hour: i64, fixed: i64, flags: &str) -> String {
    scratch.write("calls.csv", organisation(hour, fixed).rows());
    scratch.run(&format!("run --now {} {flags}", at(hour * 3600))).exits(3).out
}

#[test]
fn names_and_teams_are_dimensions_and_an_owner_comes_before_its_account() {
    let scratch = configured(&organisation(HOURS, HOURS));
    let (by_team, by_caller) = (scratch.split("calls.csv", "team"), scratch.split("calls.csv", "caller"));
    assert_eq!(by_team["platform"], by_caller["ingress"]);
    assert_eq!(scratch.split("calls.csv --where caller=indexer", "team"), json!({"search": by_caller["indexer"]}));
    let rows = scratch.json("top calls.csv --by account --where account_name=orchard-7");
    assert_eq!(json!([rows[0]["account"], rows[0]["account_name"], rows[1]]), json!([id(7), "orchard-7", null]));
    let rows = scratch.json("sql \"SELECT DISTINCT team FROM calls WHERE caller = 'ingress'\" calls.csv");
    assert_eq!(rows, json!([{"team": "platform"}]));
}

#[test]
fn an_organisation_opens_with_one_screen() {
    let scratch = configured(&organisation(HOURS, HOURS));
    let report = scratch.json("analyze calls.csv --since 48h");
    let owned: Vec<Value> = alerting(&report).iter().map(|it| json!([it["operation"], it["teams"]])).collect();
    assert_eq!(owned, [json!([READ, ["platform"]]), json!(["iam.GetRole", ["search"]])]);
    let callers = report["callers"].as_array().unwrap().iter();
    let callers: Value = callers.map(|it| (it["caller"].as_str().unwrap().to_owned(), it["calls"].clone())).collect();
    assert_eq!(callers, scratch.split("calls.csv --since 48h", "caller"));

    let text = scratch.run("analyze calls.csv --since 48h").out;
    let screen = text.lines().take(24).collect::<Vec<_>>().join("\n");
    let parts =
        ["in 22 of 32 accounts", &format!("in orchard-9 ({}); team search", id(LOOPING)), "CALLER", "TOP CALLER"];
    assert!(parts.map(|part| screen.find(part).expect(&screen)).is_sorted(), "{screen}");
    assert!(scratch.run("analyze calls.csv --format markdown").out.lines().count() < 150);
}

#[test]
fn redaction_covers_the_names_of_accounts_and_teams() {
    let scratch = configured(&organisation(HOURS, HOURS));
    run_at(&scratch, HOURS, HOURS, "");
    let commands = ["analyze --out out", "top --by account,team", "explain indexer", "findings", "run --dry-run"];
    let printed = commands.map(|command| scratch.run(&format!("{command} --redact --now {}", at(HOURS * 3600))));
    let written = files_under(&scratch.path("out")).into_iter().filter(|(name, _)| !name.ends_with(".png"));
    let texts = written.map(|(_, content)| String::from_utf8(content).unwrap());
    for text in printed.map(|ran| ran.out + &ran.err).into_iter().chain(texts) {
        let leak = ["orchard-", "4444555566", "payments", "platform"].into_iter().find(|name| text.contains(name));
        assert_eq!(leak, None, "{}", &text[..text.floor_char_boundary(3000)]);
    }
}

#[test]
fn a_dry_run_shows_each_finding_going_to_its_own_team_and_changes_nothing() {
    let scratch = configured(&organisation(HOURS, HOURS));
    let before = files_under(&scratch.path(""));
    let shown = run_at(&scratch, HOURS, HOURS, "--dry-run");
    assert_eq!(files_under(&scratch.path("")), before);
    let told = |team: &str| {
        let lines = shown.lines().skip_while(|line| !line.starts_with(&format!("json TO_{team} (team={team})")));
        Vec::from_iter(lines.skip(1).take_while(|line| line.starts_with("  new")).map(|line| line.contains(READ)))
    };
    assert_eq!(["platform", "search", "payments"].map(told), [vec![true], vec![false], vec![]], "{shown}");
    assert!(shown.starts_with(&run_at(&scratch, HOURS, HOURS, "")));

    let before = files_under(&scratch.path(".apihog"));
    assert!(run_at(&scratch, HOURS + 24, HOURS, "--dry-run").starts_with("resolved"));
    assert_eq!(files_under(&scratch.path(".apihog")), before);
}

#[test]
fn an_announced_id_works_long_after_its_finding_has_left_the_window() {
    let (scratch, fixed) = (configured(&World::empty(1)), HOURS + 30);
    let told = run_at(&scratch, HOURS, fixed, "");
    let ids: Vec<&str> = told.lines().map(|line| line.split(' ').nth(2).unwrap()).collect();
    let now = |hour: i64| format!("--now {}", at(hour * 3600));
    run_at(&scratch, HOURS + 24, fixed, "");
    assert_eq!(Vec::from_iter(alerting(&scratch.json("analyze")).iter().map(|it| it["id"].clone())), ids);
    assert_eq!(scratch.json(&format!("diff --finding {} {}", ids[0], now(HOURS + 24)))["verdict"], "unchanged");
    let digest = scratch
        .run(&format!("findings --format markdown {}", now(HOURS + 24)))
        .says("2 new, 0 open from before, 0 resolved");
    assert!(digest.out.lines().count() < 30, "{}", digest.out);

    run_at(&scratch, HOURS + 48, fixed, "");
    run_at(&scratch, HOURS + 120, fixed, "");
    assert!(alerting(&scratch.json("analyze")).is_empty());
    for id in &ids {
        let explained = scratch.json(&format!("explain {id}"));
        assert_eq!(json!([explained["finding"]["id"], explained["finding"]["ongoing"]]), json!([id, false]));
        assert_eq!(scratch.json(&format!("diff --finding {id}"))["verdict"], "fixed");
    }
    let digest = scratch.json("findings --since 4d --where team=search");
    let [finding] = &digest["findings"].as_array().unwrap()[..] else { panic!("{digest:#}") };
    let history = Vec::from_iter(finding["history"].as_array().unwrap().iter().map(|it| &it["status"]));
    assert_eq!(json!([finding["id"], finding["status"], history]), json!([ids[1], "resolved", ["new", "resolved"]]));
    assert_eq!(finding["nights"].as_array().unwrap().len(), 2);
    assert_eq!(json!([digest["movers"][0]["caller"], digest["movers"][1]]), json!(["indexer", null]));

    // With its calls gone, what was said of it remains.
    scratch.run(&format!("store prune --keep-calls 1d --keep-rollups 1d {}", now(HOURS + 200))).exits(0);
    scratch.run(&format!("explain {}", ids[1])).exits(0).says("iam.GetRole runaway by indexer is over");
}

#[test]
fn a_digest_of_a_store_that_no_run_has_seen_does_not_say_that_all_is_well() {
    let scratch = crate::world::healthy().add("looper/main", READ, 20_000.0, AFTER).save();
    scratch.run("ingest calls.csv").exits(0);
    scratch.run("findings").says("1 new, 0 open from before").says("has never run on this store");
}

#[test]
fn a_mistake_in_the_organisation_is_named() {
    let scratch = Scratch::new();
    scratch.write("text.txt", format!("ACCOUNTS\t{ACCOUNT}"));
    let mistakes = [
        ("accounts = 'text.txt'", "text.txt: it is not what `aws organizations list-accounts"),
        ("accounts = 'gone.json'", "gone.json"),
        ("[[account]]\nid = 'a'\n[[account]]\nid = 'a'", "two [[account]] tables have the id a"),
        ("[[owner]]\nteam = 'a'\nwhere = []", "owner 1 has an empty `where`"),
        ("[[owner]]\nteam = 'a'\nwhere = ['team=b']", "owner 1 uses `team`"),
        ("[[route]]\nkind = 'pigeon'\nwebhook_env = 'A'", "`pigeon` is not one of slack, pagerduty, json"),
        ("[[route]]\nkind = 'slack'\nwebhook_env = 'https://a.example'", "route 1: webhook_env is the name of"),
        ("[run]\nreports_url = 's3://reports'", "run.reports_url is where a browser"),
    ];
    for (config, message) in mistakes {
        scratch.write("apihog.toml", config).run("top text.txt").exits(2).says(message);
    }
}

#[test]
fn a_team_that_heard_of_its_throttling_hears_of_the_culprit_whose_logs_came_later() {
    let scratch = Scratch::new();
    let route = "[[owner]]\nteam = 'web'\nwhere = ['caller=web']\n[[route]]\nwhere = ['team=web']\nkind = 'json'";
    scratch.write("apihog.toml", format!("{route}\nwebhook_env = 'TO_web'\n[[source]]\nname = 'a'\nurl = 'calls.csv'"));
    let mut world = World::empty(1);
    world.add("web/main web/1.0", READ, 600.0, 0..HOURS).add("web/main web/1.0", THROTTLED, 900.0, AFTER);
    let run = |world: &World, flags: &str| {
        scratch.write("calls.csv", world.rows()).run(&format!("run --now {} {flags}", at(HOURS * 3600))).out
    };
    assert!(run(world.add("looper/main looper/1.0", READ, 50.0, 0..ONSET), "").contains("web is throttled"));
    let shown = run(world.add("looper/main looper/1.0", READ, 50_000.0, AFTER), "--dry-run");
    assert!(shown.split_once("would be told:").is_some_and(|(_, told)| told.contains("looper makes")), "{shown}");
}
