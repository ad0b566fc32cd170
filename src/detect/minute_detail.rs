//! Which hours are read by the minute, so that the morning's report knows what a watch knew.

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;

use super::candidate::Candidate;
use super::params;
use crate::model::evidence::SuppressionReason;
use crate::traffic::{CallLookup, CallQuery, MinuteDetail, Traffic};

/// One interval of one account's timeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AccountInterval {
    account: usize,
    at: usize,
}

/// Splits into minutes the hours in which these candidates stand out. Gives the indices of the changed accounts.
pub fn split_notable_hours(
    accounts: &mut [Traffic],
    candidates: &[Candidate],
    lookup: &dyn CallLookup,
) -> Result<BTreeSet<usize>> {
    let wanted = wanted_intervals(accounts, candidates);
    let minute_details = look_up_minutes(accounts, &wanted, lookup)?;
    let changed =
        accounts.par_iter_mut().zip(minute_details).enumerate().filter_map(|(account, (traffic, details))| {
            let has_changed = split_into_minutes(traffic, &details);
            has_changed.then_some(account)
        });
    Ok(changed.collect())
}

/// Says whether `traffic` has changed.
fn split_into_minutes(traffic: &mut Traffic, details: &[MinuteDetail]) -> bool {
    if details.is_empty() {
        return false;
    }
    let Some(finer) = traffic.by_the_minute(details) else { return false };
    *traffic = finer;
    true
}

fn wanted_intervals(accounts: &[Traffic], candidates: &[Candidate]) -> BTreeSet<AccountInterval> {
    let mut wanted = BTreeSet::new();
    for candidate in candidates.iter().filter(|candidate| stands_out(candidate)) {
        let account = candidate.account;
        for at in intervals_of(&accounts[account], candidate) {
            wanted.insert(AccountInterval { account, at });
        }
    }
    wanted
}

/// For each account, the minutes of its wanted intervals, as far as they are stored.
fn look_up_minutes(
    accounts: &[Traffic],
    wanted: &BTreeSet<AccountInterval>,
    lookup: &dyn CallLookup,
) -> Result<Vec<Vec<MinuteDetail>>> {
    let query_for = |interval: &AccountInterval| {
        let query = accounts[interval.account].minute_query(interval.at)?;
        Some((*interval, query))
    };
    let (queried, queries): (Vec<AccountInterval>, Vec<CallQuery>) = wanted.par_iter().filter_map(query_for).unzip();

    let mut minute_details: Vec<Vec<MinuteDetail>> = accounts.iter().map(|_| Vec::new()).collect();
    for (AccountInterval { account, at }, counts) in queried.into_iter().zip(lookup.minutes(&queries)?) {
        if !counts.is_empty() {
            minute_details[account].push(MinuteDetail { at, counts });
        }
    }
    Ok(minute_details)
}

/// Whether a candidate is worth reading by the minute: it alerts, or it seems brief but far exceeds its past peak, and
/// so may be a flood of a few minutes.
fn stands_out(candidate: &Candidate) -> bool {
    let is_brief = matches!(candidate.suppression, Some(SuppressionReason::Burst | SuppressionReason::TooEarly));
    candidate.is_alerting() || (is_brief && candidate.far_exceeds_past_peak)
}

/// The intervals to read by the minute: those around an incident's start and end, and all of a short incident. The
/// interval beyond each edge is included, since the incident may reach a little way into it.
///
/// An incident with no onset was under way when the data began. Its start and length are unknown, so only its end is
/// read.
fn intervals_of(traffic: &Traffic, candidate: &Candidate) -> Vec<usize> {
    let span = candidate.span();
    let mut intervals = Vec::new();
    if candidate.has_onset {
        // An onset always has intervals before it, so `span.start` is above zero.
        intervals.extend([span.start - 1, span.start]);
        let is_short = traffic.timeline.length(span) <= params::LONGEST_READ_BY_MINUTE;
        if is_short {
            intervals.extend(span.clone());
        }
    }
    if !candidate.episode.ongoing {
        intervals.extend([span.end - 1, span.end]);
    }
    intervals
}
