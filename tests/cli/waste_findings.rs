//! Waste that matters, as a finding with a life like any other. All data is synthetic.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, alerting, all_with, asking, at, every, lines, requests_to, sole};

const HOUR: i64 = 3600;

/// The same request again and again. Calls of different times have different ids.
fn polling(user: &str, operation: &str, gap: f64, seconds: Range<i64>) -> Vec<Value> {
    let mut calls = asking(user, operation, every(gap, seconds.clone()), |_| json!({"name": "flags"}));
    for (number, call) in (seconds.start as u64 * 16..).zip(&mut calls) {
        call["eventID"] = json!(format!("{user}-{operation}-{number}"));
    }
    calls
}

fn signing(gap: f64, seconds: Range<i64>) -> Vec<Value> {
    polling("signer", "kms.Sign", gap, seconds)
}

fn analyze(log: Vec<Value>, config: &str) -> Value {
    Scratch::new().write("log.json", lines(log)).write("apihog.toml", config).json("analyze log.json")
}

#[test]
fn a_quarter_of_the_accounts_calls_is_a_warning_and_less_is_one_line() {
    let beside = |gap: f64| [polling("shop", "ssm.GetParameter", 6.0, 0..HOUR), signing(gap, 0..HOUR)].concat();
    let report = analyze(beside(3.0), "");
    let finding = sole(&report);
    let keys = ["kind", "severity", "pattern", "fix", "expected_per_hour", "onset"].map(|key| finding[key].clone());
    assert_eq!(
        json!(keys),
        json!(["waste", "warning", "repeated_read", "Cache the answer for 5 minutes.", null, null])
    );
    assert_eq!(
        finding["summary"],
        "shop makes 588 avoidable ssm.GetParameter calls an hour: 33% of all calls in the account."
    );

    let scratch = Scratch::new();
    scratch.write("log.json", lines(beside(1.5)));
    let ran = scratch.run("analyze log.json --fail-on warning").exits(0);
    ran.says("Nothing looks wrong.").says("about 20% of these calls are avoidable: apihog waste log.json");
    let metric = format!("apihog_avoidable_calls{{provider=\"aws\",account=\"{ACCOUNT}\"}} 588");
    scratch.run("analyze log.json --format prometheus").says(&metric);
    assert!(
        alerting(&analyze(polling("shop", "ssm.GetParameter", 20.0, 0..HOUR), "")).is_empty(),
        "it is under min_per_hour"
    );
}

#[test]
fn a_smaller_share_matters_where_calls_are_throttled_dear_or_slow() {
    let reason = |log: Vec<Value>, config: &str| sole(&analyze(log, config))["waste"]["matters"]["name"].clone();
    let quiet = || [polling("shop", "ssm.GetParameter", 6.0, 0..HOUR), signing(1.0, 0..HOUR)].concat();
    let refused =
        all_with(polling("other", "ssm.GetParameter", 200.0, 0..HOUR), json!({"errorCode": "ThrottlingException"}));
    assert_eq!(reason([quiet(), refused].concat(), ""), "throttling");

    let prices = Scratch::new();
    prices.write("prices.toml", "[[price]]\nname = 'dear'\nwhere = ['operation=ssm.*']\nusd = 0.001");
    assert_eq!(reason(quiet(), &format!("prices = '{}'", prices.path("prices.toml").display())), "cost");

    let cluster = |took: f64| {
        let lists = requests_to("scanner", "list", every(120.0, 0..HOUR), took, |_| "/api/v1/pods".into());
        [lists, requests_to("reader", "get", every(5.0, 0..HOUR), 0.01, |number| format!("/api/v1/nodes/n{number}"))]
            .concat()
    };
    assert_eq!(reason(cluster(9.0), ""), "server_time");
    assert!(alerting(&analyze(cluster(1.0), "")).is_empty(), "it is most of the time of a server that is idle");
}

#[test]
fn slow_lists_are_pointed_to_and_their_fix_is_confirmed_by_id_with_no_store() {
    let lists = |path: &'static str, took: f64, hours: Range<i64>| {
        requests_to("scanner", "list", every(120.0, hours.start * HOUR..hours.end * HOUR), took, |_| path.into())
    };
    let chatty = requests_to("reader", "get", every(20.0, 0..28 * HOUR), 0.01, |_| "/api/v1/nodes/n1".into());
    let scratch = Scratch::new();
    scratch.write("log.json", lines([chatty, lists("/api/v1/pods", 9.0, 0..2)].concat()));
    scratch.write("later.json", lines(lists("/api/v1/pods?resourceVersion=0", 0.2, 2..28)));
    let change = at(2 * HOUR);
    scratch.run(&format!("waste log.json --until {change}")).says("Fix 2 saves the most server time");

    let report = scratch.json(&format!("analyze log.json --until {change}"));
    assert!(sole(&report)["fixed_when"].as_str().unwrap().contains("server time"));
    let diff = format!("diff log.json later.json --finding {}", sole(&report)["id"].as_str().unwrap());
    scratch.run(&diff).exits(2).says("if it has been fixed, give the time of the fix with --at");
    assert_eq!(scratch.json(&format!("{diff} --at {change}"))["verdict"], "fixed");
}

