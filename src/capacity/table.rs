//! Documented rate limits, from `data/limits.toml` and the user's own file.
//!
//! A limit is a token bucket, and a call *drains* each limit that it counts against. A [`Drain`] is one
//! such limit, with its omitted settings filled in.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::limits::{Limit, Per};
use crate::model::outline::Outline;
use crate::model::{Dim, EMPTY, Facts, LabelSet, Map, lock};

#[derive(Debug)]
pub struct Limits {
    /// The user's come first.
    entries: Vec<Limit>,
    /// How many of the entries are the user's.
    user_entries: usize,
    by_operation: Mutex<Map<String, Arc<[usize]>>>,
}

/// A limit that an operation drains, and how.
#[derive(Clone, Copy)]
pub struct Drain<'a> {
    /// The index of its entry, which tells it from other limits.
    pub limit_index: usize,
    pub limit: &'a Limit,
    /// Whether the entry's operations share one bucket, and do not have one each.
    pub is_shared: bool,
    pub per: Per,
    pub exempts_aws: bool,
    /// Some operations have a lower limit for requests with no filter, ids or paging. This is that limit in calls a
    /// second, set only if the call's request is not logged and so may have been unfiltered.
    pub limit_if_unfiltered: Option<f64>,
}

fn parse(text: &str) -> Result<Vec<Limit>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        limit: Vec<Limit>,
    }
    let limits = toml::from_str::<File>(text)?.limit;
    let is_valid_rate = |per_second: f64| per_second > 0.0 && per_second.is_finite();
    if let Some(bad) = limits.iter().find(|limit| !is_valid_rate(limit.per_second)) {
        bail!("per_second of {} is {}, and must be a number above 0", bad.operations.join(", "), bad.per_second);
    }
    if let Some(dim) = limits.iter().flat_map(|limit| limit.filter.dims()).find(|dim| !is_allowed_in_filter(*dim)) {
        bail!("the `where` of a limit cannot use `{dim}`");
    }
    Ok(limits)
}

/// Whether a limit's `where` may use `dim`. Limits are matched against rollups, so `dim` must be stored in them.
/// `access` is stored, but detection does not load it by default.
fn is_allowed_in_filter(dim: Dim) -> bool {
    let is_in_rollups = Dim::ALL[..Dim::ROLLED_UP].contains(&dim);
    is_in_rollups && dim != Dim::Access
}

fn covers_operation(limit: &Limit, operation: &str) -> bool {
    let matches = |glob: &String| WildMatch::new_case_insensitive(glob).matches(operation);
    limit.operations.iter().any(matches) && !limit.except.iter().any(matches)
}

/// Whether a call meets the conditions of a limit that covers its operation.
fn applies(limit: &Limit, facts: &Facts, call: &LabelSet) -> bool {
    let region = facts.name(call[Dim::Region]);
    if !limit.regions.is_empty() && !limit.regions.iter().any(|listed| listed == region) {
        return false;
    }
    if limit.unfiltered && !Outline::parse(facts.name(call[Dim::Request])).is_unfiltered() {
        return false;
    }
    limit.filter.is_empty() || limit.filter.matcher()(facts, call)
}

impl Limits {
    pub fn new(overrides: &str) -> Result<Limits> {
        let mut entries = parse(overrides)?;
        let user_entries = entries.len();
        entries.extend(parse(include_str!("../../data/limits.toml"))?);
        Ok(Limits { entries, user_entries, by_operation: Mutex::default() })
    }

    /// The indices of the entries that cover an operation.
    fn covering(&self, operation: &str) -> Arc<[usize]> {
        let find = || (0..self.entries.len()).filter(|&at| covers_operation(&self.entries[at], operation)).collect();
        lock(&self.by_operation).entry_ref(operation).or_insert_with(find).clone()
    }

    /// Picks up to two of the entries at `indices` that apply to a call: the first ordinary limit, and the first
    /// `overall` one, which the call drains as well.
    fn first_applying(&self, indices: &[usize], facts: &Facts, call: &LabelSet) -> Vec<usize> {
        let applies_to_call = |at: usize| applies(&self.entries[at], facts, call);
        let ordinary = indices.iter().copied().find(|&at| !self.entries[at].overall && applies_to_call(at));
        let overall = indices.iter().copied().find(|&at| self.entries[at].overall && applies_to_call(at));
        ordinary.into_iter().chain(overall).collect()
    }

