//! One API call as a log format hands it over, borrowing from the input.

use std::ops::{Index, IndexMut};

use super::{Dim, Measures, Time};

pub const UNKNOWN: &str = "unknown";
/// Stands for the sessions or addresses that a rollup does not name.
pub const OTHERS: &str = "(others)";
/// Stored values are cut to this many bytes, of which the last are then an ellipsis.
pub const LONGEST_FIELD: usize = 1024;
/// The `log_id` of a call that its log gave no id.
pub const NO_LOG_ID: &str = "-";
/// How the user name of each of Kubernetes' service accounts starts.
pub const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Aws,
    Azure,
    Gcp,
    #[value(alias = "k8s")]
    Kubernetes,
}

impl Provider {
    pub const ALL: [Provider; 4] = [Provider::Aws, Provider::Azure, Provider::Gcp, Provider::Kubernetes];

    pub fn name(self) -> &'static str {
        match self {
            Provider::Aws => "aws",
            Provider::Azure => "azure",
            Provider::Gcp => "gcp",
            Provider::Kubernetes => "kubernetes",
        }
    }

    pub fn named(name: &str) -> Option<Provider> {
        Provider::ALL.into_iter().find(|provider| provider.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Ok,
    Failed,
    Throttled,
}

impl Outcome {
    pub fn of(error: &str, throttled: bool) -> Outcome {
        match (error.is_empty(), throttled) {
            (true, _) => Outcome::Ok,
            (false, true) => Outcome::Throttled,
            (false, false) => Outcome::Failed,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Failed => "failed",
            Outcome::Throttled => "throttled",
        }
    }
}

/// The values of the `access` dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallAccess {
    Read,
    Write,
}

impl CallAccess {
    pub fn of(is_read: bool) -> CallAccess {
        if is_read { CallAccess::Read } else { CallAccess::Write }
    }

    pub const fn name(self) -> &'static str {
        match self {
            CallAccess::Read => "read",
            CallAccess::Write => "write",
        }
    }
}

/// Which of a call's log records a row came from. Of two rows for one call, the later variant is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordKind {
    /// Written when the request arrived, with no result yet.
    Start,
    /// The call is under way.
    Progress,
    /// It has no id, and is from an export that does not say how calls ended.
    NoOutcome,
    /// From an export that leaves out the caller's identity.
    Summary,
    /// The copy that the owner of the resource received.
    OwnerCopy,
    Complete,
    Correction,
}

impl RecordKind {
    pub fn name(self) -> &'static str {
        match self {
            RecordKind::Start => "start",
            RecordKind::Progress => "progress",
            RecordKind::NoOutcome => "no-outcome",
            RecordKind::Summary => "summary",
            RecordKind::OwnerCopy => "owner-copy",
            RecordKind::Complete => "complete",
            RecordKind::Correction => "correction",
        }
    }

    /// An empty or unknown name gives `Complete`.
    pub fn named(name: &str) -> RecordKind {
        let others = [
            RecordKind::Start,
            RecordKind::Progress,
            RecordKind::NoOutcome,
            RecordKind::Summary,
            RecordKind::OwnerCopy,
            RecordKind::Correction,
        ];
        others.into_iter().find(|record| record.name() == name).unwrap_or(RecordKind::Complete)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallId {
    /// Equal for every record of the call.
    Whole(u128),
    /// One record of a call whose start and outcome are logged apart, perhaps in different hours.
    Part { group: u64, record: u64 },
    /// The log gives none.
    Absent,
    /// In place of [`CallId::Absent`]: a hash of its fields. Its rank among the identical rows of its file completes it.
    Content(u128),
}

#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub provider: Provider,
    pub time: Time,
    pub id: CallId,
    /// Empty where the log does not say.
    pub fields: [&'a str; Dim::STORED],
    pub measures: Measures,
    /// Becomes the call's resource if it has no other. Kept apart until then, since it is no part of an id.
    pub named_in_request: &'a str,
    /// Whether its export has nothing that tells a failure. That is no part of an id either.
    pub lacks_outcome: bool,
    /// Its record as JSON, only if that was asked for. It is never stored.
    pub original: &'a str,
}

impl<'a> Call<'a> {
    pub fn new(provider: Provider, time: Time) -> Call<'a> {
        let fields = [""; Dim::STORED];
        let measures = Measures::default();
        let mut call = Call {
            provider,
            time,
            id: CallId::Absent,
            fields,
            measures,
            named_in_request: "",
            lacks_outcome: false,
            original: "",
        };
        call[Dim::LogId] = NO_LOG_ID;
        call
    }

    /// Sets the call's id from `key`: the UUID that it spells, or else its hash. `logged` is the id that a person would
    /// search the log for. It is stored as text only if [`logged_id`] cannot rebuild it from the call's id.
    pub fn identify(&mut self, key: &str, logged: &'a str) {
        if key.is_empty() {
            return;
        }
        let uuid = parse_uuid(key);
        self.id = CallId::Whole(uuid.unwrap_or_else(|| hash_parts(&[key])));
        self[Dim::LogId] = if uuid.is_some() && key == logged { "" } else { logged };
    }

    pub fn set_result(&mut self, error: &'a str, throttled: bool) {
        self[Dim::Error] = error;
        self[Dim::Outcome] = Outcome::of(error, throttled).name();
    }
}

