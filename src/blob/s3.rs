//! S3, from ordinary threads: paging, the bucket's true region, bodies that break, and conditional writes.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{Region, RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::RequestPayer;
use bytes::{Buf, Bytes};

use super::aws::{Access, block_on, describe_error, timeout_for_sending, transient_error};
use super::retry::{ATTEMPTS, RetryBudget, TransientError, backoff};
use super::{Blobs, Entry, Expect, Put, as_folder};
use crate::model::{SECOND, Time, lock};

/// The bucket and the key or prefix of an `s3://` URL.
pub fn split_url(url: &str) -> Option<(&str, &str)> {
    let rest = url.strip_prefix("s3://")?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|reply| reply.status().as_u16())
}

/// Whether it is a redirect or a "bad request", either of which S3 may answer when asked in the wrong region.
fn may_be_wrong_region<E>(error: &SdkError<E>) -> bool {
    matches!(status(error), Some(301 | 307 | 400))
}

fn region_named_in<E>(error: &SdkError<E>) -> Option<String> {
    error.raw_response()?.headers().get("x-amz-bucket-region").map(str::to_owned)
}

/// Whether a conditional write failed because the object was not as expected.
fn is_lost_race<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    matches!(status(error), Some(409 | 412)) || error.code() == Some("NoSuchKey")
}

fn entry(key: &str, size: Option<i64>, etag: Option<&str>, modified: Option<&DateTime>) -> Entry {
    let modified = Time(modified.map_or(0, |at| at.secs() * SECOND + i64::from(at.subsec_nanos() / 1000)));
    Entry { key: key.to_owned(), size: size.unwrap_or(0) as u64, version: etag.unwrap_or("").to_owned(), modified }
}

#[derive(Clone, Copy)]
pub enum KeyRange<'a> {
    All,
    /// Only as far as the next `/`.
    OneLevel,
    /// Keys that sort after the first and before the second.
    Between(Option<&'a str>, Option<&'a str>),
}

#[derive(Default)]
pub struct Listing {
    pub objects: Vec<Entry>,
    pub folders: Vec<String>,
}

pub struct S3Bucket {
    name: String,
    client: Mutex<Client>,
    payer: Option<RequestPayer>,
    retry_budget: RetryBudget,
}

impl S3Bucket {
    pub fn connect(name: &str, access: &Access) -> Arc<S3Bucket> {
        let shared = block_on(access.load());
        let mut config = aws_sdk_s3::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
        let from_environment =
            ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].iter().any(|name| std::env::var_os(name).is_some());
        let is_other_server = from_environment || access.endpoint_url.is_some() || shared.endpoint_url().is_some();
        if is_other_server {
            // Other servers seldom have a DNS name for each bucket, or understand checksum trailers.
            config = (config.force_path_style(true))
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        }
        if let Some(url) = &access.endpoint_url {
            config = config.endpoint_url(url);
        }
        let payer = (access.requester_pays == Some(true)).then_some(RequestPayer::Requester);
        let client = Mutex::new(Client::from_conf(config.build()));
        Arc::new(S3Bucket { name: name.to_owned(), client, payer, retry_budget: RetryBudget::default() })
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// Sends a request, and retries it after transient errors.
    fn send<T, E: ProvideErrorMetadata>(
        &self,
        request: impl AsyncFn(&Client) -> Result<T, SdkError<E>>,
    ) -> Result<T, Box<SdkError<E>>> {
        // A conflict means that another request for the key was under way, and that nothing was done.
        let conflict = |error: &SdkError<E>| (status(error) == Some(409)).then_some(TransientError::Intermittent);
        self.retry_budget
            .send(|| self.send_following_region(&request), |error| transient_error(error).or(conflict(error)))
    }

    /// Sends a request, and sends it again to the bucket's own region if the reply names another.
    fn send_following_region<T, E>(
        &self,
        request: &impl AsyncFn(&Client) -> Result<T, SdkError<E>>,
    ) -> Result<T, Box<SdkError<E>>> {
        let client = lock(&self.client).clone();
        let error = match block_on(request(&client)) {
            Err(error) if may_be_wrong_region(&error) => error,
            other => return other.map_err(Box::new),
        };
        let named = region_named_in(&error).or_else(|| self.ask_for_region(&client));
        match named.map(Region::new) {
            Some(region) if client.config().region() != Some(&region) => {
                let moved = Client::from_conf(client.config().to_builder().region(region).build());
                *lock(&self.client) = moved.clone();
                block_on(request(&moved)).map_err(Box::new)
            }
            _ => Err(Box::new(error)),
        }
    }

