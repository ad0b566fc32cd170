//! What the calls cost, against sums that are worked out here.

use serde_json::{Value, json};

use crate::support::{Scratch, at, calls, every, lines, sole, with};
use crate::world::{AFTER, READ, healthy};

/// Two days of hourly counts. On the second, `api` reads twice as many secrets.
fn two_days() -> Scratch {
    let mut rows = "hour,recipientaccountid,username,eventsource,eventname,errorcode,count\n".to_owned();
    for hour in 0..48 {
        let streams = [
            ("api", "secretsmanager,GetSecretValue,", if hour < 24 { 5000 } else { 10_000 }),
            ("api", "kms,Decrypt,", 10_000),
            ("api", "kms,Decrypt,ThrottlingException", 5000),
            ("signer", "kms,Sign,", 1000),
            ("poller", "ec2,DescribeVpcs,", 23_000),
            ("exporter", "monitoring,GetMetricData,", 1000),
        ];
        rows.extend(
            streams.map(|(user, call, count)| format!("{},111122223333,{user},{call},{count}\n", at(hour * 3600))),
        );
    }
    let scratch = Scratch::new();
    scratch.write("calls.csv", rows);
    scratch
}

/// In cents, by the value of `key`.
fn cents(list: &Value, key: &str) -> Value {
    let entry = |it: &Value| {
        (it[key].as_str().unwrap_or("-").to_owned(), json!((it["usd"].as_f64().unwrap() * 100.0).round() as u64))
    };
    list.as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn requests_cost_their_list_prices() {
    let scratch = two_days();
    scratch.write("apihog.toml", "[[owner]]\nteam = 'keys'\nwhere = ['caller=signer']");
    // 240,000 secrets at $0.05 and 240,000 decryptions at $0.03 for 10,000; 24,000 signatures at $0.15.
    let bill = scratch.json("cost calls.csv --since 24h");
    assert_eq!(cents(&bill["callers"], "caller"), json!({"api": 120 + 72, "signer": 36}));
    assert_eq!(
        cents(&bill["callers"][0]["items"], "item"),
        json!({"Secrets Manager requests": 120, "KMS requests": 72})
    );
    assert_eq!(cents(&bill["operations"], "operation")["kms.Decrypt"], 72);
    assert_eq!(cents(&bill["teams"], "team"), json!({"-": 192, "keys": 36}));
    let ran = scratch
        .run("cost calls.csv --since 24h")
        .says("About $2.28 at list prices")
        .says("$69.35 a month; $1.68 in the 24 h before");
    ran.says("$1.92 +$0.60").says("billed by the metric (24,000 calls)").says("unless cost.on names them");
    assert!(scratch.json("cost calls.csv --since 30h")["before_usd"].is_null());
}

#[test]
fn events_cost_only_what_is_on_and_a_users_price_comes_first() {
    let scratch = two_days();
    let total = || (scratch.json("cost calls.csv --since 24h")["total_usd"].as_f64().unwrap() * 100.0).round();
    // 1.2 million events, at $4 a million and $2 for 100,000.
    scratch.write("apihog.toml", "[cost]\non = ['guardduty', 'second_trail', 'data_events']");
    assert_eq!(total(), 228.0 + 480.0 + 2400.0);
    scratch.write("apihog.toml", "prices = 'ours.toml'");
    scratch.write("ours.toml", "[[price]]\nname = 'RSA 2048'\nwhere = ['operation=kms.Sign']\nusd = 0.05\nper = 10000");
    assert_eq!(total(), 192.0 + 12.0);
    scratch
        .write("apihog.toml", "[cost]\non = ['guardduti']")
        .run("cost calls.csv")
        .exits(2)
        .says("`guardduti`, which is not one of");
}

#[test]
fn a_data_event_is_not_priced_as_a_management_event() {
    let reads = calls("reader", "s3.GetObject", every(1.0, 0..1000))
        .into_iter()
        .map(|it| with(it, json!({"eventCategory": "Data"})));
    let scratch = Scratch::new();
    scratch.write("a.jsonl", lines(reads)).write("apihog.toml", "[cost]\non = ['guardduty', 'data_events']");
    let items = scratch.json("cost a.jsonl")["callers"][0]["items"].clone();
    assert_eq!(
        json!([items[0]["item"], items[1]["item"], items[2]]),
        json!(["CloudTrail data events", "S3 Standard reads", null])
    );
}

#[test]
fn a_finding_says_what_fixing_it_saves_if_that_is_over_a_dollar() {
    let scratch = healthy().add("looper/main", "secretsmanager.GetSecretValue", 20_000.0, AFTER).save();
    let report = scratch.json("analyze calls.csv --since 48h");
    let [rate, usd] = ["per_hour", "usd_per_month"].map(|key| sole(&report)[key].as_f64().unwrap());
    assert!((usd - rate * 730.0 * 0.05 / 10_000.0).abs() < 0.01, "{usd} for {rate}");
    scratch.run("analyze calls.csv --since 48h").says(&format!("its extra calls cost about ${usd:.2} a month"));
    assert!(sole(&healthy().add("looper/main", READ, 20_000.0, AFTER).analyze())["usd_per_month"].is_null());
}

#[test]
fn a_nightly_job_costs_a_night_a_day_and_an_account_that_joins_is_named() {
    let scratch = Scratch::new();
    // 200,000 secrets cost a dollar.
    let row =
        |hour: i64, account: &str| format!("{},{account},job,secretsmanager,GetSecretValue,200000\n", at(hour * 3600));
    let export = |rows: String| format!("hour,recipientaccountid,username,eventsource,eventname,count\n{rows}");
    scratch.write("nights.csv", export((0..28).map(|night| row(night * 24, "111122223333")).collect()));
    let month = scratch.json("cost nights.csv")["usd_per_month"].as_f64().unwrap();
    assert!((30.0..32.0).contains(&month), "{month}");

    let rows = (0..48).map(|hour| row(hour, "111122223333")).chain((24..48).map(|hour| row(hour, "444455556666")));
    scratch.write("joins.csv", export(rows.collect()));
    scratch.run("cost joins.csv --since 24h").says("$24.00 in the 24 h before").says("such as 444455556666");
}

#[test]
fn with_nothing_priced_no_note_speaks_of_a_figure() {
    let bill = two_days().json("cost calls.csv --where caller=poller");
    assert_eq!(bill["callers"], json!([]));
    assert!(!bill["notes"].to_string().contains("period before"), "{}", bill["notes"]);
    assert!(two_days().json("cost calls.csv")["notes"].to_string().contains("period before"));
}
