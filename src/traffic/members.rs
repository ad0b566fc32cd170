//! A caller's members: its running instances.
//!
//! To stay small, a rollup sums its short-lived members under `(others)`. Those members are *folded*: they have no
//! names, and [`DataPoint::folded_members`] says only how many there were.

use super::account::Traffic;
use super::point::DataPoint;
use crate::model::explain::MemberLoad;
use crate::model::{Dim, HOUR, Map, MemberKey, Set, ratio};
use crate::series::{Span, overlap};

/// What tells one member from another.
pub const MEMBER: [Dim; 3] = [Dim::Principal, Dim::Session, Dim::SourceIp];

/// An hour's edges are its first and last tenth, if it is known by the minute.
const EDGE_DIVISOR: usize = 10;

/// One running instance of a caller, with the intervals from its first call to its last.
pub struct Member<'c> {
    pub key: MemberKey,
    pub points: Vec<&'c DataPoint>,
    pub calls: f64,
    pub life: Span,
}

/// Widens `life` so that it includes the interval `at`.
fn extend_to(life: &mut Span, at: usize) {
    *life = life.start.min(at)..life.end.max(at + 1);
}

impl Traffic<'_> {
    /// Groups `points` by member, in order of first appearance. Folded data points name no member, and are left out.
    pub fn members<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>) -> Vec<Member<'c>> {
        let mut members: Vec<Member> = Vec::new();
        let mut indices: Map<MemberKey, usize> = Map::default();
        let mut last_label_set = None;
        let mut index = 0;
        for point in points.into_iter().filter(|point| !point.is_folded()) {
            // Neighbouring data points mostly share a label set, so its member is looked up once for them.
            if last_label_set != Some(point.label_set) {
                last_label_set = Some(point.label_set);
                let key = self.label_set(point).member();
                index = *indices.entry(key).or_insert_with(|| {
                    members.push(Member { key, points: Vec::new(), calls: 0.0, life: point.at..point.at });
                    members.len() - 1
                });
            }
            let member = &mut members[index];
            member.points.push(point);
            member.calls += point.calls;
            extend_to(&mut member.life, point.at);
        }
        members
    }

    pub fn lifetime_rate(&self, member: &Member) -> f64 {
        member.calls / self.timeline.hours(&member.life)
    }

    /// A member's rate over the part of its life that is in `span`.
    pub fn member_rate(&self, member: &Member, span: &Span) -> f64 {
        ratio(Traffic::calls(member.points.iter().copied(), span), self.timeline.hours(&overlap(&member.life, span)))
    }

    /// The mean number of members, and each one's calls an hour, over the hours of `span` in which any is active. A
    /// member and its replacement count as one.
    pub fn member_load(&self, points: &[&DataPoint], span: &Span) -> MemberLoad {
        let hours = self.timeline.pieces(span, HOUR);
        let headcounts: Vec<i64> =
            self.members_by_hour(points, span, &hours).iter().map(HourMembers::headcount).collect();
        let active_hours = headcounts.iter().filter(|headcount| **headcount > 0).count();
        let member_time: i64 =
            hours.iter().zip(&headcounts).map(|(hour, headcount)| headcount * self.timeline.length(hour)).sum();
        let member_hours = member_time as f64 / HOUR as f64;
        MemberLoad {
            members: ratio(headcounts.iter().sum::<i64>() as f64, active_hours as f64),
            per_hour_each: ratio(Traffic::calls(points.iter().copied(), span), member_hours),
        }
    }

    /// Counts the members that call in each of `hours`, which are the pieces of `span`.
    fn members_by_hour(&self, points: &[&DataPoint], span: &Span, hours: &[Span]) -> Vec<HourMembers> {
        let lives = self.lives(points);
        let mut by_hour = vec![HourMembers::default(); hours.len()];
        let mut counted = Set::default();
        for point in points.iter().filter(|point| span.contains(&point.at)) {
            let hour_index = hours.partition_point(|hour| hour.end <= point.at);
            let member = self.label_set(point).member();
            if point.is_folded() {
                // Folded members are short-lived, so each only passes through.
                by_hour[hour_index].passing_through += i64::from(point.folded_members);
            } else if counted.insert((hour_index, member)) {
                by_hour[hour_index].add(&lives[&member], &hours[hour_index]);
            }
        }
        by_hour
    }

    /// The intervals from each named member's first call to its last.
    fn lives(&self, points: &[&DataPoint]) -> Map<MemberKey, Span> {
        let mut lives: Map<MemberKey, Span> = Map::default();
        for point in points.iter().filter(|point| !point.is_folded()) {
            let life = lives.entry(self.label_set(point).member()).or_insert(point.at..point.at);
            extend_to(life, point.at);
        }
        lives
    }
}

/// The members that call in one hour, by whether they were there at its start, at its end, or only within it.
#[derive(Clone, Copy, Default)]
struct HourMembers {
    at_start: i64,
    at_end: i64,
    passing_through: i64,
}

impl HourMembers {
    /// Counts a member by whether it was there at the hour's start, at its end, or at neither.
    fn add(&mut self, life: &Span, hour: &Span) {
        // A member that calls in the first or last tenth of the hour was there at that edge. An hour of one interval
        // does not show when in it a call was made, so the member must then have called in an earlier or later hour.
        let edge_intervals = if hour.len() > 1 { hour.len().div_ceil(EDGE_DIVISOR) } else { 0 };
        let is_at_start = life.start < hour.start + edge_intervals;
        let is_at_end = life.end > hour.end - edge_intervals;
        self.at_start += i64::from(is_at_start);
        self.at_end += i64::from(is_at_end);
        self.passing_through += i64::from(!is_at_start && !is_at_end);
    }

    /// A member that leaves and one that arrives count as one. Each that only passes through is extra.
    fn headcount(&self) -> i64 {
        self.at_start.max(self.at_end) + self.passing_through
    }
}
