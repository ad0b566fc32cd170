//! The Azure Activity log, and Compute's export of request rates.
//!
//! In the log a call is several records. Each is handed on as a part, and the store joins them.

use std::num::NonZeroU64;

use super::identity::{first_of, last_segment};
use super::{Emit, Reader, access, outcome};
use crate::format::record::{self, Field, normalise_key};
use crate::format::request::RequestHash;
use crate::model::{
    Call, CallAccess, CallId, Dim, Measures, NO_LOG_ID, Provider, RecordKind, Time, UNKNOWN, hash_parts, parse_uuid,
    to_micros,
};

pub const READER: Reader = Reader { accepts, is_call: |record| !is_non_call_activity(record), read };

/// The only provider that exports its request rates, which name an operation as `Disks.ResourceOperation.GET`.
const COMPUTE_SERVICE: &str = "microsoft.compute";

/// Whether the record is in one of the Activity log's categories that are not API calls.
fn is_non_call_activity(record: &record::Record) -> bool {
    ["policy", "servicehealth", "resourcehealth", "alert", "autoscale", "recommendation", "security"]
        .contains(&&*normalise_key(record.get(Field::Category)))
}

/// Whether the record is from the Activity log. Resource logs and sign-ins have the same outer fields, but categories
/// of their own, and a number or nothing for a status.
fn accepts(record: &record::Record) -> bool {
    // `is_call` sets these aside later.
    if is_non_call_activity(record) {
        return true;
    }
    let looks_like_activity = match record.get(Field::Status) {
        // An export may leave out the status. It must then have a count or a caller.
        "" => record.has(Field::Count) || record.has(Field::Principal),
        status => status.starts_with(char::is_alphabetic),
    };
    let category = normalise_key(record.get(Field::Category));
    looks_like_activity && matches!(&*category, "" | "administrative" | "write" | "action" | "delete")
}

/// Emits one record of the Activity log, as a call or a part of one.
fn read(activity: &record::Record, time: Time, _given_account: Option<&str>, emit: Emit) {
    let resource = first_of([activity.get(Field::ResourceId), activity.get(Field::Resource)]).to_lowercase();
    let correlation = activity.get(Field::CorrelationId).to_lowercase();
    let named_subscription = activity.get(Field::Account).to_lowercase();
    let managed_identity = activity.get(Field::ManagedIdentity).to_lowercase();
    let operation = operation(activity);
    let status = normalise_key(activity.get(Field::Status));

    let mut call = Call::new(Provider::Azure, time);
    call[Dim::LogId] = first_of([&correlation, NO_LOG_ID]);
    call[Dim::Record] = record_kind(&status).name();
    call[Dim::Account] = segment_after(&resource, "/subscriptions/").unwrap_or(&named_subscription);
    call[Dim::Principal] = first_of([last_segment(&managed_identity), principal(activity)]);
    call[Dim::PrincipalId] = first_of([&managed_identity, activity.get(Field::PrincipalId)]);
    call[Dim::SourceIp] = activity.get(Field::Address);
    call[Dim::UserAgent] = activity.get(Field::UserAgent);
    call[Dim::Service] = service(activity, &operation, &resource);
    call[Dim::Operation] = &operation;
    call[Dim::Resource] = &resource;
    call[Dim::Access] = access(&operation).name();
    if let Some(id) = call_id(activity, &call, &correlation, &status) {
        call.id = id;
    }

    let body = &activity.request.parameters;
    call[Dim::Request] = if body.is_logged() { &body.outline } else { "" };
    call.measures.request_hash = body.hash.and_then(|body_hash| request_hash(body_hash, &resource, &operation));
    call.measures.micros = duration_micros(activity).and_then(Measures::duration);
    set_outcome(&mut call, activity, &status);
    emit(call);
}

fn duration_micros(activity: &record::Record) -> Option<i64> {
    let milliseconds: f64 = activity.get(Field::DurationMs).parse().ok()?;
    let seconds = milliseconds / 1000.0;
    Some(to_micros(seconds) as i64)
}

/// Sets the call's error and message, and whether it was throttled.
fn set_outcome<'a>(call: &mut Call<'a>, activity: &'a record::Record, status: &str) {
    let error_code = activity.get(Field::Error);
    // `Field::Code` holds the HTTP status, which Azure calls the sub-status. Some exports put the call's status in
    // front, as in `Failed.Forbidden`.
    let sub_status = last_word(activity.code(Field::Code));
    let failed = has_failed(activity, status);
    let error = if failed { first_of([error_code, sub_status, "Failed"]) } else { "" };
    call[Dim::Message] = if failed { activity.get(Field::Message) } else { "" };
    call.set_result(error, is_throttled(error_code, sub_status));
}

