"""The healthy traffic of the second world: EKS, ECS, Lambda, data jobs, pipelines, scheduled jobs and people.

Whatever is big here either has its operation to itself or spreads over several, so none of it is dominant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from second_world import Actor, Organisation, Rates, Site, fixed, never_repeating
from world import Shape, poisson

GO_V1 = "aws-sdk-go/1.55.5 (go1.22.8; linux; arm64)"
GO_V2 = "aws-sdk-go-v2/1.32.6 ua/2.1 os/linux lang/go#1.23.4 md/GOOS#linux md/GOARCH#arm64"
BOTO = "Boto3/1.35.76 md/Botocore#1.35.76 ua/2.0 os/linux#6.1 lang/python#3.11.11 Botocore/1.35.76"
JAVA = "aws-sdk-java/1.12.772 Linux/6.1 OpenJDK_64-Bit_Server_VM/21.0.5 java/21.0.5 vendor/Amazon.com_Inc."
NODE_JS = "aws-sdk-js/3.709.0 ua/2.1 os/linux#5.10 lang/js md/nodejs#20.18.0"
CLI = "aws-cli/2.22.12 md/awscrt#0.23.4 ua/2.0 os/linux#6.1 lang/python#3.12.6"
TERRAFORM = f"APN/1.0 HashiCorp/1.0 Terraform/1.10.2 terraform-provider-aws/5.81.0 {GO_V2}"

NODE: Rates = {"ec2.DescribeNetworkInterfaces": 55, "ec2.AssignPrivateIpAddresses": 3}
BALANCER: Rates = {
    "elasticloadbalancing.DescribeTargetHealth": 300,
    "elasticloadbalancing.DescribeTargetGroups": 240,
    "ec2.DescribeSecurityGroups": 200,
}
AUTOSCALER: Rates = {"autoscaling.DescribeAutoScalingGroups": 60, "ec2.DescribeLaunchTemplateVersions": 75}
DNS: Rates = {"route53.ListResourceRecordSets": 120, "route53.ChangeResourceRecordSets": 0.4}
CERTIFICATES: Rates = {"route53.GetChange": 0.4, "route53.ChangeResourceRecordSets": 0.1}
CROSSPLANE: Rates = {"rds.DescribeDBInstances": 1560, "rds.ListTagsForResource": 1560, "iam.GetRole": 600}
PREVIEW: Rates = {"cloudformation.DescribeStacks": 30, "ssm.GetParametersByPath": 12}
SPARK: Rates = {"glue.GetPartitions": 900, "kms.GenerateDataKey": 800, "lakeformation.GetDataAccess": 600}
AIRFLOW: Rates = {"glue.GetJobRun": 240, "athena.GetQueryExecution": 300, "secretsmanager.GetSecretValue": 200}
PLAN: Rates = {
    "iam.GetRole": 260,
    "iam.GetPolicy": 190,
    "ec2.DescribeSecurityGroups": 220,
    "ec2.DescribeSubnets": 120,
    "s3.GetBucketTagging": 90,
    "s3.GetBucketCors:NoSuchCORSConfiguration": 80,
}
SCAN: Rates = {
    "lambda.GetPolicy:ResourceNotFoundException": 700,
    "s3.GetBucketPolicy:AccessDenied": 350,
    "iam.GetLoginProfile:NoSuchEntityException": 300,
    "kms.DescribeKey": 500,
}
CONSOLE: Rates = {"ec2.DescribeInstances": 25, "cloudformation.DescribeStacks": 20, "health.DescribeEvents": 12}


def scaled(rates: Mapping[str, float], factor: float) -> Rates:
    return {call: rate * factor for call, rate in rates.items()}


def every(period: int, first: int, length: int = 1) -> Shape:
    return lambda hour: float((hour - first) % period < length)


def during(hours: set[int]) -> Shape:
    return lambda hour: float(hour in hours)


def lifetimes(org: Organisation, shortest: int, longest: int, born: int = 0) -> Iterator[tuple[int, int]]:
    """One slot in a fleet, refilled until the end of time."""
    died = born + org.rng.randrange(1, longest)
    while born < org.hours:
        yield born, min(died, org.hours)
        born, died = died, died + org.rng.randrange(shortest, longest)


def add_node(org: Organisation, site: Site, role: str, born: int, died: int) -> Actor:
    instance = fixed("i-0" + org.token(16))
    return org.add("node", site, role, instance, f"{GO_V1} amazon-vpc-cni-k8s/v1.19.0", NODE, born=born, died=died)


def add_balancer(org: Organisation, site: Site, cluster: str) -> None:
    """Three replicas, of which only the leader works. The lease moves every few days."""
    role = org.cloudformation_role(f"eksctl-{cluster}-addon-iamserviceaccount-kube-system-aws-load-balancer", "Role1")
    agent = f"elbv2.k8s.aws/v2.10.1 {GO_V2}"
    pods = [fixed(f"eks-{cluster}-aws-load-b-{org.uuid()}") for _ in range(3)]
    replicas = [org.add("replica", site, role, pod, agent, {"sts.GetCallerIdentity": 0.4}) for pod in pods]
    for term, (born, died) in enumerate(lifetimes(org, 30, 200)):
        org.clone(replicas[term % 3], group="leader", rates=BALANCER, born=born, died=died)


def add_cluster(org: Organisation, site: Site, cluster: str, nodes: int) -> None:
    role = org.cloudformation_role(f"eksctl-{cluster}-nodegroup-ng-{org.token(8)}", "NodeInstanceRole")
    for slot in range(nodes):
        # Every other slot is a spot instance.
        for born, died in lifetimes(org, 5, 90) if slot % 2 else [(0, org.hours)]:
            add_node(org, site, role, born, died)
    add_balancer(org, site, cluster)
    controllers = [
        ("autoscaler", org.terraform_role("cluster-autoscaler"), f"{GO_V1} cluster-autoscaler/1.30.2", AUTOSCALER),
        ("dns", org.cdk_role(f"{cluster.title()}Platform", "ExternalDnsRole"), f"{GO_V1} ExternalDNS/v0.15.0", DNS),
        ("certificates", org.terraform_role("cert-manager"), f"{GO_V2} cert-manager/v1.16.2", CERTIFICATES),
    ]
    for group, role, agent, rates in controllers:
        org.add(group, site, role, org.rotating("", 9), agent, rates)


def add_task(org: Organisation, like: Actor, born: int, died: int) -> Actor:
    return org.clone(like, session=fixed(org.token(32)), born=born, died=died)


def add_service(org: Organisation, name: str, role: str, agent: str, rates: Rates) -> None:
    """An ECS service: each task has a session of its own, and its calls follow demand."""
    agent, load = f"{agent} exec-env/AWS_ECS_FARGATE", scaled(rates, org.scale)
    for _ in range(max(4, round(5 * org.width))):
        for born, died in lifetimes(org, 2, 40):
            life = {"born": born, "died": died, "shape": org.demand.__getitem__, "noise": 0.25}
            org.add(name, org.prod, role, fixed(org.token(32)), agent, load, **life)


def add_functions(org: Organisation) -> None:
    """Lambda: addresses change with every sandbox, and one function assumes a role afresh for each request."""
    forwarder = org.cdk_role("Observability", "LogForwarderRole")
    thumbnailer = org.cloudformation_role("media-pipeline", "ThumbnailerRole")
    for _ in range(3):
        for group, role, session, agent, rates in (
            ("forwarder", forwarder, fixed("log-forwarder"), BOTO, {"kms.Decrypt": 60, "sqs.GetQueueUrl": 50}),
            ("thumbnailer", thumbnailer, never_repeating(org.uuid), NODE_JS, {"ssm.GetParameter": 40}),
        ):
            sandbox = {"address": never_repeating(org.public_address), "shape": org.demand.__getitem__, "noise": 0.45}
            org.add(group, org.prod, role, session, f"{agent} exec-env/AWS_Lambda", scaled(rates, org.scale), **sandbox)


def add_preview(org: Organisation, born: int, died: int) -> Actor:
    """A stack for one pull request, with a role of its own."""
    role = org.cloudformation_role(f"preview-pr-{1000 + born + org.rng.randrange(40)}", "ReconcilerRole")
    return org.add("preview", org.staging, role, fixed(org.token(32)), GO_V2, PREVIEW, born=born, died=died, noise=0.2)


def add_data_jobs(org: Organisation) -> None:
    """Short runs with a heavy tail of sizes. Those in the window stay well within what history has shown."""
    role, cap = org.terraform_role("lakehouse-etl"), 3.0
    for born in range(org.hours):
        for _ in range(poisson(org.rng, 0.4)):
            size = min(org.rng.paretovariate(1.1), 60 if born + 3 < org.opens else cap)
            cap = max(cap, size / 2)
            run = {"born": born, "died": born + org.rng.choice([1, 1, 2, 3]), "noise": 0.3}
            org.add("etl", org.data, role, fixed(f"jr_{org.token(40)}"), JAVA, scaled(SPARK, size * org.scale), **run)
    role, session = org.cloudformation_role("mwaa-analytics", "AirflowRole"), org.rotating("botocore-session-", 0)
    org.add("airflow", org.data, role, session, BOTO, AIRFLOW, noise=0.2)


def add_pipelines_and_people(org: Organisation) -> None:
    def sometimes(chance: float) -> Shape:
        return during({hour for hour, demand in enumerate(org.demand) if org.rng.random() < chance * demand})

    for site in (org.prod, org.staging):
        runner = {"address": never_repeating(org.public_address), "shape": sometimes(0.25), "noise": 0.5}
        org.add("pipeline", site, "github-oidc-deploy", fixed("GitHubActions"), TERRAFORM, PLAN, **runner)
    for site in (org.prod, org.staging, org.data):
        role = f"AWSReservedSSO_PowerUserAccess_{org.token(16)}"
        for name in ("imani", "soren"):
            desk = {"address": fixed(org.public_address()), "shape": sometimes(0.05), "noise": 0.7}
            org.add("person", site, role, fixed(f"{name}@example.org"), "console.amazonaws.com", CONSOLE, **desk)


def add_scheduled_jobs(org: Organisation) -> None:
    """Only those that history has shown at least twice, since nobody could tell the others from an incident."""
    if org.opens >= 2 * 24:
        schedule = every(12, org.rng.randrange(12))
        for site in (org.prod, org.staging, org.data):
            org.add(
                "scanner", site, "SecurityAuditor", org.rotating("botocore-session-", 0), BOTO, SCAN, shape=schedule
            )
        rates = {"ecr.DescribeImages": 14000 * org.scale, "ecr.BatchDeleteImage": 400}
        org.add("reaper", org.staging, "image-reaper", None, CLI, rates, shape=every(24, org.rng.randrange(24), 2))
    if org.opens >= 14 * 24:
        add_weekly_job(org, "CostReportRole", {"ce.GetCostAndUsage": 9000}, org.rng.randrange(168))


def add_weekly_job(org: Organisation, name: str, rates: Rates, first: int) -> None:
    role, session = org.cdk_role("Finance", name), org.rotating("botocore-session-", 0)
    org.add("weekly", org.data, role, session, BOTO, rates, shape=every(168, first, 4), noise=0.15)


def populate(org: Organisation) -> None:
    prod, standby, staging = org.rng.sample(["atlas", "borealis", "cedar", "dunlin", "ember", "fjord"], 3)
    add_cluster(org, org.prod, prod, max(8, round(9 * org.width)))
    add_cluster(org, org.standby, standby, 3)
    add_cluster(org, org.staging, staging, max(3, round(3 * org.width)))
    role, agent = org.terraform_role("crossplane-provider"), f"{GO_V2} crossplane-provider-aws/v1.18.0"
    org.add("crossplane", org.prod, role, org.rotating("aws-go-sdk-", 9), agent, CROSSPLANE)
    checkout: Rates = {"kms.Decrypt": 140, "kms.GenerateDataKey": 130, "secretsmanager.GetSecretValue": 12}
    add_service(org, "checkout", org.cdk_role("Storefront", "CheckoutTaskRole"), JAVA, checkout)
    add_service(
        org, "search", org.cloudformation_role("catalogue", "SearchTaskRole"), NODE_JS, {"ssm.GetParameter": 45}
    )
    add_functions(org)
    for hour, demand in enumerate(org.demand):
        for _ in range(poisson(org.rng, 0.35 * max(1, org.width) * demand)):
            add_preview(org, hour, hour + org.rng.randrange(3, 16))
    add_data_jobs(org)
    add_pipelines_and_people(org)
    add_scheduled_jobs(org)
