//! What shows that two rows with different columns are of different calls. Only what every export spells alike will do.

use crate::model::{Dim, Facts, LabelSet, Outcome, Provider, UNKNOWN, is_opaque_id};

/// The API groups that have no dot in their names.
const PLAIN_GROUPS: [&str; 5] = ["apps", "autoscaling", "batch", "extensions", "policy"];

/// What a dashboard calls all the values past its top few.
const DASHBOARD_OTHER: &str = "Other";

#[derive(Clone, Copy, PartialEq)]
pub enum KeyPart {
    Service,
    Action,
    /// The kind of a Kubernetes object.
    Kind,
    Region,
    Principal,
    Success,
    Namespace,
}

impl KeyPart {
    pub const ALL: [KeyPart; 7] = [
        KeyPart::Service,
        KeyPart::Action,
        KeyPart::Kind,
        KeyPart::Region,
        KeyPart::Principal,
        KeyPart::Success,
        KeyPart::Namespace,
    ];

    /// This part's value in a row. `None` if the row does not tell, and so may share calls with any value.
    /// `logs_outcomes` is false for an export with no error column, in which every call looks successful.
    pub fn of<'a>(self, facts: &'a Facts, label_set: &LabelSet, logs_outcomes: bool) -> Option<&'a str> {
        let known_name = |dim: Dim| match facts.name(label_set[dim]) {
            "" | UNKNOWN | DASHBOARD_OTHER => None,
            name => Some(name),
        };
        let provider = Provider::named(facts.name(label_set[Dim::Provider]))?;
        match self {
            KeyPart::Service => known_name(Dim::Service),
            KeyPart::Action => action(provider, known_name(Dim::Operation)?),
            KeyPart::Kind if provider == Provider::Kubernetes => kind(known_name(Dim::Operation)?),
            KeyPart::Kind => None,
            KeyPart::Region => known_name(Dim::Region),
            KeyPart::Principal => {
                let name = known_name(Dim::Principal)?;
                (LabelSet::is_named(label_set[Dim::Principal]) && !is_opaque_id(name)).then_some(name)
            }
            KeyPart::Success if !logs_outcomes => None,
            KeyPart::Success => Some(if label_set.outcome() == Outcome::Ok { "yes" } else { "no" }),
            KeyPart::Namespace => known_name(Dim::Namespace),
        }
    }
}

/// The part of an operation that every export spells alike: `DescribeVolumes` of `ec2.DescribeVolumes`, and `list` of
/// `list pods`. `None` if the operation has no such part.
fn action(provider: Provider, operation: &str) -> Option<&str> {
    match provider {
        Provider::Aws | Provider::Gcp => operation.rsplit('.').next(),
        // A first word such as `apps/deployments` or `/healthz` is a target, so the operation has no verb.
        Provider::Kubernetes => operation.split(' ').next().filter(|verb| !verb.contains('/')),
        // Only a real name like `Microsoft.Web/sites/write` can be compared. The portal (`List Storage Account Keys`)
        // and Compute's request rates (`Disks.ResourceOperation.GET`) have their own names for such calls.
        Provider::Azure => Some(operation).filter(|name| name.contains('/') && !name.contains(' ')),
    }
}

/// `deployments`, from `patch apps/deployments/scale`. An export may leave out the group and the subresource.
fn kind(operation: &str) -> Option<&str> {
    let (_verb, target) = operation.split_once(' ')?;
    let is_url_path = target.starts_with('/');
    if is_url_path {
        return None;
    }
    let is_group = |part: &str| part.contains('.') || PLAIN_GROUPS.contains(&part);
    target.split('/').find(|part| !is_group(part))
}
