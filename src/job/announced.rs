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

    /// A copy of an entry of the alert state, with pseudonyms for its names if this command redacts.
    pub(super) fn with_shown_names(&self, entry: &Tracked, facts: &Facts) -> Tracked {
        if !self.redactor.is_on() {
            return entry.clone();
        }
        // An entry that a redacting run stored has pseudonyms already, so the redactor need not learn its names.
        if !entry.is_redacted() {
            entry.add_names_to(&self.redactor, facts);
        }
        // Even that entry is redacted again, since more names may be hidden now than when it was stored.
        entry.shown(&self.redactor)
    }

    /// If redaction is on, replaces the names in `alert_state` with their pseudonyms, as the analysis has them.
    pub(super) fn redact_alert_state(&self, alert_state: &mut AlertState, facts: &Facts) {
        if self.redactor.is_on() {
            alert_state.redact(|entry| self.with_shown_names(entry, facts), &self.redactor);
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
    /// Adopts the announced ids, and finds the finding with this `id`: its announced one, or else the detector's.
    pub(super) fn adopt_announced_ids_and_find(&mut self, id: &str) -> Result<Option<usize>> {
        let index_by_detected_id = self.index_of(id);
        self.adopt_announced_ids()?;
        Ok(self.index_of(id).or(index_by_detected_id))
    }

    /// The index in `detected` of the finding that has this `id`.
    fn index_of(&self, id: &str) -> Option<usize> {
        self.detected.iter().position(|it| it.finding.id == id)
    }

    /// Changes each finding's id to the one under which a run announced it, so that a person sees the id of the alert.
    pub fn adopt_announced_ids(&mut self) -> Result<()> {
        if let Some(alert_state) = AlertState::read(self.analyzer.store)? {
            let pass_context = self.analyzer.pass_context(self.dataset, &self.accounts, &[]);
            alert_state.assign_announced_ids(&pass_context, &mut self.detected);
        }
        Ok(())
    }
}
