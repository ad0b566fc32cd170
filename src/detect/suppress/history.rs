//! Suppressions that rest on what came before, or on how little did. An episode's *past* is the time that its baseline
//! was fitted to.

use super::suspect::Suspect;
use crate::detect::{aws, params};
use crate::model::evidence::SuppressionReason;
use crate::model::{DAY, Dim, HOUR, Kind, Period, Window};
use crate::series::params::SHORTEST_SCALE;
use crate::series::stats::median;
use crate::series::{Baseline, Episode, Span};
use crate::traffic::{DataPoint, Traffic};

/// A similar run begins at the same time each day or week.
pub fn schedule(suspect: &Suspect) -> Option<SuppressionReason> {
    let every_days = [1, 7].into_iter().find(|days| suspect.series.recurs_every(days * DAY, suspect.episode()))?;
    Some(SuppressionReason::Schedule { every_days })
}

/// Similar runs have happened before, at any time.
pub fn habit(suspect: &Suspect) -> Option<SuppressionReason> {
    let episode = suspect.episode();
    let has_usual_level = episode.expected_calls > 0.0;
    let is_far_above_usual =
        has_usual_level && episode.calls >= params::FAR_ABOVE_USUAL_FACTOR * episode.expected_calls;
    // A bug that nobody fixed also comes back, so an ongoing run far above the usual level needs more precedents.
    let runs_needed =
        if episode.ongoing && is_far_above_usual { params::OUTBREAKS_IN_A_HABIT } else { params::RUNS_IN_A_HABIT };
    let earlier_runs = suspect.series.precedents(episode);
    (earlier_runs >= runs_needed).then_some(SuppressionReason::Habit { earlier_runs })
}

/// The episode has lasted so long that it is probably intentional, and is accepted as the new normal.
pub fn old_news(suspect: &Suspect) -> Option<SuppressionReason> {
    let Period(usual_time_to_accept) = suspect.context.thresholds.settle;
    let time = suspect.candidate.time;
    let time_to_accept = match suspect.candidate.kind {
        // A caller that has only ever throttled itself harms nobody else, and is accepted sooner.
        Kind::Throttling if has_always_throttled_itself(suspect) => params::TIME_TO_ACCEPT_SELF_THROTTLING,
        // Failing calls are less likely to be intentional than a higher rate is.
        Kind::Errors | Kind::Throttling => 2 * usual_time_to_accept,
        // A caller that stays silent has probably been retired.
        Kind::Silence => usual_time_to_accept / 2,
        // There is little evidence that a lower rate was ever normal for this caller.
        _ if has_little_history_before(suspect) => usual_time_to_accept / 2,
        _ => usual_time_to_accept,
    };
    (time.length() > time_to_accept).then_some(SuppressionReason::OldNews { hours: time.hours() })
}

/// For a throttling candidate: whether one caller has throttled itself, and nobody else, ever since the data begins.
fn has_always_throttled_itself(suspect: &Suspect) -> bool {
    // The `harm` rule names a caller in a throttling candidate only if no other caller is newly throttled.
    let throttles_only_itself = suspect.candidate.names_caller();
    throttles_only_itself && !suspect.candidate.has_onset
}

/// Whether the caller was idle before the episode, or the data before it is so short that it may be only a lull. The
/// episode is then the better guide to what is normal.
fn has_little_history_before(suspect: &Suspect) -> bool {
    let Episode { baseline, span, .. } = suspect.episode();
    let time_before = suspect.context.traffic.timeline.length(&(0..span.start));
    baseline.p95 == 0.0 || time_before * params::OUTLASTS_PAST_FACTOR < suspect.length()
}

/// The account's typical caller grew too, and enough to explain this rise.
pub fn busy_day(suspect: &Suspect) -> Option<SuppressionReason> {
    // A busy day does not explain a rise that came with a new release.
    if suspect.candidate.slice.is_release {
        return None;
    }
    let growths = growths_of_others(suspect);
    let typical_growth = median(growths.iter().copied());
    let is_busy = growths.len() >= params::FEWEST_COMPARED && typical_growth >= params::BUSY_DAY_FACTOR;

    let growth_factor = suspect.context.thresholds.growth_factor;
    let explained_growth = if length_of_past(suspect) < DAY {
        // Near the start of a log every caller can seem to grow, by any factor.
        typical_growth
    } else {
        // Growth beyond `growth_factor` is more than a busy day, even if the others share it.
        typical_growth.min(growth_factor)
    };
    let own_growth = suspect.episode().level / suspect.episode().baseline.p95;
    // The usual threshold applies on top: if the others doubled and `growth_factor` is 4, up to 8 times is explained.
    let is_explained = own_growth <= growth_factor * explained_growth;

    // Growth from a baseline of zero is infinite, and is not shown.
    let times = typical_growth.is_finite().then_some(typical_growth);
    (is_busy && is_explained).then_some(SuppressionReason::BusyDay { times })
}

