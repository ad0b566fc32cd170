//! Throttling, and whose attempts rose first and most in that bucket when it began.
//!
//! The *culprit* is the caller that is blamed for the throttling. A [`Suspect`] is what a suppression tests: a
//! candidate, together with its calls.

use anyhow::Result;

use super::growth;
use crate::caller::HIDDEN;
use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::narrow::narrow;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::detect::{params, victims};
use crate::model::evidence::{DetectionRule, SuppressionReason};
use crate::model::{Dim, Kind, Sym};
use crate::series::params::{LEAST_BASELINE_INTERVALS, SHORTEST_SCALE};
use crate::series::{Baseline, Episode, Series, Span, overlap};
use crate::traffic::{DataPoint, ServiceRegion, Slice, Traffic};

/// These are tried on the throttled calls. A culprit that hurts nobody else also has those of `growth`.
pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, OldNews, Brief, Small];
/// Without `Brief`: a caller that throttles others is reported before it has reached a plateau.
pub const SUPPRESSIONS_WITH_VICTIMS: &[Suppression] = &[Schedule, Habit, OldNews, Small];

/// One service in one region.
struct ThrottledService<'a> {
    context: &'a RuleContext<'a>,
    service_region: ServiceRegion,
    /// Everyone's calls, throttled or not, by caller.
    all_points: &'a [DataPoint],
    throttled_points: Vec<&'a DataPoint>,
    throttled_series: Series,
}

/// One caller's calls as the throttling began.
struct CallerRise<'c> {
    points: &'c [DataPoint],
    baseline: Baseline,
    /// In calls an hour.
    unthrottled_rise: f64,
    is_to_blame: bool,
}

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let traffic = context.traffic;
    let mut found = Vec::new();
    for (service_region, bucket) in &traffic.throttled_buckets {
        let throttled_points: Vec<&DataPoint> =
            bucket.points.iter().filter(|point| traffic.is_throttled(point)).collect();
        let throttled_series = traffic.series(throttled_points.iter().copied());
        let episodes = throttling_episodes(context, &throttled_series);
        let service = ThrottledService {
            context,
            service_region: *service_region,
            all_points: &bucket.points,
            throttled_points,
            throttled_series,
        };
        let judge = |episode: &Episode| service.judge(episode);
        found.extend(context.select_candidates(&episodes, context.thresholds.min_failures, judge));
    }
    Ok(found)
}

/// The episodes in a series of throttled calls. Those that begin too early to have a baseline need only pass a fixed
/// floor. The others must stand far above their baseline.
fn throttling_episodes(context: &RuleContext, throttled: &Series) -> Vec<Episode> {
    let first_interval_with_outcomes = context.traffic.first_interval_with_outcomes;
    let sensitivity = context.thresholds.failure_sensitivity();
    let mut without_baseline = throttled.episodes_above(sensitivity.floor, params::NO_CALLS_EXPECTED);
    without_baseline.retain(|episode| episode.span.start < first_interval_with_outcomes + LEAST_BASELINE_INTERVALS);
    let against_baseline = throttled.episodes(first_interval_with_outcomes, sensitivity);
    without_baseline.into_iter().chain(against_baseline).collect()
}

