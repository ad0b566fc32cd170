//! What a watch keeps from one pass to the next, and when that is out of date.

use super::dispatcher::RouteState;
use super::pass_result::Pass;
use crate::model::report::Report;
use crate::model::{DAY, Directory, Finding, HOUR, Map, Severity, Time};
use crate::read::Catalog;

/// What spares a pass the work of the one before.
#[derive(Default)]
pub struct PassCache {
    pub(super) pruned_on: Option<Time>,
    /// Whether a pass has dropped the routes that its config lacks. Later, another process may have a newer config.
    pub(super) has_dropped_old_routes: bool,
    pub(super) analysis: Option<CachedAnalysis>,
    pub(super) written_report: Option<ReportKey>,
    pub(super) routes: Map<String, RouteState>,
}

/// The result of an analysis, kept for the next pass.
pub(super) struct CachedAnalysis {
    pub(super) store_fingerprint: u128,
    pub(super) hour: Time,
    pub(super) report_key: ReportKey,
    pub(super) report: Report,
    pub(super) directory: Directory,
    pub(super) unmatched: Vec<String>,
}

impl CachedAnalysis {
    /// Whether this analysis still holds: the store's files, the hour and the sources' health are all unchanged.
    pub(super) fn is_current(&self, catalog: &Catalog, pass: &Pass, now: Time) -> bool {
        self.store_fingerprint == catalog.fingerprint()
            && self.hour == now.floor(HOUR)
            && self.report_key.unhealthy_sources == UnhealthySources::of(pass)
    }
}

/// The report is written again when this changes.
#[derive(Clone, PartialEq)]
pub(super) struct ReportKey {
    day: Time,
    findings: Vec<FindingKey>,
    unhealthy_sources: UnhealthySources,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct FindingKey {
    id: String,
    severity: Severity,
    ongoing: Option<bool>,
}

#[derive(Clone, PartialEq)]
struct UnhealthySources {
    failing: Vec<String>,
    stale: Vec<String>,
}

impl UnhealthySources {
    fn of(pass: &Pass) -> UnhealthySources {
        UnhealthySources {
            failing: pass.failing.iter().cloned().collect(),
            stale: pass.stale.keys().cloned().collect(),
        }
    }
}

impl ReportKey {
    pub(super) fn new(report: &Report, pass: &Pass, now: Time) -> ReportKey {
        let alerting = report.findings.iter().filter(|finding| finding.is_alerting());
        let mut findings: Vec<_> =
            alerting.map(|it| FindingKey { id: it.id.clone(), severity: it.severity, ongoing: it.ongoing }).collect();
        findings.sort_unstable();
        ReportKey { day: now.floor(DAY), findings, unhealthy_sources: UnhealthySources::of(pass) }
    }
}

impl PassCache {
    pub fn findings(&self) -> &[Finding] {
        self.analysis.as_ref().map_or(&[], |analysis| &analysis.report.findings)
    }
}
