//! `apihog waste`.

use anyhow::Result;

use super::args::{Format, Inputs, Out, View, row_limit};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::report::bundle;

/// List the avoidable calls, most first, each with its fix and what that saves
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog waste data/shop-trail.json.gz --out report")]
pub struct Args {
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many fixes to list; 0 is all
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    let limit = row_limit(args.limit);
    let (report, exit_status) = context.with_analyzer(&args.inputs, &args.view, |analyzer| analyzer.waste())?;
    context.console.print_as(args.format, &report, limit)?;
    context.write(&args.out, &args.inputs, || bundle::waste(&report, limit, args.out.svg))?;
    Ok(exit_status)
}
