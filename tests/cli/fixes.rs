//! What a finding tells its owner to do.

use serde_json::{Value, json};

use crate::support::{Scratch, alerting, all_with, calls, every, in_repository, in_session, lines, nightly, sole};
use crate::triggers::{END, ONSET, change, finding, is_denied, looping, reads_secret, reads_table};
use crate::world::{READ, bad_release};

#[test]
fn the_fix_rests_on_the_trigger_and_the_error_and_says_when_it_is_a_guess() {
    let deploy = change("lambda.UpdateFunctionCode", json!({"functionName": "resize"}));
    let has_expired_token =
        looping("ssm.GetParameter", json!({"name": "/app/key"}), json!({"errorCode": "ExpiredToken"}));
    let cases = [
        (
            finding(reads_secret(), [change("secretsmanager.DeleteSecret", json!({"secretId": "prod/db"}))]),
            "Restore prod/db or, if it is meant to be gone, stop asking for it. Back off when a thing is not found.",
        ),
        (
            finding(is_denied(), [change("iam.PutRolePolicy", json!({"roleName": "worker"}))]),
            "Revert the iam.PutRolePolicy on worker or, if the access is meant to be gone, remove the call. Back off",
        ),
        (finding(is_denied(), []), "Grant the access, or remove the call. Back off"),
        (finding(has_expired_token, []), "Give it valid credentials, and have it renew them"),
        (
            finding(reads_table("Boto3/1.34"), [deploy]),
            "Best guess: roll resize back to what it ran before 2026-03-01 03:17Z. Cache the answer",
        ),
        (sole(&bad_release().analyze()).clone(), "Go back to balancer/2.8.1, until balancer/2.9.0 is fixed."),
    ];
    for (found, fix) in cases {
        assert!(found["fix"].as_str().unwrap().starts_with(fix), "{}", found["fix"]);
    }
}

#[test]
fn every_alarm_has_a_fix_of_one_or_two_sentences_even_from_a_nightly_export() {
    let recordings = ["fight-stuck", "rsloop-revoked", "secret-tenant-sched"]
        .map(|name| in_repository(&format!("tests/cases/recorded/{name}/audit.log.gz")));
    for input in recordings.into_iter().chain([nightly("2019-03-21"), nightly("2019-03-29")]) {
        let report = Scratch::new().json(&format!("analyze {input}"));
        assert!(!alerting(&report).is_empty(), "{input}");
        for found in alerting(&report) {
            assert!((1..=2).contains(&found["fix"].as_str().unwrap().split(". ").count()), "{}", found["fix"]);
        }
    }
}

#[test]
fn a_known_program_gets_its_setting_and_a_user_can_add_one() {
    let log = looping("route53.ListHostedZones", json!({}), json!({}));
    let scratch = Scratch::new();
    scratch.write("a.json", lines(all_with(log, json!({"userAgent": "ExternalDNS/0.14.2"}))));
    let known = sole(&scratch.json("analyze a.json")).clone();
    assert!(known["fix"].as_str().unwrap().contains("--aws-zones-cache-duration"), "{known}");
    assert!(known["setting"]["source"].as_str().unwrap().contains("external-dns"));

    let own = "[[program]]\nname = 'ours'\nmatches = ['worker']\nsetting = 'Set POLL_SECONDS to 60.'";
    scratch.write("mine.toml", own).write("apihog.toml", "programs = 'mine.toml'");
    scratch.run("analyze a.json").says("fix Set POLL_SECONDS to 60.");
    scratch.write("mine.toml", "[[program]]\nname = 'ours'").run("analyze a.json").exits(2).says("mine.toml");
}

#[test]
fn a_finding_with_victims_offers_a_policy_and_says_what_it_breaks() {
    let hog = calls("hog", READ, every(60.0, 0..ONSET).chain(every(0.1, ONSET..END)));
    let hog: Vec<Value> = hog.into_iter().map(|call| in_session(call, "hog", "main")).collect();
    let mut victim = calls("site", READ, every(5.0, 0..END));
    for call in victim.iter_mut().skip(ONSET as usize / 5 + 2).step_by(2) {
        call["errorCode"] = json!("Client.RequestLimitExceeded");
    }
    let scratch = Scratch::new();
    scratch.write("a.json", lines([hog, victim].concat()));
    let offer = sole(&scratch.json("analyze a.json"))["mitigation"].clone();
    let policy: Value = serde_json::from_str(offer["document"].as_str().unwrap()).unwrap();
    assert_eq!(policy["Statement"], json!([{"Effect": "Deny", "Action": "ec2:DescribeInstances", "Resource": "*"}]));
    scratch
        .run("analyze a.json --format markdown")
        .says("attach it to the role hog")
        .says("will fail, even the 60 an hour that it usually makes");
    assert_eq!(finding(reads_secret(), [])["mitigation"], Value::Null);
}
