//! A rename, a failover or a migration makes one side rise and another fall, and is no incident.
//!
//! The candidate is one *side* of such a move. A *counterpart* is a caller that may be the other side: it lost what the
//! candidate gained, or gained what the candidate lost.

use std::sync::Arc;

use super::suspect::Suspect;
use crate::caller::agents::{is_program, program};
use crate::detect::candidate::Candidate;
use crate::detect::other_accounts::{Counterpart, CounterpartQuery, WorkloadKey};
use crate::detect::params;
use crate::model::evidence::{DetectionRule, SuppressionReason};
use crate::model::{DAY, Dim, Kind, Sym, ratio};
use crate::series::{Baseline, Series, Span, overlap};
use crate::traffic::{DataPoint, Member, Traffic};

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Rose,
    Fell,
}

impl Direction {
    fn opposite(self) -> Direction {
        match self {
            Direction::Rose => Direction::Fell,
            Direction::Fell => Direction::Rose,
        }
    }
}

/// The candidate's side of a possible move.
struct Side<'a> {
    suspect: &'a Suspect<'a>,
    /// Its account's traffic.
    traffic: &'a Traffic<'a>,
    candidate: &'a Candidate,
    /// Its calls of its main operation.
    own: Vec<DataPoint>,
    caller: Sym,
    program: &'a str,
    /// False for a library, which is in many programs.
    is_named_program: bool,
    /// By how many calls an hour it changed. Positive in either direction.
    change_per_hour: f64,
    /// Whether its calls rose or fell.
    direction: Direction,
}

/// The same program changed the opposite way, at the same time and by as much.
pub fn moved(suspect: &Suspect) -> Option<SuppressionReason> {
    let side = Side::of(suspect)?;
    let mut counterparts = side.counterparts_here();
    // Failures do not move between accounts.
    if side.candidate.new_error.is_none() && suspect.context.all_accounts.len() > 1 {
        counterparts.extend(side.counterparts_elsewhere());
    }
    let total: f64 = counterparts.iter().map(|counterpart| counterpart.change).sum();
    let matches_own_change =
        |change: f64| change.min(side.change_per_hour) >= params::MOVE_MATCH_SHARE * change.max(side.change_per_hour);
    if !matches_own_change(total) {
        // Several callers of one account may be renamed at once, each to a name of its own.
        counterparts.retain(|counterpart| {
            counterpart.account == side.traffic.account && matches_own_change(counterpart.change)
        });
    }
    let largest = counterparts.into_iter().max_by(|a, b| a.change.total_cmp(&b.change))?;
    let facts = side.traffic.facts;
    Some(SuppressionReason::Move { caller: facts.show(largest.caller), account: facts.show(largest.account) })
}

