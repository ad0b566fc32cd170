//! What AWS's writes change, and what a caller there depends on. A name, an id and an ARN of one thing are the same.

use super::footprint::{Footprint, words_of};
use super::resource_name::{Changed, Dependency, ResourceName};
use crate::detect::aws::CHANGES_OF_LOGGING;
use crate::model::trigger::TriggerLink;
use crate::model::{Dim, Fields, StoredCall, parse_uuid};

/// The services whose resources are the same in every region.
const GLOBAL_SERVICES: [&str; 5] = ["iam", "route53", "cloudfront", "organizations", "s3"];
/// The services whose writes change what runs.
const RUN_WORKLOADS: [&str; 3] = ["lambda", "ecs", "eks"];
/// The kind of a role that such a write names. The role itself is not changed.
const WORKLOAD_ROLE: &str = "role of a workload";
/// The add-ons of EKS whose programs go by another name.
const ADD_ONS: [(&str, &str); 2] =
    [("amazon-vpc-cni-k8s", "vpc-cni"), ("elbv2.k8s.aws", "aws-load-balancer-controller")];

/// Whether a write could be a trigger. Data events, which have a category, are a service's ordinary work, and a
/// service-linked role only reacts.
pub fn is_change(fields: &Fields) -> bool {
    fields[Dim::Category as usize].is_empty() && !fields[Dim::Principal as usize].starts_with("AWSServiceRoleFor")
}

/// A made-up resource that every change to CloudTrail's logging is aimed at, in whichever account it is made.
pub fn logging() -> ResourceName {
    ResourceName::new("cloudtrail", "what is logged", "")
}

/// The resources that a write may have changed.
pub fn changed(write: &StoredCall) -> Vec<Changed> {
    let operation = &write[Dim::Operation];
    let service = &write[Dim::Service];
    let resource = &write[Dim::Resource];
    if CHANGES_OF_LOGGING.contains(&operation) {
        return vec![Changed { resource_name: logging(), spelling: resource.to_owned() }];
    }
    let recipient = &write[Dim::RecipientAccount];
    let owner = if recipient.is_empty() { &write[Dim::Account] } else { recipient };
    let context = CallContext { operation, service, account: owner, region: &write[Dim::Region] };
    let mut changed = Vec::new();
    for name in names_changed(write).into_iter().filter(|name| !name.is_empty()) {
        for mut resource_name in context.resource_names(name) {
            // Another service's write may name a role, but does not change it. It counts only if a workload runs as it.
            let is_only_named = resource_name.kind.starts_with("iam") && service != "iam";
            if is_only_named {
                if !RUN_WORKLOADS.contains(&service) {
                    continue;
                }
                resource_name.kind = WORKLOAD_ROLE.into();
            }
            changed.push(Changed { resource_name, spelling: name.to_owned() });
        }
    }
    changed
}

/// Of the names in a write, the ones that it may have changed.
fn names_changed(write: &StoredCall) -> Vec<&str> {
    let operation = &write[Dim::Operation];
    let resource = &write[Dim::Resource];
    let related = write[Dim::Related].split(' ').filter(|name| !name.is_empty());
    match &write[Dim::Service] {
        // The other names are of policies, which are often named after somebody else's role.
        "iam" => vec![resource],
        // Here `resource` is usually the cluster, and `related` the thing in it that is written, such as a service. The
        // cluster itself is not changed.
        "ecs" | "eks" if !operation.contains("Cluster") && !write[Dim::Related].is_empty() => related.collect(),
        _ => [resource].into_iter().chain(related).collect(),
    }
}

/// What the culprit depends on: its role or user, its workload, and the resources that it calls or that its errors
/// name. `earlier_writes` has what each write before the incident changed.
pub fn dependencies<'a>(culprit: &Footprint, earlier_writes: impl Iterator<Item = &'a [Changed]>) -> Vec<Dependency> {
    let mut all = Vec::new();
    let identity_kind = if culprit.has_sessions { "iam role" } else { "iam user" };
    for principal in &culprit.principals {
        all.push(Dependency::new(TriggerLink::Identity, ResourceName::new(identity_kind, principal, culprit.account)));
    }
    for workload in workloads(culprit, earlier_writes) {
        all.push(Dependency::new(TriggerLink::Deploy, workload));
    }
    for used in &culprit.uses {
        let context = CallContext::of(culprit, used.operation, used.service);
        for called in used.resources.iter().flat_map(|name| context.resource_names(name)) {
            all.push(Dependency::new(TriggerLink::Resource, called));
        }
        let words = used.messages.iter().flat_map(|text| words_of(text));
        for mentioned in words.flat_map(|word| context.resource_names(word)) {
            let link = if mentioned.kind == "iam policy" { TriggerLink::Identity } else { TriggerLink::Resource };
            all.push(Dependency::new(link, mentioned));
        }
    }
    all
}

