//! `apihog top`.

use anyhow::Result;

use super::args::{Format, Inputs, View};
use super::context::Context;
use super::exit_status::ExitStatus;
use crate::aggregate::{Ranking, SortBy};
use crate::model::{Dim, Grouping};

/// Rank calls by any dimensions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  apihog top data/*-21.csv --by caller,operation --where 'operation=iam.*'")]
pub struct Args {
    /// Any of provider, account, region, service, operation, error, outcome, namespace, category, access, request,
    /// api_version, allowed_by, related, principal, principal_id, session, source_ip, user_agent, agent, via, recipient_account, resource, message, record, log_id, also_logged, caller,
    /// account_name, team, minute, hour, day [default: caller]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    by: Vec<Grouping>,
    /// What to rank by
    #[arg(long, default_value = "calls", value_name = "WHAT")]
    sort: SortBy,
    /// How many rows; 0 is all
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// Divide each row by the account's calls of this operation, such as ec2.CreateVpc for calls per cluster
    #[arg(long, value_name = "OPERATION")]
    per: Option<String>,
    /// Only the user agents in which neither a rule nor a program's name was found
    #[arg(long, alias = "unrecognized")]
    unrecognised: bool,
    /// How to print the rows
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(mut args: Args, context: &Context) -> Result<ExitStatus> {
    if args.by.is_empty() {
        args.by.push(Grouping::Dim(if args.unrecognised { Dim::UserAgent } else { Dim::Caller }));
    }
    if context.config.organisation.has_names() {
        add_account_names(&mut args.by);
    }
    // `--per` divides by all calls of its operation, so `--where` must not narrow what is read.
    let fetched = if args.per.is_some() { args.view.unfiltered() } else { args.view.clone() };
    let opened = context.open(&args.inputs, &fetched)?;
    let filter = args.view.filter()?;
    let ranking = Ranking {
        sort: args.sort,
        by: &args.by,
        filter: &filter,
        limit: args.limit,
        per_operation: args.per.as_deref(),
        only_unrecognised: args.unrecognised,
    };
    let (listing, exit_status) =
        context.with_analyzer_on(&opened, &args.inputs, &args.view, |analyzer| analyzer.top(&ranking))?;
    context.console.print_listing(args.format, listing).map(|()| exit_status)
}

/// Puts a column of the accounts' names after that of their ids, unless it is asked for already.
fn add_account_names(by: &mut Vec<Grouping>) {
    let names = Grouping::Dim(Dim::AccountName);
    if by.contains(&names) {
        return;
    }
    if let Some(ids_at) = by.iter().position(|key| *key == Grouping::Dim(Dim::Account)) {
        by.insert(ids_at + 1, names);
    }
}
