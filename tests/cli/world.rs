//! A small synthetic account, as hourly counts, to plant incidents in. `tests/lab` has the large ones.

use std::fmt::Write;
use std::ops::Range;

use serde_json::Value;

use crate::support::{ACCOUNT, Scratch, at};

pub const HOURS: i64 = 12 * 24;
pub const ALWAYS: Range<i64> = 0..HOURS;
/// Twenty hours before the end.
pub const ONSET: i64 = HOURS - 20;
pub const BEFORE: Range<i64> = 0..ONSET;
pub const AFTER: Range<i64> = ONSET..HOURS;
pub const READ: &str = "ec2.DescribeInstances";
pub const THROTTLED: &str = "ec2.DescribeInstances:Client.RequestLimitExceeded";

pub struct World {
    random: fastrand::Rng,
    rows: String,
    account: String,
    region: String,
    /// Hours that have no logs at all.
    pub unlogged: Range<i64>,
}

impl World {
    pub fn empty(seed: u64) -> World {
        let rows = "hour,arn,useragent,eventsource,eventname,errorcode,count,awsregion\n".into();
        World {
            random: fastrand::Rng::with_seed(seed),
            rows,
            account: ACCOUNT.into(),
            region: "us-east-1".into(),
            unlogged: 0..0,
        }
    }

    /// Where the calls that are added from now on are made.
    pub fn in_account(&mut self, account: &str) -> &mut World {
        self.account = account.into();
        self
    }

    pub fn in_region(&mut self, region: &str) -> &mut World {
        self.region = region.into();
        self
    }

    pub fn rows(&self) -> &str {
        &self.rows
    }

    /// Six workers, a controller, a scanner that has always failed, a nightly job and a sole owner.
    pub fn healthy(seed: u64, unlogged: Range<i64>) -> World {
        let mut world = World { unlogged, ..World::empty(seed) };
        for worker in 0..6 {
            world.add(&format!("worker/i-0{worker}"), "ec2.DescribeTags", 60.0, ALWAYS).add(
                &format!("worker/i-0{worker}"),
                "ssm.PutInventory",
                20.0,
                ALWAYS,
            );
        }
        world.add("deployer/main", "ec2.DescribeVpcs", 500.0, ALWAYS).add("signer/main", "kms.Sign", 9000.0, ALWAYS);
        world.add("scanner/main", "s3.GetBucketPolicy:NoSuchBucketPolicy", 400.0, ALWAYS).add(
            "scanner/main",
            "s3.GetBucketPolicy",
            100.0,
            ALWAYS,
        );
        world.add("backup/main", "ec2.DescribeSnapshots", 30_000.0, ALWAYS.filter(|hour| hour % 24 < 4));
        world
    }

    /// `who` is `role/session`, with ` agent` if it matters; `call` is `service.Name`, with `:Error` if it fails.
    pub fn add(&mut self, who: &str, call: &str, per_hour: f64, hours: impl Iterator<Item = i64>) -> &mut World {
        let (session, agent) = who.split_once(' ').unwrap_or((who, "aws-sdk-go/1.44.0"));
        let (operation, error) = call.split_once(':').unwrap_or((call, ""));
        for hour in hours.filter(|hour| !self.unlogged.contains(hour)) {
            let (calls, operation) =
                ((per_hour * (0.7 + 0.6 * self.random.f64())).ceil(), operation.replace('.', ".amazonaws.com,"));
            writeln!(
                self.rows,
                "{},arn:aws:sts::{}:assumed-role/{session},{agent},{operation},{error},{calls},{}",
                at(hour * 3600),
                self.account,
                self.region
            )
            .unwrap();
        }
        self
    }

    /// A scratch folder with the counts in `calls.csv`.
    pub fn save(&self) -> Scratch {
        let scratch = Scratch::new();
        scratch.write("calls.csv", &self.rows);
        scratch
    }

    pub fn analyze(&self) -> Value {
        self.save().json("analyze calls.csv --since 48h")
    }
}

pub fn healthy() -> World {
    World::healthy(1, 0..0)
}

/// Eight accounts, of which the first six take a bad release an hour apart, each under a role of its own.
pub fn bad_release() -> World {
    let mut world = healthy();
    for (number, team) in (0..).zip(["ads", "data", "search", "billing", "mobile", "maps", "video", "games"]) {
        let upgrade = if number < 6 { ONSET + number } else { HOURS };
        world.in_account(&format!("44445555660{number}")).add("signer/main", "kms.Sign", 900.0, ALWAYS);
        world.add(&format!("{team}-ingress/main balancer/2.8.1"), READ, 300.0, 0..upgrade);
        world.add(&format!("{team}-ingress/main balancer/2.9.0"), READ, 6000.0 + 900.0 * number as f64, upgrade..HOURS);
    }
    world
}
