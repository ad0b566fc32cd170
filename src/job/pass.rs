//! The job, which `run` does once and `watch` again and again: ingest what is new, analyse, write, and tell what changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::life::{JOURNAL_KEY, Journal, Notice};
use super::notify::{Courier, Unsettled};
use super::{Source, Study, health};
use crate::blob::Blobs;
use crate::ingest::Tally;
use crate::model::report::Report;
use crate::model::{DAY, Finding, HOUR, Retention, Set, Severity, Status, Time, words};
use crate::read::Catalog;
use crate::report::{bundle, metrics};
use crate::source::Progress;
use crate::source::interrupt::{Interrupted, Listener};
use crate::store::Pruning;

const METRICS: &str = "metrics.prom";

pub struct Job<'a> {
    pub sources: Vec<Source>,
    pub reports: &'a dyn Blobs,
    pub with_svg: bool,
    pub courier: Option<Courier<'a>>,
    pub notify_from: Severity,
    pub keep_calls: Option<Retention>,
    pub keep_rollups: Option<Retention>,
    pub is_watching: bool,
    pub progress: &'a dyn Progress,
    /// Called as soon as the changes are in the journal, since no later pass will give them again.
    pub tell: &'a dyn Fn(&[Notice]) -> Result<()>,
}

#[derive(Default)]
pub struct Pass {
    pub tallies: Vec<(String, Tally)>,
    pub pruning: Option<Pruning>,
    /// Where the report is, if this pass wrote it.
    pub written: Option<String>,
    /// Sources that are stale or unreadable, and a pruning or webhook that failed.
    pub troubles: Vec<String>,
    /// Rules, budgets and mutes that do not match what they should. They are worth a warning, but do not fail the run.
    pub unmatched: Vec<String>,
    failing: BTreeSet<String>,
    /// By source, why.
    stale: BTreeMap<String, String>,
}

/// What spares a pass the work of the one before.
#[derive(Default)]
pub struct Memory {
    pruned_on: Option<Time>,
    judged: Option<Judged>,
    written: Option<Gist>,
    unsettled: Unsettled,
}

struct Judged {
    /// The store's files and the hour, which with the sources' troubles decide the answer.
    of: (u128, Time),
    gist: Gist,
    report: Report,
    unmatched: Vec<String>,
}

/// The report is written again when this changes.
#[derive(Clone, PartialEq)]
struct Gist {
    day: Time,
    findings: Vec<(String, Severity, Option<bool>)>,
    troubled_sources: [Vec<String>; 2],
}

impl Pass {
    /// Each with a name that lasts while its cause does. The text of a stale source grows with its age.
    pub fn warnings(&self) -> Vec<(String, String)> {
        let of_files = self.tallies.iter().flat_map(|(_, tally)| &tally.warnings);
        let name_of = |text| self.stale.iter().find(|(_, why)| *why == text).map_or(text, |(name, _)| name).clone();
        self.troubles.iter().chain(&self.unmatched).chain(of_files).map(|text| (name_of(text), text.clone())).collect()
    }

    fn troubled_sources(&self) -> [Vec<String>; 2] {
        [self.failing.iter().cloned().collect(), self.stale.keys().cloned().collect()]
    }
}

impl Memory {
    pub fn findings(&self) -> &[Finding] {
        self.judged.as_ref().map_or(&[], |judged| &judged.report.findings)
    }
}

