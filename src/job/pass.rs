//! The job, which `run` does once and `watch` again and again: ingest what is new, analyse, write and notify.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use tracing::info;

use super::alert_state::AlertState;
use super::alert_update::AlertUpdate;
use super::analyze::Analysis;
use super::dispatcher::Dispatcher;
use super::outbox::ClaimAction;
use super::pass_cache::{CachedAnalysis, PassCache, ReportKey};
use super::pass_result::Pass;
use super::route::{NOTIFY_TABLE_ROUTE, Route};
use super::routed_part::Receiver;
use super::{Analyzer, Source, health};
use crate::allocator;
use crate::blob::Blobs;
use crate::figures::Detected;
use crate::model::report::Report;
use crate::model::{DAY, Directory, HOUR, Notice, Retention, Set, Severity, Status};
use crate::notify::Links;
use crate::read::{Catalog, Request};
use crate::report::notices::route_gone;
use crate::report::{analyze_json, bundle, file_names, metrics};
use crate::source::Progress;
use crate::source::interrupt::{Interrupted, SignalGuard};
use crate::store::{Folding, Pruning, Store};
use crate::words;

const METRICS: &str = "metrics.prom";

pub struct Job<'a> {
    pub sources: Vec<Source>,
    pub reports: &'a dyn Blobs,
    pub with_svg: bool,
    /// The web address of `reports`.
    pub reports_url: Option<String>,
    /// `[notify]` is one of them.
    pub routes: Vec<Route>,
    pub dispatcher: Dispatcher<'a>,
    pub keep_calls: Option<Retention>,
    pub keep_rollups: Option<Retention>,
    pub is_watching: bool,
    pub progress: &'a dyn Progress,
    /// Prints the changes.
    pub print_changes: &'a dyn Fn(&[Notice]) -> Result<()>,
}

/// By the name of a route.
type Outboxes = Vec<(String, Vec<Notice>)>;

