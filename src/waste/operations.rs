//! What a log cannot tell about an operation, from `data/operations.toml` and the user's own file.

use anyhow::{Result, ensure};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::waste::{Batching, ErrorCause, Guidance, Paging};
use crate::model::{Dim, Filter};

/// The periods in which the store counts different requests.
const CACHE_MINUTES: [u32; 4] = [1, 5, 15, 60];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OperationKind {
    Read,
    Write,
    Credentials,
    Watch,
    /// Calls that are alike in the log may differ.
    #[default]
    Opaque,
    /// Such as a heartbeat or a probe, whose calls are never waste.
    #[serde(rename = "work")]
    MeantToRepeat,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub(super) struct Globs(Vec<WildMatch>);

impl From<Vec<String>> for Globs {
    fn from(globs: Vec<String>) -> Globs {
        Globs(globs.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect())
    }
}

impl Globs {
    pub(super) fn match_any(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct OperationEntry {
    names: Globs,
    kind: Option<OperationKind>,
    cache_minutes: Option<u32>,
    awaited: Option<bool>,
    no_parameters: Option<bool>,
    by_object: Option<bool>,
    overwrites: Option<bool>,
    causes: Option<Vec<String>>,
    batch: Option<Batching>,
    page: Option<Paging>,
    advice: Option<String>,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for whoever reads the file"))]
    source: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ErrorEntry {
    names: Globs,
    operations: Option<Globs>,
    cause: ErrorCause,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exemption {
    #[serde(rename = "where")]
    filter: Filter,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Operations {
    operation: Vec<OperationEntry>,
    error: Vec<ErrorEntry>,
    exempt: Vec<Exemption>,
}

/// All that is known of one operation.
#[derive(Debug)]
pub struct Behaviour {
    pub kind: OperationKind,
    /// How long its answer may be kept.
    pub cache_minutes: u32,
    /// Clients poll it while they wait for something.
    pub is_awaited: bool,
    /// Null parameters mean that none were given, and not that they were left out of the log.
    pub has_no_parameters: bool,
    /// The object that it is aimed at says enough, where the request is not logged.
    pub is_defined_by_object: bool,
    /// It replaces a state that another caller may have set, so two can fight with it.
    pub overwrites: bool,
    /// What AWS calls in order to answer it.
    pub causes: Vec<String>,
    pub guidance: Guidance,
}

impl Behaviour {
    /// Whether it reads a list that comes in pages.
    pub fn is_paged_listing(&self) -> bool {
        self.kind == OperationKind::Read && self.guidance.page.is_some()
    }
}

impl OperationEntry {
    fn check(&self) -> Result<()> {
        ensure!(!self.names.0.is_empty(), "its `names` are empty");
        ensure!(
            self.cache_minutes.iter().all(|it| CACHE_MINUTES.contains(it)),
            "`cache_minutes` must be 1, 5, 15 or 60"
        );
        if let Some(batch) = &self.batch {
            ensure!(batch.parameter.is_some() != batch.call.is_some(), "`batch` needs either `parameter` or `call`");
            ensure!(batch.size > 1, "the `size` of `batch` must be at least 2");
            ensure!(
                batch.within_seconds.iter().all(|it| (1..=60).contains(it)),
                "`within_seconds` must be from 1 to 60"
            );
        }
        ensure!(self.page.iter().all(|page| page.largest > 0), "the `largest` of `page` must be at least 1");
        Ok(())
    }
}

fn parse(text: &str) -> Result<Operations> {
    let file: Operations = toml::from_str(text)?;
    for (number, entry) in (1..).zip(&file.operation) {
        entry.check().map_err(|cause| cause.context(format!("operation {number}")))?;
    }
    for (number, Exemption { filter }) in (1..).zip(&file.exempt) {
        ensure!(!filter.is_empty(), "exempt {number} has an empty `where`");
        if let Some(dim) = filter.dims().find(|dim| dim.is_detail() || Dim::OF_REQUEST.contains(dim)) {
            anyhow::bail!("exempt {number} uses `{dim}`, which says nothing of who called or of the operation");
        }
    }
    Ok(file)
}

impl Operations {
    /// The user's entries from the TOML in `overrides`, ahead of the built-in ones so that they win.
    pub fn new(overrides: &str) -> Result<Operations> {
        let mut all = parse(overrides)?;
        let built_in = parse(include_str!("../../data/operations.toml"))?;
        all.operation.extend(built_in.operation);
        all.error.extend(built_in.error);
        all.exempt.extend(built_in.exempt);
        Ok(all)
    }

    /// What is known of an operation. Each field comes from the first matching entry that sets it.
    pub fn behaviour(&self, operation: &str) -> Behaviour {
        let entries: Vec<&OperationEntry> = self.operation.iter().filter(|it| it.names.match_any(operation)).collect();
        let kind = entries.iter().find_map(|it| it.kind).unwrap_or_default();
        Behaviour {
            kind,
            overwrites: entries.iter().find_map(|it| it.overwrites).unwrap_or(kind == OperationKind::Write),
            cache_minutes: entries.iter().find_map(|it| it.cache_minutes).unwrap_or(1),
            is_awaited: entries.iter().find_map(|it| it.awaited).unwrap_or(false),
            has_no_parameters: entries.iter().find_map(|it| it.no_parameters).unwrap_or(false),
            is_defined_by_object: entries.iter().find_map(|it| it.by_object).unwrap_or(false),
            causes: entries.iter().find_map(|it| it.causes.clone()).unwrap_or_default(),
            guidance: Guidance {
                batch: entries.iter().find_map(|it| it.batch.clone()),
                page: entries.iter().find_map(|it| it.page.clone()),
                advice: entries.iter().find_map(|it| it.advice.clone()),
            },
        }
    }

    /// Why `error` will recur if `operation` is tried again. `None` if a later try may succeed.
    pub fn cause(&self, error: &str, operation: &str) -> Option<ErrorCause> {
        let applies = |entry: &&ErrorEntry| {
            entry.names.match_any(error) && entry.operations.as_ref().is_none_or(|globs| globs.match_any(operation))
        };
        self.error.iter().find(applies).map(|entry| entry.cause)
    }

    /// The callers that are never judged.
    pub fn exemptions(&self) -> impl Iterator<Item = &Filter> {
        self.exempt.iter().map(|it| &it.filter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Set;

    #[test]
    fn sizes_have_sources_and_cover_thirty_services() {
        let built_in = Operations::new("").unwrap();
        let sized: Vec<_> = built_in.operation.iter().filter(|it| it.batch.is_some() || it.page.is_some()).collect();
        assert!(sized.iter().all(|entry| entry.source.is_some()));
        let names = sized.iter().flat_map(|entry| &entry.names.0).map(ToString::to_string);
        let services: Set<String> = names.filter_map(|name| Some(name.split_once('.')?.0.to_owned())).collect();
        assert!(services.len() >= 30, "{services:?}");
    }

    #[test]
    fn a_users_entry_changes_only_the_keys_that_it_has() {
        let operations = Operations::new("[[operation]]\nnames = ['ssm.getparameter']\ncache_minutes = 60").unwrap();
        let behaviour = operations.behaviour("ssm.GetParameter");
        assert_eq!((behaviour.kind, behaviour.cache_minutes), (OperationKind::Read, 60));
        assert_eq!(behaviour.guidance.batch.unwrap().size, 10);
    }

    #[test]
    fn what_is_alike_in_the_log_and_not_the_same_is_no_read() {
        let operations = Operations::new("").unwrap();
        for name in ["kms.Decrypt", "sqs.ReceiveMessage", "s3.GetObject", "create pods", "unheard.OfThis"] {
            assert_eq!(operations.behaviour(name).kind, OperationKind::Opaque, "{name}");
        }
        for name in ["update coordination.k8s.io/leases", "athena.GetQueryExecution", "get /healthz"] {
            assert_eq!(operations.behaviour(name).kind, OperationKind::MeantToRepeat, "{name}");
        }
    }
}
