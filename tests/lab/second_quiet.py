"""Healthy changes for the second world, each of which looks like an incident to some naive rule."""

from __future__ import annotations

from collections.abc import Callable

from second_incidents import lasting_node, only, onset
from second_workloads import BOTO, CLI, GO_V2, SPARK, add_node, add_preview, add_task, add_weekly_job, every, scaled
from second_world import Organisation, Rates, fixed
from world import flat


def quiet(_: Organisation) -> None:
    """The world as it is."""


def quiet_first_day(_: Organisation) -> None:
    """The world as it is, with no history: every caller is new."""


def quiet_bigger_member(org: Organisation) -> None:
    """One node has always been a few times bigger than its siblings."""
    node = lasting_node(org, org.prod)
    node.rates = scaled(node.rates, org.between(3, 5))


def quiet_nightly_job(org: Organisation) -> None:
    """A controller resyncs each night, at twenty times its usual rate."""
    controller = only(org, "crossplane")
    org.clone(controller, rates=scaled(controller.rates, 20), shape=every(24, org.rng.randrange(24), 2), noise=0.15)


def quiet_weekly_job(org: Organisation) -> None:
    """Its third run or later falls in the window, and dwarfs the rest of its account."""
    rates: Rates = {"athena.StartQueryExecution": 30000, "glue.GetTable": 42000, "glue.GetPartitions": 25000}
    add_weekly_job(org, "LedgerCloseRole", rates, onset(org))


def quiet_scale_out(org: Organisation) -> None:
    """Five times the nodes and tasks, each behaving as before."""
    hour = onset(org)
    for group in ("node", "checkout", "search"):
        for old in [actor for actor in org.members(group, org.prod) if actor.born <= hour < actor.died] * 4:
            born = hour + org.rng.randrange(3)
            if group == "node":
                add_node(org, org.prod, old.principal, born, org.hours)
            else:
                add_task(org, old, born, org.hours)


def quiet_thin_history(org: Organisation) -> None:
    """After two slow days, ten times as many preview stacks."""
    for born in range(org.opens, org.hours):
        for _ in range(round(3.5 * max(1, org.width))):
            add_preview(org, born, born + org.rng.randrange(3, 16))


def quiet_busy_day(org: Organisation) -> None:
    """A sale: everything that follows demand is about twice as busy."""
    factor = org.between(1.7, 2.2)
    for hour in range(org.hours - 22, org.hours):
        org.demand[hour] *= factor


