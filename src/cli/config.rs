//! `apihog.toml`. Every table refuses keys that it does not know.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use crate::blob::Access;
use crate::caller::Rule;
use crate::caller::organisation::{self, Organisation, Owner};
use crate::capacity::Limits;
use crate::detect::{Budget, Thresholds};
use crate::figures::Prices;
use crate::format::{ColumnOverride, DateOrder};
use crate::ingest::Settings;
use crate::job::{self, Mute};
use crate::model::{Dim, Filter, HOUR, Period, Retention, Set, Severity};
use crate::notify::{self, Channel};
use crate::redact::Redactor;
use crate::source::feed::FeedKind;
use crate::source::{Files, Location, TIME_LIMIT, athena};
use crate::waste::{Operations, Programs};

pub const DEFAULT_FILE: &str = "apihog.toml";
pub const DEFAULT_STORE: &str = ".apihog";
/// A night's export is up to a day old when all is well.
const STALE_AFTER: Period = Period(26 * HOUR);
/// For a route that gives no `min_severity`.
const MIN_SEVERITY: Severity = Severity::Warning;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: Option<String>,
    limits: Option<String>,
    prices: Option<String>,
    operations: Option<String>,
    programs: Option<String>,
    cost: Cost,
    accounts: Option<String>,
    account: Vec<organisation::AccountEntry>,
    owner: Vec<Owner>,
    route: Vec<RouteSection>,
    pub aws: Access,
    pub detect: Thresholds,
    pub run: RunSection,
    notify: Option<Notify>,
    pub retention: Keep,
    redact: RedactSection,
    source: Vec<SourceSection>,
    pub rule: Vec<Rule>,
    pub budget: Vec<Budget>,
    pub mute: Vec<Mute>,
    /// Where it was read from, if anywhere.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// What `accounts`, `account` and `owner` come to.
    #[serde(skip)]
    pub organisation: Organisation,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSection {
    pub since: Option<Period>,
    pub reports: Option<String>,
    pub reports_url: Option<String>,
    pub svg: bool,
    pub redact: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RedactSection {
    /// Globs of the names that are no secret.
    keep: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Cost {
    /// The charges for each logged event that the accounts pay.
    on: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Notify {
    /// The name of the environment variable that holds the URL.
    webhook_env: String,
    min_severity: Option<Severity>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteSection {
    #[serde(rename = "where", default)]
    filter: Filter,
    kind: &'static Channel,
    webhook_env: String,
    routing_key_env: Option<String>,
    min_severity: Option<Severity>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keep {
    pub calls: Option<Retention>,
    pub rollups: Option<Retention>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceSection {
    name: String,
    url: Option<String>,
    queue: Option<String>,
    time_limit: Option<Period>,
    athena: Option<athena::TrailTable>,
    since: Option<Period>,
    stale_after: Option<Period>,
    account: Option<String>,
    period: Option<Period>,
    date_order: Option<DateOrder>,
    provider: Option<crate::model::Provider>,
    #[serde(default)]
    columns: BTreeMap<String, String>,
    #[serde(default)]
    aws: Access,
}

impl SourceSection {
    fn settings(&self) -> Result<Settings> {
        let mut columns = Vec::new();
        for (role, header) in &self.columns {
            let column = format!("{role}={header}").parse::<ColumnOverride>();
            columns.push(column.map_err(|cause| anyhow!("columns of the source `{}`: {cause}", self.name))?);
        }
        Ok(Settings {
            account: self.account.clone(),
            period: self.period,
            as_of: None,
            source: Some(self.name.clone()),
            columns,
            date_order: self.date_order,
            provider: self.provider,
            unattended: true,
            ..Settings::default()
        })
    }
}

/// Gives the line and key but not the line's text, where somebody may have put a webhook's URL.
fn describe_toml_error(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let offset = error.span().map_or(0, |span| span.start);
    let before = &text[..text.floor_char_boundary(offset)];
    let line_number = before.matches('\n').count() + 1;
    let start_of_line = before.rsplit('\n').next().unwrap_or_default();
    let key = match start_of_line.split_once('=') {
        Some((key, _)) => format!(", `{}`", key.trim()),
        None => String::new(),
    };
    anyhow!("line {line_number}{key}: {}", without_urls(error.message()))
}

fn without_urls(message: &str) -> String {
    let words: Vec<&str> = message.split(' ').map(|word| if word.contains("://") { "(a URL)" } else { word }).collect();
    words.join(" ")
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Checks that the `where` of a rule or an owner can be applied to the history too. `table` is its name in the error.
fn check_naming_filter(table: &str, filter: &Filter) -> Result<()> {
    ensure!(!filter.is_empty(), "{table} has an empty `where`");
    match filter.dims().find(|dim| dim.is_detail() || *dim == Dim::Team) {
        Some(Dim::Team) => bail!("{table} uses `team`, which is worked out from rules and owners; use `account_name`"),
        Some(dim) => {
            bail!("{table} uses `{dim}`, which hourly history does not keep, so its caller would have no past")
        }
        None => Ok(()),
    }
}

impl Config {
    pub fn load(given: Option<&Path>) -> Result<Config> {
        let path = given.unwrap_or(Path::new(DEFAULT_FILE));
        if given.is_none() && !path.exists() {
            return Ok(Config::default());
        }
        let text = std::fs::read_to_string(path).map_err(Into::into);
        text.and_then(|text| Config::parse(&text, path)).with_context(|| path.display().to_string())
    }

    /// Parses and checks a config. Paths in it are relative to `path`, which need not exist.
    pub fn parse(text: &str, path: &Path) -> Result<Config> {
        let mut config: Config = toml::from_str(text).map_err(|error| describe_toml_error(&error, text))?;
        config.path = Some(path.to_owned());
        config.check()?;
        config.organisation = config.read_organisation()?;
        Ok(config)
    }

    fn read_organisation(&self) -> Result<Organisation> {
        let accounts = self.read_accounts_file()?.into_iter().chain(self.account.clone());
        Ok(Organisation::new(accounts, self.owner.clone()))
    }

    /// The entries of the file that `accounts` names, if it names one.
    fn read_accounts_file(&self) -> Result<Vec<organisation::AccountEntry>> {
        let Some(file) = &self.accounts else { return Ok(Vec::new()) };
        let path = self.resolve(file);
        let opened = std::fs::File::open(&path).map_err(anyhow::Error::from);
        opened.and_then(organisation::listed_accounts).context(path)
    }

    fn check(&self) -> Result<()> {
        self.detect.check().map_err(|cause| anyhow!(cause))?;
        self.check_rules()?;
        self.check_organisation()?;
        self.check_routes()?;
        self.check_reports_url()?;
        ensure!(self.mute.iter().all(|mute| !mute.filter.is_empty()), "a mute has an empty `where`");
        ensure!(self.budget.iter().all(|budget| budget.max >= 0.0), "a budget's `max` must not be negative");
        if let Keep { calls: Some(Retention(calls)), rollups: Some(Retention(rollups)) } = self.retention {
            ensure!(calls <= rollups, "retention.rollups must not be shorter than retention.calls");
        }
        self.check_sources()
    }

    fn check_rules(&self) -> Result<()> {
        for (number, rule) in (1..).zip(&self.rule) {
            let has_name = rule.name.as_ref().is_some_and(|name| !name.is_empty());
            ensure!(rule.hide != has_name, "rule {number} needs either `name` or `hide = true`");
            check_naming_filter(&format!("rule {number}"), &rule.filter)?;
        }
        Ok(())
    }

    fn check_organisation(&self) -> Result<()> {
        for (number, owner) in (1..).zip(&self.owner) {
            ensure!(!owner.team.trim().is_empty(), "owner {number} has an empty `team`");
            check_naming_filter(&format!("owner {number}"), &owner.filter)?;
        }
        let mut ids = Set::default();
        for account in &self.account {
            let is_new = ids.insert(&account.id);
            ensure!(is_new, "two [[account]] tables have the id {}", account.id);
        }
        Ok(())
    }

    fn check_routes(&self) -> Result<()> {
        for (number, route) in (1..).zip(self.routes()) {
            let table = if route.is_notify_table() { "notify.".into() } else { format!("route {number}: ") };
            ensure!(
                is_variable_name(&route.webhook_env),
                "{table}webhook_env is the name of an environment variable, not the URL itself"
            );
            ensure!(
                route.routing_key_env.as_deref().is_none_or(is_variable_name),
                "{table}routing_key_env is the name of an environment variable, not the key itself"
            );
            if let Some(dim) = route.filter.dims().find(|dim| dim.is_detail()) {
                bail!("{table}`{dim}` is not kept in hourly counts, so it cannot say whose a finding is");
            }
        }
        Ok(())
    }

    fn check_reports_url(&self) -> Result<()> {
        if let Some(url) = &self.run.reports_url {
            ensure!(
                url.starts_with("https://") || url.starts_with("http://"),
                "run.reports_url is where a browser finds the reports, and starts with https://"
            );
        }
        Ok(())
    }

    fn check_sources(&self) -> Result<()> {
        let names: Set<&String> = self.source.iter().map(|source| &source.name).collect();
        ensure!(names.len() == self.source.len(), "two sources have the same `name`");
        // Building the sources checks the keys of each.
        self.sources()?;
        Ok(())
    }

    /// Each `[[route]]` in order, and then `[notify]`.
    pub fn routes(&self) -> Vec<job::Route> {
        let mut routes = Vec::new();
        for section in &self.route {
            routes.push(job::Route {
                channel: section.kind,
                filter: section.filter.clone(),
                min_severity: section.min_severity.unwrap_or(MIN_SEVERITY),
                webhook_env: section.webhook_env.clone(),
                routing_key_env: section.routing_key_env.clone(),
            });
        }
        if let Some(section) = &self.notify {
            routes.push(job::Route {
                channel: notify::SUMMARY,
                filter: Filter::default(),
                min_severity: section.min_severity.unwrap_or(MIN_SEVERITY),
                webhook_env: section.webhook_env.clone(),
                routing_key_env: None,
            });
        }
        routes
    }

    /// A path in the config is relative to the config.
    pub fn resolve(&self, place: &str) -> String {
        match self.path.as_deref().and_then(Path::parent) {
            Some(folder) if !place.contains("://") => folder.join(place).display().to_string(),
            _ => place.to_owned(),
        }
    }

    /// Builds a built-in table, such as the prices. `make` is given the text of the user's `file` of overrides, or "".
    fn with_overrides<T>(&self, file: Option<&str>, make: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let Some(path) = file.map(|path| self.resolve(path)) else { return make("") };
        std::fs::read_to_string(&path).map_err(Into::into).and_then(|text| make(&text)).context(path)
    }

    /// Tells the redactor which names it must hide, and which it may keep.
    pub fn configure_redactor(&self, redactor: &Redactor) {
        self.organisation.register_names(redactor);
        self.redact.keep.iter().for_each(|glob| redactor.keep(glob));
    }

    pub fn limits(&self) -> Result<Limits> {
        self.with_overrides(self.limits.as_deref(), Limits::new)
    }

    pub fn prices(&self) -> Result<Prices> {
        self.with_overrides(self.prices.as_deref(), |text| Prices::new(text, &self.cost.on))
    }

    pub fn operations(&self) -> Result<Operations> {
        self.with_overrides(self.operations.as_deref(), Operations::new)
    }

    pub fn programs(&self) -> Result<Programs> {
        self.with_overrides(self.programs.as_deref(), Programs::new)
    }

    pub fn athena_table(&self) -> Option<&athena::TrailTable> {
        self.source.iter().find_map(|source| source.athena.as_ref())
    }

    fn location(&self, url: &str) -> Result<Location> {
        let location = Location::parse(url)?;
        if let Some(path) = location.path() {
            return Ok(Location::Files(Files::Path(self.resolve(path))));
        }
        Ok(location)
    }

    /// The kind of feed that a source's `url`, `queue` and `athena` describe. Fails if they do not go together.
    fn kind(&self, source: &SourceSection) -> Result<FeedKind> {
        let location = source.url.as_deref().map(|url| self.location(url)).transpose()?;
        ensure!(
            source.time_limit.is_none() || location.as_ref().is_some_and(Location::has_time_limit),
            "`time_limit` needs a `url` such as cloudtrail://us-east-1 or eks://us-east-1/prod"
        );
        let kind = match (location, &source.queue, &source.athena) {
            (Some(location), queue, None) => {
                FeedKind::of(location, queue.clone(), source.time_limit.unwrap_or(TIME_LIMIT))?
            }
            (None, None, Some(table)) => FeedKind::Athena(table.clone()),
            (None, Some(_), _) => bail!("`queue` needs a `url` in S3"),
            _ => bail!("it needs either `url` or `athena`"),
        };
        // The feed is built only to check its settings, which makes no request.
        kind.feed()?;
        Ok(kind)
    }

    pub fn sources(&self) -> Result<Vec<job::Source>> {
        self.source.iter().map(|section| self.job_source(section)).collect()
    }

    fn job_source(&self, source: &SourceSection) -> Result<job::Source> {
        let kind = self.kind(source).with_context(|| format!("the source `{}`", source.name))?;
        Ok(job::Source {
            name: source.name.clone(),
            since: source.since.unwrap_or(kind.default_since()),
            kind: Some(kind),
            access: source.aws.or(&self.aws),
            settings: source.settings()?,
            stale_after: source.stale_after.unwrap_or(STALE_AFTER),
        })
    }
}
