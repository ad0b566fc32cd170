//! Whether some fields are enough to be a record. The deeper they lie in a document, the more it takes.

use super::provider::reader;
use super::record::{Field, KeyEvidence, Record};

/// Whether the record is a call, or a count of calls, by itself: it is from an audit log, names an operation, and has a
/// time or a count.
pub fn is_whole_record(record: &Record) -> bool {
    let names_operation =
        || record.key_evidence().any(|(field, evidence)| field == Field::Operation && evidence != KeyEvidence::Generic);
    is_of_audit_log(record) && names_operation() && (record.has(Field::Time) || record.has(Field::Count))
}

/// With several keys that only one provider uses, that provider's reader decides. Otherwise the record needs an id, and
/// a key for its operation that logs of calls use.
fn is_of_audit_log(record: &Record) -> bool {
    if let Some((provider, proving_keys)) = record.proven_provider()
        && proving_keys > 1
    {
        return (reader(provider).accepts)(record);
    }
    record.has(Field::Id) && record.key_evidence().any(|it| it == (Field::Operation, KeyEvidence::Audit))
}

/// Whether `part` has a key that only one provider uses. That shows it to be from an audit record, and not from
/// something that a record mentions.
pub fn has_provider_key(part: &Record) -> bool {
    part.key_evidence().any(|(_, evidence)| matches!(evidence, KeyEvidence::Proves(_)))
}

/// The looser test for a partial record, used near the top of a document. It keeps out lists of users or addresses.
pub fn is_plausible_record(record: &Record) -> bool {
    let has_count_or_time =
        [Field::Count, Field::Unnamed, Field::LikeCount, Field::Time].iter().any(|it| record.has(*it));
    record.may_be_calls() && (has_count_or_time || (record.has_operation() && record.is_certainly_calls()))
}

/// The stricter test, used deeper in a document. Many reports list operations down there, so a record must also have a
/// key that only one provider uses.
pub fn is_proven_record(record: &Record) -> bool {
    is_plausible_record(record) && has_provider_key(record)
}
