//! `apihog explain`.

use anyhow::Result;

use super::args::{Format, Inputs, View};
use super::{Context, Ending};
use crate::report::{self, explanation, table};

/// Show what sets a finding's or a caller's traffic apart from its peers and its past
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog explain terraform data/agents-and-events-2019-03-21.csv")]
pub struct Args {
    /// A finding's id, or a caller, principal, session or address
    #[arg(value_name = "FINDING_OR_CALLER")]
    subject: String,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let console = context.console;
    let opened = context.open(&args.inputs, &args.view)?;
    let study = context.study(&opened, &args.inputs, &args.view)?;
    let dataset = study.load_for_detection()?;
    context.tell(&opened);
    let mut explained =
        study.analyze(&dataset)?.explain(&args.subject, context.config.athena_table().map(|it| it.table.as_str()))?;
    explained.drill_down = explained.drill_down.map(|command| console.redacted(&command));
    console.print(&match args.format {
        Format::Text => explanation::text(&explained, console.style),
        Format::Json => report::json(&explanation::document(&explained))?,
        Format::Csv => table::csv(&explanation::rows(&explained))?,
        Format::Markdown => explanation::markdown(&explained),
    })?;
    Ok(opened.ending())
}
