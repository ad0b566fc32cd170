//! Sends the journal's outbox to a webhook, as one message that Slack accepts.

use anyhow::{Context, Result};
use serde_json::json;

use super::life::{JOURNAL_KEY, Journal, Notice};
use crate::blob::http::{self, Refusal};
use crate::blob::retry::{Patience, Setback};
use crate::model::{MINUTE, Time, words};
use crate::report::escape;
use crate::source::interrupt::{self, Listener};
use crate::store::Store;

/// If a run dies while sending, the next one waits this long before sending the same.
const CLAIM: i64 = 5 * MINUTE;
/// Slack cuts long messages. `changes` has them all.
const LINES_IN_TEXT: usize = 20;

/// Sends the outbox. What is refused goes back there for the next pass.
pub struct Courier<'a> {
    pub webhook: String,
    /// If the process dies while sending, nobody can know whether the message arrived. With this it is taken to have.
    pub at_most_once: bool,
    pub clock: &'a dyn Fn() -> Time,
}

/// What was sent, and whether it was taken, for as long as the journal has not heard.
pub type Unsettled = Option<(Vec<Notice>, bool)>;

impl Courier<'_> {
    pub fn deliver(&self, store: &Store, report: &str, unsettled: &mut Unsettled) -> Result<()> {
        let at_most_once = self.at_most_once;
        let settle = |unsettled: &mut Unsettled| {
            if let Some((notices, were_taken)) = unsettled {
                store.update_json(JOURNAL_KEY, |it: &mut Journal| it.settle(notices, *were_taken, at_most_once))?;
            }
            *unsettled = None;
            anyhow::Ok(())
        };
        let attempt = || -> Result<()> {
            settle(unsettled)?;
            interrupt::check()?;
            let _listener = at_most_once.then(Listener::start);
            let notices = store.update_json(JOURNAL_KEY, |it: &mut Journal| it.claim((self.clock)(), at_most_once))?;
            if notices.is_empty() {
                return Ok(());
            }
            let sent = http::post_json(&self.webhook, &message(&notices, report));
            let changes = words::plural(notices.len() as u64, "change");
            *unsettled = Some((notices, sent.is_ok()));
            settle(unsettled)?;
            sent.with_context(|| format!("the webhook did not take {changes}, which the next run sends again"))
        };
        // Unless the reply says when to try again, it may have arrived.
        let asked_to_wait =
            |cause: &anyhow::Error| Some(Setback::SlowDown(Some(cause.downcast_ref::<Refusal>()?.wait?)));
        Patience::default().send(attempt, asked_to_wait)
    }
}

/// What a watch was sending when it was killed.
pub fn take_unconfirmed(store: &Store) -> Result<Vec<Notice>> {
    store.update_json(JOURNAL_KEY, |journal: &mut Journal| std::mem::take(&mut journal.unconfirmed))
}

impl Journal {
    fn claim(&mut self, now: Time, at_most_once: bool) -> Vec<Notice> {
        if self.outbox.is_empty() || self.sending_until.is_some_and(|until| now < until) {
            return Vec::new();
        }
        self.sign();
        let notices = self.outbox.clone();
        self.sending_until = (!at_most_once).then_some(now + CLAIM);
        if at_most_once {
            self.unconfirmed.append(&mut self.outbox);
        }
        notices
    }

    fn settle(&mut self, notices: &[Notice], were_taken: bool, at_most_once: bool) {
        self.sending_until = self.sending_until.filter(|_| at_most_once);
        for list in [&mut self.outbox, &mut self.unconfirmed] {
            list.retain(|notice| !notices.contains(notice));
        }
        self.outbox.splice(..0, notices.iter().filter(|_| !were_taken).cloned());
    }
}

fn message(notices: &[Notice], report: &str) -> serde_json::Value {
    let mut lines: Vec<String> = notices.iter().take(LINES_IN_TEXT).map(|notice| format!("apihog: {notice}")).collect();
    if notices.len() > LINES_IN_TEXT {
        lines.push(format!("and {} more", notices.len() - LINES_IN_TEXT));
    }
    lines.push(format!("Report: {report}"));
    let text = lines.iter().map(|line| escape::slack(line)).collect::<Vec<_>>().join("\n");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "changes": notices})
}

impl std::fmt::Display for Notice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.severity, &self.account) {
            (Some(severity), Some(account)) => {
                write!(out, "{} {} {} in {account}: {}", self.status, severity.label(), self.id, self.summary)
            }
            _ => write!(out, "{}: {}", self.status, self.summary),
        }
    }
}