impl<'a> Side<'a> {
    /// `None` unless the rate of the candidate's main operation changed clearly.
    fn of(suspect: &'a Suspect<'a>) -> Option<Side<'a>> {
        let traffic = suspect.context.traffic;
        let candidate = suspect.candidate;
        let of_main_operation = suspect.points.iter().filter(|point| point.operation == candidate.slice.operation());
        let own: Vec<DataPoint> = of_main_operation.map(|point| **point).collect();
        let direction = if candidate.kind == Kind::Silence { Direction::Fell } else { Direction::Rose };
        let change_per_hour = rate_change(traffic, &own, every_point, candidate, direction)?;
        let caller = own.first()?.caller;
        let top_name = |dim: Dim| traffic.facts.name(traffic.top_value(&own, &candidate.active_span(), dim));
        Some(Side {
            change_per_hour,
            direction,
            caller,
            program: program(top_name(Dim::ShortAgent)),
            is_named_program: is_program(top_name(Dim::UserAgent)),
            suspect,
            traffic,
            candidate,
            own,
        })
    }

    /// Whether these calls are of the sort that can have moved: a failing caller's failures, or else all attempts.
    /// Throttled attempts count, so that a victim does not seem to have moved.
    fn is_counted(&self, point: &DataPoint) -> bool {
        self.candidate.new_error.is_none_or(|code| self.traffic.label_set(point)[Dim::Error] == code)
    }

    /// The callers in this account, its own included, whose calls of the operation may be the other side of the move.
    fn counterparts_here(&self) -> Vec<Counterpart> {
        let counterpart = |stream: &[DataPoint]| {
            let caller = stream[0].caller;
            let change = if caller == self.caller {
                self.rate_moved_within_caller(stream)
            } else {
                self.rate_moved_between_callers(stream)
            };
            Some(Counterpart { change: change?, account: self.traffic.account, caller })
        };
        self.traffic.of_operation(self.candidate.slice.operation()).filter_map(counterpart).collect()
    }

    /// The calls an hour that moved within the candidate's own caller: between members, or between regions.
    /// `callers_stream` has that caller's calls of the operation, by every member and in every region.
    fn rate_moved_within_caller(&self, callers_stream: &[DataPoint]) -> Option<f64> {
        if self.candidate.slice.is_one_member() {
            return self.rate_taken_over(callers_stream);
        }
        let region = self.candidate.slice.value_of(Dim::Region)?;
        let in_other_region =
            |point: &DataPoint| self.is_counted(point) && self.traffic.label_set(point)[Dim::Region] != region;
        // In a move, the other regions lost what this region gained, or gained what it lost.
        rate_change(self.traffic, callers_stream, in_other_region, self.candidate, self.direction.opposite())
    }

    /// The calls an hour that the candidate may have taken over from another member, which is now nearly idle.
    fn rate_taken_over(&self, callers_stream: &[DataPoint]) -> Option<f64> {
        let timeline = &self.traffic.timeline;
        let span = self.candidate.span();
        let rate = |member: &Member, span: &Span| {
            ratio(Traffic::calls(member.points.iter().copied(), span), timeline.hours(span))
        };
        let members = self.traffic.members(callers_stream.iter().filter(|point| self.is_counted(point)));
        let most_per_hour_if_stopped = params::SHARE_LEFT_AFTER_FAILOVER * self.change_per_hour;
        let stopped = members.iter().filter(|member| rate(member, span) <= most_per_hour_if_stopped);
        let just_before = timeline.before(span.start, params::TIME_BEFORE_FAILOVER);
        let earlier_rates = stopped.map(|member| rate(member, &just_before));
        // A failover hands one member's calls to one other member, so take the rate that best matches the change.
        let distance = |earlier: &f64| (earlier - self.change_per_hour).abs();
        earlier_rates.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    /// The calls an hour by which another caller's `stream` changed the opposite way, if it could be the same workload.
    fn rate_moved_between_callers(&self, stream: &[DataPoint]) -> Option<f64> {
        if !self.could_be_same_workload(stream) {
            return None;
        }
        rate_change(self.traffic, stream, |point| self.is_counted(point), self.candidate, self.direction.opposite())
    }

    /// Whether `other`, another caller's stream in this account, could be the candidate's workload by another name.
    fn could_be_same_workload(&self, other: &[DataPoint]) -> bool {
        let is_same_program = program_of(self.traffic, other) == self.program;
        if is_same_program && self.is_named_program {
            return true;
        }
        // Many programs use the same library, and any program may have taken over a lease that the candidate stopped
        // renewing. So these two signs count only if the side that rose is new, as it is after a rename.
        let shares_only_a_library = is_same_program && !self.is_named_program;
        let stopped_renewing_lease = self.candidate.rule == DetectionRule::Lease;
        (shares_only_a_library || stopped_renewing_lease) && self.is_rising_side_new(other)
    }

    /// Whether the side that rose, be it `other` or the candidate's, made no such call in the day before.
    fn is_rising_side_new(&self, other: &[DataPoint]) -> bool {
        let rising_side = if self.direction == Direction::Fell { other } else { &self.own };
        // The interval before the onset may hold its first calls.
        let day_before = self.traffic.timeline.before(self.candidate.span().start.saturating_sub(1), DAY);
        !Traffic::during(rising_side, &day_before).iter().any(|point| self.is_counted(point))
    }

    /// The counterparts in other accounts that have the caller's name, or run its program.
    fn counterparts_elsewhere(&self) -> Vec<Counterpart> {
        let mut counterparts = self.counterparts_in_all_accounts(WorkloadKey::Caller(self.caller)).to_vec();
        if self.is_named_program {
            let alike = self.counterparts_in_all_accounts(WorkloadKey::Program(self.program.to_owned()));
            counterparts.extend(alike.iter().filter(|counterpart| counterpart.caller != self.caller));
        }
        counterparts.retain(|counterpart| counterpart.account != self.traffic.account);
        counterparts
    }

    /// The workload's counterparts in every account of the provider, the candidate's own included.
    fn counterparts_in_all_accounts(&self, workload: WorkloadKey) -> Arc<[Counterpart]> {
        let query = CounterpartQuery {
            workload,
            provider: self.traffic.provider,
            operation: self.candidate.slice.operation(),
            time: self.candidate.time,
            stopped: self.direction == Direction::Fell,
        };
        self.suspect.context.counterpart_cache.get_or_search(query, |query| self.search_accounts(query))
    }

    fn search_accounts(&self, query: &CounterpartQuery) -> Vec<Counterpart> {
        let mut counterparts = Vec::new();
        for other in self.suspect.context.all_accounts.iter().filter(|other| other.provider == query.provider) {
            for stream in other.of_operation(query.operation) {
                let caller = stream[0].caller;
                let is_same_workload = match &query.workload {
                    WorkloadKey::Caller(wanted) => caller == *wanted,
                    WorkloadKey::Program(name) => program_of(other, stream) == name,
                };
                if is_same_workload
                    && let Some(change) =
                        rate_change(other, stream, every_point, self.candidate, self.direction.opposite())
                {
                    counterparts.push(Counterpart { change, account: other.account, caller });
                }
            }
        }
        counterparts
    }
}

