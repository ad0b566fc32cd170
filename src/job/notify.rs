//! Sends the journal's outbox to a webhook, as one message that Slack accepts.

use anyhow::{Context, Result};
use serde_json::json;

use super::life::{JOURNAL_KEY, Journal, Notice};
use crate::blob::http;
use crate::model::{MINUTE, Time, words};
use crate::report::escape;
use crate::store::Store;

/// If a run dies while sending, the next one waits this long before sending the same.
const CLAIM: i64 = 5 * MINUTE;
/// Slack cuts long messages. `changes` has them all.
const LINES_IN_TEXT: usize = 20;

/// What is not delivered stays in the outbox for the next run.
pub fn deliver(store: &Store, webhook: &str, report: &str, now: Time) -> Result<()> {
    let claimed = store.update_json(JOURNAL_KEY, |journal: &mut Journal| {
        let is_free = !journal.outbox.is_empty() && journal.sending_until.is_none_or(|until| until <= now);
        journal.sending_until = if is_free { Some(now + CLAIM) } else { journal.sending_until };
        is_free.then(|| journal.outbox.clone())
    })?;
    let Some(notices) = claimed else { return Ok(()) };
    let sent = http::post_json(webhook, &message(&notices, report));
    store.update_json(JOURNAL_KEY, |journal: &mut Journal| {
        journal.sending_until = None;
        journal.outbox.retain(|notice| sent.is_err() || !notices.contains(notice));
    })?;
    sent.with_context(|| {
        format!(
            "the webhook did not take {}, which the next run sends again",
            words::plural(notices.len() as u64, "change")
        )
    })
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
