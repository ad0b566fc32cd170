//! What every command starts from: the config, the clock, and a store to read.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};

use super::args::{Global, Inputs, Out, View, flag_words};
use super::config::{Config, DEFAULT_STORE};
use super::console::Console;
use super::exit_status::ExitStatus;
use super::verbose;
use crate::blob::{self, Access, Blobs, Expect, Local};
use crate::ingest::{self, Settings, Tally};
use crate::job::{Analyzer, ReproduceArgs};
use crate::model::{Dim, Time};
use crate::read::Request;
use crate::redact::Redactor;
use crate::report::bundle::{self, Bundle};
use crate::source::lookup::Attribute;
use crate::source::{Found, Input, Search, TIME_LIMIT, TimeBounds};
use crate::store::Store;
use crate::words;

const KEY_VARIABLE: &str = "APIHOG_REDACT_KEY";
const KEY_FILE: &str = "redact.key";
const SHORTEST_KEY: usize = 16;

pub struct Context<'a> {
    pub config: Config,
    pub console: &'a Console,
    /// When the command began.
    pub now: Time,
    began: Instant,
    global: Global,
}

/// A store to read: the user's, or a temporary one that holds the INPUTs.
pub struct OpenedStore {
    pub store: Store,
    pub tally: Tally,
}

impl OpenedStore {
    pub fn exit_status(&self) -> ExitStatus {
        if self.tally.files_unreadable > 0 { ExitStatus::Incomplete } else { ExitStatus::Done }
    }
}

/// `$variable/apihog`, else `~/fallback/apihog`.
fn user_folder(variable: &str, fallback: &str) -> Option<PathBuf> {
    let base = match std::env::var_os(variable) {
        Some(path) if !path.is_empty() => PathBuf::from(path),
        _ => std::env::home_dir()?.join(fallback),
    };
    Some(base.join("apihog"))
}

fn redaction_key() -> Result<Vec<u8>> {
    if let Some(key) = std::env::var_os(KEY_VARIABLE) {
        ensure!(
            key.len() >= SHORTEST_KEY,
            "{KEY_VARIABLE} must be at least {SHORTEST_KEY} characters, or it could be guessed"
        );
        return Ok(key.into_encoded_bytes());
    }
    saved_key()
}

/// The redaction key in the user's state folder, made on first use. It is kept so that the same account has the same
/// pseudonym in next week's report.
fn saved_key() -> Result<Vec<u8>> {
    let folder = user_folder("XDG_STATE_HOME", ".local/state").context("there is no home folder")?;
    let mut private = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
    private.recursive(true).create(&folder)?;
    let keys = Local::new(folder);
    if keys.get(KEY_FILE)?.is_none() {
        let mut fresh = [0; 32];
        getrandom::fill(&mut fresh).map_err(|cause| anyhow::anyhow!("no random numbers: {cause}"))?;
        // If another run got there first, its key is the one.
        let _ = keys.put(KEY_FILE, blake3::hash(&fresh).to_hex().to_string().into(), Expect::Absent)?;
    }
    let (key, _version) = keys.get(KEY_FILE)?.context("it vanished")?;
    Ok(key.trim_ascii().to_vec())
}

pub fn redactor() -> Result<Redactor> {
    let key =
        redaction_key().with_context(|| format!("no key to redact with; set {KEY_VARIABLE} to a long random text"))?;
    Ok(Redactor::new(&key))
}

/// What a report must say about how its INPUTs were read.
fn reading_notes(tally: &Tally) -> Vec<String> {
    let mut notes = Vec::new();
    if tally.files_unreadable > 0 {
        let files = words::plural(tally.files_unreadable, "input file");
        notes.push(format!("{files} could not be read in full, so calls are missing."));
    }
    if tally.without_ids > 0 {
        notes.push("Some rows have no event id, so they are told apart by their content, as a best effort.".to_owned());
    }
    notes.extend(tally.notes());
    notes
}

