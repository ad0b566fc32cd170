//! The lifecycle of findings from pass to pass: new, ongoing, worse, changed, resolved, reopened; and who is
//! notified of each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;

use super::alert_state::AlertState;
use super::route::NOTIFY;
use super::routed_part::{Receiver, RoutedParts, address, routed_parts};
use super::subject::Subject;
use super::tracked::{NewerData, Tracked, subjects_of};
use crate::detect::Thresholds;
use crate::detect::recovery::State;
use crate::figures::{Detected, short_hash};
use crate::model::{DAY, Facts, Finding, Kind, Map, Notice, Severity, Status, Time, Window};
use crate::report::{not_alerting, notices};
use crate::traffic::{CallLookup, Traffic};

/// A finding is worse when its rate is this many times the one last announced.
const WORSE_FACTOR: f64 = 3.0;
/// A resolved finding is forgotten after this long, and is new if it returns.
const REMEMBERED_FOR: i64 = 90 * DAY;

/// What a pass needs to bring the alert state up to date.
pub struct PassContext<'a> {
    pub facts: &'a Facts,
    pub accounts: &'a [Traffic<'a>],
    pub receivers: &'a [Receiver],
    pub thresholds: &'a Thresholds,
    pub lookup: &'a dyn CallLookup,
    pub now: Time,
}

/// What one pass changed in the alert state, and who is to be notified.
#[derive(Default)]
pub struct AlertUpdate {
    pub changes: Vec<Notice>,
    /// Each notice with the name of its route. A route is also notified of an open finding that is only now routed to it.
    pub addressed: Vec<(String, Notice)>,
    /// A note for each open finding that could not be judged.
    pub still_open_notes: Vec<String>,
}

impl AlertUpdate {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.addressed.is_empty()
    }

    pub fn resolves(&self, id: &str) -> bool {
        self.changes.iter().any(|change| change.id == id && change.status == Status::Resolved)
    }

    /// Puts `changes` first, addressed to every route that has no filter. They are of sources, which no filter matches.
    pub fn prepend_source_changes(&mut self, changes: Vec<Notice>, receivers: &[Receiver]) {
        let routes: BTreeSet<&String> =
            receivers.iter().filter(|it| it.selected.is_none()).map(|it| &it.name).collect();
        let mut addressed = Vec::new();
        for change in &changes {
            addressed.extend(routes.iter().map(|route| (route.to_string(), change.clone())));
        }
        self.addressed.splice(..0, addressed);
        self.changes.splice(..0, changes);
    }
}

/// Whether a finding is new, ongoing, worse, changed, reopened or still resolved. `known` are the entries that were
/// announced for its cause, open ones first, and `time` spans all of its parts.
fn status(finding: &Finding, subjects: &[Subject], time: Window, known: &[&Tracked]) -> Status {
    let Some(main_entry) = known.first() else { return Status::New };
    let open: Vec<&Tracked> = known.iter().copied().filter(|it| it.is_open()).collect();
    if open.is_empty() {
        return if has_returned(finding, time, main_entry) { Status::Reopened } else { Status::Resolved };
    }
    // One that has ended stays ongoing here. `Reconciler::resolve` decides when its entry is closed.
    if finding.ongoing == Some(false) {
        return Status::Ongoing;
    }
    let announced_rate: f64 = open.iter().map(|it| it.per_hour).sum();
    let is_faster = finding.kind != Kind::Silence && finding.worst_per_hour() >= WORSE_FACTOR * announced_rate;
    let is_more_severe = open.iter().all(|it| finding.severity > it.severity);
    if is_more_severe || is_faster {
        return Status::Worse;
    }
    let has_lost_its_mute = open.iter().any(|entry| entry.has_lost_its_mute(finding));
    if has_lost_its_mute || Tracked::is_changed(&open, finding, subjects) { Status::Changed } else { Status::Ongoing }
}

/// Whether a finding began, or is still going, after its `resolved` entry was last seen.
fn has_returned(finding: &Finding, time: Window, resolved: &Tracked) -> bool {
    // A finding with no times covers its whole window, clean nights included.
    let began = finding.onset.or(finding.ended).unwrap_or(time.start);
    let is_still_going = finding.ongoing == Some(true) && time.end > resolved.last_seen;
    began > resolved.last_seen || is_still_going
}

/// Gives a new entry the past of the `known` entries of its cause, and of the entry that it has `replaced`.
fn inherit(tracked: &mut Tracked, known: &[&Tracked], replaced: Option<&Tracked>) {
    // "Worse" is measured from what was last announced, so that a slow climb reaches it too.
    let announces_new_level = matches!(tracked.status, Status::New | Status::Worse | Status::Reopened);
    if !announces_new_level && let Some(last_announced) = known.first() {
        tracked.severity = last_announced.severity;
        tracked.per_hour = last_announced.per_hour;
    }
    for entry in known.iter().filter(|entry| entry.is_open()) {
        tracked.inherit_announced_values(entry);
    }
    if let Some(earlier) = replaced {
        tracked.take_over_from(earlier);
        if earlier.is_open() {
            tracked.notified.extend(earlier.notified.clone());
        }
    }
}