    /// The limits that a call counts against. The user's entries replace the built-in ones, and inherit the settings
    /// that they omit.
    pub fn drained_by(&self, facts: &Facts, call: &LabelSet) -> Vec<Drain<'_>> {
        let covering = self.covering(facts.name(call[Dim::Operation]));
        let first_built_in = covering.partition_point(|&at| at < self.user_entries);
        let (user_covering, built_in_covering) = covering.split_at(first_built_in);
        let user_applying = self.first_applying(user_covering, facts, call);
        let built_in_applying = self.first_applying(built_in_covering, facts, call);
        if !user_applying.is_empty() {
            let replaced = built_in_applying.first().map(|&at| &self.entries[at]);
            return user_applying.iter().map(|&index| self.resolve_entry(index, replaced)).collect();
        }
        // With no request in the log, the call may have been unfiltered, and so under a lower limit.
        let is_request_logged = call[Dim::Request] != EMPTY;
        let limit_if_unfiltered = if is_request_logged { None } else { self.unfiltered_limit(built_in_covering) };
        built_in_applying
            .iter()
            .map(|&index| Drain { limit_if_unfiltered, ..self.resolve_entry(index, None) })
            .collect()
    }

    /// Fills in the settings that the entry at `index` omits. If it is the user's entry and has `replaced` a built-in
    /// entry, they come from the built-in entry.
    fn resolve_entry(&self, index: usize, replaced: Option<&Limit>) -> Drain<'_> {
        let limit = &self.entries[index];
        let inherited_per = replaced.and_then(|built_in| built_in.per);
        let inherited_exempts_aws = replaced.and_then(|built_in| built_in.exempts_aws);
        let inherited_is_shared = replaced.is_some_and(|built_in| built_in.shared.unwrap_or(built_in.overall));
        Drain {
            limit_index: index,
            limit,
            // An `overall` limit is always one bucket for all its operations.
            is_shared: limit.overall || limit.shared.unwrap_or(inherited_is_shared),
            per: limit.per.or(inherited_per).unwrap_or(Per::Region),
            exempts_aws: limit.exempts_aws.or(inherited_exempts_aws).unwrap_or(false),
            limit_if_unfiltered: None,
        }
    }

    /// The calls a second of the first entry at `indices` that is only for unfiltered requests.
    fn unfiltered_limit(&self, indices: &[usize]) -> Option<f64> {
        let limit = indices.iter().map(|&at| &self.entries[at]).find(|limit| limit.unfiltered)?;
        Some(limit.per_second)
    }

    /// The call's own limit, where one is published.
    pub fn of(&self, facts: &Facts, call: &LabelSet) -> Option<&Limit> {
        self.drained_by(facts, call).first().map(|drain| drain.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(limits: &Limits, operation: &str, region: &str) -> Vec<(f64, bool)> {
        let mut facts = Facts::default();
        let call = LabelSet::of_operation(facts.names.intern(operation), facts.names.intern(region));
        limits.drained_by(&facts, &call).iter().map(|it| (it.limit.per_second, it.is_shared)).collect()
    }

    #[test]
    fn every_built_in_limit_says_where_it_is_published() {
        Limits::new("").unwrap().entries.iter().for_each(|limit| assert!(limit.source.is_some(), "{limit:?}"));
    }

    #[test]
    fn an_operation_drains_its_own_limit_and_its_services() {
        let limits = Limits::new("").unwrap();
        assert_eq!(drained(&limits, "ec2.DescribeVpcs", ""), [(20.0, false)]);
        assert_eq!(drained(&limits, "elasticloadbalancing.AddTags", ""), [(3.0, true), (10.0, true)]);
        assert_eq!(drained(&limits, "elasticloadbalancing.DescribeTags", ""), [(10.0, true)]);
        assert_eq!(drained(&limits, "ec2.DescribeInstanceTopology", ""), [(1.0, false)]);
        assert_eq!(drained(&limits, "ec2.CreateVpcEndpoint", ""), [(0.3, false)]);
        assert_eq!(drained(&limits, "kms.Decrypt", "eu-west-1"), [(100_000.0, true)]);
        assert_eq!(drained(&limits, "kms.Decrypt", "sa-east-1"), [(10_000.0, true)]);
        assert_eq!(drained(&limits, "iam.GetUser", ""), []);
    }

    #[test]
    fn a_raised_limit_is_shared_as_the_documented_one_was() {
        let limits = Limits::new("[[limit]]\noperations = ['route53.*', 'ec2.*']\nper_second = 70").unwrap();
        assert_eq!(drained(&limits, "route53.GetChange", ""), [(70.0, true)]);
        assert_eq!(drained(&limits, "ec2.CreateTags", ""), [(70.0, false)]);
    }
}
