//! Finds what falls short of a finding, but still speaks against "Nothing looks wrong" in the calls shown.

use super::params;
use super::thresholds::Thresholds;
use super::victims::share_newly_throttled;
use crate::model::evidence::SuppressionReason;
use crate::model::report::{Caller, NearMiss};
use crate::model::{DAY, Dim, EMPTY, Finding, HOUR, Map, Outcome, Set, Sym};
use crate::series::params::{LEAST_BASELINE_INTERVALS, PLATEAU_SCALES, SHORTEST_PLATEAU, SHORTEST_SCALE};
use crate::series::stats::quantile;
use crate::series::{Series, Span, overlap, runs};
use crate::traffic::{DataPoint, Traffic};

/// One account, as a report shows it.
pub struct AccountInReport<'a> {
    pub traffic: &'a Traffic<'a>,
    /// By label set, whether its calls are shown.
    pub selected: &'a [bool],
    pub callers: &'a [Caller],
    pub findings: &'a [&'a Finding],
    pub thresholds: &'a Thresholds,
}

/// Whether there is data enough for a baseline, and for a plateau after it.
pub fn has_past(traffic: &Traffic) -> bool {
    let plateau_intervals = if traffic.coverage.has_times { PLATEAU_SCALES as usize } else { 1 };
    traffic.window.end >= LEAST_BASELINE_INTERVALS + plateau_intervals
}

