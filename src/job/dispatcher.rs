//! Sends each route's outbox, all at the same time. A duplicate is better than a missed page, so a change leaves its
//! outbox only after it was accepted.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::alert_state::AlertState;
use super::outbox::ClaimAction;
use super::route::Route;
use crate::blob::retry::{RetryBudget, TransientError};
use crate::model::{Map, Notice, Set, Status, Time, lock};
use crate::notify::post::{Blame, Refusal, post};
use crate::notify::{Links, Secrets};
use crate::report::notices;
use crate::source::interrupt::{self, SignalGuard};
use crate::store::Store;

/// How long a pass retries a route that asks to slow down without saying for how long. A watch never waits longer,
/// since its next pass has notices for the other routes.
const RETRY_BUDGET: Duration = Duration::from_secs(10);
/// How often a sender removes delivered notices from the outbox and renews its claim, well before the claim lapses.
const RENEW_CLAIM_EVERY: Duration = Duration::from_secs(15);
/// How often a run checks whether another process has finished sending.
const POLL_EVERY: Duration = Duration::from_millis(500);
/// After this many changes in a row were refused, the receiver itself is taken to be broken.
const REFUSALS_IN_A_ROW: usize = 3;

pub struct Dispatcher<'a> {
    /// The value of an environment variable, if it has one.
    pub env_var: &'a (dyn Fn(&str) -> Option<String> + Sync),
    /// Another pass follows soon, so nothing is worth a long wait.
    pub is_watching: bool,
    pub clock: &'a (dyn Fn() -> Time + Sync),
}

/// What is known of a route from one pass to the next.
#[derive(Default)]
pub struct RouteState {
    /// The notices that were delivered or dropped, and are still in the stored outbox.
    queued_for_removal: Vec<Notice>,
    /// Whether the last attempt to remove them, and to renew or release the claim, could not be written to the store.
    last_removal_failed: bool,
    requested_wait: Option<RequestedWait>,
}

/// A wait that a receiver has asked for.
struct RequestedWait {
    until: Instant,
    /// What was reported when the wait began.
    problem: String,
}

/// A route, ready to be posted to.
struct Poster<'a> {
    route: &'a Route,
    secrets: Secrets,
    links: &'a Links,
    is_watching: bool,
    last_post: Option<Instant>,
}

struct OutboxSender<'a> {
    dispatcher: &'a Dispatcher<'a>,
    /// Behind a lock, so that the threads of one process do not race each other for the alert state.
    store: &'a Mutex<&'a Store>,
    route: &'a Route,
    state: &'a mut RouteState,
}

/// What became of an outbox's changes.
#[derive(Default)]
struct SendResults {
    accepted: usize,
    /// The notices that the receiver called malformed, and what it said of the first.
    malformed: Vec<Notice>,
    malformed_refusal: Option<Refusal>,
    /// The last refusal of any other sort.
    other_refusal: Option<Refusal>,
    /// The ids of the findings whose changes met such a refusal.
    held_back: Set<String>,
}

impl SendResults {
    /// The notices to give up on: those called malformed, but only if another notice was accepted. A wrong key gets the
    /// same answer as a malformed message, and must not empty the outbox.
    fn dropped(&self) -> &[Notice] {
        if self.accepted > 0 { &self.malformed } else { &[] }
    }

    /// When the wait ends that the last refusal asked for, if it did.
    fn end_of_requested_wait(&self) -> Option<Instant> {
        let wait = self.other_refusal.as_ref()?.transient_error?.retry_after()?;
        Instant::now().checked_add(wait)
    }

    /// What to report of an attempt to send `total` notices.
    fn problems(&self, route: &Route, total: usize) -> Vec<String> {
        let name = if route.is_notify_table() { None } else { Some(route.name()) };
        let dropped = self.dropped();
        let still_waiting = total - self.accepted - dropped.len();
        let mut problems = Vec::new();
        if !dropped.is_empty()
            && let Some(why) = &self.malformed_refusal
        {
            problems.push(notices::dropped(name.as_deref(), dropped, why));
        }
        if still_waiting > 0
            && let Some(why) = self.other_refusal.as_ref().or(self.malformed_refusal.as_ref())
        {
            problems.push(notices::refused(name.as_deref(), still_waiting, why));
        }
        problems
    }
}

