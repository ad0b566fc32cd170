//! The life of findings from night to night: new, ongoing, worse, resolved, reopened.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::detect::{Cell, Detected, Slice, Traffic};
use crate::model::{DAY, Dim, Finding, Kind, Outcome, Severity, Status, Sym, Time, words};

pub const JOURNAL_KEY: &str = "state/findings.json";
/// A finding is worse when its rate is this many times the one last announced.
const WORSE_FACTOR: f64 = 3.0;
/// After this long, a resolved finding that returns is new, not reopened.
const REMEMBERED: i64 = 90 * DAY;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    findings: Vec<Tracked>,
    stale_sources: BTreeSet<String>,
    /// Changes that the webhook has not taken yet.
    pub outbox: Vec<Notice>,
    /// While one run sends the outbox, another leaves it alone.
    pub sending_until: Option<Time>,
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
    account: String,
    region: Option<String>,
    operation: String,
    culprit: BTreeMap<Dim, String>,
    /// Its busiest principals with their agents. A caller's name can change from night to night; these do not.
    prints: BTreeSet<[String; 2]>,
    expected_per_hour: Option<f64>,
    /// As last announced.
    severity: Severity,
    per_hour: f64,
    /// The end of the last data that showed it.
    last_seen: Time,
}

impl Tracked {
    /// Narrowing may name another session or another main operation from one night to the next.
    fn is_same_cause(&self, finding: &Finding, prints: &BTreeSet<[String; 2]>) -> bool {
        let is_about_calls = |kind| matches!(kind, Kind::Runaway | Kind::Errors | Kind::Fleet);
        let agrees = |dim: Dim| {
            self.culprit.get(&dim).zip(finding.culprit.get(&dim)).is_none_or(|(ours, theirs)| ours == theirs)
        };
        let still_open = self.status != Status::Resolved || finding.onset.is_some_and(|onset| onset < self.last_seen);
        (self.provider == finding.provider
            && self.account == finding.account
            && finding.operations.contains(&self.operation))
            && (self.kind == finding.kind && self.kind != Kind::Budget
                || is_about_calls(self.kind) && is_about_calls(finding.kind))
            && (self.culprit.get(&Dim::Caller) == finding.culprit.get(&Dim::Caller) || !self.prints.is_disjoint(prints))
            && agrees(Dim::Principal)
            && (still_open || agrees(Dim::Session))
    }

    /// Whether newer data shows it to be over. That a detector no longer raises it is not enough.
    fn is_over(&self, accounts: &[Traffic]) -> bool {
        let is_ours = |traffic: &&Traffic| {
            traffic.facts.show(traffic.provider) == self.provider && traffic.facts.show(traffic.account) == self.account
        };
        let Some(traffic) = accounts.iter().find(is_ours) else { return false };
        let Some(start) = traffic
            .bins
            .len()
            .checked_sub(traffic.sustained())
            .filter(|&start| traffic.bins[start].end > self.last_seen)
        else {
            return false;
        };
        let (lately, before) = (start..traffic.bins.len(), traffic.week_before(start));
        let has = |cell: &Cell, dim: Dim, name: &str| {
            traffic.facts.show_text(traffic.facts.name(traffic.profile(cell)[dim])) == name
        };
        let in_region = traffic.cells().iter().filter(|cell| {
            cell.bin >= before.start && self.region.as_ref().is_none_or(|region| has(cell, Dim::Region, region))
        });
        let is_culprit = |cell: &&Cell| {
            [Dim::Caller, Dim::Principal]
                .iter()
                .all(|dim| self.culprit.get(dim).is_none_or(|name| has(cell, *dim, name)))
                || self
                    .prints
                    .iter()
                    .any(|[principal, agent]| has(cell, Dim::Principal, principal) && has(cell, Dim::Agent, agent))
        };
        let (own, others): (Vec<&Cell>, Vec<&Cell>) = in_region.partition(is_culprit);
        let others = traffic.series(others);
        if traffic.rate(&others, &lately) * 10.0 < traffic.rate(&others, &before)
            || !self.culprit.is_empty() && lately.clone().any(|bin| traffic.totals[bin] == 0.0)
        {
            return false;
        }
        let rate = |counts: &dyn Fn(&Cell) -> bool| {
            Traffic::calls(own.iter().copied().filter(|cell| counts(cell)), &lately) / traffic.hours(&lately)
        };
        let is_member = |cell: &Cell| {
            [Dim::Session, Dim::SourceIp]
                .iter()
                .all(|dim| self.culprit.get(dim).is_none_or(|name| has(cell, *dim, name)))
        };
        let with = |outcome: Option<Outcome>| {
            rate(&|cell| {
                is_member(cell)
                    && has(cell, Dim::Operation, &self.operation)
                    && outcome.is_none_or(|it| traffic.profile(cell).outcome() == it)
            })
        };
        let expected = self.expected_per_hour.unwrap_or(0.0);
        let level = (self.per_hour / 4.0).max(expected.min(self.per_hour / 3.0) * 2.0);
        match self.kind {
            Kind::Budget => true,
            Kind::Silence => rate(&|_| true) * 4.0 >= expected,
            Kind::Errors => with(Some(Outcome::Failed)) <= level,
            Kind::Throttling => with(Some(Outcome::Throttled)) <= level,
            Kind::Fleet => with(None) <= self.per_hour * 0.75,
            Kind::Runaway => with(None) <= level,
        }
    }
}

