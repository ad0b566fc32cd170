//! An SQS queue: receiving and deleting.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, MessageSystemAttributeName};
use rayon::prelude::*;
use ureq::http::Uri;

use super::aws::{Access, block_on, send};
use crate::threads::with_network_threads;

/// The most that one request may receive or delete.
const BATCH: usize = 10;
/// Any wait at all makes SQS ask every one of its servers, so that few replies are empty while the queue is not.
const WAIT_SECONDS: i32 = 1;

pub struct Message {
    pub id: String,
    pub body: String,
    pub is_sent_after_connecting: bool,
    receipt: String,
}

pub struct Sqs {
    client: Client,
    url: String,
    connected_at_millis: u128,
}

/// Where a queue's URL says that it is.
#[derive(Debug, PartialEq)]
pub enum QueueHost {
    AwsRegion(String),
    /// Its scheme, host and port.
    OtherServer(String),
}

/// Reads the AWS region from a queue's URL, or else the server that stands in for SQS.
pub fn locate(url: &str) -> Result<QueueHost> {
    let parsed = url.parse::<Uri>().ok().map(Uri::into_parts);
    let Some((scheme, server)) = parsed.and_then(|parts| parts.scheme.zip(parts.authority)) else {
        bail!("`queue` is not a URL such as https://sqs.us-east-1.amazonaws.com/111122223333/new-logs");
    };
    Ok(match server.host().split('.').collect::<Vec<_>>()[..] {
        ["sqs" | "sqs-fips", region, "amazonaws", ..]
        | ["sqs" | "sqs-fips", region, "api", "aws" | "amazonwebservices", ..]
        | [region, "queue", "amazonaws", ..] => QueueHost::AwsRegion(region.into()),
        ["queue", "amazonaws", ..] => QueueHost::AwsRegion("us-east-1".into()),
        _ => QueueHost::OtherServer(format!("{scheme}://{server}")),
    })
}

impl Sqs {
    pub fn connect(url: &str, access: &Access) -> Result<Sqs> {
        let host = locate(url)?;
        let region = match &host {
            QueueHost::AwsRegion(region) => Some(region.clone()),
            QueueHost::OtherServer(_) => None,
        };
        let shared = block_on(Access { region, ..Access::default() }.or(access).load());
        let mut config = aws_sdk_sqs::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
        if let QueueHost::OtherServer(server) = host
            && std::env::var_os("AWS_ENDPOINT_URL_SQS").is_none()
        {
            config = config.endpoint_url(server);
        }
        let connected_at_millis = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
        Ok(Sqs { client: Client::from_conf(config.build()), url: url.to_owned(), connected_at_millis })
    }

    pub fn receive(&self) -> Result<Vec<Message>> {
        let request = (self.client.receive_message().queue_url(&self.url))
            .max_number_of_messages(BATCH as i32)
            .wait_time_seconds(WAIT_SECONDS)
            .message_system_attribute_names(MessageSystemAttributeName::SentTimestamp);
        let reply = send(async || request.clone().send().await).context("cannot receive messages")?;
        Ok(reply.messages.into_iter().flatten().map(|message| self.read_message(message)).collect())
    }

    fn read_message(&self, message: aws_sdk_sqs::types::Message) -> Message {
        let sent = message.attributes().and_then(|it| it.get(&MessageSystemAttributeName::SentTimestamp));
        let sent_at_millis = sent.and_then(|text| text.parse::<u128>().ok());
        Message {
            is_sent_after_connecting: sent_at_millis.is_some_and(|millis| millis > self.connected_at_millis),
            id: message.message_id.unwrap_or_default(),
            body: message.body.unwrap_or_default(),
            receipt: message.receipt_handle.unwrap_or_default(),
        }
    }

    pub fn delete(&self, messages: &[Message]) -> Result<()> {
        let delete_all = || messages.par_chunks(BATCH).try_for_each(|batch| self.delete_batch(batch));
        with_network_threads(delete_all).context("cannot delete messages")
    }

    fn delete_batch(&self, batch: &[Message]) -> Result<()> {
        let mut request = self.client.delete_message_batch().queue_url(&self.url);
        for (number, message) in batch.iter().enumerate() {
            let entry = DeleteMessageBatchRequestEntry::builder().id(number.to_string());
            request = request.entries(entry.receipt_handle(&message.receipt).build()?);
        }
        let reply = send(async || request.clone().send().await)?;
        // A message whose receipt has lapsed comes again, and is deleted then.
        match reply.failed().iter().find(|it| it.code() != "ReceiptHandleIsInvalid") {
            Some(failure) => bail!("{}", failure.code()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_asked_where_its_url_says() {
        let at = |url: &str| locate(&format!("{url}/111122223333/logs")).unwrap();
        for host in [
            "sqs.eu-west-2.amazonaws.com",
            "sqs-fips.eu-west-2.amazonaws.com",
            "sqs.eu-west-2.api.aws",
            "eu-west-2.queue.amazonaws.com",
        ] {
            assert_eq!(at(&format!("https://{host}")), QueueHost::AwsRegion("eu-west-2".into()));
        }
        assert_eq!(at("http://127.0.0.1:9324"), QueueHost::OtherServer("http://127.0.0.1:9324".into()));
        assert!(locate("arn:aws:sqs:us-east-1:111122223333:logs").is_err());
    }
}