def quiet_heavy_tail(org: Organisation) -> None:
    """A huge data run comes every few days, on no schedule. The one in the window is the largest by a little."""
    run = org.members("etl")[0]
    sizes = {born: org.between(50, 80) for born in org.rng.sample(range(org.opens - 3), org.opens // 60)}
    sizes[onset(org)] = 1.2 * max(sizes.values())
    for born, size in sizes.items():
        session, rates = fixed(f"jr_{org.token(40)}"), scaled(SPARK, size * org.scale)
        org.clone(run, session=session, rates=rates, born=born, died=born + 3, noise=0.1)


def quiet_rename(org: Organisation) -> None:
    """Two programs get roles with unrelated names, and carry on as before."""
    org.change([only(org, "crossplane")], onset(org), principal=org.cdk_role("Platform", "DatabaseOperatorRole"))
    org.change([only(org, "airflow", org.data)], onset(org), principal="workflow-scheduler")


def quiet_redeployed_stack(org: Organisation) -> None:
    """CloudFormation replaces a role, which changes only the generated parts of its name."""
    org.change(org.members("checkout"), onset(org), principal=org.cdk_role("Storefront", "CheckoutTaskRole"))


def quiet_upgrade(org: Organisation) -> None:
    hour = onset(org)
    for node in org.members("node"):
        org.change([node], hour + org.rng.randrange(4), agent=node.agent.replace("v1.19.0", "v1.19.2"))


def quiet_human_run(org: Organisation) -> None:
    """Someone runs an audit script from a laptop, once, for an hour or two."""
    hour, person = onset(org), org.members("person", org.prod)[0]
    rates = scaled({"iam.GetRole": 1, "iam.ListAttachedRolePolicies": 1, "iam.GetPolicy": 0.7}, org.between(2000, 6000))
    org.clone(person, agent=CLI, rates=rates, born=hour, died=hour + org.rng.choice([1, 2]), shape=flat, noise=0)


def quiet_sole_owner(org: Organisation) -> None:
    """Most of an account's calls are one program's, on an operation that nobody else uses."""
    role, rates = org.terraform_role("token-signer"), {"kms.Sign": org.between(80000, 300000)}
    org.add("signer", org.prod, role, org.rotating("aws-go-sdk-", 9), GO_V2, rates, shape=org.demand.__getitem__)


def quiet_sole_owner_on_the_first_day(org: Organisation) -> None:
    quiet_sole_owner(org)


def quiet_busy_tool(org: Organisation) -> None:
    """An inventory tool makes most of an account's calls, and nearly all of each of many shared operations."""
    shared = {call for actor in org.actors if actor.site == org.staging for call in actor.rates if ":" not in call}
    reads = sorted(call for call in shared if call.split(".")[1].startswith(("Describe", "Get", "List")))
    rates = {call: org.between(4000, 9000) for call in reads}
    org.add("inventory", org.staging, "asset-inventory", None, f"{GO_V2} cloudquery/6.12.4", rates, noise=0.15)


def quiet_busy_tool_on_the_first_day(org: Organisation) -> None:
    quiet_busy_tool(org)


def quiet_routine_errors(org: Organisation) -> None:
    """One program has always failed nine calls in ten, and another has always been throttled a little."""
    rates: Rates = {"ecr.CreateRepository:RepositoryAlreadyExistsException": 900, "ecr.PutImage": 100}
    session, demand = org.rotating("botocore-session-", 0), org.demand.__getitem__
    org.add("mirror", org.prod, org.terraform_role("image-mirror"), session, BOTO, rates, shape=demand, noise=0.3)
    org.clone(only(org, "crossplane"), rates={"rds.DescribeDBInstances:ThrottlingException": 90}, noise=0.5)


def quiet_gap_in_the_logs(org: Organisation) -> None:
    hour, accounts = onset(org), {actor.site.account for actor in org.actors}
    org.unlogged = {(account, lost) for account in accounts for lost in range(hour, hour + 7)}


def quiet_late_account(org: Organisation) -> None:
    """One account's logs stop while those of the others go on."""
    org.unlogged = {(org.staging.account, hour) for hour in range(onset(org), org.hours)}


def quiet_churn(org: Organisation) -> None:
    """Every node is replaced, by a node group with a new role."""
    hour, nodes = onset(org), org.members("node", org.prod)
    stack = nodes[0].principal.partition("-nodegroup")[0]
    role = org.cloudformation_role(f"{stack}-nodegroup-ng-{org.token(8)}", "NodeInstanceRole")
    for node in nodes:
        org.change([node], hour + org.rng.randrange(3), principal=role, session=fixed("i-0" + org.token(16)))


def quiet_failover(org: Organisation) -> None:
    """The one replica that has led through all of history hands over to one that never has."""
    leaders, replicas = org.members("leader", org.prod), org.members("replica", org.prod)
    for later in leaders[1:]:
        org.actors.remove(later)
    leaders[0].died = org.hours
    org.change(leaders[:1], onset(org), session=replicas[1].session, address=replicas[1].address)


def quiet_moved_region(org: Organisation) -> None:
    org.change([only(org, "crossplane")], onset(org), site=org.standby, address=fixed(org.standby.gateways[0]))


def quiet_moved_account(org: Organisation) -> None:
    """A controller stops in one account and starts in another, under the same name and at the same rate."""
    org.change([only(org, "crossplane")], onset(org), site=org.data, address=fixed(org.data.gateways[0]))


QUIET: list[Callable[[Organisation], None]] = [
    quiet,
    quiet_first_day,
    quiet_bigger_member,
    quiet_nightly_job,
    quiet_weekly_job,
    quiet_scale_out,
    quiet_thin_history,
    quiet_busy_day,
    quiet_heavy_tail,
    quiet_rename,
    quiet_redeployed_stack,
    quiet_upgrade,
    quiet_human_run,
    quiet_sole_owner,
    quiet_sole_owner_on_the_first_day,
    quiet_busy_tool,
    quiet_busy_tool_on_the_first_day,
    quiet_routine_errors,
    quiet_gap_in_the_logs,
    quiet_late_account,
    quiet_churn,
    quiet_failover,
    quiet_moved_region,
    quiet_moved_account,
]
