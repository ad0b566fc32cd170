//! Reads inputs again, to find the records that some stored calls were made from.

use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result};
use rayon::prelude::*;
use regex::Regex;

use super::settings::Settings;
use crate::format::{self, ArchiveEntry, CallHandler, Content, Hints, Sink};
use crate::model::{
    Batch, Call, CallId, CountRow, Dim, Map, Provider, RecordKind, StoredCall, Time, hash_parts, lock, logged_id,
};
use crate::source::Input;
use crate::threads::with_threads_for;

/// A credential's name and its value: in JSON, in JSON within a string, in a query, or as Athena prints a struct.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r"\b(?:(?:session|security|access|refresh|id|authorization|web_?identity)[-_]?)?token|secret_?access_?key";
    let value = r#"(?:[^"\\,&}\s]|\\+[/u])+"#;
    Regex::new(&format!(r#"(?i)((?:{name})(?:\\*"\s*:\s*\\*"|=)){value}"#)).expect("the pattern is valid")
});

/// Tells [`logged_id`] that there is no UUID to rebuild the log's id from.
const NO_UUID: u128 = 0;

/// The best record so far of each call that is wanted. A call may have several, such as its start and its end.
type Wanted = Mutex<Map<u128, Option<(RecordKind, String)>>>;

/// Reads `inputs` again for the original record of each call, as a line of JSON with its credentials removed. `None`
/// for a call whose record is no longer there.
pub fn find(inputs: &[Input], settings: &Settings, calls: &[StoredCall]) -> Result<Vec<Option<String>>> {
    let keys: Vec<u128> = calls.iter().map(key_of_stored_call).collect();
    let wanted: Wanted = Mutex::new(keys.iter().map(|key| (*key, None)).collect());
    let read = |input: &Input| {
        let (bytes, file) = input.open().with_context(|| format!("cannot read {} again", input.name))?;
        format::read(Content { bytes, file }, &|_: &ArchiveEntry| Finder { settings, wanted: &wanted });
        anyhow::Ok(())
    };
    if !calls.is_empty() {
        with_threads_for(inputs.iter().any(Input::is_remote), || inputs.par_iter().try_for_each(read))?;
    }
    let found = lock(&wanted);
    let without_tokens =
        |(_, record): &(RecordKind, String)| CREDENTIAL.replace_all(record, "${1}REMOVED").into_owned();
    Ok(keys.iter().map(|key| found[key].as_ref().map(without_tokens)).collect())
}

fn key_of_stored_call(call: &StoredCall) -> u128 {
    key(call.id.as_deref(), call.time, |dim| &call[dim])
}

/// The key of a call that has just been read from its record.
fn key_of_record(call: &Call) -> u128 {
    // Only a `Whole` id can be the UUID that the log gave. The other kinds are hashes that apihog made, or nothing.
    let uuid = if let CallId::Whole(id) = call.id { id } else { NO_UUID };
    let id_in_log = logged_id(call[Dim::LogId], uuid);
    key(id_in_log.as_deref(), call.time, |dim| call[dim])
}

/// A key that is the same for a stored call and for its record. An id is not enough: in Azure several calls share one.
fn key<'a>(id: Option<&str>, time: Time, field: impl Fn(Dim) -> &'a str) -> u128 {
    let [operation, resource] = [Dim::Operation, Dim::Resource].map(&field);
    if let Some(id) = id {
        return hash_parts(&[id, operation, resource]);
    }
    let time = time.to_string();
    let [principal, session, error] = [Dim::Principal, Dim::Session, Dim::Error].map(&field);
    hash_parts(&[time.as_str(), operation, resource, principal, session, error])
}

struct Finder<'a> {
    settings: &'a Settings,
    wanted: &'a Wanted,
}

impl Sink for Finder<'_> {
    fn hints(&self) -> Hints<'_> {
        Hints { keeps_originals: true, ..self.settings.hints() }
    }

    /// Gives `work` a handler that keeps, for each wanted call, the original of its best record so far.
    fn with_handler(&self, work: &mut dyn FnMut(CallHandler)) {
        work(&mut |call: &Call| {
            let key = key_of_record(call);
            let mut wanted = lock(self.wanted);
            let Some(best) = wanted.get_mut(&key) else { return };
            // The better kind wins. The text breaks a tie, so that the order of reading does not matter.
            let record = (RecordKind::named(call[Dim::Record]), call.original.to_owned());
            *best = best.take().max(Some(record));
        });
    }

    fn take_counts(&self, _: Provider, _: &Batch<CountRow>) {}

    fn discard(self) {}
}
