//! `apihog diff --before A --after B`.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use super::args::{Format, Inputs, Out, View, row_limit};
use super::context::{Context, OpenedStore};
use super::exit_status::ExitStatus;
use crate::job::{RunInput, compare_runs};
use crate::model::{Filter, Moment, Window};
use crate::report::bundle;
use crate::source::Location;

/// What counts as growth when no gate is asked for.
const DEFAULT_GROWTH: f64 = 0.25;
/// A comment on a pull request has room for this many changes.
const DEFAULT_LIMIT: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Two runs")]
pub struct TwoRuns {
    /// A run to compare with: an INPUT of its own, or a part of the INPUTs or store such as START..END or 'agent=tool/1.0'
    #[arg(long, value_name = "RUN", requires = "after", conflicts_with_all = ["at", "finding"])]
    pub before: Option<String>,
    /// The run to judge
    #[arg(long, value_name = "RUN", requires = "before")]
    pub after: Option<String>,
    /// Compare calls for each call of this operation, such as ec2.CreateVpc, and not calls an hour
    #[arg(long, value_name = "OPERATION", requires = "before")]
    per: Option<String>,
    /// Exit with 1 if a caller, or an operation of one, grew by more than this, past counting noise
    #[arg(long, value_name = "PERCENT", requires = "before", value_parser = percentage)]
    fail_on_growth: Option<f64>,
}

/// `25%` gives 0.25.
fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    match number {
        Some(percent) if percent.is_finite() && percent >= 0.0 => Ok(percent / 100.0),
        _ => Err(format!("`{text}` is not a percentage such as 25%")),
    }
}

/// Where a run's calls are.
struct RunSpec {
    /// The value of `--before` or `--after`, as typed.
    name: String,
    /// `None` for the command's INPUTs, or the store.
    own_inputs: Option<Inputs>,
    view: View,
    run_filter: Filter,
}

/// Parses the value of `--before` or `--after`: a range of time, a filter, or else an INPUT.
fn parse_run(run: &str, inputs: &Inputs, view: &View) -> Result<RunSpec> {
    let whole = RunSpec { name: run.to_owned(), own_inputs: None, view: view.clone(), run_filter: Filter::default() };
    if let Some(Window { start, end }) = time_range(run) {
        let view = View { since: Some(Moment::At(start)), until: Some(end), ..view.clone() };
        return Ok(RunSpec { view, ..whole });
    }
    // A partitioned folder, such as `year=2026/`, would parse as a filter.
    let is_path = Path::new(run).components().next().is_some_and(|first| Path::new(&first).exists());
    if !is_path && let Ok(run_filter) = Filter::parse(&[run]) {
        return Ok(RunSpec { run_filter, ..whole });
    }
    let own_inputs = Inputs { locations: vec![Location::parse(run)?], ..inputs.clone() };
    Ok(RunSpec { own_inputs: Some(own_inputs), ..whole })
}

/// Parses `START..END`.
fn time_range(text: &str) -> Option<Window> {
    let (start, end) = text.split_once("..")?;
    Some(Window::new(start.parse().ok()?, end.parse().ok()?))
}

pub struct RunsRequest<'a> {
    pub before: &'a str,
    pub after: &'a str,
    pub two_runs: &'a TwoRuns,
    pub inputs: &'a Inputs,
    pub view: &'a View,
    pub format: Format,
    pub limit: Option<usize>,
    pub out: &'a Out,
}

pub fn run(request: &RunsRequest, context: &Context) -> Result<ExitStatus> {
    let RunsRequest { two_runs, inputs, view, out, .. } = request;
    let before = parse_run(request.before, inputs, view)?;
    let after = parse_run(request.after, inputs, view)?;
    let stores = RunStores::open(&before, &after, request, context)?;

    let runs = [
        before.run_input(stores.for_before(), inputs, context)?,
        after.run_input(stores.for_after(), inputs, context)?,
    ];
    let compared = compare_runs(runs, two_runs.per.as_deref(), two_runs.fail_on_growth.unwrap_or(DEFAULT_GROWTH));
    // What was read is said even if the comparison failed.
    for store in stores.all() {
        context.say_what_was_read(store);
    }
    let compared = compared?;

    let limit = row_limit(request.limit.unwrap_or(DEFAULT_LIMIT));
    context.console.print_as(request.format, &compared, limit)?;
    context.write(out, inputs, || bundle::runs(&compared, limit, out.svg))?;
    if compared.exceeded && two_runs.fail_on_growth.is_some() {
        return Ok(ExitStatus::Findings);
    }
    Ok(stores.exit_status())
}

/// The stores that the two runs read. A run with an INPUT of its own has its own store.
struct RunStores {
    /// The command's INPUTs, or the user's store. `None` if both runs have their own.
    shared: Option<OpenedStore>,
    own_before: Option<OpenedStore>,
    own_after: Option<OpenedStore>,
}

impl RunStores {
    fn open(before: &RunSpec, after: &RunSpec, request: &RunsRequest, context: &Context) -> Result<RunStores> {
        let uses_shared_inputs = before.own_inputs.is_none() || after.own_inputs.is_none();
        ensure!(
            uses_shared_inputs || request.inputs.locations.is_empty(),
            "--before and --after each take one INPUT, and no other is read; put a glob in quotes"
        );
        // A run's length is measured over all its calls, so `--where` must not narrow what is read.
        let open = |inputs: &Inputs| context.open(inputs, &request.view.unfiltered());
        Ok(RunStores {
            shared: if uses_shared_inputs { Some(open(request.inputs)?) } else { None },
            own_before: before.own_inputs.as_ref().map(open).transpose()?,
            own_after: after.own_inputs.as_ref().map(open).transpose()?,
        })
    }

    fn for_before(&self) -> Option<&OpenedStore> {
        self.own_before.as_ref().or(self.shared.as_ref())
    }

    fn for_after(&self) -> Option<&OpenedStore> {
        self.own_after.as_ref().or(self.shared.as_ref())
    }

    fn all(&self) -> impl Iterator<Item = &OpenedStore> {
        [&self.shared, &self.own_before, &self.own_after].into_iter().flatten()
    }

    /// The status of the first store that was not read in full, or else `Done`.
    fn exit_status(&self) -> ExitStatus {
        let trouble = self.all().map(OpenedStore::exit_status).find(|status| *status != ExitStatus::Done);
        trouble.unwrap_or(ExitStatus::Done)
    }
}

impl RunSpec {
    fn run_input<'a>(
        &'a self,
        opened: Option<&'a OpenedStore>,
        shared_inputs: &'a Inputs,
        context: &'a Context,
    ) -> Result<RunInput<'a>> {
        let name = self.name.as_str();
        let opened = opened.with_context(|| format!("there is nothing to read for `{name}`"))?;
        let analyzer = context.analyzer(opened, self.own_inputs.as_ref().unwrap_or(shared_inputs), &self.view)?;
        Ok(RunInput { name, analyzer, run_filter: self.run_filter.clone() })
    }
}
