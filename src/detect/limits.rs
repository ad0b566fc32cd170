//! Documented rate limits, from `data/limits.toml` and the user's own file.

use anyhow::Result;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::words;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    operations: Vec<String>,
    per_second: f64,
    burst: Option<u64>,
    scope: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    #[serde(default)]
    limit: Vec<Limit>,
}

impl Limits {
    /// The entries of `overrides` come before the built-in ones.
    pub fn new(overrides: &str) -> Result<Limits> {
        let mut limits: Limits = toml::from_str(overrides)?;
        limits.limit.extend(toml::from_str::<Limits>(include_str!("../../data/limits.toml"))?.limit);
        Ok(limits)
    }

    /// `20 a second (bursts of 100) for each account, region and API`, where a limit is published.
    pub fn describe(&self, operation: &str) -> Option<String> {
        let limit = self.limit.iter().find(|limit| {
            limit.operations.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(operation))
        })?;
        let burst = limit.burst.map(|size| format!(" (bursts of {})", words::count(size))).unwrap_or_default();
        let scope = limit.scope.as_ref().map(|scope| format!(" for each {scope}")).unwrap_or_default();
        Some(format!("{} a second{burst}{scope}", words::about(limit.per_second)))
    }
}