/// For each other large caller that is active during the episode, its rate as a multiple of its baseline.
fn growths_of_others(suspect: &Suspect) -> Vec<f64> {
    let Episode { span, baseline, .. } = suspect.episode();
    let mut growths = Vec::new();
    for (caller, series) in suspect.context.busiest_callers() {
        if Some(*caller) != suspect.candidate.slice.caller()
            && median(series.rates_by(SHORTEST_SCALE, span)) > 0.0
            && let Some(its_baseline) = Baseline::fit(series, baseline.past.clone())
        {
            growths.push(series.rate(span) / its_baseline.p95);
        }
    }
    growths
}

/// The past is too short to have shown what is normal, and the rise may well be that.
pub fn short_history(suspect: &Suspect) -> Option<SuppressionReason> {
    let hours = suspect.context.traffic.timeline.hours(&suspect.episode().baseline.past);
    (could_be_daytime(suspect) || was_between_jobs(suspect)).then_some(SuppressionReason::ShortHistory { hours })
}

fn length_of_past(suspect: &Suspect) -> i64 {
    suspect.context.traffic.timeline.length(&suspect.episode().baseline.past)
}

/// Whether the past is some hours long but under a day, so that all of it may be one quiet night.
fn past_may_be_one_night(suspect: &Suspect) -> bool {
    (params::SHORTEST_NIGHT..DAY).contains(&length_of_past(suspect))
}

/// Whether the rise could be ordinary daytime traffic, which the past is too short to have shown.
fn could_be_daytime(suspect: &Suspect) -> bool {
    if suspect.length() >= DAY {
        return false;
    }
    let episode = suspect.episode();
    let has_seen_daily_cycle = length_of_past(suspect) >= params::TIME_TO_SEE_DAILY_CYCLE;
    let rose_like_a_morning = episode.rise_time >= HOUR;
    if rose_like_a_morning && !has_seen_daily_cycle {
        return true;
    }
    let fell_again = !episode.ongoing && !suspect.far_exceeds_past_peak();
    let is_modest = episode.level < params::MOST_DAY_TO_NIGHT_FACTOR * episode.baseline.p95;
    past_may_be_one_night(suspect) && (fell_again || is_modest)
}

/// Whether the caller's idle hours at the start of the logs were only a rest between jobs. The sign is that it keeps
/// stopping and starting afterwards. A rate that is too high for any job is not excused.
fn was_between_jobs(suspect: &Suspect) -> bool {
    let episode = suspect.episode();
    let was_idle = past_may_be_one_night(suspect) && episode.baseline.peak == 0.0;
    let is_huge = episode.level >= params::HUGE_NEWCOMER_FACTOR * suspect.context.thresholds.newcomer_per_hour;
    if !was_idle || is_huge {
        return false;
    }
    let periods = suspect.series.active_periods(episode);
    let is_job_sized = |period: &Span| suspect.context.traffic.timeline.length(period) < DAY;
    periods.len() > params::RUNS_IN_A_HABIT && periods.iter().all(is_job_sized)
}

/// Nobody was seen to make these calls until a change of what is logged, so they may always have been made.
pub fn newly_logged(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let candidate = suspect.candidate;
    if !candidate.is_first_of_its_operation(traffic) {
        return None;
    }
    let first_interval = traffic.timeline.intervals[candidate.span().start];
    let around_onset = Window::new(first_interval.start - params::LOGGING_DELAY, first_interval.end);
    // An organisation's trail is changed in another account than those that it logs.
    let was_changed = suspect.context.all_accounts.iter().any(|account| aws::changed_logging(account, around_onset));
    was_changed.then_some(SuppressionReason::NewlyLogged)
}

/// A new caller spreads over many operations, as a scanner does and a loop does not. A huge rate of any one operation
/// is not excused.
pub fn new_tool(suspect: &Suspect) -> Option<SuppressionReason> {
    let traffic = suspect.context.traffic;
    let span = suspect.candidate.span();
    let has_called_before = Traffic::calls(suspect.whole_caller(), &(0..suspect.episode().baseline.past.end)) > 0.0;
    if has_called_before {
        return None;
    }
    let points: Vec<&DataPoint> = suspect.whole_caller().iter().collect();
    // The caller is new, so next to none of its calls were expected, and an operation's excess stands for its calls.
    let busiest_first = traffic.excess_by(&points, span, Dim::Operation);
    let (_, main_operation_calls) = busiest_first[0];
    let is_spread = main_operation_calls < params::MAIN_OPERATION_SHARE * Traffic::calls(points, span);
    let huge_per_hour = params::HUGE_NEWCOMER_FACTOR * suspect.context.thresholds.newcomer_per_hour;
    let is_below_huge_rate = main_operation_calls < huge_per_hour * traffic.timeline.hours(span);
    (is_spread && is_below_huge_rate).then_some(SuppressionReason::NewTool)
}
