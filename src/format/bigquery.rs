//! BigQuery logs each job twice, in an old format and a new, and once more for every table that it touches.

use std::borrow::Cow;

use super::json::Node;

const INSERT: &str = "google.cloud.bigquery.v2.JobService.InsertJob";
const QUERY: &str = "google.cloud.bigquery.v2.JobService.Query";
const OLD_INSERT: &str = "jobservice.insert";
const COMPLETED: &str = "jobservice.jobcompleted";

pub fn current_name(method: &str) -> &str {
    match method {
        OLD_INSERT | COMPLETED => INSERT,
        "jobservice.query" => QUERY,
        other => other,
    }
}

fn is_about_a_job(payload: Node) -> bool {
    matches!(current_name(&payload.field("methodName")), INSERT | QUERY)
}

fn is_start(payload: Node) -> bool {
    payload.field("methodName") != COMPLETED && !payload.get("metadata").has("jobChange")
}

/// A retry with the id of a job that exists is a call of its own, and no part of that job.
fn is_refused_retry(payload: Node) -> bool {
    const ALREADY_EXISTS: &str = "6";
    payload.get("status").whole_number("code") == ALREADY_EXISTS && is_start(payload)
}

/// Whether the entry only tells what a job did to a table or the like, or is the old format's twin of a retry.
pub fn is_no_call(payload: Node) -> bool {
    let is_effect =
        |(kind, event): (&str, Node)| !kind.starts_with("job") && (event.has("jobName") || event.has("reason"));
    is_about_a_job(payload) && payload.get("metadata").members().any(is_effect)
        || payload.field("methodName") == OLD_INSERT && is_refused_retry(payload)
}

/// The id of the job that an entry is about, and whether the entry is of its start.
pub fn job(payload: Node<'_>) -> Option<(Cow<'_, str>, bool)> {
    let old = Some(payload.get("serviceData")).filter(|_| is_about_a_job(payload) && !is_refused_retry(payload))?;
    let jobs = [("jobInsertResponse", "resource"), ("jobQueryResponse", "job"), ("jobCompletedEvent", "job")];
    let in_old = jobs.map(|(event, job)| old.get(event).get(job).get("jobName").field("jobId"));
    let in_new = payload.field("resourceName").split_once("/jobs/").map(|(_, id)| id.to_owned().into());
    let id = in_old.into_iter().chain(in_new).find(|id| !id.is_empty())?;
    Some((id, is_start(payload)))
}
