//! The words that describe a call.

use std::fmt;
use std::str::FromStr;

use super::{DAY, HOUR, MINUTE};

/// One attribute of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dim {
    Account,
    Principal,
    PrincipalId,
    Session,
    SourceIp,
    UserAgent,
    Via,
    RecipientAccount,
    Region,
    Service,
    Operation,
    Error,
    Outcome,
    Namespace,
    Category,
    Access,
    Request,
    ApiVersion,
    // Kept for each call, and left out of rollups.
    Resource,
    Message,
    AllowedBy,
    Related,
    Record,
    LogId,
    AlsoLogged,
    // Worked out when reading.
    Provider,
    /// The program and version within the user agent, such as `aws-sdk-go/1.54.6`.
    ShortAgent,
    Caller,
    AccountName,
    Team,
}

impl Dim {
    /// How many of [`Dim::ALL`] are in rollups, and how many in calls.
    pub const ROLLED_UP: usize = Dim::Resource as usize;
    pub const STORED: usize = Dim::Provider as usize;

    #[rustfmt::skip]
    pub const ALL: [Dim; 30] = [
        Dim::Account, Dim::Principal, Dim::PrincipalId, Dim::Session, Dim::SourceIp, Dim::UserAgent, Dim::Via,
        Dim::RecipientAccount, Dim::Region, Dim::Service, Dim::Operation, Dim::Error, Dim::Outcome, Dim::Namespace,
        Dim::Category, Dim::Access, Dim::Request, Dim::ApiVersion, Dim::Resource, Dim::Message, Dim::AllowedBy,
        Dim::Related, Dim::Record, Dim::LogId, Dim::AlsoLogged, Dim::Provider, Dim::ShortAgent, Dim::Caller,
        Dim::AccountName, Dim::Team,
    ];

    /// Stored, but not in format 1. A file has such a column only if it has a value for it.
    #[rustfmt::skip]
    pub const OPTIONAL: [Dim; 8] = [
        Dim::Namespace, Dim::Category, Dim::AlsoLogged, Dim::Access, Dim::Request, Dim::ApiVersion, Dim::AllowedBy,
        Dim::Related,
    ];

    /// They tell one caller's calls of one operation apart, and so are read only when they are asked about.
    pub const OF_REQUEST: [Dim; 3] = [Dim::Access, Dim::Request, Dim::ApiVersion];

    pub fn name(self) -> &'static str {
        match self {
            Dim::Account => "account",
            Dim::Principal => "principal",
            Dim::PrincipalId => "principal_id",
            Dim::Session => "session",
            Dim::SourceIp => "source_ip",
            Dim::UserAgent => "user_agent",
            Dim::Via => "via",
            Dim::RecipientAccount => "recipient_account",
            Dim::Region => "region",
            Dim::Service => "service",
            Dim::Operation => "operation",
            Dim::Error => "error",
            Dim::Outcome => "outcome",
            Dim::Namespace => "namespace",
            Dim::Category => "category",
            Dim::Access => "access",
            Dim::Request => "request",
            Dim::ApiVersion => "api_version",
            Dim::Resource => "resource",
            Dim::Message => "message",
            Dim::AllowedBy => "allowed_by",
            Dim::Related => "related",
            Dim::Record => "record",
            Dim::LogId => "log_id",
            Dim::AlsoLogged => "also_logged",
            Dim::Provider => "provider",
            Dim::ShortAgent => "agent",
            Dim::Caller => "caller",
            Dim::AccountName => "account_name",
            Dim::Team => "team",
        }
    }

    /// Whether it is stored with each call but left out of rollups.
    pub fn is_detail(self) -> bool {
        (Dim::ROLLED_UP..Dim::STORED).contains(&(self as usize))
    }
}

impl FromStr for Dim {
    type Err = String;

    fn from_str(text: &str) -> Result<Dim, String> {
        Dim::ALL.into_iter().find(|dim| dim.name() == text.trim()).ok_or_else(|| {
            let mut names = Dim::ALL.map(Dim::name);
            names.sort_unstable();
            format!("`{text}` is not one of {}", names.join(", "))
        })
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl serde::Serialize for Dim {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

super::deserialize_from_str!(Dim);

/// What rows can be grouped by: a dimension, or the time rounded down to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Dim(Dim),
    Every(i64),
}

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Grouping::Dim(dim) => dim.name(),
            Grouping::Every(MINUTE) => "minute",
            Grouping::Every(HOUR) => "hour",
            Grouping::Every(_) => "day",
        }
    }
}

impl FromStr for Grouping {
    type Err = String;

    fn from_str(text: &str) -> Result<Grouping, String> {
        match [MINUTE, HOUR, DAY].map(Grouping::Every).into_iter().find(|key| key.name() == text.trim()) {
            Some(key) => Ok(key),
            None => text.parse().map(Grouping::Dim).map_err(|choices| format!("{choices}, minute, hour, day")),
        }
    }
}