    /// Asks S3 for the bucket's region. Even a refusal may name it.
    fn ask_for_region(&self, client: &Client) -> Option<String> {
        match block_on(client.head_bucket().bucket(&self.name).send()) {
            Ok(head) => head.bucket_region,
            Err(refusal) => region_named_in(&refusal),
        }
    }

    pub fn list(&self, prefix: &str, range: KeyRange) -> Result<Listing> {
        let before = if let KeyRange::Between(_, before) = range { before } else { None };
        // S3 can start a listing at a key but not end it at one, so the end is checked here.
        let in_range = |object: &Entry| before.is_none_or(|before| object.key.as_str() < before);
        let mut listing = Listing::default();
        let mut token: Option<String> = None;
        loop {
            let page = self.list_page(prefix, range, token.as_deref())?;
            listing.folders.extend(page.common_prefixes().iter().filter_map(|folder| folder.prefix.clone()));
            for object in page.contents() {
                if let Some(key) = object.key().filter(|key| !key.ends_with('/')) {
                    listing.objects.push(entry(key, object.size, object.e_tag(), object.last_modified()));
                }
            }
            token = page.next_continuation_token;
            let is_past_range = listing.objects.last().is_some_and(|last| !in_range(last));
            if token.is_none() || is_past_range {
                listing.objects.retain(in_range);
                return Ok(listing);
            }
        }
    }

    /// The page that `token` names, or else the first.
    fn list_page(&self, prefix: &str, range: KeyRange, token: Option<&str>) -> Result<ListObjectsV2Output> {
        let after = if let KeyRange::Between(after, _) = range { after } else { None };
        let page = self.send(async |client| {
            (client.list_objects_v2().bucket(&self.name).prefix(prefix))
                .set_delimiter(matches!(range, KeyRange::OneLevel).then(|| "/".to_owned()))
                .set_start_after(after.map(str::to_owned))
                .set_continuation_token(token.map(str::to_owned))
                .set_request_payer(self.payer.clone())
                .send()
                .await
        });
        page.map_err(|error| describe_error(*error)).with_context(|| format!("cannot list {}", self.url(prefix)))
    }

    pub fn head(&self, key: &str) -> Result<Option<Entry>> {
        let request = async |client: &Client| {
            client.head_object().bucket(&self.name).key(key).set_request_payer(self.payer.clone()).send().await
        };
        match self.send(request) {
            Ok(head) => Ok(Some(entry(key, head.content_length, head.e_tag(), head.last_modified()))),
            Err(error) if status(&error) == Some(404) => Ok(None),
            Err(error) => Err(describe_error(*error).context(format!("cannot read {}", self.url(key)))),
        }
    }

    /// Starts a download, of exactly `version` if one is given. `None` if there is no such object.
    pub fn open(self: &Arc<Self>, key: &str, version: Option<&str>) -> Result<Option<ObjectDownload>> {
        let from_byte = 0;
        let started = self.start(key, version, from_byte)?;
        Ok(started.map(|(body, version)| ObjectDownload {
            bucket: self.clone(),
            key: key.to_owned(),
            version,
            body,
            chunk: Bytes::new(),
            received: 0,
        }))
    }

    /// Requests an object from the byte `from` on, and gives its body and version. `None` if there is no such object.
    fn start(&self, key: &str, version: Option<&str>, from: u64) -> Result<Option<(ByteStream, String)>> {
        let request = async |client: &Client| {
            (client.get_object().bucket(&self.name).key(key))
                .set_if_match(version.map(str::to_owned))
                .set_range((from > 0).then(|| format!("bytes={from}-")))
                .set_request_payer(self.payer.clone())
                .send()
                .await
        };
        match self.send(request) {
            Ok(reply) => Ok(Some((reply.body, reply.e_tag.unwrap_or_default()))),
            Err(error) if error.code() == Some("NoSuchKey") => Ok(None),
            Err(error) if error.code() == Some("InvalidObjectState") => {
                bail!("it is archived, so its calls are a gap; restore it and run again")
            }
            Err(error) if status(&error) == Some(412) => bail!("it was replaced while being read; run again"),
            Err(error) => Err(describe_error(*error)),
        }
    }
}

