//! A small builder of traffic, and what detection makes of it.

use std::ops::Range;

use anyhow::Result;

use crate::capacity::Limits;
use crate::detect::{Detector, Thresholds};
use crate::figures;
use crate::model::{
    Amounts, Dim, Fact, Facts, Fields, Finding, HOUR, LabelSet, MINUTE, Map, Outcome, Provider, Time, Window,
};
use crate::traffic::{CallLookup, CallQuery, MinuteCount, Samples, Scope, Traffic, Writes};
use crate::waste::Operations;

/// Hours of a world of two weeks. The onset is twenty before its end.
pub const END: f64 = 14.0 * 24.0;
pub const ONSET: f64 = END - 20.0;
pub const ALWAYS: Range<f64> = 0.0..END;
pub const BEFORE: Range<f64> = 0.0..ONSET;
pub const AFTER: Range<f64> = ONSET..END;

pub const READ: &str = "ec2.DescribeInstances";
pub const THROTTLED: &str = "ec2.DescribeInstances:Throttling";
pub const DENIED: &str = "ec2.DescribeInstances:AccessDenied";

/// Evenly spaced calls.
struct Stream {
    label_set: u32,
    per_hour: f64,
    time: Window,
    resource: String,
    /// How many different requests it makes in turn, and what tells them from another stream's.
    requests: u64,
    request: String,
}

impl Stream {
    /// The numbers of its calls that fall in `window`.
    fn calls_in(&self, window: Window) -> Range<u64> {
        let made_by = |time: Time| {
            let hours = Window::new(self.time.start, time.clamp(self.time.start, self.time.end)).hours();
            (hours * self.per_hour - 1e-6).ceil() as u64
        };
        made_by(window.start)..made_by(window.end)
    }
}

pub struct World {
    facts: Facts,
    streams: Vec<Stream>,
    end: Time,
    /// It is read by the minute from here on, and before that by the hour.
    by_minute_from: Time,
    has_events: bool,
}

fn at(hours: f64) -> Time {
    Time((hours * 60.0).round() as i64 * MINUTE)
}

impl World {
    /// Hourly counts of an account with three steady callers.
    pub fn lasting(hours: f64) -> World {
        let mut world = World::empty(hours);
        for (caller, operation) in [("signer", "kms.Sign"), ("dns", "route53.GetChange"), ("mailer", "ses.SendEmail")] {
            world = world.add(caller, operation, 600.0, 0.0..hours);
        }
        world
    }

    pub fn new() -> World {
        World::lasting(END)
    }

    /// The events of a cluster with three steady callers.
    pub fn cluster() -> World {
        let steady = |world: World, caller| world.add(caller, "get nodes", 600.0, ALWAYS);
        ["a", "b", "c"].into_iter().fold(World::empty(END), steady).with_events()
    }

    pub fn empty(hours: f64) -> World {
        let end = at(hours);
        World { facts: Facts::default(), streams: Vec::new(), end, by_minute_from: end, has_events: false }
    }

    /// Its events are stored, and its last two hours are read by the minute.
    pub fn with_events(self) -> World {
        World { has_events: true, by_minute_from: (self.end - 2 * HOUR).ceil(HOUR), ..self }
    }

    /// `who` is `caller` or `caller/session`, and then any `dimension=value`, `request=text` or `requests=number`.
    /// `call` is an operation, with `:Error` if it fails.
    pub fn add(mut self, who: &str, call: &str, per_hour: f64, hours: Range<f64>) -> World {
        let (name, settings) = who.split_once(' ').unwrap_or((who, ""));
        let (caller, session) = name.split_once('/').unwrap_or((name, ""));
        let (operation, error) = call.split_once(':').unwrap_or((call, ""));
        let mut settings: Map<&str, &str> = settings.split(' ').filter_map(|it| it.split_once('=')).collect();
        let (provider, service) = match operation.split_once('.').filter(|_| !operation.contains(' ')) {
            Some((service, _)) => ("aws", service),
            None => ("kubernetes", "kubernetes"),
        };
        let outcome = match error {
            "" => Outcome::Ok,
            "Throttling" => Outcome::Throttled,
            _ => Outcome::Failed,
        };
        let agent = settings.remove("agent").unwrap_or("aws-sdk-go/1.44.0");
        let resource = settings.remove("resource").unwrap_or("").to_owned();
        let request = settings.remove("request").unwrap_or(caller).to_owned();
        let requests = settings.remove("requests").map_or(1, |number| number.parse().unwrap());
        let defaults = [
            (Dim::Provider, provider),
            (Dim::Account, "home"),
            (Dim::Region, "us-east-1"),
            (Dim::Caller, caller),
            (Dim::Principal, caller),
            (Dim::Session, session),
            (Dim::ShortAgent, agent),
            (Dim::UserAgent, agent),
            (Dim::Service, service),
            (Dim::Operation, operation),
            (Dim::Error, error),
            (Dim::Outcome, outcome.name()),
        ];
        let mut label_set = LabelSet::default();
        for (dim, value) in defaults.into_iter().chain(settings.into_iter().map(|(dim, it)| (dim.parse().unwrap(), it)))
        {
            label_set[dim] = self.facts.names.intern(value);
        }
        let label_sets = &mut self.facts.label_sets;
        let number = label_sets.iter().position(|known| *known == label_set).unwrap_or_else(|| {
            label_sets.push(label_set);
            label_sets.len() - 1
        });
        let time = Window::new(at(hours.start), at(hours.end));
        self.streams.push(Stream { label_set: number as u32, per_hour, time, resource, requests, request });
        self
    }

