//! CloudTrail records, from JSON or from a row of an export: which are calls, whose, and which are the same call.

use std::borrow::Cow;
use std::cell::Cell;

use super::identity::{Identity, first_of};
use super::{Emit, Reader, access, outcome};
use crate::format::json::Node;
use crate::format::record::{self, Field, numbers, timestamp};
use crate::format::request::{MentionedResources, RequestHash, RequestSummary, cache, is_primary_resource_key};
use crate::model::{Call, CallAccess, Dim, Provider, RecordKind, Time};

pub const READER: Reader = Reader {
    // S3 and SNS notifications have the same keys, with sources such as `aws:s3`.
    accepts: |record| !record.get(Field::Service).starts_with("aws:"),
    is_call: |record| Event::of(record).is_call(),
    read: |record, time, _, emit| Event { identity: Identity::of(record), ..Event::of(record) }.emit(time, emit),
};

thread_local! {
/// Room for the name of an operation, which would else be allocated for every call.
static OPERATION_BUFFER: Cell<String> = Cell::default();
}

#[derive(Default)]
struct Event<'a> {
    identity: Identity<'a>,
    source: Cow<'a, str>,
    name: Cow<'a, str>,
    region: Cow<'a, str>,
    address: Cow<'a, str>,
    user_agent: Cow<'a, str>,
    error: Cow<'a, str>,
    message: Cow<'a, str>,
    resource: Cow<'a, str>,
    recipient: Cow<'a, str>,
    kind: Cow<'a, str>,
    category: Cow<'a, str>,
    id: Cow<'a, str>,
    shared_id: Cow<'a, str>,
    /// The record that this addendum corrects.
    original_id: Cow<'a, str>,
    /// The record has a `parentRequestID`, as those do that S3 writes for each key of a `DeleteObjects`.
    has_parent_request: bool,
    read_only: Cow<'a, str>,
    api_version: Cow<'a, str>,
    request: Option<&'a RequestSummary>,
    request_hash: Option<RequestHash>,
    /// What an export of counts says in place of the request.
    outline: &'a str,
    /// The role that a function was deployed with, which only the response names.
    given_role: Cow<'a, str>,
}

/// The fast reader for a record exactly as CloudTrail wrote it, which is most of all input: one pass, and no copy. For
/// anything else it emits nothing and returns false. The general reader would give the same call.
pub fn read_native(record: Node, emit: Emit) -> bool {
    let mut event = Event::default();
    let mut time = Cow::Borrowed("");
    let mut resources = Node::default();
    let mut request = None;
    let mut response = Node::default();
    for (key, value) in record.byte_members() {
        let is_object = || value.is_object() || value.is_null();
        match key {
            b"userIdentity" if value.has("type") => event.identity = Identity::from_json(value),
            b"eventTime" => value.read_into(&mut time),
            b"eventSource" => value.read_into(&mut event.source),
            b"eventName" => value.read_into(&mut event.name),
            b"awsRegion" => value.read_into(&mut event.region),
            b"sourceIPAddress" => value.read_into(&mut event.address),
            b"userAgent" => value.read_into(&mut event.user_agent),
            b"errorCode" if !outcome::is_success(&value.text()) => value.read_into(&mut event.error),
            b"errorMessage" => value.read_into(&mut event.message),
            b"recipientAccountId" => value.read_into(&mut event.recipient),
            b"eventType" => value.read_into(&mut event.kind),
            b"eventCategory" => value.read_into(&mut event.category),
            b"eventID" => value.read_into(&mut event.id),
            b"sharedEventID" => value.read_into(&mut event.shared_id),
            b"additionalEventData" if is_object() => event.has_parent_request = value.has("parentRequestID"),
            b"requestParameters" if is_object() => request = Some(cache::prefetch(record, value)),
            b"responseElements" if is_object() => response = value,
            b"resources" if value.is_list() => resources = value,
            b"readOnly" => value.read_into(&mut event.read_only),
            b"apiVersion" => value.read_into(&mut event.api_version),
            b"eventVersion"
            | b"requestID"
            | b"managementEvent"
            | b"tlsDetails"
            | b"vpcEndpointId"
            | b"vpcEndpointAccountId"
            | b"sessionCredentialFromConsole" => {}
            _ => return false,
        }
    }
    event.resource = main_resource(request.map(|prefetched| prefetched.request), resources);
    if !response.is_null() {
        if event.error.is_empty() {
            // Some services report a failure only here.
            event.error = response.field("errorCode");
        }
        event.given_role = response.field("role");
    }

    let has_essentials = !event.id.is_empty() && !event.name.is_empty() && !event.identity.kind.is_empty();
    if !has_essentials || !event.is_call() {
        return false;
    }
    let Ok(time) = timestamp::parse(&time, None) else { return false };
    let request = request.map(cache::PrefetchedRequest::read);
    event.request = request.as_ref().map(|request| &*request.summary);
    event.request_hash = request.as_ref().and_then(|request| request.hash);
    event.emit(time, emit);
    true
}

