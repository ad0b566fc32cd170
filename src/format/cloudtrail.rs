//! CloudTrail records, from JSON or from a row of an export: which are calls, whose, and which are the same call.

use std::borrow::Cow;

use super::Cluster;
use super::harvest::Harvest;
use super::identity::{Identity, first_of};
use super::json::{Node, Tape};
use super::timestamp;
use crate::model::{Call, Dim, Fields, Outcome, Provider, Record, Time};

#[derive(Default)]
pub struct Event<'a> {
    pub identity: Identity<'a>,
    pub source: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub region: Cow<'a, str>,
    pub address: Cow<'a, str>,
    pub user_agent: Cow<'a, str>,
    pub error: Cow<'a, str>,
    pub message: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub recipient: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub category: Cow<'a, str>,
    pub id: Cow<'a, str>,
    pub shared_id: Cow<'a, str>,
    /// The record that this addendum corrects.
    pub original_id: Cow<'a, str>,
    /// One of the records that S3 writes for each key of a `DeleteObjects`.
    pub is_child: bool,
}

pub fn take(record: Node, _: Cluster, harvest: &mut Harvest) -> bool {
    let (mut event, mut time) = (Event::default(), Cow::Borrowed(""));
    let (mut versioned, mut resources, mut response) = (false, Node::default(), Node::default());
    // The lower-case keys are those of Athena's UNLOAD.
    for (key, value) in record.byte_members() {
        match key {
            b"eventVersion" | b"eventversion" => versioned = true,
            b"userIdentity" | b"useridentity" => event.identity = Identity::from_json(value),
            b"eventTime" | b"eventtime" => time = value.text(),
            b"eventSource" | b"eventsource" => event.source = value.text(),
            b"eventName" | b"eventname" => event.name = value.text(),
            b"awsRegion" | b"awsregion" => event.region = value.text(),
            b"sourceIPAddress" | b"sourceipaddress" => event.address = value.text(),
            b"userAgent" | b"useragent" => event.user_agent = value.text(),
            b"errorCode" | b"errorcode" => event.error = value.text(),
            b"errorMessage" | b"errormessage" => event.message = value.text(),
            b"recipientAccountId" | b"recipientaccountid" => event.recipient = value.text(),
            b"eventType" | b"eventtype" => event.kind = value.text(),
            b"eventCategory" | b"eventcategory" => event.category = value.text(),
            b"eventID" | b"eventid" => event.id = value.text(),
            b"sharedEventID" | b"sharedeventid" => event.shared_id = value.text(),
            b"addendum" => event.original_id = member(value, "originalEventID"),
            b"additionalEventData" | b"additionaleventdata" => {
                event.is_child = !member(value, "parentRequestID").is_empty()
            }
            b"requestParameters" | b"requestparameters" => event.resource = inside(value, resource_in_request),
            b"responseElements" | b"responseelements" => response = value,
            b"resources" => resources = value,
            _ => {}
        }
    }
    // S3 and SNS notifications have the same keys, with sources such as `aws:s3`.
    let telling_keys =
        [versioned, !time.is_empty(), !event.name.is_empty(), !event.source.is_empty(), event.kind.starts_with("Aws")];
    let is_cloudtrail = !event.source.starts_with("aws:") && telling_keys.into_iter().filter(|has| *has).count() >= 2;
    if !is_cloudtrail {
        return false;
    }
    if event.resource.is_empty() {
        event.resource = resource_in_list(resources);
    }
    if event.error.is_empty() && !response.is_null() {
        // Some services report a failure only here.
        event.error = member(response, "errorCode");
    }
    if !event.is_call() {
        harvest.not_a_call();
        return true;
    }
    match timestamp::parse(&time, harvest.origin.date_order) {
        Err(bad) => harvest.reject(format!("eventTime: {}", bad.describe(&time))),
        Ok(_) if event.name.is_empty() => harvest.reject("it has no eventName".into()),
        Ok(time) => event.emit(time, None, harvest),
    }
    true
}

/// Looks into an object, which Athena's tables keep as text.
fn inside<'a>(value: Node<'a>, look: impl for<'b> Fn(Node<'b>) -> Cow<'b, str>) -> Cow<'a, str> {
    if value.is_object() || value.is_null() {
        return look(value);
    }
    Tape::default().parse_whole(&value.text()).map(|object| look(object).into_owned().into()).unwrap_or_default()
}

/// By its key in any case.
pub fn member<'a>(value: Node<'a>, key: &str) -> Cow<'a, str> {
    inside(value, |object| {
        object.members().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, it)| it.text()).unwrap_or_default()
    })
}