impl ThrottledService<'_> {
    /// The candidate for an episode of throttling, if it is serious. It blames a caller that rose as it began, or else
    /// one that throttles only itself, or else nobody.
    fn judge(&self, episode: &Episode) -> Option<Candidate> {
        let context = self.context;
        let traffic = self.context.traffic;
        let by_operation = traffic.split(self.throttled_points.iter().copied(), &episode.span, Dim::Operation);
        let throttled_operations: Vec<Sym> = by_operation.into_iter().map(|(operation, _)| operation).collect();
        let attempts_at_operations: Vec<DataPoint> =
            self.all_points.iter().copied().filter(|point| throttled_operations.contains(&point.operation)).collect();
        if !self.is_serious(&attempts_at_operations, episode) {
            return None;
        }
        let mut candidate =
            context.candidate(Kind::Throttling, DetectionRule::Harm, self.slice(throttled_operations), episode);

        // Whoever rose on the throttled operations themselves comes before one that only shares their service.
        let rises_on_operations = caller_rises(context, &attempts_at_operations, episode);
        let rises_on_service = caller_rises(context, self.all_points, episode);
        if let Some(culprit) = rises_on_operations.iter().chain(&rises_on_service).find(|rise| rise.is_to_blame) {
            return Some(blame(&self.suspect(&candidate), culprit));
        }
        if let Some(caller) = self.self_throttling_caller(&attempts_at_operations, episode) {
            candidate.slice.matchers.push((Dim::Caller, caller));
            return Some(self.suspect(&candidate).apply_suppressions(SUPPRESSIONS));
        }
        Some(self.blame_nobody(&candidate, rises_on_operations.first()))
    }

    /// The candidate with no culprit. As a hint, it names the caller with the largest rise, if that is large enough.
    fn blame_nobody(&self, candidate: &Candidate, largest_rise: Option<&CallerRise>) -> Candidate {
        let mut unexplained = self.suspect(candidate).apply_suppressions(SUPPRESSIONS);
        if let Some(rise) = largest_rise
            && rise.unthrottled_rise >= self.context.thresholds.min_per_hour
        {
            let caller = self.context.traffic.facts.show(rise.points[0].caller);
            unexplained.figures.grew_most = Some((caller, rise.unthrottled_rise));
        }
        unexplained
    }

    fn suspect<'s>(&'s self, candidate: &'s Candidate) -> Suspect<'s> {
        Suspect::new(self.context, &self.throttled_points, &self.throttled_series, candidate)
    }

    /// The service's throttled calls of these operations, whoever made them.
    fn slice(&self, operations: Vec<Sym>) -> Slice {
        Slice {
            matchers: vec![(Dim::Service, self.service_region.service), (Dim::Region, self.service_region.region)],
            operations,
            label_sets: Some(self.throttled_points.iter().map(|point| point.label_set).collect()),
            is_release: false,
        }
    }

    /// The caller that makes most of the attempts, if no other is newly throttled. It drains the bucket, so it is no
    /// victim.
    fn self_throttling_caller(&self, attempts: &[DataPoint], Episode { span, baseline, .. }: &Episode) -> Option<Sym> {
        let traffic = self.context.traffic;
        let (main_caller, calls) = *traffic.split(attempts, span, Dim::Caller).first()?;
        let makes_most = calls * 2.0 > Traffic::calls(attempts, span);
        if !makes_most || traffic.facts.name(main_caller) == HIDDEN {
            return None;
        }
        let others: Vec<&DataPoint> = self.all_points.iter().filter(|point| point.caller != main_caller).collect();
        let mut by_caller = others.chunk_by(|a, b| a.caller == b.caller);
        if by_caller.any(|points| victims::share_newly_throttled(traffic, points, span, &baseline.past).is_some()) {
            return None;
        }
        // If far fewer of its calls get through than did, the limit has fallen or the load is not in the logs.
        let unthrottled =
            traffic.series(traffic.unthrottled(attempts.iter().filter(|point| point.caller == main_caller)));
        let gets_through_as_before =
            unthrottled.rate(span) >= params::STILL_UNTHROTTLED_SHARE * unthrottled.rate(&baseline.past);
        gets_through_as_before.then_some(main_caller)
    }

    /// Whether a large enough share of the `attempts` is throttled: a fixed share if there is no past, or else far more
    /// than in the past.
    fn is_serious(&self, attempts: &[DataPoint], Episode { span, baseline, .. }: &Episode) -> bool {
        let traffic = self.context.traffic;
        let attempts = Vec::from_iter(attempts);
        if baseline.past.is_empty() {
            let share = traffic.throttled_share(&attempts, span);
            return share.is_some_and(|share| share >= params::HEAVY_THROTTLING_SHARE);
        }
        // `share_newly_throttled` computes each caller's share separately before it tries the total. A busy caller that
        // is never throttled would make the total's share look small.
        victims::share_newly_throttled(traffic, &attempts, span, &baseline.past).is_some()
    }
}

/// How each caller's calls changed as the throttling began, the largest rise first, and whether the caller is to blame.
/// The rise is in unthrottled calls, since retries raise a victim's attempts too.
fn caller_rises<'c>(context: &RuleContext, points: &'c [DataPoint], throttling: &Episode) -> Vec<CallerRise<'c>> {
    let traffic = context.traffic;
    let first_intervals = first_intervals_of(traffic, &throttling.span);
    let everyones_rate = traffic.series(traffic.unthrottled(points)).rate(&first_intervals);
    let mut rises = Vec::new();
    for own in points.chunk_by(|a, b| a.caller == b.caller) {
        // The calls that the config hides are part of the load, but are never blamed.
        if traffic.name(&own[0], Dim::Caller) == HIDDEN {
            continue;
        }
        let unthrottled = traffic.series(traffic.unthrottled(own));
        let Some(baseline) = Baseline::fit(&unthrottled, throttling.baseline.past.clone()) else { continue };
        let usual_rate = unthrottled.expected(&baseline, &first_intervals) / traffic.timeline.hours(&first_intervals);
        let unthrottled_rise = unthrottled.rate(&first_intervals) - usual_rate;
        let rose_enough = unthrottled_rise >= params::LEAST_SHARE_OF_BUCKET * everyones_rate;
        let is_to_blame = rose_enough && coincides_with_throttling(context, own, &baseline, &throttling.span);
        rises.push(CallerRise { points: own, baseline, unthrottled_rise, is_to_blame });
    }
    rises.sort_by(|a, b| b.unthrottled_rise.total_cmp(&a.unthrottled_rise));
    rises
}

/// The first interval of the `throttling`, which may hold only a moment of it, and at least `SHORTEST_SCALE` more.
fn first_intervals_of(traffic: &Traffic, throttling: &Span) -> Span {
    let after_first_interval = traffic.timeline.after(throttling.start + 1, SHORTEST_SCALE);
    overlap(throttling, &(throttling.start..after_first_interval.end))
}

