//! Files in S3 that a queue announces. A listing now and then finds what it missed.

use std::sync::Arc;

use anyhow::{Context, Error, Result, bail};
use rayon::prelude::*;

use super::files::FilesFeed;
use super::messages::{self, ObjectRef};
use super::{BatchResult, Feed, Round};
use crate::blob::Entry;
use crate::blob::s3::{S3Bucket, split_url};
use crate::blob::sqs::{self, Message, Sqs};
use crate::model::{Cursor, HOUR, Set};
use crate::source::{Files, Found, s3};
use crate::threads::with_network_threads;
use crate::words;

const LIST_EVERY: i64 = HOUR;
/// Messages are stored and deleted this many at a time, so that few come back meanwhile.
const MESSAGES_IN_BATCH: usize = 1000;
/// While messages wait, SQS may still answer with none, with a repeat, or with one that has only just come.
const IDLE_REPLIES_IN_A_ROW: usize = 4;

pub struct Queue<'a> {
    url: &'a str,
    bucket: &'a str,
    prefix: &'a str,
    queue: &'a str,
    files: FilesFeed,
    clients: Option<(Sqs, Arc<S3Bucket>)>,
    seen: Set<String>,
    waiting: Vec<WaitingMessage>,
    is_drained: bool,
    is_listing: bool,
    failure: Option<Error>,
}

/// A message that can be deleted once the inputs that it names are stored.
struct WaitingMessage {
    message: Message,
    inputs: Vec<String>,
}

/// Why a message stays in the queue.
enum MessageProblem {
    /// Nothing can be done with it.
    Bad(String),
    Unreadable(Error),
}

impl<'a> Queue<'a> {
    pub fn new(url: &'a str, queue: &'a str) -> Result<Queue<'a>> {
        let (bucket, prefix) = split_url(url).context("`queue` needs a `url` in S3")?;
        sqs::locate(queue)?;
        Ok(Queue {
            url,
            bucket,
            prefix,
            queue,
            files: FilesFeed::new(Files::S3(url.into())),
            clients: None,
            seen: Set::default(),
            waiting: Vec::new(),
            is_drained: false,
            is_listing: false,
            failure: None,
        })
    }

    /// Takes a batch of messages, and gives the objects that they name. The first call connects.
    fn receive(&mut self, round: &Round) -> Result<Found> {
        let (sqs, bucket) = match self.clients.take() {
            Some(clients) => clients,
            None => (Sqs::connect(self.queue, round.access)?, S3Bucket::connect(self.bucket, round.access)),
        };
        let messages = self.next_messages(&sqs)?;
        let found = self.objects_named_by(messages, &bucket);
        self.clients = Some((sqs, bucket));
        Ok(found)
    }

    /// Looks up the objects that `messages` name. Each message without a problem is kept in `waiting`, to be deleted
    /// once its objects are stored.
    fn objects_named_by(&mut self, messages: Vec<Message>, bucket: &Arc<S3Bucket>) -> Found {
        let entries: Vec<Vec<_>> =
            with_network_threads(|| messages.par_iter().map(|message| self.entries_of(message, bucket)).collect());

        let mut objects = Vec::new();
        let mut failures = Vec::new();
        let mut bad = Vec::new();
        for (message, entries) in messages.into_iter().zip(entries) {
            let has_no_problem = entries.iter().all(Result::is_ok);
            let mut inputs = Vec::new();
            for entry in entries {
                match entry {
                    Ok(Some(entry)) => {
                        inputs.push(bucket.url(&entry.key));
                        objects.push(entry);
                    }
                    Ok(None) => {}
                    Err(MessageProblem::Bad(why)) => bad.push(format!("message {} {why}", message.id)),
                    Err(MessageProblem::Unreadable(cause)) => failures.push(format!("{cause:#}")),
                }
            }
            if has_no_problem {
                self.waiting.push(WaitingMessage { message, inputs });
            }
        }
        let mut warnings = Vec::new();
        if let Some(first) = bad.first() {
            warnings.push(format!("Left in the queue: {} in all; {first}.", words::plural(bad.len() as u64, "notice")));
        }
        Found { failures, warnings, ..s3::to_inputs(bucket, objects) }
    }

    /// Receives messages not yet seen in this round, until there are enough for one batch or the queue is drained.
    fn next_messages(&mut self, sqs: &Sqs) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        let mut idle_replies = 0;
        while !self.is_drained && messages.len() < MESSAGES_IN_BATCH {
            let mut received = sqs.receive()?;
            received.retain(|message| self.seen.insert(message.id.clone()));
            // A busy queue is never empty, so a reply with only messages sent since connecting is idle too.
            let is_idle = received.iter().all(|message| message.is_sent_after_connecting);
            idle_replies = if is_idle { idle_replies + 1 } else { 0 };
            self.is_drained = idle_replies == IDLE_REPLIES_IN_A_ROW;
            messages.extend(received);
        }
        Ok(messages)
    }

    /// Looks up each object that a message names. `Ok(None)` is for one that is no log, such as a digest.
    fn entries_of(&self, message: &Message, bucket: &S3Bucket) -> Vec<Result<Option<Entry>, MessageProblem>> {
        let Some(objects) = messages::objects(&message.body) else {
            return vec![Err(MessageProblem::Bad("is not a notice of S3, CloudTrail or EventBridge".into()))];
        };
        let look_up = |object: ObjectRef| {
            if object.bucket != self.bucket {
                let why = format!("names the bucket {}, which is not that of {}", object.bucket, self.url);
                return Err(MessageProblem::Bad(why));
            }
            entry_of(bucket, self.prefix, &object.keys)
        };
        objects.into_par_iter().map(look_up).collect()
    }
}

