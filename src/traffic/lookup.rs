//! What only events can tell. They are read from the store, so queries are batched.

use std::collections::BTreeMap;

use anyhow::Result;

use super::account::Traffic;
use super::point::DataPoint;
use crate::model::{Fields, HOUR, Map, Provider, Set, StoredCall, Time, Window};
use crate::series::Span;

/// Of hours this close to the busiest, the latest is queried. Its file is often read anyway.
const ABOUT_AS_BUSY: f64 = 0.7;

/// The calls of some label sets of one provider, in a few hours at most.
#[derive(Clone, Default)]
pub struct CallQuery {
    pub during: Window,
    pub label_sets: Set<u32>,
}

impl CallQuery {
    pub fn new(during: Window, points: &[&DataPoint]) -> CallQuery {
        CallQuery { during, label_sets: points.iter().map(|point| point.label_set).collect() }
    }

    /// The query for `points` in the latest hour of `span` that is about as busy as the busiest.
    pub fn busiest_hour(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> CallQuery {
        let timeline = &traffic.timeline;
        let series = traffic.series(points.iter().copied());
        let hours = timeline.pieces(span, HOUR);
        let peak_rate = series.rates_by(HOUR, span).into_iter().fold(0.0, f64::max);
        let latest_busy_hour = hours.into_iter().rfind(|hour| series.rate(hour) >= ABOUT_AS_BUSY * peak_rate);
        CallQuery::new(latest_busy_hour.map(|hour| timeline.time_of(&hour)).unwrap_or_default(), points)
    }
}

/// Empty where the store has only counts.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// In order.
    pub times: Vec<Time>,
    pub resources: Map<String, u64>,
    pub messages: Map<String, u64>,
    /// The outlines of requests, and in a cluster the bindings that allowed them.
    pub outlines: Map<String, u64>,
    pub bindings: Map<String, u64>,
    /// The hashes of the different requests, as far as the log has them.
    pub requests: Set<u64>,
    /// By error code, which is empty for a success: the first call of each minute, with the id to look it up by.
    pub first_call_by_error_and_minute: Map<String, BTreeMap<Time, (Time, String)>>,
    /// The last few calls, newest first.
    pub latest: Vec<StoredCall>,
}

/// Most calls first, and then by name.
pub fn ranked(counts: &Map<String, u64>) -> Vec<(&str, f64)> {
    let mut ranked: Vec<(&str, f64)> = counts.iter().map(|(name, calls)| (name.as_str(), *calls as f64)).collect();
    ranked.sort_unstable_by(|(a, a_calls), (b, b_calls)| b_calls.total_cmp(a_calls).then(a.cmp(b)));
    ranked
}

impl Samples {
    /// The time and id of the first call from `minute` on that met `error`, or else of the first with any outcome.
    pub fn first_from(&self, minute: Time, error: Option<&str>) -> Option<&(Time, String)> {
        let first_with =
            |code: &str| self.first_call_by_error_and_minute.get(code)?.range(minute..).map(|(_, call)| call).next();
        if let Some(call) = error.and_then(first_with) {
            return Some(call);
        }
        self.first_call_by_error_and_minute.keys().filter_map(|code| first_with(code)).min()
    }

    /// The last call, if it has an id to look it up by.
    pub fn last(&self) -> Option<(Time, String)> {
        self.latest.first().and_then(|call| Some((call.time, call.id.clone()?)))
    }

    /// The resource that most of the calls are aimed at, if there is one.
    pub fn main_resource(&self) -> Option<&str> {
        let (resource, calls) = *ranked(&self.resources).first()?;
        (calls * 2.0 > self.times.len() as f64).then_some(resource)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MinuteCount {
    pub label_set: u32,
    pub minute: Time,
    pub calls: u64,
}

/// Successful writes.
#[derive(Default)]
pub struct Writes {
    /// In order of time.
    pub calls: Vec<StoredCall>,
    /// The hours that were stored before writes were told from reads.
    pub hours_in_old_format: Set<(Provider, Time)>,
}

pub trait CallLookup: Sync {
    /// One result for each query.
    fn samples(&self, queries: &[CallQuery]) -> Result<Vec<Samples>>;

    /// For each query, the calls of each of its label sets in each minute.
    fn minutes(&self, queries: &[CallQuery]) -> Result<Vec<Vec<MinuteCount>>>;

    /// The writes that are wanted, in any of these times and by anyone.
    fn writes(&self, times: &[(Provider, Window)], is_wanted: fn(Provider, &Fields) -> bool) -> Result<Writes>;
}
