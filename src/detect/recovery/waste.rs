//! Waste is over when the avoidable calls are gone, however many calls are left.
//!
//! `level` is the avoidable calls an hour that the finding reported. A *pause* is a run of hours with at most
//! `REMNANT_SHARE` of that rate.

use crate::detect::params;
use crate::model::{HOUR, Time};
use crate::series::{Series, Span, overlap, runs};
use crate::traffic::{DataPoint, Traffic};

/// Whether the avoidable calls among `points` have now paused for long enough to count as fixed. A caller that has come
/// back from such a pause before needs a longer one.
pub fn is_waste_gone(traffic: &Traffic, points: &[&DataPoint], level: f64) -> bool {
    let timeline = &traffic.timeline;
    let fully_logged = 0..timeline.settled_end;
    let recent_hours = overlap(&timeline.during(traffic.scope.avoidable.window), &fully_logged);
    // Calls whose requests are not known may be as wasteful as ever.
    let unknown = points.iter().copied().filter(|point| traffic.is_unjudged(point));
    let maybe_wasteful = traffic.avoidable_series(points) + &traffic.series(unknown);
    let mut pauses = pauses_in(&maybe_wasteful, &recent_hours, level);
    let Some(current_pause) = pauses.pop_if(|pause| pause.end == recent_hours.end) else { return false };

    // Avoidable calls are known only for recent hours, so earlier pauses are looked for in all of the calls.
    let all_calls = traffic.series(points.iter().copied());
    pauses.extend(pauses_in(&all_calls, &traffic.week_before(&current_pause), level));
    let looks_like_fix = |pause: &Span| timeline.length(pause) >= params::LEAST_TIME_WITHOUT_WASTE;
    let is_intermittent = pauses.iter().any(looks_like_fix);
    if is_intermittent {
        // A pause that fills the recent hours may have begun long before them.
        let is_quiet_throughout = current_pause == recent_hours;
        return is_quiet_throughout || timeline.length(&current_pause) > params::LONGEST_PAUSE_OF_INTERMITTENT_WASTE;
    }
    looks_like_fix(&current_pause)
}

/// The end of the last hour in which the avoidable calls among `points` had not paused.
pub fn waste_seen_until(traffic: &Traffic, points: &[&DataPoint], level: f64) -> Option<Time> {
    let timeline = &traffic.timeline;
    let avoidable = traffic.avoidable_series(points);
    let hours = timeline.pieces(&timeline.during(traffic.scope.avoidable.window), HOUR);
    let last = hours.iter().rfind(|hour| avoidable.rate(hour) > params::REMNANT_SHARE * level)?;
    Some(timeline.time_of(last).end)
}

/// The pauses of `series` during `span`, in order of time.
fn pauses_in(series: &Series, span: &Span, level: f64) -> Vec<Span> {
    let hours = series.timeline.pieces(span, HOUR);
    let quiet = runs(0..hours.len(), |hour| series.rate(&hours[hour]) <= params::REMNANT_SHARE * level);
    quiet.iter().map(|run| hours[run.start].start..hours[run.end - 1].end).collect()
}
