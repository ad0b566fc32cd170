//! `apihog athena`.

use anyhow::{Result, bail, ensure};

use super::args::{Aws, Format, Inputs, View};
use super::context::{Context, OpenedStore};
use super::exit_status::ExitStatus;
use super::ingest;
use crate::aggregate::{Ranking, SortBy};
use crate::ingest::Settings;
use crate::model::{Dim, Filter, Grouping, HOUR, MINUTE, Moment, Time, Window};
use crate::source::athena::{AthenaQuery, TrailTable};
use crate::store::Store;

const DRILL_DOWN_ROWS: usize = 30;

/// Count a CloudTrail table's calls in Athena, and ingest the counts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog athena --table logs.cloudtrail --since 24h --print")]
pub struct Args {
    /// The CloudTrail table [default: that of the config's first Athena source]
    #[arg(long, value_name = "DATABASE.TABLE")]
    table: Option<String>,
    /// A length back from --until, or a time; widened to a whole hour
    #[arg(long, default_value = "24h", value_name = "LENGTH|TIME")]
    since: Moment,
    /// The end of the range; widened to a whole hour [default: the start of this hour]
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// Only show the SQL
    #[arg(long)]
    print: bool,
    /// Show one caller's calls by address and minute, and store nothing. TEXT is part of its ARN or user agent
    #[arg(long, value_name = "TEXT")]
    drill_down: Option<String>,
    /// The Athena workgroup
    #[arg(long, value_name = "NAME")]
    workgroup: Option<String>,
    /// Where Athena writes its result, unless the workgroup decides
    #[arg(long, value_name = "S3_URL")]
    output_location: Option<String>,
    /// Read only these accounts of an organisation's table
    #[arg(long, value_delimiter = ',', value_name = "IDS")]
    accounts: Vec<String>,
    /// The table's partition keys, or `none` [default: those that Athena gives; with --print, timestamp]
    #[arg(long, value_delimiter = ',', value_name = "KEYS")]
    partitions: Option<Vec<String>>,
    /// The name to keep the counts under [default: the table's]
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// How to print the tally or the drill-down
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    aws: Aws,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus> {
    let console = context.console;
    let table = args.trail_table(context)?;
    // Part of an hour would replace the whole hour's counts.
    let end = args.until.map_or(context.now.floor(HOUR), |until| until.ceil(HOUR));
    let window = Window::new(args.since.resolve_against(end).floor(HOUR), end);
    ensure!(window.length() > 0, "the range would start at {} and end at {end}", window.start);
    let query = AthenaQuery { table: &table, window, caller: args.drill_down.as_deref() };
    let warn = |text: &str| console.warn(text);
    if args.print {
        console.print(&(console.redactor.apply(&query.sql(&warn)?) + "\n"))?;
        return Ok(ExitStatus::Done);
    }

    let is_drill_down = query.caller.is_some();
    let store = if is_drill_down { Store::temporary()? } else { context.store_for_writing(&args.aws.access())? };
    let answer = query.run(&args.aws.access().or(&context.config.aws), context.now, &warn)?;
    console.say(&answer.cost);
    let settings = Settings { source: Some(args.source.unwrap_or(table.table.clone())), ..Settings::default() };
    let tally = context.ingest(&store, answer.input.into(), &settings)?;
    if is_drill_down {
        print_drill_down(&OpenedStore { store, tally }, window, args.format, context)
    } else {
        ingest::finish(tally, args.format, context)
    }
}

impl Args {
    /// The config's table, unless `--table` names another, with whatever the flags override.
    fn trail_table(&self, context: &Context) -> Result<TrailTable> {
        let mut table = match (&self.table, context.config.athena_table()) {
            (None, Some(configured)) => configured.clone(),
            (Some(name), Some(configured)) if *name == configured.table => configured.clone(),
            (Some(name), _) => TrailTable { table: name.clone(), ..TrailTable::default() },
            (None, None) => bail!("name the CloudTrail table with --table DATABASE.TABLE"),
        };
        table.workgroup = self.workgroup.clone().or(table.workgroup);
        table.output_location = self.output_location.clone().or(table.output_location);
        if !self.accounts.is_empty() {
            table.accounts = self.accounts.clone();
        }
        if let Some(keys) = &self.partitions {
            table.partitions = Some(keys.iter().filter(|key| *key != "none").cloned().collect());
        }
        Ok(table)
    }
}

/// Prints one caller's calls by address. Text and Markdown have only the top rows. JSON and CSV have every row, split
/// by the minute too.
fn print_drill_down(opened: &OpenedStore, window: Window, format: Format, context: &Context) -> Result<ExitStatus> {
    let is_for_people = matches!(format, Format::Text | Format::Markdown);
    let mut by = [Dim::SourceIp, Dim::Principal, Dim::Session, Dim::Operation, Dim::Error].map(Grouping::Dim).to_vec();
    if !is_for_people {
        by.push(Grouping::Every(MINUTE));
    }
    let ranking = Ranking {
        sort: SortBy::Calls,
        by: &by,
        filter: &Filter::default(),
        limit: if is_for_people { DRILL_DOWN_ROWS } else { 0 },
        per_operation: None,
        only_unrecognised: false,
    };
    let view = View { since: Some(Moment::At(window.start)), until: Some(window.end), ..View::default() };
    let (listing, exit_status) =
        context.with_analyzer_on(opened, &Inputs::default(), &view, |analyzer| analyzer.top(&ranking))?;
    context.console.print_listing(format, listing)?;
    Ok(exit_status)
}
