//! JSON for programs and terminals alike.

use anyhow::Result;
use serde::Serialize;

use super::escape;

/// Pretty JSON that is safe to print to a terminal.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escape::json(serde_json::to_string_pretty(value)?) + "\n")
}

/// One JSON object with the keys of `data`, and then those of `extra`, such as its sentences.
#[derive(Serialize)]
pub struct MergedJson<Data, Extra> {
    #[serde(flatten)]
    pub data: Data,
    #[serde(flatten)]
    pub extra: Extra,
}
