//! A finding as it is remembered from pass to pass.
//!
//! A night is one day's sighting of a finding: where the data that showed it ended (`through`), and its rate then.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::route::NOTIFY_TABLE_ROUTE;
use super::routed_part::{RoutedParts, WHOLE_FINDING};
use super::subject::Subject;
use crate::detect::Thresholds;
use crate::detect::recovery::State;
use crate::figures::Detected;
use crate::model::evidence::Night;
use crate::model::findings::{Announcement, DigestEntry};
use crate::model::{
    DAY, Dim, Directory, Facts, Finding, HOUR, Kind, Map, Notice, Severity, Status, Time, UNKNOWN, Window, name_of,
};
use crate::redact::{Redactor, is_pseudonym};
use crate::report::notices::LastKnownFinding;
use crate::report::summary::summary;
use crate::report::{fix, trigger};
use crate::traffic::{CallLookup, Traffic};

/// Enough for a chart of a quarter, and a bound on the alert state.
const NIGHTS_KEPT: usize = 90;
const ANNOUNCEMENTS_KEPT: usize = 50;
/// Another value of one of these is another culprit.
const CULPRIT_DIMS: [Dim; 5] = [Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::ShortAgent];

/// Alert states of format 1 have none of the fields that have a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tracked {
    pub id: String,
    pub(super) status: Status,
    pub(super) kind: Kind,
    pub(super) provider: String,
    #[serde(flatten)]
    pub(super) subject: Subject,
    /// The other culprits of the same cause. It is over when all of them are.
    #[serde(default)]
    pub(super) others: Vec<Subject>,
    #[serde(default)]
    budget: Option<String>,
    /// As last announced.
    pub(super) severity: Severity,
    pub(super) per_hour: f64,
    /// The end of the last data that showed it, and its rate then.
    pub(super) last_seen: Time,
    #[serde(default)]
    latest_per_hour: Option<f64>,
    #[serde(default)]
    pub(super) onset: Option<Time>,
    #[serde(default)]
    summary: Option<String>,
    #[serde(default)]
    pub(super) why_it_began: Option<String>,
    #[serde(default)]
    pub(super) fix: Option<String>,
    #[serde(default)]
    teams: Vec<String>,
    #[serde(default)]
    pub(super) muted: Option<String>,
    /// The last mute's ceiling that it was announced to have passed.
    #[serde(rename = "passed_ceiling", default)]
    exceeded_mute_ceiling: Option<f64>,
    #[serde(default)]
    redacted: bool,
    /// The id that it goes on under, if it was announced apart from the rest of its cause.
    #[serde(default)]
    pub(super) merged_into: Option<String>,
    /// A subject for each account that the finding has left.
    #[serde(rename = "former", default)]
    former_subjects: Vec<Subject>,
    /// The errors and culprits that have been announced since it opened. Each is announced only once.
    #[serde(rename = "said", default)]
    pub(super) announced_values: Option<BTreeMap<Dim, BTreeSet<String>>>,
    /// The routes that were notified since it opened.
    #[serde(rename = "told", default = "only_notify_route")]
    pub(super) notified: RoutedParts,
    /// When a route other than `[notify]` was last notified.
    #[serde(default)]
    pub(super) routed_at: Option<Time>,
    #[serde(default)]
    pub(super) history: Vec<Announcement>,
    #[serde(default)]
    pub(super) nights: Vec<Night>,
}

/// What tells whether a finding is over.
pub(super) struct NewerData<'a> {
    /// By their shown provider and name.
    pub accounts: Map<[&'a str; 2], &'a Traffic<'a>>,
    pub thresholds: &'a Thresholds,
    pub lookup: &'a dyn CallLookup,
}

fn only_notify_route() -> RoutedParts {
    [(NOTIFY_TABLE_ROUTE.to_owned(), WHOLE_FINDING)].into()
}

/// The values whose change is announced: a finding's culprit and its error. The error is left out if most calls are
/// throttled, because any runaway loop ends up throttled, which is not news.
fn culprit_and_error(finding: &Finding) -> impl Iterator<Item = (Dim, &String)> {
    let is_mostly_throttled = finding.throttled * 2 > finding.calls;
    let error = if is_mostly_throttled { None } else { finding.error.as_ref() };
    let culprit = CULPRIT_DIMS.into_iter().filter_map(|dim| Some((dim, finding.culprit.get(&dim)?)));
    culprit.chain(error.map(|error| (Dim::Error, error)))
}

fn keep_last<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}

