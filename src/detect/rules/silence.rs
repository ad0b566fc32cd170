//! A steady caller that stops while the others go on, or a leader that stops renewing its lease.

use anyhow::Result;

use crate::caller::people;
use crate::detect::candidate::Candidate;
use crate::detect::case::Case;
use crate::detect::kubernetes::lease_renewals;
use crate::detect::onset::Onset;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{Dim, Kind, Map, Sym};
use crate::series::stats::quantile;
use crate::series::{Episode, Series, Span};
use crate::traffic::{DataPoint, Slice, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Move, OldNews, ShortLivedMembers, Teardown];
/// Leaders that stop together are an outage, and no teardown.
pub const LEASE_SUPPRESSIONS: &[Suppression] = &[Move, OldNews];

/// Some of one caller's calls, and the times that they stopped.
struct Stops<'a> {
    rule: DetectionRule,
    /// The fewest missing calls that count.
    least: f64,
    points: Vec<&'a DataPoint>,
    series: Series,
    episodes: Vec<Episode>,
    /// The silences that the window shows, and that are no gap in the logs.
    confirmed: Vec<Span>,
}

pub fn candidates(case: &Case) -> Result<Vec<Candidate>> {
    let traffic = case.traffic;
    let mut others = Others { traffic, going_on: Map::default() };
    let mut all = Vec::new();
    for caller in traffic.callers() {
        if people::is_signed_in(traffic.facts, traffic.label_set(&caller[0])) {
            continue;
        }
        let renewals = lease_renewals(traffic, caller);
        all.extend(Stops::find(case, renewals, DetectionRule::Lease, &mut others));
        all.extend(Stops::find(case, caller.iter().collect(), DetectionRule::Silence, &mut others));
    }
    let silences = all.iter().filter(|stops| stops.rule == DetectionRule::Silence);
    let starts: Vec<Onset> =
        silences.flat_map(|stops| &stops.confirmed).map(|span| Onset::of(&traffic.timeline, span)).collect();
    Ok(all.iter().flat_map(|stops| stops.judge(case, &starts)).collect())
}

impl<'a> Stops<'a> {
    /// The silences in one caller's `points`. `None` unless one is in the window, misses enough calls, and is no gap in
    /// the logs.
    fn find(case: &Case, points: Vec<&'a DataPoint>, rule: DetectionRule, others: &mut Others) -> Option<Stops<'a>> {
        if points.len() < params::LEAST_ACTIVE_INTERVALS {
            return None;
        }
        let is_heartbeat = rule == DetectionRule::Lease;
        let least = if is_heartbeat { 0.0 } else { case.thresholds.min_failures };
        let series = case.traffic.series(points.iter().copied());
        let episodes = series.silences(is_heartbeat);
        let counts = |episode: &&Episode| {
            case.shows(episode) && episode.excess() >= least && others.went_on(&points, &episode.span)
        };
        let confirmed: Vec<Span> = episodes.iter().filter(counts).map(|episode| episode.span.clone()).collect();
        (!confirmed.is_empty()).then_some(Stops { rule, least, points, series, episodes, confirmed })
    }

    /// The candidates for the confirmed silences. `starts` are the onsets of every caller's silences, which show how
    /// many stopped together.
    fn judge(&self, case: &Case, starts: &[Onset]) -> Vec<Candidate> {
        let suppressions = if self.rule == DetectionRule::Lease { LEASE_SUPPRESSIONS } else { SUPPRESSIONS };
        case.pick(&self.episodes, self.least, |episode| {
            if !self.confirmed.contains(&episode.span) {
                return None;
            }
            let slice = Slice::of_caller(case.traffic, &self.points, &case.traffic.week_before(&episode.span));
            let candidate = case.candidate(Kind::Silence, self.rule, slice, episode);
            let onset = Onset::of(&case.traffic.timeline, &episode.span);
            let stopped_together = starts.iter().filter(|start| start.is_with(onset)).count();
            let suspect = Suspect { stopped_together, ..Suspect::new(case, &self.points, &self.series, &candidate) };
            Some(suspect.tried(suppressions))
        })
    }
}

/// The account's other callers.
struct Others<'a> {
    traffic: &'a Traffic<'a>,
    /// By region and silence, the calls of the callers that went on. Kept, as callers often stop together.
    going_on: Map<(Sym, Span), Series>,
}

impl Others<'_> {
    /// Whether the logs of the region of `points` kept coming for most of their silence.
    fn went_on(&mut self, points: &[&DataPoint], silence: &Span) -> bool {
        let traffic = self.traffic;
        let before = traffic.week_before(silence);
        // History from an export may have no regions, where the logs that follow it do.
        let regions = traffic.split(points.iter().copied(), &before, Dim::Region);
        let region = regions.into_iter().map(|(region, _)| region).find(|region| *region != 0).unwrap_or(0);
        let own = going_on(traffic, traffic.of_caller(points[0].caller), region, silence);
        let kept = self.going_on.entry((region, silence.clone()));
        let all = kept.or_insert_with(|| going_on(traffic, &traffic.points, region, silence));
        let rates_of_others = |span: &Span| span.clone().map(|at| all.rate_at(at) - own.rate_at(at));
        let quiet_before = quantile(rates_of_others(&before), params::QUIET_QUANTILE);
        let quiet_now = quantile(rates_of_others(silence), params::OTHERS_MAY_PAUSE);
        quiet_now > params::OTHERS_GO_ON * quiet_before
    }
}

/// The calls in `region` of the callers that still called there in the second half of a silence. A caller that stopped
/// too is no measure of what the rest should be making.
fn going_on(traffic: &Traffic, points: &[DataPoint], region: Sym, silence: &Span) -> Series {
    let middle = silence.start.midpoint(silence.end).saturating_sub(1);
    let second_half = silence.start.max(middle)..silence.end;
    let in_region = |point: &&DataPoint| traffic.label_set(point)[Dim::Region] == region;
    let goes_on = |own: &&[DataPoint]| own.iter().any(|point| second_half.contains(&point.at) && in_region(&point));
    let by_caller = points.chunk_by(|a, b| a.caller == b.caller);
    traffic.series(by_caller.filter(goes_on).flatten().filter(in_region))
}
