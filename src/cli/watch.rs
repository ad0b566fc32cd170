//! `apihog watch`.

use std::time::Instant;

use anyhow::Result;

use super::console::Console;
use super::context::Context;
use super::exit_status::ExitStatus;
use super::job::{self, Mode};
use crate::allocator;
use crate::job::{Analyzer, Job, Pass, PassCache};
use crate::model::Period;
use crate::redact::Redactor;
use crate::source::interrupt;
use crate::words;

/// The job of `run`, again and again until it is stopped
#[derive(clap::Args)]
#[command(
    after_help = "It prints a line for each change. It outlives a failing source or webhook, and ends with 0 on SIGTERM or Ctrl-C.\n\nExample:\n  apihog watch --config data/apihog.toml --every 1m"
)]
pub struct Args {
    /// From the start of one pass to the start of the next
    #[arg(long, default_value = "5m", value_name = "LENGTH")]
    every: Period,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    interrupt::exit_zero_on_signal();
    job::with_job(context, Mode::Watch, |job, analyzer| watch(args.every, job, analyzer, context))
}

fn watch(every: Period, job: &Job, mut analyzer: Analyzer, context: &Context) -> Result<ExitStatus> {
    let console = context.console;
    let sources = words::plural(job.sources.len() as u64, "source");
    console.say(&format!("watching {sources}, every {}", words::duration(every.0)));
    allocator::keep_little();
    let mut cache = PassCache::default();
    let mut warned = Warned::default();
    loop {
        let began = Instant::now();
        analyzer.now = context.clock();
        let warnings = match job.pass(&analyzer, &mut cache) {
            Ok(pass) => {
                say_what_was_done(&pass, console);
                let warnings = pass.warnings();
                warned.add_printed(&warnings, &pass, &analyzer.redactor);
                warnings
            }
            Err(cause) => {
                analyzer.forget_unused();
                let text = format!("the pass did not finish: {cause:#}");
                let name = text.clone();
                vec![(name, text)]
            }
        };
        warned.warn_of_new(warnings, console);
        allocator::give_back();
        if interrupt::sleep(every.duration().saturating_sub(began.elapsed())).is_err() {
            return Ok(ExitStatus::Done);
        }
    }
}

/// The warnings that the user has seen, so that a lasting problem is reported once. A warning is a name and a text.
#[derive(Default)]
struct Warned {
    names: Vec<String>,
}

impl Warned {
    /// Marks as seen each warning whose text the pass has already printed as a change.
    fn add_printed(&mut self, warnings: &[(String, String)], pass: &Pass, redactor: &Redactor) {
        for (name, text) in warnings {
            if pass.has_printed(text, redactor) {
                self.names.push(name.clone());
            }
        }
    }

    /// Prints the warnings that the user has not seen. Only these `warnings` are then remembered, so a problem that
    /// ends and comes back is reported again.
    fn warn_of_new(&mut self, warnings: Vec<(String, String)>, console: &Console) {
        let new = warnings.iter().filter(|(name, _)| !self.names.contains(name));
        let texts: Vec<String> = new.map(|(_, text)| text.clone()).collect();
        console.warn_all(&texts);
        self.names = warnings.into_iter().map(|(name, _)| name).collect();
    }
}

fn say_what_was_done(pass: &Pass, console: &Console) {
    for (name, tally) in pass.tallies.iter().filter(|(_, tally)| tally.stored > 0) {
        console.say(&format!("source {name}: {}", tally.to_string().replace('\n', "; ")));
    }
    job::say_pruned_and_written(pass, console);
}