/// A subject for each part of a cause.
pub(super) fn subjects_of(accounts: &[Traffic], Detected { finding, parts, .. }: &Detected) -> Vec<Subject> {
    let is_only_part = parts.len() == 1;
    parts.iter().map(|it| Subject::of(&accounts[it.account], it, finding, is_only_part)).collect()
}

impl Tracked {
    /// An entry for a finding, as if it were new and nobody had been notified. `subjects` has one for each part.
    /// `None` if no part is a culprit's.
    pub(super) fn new(
        Detected { finding, parts, .. }: &Detected,
        subjects: Vec<Subject>,
        facts: &Facts,
    ) -> Option<Self> {
        let mut culprits =
            subjects.into_iter().zip(parts).filter(|(_, part)| part.is_culprit()).map(|(subject, _)| subject);
        let last_seen = parts.iter().map(|part| part.time.end).max()?;
        Some(Tracked {
            id: finding.id.clone(),
            status: Status::New,
            kind: finding.kind,
            provider: finding.provider.clone(),
            subject: culprits.next()?,
            others: culprits.collect(),
            budget: finding.figures.budget.as_ref().map(|budget| budget.name.clone()),
            severity: finding.severity,
            per_hour: finding.worst_per_hour(),
            last_seen,
            latest_per_hour: Some(finding.latest_per_hour),
            onset: finding.onset,
            summary: Some(summary(finding)),
            why_it_began: trigger::began_after(finding),
            fix: fix::of(finding),
            teams: finding.teams.clone(),
            muted: None,
            exceeded_mute_ceiling: finding.mute.as_ref().and_then(|mute| mute.exceeded),
            redacted: facts.is_redacted(),
            merged_into: None,
            former_subjects: Vec::new(),
            announced_values: Some(
                culprit_and_error(finding).map(|(dim, value)| (dim, [value.clone()].into())).collect(),
            ),
            notified: RoutedParts::new(),
            routed_at: None,
            history: Vec::new(),
            nights: vec![Night { through: last_seen, per_hour: finding.latest_per_hour }],
        })
    }

