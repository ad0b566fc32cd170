//! One account's traffic with its findings, which decide the row that each call is in.

use std::collections::BTreeMap;

use super::tables::{REST_OF_CALLER, RowKey};
use crate::detect::Candidate;
use crate::figures::Detected;
use crate::model::{Correlation, Dim, Finding, LabelSet, Map, Severity, Sym};
use crate::traffic::{DataPoint, Traffic};

/// A caller, or a member of it, that a finding blames.
pub struct Flagged<'a> {
    /// Unique in the report, and never [`REST_OF_CALLER`]. It tells this flag's row from the caller's other rows.
    pub flag_number: u32,
    pub finding: &'a Finding,
    pub part: &'a Candidate,
}

pub struct Board<'a> {
    /// The account's index.
    pub number: u32,
    pub traffic: &'a Traffic<'a>,
    /// Every finding in this account, by its index in the report.
    pub findings: BTreeMap<usize, &'a Finding>,
    /// By caller.
    pub flagged: Map<Sym, Vec<Flagged<'a>>>,
    /// By label set.
    pub selected: &'a [bool],
}

impl<'a> Board<'a> {
    /// A board for each account, with its findings and the callers that they blame.
    pub fn of_each(accounts: &'a [Traffic], detected: &[&'a Detected], selected: &'a [bool]) -> Vec<Board<'a>> {
        let mut boards = Vec::new();
        for (number, traffic) in (0..).zip(accounts) {
            boards.push(Board { number, traffic, findings: BTreeMap::new(), flagged: Map::default(), selected });
        }
        // Flags are numbered from 1, because 0 is `REST_OF_CALLER`: the row of a caller's unflagged members.
        let mut next_flag_number = 1;
        for (finding_index, Detected { finding, parts, .. }) in detected.iter().enumerate() {
            for part in parts {
                let flag_number = next_flag_number;
                next_flag_number += 1;
                let board = &mut boards[part.account];
                board.findings.insert(finding_index, finding);
                if let Some(caller) = blamed_caller(finding, part) {
                    board.flagged.entry(caller).or_default().push(Flagged { flag_number, finding, part });
                }
            }
        }
        boards
    }

    /// Whether it is the worst account of a finding that alerts.
    pub fn leads_a_finding(&self) -> bool {
        let account = self.traffic.facts.shown(self.traffic.account);
        self.findings.values().any(|finding| finding.is_alerting() && finding.account == account)
    }

    pub fn flags_on(&self, caller: Sym) -> impl Iterator<Item = &Flagged<'_>> {
        self.flagged.get(&caller).into_iter().flatten()
    }

    /// The row that a label set's calls are in: that of its member if a finding blames it, or else its caller's.
    pub fn row_of(&self, label_set: &LabelSet) -> RowKey {
        let caller = label_set[Dim::Caller];
        let flag =
            self.flags_on(caller).find(|it| it.part.slice.is_one_member() && it.part.slice.is_culprit(label_set));
        RowKey { account: self.number, caller, flag_number: flag.map_or(REST_OF_CALLER, |it| it.flag_number) }
    }

    pub fn is_selected(&self, point: &DataPoint) -> bool {
        self.selected[point.label_set as usize]
    }
}

/// The caller that this part of a finding blames. `None` if the part is only an effect or an outage, or if the finding
/// is only for information or has no culprit.
fn blamed_caller(finding: &Finding, part: &Candidate) -> Option<Sym> {
    let is_innocent = matches!(part.correlation, Some(Correlation::Effect | Correlation::Outage));
    if is_innocent || finding.severity == Severity::Info || finding.culprit.is_empty() {
        return None;
    }
    part.slice.caller()
}
