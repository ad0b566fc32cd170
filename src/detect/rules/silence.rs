//! A steady caller that stops while the others go on, or a leader that stops renewing its lease.

use anyhow::Result;

use crate::caller::people;
use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::kubernetes::lease_renewals;
use crate::detect::onset::Onset;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, EMPTY, Kind, Map, Sym};
use crate::series::stats::quantile;
use crate::series::{Episode, Series, Span};
use crate::traffic::{DataPoint, Slice, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Move, OldNews, ShortLivedMembers, Teardown];
/// Leaders that stop together are an outage, and no teardown.
pub const LEASE_SUPPRESSIONS: &[Suppression] = &[Move, OldNews];

/// Some of one caller's calls, and the times that they stopped.
struct CallerSilences<'a> {
    rule: DetectionRule,
    /// The fewest missing calls that count.
    least_missing: f64,
    points: Vec<&'a DataPoint>,
    series: Series,
    /// Every silence in `series`, confirmed or not.
    episodes: Vec<Episode>,
    /// The silences that the window shows, and that are no gap in the logs.
    confirmed: Vec<Span>,
}

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let traffic = context.traffic;
    let mut others = OtherCallers { traffic, calls_cache: Map::default() };
    let mut found = Vec::new();
    for points in traffic.callers() {
        if people::is_signed_in(traffic.facts, traffic.label_set(&points[0])) {
            continue;
        }
        let renewals = lease_renewals(traffic, points);
        found.extend(CallerSilences::find(context, renewals, DetectionRule::Lease, &mut others));
        found.extend(CallerSilences::find(context, points.iter().collect(), DetectionRule::Silence, &mut others));
    }
    // Many callers that stop together are a teardown, so each silence is judged beside the onsets of all the others.
    let onsets = onsets_of_stopped_callers(traffic, &found);
    Ok(found.iter().flat_map(|silences| silences.judge(context, &onsets)).collect())
}

/// When each confirmed silence of a whole caller began. Silences of a lease are left out, as they are no teardown.
fn onsets_of_stopped_callers(traffic: &Traffic, found: &[CallerSilences]) -> Vec<Onset> {
    let of_whole_callers = found.iter().filter(|silences| silences.rule == DetectionRule::Silence);
    let spans = of_whole_callers.flat_map(|silences| &silences.confirmed);
    spans.map(|span| Onset::of(&traffic.timeline, span)).collect()
}

impl<'a> CallerSilences<'a> {
    /// The silences in one caller's `points`. `None` unless one is in the window, misses enough calls, and is no gap in
    /// the logs.
    fn find(
        context: &RuleContext,
        points: Vec<&'a DataPoint>,
        rule: DetectionRule,
        others: &mut OtherCallers,
    ) -> Option<CallerSilences<'a>> {
        if points.len() < params::LEAST_ACTIVE_INTERVALS {
            return None;
        }
        let is_heartbeat = rule == DetectionRule::Lease;
        let least_missing = if is_heartbeat { 0.0 } else { context.thresholds.min_failures };
        let series = context.traffic.series(points.iter().copied());
        let episodes = series.silences(is_heartbeat);
        let is_confirmed = |episode: &&Episode| {
            context.is_in_report(episode)
                && episode.excess() >= least_missing
                && others.kept_calling(&points, &episode.span)
        };
        let confirmed: Vec<Span> = episodes.iter().filter(is_confirmed).map(|episode| episode.span.clone()).collect();
        (!confirmed.is_empty()).then_some(CallerSilences { rule, least_missing, points, series, episodes, confirmed })
    }

    /// The candidates for the confirmed silences. `onsets` are those of every caller's silences, which show how
    /// many stopped together.
    fn judge(&self, context: &RuleContext, onsets: &[Onset]) -> Vec<Candidate> {
        let suppressions = if self.rule == DetectionRule::Lease { LEASE_SUPPRESSIONS } else { SUPPRESSIONS };
        context.select_candidates(&self.episodes, self.least_missing, |episode| {
            if !self.confirmed.contains(&episode.span) {
                return None;
            }
            let slice = Slice::of_caller(context.traffic, &self.points, &context.traffic.week_before(&episode.span));
            let candidate = context.candidate(Kind::Silence, self.rule, slice, episode);
            let onset = Onset::of(&context.traffic.timeline, &episode.span);
            let stopped_together = onsets.iter().filter(|other| other.coincides_with(onset)).count();
            let suspect = Suspect { stopped_together, ..Suspect::new(context, &self.points, &self.series, &candidate) };
            Some(suspect.apply_suppressions(suppressions))
        })
    }
}

/// The account's other callers.
struct OtherCallers<'a> {
    traffic: &'a Traffic<'a>,
    /// By region and silence, the calls of the callers that stayed active. Cached, as callers often stop together.
    calls_cache: Map<(Sym, Span), Series>,
}

impl OtherCallers<'_> {
    /// Whether the other callers in the main region of `points` kept calling for most of the `silence`. If they did
    /// not, the silence may be only a gap in the logs.
    fn kept_calling(&mut self, points: &[&DataPoint], silence: &Span) -> bool {
        let traffic = self.traffic;
        let before = traffic.week_before(silence);
        let region = main_region(traffic, points, &before);
        let own_calls = calls_of_active_callers(traffic, traffic.of_caller(points[0].caller), region, silence);
        let cached = self.calls_cache.entry((region, silence.clone()));
        let everyones_calls =
            cached.or_insert_with(|| calls_of_active_callers(traffic, &traffic.points, region, silence));
        let rates_of_others = |span: &Span| span.clone().map(|at| everyones_calls.rate_at(at) - own_calls.rate_at(at));
        let quiet_rate_before = quantile(rates_of_others(&before), params::QUIET_QUANTILE);
        // The others may pause for a share of the silence. This is their lowest rate over the rest of it.
        let sustained_rate = quantile(rates_of_others(silence), params::OTHERS_PAUSED_SHARE);
        sustained_rate > params::OTHERS_ACTIVE_SHARE * quiet_rate_before
    }
}

/// The named region with the most calls during `span`, or `EMPTY` if none is named. History from an export may
/// have no regions, where the logs that follow it do.
fn main_region(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Sym {
    let busiest_first = traffic.split(points.iter().copied(), span, Dim::Region);
    busiest_first.into_iter().map(|(region, _)| region).find(|region| *region != EMPTY).unwrap_or(EMPTY)
}

/// The calls in `region` of the callers that still called there late in a silence. A caller that stopped too is no
/// measure of what the rest should be making.
fn calls_of_active_callers(traffic: &Traffic, points: &[DataPoint], region: Sym, silence: &Span) -> Series {
    let late_part = late_part_of(silence);
    let in_region = |point: &&DataPoint| traffic.label_set(point)[Dim::Region] == region;
    let is_active = |own: &&[DataPoint]| own.iter().any(|point| late_part.contains(&point.at) && in_region(&point));
    let by_caller = points.chunk_by(|a, b| a.caller == b.caller);
    traffic.series(by_caller.filter(is_active).flatten().filter(in_region))
}

/// The second half of `silence`, and the last interval of its first half. For `10..20` that is `14..20`.
fn late_part_of(silence: &Span) -> Span {
    let midpoint = silence.start.midpoint(silence.end);
    midpoint.saturating_sub(1).max(silence.start)..silence.end
}
