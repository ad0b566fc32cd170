//! Whether other callers now make the calls that a culprit lost, so that nothing is fixed.

use anyhow::Result;

use crate::detect::params;
use crate::series::Span;
use crate::traffic::{CallLookup, CallQuery, DataPoint, Traffic};

pub struct Handover<'a> {
    pub traffic: &'a Traffic<'a>,
    pub own: &'a [&'a DataPoint],
    /// Everyone else's calls of the same operations.
    pub others: &'a [&'a DataPoint],
    pub before: &'a Span,
    pub after: &'a Span,
}

impl Handover<'_> {
    /// Whether the others gained a fair part of the calls an hour that the culprit `lost`, and on the same resource.
    pub fn has_happened(&self, lost: f64, lookup: &dyn CallLookup) -> Result<bool> {
        let others = self.traffic.series(self.others.iter().copied());
        let rate_before = others.rate(self.before);
        let rate_after = others.rate(self.after);
        let gained_enough = lost > 0.0
            && rate_after - rate_before >= params::TAKEOVER_SHARE * lost
            && rate_after >= params::TAKEOVER_GROWTH * rate_before;
        Ok(gained_enough && !self.are_aimed_elsewhere(lookup)?)
    }

    /// Whether the others hardly touch the culprit's main resource: reading another secret is not taking over. False if
    /// the stored calls cannot tell.
    fn are_aimed_elsewhere(&self, lookup: &dyn CallLookup) -> Result<bool> {
        let queries = [
            CallQuery::busiest_hour(self.traffic, self.own, self.before),
            CallQuery::busiest_hour(self.traffic, self.others, self.after),
        ];
        let [own, others] = &lookup.samples(&queries)?[..] else { return Ok(false) };
        let Some(resource) = own.main_resource() else { return Ok(false) };
        if others.resources.is_empty() {
            return Ok(false);
        }
        let calls_on_resource = others.resources.get(resource).copied().unwrap_or(0);
        let sampled_calls = others.times.len();
        Ok((calls_on_resource as f64) < params::TAKEOVER_RESOURCE_SHARE * sampled_calls as f64)
    }
}
