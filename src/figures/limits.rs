//! Documented rate limits, from `data/limits.toml` and the user's own file.

use anyhow::{Result, bail};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::evidence::Limit;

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
        if let Some(bad) = limits.limit.iter().find(|it| !(it.per_second > 0.0 && it.per_second.is_finite())) {
            bail!("per_second of {} is {}, and must be a number above 0", bad.operations.join(", "), bad.per_second);
        }
        limits.limit.extend(toml::from_str::<Limits>(include_str!("../../data/limits.toml"))?.limit);
        Ok(limits)
    }

    /// The first entry that covers `operation`, where a limit is published.
    pub fn of(&self, operation: &str) -> Option<&Limit> {
        let covers = |glob: &String| WildMatch::new_case_insensitive(glob).matches(operation);
        self.limit.iter().find(|limit| limit.operations.iter().any(covers))
    }
}