/// The resource that the request's `parameters` name, or else the first ARN in the record's list of `resources`.
#[inline]
fn main_resource<'a>(parameters: Option<Node<'a>>, resources: Node<'a>) -> Cow<'a, str> {
    let in_request = parameters.map(resource_in_request).unwrap_or_default();
    if !in_request.is_empty() {
        return in_request;
    }
    resources.items().map(|resource| resource.field("ARN")).find(|arn| !arn.is_empty()).unwrap_or_default()
}

/// The resource that a request's parameters name, such as its `bucketName`. Empty if they name none.
fn resource_in_request(parameters: Node<'_>) -> Cow<'_, str> {
    let mut last_key = "";
    let mut resource = Cow::Borrowed("");
    for (key, value) in parameters.members() {
        // The last key by name wins, so that the order of keys does not matter and a volume beats its instance.
        if !is_primary_resource_key(key) || key < last_key {
            continue;
        }
        // `instancesSet` holds a list, and its first instance stands for it.
        let first_instance = value.get("items").items().next().map(|item| item.get("instanceId"));
        let name = first_instance.unwrap_or(value).text();
        if !name.is_empty() {
            last_key = key;
            resource = name;
        }
    }
    resource
}

/// The event's source and name. An export may join them in the name's column, as in `ec2.RunInstances`, or with a colon
/// if it has no column for the source.
fn source_and_name(record: &record::Record) -> (&str, &str) {
    let source = record.get(Field::Service);
    let name = record.get(Field::Operation);
    if source.is_empty() {
        return name.rsplit_once(['.', ':']).unwrap_or(("", name));
    }
    let bare_name = name.strip_prefix(source).and_then(|rest| rest.strip_prefix('.'));
    (source, bare_name.unwrap_or(name))
}

/// Whether `kind` is like `AwsApiCall`. Splunk puts event types of its own under the same key.
fn is_cloudtrail_event_type(kind: &str) -> bool {
    kind.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("aws")) && kind.chars().all(char::is_alphabetic)
}