impl Job<'_> {
    pub fn pass(&self, study: &Study, memory: &mut Memory) -> Result<Pass> {
        let (store, now, mut pass) = (study.store, study.now, self.take_in(study)?);
        if memory.pruned_on != Some(now.floor(DAY)) {
            let [calls, rollups] = [self.keep_calls, self.keep_rollups].map(|keep| keep.map(|keep| now - keep.0));
            match calls.or(rollups).map(|_| store.prune(calls, rollups, false)).transpose() {
                Ok(pruning) => (pass.pruning, memory.pruned_on) = (pruning, Some(now.floor(DAY))),
                Err(cause) => pass.troubles.push(format!("The store could not be pruned: {cause:#}.")),
            }
        }
        let catalog = Catalog::of(store, now)?;
        let is_current = |it: &Judged| {
            it.of == (catalog.fingerprint(), now.floor(HOUR)) && it.gist.troubled_sources == pass.troubled_sources()
        };
        let judged = match memory.judged.take().filter(is_current) {
            Some(judged) => judged,
            None => self.judge(study, &catalog, &pass, &mut memory.written)?,
        };
        let Judged { report, gist, unmatched, .. } = memory.judged.insert(judged);
        pass.unmatched = unmatched.clone();

        let folder = format!("{}/", now.date());
        let location = study.redacted(&self.reports.locate(&format!("{folder}{}", bundle::PAGE)));
        let write = || {
            let files = bundle::analysis(report, self.with_svg)?;
            [folder.as_str(), "latest/"].into_iter().try_for_each(|folder| bundle::write(self.reports, folder, &files))
        };
        // A full disk must not keep the news from the webhook.
        let written = (memory.written.as_ref() != Some(gist)).then(write).transpose();
        let undelivered =
            self.courier.as_ref().and_then(|it| it.deliver(store, &location, &mut memory.unsettled).err());
        pass.written = written?.map(|()| location);
        memory.written = Some(gist.clone());

        health::note_pass(store, (pass.failing.is_empty() && undelivered.is_none()).then_some(now))?;
        let open = store.read_json::<Journal>(JOURNAL_KEY)?.unwrap_or_default().open();
        let names: Vec<&str> = self.sources.iter().map(|source| source.name.as_str()).collect();
        self.reports.overwrite(METRICS, metrics::render(report, &study.health(open, &names)?).into())?;
        pass.troubles.extend(undelivered.map(|cause| format!("{cause:#}")));
        Ok(pass)
    }

    fn take_in(&self, study: &Study) -> Result<Pass> {
        let mut pass = Pass::default();
        for source in &self.sources {
            let (name, troubles) = (&source.name, pass.troubles.len());
            let (tally, failure) = source.ingest(study.store, study.now, self.is_watching, self.progress)?;
            if tally.files_unreadable > 0 {
                let files = words::plural(tally.files_unreadable, "file");
                let trouble =
                    format!("The source {name} has {files} that could not be read whole, so calls are missing.");
                pass.troubles.push(trouble);
            }
            pass.tallies.extend((failure.is_none() || tally.files_read > 0).then(|| (name.clone(), tally)));
            match failure {
                Some(cause) if cause.is::<Interrupted>() => return Err(cause),
                Some(cause) => pass.troubles.push(format!("The source {name} could not be read: {cause:#}.")),
                None => {}
            }
            pass.failing.extend((pass.troubles.len() > troubles).then(|| name.clone()));
        }
        for source in &self.sources {
            pass.stale.extend(source.staleness(study.store, study.now)?.map(|why| (source.name.clone(), why)));
        }
        pass.troubles.extend(pass.stale.values().cloned());
        Ok(pass)
    }

    /// Any change makes what was `written` outdated.
    fn judge(&self, study: &Study, catalog: &Catalog, pass: &Pass, written: &mut Option<Gist>) -> Result<Judged> {
        let (now, dataset) = (study.now, study.load_for_job(catalog)?);
        let troubles = pass.troubles.join(" ");
        ensure!(dataset.data_through.is_some() || !pass.tallies.is_empty(), "there is nothing to analyse. {troubles}");
        let stale = pass.stale.iter().map(|(name, why)| (study.redacted(name), study.redacted(why))).collect();
        let mut analysis = study.analyze(&dataset)?;

        let listener = self.is_watching.then(Listener::start);
        let (changes, unjudged) = study.store.update_json(JOURNAL_KEY, |journal: &mut Journal| {
            let mut changes = journal.note_sources(&stale, now);
            let (more, unjudged) =
                journal.advance(&analysis.accounts, &mut analysis.detected, self.notify_from, study.thresholds, now);
            changes.extend(more);
            if !changes.is_empty() {
                journal.sign();
                journal.outbox.extend(changes.iter().filter(|_| self.courier.is_some()).cloned());
            }
            (changes, unjudged)
        })?;
        written.take_if(|_| !changes.is_empty());
        (self.tell)(&changes)?;
        drop(listener);

        let resolved: Set<&str> =
            changes.iter().filter(|change| change.status == Status::Resolved.label()).map(|it| &*it.id).collect();
        for it in analysis.detected.iter_mut().filter(|it| resolved.contains(&*it.finding.id)) {
            it.finding.status = Some(Status::Resolved);
        }
        let mut report = analysis.report()?;
        let of_sources = pass.troubles.iter().cloned().chain(pass.tallies.iter().flat_map(|(_, tally)| tally.notes()));
        report.notes.splice(..0, of_sources.map(|note| study.redacted(&note)).chain(unjudged));
        let loud = report.findings.iter().filter(|finding| finding.is_loud());
        let mut findings: Vec<_> = loud.map(|it| (it.id.clone(), it.severity, it.ongoing)).collect();
        findings.sort_unstable();
        let gist = Gist { day: now.floor(DAY), findings, troubled_sources: pass.troubled_sources() };
        study.store.forget_unused();
        Ok(Judged { of: (catalog.fingerprint(), now.floor(HOUR)), gist, report, unmatched: analysis.unmatched })
    }
}