/// The functions, services, add-ons and instances that the culprit may be. `earlier_writes` has what each write before
/// the incident changed.
fn workloads<'a>(culprit: &Footprint, earlier_writes: impl Iterator<Item = &'a [Changed]>) -> Vec<ResourceName> {
    // Lambda names each session after its function, which tells those apart that share a role.
    let in_lambda = CallContext::in_service(culprit, "lambda");
    let functions: Vec<ResourceName> =
        culprit.sessions.iter().flat_map(|session| in_lambda.resource_names(session)).collect();
    if culprit.user_agent.contains("AWS_Lambda") && !functions.is_empty() {
        return functions;
    }
    // Nothing shows where the culprit runs, so every possibility is listed.
    let roles: Vec<ResourceName> =
        culprit.principals.iter().map(|role| ResourceName::new(WORKLOAD_ROLE, role, culprit.account)).collect();
    let task_definitions = task_definitions_using(&roles, earlier_writes);
    [functions, task_definitions, ecs_and_eks_namesakes(culprit), roles].concat()
}

/// The ECS task definitions that use one of `roles`. They link a service's update to a role, since the update names
/// only a task definition. The role is named by the earlier write that registered the task definition.
fn task_definitions_using<'a>(
    roles: &[ResourceName],
    earlier_writes: impl Iterator<Item = &'a [Changed]>,
) -> Vec<ResourceName> {
    let mut task_definitions = Vec::new();
    for changed in earlier_writes {
        let names_a_role = changed.iter().any(|thing| roles.iter().any(|role| role.may_be(&thing.resource_name)));
        if names_a_role {
            // ECS names are kept without their type, so any other ECS name in the same write is taken too.
            let in_ecs = changed.iter().filter(|thing| thing.resource_name.kind == "ecs");
            task_definitions.extend(in_ecs.map(|thing| thing.resource_name.clone()));
        }
    }
    task_definitions
}

/// Whatever in ECS or EKS is named after the culprit's caller, program, principal or add-on.
fn ecs_and_eks_namesakes(culprit: &Footprint) -> Vec<ResourceName> {
    let add_on = ADD_ONS.iter().find(|(program, _)| *program == culprit.program).map(|(_, name)| *name);
    let names = [culprit.caller, culprit.program].into_iter().chain(culprit.principals.clone()).chain(add_on);
    let mut namesakes = Vec::new();
    for name in names {
        for service in ["ecs", "eks"] {
            namesakes.extend(CallContext::in_service(culprit, service).resource_names(name));
        }
    }
    namesakes
}

/// The call in which a name stands, which says what the name leaves out.
struct CallContext<'a> {
    operation: &'a str,
    service: &'a str,
    account: &'a str,
    region: &'a str,
}

impl<'a> CallContext<'a> {
    fn of(culprit: &Footprint<'a>, operation: &'a str, service: &'a str) -> CallContext<'a> {
        CallContext { operation, service, account: culprit.account, region: culprit.region }
    }

    /// For a name that stands in no particular operation.
    fn in_service(culprit: &Footprint<'a>, service: &'a str) -> CallContext<'a> {
        CallContext { operation: "", service, account: culprit.account, region: culprit.region }
    }

    /// The resources that a name or an ARN may mean. A secret's ARN is read with and without its random suffix.
    fn resource_names(&self, spelling: &str) -> Vec<ResourceName> {
        let resource_name = self.in_arn(spelling).unwrap_or_else(|| self.named(spelling));
        let is_secret_arn = spelling.starts_with("arn:aws") && spelling.contains(":secret:");
        let without_suffix = if is_secret_arn { without_random_suffix(&resource_name) } else { None };
        let readings = [resource_name].into_iter().chain(without_suffix);
        readings.filter(|reading| !reading.name.is_empty()).collect()
    }

    /// The resource that a bare name means in this call.
    fn named(&self, name: &str) -> ResourceName {
        let resource_type = if self.service == "iam" { iam_type_in(self.operation) } else { "" };
        resource_name(self.service, resource_type, name, self.account, self.region)
    }

    /// The resource that an ARN names. `None` if it is no ARN.
    fn in_arn(&self, arn: &str) -> Option<ResourceName> {
        let ["arn", _, service, region, account, path] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        // Most paths are `TYPE/NAME` or `TYPE:NAME`.
        let has_type = !matches!(service, "s3" | "sqs" | "sns");
        let (resource_type, name) = match path.split_once(['/', ':']) {
            Some(parts) if has_type => parts,
            _ => ("", path),
        };
        Some(match (service, resource_type) {
            ("sts", "assumed-role") => resource_name("iam", "role", name.split('/').next()?, account, region),
            // Calls name an alias with its type, as `alias/app`.
            ("kms", "alias") => resource_name(service, resource_type, path, account, region),
            // CloudTrail calls this service `monitoring`.
            ("cloudwatch", _) => resource_name("monitoring", resource_type, name, account, region),
            _ => resource_name(service, resource_type, name, account, region),
        })
    }
}

/// The type of IAM resource that a bare name means in `operation`. A role and a user can have the same name.
fn iam_type_in(operation: &str) -> &'static str {
    if operation.contains("Role") {
        return "role";
    }
    // An operation on an access key or a login profile names the user that owns it.
    if ["User", "AccessKey", "LoginProfile"].iter().any(|word| operation.contains(word)) {
        return "user";
    }
    // The rest, such as groups and policies, are not told apart.
    "other"
}

