//! The Azure Activity log, under the names that its four kinds of export give each field.
//!
//! A call is several records. Each is handed on as a part, and the store joins them.

use std::borrow::Cow;

use super::Cluster;
use super::harvest::Harvest;
use super::identity::{first_of, last_segment};
use super::json::{Node, Tape};
use super::table::plain_name;
use super::{DateOrder, timestamp};
use crate::model::{Call, CallId, Dim, Provider, Record, hash_parts, parse_uuid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Time,
    Operation,
    Status,
    SubStatus,
    StatusMessage,
    Category,
    Caller,
    Address,
    Subscription,
    Resource,
    CorrelationId,
    RecordId,
    Claims,
    Properties,
}

/// Each field's names, as [`plain_name`] spells them, the most telling first.
const NAMES: [(Field, &[&str]); 14] = [
    (Field::Time, &["eventtimestamp", "time", "timegenerated", "timegeneratedutc"]),
    (Field::Operation, &["operationnamevalue", "operationname"]),
    (Field::Status, &["activitystatusvalue", "resulttype", "status", "activitystatus"]),
    (Field::SubStatus, &["statuscode", "activitysubstatusvalue", "substatus", "resultsignature", "activitysubstatus"]),
    (Field::StatusMessage, &["statusmessage"]),
    (Field::Category, &["eventcategory", "categoryvalue", "category"]),
    (Field::Caller, &["caller", "eventinitiatedby"]),
    (Field::Address, &["calleripaddress", "clientipaddress"]),
    (Field::Subscription, &["subscriptionid", "subscription"]),
    (Field::Resource, &["resourceid", "resource"]),
    (Field::CorrelationId, &["correlationid"]),
    (Field::RecordId, &["eventdataid"]),
    (Field::Claims, &["claims", "claimsd"]),
    (Field::Properties, &["properties", "propertiesd"]),
];

const OTHER_CATEGORIES: [&str; 7] =
    ["policy", "servicehealth", "resourcehealth", "alert", "autoscale", "recommendation", "security"];

/// The field that a key or header stands for, and how low its name ranks.
pub fn field_named(name: &str) -> Option<(Field, usize)> {
    let name = plain_name(name);
    NAMES.iter().find_map(|(field, names)| Some((*field, names.iter().position(|known| *known == name)?)))
}

