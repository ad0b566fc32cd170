//! The nightly run: ingest what is new, analyse, write the reports, and tell what changed.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::life::{JOURNAL_KEY, Journal, Notice};
use super::{Source, Study, notify};
use crate::blob::Blobs;
use crate::ingest::{Progress, Tally};
use crate::model::report::Report;
use crate::model::{Retention, Set, Severity, Status, words};
use crate::report::bundle;
use crate::source::athena;
use crate::store::Pruning;

pub struct Nightly<'a> {
    pub sources: Vec<Source>,
    pub reports: &'a dyn Blobs,
    pub with_svg: bool,
    pub webhook: Option<String>,
    pub notify_from: Severity,
    pub keep_calls: Option<Retention>,
    pub keep_rollups: Option<Retention>,
}

pub struct Night {
    pub report: Report,
    pub report_location: String,
    pub tallies: Vec<(String, Tally)>,
    pub pruning: Option<Pruning>,
    pub changes: Vec<Notice>,
    /// Sources that are stale or unreadable, and a webhook that failed.
    pub troubles: Vec<String>,
    /// Rules, budgets and mutes that do not match what they should. They are worth a warning, but do not fail the run.
    pub unmatched: Vec<String>,
}

impl Nightly<'_> {
    pub fn run(&self, study: &Study, progress: &dyn Progress) -> Result<Night> {
        let (store, now) = (study.store, study.now);
        let (mut tallies, mut troubles, mut stale) = (Vec::new(), Vec::new(), BTreeMap::new());
        for source in &self.sources {
            match source.ingest(store, now, progress) {
                Ok(tally) => {
                    let losses = words::plural(tally.files_unreadable, "file");
                    troubles.extend((tally.files_unreadable > 0).then(|| {
                        format!(
                            "The source {} has {losses} that could not be read whole, so calls are missing.",
                            source.name
                        )
                    }));
                    tallies.push((source.name.clone(), tally));
                }
                Err(cause) if cause.is::<athena::Interrupted>() => return Err(cause),
                Err(cause) => troubles.push(format!("The source {} could not be read: {cause:#}.", source.name)),
            }
            stale.extend(source.staleness(store, now)?.map(|why| (source.name.clone(), why)));
        }
        let [calls, rollups] = [self.keep_calls, self.keep_rollups].map(|keep| keep.map(|keep| now - keep.0));
        let pruning = calls.or(rollups).map(|_| store.prune(calls, rollups, false)).transpose()?;
        let dataset = study.load_for_detection()?;
        ensure!(
            dataset.data_through.is_some() || !tallies.is_empty(),
            "there is nothing to analyse. {}",
            troubles.join(" ")
        );
        let show = |text: &String| dataset.facts.show_text(text).into_owned();
        stale = stale.iter().map(|(name, why)| (show(name), show(why))).collect();
        troubles = troubles.iter().map(show).chain(stale.values().cloned()).collect();

        let mut analysis = study.analyze(&dataset)?;
        let (changes, unjudged) = store.update_json(JOURNAL_KEY, |journal: &mut Journal| {
            let mut changes = journal.note_sources(&stale, now);
            let (more, unjudged) =
                journal.advance(&analysis.accounts, &mut analysis.detected, self.notify_from, study.thresholds, now);
            changes.extend(more);
            journal.outbox.extend(changes.iter().filter(|_| self.webhook.is_some()).cloned());
            (changes, unjudged)
        })?;
        let resolved: Set<String> =
            changes.iter().filter(|change| change.status == Status::Resolved.label()).map(|it| it.id.clone()).collect();
        for it in analysis.detected.iter_mut().filter(|it| resolved.contains(&it.finding.id)) {
            it.finding.status = Some(Status::Resolved);
        }
        let mut report = analysis.report()?;
        let losses = tallies.iter().flat_map(|(_, tally)| tally.loss_notes()).map(|note| show(&note));
        report.notes.splice(..0, troubles.iter().cloned().chain(losses).chain(unjudged));

        let files = bundle::analysis(&report, self.with_svg)?;
        let folder = format!("{}/", now.date());
        [folder.as_str(), "latest/"].into_iter().try_for_each(|folder| bundle::write(self.reports, folder, &files))?;
        let report_location = show(&self.reports.locate(&format!("{folder}{}", bundle::PAGE)));
        if let Some(Err(cause)) =
            self.webhook.as_ref().map(|webhook| notify::deliver(store, webhook, &report_location, now))
        {
            troubles.push(format!("{cause:#}"));
        }
        Ok(Night { report, report_location, tallies, pruning, changes, troubles, unmatched: analysis.unmatched })
    }
}
