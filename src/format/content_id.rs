//! The text that identifies a call with no id: its fields as store format 1 read them. Stores rely on this text, so it
//! must never change.

use super::provider::cloudtrail::was_no_throttle_in_format_1;
use crate::model::{Dim, Fields, Outcome};

#[rustfmt::skip]
const FIELDS: [Dim; 17] = [
    Dim::Account, Dim::Principal, Dim::PrincipalId, Dim::Session, Dim::SourceIp, Dim::UserAgent, Dim::Via,
    Dim::RecipientAccount, Dim::Region, Dim::Service, Dim::Operation, Dim::Error, Dim::Outcome, Dim::Resource,
    Dim::Message, Dim::Record, Dim::LogId,
];
const MESSAGE_BYTES: usize = 200;
const FIELD_BYTES: usize = 1024;

/// Writes into `text` what identifies a call that has no id: its fields as store format 1 read them, each ended by a
/// NUL.
pub fn write_id_text(fields: &Fields, text: &mut String) {
    text.clear();
    for dim in FIELDS {
        let field = fields[dim as usize];
        let kept = match dim {
            Dim::Outcome if was_no_throttle_in_format_1(fields[Dim::Error as usize]) => Outcome::Failed.name(),
            Dim::Message => &field[..field.floor_char_boundary(MESSAGE_BYTES)],
            _ => &field[..field.floor_char_boundary(FIELD_BYTES)],
        };
        if kept.contains('\0') {
            text.push_str(&kept.replace('\0', "\u{fffd}"));
        } else {
            text.push_str(kept);
        }
        text.push('\0');
    }
}
