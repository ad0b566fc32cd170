//! Sorts an account's calls into the buckets that they drain, and measures each.

use std::collections::BTreeMap;

use anyhow::Result;

use super::aws::is_on_behalf;
use super::forecast;
use super::observed::{LimitInCounts, Load};
use super::table::{Drain, Limits};
use super::{observed, trend};
use crate::model::limits::{Highest, Limit, Observed, Per, Trend};
use crate::model::{
    DAY, Dim, EMPTY, HOUR, LabelSet, MINUTE, Map, Provider, SECONDS_IN_AN_HOUR, Sym, Time, Window, ratio,
};
use crate::series::{Series, Span, Timeline, overlap};
use crate::traffic::{CallLookup, CallQuery, DataPoint, Samples, Traffic};

/// An observed limit within this share of the documented one confirms it.
const TOLERANCE: f64 = 0.15;
/// Counts that level off under this share of the documented limit are of bursts, and say nothing of the limit.
const LEAST_PLAUSIBLE: f64 = 0.25;
/// The events of this many of the most throttled hours are read.
const HOURS_OBSERVED: usize = 2;
/// Any bucket runs dry if its rate is exceeded for this long.
const SHORTEST_PEAK: i64 = 5 * MINUTE;
/// No date is given that is further off.
const HORIZON: i64 = 365 * DAY;

/// One bucket of one account.
pub struct BucketUse<'a> {
    pub traffic: &'a Traffic<'a>,
    pub documented: Option<&'a Limit>,
    /// Zero where the bucket is not for one alone.
    pub region: Sym,
    pub principal: Sym,
    pub points: Vec<&'a DataPoint>,
    /// The calls in the window that AWS made for the account, and that do not drain it.
    pub exempt: f64,
    /// The stricter limit for requests with no filter, if any call in the window may have had none.
    /// See [`Drain::limit_if_unfiltered`].
    pub limit_if_unfiltered: Option<f64>,
    pub attempts: Series,
    /// The window's last day.
    pub last_day: Span,
    /// The busiest hour of `last_day`.
    pub busiest_hour: Span,
    /// Oldest first.
    pub peaks: Vec<DailyPeak>,
    /// If throttling shows another limit than the documented one, or there is none.
    pub observed: Option<Observed>,
}

/// A day's busiest hour.
pub struct DailyPeak {
    pub day: Window,
    pub hour: Span,
    pub per_second: f64,
}

/// The calls of one bucket.
#[derive(Default)]
struct BucketCalls<'a> {
    documented: Option<&'a Limit>,
    points: Vec<&'a DataPoint>,
    /// Those that AWS made for the account, where they are said not to count.
    exempt: Vec<&'a DataPoint>,
    limit_if_unfiltered: Option<f64>,
}

impl<'a> BucketCalls<'a> {
    /// Adds `points`, which are of one label set. `drain` is `None` if no limit is published for them.
    fn add(&mut self, traffic: &Traffic, points: &'a [DataPoint], drain: Option<&Drain<'a>>) {
        // Every label set in a bucket has the same documented limit.
        self.documented = drain.map(|it| it.limit);
        // Some operations have a stricter limit for requests with no filter. `drain` has that limit only if it may
        // apply to this label set. The bucket keeps the limit if it may apply to any label set in the window.
        let has_calls_in_window = !Traffic::during(points, &traffic.window).is_empty();
        if has_calls_in_window && self.limit_if_unfiltered.is_none() {
            self.limit_if_unfiltered = drain.and_then(|it| it.limit_if_unfiltered);
        }
        let is_exempt = drain.is_some_and(|it| it.exempts_aws) && is_on_behalf(traffic, &points[0]);
        if is_exempt {
            self.exempt.extend(points);
        } else {
            self.points.extend(points);
        }
    }
}

/// What tells an account's buckets apart. A symbol is zero where one bucket serves all of its values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BucketKey {
    /// The limit's index in the table of limits, or `None` if no limit is published.
    limit_index: Option<usize>,
    /// With no published limit, this is the service.
    operation: Sym,
    region: Sym,
    principal: Sym,
}

impl BucketKey {
    fn documented(label_set: &LabelSet, drain: &Drain) -> BucketKey {
        BucketKey {
            limit_index: Some(drain.limit_index),
            operation: if drain.is_shared { EMPTY } else { label_set[Dim::Operation] },
            region: if drain.per == Per::Account { EMPTY } else { label_set[Dim::Region] },
            principal: if drain.per == Per::Principal { label_set[Dim::Principal] } else { EMPTY },
        }
    }

    fn undocumented(label_set: &LabelSet) -> BucketKey {
        BucketKey {
            limit_index: None,
            operation: label_set[Dim::Service],
            region: label_set[Dim::Region],
            principal: EMPTY,
        }
    }
}

