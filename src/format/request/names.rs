//! The resources that an AWS request names. Only keys that are known to hold names are read: others can hold secrets.

use super::hash::is_hidden;
use crate::format::value::{ParsedValue, Value};
use crate::model::LONGEST_FIELD;

/// Enough to fill a stored field.
const MOST_NAMES: usize = LONGEST_FIELD / 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MentionedResources {
    /// The call's resource, if it has no better: the first of a list, or a name under a less usual key.
    pub fallback: String,
    /// In order, with a space between them. They link a change to the calls that it set off.
    pub all: String,
}

/// Whether this parameter names a call's resource. A test holds the list to the one in `record/spellings.rs`.
#[rustfmt::skip]
pub fn is_primary_resource_key(key: &str) -> bool {
    // Bytes are matched in line, where strings would call memcmp.
    matches!(key.as_bytes(),
        b"autoScalingGroupName" | b"bucketName" | b"certificateArn" | b"cluster" | b"clusterName"
        | b"dBClusterIdentifier" | b"dBInstanceIdentifier" | b"functionName" | b"groupId" | b"hostedZoneId"
        | b"instanceId" | b"instancesSet" | b"keyId" | b"loadBalancerArn" | b"loadBalancerName" | b"logGroupName"
        | b"name" | b"networkInterfaceId" | b"policyArn" | b"queueUrl" | b"repositoryName" | b"resourceArn"
        | b"resourceName" | b"roleArn" | b"roleName" | b"secretId" | b"snapshotId" | b"stackName" | b"streamName"
        | b"subnetId" | b"tableName" | b"targetGroupArn" | b"topicArn" | b"userName" | b"volumeId" | b"vpcId")
}

/// Whether this parameter holds a name, or a list of names, but is not one of `is_primary_resource_key`'s.
///
/// Do not move a key from here to there. A call with no id is identified by a hash of its fields, its primary resource
/// among them, so the ids of stored calls would change.
#[rustfmt::skip]
fn is_secondary_resource_key(key: &str) -> bool {
    matches!(key,
        "addonName" | "alarmName" | "alarmNames" | "aliasName" | "autoScalingGroupNames" | "clusters" | "containerInstances"
        | "eventDataStore" | "family" | "groupName" | "instanceIds" | "instanceProfileName" | "launchConfigurationNames" | "listenerArn"
        | "listenerArns" | "loadBalancerArns" | "loadBalancerNames" | "logGroupNames" | "names" | "nodegroupName" | "path"
        | "policyName" | "repositoryNames" | "resourceARNList" | "resourceArns" | "resourceId" | "resourceIds" | "role"
        | "ruleArn" | "secretIdList" | "service" | "serviceAccountRoleArn" | "serviceName" | "services" | "stateMachineArn"
        | "targetGroupArns" | "taskDefinition" | "taskRoleArn" | "tasks" | "trailName")
}

/// Whether `key` is like `CreateFleetRequest`, under which EC2's newer calls have all their parameters.
pub fn is_wrapper(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase()) && key.ends_with("Request")
}

/// A name, with the key that it was under.
struct FoundName {
    key: String,
    name: String,
}

impl MentionedResources {
    /// Collects the names of the resources that a request mentions.
    pub fn of(parameters: Value) -> MentionedResources {
        let mut found: Vec<FoundName> = Vec::new();
        find_in_parameters(parameters, &mut found);
        if found.is_empty() {
            return MentionedResources::default();
        }
        // By key, so that the log's order of keys does not matter. A list keeps its own order.
        found.sort_by(|one, other| one.key.cmp(&other.key));
        // The CloudTrail reader already takes a name under a resource key, such as `bucketName`, as the call's
        // resource. The fallback is for calls with no such name, so it comes from the other keys.
        let fallback = found.iter().find(|it| !is_primary_resource_key(&it.key)).map(|it| it.name.clone());
        // Spaces separate the names in `all`, so a name with a space would be read back as two.
        let names: Vec<&str> = found.iter().map(|it| it.name.as_str()).filter(|name| !name.contains(' ')).collect();
        MentionedResources { fallback: fallback.unwrap_or_default(), all: names.join(" ") }
    }
}