impl Dispatcher<'_> {
    pub fn secrets(&self, route: &Route) -> Result<Secrets> {
        let value = |name: &String| {
            (self.env_var)(name).with_context(|| notices::unset_variable(name, route.is_notify_table()))
        };
        Ok(Secrets {
            webhook: value(&route.webhook_env)?,
            routing_key: route.routing_key_env.as_ref().map(value).transpose()?,
        })
    }

    /// Fails if a route needs a routing key, but has only a URL. With no `routing_key_env`, the variable `webhook_env`
    /// must hold the key itself. An unset variable passes here, and is reported by [`Dispatcher::secrets`].
    pub fn check_routing_keys(&self, routes: &[Route]) -> Result<()> {
        for route in routes.iter().filter(|route| route.channel.needs_key && route.routing_key_env.is_none()) {
            let has_url_instead_of_key = (self.env_var)(&route.webhook_env).is_some_and(|value| value.contains("://"));
            ensure!(!has_url_instead_of_key, notices::lacks_key(&route.name(), &route.webhook_env));
        }
        Ok(())
    }

    fn poster<'a>(&self, route: &'a Route, links: &'a Links) -> Result<Poster<'a>> {
        Ok(Poster { route, secrets: self.secrets(route)?, links, is_watching: self.is_watching, last_post: None })
    }

    /// Sends a test message, and gives the HTTP status of the answer.
    pub fn test(&self, route: &Route, links: &Links) -> Result<u16> {
        let notice = Notice::of_source(Status::Test, "test", notices::TEST.into(), (self.clock)());
        // With `already_over`, PagerDuty is also told to resolve the test's incident.
        Ok(self.poster(route, links)?.send(&[Notice { already_over: true, ..notice }])?)
    }

    /// Sends each route's outbox on a thread of its own. Gives what went wrong with each route that failed.
    pub fn deliver(
        &self,
        store: &Store,
        routes: &[Route],
        links: &Links,
        states: &mut Map<String, RouteState>,
    ) -> Vec<String> {
        let store = &Mutex::new(store);
        // Each thread needs its route's state to itself, so the states are taken out of the map and put back below.
        let mut with_state: Vec<_> =
            Route::distinct(routes).map(|route| (route, states.remove(&route.name()).unwrap_or_default())).collect();
        let problems = std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (route, state) in with_state.iter_mut() {
                let mut sender = OutboxSender { dispatcher: self, store, route, state };
                threads.push(scope.spawn(move || sender.send_outbox(links)));
            }
            let mut problems = Vec::new();
            for thread in threads {
                let result = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                if let Err(cause) = result {
                    problems.push(format!("{cause:#}"));
                }
            }
            problems
        });
        states.extend(with_state.into_iter().map(|(route, state)| (route.name(), state)));
        problems
    }
}

impl Poster<'_> {
    /// Posts `notices` at the channel's pace, with retries. Gives the HTTP status of the last answer.
    fn send(&mut self, notices: &[Notice]) -> Result<u16, Refusal> {
        let channel = self.route.channel;
        let delivery = (channel.compose)(notices, &self.secrets, self.links);
        let secrets_to_hide = [&*self.secrets.webhook, self.secrets.routing_key.as_deref().unwrap_or("")];
        let mut status = 0;
        for body in &delivery.bodies {
            if let Some(last_post) = self.last_post {
                std::thread::sleep(channel.pause.saturating_sub(last_post.elapsed()));
            }
            let answer = RetryBudget::lasting(RETRY_BUDGET)
                .send(|| post(&delivery.url, body, &secrets_to_hide), |refusal: &Refusal| self.worth_retrying(refusal));
            self.last_post = Some(Instant::now());
            status = answer?;
        }
        Ok(status)
    }

    /// The refusal's transient error, if the post should be repeated in this pass.
    fn worth_retrying(&self, refusal: &Refusal) -> Option<TransientError> {
        let error = refusal.transient_error?;
        // Unless the reply asks for the message later, it may have arrived, and a repeat can wait for the next pass.
        let is_safe_to_repeat = refusal.is_deferral || self.route.channel.deduplicates;
        let is_wait_too_long = self.is_watching && error.retry_after().is_some_and(|wait| wait > RETRY_BUDGET);
        (is_safe_to_repeat && !is_wait_too_long).then_some(error)
    }
}

