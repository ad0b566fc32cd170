//! `apihog init`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::args::{Global, Inputs, format_period};
use super::config::{self, Config};
use super::console::Console;
use super::exit_status::ExitStatus;
use crate::job::shell;
use crate::model::Period;
use crate::source::{Files, Location};

/// Where logs are looked for when no INPUT is given.
const DEFAULT_LOG_FOLDER: &str = "logs";

/// Write a short, commented apihog.toml for `run`, with a source for each INPUT
#[derive(clap::Args)]
#[command(after_help = "It overwrites nothing, and reads none of the INPUTs.\n\nExample:\n  apihog init data/*.csv")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A TOML line `key = "value"` for each key that has a value.
fn toml_lines<const N: usize>(keys: [(&str, Option<String>); N]) -> String {
    keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", quoted(&value?)))).collect()
}

/// A URL or path as the config must spell it, since a path there starts from the config's folder.
fn url_for_config(url: &str, config: &Path) -> Result<String> {
    let is_here = config.parent().is_none_or(|folder| folder.as_os_str().is_empty());
    Ok(if is_here || url.contains("://") { url.into() } else { std::path::absolute(url)?.display().to_string() })
}

/// A glob for a file and others like it: `exports/calls-2026-03-01.csv` gives `exports/calls-*.csv`. `None` if `input`
/// is no file, or its name has no digits.
fn series_of(input: &str) -> Option<String> {
    let path = Path::new(input);
    let name = path.file_name()?.to_str()?;
    let folder = input.strip_suffix(name)?;
    if !path.is_file() {
        return None;
    }
    let first_digit = name.find(|c: char| c.is_ascii_digit())?;
    let last_digit = name.rfind(|c: char| c.is_ascii_digit())?;
    let before = glob::Pattern::escape(&input[..folder.len() + first_digit]);
    let after = glob::Pattern::escape(&name[last_digit + 1..]);
    Some(format!("{before}*{after}"))
}

/// The location of each source. Several files of one series, as a shell expands from a glob, become a glob again, which
/// will also match tomorrow's file.
fn source_locations(inputs: &[Location]) -> Result<Vec<Location>> {
    let series: Vec<Option<String>> = inputs.iter().map(|input| series_of(input.path()?)).collect();
    let mut locations = Vec::new();
    for (input, own_series) in inputs.iter().zip(&series) {
        ensure!(
            *input != Location::Files(Files::Stdin),
            "a nightly run cannot read stdin; give a file, a folder, a glob or a URL"
        );
        ensure!(input.missing_path().is_none(), "{input}: there is no such file or folder");
        let is_one_of_several = series.iter().filter(|other| *other == own_series).count() > 1;
        let location = match own_series {
            Some(glob) if is_one_of_several => Location::Files(Files::Path(glob.clone())),
            _ => input.clone(),
        };
        if !locations.contains(&location) {
            locations.push(location);
        }
    }
    Ok(locations)
}

/// Names a source after the last part of its path or URL that has words in it: a file, folder or bucket.
fn name_of(url: &str) -> String {
    let path = url.split('?').next().unwrap_or(url);
    path.rsplit('/').map(slug).find(|name| !name.is_empty() && name != "awslogs").unwrap_or(DEFAULT_LOG_FOLDER.into())
}

/// `Audit_Logs-2026.csv` gives `audit-logs`.
fn slug(part: &str) -> String {
    let stem = part.split(['.', '?']).next().unwrap_or(part).to_lowercase();
    let words: Vec<&str> = stem.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    words.join("-")
}

fn source_table(name: &str, url: &str, time_limit: Option<Period>, inputs: &Inputs) -> String {
    let described = toml_lines([
        ("name", Some(name.to_owned())),
        ("url", Some(url.to_owned())),
        ("account", inputs.account.clone()),
        ("period", inputs.period.map(format_period)),
        ("provider", inputs.provider.map(|provider| provider.name().to_owned())),
        ("date_order", inputs.date_order_name()),
        ("time_limit", time_limit.map(format_period)),
    ]);
    let mut columns = String::new();
    for column in &inputs.column {
        if let Some((role, header)) = column.to_string().split_once('=') {
            columns += &format!("columns.{role} = {}\n", quoted(header));
        }
    }
    format!("[[source]]\n{described}{columns}\n")
}

/// `logs` the first time that the stem is used, then `logs-2`, and so on.
fn numbered(stem: &str, earlier_stems: &[String]) -> String {
    let uses = earlier_stems.iter().filter(|earlier| earlier.as_str() == stem).count();
    if uses == 0 { stem.to_owned() } else { format!("{stem}-{}", uses + 1) }
}

/// A `[[source]]` for each location, in a config at `path`. Names that would be the same are numbered.
fn source_tables(inputs: &Inputs, path: &Path) -> Result<String> {
    let mut locations = source_locations(&inputs.locations)?;
    let uses_default_folder = locations.is_empty();
    if uses_default_folder {
        locations.push(Location::Files(Files::Path(DEFAULT_LOG_FOLDER.into())));
    }
    let mut stems: Vec<String> = Vec::new();
    let mut tables = String::new();
    for location in locations {
        // `run` fetches from this URL, so any password or query must stay in it. A plain path counts as a URL here.
        let unredacted_url = location.with_secrets();
        let stem = inputs.source.clone().unwrap_or_else(|| name_of(&unredacted_url));
        let name = numbered(&stem, &stems);
        // The default folder is beside the config, wherever that is.
        let url = if uses_default_folder { unredacted_url } else { url_for_config(&unredacted_url, path)? };
        let time_limit = if location.has_time_limit() { inputs.time_limit } else { None };
        tables += &source_table(&name, &url, time_limit, inputs);
        stems.push(stem);
    }
    Ok(tables)
}

/// The text of the config that is to be written at `path`.
fn compose(inputs: &Inputs, store: Option<&str>, path: &Path) -> Result<String> {
    ensure!(
        inputs.as_of.is_none(),
        "--as-of dates one export, and a run reads a new one each night; put the date in the files' names"
    );
    let sources = source_tables(inputs, path)?;
    let store = match store {
        Some(url) => url_for_config(url, path)?,
        None => config::DEFAULT_STORE.to_owned(),
    };
    let access = toml::to_string(&inputs.aws.access())?;
    let aws = if access.is_empty() { String::new() } else { format!("[aws]\n{access}\n") };
    Ok(format!(include_str!("init.toml"), store = quoted(&store), sources = sources, aws = aws))
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let shown = path.display();
    match std::fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{shown} is there already; edit it, or name another with --config")
        }
        created => created
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {shown}")),
    }
}

pub fn run(Args { inputs }: Args, global: &Global, console: &Console) -> Result<ExitStatus> {
    let path = global.config.clone().unwrap_or(PathBuf::from(config::DEFAULT_FILE));
    let text = compose(&inputs, global.store.as_deref(), &path)?;
    // A config that `run` would refuse is not written.
    Config::parse(&text, &path)?;
    write_new(&path, &text)?;

    let shown = path.display().to_string();
    let mut words = vec!["apihog", "run"];
    if global.config.is_some() {
        words.extend(["--config", shown.as_str()]);
    }
    let command = shell(words);
    let first = if inputs.locations.is_empty() {
        format!("Put logs in {DEFAULT_LOG_FOLDER}/ beside it, or change its url. Then run")
    } else {
        "Run".into()
    };
    console.say(&format!("wrote {shown}. {first} `{command}`, now and each night."));
    Ok(ExitStatus::Done)
}
