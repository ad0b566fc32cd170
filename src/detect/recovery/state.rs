//! Whether an announced finding that no rule raises any more is over. Newer data has to show that, so missing data
//! never ends a finding.
//!
//! A finding's *counted* operations are those that it is about, whose calls make up the rates that it reports.

use anyhow::Result;

use super::level::is_back;
use super::moved::Handover;
use super::waste::{is_waste_gone, waste_seen_until};
use crate::detect::params;
use crate::detect::thresholds::Thresholds;
use crate::model::{DAY, Facts, Kind, LabelSet, Outcome, Time, Window};
use crate::series::params::SHORTEST_PLATEAU;
use crate::series::{Series, Span, overlap};
use crate::traffic::{CallLookup, DataPoint, Traffic};

/// A cause is in the greatest state of any of its culprits.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Over,
    /// It has stopped, and others make its calls.
    Moved,
    Open,
}

/// Picks out the calls that a finding was about.
pub trait Culprit {
    /// Whether its caller made them, whichever member did.
    fn is_caller(&self, facts: &Facts, label_set: &LabelSet) -> bool;
    fn is_member(&self, facts: &Facts, label_set: &LabelSet) -> bool;
    fn is_in_region(&self, facts: &Facts, label_set: &LabelSet) -> bool;
    /// Whether their operation is one that the finding is about.
    fn is_counted_operation(&self, facts: &Facts, label_set: &LabelSet) -> bool;
}

/// One culprit of a finding, as it was in the last data that showed the finding. Rates are calls an hour.
pub struct LastSeen<'a> {
    pub culprit: &'a dyn Culprit,
    pub kind: Kind,
    pub time: Time,
    /// The rate during the incident.
    pub incident_per_hour: f64,
    /// The rate before the incident, if known.
    pub usual_per_hour: Option<f64>,
}

