//! Turns facts into each account's timeline and data points. Every data point goes straight to its place, so nothing
//! is sorted.

use std::hash::Hash;

use rayon::prelude::*;

use super::intervals::{self, LoggedHours};
use super::point::DataPoint;
use crate::model::{Dim, Facts, LabelSet, Map, Set, Sym, Tenant, Time, Window};
use crate::series::Timeline;

pub struct AccountLayout {
    pub tenant: Tenant,
    pub timeline: Timeline,
    /// By caller and operation, and then in the order of their facts.
    pub points: Vec<DataPoint>,
}

/// One caller's calls of one operation, in the account with this number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct StreamKey {
    account: u32,
    caller: Sym,
    operation: Sym,
}

/// Where the data points of a label set go.
#[derive(Clone, Copy)]
struct Destination {
    key: StreamKey,
    stream: u32,
}

/// Accounts are numbered by provider and name, and streams by their keys.
struct Destinations {
    by_label_set: Vec<Destination>,
    tenants: Vec<Tenant>,
    streams: Vec<StreamKey>,
}

impl Destinations {
    fn of(facts: &Facts) -> Destinations {
        let mut tenants = distinct(facts.label_sets.iter().map(LabelSet::tenant));
        tenants.sort_unstable_by_key(|tenant| (facts.name(tenant.provider), facts.name(tenant.account)));
        let account_numbers: Map<Tenant, u32> = tenants.iter().copied().zip(0..).collect();

        let key_of = |label_set: &LabelSet| StreamKey {
            account: account_numbers[&label_set.tenant()],
            caller: label_set[Dim::Caller],
            operation: label_set[Dim::Operation],
        };
        let mut streams = distinct(facts.label_sets.iter().map(key_of));
        streams.sort_unstable();
        let stream_numbers: Map<StreamKey, u32> = streams.iter().copied().zip(0..).collect();

        let keys = facts.label_sets.iter().map(key_of);
        let by_label_set = keys.map(|key| Destination { key, stream: stream_numbers[&key] }).collect();
        Destinations { by_label_set, tenants, streams }
    }
}

fn distinct<T: Eq + Hash>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.collect::<Set<T>>().into_iter().collect()
}

#[derive(Clone, Copy, PartialEq)]
struct AccountSpan {
    account: usize,
    span: Window,
}

/// How much there is to lay out.
struct Counts {
    /// The calls of each span.
    calls_by_account: Vec<Map<Window, u64>>,
    points_by_stream: Vec<usize>,
}

impl Counts {
    /// Counts each stream's data points, and each account's calls in each span.
    fn of(facts: &Facts, destinations: &Destinations) -> Counts {
        let mut counts = Counts {
            calls_by_account: vec![Map::default(); destinations.tenants.len()],
            points_by_stream: vec![0; destinations.streams.len()],
        };
        // Neighbouring facts mostly share an account and span, so each run of them is added to the map at once.
        let mut run: Option<AccountSpan> = None;
        let mut calls_of_run = 0;
        facts.rows_with_history().for_each(|fact| {
            let Destination { key, stream } = destinations.by_label_set[fact.label_set as usize];
            counts.points_by_stream[stream as usize] += 1;
            let account_span = Some(AccountSpan { account: key.account as usize, span: fact.span() });
            if account_span != run {
                counts.add_run(run, calls_of_run);
                run = account_span;
                calls_of_run = 0;
            }
            calls_of_run += fact.calls;
        });
        counts.add_run(run, calls_of_run);
        counts
    }

    fn add_run(&mut self, run: Option<AccountSpan>, calls: u64) {
        if let Some(AccountSpan { account, span }) = run {
            *self.calls_by_account[account].entry(span).or_default() += calls;
        }
    }
}

/// The accounts that have calls, by provider and name. No interval lies across `cut`.
pub fn every_account(facts: &Facts, cut: Time) -> Vec<AccountLayout> {
    let destinations = Destinations::of(facts);
    let counts = Counts::of(facts, &destinations);
    let mut logged_by_provider: Map<Sym, LoggedHours> = Map::default();
    for (tenant, calls) in destinations.tenants.iter().zip(&counts.calls_by_account) {
        logged_by_provider.entry(tenant.provider).or_default().add_all(calls.keys().copied());
    }
    let (timelines, interval_indices): (Vec<Timeline>, Vec<Map<Window, usize>>) = (destinations.tenants.par_iter())
        .zip(&counts.calls_by_account)
        .map(|(tenant, calls)| intervals::lay_out(calls, &logged_by_provider[&tenant.provider], cut))
        .unzip();
    let points = place_points(facts, &destinations, &counts, &interval_indices);

    let mut accounts = Vec::new();
    for ((tenant, timeline), points) in destinations.tenants.into_iter().zip(timelines).zip(points) {
        if !points.is_empty() {
            accounts.push(AccountLayout { tenant, timeline, points });
        }
    }
    accounts
}

/// Where each stream goes among its account's data points: it starts where the one before it ends.
struct StreamPlaces {
    /// By stream.
    starts: Vec<usize>,
    /// By account, how many data points it has.
    account_lengths: Vec<usize>,
}

impl StreamPlaces {
    fn of(destinations: &Destinations, counts: &Counts) -> StreamPlaces {
        let mut account_lengths: Vec<usize> = vec![0; destinations.tenants.len()];
        let mut starts = Vec::new();
        for (key, stream_length) in destinations.streams.iter().zip(&counts.points_by_stream) {
            starts.push(account_lengths[key.account as usize]);
            account_lengths[key.account as usize] += stream_length;
        }
        StreamPlaces { starts, account_lengths }
    }
}

/// Each account's data points, grouped by stream. `interval_indices` maps each of an account's spans to its interval.
fn place_points(
    facts: &Facts,
    destinations: &Destinations,
    counts: &Counts,
    interval_indices: &[Map<Window, usize>],
) -> Vec<Vec<DataPoint>> {
    let StreamPlaces { starts: mut next_free, account_lengths } = StreamPlaces::of(destinations, counts);
    let mut points: Vec<Vec<DataPoint>> =
        account_lengths.into_par_iter().map(|length| vec![DataPoint::default(); length]).collect();
    // Neighbouring facts mostly share an account and span, so each run of them needs one lookup.
    let mut run: Option<AccountSpan> = None;
    let mut interval_of_run = 0;
    facts.rows_with_history().for_each(|fact| {
        let Destination { key, stream } = destinations.by_label_set[fact.label_set as usize];
        let account = key.account as usize;
        let account_span = Some(AccountSpan { account, span: fact.span() });
        if account_span != run {
            run = account_span;
            interval_of_run = interval_indices[account][&fact.span()];
        }
        let free = &mut next_free[stream as usize];
        points[account][*free] = DataPoint {
            caller: key.caller,
            operation: key.operation,
            label_set: fact.label_set,
            folded_members: fact.folded,
            at: interval_of_run,
            calls: fact.calls as f64,
        };
        *free += 1;
    });
    points
}
