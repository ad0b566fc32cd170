//! `apihog analyze`.

use anyhow::Result;
use clap::ValueEnum;

use super::args::{FailOn, Inputs, Out, View};
use super::{Context, Ending};
use crate::report::{self, bundle, documents, markdown, metrics, table, terminal};

/// Rank the callers, and name any runaway
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog analyze data/agents-and-events-2019-03-21.csv --out report")]
pub struct Args {
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many callers to print as text; 0 is all
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    /// Exit with 1 if there is a finding this bad or worse
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
    Markdown,
    Tally,
    Prometheus,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let console = context.console;
    let opened = context.open(&args.inputs, &args.view)?;
    let study = context.study(&opened, &args.inputs, &args.view)?;
    let dataset = study.load_for_detection()?;
    context.tell(&opened);
    let analysis = study.analyze(&dataset)?;
    console.warn_all(&analysis.unmatched);
    let report = analysis.report()?;
    if args.fail_on.is_some() && report.accounts.is_empty() {
        console.warn("--fail-on had no calls to judge");
    }
    if matches!(args.format, Format::Csv | Format::Tally | Format::Prometheus) {
        console.say(&report::describe_window(report.window));
        report.notes.iter().for_each(|note| console.note(note));
    }
    console.print(&match args.format {
        Format::Text => terminal::render(&report, console.style, args.limit, &|finding| {
            console.redacted(&study.recipe.explain(finding))
        }),
        Format::Json => report::json(&documents::report(&report))?,
        Format::Csv => table::csv(&report::rows(&report))?,
        Format::Markdown => markdown::render(&report, false),
        Format::Tally => report::tally(&report),
        Format::Prometheus => metrics::render(&report, &study.health(report.open_findings(), &[])?),
    })?;
    context.write(&args.out, &args.inputs, || bundle::analysis(&report, args.out.svg))?;
    Ok(if args.fail_on.is_some_and(|level| level.is_met(&report.findings)) {
        Ending::Findings
    } else {
        opened.ending()
    })
}