impl AccountInReport<'_> {
    pub fn near_misses(&self) -> Vec<NearMiss> {
        let callers_except_apihog: Set<Sym> =
            self.traffic.without_own_lookups().map(|points| points[0].caller).collect();
        let found = [
            self.far_above_usual(&callers_except_apihog).or_else(|| self.relapse()),
            self.new_throttling(),
            self.new_failures(),
            self.silent_region(),
            self.near_limit(),
            self.too_early(),
        ];
        found.into_iter().flatten().collect()
    }

    /// The data points that the report shows, except apihog's own.
    fn shown_during(&self, span: Span) -> impl Iterator<Item = &DataPoint> {
        let streams = self.traffic.without_own_lookups().flat_map(Traffic::streams);
        let points = streams.flat_map(move |stream| Traffic::during(stream, &span));
        points.filter(|point| self.selected[point.label_set as usize])
    }

    /// The first caller in the report, among those `eligible`, that makes many calls and far more than it usually does.
    fn far_above_usual(&self, eligible: &Set<Sym>) -> Option<NearMiss> {
        let eligible_names: Set<&str> = eligible.iter().map(|caller| self.traffic.facts.shown(*caller)).collect();
        let is_far_above = |row: &&Caller| {
            row.totals.calls as f64 >= self.thresholds.min_calls
                && eligible_names.contains(row.fleet.as_deref().unwrap_or(&row.caller))
                && row.vs_usual >= Some(params::FAR_ABOVE_USUAL_FACTOR)
        };
        let row = self.callers.iter().find(is_far_above)?;
        Some(NearMiss::FarAboveUsual { caller: row.caller.clone(), times: row.vs_usual? })
    }

    /// A finding that is suppressed as a habit, but goes on far above its usual level. `far_above_usual` can miss it,
    /// since a caller's row counts the earlier runs as usual.
    fn relapse(&self) -> Option<NearMiss> {
        self.findings.iter().find_map(|finding| {
            let is_habit = matches!(finding.suppression, Some(SuppressionReason::Habit { .. }));
            if !is_habit || finding.ongoing != Some(true) {
                return None;
            }
            let usual = finding.expected_per_hour.filter(|usual| *usual > 0.0)?;
            let times = finding.per_hour / usual;
            let caller = finding.who()?.to_owned();
            (times >= params::FAR_ABOVE_USUAL_FACTOR).then_some(NearMiss::FarAboveUsual { caller, times })
        })
    }

    fn near_limit(&self) -> Option<NearMiss> {
        let mut unmuted = self.findings.iter().filter(|finding| !finding.is_muted());
        let finding = unmuted.find(|finding| finding.bucket.as_ref().is_some_and(|bucket| !bucket.seems_raised()))?;
        Some(NearMiss::NearLimit { finding: finding.id.clone() })
    }

    fn too_early(&self) -> Option<NearMiss> {
        let finding = self.findings.iter().find(|finding| finding.suppression == Some(SuppressionReason::TooEarly))?;
        Some(NearMiss::TooEarly { finding: finding.id.clone() })
    }

    /// The window's last part of this length.
    fn end_of_window(&self, length: i64) -> Span {
        overlap(&self.traffic.timeline.before(self.traffic.window.end, length), &self.traffic.window)
    }

    /// The window's last few minutes: the least time in which a lasting change can be told from a burst.
    fn last_minutes(&self) -> Span {
        self.end_of_window(SHORTEST_PLATEAU)
    }

    /// The part of the week before `span` in which errors are logged. `None` if it is too short for a baseline.
    fn error_baseline_before(&self, span: &Span) -> Option<Span> {
        let before = overlap(&self.traffic.week_before(span), &(self.traffic.first_interval_with_outcomes..span.start));
        (before.len() >= LEAST_BASELINE_INTERVALS).then_some(before)
    }

    /// Operations that are throttled far more than usual, in the window's last minutes or over the whole window.
    fn new_throttling(&self) -> Option<NearMiss> {
        let in_window = self.shown_during(self.traffic.window.clone());
        let throttled: Vec<&DataPoint> = in_window.filter(|point| self.traffic.is_throttled(point)).collect();
        self.new_throttling_in(&self.last_minutes(), &throttled)
            .or_else(|| self.new_throttling_in(&self.traffic.window, &throttled))
    }

    /// A near miss if the `throttled` points' operations are throttled far more during `span` than in the week before.
    fn new_throttling_in(&self, span: &Span, throttled: &[&DataPoint]) -> Option<NearMiss> {
        if Traffic::calls(throttled.iter().copied(), span) < self.thresholds.min_failures {
            return None;
        }
        let during = throttled.iter().filter(|point| span.contains(&point.at));
        let operations: Set<Sym> = during.map(|point| point.operation).collect();
        let all = self.shown_during(self.traffic.timeline.all());
        let attempts: Vec<&DataPoint> = all.filter(|point| operations.contains(&point.operation)).collect();
        let before = self.error_baseline_before(span)?;
        let share = share_newly_throttled(self.traffic, &attempts, span, &before)?;
        Some(NearMiss::NewThrottling { share })
    }

    /// Failures of a service in the window's last minutes or hour, which may be too few in each caller for a finding.
    fn new_failures(&self) -> Option<NearMiss> {
        self.new_failures_in(&self.last_minutes()).or_else(|| self.new_failures_in(&self.end_of_window(HOUR)))
    }

    /// A service that fails far more often during `span` than in the week before, and for several callers.
    fn new_failures_in(&self, span: &Span) -> Option<NearMiss> {
        let traffic = self.traffic;
        let before = self.error_baseline_before(span)?;
        let has_failed =
            |point: &&DataPoint| span.contains(&point.at) && traffic.label_set(point).outcome() == Outcome::Failed;
        let failures_by_service = traffic.split(self.shown_during(span.clone()).filter(has_failed), span, Dim::Service);
        for (service, failures) in failures_by_service {
            if failures < self.thresholds.min_failures {
                // The services that follow have fewer still.
                break;
            }
            let is_of_service = |point: &&DataPoint| traffic.label_set(point)[Dim::Service] == service;
            let attempts: Vec<&DataPoint> = self.shown_during(before.start..span.end).filter(is_of_service).collect();
            let failing_callers: Set<Sym> =
                attempts.iter().copied().filter(has_failed).map(|point| point.caller).collect();
            let Some(usual_share) = traffic.failed_share(&attempts, &before) else { continue };
            let share = failures / Traffic::calls(attempts, span);
            let least_share = params::LEAST_FAILING_SHARE.max(params::FAILING_FACTOR * usual_share);
            if share >= least_share && failing_callers.len() >= params::FEWEST_IN_AN_OUTAGE {
                return Some(NearMiss::NewFailures { service: traffic.facts.show(service), share });
            }
        }
        None
    }

    /// The region that most recently fell silent in the window, among those whose logs seem to have stopped.
    fn silent_region(&self) -> Option<NearMiss> {
        let traffic = self.traffic;
        let timeline = &self.traffic.timeline;
        let first_silent_by_region = self.first_silent_interval_by_region();
        let first_without_regionless_calls = first_silent_by_region.get(&EMPTY).copied().unwrap_or(0);
        // `ranked` puts the largest index first.
        let latest_first = traffic.facts.ranked(first_silent_by_region);
        for (region, first_silent) in latest_first {
            let stopped_in_window = first_silent > traffic.window.start;
            // If calls with no region go on as late as this region's calls, they may be from this region.
            let may_go_on_unlabelled = first_silent <= first_without_regionless_calls;
            let logs_may_be_late = first_silent >= timeline.settled_end;
            if !stopped_in_window || may_go_on_unlabelled || logs_may_be_late {
                continue;
            }
            if self.suggests_stopped_logs(region, first_silent) {
                let since = timeline.intervals[first_silent - 1].end;
                return Some(NearMiss::SilentRegion { region: traffic.facts.show(region), since });
            }
        }
        None
    }

    /// For each region with calls in the window, the index of the interval after its last call.
    fn first_silent_interval_by_region(&self) -> Map<Sym, usize> {
        let traffic = self.traffic;
        let mut starts: Map<Sym, usize> = Map::default();
        for point in Traffic::streams(&traffic.points).flat_map(|stream| Traffic::during(stream, &traffic.window)) {
            let start = starts.entry(traffic.label_set(point)[Dim::Region]).or_default();
            *start = (point.at + 1).max(*start);
        }
        starts
    }

    /// Whether a region's silence, from the interval `silence_start` on, suggests that its logs have stopped: the
    /// silence is unusual, and either several callers or an incident stopped with it.
    fn suggests_stopped_logs(&self, region: Sym, silence_start: usize) -> bool {
        let traffic = self.traffic;
        let timeline = &self.traffic.timeline;
        let points = || traffic.points.iter().filter(|point| traffic.label_set(point)[Dim::Region] == region);
        if !is_unusual_region_silence(&traffic.series(points()), silence_start) {
            return false;
        }

        // One caller alone may have been retired or moved, but several seldom stop together.
        let last_active_hour = timeline.before(silence_start, HOUR);
        let had_several_callers = traffic.split(points(), &last_active_hour, Dim::Caller).len() > 1;
        // An incident that ends within a few minutes of its region's last call may still be going on, unlogged.
        let just_before_silence = timeline.intervals[silence_start - 1].end - SHORTEST_SCALE;
        let ends_with_silence = |finding: &&Finding| {
            finding.region.as_deref() == Some(traffic.facts.shown(region))
                && finding.kind.is_excess()
                && finding.ended >= Some(just_before_silence)
        };
        had_several_callers || self.findings.iter().any(ends_with_silence)
    }
}

/// Whether a region's silence, from the interval `silence_start` on, outlasts the region's pauses of the day before,
/// and misses many calls.
fn is_unusual_region_silence(region_calls: &Series, silence_start: usize) -> bool {
    let timeline = &region_calls.timeline;
    // Logs are still arriving from this interval on, so a lack of calls there proves nothing.
    let first_unsettled_interval = timeline.settled_end;
    let silence = silence_start..first_unsettled_interval;
    let day_before = timeline.before(silence_start, DAY);
    let pauses = runs(day_before.clone(), |at| region_calls.rate_at(at) == 0.0);
    let longest_pause = pauses.iter().map(|pause| timeline.length(pause)).max().unwrap_or(0);
    let quiet_per_hour = quantile(region_calls.rates_by(HOUR, &day_before), params::QUIET_HOUR_QUANTILE);
    let missed_calls = quiet_per_hour * timeline.hours(&silence);
    timeline.length(&silence) >= params::SHORTEST_REGION_SILENCE
        && timeline.length(&silence) > params::REGION_SILENCE_OVER_PAUSE_FACTOR * longest_pause
        && missed_calls >= params::LEAST_MISSING_CALLS
}
