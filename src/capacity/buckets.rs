//! Sorts an account's calls into the buckets that they drain, and measures each.

use std::collections::BTreeMap;

use anyhow::Result;

use super::aws::is_on_behalf;
use super::forecast;
use super::observed::Load;
use super::table::{Drain, Limits};
use super::{observed, trend};
use crate::model::limits::{Highest, Limit, Observed, Per, Trend};
use crate::model::{DAY, Dim, HOUR, LabelSet, MINUTE, Map, Provider, SECONDS_IN_AN_HOUR, Sym, Time, Window, ratio};
use crate::series::{Series, Span, Timeline, overlap};
use crate::traffic::{CallLookup, CallQuery, DataPoint, Samples, Traffic};

/// An observed limit within this share of the documented one confirms it.
const AGREES: f64 = 0.15;
/// Counts that level off under this share of the documented limit are of bursts, and say nothing of the limit.
const LEAST_PLAUSIBLE: f64 = 0.25;
/// The events of this many of the most throttled hours are read.
const HOURS_OBSERVED: usize = 2;
/// Any bucket runs dry if its rate is exceeded for this long.
const SHORTEST_HIGH: i64 = 5 * MINUTE;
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
    /// The lower limit of unfiltered calls, where the input does not say whether these are.
    pub if_unfiltered: Option<f64>,
    pub attempts: Series,
    /// The window's last day, and the busiest hour of that.
    pub day: Span,
    pub busiest: Span,
    /// Each day, and its busiest hour with the calls a second of that.
    pub peaks: Vec<(Window, Span, f64)>,
    /// If throttling shows another limit than the documented one, or there is none.
    pub observed: Option<Observed>,
}

/// The calls of one bucket.
#[derive(Default)]
struct Draining<'a> {
    documented: Option<&'a Limit>,
    points: Vec<&'a DataPoint>,
    /// Those that AWS made for the account, where they are said not to count.
    exempt: Vec<&'a DataPoint>,
    if_unfiltered: Option<f64>,
}

impl<'a> Draining<'a> {
    /// `points` are of one label set.
    fn add(&mut self, traffic: &Traffic, points: &'a [DataPoint], drain: Option<&Drain<'a>>) {
        self.documented = drain.map(|it| it.limit);
        if !Traffic::during(points, &traffic.window).is_empty() {
            self.if_unfiltered = self.if_unfiltered.or(drain.and_then(|it| it.if_unfiltered));
        }
        let is_exempt = drain.is_some_and(|it| it.exempts_aws) && is_on_behalf(traffic, &points[0]);
        if is_exempt { &mut self.exempt } else { &mut self.points }.extend(points);
    }
}

/// A limit's place, an operation unless they share it, a region and a principal. With no limit, a service takes the
/// operation's place.
type BucketKey = (Option<usize>, [Sym; 3]);

fn key(label_set: &LabelSet, drain: Option<&Drain>) -> BucketKey {
    let Some(drain) = drain else { return (None, [label_set[Dim::Service], label_set[Dim::Region], 0]) };
    let unless = |is_common: bool, dim: Dim| if is_common { 0 } else { label_set[dim] };
    let parts = [
        (drain.is_shared, Dim::Operation),
        (drain.per == Per::Account, Dim::Region),
        (drain.per != Per::Principal, Dim::Principal),
    ];
    (Some(drain.number), parts.map(|(is_common, dim)| unless(is_common, dim)))
}

/// Its hours, with the last counted back from its end. A longer or shorter piece would overstate a job that runs once an hour.
fn hours_of(timeline: &Timeline, span: &Span) -> Vec<Span> {
    let mut hours = timeline.pieces(span, HOUR);
    if let [_, .., rest] = &mut hours[..] {
        let head = overlap(&timeline.after(rest.start, HOUR), span);
        let tail = timeline.before(span.end, HOUR);
        let is_over = tail.len() > 1 && timeline.length(&tail) > HOUR;
        *rest = tail.start + usize::from(is_over)..tail.end;
        hours.extend((timeline.length(&head) == HOUR).then_some(head));
    }
    hours
}