fn prints_of(traffic: &Traffic, slice: &Slice, span: &Range<usize>) -> BTreeSet<[String; 2]> {
    const MOST_PRINCIPALS: usize = 3;
    let cells = slice.cells(traffic);
    let span = traffic.week_before(span.start).start..span.end;
    let print = |(principal, _): (Sym, f64)| {
        let own = cells.iter().copied().filter(|cell| traffic.profile(cell)[Dim::Principal] == principal);
        [principal, traffic.split(own, &span, Dim::Agent)[0].0].map(|name| traffic.facts.show(name))
    };
    let busiest = traffic.split(cells.iter().copied(), &span, Dim::Principal).into_iter().take(MOST_PRINCIPALS);
    busiest.filter(|_| slice.pin(Dim::Caller).is_some()).map(print).collect()
}

impl Journal {
    /// Sets each finding's id and status, and gives what changed and which open findings could not be judged.
    pub fn advance(
        &mut self,
        accounts: &[Traffic],
        detected: &mut [Detected],
        least: Severity,
        now: Time,
    ) -> (Vec<Notice>, Vec<String>) {
        self.findings.retain(|it| it.status != Status::Resolved || now - it.last_seen < REMEMBERED);
        let (mut notices, mut matched, mut active) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut announce = |tracked: &Tracked, summary: String| {
            let (status, account) = (tracked.status.label().to_owned(), Some(tracked.account.clone()));
            notices.push(Notice {
                status,
                id: tracked.id.clone(),
                severity: Some(tracked.severity),
                account,
                summary,
                at: now,
            });
        };
        let exact: BTreeSet<String> = detected.iter().map(|it| it.finding.id.clone()).collect();
        for Detected { finding, account, span, slice } in detected {
            let prints = prints_of(&accounts[*account], slice, span);
            let is_free = |it: &Tracked| {
                !matched.contains(&it.id) && !exact.contains(&it.id) && it.is_same_cause(finding, &prints)
            };
            let place = self
                .findings
                .iter()
                .position(|it| it.id == finding.id)
                .or_else(|| self.findings.iter().position(is_free));
            let known = place.map(|at| self.findings[at].clone());
            let (seen_until, is_going) = (accounts[*account].time_of(span).end, finding.ongoing != Some(false));
            if let Some(known) = &known {
                finding.id = known.id.clone();
            }
            matched.insert(finding.id.clone());
            active.extend(is_going.then(|| finding.id.clone()));
            if !finding.is_loud() || finding.severity < least {
                continue;
            }
            // A finding with no times covers its whole window, clean nights included.
            let began = finding.onset.or(finding.ended).unwrap_or(accounts[*account].time_of(span).start);
            let rate = finding.per_hour.max(finding.latest_per_hour);
            let status = match &known {
                None => Status::New,
                Some(known)
                    if known.status == Status::Resolved
                        && (began > known.last_seen
                            || finding.ongoing == Some(true) && seen_until > known.last_seen) =>
                {
                    Status::Reopened
                }
                Some(known) if known.status == Status::Resolved => Status::Resolved,
                Some(known)
                    if is_going
                        && (finding.severity > known.severity
                            || finding.kind != Kind::Silence && rate >= WORSE_FACTOR * known.per_hour) =>
                {
                    Status::Worse
                }
                Some(_) => Status::Ongoing,
            };
            let is_news = matches!(status, Status::New | Status::Worse | Status::Reopened);
            let (severity, per_hour) =
                known.as_ref().filter(|_| !is_news).map_or((finding.severity, rate), |it| (it.severity, it.per_hour));
            let Finding { id, kind, provider, account, region, operation, culprit, expected_per_hour, .. } =
                finding.clone();
            let mut tracked = Tracked {
                id,
                status,
                kind,
                provider,
                account,
                region,
                operation,
                culprit,
                prints,
                expected_per_hour,
                severity,
                per_hour,
                last_seen: seen_until,
            };
            if is_news {
                announce(
                    &tracked,
                    format!("{}{}", finding.summary, if is_going { "" } else { " It is already over." }),
                );
            }
            if is_news && !is_going {
                tracked.status = Status::Resolved;
            }
            finding.status = Some(status);
            match place {
                Some(at) => self.findings[at] = tracked,
                None => self.findings.push(tracked),
            }
        }
        let mut unjudged = Vec::new();
        for tracked in self.findings.iter_mut().filter(|it| it.status != Status::Resolved && !active.contains(&it.id)) {
            let who = tracked
                .culprit
                .get(&Dim::Principal)
                .or(tracked.culprit.get(&Dim::Caller))
                .map(|name| format!(" by {name}"))
                .unwrap_or_default();
            let what = format!("{} {}{who}", tracked.operation, tracked.kind.label());
            if tracked.is_over(accounts) {
                tracked.status = Status::Resolved;
                let rate = if tracked.kind == Kind::Silence {
                    String::new()
                } else {
                    format!(", at about {} calls an hour", words::about(tracked.per_hour))
                };
                announce(tracked, format!("{what} is over. It was last seen {}{rate}.", tracked.last_seen.readable()));
            } else if !matched.contains(&tracked.id) {
                unjudged.push(format!(
                    "Finding {} ({what}, account {}) stays open: no newer data shows it to be over.",
                    tracked.id, tracked.account
                ));
            }
        }
        (notices, unjudged)
    }

    /// The sources that have just gone stale or recovered. `stale` has each one's name and reason.
    pub fn note_sources(&mut self, stale: &BTreeMap<String, String>, now: Time) -> Vec<Notice> {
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
        let notices = gone_stale.chain(recovered).collect();
        self.stale_sources = stale.keys().cloned().collect();
        notices
    }
}
