//! The result of `calls`.

use serde_json::json;

use super::document::{Document, LabelledLines};
use super::{Style, labels};
use crate::model::report::{Table, Tabulation};
use crate::model::{SECOND, ShownCall, Window};
use crate::words;

pub const ONLY_COUNTS: &str =
    "Some of these calls are stored only as counts, and cannot be listed. `apihog top` adds them up.";
const NO_CALLS: &str = "No stored call matches.";

pub fn no_such_event(id: &str, window: Window) -> String {
    format!("`{id}` matches no file, finding or event id in {window}")
}

pub fn no_such_finding(id: &str, window: Window) -> String {
    format!("there is no finding `{id}` in {window}, and no run on this store has announced it")
}

pub fn not_read_again(records: usize) -> String {
    format!(
        "{} could not be found again, so an INPUT has changed since it was read",
        words::plural(records as u64, "record")
    )
}

pub fn rows(calls: &[ShownCall]) -> Table {
    let columns =
        "time id account region caller principal session source_ip operation resource request error message seconds";
    let row = |it: &ShownCall| {
        json!([
            it.time,
            it.id,
            it.account,
            it.region,
            it.caller,
            it.principal,
            it.session,
            it.source_ip,
            it.operation,
            it.resource,
            it.request,
            it.error,
            it.message,
            it.seconds
        ])
    };
    Table::new(&Vec::from_iter(columns.split(' ')), calls.iter().map(row))
}

/// One line for each call, without the columns that none of them fills.
pub fn readable(window: Window, calls: &[ShownCall], mut notes: Vec<String>) -> Tabulation {
    let optional =
        ["region", "principal", "session", "source_ip", "resource", "request", "error", "message", "seconds"];
    if calls.is_empty() {
        notes.insert(0, NO_CALLS.into());
    }
    Tabulation { window, rows: rows(calls).without_empty(&optional), notes }
}

/// A block of lines for each call. A table would have to cut the ids to fit a terminal, which makes them useless.
pub fn for_terminal(window: Window, calls: &[ShownCall], notes: &[String], style: Style) -> String {
    let mut document = Document::default();
    document.paragraph(labels::window(window));
    for call in calls {
        document.heading(format!("{}  {}", call.time.floor(SECOND), call.operation));
        let mut fields = LabelledLines::default();
        fields.add("by", who(call));
        fields.add("target", call.resource.clone());
        fields.add("request", call.request.clone());
        fields.add("error", error(call));
        fields.add("took", call.seconds.map(words::seconds));
        fields.add("id", call.id.clone());
        document.fields(fields);
    }
    document.notes(notes);
    document.text(style)
}

/// `worker as worker-role in session i-03 at 10.0.0.1, in 111122223333 us-east-1`.
fn who(call: &ShownCall) -> String {
    let mut who = call.caller.clone();
    for (label, value) in [("as", &call.principal), ("in session", &call.session), ("at", &call.source_ip)] {
        if let Some(value) = value.as_ref().filter(|value| **value != call.caller) {
            who += &format!(" {label} {value}");
        }
    }
    who += &format!(", in {}", call.account);
    if let Some(region) = &call.region {
        who += &format!(" {region}");
    }
    who
}

fn error(call: &ShownCall) -> Option<String> {
    let error = call.error.as_ref()?;
    Some(call.message.as_ref().map_or_else(|| error.clone(), |message| format!("{error}: {message}")))
}
