//! `apihog ingest`.

use anyhow::{Result, ensure};

use super::args::{Format, Inputs};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::ingest::Tally;
use crate::model::report::Table;
use crate::model::{Moment, Time};
use crate::report;
use crate::source::TimeBounds;

/// Read logs and exports into the store; what is there already is skipped
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog ingest data/agents-and-events-2019-03-21.csv")]
pub struct Args {
    /// Of a trail in S3, list only the days from this time, or this length back from its newest day. Of cloudtrail://
    /// or a log group, read no further back [default for a log group: 1h]
    #[arg(long, value_name = "LENGTH|TIME")]
    since: Option<Moment>,
    /// Of a trail in S3, list only up to this time, and three days more for late delivery
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// Also print the tally to stdout, in a format other than text
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    ensure!(
        !args.inputs.locations.is_empty(),
        "give an INPUT: a file, a folder, a glob, -, s3://bucket/prefix, an https:// URL, cloudtrail://REGION or eks://REGION/CLUSTER"
    );
    let found = context.find(&args.inputs, TimeBounds { since: args.since, until: args.until, history: 0 })?;
    let store = context.store_for_writing(&args.inputs.aws.access())?;
    finish(context.ingest(&store, found, &args.inputs.settings())?, args.format, context)
}

/// Reports an ingest's tally on stderr and, unless `format` is text, on stdout too.
pub fn finish(mut tally: Tally, format: Format, context: &Context) -> Result<ExitStatus> {
    let console = context.console;
    console.warnings_and_tally(&tally);
    tally.input_notes.iter().for_each(|note| console.note(note));
    tally.warnings = tally.warnings.iter().map(|warning| console.redactor.apply(warning)).collect();
    let row =
        serde_json::json!([tally.read, tally.stored, tally.duplicate, tally.not_a_call, tally.rejected, tally.calls]);
    let rows = Table::new(&["read", "stored", "duplicate", "not_a_call", "rejected", "calls"], [row]);
    console.print(&match format {
        Format::Text => String::new(),
        Format::Json => report::json(&tally)?,
        Format::Csv => report::table::csv(&rows)?,
        Format::Markdown => report::table::markdown(&rows),
    })?;
    Ok(if tally.files_unreadable > 0 { ExitStatus::Incomplete } else { ExitStatus::Done })
}
