//! Suppressions of what is too brief or too small to matter.

use super::suspect::Suspect;
use crate::detect::candidate::Candidate;
use crate::detect::params;
use crate::model::evidence::{DetectionRule, SuppressionReason};
use crate::model::{Dim, HOUR, Kind};
use crate::series::Episode;
use crate::series::stats::median;

/// The episode has no plateau, or is a finished runaway that was neither long nor a flood.
pub fn brief(suspect: &Suspect) -> Option<SuppressionReason> {
    let episode = suspect.episode();
    if episode.ongoing {
        return (!episode.has_plateau()).then_some(SuppressionReason::TooEarly);
    }
    let is_minor_runaway = suspect.candidate.kind == Kind::Runaway && !episode.is_long() && !suspect.was_flood();
    (!episode.has_plateau() || is_minor_runaway).then_some(SuppressionReason::Burst)
}

/// The excess is too few calls. A runaway that rose by under `newcomer_per_hour` is small too, unless it exceeds its
/// own peak.
pub fn small(suspect: &Suspect) -> Option<SuppressionReason> {
    let thresholds = suspect.context.thresholds;
    let episode = suspect.episode();
    let Candidate { kind, rule, .. } = suspect.candidate;
    let is_plain_runaway =
        *kind == Kind::Runaway && !matches!(rule, DetectionRule::Fight | DetectionRule::StuckNamespace);
    // Anything else is about calls that should hardly be made at all, which matter sooner.
    if !is_plain_runaway {
        return (episode.excess() < thresholds.min_failures).then_some(SuppressionReason::Small);
    }
    let Episode { baseline, level, calls, .. } = episode;
    // A short run is spread over the baseline's resolution, as the past would have shown it.
    let comparable_level = level.min(calls * HOUR as f64 / baseline.resolution as f64);
    let is_slight_rise = !baseline.past.is_empty() && comparable_level < baseline.p95 + thresholds.newcomer_per_hour;
    let is_small = episode.excess() < thresholds.min_calls || (is_slight_rise && !exceeds_its_peak(suspect));
    is_small.then_some(SuppressionReason::Small)
}

/// Whether the culprit was usually active in its past, and is now well above its busiest hour there.
fn exceeds_its_peak(suspect: &Suspect) -> bool {
    let traffic = suspect.context.traffic;
    let Episode { baseline, level, .. } = suspect.episode();
    let culprit = suspect.candidate.slice.without(&[Dim::Agent]);
    let own = suspect.whole_caller().iter().filter(|point| culprit.is_culprit(traffic.label_set(point)));
    let median_of_all_operations = median(traffic.series(own).rates_by(HOUR, &baseline.past));
    let well_over_peak = params::GROWTH_DISCOUNT_OVER_PEAK * suspect.context.thresholds.growth_factor * baseline.peak;
    // An operation that it never made has no peak, and is set against all else that it does.
    let to_beat = if well_over_peak > 0.0 { well_over_peak } else { median_of_all_operations };
    median_of_all_operations > 0.0 && *level >= to_beat
}
