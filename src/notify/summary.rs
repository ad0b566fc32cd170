//! `[notify]`: every change in one message, as text that Slack accepts and as data beside it.

use serde_json::json;

use super::channel::{Channel, Delivery, Links, SLACK_PAUSE, Secrets};
use crate::model::Notice;
use crate::report::{escape, file_names, notices};

pub const CHANNEL: Channel = Channel {
    kind: "notify",
    batch_size: usize::MAX,
    includes_finding: false,
    deduplicates: false,
    needs_key: false,
    pause: SLACK_PAUSE,
    compose,
};

/// Slack cuts long messages. `changes` has them all.
const NOTICES_IN_TEXT: usize = 20;

fn compose(notices: &[Notice], secrets: &Secrets, links: &Links) -> Delivery {
    let mut lines: Vec<String> = notices.iter().take(NOTICES_IN_TEXT).flat_map(notices::message).collect();
    if notices.len() > NOTICES_IN_TEXT {
        lines.push(format!("and {} more", notices.len() - NOTICES_IN_TEXT));
    }
    let page = notices.last().and_then(|last| links.file(last, file_names::PAGE));
    lines.push(format!("Report: {}", page.as_ref().unwrap_or(&links.location)));
    let text = lines.iter().map(|line| escape::slack(line)).collect::<Vec<_>>().join("\n");
    Delivery::to(secrets, [json!({"text": text, "mrkdwn": false, "unfurl_links": false, "changes": notices})])
}
