//! Matches the findings of one pass to the entries of the alert state, and resolves the entries that are over.
//!
//! An entry is a [`Tracked`]: what earlier passes remember of a finding. A finding usually matches one entry, or none
//! if it is new. There are two other cases:
//! - Merge: findings that were announced separately turn out to have one cause. That finding matches all their entries,
//!   and takes the id of the first.
//! - Split: a finding of several culprits becomes several findings. Only one of them matches the old entry.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;

use super::alert_state::AlertState;
use super::alert_update::{AlertUpdate, PassContext};
use super::notifier::{Audience, Notifier};
use super::routed_part::{RoutedParts, routed_parts};
use super::status::{inherit, status};
use super::subject::Subject;
use super::tracked::{NewerData, Tracked, subjects_of};
use crate::detect::recovery::State;
use crate::figures::{Detected, short_hash};
use crate::model::{DAY, Finding, Map, Severity, Time, Window};
use crate::report::not_alerting;
use crate::traffic::Traffic;

/// A resolved finding is forgotten after this long, and is new if it returns.
const REMEMBERED_FOR: i64 = 90 * DAY;

fn indexes_by_account(entries: &[Tracked]) -> Map<String, BTreeSet<usize>> {
    let mut by_account: Map<String, BTreeSet<usize>> = Map::default();
    for (at, tracked) in entries.iter().enumerate() {
        for subject in tracked.subjects() {
            by_account.entry_ref(&subject.account).or_default().insert(at);
        }
    }
    by_account
}

/// From the start of a finding's earliest part to the end of its latest.
fn time_of_parts(Detected { parts, .. }: &Detected) -> Window {
    parts.iter().fold(parts[0].time, |time, part| time.hull(part.time))
}

/// Reconciles the findings of one pass with the entries of the alert state.
struct Reconciler<'a> {
    pass_context: &'a PassContext<'a>,
    entries: &'a mut Vec<Tracked>,
    /// By account, the indexes of the entries that a finding may be the same as.
    by_account: Map<String, BTreeSet<usize>>,
    /// Copies, from before this pass, of the open entries that have several culprits. Only these can split.
    multi_culprit_entries: Vec<Tracked>,
    /// The ids that the detector gave to findings with no suppression.
    raised_ids: BTreeSet<String>,
    /// The ids that a finding of this pass stands for.
    matched_ids: BTreeSet<String>,
    /// The matched ids whose finding is still going, and is not suppressed.
    active_ids: BTreeSet<String>,
    /// By matched id, the routes that have any of its calls.
    routed: Map<String, RoutedParts>,
    notifier: Notifier<'a>,
}

impl AlertState {
    /// Matches the findings to their entries, records the alerting ones, and resolves the entries that are over. Sets
    /// each finding's id and status, and gives what changed.
    pub(super) fn advance(&mut self, pass_context: &PassContext, detected: &mut [Detected]) -> Result<AlertUpdate> {
        let mut reconciler = self.begin(pass_context, detected);
        let min_severity = pass_context.receivers.iter().map(|it| it.min_severity).min().unwrap_or(Severity::Warning);
        for it in detected.iter_mut() {
            let subjects = subjects_of(pass_context.accounts, it);
            let matched_indexes = reconciler.match_entries(&mut it.finding, &subjects);
            if it.finding.is_alerting() && it.finding.severity >= min_severity {
                reconciler.track(it, subjects, &matched_indexes);
            }
            // A muted finding is not alerting, so `track` does not see it.
            for at in matched_indexes {
                reconciler.entries[at].muted = not_alerting::muted(&it.finding);
            }
        }
        reconciler.resolve(detected)?;
        Ok(reconciler.notifier.update)
    }

    /// Gives each finding the id that it was announced under. Unlike `advance`, it announces and resolves nothing.
    pub(super) fn assign_announced_ids(mut self, pass_context: &PassContext, detected: &mut [Detected]) {
        let mut reconciler = self.begin(pass_context, detected);
        for it in detected {
            let subjects = subjects_of(pass_context.accounts, it);
            reconciler.match_entries(&mut it.finding, &subjects);
        }
    }

