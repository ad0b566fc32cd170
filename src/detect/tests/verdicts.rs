//! A finding's times, figures, order and end.

use std::ops::Range;

use super::world::*;
use crate::detect::Thresholds;
use crate::detect::recovery::{Culprit, LastSeen, State};
use crate::model::{Dim, Facts, Finding, HOUR, Kind, LabelSet, MINUTE, Time};

fn sole(world: World) -> Finding {
    let mut alerting: Vec<Finding> = world.findings().into_iter().filter(Finding::is_alerting).collect();
    assert_eq!(alerting.len(), 1, "{alerting:#?}");
    alerting.remove(0)
}

fn minutes_after_onset(time: Option<Time>) -> Option<i64> {
    time.map(|time| (time - Time(ONSET as i64 * HOUR)) / MINUTE)
}

/// A day of sixteen hours and a night at a twentieth of it. The last night begins four hours before the end.
fn by_day_and_night(world: World, who: &str, per_hour: f64, hours: Range<f64>) -> World {
    let days = (0..14)
        .map(|day| f64::from(day) * 24.0 + 4.0)
        .map(|start| start.max(hours.start)..(start + 16.0).min(hours.end));
    world.add(who, READ, per_hour / 20.0, hours.clone()).add_runs(
        who,
        READ,
        per_hour * 0.95,
        days.filter(|day| !day.is_empty()),
    )
}

#[test]
fn yesterdays_flood_has_its_own_minutes_rate_and_victims() {
    // It straddles two hours.
    let flood = ONSET + 50.0 / 60.0..ONSET + 70.0 / 60.0;
    let world = World::new().with_events().add("app", READ, 60.0, ALWAYS).add("app", READ, 90_000.0, flood.clone());
    let world = world.add_runs("victim", READ, 600.0, [0.0..flood.start, flood.end..END]);
    let finding = sole(world.add("victim", READ, 300.0, flood.clone()).add("victim", THROTTLED, 300.0, flood));
    assert_eq!([finding.onset, finding.ended].map(minutes_after_onset), [Some(50), Some(70)]);
    assert_eq!((finding.per_hour.round(), finding.victims[0].throttled_share), (90_060.0, 0.5));
}

#[test]
fn an_onset_in_the_last_minutes_of_an_hour_is_not_moved_to_the_next() {
    let world = World::new().with_events().add("app", READ, 60.0, ALWAYS).add("app", READ, 1200.0, ONSET - 0.05..END);
    assert_eq!(minutes_after_onset(sole(world).onset), Some(-3));
}

#[test]
fn a_dominant_caller_is_not_over_because_another_grew() {
    let dominant = World::lasting(72.0).add("owner", READ, 3000.0, 0.0..72.0).add("other", READ, 50.0, 0.0..72.0);
    let findings = dominant.add("other", READ, 9000.0, 60.0..72.0).findings();
    assert_eq!(
        Vec::from_iter(findings.iter().map(|it| (it.who(), it.ongoing))),
        [(Some("other"), Some(true)), (Some("owner"), Some(true))]
    );
}

#[test]
fn a_runaway_that_follows_the_day_is_not_over_at_night() {
    let finding =
        sole(by_day_and_night(by_day_and_night(World::new(), "app", 2000.0, ALWAYS), "app", 12_000.0, END - 44.0..END));
    assert_eq!((finding.ongoing, minutes_after_onset(finding.onset)), (Some(true), Some(-24 * 60)));
}

#[test]
fn an_earlier_incident_does_not_lift_what_is_usual() {
    let world = World::lasting(72.0).add("app", READ, 100.0, 0.0..72.0).add("app", READ, 60_000.0, 6.0..26.0);
    assert_eq!(sole(world.add("app", READ, 3000.0, 60.0..72.0)).expected_per_hour, Some(100.0));
}

#[test]
fn what_goes_on_comes_before_what_is_over_and_larger() {
    let world =
        World::new().add("large", READ, 50_000.0, ONSET..ONSET + 8.0).add("small", "s3.GetObject", 2000.0, AFTER);
    assert_eq!(Vec::from_iter(world.findings().iter().map(|it| it.who().unwrap().to_owned())), ["small", "large"]);
}

#[test]
fn a_finding_leads_with_the_operation_that_does_the_harm() {
    let refused_then = |per_hour: f64| {
        let steady = World::new().add("app", "ssm.GetParameter", 100.0, ALWAYS);
        steady.add("app", "ssm.GetParametersByPath:AccessDenied", 100.0, AFTER).add(
            "app",
            "ssm.DescribeParameters",
            per_hour,
            AFTER,
        )
    };
    assert_eq!(sole(refused_then(1000.0)).operation, "ssm.GetParametersByPath");
    assert_eq!(sole(refused_then(15_000.0)).operation, "ssm.DescribeParameters");
    let throttled = refused_then(1000.0).add("app", "ssm.DescribeParameters:Throttling", 400.0, AFTER);
    assert_eq!(sole(throttled).operation, "ssm.DescribeParameters");
}

struct App;

impl Culprit for App {
    fn is_caller(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        facts.name(label_set[Dim::Caller]) == "app"
    }

    fn is_member(&self, _: &Facts, _: &LabelSet) -> bool {
        true
    }

    fn is_in_region(&self, _: &Facts, _: &LabelSet) -> bool {
        true
    }

    fn is_counted_operation(&self, facts: &Facts, label_set: &LabelSet) -> bool {
        facts.name(label_set[Dim::Operation]) == READ
    }
}

#[test]
fn a_runaway_with_no_usual_level_is_over_when_its_own_calls_are() {
    const STOP: f64 = END - 4.0;
    let stopped = || World::new().with_events().add("app resource=secret", READ, 3000.0, 0.0..STOP);
    let cases = [
        ("it stopped", stopped(), State::Over),
        ("it halved", stopped().add("app", READ, 1500.0, STOP..END), State::Open),
        ("night fell", by_day_and_night(World::new(), "app", 3000.0, ALWAYS), State::Open),
        ("another reads its secret", stopped().add("successor resource=secret", READ, 3000.0, STOP..END), State::Moved),
        ("another reads another", stopped().add("successor resource=other", READ, 3000.0, STOP..END), State::Over),
    ];
    let last_seen = LastSeen {
        culprit: &App,
        kind: Kind::Runaway,
        time: Time(STOP as i64 * HOUR),
        incident_per_hour: 3000.0,
        usual_per_hour: None,
    };
    for (name, world, wanted) in cases {
        let state =
            world.with_traffic(|accounts, lookup| last_seen.state(&accounts[0], &Thresholds::default(), lookup));
        assert_eq!(state.unwrap(), wanted, "{name}");
    }
}

#[test]
fn calls_that_two_parts_of_a_cause_share_are_counted_once() {
    let first_loop = World::new().add("app", READ, 120.0, ALWAYS).add("app", READ, 1800.0, END - 110.0..END);
    let second_loop = first_loop.add("app", "ec2.DescribeVolumes", 7200.0, END - 100.0..END);
    let finding = sole(second_loop.add("app", THROTTLED, 7200.0, AFTER));
    assert_eq!((finding.calls, finding.share), (48 * (120 + 1800) + 20 * 7200, 1.0));
}
