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
                None => {}
            }
            let lead = &parts[0];
            if !lead.is_alerting() {
                continue;
            }
            let traffic = &accounts[lead.account];
            let usual_cause_of = |error: &String| self.operations.cause(error, &finding.operation);
            finding.figures.error_cause = finding.error.as_ref().and_then(usual_cause_of);
            finding.setting = self.setting(traffic, lead, finding);
            if let Some(lead_caller) = &finding.figures.lead_caller {
                let account = dataset.facts.shown(traffic.account);
                let latest_calls = lead.samples.last.latest.iter();
                finding.examples = latest_calls.map(|call| call_redactor.call(call, account, lead_caller)).collect();
            }
        }
        Ok(())
    }

    /// The setting of the culprit's program that governs these calls, if one is known. A silence gets none, and nor
    /// does a finding with no single culprit, since no setting would fix those.
    fn setting(&self, traffic: &Traffic, lead: &Candidate, finding: &Finding) -> Option<Setting> {
        if finding.kind == Kind::Silence || finding.culprit.is_empty() {
            return None;
        }
        let facts = traffic.facts;
        let points = lead.counted_points(traffic);
        let commonest = |dim: Dim| facts.name(traffic.top_value(points.iter().copied(), lead.span(), dim));
        let mut symptoms = Vec::from_iter(finding.pattern.map(Symptom::Waste));
        if finding.throttled > 0 || !finding.victims.is_empty() {
            symptoms.push(Symptom::Throttled);
        }
        let names = [program(commonest(Dim::ShortAgent)), commonest(Dim::Caller), commonest(Dim::Principal)];
        self.programs.setting(names, facts.name(lead.slice.operation()), &symptoms)
    }
}
