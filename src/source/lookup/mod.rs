//! `cloudtrail://REGION`: the event history, through LookupEvents. It needs no trail, and is slow.

mod attribute;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use aws_sdk_cloudtrail::Client;
use aws_sdk_cloudtrail::config::retry::RetryConfig;
use aws_sdk_cloudtrail::config::timeout::TimeoutConfig;
use aws_sdk_cloudtrail::operation::lookup_events::LookupEventsOutput;
use aws_sdk_cloudtrail::operation::lookup_events::builders::LookupEventsFluentBuilder;
use aws_sdk_cloudtrail::primitives::DateTime;
use aws_sdk_cloudtrail::types::LookupAttribute;

pub use attribute::Attribute;

use super::fetched::{DEADLINE_GRACE, Fetched, StopReason};
use super::input::Progress;
use super::location::Location;
use crate::blob::Access;
use crate::blob::aws::{block_on, describe_error, transient_error};
use crate::blob::retry::{RetryBudget, TransientError};
use crate::model::{DAY, SECOND, Time, Window};
use crate::words;

/// The quota is two requests a second for each account and region. This leaves room for the network's jitter.
const REQUEST_INTERVAL: Duration = Duration::from_millis(520);
const EVENTS_IN_PAGE: i32 = 50;
pub(super) const RETENTION: i64 = 90 * DAY;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Lookup {
    name: String,
    client: Client,
    attribute: Option<Attribute>,
    deadline: Instant,
    next_request: Instant,
    has_answered: bool,
}

fn time_until(instant: Instant) -> Duration {
    instant.saturating_duration_since(Instant::now())
}

impl Lookup {
    pub fn connect(region: &str, access: &Access, attribute: Option<Attribute>, deadline: Instant) -> Lookup {
        let shared = block_on(Access { region: Some(region.into()), ..access.clone() }.load());
        let config = aws_sdk_cloudtrail::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
        let client = Client::from_conf(config.build());
        Lookup {
            name: Location::EventHistory(region.into()).to_string(),
            client,
            attribute,
            deadline,
            next_request: Instant::now(),
            has_answered: false,
        }
    }

    pub fn has_time(&self) -> bool {
        self.next_request < self.deadline
    }

    /// Reads `window`, newest first, for as long as there is time. A failure on the first page is an error; a later one
    /// only cuts the reading short.
    pub fn read(&mut self, window: Window, progress: &dyn Progress) -> Result<Fetched> {
        let mut fetched = Fetched::new(&self.name, window)?;
        let mut token = None;
        let mut reported_at = None;
        let mut oldest = window.end;
        let stop = loop {
            let is_first_page = token.is_none();
            let page = match self.page(window, token.clone()) {
                Ok(Some(page)) => page,
                Ok(None) => break StopReason::TimeLimit,
                Err(cause) if is_first_page => return Err(cause.context(format!("cannot read {}", self.name))),
                Err(cause) => break StopReason::Failure(format!("{cause:#}")),
            };
            for event in page.events() {
                let (Some(time), Some(record)) = (event.event_time(), event.cloud_trail_event()) else {
                    bail!("{} gave an event with no time or record", self.name);
                };
                let time = Time(time.secs() * SECOND);
                oldest = oldest.min(time);
                fetched.add(time, record)?;
            }
            token = page.next_token;
            if token.is_none() {
                return Ok(fetched);
            }
            if !self.has_time() {
                break StopReason::TimeLimit;
            }
            if reported_at.is_none_or(|at: Instant| at.elapsed() >= PROGRESS_EVERY) {
                reported_at = Some(Instant::now());
                progress.say(&self.progress_line(&fetched, oldest));
            }
        };
        // More events may follow in the very second of the oldest.
        Ok(fetched.stopped(oldest + SECOND, stop))
    }

    fn progress_line(&self, fetched: &Fetched, oldest: Time) -> String {
        let events = words::plural(fetched.events, "event");
        let left = time_until(self.deadline).as_secs();
        format!("{}: {events}, back to {}; up to {left} s more", self.name, oldest.readable())
    }

    fn request(&self, window: Window, token: Option<String>) -> Result<LookupEventsFluentBuilder> {
        // Both of the request's bounds are inclusive.
        let [start, end] = [window.start, window.end - 1].map(|time| DateTime::from_secs(time.0.div_euclid(SECOND)));
        let mut request = self.client.lookup_events().start_time(start).end_time(end).max_results(EVENTS_IN_PAGE);
        if let Some(Attribute { key, value }) = &self.attribute {
            let attribute = LookupAttribute::builder().attribute_key(key.clone()).attribute_value(value).build()?;
            request = request.set_lookup_attributes(Some(vec![attribute]));
        }
        Ok(request.set_next_token(token))
    }

    /// Fetches one page, at a pace within the quota. `None` if throttling outlasts the time limit, though that is an
    /// error if no request has been answered yet.
    fn page(&mut self, window: Window, token: Option<String>) -> Result<Option<LookupEventsOutput>> {
        let request = self.request(window, token)?;
        let deadline = self.deadline;
        let next_request = &mut self.next_request;
        let paced = || {
            std::thread::sleep(time_until(*next_request));
            *next_request = Instant::now() + REQUEST_INTERVAL;
            let timeout = TimeoutConfig::builder().operation_timeout(time_until(deadline) + DEADLINE_GRACE).build();
            let config = aws_sdk_cloudtrail::Config::builder().timeout_config(timeout);
            block_on(request.clone().customize().config_override(config).send()).map_err(Box::new)
        };
        let error = match RetryBudget::lasting(time_until(deadline)).send(paced, |it| transient_error(it)) {
            Ok(page) => {
                self.has_answered = true;
                return Ok(Some(page));
            }
            Err(error) => error,
        };
        let is_throttled = matches!(transient_error(&error), Some(TransientError::SlowDown(_)));
        if is_throttled && self.has_answered {
            // This makes `has_time` false.
            self.next_request = self.deadline;
            return Ok(None);
        }
        Err(describe_error(*error))
    }
}
