//! A finding as `analyze` and `explain` print it: its title, and a labelled line for each answer.

use super::document::{Document, LabelledLines, ListedFinding};
use super::summary::summary;
use super::{comment, evidence, fix, labels, not_alerting, trigger, waste_finding, wording};
use crate::model::evidence::DetectionRule;
use crate::model::{Finding, Kind};

pub fn add(document: &mut Document, finding: &Finding, next_command: Option<String>) {
    let mut title = wording::title(finding);
    if let Some(status) = finding.status {
        title += &format!(" ({})", status.label());
    }
    let prefix = format!("{} {}", finding.severity.label(), finding.id);
    document.entries(vec![ListedFinding { prefix, text: title, colour: finding.severity }]);

    let mut fields = LabelledLines { next_command, ..LabelledLines::default() };
    if needs_summary(finding) {
        fields.add("what", summary(finding));
    }
    fields.add("muted", not_alerting::muted(finding));
    fields.add("not muted", not_alerting::lapsed_mute(finding));
    fields.add("who", who(finding));
    fields.add("team", labels::teams(&finding.teams));
    if finding.kind != Kind::Waste {
        fields.add("rate", wording::observed(finding));
        fields.add("errors", wording::failing(finding));
        fields.add("normal", wording::normal(finding));
    }
    fields.add("note", not_alerting::suppression(finding).or(evidence::strongest(finding)));
    // A fight's summary already names its targets.
    if finding.rule != DetectionRule::Fight {
        fields.add("target", evidence::target(finding));
    }
    fields.add("hurts", evidence::impact(finding));
    fields.add("pattern", waste_finding::pattern(finding));
    fields.add("why", trigger::began_after(finding));
    fields.add("fix", fix::of(finding));
    fields.add("cost", evidence::monthly_cost(finding));
    document.fields(fields);
}

/// Whether the summary says something that the other lines do not.
fn needs_summary(finding: &Finding) -> bool {
    use DetectionRule::{Budget, Fight, Lease, Limit, StuckNamespace, Waste};
    finding.accounts.len() > 1
        || finding.release.is_some()
        || matches!(finding.rule, Fight | StuckNamespace | Lease | Budget | Limit | Waste)
}

/// `worker, session i-03, agent syncer/1.1`.
fn who(finding: &Finding) -> Option<String> {
    let identities = comment::identities(finding);
    let (first, rest) = identities.split_first()?;
    let mut who = first.name.to_owned();
    for identity in rest {
        who += &format!(", {} {}", identity.label, identity.name);
    }
    Some(who + &comment::rivals(finding, str::to_owned))
}
