//! The settings that govern well-known programs' calls, from `data/programs.toml` and the user's own file.

use anyhow::Result;
use serde::Deserialize;

use super::operations::Globs;
use crate::model::waste::{Pattern, Setting};

/// What a setting helps against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Symptom {
    Throttled,
    #[serde(untagged)]
    Waste(Pattern),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProgramEntry {
    name: String,
    matches: Globs,
    operations: Option<Globs>,
    when: Option<Vec<Symptom>>,
    setting: String,
    source: Option<String>,
}

impl ProgramEntry {
    fn applies(&self, names: [&str; 3], operation: &str, symptoms: &[Symptom]) -> bool {
        names.iter().any(|name| self.matches.match_any(name))
            && self.operations.as_ref().is_none_or(|globs| globs.match_any(operation))
            && self.when.as_ref().is_none_or(|when| when.iter().any(|symptom| symptoms.contains(symptom)))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Programs {
    program: Vec<ProgramEntry>,
}

impl Programs {
    pub fn new(overrides: &str) -> Result<Programs> {
        let mut all: Programs = toml::from_str(overrides)?;
        all.program.extend(toml::from_str::<Programs>(include_str!("../../data/programs.toml"))?.program);
        Ok(all)
    }

    /// The first setting that helps a caller against one of `symptoms`. `names` are those of its program, of the caller
    /// itself and of its principal.
    pub fn setting(&self, names: [&str; 3], operation: &str, symptoms: &[Symptom]) -> Option<Setting> {
        let entry = self.program.iter().find(|entry| entry.applies(names, operation, symptoms))?;
        Some(Setting {
            program: entry.name.clone(),
            advice: entry.setting.clone(),
            source: entry.source.clone(),
            only_eases_throttling: entry.when.as_deref() == Some(&[Symptom::Throttled]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Set;

    #[test]
    fn twenty_programs_have_a_setting_of_one_sentence_and_its_address() {
        let entries = Programs::new("").unwrap().program;
        assert!(entries.iter().map(|entry| &entry.name).collect::<Set<_>>().len() >= 20);
        for entry in &entries {
            assert!(entry.source.as_ref().is_some_and(|it| it.starts_with("https://")), "{entry:?}");
            assert!(entry.setting.ends_with('.') && !entry.setting.contains(". "), "{entry:?}");
        }
    }

    #[test]
    fn an_entry_needs_its_program_its_operation_and_its_symptom() {
        let programs = Programs::new("").unwrap();
        let program =
            |name, operation, symptoms| programs.setting([name, "", ""], operation, symptoms).map(|it| it.program);
        assert_eq!(program("externaldns", "route53.ListHostedZones", &[]).unwrap(), "external-dns");
        assert_eq!(program("externaldns", "kms.Decrypt", &[]), None);
        assert_eq!(program("aws-sdk-go-v2", "sts.AssumeRole", &[]), None);
        assert!(program("aws-sdk-go-v2", "sts.AssumeRole", &[Symptom::Waste(Pattern::UncachedCredentials)]).is_some());
    }
}