/// The buckets that have calls in the window, and those with no published limit that throttle in it. Those that are not
/// `is_wanted`, going by the documented limit, cost no look at events.
pub fn in_use<'a>(
    traffic: &'a Traffic<'a>,
    limits: &'a Limits,
    lookup: &dyn CallLookup,
    is_wanted: impl Fn(&BucketUse) -> bool,
) -> Result<Vec<BucketUse<'a>>> {
    let facts = traffic.facts;
    let window = &traffic.window;
    // An API server limits how many requests are under way, and not their rate.
    if window.is_empty() || traffic.is_of(Provider::Kubernetes) {
        return Ok(Vec::new());
    }
    let since = traffic.timeline.before(window.end, (trend::DAYS as i64 + 1) * DAY).start.min(window.start);
    let mut drains: Map<u32, Vec<Drain>> = Map::default();
    let mut buckets: BTreeMap<BucketKey, Draining> = BTreeMap::new();
    for stream in traffic.not_own().flat_map(Traffic::streams) {
        for alike in Traffic::during(stream, &(since..window.end)).chunk_by(|a, b| a.label_set == b.label_set) {
            let point = &alike[0];
            let label_set = traffic.label_set(point);
            let drains = drains.entry(point.label_set).or_insert_with(|| limits.drained_by(facts, label_set));
            let may_throttle = drains.is_empty() && traffic.is_ever_throttled(point);
            for drain in drains.iter().map(Some).chain(may_throttle.then_some(None)) {
                buckets.entry(key(label_set, drain)).or_default().add(traffic, alike, drain);
            }
        }
    }
    let uses = buckets
        .into_iter()
        .map(|((_, [_, region, principal]), calls)| BucketUse::measure(traffic, [region, principal], calls));
    let is_in_use =
        |it: &BucketUse| if it.documented.is_some() { it.attempts.calls(window) > 0.0 } else { it.throttled() > 0.0 };
    let mut uses: Vec<BucketUse> = uses.filter(is_in_use).filter(is_wanted).collect();
    uses.iter_mut().filter(|it| it.throttled() > 0.0).try_for_each(|it| it.observe(lookup))?;
    Ok(uses)
}

