//! The flags that several commands share.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{StringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, Args, ColorChoice, Command, ValueEnum};

use crate::blob::{Access, http};
use crate::format::{ColumnOverride, DateOrder};
use crate::ingest::Settings;
use crate::model::{Filter, Finding, Moment, Period, Provider, SECOND, Severity, Time};
use crate::report::escape;
use crate::source::{Location, TIME_LIMIT, TimeBounds, history};

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// The store: a folder or s3://bucket/prefix [default: the config's, else .apihog]
    #[arg(long, global = true, env = "APIHOG_STORE", hide_env_values = true, value_name = "PLACE")]
    pub store: Option<String>,
    /// The config file [default: apihog.toml, if there is one]
    #[arg(long, global = true, env = "APIHOG_CONFIG", hide_env_values = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Replace account ids, addresses and people's names in all output
    #[arg(long, global = true)]
    pub redact: bool,
    /// When to use colour
    #[arg(long, global = true, default_value = "auto", value_name = "WHEN")]
    pub color: ColorChoice,
    /// Print no progress, tallies or notes to stderr; warnings and errors stay
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Say on stderr what is being done, step by step
    #[arg(long, short, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Act as if it were this time, to replay a night
    #[arg(long, global = true, value_name = "TIME")]
    pub now: Option<Time>,
}

/// clap's own message would repeat the whole argument, with any password in it.
#[derive(Clone)]
struct LocationParser;

impl TypedValueParser for LocationParser {
    type Value = Location;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> Result<Location, clap::Error> {
        let text = StringValueParser::new().parse_ref(command, argument, value)?;
        let refuse = |cause: anyhow::Error| escape::plain(&cause.to_string()) + "\n";
        Location::parse(&text).map_err(|cause| clap::Error::raw(ErrorKind::ValueValidation, refuse(cause)))
    }
}

#[derive(Args, Clone, Default)]
pub struct Inputs {
    /// A file, a folder, a glob, -, s3://bucket/prefix, an https:// URL, cloudtrail://REGION, eks://REGION/CLUSTER or
    /// cloudwatch://REGION/LOG_GROUP
    #[arg(value_name = "INPUT", value_parser = LocationParser, help_heading = None::<&str>)]
    pub locations: Vec<Location>,
    /// The account or cluster of calls whose records name none
    #[arg(long, value_name = "NAME", help_heading = "Inputs")]
    pub account: Option<String>,
    /// How long a time an export with no time column covers [default: 24h]
    #[arg(long, value_name = "LENGTH", help_heading = "Inputs")]
    pub period: Option<Period>,
    /// When that time ends [default: the date in the file's name, else its modification time]
    #[arg(long, value_name = "TIME", help_heading = "Inputs")]
    pub as_of: Option<Time>,
    /// The name to keep exports of counts under [default: the file's name without digits]
    #[arg(long, value_name = "NAME", help_heading = "Inputs")]
    pub source: Option<String>,
    /// Say which header or key holds something, such as count=n
    #[arg(long, value_name = "WHAT=HEADER", help_heading = "Inputs")]
    pub column: Vec<ColumnOverride>,
    /// How to read a date such as 03/04/2026
    #[arg(long, value_name = "ORDER", help_heading = "Inputs")]
    pub date_order: Option<DateOrder>,
    /// Whose calls an export is of, where it does not show
    #[arg(long, value_name = "NAME", help_heading = "Inputs")]
    pub provider: Option<Provider>,
    /// How much of a trail in S3 to read before --since [default: 8d, for commands that compare with the past]
    #[arg(long, value_name = "LENGTH", help_heading = "Inputs")]
    pub history: Option<Period>,
    /// How long to spend on that history, or on cloudtrail://, eks:// or cloudwatch:// [default: 2m]
    #[arg(long, value_name = "LENGTH", help_heading = "Inputs")]
    pub time_limit: Option<Period>,
    #[command(flatten)]
    pub aws: Aws,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "AWS")]
pub struct Aws {
    /// The profile to take credentials from
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// A role to assume
    #[arg(long, value_name = "ARN")]
    role_arn: Option<String>,
    /// The region to ask first; a bucket's own is found
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// Another S3 server
    #[arg(long, value_name = "URL")]
    endpoint_url: Option<String>,
    /// Read a public bucket without credentials
    #[arg(long)]
    no_sign_request: bool,
    /// Pay for the requests to a requester-pays bucket
    #[arg(long)]
    requester_pays: bool,
}

impl Aws {
    pub fn access(&self) -> Access {
        Access {
            profile: self.profile.clone(),
            role_arn: self.role_arn.clone(),
            region: self.region.clone(),
            endpoint_url: self.endpoint_url.clone(),
            no_sign_request: self.no_sign_request.then_some(true),
            requester_pays: self.requester_pays.then_some(true),
        }
    }
}