/// Looks up the first of `keys`, the possible spellings of one key, that exists. `None` if a listing would skip it. No
/// key outside the source's `prefix` is requested, whatever a message says.
fn entry_of(bucket: &S3Bucket, prefix: &str, keys: &[String]) -> Result<Option<Entry>, MessageProblem> {
    for key in keys.iter().filter(|key| s3::is_under(prefix, key)) {
        if s3::is_skipped(prefix, key) {
            return Ok(None);
        }
        if let Some(entry) = bucket.head(key).map_err(MessageProblem::Unreadable)? {
            return Ok(Some(entry));
        }
    }
    let is_in_source = keys.iter().any(|key| s3::is_under(prefix, key));
    let why = if is_in_source { "does not exist" } else { "is outside the source" };
    let likeliest_key = &keys[0];
    Err(MessageProblem::Bad(format!("names {}, which {why}", bucket.url(likeliest_key))))
}

impl Feed for Queue<'_> {
    /// Gives batches from the queue until it is drained. Then it lists the bucket, if that is due or the queue failed.
    fn fetch(&mut self, cursor: &mut Cursor, round: &Round) -> Result<Option<Found>> {
        if !self.is_drained && self.failure.is_none() {
            match self.receive(round) {
                Ok(found) => return Ok(Some(found)),
                Err(cause) => self.failure = Some(cause),
            }
        }
        self.is_listing = self.failure.is_some() || !round.is_within(LIST_EVERY, cursor.caught_up);
        if self.is_listing
            && let Some(found) = self.files.fetch(cursor, round)?
        {
            return Ok(Some(found));
        }
        match &self.failure {
            Some(cause) => bail!("its queue failed, so it was listed instead: {cause:#}"),
            None => Ok(None),
        }
    }

    /// Deletes the messages whose objects are all stored. After a listing, it moves the cursor instead.
    fn acknowledge(&mut self, result: &BatchResult, cursor: &mut Cursor, round: &Round) -> Result<()> {
        if self.is_listing {
            return self.files.acknowledge(result, cursor, round);
        }
        let mut stored = Vec::new();
        for WaitingMessage { message, inputs } in self.waiting.drain(..) {
            if !inputs.iter().any(|name| result.incomplete_inputs.contains(name)) {
                stored.push(message);
            }
        }
        self.failure = self.clients.as_ref().and_then(|(sqs, _)| sqs.delete(&stored).err());
        Ok(())
    }
}
