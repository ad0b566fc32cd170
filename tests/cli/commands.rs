//! Each command, as a user calls it.

use serde_json::json;

use crate::support::{ACCOUNT, Scratch, at, calls, event, every, files_under, in_repository, nightly, records, sole};

#[test]
fn every_example_in_the_help_works() {
    let scratch = Scratch::new();
    scratch.copy_in(&in_repository("data"), "data");
    let commands = [
        "",
        "analyze",
        "ingest",
        "top",
        "explain",
        "diff",
        "limits",
        "cost",
        "sql",
        "run",
        "findings",
        "athena",
        "store",
        "store info",
        "store verify",
        "store prune",
        "sample",
        "completions",
        "init",
    ];
    for command in commands {
        let help = scratch.run(&format!("{command} --help")).exits(0).out;
        let example = help
            .split_once("Example:\n  apihog ")
            .unwrap_or_else(|| panic!("{command} has none"))
            .1
            .split("\n\n")
            .next()
            .unwrap()
            .trim_end();
        assert!(!example.contains('\n'), "wrapped, so it cannot be pasted: {example}");
        scratch.run(example).exits(0);
    }
}

#[test]
fn top_filters_by_glob_and_negation_and_divides_per_cluster() {
    let (scratch, night) = (Scratch::new(), nightly("2019-03-18"));
    let get_user = scratch.split(&format!("{night} --where 'operation=IAM.Get*' --where 'operation!=*Policy' --where 'caller=*-ro' --where caller=nobody"), "operation");
    assert_eq!(get_user, json!({"iam.GetUser": 860_032}));
    let per_cluster = scratch.json(&format!("top {night} --per ec2.CreateVpc --where caller=terraform"));
    assert_eq!(per_cluster, json!([{"caller": "terraform", "calls": 59_354, "per": 1006.0}]));
    assert_eq!(
        scratch.json(&format!("top {night} --unrecognised --limit 1"))[0]["user_agent"],
        "aws-sdk-go/1.14.12 (go1.10.8; linux; amd64)"
    );
    scratch
        .run(&format!("top {night} --where outcome=throttled --where region=eu-*"))
        .says("no errorcode column")
        .says("gives no region");
    scratch.run(&format!("top {night} --by nobody")).exits(2).says("is not one of access, account");
}

#[test]
fn the_tally_format_is_the_one_people_paste() {
    let out = Scratch::new().run(&format!("analyze {} --format tally", nightly("2019-03-29"))).exits(0).out;
    assert!(
        out.starts_with("888821\tcloud-credential-operator:\n\t830510\tiam.GetUser (NoSuchEntityException)\n"),
        "{out}"
    );
    let totals = out.lines().filter_map(|line| line.split_once('\t')?.0.parse::<u64>().ok());
    assert_eq!(totals.sum::<u64>(), 2_341_591);
}

#[test]
fn rules_group_and_hide_callers_and_hidden_calls_are_still_totalled() {
    let scratch = Scratch::new();
    scratch.write("apihog.toml", "[[rule]]\nname = 'installer'\nwhere = ['caller=terraform', 'caller=destroyer']\n[[rule]]\nhide = true\nwhere = ['agent=*.amazonaws.com']");
    let account = &scratch.json(&format!("analyze {}", nightly("2019-03-18")))["accounts"][0];
    assert_eq!(
        json!([
            account["calls"],
            account["hidden_calls"],
            account["callers"][1]["caller"],
            account["callers"][1]["calls"]
        ]),
        json!([1_062_026, 16_791, "installer", 111_182])
    );
}

#[test]
fn a_window_is_half_open_whether_it_is_read_from_rollups_or_calls() {
    // The store sorts by resource before time, so times are out of order for a reader that leaves resources out.
    let call = |number: u64| {
        let mut call = event(number + 1, number as i64 * 300, "builder", "iam.GetUser");
        call["requestParameters"] = json!({"userName": format!("user-{}", number * 7 % 5)});
        call
    };
    let scratch = Scratch::new();
    scratch.write("a.json", records((0..600).map(call))).run("ingest a.json").exits(0);
    assert!(scratch.split("--since 7d", "minute").as_object().unwrap().values().all(|calls| calls == 1));
    for (start, end) in [(0, 180_000), (3600, 7200), (3900, 90_300), (3901, 4200), (100_000, 100_201)] {
        let (window, calls) = (
            format!("--since {} --until {}", at(start), at(end)),
            (0..600).filter(|number| (start..end).contains(&(number * 300))).count(),
        );
        assert_eq!(scratch.total(&window), calls as u64, "{window}");
        assert_eq!(scratch.json(&format!("sql 'SELECT count(*) AS n FROM calls' {window}"))[0]["n"], calls, "{window}");
    }
    let report = scratch.json("analyze --now 2026-04-01");
    assert_eq!(report["window"], json!({"start": at(179_760 - 48 * 3600), "end": at(179_760)}));
    assert_eq!(report["notes"], json!(["The store's newest data is 29 days old."]));
}

