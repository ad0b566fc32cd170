//! `apihog findings`.

use anyhow::Result;

use super::args::{Aws, Format, Inputs, View, row_limit};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::job::AlertState;
use crate::model::Moment;

/// List the findings that are open, new and fixed, and the callers that changed most
#[derive(clap::Args)]
#[command(
    after_help = "As Markdown, it is a weekly digest that fits a page.\n\nExample:\n  apihog findings --config data/apihog.toml --format markdown"
)]
pub struct Args {
    /// A length back from the end of the newest data, or a time
    #[arg(long, default_value = "7d", value_name = "LENGTH|TIME")]
    since: Moment,
    /// Only the findings and movers that have such calls, such as 'team=payments'; may be repeated
    #[arg(long = "where", value_name = "NAME=GLOB")]
    conditions: Vec<String>,
    /// How to print the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// How many lines of each section to print as text or Markdown; 0 is all
    #[arg(long, default_value_t = 5, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    aws: Aws,
}

pub fn run(Args { since, conditions, format, limit, aws }: Args, context: &Context) -> Result<ExitStatus> {
    let inputs = Inputs { aws, ..Inputs::default() };
    let view = View { since: Some(since), until: None, conditions };
    let (found, exit_status) = context.with_analyzer(&inputs, &view, |mut analyzer| {
        let alert_state = AlertState::read(analyzer.store)?;
        context.redact_to_match_alerts(&mut analyzer, alert_state.as_ref().is_some_and(AlertState::has_redacted))?;
        analyzer.digest(alert_state)
    })?;
    context.console.print_as(format, &found, row_limit(limit))?;
    Ok(exit_status)
}
