//! How the calls of some data points divide by outcome and by dimension.

use super::account::Traffic;
use super::point::DataPoint;
use crate::model::{Dim, EMPTY, LabelSet, Map, Outcome, Sym, ratio};
use crate::series::Span;
use crate::series::params::BASELINE_PERIOD;

/// Some calls share a value if this much of them has it. The rest is a restart or a stray member.
const SHARED_BY: f64 = 0.9;

impl Traffic<'_> {
    pub fn calls<'c>(points: impl IntoIterator<Item = &'c DataPoint>, span: &Span) -> f64 {
        points.into_iter().filter(|point| span.contains(&point.at)).fold(0.0, |calls, point| calls + point.calls)
    }

    /// The share of the calls during `span` that `is_included` accepts, if there are any.
    pub fn share(&self, points: &[&DataPoint], span: &Span, is_included: impl Fn(&LabelSet) -> bool) -> Option<f64> {
        let part = Traffic::calls(points.iter().copied().filter(|point| is_included(self.label_set(point))), span);
        let all = Traffic::calls(points.iter().copied(), span);
        (all > 0.0).then(|| part / all)
    }

    pub fn throttled_share(&self, points: &[&DataPoint], span: &Span) -> Option<f64> {
        self.share(points, span, |label_set| label_set.outcome() == Outcome::Throttled)
    }

    pub fn failed_share(&self, points: &[&DataPoint], span: &Span) -> Option<f64> {
        self.share(points, span, |label_set| label_set.outcome() == Outcome::Failed)
    }

    /// Calls during `span` for each value of `dim`, largest first.
    pub fn split<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>, span: &Span, dim: Dim) -> Vec<(Sym, f64)> {
        let mut calls: Map<Sym, f64> = Map::default();
        for point in points.into_iter().filter(|point| span.contains(&point.at)) {
            *calls.entry(self.label_set(point)[dim]).or_default() += point.calls;
        }
        self.facts.ranked(calls)
    }

    /// The value of `dim` with the most calls during `span`. `EMPTY` if there are none.
    pub fn top_value<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>, span: &Span, dim: Dim) -> Sym {
        self.split(points, span, dim).first().map_or(EMPTY, |(value, _)| *value)
    }

    pub fn week_before(&self, span: &Span) -> Span {
        self.timeline.before(span.start, BASELINE_PERIOD)
    }

    /// For each value of `dim`, its calls during `span` less what its rate in the week before predicts. Largest first.
    pub fn excess_by(&self, points: &[&DataPoint], span: &Span, dim: Dim) -> Vec<(Sym, f64)> {
        let before = self.week_before(span);
        let length_ratio = ratio(self.timeline.hours(span), self.timeline.hours(&before));
        let mut excess: Map<Sym, f64> = self.split(points.iter().copied(), span, dim).into_iter().collect();
        for (value, calls_before) in self.split(points.iter().copied(), &before, dim) {
            let predicted = calls_before * length_ratio;
            if let Some(calls) = excess.get_mut(&value) {
                *calls -= predicted;
            }
        }
        self.facts.ranked(excess)
    }

    /// The value that nearly all of these calls have, if there is one.
    pub fn shared_value(&self, points: &[&DataPoint], span: &Span, dim: Dim) -> Option<Sym> {
        let (value, calls) = *self.split(points.iter().copied(), span, dim).first()?;
        let is_shared = calls >= SHARED_BY * Traffic::calls(points.iter().copied(), span);
        (LabelSet::is_named(value) && is_shared).then_some(value)
    }
}
