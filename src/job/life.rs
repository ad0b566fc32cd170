//! The life of findings from pass to pass: new, ongoing, worse, resolved, reopened.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::subject::{State, Subject};
use crate::detect::{Thresholds, Traffic};
use crate::figures::{Detected, short_hash};
use crate::model::report::OpenFinding;
use crate::model::{DAY, Dim, Finding, HOUR, Kind, Map, Severity, Status, Time, Window, name_of};
use crate::report::news::{self, Remembered};

pub const JOURNAL_KEY: &str = "state/findings.json";
/// A finding is worse when its rate is this many times the one last announced.
const WORSE_FACTOR: f64 = 3.0;
/// After this long, a resolved finding that returns is new, not reopened.
const REMEMBERED: i64 = 90 * DAY;
/// A verdict from up to this long before the last is a slower process's. An older one is a replay's.
const LONGEST_PASS: i64 = 6 * HOUR;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    findings: Vec<Tracked>,
    stale_sources: BTreeSet<String>,
    /// The start of the pass that last changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stale_as_of: Option<Time>,
    /// Changes that the webhook has not taken yet.
    pub outbox: Vec<Notice>,
    /// While one run sends the outbox, another leaves it alone.
    pub sending_until: Option<Time>,
    /// Changes that a watch has begun to send, and so never sends again unless it sees that fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Notice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// `new`, `worse`, `resolved`, `reopened`, or for a source `stale` and `recovered`.
    pub status: String,
    pub id: String,
    pub severity: Option<Severity>,
    pub account: Option<String>,
    pub summary: String,
    pub at: Time,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tracked {
    id: String,
    status: Status,
    kind: Kind,
    provider: String,
    #[serde(flatten)]
    subject: Subject,
    /// The other culprits of the same cause. It is over when all of them are.
    #[serde(default)]
    others: Vec<Subject>,
    #[serde(default)]
    budget: Option<String>,
    /// As last announced.
    severity: Severity,
    per_hour: f64,
    /// The end of the last data that showed it, and its rate then.
    last_seen: Time,
    #[serde(default)]
    latest_per_hour: Option<f64>,
}

impl Tracked {
    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        [&self.subject].into_iter().chain(&self.others)
    }

    /// `parts` are the subjects of `finding`.
    fn is_same_cause(&self, finding: &Finding, parts: &[Subject]) -> bool {
        let is_open = self.status != Status::Resolved || finding.onset.is_some_and(|onset| onset < self.last_seen);
        let budget = finding.figures.budget.as_ref().map(|budget| &budget.name);
        // The logs of a culprit may come after those of its victims.
        let finds_culprit = self.kind == Kind::Throttling
            && self.status != Status::Resolved
            && finding.kind.is_excess()
            && finding.victims.iter().any(|victim| victim.account == self.subject.account)
            && finding.operations.contains(&self.subject.operation);
        finds_culprit
            || self.provider == finding.provider
                && (self.kind == finding.kind || self.kind.is_excess() && finding.kind.is_excess())
                && self.budget.as_ref().is_none_or(|name| Some(name) == budget)
                && self
                    .subjects()
                    .any(|ours| parts.iter().any(|theirs| ours.is_same(theirs, &finding.operations, is_open)))
    }

    /// `accounts` are by their shown provider and name.
    fn state(&self, accounts: &Map<[&str; 2], &Traffic>, thresholds: &Thresholds) -> State {
        let state_of = |subject: &Subject| {
            let traffic = accounts.get(&[&*self.provider, &subject.account]);
            traffic.map_or(State::Open, |it| subject.state(it, self.kind, self.per_hour, self.last_seen, thresholds))
        };
        self.subjects().map(state_of).max().unwrap_or(State::Over)
    }

    fn remembered(&self) -> Remembered<'_> {
        let Tracked { id, kind, subject, last_seen, latest_per_hour, .. } = self;
        let (account, operation, who) = (&subject.account, &subject.operation, name_of(&subject.culprit));
        Remembered {
            id,
            kind: *kind,
            account,
            operation,
            who,
            others: self.others.len(),
            last_seen: *last_seen,
            latest_per_hour: *latest_per_hour,
        }
    }

    fn notice(&self, summary: String, at: Time) -> Notice {
        let (status, account) = (self.status.label().to_owned(), Some(self.subject.account.clone()));
        Notice { status, id: self.id.clone(), severity: Some(self.severity), account, summary, at }
    }
}

