//! The lists in `known.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::Set;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub consoles: Names,
    pub outer_programs: Names,
    pub tools: Names,
    pub command_lines: Names,
    common: Names,
    pub libraries: Names,
    pub details: Names,
    pub machine_sessions: Vec<String>,
    pub stock_names: Names,
    pub stock_words: Names,
    pub aliases: BTreeMap<String, Names>,
    pub sessions: BTreeMap<String, String>,
}

pub static KNOWN: LazyLock<Known> =
    LazyLock::new(|| toml::from_str(include_str!("known.toml")).expect("the file is valid, as every test shows"));

impl Known {
    /// Whether so many run this program that its name does not tell who is calling.
    pub fn is_common(&self, program: &str) -> bool {
        let name = program.trim_end_matches(".exe");
        self.tools.has(name) || self.command_lines.has(name) || self.common.has(name)
    }
}

/// Every word of every agent is looked up, so the patterns that need no general matching are kept apart.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Names {
    exact: Set<String>,
    starts: Vec<String>,
    globs: Vec<wildmatch::WildMatch>,
}

impl From<Vec<String>> for Names {
    fn from(patterns: Vec<String>) -> Names {
        let mut names = Names::default();
        for pattern in patterns {
            match pattern.split_once('*') {
                None => _ = names.exact.insert(pattern),
                Some((start, "")) => names.starts.push(start.to_owned()),
                Some(_) => names.globs.push(wildmatch::WildMatch::new(&pattern)),
            }
        }
        names
    }
}

impl Names {
    /// `name` must be in lower case.
    pub fn has(&self, name: &str) -> bool {
        self.exact.contains(name)
            || self.starts.iter().any(|start| name.starts_with(start))
            || self.globs.iter().any(|glob| glob.matches(name))
    }
}
