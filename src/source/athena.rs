//! Counts in Athena, with the SQL in `queries/`, and hands back the result as an input.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_sdk_athena::Client;
use aws_sdk_athena::types::{QueryExecution, QueryExecutionState, ResultConfiguration};

use super::trail::LATE_DELIVERY;
use super::{Input, Place};
use crate::blob::Access;
use crate::blob::aws::{block_on, explain};
use crate::blob::s3::{Bucket, split_url};
use crate::model::{Time, Window, words};

const EXPORT: &str = include_str!("../../queries/export.sql");
const DRILL_DOWN: &str = include_str!("../../queries/drilldown.sql");
const NEWER_TABLES_ONLY: &str = "-- newer tables only";
const NEWER_COLUMNS: [&str; 3] = ["addendum", "onbehalfof", "eventcategory"];
const LONGEST_POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub table: String,
    pub workgroup: Option<String>,
    pub output_location: Option<String>,
    /// Limits an organisation's table to these `account` partitions.
    #[serde(default)]
    pub accounts: Vec<String>,
}

pub struct Query<'a> {
    pub table: &'a Table,
    pub window: Window,
    /// Drills down into the calls whose ARN, user name, service or user agent holds this text.
    pub caller: Option<&'a str>,
}

pub struct Answer {
    pub input: Input,
    /// The query's id and the bytes that it scanned, which are what Athena charges for.
    pub cost: String,
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Query<'_> {
    pub fn sql(&self) -> Result<String> {
        self.fill(true)
    }

    fn fill(&self, newer_columns: bool) -> Result<String> {
        let names: Vec<&str> = self.table.table.split('.').collect();
        ensure!(
            matches!(names.len(), 2 | 3) && !names.contains(&""),
            "the table `{}` is not like DATABASE.TABLE",
            self.table.table
        );
        let Window { start, end } = self.window;
        let value = |placeholder: &str| match placeholder {
            "table" => {
                names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect::<Vec<_>>().join(".")
            }
            "start" => literal(&start.to_string()),
            "end" => literal(&end.to_string()),
            "first_day" => literal(&start.format("%Y/%m/%d")),
            "last_day" => literal(&(end + LATE_DELIVERY - 1).format("%Y/%m/%d")),
            "partitions" if self.table.accounts.is_empty() => "TRUE".into(),
            "partitions" => format!(
                "account IN ({})",
                self.table.accounts.iter().map(|id| literal(id)).collect::<Vec<_>>().join(", ")
            ),
            _ => {
                let wanted = literal(&self.caller.unwrap_or("").to_lowercase());
                ["arn", "username", "invokedby", "useragent"]
                    .map(|column| format!("strpos(lower({column}), {wanted}) > 0"))
                    .join(" OR ")
            }
        };
        let lines = if self.caller.is_some() { DRILL_DOWN } else { EXPORT }.lines();
        let template: Vec<&str> = lines.filter(|line| newer_columns || !line.ends_with(NEWER_TABLES_ONLY)).collect();
        // In one pass, so that a value is never taken for a placeholder.
        let fill = |piece: &str| piece.split_once("}}").map_or(piece.to_owned(), |(name, rest)| value(name) + rest);
        Ok(template.join("\n").split("{{").map(fill).collect())
    }

    pub fn run(&self, access: &Access, now: Time) -> Result<Answer> {
        let client = Client::new(&block_on(access.load()));
        let mut execution = block_on(self.execute(&client, self.sql()?))?;
        if failure(&execution)
            .is_some_and(|reason| NEWER_COLUMNS.iter().any(|column| reason.to_lowercase().contains(column)))
        {
            execution = block_on(self.execute(&client, self.fill(false)?))?;
        }
        let query_id = execution.query_execution_id().unwrap_or_default().to_owned();
        if let Some(reason) = failure(&execution) {
            bail!("Athena query {query_id} failed: {reason}");
        }
        // The workgroup may have overridden the location, or may keep results itself.
        let place = match execution.result_configuration().and_then(|it| it.output_location()).and_then(split_url) {
            Some((bucket, key)) => Place::Object(Bucket::connect(bucket, access), key.to_owned()),
            None => Place::Memory(block_on(page_through(&client, &query_id))?.into()),
        };
        let input =
            Input { covers: Some(self.window), ..Input::unlisted(format!("Athena query {query_id}"), now, place) };
        let bytes_scanned = execution.statistics().and_then(|it| it.data_scanned_in_bytes()).unwrap_or(0) as u64;
        Ok(Answer { input, cost: format!("Athena query {query_id} scanned {}", words::plural(bytes_scanned, "byte")) })
    }

