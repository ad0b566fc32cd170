//! `apihog watch`.

use std::time::Instant;

use anyhow::Result;

use super::console::Console;
use super::context::Context;
use super::exit_status::ExitStatus;
use super::job::{self, Mode};
use crate::allocator;
use crate::job::{Analyzer, Job, Pass, PassCache, Warning};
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
    allocator::limit_cached_memory();
    let mut cache = PassCache::default();
    let mut warned = Warned::default();
    loop {
        let began = Instant::now();
        analyzer.now = context.clock();
        let warnings = match job.pass(&analyzer, &mut cache) {
            Ok(pass) => {
                say_what_was_done(&pass, console);
                let warnings = pass.warnings();
                // The pass has printed its changes, and some are also warnings, such as a stale source.
                warned.skip_printed_changes(&warnings, &pass, &analyzer.redactor);
                warnings
            }
            Err(cause) => {
                // A pass trims the caches at the end of its analysis, which this pass may not have reached.
                analyzer.evict_unused_from_caches();
                let text = format!("the pass did not finish: {cause:#}");
                vec![Warning { key: text.clone(), text }]
            }
        };
        warned.warn_of_new(warnings, console);
        allocator::release_free_memory();
        if interrupt::sleep_unless_interrupted(every.duration().saturating_sub(began.elapsed())).is_err() {
            return Ok(ExitStatus::Done);
        }
    }
}

/// The warnings that the user has seen, so that a lasting problem is reported once.
#[derive(Default)]
struct Warned {
    keys: Vec<String>,
}

impl Warned {
    /// Marks as seen each warning whose text the pass has already printed as a change.
    fn skip_printed_changes(&mut self, warnings: &[Warning], pass: &Pass, redactor: &Redactor) {
        for Warning { key, text } in warnings {
            if pass.has_printed(text, redactor) {
                self.keys.push(key.clone());
            }
        }
    }

    /// Prints the warnings that the user has not seen. Only these `warnings` are then remembered, so a problem that
    /// ends and comes back is reported again.
    fn warn_of_new(&mut self, warnings: Vec<Warning>, console: &Console) {
        let new = warnings.iter().filter(|warning| !self.keys.contains(&warning.key));
        let texts: Vec<String> = new.map(|warning| warning.text.clone()).collect();
        console.warn_all(&texts);
        self.keys = warnings.into_iter().map(|warning| warning.key).collect();
    }
}

fn say_what_was_done(pass: &Pass, console: &Console) {
    for (name, tally) in pass.tallies.iter().filter(|(_, tally)| tally.stored > 0) {
        console.say(&format!("source {name}: {}", tally.to_string().replace('\n', "; ")));
    }
    job::say_pruned_and_written(pass, console);
}
