//! A Slack incoming webhook: each change with its verdict, a link and its chart.

use serde_json::{Value, json};

use super::channel::{Channel, Delivery, Links, SLACK_PAUSE, Secrets};
use crate::model::{Notice, Severity};
use crate::report::{escape, notices};

/// Slack may split a text that is much longer than five findings.
pub const CHANNEL: Channel = Channel {
    kind: "slack",
    batch_size: 5,
    includes_finding: false,
    deduplicates: false,
    needs_key: false,
    pause: SLACK_PAUSE,
    compose,
};

fn compose(notices: &[Notice], secrets: &Secrets, links: &Links) -> Delivery {
    let mut lines: Vec<String> = notices.iter().flat_map(notices::message).collect();
    if links.web.is_none() {
        lines.push(format!("Report: {}", links.location));
    }
    let text = lines.iter().map(|line| escape::slack(line)).collect::<Vec<_>>().join("\n");
    let attachments: Vec<Value> = notices.iter().filter_map(|notice| attachment(notice, links)).collect();
    let message =
        json!({"text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "attachments": attachments});
    Delivery::to(secrets, [message])
}

/// A coloured link to the report, with the finding's chart. It holds no log text. It is not an image block, for which
/// Slack refuses the whole message if it cannot fetch the chart.
fn attachment(notice: &Notice, links: &Links) -> Option<Value> {
    let color = if notice.status.is_resolved_or_recovered() {
        "good"
    } else if notice.severity == Some(Severity::Critical) {
        "danger"
    } else {
        "warning"
    };
    let title = notices::link_title(notice);
    let page = links.page(notice)?;
    let mut attachment = json!({"color": color, "fallback": title, "title": title, "title_link": page});
    if let Some(chart) = links.chart(notice) {
        attachment["image_url"] = chart.into();
    }
    Some(attachment)
}