impl Job<'_> {
    /// Makes one pass: ingests, prunes, analyses, writes the report and notifies. The analysis and the report are
    /// redone only if those in `cache` are out of date.
    pub fn pass(&self, analyzer: &Analyzer, cache: &mut PassCache) -> Result<Pass> {
        let Analyzer { store, now, .. } = *analyzer;
        let mut pass = self.ingest_sources(analyzer)?;
        self.prune_daily(analyzer, &mut pass, cache);
        let catalog = Catalog::of(store, now)?;
        let analysis = match cache.analysis.take().filter(|cached| cached.is_current(&catalog, &pass, now)) {
            Some(cached) => cached,
            None => self.analyze_and_print_changes(analyzer, &catalog, &mut pass, cache)?,
        };
        let CachedAnalysis { report, directory, report_key, unmatched, .. } = cache.analysis.insert(analysis);
        pass.unmatched = unmatched.clone();

        // An earlier pass may have been killed while it wrote.
        store.blobs.remove_partial_files();
        self.reports.remove_partial_files();

        let links = self.links(analyzer);
        let needs_writing = cache.written_report.as_ref() != Some(report_key);
        // A failure to write or print waits until after delivery: a full disk must not keep notices from the routes.
        let write_result = if needs_writing { self.write_report(report, analyzer, &links.location) } else { Ok(()) };
        let undelivered = self.dispatcher.deliver(store, &self.routes, &links, &mut cache.routes);
        pass.raise_print_failure()?;
        write_result?;
        pass.written = needs_writing.then_some(links.location);
        cache.written_report = Some(report_key.clone());

        let was_good = pass.failing.is_empty() && undelivered.is_empty();
        health::note_pass(store, now, was_good)?;
        self.write_metrics(report, directory, analyzer)?;
        pass.problems.extend(undelivered);
        Ok(pass)
    }

    /// Where notices say that today's report is.
    fn links(&self, analyzer: &Analyzer) -> Links {
        let page = file_names::day_folder(analyzer.now) + file_names::PAGE;
        Links { web: self.reports_url.clone(), location: analyzer.redactor.apply(&self.reports.locate(&page)) }
    }

    /// Writes the report to the day's folder, and to `latest/`. `location` is only for the log.
    fn write_report(&self, report: &Report, analyzer: &Analyzer, location: &str) -> Result<()> {
        info!(to = location, "writing the report");
        // Today's notices link to these findings' charts, so those must be drawn however low the findings rank.
        let linked_ids = match AlertState::read(analyzer.store)? {
            Some(alert_state) if self.reports_url.is_some() => alert_state.routed_on(analyzer.now),
            _ => Set::default(),
        };
        let files = bundle::analysis(report, self.with_svg, &linked_ids)?;
        bundle::write(self.reports, &file_names::day_folder(analyzer.now), &files)?;
        bundle::write(self.reports, "latest/", &files)
    }

    fn write_metrics(&self, report: &Report, directory: &Directory, analyzer: &Analyzer) -> Result<()> {
        let open = AlertState::read(analyzer.store)?.unwrap_or_default().open(directory);
        let sources: Vec<&str> = self.sources.iter().map(|source| source.name.as_str()).collect();
        self.reports.overwrite(METRICS, metrics::render(report, &analyzer.health(open, &sources)?).into())
    }

    fn prune_daily(&self, analyzer: &Analyzer, pass: &mut Pass, cache: &mut PassCache) {
        let today = analyzer.now.floor(DAY);
        if cache.pruned_on == Some(today) {
            return;
        }
        match self.prune(analyzer) {
            Ok(pruning) => {
                pass.pruning = pruning;
                cache.pruned_on = Some(today);
            }
            Err(cause) => pass.problems.push(format!("The store could not be pruned: {cause:#}.")),
        }
    }

    /// Deletes what is older than the retention allows. Age is counted from the end of the data, since a clock that is
    /// ahead would empty the store.
    fn prune(&self, analyzer: &Analyzer) -> Result<Option<Pruning>> {
        // The config never keeps calls for longer than rollups.
        let Some(Retention(shortest_retention)) = self.keep_calls.or(self.keep_rollups) else { return Ok(None) };
        // `end_of_data` ignores a stray hour that follows a longer gap. Counted from that hour, even the newest real
        // calls would be too old to keep.
        let longest_gap = shortest_retention;
        let Some(end) = Catalog::of(analyzer.store, analyzer.now)?.end_of_data(longest_gap) else { return Ok(None) };
        let cutoff = |keep: Option<Retention>| keep.map(|Retention(length)| end - length);
        let dry_run = false;
        analyzer.store.prune(cutoff(self.keep_calls), cutoff(self.keep_rollups), dry_run).map(Some)
    }

    /// A dry run: a pass that prunes nothing, writes no report and sends nothing. Gives each route's outbox. It does
    /// ingest and change the alert state, so the store must be one whose writes do not last.
    pub fn dry_run_pass(&self, analyzer: &Analyzer, cache: &mut PassCache) -> Result<(Pass, Outboxes)> {
        let mut pass = self.ingest_sources(analyzer)?;
        let catalog = Catalog::of(analyzer.store, analyzer.now)?;
        let analysis = self.analyze_and_print_changes(analyzer, &catalog, &mut pass, cache)?;
        pass.raise_print_failure()?;
        pass.unmatched = analysis.unmatched.clone();
        cache.analysis = Some(analysis);
        for route in &self.routes {
            if let Err(missing_secret) = self.dispatcher.secrets(route) {
                pass.problems.push(missing_secret.to_string());
            }
        }
        Ok((pass, self.read_outboxes(analyzer.store)?))
    }

    fn read_outboxes(&self, store: &Store) -> Result<Outboxes> {
        let mut alert_state = AlertState::read(store)?.unwrap_or_default();
        let mut outboxes = Outboxes::new();
        for name in Route::distinct(&self.routes).map(Route::name) {
            let notices = std::mem::take(alert_state.outbox(&name).notices());
            outboxes.push((name, notices));
        }
        Ok(outboxes)
    }

    /// Ingests what is new in each source, and notes which sources are failing or stale.
    fn ingest_sources(&self, analyzer: &Analyzer) -> Result<Pass> {
        analyzer.store.repair_future_watermark(analyzer.now)?;
        let mut pass = Pass::default();
        for source in &self.sources {
            self.ingest_source(source, analyzer, &mut pass)?;
        }
        for source in &self.sources {
            if let Some(why) = source.staleness(analyzer.store, analyzer.now)? {
                pass.stale.insert(source.name.clone(), why);
            }
        }
        pass.problems.extend(pass.stale.values().cloned());
        Ok(pass)
    }

    /// Ingests what is new in one source. A failure to read it is only noted in `pass`. An interrupt, or a failure of
    /// the store, ends the pass.
    fn ingest_source(&self, source: &Source, analyzer: &Analyzer, pass: &mut Pass) -> Result<()> {
        let name = &source.name;
        info!(source = name, "taking in what is new");
        let (tally, failure) = source.ingest(analyzer.store, analyzer.now, self.is_watching, self.progress)?;
        if tally.files_unreadable > 0 {
            let files = words::plural(tally.files_unreadable, "file");
            let problem =
                format!("The source {name} has {files} that could not be read in full, so calls are missing.");
            pass.problems.push(problem);
            pass.failing.insert(name.clone());
        }
        let has_tally_to_report = failure.is_none() || tally.files_read > 0;
        if has_tally_to_report {
            pass.tallies.push((name.clone(), tally));
        }
        if let Some(cause) = failure {
            if cause.is::<Interrupted>() {
                return Err(cause);
            }
            pass.problems.push(format!("The source {name} could not be read: {cause:#}."));
            pass.failing.insert(name.clone());
        }
        Ok(())
    }

    /// Each route, with the label sets that its filter picks. One that picks none is noted in `analysis.unmatched`.
    fn receivers(&self, analysis: &mut Analysis) -> Vec<Receiver> {
        let Analysis { analyzer, dataset, unmatched, .. } = analysis;
        let mut receivers = Vec::new();
        for route in &self.routes {
            let name = route.name();
            let selected = if route.filter.is_empty() {
                None
            } else {
                Some(analyzer.select("route", &name, &route.filter, &dataset.facts, unmatched))
            };
            receivers.push(Receiver { name, min_severity: route.min_severity, selected });
        }
        // `[notify]` counts as notified even if the config has no such table, so that adding it announces nothing old.
        if !self.routes.iter().any(Route::is_notify_table) {
            receivers.push(Receiver {
                name: NOTIFY_TABLE_ROUTE.into(),
                min_severity: Severity::Warning,
                selected: None,
            });
        }
        receivers
    }

    /// Brings the alert state up to date, and fills the outboxes. Also gives the changes that this process must print.
    /// The first pass also drops the routes that have left the config, and notes them in `analysis.unmatched`.
    fn advance(
        &self,
        analysis: &mut Analysis,
        stale_sources: &BTreeMap<String, String>,
        cache: &mut PassCache,
    ) -> Result<(AlertUpdate, Vec<Notice>)> {
        let receivers = self.receivers(analysis);
        let Analysis { analyzer, dataset, accounts, detected, .. } = analysis;
        let pass_context = analyzer.pass_context(dataset, accounts, &receivers);
        let mut dropped_routes = BTreeSet::new();
        let (update, to_print) = AlertState::try_update(analyzer.store, |alert_state| {
            analyzer.redact_alert_state(alert_state, &dataset.facts);
            if !cache.has_dropped_old_routes {
                dropped_routes = alert_state.drop_other_routes(|name| self.route(name).is_some());
            }
            let source_changes = alert_state.note_sources(stale_sources, analyzer.now);
            let mut update = alert_state.advance(&pass_context, detected)?;
            update.prepend_source_changes(source_changes, &receivers);
            let to_print = self.queue_notices(alert_state, &update, detected);
            Ok((update, to_print))
        })?;
        cache.has_dropped_old_routes = true;
        analysis.unmatched.extend(dropped_routes.iter().map(|route| route_gone(route)));
        Ok((update, to_print))
    }

    /// Queues the notices of `update` for the routes and for printing. Gives those that this process must print.
    fn queue_notices(&self, alert_state: &mut AlertState, update: &AlertUpdate, detected: &[Detected]) -> Vec<Notice> {
        if !update.is_empty() {
            // If two processes make the same update, the nonce makes their writes differ. One of them then loses the
            // conditional write, so the update is announced only once.
            alert_state.renew_nonce();
        }
        self.fill_outboxes(alert_state, update, detected);
        self.claim_for_printing(alert_state, &update.changes)
    }

    fn route(&self, name: &str) -> Option<&Route> {
        self.routes.iter().rfind(|route| route.name() == name)
    }

    /// Puts each notice in its route's outbox, with the finding's JSON if the channel takes that.
    fn fill_outboxes(&self, alert_state: &mut AlertState, update: &AlertUpdate, detected: &[Detected]) {
        for (name, mut notice) in update.addressed.iter().cloned() {
            let includes_finding = match self.route(&name) {
                Some(route) => route.channel.includes_finding,
                // Notices are addressed to `[notify]` even if the config has no such table. They are then dropped.
                None if name == NOTIFY_TABLE_ROUTE => continue,
                // It is another process's route, whose channel may need the finding.
                None => true,
            };
            notice.finding =
                if includes_finding && notice.is_in_report() { finding_as_json(detected, &notice.id) } else { None };
            alert_state.outbox(&name).notices().push(notice);
        }
    }

    /// Records `changes` as unprinted, and gives what to print: any that an earlier pass failed to print, then these.
    fn claim_for_printing(&self, alert_state: &mut AlertState, changes: &[Notice]) -> Vec<Notice> {
        let mut to_print = alert_state.unprinted.claim((self.dispatcher.clock)()).unwrap_or_default();
        alert_state.unprinted.add_claimed(changes, (self.dispatcher.clock)());
        to_print.extend_from_slice(changes);
        to_print
    }

    /// Prints `changes`, and records that in the alert state. A failure to print is kept in `pass` for later, as a full
    /// disk must not keep the notices from the routes.
    fn print(&self, changes: &[Notice], store: &Store, pass: &mut Pass) -> Result<()> {
        pass.change_summaries = changes.iter().map(|change| change.summary.clone()).collect();
        if changes.is_empty() {
            return Ok(());
        }
        pass.print_failure = (self.print_changes)(changes).err();
        // `claim_for_printing` has reserved the unprinted changes for this process. That claim is released even after a
        // failure, so that the next pass can print them.
        let printed = if pass.print_failure.is_none() { changes } else { &[] };
        AlertState::update(store, |alert_state| alert_state.unprinted.remove(printed, ClaimAction::Release))
    }

    /// What a pass loads: all that detection needs, and any dimension of a route's filter that rollups would fold away.
    fn request(&self, analyzer: &Analyzer) -> Request {
        // A job expects more logs, so the last minutes of the data count as incomplete even if they are long past.
        let mut request = Request { awaits_logs: true, ..analyzer.for_detection() };
        let routed_by = self.routes.iter().flat_map(|route| route.filter.dims());
        request.dims.extend(routed_by.filter(|dim| Folding::DIMS.contains(dim)));
        request
    }

    /// Advances the alert state and prints the changes. Any update outdates the written report.
    fn advance_and_print(
        &self,
        analyzer: &Analyzer,
        analysis: &mut Analysis,
        pass: &mut Pass,
        cache: &mut PassCache,
    ) -> Result<AlertUpdate> {
        // A watch that is interrupted here first prints what it has recorded.
        let _signal_guard = self.is_watching.then(SignalGuard::start);
        let redactor = &analyzer.redactor;
        let stale = pass.stale.iter().map(|(name, why)| (redactor.apply(name), redactor.apply(why))).collect();
        let (update, to_print) = self.advance(analysis, &stale, cache)?;
        info!(changes = update.changes.len(), notices = update.addressed.len(), "brought the alert state up to date");
        if !update.is_empty() {
            cache.written_report = None;
        }
        self.print(&to_print, analyzer.store, pass)?;
        Ok(update)
    }

    /// Analyses the store, advances the alert state, prints the changes and builds the report.
    fn analyze_and_print_changes<'s>(
        &self,
        analyzer: &Analyzer<'s>,
        catalog: &Catalog<'s>,
        pass: &mut Pass,
        cache: &mut PassCache,
    ) -> Result<CachedAnalysis> {
        let now = analyzer.now;
        let dataset = analyzer.load_with(catalog, self.request(analyzer))?;
        let has_data = dataset.data_through.is_some() || !pass.tallies.is_empty();
        ensure!(has_data, "there is nothing to analyse. {}", pass.problems.join(" "));
        // Return free memory to the OS: the last report was freed in pieces too small for the analysis's arrays.
        allocator::release_free_memory();
        let mut analysis = analyzer.analyze(&dataset)?;
        let update = self.advance_and_print(analyzer, &mut analysis, pass, cache)?;
        let report = build_report(&mut analysis, update, pass)?;
        // A watch caches files and baselines. This pass has now used all that it needs, so the rest can be freed.
        analyzer.evict_unused_from_caches();
        Ok(CachedAnalysis {
            store_fingerprint: catalog.fingerprint(),
            hour: now.floor(HOUR),
            report_key: ReportKey::new(&report, pass, now),
            report,
            directory: dataset.facts.directory.clone(),
            unmatched: analysis.unmatched,
        })
    }
}

/// Builds the report, with the findings that `update` resolves marked so. The notes of `pass` and `update` come first.
fn build_report(analysis: &mut Analysis, update: AlertUpdate, pass: &Pass) -> Result<Report> {
    for Detected { finding, .. } in &mut analysis.detected {
        if update.resolves(&finding.id) {
            finding.status = Some(Status::Resolved);
        }
    }
    let for_html_page = true;
    let mut report = analysis.report(for_html_page)?;
    let redactor = &analysis.analyzer.redactor;
    let leading_notes = pass.notes().map(|note| redactor.apply(&note)).chain(update.still_open_notes);
    report.notes.splice(..0, leading_notes);
    Ok(report)
}

fn finding_as_json(detected: &[Detected], id: &str) -> Option<String> {
    let found = detected.iter().find(|it| it.finding.id == id)?;
    serde_json::to_string(&analyze_json::finding(&found.finding)).ok()
}