impl<'a> Index<Dim> for Call<'a> {
    type Output = &'a str;
    fn index(&self, dim: Dim) -> &&'a str {
        &self.fields[dim as usize]
    }
}

impl IndexMut<Dim> for Call<'_> {
    fn index_mut(&mut self, dim: Dim) -> &mut Self::Output {
        &mut self.fields[dim as usize]
    }
}

/// A hash that stores rely on: it must never change.
pub fn hash_parts(parts: &[&str]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(parts.join("\0").as_bytes())
}

/// Whether `text` has the form of an AWS account id.
pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a principal is a bare id (of an IAM role or user, or a UUID), which another record may give a name for.
pub fn is_opaque_id(principal: &str) -> bool {
    ["AROA", "AIDA"].iter().any(|prefix| principal.starts_with(prefix)) || parse_uuid(principal).is_some()
}

/// The value of each byte as a hexadecimal digit, or `0xff` if it is none.
const NIBBLES: [u8; 256] = {
    let mut table = [0xff; 256];
    let mut byte = 0;
    while byte < 256 {
        if let Some(digit) = (byte as u8 as char).to_digit(16) {
            table[byte] = digit as u8;
        }
        byte += 1;
    }
    table
};

pub fn parse_uuid(text: &str) -> Option<u128> {
    let bytes: &[u8; 36] = text.as_bytes().try_into().ok()?;
    // Every digit's bits are gathered here and checked once at the end, which saves a branch for each.
    let mut digit_bits = 0u8;
    let mut read_hex = |digits: &[u8]| {
        let mut value = 0u64;
        for &byte in digits {
            let nibble = NIBBLES[byte as usize];
            digit_bits |= nibble;
            value = value << 4 | u64::from(nibble);
        }
        value
    };
    let high = read_hex(&bytes[..8]) << 32 | read_hex(&bytes[9..13]) << 16 | read_hex(&bytes[14..18]);
    let low = read_hex(&bytes[19..23]) << 48 | read_hex(&bytes[24..]);
    let is_hex = digit_bits < 16;
    let has_dashes = [8, 13, 18, 23].iter().all(|&at| bytes[at] == b'-');
    (is_hex && has_dashes).then_some(u128::from(high) << 64 | u128::from(low))
}

/// The id to look a call up by in its log, if it has one. An empty `log_id` means that it is `id`, as a UUID.
pub fn logged_id(log_id: &str, id: u128) -> Option<String> {
    match log_id {
        "" if id != 0 => Some(format_uuid(id)),
        "" | NO_LOG_ID => None,
        text => Some(text.to_owned()),
    }
}

pub fn format_uuid(id: u128) -> String {
    let hex = format!("{id:032x}");
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_comes_back_as_it_was_logged() {
        let logged = "0b7e4a52-91c3-4f08-a6d1-ffe0123456ab";
        assert_eq!(parse_uuid(logged).map(format_uuid).as_deref(), Some(logged));
        assert_eq!(parse_uuid("0b7e4a52-91c3-4f08-a6d1-ffe0123456ag"), None);
        assert_eq!(parse_uuid("0b7e4a52091c3-4f08-a6d1-ffe0123456ab"), None);
    }
}
