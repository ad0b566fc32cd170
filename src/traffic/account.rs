//! One account's calls on its timeline, by caller and operation.
//!
//! A *snapshot* is an export that has totals for a period, such as a day, and no times within that period.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::intervals;
use super::layout::{self, AccountLayout};
use super::point::{DataPoint, groups, of_caller};
use super::scope::{Scope, Snapshot};
use crate::caller::{HIDDEN, OWN_LOOKUPS};
use crate::model::report::Coverage;
use crate::model::{Dim, Facts, LabelSet, Map, Outcome, Provider, Set, Sym, Tenant};
use crate::series::{LevelsCache, Series, Span, Timeline};

/// The calls that can throttle one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServiceRegion {
    pub service: Sym,
    pub region: Sym,
}

impl ServiceRegion {
    fn of(label_set: &LabelSet) -> ServiceRegion {
        ServiceRegion { service: label_set[Dim::Service], region: label_set[Dim::Region] }
    }
}

/// Everyone's calls to a service and region in which any call is throttled.
pub struct ThrottledBucket {
    /// By caller.
    pub points: Vec<DataPoint>,
    pub attempts: Series,
}

/// Everyone's calls of some operations.
pub struct OperationTotals {
    pub attempts: Series,
    pub unthrottled: Series,
}

/// The streams of one operation.
#[derive(Default)]
struct Streams {
    ranges: Vec<Range<usize>>,
    /// Cached, since every finding about the operation needs them.
    totals: OnceLock<OperationTotals>,
}

pub struct Traffic<'a> {
    pub facts: &'a Facts,
    pub scope: &'a Scope,
    pub provider: Sym,
    pub account: Sym,
    pub timeline: Arc<Timeline>,
    /// The intervals of the window. Those before it are history.
    pub window: Span,
    /// From this interval on, the input tells failures from successes.
    pub first_interval_with_outcomes: usize,
    pub coverage: Coverage,
    /// By caller, then operation, then time.
    pub points: Vec<DataPoint>,
    pub throttled_buckets: Map<ServiceRegion, ThrottledBucket>,
    streams_by_operation: Map<Sym, Streams>,
    failing_callers: Set<Sym>,
    snapshots: Vec<Snapshot>,
}

