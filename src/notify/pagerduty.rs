//! PagerDuty's Events API v2: a trigger and a resolve, keyed on the finding.

use std::time::Duration;

use serde_json::{Value, json};

use super::channel::{Channel, Delivery, Links, Secrets};
use crate::model::{Notice, Severity};
use crate::report::{escape, notices};

pub const CHANNEL: Channel = Channel {
    kind: "pagerduty",
    batch_size: 1,
    includes_finding: true,
    deduplicates: true,
    needs_key: true,
    pause: Duration::ZERO,
    compose,
};

const EVENTS_API: &str = "https://events.pagerduty.com/v2/enqueue";
// Limits of the API, in bytes.
const LONGEST_SUMMARY: usize = 1024;
const LONGEST_NAME: usize = 255;
/// The keys of a finding that are sent. An event may be 512 KB, and a finding's lists have no bound.
const DETAILS: [&str; 10] = [
    "why_it_began",
    "fix",
    "mitigation",
    "observed",
    "normal",
    "culprit",
    "team",
    "evidence",
    "fixed_when",
    "reproduce",
];

/// The URL and the integration key. The webhook's variable holds the key, unless the API is at another address.
fn address(secrets: &Secrets) -> (&str, Option<&str>) {
    let webhook = secrets.webhook.as_str();
    let routing_key = secrets.routing_key.as_deref();
    let is_url = webhook.contains("://");
    if is_url { (webhook, routing_key) } else { (EVENTS_API, Some(routing_key.unwrap_or(webhook))) }
}

/// `text`, escaped and cut to at most this many `bytes`.
fn cut(text: &str, bytes: usize) -> String {
    let text = escape::plain(text);
    text[..text.floor_char_boundary(bytes)].to_owned()
}

/// A trigger for each notice of a problem, and a resolve for each that has ended. One that is already over gets both.
fn compose(notices: &[Notice], secrets: &Secrets, links: &Links) -> Delivery {
    let (url, routing_key) = address(secrets);
    let mut bodies = Vec::new();
    for notice in notices {
        // A notice with no severity is of a source, and its id is that source's name.
        let prefix = if notice.severity.is_some() { "" } else { "source-" };
        let key = cut(&format!("apihog-{prefix}{}", notice.id), LONGEST_NAME);
        let event = |action: &str| json!({"routing_key": routing_key, "event_action": action, "dedup_key": key});
        if !notice.status.is_resolved_or_recovered() {
            bodies.push(with_alert(event("trigger"), notice, links));
        }
        if notice.status.is_resolved_or_recovered() || notice.already_over {
            bodies.push(event("resolve"));
        }
    }
    Delivery { url: url.to_owned(), bodies }
}

/// Adds to a trigger `event` the notice's summary and details, and links to its report and chart.
fn with_alert(mut event: Value, notice: &Notice, links: &Links) -> Value {
    let finding: Value = notice.finding.as_ref().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let details = DETAILS.into_iter().filter_map(|key| Some((key, finding.get(key)?.clone())));
    event["payload"] = json!({
        "summary": cut(&notices::line(notice), LONGEST_SUMMARY),
        "source": cut(&notices::account_label(notice).unwrap_or(notice.id.clone()), LONGEST_NAME),
        "severity": if notice.severity == Some(Severity::Critical) { "critical" } else { "warning" },
        "timestamp": notice.at,
        "custom_details": Value::from_iter(details),
    });
    event["client"] = "apihog".into();
    if let Some(page) = links.page(notice) {
        event["links"] = json!([{"href": page, "text": notices::link_title(notice)}]);
    }
    // The API takes charts by HTTPS only.
    if let Some(chart) = links.chart(notice).filter(|url| url.starts_with("https://")) {
        event["images"] = json!([{"src": chart}]);
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_holds_a_key_or_a_url() {
        let key = "0123456789abcdef0123456789ABCDEF";
        let other = "https://events.example/v2/enqueue";
        for (webhook, routing_key, url) in [(key, None, EVENTS_API), (other, Some(key), other)] {
            let secrets = Secrets { webhook: webhook.into(), routing_key: routing_key.map(Into::into) };
            assert_eq!(address(&secrets), (url, Some(key)));
        }
    }
}
