//! Credentials, region and the async runtime. Nothing here runs until something names a service of AWS.

use std::sync::LazyLock;
use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, Region, SdkConfig};
use aws_sdk_s3::config::SharedCredentialsProvider;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::retry::{ATTEMPTS, RetryBudget, TransientError, backoff};
use crate::model::OWN_NAME;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// In bytes a second. The SDK's wait for a reply includes sending the request.
const SLOWEST_UPLOAD: u64 = 20_000;
const TOO_MANY_REQUESTS: u16 = 429;
/// How the services say "slow down", whatever the status of their reply.
const THROTTLING_CODES: [&str; 6] = [
    "SlowDown",
    "RequestThrottled",
    "ThrottlingException",
    "TooManyRequestsException",
    "KmsThrottled",
    "KMS.ThrottlingException",
];

/// How to reach AWS. What is unset comes from the SDK's usual environment variables and profiles.
#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub profile: Option<String>,
    pub role_arn: Option<String>,
    pub region: Option<String>,
    pub endpoint_url: Option<String>,
    pub no_sign_request: Option<bool>,
    pub requester_pays: Option<bool>,
}

impl Access {
    /// Fills what is unset from `defaults`.
    pub fn or(&self, defaults: &Access) -> Access {
        let own = self.clone();
        let defaults = defaults.clone();
        Access {
            profile: own.profile.or(defaults.profile),
            role_arn: own.role_arn.or(defaults.role_arn),
            region: own.region.or(defaults.region),
            endpoint_url: own.endpoint_url.or(defaults.endpoint_url),
            no_sign_request: own.no_sign_request.or(defaults.no_sign_request),
            requester_pays: own.requester_pays.or(defaults.requester_pays),
        }
    }

    /// The region that was given, else that of the profile, else the SDK's usual one.
    async fn resolve_region(&self) -> Option<Region> {
        let mut chain = RegionProviderChain::first_try(self.region.clone().map(Region::new));
        if let Some(name) = &self.profile {
            chain = chain.or_else(aws_config::profile::ProfileFileRegionProvider::builder().profile_name(name).build());
        }
        let chain = chain.or_default_provider().or_else("us-east-1");
        chain.region().await
    }

    /// Builds the SDK's config: region, retries and credentials. `endpoint_url` is for S3 alone, so it is left out.
    pub async fn load(&self) -> SdkConfig {
        let region = self.resolve_region().await;
        let first_wait = backoff(0);
        let mut loader = aws_config::from_env()
            .region(region.clone())
            .retry_config(RetryConfig::standard().with_max_attempts(ATTEMPTS).with_initial_backoff(first_wait))
            .timeout_config(TimeoutConfig::builder().read_timeout(REPLY_TIMEOUT).build());
        // So that its own calls can be told in the trail.
        if let Ok(name) = AppName::new(OWN_NAME) {
            loader = loader.app_name(name);
        }
        if let Some(profile) = &self.profile {
            // By itself, a profile's name would still lose to keys in the environment.
            let keys = aws_config::profile::ProfileFileCredentialsProvider::builder().profile_name(profile);
            // A profile that assumes a role calls STS, which needs a region.
            let keys = keys.configure(&ProviderConfig::without_region().with_region(region)).build();
            loader = loader.profile_name(profile).credentials_provider(keys);
        }
        if self.no_sign_request == Some(true) {
            return loader.no_credentials().load().await;
        }
        let config = loader.load().await;
        let Some(role) = &self.role_arn else { return config };
        let assumed = aws_config::sts::AssumeRoleProvider::builder(role).session_name(OWN_NAME).configure(&config);
        let provider = SharedCredentialsProvider::new(assumed.build().await);
        config.into_builder().credentials_provider(provider).build()
    }
}

/// The wait for a reply, lengthened by the time that `bytes` take to upload on a slow link.
pub fn timeout_for_sending(bytes: usize) -> TimeoutConfig {
    TimeoutConfig::builder().read_timeout(REPLY_TIMEOUT + Duration::from_secs(bytes as u64 / SLOWEST_UPLOAD)).build()
}

/// Classifies a failure that is worth retrying, or gives `None`. The SDK's own retries are off, because they share a
/// budget that a few seconds of throttling uses up.
pub fn transient_error<E: ProvideErrorMetadata>(error: &SdkError<E>) -> Option<TransientError> {
    if let SdkError::DispatchFailure(failure) = error {
        return (failure.is_io() || failure.is_timeout()).then_some(TransientError::Intermittent);
    }
    let is_throttled = error.code().is_some_and(|code| THROTTLING_CODES.contains(&code));
    if is_throttled && let Some(reply) = error.raw_response() {
        return TransientError::of_reply(TOO_MANY_REQUESTS, reply.headers().get("retry-after"));
    }
    let is_cut_short = matches!(error, SdkError::TimeoutError(_) | SdkError::ResponseError(_));
    if is_cut_short || error.code() == Some("RequestTimeout") {
        return Some(TransientError::Intermittent);
    }
    let reply = error.raw_response()?;
    TransientError::of_reply(reply.status().as_u16(), reply.headers().get("retry-after"))
}

/// Sends a request, and repeats it after transient errors until the retry budget is used up.
pub fn send<T, E>(request: impl AsyncFn() -> Result<T, SdkError<E>>) -> anyhow::Result<T>
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    RetryBudget::default()
        .send(|| block_on(request()).map_err(Box::new), |error| transient_error(error))
        .map_err(|it| describe_error(*it))
}

/// Runs a request from an ordinary thread.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(2).enable_all().build().expect("the system can start two threads")
    });
    RUNTIME.block_on(Box::pin(future))
}

/// The service's own code and message, or the chain of causes when there was no reply.
pub fn describe_error<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>(
    error: SdkError<E>,
) -> anyhow::Error {
    match (error.code(), error.message(), error.raw_response()) {
        (Some(code), Some(message), _) => anyhow::anyhow!("{code}: {message}"),
        (Some(code), None, _) => anyhow::anyhow!("{code}"),
        (None, _, Some(reply)) if !reply.status().is_success() => anyhow::anyhow!("HTTP status {}", reply.status()),
        _ => error.into(),
    }
}