/// The routes to which a finding is not new, going by the `open` entries of its cause.
fn routes_already_notified(open: &[&Tracked], has_own_entry: bool) -> BTreeSet<String> {
    let mut routes: BTreeSet<String> = open.iter().flat_map(|it| it.notified.keys().cloned()).collect();
    if !has_own_entry {
        // This may be a piece of a cause that fell apart. Routes go by the id, so its new id is new to them.
        routes.retain(|route| route == NOTIFY);
    }
    routes
}

fn indexes_by_account(entries: &[Tracked]) -> Map<String, BTreeSet<usize>> {
    let mut by_account: Map<String, BTreeSet<usize>> = Map::default();
    for (at, tracked) in entries.iter().enumerate() {
        for subject in tracked.subjects() {
            by_account.entry_ref(&subject.account).or_default().insert(at);
        }
    }
    by_account
}

/// Resolves an entry, and notifies every route that knows of it. `successor` is the id of the finding that has its
/// calls now, if they have only moved.
fn close(tracked: &mut Tracked, successor: Option<&str>, pass_context: &PassContext, update: &mut AlertUpdate) {
    let directory = &pass_context.facts.directory;
    tracked.status = Status::Resolved;
    let summary = notices::resolved(&tracked.last_known(directory), successor);
    let notice = tracked.notice(summary, directory, pass_context.now);
    tracked.record(&notice);
    for (route, routed_part) in &tracked.notified {
        update.addressed.push((route.clone(), address(&notice, routed_part.as_ref(), directory)));
    }
    update.changes.push(notice);
}

/// Reconciles the findings of one pass with the entries of the alert state.
struct Reconciler<'a> {
    pass_context: &'a PassContext<'a>,
    entries: &'a mut Vec<Tracked>,
    /// By account, the indexes of the entries that a finding may be the same as.
    by_account: Map<String, BTreeSet<usize>>,
    /// The open causes of several culprits, as they were before this pass.
    shared_causes: Vec<Tracked>,
    /// The ids that the detector gave to findings with no suppression.
    raised_ids: BTreeSet<String>,
    /// The ids that a finding of this pass stands for.
    matched: BTreeSet<String>,
    /// The matched ids whose finding is still going, and is not suppressed.
    active: BTreeSet<String>,
    /// By matched id, the routes that have any of its calls.
    routed: Map<String, RoutedParts>,
    update: AlertUpdate,
}