#[derive(Default)]
pub struct Activity<'a> {
    values: [(Cow<'a, str>, usize); NAMES.len()],
    managed_identity: String,
    user: String,
    object_id: String,
    app_id: String,
}

pub fn take(record: Node, _: Cluster, harvest: &mut Harvest) -> bool {
    let mut activity = Activity::default();
    activity.read_members(record, true);
    // A sign-in has the same envelope, and a name where an activity has its claims.
    record.get("identity").text().is_empty() && activity.emit(Some(DateOrder::Mdy), harvest)
}

impl<'a> Activity<'a> {
    fn get(&self, field: Field) -> &str {
        &self.values[field as usize].0
    }

    pub fn set(&mut self, (field, rank): (Field, usize), value: Cow<'a, str>) {
        if matches!(field, Field::Claims | Field::Properties) {
            let mut tape = Tape::default();
            let embedded = tape.parse_whole(&value).unwrap_or_default();
            self.read_claims(embedded);
            for (name, value) in embedded.members().filter(|(key, _)| key.starts_with("status")) {
                field_named(name).into_iter().for_each(|named| self.set(named, value.text().into_owned().into()));
            }
        } else if !value.is_empty() && (self.get(field).is_empty() || rank < self.values[field as usize].1) {
            self.values[field as usize] = (value, rank);
        }
    }

    fn read_members(&mut self, object: Node<'a>, outermost: bool) {
        for (key, value) in object.members() {
            match (key, field_named(key)) {
                ("identity", _) => self.read_claims(value.get("claims")),
                ("httpRequest" | "http_request", _) if outermost => self.read_members(value, false),
                (_, Some((Field::Claims, _))) if value.is_object() => self.read_claims(value),
                (_, Some((Field::Properties, _))) if value.is_object() && outermost => self.read_members(value, false),
                // Inside, the other names belong to the resource provider.
                (_, Some((Field::Time | Field::Operation | Field::Status | Field::Resource, _))) if !outermost => {}
                (_, Some(named)) => {
                    self.set(named, if value.is_object() { value.field("value") } else { value.text() })
                }
                _ => {}
            }
        }
    }

    fn read_claims(&mut self, claims: Node) {
        for (key, value) in claims.members() {
            match last_segment(key) {
                "xms_mirid" => self.managed_identity = value.text().to_lowercase(),
                "upn" => self.user = value.text().into_owned(),
                "name" if self.user.is_empty() && key != "name" => self.user = value.text().into_owned(),
                "objectidentifier" => self.object_id = value.text().into_owned(),
                "appid" => self.app_id = value.text().into_owned(),
                _ => {}
            }
        }
    }

    /// False if this is no record of the Activity log.
    pub fn emit(&self, order: Option<DateOrder>, harvest: &mut Harvest) -> bool {
        let category = plain_name(self.get(Field::Category));
        if OTHER_CATEGORIES.contains(&&*category) && !self.get(Field::Operation).is_empty() {
            harvest.not_a_call();
            return true;
        }
        let administrative = matches!(&*category, "" | "administrative" | "write" | "action" | "delete");
        if !administrative || self.get(Field::Operation).is_empty() || self.get(Field::Status).is_empty() {
            return false;
        }
        let stamp = self.get(Field::Time);
        let Ok(time) = timestamp::parse(stamp, order).map_err(|bad| harvest.reject(bad.describe(stamp))) else {
            return true;
        };

        let [resource, correlation, subscription] =
            [Field::Resource, Field::CorrelationId, Field::Subscription].map(|field| self.get(field).to_lowercase());
        let in_resource = resource.strip_prefix("/subscriptions/").and_then(|rest| rest.split('/').next());
        let subscription = in_resource.unwrap_or(&subscription);
        // The portal gives display text in place of the operation's name.
        let operation = self.get(Field::Operation);
        let operation = if operation.contains(' ') { operation.to_owned() } else { operation.to_lowercase() };
        let provider_in_resource = resource.rsplit_once("/providers/").map_or("", |(_, rest)| rest);
        let service = if operation.contains(' ') { provider_in_resource } else { &operation };
        let status = plain_name(self.get(Field::Status));
        let record = match &*status {
            "start" | "started" => Record::Start,
            "accept" | "accepted" | "inprogress" => Record::Progress,
            _ => Record::Complete,
        };
        let (code, message) = self.failure();
        let sub_status = self.get(Field::SubStatus).rsplit('.').next().unwrap_or("");
        let throttled = code != "RetryableErrorDueToAnotherOperation"
            && [sub_status, &code]
                .iter()
                .any(|it| ["429", "TooManyRequests", "SubscriptionRequestsThrottled"].contains(it));
        let failed = matches!(&*status, "failed" | "failure" | "canceled" | "cancelled");
        let caller = Some(self.get(Field::Caller)).filter(|caller| parse_uuid(caller).is_none()).unwrap_or("");
        let content = [record.name(), &time.floor(1000).to_string()].join(" ");

        let mut call = Call::new(Provider::Azure, time);
        let group = hash_parts(&[
            subscription,
            first_of([&correlation, self.get(Field::RecordId), &content]),
            &operation,
            &resource,
        ]);
        // The lowest bit tells a record with an id from one known only by its content.
        let record_id = match self.get(Field::RecordId) {
            "" => hash_parts(&[&content, &status]) as u64 & !1,
            id => hash_parts(&[&id.to_lowercase()]) as u64 | 1,
        };
        call.id = CallId::Part { group: group as u64, record: record_id };
        call[Dim::LogId] = first_of([&correlation, call[Dim::LogId]]);
        call[Dim::Record] = record.name();
        call[Dim::Account] = subscription;
        call[Dim::Principal] = first_of([
            last_segment(&self.managed_identity),
            caller,
            &self.user,
            &self.object_id,
            self.get(Field::Caller),
            &self.app_id,
        ]);
        call[Dim::PrincipalId] = first_of([&self.managed_identity, &self.object_id]);
        call[Dim::SourceIp] = self.get(Field::Address);
        call[Dim::Service] = service.split('/').next().unwrap_or("");
        call[Dim::Operation] = &operation;
        call[Dim::Resource] = &resource;
        call[Dim::Message] = if failed { &message } else { "" };
        call.set_result(if failed { first_of([&code, sub_status, "Failed"]) } else { "" }, throttled);
        harvest.call(call);
        true
    }

    /// The code and text of the error in `statusMessage`.
    fn failure(&self) -> (String, String) {
        let mut tape = Tape::default();
        match tape.parse_whole(self.get(Field::StatusMessage)) {
            Some(body) => {
                (body.get("error").field("code").into_owned(), body.get("error").field("message").into_owned())
            }
            None => (String::new(), self.get(Field::StatusMessage).to_owned()),
        }
    }
}
