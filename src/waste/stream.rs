//! What a pattern looks at: one member's calls of one operation, in one hour.

use super::operations::Behaviour;
use crate::model::outline::{NO_PARAMETERS, Outline};
use crate::model::waste::{ErrorCause, Remedy};
use crate::model::{Amounts, MINUTE, Outcome, RequestFact, ratio};

/// A request that recurs in this share of the hour's five-minute periods outlasts any wait for a change.
const LONGEST_WAIT_SHARE_OF_HOUR: f64 = 2.0 / 3.0;
/// No waiter polls this often in a minute. The quickest, such as Helm's, do every two seconds.
const MOST_POLLS_A_MINUTE: f64 = 45.0;

/// Periods in which different requests are counted, in minutes.
pub const A_MINUTE: u32 = 1;
const FIVE_MINUTES: u32 = 5;
pub const AN_HOUR: u32 = 60;

pub struct Stream<'a> {
    pub behaviour: &'a Behaviour,
    /// Whatever their outcome.
    pub calls: f64,
    pub successes: Amounts,
    /// How many of the successes ask for a later page.
    pub later_pages: f64,
    /// For `get pods`, the same member's calls of `list pods`.
    pub list_calls: f64,
}

/// The calls of a stream that have one outline and one result.
pub struct RequestRow<'a> {
    pub fact: &'a RequestFact,
    pub outline: &'a Outline<'a>,
    pub outcome: Outcome,
    pub cause: Option<ErrorCause>,
}

/// What a pattern makes of a row.
#[derive(Clone, Copy)]
pub struct Judgement {
    /// How many of the row's calls were needed.
    pub needed: f64,
    pub remedy: Remedy,
    /// A figure for the report to quote. By the pattern: calls a minute, pages in a listing, or seconds for a listing.
    pub figure_to_quote: f64,
}

impl Judgement {
    pub fn new(needed: f64, remedy: Remedy) -> Judgement {
        Judgement { needed, remedy, figure_to_quote: 0.0 }
    }
}

impl Stream<'_> {
    /// The mean number of pages in a listing. Each listing has just one page that is not a later page.
    pub fn pages_per_listing(&self) -> f64 {
        let pages = self.successes.calls as f64;
        ratio(pages, pages - self.later_pages)
    }
}

impl RequestRow<'_> {
    pub fn calls(&self) -> f64 {
        self.fact.amounts.calls as f64
    }

    pub fn members(&self) -> f64 {
        self.fact.amounts.folded.max(1).into()
    }

    /// The minutes in which it has any call, added up over its members.
    pub fn active_minutes(&self) -> f64 {
        self.fact.amounts.requests.active_minutes.into()
    }

    /// Whether every call has a hash.
    pub fn is_hashed(&self) -> bool {
        u64::from(self.fact.amounts.requests.hashed) == self.fact.amounts.calls
    }

    /// The different requests in each period of `cache_minutes`, added up: the calls that such a cache would leave.
    /// Calls with no hash are told apart by their resource and error message.
    pub fn stored_distinct_requests(&self, cache_minutes: u32) -> f64 {
        let counts = self.fact.amounts.requests;
        f64::from(match cache_minutes {
            1 => counts.distinct_1m,
            5 => counts.distinct_5m,
            15 => counts.distinct_15m,
            _ => counts.distinct_1h,
        })
    }

    /// The calls that a cache of `cache_minutes` would leave. `None` if the log does not show which calls are alike.
    pub fn distinct_requests_if_known(&self, cache_minutes: u32, behaviour: &Behaviour) -> Option<f64> {
        if self.is_hashed() || behaviour.is_defined_by_object {
            return Some(self.stored_distinct_requests(cache_minutes));
        }
        let are_all_alike = behaviour.has_no_parameters && self.outline.is(NO_PARAMETERS);
        if !are_all_alike {
            return None;
        }
        // Calls with no parameters all ask the same, so each member needs one call in each period that it is active.
        // Those periods are not stored, but each of them holds at least one active minute.
        let periods_of_all_members = self.members() * self.periods(cache_minutes);
        Some(self.active_minutes().min(periods_of_all_members))
    }

    /// As [`RequestRow::distinct_requests_if_known`], falling back on the stored count. It differs from the stored
    /// count only for calls with no hash and no parameters, which are all taken to ask the same.
    pub fn distinct_requests(&self, cache_minutes: u32, behaviour: &Behaviour) -> f64 {
        self.distinct_requests_if_known(cache_minutes, behaviour)
            .unwrap_or(self.stored_distinct_requests(cache_minutes))
    }

    /// How many periods of this many minutes the row's span touches.
    pub fn periods(&self, minutes: u32) -> f64 {
        let span = self.fact.span;
        let length = i64::from(minutes) * MINUTE;
        ((span.end.ceil(length) - span.start.floor(length)) / length) as f64
    }

    /// Whether each request soon stops being repeated, and none is repeated very fast. That is how a client polls
    /// until something is ready, which is no waste. `distinct_requests(n)` counts the different requests in each period
    /// of `n` minutes, and adds up those counts.
    pub fn repeats_are_brief_and_paced(&self, distinct_requests: impl Fn(u32) -> f64) -> bool {
        // How many of an hour's five-minute periods the average request is seen in.
        let periods_per_request = ratio(distinct_requests(FIVE_MINUTES), distinct_requests(AN_HOUR));
        // The most that it could be seen in. A row may cover only part of an hour or, in an export, many hours.
        let periods_in_row = self.periods(FIVE_MINUTES);
        let most_periods_per_request = periods_in_row.min(f64::from(AN_HOUR / FIVE_MINUTES));
        let outlasts_a_wait = periods_per_request >= LONGEST_WAIT_SHARE_OF_HOUR * most_periods_per_request;
        if outlasts_a_wait {
            return false;
        }
        self.calls() < MOST_POLLS_A_MINUTE * distinct_requests(A_MINUTE)
    }
}
