//! Who is notified when a finding is raised, changes or is resolved, and the notices that they get.
//!
//! `[notify]` is the route of the config's table of that name, and has no filter. The others come from `[[route]]`.
//!
//! An *entry* is a [`Tracked`] finding in the alert state. A finding may have several *parts*, such as one for each
//! account. A route's part is the worst one whose calls match the route's filter, or `None` for the whole finding.

use std::collections::BTreeSet;

use anyhow::Result;

use super::alert_update::{AlertUpdate, PassContext};
use super::route::NOTIFY_TABLE_ROUTE;
use super::routed_part::{Receiver, RoutedPart, RoutedParts, WHOLE_FINDING, address};
use super::tracked::{NewerData, Tracked};
use crate::detect::recovery::State;
use crate::model::{Finding, Kind, Notice, Status};
use crate::report::notices;

/// The routes that hear of a finding.
pub struct Audience {
    recipients: RoutedParts,
    /// The routes that have been notified of the finding's cause, under its present id or another.
    already_notified: BTreeSet<String>,
}

impl Audience {
    /// The audience of the finding `tracked`, which is three groups of routes:
    /// - routes that were notified of throttling that this finding explains;
    /// - routes that were notified of this finding, but are not among this config's `receivers`;
    /// - routes that match the finding in this pass (`current_parts`).
    pub fn of(
        tracked: &Tracked,
        current_parts: &RoutedParts,
        open_entries_of_cause: &[&Tracked],
        receivers: &[Receiver],
    ) -> Audience {
        let mut recipients = RoutedParts::new();
        // Routes that were told only of throttling now learn of its culprit.
        if tracked.kind != Kind::Throttling {
            for entry in open_entries_of_cause.iter().filter(|entry| entry.kind == Kind::Throttling) {
                recipients.extend(entry.notified.keys().map(|route| (route.clone(), WHOLE_FINDING)));
            }
        }
        // Another process may have routes that this one's config lacks.
        for (route, routed_part) in &tracked.notified {
            if receivers.iter().all(|receiver| receiver.name != *route) {
                recipients.insert(route.clone(), routed_part.clone());
            }
        }
        recipients.extend(current_parts.clone());
        let already_notified = open_entries_of_cause.iter().flat_map(|entry| entry.notified.keys().cloned()).collect();
        Audience { recipients, already_notified }
    }

    /// For a finding that has a new id, such as one that split from a larger finding. Each `[[route]]` goes by the id,
    /// so the finding is new to it. Only `[notify]` goes by the cause.
    pub fn forget_notified_routes(&mut self) {
        self.already_notified.retain(|route| route == NOTIFY_TABLE_ROUTE);
    }
}

/// Collects the notices of one pass, and notes in each entry who has had them.
pub struct Notifier<'a> {
    pass_context: &'a PassContext<'a>,
    pub update: AlertUpdate,
}

impl<'a> Notifier<'a> {
    pub fn new(pass_context: &'a PassContext<'a>) -> Self {
        Notifier { pass_context, update: AlertUpdate::default() }
    }

    /// Announces an alerting finding. If it ended before it could be announced, it is announced and resolved at once.
    ///
    /// `tracked.status` compares the finding with earlier passes: `Ongoing` means "announced before, and no different".
    /// `finding.ongoing` says whether its calls still go on.
    pub fn announce(&mut self, tracked: &mut Tracked, finding: &Finding, audience: &Audience) {
        let PassContext { facts, now, .. } = self.pass_context;
        let status = tracked.status;
        if status == Status::Resolved {
            return;
        }
        let already_over = finding.ongoing == Some(false);
        let has_ended_since_announced = status == Status::Ongoing && already_over;
        if has_ended_since_announced {
            // `Reconciler::resolve` sends the resolution, once newer data confirms the end.
            return;
        }
        let notice = Notice {
            already_over,
            severity: Some(finding.severity),
            why_it_began: tracked.why_it_began.clone(),
            fix: tracked.fix.clone(),
            ..tracked.notice(notices::raised(finding), &facts.directory, *now)
        };
        self.address_to(audience, &notice, tracked);
        // An ongoing finding is news only to routes that had not heard of it, so it is not recorded as a change.
        if status == Status::Ongoing {
            return;
        }
        tracked.record(&notice);
        if already_over {
            tracked.status = Status::Resolved;
        }
        self.update.changes.push(notice);
    }