/// A period as a flag's value, such as `48h` or `90s`.
pub fn format_period(period: Period) -> String {
    let seconds = period.0 / SECOND;
    if seconds % 3600 == 0 { format!("{}h", seconds / 3600) } else { format!("{seconds}s") }
}

/// The flags that have a value, as words of a command.
pub fn flag_words<const N: usize>(flags: [(&str, Option<String>); N]) -> Vec<String> {
    let mut words = Vec::new();
    for (flag, value) in flags {
        match value {
            // As a word of its own, this value would be taken for a flag.
            Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
            Some(value) => words.extend([flag.to_owned(), value]),
            None => {}
        }
    }
    words
}

impl Inputs {
    /// Gives `--history` its default, for a command that compares the window with the past.
    pub fn want_history(&mut self) {
        self.history.get_or_insert(history::DEFAULT_LENGTH);
    }

    pub fn time_bounds(&self, view: &View) -> TimeBounds {
        TimeBounds { since: view.since, until: view.until, history: self.history.map_or(0, |length| length.0) }
    }

    pub fn settings(&self) -> Settings {
        let Inputs { account, period, as_of, source, column, date_order, provider, .. } = self;
        Settings {
            account: account.clone(),
            period: *period,
            as_of: *as_of,
            source: source.clone(),
            columns: column.clone(),
            date_order: *date_order,
            provider: *provider,
            time_for_history: self.time_limit.unwrap_or(TIME_LIMIT).duration(),
            unattended: false,
        }
    }

    /// The value of `--date-order`, as it is typed.
    pub fn date_order_name(&self) -> Option<String> {
        let value = self.date_order?.to_possible_value()?;
        Some(value.get_name().to_owned())
    }

    /// These arguments again, without any secret in a URL.
    pub fn to_args(&self) -> Vec<String> {
        let mut words: Vec<String> = self.locations.iter().map(Location::to_string).collect();
        words.extend(flag_words([
            ("--account", self.account.clone()),
            ("--period", self.period.map(format_period)),
            ("--as-of", self.as_of.map(|time| time.to_string())),
            ("--date-order", self.date_order_name()),
            ("--provider", self.provider.map(|provider| provider.name().to_owned())),
            ("--history", self.history.filter(|length| *length != history::DEFAULT_LENGTH).map(format_period)),
            ("--time-limit", self.time_limit.map(format_period)),
            ("--profile", self.aws.profile.clone()),
            ("--role-arn", self.aws.role_arn.clone()),
            ("--region", self.aws.region.clone()),
            ("--endpoint-url", self.aws.endpoint_url.as_deref().map(http::without_secrets)),
        ]));
        for column in &self.column {
            words.extend(flag_words([("--column", Some(column.to_string()))]));
        }
        if self.aws.no_sign_request {
            words.push("--no-sign-request".to_owned());
        }
        if self.aws.requester_pays {
            words.push("--requester-pays".to_owned());
        }
        words
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Window")]
pub struct View {
    /// A length back from --until, or a time [default: all of the INPUTs, 1h of a log group, or 48h of the store]
    #[arg(long, value_name = "LENGTH|TIME")]
    pub since: Option<Moment>,
    /// The end of the window [default: the end of the newest data]
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
    /// Only calls that match, such as 'operation=iam.*' or 'outcome!=ok'; may be repeated
    #[arg(long = "where", value_name = "NAME=GLOB")]
    pub conditions: Vec<String>,
}

/// The most rows that a `--limit` allows. Zero means no limit.
pub fn row_limit(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

impl View {
    /// The same window without `--where`, for a command that must read calls that it does not show.
    pub fn unfiltered(&self) -> View {
        View { conditions: Vec::new(), ..self.clone() }
    }

    pub fn filter(&self) -> anyhow::Result<Filter> {
        Filter::parse(&self.conditions).map_err(|cause| anyhow::anyhow!("--where: {cause}"))
    }

    pub fn to_args(&self) -> Vec<String> {
        let since = self.since.map(|since| match since {
            Moment::At(time) => time.to_string(),
            Moment::Ago(period) => format_period(period),
        });
        flag_words([("--since", since), ("--until", self.until.map(|time| time.to_string()))])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Markdown,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum FailOn {
    Warning,
    Critical,
}

impl FailOn {
    pub fn is_met(self, findings: &[Finding]) -> bool {
        let min_severity = match self {
            FailOn::Warning => Severity::Warning,
            FailOn::Critical => Severity::Critical,
        };
        findings.iter().any(|finding| finding.is_alerting() && finding.severity >= min_severity)
    }
}

#[derive(Args)]
pub struct Out {
    /// Write the charts and reports to this folder or s3://bucket/prefix
    #[arg(long, value_name = "DIR")]
    pub out: Option<String>,
    /// Write each chart as SVG too
    #[arg(long, requires = "out")]
    pub svg: bool,
}
