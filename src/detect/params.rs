//! Every number that a verdict turns on, each with one meaning. Those that users set are in [`super::Thresholds`], and
//! those that make an episode of a series are in [`crate::series::params`].

use crate::model::{DAY, HOUR, MINUTE};
use crate::series::params::SHORTEST_PLATEAU;

// Candidates

/// The usual rate of a series that is held to a fixed threshold and not to its past: all of its calls are excess.
pub const NO_CALLS_EXPECTED: f64 = 0.0;
/// A failure or a throttle matters at this share of the rate that a success needs.
pub const FAILURE_SHARE_OF_MIN_RATE: f64 = 1.0 / 20.0;
/// Under this share of the smallest size that matters, an episode is not even listed.
pub const LEAST_LISTED_SHARE: f64 = 0.5;
/// A short window may fall in a lull of something that is still going, if the lull is no longer than this.
pub const LONGEST_LULL: i64 = 6 * HOUR;
/// One interval before an episode may be the ragged start of the log, so an onset takes this many.
pub const INTERVALS_BEFORE_ONSET: usize = 2;
/// An incident of up to this length is read by the minute throughout. A longer one shows its rate by the hour.
pub const LONGEST_READ_BY_MINUTE: i64 = 3 * HOUR;
/// Batch jobs exceed their peak too, but not by this many times.
pub const FAR_OVER_PEAK_FACTOR: f64 = 10.0;
/// With less data than this before a flood, the busiest hour says little of the caller's peak.
pub const LEAST_TIME_FOR_PEAK: i64 = 6 * HOUR;

// Naming the culprit

/// One value must explain this much of the excess to be named, and this much of all that rose.
pub const EXPLAINED_SHARE: f64 = 0.8;
pub const EXPLAINED_SHARE_OF_RISES: f64 = 0.6;
/// An operation with less than this share of the main one's excess is left out.
pub const MINOR_OPERATION_SHARE: f64 = 0.02;
/// An agent is a new release if others made over this share of its caller's past calls. A canary may have made the rest.
pub const REPLACED_SHARE: f64 = 0.9;
/// A member clears others that are active beside it for this many intervals. One is only a session handing over.
pub const INTERVALS_SIDE_BY_SIDE: usize = 2;

// Rule: growth

/// Growth in members alone is scale-out until it is this many times over the threshold.
pub const RUNAWAY_SCALE_OUT_FACTOR: f64 = 5.0;

// Rule: peers

/// A runaway stands this far above the busiest of the rest, and this many deviations above them on a log scale.
/// The top of a merely uneven fleet does neither.
pub const LEAST_FACTOR_OVER_PEERS: f64 = 3.0;
pub const PEER_DEVIATIONS: f64 = 4.0;
/// Sessions that are opened for a call or two are no measure of one that is kept.
pub const LEAST_PEER_CALLS: f64 = 5.0;
/// One peer says nothing.
pub const FEWEST_PEERS: usize = 2;
/// So few say little, and `peer_factor` is multiplied by this.
pub const FEW_PEERS_MARGIN: f64 = 2.0;
/// Beyond this many bad members, the fleet's total shows the trouble.
pub const MOST_MEMBERS_JUDGED: usize = 10;

// Rule: dominance

/// Fewer calls than this by other programs make the caller a sole owner.
pub const LEAST_CALLS_BY_OTHERS: f64 = 20.0;
/// Dominance is a second opinion on a caller with no past, so it asks for this share of a newcomer's rate.
pub const DOMINANCE_SHARE_OF_NEWCOMER_RATE: f64 = 0.5;

// Rules: errors, denied

/// Failures must be this much of what the culprit attempts. Their number, and the odds of one, must have grown this much.
pub const LEAST_FAILING_SHARE: f64 = 0.25;
pub const FAILING_FACTOR: f64 = 3.0;
/// Keeps the odds finite for a caller that always fails.
pub const JUST_OVER_CERTAIN: f64 = 1.01;
/// From this share a caller fails outright. What still succeeds is a health check or a cached credential.
pub const OUTRIGHT_FAILURE_SHARE: f64 = 0.9;
/// With no onset, a failing caller is this much of its account, or the larger share if it is under `min_per_hour`.
pub const NOTICEABLE_SHARE: f64 = 0.01;
pub const NOTICEABLE_SHARE_IF_SLOW: f64 = 0.1;

