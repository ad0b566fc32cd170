//! `apihog sql`.

use anyhow::Result;

use super::args::{Format, Inputs, View};
use super::{Context, Ending};
use crate::aggregate::Query;
use crate::report;

const HELP: &str = "\
The table `calls` has time (UTC), id, calls, and every name that `top --by` takes. A row of counts stands for `calls` calls, so use sum(calls), not count(*).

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

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (query, opened) = (Query::new(&args.query)?, context.open(&args.inputs, &args.view)?);
    let study = context.study(&opened, &args.inputs, &args.view)?;
    let (rows, notes, dataset) = study.sql(&query)?;
    context.tell(&opened);
    let notes = [dataset.notes.clone(), dataset.gaps().into_iter().collect(), notes].concat();
    context.console.print_table(args.format, &report::describe_window(dataset.scope.window), &rows, &notes)?;
    Ok(opened.ending())
}