/// Where a finding stands, given the entries that were announced for its cause.
fn status(finding: &Finding, time: Window, known: &[&Tracked]) -> Status {
    let open = || known.iter().filter(|it| it.status != Status::Resolved);
    // A finding with no times covers its whole window, clean nights included.
    let began = finding.onset.or(finding.ended).unwrap_or(time.start);
    let is_back = |it: &Tracked| began > it.last_seen || finding.ongoing == Some(true) && time.end > it.last_seen;
    let is_faster = finding.kind != Kind::Silence
        && finding.worst_per_hour() >= WORSE_FACTOR * open().map(|it| it.per_hour).sum::<f64>();
    match (known.first(), open().map(|it| it.severity).max()) {
        (None, _) => Status::New,
        (Some(resolved), None) if is_back(resolved) => Status::Reopened,
        (Some(_), None) => Status::Resolved,
        (_, Some(severity)) if finding.ongoing != Some(false) && (finding.severity > severity || is_faster) => {
            Status::Worse
        }
        _ => Status::Ongoing,
    }
}

impl Journal {
    /// Sets each finding's id and status, and gives what changed and which open findings could not be judged.
    pub fn advance(
        &mut self,
        accounts: &[Traffic],
        detected: &mut [Detected],
        least: Severity,
        thresholds: &Thresholds,
        now: Time,
    ) -> (Vec<Notice>, Vec<String>) {
        // By the data and not the clock, or a finding in a source that has stalled would be new at every pass.
        let ends = accounts.iter().filter_map(|it| it.timeline.stretches.last().map(|stretch| stretch.end));
        let newest = ends.max().unwrap_or_default();
        self.findings.retain(|it| it.status != Status::Resolved || newest - it.last_seen < REMEMBERED);
        let (mut notices, mut matched, mut active) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let raised = detected.iter().filter(|it| it.finding.excuse.is_none());
        let exact: BTreeSet<String> = raised.map(|it| it.finding.id.clone()).collect();
        let mut by_account: Map<String, BTreeSet<usize>> = Map::default();
        for (at, tracked) in self.findings.iter().enumerate() {
            tracked.subjects().for_each(|it| _ = by_account.entry_ref(&it.account).or_default().insert(at));
        }
        let is_shared = |it: &&Tracked| it.status != Status::Resolved && !it.others.is_empty();
        let shared: Vec<Tracked> = self.findings.iter().filter(is_shared).cloned().collect();
        for Detected { finding, parts, .. } in detected.iter_mut() {
            let subjects: Vec<Subject> =
                parts.iter().map(|it| Subject::of(&accounts[it.account], it, finding, parts.len() == 1)).collect();
            // Several entries may be its cause, if they were announced before it was known to be one.
            let is_ours = |it: &Tracked| {
                !matched.contains(&it.id)
                    && (it.id == finding.id || !exact.contains(&it.id) && it.is_same_cause(finding, &subjects))
            };
            let nearby: BTreeSet<usize> =
                finding.accounts.iter().filter_map(|account| by_account.get(account)).flatten().copied().collect();
            let mut places: Vec<usize> = nearby.into_iter().filter(|&at| is_ours(&self.findings[at])).collect();
            places
                .sort_by_key(|&at| (self.findings[at].status == Status::Resolved, self.findings[at].id != finding.id));
            places.truncate(if finding.kind == Kind::Budget { 1 } else { places.len() });
            let known: Vec<&Tracked> = places.iter().map(|&at| &self.findings[at]).collect();
            finding.id = known.first().map_or(&finding.id, |it| &it.id).clone();
            // An earlier finding may have inherited the id that this one was given.
            while known.is_empty() && matched.contains(&finding.id) {
                finding.id = short_hash(&[&finding.id]);
            }
            let ids = || known.iter().map(|it| it.id.clone()).chain([finding.id.clone()]);
            let is_going = finding.ongoing != Some(false);
            matched.extend(ids());
            active.extend(ids().filter(|_| is_going && finding.excuse.is_none()));
            if !finding.is_loud() || finding.severity < least {
                continue;
            }
            let time = parts.iter().fold(parts[0].time, |time, part| time.hull(part.time));
            // When a cause falls apart, one piece keeps its id, and the others are no news either.
            let whole = || Vec::from_iter(shared.iter().find(|it| it.is_same_cause(finding, &subjects)));
            let known = if known.is_empty() { whole() } else { known };
            let status = status(finding, time, &known);
            let is_news = matches!(status, Status::New | Status::Worse | Status::Reopened);
            let announced = known.first().filter(|_| !is_news).map(|it| (it.severity, it.per_hour));
            let (severity, per_hour) = announced.unwrap_or((finding.severity, finding.worst_per_hour()));
            let mut counted =
                subjects.into_iter().zip(&*parts).filter(|(_, part)| part.is_counted()).map(|(subject, _)| subject);
            let Some(subject) = counted.next() else { continue };
            let mut tracked = Tracked {
                id: finding.id.clone(),
                status,
                kind: finding.kind,
                provider: finding.provider.clone(),
                subject,
                others: counted.collect(),
                budget: finding.figures.budget.as_ref().map(|budget| budget.name.clone()),
                severity,
                per_hour,
                last_seen: time.end,
                latest_per_hour: Some(finding.latest_per_hour),
            };
            notices.extend(is_news.then(|| tracked.notice(news::raised(finding), now)));
            if is_news && !is_going {
                tracked.status = Status::Resolved;
            }
            finding.status = Some(status);
            for &at in &places {
                let entry = &mut self.findings[at];
                entry.last_seen = if entry.status == Status::Resolved { entry.last_seen } else { time.end };
            }
            match places.first() {
                Some(&at) => self.findings[at] = tracked,
                None => self.findings.push(tracked),
            }
        }
        let by_name =
            accounts.iter().map(|it| ([it.provider, it.account].map(|name| it.facts.shown(name)), it)).collect();
        let mut heirs: Map<[&str; 2], &str> = Map::default();
        for finding in detected.iter().rev().map(|it| &it.finding).filter(|it| active.contains(&it.id)) {
            heirs.extend(finding.accounts.iter().map(|account| ([&**account, &finding.operation], &*finding.id)));
        }
        let mut unjudged = Vec::new();
        for tracked in self.findings.iter_mut().filter(|it| it.status != Status::Resolved && !active.contains(&it.id)) {
            let heir = heirs.get(&[&*tracked.subject.account, &tracked.subject.operation]).copied();
            let heir = match (tracked.state(&by_name, thresholds), heir) {
                (State::Over, _) => None,
                // Calls that have moved are not fixed, so a finding must go on telling of them.
                (State::Moved, Some(heir)) => Some(heir),
                _ => {
                    unjudged.extend((!matched.contains(&tracked.id)).then(|| news::still_open(&tracked.remembered())));
                    continue;
                }
            };
            tracked.status = Status::Resolved;
            notices.push(tracked.notice(news::resolved(&tracked.remembered(), heir), now));
        }
        (notices, unjudged)
    }

