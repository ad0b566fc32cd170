//! How near the rate limits are, and when they fill.

use serde_json::{Value, json};

use crate::support::{ACCOUNT, Scratch, alerting, all_with, at, calls, event, every, lines, with};
use crate::world::{READ, World};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const HEADER: &str = "hour,arn,useragent,eventsource,eventname,errorcode,count,awsregion\n";

/// A token bucket, as EC2 describes its own.
struct Simulated {
    per_second: f64,
    size: f64,
    tokens: f64,
    now: f64,
}

impl Simulated {
    fn new(per_second: f64, size: f64) -> Simulated {
        Simulated { per_second, size, tokens: size, now: 0.0 }
    }

    fn serves(&mut self, time: f64) -> bool {
        (self.tokens, self.now) = ((self.tokens + (time - self.now) * self.per_second).min(self.size), time);
        let is_unthrottled = self.tokens >= 1.0;
        self.tokens -= f64::from(u8::from(is_unthrottled));
        is_unthrottled
    }

    fn log(&mut self, times: impl Iterator<Item = f64>, operation: &str) -> String {
        let call = |(number, time): (u64, f64)| {
            let error = if self.serves(time) { json!({}) } else { json!({"errorCode": "Throttling"}) };
            with(event(number, time as i64, "poller", operation), error)
        };
        lines((0..).zip(times).map(call))
    }
}

/// Calls that come one by one, at random, for ever.
fn arrivals(seed: u64, per_second: impl Fn(f64) -> f64) -> impl Iterator<Item = f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::successors(Some(0.0), move |time| Some(time - (1.0 - random.f64()).ln() / per_second(*time)))
}

fn days_until(time: &Value) -> f64 {
    let parse = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second();
    (parse(time.as_str().unwrap()) - parse(&at(0))) as f64 / DAY as f64
}

/// Hourly counts of ten members that share these calls.
fn counted(times: impl Iterator<Item = f64>, days: i64) -> Scratch {
    let mut hours = vec![0; days as usize * 24];
    times.take_while(|time| *time < (days * DAY) as f64).for_each(|time| hours[time as usize / HOUR as usize] += 1);
    let row = |(hour, calls): (i64, i64), member: i64| {
        let (who, share) = (format!("arn:aws:sts::{ACCOUNT}:assumed-role/agent/i-0{member}"), (calls + member) / 10);
        format!("{},{who},agent/1.0,ec2.amazonaws.com,DescribeInstances,,{share},us-east-1\n", at(hour * HOUR))
    };
    let rows: String = (0..).zip(hours).flat_map(|hour| (0..10).map(move |member| row(hour, member))).collect();
    let scratch = Scratch::new();
    scratch.write("calls.csv", HEADER.to_owned() + &rows);
    scratch
}

#[test]
fn the_date_is_that_on_which_a_simulated_bucket_starts_to_throttle() {
    let daily = |time: f64| 0.8 + 0.2 * (time / DAY as f64 * std::f64::consts::TAU).sin();
    let growths: [&dyn Fn(f64) -> f64; 2] =
        [&|time| 8.0 + 0.75 * time / DAY as f64, &|time| (8.0 + 0.6 * time / DAY as f64) * daily(time)];
    for (seed, per_second) in (1..).zip(growths) {
        let mut bucket = Simulated::new(20.0, 100.0);
        let first_throttle = arrivals(seed, per_second).find(|time| !bucket.serves(*time)).unwrap() / DAY as f64;
        let bucket = &counted(arrivals(seed, per_second), 10).json("limits calls.csv")["buckets"][0];
        let busiest = (9 * 24..10 * 24).map(|hour| per_second((hour as f64 + 0.5) * HOUR as f64)).fold(0.0, f64::max);
        assert!((bucket["used"].as_f64().unwrap() - busiest / 20.0).abs() < 0.01, "{bucket:#}");
        assert!((days_until(&bucket["full_at"]) - first_throttle).abs() < 1.5, "{first_throttle}: {bucket:#}");
    }
}

