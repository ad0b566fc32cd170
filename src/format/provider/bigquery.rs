//! BigQuery logs each job twice, in an old format and a new, and once more for every table that it touches.

use super::identity::first_of;
use crate::format::record::{Field, Record};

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

fn is_about_a_job(entry: &Record) -> bool {
    matches!(current_name(entry.get(Field::Operation)), INSERT | QUERY)
}

fn is_start(entry: &Record) -> bool {
    // A table has the column in every row, and JSON the key only where it is meant.
    let has_changed = !entry.get(Field::JobChange).is_empty() || entry.is_json && entry.has(Field::JobChange);
    entry.get(Field::Operation) != COMPLETED && !has_changed
}

/// A retry with the id of a job that exists is a call of its own, and no part of that job.
fn is_refused_retry(entry: &Record) -> bool {
    const ALREADY_EXISTS: &str = "6";
    entry.number(Field::Code) == ALREADY_EXISTS && is_start(entry)
}

/// Whether the entry only tells what a job did to a table or the like, or is the old format's twin of a retry.
pub fn is_no_call(entry: &Record) -> bool {
    let is_effect_of_job = is_about_a_job(entry) && !entry.get(Field::JobEffect).is_empty();
    if is_effect_of_job {
        return true;
    }
    entry.get(Field::Operation) == OLD_INSERT && is_refused_retry(entry)
}

pub struct JobEntry<'a> {
    pub job_id: &'a str,
    pub is_start: bool,
}

/// `None` if the entry is no part of a job.
pub fn job(entry: &Record) -> Option<JobEntry<'_>> {
    let in_new_format = entry.get(Field::Resource).split_once("/jobs/").map_or("", |(_, id)| id);
    let job_id = first_of([entry.get(Field::JobId), in_new_format]);
    if job_id.is_empty() || !is_about_a_job(entry) || is_refused_retry(entry) {
        return None;
    }
    Some(JobEntry { job_id, is_start: is_start(entry) })
}