// Rule: harm, and victims

/// Throttling with no past to be set against counts from this share of attempts.
pub const HEAVY_THROTTLING_SHARE: f64 = 0.25;
/// A caller is newly throttled from this share of its attempts and this many, if that is this many times its usual share.
pub const LEAST_THROTTLED_SHARE: f64 = 0.05;
pub const LEAST_THROTTLED_CALLS: f64 = 20.0;
pub const THROTTLING_FACTOR: f64 = 3.0;
/// A culprit with less of the bucket's calls than this is not why others are throttled.
pub const LEAST_SHARE_OF_BUCKET: f64 = 0.15;
/// A bucket takes a while to refill, so throttling may outlast its cause by this much.
pub const BUCKET_REFILL_TIME: i64 = 9 * MINUTE;
/// A caller whose unthrottled calls are this many times those of its 95th-percentile hour is no victim.
pub const MOST_VICTIM_GROWTH: f64 = 2.0;
/// A caller that drains a bucket by itself still gets this share of its earlier calls through.
pub const STILL_UNTHROTTLED_SHARE: f64 = 0.75;
/// Whether throttling came before a culprit is told by this many intervals.
pub const INTERVALS_BEFORE_CULPRIT: usize = 2;

// Rules: silence, lease

/// With calls in fewer intervals, a caller has no pace to stop from.
pub const LEAST_ACTIVE_INTERVALS: usize = 3;
/// Logs are still coming if the others make this share of what they make at this quantile of the past.
pub const OTHERS_ACTIVE_SHARE: f64 = 0.25;
pub const QUIET_QUANTILE: f64 = 0.1;
/// They must do so for all but this share of the silence.
pub const OTHERS_PAUSED_SHARE: f64 = 0.25;

// Rules: fight, stuck_namespace

/// Controllers that share an object in peace write it when it changes, or at a resync some minutes apart.
/// This is once a minute, less some jitter.
pub const REWRITES_PER_HOUR: f64 = 50.0;
/// A writer's plateau is looked for well under that, since so few writes vary from one minute to the next.
pub const STEADY_WRITES_PER_HOUR: f64 = 30.0;
/// A caller that is being undone makes each request at least this many times in an hour.
pub const LEAST_REPEATS_OF_A_WRITE: f64 = 3.0;
/// Each attempt to finish a namespace empties every kind of object in it, and there are dozens.
pub const FEWEST_KINDS_DELETED: usize = 10;

// Rule: limit

/// Time enough to have a limit raised.
pub const TIME_TO_RAISE_A_LIMIT: i64 = 14 * DAY;
/// A shorter log may be all of one burst, which the bucket's size is there for.
pub const LEAST_TIME_FOR_LIMIT: i64 = 30 * MINUTE;

// Rule: waste

/// A caller's avoidable calls matter from this share of its account's,
pub const LEAST_WASTE_SHARE_OF_ACCOUNT: f64 = 0.25;
/// or from this share of an operation or rate limit, of which this share is throttled,
pub const LEAST_WASTE_SHARE_OF_BUCKET: f64 = 0.1;
pub const LEAST_THROTTLED_SHARE_OF_BUCKET: f64 = 0.01;
/// or from this share of the server's time, if that is this many seconds an hour,
pub const LEAST_WASTE_SHARE_OF_SERVER: f64 = 0.25;
pub const LEAST_WASTED_SECONDS_AN_HOUR: f64 = 60.0;
/// or from this many dollars a month.
pub const LEAST_WASTED_USD_A_MONTH: f64 = 100.0;

// Suppressions