#[test]
fn days_that_vary_bring_the_date_forward_as_they_do_the_first_throttle() {
    let lateness = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let luck = Vec::from_iter((0..60).map(|_| 1.0 + 0.05 * (random.f64() + random.f64() - 1.0)));
        let per_second = |time: f64| (14.0 + 0.25 * time / DAY as f64) * luck[time as usize / DAY as usize];
        let mut bucket = Simulated::new(20.0, 100.0);
        let first_throttle = arrivals(seed, per_second).find(|time| !bucket.serves(*time)).unwrap() / DAY as f64;
        days_until(&counted(arrivals(seed, per_second), 14).json("limits calls.csv")["buckets"][0]["full_at"])
            - first_throttle
    };
    let mean = (1..=5).map(lateness).sum::<f64>() / 5.0;
    assert!(mean.abs() < 1.5, "{mean}");
}

#[test]
fn bursts_that_grow_are_throttled_long_before_the_bucket_is_full() {
    // Each hour, over two seconds.
    let burst = |hour: i64| {
        let size = 40 + hour / 6;
        (0..size).map(move |call| (hour * HOUR) as f64 + 2.0 * call as f64 / size as f64)
    };
    let mut bucket = Simulated::new(0.05, 100.0);
    let first_throttle = (0..).flat_map(burst).find(|time| !bucket.serves(*time)).unwrap() / DAY as f64;
    let scratch = Scratch::new();
    scratch
        .write("a.jsonl", Simulated::new(0.05, 100.0).log((0..7 * 24).flat_map(burst), READ))
        .write("apihog.toml", "limits = 'small.toml'")
        .write("small.toml", "[[limit]]\noperations = ['ec2.*']\nper_second = 0.05\nburst = 100");
    let bucket = &scratch.json("limits a.jsonl")["buckets"][0];
    assert!((days_until(&bucket["peak_full_at"]) - first_throttle).abs() < 1.0, "{first_throttle}: {bucket:#}");
    assert!(days_until(&bucket["full_at"]) > first_throttle + 10.0, "{bucket:#}");
    scratch.run("limits a.jsonl").says("with 0.02 of 0.05 calls a second").says("throttles bursts from 2026-03-1");
}

#[test]
fn an_hourly_job_counts_once_in_the_busiest_hour_wherever_the_log_ends() {
    for minutes in [0, 10, 35, 59] {
        let job = (0..=3).flat_map(|hour| std::iter::repeat_n(hour * HOUR, 360));
        let times = job.chain((0..=3 * 60 + minutes).map(|minute| minute * 60));
        let scratch = Scratch::new();
        scratch.write("a.jsonl", lines((0..).zip(times).map(|(number, time)| event(number, time, "poller", READ))));
        let bucket = &scratch.json("limits a.jsonl")["buckets"][0];
        let calls = bucket["sustained_per_second"].as_f64().unwrap() * HOUR as f64;
        assert!((calls / 420.0 - 1.0).abs() < 0.03, "{minutes}: {bucket:#}");
    }
}

#[test]
fn an_account_that_grows_towards_its_limit_is_told_and_fails_no_gate() {
    let scratch = counted(arrivals(1, |time| 12.0 + 0.65 * time / DAY as f64), 10);
    let ran = scratch.run("analyze calls.csv --since 48h --fail-on warning --out out").exits(0);
    let ran = ran
        .says("No alarm, but a rate limit")
        .says("of 20 calls a second, and at its present growth reaches the limit on 2026-03-12");
    assert!(!ran.out.contains("Nothing looks wrong"));
    let report = scratch.json("analyze calls.csv --since 48h");
    let finding = &report["findings"][0];
    assert_eq!(json!([finding["kind"], finding["severity"], finding["culprit"]]), json!(["limit", "info", {}]));
    assert!(scratch.path(&format!("out/finding-{}.png", finding["id"].as_str().unwrap())).exists());

    let bucket = &scratch.json("limits calls.csv --since 48h")["buckets"][0];
    assert_eq!([&bucket["used"], &bucket["full_at"]], [&finding["bucket"]["used"], &finding["bucket"]["full_at"]]);
    let each = bucket["one_more_member"]["per_second"].as_f64().unwrap();
    assert!((each - 1.85).abs() < 0.03 && bucket["one_more_member"]["room_for"] == 0, "{bucket:#}");
    assert!(bucket["peak_per_second"].is_null());
    scratch.run("limits calls.csv").says("A peak needs events");

    scratch.write("apihog.toml", "[detect]\nlimit_severity = 'warning'");
    scratch.run("analyze calls.csv --fail-on warning").exits(1);
    scratch
        .write("apihog.toml", "limits = 'raised.toml'")
        .write("raised.toml", "[[limit]]\noperations = ['ec2.*']\nper_second = 200");
    scratch.run("analyze calls.csv").says("Nothing looks wrong");
}

