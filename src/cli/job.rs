//! What `run` and `watch` share: the job as the config describes it.

use anyhow::{Result, ensure};

use super::args::{Inputs, View};
use super::console::Console;
use super::context::{Context, OpenedStore};
use super::exit_status::ExitStatus;
use crate::blob::{self, Access};
use crate::ingest::Tally;
use crate::job::{Analyzer, Dispatcher, Job, Pass, WatchCache};
use crate::model::Moment;
use crate::report::notices;
use crate::store::{Pruning, Store};
use crate::words;

const DEFAULT_REPORTS: &str = "reports";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Once,
    DryRun,
    Watch,
}

pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Builds the job and its analyzer from the config, and runs `work` on them.
pub fn with_job(
    context: &Context,
    mode: Mode,
    work: impl FnOnce(&Job, Analyzer) -> Result<ExitStatus>,
) -> Result<ExitStatus> {
    let config = &context.config;
    let console = context.console;
    let is_watching = mode == Mode::Watch;
    let mut sources = config.sources()?;
    let routes = config.routes();
    ensure!(
        !sources.is_empty(),
        "there is no [[source]] to read; put one in apihog.toml, or name a config with --config"
    );
    let clock = || context.clock();
    let dispatcher = Dispatcher { env_var: &env_var, is_watching, clock: &clock };
    dispatcher.check_routing_keys(&routes)?;
    if mode == Mode::DryRun {
        sources.iter_mut().for_each(|source| source.make_read_only(console));
    } else if let Some(notify) = routes.iter().find(|route| route.is_notify_table()) {
        // If the variable of `[notify]` is not set, fail before any work is done.
        dispatcher.secrets(notify)?;
    }

    let opened = open_store(context, mode)?;
    let reports_location = config.resolve(config.run.reports.as_deref().unwrap_or(DEFAULT_REPORTS));
    let reports = blob::open(&reports_location, &config.aws, None)?;
    let job = Job {
        sources,
        reports: &*reports,
        reports_url: config.run.reports_url.clone(),
        with_svg: config.run.svg,
        routes,
        dispatcher,
        keep_calls: config.retention.calls,
        keep_rollups: config.retention.rollups,
        is_watching,
        progress: console,
        print_changes: &|changes| console.print(&notices::lines("", changes)),
    };
    let view = View { since: config.run.since.map(Moment::Ago), ..View::default() };
    let mut analyzer = context.analyzer(&opened, &Inputs::default(), &view)?;
    if is_watching {
        analyzer.watch_cache = Some(WatchCache::default());
    }
    work(&job, analyzer)
}

fn open_store(context: &Context, mode: Mode) -> Result<OpenedStore> {
    let access = Access::default();
    let store = match mode {
        Mode::Once => context.store(&access, Store::open_or_create)?,
        Mode::DryRun => context.store(&access, Store::open_for_dry_run)?,
        Mode::Watch => context.store(&access, Store::open_or_create)?.with_memory_cache(),
    };
    Ok(OpenedStore { store, tally: Tally::default() })
}

/// Says what was pruned and written.
pub fn say_pruned_and_written(pass: &Pass, console: &Console) {
    if let Some(pruning) = &pass.pruning
        && pruning.files > 0
    {
        console.say(&describe_pruning(pruning));
    }
    if let Some(location) = &pass.written {
        console.say(&format!("wrote {location}"));
    }
}

fn describe_pruning(pruning: &Pruning) -> String {
    let mut pruned = Vec::new();
    if let Some(time) = pruning.calls_before {
        pruned.push(format!("single calls from before {}", time.date()));
    }
    if let Some(time) = pruning.rollups_before {
        pruned.push(format!("everything from before {}", time.date()));
    }
    let files = words::plural(pruning.files as u64, "file");
    let bytes = words::plural(pruning.bytes, "byte");
    format!("pruned {}: {files}, {bytes}", pruned.join(", and "))
}
