//! Findings that somebody knows about. They stay on the leaderboard, and neither notify nor fail a run.

use serde::Deserialize;

use crate::detect::{Detected, Traffic};
use crate::model::{Filter, Time, words};

/// A mute covers a finding when its scope has this share of the finding's calls.
const COVERS: f64 = 0.9;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    #[serde(rename = "where")]
    pub filter: Filter,
    pub reason: String,
    #[serde(deserialize_with = "date_or_text")]
    pub expires: Time,
    /// Above this rate the finding is heard again.
    pub max_per_hour: Option<f64>,
}

/// TOML has dates of its own, and people write them both with quotes and without.
fn date_or_text<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Time, D::Error> {
    let value = toml::Value::deserialize(input)?;
    let text = value.as_datetime().map_or_else(|| value.as_str().unwrap_or_default().to_owned(), ToString::to_string);
    text.parse().map_err(serde::de::Error::custom)
}

impl Mute {
    pub fn apply(&self, traffic: &Traffic, detected: &mut Detected, now: Time) {
        let (mut passes, all_time) = (self.filter.matcher(), 0..usize::MAX);
        let mut cells = detected.slice.cells(traffic);
        cells.retain(|cell| cell.operation == detected.slice.operations[0]);
        let covered = Traffic::calls(
            cells.iter().copied().filter(|cell| passes(traffic.facts, traffic.profile(cell))),
            &all_time,
        );
        if covered < COVERS * Traffic::calls(cells, &all_time) {
            return;
        }
        let (finding, reason) = (&mut detected.finding, traffic.facts.show_text(&self.reason));
        match self.max_per_hour.filter(|ceiling| finding.per_hour.max(finding.latest_per_hour) > *ceiling) {
            _ if now >= self.expires => {
                finding.evidence.push(format!("Its mute ({reason}) expired on {}.", self.expires.date()))
            }
            Some(ceiling) => finding.evidence.push(format!(
                "It is above the {} calls an hour that its mute ({reason}) allows.",
                words::about(ceiling)
            )),
            None => finding.muted = Some(format!("{reason} (until {})", self.expires.date())),
        }
    }
}