#[test]
fn replaying_bursts_refuses_as_many_calls_as_a_simulated_bucket() {
    for (size, is_throttled) in [(100, false), (300, true)] {
        // Each minute, over three seconds.
        let burst = move |minute: i32| {
            (0..size).map(move |call| f64::from(60 * minute) + 3.0 * f64::from(call) / f64::from(size))
        };
        let scratch = Scratch::new();
        scratch.write("a.jsonl", Simulated::new(20.0, 100.0).log((0..10).flat_map(burst), READ));
        let bucket = &scratch.json("limits a.jsonl")["buckets"][0];
        let [throttled, replayed, peak] =
            ["throttled", "would_throttle", "peak_used"].map(|key| bucket[key].as_f64().unwrap());
        assert!((throttled - replayed).abs() <= 0.02 * throttled && (throttled > 0.0) == is_throttled, "{bucket:#}");
        assert!((peak - f64::from(size) / 160.0).abs() < 0.01 && bucket["used"].as_f64() < Some(0.3), "{bucket:#}");
        assert_eq!(json!([bucket["peak_per_second"], bucket["observed"]]), json!([(size + 2) / 3, null]));
    }
}

#[test]
fn throttling_shows_a_limit_that_differs_or_is_not_published() {
    for (operation, real, documented) in
        [(READ, 8.0, json!(20.0)), (READ, 30.0, json!(20.0)), ("iam.GetUser", 12.0, json!(null))]
    {
        let scratch = Scratch::new();
        let times = arrivals(1, |_| 1.4 * real).take_while(|time| *time < 150.0);
        scratch.write("a.jsonl", Simulated::new(real, 50.0).log(times, operation));
        let bucket = &scratch.json("limits a.jsonl")["buckets"][0];
        assert!((bucket["per_second"].as_f64().unwrap() / real - 1.0).abs() < 0.03, "{bucket:#}");
        assert_eq!(bucket["documented_per_second"], documented);
        scratch.run("limits a.jsonl").says("throttling shows a limit of");
    }
    let rows = (0..6).flat_map(|hour| [("", 36_000), ("Throttling", 9000 + 500 * hour)].map(|it| (hour, it)));
    let row = |(hour, (error, calls))| {
        format!("{},poller,poller/1.0,ec2.amazonaws.com,DescribeVpcs,{error},{calls},us-east-1\n", at(hour * HOUR))
    };
    let scratch = Scratch::new();
    scratch.write("a.csv", HEADER.to_owned() + &rows.map(row).collect::<String>());
    scratch
        .run("limits a.csv")
        .says("a limit of at least 10 calls a second, as counts hide bursts; the documented limit is 20");
}

