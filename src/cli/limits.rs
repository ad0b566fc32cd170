//! `apihog limits`.

use anyhow::Result;

use super::args::{Format, Inputs, Out, View, row_limit};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::report::bundle;

/// Show how near each rate limit is, who uses it, and when it fills
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog limits data/agents-and-events-2019-03-21.csv")]
pub struct Args {
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many limits to list as text or Markdown; 0 is all
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    args.inputs.want_history();
    // A bucket is measured by all its calls, whichever of them `--where` picks.
    let opened = context.open(&args.inputs, &args.view.unfiltered())?;
    let (usage, exit_status) =
        context.with_analyzer_on(&opened, &args.inputs, &args.view, |analyzer| analyzer.usage())?;
    context.console.print_as(args.format, &usage, row_limit(args.limit))?;
    context.write(&args.out, &args.inputs, || bundle::limits(&usage, args.out.svg))?;
    Ok(exit_status)
}
