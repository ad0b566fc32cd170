//! Plain HTTP and HTTPS: one client, and fetching a URL with it.

use std::io::{self, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::retry::{ATTEMPTS, RetryBudget, TransientError, backoff, http_date};
use crate::model::Time;

/// For connecting, for the reply, and for each read of its body.
const TIMEOUT: Duration = Duration::from_secs(30);

pub static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let tls = tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("apihog/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(TIMEOUT))
        .timeout_recv_response(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT))
        .build()
        .into()
});

/// The URL without a password or a query, which may be a signature.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let rest = rest.split(['?', '#']).next().unwrap_or("");
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

/// Turns an error into a message without the URL, which some errors quote and which may hold a secret.
pub fn describe_error(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::Io(cause) => cause.into(),
        ureq::Error::Timeout(_) => anyhow!("no reply in time"),
        ureq::Error::HostNotFound => anyhow!("its host was not found"),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => anyhow!("it is not a valid URL"),
        _ => anyhow!("the connection failed"),
    }
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

pub enum Failure {
    NoReply(ureq::Error),
    Refused(Box<Response<Body>>),
}

impl Failure {
    pub fn unless_success(sent: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Failure> {
        let reply = sent.map_err(Failure::NoReply)?;
        if reply.status().is_success() { Ok(reply) } else { Err(Failure::Refused(reply.into())) }
    }

    pub fn transient_error(&self) -> Option<TransientError> {
        match self {
            Failure::NoReply(error) => matches!(error, ureq::Error::Io(_)).then_some(TransientError::Intermittent),
            Failure::Refused(reply) => TransientError::of_reply(reply.status().as_u16(), header(reply, "retry-after")),
        }
    }
}

/// The error message for a refused request that is no longer retried. `reason` is empty, or starts with a space.
pub fn describe_refusal(status: u16, reason: &str, transient_error: Option<TransientError>) -> String {
    let refusal = format!("HTTP status {status}{reason}");
    match transient_error.and_then(TransientError::retry_after) {
        Some(wait) => format!(
            "{refusal}; it asks for a wait of {} s, which would go past the time allowed for retries",
            wait.as_secs()
        ),
        None => refusal,
    }
}

impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> anyhow::Error {
        let transient_error = failure.transient_error();
        match failure {
            Failure::NoReply(error) => describe_error(error),
            Failure::Refused(reply) => anyhow!(describe_refusal(reply.status().as_u16(), "", transient_error)),
        }
    }
}

fn with_retries(request: impl Fn() -> Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Failure> {
    RetryBudget::default().send(|| Failure::unless_success(request()), Failure::transient_error)
}

#[derive(Default, PartialEq)]
pub struct UrlMetadata {
    pub size: Option<u64>,
    pub version: Option<String>,
    pub modified: Option<Time>,
}

fn metadata_of(reply: &Response<Body>) -> UrlMetadata {
    let header = |name: &str| header(reply, name);
    let modified = header("last-modified").and_then(http_date);
    let size = header("content-length").and_then(|text| text.parse().ok());
    let version = header("etag").or(header("last-modified")).map(str::to_owned);
    UrlMetadata { size, version, modified: modified.map(Time::from) }
}

/// A URL's size, version and time, or nothing if `HEAD` fails: signed URLs refuse it, and `GET` will show any real
/// failure. Only throttling that outlasts the retries is an error, so that the server is not asked again.
pub fn head(url: &str) -> Result<UrlMetadata> {
    match with_retries(|| AGENT.head(url).call()) {
        Ok(reply) => Ok(metadata_of(&reply)),
        Err(failure) if matches!(failure.transient_error(), Some(TransientError::SlowDown(_))) => Err(failure.into()),
        Err(_) => Ok(UrlMetadata::default()),
    }
}

/// A body that starts over if it breaks, provided the server shows it to be unchanged.
pub struct Download {
    url: String,
    metadata: UrlMetadata,
    body: Box<dyn Read + Send>,
    received: u64,
    failures: u32,
}

impl Download {
    pub fn start(url: &str) -> Result<Download> {
        let reply = with_retries(|| AGENT.get(url).call())?;
        let metadata = metadata_of(&reply);
        Ok(Download {
            url: url.to_owned(),
            metadata,
            body: Box::new(reply.into_body().into_reader()),
            received: 0,
            failures: 0,
        })
    }

    /// Downloads the URL again from its start, and skips the bytes that were already received.
    fn resume(&mut self) -> Result<()> {
        let mut again = Download::start(&self.url)?;
        if again.metadata != self.metadata {
            bail!("it was replaced while being read; run again");
        }
        let skipped = io::copy(&mut again.body.by_ref().take(self.received), &mut io::sink());
        if skipped.is_ok_and(|bytes| bytes == self.received) {
            self.body = again.body;
            return Ok(());
        }
        bail!("the download kept breaking")
    }

    /// Tries to resume after `error`, while attempts are left. Gives the latest error if none succeeds.
    fn recover(&mut self, mut error: anyhow::Error) -> io::Result<()> {
        let can_tell_if_replaced = self.metadata.version.is_some();
        while can_tell_if_replaced && self.failures < ATTEMPTS {
            std::thread::sleep(backoff(self.failures));
            self.failures += 1;
            match self.resume() {
                Ok(()) => return Ok(()),
                Err(cause) => error = cause,
            }
        }
        Err(io::Error::other(error.to_string()))
    }
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.body.read(into) {
                Ok(read) => {
                    self.received += read as u64;
                    return Ok(read);
                }
                Err(error) => self.recover(anyhow!("the download broke: {error}"))?,
            }
        }
    }
}