#[test]
fn operations_share_a_bucket_and_awss_own_calls_count_only_where_documented() {
    let made = |operation: &str| calls("app", operation, every(6.0, 0..600));
    let for_it = |operation: &str| {
        let by_service = |mut call: Value| {
            call["userIdentity"]["invokedBy"] = "autoscaling.amazonaws.com".into();
            call
        };
        calls("scaler", operation, every(6.0, 0..600)).into_iter().map(by_service).collect::<Vec<_>>()
    };
    let health = "elasticloadbalancing.DescribeTargetHealth";
    let own =
        ["ssm.GetParameter", "ssm.GetParameters", health, "ec2.DescribeVpcs", "kms.Decrypt", "iam.GetUser"].map(made);
    let scratch = Scratch::new();
    scratch.write("a.jsonl", lines([own.concat(), for_it(health), for_it("kms.Decrypt")].concat()));
    let usage = scratch.json("limits a.jsonl");
    let buckets = usage["buckets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["operations"], it["calls"], it["exempt_calls"]]));
    let expected = json!([
        [[health], 100, 100],
        [["ec2.DescribeVpcs"], 100, 0],
        [["ssm.GetParameter", "ssm.GetParameters"], 200, 0],
        [["kms.Decrypt"], 200, 0],
    ]);
    assert_eq!(Value::from_iter(buckets), expected);
    assert_eq!(scratch.json("limits a.jsonl --where operation=ssm.GetParameters")["buckets"][0]["calls"], 200);
}

#[test]
fn a_runaway_that_fills_a_bucket_is_one_finding() {
    let mut world = World::empty(1);
    world.add("looper/main", READ, 200.0, 0..100).add("looper/main", READ, 60_000.0, 80..100);
    let report = world.analyze();
    assert_eq!((alerting(&report).len(), report["findings"].as_array().unwrap().len()), (1, 1));
}

/// The name and use of each bucket, after ten minutes of each of these operations at so many calls a second.
fn used_by(streams: &[(&str, f64, Value)]) -> Value {
    let stream = |((operation, per_second, more), user): (&(&str, f64, Value), &str)| {
        all_with(calls(user, operation, every(1.0 / per_second, 0..600)), more.clone())
    };
    let events = streams.iter().zip(["first", "other"]).flat_map(stream);
    let usage = Scratch::new().write("a.json", lines(events)).json("limits a.json");
    let share = |bucket: &Value| json!([bucket["name"], (bucket["used"].as_f64().unwrap() * 100.0).round()]);
    usage["buckets"].as_array().unwrap().iter().map(share).collect()
}

#[test]
fn each_call_is_set_against_the_limit_that_its_request_has() {
    let asking = |parameters: Value| json!({"requestParameters": parameters});
    let describes = [
        ("ec2.DescribeInstances", 9.5, asking(json!({"instancesSet": {}, "filterSet": {}}))),
        ("ec2.DescribeInstances", 4.0, asking(json!({"maxResults": 100, "filterSet": {}}))),
    ];
    assert_eq!(used_by(&describes), json!([["unfiltered", 95.0], [null, 20.0]]));
    assert_eq!(used_by(&[("ec2.DescribeSpotFleetRequests", 2.85, json!({}))]), json!([[null, 95.0]]));
    let versions = [
        ("elasticloadbalancing.DescribeTags", 6.0, json!({"apiVersion": "2012-06-01"})),
        ("elasticloadbalancing.DescribeTags", 5.0, json!({"apiVersion": "2015-12-01"})),
    ];
    assert_eq!(used_by(&versions), json!([["Classic", 60.0], [null, 50.0]]));
    let keys = [
        ("kms.Sign", 20.0, asking(json!({"signingAlgorithm": "RSASSA_PSS_SHA_256"}))),
        ("kms.Sign", 10.0, asking(json!({"signingAlgorithm": "ECDSA_SHA_256"}))),
    ];
    assert_eq!(used_by(&keys), json!([["RSA keys", 2.0], ["ECC and SM2 keys", 1.0]]));
}

#[test]
fn a_bucket_that_throttles_is_shown_whoever_made_the_calls() {
    let by_aws = json!({"userAgent": "eks.amazonaws.com", "errorCode": "Throttling"});
    assert_eq!(used_by(&[("elasticloadbalancing.DescribeTags", 4.0, by_aws)]), json!([[null, 40.0]]));
}

#[test]
fn counts_tell_of_an_earlier_high_and_of_the_limit_for_unfiltered_calls() {
    let row = |hour: i64| {
        format!(
            "{},ec2.amazonaws.com,DescribeInstances,sync,{}\n",
            at(hour * 3600),
            if hour == 3 { 68_400 } else { 7200 }
        )
    };
    let scratch = Scratch::new();
    scratch.write(
        "a.csv",
        "hour,eventsource,eventname,username,count\n".to_owned() + &(0..48).map(row).collect::<String>(),
    );
    let told =
        scratch.run("limits a.csv").says("is at 10% of its limit").says("It would be 20% if its calls have no filter");
    told.says("It reached 95% for 1 h from 2026-03-01 03:00Z.");
}
