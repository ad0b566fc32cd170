//! The result of `findings`. As Markdown it is a digest that fits a page.

use anyhow::Result;
use serde_json::json;

use super::document::{Document, ListedFinding};
use super::{Printable, labels};
use crate::model::findings::{Digest, DigestEntry, Mover};
use crate::model::report::Table;
use crate::model::{Severity, Status};
use crate::words::{self, about, count};

/// How many of the latest steps of a finding's history are shown.
const STEPS_SHOWN: usize = 3;

/// A part of the digest. Each finding is in exactly one.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    New,
    StillOpen,
    Resolved,
}

impl Section {
    const ALL: [Section; 3] = [Section::New, Section::StillOpen, Section::Resolved];

    fn of(finding: &DigestEntry) -> Section {
        match finding.status {
            Status::Resolved => Section::Resolved,
            _ if finding.new => Section::New,
            _ => Section::StillOpen,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Section::New => "new",
            Section::StillOpen => "open from before",
            Section::Resolved => "resolved",
        }
    }

    fn findings(self, digest: &Digest) -> Vec<&DigestEntry> {
        digest.findings.iter().filter(|finding| Section::of(finding) == self).collect()
    }
}

impl Printable for Digest {
    fn document(&self, limit: usize) -> Document {
        let mut document = Document::default();
        document.title(headline(self));
        for section in Section::ALL {
            add_section(&mut document, self, section, limit);
        }
        add_movers(&mut document, self, limit);
        document.notes(&self.notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        super::json(self)
    }

    fn rows(&self, _: usize) -> Table {
        let row = |it: &DigestEntry| {
            let announced = it.history.first().map(|first| first.at);
            json!([
                it.id,
                it.status,
                it.new,
                it.severity,
                it.account,
                it.account_name,
                it.team,
                it.operation,
                announced,
                it.last_seen,
                it.summary
            ])
        };
        let columns = "id status new severity account account_name team operation announced last_seen summary";
        Table::new(&Vec::from_iter(columns.split(' ')), self.findings.iter().map(row))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// A digest of one finding, which is all that `explain` has once the finding's calls are gone.
pub struct RecordedFinding<'a>(pub &'a Digest);

impl Printable for RecordedFinding<'_> {
    fn document(&self, _: usize) -> Document {
        let mut document = Document::default();
        document.entries(self.0.findings.iter().map(entry).collect());
        document.notes(self.notes());
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        let finding = self.0.findings.first();
        super::json(&json!({"finding": finding, "history": finding.map(|it| &it.history), "notes": self.notes()}))
    }

    fn rows(&self, limit: usize) -> Table {
        self.0.rows(limit)
    }

    fn notes(&self) -> &[String] {
        &self.0.notes
    }
}

fn headline(digest: &Digest) -> String {
    let counted = |section: Section| format!("{} {}", count(section.findings(digest).len() as u64), section.label());
    format!("Findings in the {}: {}", labels::window(digest.window), Section::ALL.map(counted).join(", "))
}

fn add_section(document: &mut Document, digest: &Digest, section: Section, limit: usize) {
    let findings = section.findings(digest);
    if findings.is_empty() {
        return;
    }
    document.heading(words::capitalised(section.label()));
    document.entries(findings.iter().copied().take(limit).map(entry).collect());
    if findings.len() > limit {
        let more = count((findings.len() - limit) as u64);
        document.paragraph(format!("And {more} more; --limit 0 shows them."));
    }
}

fn add_movers(document: &mut Document, digest: &Digest, limit: usize) {
    document.heading("Biggest movers");
    let length = words::duration(digest.window.length());
    if !digest.has_past {
        document.paragraph(format!("There is too little data from the {length} before to tell."));
    } else if digest.movers.is_empty() {
        document.paragraph(format!("No caller changed much against the {length} before."));
    } else {
        document.table(movers(digest, limit));
    }
}

fn entry(it: &DigestEntry) -> ListedFinding {
    let needs_action = it.status != Status::Resolved && it.muted.is_none();
    // A resolved finding is shown by its last notice, which says whether its calls stopped or only moved.
    let resolution = it.history.last().filter(|last| last.status == Status::Resolved);
    let summary = resolution.map_or(&it.summary, |last| &last.summary).trim();
    let mut place = labels::account(&it.account, it.account_name.as_deref()) + &labels::and_more(&it.accounts);
    if let Some(teams) = labels::teams(&it.teams) {
        place += &format!("; team {teams}");
    }
    let mut text = format!("{summary} In {place}; {}.", history(it));
    if needs_action {
        for advice in it.why_it_began.iter().chain(&it.fix) {
            text += &format!(" {advice}");
        }
    }
    ListedFinding {
        prefix: format!("{} {}", it.severity.label(), it.id),
        text,
        colour: if needs_action { it.severity } else { Severity::Info },
    }
}

/// `new Mar 18, worse Mar 20, last seen Mar 21`.
fn history(it: &DigestEntry) -> String {
    const DATE: &str = "%b %-d";
    let latest = &it.history[it.history.len().saturating_sub(STEPS_SHOWN)..];
    let mut steps: Vec<String> =
        latest.iter().map(|step| format!("{} {}", step.status.label(), step.at.format(DATE))).collect();
    if it.status != Status::Resolved || steps.is_empty() {
        steps.push(format!("last seen {}", it.last_seen.format(DATE)));
    }
    if let Some(reason) = &it.muted {
        steps.push(format!("muted: {reason}"));
    }
    steps.join(", ")
}

fn movers(digest: &Digest, limit: usize) -> Table {
    let row = |it: &Mover| {
        let change = match (it.before_calls, it.calls) {
            (0, _) => "new".into(),
            (_, 0) => "gone".into(),
            _ => format!("{}x", about(it.per_hour / it.before_per_hour)),
        };
        let account = it.account_name.as_ref().unwrap_or(&it.account);
        let before = it.before_per_hour.round() as u64;
        let now = it.per_hour.round() as u64;
        json!([before, now, change, it.caller, it.operation, account, it.team])
    };
    let columns = ["calls/h before", "now", "change", "caller", "mostly", "most in", "team"];
    Table::new(&columns, digest.movers.iter().take(limit).map(row)).without_empty(&["team"])
}
