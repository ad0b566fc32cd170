//! Results go to stdout; progress, tallies, warnings and errors to stderr.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::args::Format;
use crate::ingest::Tally;
use crate::model::report::Tabulation;
use crate::redact::Redactor;
use crate::report::{self, Printable, Style, escape, labels, table};
use crate::source::{Progress, Work};
use crate::words;

const MOST_WARNINGS: usize = 30;

pub struct Console {
    pub style: Style,
    pub redactor: Redactor,
    quiet: bool,
    shows_progress: bool,
    bar: ProgressBar,
}

impl Console {
    /// With `verbose` there is no progress bar, as the steps are printed in its place.
    pub fn new(color: ColorChoice, quiet: bool, verbose: bool) -> Console {
        let color = match color {
            ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            chosen => chosen == ColorChoice::Always,
        };
        Console {
            style: Style { color, is_terminal: io::stdout().is_terminal() },
            redactor: Redactor::default(),
            quiet,
            shows_progress: !quiet && !verbose,
            bar: ProgressBar::hidden(),
        }
    }

    /// Prints to stdout. A closed pipe, as when `head` has read enough, is no error.
    pub fn print(&self, text: &str) -> Result<()> {
        let mut out = io::stdout().lock();
        match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to stdout"),
            _ => Ok(()),
        }
    }

    /// Prints up to `limit` rows of a result. CSV has no room for notes, so they go to stderr.
    pub fn print_as(&self, format: Format, result: &impl Printable, limit: usize) -> Result<()> {
        if format == Format::Csv {
            result.notes().iter().for_each(|note| self.note(note));
        }
        self.print(&match format {
            Format::Text => result.document(limit).text(self.style),
            Format::Markdown => result.document(limit).markdown(),
            Format::Json => result.json(limit)?,
            Format::Csv => table::csv(&result.rows(limit))?,
        })
    }

    /// A listing's JSON and CSV are bare rows, so their window and notes go to stderr.
    pub fn print_listing(&self, format: Format, listing: Tabulation) -> Result<()> {
        if matches!(format, Format::Json | Format::Csv) {
            self.say(&labels::window(listing.window));
            listing.notes.iter().for_each(|note| self.note(note));
        }
        self.print(&match format {
            Format::Text => report::listing::document(listing).text(self.style),
            Format::Markdown => report::listing::document(listing).markdown(),
            Format::Json => table::json(&listing.rows)?,
            Format::Csv => table::csv(&listing.rows)?,
        })
    }

    fn line(&self, text: &str) {
        // If stderr is closed there is nobody to tell.
        writeln!(io::stderr(), "{}", escape::plain(&self.redactor.apply(text))).ok();
    }

    pub fn say(&self, text: &str) {
        if !self.quiet {
            self.line(text);
        }
    }

    pub fn note(&self, text: &str) {
        self.say(&format!("note: {text}"));
    }

    pub fn warn(&self, text: &str) {
        self.line(&format!("warning: {text}"));
    }

    pub fn warn_all(&self, warnings: &[String]) {
        warnings.iter().take(MOST_WARNINGS).for_each(|warning| self.warn(warning));
        if warnings.len() > MOST_WARNINGS {
            self.warn(&format!(
                "{} more; `apihog ingest --format json` lists them all",
                words::count((warnings.len() - MOST_WARNINGS) as u64)
            ));
        }
    }

    pub fn warnings_and_tally(&self, tally: &Tally) {
        self.warn_all(&tally.warnings);
        tally.to_string().lines().for_each(|line| self.say(line));
        if tally.duplicate > 0 {
            self.say("A duplicate is a second record of one call: a copy, or another stage of a Kubernetes request.");
        }
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.bar.finish_and_clear();
        // A TOML error shows the offending line, so its own line breaks are kept.
        let keeps_lines = error.chain().any(|cause| cause.is::<toml::de::Error>());
        let text = format!("error: {error:#}");
        if keeps_lines { text.lines().for_each(|line| self.line(line)) } else { self.line(&text) }
    }
}

impl Progress for Console {
    fn expect(&self, work: Work) {
        let (template, length) = match work {
            Work::Bytes(0) => ("reading {spinner} {bytes}", 0),
            Work::Bytes(bytes) => ("reading {wide_bar} {bytes}/{total_bytes}, {eta} left", bytes),
            Work::LoggedTime(length) => ("reading CloudWatch Logs {wide_bar} {percent}%, {eta} left", length),
        };
        if self.shows_progress
            && let Ok(style) = ProgressStyle::with_template(template)
        {
            self.bar.reset();
            self.bar.set_style(style);
            self.bar.set_length(length);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }

    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
    }

    fn say(&self, text: &str) {
        Console::say(self, text);
    }

    fn warn(&self, text: &str) {
        Console::warn(self, text);
    }

    fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
