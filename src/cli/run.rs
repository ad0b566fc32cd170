//! `apihog run`.

use anyhow::Result;

use super::args::FailOn;
use super::{Context, Ending, job};
use crate::job::Memory;

/// The nightly job, from apihog.toml: ingest what is new, analyse, write the reports, notify
#[derive(clap::Args)]
#[command(
    after_help = "It prints a line for each change, and nothing to stdout when there is none.\n\nExample:\n  apihog run --config data/apihog.toml --now 2019-03-25T06:00:00Z"
)]
pub struct Args {
    /// Exit with 1 if there is a finding this bad or worse
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    job::with_job(context, false, |job, study| {
        let (console, mut memory) = (context.console, Memory::default());
        let pass = job.pass(&study, &mut memory)?;
        for (name, tally) in &pass.tallies {
            console.say(&format!("source {name}:"));
            console.tally(tally);
        }
        console.warn_all(&pass.troubles);
        console.warn_all(&pass.unmatched);
        job::tell_upkeep(&pass, console);
        Ok(match args.fail_on {
            Some(level) if level.is_met(memory.findings()) => Ending::Findings,
            _ if pass.troubles.is_empty() => Ending::Done,
            _ => Ending::Incomplete,
        })
    })
}