/// `prod/db`, from `prod/db-Qx7Lp2`. Secrets Manager adds six characters to a secret's name in its ARN.
fn without_random_suffix(secret: &ResourceName) -> Option<ResourceName> {
    let (name, suffix) = secret.name.rsplit_once('-')?;
    (suffix.len() == 6).then(|| ResourceName { name: name.to_owned(), ..secret.clone() })
}

/// Reduces a name to the form that all its spellings share, such as `jobs` for a queue's URL. `resource_type` matters
/// only in IAM.
fn resource_name(service: &str, resource_type: &str, name: &str, account: &str, region: &str) -> ResourceName {
    let name = bare_name(service, name).unwrap_or_default();
    // An id needs no kind, account or region to tell it apart.
    if is_id(name) {
        return ResourceName { name: name.to_owned(), ..ResourceName::default() };
    }
    ResourceName {
        kind: if service == "iam" { format!("iam {resource_type}") } else { service.to_owned() },
        name: name.to_owned(),
        // A bucket's name is unique among all accounts.
        account: if service == "s3" { "" } else { account }.to_owned(),
        region: if GLOBAL_SERVICES.contains(&service) { "" } else { region }.to_owned(),
    }
}

/// A name without what the service may write around it.
fn bare_name<'n>(service: &str, name: &'n str) -> Option<&'n str> {
    match service {
        // `team/worker` gives `worker`, and a queue's URL gives its last part.
        "iam" | "sqs" | "route53" => name.rsplit('/').next(),
        // `cluster/web` and the revision `web:7` both give `web`.
        "ecs" => name.rsplit('/').next().and_then(|last| last.split(':').next()),
        // `resize:live` gives `resize`, and `/aws/lambda/a:*` gives `/aws/lambda/a`.
        "lambda" | "logs" => name.split(':').next(),
        // `orders/index/by-day` gives `orders`, and `assets/logo.png` gives `assets`.
        "dynamodb" | "s3" => name.split('/').next(),
        // `/shared/invoice` gives `shared/invoice`.
        "ssm" => Some(name.trim_start_matches('/')),
        _ => Some(name),
    }
}

/// Whether a name is an id like `i-0abc…` or a key's UUID, which means one thing in any service.
fn is_id(name: &str) -> bool {
    let digits = name.rsplit_once('-').map_or("", |(_, digits)| digits);
    let is_of_ec2 = digits.len() == 17 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_of_ec2 || parse_uuid(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_same(service: &str, one: &str, other: &str) -> bool {
        let call = CallContext { operation: "DeleteRole", service, account: "111122223333", region: "us-east-1" };
        let other = other.replace("ARN:", &format!("arn:aws:{service}:us-east-1:111122223333:"));
        call.resource_names(one)
            .iter()
            .any(|resource_name| call.resource_names(&other).iter().any(|it| it.may_be(resource_name)))
    }

    #[test]
    fn names_ids_and_arns_of_one_thing_match() {
        let cases = [
            ("secretsmanager", "prod/db", "ARN:secret:prod/db-Qx7Lp2"),
            ("secretsmanager", "prod/db-master", "ARN:secret:prod/db-master"),
            ("ssm", "/shared/invoice", "ARN:parameter/shared/invoice"),
            ("iam", "worker", "arn:aws:iam::111122223333:role/team/worker"),
            ("iam", "worker", "arn:aws:sts::111122223333:assumed-role/worker/session"),
            ("lambda", "resize", "ARN:function:resize:live"),
            ("logs", "/aws/lambda/a", "ARN:log-group:/aws/lambda/a:*"),
            ("dynamodb", "orders", "ARN:table/orders/index/by-day"),
            ("ecs", "web:12", "ARN:task-definition/web:13"),
            ("sqs", "https://sqs.us-east-1.amazonaws.com/111122223333/jobs", "ARN:jobs"),
            ("s3", "assets", "arn:aws:s3:::assets/logo.png"),
            ("kms", "alias/app", "ARN:alias/app"),
            ("ssm", "i-0123456789abcdef0", "arn:aws:ec2:us-east-1:111122223333:instance/i-0123456789abcdef0"),
        ];
        for (service, one, other) in cases {
            assert!(are_same(service, one, other), "{one} and {other}");
        }
    }

    #[test]
    fn a_name_that_contains_another_or_is_elsewhere_does_not() {
        let cases = [
            ("secretsmanager", "prod/db", "prod/db-backup"),
            ("secretsmanager", "prod/db", "ARN:secret:prod/db-backup-Qx7Lp2"),
            ("ssm", "/shared", "/shared/invoice"),
            ("iam", "worker", "arn:aws:iam::111122223333:user/worker"),
            ("dynamodb", "orders", "arn:aws:s3:::orders"),
            ("dynamodb", "orders", "arn:aws:dynamodb:eu-west-1:111122223333:table/orders"),
            ("dynamodb", "orders", "arn:aws:dynamodb:us-east-1:444455556666:table/orders"),
        ];
        for (service, one, other) in cases {
            assert!(!are_same(service, one, other), "{one} and {other}");
        }
    }
}