/// The program that made a stream's latest calls.
fn program_of<'t>(traffic: &'t Traffic, stream: &[DataPoint]) -> &'t str {
    program(traffic.name(&stream[stream.len() - 1], Dim::ShortAgent))
}

fn every_point(_: &DataPoint) -> bool {
    true
}

/// By how many calls an hour a stream changed in `direction` when the candidate began. `None` unless the change is
/// clear. Only the data points that `is_counted` accepts are counted.
fn rate_change(
    traffic: &Traffic,
    stream: &[DataPoint],
    is_counted: impl Fn(&DataPoint) -> bool,
    candidate: &Candidate,
    direction: Direction,
) -> Option<f64> {
    let timeline = &traffic.timeline;
    let span = timeline.during(candidate.time);
    if span.is_empty() {
        return None;
    }
    let rate = |span: Span| {
        let points = Traffic::during(stream, &span).iter().filter(|point| is_counted(point));
        ratio(Traffic::calls(points, &span), timeline.hours(&span))
    };
    let rate_after = rate(overlap(&span, &timeline.after(span.start, DAY)));
    let rate_before = rate(timeline.before(span.start, DAY));
    if direction == Direction::Rose {
        return clear_gap(rate_before, rate_after);
    }
    // This test is only a shortcut: `usual_rate` is slow, and can only make the fall smaller.
    let fell_clearly = clear_gap(rate_after, rate_before).is_some();
    if !fell_clearly {
        return None;
    }
    // A fall is measured from the usual rate and not from a spike. Otherwise a runaway caller that is renamed would be
    // excused as a move.
    let series = traffic.series(stream.iter().filter(|point| is_counted(point)));
    let fell_from = usual_rate(&series, span.start).map_or(rate_before, |usual| rate_before.min(usual));
    clear_gap(rate_after, fell_from)
}

/// The calls of a series' 95th-percentile hour before the interval `end`. `None` if its past is too short.
fn usual_rate(series: &Series, end: usize) -> Option<f64> {
    let past = series.first_active().min(end)..end;
    Baseline::fit(series, past).map(|baseline| baseline.p95)
}

/// `high - low`, if that is a large enough share of `high` to be a clear change.
fn clear_gap(low: f64, high: f64) -> Option<f64> {
    (high > 0.0 && high - low >= params::LEAST_MOVED_SHARE * high).then_some(high - low)
}
