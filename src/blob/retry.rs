//! When to send a request again, and how long to wait first.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::model::lock;

/// How often a request is sent when it fails for no stated reason.
pub const ATTEMPTS: u32 = 6;
/// A service that has asked everyone to slow down for this long is down, and waiting for each of a night's files
/// in turn would take days.
const OUTAGE: Duration = Duration::from_secs(300);
/// S3 takes up to a minute to give a busy prefix more capacity.
const DEFAULT_RETRY_BUDGET: Duration = Duration::from_secs(60);

/// A failure that may pass.
#[derive(Clone, Copy, Debug)]
pub enum TransientError {
    /// A broken connection, a timeout or a server error.
    Intermittent,
    /// The service asks for fewer requests, perhaps for a stated time.
    SlowDown(Option<Duration>),
}

impl TransientError {
    /// The wait that the service asked for.
    pub fn retry_after(self) -> Option<Duration> {
        if let TransientError::SlowDown(wait) = self { wait } else { None }
    }

    pub fn of_reply(status: u16, retry_after: Option<&str>) -> Option<TransientError> {
        match status {
            429 | 503 => Some(TransientError::SlowDown(retry_after.and_then(parse_retry_after))),
            408 | 500 | 502 | 504 => Some(TransientError::Intermittent),
            _ => None,
        }
    }
}

pub fn http_date(text: &str) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
fn parse_retry_after(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.trim().parse::<u64>() {
        return Some(Duration::from_secs(seconds));
    }
    let until_date = http_date(header)?.duration_since(jiff::Timestamp::now());
    // A date in the past asks for no wait.
    Some(Duration::try_from(until_date).unwrap_or(Duration::ZERO))
}

/// A tenth of a second, which doubles with each failure up to 6.4 seconds.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.min(6))
}

/// Shared by the requests to one service.
pub struct RetryBudget {
    /// How long one request backs off for in all, when it is not told how long to wait.
    max_backoff_time: Duration,
    /// Since when every reply has been a slow-down.
    slowed_since: Mutex<Option<Instant>>,
}

impl Default for RetryBudget {
    fn default() -> RetryBudget {
        RetryBudget { max_backoff_time: DEFAULT_RETRY_BUDGET, slowed_since: Mutex::default() }
    }
}

impl RetryBudget {
    pub fn lasting(max_backoff_time: Duration) -> RetryBudget {
        RetryBudget { max_backoff_time, ..RetryBudget::default() }
    }

    /// The longest budget, for a request that is costly to give up on.
    pub fn maximum() -> RetryBudget {
        RetryBudget::lasting(OUTAGE)
    }

    /// Repeats `request` while `transient_error` says that its failure may pass. Intermittent failures get a fixed
    /// number of attempts, and slow-downs a length of time.
    pub fn send<T, E>(
        &self,
        mut request: impl FnMut() -> Result<T, E>,
        transient_error: impl Fn(&E) -> Option<TransientError>,
    ) -> Result<T, E> {
        let began = Instant::now();
        let mut failures = 0;
        let mut slow_downs = 0;
        loop {
            let result = request();
            let Some(error) = result.as_ref().err().and_then(&transient_error) else {
                *lock(&self.slowed_since) = None;
                return result;
            };
            let (wait, may_retry) = match error {
                TransientError::Intermittent => {
                    let wait = backoff(failures);
                    failures += 1;
                    (wait, failures < ATTEMPTS)
                }
                TransientError::SlowDown(retry_after) => {
                    let wait = backoff(slow_downs).max(retry_after.unwrap_or_default());
                    slow_downs += 1;
                    // This limit is on all requests together.
                    let slowed_since = *lock(&self.slowed_since).get_or_insert(began);
                    let is_outage = slowed_since.elapsed() >= OUTAGE;
                    // This limit is on one request. A wait that the service states is obeyed for up to `OUTAGE`.
                    let budget = if retry_after.is_some() { OUTAGE } else { self.max_backoff_time };
                    let is_within_budget = began.elapsed().saturating_add(wait) < budget;
                    (wait, is_within_budget && !is_outage)
                }
            };
            if !may_retry {
                return result;
            }
            std::thread::sleep(wait);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after(" 7"), Some(Duration::from_secs(7)));
        assert_eq!(parse_retry_after("Wed, 18 Mar 2020 16:05:00 GMT"), Some(Duration::ZERO));
        assert!(parse_retry_after("Thu, 01 Jan 2099 00:00:00 GMT") > Some(OUTAGE));
        assert_eq!(parse_retry_after("soon"), None);
    }

    #[test]
    fn a_wait_past_the_limit_is_not_begun() {
        let mut sent = 0;
        let refuse = || {
            sent += 1;
            Err::<(), ()>(())
        };
        assert!(RetryBudget::default().send(refuse, |()| Some(TransientError::SlowDown(Some(Duration::MAX)))).is_err());
        assert_eq!(sent, 1);
    }
}
