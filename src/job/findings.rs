//! What is open, new and fixed, and who moved.

use std::cmp::Reverse;

use anyhow::Result;

use super::Analyzer;
use super::alert_state::AlertState;
use super::tracked::Tracked;
use crate::figures;
use crate::model::findings::Digest;
use crate::model::{Facts, Window};
use crate::read::Dataset;
use crate::report::{self, notices};
use crate::traffic::Traffic;

impl Analyzer<'_> {
    /// The findings that are open or changed in the window, and the callers that changed most. With no `alert_state`,
    /// the findings are those that a first run would announce.
    pub fn digest(&self, alert_state: Option<AlertState>) -> Result<Digest> {
        let dataset = self.load_for_detection()?;
        let facts = &dataset.facts;
        let window = dataset.scope.window;
        let mut notes = dataset.notes.clone();
        let (accounts, alert_state) = match alert_state {
            Some(alert_state) => (Traffic::of_every_account(facts, &dataset.scope, None), alert_state),
            None => {
                notes.push(notices::NEVER_RUN.into());
                let mut of_first_run = AlertState::default();
                let accounts = self.advance_as_dry_run(&mut of_first_run, &dataset)?;
                (accounts, of_first_run)
            }
        };

        let selected = self.filter.select(facts);
        let entries = self.listed_entries(&alert_state, window, facts, &selected);
        // Listing the entries teaches the redactor their names, so these notes, which may repeat them, come after it.
        notes.extend(self.waste_note(&dataset)?);
        notes.extend(self.last_good_pass()?.and_then(|last| notices::no_recent_pass(last, self.now)));
        notes.extend(self.filter_note());
        let movers = figures::movers(&accounts, window, &selected, self.thresholds);
        Ok(Digest {
            window,
            data_through: dataset.data_through,
            findings: entries.iter().map(|it| it.digest_entry(window, self.now, &facts.directory)).collect(),
            has_past: movers.is_some(),
            movers: movers.unwrap_or_default(),
            notes,
        })
    }

    /// The digest's entries, as they may be shown. The open ones come first, then the unmuted, then the worst.
    fn listed_entries(
        &self,
        alert_state: &AlertState,
        window: Window,
        facts: &Facts,
        selected: &[bool],
    ) -> Vec<Tracked> {
        let listed = alert_state.findings.iter().filter(|entry| self.is_listed(entry, alert_state, window));
        let mut entries: Vec<Tracked> = listed.map(|entry| self.with_shown_names(entry, facts)).collect();
        if !self.filter.is_empty() {
            entries.retain(|entry| entry.has_selected_calls(facts, selected));
        }
        entries.sort_by_key(|entry| {
            let is_unmuted = entry.muted.is_none();
            Reverse((entry.is_open(), is_unmuted, entry.severity, entry.per_hour as u64))
        });
        entries
    }

    /// Whether the digest lists `entry`: it is open, or changed during the window. An entry that was merged into
    /// another is listed only if it is still open and the other is not.
    fn is_listed(&self, entry: &Tracked, alert_state: &AlertState, window: Window) -> bool {
        let last_change = entry.history.last().map_or(entry.last_seen, |last| entry.time_of(last, self.now));
        match entry.merged_into.as_ref().and_then(|id| alert_state.find(id)) {
            Some(merged_into) => entry.is_open() && !merged_into.is_open(),
            None => entry.is_open() || last_change >= window.start,
        }
    }

    fn waste_note(&self, dataset: &Dataset) -> Result<Option<String>> {
        let avoidable = self.avoidable_by_account(dataset)?.into_values().sum();
        let command = self.redactor.apply(&self.reproduce_args.waste(&self.filter));
        let pointer = report::waste::hint(avoidable, dataset.total_calls(&self.filter), &command);
        Ok(pointer.map(|pointer| format!("Waste: {pointer}")))
    }
}
