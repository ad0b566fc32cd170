//! The comment that goes into a bug: one sentence, then who, what, normal, impact, not known, fixed, and a command.

use super::mitigation::Mitigation;
use super::summary::summary;
use super::{escape, evidence, fix, labels, mitigation, trigger, unknowns, waste_finding, wording};
use crate::model::report::Report;
use crate::model::{Correlation, Dim, Finding, Kind, Provider};
use crate::words::{sentence, some_of};

const MITIGATION: &str = "To stop the throttling now";
const IDENTITY_LABELS: [(Dim, &str); 6] = [
    (Dim::Principal, "principal"),
    (Dim::Caller, "caller"),
    (Dim::Session, "session"),
    (Dim::SourceIp, "address"),
    (Dim::ShortAgent, "agent"),
    (Dim::Namespace, "namespace"),
];

pub struct CulpritName<'f> {
    pub label: &'static str,
    pub name: &'f str,
}

/// The names that identify the culprit, then those that nearly all its calls share (`seen_as`).
/// Empty if no single caller is to blame.
pub fn identities(finding: &Finding) -> Vec<CulpritName<'_>> {
    let mut identities = Vec::new();
    if finding.culprit.is_empty() {
        return identities;
    }
    let principal = finding.culprit.get(&Dim::Principal);
    for (dim, label) in IDENTITY_LABELS {
        let Some(name) = finding.culprit.get(&dim) else { continue };
        // The caller `runner` adds nothing beside the principal `runner-a1b2u`.
        let is_caller_in_principal = dim == Dim::Caller && principal.is_some_and(|principal| principal.contains(name));
        if !is_caller_in_principal {
            identities.push(CulpritName { label, name });
        }
    }
    for (dim, label) in IDENTITY_LABELS {
        identities.extend(finding.seen_as.get(&dim).map(|name| CulpritName { label, name }));
    }
    identities
}

/// `, fighting with tag-enforcer`, or nothing if the finding is no fight. `escape_name` is applied to each name.
pub fn rivals(finding: &Finding, escape_name: fn(&str) -> String) -> String {
    const NAMED: usize = 4;
    let rivals: Vec<String> =
        wording::correlated(finding, Correlation::Fight).iter().map(|it| escape_name(it)).collect();
    if rivals.is_empty() { String::new() } else { format!(", fighting with {}", some_of(&rivals, NAMED)) }
}

/// How a format escapes a name and a sentence.
#[derive(Clone, Copy)]
struct Markup {
    name: fn(&str) -> String,
    prose: fn(&str) -> String,
}

impl Markup {
    fn part(self, label: &'static str, sentences: impl IntoIterator<Item = String>) -> Part {
        Part { label, lines: sentences.into_iter().map(|line| (self.prose)(&line)).collect() }
    }
}

/// A label with its lines, marked up.
struct Part {
    label: &'static str,
    lines: Vec<String>,
}

impl Part {
    /// What follows the label: one line, or a list.
    fn body(&self) -> String {
        if let [line] = &self.lines[..] {
            return format!(" {line}\n");
        }
        let mut list = String::from("\n");
        for line in &self.lines {
            list += &format!("  - {line}\n");
        }
        list
    }
}

/// The comment's labelled parts, in order. Those with nothing to say are left out.
fn parts(finding: &Finding, markup: Markup) -> Vec<Part> {
    let source_of_setting = finding.setting.as_ref().and_then(|setting| setting.source.clone());
    let normal = if finding.kind == Kind::Waste { "Needed" } else { "Normal" };
    let mut parts = vec![
        Part { label: "Who", lines: vec![who(finding, markup)] },
        Part { label: "What", lines: vec![what(finding, markup)] },
        markup.part("Pattern", waste_finding::pattern(finding)),
        markup.part("Why it began", trigger::sentence(finding)),
        markup.part("Fix", fix::of(finding)),
        markup.part("Docs for the setting", source_of_setting),
        markup.part(normal, [sentence(&wording::normal(finding))]),
        markup.part("Impact", [impact(finding)]),
        markup.part("Cost", evidence::monthly_cost(finding).as_deref().map(sentence)),
        markup.part("Evidence", evidence::evidence(finding)),
        markup.part("Not known", not_known(finding)),
        markup.part("Fixed when", [sentence(&wording::fixed_when(finding))]),
    ];
    parts.retain(|part| !part.lines.is_empty());
    parts
}

