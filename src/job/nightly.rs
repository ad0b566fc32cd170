//! The nightly run: ingest what is new, analyse, write the reports, and tell what changed.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::life::{JOURNAL_KEY, Journal, Notice};
use super::{Study, notify};
use crate::blob::{Access, Blobs};
use crate::ingest::{self, Progress, Settings, Tally};
use crate::model::report::Report;
use crate::model::{DAY, HOUR, Moment, Period, Set, Severity, Status, Time, Window, words};
use crate::report::bundle;
use crate::source::{self, Reach, athena};
use crate::store::Store;

pub enum Origin {
    Url(String),
    Athena(athena::Table),
}

pub struct Source {
    pub name: String,
    pub origin: Origin,
    pub access: Access,
    pub settings: Settings,
    /// How far back each run looks, at least.
    pub since: Period,
    pub stale_after: Period,
}

pub struct Nightly<'a> {
    pub sources: Vec<Source>,
    pub reports: &'a dyn Blobs,
    pub with_svg: bool,
    pub webhook: Option<String>,
    pub notify_from: Severity,
    pub keep_calls: Option<Period>,
    pub keep_rollups: Option<Period>,
}

pub struct Night {
    pub report: Report,
    pub report_location: String,
    pub tallies: Vec<(String, Tally)>,
    pub changes: Vec<Notice>,
    /// Sources that are stale or unreadable, and a webhook that failed.
    pub troubles: Vec<String>,
    /// Budgets and mutes that match no call. They are worth a warning, but do not fail the run.
    pub unmatched: Vec<String>,
}

impl Source {
    fn ingest(&self, store: &Store, now: Time, progress: &dyn Progress) -> Result<Tally> {
        let caught_up = store.update_source(&self.name, |_| ())?.caught_up;
        // After missed nights, go back to where the last whole run would have started looking for late calls.
        let start = (now - self.since.0).min(caught_up.map_or(now, |last| last - self.since.0.min(DAY)));
        let found = match &self.origin {
            Origin::Url(url) => {
                source::find(url, &self.access, Reach { since: Some(Moment::At(start)), until: None }, now)?
            }
            Origin::Athena(table) => {
                let window = Window::new(start.max(store.watermark()?.rollups).floor(HOUR), now.floor(HOUR));
                let answer =
                    athena::Query { table, window, caller: None }.run(&self.access, now, &|it| progress.warn(it))?;
                progress.say(&answer.cost);
                answer.input.into()
            }
        };
        let tally = ingest::ingest(store, found, &self.settings, progress)?;
        ensure!(tally.mistakes.is_empty(), tally.mistakes.join("; "));
        match tally.nothing_usable() {
            Some(why) if tally.files_unreadable == 0 => {
                anyhow::bail!("{why}; a trail is listed from {} on", start.date())
            }
            None if tally.files_unreadable == 0 => {
                store.update_source(&self.name, |state| state.caught_up = state.caught_up.max(Some(now)))?;
            }
            _ => {}
        }
        Ok(tally)
    }

    fn staleness(&self, store: &Store, now: Time) -> Result<Option<String>> {
        let name = &self.name;
        Ok(match store.update_source(name, |_| ())?.newest {
            None => Some(format!("The source {name} is stale: it has never given a call.")),
            Some(newest) => (now - newest > self.stale_after.0).then(|| {
                format!(
                    "The source {name} is stale: its newest data is from {}, {} ago.",
                    newest.readable(),
                    words::length(now - newest)
                )
            }),
        })
    }
}

impl Nightly<'_> {
    pub fn run(&self, study: &Study, progress: &dyn Progress) -> Result<Night> {
        let (store, now) = (study.store, study.request.now);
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
        if self.keep_calls.or(self.keep_rollups).is_some() {
            store.prune(self.keep_calls.map(|keep| now - keep.0), self.keep_rollups.map(|keep| now - keep.0), false)?;
        }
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
        report.notes.splice(..0, troubles.iter().cloned().chain(unjudged));

        let files = bundle::analysis(&report, self.with_svg)?;
        let folder = format!("{}/", now.date());
        [folder.as_str(), "latest/"].into_iter().try_for_each(|folder| bundle::write(self.reports, folder, &files))?;
        let report_location = show(&self.reports.locate(&format!("{folder}{}", bundle::PAGE)));
        if let Some(Err(cause)) =
            self.webhook.as_ref().map(|webhook| notify::deliver(store, webhook, &report_location, now))
        {
            troubles.push(format!("{cause:#}"));
        }
        Ok(Night { report, report_location, tallies, changes, troubles, unmatched: analysis.unmatched })
    }
}
