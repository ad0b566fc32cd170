//! The only place that decides a verdict, with no I/O and no sentences. `docs/detection.md` explains the method.
//!
//! ```text
//! traffic → rules → candidates → suppress → correlate → causes → severity
//! ```
//!
//! `trigger` names the change that came before a finding, `near_miss` finds what stands against "Nothing looks wrong",
//! and `recovery` says when a finding is fixed. Every number is in `params`.

mod aws;
mod candidate;
mod context;
mod correlate;
mod kubernetes;
mod minute_detail;
mod narrow;
pub mod near_miss;
pub mod onset;
mod other_accounts;
pub mod params;
pub mod recovery;
mod rules;
pub mod severity;
mod suppress;
#[cfg(test)]
mod tests;
mod thresholds;
pub mod trigger;
pub mod victims;

use anyhow::Result;
use rayon::prelude::*;

pub use candidate::{Candidate, Cause, SamplePeriods};
pub use rules::budget::Budget;
pub use thresholds::Thresholds;

use crate::capacity::{BucketUse, Limits};
use crate::traffic::{CallLookup, CallQuery, Traffic};
use crate::waste::{Operations, WasteGroup};
use candidate::lead_mut;
use context::RuleContext;
use other_accounts::CounterpartCache;

/// All that decides a verdict, besides the traffic.
pub struct Detector<'a> {
    pub thresholds: &'a Thresholds,
    pub budgets: &'a [Budget],
    pub limits: &'a Limits,
    pub operations: &'a Operations,
    /// Of each account's last day.
    pub waste: &'a [WasteGroup],
    pub lookup: &'a dyn CallLookup,
}

impl Detector<'_> {
    /// Every cause, suppressed or not: incidents, exceeded budgets, waste and nearly full rate limits. A cause about a
    /// rate limit comes with what `describe` makes of the limit's use.
    ///
    /// This changes `accounts`: their suspicious hours are reloaded at one-minute resolution.
    pub fn detect<T: Send>(
        &self,
        accounts: &mut [Traffic],
        describe: fn(&BucketUse) -> T,
    ) -> Result<Vec<(Cause, Option<T>)>> {
        let candidates = self.find_incidents(accounts)?;
        let mut causes = self.correlate(accounts, candidates)?;

        let counterpart_cache = CounterpartCache::default();
        let contexts = RuleContext::of_each(accounts, &counterpart_cache, self.thresholds, self.lookup);
        let near_limits = self.near_limits(&contexts, &causes, describe)?;
        for budget in self.budgets {
            causes.extend(budget.judge(&contexts)?.into_iter().map(|candidate| vec![candidate]));
        }
        // This also edits `causes`, where waste adds to one of them or explains it.
        let mut wasteful = rules::waste::causes(&contexts, self.waste, self.limits, &mut causes);
        self.look_up_samples(accounts, wasteful.iter_mut().map(|cause| lead_mut(cause)).collect())?;
        causes.append(&mut wasteful);

        let mut all: Vec<(Cause, Option<T>)> = causes.into_iter().map(|cause| (cause, None)).collect();
        all.extend(near_limits.into_iter().map(|(candidate, description)| (vec![candidate], Some(description))));
        Ok(all)
    }

    /// Examines every account, splits the hours that stand out into minutes, and examines those accounts again.
    fn find_incidents(&self, accounts: &mut [Traffic]) -> Result<Vec<Candidate>> {
        let mut candidates = self.examine(accounts, |_| true)?;
        let split_accounts = minute_detail::split_notable_hours(accounts, &candidates, self.lookup)?;
        candidates.retain(|candidate| !split_accounts.contains(&candidate.account));
        candidates.extend(self.examine(accounts, |account| split_accounts.contains(&account))?);
        Ok(candidates)
    }

    /// Runs the incident rules on each account whose index `is_wanted` accepts. Gives one candidate for each culprit.
    fn examine(&self, accounts: &[Traffic], is_wanted: impl Fn(usize) -> bool) -> Result<Vec<Candidate>> {
        let counterpart_cache = CounterpartCache::default();
        let mut contexts = RuleContext::of_each(accounts, &counterpart_cache, self.thresholds, self.lookup);
        contexts.retain(|context| is_wanted(context.account));
        let fights_by_account = rules::fight::candidates(&contexts, self.operations)?;
        let examine_one = |(context, fights): (&RuleContext, Vec<Candidate>)| -> Result<Vec<Candidate>> {
            let mut candidates = rules::apply_all(context)?;
            candidates.extend(fights);
            Ok(correlate::within_account(accounts, candidates))
        };
        let by_account: Vec<Vec<Candidate>> =
            contexts.par_iter().zip(fights_by_account).map(examine_one).collect::<Result<_>>()?;
        Ok(by_account.concat())
    }

    /// Joins the candidates into causes, and looks up sample calls for those that alert.
    fn correlate(&self, accounts: &[Traffic], mut candidates: Vec<Candidate>) -> Result<Vec<Cause>> {
        self.look_up_samples(accounts, candidates.iter_mut().filter(|candidate| candidate.is_alerting()).collect())?;
        let mut causes = correlate::across_callers(accounts, candidates);
        // A candidate that was too small alone may now lead a cause, and has no samples yet.
        let joined_causes = causes.iter_mut().filter(|cause| cause.len() > 1);
        let leads = joined_causes.map(|cause| lead_mut(cause));
        let without_samples = leads.filter(|lead| lead.is_alerting() && !lead.has_samples());
        self.look_up_samples(accounts, without_samples.collect())?;
        Ok(causes)
    }

    /// A candidate for each nearly full rate limit that `causes` do not cover. `describe` gives the figures of the
    /// limit's use that its finding will show.
    fn near_limits<T: Send>(
        &self,
        contexts: &[RuleContext],
        causes: &[Cause],
        describe: fn(&BucketUse) -> T,
    ) -> Result<Vec<(Candidate, T)>> {
        let examine = |context: &RuleContext| {
            let existing = causes.iter().flatten().filter(|candidate| candidate.account == context.account);
            let found = rules::limit::candidates(context, self.limits, existing)?;
            Ok(found.into_iter().map(|(candidate, bucket)| (candidate, describe(&bucket))).collect())
        };
        let by_account = contexts.par_iter().map(examine).collect::<Result<Vec<Vec<_>>>>()?;
        Ok(by_account.into_iter().flatten().collect())
    }

    /// Fills each candidate's `samples` from the stored calls, in one batch.
    fn look_up_samples(&self, accounts: &[Traffic], candidates: Vec<&mut Candidate>) -> Result<()> {
        let sample_queries =
            |candidate: &&mut Candidate| candidate.sample_queries(&accounts[candidate.account]).into_array();
        let queries: Vec<CallQuery> = candidates.par_iter().flat_map_iter(sample_queries).collect();
        let mut answers = self.lookup.samples(&queries)?.into_iter();
        for candidate in candidates {
            candidate.samples = SamplePeriods::take_from(&mut answers);
        }
        Ok(())
    }
}