impl LastSeen<'_> {
    /// Whether the data since the finding was last seen shows it to be over. Too little data leaves it open.
    pub fn state(&self, traffic: &Traffic, thresholds: &Thresholds, lookup: &dyn CallLookup) -> Result<State> {
        if self.kind == Kind::Waste {
            return Ok(self.state_of_waste(traffic));
        }
        let mut later = self.later_data(traffic);
        if !later.is_long_enough() || !later.is_logged() {
            return Ok(State::Open);
        }
        // Any operation or member of the caller can help to end a silence.
        if self.kind != Kind::Silence {
            self.narrow_to_finding(&mut later);
        }
        let is_over = match self.kind {
            // A budget is a fixed threshold. There is newer data and no rule raised it, so the calls are within it.
            Kind::Budget => true,
            // Use of a rate limit falls every weekend, so it has to stay low for longer than that.
            Kind::Limit => traffic.timeline.length(&later.since_last_seen) >= params::LONG_WEEKEND,
            // A fleet that was reported for its throttling may stay large, if its quota is raised.
            Kind::Fleet => later.is_no_longer_throttled() || self.is_fixed(&later, thresholds),
            _ => self.is_fixed(&later, thresholds),
        };
        if !is_over {
            return Ok(State::Open);
        }
        if self.kind == Kind::Runaway && self.has_moved(&later, lookup)? {
            return Ok(State::Moved);
        }
        Ok(State::Over)
    }

    /// Keeps only calls of the operations that the finding is about. `later.own` also keeps only the blamed member's.
    fn narrow_to_finding(&self, later: &mut LaterData) {
        let traffic = later.traffic;
        let is_counted_operation =
            |point: &&DataPoint| self.culprit.is_counted_operation(traffic.facts, traffic.label_set(point));
        later.own.retain(|point| {
            is_counted_operation(point) && self.culprit.is_member(traffic.facts, traffic.label_set(point))
        });
        later.others.retain(is_counted_operation);
    }

    /// The data points in the culprit's region, split into its caller's and everyone else's. They cover the last few
    /// hours and, for comparison, the week before those hours, which may reach back before the finding was last seen.
    fn later_data<'t>(&self, traffic: &'t Traffic<'t>) -> LaterData<'t> {
        let timeline = &traffic.timeline;
        // An interval counts as later than the finding if its midpoint is.
        let first_later_interval =
            timeline.intervals.partition_point(|interval| interval.start + interval.length() / 2 < self.time);
        let since_last_seen = first_later_interval.min(timeline.settled_end)..timeline.settled_end;
        let last_hours = overlap(&timeline.before(since_last_seen.end, params::RECENT_PERIOD), &since_last_seen);
        let comparison_week = traffic.week_before(&last_hours);
        let mut own = Vec::new();
        let mut others = Vec::new();
        for point in traffic.points.iter().filter(|point| point.at >= comparison_week.start) {
            let label_set = traffic.label_set(point);
            if !self.culprit.is_in_region(traffic.facts, label_set) {
                continue;
            }
            if self.culprit.is_caller(traffic.facts, label_set) {
                own.push(point);
            } else {
                others.push(point);
            }
        }
        LaterData { traffic, since_last_seen, last_hours, own, others }
    }

    /// When the caller last made avoidable calls. Waste is no finding once it has stopped, so no pass sees its end.
    pub fn waste_seen_until(&self, traffic: &Traffic) -> Option<Time> {
        waste_seen_until(traffic, &self.callers_counted_points(traffic), self.incident_per_hour)
    }

    fn state_of_waste(&self, traffic: &Traffic) -> State {
        if is_waste_gone(traffic, &self.callers_counted_points(traffic), self.incident_per_hour) {
            State::Over
        } else {
            State::Open
        }
    }

    /// The calls that any member of the culprit's caller made to the operations that the finding is about.
    fn callers_counted_points<'t>(&self, traffic: &'t Traffic) -> Vec<&'t DataPoint> {
        let is_own = |point: &&DataPoint| {
            let label_set = traffic.label_set(point);
            self.culprit.is_counted_operation(traffic.facts, label_set)
                && self.culprit.is_caller(traffic.facts, label_set)
        };
        traffic.points.iter().filter(is_own).collect()
    }

    /// Whether the calls at fault are back to normal, either in the last hours, which show a recent fix, or over the
    /// last day, which evens out a daily cycle.
    fn is_fixed(&self, later: &LaterData, thresholds: &Thresholds) -> bool {
        let is_at_fault = |point: &&DataPoint| match self.kind {
            Kind::Errors => later.traffic.label_set(point).outcome() == Outcome::Failed,
            Kind::Throttling => later.traffic.label_set(point).outcome() == Outcome::Throttled,
            _ => true,
        };
        let at_fault = later.traffic.series(later.own.iter().copied().filter(is_at_fault));
        self.is_normal_during(&later.last_hours, &at_fault, later, thresholds)
            || self.is_normal_during(&later.last_day(), &at_fault, later, thresholds)
    }

    /// Whether the calls `at_fault` are back to normal during `span`.
    fn is_normal_during(&self, span: &Span, at_fault: &Series, later: &LaterData, thresholds: &Thresholds) -> bool {
        let incident_rate = self.incident_rate_to_compare_with(span, at_fault, later);
        // Hours that were quiet even during the incident prove nothing.
        let were_hours_busy = incident_rate >= params::REMNANT_SHARE * self.incident_per_hour;
        were_hours_busy && is_back(self.usual_per_hour, incident_rate, at_fault.rate(span), thresholds)
    }

    /// The incident's rate, for comparison with `span`. If the usual rate is unknown, quiet night hours would look like
    /// a fix, so the rate at the same time of day is used if it is lower than `incident_per_hour`.
    fn incident_rate_to_compare_with(&self, span: &Span, at_fault: &Series, later: &LaterData) -> f64 {
        match later.same_hours_before(span) {
            Some(same_hours) if self.usual_per_hour.is_none() => at_fault.rate(&same_hours).min(self.incident_per_hour),
            _ => self.incident_per_hour,
        }
    }

    /// Whether other callers now make the calls that the culprit lost.
    fn has_moved(&self, later: &LaterData, lookup: &dyn CallLookup) -> Result<bool> {
        let LaterData { traffic, own, others, .. } = later;
        let lost = self.incident_per_hour - later.rate(own, &later.last_day());
        let handover = Handover { traffic, own, others, before: &later.day_before(), after: &later.last_day() };
        handover.has_happened(lost, lookup)
    }
}

