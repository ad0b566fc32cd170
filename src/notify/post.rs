//! Posting to a webhook, whose URL is a password.

use std::io::Read;

use anyhow::Result;
use ureq::Body;
use ureq::http::Response;

use crate::blob::http::{AGENT, Failure, describe_error, describe_refusal};
use crate::blob::retry::TransientError;
use crate::report::escape;

/// How much of a webhook's reason for refusing is shown.
const LONGEST_REASON: u64 = 200;
/// A word of it that shares this many bytes with a secret is not shown, however the rest is escaped.
const SHORTEST_SECRET: usize = 6;
const TOO_MANY_REQUESTS: u16 = 429;
/// Bad Request, Content Too Large and Unprocessable Content.
const MALFORMED_MESSAGE: [u16; 3] = [400, 413, 422];

/// What a refusal says is at fault.
#[derive(Clone, Copy, Debug)]
pub enum Blame {
    Message,
    /// The receiver gave no answer, or asked for a wait.
    Receiver,
    Unknown,
}

/// A POST that was no success.
#[derive(Debug)]
pub struct Refusal {
    /// Whether another try may do better.
    pub transient_error: Option<TransientError>,
    /// Whether the reply makes it certain that the message was not accepted, and asks for it later.
    pub is_deferral: bool,
    pub blame: Blame,
    text: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}

/// Posts once, and gives the HTTP status. No part of the URL or of `secrets` is in an error.
pub fn post(url: &str, body: &serde_json::Value, secrets: &[&str]) -> Result<u16, Refusal> {
    let request = AGENT.post(url).config().max_redirects(0).build().content_type("application/json");
    let failure = match Failure::unless_success(request.send(escape::json(body.to_string()))) {
        Ok(reply) => return Ok(reply.status().as_u16()),
        Err(failure) => failure,
    };
    let transient_error = failure.transient_error();
    match failure {
        Failure::NoReply(error) => {
            let text = describe_error(error).to_string();
            Err(Refusal { transient_error, is_deferral: false, blame: Blame::Receiver, text })
        }
        Failure::Refused(reply) => {
            let all_secrets = [&[url], secrets].concat().join(" ");
            Err(refusal_in(*reply, transient_error, &all_secrets))
        }
    }
}

/// What a reply that is no success says. No part of `secrets` is in its text.
fn refusal_in(reply: Response<Body>, transient_error: Option<TransientError>, secrets: &str) -> Refusal {
    let status = reply.status().as_u16();
    let says_when_to_retry = matches!(transient_error, Some(TransientError::SlowDown(Some(_))));
    let is_deferral = status == TOO_MANY_REQUESTS || says_when_to_retry;
    let blame = if MALFORMED_MESSAGE.contains(&status) {
        Blame::Message
    } else if is_deferral {
        Blame::Receiver
    } else {
        Blame::Unknown
    };
    let reason = reason(reply, secrets);
    Refusal { transient_error, is_deferral, blame, text: describe_refusal(status, &reason, transient_error) }
}

/// The start of a refusal's body, in brackets. Words that share a piece with `secrets` become "…", since servers quote
/// the path or key that they were given.
fn reason(reply: Response<Body>, secrets: &str) -> String {
    let mut body = Vec::new();
    reply.into_body().into_reader().take(LONGEST_REASON).read_to_end(&mut body).ok();
    let body = String::from_utf8_lossy(&body);
    let is_secret = |piece: &[u8]| memchr::memmem::find(secrets.as_bytes(), piece).is_some();
    let quotes_secret = |word: &str| word.as_bytes().windows(SHORTEST_SECRET).any(is_secret);
    let words: Vec<&str> = body.split_whitespace().map(|word| if quotes_secret(word) { "…" } else { word }).collect();
    if words.is_empty() { String::new() } else { format!(" ({})", words.join(" ")) }
}