    /// Addresses a change to the whole audience. An unchanged finding goes only to the routes to which it is new.
    fn address_to(&mut self, audience: &Audience, notice: &Notice, tracked: &mut Tracked) {
        let PassContext { facts, now, .. } = self.pass_context;
        let status = tracked.status;
        for (route, routed_part) in &audience.recipients {
            let is_first_notice = !audience.already_notified.contains(route);
            let has_nothing_to_learn = status == Status::Ongoing && !is_first_notice;
            if has_nothing_to_learn {
                // A finding that split from a larger one starts with an empty `notified`. Unless `[notify]` is added,
                // the next pass would announce the finding to it as new. A `[[route]]` needs no such step: it is sent
                // the split finding as new, and is added below (see `forget_notified_routes`).
                if route == NOTIFY_TABLE_ROUTE {
                    tracked.notified.insert(route.clone(), routed_part.clone());
                }
                continue;
            }
            let mut addressed = address(notice, routed_part.as_ref(), &facts.directory);
            // To a route that has not heard of it, even a finding that is ongoing or worse is new.
            addressed.status = if is_first_notice && status != Status::Reopened { Status::New } else { status };
            self.update.addressed.push((route.clone(), addressed));
            tracked.notified.insert(route.clone(), routed_part.clone());
            if route != NOTIFY_TABLE_ROUTE {
                // This makes today's report draw the finding's chart, to which the notice of a `[[route]]` may link.
                tracked.routed_at = Some(*now);
            }
        }
    }

    /// Resolves an entry, and notifies every route that knows of it. `successor` is the id of the finding that has its
    /// calls now, if they have only moved.
    pub fn close(&mut self, tracked: &mut Tracked, successor: Option<&str>) {
        let directory = &self.pass_context.facts.directory;
        tracked.status = Status::Resolved;
        let summary = notices::resolved(&tracked.last_known(directory), successor);
        let notice = tracked.notice(summary, directory, self.pass_context.now);
        tracked.record(&notice);
        for (route, routed_part) in &tracked.notified {
            self.update.addressed.push((route.clone(), address(&notice, routed_part.as_ref(), directory)));
        }
        self.update.changes.push(notice);
    }

    pub fn note_still_open(&mut self, tracked: &Tracked) {
        let last_known = tracked.last_known(&self.pass_context.facts.directory);
        self.update.still_open_notes.push(notices::still_open(&last_known));
    }

    /// Replaces each notified route's part of an open entry with its part in this pass, from `current_parts`. A route
    /// whose own part is over is sent a resolution, although the rest of the cause goes on.
    pub fn update_routed_parts(
        &mut self,
        tracked: &mut Tracked,
        current_parts: Option<&RoutedParts>,
        newer: &NewerData,
    ) -> Result<()> {
        // Each route is put back, unless its part is over.
        for (route, previous_part) in std::mem::take(&mut tracked.notified) {
            if let Some(current_part) = current_parts.and_then(|parts| parts.get(&route)) {
                tracked.notified.insert(route, current_part.clone());
            } else if let Some(part) = &previous_part
                && tracked.state_of(&part.subject, part.last_seen, newer)? == State::Over
            {
                self.queue_resolution_of_part(tracked, route, part);
            } else {
                tracked.notified.insert(route, previous_part);
            }
        }
        Ok(())
    }

    /// Queues a notice that tells `route` that its own `part` of the entry is over.
    fn queue_resolution_of_part(&mut self, tracked: &Tracked, route: String, part: &RoutedPart) {
        let PassContext { facts, now, .. } = self.pass_context;
        let summary = notices::partly_resolved(&tracked.last_known(&facts.directory));
        let notice = Notice { status: Status::Resolved, ..tracked.notice(summary, &facts.directory, *now) };
        self.update.addressed.push((route, address(&notice, Some(part), &facts.directory)));
    }
}
