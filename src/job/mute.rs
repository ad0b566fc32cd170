//! Findings that somebody knows about. They stay on the leaderboard, and neither notify nor fail a run.

use serde::Deserialize;

use crate::detect::Candidate;
use crate::figures::Detected;
use crate::model::{AppliedMute, Correlation, Filter, Time};
use crate::redact::Redactor;
use crate::traffic::Traffic;

/// A mute covers a finding when its scope has this share of the finding's calls.
const COVERED_SHARE: f64 = 0.9;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    #[serde(rename = "where")]
    pub filter: Filter,
    pub reason: String,
    #[serde(deserialize_with = "date_or_text")]
    pub expires: Time,
    /// Above this rate the finding alerts again.
    pub max_per_hour: Option<f64>,
}

/// Reads a time from a TOML date or from a string, since people write dates both with quotes and without.
fn date_or_text<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Time, D::Error> {
    let value = toml::Value::deserialize(input)?;
    let text = match value.as_datetime() {
        Some(date) => date.to_string(),
        None => value.as_str().unwrap_or_default().to_owned(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

impl Mute {
    /// Attaches this mute to the finding if it covers the culprits' calls, noting whether it has expired or its ceiling
    /// is exceeded. `selected` says which label sets the mute's filter matches.
    pub fn apply(
        &self,
        selected: &[bool],
        accounts: &[Traffic],
        Detected { finding, parts, .. }: &mut Detected,
        redactor: &Redactor,
        now: Time,
    ) {
        if !finding.is_muted() && covers_culprits(selected, accounts, parts) {
            finding.mute = Some(AppliedMute {
                reason: redactor.apply(&self.reason),
                expires: self.expires,
                expired: now >= self.expires,
                exceeded: self.max_per_hour.filter(|ceiling| finding.worst_per_hour() > *ceiling),
            });
        }
    }
}

/// Whether the `selected` label sets cover the culprits among a finding's `parts`.
fn covers_culprits(selected: &[bool], accounts: &[Traffic], parts: &[Candidate]) -> bool {
    let is_covered = |part: &Candidate| covers(selected, &accounts[part.account], part);
    let culprits = parts.iter().filter(|it| it.is_culprit());
    // In a fight, callers keep overwriting one object. The rivals are those that fight with the finding's lead.
    let (rivals, lead_side): (Vec<_>, Vec<_>) = culprits.partition(|it| it.correlation == Some(Correlation::Fight));
    // All of these must be covered, or a mute of one culprit would hide the rest.
    let covers_lead_side = lead_side.into_iter().all(is_covered);
    // A fight is one finding, which a mute of either side covers.
    covers_lead_side || rivals.into_iter().any(is_covered)
}

/// Whether the `selected` label sets have nearly all of a part's calls of its main operation.
fn covers(selected: &[bool], traffic: &Traffic, part: &Candidate) -> bool {
    let span = part.active_span();
    let mut points = part.slice.points(traffic);
    points.retain(|point| point.operation == part.slice.operation());
    let selected_calls = Traffic::calls(points.iter().copied().filter(|it| selected[it.label_set as usize]), &span);
    selected_calls > 0.0 && selected_calls >= COVERED_SHARE * Traffic::calls(points, &span)
}