/// Why an ingest counts as failed, if it does.
fn ingest_failure(tally: &Tally) -> Option<String> {
    let errors = tally.not_a_log_errors.join("; ");
    if errors.is_empty() { tally.nothing_usable() } else { Some(errors) }
}

impl<'a> Context<'a> {
    /// `is_job` is true for `run` and `watch`, which the config can also tell to redact.
    pub fn new(global: Global, is_job: bool, console: &'a mut Console) -> Result<Context<'a>> {
        // This comes first, so that an error in the config is redacted too.
        if global.redact {
            console.redactor = redactor()?;
        }
        let config = Config::load(global.config.as_deref())?;
        if is_job && config.run.redact && !global.redact {
            console.redactor = redactor()?;
        }
        config.configure_redactor(&console.redactor);
        if global.verbose {
            verbose::show_steps(console.redactor.clone());
            tracing::info!(
                config = config.path.as_ref().map(|path| path.display().to_string()),
                version = env!("CARGO_PKG_VERSION"),
                "starting"
            );
        }
        let now = global.now.unwrap_or_else(|| jiff::Timestamp::now().into());
        let context = Context { config, console, now, began: Instant::now(), global };
        if is_job {
            context.check_key_is_kept()?;
        }
        Ok(context)
    }

    /// Fails if a redacted job on an S3 store has no key in its environment. With no disk of its own it would make a
    /// new key each night, and every finding would be new again.
    fn check_key_is_kept(&self) -> Result<()> {
        if self.console.redactor.is_on() && blob::s3::split_url(&self.store_location()).is_some() {
            ensure!(
                std::env::var_os(KEY_VARIABLE).is_some(),
                "a redacted run on an S3 store needs {KEY_VARIABLE}, the same each night"
            );
        }
        Ok(())
    }

    /// The present. After `--now`, time passes from there.
    pub fn clock(&self) -> Time {
        match self.global.now {
            Some(start) => start + self.began.elapsed().as_micros() as i64,
            None => jiff::Timestamp::now().into(),
        }
    }

    fn store_location(&self) -> String {
        let configured = || self.config.store.as_deref().map(|place| self.config.resolve(place));
        self.global.store.clone().or_else(configured).unwrap_or(DEFAULT_STORE.into())
    }

    /// Opens the user's store with `open`, such as [`Store::open`]. The AWS `flags` override the config's.
    pub fn store(&self, flags: &Access, open: fn(&str, &Access, Option<&Path>) -> Result<Store>) -> Result<Store> {
        tracing::info!(place = self.store_location(), "opening the store");
        let cache = user_folder("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("stores"));
        open(&self.store_location(), &flags.or(&self.config.aws), cache.as_deref())
    }

    /// The store that an ingest writes to. `--role-arn`, `--no-sign-request` and `--requester-pays` are for reaching
    /// the inputs, so they do not apply to it.
    pub fn store_for_writing(&self, flags: &Access) -> Result<Store> {
        self.store(
            &Access { role_arn: None, no_sign_request: None, requester_pays: None, ..flags.clone() },
            Store::open_or_create,
        )
    }

    /// Finds the INPUTs to ingest into the user's store. Unlike `find_for`, it asks for calls of every kind.
    pub fn find(&self, inputs: &Inputs, bounds: TimeBounds) -> Result<Found> {
        let access = inputs.aws.access().or(&self.config.aws);
        self.search(inputs, &access, bounds).find(&inputs.locations)
    }

    /// Finds the INPUTs for a temporary store. A service may then be asked for only the calls that `view` would show.
    fn find_for(&self, view: &View, inputs: &Inputs) -> Result<Found> {
        let access = inputs.aws.access().or(&self.config.aws);
        // A session may be given by its pseudonym, which the service does not know.
        let is_redacted = self.console.redactor.is_on();
        let may_be_pseudonym = |dim: Dim| is_redacted && dim == Dim::Session;
        let filter = view.filter()?.only(|dim| !may_be_pseudonym(dim));
        let attribute = Attribute::of(&filter);
        let search =
            Search { attribute, is_store_persistent: false, ..self.search(inputs, &access, inputs.time_bounds(view)) };
        search.find(&inputs.locations)
    }

    /// The default search for the INPUTs. Also tells the redactor to hide the name given with `--account`.
    fn search<'s>(&'s self, inputs: &Inputs, access: &'s Access, bounds: TimeBounds) -> Search<'s> {
        if let Some(account) = &inputs.account {
            self.console.redactor.learn_account(account);
        }
        let time_limit = inputs.time_limit.unwrap_or(TIME_LIMIT);
        Search {
            access,
            bounds,
            attribute: None,
            is_store_persistent: true,
            time_limit,
            progress: self.console,
            now: self.now,
        }
    }

    /// Fails if an input was named by mistake, or if none could be used. What could be read is stored even so.
    pub fn ingest(&self, store: &Store, found: Found, settings: &Settings) -> Result<Tally> {
        let tally = ingest::ingest(store, found, settings, self.now, self.console)?;
        let Some(cause) = ingest_failure(&tally) else { return Ok(tally) };
        if tally.files_read > 0 {
            self.console.warnings_and_tally(&tally);
        } else {
            self.console.warn_all(&tally.warnings);
        }
        bail!(cause)
    }

    /// Ingests the INPUTs into a temporary store. With no INPUTs, opens the user's store.
    pub fn open(&self, inputs: &Inputs, view: &View) -> Result<OpenedStore> {
        if inputs.locations.is_empty() {
            let given = inputs.account.is_some() || inputs.period.is_some() || inputs.as_of.is_some();
            ensure!(
                !given,
                "--account, --period and --as-of describe INPUTs; to pick an account in the store, use --where account=NAME"
            );
            return Ok(OpenedStore { store: self.store(&inputs.aws.access(), Store::open)?, tally: Tally::default() });
        }
        let store = Store::temporary()?;
        let found = self.find_for(view, inputs)?;
        Ok(OpenedStore { tally: self.ingest(&store, found, &inputs.settings())?, store })
    }

    /// As `open` does for INPUTs, and gives each of them in a form that can be read again.
    pub fn open_for_rereading(&self, inputs: &Inputs, view: &View) -> Result<(OpenedStore, Vec<Input>)> {
        let mut found = self.find_for(view, inputs)?;
        // The history is set aside so that `into_rereadable` does not list it. It is ingested, but not read again.
        let history = std::mem::take(&mut found.history);
        let mut found = found.into_rereadable()?;
        let store = Store::temporary()?;
        let rereadable = found.inputs.clone();
        found.history = history;
        Ok((OpenedStore { tally: self.ingest(&store, found, &inputs.settings())?, store }, rereadable))
    }

    pub fn analyzer<'s>(&'s self, opened: &'s OpenedStore, inputs: &Inputs, view: &View) -> Result<Analyzer<'s>> {
        let OpenedStore { store, tally } = opened;
        let config = &self.config;
        Ok(Analyzer {
            store,
            request: Request {
                since: view.since,
                until: view.until,
                is_filtered: tally.is_filtered,
                history_cut_at: tally.history_cut_at,
                reads_no_history: tally.reads_no_history,
                ..Request::default()
            },
            watch_cache: None,
            now: self.now,
            filter: view.filter()?,
            rules: &config.rule,
            organisation: &config.organisation,
            thresholds: &config.detect,
            budgets: &config.budget,
            mutes: &config.mute,
            limits: config.limits()?,
            prices: config.prices()?,
            operations: config.operations()?,
            programs: config.programs()?,
            redactor: self.console.redactor.clone(),
            reproduce_args: self.reproduce_args(opened, inputs, view),
            notes: reading_notes(tally),
        })
    }

    /// The arguments with which another command would read the same calls.
    fn reproduce_args(&self, opened: &OpenedStore, inputs: &Inputs, view: &View) -> ReproduceArgs {
        let OpenedStore { store, tally } = opened;
        let mut data_args = inputs.to_args();
        let location = self.store_location();
        if !store.is_temporary() && location != DEFAULT_STORE {
            data_args.extend(flag_words([("--store", Some(location))]));
        }
        let config_path = self.global.config.as_ref().map(|path| path.display().to_string());
        data_args.extend(flag_words([("--config", config_path)]));
        if self.console.redactor.is_on() {
            data_args.push("--redact".to_owned());
        }
        // An export that was dated by the clock would get another date next time, so the command needs `--as-of`.
        // That flag takes one time, which could be wrong for a second file.
        let needs_as_of = tally.dated_by_clock && tally.files_read == 1;
        ReproduceArgs { data: data_args, view: view.to_args(), needs_as_of }
    }

    /// Runs a reading command: opens the INPUTs or the store, and runs `work` on them. Then prints the tally and
    /// warnings of the reading, even if `work` failed.
    pub fn with_analyzer<T>(
        &self,
        inputs: &Inputs,
        view: &View,
        work: impl FnOnce(Analyzer) -> Result<T>,
    ) -> Result<(T, ExitStatus)> {
        self.with_analyzer_on(&self.open(inputs, view)?, inputs, view, work)
    }

    /// Like `with_analyzer`, for a store that is open already.
    pub fn with_analyzer_on<T>(
        &self,
        opened: &OpenedStore,
        inputs: &Inputs,
        view: &View,
        work: impl FnOnce(Analyzer) -> Result<T>,
    ) -> Result<(T, ExitStatus)> {
        let result = work(self.analyzer(opened, inputs, view)?);
        // Only now does the redactor know the names in the INPUTs.
        self.say_what_was_read(opened);
        Ok((result?, opened.exit_status()))
    }

    /// Turns redaction on for `analyzer` if the saved alerts were redacted. Those alerts name callers and accounts by
    /// pseudonym, so the analyzer's findings match them only if it uses pseudonyms too.
    pub fn redact_to_match_alerts(&self, analyzer: &mut Analyzer, alerts_are_redacted: bool) -> Result<()> {
        if alerts_are_redacted && !analyzer.redactor.is_on() {
            analyzer.redactor = redactor()?;
            analyzer.reproduce_args.data.push("--redact".into());
            self.config.configure_redactor(&analyzer.redactor);
        }
        Ok(())
    }

    /// Prints the warnings from reading the INPUTs, and their tally too unless they were one file, stored whole.
    /// The user's own store is opened without reading any INPUTs, so it has no tally.
    pub fn say_what_was_read(&self, opened: &OpenedStore) {
        let OpenedStore { store, tally } = opened;
        let has_read_inputs = store.is_temporary();
        let is_one_file_stored_whole = tally.files_read == 1 && tally.read == tally.stored;
        if has_read_inputs && !is_one_file_stored_whole {
            self.console.warnings_and_tally(tally);
        } else {
            self.console.warn_all(&tally.warnings);
        }
    }

    /// Writes the files that `make` gives to `--out`. Does nothing without that flag.
    pub fn write(&self, out: &Out, inputs: &Inputs, make: impl FnOnce() -> Result<Bundle>) -> Result<()> {
        let Some(place) = &out.out else { return Ok(()) };
        // These two flags are for reaching the inputs, not the output.
        let access = Access { role_arn: None, no_sign_request: None, ..inputs.aws.access() }.or(&self.config.aws);
        let files = make()?;
        let folder = blob::open(place, &access, None)?;
        folder.remove_partial_files();
        bundle::write(&*folder, "", &files)?;
        self.console.say(&format!("wrote {} to {place}", words::plural(files.len() as u64, "file")));
        Ok(())
    }
}