fn find_in_parameters(parameters: Value, found: &mut Vec<FoundName>) {
    for_each_member(parameters, |key, value| {
        if is_wrapper(key) {
            for_each_member(value, |key, value| find_in_wrapped(key, value, found));
        } else if key.ends_with("Set") && !matches!(key, "filterSet" | "tagSet") {
            find_in_set(key, value, found);
        } else if is_primary_resource_key(key) || is_secondary_resource_key(key) {
            for_each_item(value, |item| keep(key, item, found));
        }
    });
}

/// Finds the ids in one of EC2's sets, such as `"resourcesSet": {"items": [{"resourceId": "i-1"}]}`.
fn find_in_set(key: &str, set: Value, found: &mut Vec<FoundName>) {
    for_each_member(set, |_, items| {
        for_each_item(items, |item| {
            for_each_member(item, |inner, value| {
                if inner.ends_with("Id") {
                    keep(key, value, found);
                }
            })
        })
    });
}

/// Finds the ids in one parameter inside EC2's `…Request` wrapper: `"VolumeId": "vol-1"`, or `"VolumeId": [{"tag": 1,
/// "content": "vol-1"}]`.
fn find_in_wrapped(key: &str, value: Value, found: &mut Vec<FoundName>) {
    if !key.ends_with("Id") {
        return;
    }
    for_each_item(value, |item| {
        keep(key, item, found);
        for_each_member(item, |inner, content| {
            if inner == "content" {
                keep(key, content, found);
            }
        })
    });
}

/// Adds `value` to `found` if it is plain text that the log does not hide, and there is room.
fn keep(key: &str, value: Value, found: &mut Vec<FoundName>) {
    let is_scalar = value.with_parsed(|parsed| matches!(parsed, ParsedValue::Scalar));
    let name = value.text();
    if is_scalar && !name.is_empty() && !is_hidden(&name) && found.len() < MOST_NAMES {
        found.push(FoundName { key: key.to_owned(), name: name.into_owned() });
    }
}

fn for_each_member(value: Value, mut visit: impl FnMut(&str, Value)) {
    value.with_parsed(|parsed| {
        if let ParsedValue::Object(members) = parsed {
            for (key, member) in members {
                visit(key, member);
            }
        }
    })
}

/// A value that is not a list is taken as a list of one.
fn for_each_item(value: Value, mut visit: impl FnMut(Value)) {
    value.with_parsed(|parsed| match parsed {
        ParsedValue::List(items) => items.for_each(&mut visit),
        _ => visit(value),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_sets_and_lists_and_never_from_values() {
        let cases = [
            (
                r#"{"resourcesSet":{"items":[{"resourceId":"sg-1"}]},"tagSet":{"items":[{"key":"a","value":"b"}]}}"#,
                "sg-1",
                "sg-1",
            ),
            (r#"{"securityGroupIdSet":{"items":[{"groupId":"sg-2"},{"groupId":"sg-1"}]}}"#, "sg-2", "sg-2 sg-1"),
            (r#"{"filterSet":{"items":[{"name":"tag:a","valueSet":{"items":[{"value":"b"}]}}]}}"#, "", ""),
            (r#"{"names":["/a","/b"],"values":["secret"]}"#, "/a", "/a /b"),
            (r#"{"service":"web","cluster":"shop"}"#, "web", "shop web"),
            (r#"{"DescribeHostsRequest":{"HostId":{"tag":1,"content":"h-1"},"Secret":"x"}}"#, "h-1", "h-1"),
            (r#"{"names":["HIDDEN_DUE_TO_SECURITY_REASONS"],"role":{"secret":"x"}}"#, "", ""),
        ];
        for (text, first, all) in cases {
            assert_eq!(
                MentionedResources::of(Value::Text(text)),
                MentionedResources { fallback: first.into(), all: all.into() },
                "{text}"
            );
        }
    }
}