    async fn execute(&self, client: &Client, sql: String) -> Result<QueryExecution> {
        let _running = Running::mark();
        let interrupted = tokio::spawn(asked_to_stop());
        let output =
            self.table.output_location.as_ref().map(|to| ResultConfiguration::builder().output_location(to).build());
        let start = client.start_query_execution().query_string(sql).set_work_group(self.table.workgroup.clone());
        let started =
            start.set_result_configuration(output).send().await.map_err(explain).context("Athena refused the query")?;
        let id = started.query_execution_id.context("Athena gave the query no id")?;
        let cause = tokio::select! {
            ended = wait_for(client, &id) => match ended {
                Ok(execution) => return Ok(execution),
                Err(error) => error,
            },
            _ = interrupted => Interrupted.into(),
        };
        // A query left running goes on costing money.
        let stopped = client.stop_query_execution().query_execution_id(&id).send().await;
        Err(cause.context(match stopped {
            Ok(_) => format!("Athena query {id} was cancelled"),
            Err(error) => format!("Athena query {id} could not be cancelled ({:#})", explain(error)),
        }))
    }
}

async fn wait_for(client: &Client, id: &str) -> Result<QueryExecution> {
    let mut pause = Duration::from_millis(200);
    loop {
        let reply = client.get_query_execution().query_execution_id(id).send().await.map_err(explain)?;
        let execution = reply.query_execution.context("Athena no longer knows the query")?;
        if !matches!(
            execution.status().and_then(|it| it.state()),
            Some(QueryExecutionState::Queued | QueryExecutionState::Running)
        ) {
            return Ok(execution);
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_POLL.min(pause * 3 / 2);
    }
}

fn failure(execution: &QueryExecution) -> Option<&str> {
    let Some(status) = execution.status() else { return Some("it has no status") };
    let reason = status.state_change_reason().or_else(|| status.athena_error()?.error_message());
    (status.state() != Some(&QueryExecutionState::Succeeded)).then(|| reason.unwrap_or("it was cancelled"))
}

/// The result as CSV. Its header is the first row of the first page.
async fn page_through(client: &Client, id: &str) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let mut pages = client.get_query_results().query_execution_id(id).into_paginator().send();
    while let Some(page) = pages.try_next().await.map_err(explain).context("cannot fetch Athena's result")? {
        for row in page.result_set().map(|set| set.rows()).unwrap_or_default() {
            csv.write_record(row.data().iter().map(|datum| datum.var_char_value().unwrap_or("")))?;
        }
    }
    Ok(csv.into_inner()?)
}

/// The user or a scheduler asked the process to stop.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Waits for Ctrl-C or SIGTERM.
async fn asked_to_stop() {
    let terminated = async {
        #[cfg(unix)]
        if let Ok(mut signal) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
            return signal.recv().await;
        }
        std::future::pending::<Option<()>>().await
    };
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        _ = terminated => {}
    }
}

static QUERY_RUNNING: AtomicBool = AtomicBool::new(false);

/// Listening for Ctrl-C cannot be undone, so between queries a task has to end the process in its place.
struct Running;

impl Running {
    fn mark() -> Running {
        static WATCH: Once = Once::new();
        QUERY_RUNNING.store(true, Ordering::SeqCst);
        WATCH.call_once(|| {
            tokio::spawn(async {
                let mut presses = 0;
                loop {
                    asked_to_stop().await;
                    presses += 1;
                    if presses > 1 || !QUERY_RUNNING.load(Ordering::SeqCst) {
                        std::process::exit(130);
                    }
                }
            });
        });
        Running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        QUERY_RUNNING.store(false, Ordering::SeqCst);
    }
}
