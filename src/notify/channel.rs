//! What each kind of receiver is given, and gives back.

use std::time::Duration;

use serde_json::Value;

use crate::model::Notice;
use crate::report::file_names;

#[derive(Debug)]
pub struct Channel {
    pub kind: &'static str,
    /// The most notices that go together, and are accepted or refused together.
    pub batch_size: usize,
    /// Whether its notices carry the whole finding.
    pub includes_finding: bool,
    /// Whether the receiver ignores a message that it has had before.
    pub deduplicates: bool,
    /// Whether a URL alone is not enough to reach it.
    pub needs_key: bool,
    /// The least time between two posts.
    pub pause: Duration,
    pub compose: fn(&[Notice], &Secrets, &Links) -> Delivery,
}

/// Slack takes one message a second from a webhook.
pub const SLACK_PAUSE: Duration = Duration::from_secs(1);

/// The values of the environment variables that a route names.
pub struct Secrets {
    pub webhook: String,
    pub routing_key: Option<String>,
}

/// Bodies to post, in order.
pub struct Delivery {
    pub url: String,
    pub bodies: Vec<Value>,
}

impl Delivery {
    pub(super) fn to(secrets: &Secrets, bodies: impl IntoIterator<Item = Value>) -> Delivery {
        Delivery { url: secrets.webhook.clone(), bodies: bodies.into_iter().collect() }
    }
}

/// Where the reports can be found.
pub struct Links {
    /// The web address of their folder.
    pub web: Option<String>,
    /// The newest page, as a path.
    pub location: String,
}

impl Links {
    /// The URL of the file `name` in the report of the notice's day. `None` if the reports have no web address.
    pub(super) fn file(&self, notice: &Notice, name: &str) -> Option<String> {
        let web = self.web.as_ref()?.trim_end_matches('/');
        Some(format!("{web}/{}{name}", file_names::day_folder(notice.at)))
    }

    /// The URL of the report of the notice's day, with the anchor of its finding if the report shows that.
    pub(super) fn page(&self, notice: &Notice) -> Option<String> {
        let anchor = if notice.is_in_report() { format!("#{}", file_names::of_finding(&notice.id)) } else { "".into() };
        Some(self.file(notice, file_names::PAGE)? + &anchor)
    }

    pub(super) fn chart(&self, notice: &Notice) -> Option<String> {
        if !notice.is_in_report() {
            return None;
        }
        self.file(notice, &format!("{}.png", file_names::of_finding(&notice.id)))
    }
}
