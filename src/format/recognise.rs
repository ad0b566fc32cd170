//! Whether some fields are enough to be a record. The deeper they lie in a document, the more it takes.

use super::provider::reader;
use super::record::{Field, Record, Sign};

/// Whether the record is a call, or a count of calls, by itself: it is from an audit log, names an operation, and has a
/// time or a count.
pub fn is_whole(record: &Record) -> bool {
    let names_operation = || record.signs().any(|(field, sign)| field == Field::Operation && sign != Sign::Vague);
    let is_of_audit_log = match record.proof() {
        Some((provider, 2..)) => (reader(provider).accepts)(record),
        _ => record.has(Field::Id) && record.signs().any(|it| it == (Field::Operation, Sign::Audit)),
    };
    is_of_audit_log && names_operation() && (record.has(Field::Time) || record.has(Field::Count))
}

/// Whether `part` has a key that only one provider uses. That shows it to be from an audit record, and not from
/// something that a record mentions.
pub fn is_proven(part: &Record) -> bool {
    part.signs().any(|(_, sign)| matches!(sign, Sign::Proves(_)))
}

/// Whether an item of a document's main list has enough to be a record. Such a list may also be of users or addresses.
pub fn is_row(record: &Record) -> bool {
    let has_count_or_time =
        [Field::Count, Field::Unnamed, Field::LikeCount, Field::Time].iter().any(|it| record.has(*it));
    record.may_be_calls() && (has_count_or_time || (record.has_operation() && record.is_of_calls()))
}

/// Whether an item of a deeper list is a record. Many reports list operations down there, so it must also have a key
/// that only one provider uses.
pub fn is_item(record: &Record) -> bool {
    is_row(record) && is_proven(record)
}
