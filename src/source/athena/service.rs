//! The calls to Athena's API.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_sdk_athena::Client;
use aws_sdk_athena::config::retry::RetryConfig;
use aws_sdk_athena::types::{QueryExecution, QueryExecutionState, ResultConfiguration, TableMetadata};

use super::query::{TableName, TrailTable};
use crate::blob::Access;
use crate::blob::aws::{block_on, describe_error, send, transient_error};
use crate::blob::retry::{RetryBudget, TransientError};
use crate::source::interrupt::{self, SignalGuard};

const FIRST_POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(5);
/// How often a query is run while Athena says that its failure may pass. Each run may be charged for.
const MOST_RUNS: u32 = 3;

pub struct Athena<'a> {
    client: Client,
    table: &'a TrailTable,
}

/// Why a finished query did not succeed, or `None` if it did.
pub fn failure(execution: &QueryExecution) -> Option<&str> {
    let Some(status) = execution.status() else { return Some("it has no status") };
    let reason = status.state_change_reason().or_else(|| status.athena_error()?.error_message());
    (status.state() != Some(&QueryExecutionState::Succeeded)).then(|| reason.unwrap_or("it was cancelled"))
}

fn is_retryable(execution: &QueryExecution) -> bool {
    execution.status().and_then(|status| status.athena_error()).is_some_and(|error| error.retryable)
}

impl<'a> Athena<'a> {
    pub fn connect(table: &'a TrailTable, access: &Access) -> Athena<'a> {
        let config = aws_sdk_athena::config::Builder::from(&block_on(access.load()));
        Athena { client: Client::from_conf(config.retry_config(RetryConfig::disabled()).build()), table }
    }

    pub fn describe(&self, name: &TableName) -> Result<TableMetadata> {
        let request = (self.client.get_table_metadata().catalog_name(name.catalog.unwrap_or("AwsDataCatalog")))
            .database_name(name.database)
            .table_name(name.table)
            .set_work_group(self.table.workgroup.clone());
        send(async || request.clone().send().await)?.table_metadata.context("the reply was empty")
    }

    /// Runs a query to its end, and again if Athena says that its failure may pass. The result may still be a failure.
    pub fn execute(&self, sql: &str) -> Result<QueryExecution> {
        for _ in 1..MOST_RUNS {
            let execution = self.execute_once(sql)?;
            let is_worth_another_run = failure(&execution).is_some() && is_retryable(&execution);
            if !is_worth_another_run {
                return Ok(execution);
            }
        }
        self.execute_once(sql)
    }

    fn execute_once(&self, sql: &str) -> Result<QueryExecution> {
        // With one token for every attempt, a lost reply does not start a second query.
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|cause| anyhow::anyhow!("no random numbers: {cause}"))?;
        let output = self.table.output_location.as_ref().map(|to| ResultConfiguration::builder().output_location(to));
        let start = (self.client.start_query_execution().query_string(sql))
            .client_request_token(format!("{:032x}", u128::from_ne_bytes(token)))
            .set_work_group(self.table.workgroup.clone())
            .set_result_configuration(output.map(|it| it.build()));
        // While this lives, Ctrl-C only makes `wait_for` fail, so that the query is cancelled before the exit.
        let _signal_guard = SignalGuard::start();
        let started = send(async || start.clone().send().await).context("Athena refused the query")?;
        let id = started.query_execution_id.context("Athena gave the query no id")?;
        // A query left running goes on costing money.
        self.wait_for(&id).map_err(|cause| cause.context(self.cancel(&id)))
    }

    /// Stops a query, and gives a message that says whether that worked.
    fn cancel(&self, id: &str) -> String {
        match send(async || self.client.stop_query_execution().query_execution_id(id).send().await) {
            Ok(_) => format!("Athena query {id} was cancelled"),
            Err(error) => format!("Athena query {id} could not be cancelled ({error:#})"),
        }
    }

    /// Polls a query, less and less often, until it ends or the process is interrupted.
    fn wait_for(&self, id: &str) -> Result<QueryExecution> {
        let retry_budget = RetryBudget::maximum();
        let mut pause = FIRST_POLL;
        loop {
            let execution = self.poll(id, &retry_budget)?;
            let state = execution.status().and_then(|it| it.state());
            if !matches!(state, Some(QueryExecutionState::Queued | QueryExecutionState::Running)) {
                return Ok(execution);
            }
            interrupt::sleep_unless_interrupted(pause)?;
            pause = LONGEST_POLL.min(pause * 3 / 2);
        }
    }

    /// Asks for a query's present state. Transient errors are retried, unless the process is interrupted.
    fn poll(&self, id: &str, retry_budget: &RetryBudget) -> Result<QueryExecution> {
        let request = || block_on(self.client.get_query_execution().query_execution_id(id).send()).map_err(Box::new);
        let reply = retry_budget.send(request, |error| {
            if interrupt::check().is_err() {
                return None;
            }
            match transient_error(error)? {
                // The query is being paid for, so a brief error counts as a slow-down, which is retried for longer.
                TransientError::Intermittent => Some(TransientError::SlowDown(None)),
                slow_down => Some(slow_down),
            }
        });
        // An interruption is reported in place of the error whose retries it ended.
        interrupt::check()?;
        let output = reply.map_err(|it| describe_error(*it))?;
        output.query_execution.context("Athena no longer knows it")
    }

    /// The result as CSV, in a temporary file. Its header is the first row of the first page.
    pub fn page_through(&self, id: &str) -> Result<File> {
        let mut csv = csv::Writer::from_writer(tempfile::tempfile()?);
        let mut token = None;
        loop {
            let request = self.client.get_query_results().query_execution_id(id).set_next_token(token);
            let page = send(async || request.clone().send().await).context("cannot fetch Athena's result")?;
            for row in page.result_set().map(|set| set.rows()).unwrap_or_default() {
                csv.write_record(row.data().iter().map(|datum| datum.var_char_value().unwrap_or("")))?;
            }
            token = page.next_token;
            if token.is_none() {
                return Ok(csv.into_inner()?);
            }
        }
    }
}
