//! The kinds of receiver that are notified of changes. A new kind is a file here and a line in [`CHANNELS`].

mod channel;
mod json;
mod pagerduty;
pub mod post;
mod slack;
mod summary;

pub use channel::{Channel, Links, Secrets};

/// What `kind` may be in a route.
const CHANNELS: [&Channel; 3] = [&slack::CHANNEL, &pagerduty::CHANNEL, &json::CHANNEL];
/// The channel of the config's `[notify]` table.
pub const SUMMARY: &Channel = &summary::CHANNEL;

impl std::str::FromStr for &'static Channel {
    type Err = String;

    fn from_str(kind: &str) -> Result<Self, String> {
        let known = CHANNELS.into_iter().find(|channel| channel.kind == kind);
        known.ok_or_else(|| format!("`{kind}` is not one of {}", CHANNELS.map(|it| it.kind).join(", ")))
    }
}

crate::model::deserialize_from_str!(&'static Channel);
