//! Plain JSON: each change in a message of its own, with the whole finding.

use std::time::Duration;

use serde_json::{Value, json};

use super::channel::{Channel, Delivery, Links, Secrets};
use crate::model::Notice;

pub const CHANNEL: Channel = Channel {
    kind: "json",
    batch_size: 1,
    includes_finding: true,
    deduplicates: false,
    needs_key: false,
    pause: Duration::ZERO,
    compose,
};

fn compose(notices: &[Notice], secrets: &Secrets, links: &Links) -> Delivery {
    let body = |notice: &Notice| {
        let Notice { status, id, severity, account, account_name, team, summary, at, finding, .. } = notice;
        json!({
            "status": status, "id": id, "severity": severity, "account": account, "account_name": account_name,
            "team": team, "summary": summary, "at": at, "report_url": links.page(notice),
            "picture_url": links.chart(notice),
            "finding": finding.as_ref().and_then(|text| serde_json::from_str::<Value>(text).ok()),
        })
    };
    Delivery::to(secrets, notices.iter().map(body))
}
