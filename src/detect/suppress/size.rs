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
    // Failed, throttled, missing or futile calls matter in smaller numbers. `min_failures` applies to them all.
    if !is_plain_runaway {
        return (episode.excess() < thresholds.min_failures).then_some(SuppressionReason::Small);
    }
    let baseline = &episode.baseline;
    // Some rules set a caller against its peers or a fixed threshold, and then there is no past to have risen from.
    let is_compared_with_past = !baseline.past.is_empty();
    // This rate is enough to report a caller with no history, so a rise of as much matters in any caller.
    let least_clear_rise = thresholds.newcomer_per_hour;
    let is_slight_rise =
        is_compared_with_past && level_at_baseline_resolution(episode) < baseline.p95 + least_clear_rise;
    let is_small = episode.excess() < thresholds.min_calls || (is_slight_rise && !exceeds_its_peak(suspect));
    is_small.then_some(SuppressionReason::Small)
}

/// The episode's calls an hour, averaged as the baseline's were. Against a baseline of whole hours, 1,000 calls in ten
/// minutes are 1,000 an hour and not 6,000.
fn level_at_baseline_resolution(episode: &Episode) -> f64 {
    episode.level.min(episode.calls * HOUR as f64 / episode.baseline.resolution as f64)
}

/// Whether the culprit makes the episode's operation well above that operation's busiest past hour. False unless the
/// culprit was active, with any operation, in most past hours.
fn exceeds_its_peak(suspect: &Suspect) -> bool {
    let Episode { baseline, level: episode_rate, .. } = suspect.episode();
    let median_of_all_operations = usual_rate_of_all_operations(suspect);
    let was_usually_active = median_of_all_operations > 0.0;
    // `growth_factor` is meant for a 95th-percentile hour. The peak is higher already, so a smaller factor is enough.
    let factor_over_peak = params::GROWTH_DISCOUNT_OVER_PEAK * suspect.context.thresholds.growth_factor;
    let well_over_peak = factor_over_peak * baseline.peak;
    // An operation that the culprit never made has no peak, so the culprit's usual total takes its place.
    let rate_to_reach = if well_over_peak > 0.0 { well_over_peak } else { median_of_all_operations };
    was_usually_active && *episode_rate >= rate_to_reach
}

/// The culprit's calls in its median past hour, of any operation and with any user agent.
fn usual_rate_of_all_operations(suspect: &Suspect) -> f64 {
    let traffic = suspect.context.traffic;
    // If a new release is blamed, the culprit's past calls were made with another user agent.
    let culprit = suspect.candidate.slice.without(&[Dim::ShortAgent]);
    // `is_culprit` tests only who made a call, and ignores the slice's operations.
    let own = suspect.whole_caller().iter().filter(|point| culprit.is_culprit(traffic.label_set(point)));
    median(traffic.series(own).rates_by(HOUR, &suspect.episode().baseline.past))
}