    pub(super) fn is_open(&self) -> bool {
        self.status != Status::Resolved
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &Subject> {
        [&self.subject].into_iter().chain(&self.others)
    }

    /// Takes over the past of the entry that it replaces.
    pub(super) fn take_over_from(&mut self, earlier: &Tracked) {
        // One night is kept for each day, and this entry already has the newest for its last day.
        let start_of_last_day = self.last_seen.floor(DAY);
        let earlier_nights = earlier.nights.iter().copied().filter(|night| night.through < start_of_last_day);
        self.nights.splice(..0, earlier_nights);
        keep_last(&mut self.nights, NIGHTS_KEPT);
        self.history = earlier.history.clone();
        self.routed_at = earlier.routed_at;

        // The rest describes one incident, so a new incident does not inherit it.
        let is_new_incident = matches!(self.status, Status::New | Status::Reopened);
        if is_new_incident {
            self.former_subjects = Vec::new();
            return;
        }
        self.former_subjects = self.subjects_in_accounts_left(earlier);
        self.exceeded_mute_ceiling = self.exceeded_mute_ceiling.or(earlier.exceeded_mute_ceiling);
        self.keep_pruned_trigger(earlier);
    }

    /// Keeps the trigger of `earlier`, and its fix, if the calls that showed it have since been pruned.
    fn keep_pruned_trigger(&mut self, earlier: &Tracked) {
        let has_lost_trigger = self.why_it_began.is_none() && earlier.why_it_began.is_some();
        // Without those calls, the onset is known only to the hour.
        let is_same_onset = self.onset.zip(earlier.onset).is_some_and(|(now, then)| (now - then).abs() <= HOUR);
        if has_lost_trigger && is_same_onset {
            self.why_it_began = earlier.why_it_began.clone();
            self.fix = earlier.fix.clone();
        }
    }

    /// A subject for each account that `earlier` has or had, and that this entry does not have.
    fn subjects_in_accounts_left(&self, earlier: &Tracked) -> Vec<Subject> {
        let mut seen_accounts: BTreeSet<&String> = self.subjects().map(|subject| &subject.account).collect();
        let mut left = Vec::new();
        for subject in earlier.subjects().chain(&earlier.former_subjects) {
            if seen_accounts.insert(&subject.account) {
                left.push(subject.clone());
            }
        }
        left
    }

    /// When the present incident was first seen: the end of the data on its first night.
    pub(super) fn first_seen(&self) -> Option<Time> {
        // `nights` also has those of earlier incidents. They come before the onset or, if that is not known, before
        // the entry was last resolved.
        let last_resolved = self.history.iter().rfind(|it| it.status == Status::Resolved).map(|it| it.at);
        let mut ends_of_data = self.nights.iter().map(|night| night.through);
        match self.onset.or(last_resolved) {
            Some(cutoff) => ends_of_data.find(|end| *end > cutoff),
            None => ends_of_data.next(),
        }
    }

    /// Adds the errors and culprits that were announced under `earlier`, so that they are not announced again.
    pub(super) fn inherit_announced_values(&mut self, earlier: &Tracked) {
        for (dim, values) in earlier.announced_values.iter().flatten() {
            self.announced_values.get_or_insert_default().entry(*dim).or_default().extend(values.iter().cloned());
        }
    }

    /// Whether it was muted at the last pass, and that mute has now lapsed. A ceiling counts only once, since a rate
    /// may hover around it.
    pub(super) fn has_lost_its_mute(&self, finding: &Finding) -> bool {
        let Some(mute) = &finding.mute else { return false };
        let is_newly_above_ceiling = mute.exceeded.is_some() && mute.exceeded != self.exceeded_mute_ceiling;
        self.muted.is_some() && (mute.expired || is_newly_above_ceiling)
    }

    /// The values of `dim` that have been announced since it opened.
    fn announced_values_of(&self, dim: Dim) -> impl Iterator<Item = &String> {
        let values = self.announced_values.as_ref().and_then(|by_dim| by_dim.get(&dim));
        values.into_iter().flatten()
    }

    /// Whether `finding` has an error or a culprit that none of `open` was announced with. A culprit that is only known
    /// more narrowly, or by another name, is the same. `subjects` are those of `finding`.
    pub(super) fn is_changed(open: &[&Tracked], finding: &Finding, subjects: &[Subject]) -> bool {
        // An entry of format 1 does not record what was announced, so no change can be told.
        if open.iter().any(|entry| entry.announced_values.is_none()) {
            return false;
        }
        for (dim, value) in culprit_and_error(finding) {
            let was_announced =
                open.iter().flat_map(|entry| entry.announced_values_of(dim)).any(|known| known == value);
            if !was_announced && Tracked::is_new_value_worth_announcing(dim, open, subjects) {
                return true;
            }
        }
        false
    }

    /// Whether a finding with these `subjects` is announced again for a value of `dim` that its `open` entries lack.
    /// Another error or another culprit is news. The same culprit, renamed or known more narrowly, is not.
    fn is_new_value_worth_announcing(dim: Dim, open: &[&Tracked], subjects: &[Subject]) -> bool {
        if dim == Dim::Error {
            return true;
        }
        let had_value_of = |dim: Dim| open.iter().any(|entry| entry.announced_values_of(dim).next().is_some());
        let had_culprit = CULPRIT_DIMS.into_iter().any(had_value_of);
        if !had_culprit {
            // Throttling was announced with nobody to blame, so its culprit is news. Any other kind is only narrowed.
            return open.iter().all(|entry| entry.kind == Kind::Throttling);
        }
        let has_same_fingerprint =
            |earlier: &Subject| subjects.iter().any(|subject| earlier.shares_fingerprint(subject));
        let is_renamed_caller =
            dim == Dim::Caller && open.iter().flat_map(|it| it.subjects()).any(has_same_fingerprint);
        if is_renamed_caller {
            return false;
        }
        // A second value of `dim` is another culprit. A first, such as a session of a known caller, only narrows it.
        had_value_of(dim)
    }

    /// Whether `finding` is this entry's cause, whatever its id. `subjects` are those of `finding`.
    pub(super) fn is_same_cause(&self, finding: &Finding, subjects: &[Subject]) -> bool {
        if self.is_explained_by(finding) || self.is_same_throttling(finding) {
            return true;
        }
        // A finding that began before a resolved entry was last seen is still the same incident.
        let counts_as_open = self.is_open() || finding.onset.is_some_and(|onset| onset < self.last_seen);
        let is_in_finding = |ours: &Subject| {
            subjects.iter().any(|theirs| ours.is_same_culprit(theirs, &finding.operations, counts_as_open))
        };
        self.is_same_kind(finding) && self.subjects().any(is_in_finding)
    }

    /// Whether this is throttling whose culprit the finding names. A culprit's logs may come after its victims'.
    fn is_explained_by(&self, finding: &Finding) -> bool {
        self.kind == Kind::Throttling
            && self.is_open()
            && (finding.kind.is_excess() || finding.kind == Kind::Waste)
            && finding.victims.iter().any(|victim| victim.account == self.subject.account)
            && finding.operations.contains(&self.subject.operation)
    }

    /// Whether both are throttling of the same operation in the same account and region. Callers are not compared,
    /// since who is throttled varies from night to night.
    fn is_same_throttling(&self, finding: &Finding) -> bool {
        self.kind == Kind::Throttling
            && finding.kind == Kind::Throttling
            && self.subject.account == finding.account
            && self.subject.region == finding.region
            && finding.operations.contains(&self.subject.operation)
    }

    /// Whether both are the same kind of trouble at one provider, and about the same limit or budget if there is one.
    fn is_same_kind(&self, finding: &Finding) -> bool {
        let budget = finding.figures.budget.as_ref().map(|budget| &budget.name);
        let kinds_agree = self.kind == finding.kind || (self.kind.is_excess() && finding.kind.is_excess());
        let is_another_limit = self.kind == Kind::Limit && self.subject.region != finding.region;
        let is_another_budget = self.budget.as_ref().is_some_and(|name| Some(name) != budget);
        self.provider == finding.provider && kinds_agree && !is_another_limit && !is_another_budget
    }

    /// What `newer` data shows of the finding. It is over only when it is over for every culprit.
    pub(super) fn state(&self, newer: &NewerData) -> Result<State> {
        let mut least_recovered = State::Over;
        for subject in self.subjects() {
            least_recovered = least_recovered.max(self.state_of(subject, self.last_seen, newer)?);
        }
        Ok(least_recovered)
    }

    /// Moves `last_seen` on to where its avoidable calls stopped, if it is waste.
    pub(super) fn note_end_of_waste(&mut self, newer: &NewerData) {
        if self.kind != Kind::Waste {
            return;
        }
        let seen_until = |subject: &Subject| {
            let traffic = newer.accounts.get(&[&*self.provider, &subject.account])?;
            subject.as_last_seen(self.kind, self.per_hour, self.last_seen).waste_seen_until(traffic)
        };
        if let Some(end_of_waste) = self.subjects().filter_map(seen_until).max() {
            self.last_seen = self.last_seen.max(end_of_waste);
        }
    }

    /// What `newer` data shows of one culprit since `last_seen`. It stays open if its account has no data.
    pub(super) fn state_of(&self, subject: &Subject, last_seen: Time, newer: &NewerData) -> Result<State> {
        let Some(traffic) = newer.accounts.get(&[&*self.provider, &subject.account]) else { return Ok(State::Open) };
        subject.as_last_seen(self.kind, self.per_hour, last_seen).state(traffic, newer.thresholds, newer.lookup)
    }

    /// Whether it has pseudonyms for names. Alert states of format 1 do not say, but their accounts show it.
    pub fn is_redacted(&self) -> bool {
        self.redacted || is_pseudonym(&self.subject.account)
    }

    /// Whether the `selected` label sets have any of its culprits' calls, even in an account that it has left.
    pub(super) fn has_selected_calls(&self, facts: &Facts, selected: &[bool]) -> bool {
        for (label_set, &is_selected) in facts.label_sets.iter().zip(selected) {
            if is_selected && self.subjects().chain(&self.former_subjects).any(|it| it.covers(facts, label_set)) {
                return true;
            }
        }
        false
    }

    /// Which label sets are its culprits' calls of their main operations, by their numbers.
    pub(super) fn select_label_sets(&self, facts: &Facts) -> Vec<bool> {
        facts.label_sets.iter().map(|label_set| self.subjects().any(|it| it.covers(facts, label_set))).collect()
    }

    /// What `report` needs to word a finding from its entry alone.
    pub(super) fn last_known(&self, directory: &Directory) -> LastKnownFinding<'_> {
        let Tracked { id, kind, subject, last_seen, latest_per_hour, .. } = self;
        LastKnownFinding {
            id,
            kind: *kind,
            account: &subject.account,
            account_name: directory.name(&subject.account),
            operation: &subject.operation,
            who: name_of(&subject.culprit),
            others: self.others.len(),
            last_seen: *last_seen,
            latest_per_hour: *latest_per_hour,
        }
    }