    /// Adds the same for each of `values`, which takes the place of `{}` in `who`.
    pub fn add_each<T: ToString>(
        self,
        values: impl IntoIterator<Item = T>,
        who: &str,
        call: &str,
        per_hour: f64,
        hours: Range<f64>,
    ) -> World {
        let add =
            |world: World, value: T| world.add(&who.replace("{}", &value.to_string()), call, per_hour, hours.clone());
        values.into_iter().fold(self, add)
    }

    /// Adds the same during each of several times.
    pub fn add_runs(self, who: &str, call: &str, per_hour: f64, runs: impl IntoIterator<Item = Range<f64>>) -> World {
        runs.into_iter().fold(self, |world, hours| world.add(who, call, per_hour, hours))
    }

    /// Gives `look` every account's traffic, with a window of the last two days.
    pub fn with_traffic<T>(mut self, look: impl FnOnce(&mut [Traffic], &dyn CallLookup) -> T) -> T {
        let hours = Window::new(Time(0), self.by_minute_from).steps(HOUR).map(|start| Window::starting(start, HOUR));
        let minutes =
            Window::new(self.by_minute_from, self.end).steps(MINUTE).map(|start| Window::starting(start, MINUTE));
        for span in hours.chain(minutes) {
            for stream in &self.streams {
                let calls = stream.calls_in(span).count() as u64;
                self.facts
                    .rows
                    .extend((calls > 0).then(|| Fact::new(span, stream.label_set, Amounts::of_calls(calls))));
            }
        }
        let window = Window::new((self.end - 48 * HOUR).ceil(HOUR).max(Time(0)), self.end);
        let scope = Scope { window, arriving_from: self.end, ..Scope::default() };
        look(&mut Traffic::of_every_account(&self.facts, &scope, None), &self)
    }

    /// Worst first, the suppressed ones too.
    pub fn findings(self) -> Vec<Finding> {
        let limits = &Limits::new("").unwrap();
        let operations = &Operations::new("").unwrap();
        self.with_traffic(|accounts, lookup| {
            let detector =
                Detector { thresholds: &Thresholds::default(), budgets: &[], limits, operations, waste: &[], lookup };
            let causes = detector.detect(accounts, figures::describe_bucket).unwrap();
            figures::findings(accounts, causes, limits).into_iter().map(|detected| detected.finding).collect()
        })
    }

    fn streams_matching(&self, query: &CallQuery) -> Vec<&Stream> {
        self.streams.iter().filter(|stream| self.has_events && query.label_sets.contains(&stream.label_set)).collect()
    }
}

impl CallLookup for World {
    fn writes(&self, _: &[(Provider, Window)], _: fn(Provider, &Fields) -> bool) -> Result<Writes> {
        unreachable!("triggers are tested on logs, in tests/cli/triggers.rs")
    }

    fn samples(&self, queries: &[CallQuery]) -> Result<Vec<Samples>> {
        let answer = |query: &CallQuery| {
            let mut samples = Samples::default();
            for stream in self.streams_matching(query) {
                for call in stream.calls_in(query.during) {
                    samples.times.push(stream.time.start + (call as f64 / stream.per_hour * HOUR as f64) as i64);
                    samples.requests.insert(xxhash_rust::xxh3::xxh3_64_with_seed(
                        stream.request.as_bytes(),
                        call % stream.requests,
                    ));
                    if !stream.resource.is_empty() {
                        *samples.resources.entry_ref(&stream.resource).or_default() += 1;
                    }
                }
            }
            samples.times.sort_unstable();
            samples
        };
        Ok(queries.iter().map(answer).collect())
    }

    fn minutes(&self, queries: &[CallQuery]) -> Result<Vec<Vec<MinuteCount>>> {
        let answer = |query: &CallQuery| {
            let mut counts = Vec::new();
            for stream in self.streams_matching(query) {
                for minute in query.during.steps(MINUTE) {
                    let calls = stream.calls_in(Window::starting(minute, MINUTE)).count() as u64;
                    counts.extend((calls > 0).then_some(MinuteCount { label_set: stream.label_set, minute, calls }));
                }
            }
            counts
        };
        Ok(queries.iter().map(answer).collect())
    }
}

/// `warning growth looper/i-1 +alike:other`, or with the name of its suppression in place of its severity.
fn describe(finding: &Finding) -> String {
    fn name(value: impl serde::Serialize) -> String {
        let json = serde_json::to_value(value).unwrap();
        json.get("name").unwrap_or(&json).as_str().unwrap().to_owned()
    }
    let culprit = [Dim::Caller, Dim::Session, Dim::ShortAgent].map(|dim| finding.culprit.get(&dim).cloned());
    let who = Vec::from_iter(culprit.into_iter().flatten()).join("/");
    let mut words = vec![
        finding.suppression.as_ref().map_or(name(finding.severity), name),
        name(finding.rule),
        if who.is_empty() { "nobody".into() } else { who },
    ];
    words.extend(finding.involved.iter().map(|part| format!("+{}:{}", name(part.correlation), part.caller)));
    words.extend(finding.victims.iter().map(|victim| format!("hurts:{}", victim.caller)));
    words.join(" ")
}

/// Each case has a name, a world and all of its findings. Every case that fails is reported.
pub fn check(cases: Vec<(&str, World, &[&str])>) {
    let mut faults = Vec::new();
    for (name, world, wanted) in cases {
        let mut found: Vec<String> = world.findings().iter().map(describe).collect();
        found.sort();
        if found != wanted {
            faults.push(format!("{name}: {found:?}, and not {wanted:?}"));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
