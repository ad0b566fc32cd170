//! The commands that a report offers, quoted for a shell.

use crate::model::{Filter, Finding, Window};
use crate::report::escape;

/// The arguments that lead another command to the same data.
#[derive(Clone, Debug, Default)]
pub struct ReproduceArgs {
    /// Inputs or the store, the config, and how to read them.
    pub data: Vec<String>,
    /// `--since` and `--until`, as the user gave them.
    pub view: Vec<String>,
    /// A lone snapshot was dated by the clock or by a file's time, which will differ next time.
    pub needs_as_of: bool,
}

/// Joins `words` into a command line, quoting any that a shell could take for more than text.
pub fn shell<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> String {
    let has_only_plain_characters = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c));
    // zsh expands `=name` to the path of that command.
    if has_only_plain_characters && !word.is_empty() && !word.starts_with('=') {
        return word.to_owned();
    }
    // Characters that are unsafe to print are escaped as `$'\x1b'`, which bash and zsh read back.
    if word.contains(escape::is_unsafe) {
        return format!("$'{}'", word.bytes().map(escape_byte).collect::<String>());
    }
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn escape_byte(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() || b"-_./=".contains(&byte) {
        char::from(byte).to_string()
    } else {
        format!("\\x{byte:02x}")
    }
}

impl ReproduceArgs {
    /// `apihog`, the `subcommand` with its own words, the arguments for the data, and then `flags`.
    fn command(&self, subcommand: &[&str], flags: &[String]) -> String {
        let mut words = vec!["apihog"];
        words.extend_from_slice(subcommand);
        words.extend(self.data.iter().chain(flags).map(String::as_str));
        shell(words)
    }

    pub fn explain(&self, finding: &Finding) -> String {
        self.command(&["explain", &finding.id], &self.view)
    }

    /// `which` is an id, or a filter.
    pub fn calls(&self, which: &[&str]) -> String {
        self.command(&[&["calls"], which].concat(), &self.view)
    }

    pub fn waste(&self, filter: &Filter) -> String {
        let mut flags = self.view.clone();
        for condition in filter.conditions() {
            flags.extend(["--where".to_owned(), condition.to_owned()]);
        }
        self.command(&["waste"], &flags)
    }

    /// An `analyze` command with absolute times, so that it gives the same finding on any later day. `snapshot` is the
    /// time of an export with no times inside it.
    pub fn reproduce(&self, window: Window, snapshot: Option<Window>, account: Option<&str>) -> String {
        let mut flags: Vec<String> = Vec::new();
        if self.needs_as_of
            && let Some(snapshot) = snapshot
        {
            flags.extend(["--as-of".to_owned(), snapshot.end.to_string()]);
        }
        flags.extend(["--since".to_owned(), window.start.to_string()]);
        flags.extend(["--until".to_owned(), window.end.to_string()]);
        if let Some(account) = account {
            flags.extend(["--where".to_owned(), format!("account={account}")]);
        }
        self.command(&["analyze"], &flags)
    }
}
