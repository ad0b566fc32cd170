//! `apihog store info`, `verify` and `prune`.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{Aws, Format};
use super::config::Keep;
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::model::Retention;
use crate::model::report::Table;
use crate::report::{self, table};
use crate::store::Store;
use crate::words;

/// Look at, check or prune the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog store info")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct Common {
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    aws: Aws,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say what the store holds
    #[command(after_help = "Example:\n  apihog store info")]
    Info(Common),
    /// Read every file and check it; exits with 2 if any is damaged
    #[command(after_help = "Example:\n  apihog store verify")]
    Verify(Common),
    /// Delete old calls, and older rollups; pruned days are not ingested again
    #[command(after_help = "Example:\n  apihog store prune --keep-calls 90d --keep-rollups 400d --dry-run")]
    Prune {
        /// How long to keep events [default: the config's retention.calls]
        #[arg(long, value_name = "LENGTH")]
        keep_calls: Option<Retention>,
        /// How long to keep hourly rollups and exports of counts [default: the config's retention.rollups, else for ever]
        #[arg(long, value_name = "LENGTH")]
        keep_rollups: Option<Retention>,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        common: Common,
    },
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    match args.action {
        Action::Info(common) => print(&open(&common, context)?.info()?, common.format, context)?,
        Action::Verify(common) => verify(&common, context)?,
        Action::Prune { keep_calls, keep_rollups, dry_run, common } => {
            let configured = &context.config.retention;
            let keep = Keep { calls: keep_calls.or(configured.calls), rollups: keep_rollups.or(configured.rollups) };
            prune(&keep, dry_run, &common, context)?;
        }
    }
    Ok(ExitStatus::Done)
}

fn open(common: &Common, context: &Context) -> Result<Store> {
    context.store(&common.aws.access(), Store::open)
}

fn verify(common: &Common, context: &Context) -> Result<()> {
    let verification = open(common, context)?.verify()?;
    context.console.warn_all(&verification.problems);
    print(&verification, common.format, context)?;
    let problems = words::plural(verification.problems.len() as u64, "problem");
    ensure!(
        verification.problems.is_empty(),
        "the store has {problems}; delete the files named and its ledger folder, then ingest again"
    );
    Ok(())
}

fn prune(keep: &Keep, dry_run: bool, common: &Common, context: &Context) -> Result<()> {
    let calls_before = keep.calls.map(|Retention(length)| context.now - length);
    let rollups_before = keep.rollups.map(|Retention(length)| context.now - length);
    ensure!(
        calls_before.is_some() || rollups_before.is_some(),
        "say what to keep, with --keep-calls and --keep-rollups or [retention] in the config"
    );
    if let (Some(calls_before), Some(rollups_before)) = (calls_before, rollups_before) {
        ensure!(rollups_before <= calls_before, "rollups must be kept at least as long as calls");
    }
    print(&open(common, context)?.prune(calls_before, rollups_before, dry_run)?, common.format, context)
}

/// A JSON value as the text of a table's cell. The only objects in these results are windows.
fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(cell_text).collect::<Vec<_>>().join(", "),
        Value::Object(window) => window.values().map(cell_text).collect::<Vec<_>>().join(" to "),
        other => other.to_string(),
    }
}

fn redact(value: &mut Value, context: &Context) {
    match value {
        Value::String(text) => *text = context.console.redactor.apply(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, context)),
        Value::Object(members) => members.values_mut().for_each(|member| redact(member, context)),
        _ => {}
    }
}

/// Prints `result` as JSON, or as a table with a row for each field.
fn print(result: &impl Serialize, format: Format, context: &Context) -> Result<()> {
    let mut result = serde_json::to_value(result)?;
    redact(&mut result, context);
    let rows = Table::new(
        &["name", "value"],
        result.as_object().into_iter().flatten().map(|(name, value)| json!([name, cell_text(value)])),
    );
    context.console.print(&match format {
        Format::Text => table::text(&rows, context.console.style),
        Format::Json => report::json(&result)?,
        Format::Csv => table::csv(&rows)?,
        Format::Markdown => table::markdown(&rows),
    })
}
