"""Incidents for the second world. Each plants a cause and returns its model-labelled culprits.

A label accepts any name that pins the cause down, and refuses a session where the cause outlives or spans
sessions. Every cause is plain from hourly counts: it lasts for hours, and is many times its own past or its peers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from scenarios import Truth
from second_workloads import BOTO, CLI, GO_V2, NODE_JS, add_preview, add_task, every, lifetimes, scaled
from second_world import Actor, Organisation, Rates, Site, fixed, never_repeating, operation_of
from world import flat

THROTTLED = "Client.RequestLimitExceeded"


def onset(org: Organisation) -> int:
    return org.rng.randrange(org.opens + 2, org.hours - 9)


def per_second(org: Organisation, low: float, high: float) -> float:
    return 3600 * org.between(low, high)


def only(org: Organisation, group: str, site: Site | None = None) -> Actor:
    (actor,) = org.members(group, site or org.prod)
    return actor


def lasting_node(org: Organisation, site: Site) -> Actor:
    return org.rng.choice([node for node in org.members("node", site) if node.born == 0 and node.died == org.hours])


def loop(org: Organisation, actor: Actor, rates: Rates, hour: int, **changes: Any) -> Actor:
    """Make `actor` also send `rates` from `hour` on."""
    extra = {"group": "loop", "rates": rates, "born": max(hour, actor.born), "shape": flat, "noise": 0.08}
    return org.clone(actor, **extra | changes)


def blame_copy(actor: Actor) -> Truth:
    """One session of many. Its address would not do, since its siblings share it."""
    return [{"operations": sorted({*map(operation_of, actor.rates)}), "names": sorted(actor.sessions())}]


def blame(actors: Iterable[Actor], *names: str) -> Truth:
    """A program or a principal, and no one session of it."""
    actors = list(actors)
    operations = {operation_of(call) for actor in actors for call in actor.rates}
    sessions = {session for actor in actors for session in actor.sessions()}
    return [{"operations": sorted(operations), "names": list(names), "not": sorted(sessions)}]


def throttle_bystanders(org: Organisation, site: Site, hour: int) -> None:
    """Whoever reads EC2 in that account and region retries, and is served no more than before."""
    for victim in [actor for actor in org.actors if actor.site == site and actor.group != "loop"]:
        reads = {call: rate for call, rate in victim.rates.items() if call.startswith("ec2.Describe")}
        if retries := {f"{call}:{THROTTLED}": rate * org.between(0.7, 3) for call, rate in reads.items()}:
            loop(org, victim, retries, hour, shape=victim.shape)


def one_stack(org: Organisation) -> Truth:
    """A half-deleted stack among its short-lived siblings, as in Red Hat bug 1690069."""
    hour = onset(org)
    stack = add_preview(org, hour - 2, org.hours)
    loop(org, stack, {"cloudformation.DescribeStacks": per_second(org, 2, 6)}, hour)
    return [{"operations": ["cloudformation.DescribeStacks"], "names": [stack.principal, *stack.sessions()]}]


def one_node_behind_nat(org: Organisation, site: Site | None = None) -> Truth:
    rates = {"ec2.DescribeNetworkInterfaces": per_second(org, 0.7, 5)}
    return blame_copy(loop(org, lasting_node(org, site or org.prod), rates, onset(org)))


def one_task(org: Organisation) -> Truth:
    hour = onset(org)
    task = add_task(org, org.members("checkout")[0], hour, org.hours)
    return blame_copy(loop(org, task, {"secretsmanager.GetSecretValue": per_second(org, 1, 8)}, hour))


def older_than_history(org: Organisation) -> Truth:
    rates = {"ec2.DescribeNetworkInterfaces": per_second(org, 2, 6)}
    return blame_copy(loop(org, lasting_node(org, org.prod), rates, 0))


def stuck_job(org: Organisation) -> Truth:
    """One run among bursty ones never finishes, and polls for ten hours or more."""
    hour, run = org.rng.randrange(org.opens, org.hours - 10), org.members("etl")[0]
    rates = {"glue.GetPartitions": 900 * org.scale * org.between(80, 200)}
    return blame_copy(loop(org, run, rates, hour, died=org.hours, session=fixed(f"jr_{org.token(40)}")))


def error_loop(org: Organisation) -> Truth:
    """No backoff, as in crossplane-contrib/provider-upjet-aws 238."""
    rates = {"iam.CreateRole:MalformedPolicyDocumentException": per_second(org, 3, 10)}
    return blame([loop(org, only(org, "crossplane"), rates, onset(org))], "crossplane")


def error_loop_of_a_quiet_caller(org: Organisation) -> Truth:
    """From a few calls a day to a few a second, as in cert-manager/cert-manager 2159."""
    rate = per_second(org, 3, 5)
    rates = {"route53.ChangeResourceRecordSets:InvalidChangeBatch": rate, "route53.ListHostedZonesByName": rate}
    return blame([loop(org, only(org, "certificates", org.staging), rates, onset(org))], "cert-manager")


def fleet_upgrade(org: Organisation) -> Truth:
    """A release that stops caching credentials rolls out, as in awslabs/mountpoint-s3 1358."""
    role, hour, rate = org.terraform_role("s3-csi-driver"), onset(org), per_second(org, 2, 40)
    agent = "mountpoint-s3/{} aws-sdk-rust/1.3.3 os/linux lang/rust/1.83.0".format
    upgraded = []
    for _ in range(10):
        pod = org.add("mount", org.prod, role, fixed(org.uuid()), agent("1.15.0"), {"sts.AssumeRole": 4})
        release = {"agent": agent("1.16.0"), "session": fixed(org.uuid()), "rates": scaled(pod.rates, rate / 4)}
        upgraded += org.change([pod], hour + org.rng.randrange(4), **release)
    return blame(upgraded, "1.16.0", "mountpoint-s3", "s3-csi-driver")


def controller_upgrade(org: Organisation) -> Truth:
    """One release in both of an account's regions, as in kubernetes/autoscaler 7102."""
    hour, rates = onset(org), {"autoscaling.DescribeAutoScalingGroups": per_second(org, 0.5, 4)}
    upgraded = []
    for old in (only(org, "autoscaler"), only(org, "autoscaler", org.standby)):
        upgraded += org.change([old], hour, agent=old.agent.replace("1.30.2", "1.31.0"))
    return blame([loop(org, new, rates, hour) for new in upgraded], "1.31.0", "cluster-autoscaler")