/// The data that follows a finding, in its region. The points begin a week before `last_hours`.
struct LaterData<'a> {
    traffic: &'a Traffic<'a>,
    /// The settled intervals since the finding was last seen.
    since_last_seen: Span,
    /// The last few hours of `since_last_seen`.
    last_hours: Span,
    /// The calls of the culprit's caller.
    own: Vec<&'a DataPoint>,
    /// The calls of every other caller.
    others: Vec<&'a DataPoint>,
}

impl LaterData<'_> {
    fn rate(&self, points: &[&DataPoint], span: &Span) -> f64 {
        self.traffic.series(points.iter().copied()).rate(span)
    }

    fn last_day(&self) -> Span {
        overlap(&self.traffic.timeline.before(self.since_last_seen.end, DAY), &self.since_last_seen)
    }

    fn day_before(&self) -> Span {
        self.traffic.timeline.before(self.since_last_seen.start, DAY)
    }

    /// `span`, moved back by whole days until it ends before the finding was last seen. `None` if `span` is a day or
    /// longer, or if that earlier time has no data or is older than the points that are kept.
    fn same_hours_before(&self, span: &Span) -> Option<Span> {
        let timeline = &self.traffic.timeline;
        if timeline.length(span) >= DAY {
            return None;
        }
        let time = timeline.time_of(span);
        let last_seen_at = timeline.intervals[self.since_last_seen.start].start;
        let time_since_last_seen = time.end - last_seen_at;
        let days_rounded_up = (time_since_last_seen + DAY - 1) / DAY;
        let same_hours = timeline.during(Window::starting(time.start - days_rounded_up * DAY, time.length()));
        let first_kept_interval = self.traffic.week_before(&self.last_hours).start;
        (!same_hours.is_empty() && same_hours.start >= first_kept_interval).then_some(same_hours)
    }

    fn is_long_enough(&self) -> bool {
        let length = self.traffic.timeline.length(&self.since_last_seen);
        let has_enough_intervals =
            self.since_last_seen.len() >= params::INTERVALS_TO_RECOVER && length >= SHORTEST_PLATEAU;
        has_enough_intervals || length >= params::TIME_TO_RECOVER
    }

    /// Whether the region's logs are still coming, so that an absence of calls means something.
    fn is_logged(&self) -> bool {
        let has_any_call = self.own.iter().chain(&self.others).any(|point| point.at > self.since_last_seen.start);
        // With no calls at all, either the culprit was the only caller and has stopped, or log files are late. So wait.
        let has_waited_long_enough = self.traffic.timeline.length(&self.since_last_seen) >= params::TIME_TO_RECOVER;
        if !has_any_call && !has_waited_long_enough {
            return false;
        }
        let others_before = self.rate(&self.others, &self.traffic.week_before(&self.last_hours));
        self.rate(&self.others, &self.last_hours) >= params::LOGS_ARRIVING_SHARE * others_before
    }

    /// Whether the culprit was throttled in the day before the finding was last seen, and is not in the last hours.
    fn is_no_longer_throttled(&self) -> bool {
        let is_throttled = |span: &Span| {
            self.traffic.throttled_share(&self.own, span).is_some_and(|share| share >= params::LEAST_THROTTLED_SHARE)
        };
        is_throttled(&self.day_before()) && !is_throttled(&self.last_hours)
    }
}
