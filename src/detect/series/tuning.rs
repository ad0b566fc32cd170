//! Every parameter of the numeric core. Those that users set are in `Thresholds`, and arrive as a [`super::Hurdle`].

use crate::model::{DAY, HOUR, MINUTE};

/// A week holds every weekday, and is short enough to follow a service that grows.
pub const PAST: i64 = 7 * DAY;
/// With fewer stretches than this there is no past to speak of, however long each is.
pub const LEAST_PAST: usize = 6;
/// Each hour of the day must have been seen twice before it has a level of its own.
pub const DAILY_CYCLE_KNOWN: i64 = 2 * DAY;
/// A busy hour is this quantile of the past: above the daily peak, and below a rare spike.
pub const BUSY: f64 = 0.95;
/// Hours at this many times the median were an incident, and one incident is no precedent.
pub const TOWERS: f64 = 10.0;

/// Rates are averaged over each of these in turn. The long one sees through a caller's bursts, and the short one is quick.
pub const SCALES: [i64; 3] = [HOUR, 10 * MINUTE, 3 * MINUTE];
pub const FINEST: i64 = SCALES[SCALES.len() - 1];
/// A plateau lasts this many times its scale, since one burst can straddle two. A longer lull ends an episode.
pub const SCALES_HELD: i64 = 3;
/// A restart makes a dip this long, which neither breaks a plateau nor ends it.
pub const DIP: i64 = 3 * MINUTE;
/// Batch jobs are mostly shorter. What lasts this long is a plateau at any scale, and news even when it is over.
pub const LONG: i64 = 6 * HOUR;
/// The baseline stops learning at this share of the line, so that slow growth does not become its own normal.
pub const WARM: f64 = 0.5;
/// A leak grows by this factor from day to day, at least this many times running. It is set against the time before.
pub const CLIMB: f64 = 1.2;
pub const DAYS_CLIMBED: usize = 2;
/// Beside an episode, a stretch under these shares of its level is noise: before its start, and after its end.
pub const LEADING_EDGE: f64 = 1.0 / 30.0;
pub const TRAILING_EDGE: f64 = 0.1;
/// An episode is under way at this share of its level. A repeat of it must reach the same.
pub const UNDER_WAY: f64 = 1.0 / 3.0;
/// A step reaches this share of its level at once, and a ramp does not. A precedent has as much of its calls and length.
pub const ALIKE: f64 = 0.5;
/// Schedulers, queues and summer time move a job by up to this much.
pub const SCHEDULE_SLACK: i64 = 2 * HOUR;

/// Under this share of its median, a caller is silent.
pub const SILENT: f64 = 0.05;
/// A steady caller is at work in this share of its hours.
pub const STEADY: f64 = 0.95;
/// A poller's rate varies by no more than this share of itself. Its bursts hide in no hour, and its silence shows soon.
pub const CLOCKWORK: f64 = 0.35;
