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
use crate::series::Episode;
use crate::traffic::{DataPoint, Slice};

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

/// A candidate for each caller that has been failing fast on nearly every call since the log began, with errors other
/// than denials. Only logs of under a day are judged so. In a longer log such errors may prove routine, and the
/// `errors` rule compares them with the caller's past.
pub fn retry_loops(context: &RuleContext) -> Result<Vec<Candidate>> {
    let timeline = &context.traffic.timeline;
    if timeline.length(&timeline.all()) >= DAY {
        return Ok(Vec::new());
    }
    let criteria = FailureCriteria {
        rule: DetectionRule::Errors,
        is_counted_error: |code| !is_denial(code),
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
        let fails = |label_set: &LabelSet| {
            label_set.outcome() == Outcome::Failed && (self.is_counted_error)(traffic.facts.name(label_set[Dim::Error]))
        };
        let failures: Vec<&DataPoint> = points.iter().filter(|point| fails(traffic.label_set(point))).collect();
        if !context.could_matter(failures.iter().copied(), thresholds.min_failures) {
            return Vec::new();
        }
        let attempts: Vec<&DataPoint> = points.iter().collect();
        let failure_series = traffic.series(failures.iter().copied());
        let judge = |episode: &Episode| {
            let span = &episode.span;
            let is_outright =
                episode.ongoing && traffic.share(&attempts, span, fails) >= Some(params::OUTRIGHT_FAILURE_SHARE);
            if !is_outright || !is_noticeable(context, points[0].caller, episode) {
                return None;
            }
            let mut slice = Slice::of_caller(traffic, &failures, span);
            let of_main_operation = failures.iter().copied().filter(|point| point.operation == slice.operation());
            slice.matchers.push((Dim::Error, traffic.top_value(of_main_operation, span, Dim::Error)));
            let candidate = context.candidate(Kind::Errors, self.rule, slice, episode);
            Some(Suspect::new(context, &failures, &failure_series, &candidate).apply_suppressions(SUPPRESSIONS))
        };
        let episodes = failure_series.episodes_above(self.per_hour, params::NO_CALLS_EXPECTED);
        context.select_candidates(&episodes, thresholds.min_failures, judge)
    }
}

/// Whether the failures are a large enough share of the account's calls.
fn is_noticeable(context: &RuleContext, caller: Sym, episode: &Episode) -> bool {
    let is_slow = episode.level < context.thresholds.min_per_hour;
    let least_share = if is_slow { params::NOTICEABLE_SHARE_IF_SLOW } else { params::NOTICEABLE_SHARE };
    context.share_of_account(episode.calls, caller, &episode.span) >= least_share
}
