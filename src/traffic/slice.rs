//! The calls that a finding is about.

use super::account::Traffic;
use super::members::MEMBER;
use super::point::DataPoint;
use crate::model::{Dim, LabelSet, Set, Sym};
use crate::series::Span;

#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// Every one must match. Without a caller there is no single culprit.
    pub matchers: Vec<(Dim, Sym)>,
    /// The main one first.
    pub operations: Vec<Sym>,
    /// If set, only these label sets.
    pub label_sets: Option<Set<u32>>,
    /// Whether the matched agent took the place of another.
    pub is_release: bool,
}

impl Slice {
    /// All that one caller does in `points`, with its operations ranked over `span`.
    pub fn of_caller(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Slice {
        let operations = traffic.split(points.iter().copied(), span, Dim::Operation).into_iter().map(|(it, _)| it);
        Slice { matchers: vec![(Dim::Caller, points[0].caller)], operations: operations.collect(), ..Slice::default() }
    }

    pub fn value_of(&self, dim: Dim) -> Option<Sym> {
        self.matchers.iter().find(|(matched, _)| *matched == dim).map(|(_, value)| *value)
    }

    /// `None` if it is of all callers, as throttling with no single culprit is.
    pub fn caller(&self) -> Option<Sym> {
        self.value_of(Dim::Caller)
    }

    pub fn operation(&self) -> Sym {
        self.operations[0]
    }

    pub fn without(&self, dims: &[Dim]) -> Slice {
        Slice {
            matchers: self.matchers.iter().copied().filter(|(dim, _)| !dims.contains(dim)).collect(),
            ..self.clone()
        }
    }

    /// Whether the slice's culprit made the calls of `label_set`, whatever their operation and error.
    pub fn is_culprit(&self, label_set: &LabelSet) -> bool {
        self.matchers.iter().all(|&(dim, value)| label_set[dim] == value || dim == Dim::Error)
    }

    /// Whether the slice singles out one member of a caller.
    pub fn is_one_member(&self) -> bool {
        MEMBER.iter().any(|&dim| self.value_of(dim).is_some())
    }

    pub fn holds(&self, traffic: &Traffic, point: &DataPoint) -> bool {
        let label_set = traffic.label_set(point);
        self.matchers.iter().all(|&(dim, value)| label_set[dim] == value)
            && self.operations.contains(&point.operation)
            && self.label_sets.as_ref().is_none_or(|only| only.contains(&point.label_set))
    }

    pub fn points<'t>(&self, traffic: &'t Traffic) -> Vec<&'t DataPoint> {
        let among = self.caller().map_or(&traffic.points[..], |caller| traffic.of_caller(caller));
        among.iter().filter(|point| self.holds(traffic, point)).collect()
    }
}
