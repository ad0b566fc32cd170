//! `apihog calls`.

use anyhow::{Result, bail, ensure};

use super::args::{Format, Inputs, View, row_limit};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::ingest::originals;
use crate::job::{AlertState, Analyzer, CallList, is_finding_id};
use crate::model::report::Tabulation;
use crate::report::{calls, escape};
use crate::source::Location;

const HELP: &str = "\
The first argument may be a finding's id, or the event id of one call. A path that exists, or a URL, is an INPUT.

Example:
  apihog calls data/shop-trail.json.gz --where caller=checkout --limit 2";

/// List events, newest first: those that match, those of a finding, or the one with an event id
#[derive(clap::Args)]
#[command(after_help = HELP, override_usage = "apihog calls [OPTIONS] [ID] [INPUT]...")]
pub struct Args {
    /// How many calls; 0 is all
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// Print the original records of the INPUTs, one a line, without their session tokens
    #[arg(long, conflicts_with = "format")]
    raw: bool,
    /// How to print the calls
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    let id = take_id(&mut args.inputs);
    if id.as_deref().is_some_and(is_finding_id) {
        args.inputs.want_history();
    }
    let pick_calls = |analyzer: Analyzer| list(analyzer, id.as_deref(), row_limit(args.limit), context);
    if args.raw {
        return print_originals(&args, context, pick_calls);
    }
    let console = context.console;
    let (CallList { window, calls, notes, .. }, exit_status) =
        context.with_analyzer(&args.inputs, &args.view, pick_calls)?;
    match args.format {
        Format::Text if console.style.is_terminal && !calls.is_empty() => {
            console.print(&calls::for_terminal(window, &calls, &notes, console.style))?
        }
        Format::Text | Format::Markdown => {
            console.print_listing(args.format, calls::readable(window, &calls, notes))?
        }
        format => console.print_listing(format, Tabulation { window, rows: calls::rows(&calls), notes })?,
    }
    Ok(exit_status)
}

/// clap takes every argument for an INPUT. If the first names nothing on disk it is an id, and is taken out of them.
fn take_id(inputs: &mut Inputs) -> Option<String> {
    let id = inputs.locations.first().and_then(Location::missing_path)?.to_owned();
    inputs.locations.remove(0);
    Some(id)
}

/// The calls of the finding or event that has this `id`. With no id, the calls that the filter picks.
fn list(mut analyzer: Analyzer, id: Option<&str>, limit: usize, context: &Context) -> Result<CallList> {
    let Some(id) = id else { return analyzer.calls(limit) };
    if !is_finding_id(id) {
        return analyzer.calls_with_id(id, limit);
    }
    let alert_state = AlertState::read(analyzer.store)?.unwrap_or_default();
    let announced = alert_state.find(id);
    context.redact_to_match_alerts(&mut analyzer, announced.is_some_and(|it| it.is_redacted()))?;
    analyzer.calls_of_finding(id, announced, limit)
}

/// `--raw`: runs `pick_calls`, and then reads the INPUTs again for their original records.
fn print_originals(
    args: &Args,
    context: &Context,
    pick_calls: impl FnOnce(Analyzer) -> Result<CallList>,
) -> Result<ExitStatus> {
    let console = context.console;
    ensure!(
        !console.redactor.is_on(),
        "--raw cannot be used with --redact, since an original record may name anyone anywhere; leave out one of them"
    );
    ensure!(
        !args.inputs.locations.is_empty(),
        "--raw needs INPUTs, since the store does not keep the original records"
    );
    let (opened, inputs) = context.open_for_rereading(&args.inputs, &args.view)?;
    let (list, exit_status) = context.with_analyzer_on(&opened, &args.inputs, &args.view, pick_calls)?;
    list.notes.iter().for_each(|note| console.note(note));
    let records = originals::find(&inputs, &args.inputs.settings(), &list.stored)?;
    for record in records.iter().flatten() {
        console.print(&(escape::json(record.clone()) + "\n"))?;
    }
    match records.iter().filter(|record| record.is_none()).count() {
        0 => Ok(exit_status),
        missing => bail!(calls::not_read_again(missing)),
    }
}
