//! BigQuery logs each job twice, in an old format and a new, and once more for every table that it touches.

use super::identity::first_of;
use crate::format::record::{Field, Record};

const INSERT: &str = "google.cloud.bigquery.v2.JobService.InsertJob";
const QUERY: &str = "google.cloud.bigquery.v2.JobService.Query";
const OLD_INSERT: &str = "jobservice.insert";
const COMPLETED: &str = "jobservice.jobcompleted";

/// The method's name in the new format, so that both formats give one operation.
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

/// Whether a job's entry is of its start: it tells neither that the job completed nor that it changed state.
fn is_start(entry: &Record) -> bool {
    // In JSON, the key alone shows a change. A table has the column in every row, so there it needs a value.
    let has_changed = !entry.get(Field::JobChange).is_empty() || entry.is_json && entry.has(Field::JobChange);
    entry.get(Field::Operation) != COMPLETED && !has_changed
}

/// Whether the entry is a refused attempt to start a job whose id exists already. That is a call of its own, and not
/// part of that job.
fn is_refused_retry(entry: &Record) -> bool {
    const ALREADY_EXISTS: &str = "6";
    entry.code(Field::Code) == ALREADY_EXISTS && is_start(entry)
}

/// Whether the entry would count a call again: it only tells what a job did to a table or the like, or it is the old
/// format's copy of a refused retry.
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

/// The job that the entry belongs to, and whether the entry is its start. `None` if it belongs to none, or is a
/// retry that was refused.
pub fn job(entry: &Record) -> Option<JobEntry<'_>> {
    let in_new_format = entry.get(Field::Resource).split_once("/jobs/").map_or("", |(_, id)| id);
    let job_id = first_of([entry.get(Field::JobId), in_new_format]);
    if job_id.is_empty() || !is_about_a_job(entry) || is_refused_retry(entry) {
        return None;
    }
    Some(JobEntry { job_id, is_start: is_start(entry) })
}