#[test]
fn a_caller_that_has_a_warning_gets_its_pattern_and_fix_there_and_no_second() {
    let usual = polling("shop", "ssm.GetParameter", 300.0, 0..HOUR);
    let report = analyze(
        [usual, polling("shop", "ssm.GetParameter", 0.5, HOUR..2 * HOUR), signing(10.0, 0..2 * HOUR)].concat(),
        "",
    );
    assert_eq!([&sole(&report)["kind"], &sole(&report)["pattern"]], ["runaway", "repeated_read"]);
    assert_eq!(sole(&report)["fix"], "Cache the answer for 5 minutes.");
}

/// A job that is given half a day of logs at a time.
struct Nights {
    scratch: Scratch,
    end: i64,
}

impl Nights {
    fn new(config: &str) -> Nights {
        let scratch = Scratch::new();
        scratch.write("apihog.toml", format!("[[source]]\nname = 'logs'\nurl = 'logs'\n{config}"));
        Nights { scratch, end: 0 }
    }

    /// The first word of each line that the run prints.
    fn run(&mut self, shop: impl Fn(Range<i64>) -> Vec<Value>) -> Vec<String> {
        let seconds = self.end..self.end + 12 * HOUR;
        self.end = seconds.end;
        self.scratch
            .write(&format!("logs/{}.json", self.end), lines([signing(30.0, seconds.clone()), shop(seconds)].concat()));
        let told = self.scratch.run(&format!("run --now {}", at(self.end))).exits(0).out;
        told.lines()
            .filter(|line| !line.starts_with(' '))
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect()
    }
}

fn wasteful(seconds: Range<i64>) -> Vec<Value> {
    polling("shop", "ssm.GetParameter", 10.0, seconds)
}

#[test]
fn it_is_told_once_and_resolved_when_the_avoidable_calls_are_gone_though_as_many_are_made() {
    let mut nights = Nights::new("[[owner]]\nteam = 'payments'\nwhere = ['caller=shop']");
    assert_eq!(nights.run(wasteful), ["new"]);
    assert_eq!(nights.run(wasteful), [""; 0]);
    let digest = nights.scratch.json("findings");
    assert_eq!([&digest["findings"][0]["kind"], &digest["findings"][0]["team"]], ["waste", "payments"]);
    nights.scratch.run(&format!("explain {}", digest["findings"][0]["id"].as_str().unwrap())).says("Cache the answer");

    let changed = |change: fn(&mut Value)| {
        move |seconds| {
            let mut calls = wasteful(seconds);
            calls.iter_mut().for_each(change);
            calls
        }
    };
    let hidden = changed(|call| call["requestParameters"] = json!({"name": "***"}));
    assert_eq!(nights.run(hidden), [""; 0], "calls that cannot be judged are not mended");
    let all_different = changed(|call| call["requestParameters"] = json!({"name": call["eventID"]}));
    assert_eq!(nights.run(all_different), ["resolved"]);
    assert_eq!([nights.run(wasteful), nights.run(wasteful)].concat(), ["reopened"]);
}

#[test]
fn waste_that_stopped_between_two_runs_is_compared_from_its_end() {
    let mut nights = Nights::new("");
    assert_eq!(nights.run(wasteful), ["new"]);
    let id = nights.scratch.json("findings")["findings"][0]["id"].clone();
    let cached_from_15_00 = |seconds: Range<i64>| {
        let mut needed = polling("shop", "ssm.GetParameter", 150.0, 15 * HOUR..seconds.end);
        needed.iter_mut().for_each(|call| call["requestParameters"] = json!({"name": call["eventID"]}));
        [wasteful(seconds.start..15 * HOUR), needed].concat()
    };
    assert_eq!(nights.run(cached_from_15_00), ["resolved"]);
    let compared = nights.scratch.json(&format!("diff --finding {}", id.as_str().unwrap()));
    assert_eq!(json!([compared["verdict"], compared["at"]]), json!(["fixed", at(15 * HOUR)]));
}

#[test]
fn a_nightly_job_is_not_mended_each_morning() {
    let mut nights = Nights::new("");
    let at_night = |seconds: Range<i64>| match seconds.start % (24 * HOUR) {
        0 => Vec::new(),
        _ => polling("shop", "ssm.GetParameter", 2.0, seconds.start + HOUR..seconds.start + 7 * HOUR),
    };
    let told: Vec<String> = (0..7).flat_map(|_| nights.run(at_night)).collect();
    let report = nights.scratch.json("analyze");
    assert_eq!(sole(&report)["kind"], "waste");
    assert_eq!(told.iter().filter(|word| *word == "reopened").count(), 0, "{told:?}");
}

#[test]
fn a_mute_silences_it() {
    let mut nights = Nights::new("[[mute]]\nwhere = ['caller=shop']\nreason = 'next sprint'\nexpires = 2099-01-01");
    assert_eq!(nights.run(wasteful), [""; 0]);
    nights.scratch.run("analyze --fail-on warning").exits(0).says("Muted: next sprint");
}