/// The hash of a whole request. The resource counts as one more parameter, which has no key.
fn request_hash(body_hash: RequestHash, resource: &str, operation: &str) -> Option<NonZeroU64> {
    body_hash.plus(RequestHash::of_resource(resource)).of_operation(operation)
}

/// Whether the call failed, by its status or, with none, by whether it names an error.
fn has_failed(activity: &record::Record, status: &str) -> bool {
    if status.is_empty() { !outcome::error(activity).is_empty() } else { outcome::is_failure(status) }
}

/// Whether this is the portal's wording, such as `List Storage Account Keys`, in place of the operation's name.
fn is_display_text(operation: &str) -> bool {
    operation.contains(' ')
}

fn operation(activity: &record::Record) -> String {
    let operation = first_of([activity.get(Field::Operation), UNKNOWN]);
    if is_display_text(operation) { operation.to_owned() } else { operation.to_lowercase() }
}

fn segment_after<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix)?.split('/').next()
}

/// The resource provider, such as `microsoft.compute`, from the operation's name or else from the resource's id.
fn service<'a>(activity: &record::Record, operation: &'a str, resource: &'a str) -> &'a str {
    match operation.split_once('/') {
        Some((service, _)) if !is_display_text(operation) => service,
        // Only Compute's export of request rates has a column of throttled calls.
        _ if activity.has(Field::Throttled) => COMPUTE_SERVICE,
        _ => resource.rsplit_once("/providers/").and_then(|(_, rest)| rest.split('/').next()).unwrap_or(""),
    }
}

fn record_kind(status: &str) -> RecordKind {
    match status {
        "start" | "started" => RecordKind::Start,
        "accept" | "accepted" | "inprogress" => RecordKind::Progress,
        _ => RecordKind::Complete,
    }
}

/// The best name for the caller. A service principal's `caller` is only its object id, so any value that is not a UUID
/// is preferred, such as a name in its claims.
fn principal(activity: &record::Record) -> &str {
    let caller = activity.get(Field::Principal);
    let name = [caller].into_iter().chain(activity.all(Field::Principal)).find(|it| parse_uuid(it).is_none());
    first_of([name.unwrap_or(""), activity.get(Field::PrincipalId), caller, activity.get(Field::AppId)])
}

/// Whether a rate limit refused the call. A busy resource answers 429 too, and that does not count.
fn is_throttled(error_code: &str, sub_status: &str) -> bool {
    error_code != "RetryableErrorDueToAnotherOperation"
        && [sub_status, error_code].iter().any(|it| outcome::is_throttle(it) || *it == "SubscriptionRequestsThrottled")
}

/// The id by which the store joins a call's records, which share their subscription, correlation id, operation and
/// resource. `None` if the record has no id to join by.
fn call_id(activity: &record::Record, call: &Call, correlation: &str, status: &str) -> Option<CallId> {
    let record_id = activity.get(Field::Id);
    if !activity.has(Field::Status) {
        if correlation.is_empty() {
            return None;
        }
        // Nothing tells a start from its outcome, so the first record stands for the call.
        return Some(CallId::Whole(hash_of_call(call, correlation)));
    }
    let shared_id = first_of([correlation, record_id]);
    if shared_id.is_empty() {
        return None;
    }
    let record = hash_of_record(call, record_id, status);
    Some(CallId::Part { group: hash_of_call(call, shared_id) as u64, record })
}

fn hash_of_call(call: &Call, shared_id: &str) -> u128 {
    hash_parts(&[call[Dim::Account], shared_id, call[Dim::Operation], call[Dim::Resource]])
}

/// Tells one of a call's records from the others, by its id, or else by its time and status. The lowest bit is set if
/// it has an id, so that the store can drop a copy that has none.
fn hash_of_record(call: &Call, record_id: &str, status: &str) -> u64 {
    const HAS_ID: u64 = 1;
    const MILLISECOND: i64 = 1000;
    if record_id.is_empty() {
        let kind_and_time = format!("{} {}", call[Dim::Record], call.time.floor(MILLISECOND));
        (hash_parts(&[&kind_and_time, status]) as u64) & !HAS_ID
    } else {
        (hash_parts(&[&record_id.to_lowercase()]) as u64) | HAS_ID
    }
}

/// Whether the operation reads or writes, by its verb: `…/read`, `…/listkeys/action`, Compute's `….get`, or the
/// portal's `List Storage Account Keys`.
fn access(operation: &str) -> CallAccess {
    let name = operation.strip_suffix("/action").unwrap_or(operation);
    access::by_name(name.rsplit(['/', '.']).next().unwrap_or(name))
}

fn last_word(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or(dotted)
}
