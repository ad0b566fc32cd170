//! The result of `explain`.

use anyhow::Result;
use serde_json::json;

use super::document::{Document, LabelledLines};
use super::json::MergedJson;
use super::summary::summary;
use super::{Printable, analyze_json, cadence, evidence, finding_fields, labels, not_alerting, notices, wording};
use crate::model::explain::{Contrast, Explanation, Growth, Margin};
use crate::model::report::Table;
use crate::model::{Correlation, Finding};
use crate::words::{self, about, percent};

impl Printable for Explanation {
    fn document(&self, _: usize) -> Document {
        let mut document = Document::default();
        if let Some(finding) = &self.finding {
            finding_fields::add(&mut document, finding, None);
        }
        document.heading(heading(self));
        document.fields(fields(self));
        document.table(readable_rows(self));
        document.notes(&self.notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        let extra = json!({
            "finding": self.finding.as_ref().map(analyze_json::finding),
            "verdicts": verdicts(self),
            "part_of": self.part_of.iter().map(analyze_json::finding).collect::<Vec<_>>(),
            "victim_of": self.victim_of.iter().map(analyze_json::finding).collect::<Vec<_>>(),
            "peers": peers(self),
            "growth": growth(&self.growth),
            "cadence": cadence(self),
            "not_known": not_known(self),
        });
        super::json(&MergedJson { data: self, extra })
    }

    fn rows(&self, _: usize) -> Table {
        let row =
            |it: &Contrast| json!([it.dimension, it.value, it.share, it.peers_share, it.past_share, it.stands_out]);
        let columns = ["dimension", "value", "share", "peers_share", "past_share", "stands_out"];
        Table::new(&columns, self.dimensions.iter().map(row))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn readable_rows(explanation: &Explanation) -> Table {
    let row = |it: &Contrast| {
        let stands_out = it.stands_out.then_some("yes");
        json!([
            it.dimension,
            it.value,
            percent(it.share),
            it.peers_share.map(percent),
            it.past_share.map(percent),
            stands_out
        ])
    };
    let columns = ["dimension", "value", "its calls", "peers'", "its past", "stands out"];
    Table::new(&columns, explanation.dimensions.iter().map(row))
}

fn heading(it: &Explanation) -> String {
    let team = it.team.as_ref().map(|team| format!(" of team {team}")).unwrap_or_default();
    let account = labels::account(&it.account, it.account_name.as_deref());
    format!("{}{team} in account {account}, {}", it.subject, it.window)
}

fn fields(it: &Explanation) -> LabelledLines {
    let mut fields = LabelledLines { next_command: it.drill_down.clone(), ..LabelledLines::default() };
    fields.add_each("verdict", verdicts(it));
    fields.add("alerts", notices::history(&it.history));
    fields.add("calls", calls(it));
    fields.add("growth", growth(&it.growth));
    fields.add("cadence", cadence(it));
    fields.add("peers", format!("it is compared with {}", peers(it)));
    if let Some(finding) = &it.finding {
        fields.add_each("evidence", evidence::remaining(finding));
    }
    fields.add_each("not known", not_known(it).into_iter().map(String::from));
    fields
}

/// The subject's calls, with its rate now and before. A finding gives rates of its own, so there is no line when
/// a finding is explained, and there are no rates when the caller is part of one.
fn calls(it: &Explanation) -> Option<String> {
    if it.finding.is_some() {
        return None;
    }
    let mut calls = format!("{} in this time", words::count(it.calls));
    if it.part_of.is_empty() {
        calls += &format!(", or {} an hour", about(it.per_hour));
        if let Some(past) = it.past_per_hour {
            calls += &format!("; before it, {} an hour", about(past));
        }
    }
    Some(calls)
}

fn peers(it: &Explanation) -> String {
    it.fleet.as_ref().map_or("other callers of the same operations".into(), |fleet| format!("the rest of {fleet}"))
}

fn cadence(it: &Explanation) -> Option<String> {
    let (cadence, operation) = it.cadence.as_ref()?;
    Some(format!("{} ({operation}, by its busiest member, in its busiest hour)", cadence::cadence(*cadence)))
}

/// Says whether any growth comes from more members or from busier ones, against its own past or else its peers.
fn growth(Growth { now, then, against_peers, more_members, busier_members }: &Growth) -> String {
    if now.members == 0.0 {
        return "it made no calls".into();
    }
    let active = format!("{} at a time", words::amount(now.members, "member"));
    if then.members == 0.0 {
        return format!("not known, as there are no earlier calls to compare with ({active})");
    }
    let (than, unchanged) =
        if *against_peers { ("than its peers", "like its peers") } else { ("than before", "unchanged") };
    let earlier = about(then.members);
    match (more_members, busier_members) {
        (true, true) => format!("it has more members {than}, and each is busier ({active}, up from {earlier})"),
        (true, false) => format!("it has more members {than}, but each is no busier ({active}, up from {earlier})"),
        (false, true) if now.members == 1.0 => format!("it is busier {than}"),
        (false, false) if now.members == 1.0 => unchanged.to_owned(),
        (false, true) => format!("each member is busier {than} ({active})"),
        (false, false) => format!("{unchanged} ({active})"),
    }
}

/// Whether a caller was flagged, and if not, why not.
fn verdicts(it: &Explanation) -> Vec<String> {
    let mut lines: Vec<String> = it.victim_of.iter().map(as_victim).collect();
    lines.extend(it.part_of.iter().map(|finding| as_part(finding, &it.subject)));
    if it.part_of.is_empty() && it.finding.is_none() {
        lines.push(why_not_flagged(it.margin.as_ref()));
    }
    lines
}

fn as_victim(finding: &Finding) -> String {
    let id = &finding.id;
    match finding.who() {
        Some(_) => format!(
            "A likely victim of {}, which uses up the rate limit that they share ({id}): {}",
            wording::culprit(finding),
            summary(finding)
        ),
        None => format!("Throttled along with others ({id}): {}", summary(finding)),
    }
}

/// A sentence on the role of `caller` in a finding that it is part of.
fn as_part(finding: &Finding, caller: &str) -> String {
    let only_reacts = finding.involved.iter().any(|it| it.correlation == Correlation::Effect && it.caller == caller);
    if only_reacts {
        format!("Not to blame, but reacting to {}: {}", finding.id, summary(finding))
    } else if finding.is_alerting() {
        format!("Flagged in {}: {}", finding.id, summary(finding))
    } else {
        format!("Not flagged: {}", not_alerting::summary_with_reason(finding))
    }
}

fn why_not_flagged(margin: Option<&Margin>) -> String {
    let reason = match margin {
        Some(Margin { operation, highest, threshold, has_history }) if highest < threshold => {
            let past = if *has_history { "its history" } else { "the first half of this time" };
            format!(
                "Not flagged for growth: it stayed under {} {operation} calls an hour, the threshold that {past} sets.",
                about(*threshold)
            )
        }
        Some(_) => "Not flagged: it had no lasting rise over its own past, and does not stand out from peers.".into(),
        None => {
            "Not flagged: it has too little history to show growth, and does not stand out from other callers.".into()
        }
    };
    reason + " Its calls may still be avoidable: run `apihog waste`."
}

fn not_known(it: &Explanation) -> Vec<&'static str> {
    let mut unknowns = Vec::new();
    if !it.has.events {
        unknowns.push("Its cadence and resources: the input has counts here, not events.");
    } else if it.cadence.is_none() {
        unknowns.push("Its cadence: it made too few calls to tell.");
    }
    if it.past_per_hour.is_none() {
        unknowns.push("What it did before: the data does not go back far enough.");
    }
    if !it.has.errors {
        unknowns.push("Its errors: the export has no errorcode column.");
    }
    if !it.has.addresses {
        unknowns.push("Where it runs: the input has no addresses.");
    }
    unknowns
}