def uniform_fleet(org: Organisation) -> Truth:
    """Every instance starts to poll once a second, as in awslabs/amazon-ebs-autoscale 37. None stands out."""
    role, hour = org.cloudformation_role("genomics-batch", "BatchInstanceRole"), onset(org)
    for _ in range(20):
        for born, died in lifetimes(org, 20, 200):
            instance = fixed("i-0" + org.token(16))
            org.add("batch", org.data, role, instance, CLI, {"ec2.DescribeVolumes": 2}, born=born, died=died)
    rates = {"ec2.DescribeVolumes": 3400.0, f"ec2.DescribeVolumes:{THROTTLED}": 200.0}
    return blame(org.change(org.members("batch"), hour, rates=rates), "genomics", "BatchInstance", "aws-cli")


def same_write(org: Organisation) -> Truth:
    """26 databases are modified at every reconcile, as in crossplane-contrib/provider-aws 1412."""
    controller = only(org, "crossplane")
    controller.rates["rds.ModifyDBInstance"] = 0.3
    return blame([loop(org, controller, {"rds.ModifyDBInstance": 2015}, onset(org))], "crossplane")


def short_bursts(org: Organisation) -> Truth:
    """Eight or nine writes back to back each minute, as in kubernetes-sigs/external-dns 905."""
    rates: Rates = {"route53.ChangeResourceRecordSets": 400, "route53.ChangeResourceRecordSets:Throttling": 110}
    return blame([loop(org, only(org, "dns", org.staging), rates, onset(org))], "ExternalDns", "ExternalDNS")


def slow_growth(org: Organisation) -> Truth:
    """A leak of pollers that has grown for days, as in kubernetes/kubernetes 39526."""
    hour, rates = org.opens - org.rng.randrange(48, 120), {"ec2.DescribeLaunchTemplateVersions": per_second(org, 7, 8)}
    leak = loop(org, only(org, "autoscaler"), rates, hour, shape=lambda h: (h - hour) / (org.hours - hour))
    return blame([leak], "cluster-autoscaler")


def feedback(org: Organisation) -> Truth:
    """A function's own output triggers it, as in elastic/elastic-serverless-forwarder 749."""
    hour, sandboxes = onset(org), org.members("forwarder")
    rates = scaled(sandboxes[0].rates, org.between(40, 150))
    for sandbox in sandboxes:
        loop(org, sandbox, rates, hour, shape=lambda h: min(1, 2.0 ** (h - hour - 5)))
    return [{"operations": sorted(rates), "names": ["LogForwarder", "log-forwarder", "Observability"]}]


def ended(org: Organisation) -> Truth:
    """Over for hours by the end of the window."""
    hour, rates = org.opens + org.rng.randrange(1, org.window - 18), {"glue.GetJobRun": per_second(org, 3, 9)}
    burst = loop(org, only(org, "airflow", org.data), rates, hour, died=hour + org.rng.randrange(7, 12))
    return blame([burst], "Airflow", "mwaa")


def began_days_before(org: Organisation) -> Truth:
    """It fills the window and the days before it, and must not become its own baseline."""
    hour, rates = org.opens - org.rng.randrange(48, 120), {"rds.DescribeDBInstances": per_second(org, 6, 15)}
    return blame([loop(org, only(org, "crossplane"), rates, hour)], "crossplane")


