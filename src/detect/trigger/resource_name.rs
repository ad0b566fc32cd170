//! Something that a call is aimed at, however the call spells it.

use crate::model::trigger::TriggerLink;

/// An empty part, other than the name, is one that the spelling does not tell, or that the thing does not have.
#[derive(Clone, Debug, Default)]
pub struct ResourceName {
    /// A service or a kind of object, within which its name is unique.
    pub kind: String,
    pub name: String,
    pub account: String,
    pub region: String,
}

impl ResourceName {
    pub fn new(kind: &str, name: &str, account: &str) -> ResourceName {
        ResourceName {
            kind: kind.to_owned(),
            name: name.to_owned(),
            account: account.to_owned(),
            region: String::new(),
        }
    }

    /// Whether the two may be the same thing. An empty kind, account or region matches any.
    pub fn may_be(&self, other: &ResourceName) -> bool {
        let agree = |ours: &str, theirs: &str| ours.is_empty() || theirs.is_empty() || ours == theirs;
        self.name == other.name
            && agree(&self.kind, &other.kind)
            && agree(&self.account, &other.account)
            && agree(&self.region, &other.region)
    }
}

/// A thing that a write changed, with its name as the write spelled it.
pub struct Changed {
    pub resource_name: ResourceName,
    pub spelling: String,
}

/// A thing that the culprit depends on.
pub struct Dependency {
    pub resource_name: ResourceName,
    pub link: TriggerLink,
    /// True of what only holds the culprit's things, such as a namespace.
    pub only_if_removed: bool,
}

impl Dependency {
    pub fn new(link: TriggerLink, resource_name: ResourceName) -> Dependency {
        Dependency { resource_name, link, only_if_removed: false }
    }

    /// A dependency on what only holds the culprit's things, such as a namespace. Only its removal can be a trigger.
    pub fn container(resource_name: ResourceName) -> Dependency {
        Dependency { resource_name, link: TriggerLink::Resource, only_if_removed: true }
    }
}
