//! One analysis: detect, mute, rank.

use std::cmp::Reverse;

use anyhow::Result;

use super::Analyzer;
use crate::aggregate;
use crate::detect::{Candidate, Detector, victims};
use crate::figures::{self, Detected};
use crate::model::evidence::SuppressionReason;
use crate::model::report::Report;
use crate::model::{Dim, Facts, Filter, Finding, Map, Provider, Set, Sym, Window};
use crate::read::Dataset;
use crate::report::{not_alerting, unknowns};
use crate::traffic::{DataPoint, Traffic};

/// A report lists this many suppressed findings for each account.
const SUPPRESSED_LISTED: usize = 3;

/// How firmly a finding is suppressed. Findings are listed in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SuppressionRank {
    Unsuppressed,
    TooEarlyToJudge,
    Settled,
}

impl SuppressionRank {
    fn of(finding: &Finding) -> SuppressionRank {
        match finding.suppression {
            None => SuppressionRank::Unsuppressed,
            Some(SuppressionReason::TooEarly) => SuppressionRank::TooEarlyToJudge,
            Some(_) => SuppressionRank::Settled,
        }
    }
}

pub struct Analysis<'a> {
    pub(super) analyzer: &'a Analyzer<'a>,
    pub(super) dataset: &'a Dataset<'a>,
    pub accounts: Vec<Traffic<'a>>,
    /// Every finding that the filter shows, however many are suppressed.
    pub detected: Vec<Detected>,
    pub(super) selected: Vec<bool>,
    /// A note for each budget, owner or mute that matches no call.
    pub unmatched: Vec<String>,
}

impl<'a> Analyzer<'a> {
    /// Detects findings, and adds their savings, waste, advice and mutes. Detection sees every call, so that a filter
    /// cannot make a caller look dominant. The filter only picks which findings are shown.
    pub fn analyze(&'a self, dataset: &'a Dataset<'a>) -> Result<Analysis<'a>> {
        let baselines = self.watch_cache.as_ref().map(|cache| &cache.baselines);
        let mut accounts = Traffic::of_every_account(&dataset.facts, &dataset.scope, baselines);
        let waste = self.waste_of_last_day(dataset, &accounts)?;
        let detector = Detector {
            thresholds: self.thresholds,
            budgets: self.budgets,
            limits: &self.limits,
            operations: &self.operations,
            waste: &waste,
            lookup: dataset,
        };
        let causes = detector.detect(&mut accounts, figures::describe_bucket)?;
        let mut detected = figures::findings(&accounts, causes, &self.limits);
        let selected = self.filter.select(&dataset.facts);
        detected.retain(|it| self.filter.is_empty() || is_shown(it, &accounts, &selected));
        tracing::info!(accounts = accounts.len(), findings = detected.len(), "detected, counting suppressed findings");

        figures::add_savings(&accounts, &mut detected, &self.prices);
        self.row_maker(dataset).add_to_findings(&accounts, &mut detected, &waste);
        self.advise(dataset, &accounts, &mut detected)?;
        self.add_reproduce_commands(dataset, accounts.len(), &mut detected);

        let mut unmatched = self.unmatched_budgets_and_owners(&dataset.facts);
        unmatched.extend(self.apply_mutes(&dataset.facts, &accounts, &mut detected));
        // Alerting findings come first. The sort is stable, so equals stay worst first.
        detected.sort_by_key(|Detected { finding, .. }| (Reverse(finding.is_alerting()), SuppressionRank::of(finding)));
        Ok(Analysis { analyzer: self, dataset, accounts, detected, selected, unmatched })
    }

    /// A note for each budget or owner that matches no call.
    fn unmatched_budgets_and_owners(&self, facts: &Facts) -> Vec<String> {
        let mut notes = Vec::new();
        for budget in self.budgets {
            notes.extend(self.note_if_unmatched("budget", &budget.name, &budget.filter, &budget.filter.select(facts)));
        }
        for owner in &self.organisation.owners {
            notes.extend(self.note_if_unmatched("owner", &owner.team, &owner.filter, &owner.filter.select(facts)));
        }
        notes
    }

    /// Applies each mute to each finding. Gives a note for each mute that matches no call.
    fn apply_mutes(&self, facts: &Facts, accounts: &[Traffic], detected: &mut [Detected]) -> Vec<String> {
        let mut notes = Vec::new();
        for mute in self.mutes {
            let selected = mute.filter.select(facts);
            notes.extend(self.note_if_unmatched("mute", &mute.reason, &mute.filter, &selected));
            for it in detected.iter_mut() {
                mute.apply(&selected, accounts, it, &self.redactor, self.now);
            }
        }
        notes
    }

    /// Gives each finding the `analyze` command that shows it again.
    fn add_reproduce_commands(&self, dataset: &Dataset, accounts_analysed: usize, detected: &mut [Detected]) {
        let snapshots = dataset.scope.snapshots.iter().map(|snapshot| snapshot.window);
        let first_snapshot = Window::union(snapshots).first().copied();
        for Detected { finding, .. } in detected {
            let is_in_one_of_several = accounts_analysed > 1 && finding.accounts.len() == 1;
            let account = is_in_one_of_several.then_some(finding.account.as_str());
            let command = self.reproduce_args.reproduce(dataset.scope.window, first_snapshot, account);
            finding.reproduce = self.redactor.apply(&command);
        }
    }

    /// Which label sets a filter of the config picks. If it picks none, `unmatched` gains a note that names it by
    /// `what` it is, such as "route", and by its `name`.
    pub(super) fn select(
        &self,
        what: &str,
        name: &str,
        filter: &Filter,
        facts: &Facts,
        unmatched: &mut Vec<String>,
    ) -> Vec<bool> {
        let selected = filter.select(facts);
        unmatched.extend(self.note_if_unmatched(what, name, filter, &selected));
        selected
    }

    /// A note if there are label sets, and `filter` has `selected` none of them.
    fn note_if_unmatched(&self, what: &str, name: &str, filter: &Filter, selected: &[bool]) -> Option<String> {
        if selected.is_empty() || selected.contains(&true) {
            return None;
        }
        let note = format!("The {what} \"{name}\" matches no call in the window or its history: {filter}.");
        Some(self.redactor.apply(&note))
    }

    pub(super) fn filter_note(&self) -> Option<String> {
        (!self.filter.is_empty()).then(|| self.redactor.apply(&format!("Only calls with {} are shown.", self.filter)))
    }
}

/// Whether the filter picks any calls of a finding or of its victims, who will want to know what hurts them.
fn is_shown(Detected { parts, victims, .. }: &Detected, accounts: &[Traffic], selected: &[bool]) -> bool {
    parts.iter().any(|part| is_part_shown(part, victims, &accounts[part.account], selected))
}

/// Whether the filter picks any of a candidate's calls, or any throttled call of a victim during its incident.
/// `victims` has the account and caller of each victim of the finding.
fn is_part_shown(part: &Candidate, victims: &Set<(Sym, Sym)>, traffic: &Traffic, selected: &[bool]) -> bool {
    if part.slice.points(traffic).iter().any(|point| selected[point.label_set as usize]) {
        return true;
    }
    if victims.is_empty() {
        return false;
    }
    let is_throttled_victim = |point: &&DataPoint| {
        let is_throttled = traffic.is_throttled(point);
        is_throttled && part.span().contains(&point.at) && victims.contains(&(traffic.account, point.caller))
    };
    victims::bucket_of(traffic, part).iter().filter(is_throttled_victim).any(|point| selected[point.label_set as usize])
}

impl Analysis<'_> {
    /// The findings that a report lists: all but the suppressed ones after each account's first few. Budgets all stay.
    fn listed(&self) -> Vec<&Detected> {
        let mut suppressed_by_account: Map<usize, usize> = Map::default();
        let mut listed = Vec::new();
        for it in &self.detected {
            if it.finding.suppression.is_some() && it.finding.figures.budget.is_none() {
                let suppressed = suppressed_by_account.entry(it.parts[0].account).or_default();
                *suppressed += 1;
                if *suppressed > SUPPRESSED_LISTED {
                    continue;
                }
            }
            listed.push(it);
        }
        listed
    }

