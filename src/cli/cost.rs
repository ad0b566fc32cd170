//! `apihog cost`.

use anyhow::Result;

use super::args::{Format, Inputs, View, row_limit};
use super::context::Context;
use super::exit_status::ExitStatus;

/// Estimate what the calls cost, by caller, operation and team
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog cost data/agents-and-events-2019-03-21.csv")]
pub struct Args {
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many rows of each table to print as text or Markdown; 0 is all
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    args.inputs.want_history();
    let (bill, exit_status) = context.with_analyzer(&args.inputs, &args.view, |analyzer| analyzer.bill())?;
    context.console.print_as(args.format, &bill, row_limit(args.limit))?;
    Ok(exit_status)
}