    /// For a change that only one process may act on. Two that write the same bytes to S3 both seem to have won.
    pub fn sign(&mut self) {
        self.signature = Some(RandomState::new().hash_one(()) as u32);
    }

    pub fn open(&self) -> Vec<OpenFinding> {
        let describe = |Tracked { id, severity, subject, .. }: &Tracked| OpenFinding {
            id: id.clone(),
            severity: *severity,
            account: subject.account.clone(),
            caller: subject.culprit.get(&Dim::Caller).cloned().unwrap_or_default(),
            operation: subject.operation.clone(),
        };
        self.findings.iter().filter(|it| it.status != Status::Resolved).map(describe).collect()
    }

    /// The sources that have just gone stale or recovered. `stale` has each one's name and reason.
    pub fn note_sources(&mut self, stale: &BTreeMap<String, String>, now: Time) -> Vec<Notice> {
        if self.stale_as_of.is_some_and(|last| (1..LONGEST_PASS).contains(&(last - now))) {
            return Vec::new();
        }
        let notice = |status: &str, name: &String, summary: String| Notice {
            status: status.into(),
            id: name.clone(),
            severity: None,
            account: None,
            summary,
            at: now,
        };
        let gone_stale = stale
            .iter()
            .filter(|(name, _)| !self.stale_sources.contains(*name))
            .map(|(name, why)| notice("stale", name, why.clone()));
        let recovered = self
            .stale_sources
            .iter()
            .filter(|name| !stale.contains_key(*name))
            .map(|name| notice("recovered", name, format!("The source {name} is no longer stale.")));
        let notices: Vec<Notice> = gone_stale.chain(recovered).collect();
        self.stale_as_of = if notices.is_empty() { self.stale_as_of } else { Some(now) };
        self.stale_sources = stale.keys().cloned().collect();
        notices
    }
}
