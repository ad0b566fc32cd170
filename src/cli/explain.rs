//! `apihog explain`.

use anyhow::Result;

use super::args::{Format, Inputs, View};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::job::{AlertState, Explained};
use crate::report::findings::RecordedFinding;

/// Show what sets a finding's or a caller's traffic apart from its peers and its past
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog explain terraform data/agents-and-events-2019-03-21.csv")]
pub struct Args {
    /// A finding's id, which may be any that a run has announced, or a caller, principal, session or address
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

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    args.inputs.want_history();
    let console = context.console;
    let (explained, exit_status) = context.with_analyzer(&args.inputs, &args.view, |mut analyzer| {
        let alert_state = AlertState::read(analyzer.store)?.unwrap_or_default();
        let announced = alert_state.find(&args.subject);
        context.redact_to_match_alerts(&mut analyzer, announced.is_some_and(|it| it.is_redacted()))?;
        analyzer.explain(&args.subject, announced, context.config.athena_table().map(|it| it.table.as_str()))
    })?;
    match &explained {
        Explained::Calls(explanation) => console.print_as(args.format, &**explanation, usize::MAX)?,
        Explained::Announced(digest) => console.print_as(args.format, &RecordedFinding(digest), usize::MAX)?,
    }
    Ok(exit_status)
}