/// One earlier run may have been an incident too.
pub const RUNS_IN_A_HABIT: usize = 2;
/// A bug that nobody fixed comes back, so an outbreak that goes on far above a caller's usual level takes this many.
pub const OUTBREAKS_IN_A_HABIT: usize = 4;
/// A caller that has throttled only itself for this long, ever since the data begins, lives with it.
pub const TIME_TO_ACCEPT_SELF_THROTTLING: i64 = DAY;
/// Calls show in the log within this time of a change to what is logged.
pub const LOGGING_DELAY: i64 = 15 * MINUTE;
/// A person's run is over within a working day.
pub const LONGEST_RUN_BY_HAND: i64 = 8 * HOUR;
/// In a move the other side changes by at least this share of itself,
pub const LEAST_MOVED_SHARE: f64 = 0.4;
/// and the smaller of the two changes is this share of the larger.
pub const MOVE_MATCH_SHARE: f64 = 0.6;
/// A member that fails over was active in this time before, and keeps under this share of the calls.
pub const TIME_BEFORE_FAILOVER: i64 = 3 * HOUR;
pub const SHARE_LEFT_AFTER_FAILOVER: f64 = 0.1;
/// A level that has lasted this many times as long as the data before it is most of what is known of its caller.
pub const OUTLASTS_PAST_FACTOR: i64 = 2;
/// A day is busy when the median of this many of the largest callers, and of at least this many, is this far above busy.
pub const CALLERS_COMPARED: usize = 30;
pub const FEWEST_COMPARED: usize = 3;
pub const BUSY_DAY_FACTOR: f64 = 1.5;
/// A shorter past may be all night or all weekend.
pub const TIME_TO_SEE_DAILY_CYCLE: i64 = 3 * DAY;
/// A shorter past is a log that was taken for this incident, and no night.
pub const SHORTEST_NIGHT: i64 = 3 * HOUR;
/// A day is at most this many times as busy as its night.
pub const MOST_DAY_TO_NIGHT_FACTOR: f64 = 10.0;
/// A loop keeps to few operations, and its main one is this share of what it does.
pub const MAIN_OPERATION_SHARE: f64 = 1.0 / 3.0;
/// No new tool or unknown job makes this many times `newcomer_per_hour` of one operation.
pub const HUGE_NEWCOMER_FACTOR: f64 = 10.0;
/// This many times the members is a scale-out, while none is this many times as busy,
pub const MORE_MEMBERS_FACTOR: f64 = 1.5;
pub const BUSIER_MEMBERS_FACTOR: f64 = 2.0;
/// and the caller's other operations grow by this share as much.
pub const OTHER_GROWTH_SHARE: f64 = 1.0 / 3.0;
/// A slow caller must exceed its peak by this share of `growth_factor`. A peak is already above a 95th-percentile hour.
pub const GROWTH_DISCOUNT_OVER_PEAK: f64 = 0.5;
/// A member may be up to this many times the size of its peers,
pub const LARGEST_MEMBER_FACTOR: f64 = 10.0;
/// and is taken to be this many where nothing shows its size.
pub const UNKNOWN_MEMBER_SIZE: f64 = 2.0;
/// This many members, of which none makes half of the calls, are no single culprit.
pub const SMALLEST_FLEET: f64 = 5.0;
/// Over this many principals in a week come and go. Fewer may be a key that was rotated.
pub const MOST_LASTING_PRINCIPALS: usize = 3;
/// Two callers may stop together by chance, or as parts of one program.
pub const FEWEST_IN_A_TEARDOWN: usize = 3;

// Correlation

/// Beyond this many bad members, it is the caller that is named.
pub const MOST_MEMBERS_NAMED_SINGLY: usize = 3;
/// When a caller's excess is this many times that of its bad members, they are only its largest part.
pub const CALLER_OVER_MEMBERS_FACTOR: f64 = 1.5;
/// A failing operation leads over one that only grew, unless that has over this many times its calls.
pub const MOST_GROWING_TO_FAILING_RATIO: f64 = 20.0;
/// A step in another operation is a second bug if it comes this much later, and is this many times over its threshold. One
/// that merely crept across is the first one growing.
pub const SECOND_LOOP_AFTER: i64 = 6 * HOUR;
pub const LEAST_SECOND_LOOP_SCORE: f64 = 2.0;
/// Onsets this close are one moment, as are those in neighbouring intervals, or within one part in this many of their length.
pub const ONSET_TOLERANCE: i64 = 2 * MINUTE;
pub const ONSET_TOLERANCE_DIVISOR: i64 = 10;
/// Two callers or accounts may be in trouble together by chance.
pub const FEWEST_IN_AN_OUTAGE: usize = 3;
/// A loop that fails this many times as fast as the others is a cause of its own, not part of their outage.
pub const LOOP_OVER_OUTAGE_FACTOR: f64 = 20.0;

// Triggers

