//! A bucket's figures: who drains it, and what replaying its events shows.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::Result;

use crate::capacity::BucketUse;
use crate::capacity::replay::TokenBucket;
use crate::model::limits::{Bucket, BucketCaller, ExtraMember, UsageSeries};
use crate::model::{Dim, HOUR, SECOND, Sym, Time, Window, ratio};
use crate::series::{Series, Span};
use crate::traffic::{CallLookup, CallQuery, DataPoint, Traffic};

const CALLERS_LISTED: usize = 20;
/// With fewer days, the chart is of the window's hours or minutes.
const DAYS_CHARTED: usize = 3;

fn per_second(traffic: &Traffic, calls: f64, span: &Span) -> f64 {
    ratio(calls * SECOND as f64, traffic.timeline.length(span) as f64)
}

/// A bucket's figures, except those that need its events.
pub fn describe(usage: &BucketUse) -> Bucket {
    let traffic = usage.traffic;
    let facts = traffic.facts;
    let by_caller = traffic.split(usage.points.iter().copied(), &usage.busiest_hour, Dim::Caller);
    let callers: Vec<BucketCaller> =
        by_caller.iter().take(CALLERS_LISTED).map(|&(caller, calls)| caller_use(usage, caller, calls)).collect();
    let top_callers_points = by_caller.first().map(|(caller, _)| points_of(usage, *caller)).unwrap_or_default();
    let by_operation = traffic.split(usage.points.iter().copied(), &traffic.window, Dim::Operation);
    let busiest_fleet = callers.iter().find(|caller| caller.members > 1);
    Bucket {
        provider: facts.show(traffic.provider),
        account: facts.show(traffic.account),
        account_name: facts.directory.name(facts.shown(traffic.account)),
        region: facts.show_if_known(usage.region),
        principal: facts.show_if_known(usage.principal),
        operations: by_operation.iter().map(|(operation, _)| facts.show(*operation)).collect(),
        name: usage.documented.and_then(|limit| limit.name.clone()),
        source: usage.documented.and_then(|limit| limit.source.clone()),
        per_second: usage.limit(),
        burst: usage.documented.and_then(|limit| limit.burst),
        documented_per_second: usage.documented.map(|limit| limit.per_second),
        observed: usage.observed,
        busiest: traffic.timeline.time_of(&usage.busiest_hour),
        sustained_per_second: usage.sustained(),
        used: usage.used(),
        used_if_unfiltered: used_if_unfiltered(usage),
        highest: usage.highest(),
        peak_per_second: None,
        peak_used: None,
        would_throttle: None,
        calls: usage.attempts.calls(&traffic.window) as u64,
        throttled: usage.throttled_calls() as u64,
        exempt_calls: usage.exempt as u64,
        one_more_member: busiest_fleet.map(|fleet| one_more_member(usage, fleet)),
        callers,
        growth: usage.trend(),
        full_at: usage.full_at(),
        peak_full_at: None,
        has_days: usage.has_enough_days(),
        logs_outcomes: traffic.coverage.logs_outcomes,
        series: usage_series(usage, &top_callers_points),
    }
}

/// EC2 has a second, lower limit for requests that give no filter, ids or paging. A log without request parameters
/// cannot show which limit applies, so this is the share of the lower limit that the calls would use.
fn used_if_unfiltered(usage: &BucketUse) -> Option<f64> {
    let throttling_shows_the_limit = usage.observed.is_some();
    if throttling_shows_the_limit {
        return None;
    }
    Some(usage.sustained() / usage.limit_if_unfiltered?)
}

fn points_of<'a>(usage: &BucketUse<'a>, caller: Sym) -> Vec<&'a DataPoint> {
    usage.points.iter().copied().filter(|point| point.caller == caller).collect()
}

/// One caller's use of the bucket. `calls` are its calls in the bucket's busiest time.
fn caller_use(usage: &BucketUse, caller: Sym, calls: f64) -> BucketCaller {
    let traffic = usage.traffic;
    let own = points_of(usage, caller);
    BucketCaller {
        caller: traffic.facts.show(caller),
        team: traffic.facts.show_if_known(traffic.top_value(own.iter().copied(), &usage.busiest_hour, Dim::Team)),
        per_second: per_second(traffic, calls, &usage.busiest_hour),
        share: calls / usage.attempts.calls(&usage.busiest_hour),
        members: traffic.member_load(&own, &usage.busiest_hour).members.round() as usize,
    }
}

/// How much of the limit one more member of `fleet` would use, and how many more would fit.
fn one_more_member(usage: &BucketUse, fleet: &BucketCaller) -> ExtraMember {
    let each = fleet.per_second / fleet.members as f64;
    ExtraMember {
        caller: fleet.caller.clone(),
        per_second: each,
        used: usage.limit().map(|limit| each / limit),
        room_for: usage.limit().map(|limit| ((limit - usage.sustained()) / each) as u64),
    }
}

