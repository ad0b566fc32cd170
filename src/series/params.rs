//! Every parameter of the numeric core. Those that users set arrive as a [`super::Sensitivity`].

use crate::model::{DAY, HOUR, MINUTE};

// Baselines

/// A week holds every weekday, and is short enough to follow a service that grows.
pub const BASELINE_PERIOD: i64 = 7 * DAY;
/// With fewer intervals than this there is no past to speak of, however long each is.
pub const LEAST_BASELINE_INTERVALS: usize = 6;
/// Each hour of the day must have been seen twice before it has a level of its own.
pub const TIME_TO_LEARN_DAILY_CYCLE: i64 = 2 * DAY;
/// A 95th-percentile hour is this quantile of the past: above the daily peak, and below a rare spike.
pub const BUSY_QUANTILE: f64 = 0.95;
/// Hours at this many times the rest of the past were an incident, and one incident is no precedent.
pub const PAST_INCIDENT_FACTOR: f64 = 10.0;
/// Fewer such hours are a spike, which the quantile leaves out by itself.
pub const PAST_INCIDENT_HOURS: usize = 3;
/// The busiest of fewer days may be a weekend's.
pub const LEAST_WHOLE_DAYS: usize = 3;
/// A poller's rate varies by no more than this share of itself. Its bursts hide in no hour, and its silence shows soon.
pub const EVEN_PACE_VARIATION: f64 = 0.35;
/// An even pace for less than this could be one burst.
pub const SHORTEST_EVEN_PACE: i64 = 30 * MINUTE;
/// A baseline's resolution if its past ends at an even pace.
pub const EVEN_PACE_RESOLUTION: i64 = 10 * MINUTE;

// Episodes

/// Rates are averaged over each of these in turn. The long one sees through a caller's bursts, and the short one is quick.
pub const SCALES: [i64; 3] = [HOUR, MIDDLE_SCALE, SHORTEST_SCALE];
pub const MIDDLE_SCALE: i64 = 10 * MINUTE;
pub const SHORTEST_SCALE: i64 = 3 * MINUTE;
/// A plateau lasts this many times its scale, since one burst can straddle two.
pub const PLATEAU_SCALES: i64 = 3;
pub const SHORTEST_PLATEAU: i64 = PLATEAU_SCALES * SHORTEST_SCALE;
/// An episode ends with a lull of over this many times its scale. A loop that backs off pauses for less.
pub const LULL_SCALES: i64 = 3;
/// A search by the minute starts this many intervals early, since an episode may have begun in the hours before.
pub const LEAD_IN_INTERVALS: usize = 3;
/// A restart makes a dip this long, which neither breaks a plateau nor ends it.
pub const LONGEST_DIP: i64 = 3 * MINUTE;
/// Batch jobs are mostly shorter, so what lasts this long is no batch job, and is a plateau at any scale.
pub const LONG_EPISODE: i64 = 6 * HOUR;
/// The baseline stops learning at this share of the threshold, so that slow growth does not become its own normal.
pub const RECOVERY_THRESHOLD_SHARE: f64 = 0.5;
/// A day-long loop sustains this share of its first hour. A nightly job does not.
pub const SUSTAINED_SHARE: f64 = 0.25;
/// Spikes add up to a plateau if each is this many times the threshold and the past's busiest hour. Lesser ones are noise.
pub const SPIKE_FACTOR: f64 = 10.0;
/// A leak grows by this factor from day to day, at least this many times running. It is set against the time before.
pub const CLIMB_FACTOR: f64 = 1.2;
pub const DAYS_CLIMBED: usize = 2;
/// Beside an episode, an interval under these shares of its level is noise: before its start, and after its end.
pub const LEADING_NOISE_SHARE: f64 = 1.0 / 30.0;
pub const TRAILING_NOISE_SHARE: f64 = 0.1;
/// An episode is under way from this share of its level: a rate that high is part of it, and no noise.
pub const UNDER_WAY_SHARE: f64 = 1.0 / 3.0;
/// A step reaches this share of its level at once, and a ramp does not.
pub const STEP_SHARE: f64 = 0.5;

// Repeats

/// Runs of one job differ, so an earlier one need have only this share of an episode's calls and length.
pub const PRECEDENT_SHARE: f64 = 0.5;
/// Another run repeats an episode while its rate is above normal by this share of the episode's excess.
pub const REPEAT_EXCESS_SHARE: f64 = 1.0 / 3.0;
/// A scheduled repeat stays that high for over this share of the time that the episode does.
pub const REPEAT_LENGTH_SHARE: f64 = 1.0 / 3.0;
/// The time before a scheduled repeat is quiet if its rate is under this share of the repeat's.
pub const QUIET_BEFORE_REPEAT_SHARE: f64 = 1.0 / 3.0;
/// Schedulers, queues and summer time move a job by up to this much.
pub const SCHEDULE_SLACK: i64 = 2 * HOUR;

// Silences

/// Under this share of its median, a caller is silent.
pub const SILENT_SHARE: f64 = 0.05;
/// A steady caller is active in this share of its hours.
pub const STEADY_SHARE: f64 = 0.95;
/// A silence is this many times as long as any earlier pause.
pub const SILENCE_OVER_PAUSE_FACTOR: i64 = 3;
/// In a short log, a caller must have lived this many times as long as the log before it. Else it is a job, and jobs end.
pub const LONG_RUNNING_FACTOR: i64 = 3;
/// A caller that was active for less than this, and has been silent for longer than it was active, may be a job.
pub const BRIEF_LIFE: i64 = 30 * MINUTE;
/// Even hours over this long have spanned day and night.
pub const MOST_OF_A_DAY: i64 = 18 * HOUR;
/// A heartbeat's pace counts as even only if at least this much of it is logged by the minute.
pub const LEAST_EVEN_HEARTBEAT_TIME: i64 = SHORTEST_HEARTBEAT_SILENCE;
/// The same for a poller that is under an hour old.
pub const LEAST_EVEN_POLLER_TIME: i64 = SHORTEST_POLLER_SILENCE;
/// An even heartbeat has stopped after this long.
pub const SHORTEST_HEARTBEAT_SILENCE: i64 = 3 * MINUTE;
/// The shortest silence that counts: longer than a restart for an even poller, than a deployment for a steady caller, and
/// than a maintenance window for an uneven one that has resumed.
pub const SHORTEST_POLLER_SILENCE: i64 = 9 * MINUTE;
pub const SHORTEST_STEADY_SILENCE: i64 = 3 * HOUR;
pub const SHORTEST_ENDED_SILENCE: i64 = 6 * HOUR;