/// An object's body. If it breaks, the download resumes from the same byte of the same version.
pub struct ObjectDownload {
    bucket: Arc<S3Bucket>,
    key: String,
    version: String,
    body: ByteStream,
    chunk: Bytes,
    received: u64,
}

impl ObjectDownload {
    /// The next piece of the body, or `None` at its end. If the connection breaks, it asks again from the same byte.
    fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let mut failures = 0;
        loop {
            match block_on(self.body.try_next()) {
                Ok(chunk) => return Ok(chunk),
                Err(error) if failures == ATTEMPTS => return Err(error).context("the download kept breaking"),
                Err(_) => std::thread::sleep(backoff(failures)),
            }
            failures += 1;
            let resumed = self.bucket.start(&self.key, Some(&self.version), self.received)?;
            let (body, _version) = resumed.context("it was deleted while being read")?;
            self.body = body;
        }
    }
}

impl Read for ObjectDownload {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.next_chunk().map_err(|error| io::Error::other(format!("{error:#}")))? else {
                return Ok(0);
            };
            self.received += chunk.len() as u64;
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(into)
    }
}

/// The objects below one prefix.
pub struct Folder {
    bucket: Arc<S3Bucket>,
    prefix: String,
}

impl Folder {
    pub fn new(bucket: Arc<S3Bucket>, prefix: &str) -> Folder {
        Folder { bucket, prefix: as_folder(prefix) }
    }
}

fn content_type(key: &str) -> &'static str {
    match key.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("md" | "txt") => "text/plain; charset=utf-8",
        Some("json") => "application/json",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

impl Blobs for Folder {
    fn locate(&self, key: &str) -> String {
        self.bucket.url(&format!("{}{key}", self.prefix))
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut objects = self.bucket.list(&format!("{}{}", self.prefix, as_folder(prefix)), KeyRange::All)?.objects;
        for object in &mut objects {
            object.key = object.key.strip_prefix(&self.prefix).unwrap_or(&object.key).to_owned();
        }
        objects.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(objects)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        let read = || -> Result<_> {
            let Some(mut download) = self.bucket.open(&format!("{}{key}", self.prefix), None)? else { return Ok(None) };
            let mut content = Vec::new();
            download.read_to_end(&mut content)?;
            Ok(Some((content.into(), download.version)))
        };
        read().with_context(|| format!("cannot read {}", self.locate(key)))
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let sent = self.bucket.send(async |client| {
            let request = (client.put_object().bucket(&self.bucket.name).key(format!("{}{key}", self.prefix)))
                .content_type(content_type(key))
                .set_request_payer(self.bucket.payer.clone())
                .body(content.clone().into());
            let request = match expect {
                Expect::Anything => request,
                Expect::Absent => request.if_none_match("*"),
                Expect::Version(version) => request.if_match(version),
            };
            let timeout = aws_sdk_s3::Config::builder().timeout_config(timeout_for_sending(content.len()));
            request.customize().config_override(timeout).send().await
        });
        let is_conditional = !matches!(expect, Expect::Anything);
        match sent {
            Ok(reply) => Ok(Put::Written { version: reply.e_tag.unwrap_or_default() }),
            Err(error) if is_conditional && is_lost_race(&error) => {
                // After a lost reply, the retry loses the race to our own first attempt.
                let ours = self.get(key)?.filter(|(found, _)| *found == content);
                Ok(ours.map_or(Put::LostRace, |(_, version)| Put::Written { version }))
            }
            Err(error) => Err(describe_error(*error).context(format!("cannot write {}", self.locate(key)))),
        }
    }

    fn delete(&self, key: &str) -> Result<()> {
        let sent = self.bucket.send(async |client| {
            let request = client.delete_object().bucket(&self.bucket.name).key(format!("{}{key}", self.prefix));
            request.set_request_payer(self.bucket.payer.clone()).send().await
        });
        sent.map(drop).map_err(|error| describe_error(*error).context(format!("cannot delete {}", self.locate(key))))
    }
}
