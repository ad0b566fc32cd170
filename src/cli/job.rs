//! What `run` and `watch` share: the job as the config describes it.

use anyhow::{Context as _, Result, ensure};

use super::args::{Inputs, View};
use super::context::Opened;
use super::{Console, Context, Ending};
use crate::blob::{self, Access};
use crate::ingest::Tally;
use crate::job::{Courier, Job, Notice, Pass, Study};
use crate::model::{Moment, Severity, Time, words};
use crate::report::escape;

const DEFAULT_REPORTS: &str = "reports";

pub fn with_job(
    context: &Context,
    is_watching: bool,
    work: impl FnOnce(&Job, Study) -> Result<Ending>,
) -> Result<Ending> {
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
    let store = context.store(&Access::default(), true)?;
    let opened = Opened { store: if is_watching { store.keeping() } else { store }, tally: Tally::default() };
    let reports =
        blob::open(&config.resolve(config.run.reports.as_deref().unwrap_or(DEFAULT_REPORTS)), &config.aws, None)?;
    let line = |change: &Notice| escape::plain(&change.to_string()) + "\n";
    let clock = || context.clock();
    let job = Job {
        sources,
        reports: &*reports,
        with_svg: config.run.svg,
        courier: webhook.map(|webhook| Courier { webhook, at_most_once: is_watching, clock: &clock }),
        notify_from: config.notify.as_ref().and_then(|notify| notify.min_severity).unwrap_or(Severity::Warning),
        keep_calls: config.retention.calls,
        keep_rollups: config.retention.rollups,
        is_watching,
        progress: console,
        tell: &|changes| console.print(&changes.iter().map(line).collect::<String>()),
    };
    let view = View { since: config.run.since.map(Moment::Ago), ..View::default() };
    work(&job, context.study(&opened, &Inputs::default(), &view)?)
}

/// What was pruned and written.
pub fn tell_upkeep(pass: &Pass, console: &Console) {
    if let Some(pruning) = pass.pruning.as_ref().filter(|pruning| pruning.files > 0) {
        let before = |what: &str, time: Option<Time>| time.map(|time| format!("{what} from before {}", time.date()));
        let what = [before("single calls", pruning.calls_before), before("everything", pruning.rollups_before)];
        let what = what.into_iter().flatten().collect::<Vec<_>>().join(", and ");
        let (files, bytes) = (words::plural(pruning.files as u64, "file"), words::plural(pruning.bytes, "byte"));
        console.say(&format!("pruned {what}: {files}, {bytes}"));
    }
    pass.written.iter().for_each(|location| console.say(&format!("wrote {location}")));
}
