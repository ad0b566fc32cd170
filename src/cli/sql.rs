//! `apihog sql`.

use anyhow::Result;

use super::args::{Format, Inputs, View};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::aggregate::Query;

const HELP: &str = "\
The table `calls` has time (UTC), id, calls, and the dimensions that `top --by` takes, but for log_id and also_logged. A row of counts stands for `calls` calls, so use sum(calls), not count(*).

Example:
  apihog sql 'SELECT caller, sum(calls) FROM calls GROUP BY caller' data/*-21.csv";

/// Query the calls with SQL
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A SELECT from the table `calls`, in polars' dialect
    query: String,
    /// How to print the rows
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    let query = Query::new(&args.query)?;
    let (listing, exit_status) = context.with_analyzer(&args.inputs, &args.view, |analyzer| analyzer.sql(&query))?;
    context.console.print_listing(args.format, listing).map(|()| exit_status)
}
