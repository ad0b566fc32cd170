//! What a finding gains once it is known: the change before it, what its error means, and the setting that governs it.

use anyhow::Result;

use super::analyzer::Analyzer;
use crate::caller::agents::program;
use crate::detect::{Candidate, trigger};
use crate::figures::{CallRedactor, Detected};
use crate::model::waste::Setting;
use crate::model::{Dim, Finding, Kind};
use crate::read::Dataset;
use crate::traffic::Traffic;
use crate::waste::Symptom;

impl Analyzer<'_> {
    /// Adds to each finding the write that triggered it. An unsuppressed one also gets its error's usual cause, the
    /// setting to change, and example calls.
    pub(super) fn advise(&self, dataset: &Dataset, accounts: &[Traffic], detected: &mut [Detected]) -> Result<()> {
        let causes: Vec<&[Candidate]> = detected.iter().map(|it| &it.parts[..]).collect();
        let triggers = trigger::find(accounts, &causes, dataset)?;
        let call_redactor = CallRedactor { facts: &dataset.facts, redactor: &self.redactor };
        for (Detected { finding, parts, .. }, trigger) in detected.iter_mut().zip(triggers) {
            match trigger {
                Some(Ok(write)) => finding.trigger = Some(call_redactor.trigger(&write)),
                Some(Err(why_none)) => finding.figures.no_trigger = Some(why_none),
                // No trigger was looked for, as with a budget or a finding that has no onset.
                None => {}
            }
            let main_part = &parts[0];
            if !main_part.is_alerting() {
                continue;
            }
            let traffic = &accounts[main_part.account];
            let usual_cause_of = |error: &String| self.operations.cause(error, &finding.operation);
            finding.figures.error_cause = finding.error.as_ref().and_then(usual_cause_of);
            finding.setting = self.setting(traffic, main_part, finding);
            add_example_calls(finding, main_part, traffic, &call_redactor);
        }
        Ok(())
    }

    /// The setting of the culprit's program that governs these calls, if one is known. A silence gets none, and nor
    /// does a finding with no single culprit, since no setting would fix those.
    fn setting(&self, traffic: &Traffic, main_part: &Candidate, finding: &Finding) -> Option<Setting> {
        if finding.kind == Kind::Silence || finding.culprit.is_empty() {
            return None;
        }
        let facts = traffic.facts;
        let points = main_part.counted_points(traffic);
        let commonest = |dim: Dim| facts.name(traffic.top_value(points.iter().copied(), main_part.span(), dim));
        let mut symptoms = Vec::from_iter(finding.pattern.map(Symptom::Waste));
        if finding.throttled > 0 || !finding.victims.is_empty() {
            symptoms.push(Symptom::Throttled);
        }
        let names = [program(commonest(Dim::ShortAgent)), commonest(Dim::Caller), commonest(Dim::Principal)];
        self.programs.setting(names, facts.name(main_part.slice.operation()), &symptoms)
    }
}

/// Gives the finding the newest calls of its main part as examples, if it has a lead caller to show them under.
fn add_example_calls(finding: &mut Finding, main_part: &Candidate, traffic: &Traffic, call_redactor: &CallRedactor) {
    let Some(lead_caller) = &finding.figures.lead_caller else { return };
    let account = call_redactor.facts.shown(traffic.account);
    let last_interval = &main_part.samples.last;
    finding.examples = last_interval.latest.iter().map(|call| call_redactor.call(call, account, lead_caller)).collect();
}
