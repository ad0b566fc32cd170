//! `apihog analyze`.

use anyhow::Result;
use clap::ValueEnum;

use super::args::{FailOn, Inputs, Out, View};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::job::Analyzer;
use crate::model::report::Report;
use crate::model::{Finding, Set};
use crate::report::{
    self, Style, analyze_json, analyze_markdown, analyze_text, bundle, labels, leaderboard, metrics, table,
};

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

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    args.inputs.want_history();
    let console = context.console;
    let (output, exit_status) =
        context.with_analyzer(&args.inputs, &args.view, |analyzer| analyze(&analyzer, &args, console.style))?;
    let Output { report, printed, config_warnings } = output;
    console.warn_all(&config_warnings);
    if args.fail_on.is_some() && report.accounts.is_empty() {
        console.warn("--fail-on had no calls to judge");
    }
    // These formats have no room for the window and the notes, which therefore go to stderr.
    if matches!(args.format, Format::Csv | Format::Tally | Format::Prometheus) {
        console.say(&labels::window(report.window));
        report.notes.iter().for_each(|note| console.note(note));
    }
    console.print(&printed)?;
    context.write(&args.out, &args.inputs, || bundle::analysis(&report, args.out.svg, &Set::default()))?;
    let fails = args.fail_on.is_some_and(|level| level.is_met(&report.findings));
    Ok(if fails { ExitStatus::Findings } else { exit_status })
}

struct Output {
    report: Report,
    /// The report in the format that was asked for.
    printed: String,
    /// Warnings about the config's entries that match nothing.
    config_warnings: Vec<String>,
}

fn analyze(analyzer: &Analyzer, args: &Args, style: Style) -> Result<Output> {
    let dataset = analyzer.load_for_detection()?;
    let mut analysis = analyzer.analyze(&dataset)?;
    analysis.adopt_announced_ids()?;
    let writes_html_report = args.out.out.is_some();
    let report = analysis.report(writes_html_report)?;
    let printed = render(&report, args, analyzer, style)?;
    Ok(Output { report, printed, config_warnings: analysis.unmatched })
}

fn render(report: &Report, args: &Args, analyzer: &Analyzer, style: Style) -> Result<String> {
    let explain_command = |finding: &Finding| analyzer.redactor.apply(&analyzer.reproduce_args.explain(finding));
    Ok(match args.format {
        Format::Text => analyze_text::render(report, style, args.limit, &explain_command),
        Format::Json => report::json(&analyze_json::report(report))?,
        Format::Csv => table::csv(&leaderboard::rows(report))?,
        Format::Markdown => analyze_markdown::render(report, &Set::default()),
        Format::Tally => leaderboard::tally(report),
        Format::Prometheus => metrics::render(report, &analyzer.health(report.open_findings(), &[])?),
    })
}