    /// Forgets the resolved entries that were last seen long ago.
    fn forget_old_entries(&mut self, accounts: &[Traffic]) {
        // Age goes by the data and not the clock, or a finding in a source that has stalled would be new at every pass.
        let last_intervals = accounts.iter().filter_map(|it| it.timeline.intervals.last());
        let end_of_data = last_intervals.map(|interval| interval.end).max().unwrap_or_default();
        self.findings.retain(|tracked| tracked.is_open() || end_of_data - tracked.last_seen < REMEMBERED_FOR);
    }

    /// Starts a pass over the entries that are still remembered.
    fn begin<'a>(&'a mut self, pass_context: &'a PassContext, detected: &[Detected]) -> Reconciler<'a> {
        self.forget_old_entries(pass_context.accounts);
        let unsuppressed = detected.iter().filter(|it| it.finding.suppression.is_none());
        Reconciler {
            pass_context,
            by_account: indexes_by_account(&self.findings),
            multi_culprit_entries: self
                .findings
                .iter()
                .filter(|it| it.is_open() && !it.others.is_empty())
                .cloned()
                .collect(),
            entries: &mut self.findings,
            raised_ids: unsuppressed.map(|it| it.finding.id.clone()).collect(),
            matched_ids: BTreeSet::new(),
            active_ids: BTreeSet::new(),
            routed: Map::default(),
            notifier: Notifier::new(pass_context),
        }
    }
}