impl<'a> Event<'a> {
    /// The event in a record, without its identity. That is the most work to read, and `is_call` does not need it.
    fn of(record: &'a record::Record) -> Event<'a> {
        let (source, name) = source_and_name(record);
        Event {
            identity: Identity::default(),
            source: source.into(),
            name: name.into(),
            region: record.get(Field::Region).into(),
            address: record.get(Field::Address).into(),
            user_agent: record.get(Field::UserAgent).into(),
            error: outcome::error(record).into(),
            message: record.get(Field::Message).into(),
            resource: record.get(Field::Resource).into(),
            recipient: numbers::account(record.get(Field::Account)).unwrap_or_default(),
            kind: record.all(Field::EventType).find(|kind| is_cloudtrail_event_type(kind)).unwrap_or("").into(),
            category: record.get(Field::Category).into(),
            id: record.get(Field::Id).into(),
            shared_id: record.get(Field::SharedId).into(),
            original_id: record.get(Field::OriginalId).into(),
            has_parent_request: !record.get(Field::ParentRequest).is_empty(),
            read_only: record.get(Field::ReadOnly).into(),
            api_version: record.get(Field::ApiVersion).into(),
            request: Some(&record.request),
            request_hash: record.request.parameters.hash,
            outline: record.get(Field::Outline),
            given_role: record.get(Field::GivenRole).into(),
        }
    }

    fn access(&self) -> CallAccess {
        match &*self.read_only {
            "true" | "True" | "TRUE" | "1" => CallAccess::Read,
            "false" | "False" | "FALSE" | "0" => CallAccess::Write,
            _ => access::by_name(&self.name),
        }
    }

    /// The names that a write mentions besides its resource, and any role that its response names, joined by spaces.
    fn related_resources(&self, names: &MentionedResources) -> String {
        if names.all.is_empty() && self.given_role.is_empty() {
            return String::new();
        }
        let role = Some(&*self.given_role).filter(|role| role.starts_with("arn:"));
        let names = names.all.split(' ').chain(role);
        names.filter(|name| !name.is_empty() && *name != self.resource).collect::<Vec<_>>().join(" ")
    }

    /// False for sign-ins, other events that are not API calls, and extra records of a call that is logged already.
    fn is_call(&self) -> bool {
        let partial_addendum = self.is_addendum() && self.name.is_empty();
        let untyped_sign_in = self.kind.is_empty() && self.looks_like_sign_in();
        let other_type = !self.kind.is_empty() && !self.kind.eq_ignore_ascii_case("AwsApiCall");
        let other_category = matches!(&*self.category, "Insight" | "Aggregated" | "NetworkActivity");
        // S3 logs a `DeleteObjects`, which is the call, and also a `DeleteObject` for each key that it deletes.
        let is_whole_batch = || self.name == "DeleteObjects";
        let one_key_of_batch = self.has_parent_request && !is_whole_batch();
        !(other_type || other_category || one_key_of_batch || partial_addendum || untyped_sign_in)
    }

    fn looks_like_sign_in(&self) -> bool {
        if self.source.is_empty() { SIGN_INS.contains(&&*self.name) } else { self.source == "signin.amazonaws.com" }
    }

    fn emit(&self, time: Time, emit: Emit) {
        let service = service_of(&self.source);
        // The buffer is put back at the end, so that the next call needs no allocation.
        let mut operation = OPERATION_BUFFER.take();
        write_operation(service, &self.name, &mut operation);
        let identity = self.identity.resolve();
        let caller_account = self.identity.owner();
        let no_request = RequestSummary::default();
        let RequestSummary { parameters, names: mentioned_resources } = self.request.unwrap_or(&no_request);
        let access = self.access();
        // Related resources link a change to the calls that it set off, and only a write changes anything.
        let is_write = access == CallAccess::Write;
        let related_resources = if is_write { self.related_resources(mentioned_resources) } else { String::new() };

        let mut call = Call::new(Provider::Aws, time);
        let logged_id = first_of([&self.original_id, &self.id]);
        call.identify(first_of([&self.shared_id, logged_id]), logged_id);
        call[Dim::Account] = first_of([caller_account, &self.recipient]);
        call[Dim::RecipientAccount] = &self.recipient;
        call[Dim::Principal] = identity.principal;
        call[Dim::PrincipalId] = identity.principal_id;
        call[Dim::Session] = identity.session;
        call[Dim::Via] = identity.via;
        call[Dim::SourceIp] = &self.address;
        call[Dim::UserAgent] = &self.user_agent;
        call[Dim::Region] = &self.region;
        call[Dim::Service] = service;
        call[Dim::Operation] = &operation;
        call[Dim::Category] = if self.category == "Data" { "data" } else { "" };
        call[Dim::Access] = access.name();
        call[Dim::Request] = first_of([&parameters.outline, self.outline]);
        call[Dim::ApiVersion] = &self.api_version;
        call[Dim::Related] = &related_resources;
        call.measures.request_hash = self.request_hash.and_then(|hash| hash.of_operation(&operation));
        call.named_in_request = &mentioned_resources.fallback;
        call[Dim::Resource] = &self.resource;
        call[Dim::Message] = &self.message;
        call[Dim::Record] = self.record_kind(caller_account).name();
        call.set_result(&self.error, is_throttle(&self.error, &self.message));
        emit(call);
        OPERATION_BUFFER.set(operation);
    }

    /// How good a record of its call this is, which decides between two records of one call.
    fn record_kind(&self, caller_account: &str) -> RecordKind {
        let lacks_identity = self.identity.kind.is_empty() && self.identity.arn.is_empty();
        if lacks_identity {
            return RecordKind::Summary;
        }
        // A cross-account call is logged in both accounts, and this is the copy in the account that owns the resource.
        if self.is_from_other_account(caller_account) {
            return RecordKind::OwnerCopy;
        }
        if !self.is_addendum() {
            return RecordKind::Complete;
        }
        // An addendum with fields missing must not replace the record that it corrects.
        let lacks_fields = self.source.is_empty() || self.user_agent.is_empty();
        if lacks_fields { RecordKind::Summary } else { RecordKind::Correction }
    }

    /// Whether CloudTrail wrote this record to correct an earlier record.
    fn is_addendum(&self) -> bool {
        !self.original_id.is_empty()
    }

    /// Whether the caller is outside the account that got this record.
    fn is_from_other_account(&self, caller_account: &str) -> bool {
        if self.identity.kind == "AWSAccount" {
            return true;
        }
        !self.recipient.is_empty() && !caller_account.is_empty() && caller_account != self.recipient
    }
}

/// For exports that give neither an event's type nor its source.
const SIGN_INS: [&str; 6] = ["ConsoleLogin", "CheckMfa", "SwitchRole", "ExitRole", "RenewRole", "GetSigninToken"];

fn service_of(source: &str) -> &str {
    source.strip_suffix(".amazonaws.com").or_else(|| source.strip_suffix(".amazonaws.com.cn")).unwrap_or(source)
}

/// Overwrites `operation` with a name such as `ec2.RunInstances`.
#[inline]
fn write_operation(service: &str, event_name: &str, operation: &mut String) {
    operation.clear();
    if !service.is_empty() {
        operation.push_str(service);
        operation.push('.');
    }
    operation.push_str(first_of([without_api_date(event_name), "unknown"]));
}

/// Drops the API's date that Lambda and CloudFront append to each name: `GetFunction20150331v2` gives `GetFunction`.
fn without_api_date(name: &str) -> &str {
    if !name.ends_with(|last: char| last.is_ascii_digit()) {
        return name;
    }
    let Some(year_at) = name.find("20") else { return name };
    let (bare_name, suffix) = name.split_at(year_at);
    // With every digit turned into a 9, all dates of one layout are the same text.
    let shape: String = suffix.chars().map(|c| if c.is_ascii_digit() { '9' } else { c }).collect();
    let is_date = matches!(shape.as_str(), "9999_99_99" | "99999999" | "99999999v9" | "99999999v99");
    if is_date && !bare_name.is_empty() { bare_name } else { name }
}

/// Drops the `Client.` or `Server.` that EC2 puts before an error's code.
fn without_client_or_server(error: &str) -> &str {
    error.strip_prefix("Client.").or_else(|| error.strip_prefix("Server.")).unwrap_or(error)
}

/// The throttling codes that store format 1 did not know. They are apart from those in `is_throttle` because
/// `was_no_throttle_in_format_1` needs exactly this list.
const MORE_THROTTLE_CODES: [&str; 5] = [
    "Throttled",
    "ThrottledClientException",
    "KMSThrottlingException",
    "RequestLimitExceededException",
    "RateLimitExceededException",
];

/// Whether store format 1 took this throttling error for an ordinary failure. The ids of calls that have none in the
/// log still depend on that.
pub fn was_no_throttle_in_format_1(error: &str) -> bool {
    MORE_THROTTLE_CODES.contains(&without_client_or_server(error))
}

/// Whether the error means throttling, by one of AWS's own codes or by a word that any export may use, such as `429`.
fn is_throttle(error: &str, message: &str) -> bool {
    match without_client_or_server(error) {
        "" => false,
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
        code if MORE_THROTTLE_CODES.contains(&code) => true,
        generic_word => outcome::is_throttle(generic_word),
    }
}