    pub(super) fn notice(&self, summary: String, directory: &Directory, at: Time) -> Notice {
        Notice {
            severity: Some(self.severity),
            account: Some(self.subject.account.clone()),
            account_name: directory.name(&self.subject.account),
            team: self.teams.first().cloned(),
            ..Notice::of_source(self.status, &self.id, summary, at)
        }
    }

    pub(super) fn record(&mut self, Notice { at, status, summary, .. }: &Notice) {
        self.history.push(Announcement { at: *at, status: *status, severity: self.severity, summary: summary.clone() });
        keep_last(&mut self.history, ANNOUNCEMENTS_KEPT);
    }

    /// Tells `redactor` to hide the entry's names, which may no longer be in the data that it learns from. A culprit
    /// that is not in `facts` is taken for a person.
    pub(super) fn add_names_to(&self, redactor: &Redactor, facts: &Facts) {
        let routed_parts = || self.notified.values().flatten();
        for team in self.teams.iter().chain(routed_parts().filter_map(|part| part.team.as_ref())) {
            redactor.learn_name(team);
        }
        let learn_if_absent = |dim: &Dim, name: &str| {
            if matches!(dim, Dim::Caller | Dim::Principal | Dim::Session) && facts.names.find(name).is_none() {
                redactor.learn_person(name);
            }
        };
        let subjects = self.subjects().chain(&self.former_subjects).chain(routed_parts().map(|part| &part.subject));
        for Subject { account, culprit, .. } in subjects {
            if account != UNKNOWN {
                redactor.learn_account(account);
            }
            culprit.iter().for_each(|(dim, name)| learn_if_absent(dim, name));
        }
        // Its history names the culprits that were announced before the present one.
        for (dim, names) in self.announced_values.iter().flatten() {
            names.iter().for_each(|name| learn_if_absent(dim, name));
        }
    }