fn who(finding: &Finding, Markup { name: escape_name, .. }: Markup) -> String {
    let names: Vec<String> =
        identities(finding).iter().map(|it| format!("{} {}", it.label, escape_name(it.name))).collect();
    let mut who = if names.is_empty() { "no single caller".into() } else { names.join(", ") };
    who += &rivals(finding, escape_name);
    who += &format!("; account {}", escape_name(&labels::account(&finding.account, finding.account_name.as_deref())));
    if let Some(region) = &finding.region {
        who += &format!(", {}", escape_name(region));
    }
    who += &labels::and_more(&finding.accounts);
    if let Some(teams) = labels::teams(&finding.teams) {
        who += &format!("; team {}", escape_name(&teams));
    }
    who + "."
}

fn what(finding: &Finding, Markup { name: escape_name, prose: escape_prose }: Markup) -> String {
    let state = wording::state(finding).replace(',', ";");
    format!("{}, {}{state}.", escape_name(&finding.operation), escape_prose(&wording::observed(finding)))
}

fn impact(finding: &Finding) -> String {
    let log_would_show_throttling = finding.figures.logs_outcomes;
    match evidence::impact(finding) {
        Some(victims) => format!("Likely victims: {victims}."),
        None if log_would_show_throttling => "No other caller of this service is newly throttled.".into(),
        None => "Not known.".into(),
    }
}

fn not_known(finding: &Finding) -> Vec<String> {
    let mut unknowns = unknowns::not_known(finding);
    unknowns.extend(Provider::named(&finding.provider).map(unknowns::blind_spot).map(String::from));
    unknowns
}

fn provenance(report: &Report, finding: &Finding) -> String {
    let severity = finding.severity.label().to_lowercase();
    let cutoff = report.data_through.map(|end| format!("; data through {}", end.readable())).unwrap_or_default();
    format!("apihog finding {}, {severity}; window {}{cutoff}.", finding.id, report.window)
}

/// The comment as plain text. It is not wrapped, since Bugzilla and e-mail do that themselves.
pub fn text(report: &Report, finding: &Finding) -> String {
    let mut out = escape::plain(&summary(finding)) + "\n\n";
    for part in parts(finding, Markup { name: escape::plain, prose: escape::plain }) {
        out += &format!("{}:{}", part.label, part.body());
    }
    if let Some(Mitigation { action, document, breaks }) = mitigation::of(finding) {
        out += &format!("\n{MITIGATION}: {}\n", escape::plain(&format!("{action} {breaks}")));
        if let Some(document) = document {
            out += &format!("  {document}\n");
        }
    }
    format!("{out}\nTo reproduce:\n  {}\n\n{}\n", escape::plain(&finding.reproduce), provenance(report, finding))
}

pub fn markdown(report: &Report, finding: &Finding) -> String {
    let mut out = format!("**{}**\n\n", escape::markdown(summary(finding).trim()));
    for part in parts(finding, Markup { name: escape::code, prose: escape::markdown }) {
        out += &format!("- **{}:**{}", part.label, part.body());
    }
    if let Some(Mitigation { action, document, breaks }) = mitigation::of(finding) {
        out += &format!("\n**{MITIGATION}:** {}\n", escape::markdown(&format!("{action} {breaks}")));
        if let Some(document) = document {
            out += &format!("\n{}\n", escape::fenced("json", &document));
        }
    }
    format!("{out}\nTo reproduce:\n\n{}\n\n{}\n", escape::code_block(&finding.reproduce), provenance(report, finding))
}
