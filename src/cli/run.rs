//! `apihog run`.

use anyhow::{Context as _, Result, ensure};

use super::args::{FailOn, Inputs, View};
use super::context::Opened;
use super::{Context, Ending};
use crate::blob::{self, Access};
use crate::ingest::Tally;
use crate::job::Nightly;
use crate::model::{Moment, Severity, Time, words};
use crate::report::escape;
use crate::store::Pruning;

const DEFAULT_REPORTS: &str = "reports";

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
    let (config, console) = (&context.config, context.console);
    let sources = config.sources()?;
    ensure!(
        !sources.is_empty(),
        "there is no [[source]] to read; put one in apihog.toml, or name a config with --config"
    );
    let webhook = |variable: &String| {
        std::env::var(variable)
            .ok()
            .filter(|url| !url.is_empty())
            .with_context(|| format!("notify.webhook_env names {variable}, which is not set"))
    };
    let webhook = config.notify.as_ref().map(|notify| webhook(&notify.webhook_env)).transpose()?;
    let opened = Opened { store: context.store(&Access::default(), true)?, tally: Tally::default() };
    let reports =
        blob::open(&config.resolve(config.run.reports.as_deref().unwrap_or(DEFAULT_REPORTS)), &config.aws, None)?;
    let nightly = Nightly {
        sources,
        reports: &*reports,
        with_svg: config.run.svg,
        webhook,
        notify_from: config.notify.as_ref().and_then(|notify| notify.min_severity).unwrap_or(Severity::Warning),
        keep_calls: config.retention.calls,
        keep_rollups: config.retention.rollups,
    };
    let view = View { since: config.run.since.map(Moment::Ago), ..View::default() };
    let night = nightly.run(&context.study(&opened, &Inputs::default(), &view)?, console)?;
    for (name, tally) in &night.tallies {
        console.say(&format!("source {name}:"));
        console.tally(tally);
    }
    night.pruning.iter().filter(|pruning| pruning.files > 0).for_each(|pruning| console.say(&pruned(pruning)));
    console.warn_all(&night.troubles);
    console.warn_all(&night.unmatched);
    console.say(&format!("wrote {}", night.report_location));
    console.print(&night.changes.iter().map(|change| escape::plain(&change.to_string()) + "\n").collect::<String>())?;
    Ok(match args.fail_on {
        Some(level) if level.is_met(&night.report.findings) => Ending::Findings,
        _ if night.troubles.is_empty() => Ending::Done,
        _ => Ending::Incomplete,
    })
}

fn pruned(pruning: &Pruning) -> String {
    let before = |what: &str, time: Option<Time>| time.map(|time| format!("{what} from before {}", time.date()));
    let what = [before("single calls", pruning.calls_before), before("everything", pruning.rollups_before)];
    let (files, bytes) = (words::plural(pruning.files as u64, "file"), words::plural(pruning.bytes, "byte"));
    format!("pruned {}: {files}, {bytes}", what.into_iter().flatten().collect::<Vec<_>>().join(", and "))
}
