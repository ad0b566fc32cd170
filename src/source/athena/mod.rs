//! Counts in Athena, with the SQL in `queries/`, and hands back the result as an input.

mod date_format;
mod query;
mod schema;
mod service;

use anyhow::{Result, bail};
use aws_sdk_athena::types::{EncryptionOption, QueryExecution};

pub use query::{AthenaQuery, TrailTable};

use super::{Input, InputLocation};
use crate::blob::Access;
use crate::blob::s3::{S3Bucket, split_url};
use crate::model::Time;
use crate::words;
use schema::{OPTIONAL_COLUMNS, TableSchema};
use service::{Athena, failure};

pub struct AthenaResult {
    pub input: Input,
    /// The query's id and the bytes that it scanned, which are what Athena charges for.
    pub cost: String,
}

impl AthenaQuery<'_> {
    /// The query's SQL for a table of the usual layout, without asking Athena.
    pub fn sql(&self, warn: &dyn Fn(&str)) -> Result<String> {
        self.sql_for(&TableSchema::assumed(self.table), warn)
    }

    pub fn run(&self, access: &Access, now: Time, warn: &dyn Fn(&str)) -> Result<AthenaResult> {
        let athena = Athena::connect(self.table, access);
        let execution = self.execute(&athena, warn)?;
        let id = execution.query_execution_id().unwrap_or_default();
        if let Some(reason) = failure(&execution) {
            bail!("Athena query {id} failed: {reason}");
        }
        let location = match readable_result(&execution).and_then(split_url) {
            Some((bucket, key)) => InputLocation::QueryResult(S3Bucket::connect(bucket, access), key.to_owned()),
            None => InputLocation::Spooled(athena.page_through(id)?.into()),
        };
        let input =
            Input { covers: Some(self.window), ..Input::without_metadata(format!("Athena query {id}"), now, location) };
        let bytes_scanned = execution.statistics().and_then(|it| it.data_scanned_in_bytes()).unwrap_or(0) as u64;
        Ok(AthenaResult { input, cost: format!("Athena query {id} scanned {}", words::plural(bytes_scanned, "byte")) })
    }

    /// Runs the query that suits the table's layout, which is assumed if the table cannot be described.
    fn execute(&self, athena: &Athena, warn: &dyn Fn(&str)) -> Result<QueryExecution> {
        let name = self.table.name()?;
        match athena.describe(&name) {
            Ok(metadata) => athena.execute(&self.sql_for(&TableSchema::of(self.table, &metadata), warn)?),
            Err(cause) => {
                let table = &self.table.table;
                warn(&format!(
                    "{table} is assumed to have the usual layout, as athena:GetTableMetadata failed: {cause:#}"
                ));
                self.execute_with_assumed_layout(athena, warn)
            }
        }
    }

    /// Tries the usual layout, and then that of older tables if the query fails for want of a column.
    fn execute_with_assumed_layout(&self, athena: &Athena, warn: &dyn Fn(&str)) -> Result<QueryExecution> {
        let usual = TableSchema::assumed(self.table);
        let execution = athena.execute(&self.sql_for(&usual, warn)?)?;
        let lacks_a_column = failure(&execution).is_some_and(names_optional_column);
        if !lacks_a_column {
            return Ok(execution);
        }
        let older = TableSchema { missing_columns: OPTIONAL_COLUMNS.into(), ..usual };
        let ignore_warning = |_: &str| ();
        athena.execute(&self.sql_for(&older, &ignore_warning)?)
    }

    fn sql_for(&self, schema: &TableSchema, warn: &dyn Fn(&str)) -> Result<String> {
        let days = schema.days(self.window);
        if days.is_none() {
            warn(&format!(
                "{} has no partition by date, so each query scans the whole table, and Athena charges for all of it",
                self.table.table
            ));
        }
        if schema.missing_columns.contains(&"addendum") {
            warn(&format!(
                "{} has no column `addendum`, so a call that CloudTrail later corrects counts twice; add that column",
                self.table.table
            ));
        }
        let conditions: Vec<String> = days.into_iter().chain(schema.accounts(&self.table.accounts)).collect();
        let partitions = if conditions.is_empty() { "TRUE".into() } else { conditions.join(" AND ") };
        self.fill(&partitions, &schema.missing_columns)
    }
}

fn names_optional_column(reason: &str) -> bool {
    let reason = reason.to_lowercase();
    OPTIONAL_COLUMNS.into_iter().any(|column| reason.contains(column))
}

/// The URL of the result in S3, which the workgroup may have chosen. `None` if the workgroup keeps the result itself,
/// or encrypts it so that only Athena reads it.
fn readable_result(execution: &QueryExecution) -> Option<&str> {
    let result = execution.result_configuration()?;
    let encryption = result.encryption_configuration();
    if encryption.is_some_and(|it| it.encryption_option == EncryptionOption::CseKms) {
        return None;
    }
    result.output_location()
}
