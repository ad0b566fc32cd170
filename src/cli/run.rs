//! `apihog run`.

use anyhow::{Result, ensure};

use super::args::FailOn;
use super::console::Console;
use super::context::Context;
use super::exit_status::ExitStatus;
use super::job::{self, Mode};
use crate::job::{Analyzer, Dispatcher, Job, Pass, PassCache, Route};
use crate::notify::Links;
use crate::report::{escape, notices};

/// The nightly job, from apihog.toml: ingest what is new, analyse, write the reports, notify
#[derive(clap::Args)]
#[command(
    after_help = "It prints a line for each change, and nothing to stdout when there is none.\n\nExample:\n  apihog run --config data/apihog.toml --now 2019-03-25T06:00:00Z"
)]
pub struct Args {
    /// Exit with 1 if there is a finding this bad or worse
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
    /// Show which notices would be sent, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Only send each route a test message, and say what it answered
    #[arg(long, conflicts_with_all = ["dry_run", "fail_on"])]
    test_notify: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    if args.test_notify {
        return test_routes(context);
    }
    let mode = if args.dry_run { Mode::DryRun } else { Mode::Once };
    job::with_job(context, mode, |job, analyzer| run_pass(&args, job, &analyzer, context.console))
}

fn run_pass(args: &Args, job: &Job, analyzer: &Analyzer, console: &Console) -> Result<ExitStatus> {
    let mut cache = PassCache::default();
    let pass =
        if args.dry_run { dry_run_pass(job, analyzer, &mut cache, console)? } else { job.pass(analyzer, &mut cache)? };
    for (name, tally) in &pass.tallies {
        console.say(&format!("source {name}:"));
        console.warnings_and_tally(tally);
    }
    console.warn_all(&pass.problems_to_warn_of(&analyzer.redactor));
    console.warn_all(&pass.unmatched);
    job::say_pruned_and_written(&pass, console);
    if args.fail_on.is_some_and(|level| level.is_met(cache.findings())) {
        return Ok(ExitStatus::Findings);
    }
    Ok(if pass.problems.is_empty() { ExitStatus::Done } else { ExitStatus::Incomplete })
}

fn test_routes(context: &Context) -> Result<ExitStatus> {
    let routes = context.config.routes();
    let clock = || context.clock();
    ensure!(!routes.is_empty(), "there is nobody to notify, as the config has neither [notify] nor a [[route]]");
    let dispatcher = Dispatcher { env_var: &job::env_var, is_watching: false, clock: &clock };
    dispatcher.check_routing_keys(&routes)?;
    let links = Links { web: None, location: "none, as this is a test".into() };
    let mut exit_status = ExitStatus::Done;
    for route in Route::distinct(&routes) {
        let answer = match dispatcher.test(route, &links) {
            Ok(status) => format!("took the test message: HTTP status {status}"),
            Err(cause) => {
                exit_status = ExitStatus::Incomplete;
                format!("did not take the test message: {cause:#}")
            }
        };
        context.console.print(&(escape::plain(&format!("{} {answer}", route.name())) + "\n"))?;
    }
    Ok(exit_status)
}

/// `--dry-run`: makes a pass that changes nothing, and prints what each route would be sent.
fn dry_run_pass(job: &Job, analyzer: &Analyzer, cache: &mut PassCache, console: &Console) -> Result<Pass> {
    let (pass, outboxes) = job.dry_run_pass(analyzer, cache)?;
    if outboxes.is_empty() {
        console.note("nobody would be told, as the config has neither [notify] nor a [[route]]");
    }
    for (name, notices) in outboxes {
        let routes = job.routes.iter().filter(|route| route.name() == name && !route.filter.is_empty());
        let filters: Vec<String> = routes.map(|route| route.filter.to_string()).collect();
        // An outbox may hold what a run that did not redact has left there.
        console.print(&analyzer.redactor.apply(&notices::would_be_sent(&name, &filters, &notices)))?;
    }
    Ok(pass)
}