/// Whole hours that together cover `span`, from which to pick the busiest. They may overlap or repeat. A longer or
/// shorter piece would overstate the rate of a job that runs once an hour.
fn hours_of(timeline: &Timeline, span: &Span) -> Vec<Span> {
    let mut hours = timeline.pieces(span, HOUR);
    if hours.len() < 2 {
        return hours;
    }
    // The last piece can be shorter or longer than an hour, so whole hours replace it. A piece of 10:00-10:40 becomes
    // 9:40-10:40, and a piece of 10:00-11:20 becomes both 10:20-11:20 and 10:00-11:00.
    let last_piece = hours.remove(hours.len() - 1);
    hours.push(hour_ending_at(timeline, span.end));
    let opening_hour = overlap(&timeline.after(last_piece.start, HOUR), span);
    let last_piece_opens_with_whole_hour = timeline.length(&opening_hour) == HOUR;
    if last_piece_opens_with_whole_hour {
        hours.push(opening_hour);
    }
    hours
}

/// The most intervals up to `end` that fit in an hour, and at least one.
fn hour_ending_at(timeline: &Timeline, end: usize) -> Span {
    let mut hour = timeline.before(end, HOUR);
    if hour.len() > 1 && timeline.length(&hour) > HOUR {
        hour.start += 1;
    }
    hour
}

fn busiest_hour(timeline: &Timeline, attempts: &Series, span: &Span) -> Span {
    let hours = hours_of(timeline, span).into_iter();
    hours.max_by(|a, b| attempts.rate(a).total_cmp(&attempts.rate(b))).unwrap_or(span.clone())
}

/// [`BucketUse::peaks`] for the days before the interval `end`, oldest first.
fn daily_peaks(timeline: &Timeline, attempts: &Series, end: usize) -> Vec<DailyPeak> {
    let mut peaks = Vec::new();
    let mut day = timeline.before(end, DAY);
    // Part of a day may lack its busy hours.
    while peaks.len() < trend::MOST_DAYS && timeline.length(&day) >= DAY {
        let hour = busiest_hour(timeline, attempts, &day);
        let per_second = attempts.rate(&hour) / SECONDS_IN_AN_HOUR;
        peaks.push(DailyPeak { day: timeline.time_of(&day), hour, per_second });
        day = timeline.before(day.start, DAY);
    }
    peaks.reverse();
    peaks
}

/// The buckets that have calls in the window, and those with no published limit that throttle in it. `is_wanted` sees
/// only the documented limit, so that no events are read for a bucket that it rejects.
pub fn in_use<'a>(
    traffic: &'a Traffic<'a>,
    limits: &'a Limits,
    lookup: &dyn CallLookup,
    is_wanted: impl Fn(&BucketUse) -> bool,
) -> Result<Vec<BucketUse<'a>>> {
    // An API server limits how many requests are under way, and not their rate.
    if traffic.window.is_empty() || traffic.is_of(Provider::Kubernetes) {
        return Ok(Vec::new());
    }
    let mut uses = Vec::new();
    for (key, calls) in sort_into_buckets(traffic, limits) {
        let bucket = BucketUse::measure(traffic, key, calls);
        if bucket.is_worth_listing() && is_wanted(&bucket) {
            uses.push(bucket);
        }
    }
    for bucket in &mut uses {
        if bucket.throttled_calls() > 0.0 {
            bucket.set_observed_limit(lookup)?;
        }
    }
    Ok(uses)
}

/// Groups the calls by the buckets that they drain, over the window and the days that a trend is fitted to. Calls with
/// no published limit get a bucket only if their service ever throttles in their region.
fn sort_into_buckets<'a>(traffic: &'a Traffic<'a>, limits: &'a Limits) -> BTreeMap<BucketKey, BucketCalls<'a>> {
    let facts = traffic.facts;
    let window = &traffic.window;
    let trend_days = traffic.timeline.before(window.end, (trend::MOST_DAYS as i64 + 1) * DAY);
    let span = trend_days.start.min(window.start)..window.end;
    let mut drains_by_label_set: Map<u32, Vec<Drain>> = Map::default();
    let mut buckets: BTreeMap<BucketKey, BucketCalls> = BTreeMap::new();
    for stream in traffic.without_own_lookups().flat_map(Traffic::streams) {
        for points in Traffic::during(stream, &span).chunk_by(|a, b| a.label_set == b.label_set) {
            let first = &points[0];
            let label_set = traffic.label_set(first);
            let drains =
                drains_by_label_set.entry(first.label_set).or_insert_with(|| limits.drained_by(facts, label_set));
            for drain in drains.iter() {
                buckets.entry(BucketKey::documented(label_set, drain)).or_default().add(traffic, points, Some(drain));
            }
            if drains.is_empty() && traffic.is_ever_throttled(first) {
                buckets.entry(BucketKey::undocumented(label_set)).or_default().add(traffic, points, None);
            }
        }
    }
    buckets
}

