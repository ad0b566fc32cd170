//! What the store remembers of findings and of who was notified of them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::outbox::Outbox;
use super::route::NOTIFY_TABLE_ROUTE;
use super::tracked::Tracked;
use crate::model::report::OpenFinding;
use crate::model::{DAY, Dim, Directory, HOUR, Notice, Set, Status, Time};
use crate::redact::Redactor;
use crate::report::notices;
use crate::store::{StateFile, Store};

/// A pass that began up to this long before the last recorded one is a slower process. An older one is a replay.
const LONGEST_PASS: i64 = 6 * HOUR;

#[derive(Default, Serialize, Deserialize)]
pub struct AlertState {
    /// The findings that are open, or were resolved lately.
    pub(super) findings: Vec<Tracked>,
    stale_sources: BTreeSet<String>,
    /// The start of the pass that last changed `stale_sources`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stale_as_of: Option<Time>,
    /// The outbox of `[notify]`.
    #[serde(flatten)]
    outbox: Outbox,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    routes: BTreeMap<String, Outbox>,
    /// Cron mails what is printed, so that must not be lost either.
    #[serde(default, skip_serializing_if = "Outbox::is_empty")]
    pub(super) unprinted: Outbox,
    #[serde(rename = "signature", default, skip_serializing_if = "Option::is_none")]
    nonce: Option<u32>,
}

impl StateFile for AlertState {
    const KEY: &'static str = "state/findings.json";
    const REMEDY: Option<&'static str> = Some(
        "restore it from a backup, or delete it: open findings are then announced again, and unsent changes are lost",
    );
}

impl AlertState {
    /// `None` if no run has been made on the store.
    pub fn read(store: &Store) -> Result<Option<AlertState>> {
        store.state()
    }

    /// Reads, changes and writes back the alert state. `change` runs again if another writer gets in between.
    pub(super) fn update<R>(store: &Store, change: impl FnMut(&mut AlertState) -> R) -> Result<R> {
        store.update_state(change)
    }

    pub(super) fn try_update<R>(store: &Store, change: impl FnMut(&mut AlertState) -> Result<R>) -> Result<R> {
        store.try_update_state(change)
    }

    pub(super) fn outbox(&mut self, route: &str) -> &mut Outbox {
        if route == NOTIFY_TABLE_ROUTE { &mut self.outbox } else { self.routes.entry(route.to_owned()).or_default() }
    }

    /// Replaces every real name in the alert state with its pseudonym. `redacted_copy` does that for one entry.
    pub(super) fn redact(&mut self, redacted_copy: impl Fn(&Tracked) -> Tracked, redactor: &Redactor) {
        for entry in &mut self.findings {
            // An open entry is redacted again, since more names may be hidden now and it must still match its calls.
            if entry.is_open() || !entry.is_redacted() {
                *entry = redacted_copy(entry);
            }
        }
        let outboxes = self.routes.values_mut().chain([&mut self.outbox, &mut self.unprinted]);
        for notice in outboxes.flat_map(Outbox::notices) {
            redact_notice(notice, redactor);
        }
    }

    /// Forgets the routes that are not `configured`, and gives those that had notices waiting or an open finding.
    ///
    /// The `[notify]` route is always kept. Findings are marked as sent to it even while the config has no `[notify]`
    /// table, so that a user who adds the table later is not sent every open finding.
    pub(super) fn drop_other_routes(&mut self, configured: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let is_gone = |route: &String| route != NOTIFY_TABLE_ROUTE && !configured(route);
        let mut dropped = BTreeSet::new();
        for (route, outbox) in self.routes.extract_if(.., |route, _| is_gone(route)) {
            if !outbox.is_empty() {
                dropped.insert(route);
            }
        }
        for tracked in self.findings.iter_mut().filter(|it| it.is_open()) {
            for (route, _) in tracked.notified.extract_if(.., |route, _| is_gone(route)) {
                dropped.insert(route);
            }
        }
        dropped
    }

    /// Stores a random number, so that this write differs from any other process's. If two processes wrote the same
    /// bytes to S3, both would seem to have won the conditional put, and both would act on the change.
    pub(super) fn renew_nonce(&mut self) {
        self.nonce = Some(RandomState::new().hash_one(()) as u32);
    }

    pub fn find(&self, id: &str) -> Option<&Tracked> {
        self.findings.iter().find(|it| it.id == id)
    }

    pub fn has_redacted(&self) -> bool {
        self.findings.iter().any(Tracked::is_redacted)
    }

    pub(super) fn open(&self, directory: &Directory) -> Vec<OpenFinding> {
        let describe = |Tracked { id, severity, subject, .. }: &Tracked| OpenFinding {
            id: id.clone(),
            severity: *severity,
            account: subject.account.clone(),
            account_name: directory.name(&subject.account),
            caller: subject.culprit.get(&Dim::Caller).cloned().unwrap_or_default(),
            operation: subject.operation.clone(),
        };
        self.findings.iter().filter(|it| it.is_open()).map(describe).collect()
    }

    /// The ids of the findings that were sent to a route on the day of `now`. Their notices may link to their charts.
    pub(super) fn routed_on(&self, now: Time) -> Set<String> {
        let is_today = |it: &&Tracked| it.routed_at.is_some_and(|at| at.floor(DAY) == now.floor(DAY));
        self.findings.iter().filter(is_today).map(|it| it.id.clone()).collect()
    }

    /// Records which sources are `stale`, and gives a notice for each that has just gone stale or recovered. `stale`
    /// has each one's name and reason. `stale_as_of` is the time of the last change, so it moves only with a change.
    pub(super) fn note_sources(&mut self, stale: &BTreeMap<String, String>, now: Time) -> Vec<Notice> {
        // A pass that began after this one has already recorded a newer view. No pass runs for longer than
        // `LONGEST_PASS`, so a larger gap means that this one replays an earlier time, and it goes ahead.
        let is_overtaken = self.stale_as_of.is_some_and(|recorded| recorded > now && recorded - now < LONGEST_PASS);
        if is_overtaken {
            return Vec::new();
        }
        let mut notices = Vec::new();
        for (name, why) in stale {
            if !self.stale_sources.contains(name) {
                notices.push(Notice::of_source(Status::Stale, name, why.clone(), now));
            }
        }
        for name in &self.stale_sources {
            if !stale.contains_key(name) {
                notices.push(Notice::of_source(Status::Recovered, name, notices::recovered(name), now));
            }
        }
        let changes_stale_sources = !notices.is_empty();
        if changes_stale_sources {
            self.stale_as_of = Some(now);
        }
        self.stale_sources = stale.keys().cloned().collect();
        notices
    }
}

fn redact_notice(notice: &mut Notice, redactor: &Redactor) {
    let before = notice.clone();
    let Notice { account, account_name, team, summary, why_it_began, fix, .. } = notice;
    for text in [account, account_name, team, why_it_began, fix].into_iter().flatten() {
        *text = redactor.apply(text);
    }
    *summary = redactor.apply(summary);
    // The attached finding has the same names. It is JSON, which redacting its text could break, so it is dropped.
    let had_real_names = *notice != before;
    if had_real_names {
        notice.finding = None;
    }
}
