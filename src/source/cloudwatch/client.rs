//! Requests to CloudWatch Logs, within its quota, and what to do about each refusal.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use aws_sdk_cloudwatchlogs::config::retry::RetryConfig;
use aws_sdk_cloudwatchlogs::config::timeout::TimeoutConfig;
use aws_sdk_cloudwatchlogs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_cloudwatchlogs::operation::filter_log_events::{FilterLogEventsError, FilterLogEventsOutput};
use aws_sdk_cloudwatchlogs::types::LogGroupClass;
use aws_sdk_cloudwatchlogs::{Client, Config, config, types};

use crate::blob::Access;
use crate::blob::aws::{block_on, describe_error, transient_error};
use crate::blob::retry::{RetryBudget, TransientError};
use crate::model::{MILLISECOND, Window, lock};
use crate::source::fetched::DEADLINE_GRACE;
use crate::source::location::LogGroup;

/// The group of an EKS cluster also has the logs of its API server, authenticator and controllers.
const AUDIT_STREAMS: &str = "kube-apiserver-audit";
/// The quota is shared with the console and with every other tool in the account.
const SHARE_OF_QUOTA: f64 = 0.8;

/// How many FilterLogEvents requests a second an account may make in `region`. AWS does not raise this limit.
pub fn quota(region: &str) -> usize {
    match region {
        "us-east-1" => 25,
        "eu-central-1" | "ap-northeast-3" | "ap-southeast-3" | "ca-west-1" | "il-central-1" => 5,
        _ => 10,
    }
}

/// By region, when the next request may be sent.
static NEXT_TURN: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

/// Sleeps until the region's quota allows a request. Gives false, at once, if that would be after `deadline`.
fn wait_for_turn(region: &str, deadline: Instant) -> bool {
    let mut turns = lock(&NEXT_TURN);
    let now = Instant::now();
    let turn = turns.get(region).map_or(now, |next| now.max(*next));
    if turn >= deadline {
        return false;
    }
    let requests_a_second = SHARE_OF_QUOTA * quota(region) as f64;
    turns.insert(region.into(), turn + Duration::from_secs_f64(1.0 / requests_a_second));
    drop(turns);
    std::thread::sleep(turn - now);
    true
}

pub struct GroupClient {
    pub group: LogGroup,
    /// The account, if the group may be described. It tells clusters of one name apart.
    pub owner: Option<String>,
    pub deadline: Instant,
    is_infrequent_access: bool,
    client: Client,
}

impl GroupClient {
    pub fn connect(group: &LogGroup, access: &Access, deadline: Instant) -> GroupClient {
        let shared = block_on(Access { region: Some(group.region.clone()), ..access.clone() }.load());
        // The SDK's retries are off because this client retries for itself, within the deadline: see `retry_budget`.
        let client = Client::from_conf(config::Builder::from(&shared).retry_config(RetryConfig::disabled()).build());
        // A failure to describe the group is ignored. Reading its events needs no description, and will report any real
        // problem.
        let described = describe(&client, &group.name, deadline);
        GroupClient {
            group: group.clone(),
            owner: described.as_ref().and_then(owner_of),
            deadline,
            is_infrequent_access: described
                .is_some_and(|it| it.log_group_class == Some(LogGroupClass::InfrequentAccess)),
            client,
        }
    }

    /// Fetches one page of the events in `slice`. `None` if time is up, or throttling would outlast it.
    pub fn page(&self, slice: Window, token: Option<String>) -> Result<Option<FilterLogEventsOutput>> {
        let request = (self.client.filter_log_events())
            .log_group_name(&self.group.name)
            .set_log_stream_name_prefix(self.group.cluster().map(|_| AUDIT_STREAMS.to_owned()))
            .start_time(slice.start.0.max(0) / MILLISECOND)
            // This bound is inclusive too.
            .end_time((slice.end.0 - 1).max(0) / MILLISECOND)
            .set_next_token(token);
        let send = || {
            if !wait_for_turn(&self.group.region, self.deadline) {
                return Ok(None);
            }
            block_on(request.clone().customize().config_override(ending_by(self.deadline)).send())
                .map(Some)
                .map_err(Box::new)
        };
        match retry_budget(self.deadline).send(send, |error| transient_error(error)) {
            Ok(page) => Ok(page),
            Err(error) if matches!(transient_error(&error), Some(TransientError::SlowDown(_))) => Ok(None),
            Err(error) if matches!(*error, SdkError::TimeoutError(_)) && Instant::now() >= self.deadline => Ok(None),
            Err(error) => Err(self.with_remedy(*error)),
        }
    }

    /// The error, with advice on what to do about it if its cause is a familiar one.
    fn with_remedy(&self, error: SdkError<FilterLogEventsError>) -> Error {
        let LogGroup { region, name } = &self.group;
        let remedy = match (error.code().unwrap_or_default(), self.group.cluster()) {
            ("AccessDeniedException", _) => {
                let account = self.owner.as_deref().unwrap_or("ACCOUNT");
                format!(
                    "allow logs:FilterLogEvents on arn:aws:logs:{region}:{account}:log-group:{name}:*, or give another --profile or --role-arn"
                )
            }
            ("ResourceNotFoundException", Some(cluster)) => format!(
                "this account has no log group {name} in {region}. Check the cluster's name, the region and --profile. If they are right, {}",
                how_to_log(region, cluster)
            ),
            ("ResourceNotFoundException", None) => format!(
                "this account has no log group {name} in {region}. Check the region and --profile. A name that starts with a slash keeps it, as in cloudwatch://{region}//my/group"
            ),
            (code, _) if self.is_infrequent_access || code == "InvalidOperationException" => {
                "a log group of the Infrequent Access class cannot be read this way. Export `fields @timestamp, @log, @message` from Logs Insights, and give apihog that file".into()
            }
            _ => return describe_error(error),
        };
        anyhow::anyhow!("{remedy} ({:#})", describe_error(error))
    }
}

/// `None` if there is no such group, or the request fails.
fn describe(client: &Client, name: &str, deadline: Instant) -> Option<types::LogGroup> {
    // The API matches by prefix, and the exact name sorts first, so one result is enough.
    let request = client.describe_log_groups().log_group_name_prefix(name).limit(1);
    let send = || block_on(request.clone().customize().config_override(ending_by(deadline)).send()).map_err(Box::new);
    let reply = retry_budget(deadline).send(send, |error| transient_error(error)).ok()?;
    reply.log_groups?.into_iter().find(|group| group.log_group_name() == Some(name))
}

/// The account in the group's ARN, `arn:aws:logs:REGION:ACCOUNT:…`.
fn owner_of(group: &types::LogGroup) -> Option<String> {
    group.arn()?.split(':').nth(4).map(str::to_owned)
}

pub fn how_to_log(region: &str, cluster: &str) -> String {
    let logging = r#"{"clusterLogging":[{"types":["audit"],"enabled":true}]}"#;
    format!(
        "switch audit logging on: aws eks update-cluster-config --region {region} --name {cluster} --logging '{logging}'"
    )
}

fn retry_budget(deadline: Instant) -> RetryBudget {
    RetryBudget::lasting(deadline.saturating_duration_since(Instant::now()))
}

/// A request config that times out [`DEADLINE_GRACE`] after `deadline`.
fn ending_by(deadline: Instant) -> config::Builder {
    let left = deadline.saturating_duration_since(Instant::now());
    Config::builder().timeout_config(TimeoutConfig::builder().operation_timeout(left + DEADLINE_GRACE).build())
}
