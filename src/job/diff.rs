//! Before and after a change.

use anyhow::{Context, Result, bail, ensure};

use super::Analyzer;
use super::alert_state::AlertState;
use super::tracked::{Tracked, subjects_of};
use crate::figures::{self, DiffGoal};
use crate::model::diff::{Comparison, Verdict};
use crate::model::{DAY, Facts, HOUR, Kind, Moment, Time, Window};
use crate::read::{Catalog, Dataset, Request};
use crate::report::diff_sentences;
use crate::traffic::{Scope, Traffic};

/// With no `--since`, no more than this is compared on each side.
const LONGEST_DEFAULT: i64 = 7 * DAY;

fn is_fixed(comparison: &Comparison) -> bool {
    comparison.operations.first().is_some_and(|main| main.verdict == Verdict::Fixed)
}

/// Drops the counts that span the change `at`, since they belong to neither side. Gives whether there were any.
fn drop_counts_spanning(at: Time, facts: &mut Facts) -> bool {
    let rows_before = facts.rows.len();
    facts.rows.retain(|row| at <= row.time || row.span().end <= at);
    facts.rows.len() < rows_before
}

impl Analyzer<'_> {
    /// Judges whether the finding `id` is fixed by a change, which was made `at` this time if the user says so.
    pub fn diff_finding(&self, id: &str, alert_state: AlertState, at: Option<Time>) -> Result<Comparison> {
        let Some(at) = at else { return self.diff_finding_without_time(id, alert_state) };
        let finding = self.find_finding(id, &alert_state, Some(at))?;
        let mut comparison = self.compare(at, Some(&finding))?;
        // An open entry was last seen by the last run, and may have gone on since.
        let may_have_gone_on = alert_state.find(id).is_some_and(Tracked::is_open);
        let ended_before_change = !may_have_gone_on && at - finding.last_seen >= HOUR;
        if ended_before_change && is_fixed(&comparison) {
            comparison.notes.push(diff_sentences::ended_before_change(id, finding.last_seen));
        }
        Ok(comparison)
    }

    /// Compares around when the finding stopped or, if it goes on, around when a run first saw it.
    fn diff_finding_without_time(&self, id: &str, mut alert_state: AlertState) -> Result<Comparison> {
        let present = Catalog::of(self.store, self.now)?.present();
        let announced = alert_state.find(id);
        // Read before the dry run below, since only a real run counts.
        let first_seen = announced.and_then(Tracked::first_seen);
        // It may have gone on, and then ended, in logs that no run has seen.
        if announced.is_some_and(|entry| entry.is_open() && entry.last_seen < present) {
            self.advance_as_dry_run(&mut alert_state, &self.load_for_detection()?)?;
        }
        let finding = self.find_finding(id, &alert_state, None)?;

        let has_an_hour_of_data_after = |time: &Time| present - *time >= HOUR;
        let has_stopped = !finding.is_open() || has_an_hour_of_data_after(&finding.last_seen);
        let assumed_change = if has_stopped {
            finding.last_seen
        } else {
            first_seen
                .filter(has_an_hour_of_data_after)
                .with_context(|| diff_sentences::still_going(id, finding.last_seen))?
        };
        let mut comparison = self.compare(assumed_change, Some(&finding))?;
        comparison.notes.push(diff_sentences::assumed_time_of_change(id, assumed_change, has_stopped));
        if has_stopped && is_fixed(&comparison) {
            comparison.notes.push(diff_sentences::MAY_COME_BACK.into());
        }
        Ok(comparison)
    }

    /// The finding `id`, as a run announced it, or else as it is detected now. A fix may leave no trace of it in the
    /// latest data, so it is also looked for in the window that ends at the `change`.
    fn find_finding(&self, id: &str, alert_state: &AlertState, change: Option<Time>) -> Result<Tracked> {
        if let Some(announced) = alert_state.find(id) {
            return Ok(announced.clone());
        }
        let latest = self.load_for_detection()?;
        if let Some(finding) = self.detect_in(&latest, id)? {
            return Ok(finding);
        }
        let missing = diff_sentences::no_such_finding(id, latest.scope.window, change.is_some());
        let Some(change) = change else { bail!(missing) };
        let until_the_change = Request { until: Some(change), ..self.for_detection() };
        let earlier = self.load_with(&Catalog::of(self.store, self.now)?, until_the_change)?;
        self.detect_in(&earlier, id)?.context(missing)
    }

    fn detect_in(&self, dataset: &Dataset, id: &str) -> Result<Option<Tracked>> {
        let analysis = self.analyze(dataset)?;
        let found = analysis.detected.iter().find(|it| it.finding.id == id);
        Ok(found.and_then(|it| Tracked::new(it, subjects_of(&analysis.accounts, it), &dataset.facts)))
    }

    pub fn diff(&self, at: Time) -> Result<Comparison> {
        self.compare(at, None)
    }

    /// Compares equal spans on either side of `at`: a finding's calls, or all that the filter picks.
    fn compare(&self, at: Time, finding: Option<&Tracked>) -> Result<Comparison> {
        let catalog = Catalog::of(self.store, self.now)?;
        let request = self.request_around(at, finding, &catalog)?;
        let mut dataset = self.load_with(&catalog, request)?;
        let has_dropped_counts = drop_counts_spanning(at, &mut dataset.facts);
        let window = dataset.scope.window;
        let before = Window::new(window.start, at);
        let after = Window::new(at, window.end);
        let scope = Scope { window: after, ..dataset.scope.clone() };
        let accounts = Traffic::of_every_account(&dataset.facts, &scope, None);

        let (selected, goal) = self.what_to_judge(finding, &dataset.facts);
        let mut comparison = figures::compare(&accounts, [before, after], &selected, goal, self.thresholds, &dataset)?;
        comparison.data_through = dataset.data_through;
        comparison.notes = dataset.notes.clone();
        if has_dropped_counts {
            comparison.notes.push(diff_sentences::COUNTS_SPAN_CHANGE.to_owned());
        }
        comparison.notes.extend(diff_sentences::time_of_day(&comparison));
        Ok(comparison)
    }

    /// Which label sets are compared, by their numbers, and what the change was meant to do to them.
    fn what_to_judge(&self, finding: Option<&Tracked>, facts: &Facts) -> (Vec<bool>, DiffGoal) {
        let mut selected = self.filter.select(facts);
        let Some(finding) = finding else { return (selected, DiffGoal::Overview) };
        let finding = self.with_shown_names(finding, facts);
        for (is_selected, is_of_finding) in selected.iter_mut().zip(finding.select_label_sets(facts)) {
            *is_selected &= is_of_finding;
        }
        let goal = match finding.subject.expected_per_hour {
            Some(usual) if finding.kind == Kind::Silence => DiffGoal::Resumption(usual),
            _ => DiffGoal::Fix,
        };
        (selected, goal)
    }

    /// A request for equal times before and after `at`. With no `--since`, it starts no earlier than the finding began.
    fn request_around(&self, at: Time, finding: Option<&Tracked>, catalog: &Catalog) -> Result<Request> {
        let Some(data) = catalog.extent() else { bail!("there is no data to compare") };
        let end = self.request.until.unwrap_or(catalog.present());
        let earlier_onset = finding.and_then(|it| it.onset).filter(|onset| *onset < at);
        let start = match self.request.since {
            Some(since) => since.resolve_against(end),
            None => data.start.max(earlier_onset.unwrap_or(data.start)).max(at - LONGEST_DEFAULT),
        };
        ensure!(start < at, "--at {at} is not after the start of the data or window, {start}");
        // With nothing after it yet, the time before is still worth showing.
        let time_after = if end > at { end - at } else { DAY };
        let time_before = at - start;
        let length = time_before.min(time_after);
        Ok(Request {
            since: Some(Moment::At(at - length)),
            until: Some(at + length),
            cut: Some(at),
            ..self.request.clone()
        })
    }
}