impl AlertState {
    /// Matches the findings to their entries, records the alerting ones, and resolves the entries that are over. Sets
    /// each finding's id and status, and gives what changed.
    pub(super) fn advance(&mut self, pass_context: &PassContext, detected: &mut [Detected]) -> Result<AlertUpdate> {
        let mut reconciler = self.begin(pass_context, detected);
        let min_severity = pass_context.receivers.iter().map(|it| it.min_severity).min().unwrap_or(Severity::Warning);
        for it in detected.iter_mut() {
            let subjects = subjects_of(pass_context.accounts, it);
            let entry_indexes = reconciler.match_entries(&mut it.finding, &subjects);
            if it.finding.is_alerting() && it.finding.severity >= min_severity {
                reconciler.track(it, subjects, &entry_indexes);
            }
            // A muted finding is not alerting, so `track` does not see it.
            for at in entry_indexes {
                reconciler.entries[at].muted = not_alerting::muted(&it.finding);
            }
        }
        reconciler.resolve(detected)?;
        Ok(reconciler.update)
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
            shared_causes: self.findings.iter().filter(|it| it.is_open() && !it.others.is_empty()).cloned().collect(),
            entries: &mut self.findings,
            raised_ids: unsuppressed.map(|it| it.finding.id.clone()).collect(),
            matched: BTreeSet::new(),
            active: BTreeSet::new(),
            routed: Map::default(),
            update: AlertUpdate::default(),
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
            self.active.extend(ids.clone());
        }
        self.matched.extend(ids);
    }

    /// Moves `last_seen` of the open entries at `indexes` on to where their finding `ended`. It may have gone on since
    /// the last pass and be suppressed now that it is over. Its recovery starts there.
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
        if finding.kind.is_level() {
            indexes.truncate(1);
        }
        indexes
    }

    /// Whether `entry` is of this finding, by its id or else by its cause. An entry is matched only once in a pass.
    fn is_entry_of(&self, entry: &Tracked, finding: &Finding, subjects: &[Subject]) -> bool {
        if self.matched.contains(&entry.id) {
            return false;
        }
        if entry.id == finding.id {
            return true;
        }
        // An entry whose id was raised again belongs to the finding that has that id.
        let is_another_findings = self.raised_ids.contains(&entry.id);
        !is_another_findings && entry.is_same_cause(finding, subjects)
    }

    /// An id for a finding that has no entry. An earlier finding may have inherited the id that this one was given, or
    /// six digits may collide.
    fn unused_id(&self, finding: &Finding) -> String {
        let is_of_another_account =
            |id: &String| self.entries.iter().any(|it| it.id == *id && !finding.accounts.contains(&it.subject.account));
        let mut id = finding.id.clone();
        while self.matched.contains(&id) || is_of_another_account(&id) {
            id = short_hash(&[&id]);
        }
        id
    }

    /// Writes an alerting finding's entry, announces what has changed, and gives the finding its status and its earlier
    /// nights. `indexes` are those of its earlier entries, which are merged into the new one.
    fn track(&mut self, detected: &mut Detected, subjects: Vec<Subject>, indexes: &[usize]) {
        let PassContext { facts, accounts, receivers, .. } = self.pass_context;
        let Detected { finding, parts, .. } = &*detected;
        let time = parts.iter().fold(parts[0].time, |time, part| time.hull(part.time));
        let known = self.known_entries(finding, &subjects, indexes);
        let status = status(finding, &subjects, time, &known);
        let routed_parts = routed_parts(receivers, accounts, detected, &subjects);

        let Some(mut tracked) = Tracked::new(detected, subjects, facts) else { return };
        tracked.status = status;
        let replaced = self.entry_replaced_by(&tracked, indexes);
        inherit(&mut tracked, &known, replaced.map(|at| &self.entries[at]));

        let open: Vec<&Tracked> = known.iter().copied().filter(|entry| entry.is_open()).collect();
        let has_own_entry = !indexes.is_empty();
        let already_notified = routes_already_notified(&open, has_own_entry);
        let mut recipients = self.earlier_recipients(&tracked, &open);
        recipients.extend(routed_parts.clone());
        self.announce(&mut tracked, finding, &recipients, &already_notified);

        detected.finding.status = Some(status);
        detected.finding.chart.nights = tracked.nights.clone();
        self.merge(indexes, &tracked.id, time.end, routed_parts);
        match replaced {
            Some(at) => self.entries[at] = tracked,
            None => self.entries.push(tracked),
        }
    }

    /// The index of the entry that `tracked` takes the place of: the first that was matched, or else one with its id.
    fn entry_replaced_by(&self, tracked: &Tracked, indexes: &[usize]) -> Option<usize> {
        match indexes.first() {
            Some(&at) => Some(at),
            None => self.entries.iter().position(|it| it.id == tracked.id),
        }
    }

    /// The entries at `indexes`, which say what was announced of a finding. When a cause falls apart, one piece keeps
    /// its entry. The other pieces have no `indexes`, and get the whole cause's entry so as not to seem new.
    fn known_entries(&self, finding: &Finding, subjects: &[Subject], indexes: &[usize]) -> Vec<&Tracked> {
        match indexes {
            [] => Vec::from_iter(self.shared_causes.iter().find(|it| it.is_same_cause(finding, subjects))),
            _ => indexes.iter().map(|&at| &self.entries[at]).collect(),
        }
    }

    /// The routes that were notified earlier, and that go on being notified even if none of the finding's calls are
    /// routed to them. `open` are the open entries of its cause.
    fn earlier_recipients(&self, tracked: &Tracked, open: &[&Tracked]) -> RoutedParts {
        let mut recipients = RoutedParts::new();
        // Routes that were told only of throttling now learn of its culprit.
        if tracked.kind != Kind::Throttling {
            for entry in open.iter().filter(|entry| entry.kind == Kind::Throttling) {
                recipients.extend(entry.notified.keys().map(|route| (route.clone(), None)));
            }
        }
        // Another process may have routes that this one's config lacks.
        for (route, routed_part) in &tracked.notified {
            if self.pass_context.receivers.iter().all(|receiver| receiver.name != *route) {
                recipients.insert(route.clone(), routed_part.clone());
            }
        }
        recipients
    }

    /// Marks the open entries at `indexes` as merged into the finding `id`, and notes its routes under each of the ids.
    fn merge(&mut self, indexes: &[usize], id: &str, last_seen: Time, routed_parts: RoutedParts) {
        for &at in indexes {
            let entry = &mut self.entries[at];
            if entry.is_open() {
                entry.last_seen = last_seen;
                entry.merged_into = Some(id.to_owned());
                self.routed.insert(entry.id.clone(), routed_parts.clone());
            }
        }
        self.routed.insert(id.to_owned(), routed_parts);
    }

    /// Addresses a change to all `recipients`, and records it in `tracked`. To one that was not `already_notified`,
    /// even an ongoing finding is new. A finding that is announced when it is already over is resolved at once.
    fn announce(
        &mut self,
        tracked: &mut Tracked,
        finding: &Finding,
        recipients: &RoutedParts,
        already_notified: &BTreeSet<String>,
    ) {
        let PassContext { facts, now, .. } = self.pass_context;
        let status = tracked.status;
        let already_over = finding.ongoing == Some(false);
        let has_nothing_to_tell = status == Status::Resolved || (status == Status::Ongoing && already_over);
        if has_nothing_to_tell {
            return;
        }
        let is_change = status != Status::Ongoing;
        let notice = Notice {
            already_over,
            severity: Some(finding.severity),
            why_it_began: tracked.why_it_began.clone(),
            fix: tracked.fix.clone(),
            ..tracked.notice(notices::raised(finding), &facts.directory, *now)
        };
        for (route, routed_part) in recipients {
            let is_first_notice = !already_notified.contains(route);
            if is_change || is_first_notice {
                let mut addressed = address(&notice, routed_part.as_ref(), &facts.directory);
                addressed.status = if is_first_notice && status != Status::Reopened { Status::New } else { status };
                self.update.addressed.push((route.clone(), addressed));
                tracked.notified.insert(route.clone(), routed_part.clone());
                if route != NOTIFY {
                    tracked.routed_at = Some(*now);
                }
            } else if route == NOTIFY {
                // `[notify]` is noted even if nothing is sent, as it may know of this cause under another id.
                tracked.notified.insert(route.clone(), routed_part.clone());
            }
        }
        if is_change {
            tracked.record(&notice);
            tracked.status = if already_over { Status::Resolved } else { status };
            self.update.changes.push(notice);
        }
    }

    /// Closes the open entries that newer data shows to be over or to have moved, and then the routes' parts that are
    /// over in the others.
    fn resolve(&mut self, detected: &[Detected]) -> Result<()> {
        let PassContext { facts, accounts, thresholds, lookup, .. } = self.pass_context;
        let by_name = accounts.iter().map(|it| ([facts.shown(it.provider), facts.shown(it.account)], it)).collect();
        let newer = NewerData { accounts: by_name, thresholds, lookup: *lookup };
        let successors = self.successors(detected);
        for tracked in self.entries.iter_mut().filter(|it| it.is_open() && !self.active.contains(&it.id)) {
            let successor = successors.get(&[&*tracked.subject.account, &tracked.subject.operation]).copied();
            tracked.note_end_of_waste(&newer);
            let state = tracked.state(&newer)?;
            if state == State::Over {
                close(tracked, None, self.pass_context, &mut self.update);
            } else if state == State::Moved && successor.is_some() {
                // Calls that have moved are not fixed, so a finding must go on reporting them.
                close(tracked, successor, self.pass_context, &mut self.update);
            } else if !self.matched.contains(&tracked.id) {
                // No finding of this pass shows it, so a note must.
                self.update.still_open_notes.push(notices::still_open(&tracked.last_known(&facts.directory)));
            }
        }
        self.resolve_routed_parts(&newer)
    }

    /// The id of the first active finding of each account and operation. It takes over from an entry whose calls moved.
    fn successors<'d>(&self, detected: &'d [Detected]) -> Map<[&'d str; 2], &'d str> {
        let mut successors = Map::default();
        for finding in detected.iter().map(|it| &it.finding).filter(|it| self.active.contains(&it.id)) {
            for account in &finding.accounts {
                successors.entry([account.as_str(), finding.operation.as_str()]).or_insert(finding.id.as_str());
            }
        }
        successors
    }

    /// Updates each notified route's part of an open finding. A route whose own part is over is sent a resolution,
    /// although the rest of the cause goes on.
    fn resolve_routed_parts(&mut self, newer: &NewerData) -> Result<()> {
        let PassContext { facts, now, .. } = self.pass_context;
        for tracked in self.entries.iter_mut().filter(|it| it.is_open()) {
            let routed_in_this_pass = self.routed.get(&tracked.id);
            // Each route is put back, unless its part is over.
            for (route, routed_part) in std::mem::take(&mut tracked.notified) {
                if let Some(renewed) = routed_in_this_pass.and_then(|routed_parts| routed_parts.get(&route)) {
                    tracked.notified.insert(route, renewed.clone());
                } else if let Some(part) = &routed_part
                    && tracked.state_of(&part.subject, part.last_seen, newer)? == State::Over
                {
                    let summary = notices::partly_resolved(&tracked.last_known(&facts.directory));
                    let notice = Notice { status: Status::Resolved, ..tracked.notice(summary, &facts.directory, *now) };
                    self.update.addressed.push((route, address(&notice, Some(part), &facts.directory)));
                } else {
                    tracked.notified.insert(route, routed_part);
                }
            }
        }
        Ok(())
    }
}