/// The chart's calls a second, by the top caller and by everyone: in each day's busiest hour or, with too few days, in
/// each interval of the window.
fn usage_series(usage: &BucketUse, top_callers_points: &[&DataPoint]) -> UsageSeries {
    let traffic = usage.traffic;
    let timeline = &usage.traffic.timeline;
    let is_by_day = usage.peaks.len() >= DAYS_CHARTED;
    let (bins, spans): (Vec<Window>, Vec<Span>) = if is_by_day {
        usage.peaks.iter().map(|peak| (peak.day, peak.hour.clone())).unzip()
    } else {
        traffic.window.clone().map(|at| (timeline.intervals[at], at..at + 1)).unzip()
    };
    let rates = |series: &Series| -> Vec<f64> {
        spans.iter().map(|span| per_second(traffic, series.calls(span), span)).collect()
    };
    let top_caller = traffic.series(top_callers_points.iter().copied());
    UsageSeries { bins, is_by_day, first_caller: rates(&top_caller), all: rates(&usage.attempts) }
}

/// Data points by their bucket's index among the uses.
type PointsByBucket<'a> = BTreeMap<usize, Vec<&'a DataPoint>>;

/// The window's data points, under each hour that they touch. Points from an export that has only totals are left out,
/// as their calls have no times to replay.
fn points_by_hour<'a>(uses: &[BucketUse<'a>]) -> BTreeMap<Time, PointsByBucket<'a>> {
    let mut by_hour: BTreeMap<Time, PointsByBucket<'a>> = BTreeMap::new();
    for (bucket, usage) in uses.iter().enumerate() {
        let traffic = usage.traffic;
        for &point in &usage.points {
            let is_in_window = traffic.window.contains(&point.at);
            if !is_in_window || !traffic.is_timed(point.at) {
                continue;
            }
            for hour in traffic.timeline.intervals[point.at].steps(HOUR) {
                by_hour.entry(hour).or_default().entry(bucket).or_default().push(point);
            }
        }
    }
    by_hour
}

/// Each bucket's attempts in each second of the window that has any. The calls are read an hour at a time.
fn calls_by_second(uses: &[BucketUse], window: Window, lookup: &dyn CallLookup) -> Result<Vec<Vec<(Time, u32)>>> {
    let mut seconds_by_bucket = vec![Vec::new(); uses.len()];
    for (hour, points_by_bucket) in points_by_hour(uses) {
        let during = Window::new(hour.max(window.start), (hour + HOUR).min(window.end));
        let queries: Vec<CallQuery> = points_by_bucket.values().map(|points| CallQuery::new(during, points)).collect();
        for (bucket, samples) in points_by_bucket.into_keys().zip(lookup.samples(&queries)?) {
            for times in samples.times.chunk_by(|a, b| a.floor(SECOND) == b.floor(SECOND)) {
                let second = times[0].floor(SECOND);
                seconds_by_bucket[bucket].push((second, times.len() as u32));
            }
        }
    }
    Ok(seconds_by_bucket)
}

/// Every bucket's figures. Buckets that throttle come first, and then the nearest to their limits.
pub fn replay_buckets(uses: &[BucketUse], window: Window, lookup: &dyn CallLookup) -> Result<Vec<Bucket>> {
    let seconds_by_bucket = calls_by_second(uses, window, lookup)?;
    let mut buckets: Vec<Bucket> =
        uses.iter().zip(&seconds_by_bucket).map(|(usage, seconds)| replay(usage, seconds)).collect();
    buckets.sort_by(worst_first);
    Ok(buckets)
}

/// A bucket's figures, with the peak and the refusals that replaying each second's calls through a token bucket shows.
fn replay(usage: &BucketUse, seconds: &[(Time, u32)]) -> Bucket {
    let mut figures = describe(usage);
    figures.peak_per_second = seconds.iter().map(|(_, calls)| *calls).max();
    if seconds.is_empty() {
        return figures;
    }
    let Some(per_second) = figures.per_second else { return figures };
    // With no burst size published, the token bucket is taken to hold a second's calls.
    let token_bucket = TokenBucket { per_second, burst: figures.burst.map_or(per_second, |size| size as f64) };
    figures.peak_used = token_bucket.fullness(seconds);
    figures.peak_full_at = figures.peak_used.and_then(|used| usage.forecast_burst_throttling(used));
    let load_factor = 1.0;
    figures.would_throttle = Some(token_bucket.refusals(seconds, load_factor).round() as u64);
    figures
}

/// Orders buckets that throttle first, and then the fullest. One whose limit is not known counts as full.
fn worst_first(a: &Bucket, b: &Bucket) -> Ordering {
    fn name(bucket: &Bucket) -> impl Ord {
        (&bucket.account, &bucket.operations, &bucket.region, &bucket.principal, &bucket.name)
    }
    fn most_used(bucket: &Bucket) -> f64 {
        match bucket.earlier_high() {
            Some(high) => high.used,
            None => bucket.used.unwrap_or(1.0),
        }
    }
    let by_throttling = (b.throttled > 0).cmp(&(a.throttled > 0));
    by_throttling.then(most_used(b).total_cmp(&most_used(a))).then_with(|| name(a).cmp(&name(b)))
}