impl<'a> BucketUse<'a> {
    fn measure(traffic: &'a Traffic<'a>, [region, principal]: [Sym; 2], calls: Draining<'a>) -> BucketUse<'a> {
        let Draining { documented, mut points, mut exempt, if_unfiltered } = calls;
        // Calls that are throttled do count, whatever is published.
        if exempt.iter().any(|point| !traffic.is_unthrottled(point)) {
            points.append(&mut exempt);
        }
        let exempt = Traffic::calls(exempt, &traffic.window);
        let timeline = &traffic.timeline;
        let attempts = traffic.series(points.iter().copied());
        let busiest_of = |span: &Span| {
            let hours = hours_of(timeline, span).into_iter();
            hours.max_by(|a, b| attempts.rate(a).total_cmp(&attempts.rate(b))).unwrap_or(span.clone())
        };
        let day = overlap(&timeline.before(traffic.window.end, DAY), &traffic.window);
        let days =
            std::iter::successors(Some(timeline.before(day.end, DAY)), |later| Some(timeline.before(later.start, DAY)));
        // Part of a day may lack its busy hours.
        let mut peaks: Vec<_> = (days.take(trend::DAYS).take_while(|day| timeline.length(day) >= DAY))
            .map(|day| (timeline.time_of(&day), busiest_of(&day)))
            .map(|(day, hour)| (day, hour.clone(), attempts.rate(&hour) / SECONDS_IN_AN_HOUR))
            .collect();
        peaks.reverse();
        let busiest = busiest_of(&day);
        BucketUse {
            traffic,
            documented,
            region,
            principal,
            points,
            exempt,
            if_unfiltered,
            attempts,
            day,
            busiest,
            peaks,
            observed: None,
        }
    }

    /// Its unthrottled data points, and its throttled ones.
    fn by_outcome(&self) -> (Vec<&'a DataPoint>, Vec<&'a DataPoint>) {
        self.points.iter().partition(|point| self.traffic.is_unthrottled(point))
    }

    /// Sets the limit that throttling shows, where it differs from the documented one.
    fn observe(&mut self, lookup: &dyn CallLookup) -> Result<()> {
        let (unthrottled, throttled) = self.by_outcome();
        let hours = self.most_throttled_hours(&throttled);
        let timeline = &self.traffic.timeline;
        let mut queries: Vec<_> =
            hours.iter().map(|hour| CallQuery::new(timeline.time_of(hour), &unthrottled)).collect();
        queries.extend(hours.iter().map(|hour| CallQuery::new(timeline.time_of(hour), &throttled)));
        let samples = lookup.samples(&queries)?;
        let times = |samples: &[Samples]| Vec::from_iter(samples.iter().flat_map(|hour| hour.times.clone()));
        let unthrottled_at = times(&samples[..hours.len()]);
        let throttled_at = times(&samples[hours.len()..]);

        let observed = observed::from_calls(&unthrottled_at, &throttled_at)
            .or_else(|| self.observed_in_counts(&unthrottled, &throttled, !throttled_at.is_empty()));
        self.observed = match (observed, self.documented) {
            (Some(observed), Some(documented))
                if (observed.per_second / documented.per_second - 1.0).abs() <= AGREES =>
            {
                None
            }
            _ => observed,
        };
        Ok(())
    }

    /// In order of time.
    fn most_throttled_hours(&self, throttled: &[&DataPoint]) -> Vec<Span> {
        let throttled = self.traffic.series(throttled.iter().copied());
        let mut hours = self.traffic.timeline.pieces(&self.traffic.window, HOUR);
        hours.sort_by(|a, b| throttled.calls(b).total_cmp(&throttled.calls(a)));
        hours.truncate(HOURS_OBSERVED);
        hours.sort_by_key(|hour| hour.start);
        hours
    }

    fn observed_in_counts(
        &self,
        unthrottled: &[&DataPoint],
        throttled: &[&DataPoint],
        has_events: bool,
    ) -> Option<Observed> {
        let unthrottled = self.traffic.series(unthrottled.iter().copied());
        let throttled = self.traffic.series(throttled.iter().copied());
        let mut loads = Vec::new();
        for hour in &self.traffic.timeline.pieces(&self.traffic.window, HOUR) {
            loads.push(Load {
                unthrottled_per_second: unthrottled.rate(hour) / SECONDS_IN_AN_HOUR,
                throttled_share: ratio(throttled.calls(hour), self.attempts.calls(hour)),
            });
        }
        let (observed, is_plateau) = observed::from_counts(&loads)?;
        // Where events show only brief throttling, hours that level off are of bursts.
        let is_limit = is_plateau && !has_events;
        let Some(documented) = self.documented else { return is_limit.then_some(observed) };
        let is_raised = observed.per_second > documented.per_second;
        let is_plausible = is_limit && observed.per_second >= LEAST_PLAUSIBLE * documented.per_second;
        (is_raised || is_plausible).then_some(observed)
    }

    /// In the window.
    pub fn throttled(&self) -> f64 {
        Traffic::calls(
            self.points.iter().copied().filter(|point| !self.traffic.is_unthrottled(point)),
            &self.traffic.window,
        )
    }

    /// In calls a second, like [`BucketUse::sustained`].
    pub fn limit(&self) -> Option<f64> {
        self.observed.map(|it| it.per_second).or(self.documented.map(|it| it.per_second))
    }

    /// The attempts a second in the busiest hour.
    pub fn sustained(&self) -> f64 {
        self.attempts.rate(&self.busiest) / SECONDS_IN_AN_HOUR
    }

    pub fn used(&self) -> Option<f64> {
        Some(self.sustained() / self.limit()?)
    }

    /// The busiest few minutes of the whole window, or its busiest hour if it is no finer.
    pub fn highest(&self) -> Option<Highest> {
        let timeline = &self.traffic.timeline;
        let pieces = timeline.pieces(&self.traffic.window, SHORTEST_HIGH).into_iter();
        let whole = pieces.filter(|piece| timeline.length(piece) >= SHORTEST_HIGH);
        let busiest = whole.max_by(|a, b| self.attempts.rate(a).total_cmp(&self.attempts.rate(b)))?;
        let used = self.attempts.rate(&busiest) / SECONDS_IN_AN_HOUR / self.limit()?;
        Some(Highest { time: timeline.time_of(&busiest), used })
    }

    pub fn has_enough_days(&self) -> bool {
        self.peaks.len() >= trend::FEWEST_DAYS
    }

    pub fn trend(&self) -> Option<Trend> {
        let middle = |hour: &Span| {
            let time = self.traffic.timeline.time_of(hour);
            time.start + time.length() / 2
        };
        trend::trend(&Vec::from_iter(self.peaks.iter().map(|(_, hour, rate)| (middle(hour), *rate))))
    }

    /// The end of its data.
    pub fn present(&self) -> Time {
        self.traffic.timeline.time_of(&self.day).end
    }

    /// If it is full already, the start of the busiest hour.
    pub fn full_at(&self) -> Option<Time> {
        if self.used()? >= 1.0 {
            return Some(self.traffic.timeline.time_of(&self.busiest).start);
        }
        let size = self.documented.and_then(|it| it.burst);
        self.ahead(forecast::first_throttle(&self.trend()?, self.present(), self.limit()?, size))
    }

    /// When bursts that fill the bucket this far would be refused, were they to grow as the busiest hour does.
    pub fn peak_full_at(&self, peak_used: f64) -> Option<Time> {
        let trend = self.trend().filter(|_| peak_used < 1.0)?;
        self.ahead(trend.reaches(trend.at(self.present()) / peak_used)).into_iter().chain(self.full_at()).min()
    }

    fn ahead(&self, date: Time) -> Option<Time> {
        let at = date.floor(HOUR).max(self.present());
        (at - self.present() <= HORIZON).then_some(at)
    }
}