impl<'a> Traffic<'a> {
    /// Every account's traffic, in order of provider and name. A watch passes its `cache` of baselines.
    pub fn of_every_account(facts: &'a Facts, scope: &'a Scope, cache: Option<&Arc<LevelsCache>>) -> Vec<Traffic<'a>> {
        let to_traffic = |AccountLayout { tenant, timeline, points }| {
            Traffic::new(facts, scope, tenant, timeline.with_levels_cache(cache), points)
        };
        layout::every_account(facts, scope.window.start).into_par_iter().map(to_traffic).collect()
    }

    /// `points` must be sorted by caller and operation, but not by time: each stream is put in order of time here.
    fn new(facts: &'a Facts, scope: &'a Scope, tenant: Tenant, timeline: Timeline, mut points: Vec<DataPoint>) -> Self {
        let Tenant { provider, account } = tenant;
        let timeline = Arc::new(timeline.with_unsettled_from(scope.arriving_from));
        let StreamIndex { streams_by_operation, failing_callers, throttled } =
            StreamIndex::sort_by_time_and_build(facts, &mut points);

        let first_in_window = timeline.intervals.partition_point(|it| it.start < scope.window.start);
        let window = first_in_window..timeline.all().end;
        let first_interval_with_outcomes = first_interval_with_outcomes(scope, tenant, &timeline);
        let snapshots: Vec<Snapshot> = scope.snapshots.iter().copied().filter(|it| it.tenant == tenant).collect();
        let coverage = coverage_of(scope, &timeline, first_in_window, &snapshots, first_interval_with_outcomes);
        Traffic {
            facts,
            scope,
            provider,
            account,
            window,
            first_interval_with_outcomes,
            coverage,
            throttled_buckets: throttled_buckets(facts, &points, throttled, &timeline),
            failing_callers,
            streams_by_operation,
            points,
            timeline,
            snapshots,
        }
    }

    /// The same calls on another timeline, which has the same start, end and gaps.
    pub(super) fn laid_out_on(&self, timeline: Timeline, mut points: Vec<DataPoint>) -> Traffic<'a> {
        points.sort_by_key(|point| (point.caller, point.operation));
        let timeline = timeline.with_levels_cache(self.timeline.levels_cache.as_ref());
        let traffic = Traffic::new(self.facts, self.scope, self.tenant(), timeline, points);
        Traffic { coverage: self.coverage.clone(), ..traffic }
    }

    pub fn is_of(&self, provider: Provider) -> bool {
        self.facts.name(self.provider) == provider.name()
    }

    /// False if interval `at` comes from a snapshot: an export with totals and no times.
    pub fn is_timed(&self, at: usize) -> bool {
        !self.snapshots.iter().any(|snapshot| snapshot.window.contains(self.timeline.intervals[at].start))
    }

    pub fn tenant(&self) -> Tenant {
        Tenant { provider: self.provider, account: self.account }
    }

    pub fn label_set(&self, point: &DataPoint) -> &'a LabelSet {
        &self.facts.label_sets[point.label_set as usize]
    }

    pub fn name(&self, point: &DataPoint, dim: Dim) -> &'a str {
        self.facts.name(self.label_set(point)[dim])
    }

    pub fn is_throttled(&self, point: &DataPoint) -> bool {
        self.label_set(point).outcome() == Outcome::Throttled
    }

    /// Retries of throttled calls are a symptom, so growth is judged without them.
    pub fn unthrottled<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>) -> Vec<&'c DataPoint> {
        points.into_iter().filter(|point| !self.is_throttled(point)).collect()
    }

    /// Whether any call of the data point's service and region is throttled, at any time.
    pub fn is_ever_throttled(&self, point: &DataPoint) -> bool {
        self.throttled_buckets.contains_key(&ServiceRegion::of(self.label_set(point)))
    }

    /// Each caller's data points, except for apihog's own lookups.
    pub fn without_own_lookups(&self) -> impl Iterator<Item = &[DataPoint]> {
        without_own_lookups(self.facts, &self.points)
    }

    /// Each caller's data points, except for apihog's own lookups and the callers that a rule hides.
    pub fn callers(&self) -> impl Iterator<Item = &[DataPoint]> {
        self.without_own_lookups().filter(|points| self.facts.name(points[0].caller) != HIDDEN)
    }

    /// As [`Traffic::callers`], but only the callers that have a failed call.
    pub fn failing_callers(&self) -> impl Iterator<Item = &[DataPoint]> {
        self.callers().filter(|points| self.failing_callers.contains(&points[0].caller))
    }

    pub fn of_caller(&self, caller: Sym) -> &[DataPoint] {
        of_caller(&self.points, caller)
    }

    /// Splits `points` into streams, one for each caller and operation. They must be sorted by those.
    pub fn streams(points: &[DataPoint]) -> impl Iterator<Item = &[DataPoint]> {
        groups(points, |point| (point.caller, point.operation))
    }

    /// The part of one stream that is in `span`.
    pub fn during<'c>(stream: &'c [DataPoint], span: &Span) -> &'c [DataPoint] {
        let [start, end] = [span.start, span.end].map(|edge| stream.partition_point(|point| point.at < edge));
        &stream[start..end.max(start)]
    }

    /// An operation's data points, as one stream for each caller.
    pub fn of_operation(&self, operation: Sym) -> impl Iterator<Item = &[DataPoint]> {
        self.streams_by_operation
            .get(&operation)
            .into_iter()
            .flat_map(|it| &it.ranges)
            .map(|range| &self.points[range.clone()])
    }

    /// Everyone's calls of these operations over time, with and without the throttled ones.
    pub fn totals(&self, operations: &[Sym]) -> OperationTotals {
        let mut sum = OperationTotals { attempts: self.series([]), unthrottled: self.series([]) };
        for operation in operations {
            let Some(streams) = self.streams_by_operation.get(operation) else { continue };
            let points = || self.of_operation(*operation).flatten();
            let of_operation = streams.totals.get_or_init(|| OperationTotals {
                attempts: self.series(points()),
                unthrottled: self.series(points().filter(|point| !self.is_throttled(point))),
            });
            sum = OperationTotals {
                attempts: sum.attempts + &of_operation.attempts,
                unthrottled: sum.unthrottled + &of_operation.unthrottled,
            };
        }
        sum
    }

    pub fn series<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>) -> Series {
        Series::new(&self.timeline, points.into_iter().map(|point| (point.at, point.calls)))
    }
}

