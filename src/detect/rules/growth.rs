//! A caller, or one member of it, far above its own past: a loop, a bad release, a newcomer, a leak.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::narrow::narrow;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::{DetectionRule, FleetGrowth, SuppressionReason};
use crate::model::{DAY, Dim, Kind, Sym};
use crate::series::Episode;
use crate::traffic::{DataPoint, Member, Traffic};

pub const SUPPRESSIONS: &[Suppression] =
    &[Schedule, Habit, Person, Move, NewlyLogged, OldNews, BusyDay, ShortHistory, NewTool, Brief, ScaleOut, Small];

/// Whose calls are set against their past.
#[derive(Clone, Copy)]
enum Part {
    /// The caller's, in every region and by every member.
    Whole,
    Region(Sym),
    /// A member's past starts with the interval of its first call.
    Member {
        first_active: usize,
    },
}

pub fn candidates(context: &RuleContext) -> Result<Vec<Candidate>> {
    let callers =
        context.traffic.callers().filter(|points| context.could_matter(*points, context.thresholds.min_calls));
    Ok(callers.flat_map(|points| of_caller(context, points)).collect())
}

/// The candidates among one caller's `points`. Each operation is tried as a whole, by region and by member.
fn of_caller(context: &RuleContext, points: &[DataPoint]) -> Vec<Candidate> {
    let mut found = Vec::new();
    let floor = context.thresholds.sensitivity().floor;
    for stream in Traffic::streams(points).filter(|stream| context.could_run_away(stream, floor)) {
        let unthrottled = context.traffic.unthrottled(stream);
        let overall = against_its_past(context, &unthrottled, Part::Whole);
        if !overall.iter().any(Candidate::is_alerting) {
            found.extend(by_region(context, &unthrottled));
        }
        found.extend(overall);
        found.extend(by_member(context, &unthrottled));
    }
    // A loop over many operations may be small in each.
    let has_several_operations = Traffic::streams(points).nth(1).is_some();
    if has_several_operations && !found.iter().any(Candidate::is_alerting) {
        found.extend(against_its_past(context, &context.traffic.unthrottled(points), Part::Whole));
    }
    found
}

/// Tries each region's calls alone, since a small region's loop hardly shows beside a large region.
fn by_region(context: &RuleContext, stream: &[&DataPoint]) -> Vec<Candidate> {
    let region_of = |point: &DataPoint| context.traffic.label_set(point)[Dim::Region];
    if stream.iter().all(|point| region_of(point) == region_of(stream[0])) {
        return Vec::new();
    }
    let mut regions: BTreeMap<Sym, Vec<&DataPoint>> = BTreeMap::new();
    for point in stream {
        regions.entry(region_of(point)).or_default().push(point);
    }
    let found = regions.iter().flat_map(|(region, points)| against_its_past(context, points, Part::Region(*region)));
    // Starting up in a new region, where no calls were expected, is no loop.
    found.filter(|candidate| candidate.episode.expected_calls > 0.0).collect()
}

/// Tries each member's calls alone, since one member's rise may hardly show in the caller's total. A member too young
/// to have a past is left to `peers`.
fn by_member(context: &RuleContext, stream: &[&DataPoint]) -> Vec<Candidate> {
    let min_calls = context.thresholds.min_calls;
    let members = context.traffic.members(stream.iter().copied());
    if members.len() <= 1 {
        return Vec::new();
    }
    let mut found = Vec::new();
    for member in members.iter().filter(|member| member.calls >= min_calls) {
        if !has_past(context.traffic, member, member.life.end) {
            continue;
        }
        if !context.could_matter(member.points.iter().copied(), min_calls) {
            continue;
        }
        let mut candidates =
            against_its_past(context, &member.points, Part::Member { first_active: member.life.start });
        // It may have a past by now, and yet have been too young when an episode began.
        candidates.retain(|candidate| has_past(context.traffic, member, candidate.episode.baseline.past.end));
        found.extend(candidates);
    }
    // If no other member was active during an episode, its slice names only the caller. Such a candidate is dropped,
    // since the caller as a whole has been judged already.
    found.retain(|candidate| candidate.slice.is_one_member());
    found
}

/// Whether, by the interval `end`, the member has lived for a day or for half of the data.
fn has_past(traffic: &Traffic, member: &Member, end: usize) -> bool {
    let age = traffic.timeline.length(&(member.life.start..end));
    let half_of_data = traffic.timeline.length(&(0..end)) / 2;
    age >= DAY.min(half_of_data)
}

/// The candidates for the episodes in which `points` rose far above their own past.
fn against_its_past(context: &RuleContext, points: &[&DataPoint], part: Part) -> Vec<Candidate> {
    let series = context.traffic.series(points.iter().copied());
    let judge = |episode: &Episode| {
        let mut slice = narrow(context.traffic, points, &episode.span);
        if let Part::Region(region) = part {
            slice.matchers.push((Dim::Region, region));
        }
        let candidate = context.candidate(Kind::Runaway, DetectionRule::Growth, slice, episode);
        let mut candidate = Suspect::new(context, points, &series, &candidate).apply_suppressions(SUPPRESSIONS);
        // `ScaleOut` suppresses growth that comes only from more members. Extreme growth is reported even so.
        if is_extreme_growth(context, episode) {
            blame_fleet_if_scale_out(&mut candidate);
        }
        Some(candidate)
    };
    let past_from = match part {
        Part::Member { first_active } => first_active,
        Part::Whole | Part::Region(_) => 0,
    };
    let episodes = series.episodes(past_from, context.thresholds.sensitivity());
    context.select_candidates(&episodes, context.thresholds.min_calls, judge)
}

/// Whether the episode's rate is several times its threshold, with enough extra calls to matter.
fn is_extreme_growth(context: &RuleContext, episode: &Episode) -> bool {
    let factor_over_threshold = episode.score;
    factor_over_threshold >= params::RUNAWAY_SCALE_OUT_FACTOR && episode.excess() >= context.thresholds.min_calls
}

/// Turns a suppressed scale-out into a finding about the fleet as a whole. Any other candidate is left as it is.
pub fn blame_fleet_if_scale_out(candidate: &mut Candidate) {
    let Some(SuppressionReason::ScaleOut { members_before, members }) = candidate.suppression else { return };
    candidate.kind = Kind::Fleet;
    candidate.suppression = None;
    candidate.figures.fleet_growth = Some(FleetGrowth { before: members_before, now: members });
    candidate.slice.matchers.retain(|(dim, _)| *dim == Dim::Caller);
    candidate.slice.is_release = false;
}
