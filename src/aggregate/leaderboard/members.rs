//! Counts the members of a row, and lists the busiest.

use super::tables::{RowKey, Tables};
use crate::model::report::MemberRow;
use crate::model::{Dim, EMPTY, LabelSet, Map, Sym};
use crate::traffic::{DataPoint, Traffic};

const MEMBERS_SHOWN: usize = 20;

pub struct Membership {
    /// At a typical time. A member and its replacement count as one.
    pub concurrent: usize,
    /// In the whole window.
    pub seen: usize,
    pub busiest: Vec<MemberRow>,
}

impl Membership {
    /// `points` are the row's data points.
    pub fn of(traffic: &Traffic, tables: &Tables, row: RowKey, points: &[&DataPoint]) -> Membership {
        let Some(dim) = tables.member_dim(row) else {
            return Membership { concurrent: 1, seen: 1, busiest: Vec::new() };
        };
        let members = tables.members(row);
        let mut busiest = Vec::new();
        for &(name, totals) in members.iter().take(MEMBERS_SHOWN) {
            let member = traffic.facts.show_if_known(name).unwrap_or("(not logged)".into());
            busiest.push(MemberRow { member, totals, operations: tables.results_of_member(row, name) });
        }
        let named = members.iter().filter(|(name, _)| *name != LabelSet::OTHERS).count();
        Membership {
            concurrent: median_by_time(headcounts(traffic, points, dim)).unwrap_or(1),
            seen: named + count_unnamed(traffic, points, dim),
            busiest,
        }
    }
}

/// How many values of `dim` in the window were folded into a sum, and have no name.
fn count_unnamed(traffic: &Traffic, points: &[&DataPoint], dim: Dim) -> usize {
    let in_window = points.iter().filter(|point| traffic.window.contains(&point.at));
    let of_others = in_window.filter(|point| traffic.label_set(point)[dim] == LabelSet::OTHERS);
    of_others.map(|point| point.folded_members as usize).sum()
}

/// The intervals in which a member made its first and last calls.
struct Lifetime {
    first: usize,
    last: usize,
}

/// How many members came and went in one interval.
#[derive(Clone, Default)]
struct Turnover {
    began: usize,
    ended: usize,
    /// Those that lived in this interval alone. They are in neither the headcount before it nor the one after.
    short_lived: usize,
}

/// For each interval, how many members made their first or last call of the window in it. `dim` tells members apart.
fn turnover(traffic: &Traffic, points: &[&DataPoint], dim: Dim) -> Vec<Turnover> {
    let mut turnover = vec![Turnover::default(); traffic.window.end];
    let mut lifetimes: Map<Sym, Lifetime> = Map::default();
    for point in points.iter().filter(|point| traffic.window.contains(&point.at)) {
        let member = traffic.label_set(point)[dim];
        if member == LabelSet::OTHERS {
            // With no names to follow them by, each is taken to live for this interval alone.
            turnover[point.at].short_lived += point.folded_members as usize;
        } else if member != EMPTY {
            let lifetime = lifetimes.entry(member).or_insert(Lifetime { first: point.at, last: point.at });
            lifetime.first = lifetime.first.min(point.at);
            lifetime.last = lifetime.last.max(point.at);
        }
    }
    for &Lifetime { first, last } in lifetimes.values() {
        if first == last {
            turnover[first].short_lived += 1;
        } else {
            turnover[first].began += 1;
            turnover[last].ended += 1;
        }
    }
    turnover
}

/// How many members were active in one interval.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Headcount {
    members: usize,
    length: i64,
}

/// The number of members active in each interval of the window that has any.
fn headcounts(traffic: &Traffic, points: &[&DataPoint], dim: Dim) -> Vec<Headcount> {
    let turnover = turnover(traffic, points, dim);
    let mut headcounts = Vec::new();
    let mut members_before = 0;
    for at in traffic.window.clone() {
        let Turnover { began, ended, short_lived } = turnover[at];
        let members_after = members_before + began - ended;
        // A member and its replacement count as one.
        let members = members_before.max(members_after) + short_lived;
        if members > 0 {
            headcounts.push(Headcount { members, length: traffic.timeline.intervals[at].length() });
        }
        members_before = members_after;
    }
    headcounts
}

/// The median headcount, with each weighted by the length of its interval.
fn median_by_time(mut headcounts: Vec<Headcount>) -> Option<usize> {
    headcounts.sort_unstable();
    let half = headcounts.iter().map(|it| it.length).sum::<i64>() / 2;
    let mut time = 0;
    for Headcount { members, length } in headcounts {
        time += length;
        if time > half {
            return Some(members);
        }
    }
    None
}