/// A change takes effect within this time: a rollout, or a cache that expires.
pub const TRIGGER_WITHIN: i64 = 15 * MINUTE;
/// An incident's first call is looked for in this much of its start.
pub const ONSET_WINDOW: i64 = 5 * MINUTE;
/// What is taken for its first call may be the last ordinary one, but by this many calls it has begun.
pub const BEGUN_BY_CALL: usize = 3;
/// A resource, principal or session with less of the culprit's calls is only one of many.
pub const LINKING_SHARE: f64 = 0.1;
/// What the culprit reads with this many of its operations may be what changed its behaviour.
pub const OPERATIONS_LINKED: usize = 5;
/// Of a cause with many culprits, this many are looked at.
pub const CULPRITS_LINKED: usize = 3;
/// The bindings that allowed a caller are looked for in this time before, since a slow one calls seldom.
pub const BINDINGS_SEEN_WITHIN: i64 = 2 * HOUR;
/// A write that was made in this many minutes of the hour before is a routine, and no change.
pub const ROUTINE_MINUTES: usize = 6;

// Severity

/// One call a second is critical even before it hurts anyone.
pub const CRITICAL_PER_HOUR: f64 = 3600.0;

// Near misses

/// Nobody would call this many times a usual level unremarkable.
pub const FAR_ABOVE_USUAL_FACTOR: f64 = 100.0;
/// A region's silence must last as long as a rise must to be more than a burst.
pub const SHORTEST_REGION_SILENCE: i64 = SHORTEST_PLATEAU;
/// A region's silence is no chance if even this quantile of its last day's hours would have put this many calls in it,
pub const QUIET_HOUR_QUANTILE: f64 = 0.1;
pub const LEAST_MISSING_CALLS: f64 = 20.0;
/// and it is this many times as long as any pause in that day.
pub const REGION_SILENCE_OVER_PAUSE_FACTOR: i64 = 2;

// Recovery

/// This share above the level before the onset is ordinary variation.
pub const ORDINARY_VARIATION_SHARE: f64 = 0.5;
/// This share of the excess, or of the avoidable calls, may be left.
pub const REMNANT_SHARE: f64 = 0.1;
/// Whatever else is allowed for, a rate is not back to normal while over this share of the excess is left.
pub const MOST_EXCESS_LEFT_SHARE: f64 = 0.5;
/// The calls have moved if others gain this share of what the culprit lost, and this many times what they had.
pub const TAKEOVER_SHARE: f64 = 1.0 / 3.0;
pub const TAKEOVER_GROWTH: f64 = 1.5;
/// The others must also aim this share of their calls at the culprit's main resource.
pub const TAKEOVER_RESOURCE_SHARE: f64 = 0.1;
/// One quiet interval may be a restart, so a recovery takes this many, unless they are exports that add up to this long.
pub const INTERVALS_TO_RECOVER: usize = 3;
pub const TIME_TO_RECOVER: i64 = 6 * HOUR;
/// The last hours show a recent fix, which the last day would hide.
pub const RECENT_PERIOD: i64 = 3 * HOUR;
/// With under this share of their earlier calls from everyone else, it is the logs that have stopped.
pub const LOGS_ARRIVING_SHARE: f64 = 0.1;
/// A rate limit is less used over one, and that is no relief.
pub const LONG_WEEKEND: i64 = 4 * DAY;
/// Waste is gone once it has paused for this long.
pub const LEAST_TIME_WITHOUT_WASTE: i64 = 3 * HOUR;
/// Waste that has paused so long before must pause for longer than this. A nightly job is not fixed each morning.
pub const LONGEST_PAUSE_OF_INTERMITTENT_WASTE: i64 = DAY;

// Recovery, as `diff` judges it

/// Good news needs data for this much of the time after.
pub const ENOUGH_COVERAGE: f64 = 0.9;
/// A change of less than this share, or than this many deviations of counting noise, is none.
pub const LEAST_CHANGE_SHARE: f64 = 0.25;
pub const NOISE_DEVIATIONS: f64 = 3.0;
/// A fix must still hold in this last share of the time after it.
pub const FIX_HOLDS_SHARE: f64 = 0.25;
/// An earlier day stands for today if its hours before the change were within this factor of today's.
pub const ALIKE_DAYS_FACTOR: f64 = 1.5;
/// Under this share of its peak, a caller has paused.
pub const PAUSED_SHARE: f64 = 0.25;
