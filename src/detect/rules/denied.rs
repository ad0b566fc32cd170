//! A caller that fails at everything, on and on, as with a revoked credential. It needs no past.

use anyhow::Result;

use crate::caller::is_denial;
use crate::detect::candidate::Candidate;
use crate::detect::context::RuleContext;
use crate::detect::params;
use crate::detect::suppress::Suppression::{self, *};
use crate::detect::suppress::Suspect;
use crate::model::evidence::DetectionRule;
use crate::model::{DAY, Dim, Kind, LabelSet, Outcome, Sym};
use crate::series::{Episode, Span};
use crate::traffic::{DataPoint, Slice, Traffic};

pub const SUPPRESSIONS: &[Suppression] = &[Schedule, Habit, Person, Brief, Small];

/// Which failures count, and from what rate.
struct FailureCriteria {
    rule: DetectionRule,
    is_counted_error: fn(&str) -> bool,
    per_hour: f64,
}

/// A candidate for each caller whose calls are nearly all denied.
pub fn denials(context: &RuleContext) -> Result<Vec<Candidate>> {
    let criteria = FailureCriteria {
        rule: DetectionRule::Denied,
        is_counted_error: is_denial,
        per_hour: context.thresholds.failure_sensitivity().floor,
    };
    Ok(context.traffic.failing_callers().flat_map(|points| criteria.examine(context, points)).collect())
}

/// A candidate for each caller whose calls have nearly all failed, at a high rate, since the log began. Denials are
/// left to [`denials`].
pub fn retry_loops(context: &RuleContext) -> Result<Vec<Candidate>> {
    let timeline = &context.traffic.timeline;
    // In a log of a day or more such errors may prove routine, and the `errors` rule compares them with the past.
    if timeline.length(&timeline.all()) >= DAY {
        return Ok(Vec::new());
    }
    let criteria = FailureCriteria {
        rule: DetectionRule::Errors,
        is_counted_error: |code| !is_denial(code),
        // The caller has no past to compare with, so the threshold for a newcomer applies.
        per_hour: context.thresholds.newcomer_per_hour,
    };
    let found = context.traffic.failing_callers().flat_map(|points| criteria.examine(context, points));
    Ok(found.filter(|candidate| !candidate.has_onset).collect())
}

impl FailureCriteria {
    /// The candidates for one caller's `points`: ongoing episodes in which nearly all of its calls fail in this way.
    fn examine(&self, context: &RuleContext, points: &[DataPoint]) -> Vec<Candidate> {
        let traffic = context.traffic;
        let thresholds = context.thresholds;
        let failures: Vec<&DataPoint> =
            points.iter().filter(|point| self.is_counted_failure(traffic, traffic.label_set(point))).collect();
        if !context.could_matter(failures.iter().copied(), thresholds.min_failures) {
            return Vec::new();
        }
        let attempts: Vec<&DataPoint> = points.iter().collect();
        let failure_series = traffic.series(failures.iter().copied());
        let judge = |episode: &Episode| {
            let is_reportable = episode.ongoing
                && self.nearly_all_fail(traffic, &attempts, &episode.span)
                && is_noticeable(context, points[0].caller, episode);
            if !is_reportable {
                return None;
            }
            let slice = slice_with_main_error(traffic, &failures, &episode.span);
            let candidate = context.candidate(Kind::Errors, self.rule, slice, episode);
            Some(Suspect::new(context, &failures, &failure_series, &candidate).apply_suppressions(SUPPRESSIONS))
        };
        let episodes = failure_series.episodes_above(self.per_hour, params::NO_CALLS_EXPECTED);
        context.select_candidates(&episodes, thresholds.min_failures, judge)
    }

    fn is_counted_failure(&self, traffic: &Traffic, label_set: &LabelSet) -> bool {
        label_set.outcome() == Outcome::Failed && (self.is_counted_error)(traffic.facts.name(label_set[Dim::Error]))
    }

    fn nearly_all_fail(&self, traffic: &Traffic, attempts: &[&DataPoint], span: &Span) -> bool {
        let failed_share = traffic.share(attempts, span, |label_set| self.is_counted_failure(traffic, label_set));
        failed_share.is_some_and(|share| share >= params::OUTRIGHT_FAILURE_SHARE)
    }
}

/// The slice for one caller's `failures`, narrowed to the commonest error of its main operation.
fn slice_with_main_error(traffic: &Traffic, failures: &[&DataPoint], span: &Span) -> Slice {
    let mut slice = Slice::of_caller(traffic, failures, span);
    let main_operation = slice.operation();
    let main_operation_failures = failures.iter().copied().filter(|point| point.operation == main_operation);
    let main_error = traffic.top_value(main_operation_failures, span, Dim::Error);
    slice.matchers.push((Dim::Error, main_error));
    slice
}

/// Whether the failures are a large enough share of the account's calls.
fn is_noticeable(context: &RuleContext, caller: Sym, episode: &Episode) -> bool {
    let is_slow = episode.level < context.thresholds.min_per_hour;
    let least_share = if is_slow { params::NOTICEABLE_SHARE_IF_SLOW } else { params::NOTICEABLE_SHARE };
    context.share_of_account(episode.calls, caller, &episode.span) >= least_share
}