def several_operations(org: Organisation) -> Truth:
    """A reconcile loop over two services speeds up, and stays so after a failover halfway through."""
    hour, leaders, replicas = onset(org), org.members("leader", org.prod), org.members("replica", org.prod)
    rates, failover = scaled(leaders[0].rates, org.between(15, 50)), (hour + org.hours) // 2
    leader = next(leader for leader in leaders if leader.born <= hour < leader.died)
    heir = next(replica for replica in replicas if replica.session is not leader.session)
    for term in leaders:
        term.died = min(term.died, hour)
    hot = [loop(org, leader, rates, hour, died=failover), loop(org, heir, rates, failover)]
    return blame(hot, "iamserviceaccount", "elbv2.k8s.aws")


def rotating_sessions(org: Organisation) -> Truth:
    rates = {"secretsmanager.GetSecretValue": per_second(org, 1.5, 8)}
    return blame([loop(org, only(org, "airflow", org.data), rates, onset(org))], "Airflow", "mwaa")


def every_task(org: Organisation) -> Truth:
    """A cache is configured away: the same version, in tasks that come and go."""
    tasks = org.members("search")
    uncached = org.change(tasks, onset(org), rates=scaled(tasks[0].rates, org.between(15, 60)))
    return blame(uncached, "SearchTask", "catalogue")


def new_bursts(org: Organisation) -> Truth:
    """A steady controller now spikes for one hour in four."""
    hour, rates = org.opens + org.rng.randrange(4), {"route53.ListResourceRecordSets": per_second(org, 2, 4)}
    bursts = loop(org, only(org, "dns", org.staging), rates, hour, shape=every(4, hour))
    return blame([bursts], "ExternalDns", "ExternalDNS")


def newcomer(org: Organisation) -> Truth:
    """A new function, whose sessions and addresses never repeat, swamps an operation that others use."""
    role, hour = org.cdk_role("Loyalty", "PointsSyncRole"), onset(org)
    rates = {"ssm.GetParameter": per_second(org, 4, 8) * max(1, org.scale / 2)}
    sandboxes = [
        org.add("new", org.prod, role, session, NODE_JS, rates, born=hour, address=never_repeating(org.public_address))
        for session in (never_repeating(org.uuid) for _ in range(3))
    ]
    return blame(sandboxes, "PointsSync", "Loyalty")


def borrowed_node_role(org: Organisation) -> Truth:
    """A new daemon on every node uses the node's credential. Only its agent tells it from the network plugin."""
    hour, rates = onset(org), {"ec2.DescribeTags": per_second(org, 0.5, 2)}
    nodes = [node for node in org.members("node", org.prod) if node.died > hour]
    return blame([loop(org, node, rates, hour, agent=f"{GO_V2} tag-labeller/0.4.1") for node in nodes], "tag-labeller")


def dominant_on_the_first_day(org: Organisation) -> Truth:
    """No history and no peers: one user makes most of the account's calls, nearly all of one shared operation."""
    rates = {"iam.GetRole": per_second(org, 12, 20) * max(1, org.scale / 2), "sts.GetCallerIdentity": 20}
    org.add("legacy", org.prod, "legacy-inventory", None, BOTO, rates)
    return [{"operations": ["iam.GetRole"], "names": ["legacy-inventory"]}]


def starvation(org: Organisation) -> Truth:
    """One node floods EC2. Its victims collect the throttles, and the account's other region sees none."""
    hour, rate, call = onset(org), per_second(org, 15, 20), "ec2.DescribeNetworkInterfaces"
    flood = loop(org, lasting_node(org, org.prod), {call: rate, f"{call}:{THROTTLED}": rate / 50}, hour)
    throttle_bystanders(org, org.prod, hour)
    return blame_copy(flood)


def credentials_revoked(org: Organisation) -> Truth:
    controller = only(org, "crossplane")
    denied = {f"{call}:AccessDenied": rate for call, rate in controller.rates.items()}
    return blame(org.change([controller], onset(org), rates=denied), "crossplane")


def stalled_controller(org: Organisation) -> Truth:
    controller = only(org, "crossplane")
    controller.died = onset(org)
    return blame([controller], "crossplane")


def three_accounts_at_once(org: Organisation) -> Truth:
    return same_write(org) + one_node_behind_nat(org, org.staging) + rotating_sessions(org)


INCIDENTS: list[Callable[[Organisation], Truth]] = [
    one_stack,
    one_node_behind_nat,
    one_task,
    older_than_history,
    stuck_job,
    error_loop,
    error_loop_of_a_quiet_caller,
    fleet_upgrade,
    controller_upgrade,
    uniform_fleet,
    same_write,
    short_bursts,
    slow_growth,
    feedback,
    ended,
    began_days_before,
    several_operations,
    rotating_sessions,
    every_task,
    new_bursts,
    newcomer,
    borrowed_node_role,
    dominant_on_the_first_day,
    starvation,
    credentials_revoked,
    stalled_controller,
    three_accounts_at_once,
]