impl Reconciler<'_> {
    /// Sets the finding's id to the one that it was announced under, or else to an unused one. Marks its entries as
    /// matched, and records its end in them. Gives their indexes, with the one that gave the id first.
    fn match_entries(&mut self, finding: &mut Finding, subjects: &[Subject]) -> Vec<usize> {
        let indexes = self.entries_of(finding, subjects);
        finding.id = match indexes.first() {
            Some(&at) => self.entries[at].id.clone(),
            None => self.unused_id(finding),
        };
        self.mark_matched(finding, &indexes);
        if let Some(ended) = finding.ended {
            self.extend_last_seen(&indexes, ended);
        }
        indexes
    }

    /// Marks the ids of a finding and of its entries as matched, and as active if it is.
    fn mark_matched(&mut self, finding: &Finding, indexes: &[usize]) {
        let mut ids: Vec<String> = indexes.iter().map(|&at| self.entries[at].id.clone()).collect();
        ids.push(finding.id.clone());
        let has_ended = finding.ongoing == Some(false);
        if !has_ended && finding.suppression.is_none() {
            self.active_ids.extend(ids.clone());
        }
        self.matched_ids.extend(ids);
    }

    /// Moves `last_seen` of the open entries at `indexes` on to where their finding `ended`, since recovery is timed
    /// from `last_seen`. `track` cannot be left to do this: it skips a finding that is suppressed in this pass.
    fn extend_last_seen(&mut self, indexes: &[usize], ended: Time) {
        for &at in indexes {
            let entry = &mut self.entries[at];
            if entry.is_open() {
                entry.last_seen = entry.last_seen.max(ended);
            }
        }
    }

    /// The indexes of a finding's entries, open ones first. There may be several, if they were announced before they
    /// were known to be one cause.
    fn entries_of(&self, finding: &Finding, subjects: &[Subject]) -> Vec<usize> {
        let in_its_accounts: BTreeSet<usize> =
            finding.accounts.iter().filter_map(|account| self.by_account.get(account)).flatten().copied().collect();
        let mut indexes: Vec<usize> =
            in_its_accounts.into_iter().filter(|&at| self.is_entry_of(&self.entries[at], finding, subjects)).collect();
        indexes.sort_by_key(|&at| {
            let entry = &self.entries[at];
            let has_its_id = entry.id == finding.id;
            Reverse((entry.is_open(), has_its_id))
        });
        // Entries of budgets and limits are never merged.
        if finding.kind.is_budget_or_limit() {
            indexes.truncate(1);
        }
        indexes
    }

    /// Whether `entry` is of this finding, by its id or else by its cause. An entry is matched only once in a pass.
    fn is_entry_of(&self, entry: &Tracked, finding: &Finding, subjects: &[Subject]) -> bool {
        if self.matched_ids.contains(&entry.id) {
            return false;
        }
        if entry.id == finding.id {
            return true;
        }
        // An entry whose id was raised again belongs to the finding that has that id.
        let is_another_findings = self.raised_ids.contains(&entry.id);
        !is_another_findings && entry.is_same_cause(finding, subjects)
    }

    /// An id for a finding that has no entry: the detector's id, rehashed until it is free. The id may be taken because
    /// another finding was matched to an entry that has it, or because two hashes of only six hex digits collide.
    fn unused_id(&self, finding: &Finding) -> String {
        // An unmatched entry of the finding's own account does not block an id, since `track` replaces that entry.
        let is_of_another_account =
            |id: &String| self.entries.iter().any(|it| it.id == *id && !finding.accounts.contains(&it.subject.account));
        let mut id = finding.id.clone();
        while self.matched_ids.contains(&id) || is_of_another_account(&id) {
            id = short_hash(&[&id]);
        }
        id
    }

    /// Gives an alerting finding an up-to-date entry, and announces what has changed. Also copies the entry's status
    /// and `nights` (its rate on each day) to the finding. `matched_indexes` are from `match_entries`.
    fn track(&mut self, detected: &mut Detected, subjects: Vec<Subject>, matched_indexes: &[usize]) {
        let PassContext { accounts, receivers, .. } = self.pass_context;
        let routes = routed_parts(receivers, accounts, detected, &subjects);
        let announced_entries = self.announced_entries(&detected.finding, &subjects, matched_indexes);
        let Some(mut tracked) = self.build_entry(detected, subjects, &announced_entries, matched_indexes) else {
            return;
        };

        // `announce` may go on to resolve the entry, but the finding gets the status that is announced.
        let status = tracked.status;
        let audience = self.audience(&tracked, &routes, &announced_entries, matched_indexes);
        self.notifier.announce(&mut tracked, &detected.finding, &audience);
        detected.finding.status = Some(status);
        detected.finding.chart.nights = tracked.nights.clone();

        self.note_routes(matched_indexes, &tracked.id, routes);
        self.mark_merged(matched_indexes, &tracked.id, time_of_parts(detected).end);
        self.store_entry(tracked, matched_indexes);
    }

    /// A new entry for a finding. Its status comes from comparing the finding with `announced_entries`, and its history
    /// from the entry that it will replace. `None` if no part of the finding is a culprit's.
    fn build_entry(
        &self,
        detected: &Detected,
        subjects: Vec<Subject>,
        announced_entries: &[&Tracked],
        matched_indexes: &[usize],
    ) -> Option<Tracked> {
        let status = status(&detected.finding, &subjects, time_of_parts(detected), announced_entries);
        let mut tracked = Tracked::new(detected, subjects, self.pass_context.facts)?;
        tracked.status = status;
        let replaced = self.entry_replaced_by(&tracked, matched_indexes).map(|at| &self.entries[at]);
        inherit(&mut tracked, announced_entries, replaced);
        Some(tracked)
    }

    fn store_entry(&mut self, tracked: Tracked, matched_indexes: &[usize]) {
        match self.entry_replaced_by(&tracked, matched_indexes) {
            Some(at) => self.entries[at] = tracked,
            None => self.entries.push(tracked),
        }
    }

    /// Who is to hear of `tracked`, and who has heard of it already. `routes` are those that have any of its calls.
    fn audience(
        &self,
        tracked: &Tracked,
        routes: &RoutedParts,
        announced_entries: &[&Tracked],
        matched_indexes: &[usize],
    ) -> Audience {
        let open: Vec<&Tracked> = announced_entries.iter().copied().filter(|entry| entry.is_open()).collect();
        let mut audience = Audience::of(tracked, routes, &open, self.pass_context.receivers);
        let has_new_id = matched_indexes.is_empty();
        if has_new_id {
            // A `[[route]]` knows findings by id, so it must hear of this one even if it knows of the cause.
            audience.forget_notified_routes();
        }
        audience
    }

    /// The index of the entry that `tracked` takes the place of: the first that was matched, or else one with its id.
    fn entry_replaced_by(&self, tracked: &Tracked, indexes: &[usize]) -> Option<usize> {
        match indexes.first() {
            Some(&at) => Some(at),
            None => self.entries.iter().position(|it| it.id == tracked.id),
        }
    }

    /// The entries that record what was already announced of a finding. Usually these are its matched entries.
    fn announced_entries(&self, finding: &Finding, subjects: &[Subject], matched_indexes: &[usize]) -> Vec<&Tracked> {
        if !matched_indexes.is_empty() {
            return matched_indexes.iter().map(|&at| &self.entries[at]).collect();
        }
        // When a finding of several culprits splits, only one of the resulting findings matches the old entry. The
        // others were announced under that entry too, and must not seem new.
        let entry_before_split = self.multi_culprit_entries.iter().find(|it| it.is_same_cause(finding, subjects));
        Vec::from_iter(entry_before_split)
    }

    /// Notes a finding's `routes` under its `id` and under the ids of its open entries, where `resolve` looks them up.
    fn note_routes(&mut self, matched_indexes: &[usize], id: &str, routes: RoutedParts) {
        for &at in matched_indexes {
            let entry = &self.entries[at];
            if entry.is_open() {
                self.routed.insert(entry.id.clone(), routes.clone());
            }
        }
        self.routed.insert(id.to_owned(), routes);
    }

    /// Records in a finding's open entries that they go on under its `id`. This matters only if it matched several,
    /// since `store_entry` replaces the first. The others stay open, and each is later resolved under its own id.
    fn mark_merged(&mut self, matched_indexes: &[usize], id: &str, last_seen: Time) {
        for &at in matched_indexes {
            let entry = &mut self.entries[at];
            if entry.is_open() {
                entry.last_seen = last_seen;
                entry.merged_into = Some(id.to_owned());
            }
        }
    }

    /// Closes the open entries that newer data shows to be over or to have moved. An entry that stays open is still
    /// resolved for any route whose own part of it is over.
    fn resolve(&mut self, detected: &[Detected]) -> Result<()> {
        let PassContext { facts, accounts, thresholds, lookup, .. } = self.pass_context;
        let by_name = accounts.iter().map(|it| ([facts.shown(it.provider), facts.shown(it.account)], it)).collect();
        let newer = NewerData { accounts: by_name, thresholds, lookup: *lookup };
        let successors = self.successors(detected);
        // An entry is active if this pass found it going on, unsuppressed. It is matched if this pass found it at all.
        for tracked in self.entries.iter_mut().filter(|it| it.is_open() && !self.active_ids.contains(&it.id)) {
            let successor = successors.get(&[&*tracked.subject.account, &tracked.subject.operation]).copied();
            tracked.note_end_of_waste(&newer);
            let state = tracked.state(&newer)?;
            if state == State::Over {
                self.notifier.close(tracked, None);
            } else if state == State::Moved && successor.is_some() {
                // Calls that have moved are not fixed, so the entry is closed only because its successor reports them.
                self.notifier.close(tracked, successor);
            } else if !self.matched_ids.contains(&tracked.id) {
                // No finding of this pass shows it, so a note must.
                self.notifier.note_still_open(tracked);
            }
        }
        for tracked in self.entries.iter_mut().filter(|it| it.is_open()) {
            let routed = self.routed.get(&tracked.id);
            self.notifier.update_routed_parts(tracked, routed, &newer)?;
        }
        Ok(())
    }

    /// The id of the first active finding of each account and operation. It takes over from an entry whose calls moved.
    fn successors<'d>(&self, detected: &'d [Detected]) -> Map<[&'d str; 2], &'d str> {
        let mut successors = Map::default();
        for finding in detected.iter().map(|it| &it.finding).filter(|it| self.active_ids.contains(&it.id)) {
            for account in &finding.accounts {
                successors.entry([account.as_str(), finding.operation.as_str()]).or_insert(finding.id.as_str());
            }
        }
        successors
    }
}
