//! The result of `explain`.

use serde_json::json;

use super::{Style, escape, markdown, table, terminal, text};
use crate::detect::Explanation;
use crate::model::report::Table;
use crate::model::words;

pub fn rows(explanation: &Explanation) -> Table {
    let rows = explanation
        .dimensions
        .iter()
        .map(|it| json!([it.dimension, it.value, it.share, it.peers_share, it.past_share, it.stands_out]));
    Table::new(&["dimension", "value", "share", "peers_share", "past_share", "stands_out"], rows)
}

fn readable_rows(explanation: &Explanation) -> Table {
    let row = |it: &crate::detect::Contrast| {
        let [share, peers, past] =
            [Some(it.share), it.peers_share, it.past_share].map(|share| share.map(words::percent));
        json!([it.dimension, it.value, share, peers, past, it.stands_out.then_some("yes")])
    };
    Table::new(&["dimension", "value", "share", "peers", "past", "stands out"], explanation.dimensions.iter().map(row))
}

fn heading(it: &Explanation) -> String {
    format!("{} in account {}, {}", it.subject, it.account, it.window)
}

fn facts(it: &Explanation) -> Vec<(&'static str, String)> {
    let past = it.past_per_hour.map(|rate| format!("; before, {} an hour", words::about(rate))).unwrap_or_default();
    let mut facts = vec![
        ("calls", format!("{}, or {} an hour{past}", words::count(it.calls), words::about(it.per_hour))),
        ("growth", it.growth.clone()),
    ];
    facts.extend(it.cadence.clone().map(|cadence| ("cadence", cadence)));
    facts.push(("peers", it.peers.clone()));
    let evidence = it.finding.iter().flat_map(|finding| &finding.evidence).filter(|line| !line.starts_with("Cadence"));
    facts.extend(
        evidence
            .map(|line| ("evidence", line.clone()))
            .chain(it.not_known.iter().map(|line| ("unknown", line.clone()))),
    );
    facts
}

pub fn text(it: &Explanation, style: Style) -> String {
    let mut out = it.finding.as_ref().map(|finding| terminal::verdict(finding, style) + "\n").unwrap_or_default();
    out += &(style.bold(text::wrap("", &heading(it)).trim_end()) + "\n");
    out.extend(facts(it).into_iter().map(|(label, line)| text::wrap(&format!("  {label:10}"), &line)));
    out.extend(it.drill_down.as_ref().map(|command| text::command("  next      ", command)));
    format!("{out}\n{}{}", table::text(&readable_rows(it), style), terminal::notes(&it.notes, style))
}

pub fn markdown(it: &Explanation) -> String {
    let mut out = format!(
        "**{}**\n\n",
        escape::markdown(it.finding.as_ref().map_or(heading(it), |finding| finding.summary.clone()).trim())
    );
    out.extend(facts(it).into_iter().map(|(label, line)| format!("- **{label}:** {}\n", escape::markdown(&line))));
    out.extend(it.drill_down.as_ref().map(|command| format!("\nTo drill down:\n\n{}\n", escape::code_block(command))));
    format!("{out}\n{}{}", table::markdown(&readable_rows(it)), markdown::notes(&it.notes))
}
