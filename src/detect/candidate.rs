//! What one rule has to say, before causes are merged.

use super::params;
use crate::model::evidence::{DetectionRule, Figures, SuppressionReason};
use crate::model::waste::WasteImpact;
use crate::model::{Correlation, Kind, Severity, Sym, Window};
use crate::series::{Episode, Span};
use crate::traffic::{CallQuery, DataPoint, Samples, Slice, Traffic};

/// The candidate that leads, and then the others.
pub type Cause = Vec<Candidate>;

/// The candidate that leads a cause.
pub(super) fn lead_mut(cause: &mut [Candidate]) -> &mut Candidate {
    &mut cause[0]
}

/// A value for each period of an incident in which sample calls are looked up.
#[derive(Clone, Debug, Default)]
pub struct SamplePeriods<T> {
    /// Its first interval, its busiest hour and its last interval.
    pub first: T,
    pub busiest: T,
    pub last: T,
}

impl<T> SamplePeriods<T> {
    pub(super) fn into_array(self) -> [T; 3] {
        [self.first, self.busiest, self.last]
    }

    /// In the order of [`SamplePeriods::into_array`].
    pub(super) fn take_from(values: &mut impl Iterator<Item = T>) -> Self
    where
        T: Default,
    {
        let mut next = || values.next().unwrap_or_default();
        SamplePeriods { first: next(), busiest: next(), last: next() }
    }
}

#[derive(Clone, Debug)]
pub struct Candidate {
    /// The index of its account's traffic.
    pub account: usize,
    pub kind: Kind,
    pub rule: DetectionRule,
    /// Unless it is suppressed. Harm can raise a warning to critical.
    pub severity: Severity,
    pub suppression: Option<SuppressionReason>,
    pub slice: Slice,
    pub episode: Episode,
    pub time: Window,
    /// Whether the data shows it starting, or it was there all along.
    pub has_onset: bool,
    /// Whether it is a short episode with far more calls than any hour of its past had.
    pub far_exceeds_past_peak: bool,
    /// The error code that the `errors` or `denied` rule found its calls failing with.
    pub new_error: Option<Sym>,
    /// What only its rule knows.
    pub figures: Figures,
    /// Empty until they have been looked up.
    pub samples: SamplePeriods<Samples>,
    /// The object that it keeps writing, where that is known.
    pub object: Option<String>,
    /// What joins it to the candidate that leads its cause.
    pub correlation: Option<Correlation>,
    /// Why its caller's avoidable calls matter, if they do.
    pub waste_impact: Option<WasteImpact>,
}

impl Candidate {
    pub fn span(&self) -> &Span {
        &self.episode.span
    }

    pub fn is_alerting(&self) -> bool {
        self.suppression.is_none()
    }

    pub fn names_caller(&self) -> bool {
        self.slice.caller().is_some()
    }

    /// A candidate that is suppressed only as too small or too early can still be part of a larger cause.
    pub(super) fn can_join(&self) -> bool {
        matches!(self.suppression, None | Some(SuppressionReason::Small | SuppressionReason::TooEarly))
    }

    /// Whether a finding counts its calls as the culprit's. It does not count a mere effect, or another side of the
    /// same process.
    pub fn is_culprit(&self) -> bool {
        !matches!(self.correlation, Some(Correlation::Effect | Correlation::Process))
    }

    /// The operations that its figures count: the main one, unless it is about all of them together.
    pub fn counted_operations(&self) -> &[Sym] {
        let is_about_one = self.kind.is_excess() && self.rule != DetectionRule::StuckNamespace;
        if is_about_one { &self.slice.operations[..1] } else { &self.slice.operations }
    }

    /// The slice's data points of the counted operations, at any time.
    pub fn counted_points<'t>(&self, traffic: &'t Traffic) -> Vec<&'t DataPoint> {
        let mut points = self.slice.points(traffic);
        points.retain(|point| self.counted_operations().contains(&point.operation));
        points
    }

    /// The calls that the finding blames: those of the counted operations, during the active span. Empty if the
    /// candidate is no culprit, as when it only reacts to another.
    pub fn blamed_points<'t>(&self, traffic: &'t Traffic) -> Vec<&'t DataPoint> {
        if !self.is_culprit() {
            return Vec::new();
        }
        let span = self.active_span();
        self.counted_points(traffic).into_iter().filter(|point| span.contains(&point.at)).collect()
    }

    /// Whether sample calls have been found. The last period is tested because it is the only one that a silence has.
    pub(super) fn has_samples(&self) -> bool {
        !self.samples.last.times.is_empty()
    }

    /// The queries whose answers fill `samples`. A silence needs only one, to find the caller's last call.
    pub(super) fn sample_queries(&self, traffic: &Traffic) -> SamplePeriods<CallQuery> {
        let points = self.counted_points(traffic);
        let span = self.span();
        let during = |span: Span| CallQuery::new(traffic.timeline.time_of(&span), &points);
        if self.kind == Kind::Silence {
            // The first interval of a silence may still have a few calls, so the last call can fall inside it.
            let around_last_call = span.start - 1..span.start + 1;
            return SamplePeriods { last: during(around_last_call), ..SamplePeriods::default() };
        }
        SamplePeriods {
            first: during(span.start..span.start + 1),
            busiest: CallQuery::busiest_hour(traffic, &points, span),
            last: during(span.end - 1..span.end),
        }
    }

    /// Whether no caller in the account made its main operation until about when it began.
    pub(super) fn is_first_of_its_operation(&self, traffic: &Traffic) -> bool {
        let since = self.time.start - params::LOGGING_DELAY;
        let mut first_points = traffic.of_operation(self.slice.operation()).map(|stream| &stream[0]);
        first_points.all(|point| traffic.timeline.intervals[point.at].end > since)
    }

    /// The span in which to look for the culprit's calls: the episode or, for a silence, all the time before it.
    pub fn active_span(&self) -> Span {
        if self.kind == Kind::Silence { 0..self.span().start } else { self.span().clone() }
    }
}
