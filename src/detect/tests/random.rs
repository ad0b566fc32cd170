//! Traffic that nobody designed: stray calls, callers that only fail, and logs of any length.

use fastrand::Rng;

use super::world::World;

const AWS: [&str; 4] = ["ec2.DescribeInstances", "ec2.CreateTags", "iam.GetUser", "sts.AssumeRole"];
const AWS_ERRORS: [&str; 5] = ["", "", "", ":Throttling", ":AccessDenied"];
const KUBERNETES: [&str; 4] =
    ["update coordination.k8s.io/leases", "get pods", "update configmaps", "deletecollection secrets"];
const KUBERNETES_ERRORS: [&str; 5] = ["", "", "", ":Throttling", ":401"];

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// A few streams that start and stop at any time.
fn random_world(random: &mut Rng) -> World {
    let hours = pick(random, [0.25, 1.0, 2.0, 8.0, 20.0, 50.0, 220.0]);
    let mut world = World::empty(hours);
    if hours <= 2.0 || random.bool() {
        world = world.with_events();
    }
    let (operations, errors) = if random.bool() { (AWS, AWS_ERRORS) } else { (KUBERNETES, KUBERNETES_ERRORS) };
    for _ in 0..random.usize(1..12) {
        let caller = pick(random, ["a", "b", "c", "d"]);
        let who = format!("{caller}/{} agent=app/{} resource=thing", random.u8(..4), random.u8(..2));
        let call = format!("{}{}", pick(random, operations), pick(random, errors));
        let any_time = hours * random.f64();
        let start = pick(random, [0.0, any_time, 0.9 * hours]);
        let any_length = (hours - start) * random.f64();
        let end = pick(random, [hours, hours, start + any_length, start + 0.02]).min(hours);
        world = world.add(&who, &call, pick(random, [6.0, 60.0, 360.0, 1800.0, 7200.0]), start..end);
    }
    world
}

#[test]
fn any_traffic_gives_findings_whose_figures_are_numbers() {
    const WORLDS: u64 = 300;
    let mut worlds_with_findings = 0;
    for seed in 0..WORLDS {
        let findings = random_world(&mut Rng::with_seed(seed)).findings();
        for finding in &findings {
            let rates = [finding.per_hour, finding.latest_per_hour, finding.expected_per_hour.unwrap_or(0.0)];
            assert!(rates.iter().all(|rate| rate.is_finite() && *rate >= 0.0), "seed {seed}: {rates:?}");
            assert!((0.0..=1.0).contains(&finding.share), "seed {seed}: {}", finding.share);
        }
        worlds_with_findings += u64::from(!findings.is_empty());
    }
    assert!(worlds_with_findings > WORLDS / 2, "{worlds_with_findings}");
}