    fn notes(&self, findings_listed: usize) -> Vec<String> {
        let mut notes = [&self.dataset.notes[..], &self.unmatched].concat();
        if findings_listed < self.detected.len() {
            notes.push(not_alerting::unlisted(self.detected.len() - findings_listed));
        }
        // A temporary store was just read from files, whose own notes already say if the calls name no principal.
        if !self.analyzer.store.is_temporary() {
            notes.extend(self.dataset.notes_on_empty_dims(vec![Dim::Principal]));
        }
        notes.extend(self.analyzer.filter_note());
        notes
    }

    /// Builds the report. With `for_html_page`, it also has the breakdown that the HTML page needs.
    pub fn report(&self, for_html_page: bool) -> Result<Report> {
        let Analysis { dataset, analyzer, .. } = self;
        let listed = self.listed();
        let (mut accounts, breakdown) = aggregate::leaderboards(
            dataset,
            &self.accounts,
            &listed,
            &analyzer.filter,
            analyzer.thresholds,
            for_html_page,
        )?;
        let avoidable = analyzer.avoidable_by_account(dataset)?;
        for account in &mut accounts {
            account.avoidable_calls = avoidable.get(&[&*account.provider, &account.account]).copied().unwrap_or(0);
        }
        let has_an_account = |provider: &Provider| accounts.iter().any(|account| account.provider == provider.name());
        Ok(Report {
            window: dataset.scope.window,
            data_through: dataset.data_through,
            total_calls: dataset.total_calls(&analyzer.filter),
            avoidable_calls: accounts.iter().filter(|it| it.is_totalled).map(|it| it.avoidable_calls).sum(),
            waste_command: analyzer.redactor.apply(&analyzer.reproduce_args.waste(&analyzer.filter)),
            notes: self.notes(listed.len()),
            blind_spots: Provider::ALL
                .into_iter()
                .filter(has_an_account)
                .map(|provider| unknowns::blind_spot(provider).to_owned())
                .collect(),
            findings: listed.iter().map(|it| it.finding.clone()).collect(),
            callers: aggregate::callers_everywhere(dataset, &analyzer.filter)?,
            accounts,
            breakdown,
        })
    }
}
