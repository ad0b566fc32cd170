//! What one kind of evidence has to say, before merging.

use std::ops::Range;

use super::{Case, Cell, Traffic};
use crate::caller::people;
use crate::model::{Dim, Kind, Profile, Set, Severity, Sym};

/// A person's run, or a job's that was never seen before or since, is no incident if it is over within a working day.
const LONGEST_ONE_OFF_HOURS: f64 = 8.0;

/// The calls that a finding is about.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// Every one must match. Without a caller there is no single culprit.
    pub pins: Vec<(Dim, Sym)>,
    /// The main one first.
    pub operations: Vec<Sym>,
    /// If set, only these profiles.
    pub profiles: Option<Set<u32>>,
}

impl Slice {
    pub fn pin(&self, dim: Dim) -> Option<Sym> {
        self.pins.iter().find(|(pinned, _)| *pinned == dim).map(|(_, value)| *value)
    }

    /// Whether the culprit made the call, whatever its operation and result.
    pub fn is_culprit(&self, profile: &Profile) -> bool {
        self.pins.iter().all(|&(dim, value)| profile[dim] == value || dim == Dim::Error)
    }

    /// Whether it singles out one copy among others.
    pub fn is_member(&self) -> bool {
        [Dim::Principal, Dim::Session, Dim::SourceIp].iter().any(|&dim| self.pin(dim).is_some())
    }

    pub fn holds(&self, traffic: &Traffic, cell: &Cell) -> bool {
        let profile = traffic.profile(cell);
        self.pins.iter().all(|&(dim, value)| profile[dim] == value)
            && self.operations.contains(&cell.operation)
            && self.profiles.as_ref().is_none_or(|only| only.contains(&cell.profile))
    }

    pub fn cells<'t>(&self, traffic: &'t Traffic) -> Vec<&'t Cell> {
        let among = self.pin(Dim::Caller).map_or(traffic.cells(), |caller| traffic.of_caller(caller));
        among.iter().filter(|cell| self.holds(traffic, cell)).collect()
    }
}

/// In the order in which they explain a finding best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Peers,
    History,
    Errors,
    Dominance,
    Other,
}

#[derive(Clone, Debug)]
pub struct PeerGroup {
    pub count: usize,
    pub median_per_hour: f64,
    /// The busiest, in calls per active hour.
    pub top: Vec<([Sym; 3], f64)>,
}

#[derive(Clone, Debug)]
pub struct Suspicion {
    pub kind: Kind,
    pub basis: Basis,
    /// At most this. Harm can raise a warning to critical.
    pub severity: Severity,
    pub slice: Slice,
    pub span: Range<usize>,
    /// Whether the data shows it starting, or it was there all along.
    pub has_onset: bool,
    /// Calls beyond, or short of, what was expected.
    pub excess: f64,
    pub expected_per_hour: Option<f64>,
    pub peers: Option<PeerGroup>,
    /// What was expected and why, as a phrase.
    pub normal: String,
    pub evidence: Vec<String>,
}

impl Suspicion {
    pub fn new(kind: Kind, basis: Basis, slice: Slice, span: Range<usize>, excess: f64, normal: String) -> Suspicion {
        let (severity, has_onset, evidence) = (Severity::Warning, true, Vec::new());
        Suspicion {
            kind,
            basis,
            severity,
            slice,
            span,
            has_onset,
            excess,
            expected_per_hour: None,
            peers: None,
            normal,
            evidence,
        }
    }

    pub fn lower_to_info(&mut self, reason: &str) {
        self.severity = Severity::Info;
        self.evidence.insert(0, reason.to_owned());
    }

    /// Lowers it if it is a short run by a person, or a short run that is over by something with no past.
    pub fn excuse_if_one_off(mut self, traffic: &Traffic, has_no_past: bool) -> Suspicion {
        let cells = self.slice.cells(traffic);
        let by_people = Traffic::calls(
            cells.iter().copied().filter(|cell| people::is_person(traffic.facts, traffic.profile(cell))),
            &self.span,
        );
        let busy_hours: f64 = (traffic.series(cells.iter().copied()).iter().zip(&traffic.bins).enumerate())
            .filter(|(bin, (calls, _))| self.span.contains(bin) && **calls > 0.0)
            .map(|(_, (_, bin))| bin.hours())
            .sum();
        if traffic.coverage.timed && busy_hours <= LONGEST_ONE_OFF_HOURS {
            if by_people * 2.0 > Traffic::calls(cells, &self.span) {
                self.lower_to_info("It looks like a person's one-off run.");
            } else if has_no_past && !is_ongoing(traffic, &self.span) && busy_hours <= LONGEST_ONE_OFF_HOURS * 0.75 {
                self.lower_to_info("It ran once and stopped, like a one-off job.");
            }
        }
        self
    }
}

/// Whether a span reaches the end of the data. The last bin is allowed to fall short, as its logs may be late.
pub fn is_ongoing(traffic: &Traffic, span: &Range<usize>) -> bool {
    span.end + usize::from(traffic.sustained() > 1) >= traffic.bins.len()
}

impl Case<'_> {
    /// Whether an excess of calls is enough to be anyone's problem.
    pub fn matters(&self, excess: f64, span: &Range<usize>, noticeable_share: f64) -> bool {
        let fast = excess >= self.thresholds.min_per_hour * self.traffic.hours(span);
        excess >= self.thresholds.min_calls
            && (fast || excess >= noticeable_share * super::stats::sum(&self.traffic.totals[span.clone()]))
    }
}
