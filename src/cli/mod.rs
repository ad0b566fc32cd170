//! The command line: the only module that prints, or decides what "now" is.

mod analyze;
mod args;
mod athena;
mod calls;
mod config;
mod console;
mod context;
mod cost;
mod diff;
mod diff_runs;
mod exit_status;
mod explain;
mod findings;
mod ingest;
mod init;
mod job;
mod limits;
mod run;
mod sql;
mod store;
mod top;
mod verbose;
mod waste;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory, Parser, Subcommand};

use console::Console;
use context::Context;
use exit_status::{ExitStatus, FAILED};

/// Tells who is burning a cloud account's API calls, and whether that is a bug
#[derive(Parser)]
#[command(name = "apihog", version, max_term_width = 100, after_help = HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: args::Global,
}

const HELP: &str = "\
Example:
  apihog analyze data/agents-and-events-2019-03-21.csv --out report

With no logs at hand, `apihog sample > sample.csv` writes the export that the examples use.

Exit codes: 0 done; 1 findings at the --fail-on level, or growth past --fail-on-growth; 2 could not do the job; 3 done, but some input was unreadable or stale.";

#[derive(Subcommand)]
enum Command {
    Analyze(analyze::Args),
    Ingest(ingest::Args),
    Waste(waste::Args),
    Top(top::Args),
    Explain(explain::Args),
    Calls(calls::Args),
    Diff(diff::Args),
    Limits(limits::Args),
    Cost(cost::Args),
    Sql(sql::Args),
    Init(init::Args),
    Run(run::Args),
    Watch(watch::Args),
    Findings(findings::Args),
    Athena(athena::Args),
    Store(store::Args),
    /// Print a sample export that has a runaway in it; it is partly synthetic
    #[command(after_help = "Example:\n  apihog sample")]
    Sample,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  apihog completions bash")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man {
        folder: PathBuf,
    },
}

/// Runs the `apihog` command with the process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--redact") => {
            print_redacted(&error);
            return ExitCode::from(FAILED);
        }
        Err(other) => other.exit(),
    };
    crate::allocator::keep_buffers();
    let mut console = Console::new(global.color, global.quiet, global.verbose);
    match dispatch(command, global, &mut console) {
        Ok(exit_status) => ExitCode::from(exit_status as u8),
        Err(error) => {
            console.error(&error);
            ExitCode::from(FAILED)
        }
    }
}

/// Prints a usage error under `--redact`. clap's message quotes the arguments, so if there is no key to redact it with,
/// only the kind of error is printed.
fn print_redacted(error: &clap::Error) {
    let (quiet, verbose) = (false, false);
    let mut console = Console::new(clap::ColorChoice::Never, quiet, verbose);
    console.redactor = context::redactor().unwrap_or_default();
    let text = if console.redactor.is_on() { error.to_string() } else { format!("error: {}", error.kind()) };
    text.lines().for_each(|line| console.say(line));
}

fn dispatch(command: Command, global: args::Global, console: &mut Console) -> Result<ExitStatus> {
    let is_job = matches!(command, Command::Run(_) | Command::Watch(_));
    match command {
        // These need no config, and a broken one must not stop them.
        Command::Init(args) => init::run(args, &global, console),
        Command::Sample => {
            console.print(include_str!("../../data/agents-and-events-2019-03-21.csv")).map(|()| ExitStatus::Done)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "apihog", &mut script);
            console.print(&String::from_utf8(script)?).map(|()| ExitStatus::Done)
        }
        Command::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write to {}", folder.display()))
            .map(|()| ExitStatus::Done),
        Command::Analyze(args) => analyze::run(args, &Context::new(global, is_job, console)?),
        Command::Ingest(args) => ingest::run(args, &Context::new(global, is_job, console)?),
        Command::Waste(args) => waste::run(args, &Context::new(global, is_job, console)?),
        Command::Top(args) => top::run(args, &Context::new(global, is_job, console)?),
        Command::Explain(args) => explain::run(args, &Context::new(global, is_job, console)?),
        Command::Calls(args) => calls::run(args, &Context::new(global, is_job, console)?),
        Command::Diff(args) => diff::run(args, &Context::new(global, is_job, console)?),
        Command::Limits(args) => limits::run(args, &Context::new(global, is_job, console)?),
        Command::Cost(args) => cost::run(args, &Context::new(global, is_job, console)?),
        Command::Sql(args) => sql::run(args, &Context::new(global, is_job, console)?),
        Command::Run(args) => run::run(args, &Context::new(global, is_job, console)?),
        Command::Watch(args) => watch::run(args, &Context::new(global, is_job, console)?),
        Command::Findings(args) => findings::run(args, &Context::new(global, is_job, console)?),
        Command::Athena(args) => athena::run(args, &Context::new(global, is_job, console)?),
        Command::Store(args) => store::run(args, &Context::new(global, is_job, console)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }
}
