//! `apihog diff`.

use anyhow::{Context as _, Result};

use super::args::{Format, Inputs, Out, View, row_limit};
use super::context::Context;
use super::diff_runs::{self, RunsRequest, TwoRuns};
use super::exit_status::ExitStatus;
use crate::job::AlertState;
use crate::model::Time;
use crate::report::bundle;

const DEFAULT_LIMIT: usize = 5;

/// Compare before and after a change, or two runs: did the fix work, or the release make it worse?
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  apihog diff data/agents-and-events-*.csv --at 2019-03-22T12:00:00Z\n\nOr:\n  apihog diff --before data/*-21.csv --after data/*-25.csv --per ec2.CreateVpc"
)]
pub struct Args {
    /// When the change was made
    #[arg(long, value_name = "TIME", required_unless_present_any = ["finding", "before"])]
    at: Option<Time>,
    /// Compare this finding's calls; it may be any that a run has announced
    #[arg(long, value_name = "ID")]
    finding: Option<String>,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many operations to print as text or Markdown; 0 is all [default: 5, or 20 for two runs]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    two_runs: TwoRuns,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    args.inputs.want_history();
    if let (Some(before), Some(after)) = (&args.two_runs.before, &args.two_runs.after) {
        let Args { two_runs, inputs, view, out, format, limit, .. } = &args;
        let request = RunsRequest { before, after, two_runs, inputs, view, out, format: *format, limit: *limit };
        return diff_runs::run(&request, context);
    }
    let (compared, exit_status) = context.with_analyzer(&args.inputs, &args.view, |mut analyzer| {
        let Some(id) = &args.finding else {
            return analyzer.diff(args.at.context("say when the change was made, with --at")?);
        };
        let alert_state = AlertState::read(analyzer.store)?.unwrap_or_default();
        let announced = alert_state.find(id);
        context.redact_to_match_alerts(&mut analyzer, announced.is_some_and(|it| it.is_redacted()))?;
        analyzer.diff_finding(id, alert_state, args.at)
    })?;
    context.console.print_as(args.format, &compared, row_limit(args.limit.unwrap_or(DEFAULT_LIMIT)))?;
    context.write(&args.out, &args.inputs, || bundle::diff(&compared, args.out.svg))?;
    Ok(exit_status)
}