impl OutboxSender<'_> {
    /// Claims the route's outbox, sends it, and removes what was delivered or dropped. Fails if any notice did not
    /// arrive, or while a wait that the receiver asked for lasts.
    fn send_outbox(&mut self, links: &Links) -> Result<()> {
        let mut poster = self.dispatcher.poster(self.route, links)?;
        if let Some(wait) = &self.state.requested_wait
            && Instant::now() < wait.until
        {
            bail!(wait.problem.clone());
        }
        if self.state.last_removal_failed {
            // An earlier pass left its claim in the store, and perhaps notices that it had delivered.
            self.remove_queued_from_outbox(ClaimAction::Release)?;
        }
        interrupt::check()?;
        // While this lives, a signal does not kill a watch before it has recorded its deliveries.
        let _signal_guard = self.dispatcher.is_watching.then(SignalGuard::start);
        let notices = self.claim()?;
        if notices.is_empty() {
            return Ok(());
        }
        tracing::info!(route = self.route.name(), notices = notices.len(), "sending");
        let results = self.send_each(&notices, &mut poster)?;
        // `send_each` has already queued the delivered notices.
        self.state.queued_for_removal.extend_from_slice(results.dropped());
        self.remove_queued_from_outbox(ClaimAction::Release)?;
        self.postpone_held_back(&notices, &results.held_back)?;

        let problem = results.problems(self.route, notices.len()).join("; ");
        let wait_until = results.end_of_requested_wait();
        self.state.requested_wait = wait_until.map(|until| RequestedWait { until, problem: problem.clone() });
        ensure!(problem.is_empty(), problem);
        Ok(())
    }

    /// Puts the changes of the `held_back` findings last in the outbox, so that they cannot keep the others from being
    /// tried. There is nothing to reorder if none or all of `notices` are held back.
    fn postpone_held_back(&self, notices: &[Notice], held_back: &Set<String>) -> Result<()> {
        if held_back.is_empty() || notices.iter().all(|notice| held_back.contains(&notice.id)) {
            return Ok(());
        }
        AlertState::update(&lock(self.store), |it| it.outbox(&self.route.name()).postpone(held_back))
    }

    /// Claims the route's outbox, and gives its notices. If another process has the claim, a watch gets none. A run
    /// waits its turn, since that process may have been killed and the next run is a day away.
    fn claim(&self) -> Result<Vec<Notice>> {
        loop {
            let claimed = AlertState::update(&lock(self.store), |alert_state| {
                let claimed = alert_state.outbox(&self.route.name()).claim((self.dispatcher.clock)());
                let has_notices_to_send = claimed.as_ref().is_some_and(|notices| !notices.is_empty());
                if has_notices_to_send {
                    // If two processes claim at once, the nonce makes their writes differ, so that one of them loses.
                    alert_state.renew_nonce();
                }
                claimed
            })?;
            if let Some(notices) = claimed {
                return Ok(notices);
            }
            if self.dispatcher.is_watching {
                return Ok(Vec::new());
            }
            interrupt::sleep_unless_interrupted(POLL_EVERY)?;
        }
    }

    /// Sends `notices` in batches, and queues the delivered ones for removal. Stops early if the receiver is failing.
    ///
    /// A refused batch is halved to find the notice at fault, which holds back at most the later notices of its own
    /// finding.
    fn send_each(&mut self, notices: &[Notice], poster: &mut Poster) -> Result<SendResults> {
        let mut batches: VecDeque<Vec<Notice>> = notices.chunks(self.route.channel.batch_size).map(Vec::from).collect();
        let mut results = SendResults::default();
        let mut claim_renewed_at = Instant::now();
        let mut refusals_in_a_row = 0;
        while let Some(mut batch) = batches.pop_front() {
            batch.retain(|notice| !results.held_back.contains(&notice.id));
            if batch.is_empty() {
                continue;
            }
            if refusals_in_a_row == REFUSALS_IN_A_ROW || interrupt::check().is_err() {
                break;
            }
            if claim_renewed_at.elapsed() > RENEW_CLAIM_EVERY {
                let now = (self.dispatcher.clock)();
                self.remove_queued_from_outbox(ClaimAction::RenewFrom(now))?;
                claim_renewed_at = Instant::now();
            }
            let Err(refusal) = poster.send(&batch) else {
                results.accepted += batch.len();
                refusals_in_a_row = 0;
                self.state.queued_for_removal.extend(batch);
                continue;
            };
            match refusal.blame {
                Blame::Message | Blame::Unknown if batch.len() > 1 => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.push_front(second.into());
                    batches.push_front(first.into());
                }
                Blame::Message => {
                    results.malformed.extend(batch);
                    results.malformed_refusal.get_or_insert(refusal);
                }
                Blame::Unknown => {
                    results.held_back.extend(batch.into_iter().map(|notice| notice.id));
                    results.other_refusal = Some(refusal);
                    refusals_in_a_row += 1;
                }
                Blame::Receiver => return Ok(SendResults { other_refusal: Some(refusal), ..results }),
            }
        }
        Ok(results)
    }

    /// Removes the notices in `queued_for_removal` from the stored outbox, and renews or releases the claim on it. If
    /// the store cannot be written, the notices stay queued, and the next pass tries again.
    fn remove_queued_from_outbox(&mut self, claim_action: ClaimAction) -> Result<()> {
        let route_name = self.route.name();
        let queued = &self.state.queued_for_removal;
        let result = AlertState::update(&lock(self.store), |it| it.outbox(&route_name).remove(queued, claim_action));
        self.state.last_removal_failed = result.is_err();
        if result.is_ok() {
            self.state.queued_for_removal.clear();
        }
        result
    }
}