#[test]
fn sql_sees_callers_and_says_when_rows_are_counts() {
    let ran = Scratch::new().run(&format!(
        "sql \"SELECT sum(calls) AS n FROM calls WHERE caller LIKE 'terra%'\" {} --format csv",
        nightly("2019-03-18")
    ));
    assert_eq!(ran.says("use sum(calls)").out, "n\n59354\n");
    Scratch::new()
        .run(&format!("sql 'SELECT nothing FROM calls' {}", nightly("2019-03-18")))
        .exits(2)
        .says("The table `calls` has time");
}

#[test]
fn explain_contrasts_a_finding_and_says_what_counts_cannot_tell() {
    let (scratch, log) = (Scratch::new(), in_repository("tests/cases/incidents/k8s-missing-secret.log.gz"));
    let id = scratch.json(&format!("analyze {log}"))["findings"][0]["id"].clone();
    let explained = scratch
        .run(&format!("explain {id} {log} --format json"))
        .says("retries with no backoff")
        .says("is busier than")
        .json();
    let standing_out: Vec<_> = explained["dimensions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["stands_out"] == true)
        .map(|it| &it["value"])
        .collect();
    assert!(
        standing_out.contains(&&json!("404"))
            && standing_out.contains(&&json!("openshift-machine-api/gcp-cloud-credentials-invalid")),
        "{explained}"
    );
    scratch
        .run(&format!("explain terraform {}", nightly("2019-03-18")))
        .exits(0)
        .says("counts here, not events")
        .says("--drill-down=terraform");
    scratch.run(&format!("explain terra {}", nightly("2019-03-18"))).exits(0).says("terraform in account");
    scratch.run(&format!("explain credential {}", nightly("2019-03-18"))).exits(2).says("Callers: cloud-credential-");
}

#[test]
fn a_diff_of_one_member_names_it_and_not_its_fleet() {
    let (fleet, cases) = ("cloud-credential-operator-iam-ro", in_repository("tests/cases/nightly"));
    let member = format!("49671d7b-6bd0-4728-{fleet}-82djx");
    let compared = Scratch::new().json(&format!("diff {cases} --at 2019-03-23 --where principal={member}"));
    let first = &compared["operations"][0]["callers"][0];
    assert_eq!(json!([first["caller"], first["member"]]), json!([fleet, member]));
    assert!(compared["summary"].as_str().unwrap().contains(&format!("{member} went from")), "{}", compared["summary"]);
}

#[test]
fn in_the_nightly_cases_the_runaway_user_goes_and_get_user_is_not_fixed() {
    let scratch = Scratch::new();
    let ran = scratch
        .run(&format!("diff {} --at 2019-03-23 --out pictures --format json", in_repository("tests/cases/nightly")))
        .exits(0);
    assert_eq!(
        json!([ran.json()["verdict"], ran.json()["operations"][0]["operation"]]),
        json!(["moved", "iam.GetUser"])
    );
    assert!(std::fs::read(scratch.path("pictures/diff.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn the_same_input_gives_the_same_bytes_and_an_older_report_is_cleared_away() {
    let (scratch, log) = (Scratch::new(), in_repository("tests/cases/incidents/k8s-unauthorized.log.gz"));
    scratch.write("b/mine.txt", "kept").run(&format!("analyze {} --out b", nightly("2019-03-18"))).exits(0);
    let [mut first, second] = ["a", "b"].map(|folder| {
        scratch.run(&format!("analyze {log} --out {folder} --svg")).exits(0);
        files_under(&scratch.path(folder))
    });
    assert_eq!(first.keys().filter(|name| name.ends_with(".png")).count(), 4);
    first.insert("mine.txt".into(), b"kept".into());
    assert!(first == second, "{:?} and {:?}", first.keys(), second.keys());
}

#[test]
fn a_leaderboards_chart_keeps_hidden_calls_apart_from_its_smaller_callers() {
    let mut events = calls("hidden", "iam.GetUser", every(1.0, 0..777));
    for caller in 'a'..='t' {
        events.extend(calls(&format!("app-{caller}"), "iam.GetUser", every(60.0, 0..600)));
    }
    let scratch = Scratch::new();
    scratch
        .write("calls.json", records(events))
        .write("apihog.toml", "[[rule]]\nhide = true\nwhere = ['caller=hidden']");
    scratch.run("analyze calls.json --out report --svg").exits(0);
    let chart = std::fs::read_to_string(scratch.path(&format!("report/leaderboard-{ACCOUNT}.svg"))).unwrap();
    let texts: Vec<&str> = chart.lines().filter(|line| !line.starts_with('<')).collect();
    for [label, figure] in [["8 more callers", "80  8%"], ["hidden by rules", "777  80%"]] {
        assert!(texts.contains(&label) && texts.contains(&figure), "{texts:?}");
    }
}

#[test]
fn a_chart_says_which_time_its_bars_count_and_what_its_hatching_means() {
    let log = in_repository("data/ledger-trail.json.gz");
    for (window, heading) in [("", "calls in those 83 min"), ("--since 30m", "calls in the last 30 min")] {
        let scratch = Scratch::new();
        let report = scratch.json(&format!("analyze {log} {window} --out report --svg"));
        let id = sole(&report)["id"].as_str().unwrap();
        let chart = std::fs::read_to_string(scratch.path(&format!("report/finding-{id}.svg"))).unwrap();
        assert!(chart.contains(heading), "{window}");
        assert!(chart.contains("no data"), "{window}");
    }
}