struct CallTimes {
    unthrottled_at: Vec<Time>,
    throttled_at: Vec<Time>,
}

fn call_times(hours: &[Samples]) -> Vec<Time> {
    hours.iter().flat_map(|hour| &hour.times).copied().collect()
}

fn confirms(observed: Observed, documented: &Limit) -> bool {
    (observed.per_second / documented.per_second - 1.0).abs() <= TOLERANCE
}

impl<'a> BucketUse<'a> {
    fn measure(traffic: &'a Traffic<'a>, key: BucketKey, calls: BucketCalls<'a>) -> BucketUse<'a> {
        let BucketKey { region, principal, .. } = key;
        let BucketCalls { documented, mut points, mut exempt, limit_if_unfiltered } = calls;
        // If any exempt call is throttled then they all count, whatever is published.
        let is_exemption_disproved = exempt.iter().any(|point| traffic.is_throttled(point));
        if is_exemption_disproved {
            points.append(&mut exempt);
        }
        let exempt_calls = Traffic::calls(exempt, &traffic.window);
        let timeline = &traffic.timeline;
        let attempts = traffic.series(points.iter().copied());
        let day = overlap(&timeline.before(traffic.window.end, DAY), &traffic.window);
        let peaks = daily_peaks(timeline, &attempts, day.end);
        let busiest = busiest_hour(timeline, &attempts, &day);
        BucketUse {
            traffic,
            documented,
            region,
            principal,
            points,
            exempt: exempt_calls,
            limit_if_unfiltered,
            attempts,
            last_day: day,
            busiest_hour: busiest,
            peaks,
            observed: None,
        }
    }

    /// Whether the window has calls to compare with a limit. With no documented limit, only throttling can show one.
    fn is_worth_listing(&self) -> bool {
        match self.documented {
            Some(_) => self.attempts.calls(&self.traffic.window) > 0.0,
            None => self.throttled_calls() > 0.0,
        }
    }

    /// Its unthrottled data points, and its throttled ones.
    fn by_outcome(&self) -> (Vec<&'a DataPoint>, Vec<&'a DataPoint>) {
        self.points.iter().partition(|point| !self.traffic.is_throttled(point))
    }

    /// Sets the limit that throttling shows, where it differs from the documented one.
    fn set_observed_limit(&mut self, lookup: &dyn CallLookup) -> Result<()> {
        let (unthrottled, throttled) = self.by_outcome();
        let CallTimes { unthrottled_at, throttled_at } = self.read_call_times(lookup, &unthrottled, &throttled)?;
        let has_events = !throttled_at.is_empty();
        let observed = observed::from_calls(&unthrottled_at, &throttled_at)
            .or_else(|| self.observed_in_counts(&unthrottled, &throttled, has_events));
        self.observed = match (observed, self.documented) {
            (Some(observed), Some(documented)) if confirms(observed, documented) => None,
            _ => observed,
        };
        Ok(())
    }

    /// Reads the times of the calls in the most throttled hours, with a single lookup for both outcomes.
    fn read_call_times(
        &self,
        lookup: &dyn CallLookup,
        unthrottled: &[&DataPoint],
        throttled: &[&DataPoint],
    ) -> Result<CallTimes> {
        let hours = self.most_throttled_hours(throttled);
        let timeline = &self.traffic.timeline;
        let mut queries = Vec::new();
        for points in [unthrottled, throttled] {
            for hour in &hours {
                queries.push(CallQuery::new(timeline.time_of(hour), points));
            }
        }
        let samples = lookup.samples(&queries)?;
        let (unthrottled_samples, throttled_samples) = samples.split_at(hours.len());
        Ok(CallTimes { unthrottled_at: call_times(unthrottled_samples), throttled_at: call_times(throttled_samples) })
    }

    /// The window's few hours with the most throttled calls, in order of time.
    fn most_throttled_hours(&self, throttled: &[&DataPoint]) -> Vec<Span> {
        let throttles = self.traffic.series(throttled.iter().copied());
        let mut hours = self.traffic.timeline.pieces(&self.traffic.window, HOUR);
        hours.sort_by(|a, b| throttles.calls(b).total_cmp(&throttles.calls(a)));
        hours.truncate(HOURS_OBSERVED);
        hours.sort_by_key(|hour| hour.start);
        hours
    }

    /// The limit that hourly counts show, if it is credible: more than the documented limit got through, or the
    /// unthrottled rate levelled off. `has_events` says whether the times of throttled calls are stored.
    fn observed_in_counts(
        &self,
        unthrottled: &[&DataPoint],
        throttled: &[&DataPoint],
        has_events: bool,
    ) -> Option<Observed> {
        let LimitInCounts { observed, is_plateau } = observed::from_counts(&self.hourly_loads(unthrottled, throttled))?;
        // Events are tried before counts. If there are any, they showed no sustained limit, so the throttling came in
        // bursts and a plateau in the hourly counts is not the limit.
        let levels_off_at_limit = is_plateau && !has_events;
        let Some(documented) = self.documented else { return levels_off_at_limit.then_some(observed) };
        let exceeds_documented = observed.per_second > documented.per_second;
        let is_plausible_plateau =
            levels_off_at_limit && observed.per_second >= LEAST_PLAUSIBLE * documented.per_second;
        (exceeds_documented || is_plausible_plateau).then_some(observed)
    }

    fn hourly_loads(&self, unthrottled: &[&DataPoint], throttled: &[&DataPoint]) -> Vec<Load> {
        let unthrottled = self.traffic.series(unthrottled.iter().copied());
        let throttled = self.traffic.series(throttled.iter().copied());
        let mut loads = Vec::new();
        for hour in &self.traffic.timeline.pieces(&self.traffic.window, HOUR) {
            loads.push(Load {
                unthrottled_per_second: unthrottled.rate(hour) / SECONDS_IN_AN_HOUR,
                throttled_share: ratio(throttled.calls(hour), self.attempts.calls(hour)),
            });
        }
        loads
    }

    /// How many calls were throttled in the window.
    pub fn throttled_calls(&self) -> f64 {
        Traffic::calls(
            self.points.iter().copied().filter(|point| self.traffic.is_throttled(point)),
            &self.traffic.window,
        )
    }

    /// The observed limit, or else the documented one, in calls a second.
    pub fn limit(&self) -> Option<f64> {
        self.observed.map(|it| it.per_second).or(self.documented.map(|it| it.per_second))
    }

    /// The attempts a second in the busiest hour.
    pub fn sustained(&self) -> f64 {
        self.attempts.rate(&self.busiest_hour) / SECONDS_IN_AN_HOUR
    }

    /// The share of the limit that the busiest hour takes.
    pub fn used(&self) -> Option<f64> {
        Some(self.sustained() / self.limit()?)
    }

    /// The window's busiest five minutes, or interval in coarser data, and its share of the limit.
    pub fn highest(&self) -> Option<Highest> {
        let timeline = &self.traffic.timeline;
        let pieces = timeline.pieces(&self.traffic.window, SHORTEST_PEAK).into_iter();
        let long_enough = pieces.filter(|piece| timeline.length(piece) >= SHORTEST_PEAK);
        let busiest = long_enough.max_by(|a, b| self.attempts.rate(a).total_cmp(&self.attempts.rate(b)))?;
        let used = self.attempts.rate(&busiest) / SECONDS_IN_AN_HOUR / self.limit()?;
        Some(Highest { time: timeline.time_of(&busiest), used })
    }

    pub fn has_enough_days(&self) -> bool {
        self.peaks.len() >= trend::FEWEST_DAYS
    }

    pub fn trend(&self) -> Option<Trend> {
        let mut rates: Vec<(Time, f64)> = Vec::new();
        for peak in &self.peaks {
            let hour = self.traffic.timeline.time_of(&peak.hour);
            let middle = hour.start + hour.length() / 2;
            rates.push((middle, peak.per_second));
        }
        trend::trend(&rates)
    }

    /// The end of the data, which a forecast takes as now.
    pub fn present(&self) -> Time {
        self.traffic.timeline.time_of(&self.last_day).end
    }

    /// When the bucket is expected to throttle. If it is full already, the start of the busiest hour.
    pub fn full_at(&self) -> Option<Time> {
        if self.used()? >= 1.0 {
            return Some(self.traffic.timeline.time_of(&self.busiest_hour).start);
        }
        let burst_size = self.documented.and_then(|it| it.burst);
        self.within_horizon(forecast::first_throttle(&self.trend()?, self.present(), self.limit()?, burst_size))
    }

    /// When the worst burst will be throttled if it grows with the trend, or [`BucketUse::full_at`] if that is sooner.
    /// `peak_used` is the share of the bucket that the burst uses now. `None` if that is already all of it.
    pub fn forecast_burst_throttling(&self, peak_used: f64) -> Option<Time> {
        let trend = self.trend()?;
        let has_room = peak_used < 1.0;
        if !has_room {
            return None;
        }
        let rate_when_bursts_fill = trend.at(self.present()) / peak_used;
        let full_by_bursts_at = self.within_horizon(trend.reaches(rate_when_bursts_fill));
        [full_by_bursts_at, self.full_at()].into_iter().flatten().min()
    }

    /// The start of the hour of `date`, but never before the present. `None` if it is too far off.
    fn within_horizon(&self, date: Time) -> Option<Time> {
        let at = date.floor(HOUR).max(self.present());
        (at - self.present() <= HORIZON).then_some(at)
    }
}
