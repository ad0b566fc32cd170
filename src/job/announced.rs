//! Matches an analysis to the findings that runs have announced.

use anyhow::Result;

use super::Analyzer;
use super::alert_state::AlertState;
use super::alert_update::PassContext;
use super::analyze::Analysis;
use super::routed_part::Receiver;
use super::tracked::Tracked;
use crate::model::Facts;
use crate::read::Dataset;
use crate::traffic::Traffic;

impl Analyzer<'_> {
    pub(super) fn pass_context<'p>(
        &'p self,
        dataset: &'p Dataset<'p>,
        accounts: &'p [Traffic<'p>],
        receivers: &'p [Receiver],
    ) -> PassContext<'p> {
        PassContext {
            facts: &dataset.facts,
            accounts,
            receivers,
            thresholds: self.thresholds,
            lookup: dataset,
            now: self.now,
        }
    }

    /// An entry of the alert state, with its names as this command shows them.
    pub(super) fn shown(&self, entry: &Tracked, facts: &Facts) -> Tracked {
        if !self.redactor.is_on() {
            return entry.clone();
        }
        if !entry.is_redacted() {
            entry.add_names_to(&self.redactor, facts);
        }
        entry.shown(&self.redactor)
    }

    /// If redaction is on, replaces the names in `alert_state` with their pseudonyms, as the analysis has them.
    pub(super) fn redact_alert_state(&self, alert_state: &mut AlertState, facts: &Facts) {
        if self.redactor.is_on() {
            alert_state.redact(|entry| self.shown(entry, facts), &self.redactor);
        }
    }

    /// Brings `alert_state` up to date as a run would, but notifies nobody and stores nothing. Gives the traffic
    /// of each account, which the analysis has built on the way.
    pub(super) fn advance_as_dry_run<'d>(
        &'d self,
        alert_state: &mut AlertState,
        dataset: &'d Dataset,
    ) -> Result<Vec<Traffic<'d>>> {
        let mut analysis = self.analyze(dataset)?;
        self.redact_alert_state(alert_state, &dataset.facts);
        alert_state.advance(&self.pass_context(dataset, &analysis.accounts, &[]), &mut analysis.detected)?;
        Ok(analysis.accounts)
    }
}

impl Analysis<'_> {
    /// Gives every finding its announced id, and then the index of the one that has `id` now or had it before.
    pub(super) fn index_by_any_id(&mut self, id: &str) -> Result<Option<usize>> {
        let as_detected = self.detected.iter().position(|it| it.finding.id == id);
        self.adopt_announced_ids()?;
        let as_announced = self.detected.iter().position(|it| it.finding.id == id);
        Ok(as_announced.or(as_detected))
    }

    /// Gives each finding the id under which a run announced it, so that a person sees the same id as in the alert.
    pub fn adopt_announced_ids(&mut self) -> Result<()> {
        if let Some(alert_state) = AlertState::read(self.analyzer.store)? {
            let pass_context = self.analyzer.pass_context(self.dataset, &self.accounts, &[]);
            alert_state.assign_announced_ids(&pass_context, &mut self.detected);
        }
        Ok(())
    }
}