/// How much of the scope's window has data, and whether that data has times and tells failures from successes.
/// `first_in_window` and `first_with_outcomes` are indices of the timeline's intervals.
fn coverage_of(
    scope: &Scope,
    timeline: &Timeline,
    first_in_window: usize,
    snapshots: &[Snapshot],
    first_with_outcomes: usize,
) -> Coverage {
    let is_in_window = |snapshot: &Snapshot| snapshot.window.start >= scope.window.start;
    Coverage {
        has_times: !snapshots.iter().any(is_in_window),
        logs_outcomes: first_with_outcomes <= first_in_window,
        assumed_period: snapshots.iter().any(|snapshot| is_in_window(snapshot) && snapshot.has_assumed_period),
        unread_history: scope.unread_history,
        ..intervals::coverage(timeline, first_in_window, scope.window)
    }
}

/// The first interval after all of the tenant's exports that have no error column.
fn first_interval_with_outcomes(scope: &Scope, tenant: Tenant, timeline: &Timeline) -> usize {
    let exports = scope.without_errors.iter().filter(|(owner, _)| *owner == tenant);
    exports.map(|(_, window)| timeline.during(*window).end).max().unwrap_or(0)
}

/// Each caller's data points, except for apihog's own lookups: those use up their quota by design.
fn without_own_lookups<'c>(facts: &'c Facts, points: &'c [DataPoint]) -> impl Iterator<Item = &'c [DataPoint]> {
    groups(points, |point| point.caller).filter(|points| facts.name(points[0].caller) != OWN_LOOKUPS)
}

/// An index of an account's data points. It is built in one pass, so that most rules need make none.
#[derive(Default)]
struct StreamIndex {
    streams_by_operation: Map<Sym, Streams>,
    failing_callers: Set<Sym>,
    throttled: Set<ServiceRegion>,
}

impl StreamIndex {
    /// Sorts each stream by time, and notes where it lies, which callers fail and what is throttled.
    fn sort_by_time_and_build(facts: &Facts, points: &mut [DataPoint]) -> StreamIndex {
        let mut index = StreamIndex::default();
        let mut start = 0;
        for stream in points.chunk_by_mut(|a, b| (a.caller, a.operation) == (b.caller, b.operation)) {
            if !stream.is_sorted_by_key(|point| point.at) {
                stream.sort_by_key(|point| point.at);
            }
            let end = start + stream.len();
            index.streams_by_operation.entry(stream[0].operation).or_default().ranges.push(start..end);
            start = end;
            // Neighbours with one label set have one outcome, so the first speaks for them all.
            for of_label_set in stream.chunk_by(|a, b| a.label_set == b.label_set) {
                index.note_outcome(facts, &facts.label_sets[of_label_set[0].label_set as usize]);
            }
        }
        index
    }

    /// Notes a caller that fails, or a service and region that throttles anyone but apihog itself.
    fn note_outcome(&mut self, facts: &Facts, label_set: &LabelSet) {
        match label_set.outcome() {
            Outcome::Failed => _ = self.failing_callers.insert(label_set[Dim::Caller]),
            Outcome::Throttled if facts.name(label_set[Dim::Caller]) != OWN_LOOKUPS => {
                self.throttled.insert(ServiceRegion::of(label_set));
            }
            Outcome::Throttled | Outcome::Ok => {}
        }
    }
}

/// Collects everyone's calls, except apihog's own, to each service and region that is `throttled`.
fn throttled_buckets(
    facts: &Facts,
    points: &[DataPoint],
    throttled: Set<ServiceRegion>,
    timeline: &Arc<Timeline>,
) -> Map<ServiceRegion, ThrottledBucket> {
    if throttled.is_empty() {
        return Map::default();
    }
    let mut points_of: Map<ServiceRegion, Vec<DataPoint>> =
        throttled.into_iter().map(|service_region| (service_region, Vec::new())).collect();
    for point in without_own_lookups(facts, points).flatten() {
        let service_region = ServiceRegion::of(&facts.label_sets[point.label_set as usize]);
        if let Some(bucket) = points_of.get_mut(&service_region) {
            bucket.push(*point);
        }
    }
    let mut buckets = Map::default();
    for (service_region, points) in points_of {
        let attempts = Series::new(timeline, points.iter().map(|point| (point.at, point.calls)));
        buckets.insert(service_region, ThrottledBucket { points, attempts });
    }
    buckets
}
