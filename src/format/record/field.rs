//! What a record can say, whichever provider wrote it and whatever tool passed it on.

use std::str::FromStr;

/// The names and order of these are hashed into the layout of a stored export, so neither may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[rustfmt::skip]
pub enum Field {
    // Of a group of calls.
    Count, Succeeded, Throttled, DrillDown, RequestCount,
    // When. Partition columns give a time in pieces.
    Time, Year, Month, Day, Hour,
    // Which record of which call.
    Id, SharedId, OriginalId, ParentRequest, CorrelationId, Version, EventType, Category, Stage, LogName,
    OperationId, Producer, First, Last, SplitId, SplitIndex, JobId, JobChange, JobEffect,
    // Who.
    Principal, PrincipalId, Arn, Type, CallerAccount, InvokedBy, IssuerArn, IssuerName, OnBehalfOf, Session,
    ManagedIdentity, AppId, Address, UserAgent,
    // What, and where.
    Operation, Service, Uri, ApiGroup, Kind, Subresource, Namespace, Name, Resource, ResourceId,
    Account, Region, Cluster, LogGroup, LogOwner,
    // The request, and who allowed it. The request itself is never kept as text.
    Request, Outline, ReadOnly, ApiVersion, AllowedBy, GivenRole,
    // How long it took: from one time to another, in milliseconds, or in seconds.
    Received, Ended, DurationMs, Latency,
    // How it ended: the provider's name for an error, a number or its name, and a word such as `Failed`.
    Error, Code, Status, Message, Reason,
    /// Of no use, or chosen by the caller. It is never searched for records, nor reported as unread.
    Payload,
    // Under a name that is not known: text that may be a whole record, a column that its query did not name,
    // what the name hints at, and anything else.
    Embedded, Unnamed, LikeCaller, LikeOutcome, LikeCount, Unknown,
}

impl Field {
    /// The number of fields.
    pub const COUNT: usize = Field::Unknown as usize + 1;

    /// Whether it stands for a key that is not a known name. Those variants come last.
    pub fn is_unknown(self) -> bool {
        self >= Field::Unnamed
    }

    /// Whether it tells of the call itself, such as its id, caller, operation or outcome. The fields before `Id` are
    /// counts and times, and those from `Payload` on are ignored or unknown.
    pub fn describes_call(self) -> bool {
        (Field::Id..Field::Payload).contains(&self)
    }

    /// Whether it says who made a call, or what was called.
    pub fn names_caller_or_operation(self) -> bool {
        use Field::*;
        self.names_operation()
            || matches!(self, Principal | PrincipalId | Arn | IssuerArn | IssuerName | InvokedBy | AppId)
            || matches!(self, Address | UserAgent | Service)
    }

    pub fn names_operation(self) -> bool {
        matches!(self, Field::Operation | Field::Uri | Field::Kind)
    }
}

/// Each word that `--column` takes, its field, and the name that the column is then read as.
#[rustfmt::skip]
const ROLES: [(&str, Field, &str); 36] = [
    ("count", Field::Count, "count"), ("time", Field::Time, "time"), ("operation", Field::Operation, "operation"),
    ("service", Field::Service, "service"), ("region", Field::Region, "region"), ("account", Field::Account, "account"),
    ("source_ip", Field::Address, "sourceIp"), ("user_agent", Field::UserAgent, "userAgent"),
    ("error", Field::Error, "error"), ("message", Field::Message, "errorMessage"),
    ("identity", Field::Arn, "userIdentity"), ("arn", Field::Arn, "arn"), ("principal", Field::Principal, "userName"),
    ("identity_type", Field::Type, "type"), ("caller_account", Field::CallerAccount, "accountId"),
    ("principal_id", Field::PrincipalId, "principalId"), ("invoked_by", Field::InvokedBy, "invokedBy"),
    ("role_arn", Field::IssuerArn, "roleArn"), ("role", Field::IssuerName, "role"),
    ("on_behalf_of", Field::OnBehalfOf, "onBehalfOf.userId"), ("id", Field::Id, "eventID"),
    ("shared_id", Field::SharedId, "sharedEventID"), ("event_type", Field::EventType, "eventType"),
    ("event_category", Field::Category, "eventCategory"), ("addendum", Field::OriginalId, "addendum"),
    ("additional_data", Field::ParentRequest, "additionalEventData"), ("request", Field::Payload, "requestParameters"),
    ("resource", Field::Resource, "resources"), ("year", Field::Year, "year"), ("month", Field::Month, "month"),
    ("day", Field::Day, "day"), ("hour", Field::Hour, "hour"), ("drilldown", Field::DrillDown, "drilldown"),
    ("uri", Field::Uri, "uri"), ("namespace", Field::Namespace, "namespace"), ("status", Field::Status, "status"),
];

/// `--column count=n`: the header or key that holds something. With none, the input has no such field.
#[derive(Clone, Debug)]
pub struct ColumnOverride {
    role: &'static str,
    pub(in crate::format) field: Field,
    pub(super) read_as: &'static str,
    pub(in crate::format) header: String,
}

impl FromStr for ColumnOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<ColumnOverride, String> {
        let (role, header) = text.split_once('=').ok_or_else(|| format!("`{text}` is not like count=n"))?;
        let Some(&(role, field, read_as)) = ROLES.iter().find(|(name, ..)| *name == role.trim()) else {
            return Err(format!("`{role}` is not one of {}", ROLES.map(|(name, ..)| name).join(", ")));
        };
        Ok(ColumnOverride { role, field, read_as, header: header.trim().to_owned() })
    }
}

crate::model::deserialize_from_str!(ColumnOverride);

impl std::fmt::Display for ColumnOverride {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}={}", self.role, self.header)
    }
}