/// Whether one caller's `points` were well above its `baseline` as the `throttling` began, and stayed there. This is
/// read from all of its attempts, which the rate limit does not cap.
fn coincides_with_throttling(
    context: &RuleContext,
    points: &[DataPoint],
    baseline: &Baseline,
    throttling: &Span,
) -> bool {
    let attempts = context.traffic.series(points);
    let elevated_rate = context.thresholds.sensitivity().recovery_threshold(baseline.p95);
    let rose_at_once = attempts.rate_at(throttling.start) > baseline.p95
        && attempts.rate(&first_intervals_of(context.traffic, throttling)) >= elevated_rate;
    rose_at_once && stays_high_long_enough(&attempts, elevated_rate, throttling)
}

/// Whether the last time that a caller's `attempts` reach `high_rate` is past the middle of the `throttling`, or
/// shortly before its end. Throttling that goes on long after the caller has slowed down has another cause.
fn stays_high_long_enough(attempts: &Series, high_rate: f64, throttling: &Span) -> bool {
    let last_high = throttling.clone().rfind(|at| attempts.rate_at(*at) >= high_rate);
    let slowed_at = last_high.map_or(throttling.start, |at| at + 1);
    let time_before_slowing = attempts.timeline.length(&(throttling.start..slowed_at));
    // `settled_length` leaves out the latest minutes, where the caller's logs may not have arrived yet.
    let time_after_slowing = attempts.timeline.settled_length(&(slowed_at..throttling.end));
    time_after_slowing <= time_before_slowing || time_after_slowing <= params::BUCKET_REFILL_TIME
}

/// The candidate that blames the `throttling` on the caller that made `rise`. The caller is reported as a runaway, or
/// as a fleet if it only gained members.
fn blame(throttling: &Suspect, rise: &CallerRise) -> Candidate {
    let context = throttling.context;
    let attempts = context.traffic.series(rise.points);
    let runaway = runaway_candidate(context, throttling.candidate, rise, &attempts);
    // The test for a fleet asks whether each member got busier. Retries of throttled calls would make it seem so.
    let unthrottled_points = context.traffic.unthrottled(rise.points);
    let culprit = Suspect::new(context, &unthrottled_points, &attempts, &runaway);

    let mut candidate = as_runaway_or_fleet(&culprit);
    candidate.suppression = culprit_suppression(throttling, &culprit, candidate.kind);
    candidate
}

/// The `culprit`'s candidate, unsuppressed. If the caller grew only by gaining members, it is blamed as a fleet.
fn as_runaway_or_fleet(culprit: &Suspect) -> Candidate {
    let mut candidate = culprit.apply_suppressions(&[ScaleOut]);
    growth::blame_fleet_if_scale_out(&mut candidate);
    candidate
}

/// An unsuppressed candidate for the `attempts` that the `culprit` made during the `throttling`.
fn runaway_candidate(
    context: &RuleContext,
    throttling: &Candidate,
    culprit: &CallerRise,
    attempts: &Series,
) -> Candidate {
    let traffic = context.traffic;
    let slice = narrow(traffic, &Vec::from_iter(culprit.points), throttling.span());
    let span = until_last_call(traffic, &slice, throttling.span());
    let episode = Episode {
        calls: attempts.calls(&span),
        expected_calls: attempts.expected(&culprit.baseline, &span),
        level: attempts.rate(&span),
        baseline: culprit.baseline.clone(),
        span,
        ..throttling.episode.clone()
    };
    context.candidate(Kind::Runaway, DetectionRule::Harm, slice, &episode)
}

/// The reason not to alert on a `culprit` that is blamed as `kind`, if there is one.
///
/// - With victims, the `throttling` is tested against [`SUPPRESSIONS_WITH_VICTIMS`].
/// - For a fleet with no victims, the `throttling` is tested against [`SUPPRESSIONS`].
/// - Any other culprit has that same test, and its own calls are then tested as ordinary growth.
fn culprit_suppression(throttling: &Suspect, culprit: &Suspect, kind: Kind) -> Option<SuppressionReason> {
    let traffic = culprit.context.traffic;
    let span = culprit.candidate.span();
    // Victims are ignored if the throttling lasted only a moment, so `Brief` can still suppress it.
    let is_momentary = traffic.timeline.length(span) < SHORTEST_SCALE;
    let has_victims = !is_momentary && !victims::of(traffic, &[culprit.candidate], span).is_empty();
    if has_victims {
        return throttling.suppression(SUPPRESSIONS_WITH_VICTIMS);
    }
    if kind == Kind::Fleet {
        return throttling.suppression(SUPPRESSIONS);
    }
    throttling.suppression(SUPPRESSIONS).or_else(|| culprit.suppression(growth::SUPPRESSIONS))
}

/// `throttling`, cut off after the culprit's last call in it. The culprit's logs may arrive later than its victims',
/// and the minutes that they lack must not thin its rate.
fn until_last_call(traffic: &Traffic, culprit: &Slice, throttling: &Span) -> Span {
    let last = culprit.points(traffic).iter().map(|point| point.at).filter(|at| throttling.contains(at)).max();
    throttling.start..last.map_or(throttling.end, |last| last + 1)
}