    /// A copy with pseudonyms for its names, if `redactor` is on.
    pub(super) fn shown(&self, redactor: &Redactor) -> Tracked {
        let mut entry = Tracked { redacted: redactor.is_on(), ..self.clone() };
        let show = |text: &str| redactor.apply(text);
        entry.subject.replace_names(show);
        for routed_part in entry.notified.values_mut().flatten() {
            routed_part.subject.replace_names(show);
        }
        for subject in entry.others.iter_mut().chain(&mut entry.former_subjects) {
            subject.replace_names(show);
        }
        for values in entry.announced_values.iter_mut().flat_map(BTreeMap::values_mut) {
            *values = values.iter().map(|value| show(value)).collect();
        }
        for announcement in &mut entry.history {
            announcement.summary = show(&announcement.summary);
        }
        for sentence in [&mut entry.summary, &mut entry.muted, &mut entry.why_it_began, &mut entry.fix] {
            *sentence = sentence.as_deref().map(show);
        }
        for team in &mut entry.teams {
            *team = show(team);
        }
        for routed_part in entry.notified.values_mut().flatten() {
            routed_part.team = routed_part.team.as_deref().map(show);
        }
        entry
    }

    /// When something was announced or, if the clock was wrong then, the end of the data that it was about.
    pub(super) fn time_of(&self, announcement: &Announcement, now: Time) -> Time {
        announcement.at.if_past(now).unwrap_or(self.last_seen)
    }

    pub(super) fn digest_entry(&self, window: Window, now: Time, directory: &Directory) -> DigestEntry {
        let is_opening = |it: &&Announcement| matches!(it.status, Status::New | Status::Reopened);
        let last_opening = self.history.iter().rfind(is_opening);
        let mut seen = BTreeSet::new();
        let distinct_accounts = self.subjects().map(|it| &it.account).filter(|account| seen.insert(*account));
        DigestEntry {
            id: self.id.clone(),
            status: self.status,
            new: last_opening.is_some_and(|it| self.time_of(it, now) >= window.start),
            severity: self.severity,
            kind: self.kind,
            provider: self.provider.clone(),
            account: self.subject.account.clone(),
            account_name: directory.name(&self.subject.account),
            accounts: distinct_accounts.cloned().collect(),
            team: self.teams.first().cloned(),
            teams: self.teams.clone(),
            operation: self.subject.operation.clone(),
            culprit: self.subject.culprit.clone(),
            summary: self.summary.clone().unwrap_or_else(|| self.last_known(directory).what() + "."),
            why_it_began: self.why_it_began.clone(),
            fix: self.fix.clone(),
            muted: self.muted.clone(),
            onset: self.onset,
            last_seen: self.last_seen,
            history: self.history.clone(),
            nights: self.nights.clone(),
        }
    }
}