/// Only names of things are taken from a request: other parameters can be secret.
pub fn resource_in_request(parameters: Node<'_>) -> Cow<'_, str> {
    #[rustfmt::skip]
    let names_resource = |key: &str| matches!(key,
        "autoScalingGroupName" | "bucketName" | "certificateArn" | "cluster" | "clusterName" | "dBClusterIdentifier"
        | "dBInstanceIdentifier" | "functionName" | "groupId" | "hostedZoneId" | "instanceId" | "keyId"
        | "loadBalancerArn" | "loadBalancerName" | "logGroupName" | "name" | "networkInterfaceId" | "policyArn"
        | "queueUrl" | "repositoryName" | "resourceArn" | "resourceName" | "roleArn" | "roleName" | "secretId"
        | "snapshotId" | "stackName" | "streamName" | "subnetId" | "tableName" | "targetGroupArn" | "topicArn"
        | "userName" | "volumeId" | "vpcId");
    // The last key by name wins, so that the order of keys does not matter and a volume beats its instance.
    let named = parameters.members().filter(|(key, _)| names_resource(key));
    named.max_by_key(|(key, _)| *key).map(|(_, value)| value.text()).unwrap_or_default()
}

pub fn resource_in_list(resources: Node<'_>) -> Cow<'_, str> {
    let names = resources.items().flat_map(|resource| ["ARN", "arn", "resourceName"].map(|key| resource.field(key)));
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
}

impl Event<'_> {
    pub fn is_call(&self) -> bool {
        let partial_addendum = !self.original_id.is_empty() && self.name.is_empty();
        let sign_in = self.kind.is_empty() && self.source == "signin.amazonaws.com";
        let other_type = !self.kind.is_empty() && !self.kind.eq_ignore_ascii_case("AwsApiCall");
        let other_category = matches!(&*self.category, "Insight" | "Aggregated" | "NetworkActivity");
        let one_key = self.is_child && self.name != "DeleteObjects";
        !(other_type || other_category || one_key || partial_addendum || sign_in)
    }

    pub fn emit(&self, time: Time, count: Option<u64>, harvest: &mut Harvest) {
        let service = service_of(&self.source);
        let name = first_of([without_api_date(&self.name), "unknown"]);
        let operation = if service.is_empty() { name.to_owned() } else { [service, ".", name].concat() };
        let (who, owner) = (self.identity.who(), self.identity.owner());
        let mut call = Call::new(Provider::Aws, time);
        let logged_id = first_of([&self.original_id, &self.id]);
        call.identify(first_of([&self.shared_id, logged_id]), logged_id);
        call[Dim::Account] = first_of([owner, &self.recipient]);
        call[Dim::RecipientAccount] = &self.recipient;
        call[Dim::Principal] = who.principal;
        call[Dim::PrincipalId] = who.principal_id;
        call[Dim::Session] = who.session;
        call[Dim::Via] = who.via;
        call[Dim::SourceIp] = &self.address;
        call[Dim::UserAgent] = &self.user_agent;
        call[Dim::Region] = &self.region;
        call[Dim::Service] = service;
        call[Dim::Operation] = &operation;
        call[Dim::Category] = if self.category == "Data" { "data" } else { "" };
        call[Dim::Resource] = &self.resource;
        call[Dim::Message] = &self.message;
        call[Dim::Record] = self.record(owner).name();
        call.set_result(&self.error, is_throttle(&self.error, &self.message));
        harvest.counted_call(call, count);
    }

    fn record(&self, owner: &str) -> Record {
        if self.identity.kind.is_empty() && self.identity.arn.is_empty() {
            Record::Summary
        } else if self.identity.kind == "AWSAccount"
            || !self.recipient.is_empty() && !owner.is_empty() && owner != self.recipient
        {
            Record::OwnerCopy
        } else if self.original_id.is_empty() {
            Record::Complete
        } else if self.source.is_empty() || self.user_agent.is_empty() {
            Record::Summary
        } else {
            Record::Correction
        }
    }
}

fn service_of(source: &str) -> &str {
    source.strip_suffix(".amazonaws.com").or_else(|| source.strip_suffix(".amazonaws.com.cn")).unwrap_or(source)
}

/// Lambda and CloudFront append the date of their API to each name.
fn without_api_date(name: &str) -> &str {
    let Some(at) = name.ends_with(|last: char| last.is_ascii_digit()).then(|| name.find("20")).flatten() else {
        return name;
    };
    let shape: String = name[at..].chars().map(|c| if c.is_ascii_digit() { '9' } else { c }).collect();
    let is_date = shape == "9999_99_99" || matches!(shape.strip_prefix("99999999"), Some("" | "v9" | "v99"));
    if is_date && at > 0 { &name[..at] } else { name }
}

fn without_side(error: &str) -> &str {
    error.strip_prefix("Client.").or_else(|| error.strip_prefix("Server.")).unwrap_or(error)
}

const THROTTLES_SINCE_FORMAT_2: [&str; 5] = [
    "Throttled",
    "ThrottledClientException",
    "KMSThrottlingException",
    "RequestLimitExceededException",
    "RateLimitExceededException",
];

/// Undoes what is read better than format 1 read it. What has no id is known by these fields, in every release.
pub fn as_in_format_1(fields: &mut Fields) {
    Dim::OPTIONAL.into_iter().for_each(|dim| fields[dim as usize] = "");
    if THROTTLES_SINCE_FORMAT_2.contains(&without_side(fields[Dim::Error as usize])) {
        fields[Dim::Outcome as usize] = Outcome::Failed.name();
    }
}

fn is_throttle(error: &str, message: &str) -> bool {
    match without_side(error) {
        "Throttling"
        | "ThrottlingException"
        | "ThrottledException"
        | "RequestThrottled"
        | "RequestThrottledException"
        | "TooManyRequestsException"
        | "ProvisionedThroughputExceededException"
        | "RequestLimitExceeded"
        | "BandwidthLimitExceeded"
        | "SlowDown"
        | "EC2ThrottledException"
        | "PriorRequestNotComplete"
        | "TransactionInProgressException" => true,
        // Usually a quota on resources.
        "LimitExceededException" => message.to_lowercase().contains("rate exceeded"),
        code => THROTTLES_SINCE_FORMAT_2.contains(&code),
    }
}
